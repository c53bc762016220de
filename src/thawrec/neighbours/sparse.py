"""Neighbours by sparse rows, such as words or users. Results are padded with -1."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from thawrec.arrays import Array, offsets, spans
from thawrec.jit import kernel, loop, prefetch, step
from thawrec.neighbours.top import top


class Sparse(NamedTuple):
    """A CSR matrix as kernels take it."""

    starts: Array  # int64
    columns: Array  # int32
    values: Array  # float32

    @classmethod
    def of(cls, matrix: sp.csr_array) -> "Sparse":
        return cls(*map(np.asarray, (matrix.indptr, matrix.indices, matrix.data), (np.int64, np.int32, np.float32)))

    @classmethod
    def empty(cls, rows: int) -> "Sparse":
        return cls(np.zeros(rows + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))

    def take(self, rows: Array) -> "Sparse":
        lengths = self.starts[rows + 1] - self.starts[rows]
        entries = spans(self.starts[rows], lengths)
        return Sparse(offsets(lengths), self.columns[entries], self.values[entries])

    def strongest(self, most: int) -> "Sparse":
        """Only the `most` largest values of each row."""
        lengths = np.diff(self.starts)
        kept = np.repeat(lengths <= most, lengths)
        for row in np.flatnonzero(lengths > most):
            start = self.starts[row]
            kept[start + np.argpartition(self.values[start : self.starts[row + 1]], -most)[-most:]] = True
        return Sparse(offsets(np.minimum(lengths, most)), self.columns[kept], self.values[kept])


@kernel
def nearest_sparse(queries: Sparse, postings: Sparse, allowed: Array, k: int) -> tuple[Array, Array]:
    """The `k` largest entries among the `allowed` columns of each row of `queries @ postings`, and their values."""
    found, count = np.full((len(queries.starts) - 1, k), -1, np.int32), len(allowed)
    products, (starts, columns, weights) = np.zeros(found.shape, np.float32), postings
    sums, touched, values = np.zeros(count, np.float32), np.empty(count + 1, np.int32), np.empty(count, np.float32)
    for row in range(len(found)):
        size = np.uint64(0)
        for entry in range(queries.starts[row], queries.starts[row + 1]):
            prefetch(columns, starts[queries.columns[entry]])
            prefetch(weights, starts[queries.columns[entry]])
        for entry in range(queries.starts[row], queries.starts[row + 1]):
            term, weight = queries.columns[entry], queries.values[entry]
            for posting in range(np.uint64(starts[term]), np.uint64(starts[term + 1])):
                column = np.uint32(columns[posting])
                touched[size] = column
                size += np.uint64(sums[column] == 0)
                sums[column] += weight * weights[posting] + np.float32(1e-30)  # never 0 once touched
        for place in range(size):
            column = np.uint32(touched[place])
            values[place], sums[column] = sums[column] * np.float32(allowed[column]), 0
        for rank, best in enumerate(top(values[:size], k, 0.0)):
            found[row, rank], products[row, rank] = touched[best], values[best]
    return found, products


@loop
def _slot(places: Array, found: Array, column: int) -> int:
    slot = column * 2654435761 >> 16 & len(places) - 1
    while places[slot] and found[places[slot] - 1] != column:
        slot = slot + 1 & len(places) - 1
    return slot


@step
def places_of(columns: Array, room: int) -> Array:
    """A hash table of the distinct `columns`, with over `room` slots. Each holds a place plus one, or 0."""
    size = 1
    while size <= room:
        size *= 2
    places = np.zeros(size, np.int32)
    for place, column in enumerate(columns):
        places[_slot(places, columns, column)] = place + 1
    return places


@loop
def value_at(places: Array, columns: Array, values: Array, column: int) -> np.float32:
    """Of a sparse row, given `places_of` its columns."""
    place = places[_slot(places, columns, column)]
    return values[place - 1] if place else np.float32(0)


@step
def mixed_rows(matrix: tuple, rows: Array, weights: Array, first: Array) -> tuple[Array, Array]:
    """The columns and values of a weighted sum of a few rows of a Sparse. The distinct columns `first` come first.

    It adds up in a hash table, since clearing a number for every column would be most of one request's time.
    """
    (starts, columns, values), entries, size = matrix, len(first), len(first)
    for row in rows:
        prefetch(columns, starts[row])
        prefetch(values, starts[row])
        entries += starts[row + 1] - starts[row]
    places, found, sums = places_of(first, 2 * entries), np.empty(entries, np.int32), np.zeros(entries, np.float32)
    for place, column in enumerate(first):
        found[place] = column
    for term, row in enumerate(rows):
        for entry in range(starts[row], starts[row + 1]):
            slot = _slot(places, found, columns[entry])
            if not places[slot]:
                found[size], places[slot], size = columns[entry], size + 1, size + 1
            sums[places[slot] - 1] += weights[term] * values[entry]
    return found[:size], sums[:size]


@step
def sparse_cosines(left: Sparse, row: int, right: Sparse, others: Array, dense: Array) -> Array:
    """Of one row of `left` with some rows of `right`. `dense` is scratch space: zeros, one per column."""
    cosines, (starts, columns, values) = np.empty(len(others), np.float32), right
    for other in others:
        prefetch(columns, starts[other])
        prefetch(values, starts[other])
    for entry in range(left.starts[row], left.starts[row + 1]):
        dense[left.columns[entry]] = left.values[entry]
    for place, other in enumerate(others):
        total, at, stop = np.float32(0), np.uint64(starts[other]), np.uint64(starts[other + 1])
        while at < stop:
            total += values[at] * dense[np.uint32(columns[at])]
            at += np.uint64(1)
        cosines[place] = total
    for entry in range(left.starts[row], left.starts[row + 1]):
        dense[left.columns[entry]] = 0
    return cosines
