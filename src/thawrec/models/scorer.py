"""What every model implements. Users and items are numbers here; ids and tables stay with the Recommender."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from thawrec.arrays import Array, Arrays, offsets, spans
from thawrec.config import FitOptions, Options
from thawrec.data.dataset import Dataset, Events, strength
from thawrec.errors import InputError
from thawrec.models.activity import Activity
from thawrec.text.corpus import Corpus

if TYPE_CHECKING:
    import polars as pl


class Query(NamedTuple):
    """One person's history, from oldest to newest, with each item once."""

    items: Array  # int32
    weights: Array  # float32 strengths: 1 for a plain like, 0 for an item that was seen but not liked
    times: Array  # int64
    user: int  # the user's number at fit time, or -1


class Queries(NamedTuple):
    """The fields of several queries, end to end. A single request is a batch of one."""

    starts: Array  # int64: where each query's events start (the first need not at 0), and where the last one's end
    items: Array
    weights: Array
    times: Array
    users: Array  # int32, one per query

    @classmethod
    def of(cls, events: Events, users: int) -> "Queries":
        """The history of each of `users`."""
        numbers = np.arange(users, dtype=np.int32)
        return cls(events.starts(users), events.item, strength(events.weight), events.time, numbers)

    @property
    def size(self) -> int:
        return len(self.users)

    def take(self, rows: Array) -> "Queries":
        lengths = self.starts[rows + 1] - self.starts[rows]
        events = spans(self.starts[rows], lengths)
        return Queries(offsets(lengths), self.items[events], self.weights[events], self.times[events], self.users[rows])

    def each(self) -> Iterator[Query]:
        for row, user in enumerate(self.users):
            events = slice(self.starts[row], self.starts[row + 1])
            yield Query(self.items[events], self.weights[events], self.times[events], int(user))


class Eligible(NamedTuple):
    """The items that may be listed: those in `mask`, less each query's own `barred` ones."""

    mask: Array  # bool, one per item
    size: int  # the number of true entries in `mask`
    starts: Array  # int64: where each query's barred items start, and where the last one's end
    barred: Array  # int32, in any order; they may repeat or lie outside `mask`


@dataclass
class Items:
    """What a scorer can know about the items. The Recommender keeps it current."""

    domain: Array  # int32, one per item; may be longer than the number of items
    corpus: Corpus
    activity: Activity
    threads: int | None = None  # that work on later items may use; None for all

    def __len__(self) -> int:
        return len(self.activity)


class Scorer(ABC):
    """A fitted model. Only `score` is required; the other defaults are correct but not fast.

    All state is in arrays, so that it is saved without pickle: `fitted` never changes and is mapped from disk, and
    `added` is what can change, as `added_arrays` last returned it. Several threads may call the
    methods that read at once.
    """

    Settings: ClassVar[type[Options]] = Options
    presets: ClassVar[dict[str, dict[str, Any]]] = {}  # settings, and perhaps `encoder`; the user's own override them
    personal: ClassVar[bool] = True  # False if scores ignore the history

    def __init__(self, items: Items, settings: Any, fitted: Arrays, added: Arrays) -> None:
        self.items, self.settings, self.fitted = items, settings, fitted

    @classmethod
    def needs_encoder(cls, settings: Any) -> bool:
        return True

    @classmethod
    def fit(cls, dataset: Dataset, items: Items, settings: Any, options: FitOptions) -> Self:
        return cls(items, settings, {}, {})

    @abstractmethod
    def score(self, queries: Queries, items: Array) -> Array:
        """float32 scores for `items`, an int32 matrix with a row per query. Entries of -1 are padding: any score does.

        A score must be the same, to the bit, whatever other items and queries come with it.
        """

    def score_all(self, queries: Queries, items: Array) -> Array:
        """Every query's scores for the same `items`. Unlike `score`, it may round differently from batch to batch."""
        return self.score(queries, np.tile(items.astype(np.int32), (queries.size, 1)))

    def candidates(self, queries: Queries, eligible: Eligible, n: int) -> Array:
        """Each query's `n` most promising eligible items, in any order: an int32 matrix, padded with -1 at the end.

        A row is short only when the eligible items run out. It may be longer.
        """
        from thawrec.models.shortlist import best_of_all

        return best_of_all(self, queries, eligible, n)

    def add_items(self, items: Array, texts: "pl.Series") -> None:  # noqa: B027
        """Take in items that are new (they come next in number) or whose text changed. `self.items` has them."""

    def added_arrays(self) -> Arrays:
        return {}

    def forget_user(self, user: int) -> None:  # noqa: B027
        """Erase what `added_arrays` holds about the user who had this number at fit time."""

    @property
    def variant(self) -> str:
        """Which form of the model this is, for reports."""
        return ""

    def together(self, item: int) -> tuple[Array, Array]:
        """The items that the same people like, and a score for each."""
        raise InputError("This model doesn't learn which items go together; ask for similarity by text.")

    def reasons(self, query: Query, items: Array) -> Array:
        """How much each event of the history adds to each item's score: float32, a row per item and a column per event.

        A row must not depend on the other `items`. By default it is what the score loses without the event.
        """
        from thawrec.models.losses import losses

        return losses(self, query, items)
