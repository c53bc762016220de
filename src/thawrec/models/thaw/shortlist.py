"""The first half of a request: the most promising items along the strongest edges that leave the history."""

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import borrowed, kernel, loop, prefetch, step
from thawrec.models.thaw.edges import worth
from thawrec.models.thaw.request import (
    RECENCY,
    History,
    Links,
    Live,
    Net,
    add_likeness,
    fetch,
    fetch_vectors,
    history_of,
    links_of,
    profile_of,
    vectors_of,
)
from thawrec.neighbours.top import top

POPULAR_SHARE = 5  # one in this many of a shortlist is there for its popularity
EDGES_PER_PLACE = 12  # fitted edges to eligible items that are followed for each place in the shortlist
FAR, FEW_POPULAR = 2**12, 16
USUAL_SIZE = 2**14  # a larger catalogue has more zeros among the sums, which mustn't make popularity count for less
FEWEST_EDGES = 16  # from each item of a long history

POPULARITY, RECENT = np.float32(2.5), np.float32(2)  # beside a deviation of the sums, and beside an old event


@loop
def _follow(
    links: Links, runs: Array, weights: Array, most: int, mask: Array, reached: Array, gains: Array, size: int
) -> tuple[int, bool]:
    """Read the next `most` edges of each run, and move its start past them.

    The eligible items that they reach, and their worth, go on from `size`. Returns the new size, and if edges are left.
    """
    (numbers, ends), end, left = links, np.uint64(size), False
    last = np.uint64(ends.shape[1] - 1)
    for age in range(len(weights)):
        stop = min(runs[age, 1], runs[age, 0] + np.uint64(most))
        fetch(numbers, runs[age, 0], stop)
        fetch(ends, runs[age, 0], stop)
    for age in range(len(weights)):
        start, stop, weight = runs[age, 0], min(runs[age, 1], runs[age, 0] + np.uint64(most)), weights[age]
        for edge in range(start, stop):
            item = np.uint32(ends[edge, last])
            reached[end], gains[end] = item, weight * np.float32(worth(numbers, edge))
            end += np.uint64(mask[item])  # a branch here would be mispredicted
        runs[age, 0], left = stop, left or stop < runs[age, 1]
    return int(np.int64(end)), left


