"""The largest few of many values, without the branches of a heap: counting is several times quicker."""

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import loop, step


@loop
def _cut(keys: Array, k: int) -> np.int32:
    """A key that exactly `k` of more than `k` keys reach or, where a tie prevents that, the key that is tied."""
    least = most = keys[0]
    for place in range(len(keys)):
        least, most = min(least, keys[place]), max(most, keys[place])
    low, high = np.int64(least), np.int64(most) + 1
    while high - low > 1:
        middle, count = np.int32((low + high) >> 1), np.int32(0)
        for place in range(len(keys)):
            count = np.int32(count + (keys[place] >= middle))
        if count == k:
            return middle
        low, high = (np.int64(middle), high) if count > k else (low, np.int64(middle))
    return np.int32(low)


@loop
def sort_key(value: np.float32) -> np.int32:
    """An integer that sorts as the float does."""
    bits = np.float32(value).view(np.int32)
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@step
def top(values: Array, k: int, floor: float) -> Array:
    """The positions, in order, of the `k` largest float32 values above `floor`. Of equal ones, the first win."""
    bar, groups = sort_key(np.float32(floor)), 4 * k + 64
    if k > 0 and len(values) > 4 * groups:  # at least k values reach the k-th largest of the groups' largest
        largest = np.full(groups, bar, np.int32)
        for start in range(0, len(values) - groups + 1, groups):
            part = values[start : start + groups]
            for place in range(groups):
                largest[place] = max(largest[place], sort_key(part[place]))
        bar = np.int32(max(bar, _cut(largest, k) - 1))
    places, size = np.empty(len(values) + 1, np.int32), np.uint64(0)
    for place in range(len(values) if k > 0 else 0):
        places[size] = place
        size += np.uint64(sort_key(values[place]) > bar)
    if size <= k:
        return places[:size]
    keys = np.empty(np.int64(size), np.int32)
    for place in range(len(keys)):
        keys[place] = sort_key(values[np.uint32(places[place])])
    cut, tied, found = _cut(keys, k), k, np.uint64(0)
    for place in range(len(keys)):
        tied -= keys[place] > cut
    for place in range(len(keys)):
        places[found] = places[place]
        found += np.uint64((keys[place] > cut) | ((keys[place] == cut) & (tied > 0)))
        tied -= keys[place] == cut
    return places[:found]


@step
def taken(values: Array, places: Array) -> Array:
    """`values[places]`, which numba is slow to compile."""
    found = np.empty(len(places), values.dtype)
    for position, place in enumerate(places):
        found[position] = values[place]
    return found


@loop
def place_among(rising: Array, value: int) -> int:
    """Where `value` is, or -1."""
    place, span = 0, len(rising)
    while span > 1:
        place += span // 2 * (rising[place + span // 2] <= value)
        span -= span // 2
    return place if span and rising[place] == value else -1
