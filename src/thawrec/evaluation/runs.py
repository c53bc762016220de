"""What one fitted model, or one file of lists, did with the test; and the metrics that follow from that."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from thawrec.arrays import Array, Arrays, offsets
from thawrec.evaluation.metrics import Places, top_k, whole_ranking
from thawrec.evaluation.options import SAMPLED, EvaluationOptions
from thawrec.evaluation.placing import Lists, count_listed, place_in_lists
from thawrec.evaluation.requests import Requests

EXAMPLE_LENGTH = 10


@dataclass
class Run:
    """The places of the held-out items in the lists, in the whole ranking, and among the sampled negatives."""

    requests: Requests
    options: EvaluationOptions
    examples: dict[int, Array]  # the lists of the requests that the report shows
    variant: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    fit_seconds: float | None = None

    def __post_init__(self) -> None:
        self.listed = Places.missed(len(self.requests.wanted))
        self.ranked_among = np.zeros(len(self.requests), np.int64)  # 0 where the whole ranking wasn't looked at
        self.shown = np.zeros(len(self.requests.items), np.int64)  # how many lists hold each item

    @cached_property
    def ranked(self) -> Places:
        return Places.missed(len(self.requests.wanted))

    @cached_property
    def sampled(self) -> Places:
        return Places.missed(len(self.requests.wanted))

    def take(self, rows: Array, lists: Lists) -> None:
        """Record the lists of the requests `rows`, which rise."""
        place_in_lists(lists, rows, self.requests.starts, self.requests.wanted, *self.listed)
        count_listed(lists, self.options.cutoffs[0], self.shown)
        for request in self.examples:
            if rows[0] <= request <= rows[-1]:
                number = np.searchsorted(rows, request)
                self.examples[request] = lists.items[slice(*lists.starts[number : number + 2])][:EXAMPLE_LENGTH].copy()

    def take_sample(self, request: int, wanted: Array, negatives: Array) -> None:
        """Record the scores of a request's held-out items and sampled negatives."""
        held, _ = self.requests.held_out(request)
        self.sampled.above[held] = (negatives > wanted[:, None]).sum(axis=1)
        self.sampled.tied[held] = (negatives == wanted[:, None]).sum(axis=1) + 1

    def metrics(self, held: Array) -> Arrays:
        """Each request's metrics, counting only the held-out items where `held` is true."""
        starts, cutoffs = offsets(held)[self.requests.starts], self.options.cutoffs
        values = top_k(starts, self.listed.of(held), cutoffs)
        if self.ranked_among.any():
            values |= whole_ranking(starts, self.ranked.of(held), self.ranked_among)
        if self.options.sampled:
            counts = np.diff(starts)
            owners = np.repeat(np.arange(len(counts)), counts)
            for name, each in top_k(np.arange(len(owners) + 1), self.sampled.of(held), cutoffs).items():
                values[SAMPLED + name] = np.bincount(owners, each, len(counts)) / np.where(counts, counts, np.nan)
        return values

    def list_figures(self) -> dict[str, float]:
        """What the lists hold, hits or not. Novelty is the mean of -log2(share of users who had the item)."""
        requests, k = self.requests, self.options.cutoffs[0]
        shares = self.shown / max(1, self.shown.sum())
        had = (requests.item_users + 1) / (requests.fitted_users + 1)
        return {
            f"coverage@{k}": np.count_nonzero(self.shown) / len(self.shown),
            f"novelty@{k}": float(shares @ -np.log2(had)),
            f"new_share@{k}": float(shares @ (requests.item_users == 0)),
        }
