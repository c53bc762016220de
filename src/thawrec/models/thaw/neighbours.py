"""Neighbour search, dense and sparse. Results are padded with -1."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from thawrec.arrays import Array, offsets, spans
from thawrec.jit import kernel
from thawrec.models.thaw.loops import top


class Sparse(NamedTuple):
    """A CSR matrix as kernels take it."""

    starts: Array  # int64
    columns: Array  # int32
    values: Array  # float32

    @classmethod
    def of(cls, matrix: sp.csr_array) -> "Sparse":
        return cls(*map(np.asarray, (matrix.indptr, matrix.indices, matrix.data), (np.int64, np.int32, np.float32)))

    def rows(self, part: slice) -> "Sparse":
        return self._replace(starts=self.starts[part.start : part.stop + 1])

    def take(self, rows: Array) -> "Sparse":
        lengths = self.starts[rows + 1] - self.starts[rows]
        entries = spans(self.starts[rows], lengths)
        return Sparse(offsets(lengths), self.columns[entries], self.values[entries])

    def strongest(self, most: int) -> "Sparse":
        """Only the `most` largest values of each row."""
        lengths = np.diff(self.starts)
        rows = np.repeat(np.arange(len(lengths)), lengths)
        kept = np.lexsort((-self.values, rows))[np.arange(len(rows)) - self.starts[rows] < most]
        return Sparse(offsets(np.minimum(lengths, most)), self.columns[kept], self.values[kept])


def nearest(queries: Array, vectors: Array, left_out: Array, groups: Array) -> Array:
    """For each query and each (start, stop, k) of `groups`, the k rows in that range with the largest dot product."""
    return _top_of_groups(queries @ vectors.T, left_out, groups)


@kernel
def _top_of_groups(products: Array, left_out: Array, groups: Array) -> Array:
    found = np.full((len(products), groups[:, 2].sum()), -1, np.int32)
    for row in range(len(products)):
        for place in left_out:
            products[row, place] = 0
        column = 0
        for group in range(len(groups)):
            start = groups[group, 0]
            for place in top(products[row, start : groups[group, 1]], groups[group, 2], 0.0):
                found[row, column] = start + place
                column += 1
    return found


@kernel
def nearest_sparse(queries: Sparse, postings: Sparse, count: int, k: int) -> tuple[Array, Array]:
    """The `k` largest entries in each row of `queries @ postings`, which has `count` columns, and their values."""
    found = np.full((len(queries.starts) - 1, k), -1, np.int32)
    products = np.zeros(found.shape, np.float32)
    sums, touched, values = np.zeros(count, np.float32), np.empty(count + 1, np.int32), np.empty(count, np.float32)
    for row in range(len(found)):
        size = 0
        for entry in range(queries.starts[row], queries.starts[row + 1]):
            term, weight = queries.columns[entry], queries.values[entry]
            for posting in range(postings.starts[term], postings.starts[term + 1]):
                column = postings.columns[posting]
                touched[size] = column
                size += sums[column] == 0
                sums[column] += weight * postings.values[posting] + np.float32(1e-30)  # never 0 once touched
        for place in range(size):
            values[place], sums[touched[place]] = sums[touched[place]], 0
        for column, place in enumerate(top(values[:size], k, 0.0)):
            found[row, column], products[row, column] = touched[place], values[place]
    return found, products
