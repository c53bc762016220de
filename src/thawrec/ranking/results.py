"""What requests return."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np
import polars as pl

from thawrec.arrays import Array
from thawrec.state.catalogue import Catalogue
from thawrec.tabulate import as_text

if TYPE_CHECKING:
    import pandas as pd

BASES = ["history", "other_domains", "popularity", "text", "together", "text_and_together"]
HISTORY, OTHER_DOMAINS, POPULARITY, TEXT, TOGETHER, TEXT_AND_TOGETHER = range(len(BASES))
SHOWN_ROWS = 50


class Lists(NamedTuple):
    """One list per row of each matrix, of which the first `counts` entries are used."""

    counts: Array
    rows: Array  # of the catalogue
    scores: Array
    bases: Array

    @staticmethod
    def joined(parts: Sequence["Lists"]) -> "Lists":
        width = max(part.rows.shape[1] for part in parts)  # they differ if the catalogue changed in between
        even = (part if part.rows.shape[1] == width else part._widened(width) for part in parts)
        return Lists(*map(np.concatenate, zip(*even, strict=True)))

    def _widened(self, width: int) -> "Lists":
        return Lists(self.counts, *(np.pad(matrix, ((0, 0), (0, width - matrix.shape[1]))) for matrix in self[1:]))

    def part(self, lists: Array | slice) -> "Lists":
        return Lists(*(field[lists] for field in self))


class Row(NamedTuple):
    user: str | None
    item: str
    domain: str
    rank: int
    score: float
    basis: str


class ExplainedRow(NamedTuple):
    user: str | None
    item: str
    domain: str
    rank: int
    score: float
    basis: str
    because: str


class Recommendations(Sequence[Row | ExplainedRow]):
    """Ranked rows with the columns user, item, domain, rank, score and basis; each is made when it is asked for.

    `skipped` has the ids in the request that the model doesn't know.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        users: Sequence[str | None],
        lists: Lists,
        offset: int | Array = 0,
        skipped: Sequence[str] = (),
        because: list[str] | None = None,
    ) -> None:
        self._catalogue, self._users, self._lists, self._offset = catalogue, users, lists, offset
        self.skipped, self.because, self._names = list(skipped), because, catalogue.ids.names
        self._full = sum(lists.counts.tolist()) == lists.rows.size
        self._made: list[Row | ExplainedRow] | None = None

    def _flat(self, matrix: Array) -> Array:
        return matrix.ravel() if self._full else matrix[np.arange(matrix.shape[1]) < self._lists.counts[:, None]]

    @property
    def _draft(self) -> bool:
        """The audience of a text that is no item."""
        rows = self._lists.rows
        return rows.size > 0 and rows.item(0) < 0

    def _ranks(self) -> Array:
        return self._flat(np.ones(self._lists.rows.shape, np.int64).cumsum(axis=1) + self._offset)

    @property
    def items(self) -> list[str]:
        if self._draft:
            return [None] * len(self)  # type: ignore[list-item]
        return self._names.take(self._flat(self._lists.rows)).tolist()

    @property
    def users(self) -> list[str | None]:
        return np.array(self._users, object).repeat(self._lists.counts).tolist()

    @property
    def scores(self) -> list[float]:
        return self._flat(self._lists.scores).tolist()

    def to_dict(self) -> dict[str, list[Any]]:
        """Each column as a plain list, by name. For a single list, this is the quickest form."""
        catalogue, lists, items = self._catalogue, self._lists, self.items
        single, domains = len(self._users) == 1 and isinstance(self._offset, int), catalogue.domains
        numbers = catalogue.domain.take(self._flat(lists.rows)).tolist()
        columns = {
            "user": [self._users[0]] * len(items) if single else self.users,
            "item": items,
            "domain": list(items) if self._draft else [domains[number] for number in numbers],
            "rank": list(range(self._offset + 1, self._offset + 1 + len(items))) if single else self._ranks().tolist(),
            "score": self.scores,
            "basis": [BASES[number] for number in self._flat(lists.bases).tolist()],
        }
        return columns if self.because is None else columns | {"because": self.because}

    @property
    def _rows(self) -> list[Row | ExplainedRow]:
        if self._made is None:
            kind: Any = Row if self.because is None else ExplainedRow
            self._made = [tuple.__new__(kind, row) for row in zip(*self.to_dict().values(), strict=True)]
        return self._made

    def __len__(self) -> int:
        return int(self._lists.counts.sum())

    def __iter__(self) -> Iterator[Row | ExplainedRow]:
        return iter(self._rows)

    @overload
    def __getitem__(self, index: int) -> Row | ExplainedRow: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row | ExplainedRow]: ...
    def __getitem__(self, index: int | slice) -> Any:
        return self._rows[index]

    def __eq__(self, other: object) -> bool:
        return self._rows == other._rows if isinstance(other, Recommendations) else NotImplemented

    def to_polars(self) -> pl.DataFrame:
        catalogue, lists = self._catalogue, self._lists
        rows = self._flat(lists.rows)
        columns = {
            "user": pl.Series(self._users, dtype=pl.String).gather(
                np.repeat(np.arange(len(self._users)), lists.counts)
            ),
            "item": catalogue.ids.series.gather(rows),
            "domain": pl.Series(catalogue.domains).gather(catalogue.domain[rows]),
            "rank": self._ranks(),
            "score": self._flat(lists.scores),
            "basis": pl.Series(BASES).gather(self._flat(lists.bases)),
        }
        if self.because is not None:
            columns["because"] = pl.Series(self.because, dtype=pl.String)
        table = pl.DataFrame(columns)
        return (
            table.with_columns(item=pl.lit(None, pl.String), domain=pl.lit(None, pl.String)) if self._draft else table
        )

    def to_pandas(self) -> "pd.DataFrame":
        return self.to_polars().to_pandas()

    def __repr__(self) -> str:
        lines = [as_text(self.to_polars().head(SHOWN_ROWS))]
        if len(self) > SHOWN_ROWS:
            lines.append(f"... and {len(self) - SHOWN_ROWS:,} more rows")
        if self.skipped:
            lines.append(f"Unknown items, skipped: {', '.join(map(repr, self.skipped))}")
        return "\n".join(lines)


class Reason(NamedTuple):
    """An item of the history."""

    item: str
    domain: str
    weight: float  # what it adds to the score
    words: list[str]  # that it shares with the recommended item, the most telling first


@dataclass(frozen=True)
class Explanation(Sequence[Reason]):
    """Why an item scores as it does for someone. It iterates over `reasons`, the strongest first."""

    user: str | None
    item: str
    domain: str
    score: float
    basis: str
    reasons: list[Reason]
    skipped: list[str]

    @property
    def items(self) -> list[str]:
        return [reason.item for reason in self.reasons]

    @property
    def words(self) -> list[str]:
        return list(dict.fromkeys(word for reason in self.reasons for word in reason.words))

    def __len__(self) -> int:
        return len(self.reasons)

    def __getitem__(self, index: Any) -> Any:
        return self.reasons[index]

    def to_polars(self) -> pl.DataFrame:
        schema = {"item": pl.String(), "domain": pl.String(), "weight": pl.Float32(), "words": pl.List(pl.String)}
        return pl.DataFrame(self.reasons, schema, orient="row")

    def to_pandas(self) -> "pd.DataFrame":
        return self.to_polars().to_pandas()

    @property
    def summary(self) -> str:
        return f"{self.item!r} scores {self.score:.4g}, on the basis of {self.basis.replace('_', ' ')}."

    def __repr__(self) -> str:
        return f"{self.summary}\n{as_text(self.to_polars())}" if self.reasons else self.summary
