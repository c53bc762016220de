"""The two loops of indexing that NumPy would need several sorts and copies for."""

import numpy as np

from thawrec.arrays import Array
from thawrec.data.tables import FOREVER
from thawrec.jit import kernel, loop


@kernel
def number(hashes: Array, codes: Array, firsts: Array) -> int:
    """Number the distinct hashes as they come. Fills each row's number and each number's first row; counts them."""
    keys, numbers, count = np.zeros(1024, np.uint64), np.full(1024, -1, np.int32), 0
    for row in range(len(hashes)):
        slot = _slot(keys, numbers, hashes[row])
        if numbers[slot] < 0:
            keys[slot], numbers[slot], firsts[count] = hashes[row], count, row
            count += 1
        codes[row] = numbers[slot]
        if 2 * count > len(keys):
            keys, numbers = np.zeros(4 * len(keys), np.uint64), np.full(4 * len(keys), -1, np.int32)
            for known in range(count):
                slot = _slot(keys, numbers, hashes[firsts[known]])
                keys[slot], numbers[slot] = hashes[firsts[known]], known
    return count


@loop
def _slot(keys: Array, numbers: Array, key: np.uint64) -> np.int64:
    slot = np.int64(key >> np.uint64(20)) & (len(keys) - 1)
    while numbers[slot] >= 0 and keys[slot] != key:
        slot = (slot + 1) & (len(keys) - 1)
    return slot


@kernel
def fold(user: Array, item: Array, weight: Array, count: Array, time: Array, goal: Array, until: Array) -> int:
    """In rows sorted by user and time, sum each pair into its last row and close the gaps. Returns the rows left."""
    latest = np.zeros(item.max() + 1, np.int64)  # one past each item's latest row
    start = kept = 0
    while start < len(user):
        stop = start
        while stop < len(user) and user[stop] == user[start]:
            before = latest[item[stop]] - 1
            if before >= start:
                if weight[stop] > 0 or until[stop] != FOREVER:  # not a dislike
                    weight[stop] += weight[before]
                    goal[stop] |= goal[before]
                count[stop] += count[before]
                until[stop] = max(until[stop], until[before])
            latest[item[stop]] = stop + 1
            stop += 1
        for row in range(start, stop):
            if latest[item[row]] == row + 1:
                user[kept], item[kept], weight[kept], count[kept] = user[row], item[row], weight[row], count[row]
                time[kept], goal[kept], until[kept] = time[row], goal[row], until[row]
                kept += 1
        start = stop
    return kept
