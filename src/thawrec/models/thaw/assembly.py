"""From each fitted item's edges in both directions to the edges that leave it, strongest first."""

import numpy as np

from thawrec.arrays import Array, Arrays, offsets
from thawrec.jit import kernel, prefetch
from thawrec.models.thaw.anchors import TOGETHER, Anchors
from thawrec.models.thaw.edges import BOTH_WEIGHT, EDGE, END, MOST_WORTH, NUMBERS, TEXT_WEIGHT, worth
from thawrec.models.thaw.regression import FROM_OTHER_DOMAINS, INCOMING, OUTGOING, SUMMARY

MOST_EDGES = 1024  # out of one item
RANKS = 256


def link_fitted(anchors: Anchors, items: Array, found: Array | None, threads: int | None) -> Arrays:
    """The graph's `fitted` arrays, with the edges of `items`, which are in order."""
    count, recipe = len(anchors.log_likes), anchors.recipe
    most = TOGETHER + 2 * recipe.neighbours + recipe.links * recipe.domains + FROM_OTHER_DOMAINS + 1
    # Only the part that is written to takes memory.
    edges, directions = np.empty((len(items) * most, EDGE), np.int8), np.empty(len(items) * most, np.uint8)
    summaries, counts, size, done = np.zeros((count, len(SUMMARY)), np.float32), np.zeros(count, np.int64), 0, 0
    for part in anchors.connect_fitted(items, found, threads):
        own, rows = slice(size, size + len(part.edges)), items[done : done + len(part.counts)]
        edges[own], directions[own], counts[rows], summaries[rows] = part
        size, done = own.stop, done + len(rows)
    return by_source(edges[:size], directions[:size], offsets(counts), anchors.mask) | {"summaries": summaries}


def by_source(edges: Array, directions: Array, starts: Array, is_anchor: Array) -> Arrays:
    arriving = _count_arriving(edges, directions, len(is_anchor))
    waiting = offsets(arriving) + starts[-1]
    numbers, ends = np.empty((waiting[-1], len(NUMBERS)), np.int8), np.empty((waiting[-1], 1), np.int32)
    # The turned edges wait at the end, where the finished runs can't catch up with them.
    kept = _arrange(edges, directions, starts, is_anchor, waiting, numbers, ends)
    for array in (numbers, ends):
        array.resize((kept[-1], array.shape[1]), refcheck=False)
    return {"numbers": numbers, "ends": ends, "offsets": kept}


@kernel
def _count_arriving(edges: Array, directions: Array, count: int) -> Array:
    arriving, words = np.zeros(count, np.int64), edges.view(np.int32)
    for edge in range(len(edges)):
        arriving[words[edge, END]] += directions[edge] & INCOMING != 0
    return arriving


@kernel
def _arrange(
    edges: Array, directions: Array, starts: Array, is_anchor: Array, waiting: Array, numbers: Array, ends: Array
) -> Array:
    count, words, whole = len(is_anchor), edges.view(np.int32), numbers.view(np.int32)
    filled = waiting.copy()
    for item in range(count):
        for edge in range(starts[item], starts[item + 1]):
            ahead = filled[words[min(edge + 16, len(edges) - 1), END]]
            prefetch(whole, ahead)
            prefetch(ends, ahead)
            if directions[edge] & INCOMING:
                place = filled[words[edge, END]]
                whole[place, 0], whole[place, 1], ends[place, 0] = words[edge, 0], words[edge, 1], item
                filled[words[edge, END]] = place + 1
    reached, kept = np.full(count, -1, np.int32), np.zeros(count + 1, np.int64)
    for item in range(count):
        run = np.empty((waiting[item + 1] - waiting[item] + starts[item + 1] - starts[item], EDGE), np.int8)
        own, size = run.view(np.int32), 0
        for place in range(waiting[item], waiting[item + 1]):
            own[size, 0], own[size, 1], own[size, END] = whole[place, 0], whole[place, 1], ends[place, 0]
            reached[ends[place, 0]], size = item, size + 1
        for edge in range(starts[item], starts[item + 1]):
            own[size, 0], own[size, 1], own[size, END] = words[edge, 0], words[edge, 1], words[edge, END]
            if is_anchor[item]:  # the weights were for the way in
                run[size, TEXT_WEIGHT] = run[size, BOTH_WEIGHT] = 0
                size += directions[edge] & OUTGOING != 0 and reached[words[edge, END]] != item
            else:  # nothing is regressed on an item without likes, so its own edges also serve in reverse
                size += 1
        ranks, firsts = np.empty(size, np.int32), np.zeros(RANKS + 1, np.int32)
        for edge in range(size):
            ranks[edge] = max(int(RANKS * (1 - 2 * np.sqrt(worth(run, edge) / MOST_WORTH))), 0)  # 0 for the strongest
            firsts[ranks[edge] + 1] += 1
        for rank in range(RANKS):
            firsts[rank + 1] += firsts[rank]
        for edge in range(size):
            if firsts[ranks[edge]] < MOST_EDGES:
                place = kept[item] + firsts[ranks[edge]]
                whole[place, 0], whole[place, 1], ends[place, 0] = own[edge, 0], own[edge, 1], own[edge, END]
                firsts[ranks[edge]] += 1
        kept[item + 1] = kept[item] + min(size, MOST_EDGES)
    return kept
