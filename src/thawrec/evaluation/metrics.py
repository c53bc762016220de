"""Ranking metrics from where each held-out item was placed. Tied items count as if shuffled, by expectation."""

from typing import NamedTuple

import numpy as np

from thawrec.arrays import Array, Arrays
from thawrec.evaluation.options import TOP_K
from thawrec.jit import kernel

MISSED = 2**30  # the place of an item that is not in the list


class Places(NamedTuple):
    """For each held-out item: how many items rank strictly above it, and how many share its score, itself included."""

    above: Array
    tied: Array

    @classmethod
    def missed(cls, count: int) -> "Places":
        return cls(np.full(count, MISSED, np.int32), np.ones(count, np.int32))

    def of(self, rows: Array) -> "Places":
        return Places(self.above[rows], self.tied[rows])


def top_k(starts: Array, places: Places, cutoffs: list[int]) -> Arrays:
    """Each request's metrics at each cutoff; NaN without held-out items. `starts` bounds each request's places."""
    return {
        f"{name}@{k}": values
        for k in cutoffs
        for name, values in zip(TOP_K, _top_k(starts, *places, k, np.cumsum(_discounts(k))), strict=True)
    }


def whole_ranking(starts: Array, places: Places, candidates: Array) -> Arrays:
    """Each request's AUC and MAP, where `candidates` items were ranked for it; NaN where that is 0."""
    wanted = np.diff(starts)
    expected_ranks = np.concatenate([[0], np.cumsum(places.above + (places.tied - 1) / 2)])
    wrong_pairs = np.diff(expected_ranks[starts]) - wanted * (wanted - 1) / 2
    pairs = wanted * (candidates - wanted)
    length = max(1, int(candidates.max(initial=0)))
    average_precision = _top_k(starts, *places, length, np.cumsum(_discounts(length)))[-1]
    return {
        "auc": 1 - wrong_pairs / np.where(pairs > 0, pairs, np.nan),
        "map": np.where(candidates > 0, average_precision, np.nan),
    }


def _discounts(length: int) -> Array:
    return np.concatenate([[0], 1 / np.log2(np.arange(length) + 2)])


@kernel
def _top_k(starts: Array, above: Array, tied: Array, k: int, gains: Array) -> Array:
    """The metrics of TOP_K, a row each. `gains[n]` is the DCG of n hits in a row."""
    values = np.full((6, len(starts) - 1), np.nan)
    for request in range(len(starts) - 1):
        first, wanted = starts[request], starts[request + 1] - starts[request]
        if not wanted:
            continue
        order = first + np.argsort(above[first : first + wanted])
        dcg = hits = reciprocal = precisions = 0.0
        none_yet, done = 1.0, 0
        while done < wanted and above[order[done]] < k:
            top, size, group = above[order[done]], tied[order[done]], 1
            while done + group < wanted and above[order[done + group]] == top:
                group += 1
            shown, chance = min(size, k - top), group / size
            hits += chance * shown
            dcg += chance * (gains[top + shown] - gains[top])
            for step in range(shown):
                earlier = step * (group - 1) / max(size - 1, 1)  # hits before this one in the tie, given this one
                precisions += chance * (done + 1 + earlier) / (top + step + 1)
                first_hit = none_yet * min(1.0, group / (size - step))
                reciprocal += first_hit / (top + step + 1)
                none_yet -= first_hit
            done += group
        values[0, request] = dcg / gains[min(wanted, k)]
        values[1, request] = hits / wanted
        values[2, request] = hits / k
        values[3, request] = 1 - none_yet
        values[4, request] = reciprocal
        values[5, request] = precisions / wanted
    return values
