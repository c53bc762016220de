"""Kernels that find where held-out items stand in lists and in rows of scores."""

from typing import NamedTuple

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import kernel


class Lists(NamedTuple):
    """A list for each of some requests, best first. Neighbours with equal scores are tied."""

    starts: Array
    items: Array
    scores: Array


@kernel
def place_in_lists(lists: Lists, rows: Array, starts: Array, wanted: Array, above: Array, tied: Array) -> None:
    """Fill in the places of the held-out items of the requests `rows`, which have one of `lists` each."""
    for number, request in enumerate(rows):
        first, end = lists.starts[number], lists.starts[number + 1]
        for held in range(starts[request], starts[request + 1]):
            for place in range(first, end):
                if lists.items[place] == wanted[held]:
                    top, bottom = place, place + 1
                    while top > first and lists.scores[top - 1] == lists.scores[place]:
                        top -= 1
                    while bottom < end and lists.scores[bottom] == lists.scores[place]:
                        bottom += 1
                    above[held], tied[held] = top - first, bottom - top
                    break


@kernel
def count_listed(lists: Lists, k: int, counts: Array) -> None:
    """Add one to the count of each item for each list that has it among its first `k`."""
    for number in range(len(lists.starts) - 1):
        for place in range(lists.starts[number], min(lists.starts[number] + k, lists.starts[number + 1])):
            counts[lists.items[place]] += 1


@kernel
def group_rows(owners: Array, lengths: Array, items: Array, scores: Array, starts: Array) -> tuple[Lists, bool]:
    """Each request's rows, in the order given, and whether that is best first.

    The rows come in runs of `lengths`, each with one of `owners`; -1 is nobody.
    """
    lists = Lists(starts, np.empty(starts[-1], items.dtype), np.empty(starts[-1], scores.dtype))
    ends, in_order, first = starts.copy(), True, 0
    for run, owner in enumerate(owners):
        for row in range(first, first + lengths[run] * (owner >= 0)):
            place = ends[owner]
            lists.items[place], lists.scores[place], ends[owner] = items[row], scores[row], place + 1
            in_order &= place == starts[owner] or scores[row] <= lists.scores[place - 1]
        first += lengths[run]
    return lists, in_order


@kernel
def keep_eligible(lists: Lists, live: Array, bounds: Array, now: Array, seen: Array, until: Array) -> Lists:
    """The entries that are live, not seen and not repeats. This moves them up within the arrays of `lists`."""
    barred_for, starts, kept = np.full(len(live), -1, np.int64), np.zeros_like(lists.starts), 0
    for request in range(len(now)):
        for event in range(bounds[request, 0], bounds[request, 1]):
            if until[event] > now[request]:
                barred_for[seen[event]] = request
        for place in range(lists.starts[request], lists.starts[request + 1]):
            item = lists.items[place]
            if item >= 0 and live[item] and barred_for[item] != request:
                lists.items[kept], lists.scores[kept], barred_for[item] = item, lists.scores[place], request
                kept += 1
        starts[request + 1] = kept
    return Lists(starts, lists.items[:kept], lists.scores[:kept])


@kernel
def count_around(scores: Array, barred: Array, items: Array) -> tuple[Array, Array, int]:
    """How many scores lie above and equal each of those of `items`, and how many there are. NaN and `barred` aside."""
    marks, saved = scores[items], scores[barred]
    scores[barred] = np.nan
    above, equal = np.zeros(len(items), np.int32), np.zeros(len(items), np.int32)
    for number, mark in enumerate(marks):
        higher = same = 0
        for item in range(len(scores)):
            higher += scores[item] > mark
            same += scores[item] == mark
        above[number], equal[number] = higher, same
    count = 0
    for item in range(len(scores)):
        count += scores[item] == scores[item]
    scores[barred] = saved
    return above, equal, count
