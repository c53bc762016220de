"""A test of every item that outlasts writes."""

from collections.abc import Callable

import numpy as np

from thawrec.arrays import Array

MOST_WRITES = 1000  # a mask that nobody has asked for in so many is not worth keeping


class RowMask:
    """`test` takes rows of the catalogue, and must judge each by itself, since after a write it sees only those."""

    def __init__(self, test: Callable[[Array | slice], Array]) -> None:
        self._test = test
        self._held: tuple[Array, list[Array]] = test(slice(None)), []

    def outlasts(self, rows: Array) -> bool:
        """Take note of a write to `rows`."""
        self._held[1].append(rows)
        return len(self._held[1]) <= MOST_WRITES

    @property
    def current(self) -> Array:
        mask, written = self._held
        if written:
            rows = np.unique(np.concatenate(written))
            mask = np.pad(mask, (0, max(rows[-1] + 1 - len(mask), 0)))  # a copy, since other readers may be here too
            mask[rows] = self._test(rows)
            self._held = mask, []
        return mask
