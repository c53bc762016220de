"""The most popular eligible items, without looking at the rest."""

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import kernel


@kernel
def most_popular(order: Array, mask: Array, size: int, starts: Array, barred: Array, n: int) -> Array:
    chosen = np.full((len(starts) - 1, n), -1, np.int32)
    for row in range(len(chosen)):
        own = np.sort(barred[starts[row] : starts[row + 1]])
        found = passed = 0
        for item in order:
            if found == n or passed == size:
                break
            if mask[item]:
                passed += 1
                place = np.searchsorted(own, item)
                if place == len(own) or own[place] != item:
                    chosen[row, found] = item
                    found += 1
    return chosen
