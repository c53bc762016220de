"""Lists of different lengths, kept end to end."""

from typing import NamedTuple

import numpy as np

from thawrec.arrays import Array, offsets, spans


class Sequences(NamedTuple):
    values: Array
    starts: Array  # where each list starts, and where the last one ends

    @classmethod
    def of(cls, values: Array, lengths: Array, most: int | None = None) -> "Sequences":
        """Lists of the given `lengths`, each cut to its first `most` values."""
        if most is None:
            return cls(values, offsets(lengths))
        kept = np.minimum(lengths, most)
        return cls(values[spans(offsets(lengths)[:-1], kept)], offsets(kept))

    @property
    def lengths(self) -> Array:
        return np.diff(self.starts)

    @property
    def owners(self) -> Array:
        """The list that each value belongs to."""
        return np.repeat(np.arange(len(self.starts) - 1), self.lengths)

    @property
    def places(self) -> Array:
        """Each value's place in its list."""
        return np.arange(len(self.values)) - self.starts[self.owners]

    def take(self, rows: Array) -> "Sequences":
        lengths = self.starts[rows + 1] - self.starts[rows]
        return Sequences(self.values[spans(self.starts[rows], lengths)], offsets(lengths))

    def where(self, kept: Array) -> "Sequences":
        return Sequences(self.values[kept], offsets(kept)[self.starts])

    def padded(self) -> tuple[Array, Array]:
        """A matrix with a list per row, filled up with zeros, and which of its entries are real."""
        real = np.arange(self.lengths.max(initial=0)) < self.lengths[:, None]
        matrix = np.zeros((*real.shape, *self.values.shape[1:]), self.values.dtype)
        matrix[real] = self.values
        return matrix, real