@step
def _spread(net: Net, history: History, mask: Array, n: int) -> tuple[Array, Array]:
    """Follow the overlay, and the fitted edges from the strongest on, as deep as the filter makes necessary."""
    (fitted, overlay), weights, room = links_of(net), np.empty(len(history.weights), np.float32), np.uint64(1)
    for age in range(len(weights)):
        weights[age] = history.weights[age] * (1 + RECENT * RECENCY[age] * net.ordered)
        for kind in range(2):
            room += history.runs[kind, age, 1] - history.runs[kind, age, 0]
    reached, gains = np.empty(np.int64(room), np.uint32), np.empty(np.int64(room), np.float32)
    size = _follow(overlay, history.runs[1], weights, 2**31, mask, reached, gains, 0)[0]
    enough, most, left = size + EDGES_PER_PLACE * n, 0, True
    while left and enough - size > EDGES_PER_PLACE * n // 3:
        most = max(2 * most, FEWEST_EDGES, (enough - size) // max(len(weights), 1))
        size, left = _follow(fitted, history.runs[0], weights, most, mask, reached, gains, size)
    return reached[:size], gains[:size]


@loop
def _inverse_deviation(values: Array, count: int) -> np.float32:
    """One over the standard deviation of `count` values, of which those not given are zero."""
    total = squares = np.float32(0)
    for place in range(len(values)):
        total, squares = total + values[place], squares + values[place] * values[place]
    variance = float(squares / max(count, 1) - (total / max(count, 1)) ** 2)
    return np.float32(1 / np.sqrt(max(variance, 1e-6)))


@loop
def _rough_log1p(value: np.float32) -> np.float32:
    """Within 0.06, from the float's bits: the exact one would be a third of a shortlist's time."""
    return np.float32(np.float32(np.float32(1) + value).view(np.int32) - 0x3F800000) * np.float32(0.693 / 2**23)


@step
def _choose(reached: Array, gains: Array, barred: Array, sums: Array, live: Live, count: int, chosen: Array) -> int:
    """Fill `chosen` with the best of the `reached` items, as far as they go, and return how many."""
    trend, fade, merit = live.trend, np.float32(live.fade), np.empty(len(reached), np.float32)
    for place in range(len(reached)):
        prefetch(trend, reached[place])
        sums[reached[place]] += gains[place]
    _mark(sums, barred, 0)
    for place in range(len(reached)):  # an item's sum goes to its first place, and its other places get 0
        item = reached[place]
        gains[place], sums[item], merit[place] = sums[item], 0, trend[item]
    scale = _inverse_deviation(gains, count)
    for place in range(len(merit)):
        value = gains[place] * scale + POPULARITY * _rough_log1p(merit[place] * fade) + np.float32(1)
        merit[place] = value if gains[place] > 0 else np.float32(0)
    best = top(merit, len(chosen), 0.0)
    for column in range(len(best)):
        chosen[column] = reached[best[column]]
    return len(best)


@loop
def _mark(sums: Array, items: Array, value: int) -> None:
    for item in items:
        sums[item] = value


@step
def _more_popular(
    order: Array, mask: Array, count: int, popular: Array, listed: int, walked: int
) -> tuple[Array, int, int]:
    """Twice as many of the `count` eligible items, from the most popular on, and how much of `order` that has read."""
    longer = np.empty(min(max(2 * listed, 32), count), np.int32)
    for place in range(listed):
        longer[place] = popular[place]
    while listed < len(longer) and walked < len(order) and (walked >= 0 or walked >= FAR - len(order)):
        # Where hardly any popular item is eligible, as with `new_only`, the eligible ones are found from the far end.
        walked = -1 if walked == FAR and listed < FEW_POPULAR else walked
        item, walked = order[walked], walked + (1 if walked >= 0 else -1)
        longer[listed], listed = item, listed + mask[item]
    return longer, listed, walked


@step
def _fill(net: Net, code: Array, spare: Array, chosen: Array) -> None:
    """Fill `chosen` with those of `spare` that are most like the coded profile."""
    merit = np.zeros((len(spare), 1), np.float32)
    fetch_vectors(vectors_of(net), spare)
    add_likeness(vectors_of(net), code, 1.0, spare, merit, 0)
    for column, place in enumerate(top(merit.reshape(-1), len(chosen), -np.inf)):
        chosen[column] = spare[place]


@kernel
def shortlist(
    net_fields: tuple, live_fields: tuple, starts: Array, items: Array, weights: Array, eligible: tuple,
    order: Array, n: int, fill_from: int, sums: Array,
) -> tuple[Array, tuple[Array, Array] | None]:  # fmt: skip
    """Each query's items. One whose edges reached too few gets the most alike among `fill_from` popular items.

    If an index could offer such queries more, it also returns their profiles, and the row and column where each fill
    starts. `sums` is scratch space: zeros, one per item.
    """
    net, live = Net(*borrowed(net_fields)), Live(*borrowed(live_fields))
    mask, count, barred_starts, all_barred = borrowed(eligible)
    items, weights, order, sums = borrowed((items, weights, order, sums))
    chosen, fills = np.full((len(starts) - 1, n), -1, np.int32), np.empty((len(starts) - 1, 2), np.int64)
    profiles = np.empty((len(chosen), net.vectors.shape[1]), np.int8)
    popular, listed, walked, short = np.empty(0, np.int32), 0, 0, 0  # found as needed, once for the batch
    for row in range(len(chosen)):
        history = history_of(net, items[starts[row] : starts[row + 1]], weights[starts[row] : starts[row + 1]])
        reached, gains = _spread(net, history, mask, n)
        barred = all_barred[barred_starts[row] : barred_starts[row + 1]]
        found = _choose(
            reached, gains, barred, sums, live, min(count, USUAL_SIZE), chosen[row, : n - n // POPULAR_SHARE]
        )
        _mark(sums, barred, 1)
        _mark(sums, chosen[row, :found], 1)

        wanted = fill_from + n if found < n // 2 else n - found
        spare, spares, place = np.empty(wanted, np.int32), 0, 0
        while spares < wanted:
            if place == listed:
                popular, listed, walked = _more_popular(order, mask, count, popular, listed, walked)
            if place == listed:
                break
            spare[spares] = popular[place]
            spares, place = spares + (sums[popular[place]] == 0), place + 1
        plain = spares if spares <= n - found else n // POPULAR_SHARE
        for column in range(plain):
            chosen[row, found + column] = spare[column]
        if plain < spares:
            code = profile_of(vectors_of(net), history, False)[0]
            _fill(net, code, spare[plain:spares], chosen[row, found + plain :])
            for column in range(code.shape[1]):
                profiles[short, column] = code[0, column]
            fills[short, 0], fills[short, 1], short = row, found + plain, short + (spares == wanted)
        _mark(sums, barred, 0)
        _mark(sums, chosen[row, :found], 0)
    return chosen, (profiles[:short], fills[:short]) if short else None


@kernel
def refill(
    net_fields: tuple, eligible: tuple, sums: Array, chosen: Array, profiles: Array, fills: Array, near: Array
) -> None:
    """Let each profile's row of `near` compete for the places that `shortlist` filled."""
    net, (mask, _, barred_starts, all_barred) = Net(*borrowed(net_fields)), borrowed(eligible)
    spare = np.empty(chosen.shape[1] + near.shape[1], np.int32)
    for short in range(len(fills)):
        own, first, spares = chosen[fills[short, 0]], fills[short, 1], 0
        barred = all_barred[barred_starts[fills[short, 0]] : barred_starts[fills[short, 0] + 1]]
        _mark(sums, barred, 1)
        _mark(sums, own, 1)
        for item in own[first:]:
            spare[spares], spares = item, spares + 1
        for item in near[short]:
            spare[spares] = item
            spares += item >= 0 and mask[item] and sums[item] == 0
        _mark(sums, barred, 0)
        _mark(sums, own, 0)
        _fill(net, profiles[short : short + 1], spare[:spares], own[first:])
