"""What the loops of a request share: the model's arrays as kernels take them, and the reading of a history.

The same loops serve one user and a batch, and make the ranker's training data. They index with unsigned numbers
where it matters, which spares numba's check for negative ones.
"""

from typing import NamedTuple

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import kernel
from thawrec.models.scorer import Queries
from thawrec.models.thaw.loops import dot, prefetch

MOST_HISTORY = 1000  # only a user's latest likes count, so that a crawler costs no more than a keen reader
RECENCY = (np.arange(MOST_HISTORY, dtype=np.float32) + 1) ** np.float32(-0.7)


class Links(NamedTuple):
    """Edges, and where those that leave each item start and stop."""

    edges: Array
    bounds: Array


class Table(NamedTuple):
    """The arrays of a Rows."""

    base: Array
    tail: Array
    slots: Array


class Live(NamedTuple):
    """What changes with every event."""

    domain: Array
    likes: Array
    trend: Array
    born: Array
    fade: float
    now: int
    half_life: int


class History(NamedTuple):
    """A query's latest likes, newest first."""

    items: Array
    weights: Array


@kernel
def history_of(queries: Queries, row: int) -> History:
    first, last = queries.starts[row], queries.starts[row + 1]
    room = min(last - first, MOST_HISTORY)
    items, weights, size = np.empty(room, np.int32), np.empty(room, np.float32), 0
    for event in range(last - 1, first - 1, -1):
        if size < room and queries.weights[event] > 0:
            items[size], weights[size] = queries.items[event], queries.weights[event]
            size += 1
    return History(items[:size], weights[:size])


@kernel
def run_of(bounds: Array, history: History, age: int) -> tuple[np.uint64, np.uint64]:
    """Where the edges that leave an item of the history start and stop; nowhere past its end."""
    if age >= len(history.items) or history.items[age] >= len(bounds):
        return np.uint64(0), np.uint64(0)
    return np.uint64(bounds[history.items[age], 0]), np.uint64(bounds[history.items[age], 1])


@kernel
def likeness(vectors: Table, history: History, by_recency: bool, items: Array, out: Array) -> None:
    """The cosine of each of `items` with the sum of the history's vectors."""
    base, tail, slots = vectors
    for item in history.items:
        prefetch(base, slots[item])
    for item in items:
        prefetch(base, slots[max(item, 0)])
    profile = np.zeros((1, base.shape[1]), np.float32)
    for age in range(len(history.items)):
        slot, weight = slots[history.items[age]], history.weights[age]
        weight *= RECENCY[age] if by_recency else np.float32(1)
        if slot < len(base):
            for column in range(base.shape[1]):
                profile[0, column] += weight * base[slot, column]
        else:
            for column in range(base.shape[1]):
                profile[0, column] += weight * tail[slot - len(base), column]
    scale = np.float32(1) / np.sqrt(dot(profile, 0, profile, 0) + np.float32(1e-12))
    for place in range(len(items)):
        slot = slots[max(items[place], 0)]
        out[place] = scale * (
            dot(profile, 0, base, slot) if slot < len(base) else dot(profile, 0, tail, slot - len(base))
        )
