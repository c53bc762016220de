"""The kernel that describes and scores items."""

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import borrowed, kernel
from thawrec.models.thaw.features import FEATURE_COUNT, ask, describe, empty_table
from thawrec.models.thaw.lanes import LANES, halves, store
from thawrec.models.thaw.ranker import Ranker, forward
from thawrec.models.thaw.request import Live, Net, history_of


@kernel
def score(
    net_fields: tuple, live_fields: tuple, weights: tuple, starts: Array, liked: Array, strengths: Array, items: Array,
    kept: bool,
) -> tuple[Array, Array | None]:  # fmt: skip
    """The scores of each query's `items`, and if they are to be `kept`, their features."""
    net, live, ranker = Net(*borrowed(net_fields)), Live(*borrowed(live_fields)), Ranker(*borrowed(weights))
    (liked, strengths, items), table = borrowed((liked, strengths, items)), empty_table(items.shape[1])
    scores = np.empty(items.shape, np.float32)
    features = np.empty((len(items) if kept else 1, items.shape[1], FEATURE_COUNT), np.float32)
    for query in range(len(items)):
        events, out = slice(starts[query], starts[query + 1]), features[query if kept else 0]
        for row in range(len(out)):
            for column in range(0, FEATURE_COUNT, LANES):
                store(out, row, column, halves(0, 0))
        describe(net, live, history_of(net, liked[events], strengths[events]), ask(net, live, items[query], table), out)
        forward(ranker, out, scores[query])
        for item in items[query]:
            table[item & len(table) - 1] = 0
    return scores, features if kept else None
