"""Reasons for any scorer: what a score loses when one event of the history is left out."""

import numpy as np

from thawrec.arrays import Array, offsets
from thawrec.models.scorer import Queries, Query, Scorer
from thawrec.parallel import blocks

TRIED = 10  # each event left out costs a request, so in a long history only the likeliest are, and the rest get 0
ITEMS_AT_ONCE = 10


def losses(scorer: Scorer, query: Query, items: Array) -> Array:
    found, everything = np.zeros((len(items), len(query.items)), np.float32), np.arange(len(query.items))
    for part in blocks(len(items), ITEMS_AT_ONCE):
        tried = np.ones(found[part].shape, bool)
        if len(everything) > TRIED:
            alone = _scores(scorer, query, np.arange(len(everything) + 1), everything, items[part])
            alone[:, -2:] = np.inf  # the latest events count for more than they show alone
            np.put_along_axis(tried, np.argpartition(alone, -TRIED)[:, :-TRIED], False, axis=1)
        dropped = np.flatnonzero(tried.any(axis=0))
        kept = everything != np.append(dropped, -1)[:, None]  # the last row keeps every event
        without = _scores(scorer, query, offsets(kept.sum(axis=1)), np.nonzero(kept)[1], items[part])
        found[part, dropped] = np.where(tried[:, dropped], without[:, -1:] - without[:, :-1], 0)
    return found


def _scores(scorer: Scorer, query: Query, starts: Array, events: Array, items: Array) -> Array:
    """A row per item, and a column for each run of `events` as a history of its own."""
    nobody = np.full(len(starts) - 1, -1, np.int32)
    queries = Queries(starts, query.items[events], query.weights[events], query.times[events], nobody)
    return np.array(scorer.score(queries, np.tile(items, (len(nobody), 1))).T, np.float32)
