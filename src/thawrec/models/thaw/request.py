"""What the loops of a request share: the model's arrays as kernels take them, and the reading of a history.

The same loops serve one user and a batch, and make the ranker's training data. They index with unsigned numbers
where it matters, which spares numba's check for negative ones.
"""

from typing import NamedTuple

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import loop, prefetch, step
from thawrec.neighbours.codes import STEPS, cosines, dot, encode

MOST_HISTORY = 1000  # only a user's latest likes count, so that a crawler costs no more than a keen reader
RECENCY = (np.arange(MOST_HISTORY, dtype=np.float32) + 1) ** np.float32(-0.7)


class Links(NamedTuple):
    """Edges: a row of each array per edge, which starts with its numbers and finishes with its item."""

    numbers: Array
    ends: Array


class Table(NamedTuple):
    """The arrays of a Rows."""

    base: Array
    tail: Array
    slots: Array


class Net(NamedTuple):
    """The graph. Kernels that Python calls take it and Live as plain tuples, which numba unpacks quicker."""

    numbers: Array
    ends: Array
    offsets: Array
    overlay: Array
    overlay_ends: Array
    overlay_bounds: Array
    slots: Array  # each item's row in `vectors` and `late_vectors` end to end, and likewise in the next pair
    vectors: Array
    late_vectors: Array
    summaries: Array
    late_summaries: Array
    ordered: bool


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
    runs: Array  # for the fitted edges and for the overlay, where those that leave each item start and stop


@step
def history_of(net: Net, items: Array, weights: Array) -> History:
    room, size = min(len(items), MOST_HISTORY), 0
    liked, strengths, runs = np.empty(room, np.int32), np.empty(room, np.float32), np.zeros((2, room, 2), np.uint64)
    offsets, bounds, slots, fitted = net.offsets, net.overlay_bounds, net.slots, len(net.vectors)
    for event in range(len(items) - 1, -1, -1):
        if size < room and weights[event] > 0:
            item = liked[size] = items[event]
            strengths[size], runs[1, size, 0], runs[1, size, 1] = weights[event], bounds[item, 0], bounds[item, 1]
            if slots[item] < fitted:
                runs[0, size, 0], runs[0, size, 1] = offsets[item], offsets[item + 1]
            size += 1
    return History(liked[:size], strengths[:size], runs)


@step
def links_of(net: Net) -> tuple[Links, Links]:
    return Links(net.numbers, net.ends), Links(net.overlay, net.overlay_ends)


@step
def vectors_of(net: Net) -> Table:
    return Table(net.vectors, net.late_vectors, net.slots)


@loop
def fetch(matrix: Array, start: int, stop: int) -> None:
    """Start fetching some rows from memory."""
    for row in range(np.int64(start), np.int64(stop), 64 // (matrix.shape[1] * matrix.itemsize)):
        prefetch(matrix, row)


@loop
def fetch_vectors(vectors: Table, items: Array) -> None:
    base, _, slots = vectors
    for item in items:
        for byte in range(0, base.shape[1], 64):
            prefetch(base, slots[max(item, 0)], byte)


@loop
def add_vector(vectors: Table, item: int, weight: float, profile: Array) -> None:
    base, tail, slots = vectors
    slot, share = slots[item], np.float32(weight) * np.float32(1 / STEPS)
    if slot < len(base):
        for column in range(len(profile)):
            profile[column] += share * np.float32(base[slot, column])
    else:
        for column in range(len(profile)):
            profile[column] += share * np.float32(tail[slot - len(base), column])


@step
def coded(profile: Array) -> tuple[Array, np.float32]:
    """A batch of one code, and what to multiply its products by to get cosines with `profile`."""
    code = np.empty((1, len(profile)), np.int8)
    return code, encode(profile, code) / np.sqrt(dot(profile, profile) + np.float32(1e-12))


@step
def profile_of(vectors: Table, history: History, by_recency: bool) -> tuple[Array, np.float32]:
    """The weighted sum of the history's vectors, `coded`."""
    profile = np.zeros(vectors.base.shape[1], np.float32)
    for age, item in enumerate(history.items):
        add_vector(vectors, item, history.weights[age] * (RECENCY[age] if by_recency else np.float32(1)), profile)
    return coded(profile)


@step
def add_likeness(vectors: Table, code: Array, scale: float, items: Array, out: Array, feature: int) -> None:
    """Add `scale` times the product of each item's vector and `code` to a column of `out`."""
    (base, tail, slots), places = vectors, np.empty((2, len(items)), np.int32)
    for late in range(2 if len(tail) else 1):
        size = 0
        for place in range(len(items)):
            slot = slots[max(items[place], 0)] - late * len(base)
            places[0, size], places[1, size] = slot, place
            size += (slot >= 0) if late else (slot < len(base))
        products = cosines(code, 0, tail if late else base, places[0, :size])
        for found in range(size):
            out[places[1, found], feature] += products[found] * np.float32(scale)
