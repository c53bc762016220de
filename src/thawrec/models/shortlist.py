"""Shortlists for scorers that look at every eligible item."""

from typing import TYPE_CHECKING

import numpy as np

from thawrec.arrays import Array
from thawrec.parallel import blocks

if TYPE_CHECKING:
    from thawrec.models.scorer import Eligible, Queries, Scorer

SCORES_AT_ONCE = 2**22


def best_of_all(scorer: "Scorer", queries: "Queries", eligible: "Eligible", n: int) -> Array:
    items = np.flatnonzero(eligible.mask).astype(np.int32)
    chosen = np.full((queries.size, n), -1, np.int32)
    for rows in blocks(queries.size if len(items) else 0, max(1, SCORES_AT_ONCE // len(eligible.mask))):
        part = queries._replace(starts=queries.starts[rows.start : rows.stop + 1], users=queries.users[rows])
        for row, scores in enumerate(scorer.score_all(part, items), rows.start):
            barred = eligible.barred[eligible.starts[row] : eligible.starts[row + 1]]
            allowed = np.ones(len(items), bool)
            allowed[np.searchsorted(items, barred[eligible.mask[barred]])] = False
            own = best(items[allowed], scores[allowed], n)
            chosen[row, : len(own)] = own
    return chosen


def best(items: Array, scores: Array, n: int) -> Array:
    """The `n` with the highest scores, in no order. Of those that tie, the earlier ones."""
    if len(items) <= n:
        return items
    floor = np.partition(scores, -n)[-n]
    return np.concatenate([items[scores > floor], items[scores == floor]])[:n]
