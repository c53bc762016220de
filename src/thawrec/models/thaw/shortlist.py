"""The first half of a request: the most promising items along the edges that leave the history."""

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import kernel
from thawrec.models.scorer import Eligible, Queries
from thawrec.models.thaw.loops import BOTH_WEIGHT, TOWER, prefetch, top
from thawrec.models.thaw.request import History, Links, Live, Table, history_of, likeness, run_of

POPULAR_SHARE = 5  # one in this many of a shortlist is there for its popularity
FILL_FROM = 4096  # a shortlist under half full is filled with the most alike among this many popular items

# `sums[item]` holds the `both` weights and the tower cosines. The second also marks the item: 0 if no edge has
# reached it, and TAKEN once it is barred or chosen.
TAKEN = np.float32(-1)


@kernel
def _spread(links: Links, history: History, sums: Array, touched: Array, size: int) -> int:
    """Add up the edges that leave the history. `touched[:size]` lists the items reached; returns its new size."""
    edges, bounds = links
    targets, end = edges.view(np.uint32), np.uint64(size)
    for age in range(len(history.items)):
        (start, stop), weight = run_of(bounds, history, age), history.weights[age]
        ahead = run_of(bounds, history, age + 1)[0] - start
        for edge in range(start, stop):
            prefetch(edges, edge + ahead)  # the next item's edges: waiting for memory was half the time
            item = targets[edge, 0]
            tower = sums[item, 1]
            touched[end] = item
            end += np.uint64(tower == 0)  # a branch here would be mispredicted
            sums[item, 0] += weight * np.float32(edges[edge, BOTH_WEIGHT])
            sums[item, 1] = tower + weight * np.float32(max(edges[edge, TOWER], 1))
    return int(np.int64(end))


@kernel
def _inverse_deviation(values: Array, count: int) -> np.float32:
    """One over the standard deviation of `count` values, of which those not given are zero."""
    total = squares = np.float32(0)
    for place in range(len(values)):
        total, squares = total + values[place], squares + values[place] * values[place]
    variance = float(squares / max(count, 1) - (total / max(count, 1)) ** 2)
    return np.float32(1 / np.sqrt(max(variance, 1e-6)))


@kernel
def _rough_log1p(value: np.float32) -> np.float32:
    """Within 0.06, from the float's bits: the exact one would be a third of a shortlist's time."""
    return np.float32(np.float32(np.float32(1) + value).view(np.int32) - 0x3F800000) * np.float32(0.693 / 2**23)


@kernel
def _choose(touched: Array, sums: Array, live: Live, eligible: Eligible, chosen: Array) -> int:
    """Fill `chosen` with the best eligible items among `touched`, as far as they go, and return how many."""
    trend, mask, fade = live.trend, eligible.mask, np.float32(live.fade)
    reached, values = np.empty(len(touched) + 1, np.int32), np.empty((3, len(touched) + 1), np.float32)
    end = np.uint64(0)
    for place in range(len(touched)):
        item = np.uint32(touched[place])
        reached[end], values[0, end], values[1, end], values[2, end] = item, sums[item, 0], sums[item, 1], trend[item]
        end += np.uint64(mask[item] & (sums[item, 1] != TAKEN))
    both, tower, merit = values[0, :end], values[1, :end], values[2, :end]
    both_scale, tower_scale = _inverse_deviation(both, eligible.size), _inverse_deviation(tower, eligible.size)
    for place in range(len(merit)):
        merit[place] = both[place] * both_scale + tower[place] * tower_scale + _rough_log1p(merit[place] * fade)
    best = top(merit, len(chosen), -np.inf)
    for column in range(len(best)):
        chosen[column] = reached[best[column]]
        sums[chosen[column], 1] = TAKEN
    return len(best)


@kernel
def shortlist(
    fitted: Links, overlay: Links, vectors: Table, live: Live, queries: Queries, eligible: Eligible,
    order: Array, n: int, sums: Array, touched: Array,
) -> Array:  # fmt: skip
    """Scratch space: `sums` is zeros, a row of two per item, and `touched` has room for every item and one more."""
    chosen, mask = np.full((len(queries.users), n), -1, np.int32), eligible.mask
    popular, listed, walked = np.empty(eligible.size, np.int32), 0, 0  # found as needed, once for the batch
    for row in range(len(chosen)):
        history, size = history_of(queries, row), 0
        for links in (fitted, overlay):
            size = _spread(links, history, sums, touched, size)
        barred = eligible.barred[eligible.starts[row] : eligible.starts[row + 1]]
        for item in barred:
            sums[item, 1] = TAKEN
        found = _choose(touched[:size], sums, live, eligible, chosen[row, : n - n // POPULAR_SHARE])

        spare, spares, place = np.empty(FILL_FROM + n if found < n // 2 else n - found, np.int32), 0, 0
        while spares < len(spare):
            while place == listed < eligible.size and walked < len(order):
                popular[listed] = order[walked]
                listed, walked = listed + mask[order[walked]], walked + 1
            if place == listed:
                break
            spare[spares] = popular[place]
            spares, place = spares + (sums[popular[place], 1] != TAKEN), place + 1
        merit = np.zeros(spares, np.float32)
        if spares > n - found:
            likeness(vectors, history, False, spare[:spares], merit)
            for place in range(spares):
                merit[place] += 2 * (place < n // POPULAR_SHARE) - 1e-7 * place
        for column, place in enumerate(top(merit, n - found, -np.inf)):
            chosen[row, found + column] = spare[place]

        for place in range(size):
            item = np.uint32(touched[place])
            sums[item, 0] = sums[item, 1] = 0
        for item in barred:
            sums[item, 1] = 0
    return chosen
