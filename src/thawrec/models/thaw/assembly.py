"""From each fitted item's edges in both directions to the edges that leave it, strongest first."""

import numpy as np

from thawrec.arrays import Array, Arrays, offsets
from thawrec.jit import kernel, prefetch, step
from thawrec.models.thaw.anchors import Anchors
from thawrec.models.thaw.edges import BOTH_WEIGHT, END, MOST_WORTH, NUMBERS, TEXT_WEIGHT, worth
from thawrec.models.thaw.regression import FROM_OTHER_DOMAINS, INCOMING, OUTGOING, SUMMARY

MOST_EDGES = 1024  # out of one item
RANKS = 256


def link_fitted(anchors: Anchors, items: Array, found: Array | None, threads: int | None) -> Arrays:
    """The graph's `fitted` arrays, with the edges of `items`, which are in order."""
    count, recipe = len(anchors.log_likes), anchors.recipe
    most = len(items) * (2 * recipe.neighbours + recipe.links * recipe.domains + FROM_OTHER_DOMAINS)
    most += int(np.diff(anchors.side.together.starts)[items].sum())
    # Room for each edge in both directions. Only the part that is written to takes memory.
    numbers, ends = np.empty((2 * most, len(NUMBERS)), np.int8), np.empty((2 * most, 1), np.int32)
    directions, summaries = np.empty(most, np.uint8), np.zeros((count, len(SUMMARY)), np.float32)
    counts, size, done = np.zeros(count, np.int64), 0, 0
    for part in anchors.connect_fitted(items, found, threads):
        own, rows = slice(size, size + len(part.edges)), items[done : done + len(part.counts)]
        numbers[own], ends[own] = part.edges[:, : len(NUMBERS)], part.edges.view(np.int32)[:, END:]
        directions[own], counts[rows], summaries[rows] = part[1:]
        size, done = own.stop, done + len(rows)
    kept = by_source(numbers, ends, directions, offsets(counts), anchors.mask)
    for array in (numbers, ends):
        array.resize((kept[-1], array.shape[1]), refcheck=False)
    return {"numbers": numbers, "ends": ends, "offsets": kept, "summaries": summaries}


@step
def _turn(numbers: Array, ends: Array, directions: Array, starts: Array) -> Array:
    """Move the items' edges apart, and put after each item's own a turned copy of those that come in from it.

    Returns where each item's edges now start. `numbers` has one entry per edge.
    """
    count = len(starts) - 1
    room = np.zeros(count + 1, np.int64)
    for edge in range(starts[-1]):
        room[ends[edge] + 1] += directions[edge] & INCOMING != 0
    filled = np.empty(count, np.int64)
    for item in range(count):
        filled[item] = room[item] + starts[item + 1] - starts[item]
        room[item + 1] += filled[item]
    for item in range(count - 1, -1, -1):
        shift = room[item] - starts[item]
        for edge in range(starts[item + 1] - 1, starts[item] - 1, -1):
            numbers[edge + shift], ends[edge + shift] = numbers[edge], ends[edge]
    for item in range(count):
        shift = room[item] - starts[item]
        for edge in range(starts[item], starts[item + 1]):
            prefetch(numbers, filled[ends[edge + shift]])
            prefetch(ends, filled[ends[edge + shift]])
        for edge in range(starts[item], starts[item + 1]):
            if directions[edge] & INCOMING:
                source = ends[edge + shift]
                numbers[filled[source]], ends[filled[source]] = numbers[edge + shift], item
                filled[source] += 1
    return room


@kernel
def by_source(numbers: Array, ends: Array, directions: Array, starts: Array, is_anchor: Array) -> Array:
    """Rearrange the edges in place, since a copy would take gigabytes. Returns where each item's then start."""
    whole, others = numbers.view(np.int64).reshape(-1), ends.reshape(-1)
    room, count = _turn(whole, others, directions, starts), len(is_anchor)
    reached, kept = np.full(count, -1, np.int32), np.zeros(count + 1, np.int64)
    for item in range(count):
        own, size = starts[item + 1] - starts[item], 0
        run = np.empty((3, room[item + 1] - room[item]), np.int64)  # numbers, ends and ranks
        firsts = np.zeros(RANKS + 1, np.int32)
        for edge in range(room[item] + own, room[item + 1]):
            reached[others[edge]] = item
        for edge in range(room[item], room[item + 1]):
            # Nothing is regressed on an item without likes, so its own edges also serve in reverse.
            if edge < room[item] + own and is_anchor[item]:
                if reached[others[edge]] == item or not directions[edge - room[item] + starts[item]] & OUTGOING:
                    continue
                numbers[edge, TEXT_WEIGHT] = numbers[edge, BOTH_WEIGHT] = 0  # they were for the way in
            rank = max(int(RANKS * (1 - 2 * np.sqrt(worth(numbers, edge) / MOST_WORTH))), 0)  # 0 for the strongest
            run[0, size], run[1, size], run[2, size], size = whole[edge], others[edge], rank, size + 1
            firsts[rank + 1] += 1
        for rank in range(RANKS):
            firsts[rank + 1] += firsts[rank]
        for edge in range(size):
            place = firsts[run[2, edge]]
            if place < MOST_EDGES:
                whole[kept[item] + place], others[kept[item] + place] = run[0, edge], run[1, edge]
                firsts[run[2, edge]] += 1
        kept[item + 1] = kept[item] + min(size, MOST_EDGES)
    return kept
