"""Unit vectors as one byte a number. Their cosines are within about 0.003 of the true ones, and never round."""

from itertools import product
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from thawrec.arrays import Array
from thawrec.jit import address, intrinsic, loop, prefetch, step
from thawrec.parallel import blocks

STEPS = 127
CHUNK = 32  # bytes that one instruction multiplies; rows are padded to it


def codes_of(vectors: Array) -> Array:
    codes = np.zeros((len(vectors), -(-vectors.shape[1] // CHUNK) * CHUNK), np.int8)
    for part in blocks(len(vectors), 4096):
        codes[part, : vectors.shape[1]] = np.rint(vectors[part] * STEPS)
    return codes


@loop
def encode(vector: Array, code: Array) -> np.float32:
    """Write any vector to the first row of `code`, scaled to use every step. Returns what undoes the scaling."""
    largest = np.int32(1)
    for column in range(len(vector)):
        largest = max(largest, np.float32(abs(vector[column])).view(np.int32))  # as integers, this vectorises
    size = np.int32(largest).view(np.float32) + np.float32(1e-12)
    for column in range(len(vector)):
        code[0, column] = np.int32(np.rint(vector[column] * (np.float32(STEPS) / size)))
    return size


@loop
def dot(left: Array, right: Array) -> np.float32:
    """Of two float32 vectors. numba's np.dot calls BLAS, which is slower for short ones."""
    total = np.float32(0)
    for place in range(len(left)):
        total += left[place] * right[place]
    return total


def _pick(builder: Any, first: Any, second: Any, lanes: range) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes)))


def _pair_sums(builder: Any, *vectors: Any) -> Any:
    """The sums of neighbouring lanes, of one vector or of two end to end."""
    count = len(vectors) * vectors[0].type.count
    return builder.add(*(_pick(builder, vectors[0], vectors[-1], range(first, count, 2)) for first in (0, 1)))


@intrinsic
def _tile(_: Any, left: Any, rows: Any, right: Any, columns: Any, out: Any, row: Any, column: Any) -> Any:
    """Write the cosines of a few `rows` with four `columns` to `out`, from (row, column) on.

    numba's own vectoriser widens the bytes to 32 bits here, which is three times slower than what LLVM makes of this.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        # Only AVX-512 has the registers for sixteen wide sums.
        roomy = rows.count == 1 or "+avx512bw" in context.codegen().magic_tuple()[2]
        size, height = (CHUNK, rows.count) if roomy else (CHUNK // 2, 2)
        chunk, wide = (ir.VectorType(ir.IntType(bits), size) for bits in (8, 32))
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), size // 2), None)
        floats = ir.VectorType(ir.FloatType(), columns.count)
        own, others = (cgutils.unpack_tuple(builder, numbers) for numbers in arguments[1:4:2])
        width = builder.extract_value(context.make_array(left)(context, builder, arguments[0]).shape, 1)

        def chunks(kind: Any, array: Any, found: Any, start: Any) -> list[Any]:
            entries = (address(context, builder, kind, array, builder.sext(n, cgutils.intp_t), start) for n in found)
            return [builder.sext(builder.load(entry, typ=chunk, align=1), wide) for entry in entries]

        for part in blocks(rows.count, height):
            sums = [cgutils.alloca_once_value(builder, zeros) for _ in range(height * columns.count)]
            with cgutils.for_range_slice(builder, width.type(0), width, width.type(size)) as (start, _):
                sides = chunks(left, arguments[0], own[part], start), chunks(right, arguments[2], others, start)
                for total, pair in zip(sums, product(*sides), strict=True):
                    builder.store(builder.add(builder.load(total), _pair_sums(builder, builder.mul(*pair))), total)

            vectors = [builder.load(total) for total in sums]
            while len(vectors) > 1 or vectors[0].type.count > len(sums):
                vectors = [_pair_sums(builder, *vectors[first : first + 2]) for first in range(0, len(vectors), 2)]
            for place in range(height):
                line = _pick(builder, vectors[0], vectors[0], range(place * columns.count, (place + 1) * columns.count))
                line = builder.fmul(builder.sitofp(line, floats), ir.Constant(floats, [STEPS**-2] * columns.count))
                at = builder.add(arguments[5], width.type(part.start + place)), arguments[6]
                entry = address(context, builder, out, arguments[4], *at)
                builder.store(line, builder.bitcast(entry, floats.as_pointer()), align=4)

    return numba.void(left, rows, right, columns, out, numba.intp, numba.intp), emit


@loop
def _four(rows: Array, first: int) -> tuple[int, int, int, int]:
    last = len(rows) - 1
    return rows[first], rows[min(first + 1, last)], rows[min(first + 2, last)], rows[min(first + 3, last)]


@step
def _room(rows: int, columns: int) -> Array:
    return np.empty((-(-rows // 4) * 4, -(-columns // 4) * 4), np.float32)


@step
def cosines(left: Array, row: int, right: Array, columns: Array) -> Array:
    """Of one row of `left` with some rows of `right`."""
    out = np.empty((1, len(columns) + 3), np.float32)
    for column in range(0, len(columns), 4):
        _tile(left, (np.int32(row),), right, _four(columns, column), out, 0, column)
    return out[0, : len(columns)]


@step
def fetched_cosines(left: Array, row: int, right: Array, columns: Array) -> Array:
    """Asks for all the rows first, since in a large catalogue they are far apart."""
    for column in columns:
        for byte in range(0, right.shape[1], 64):
            prefetch(right, column, byte)
    return cosines(left, row, right, columns)


@step
def gram(codes: Array, rows: Array) -> Array:
    """The cosines among `rows`, in the corner of a matrix that may be a little larger."""
    out = _room(len(rows), len(rows))
    for row in range(0, len(rows), 4):
        for column in range(0, row + 1, 4):
            _tile(codes, _four(rows, row), codes, _four(rows, column), out, row, column)
    for row in range(len(out)):
        for column in range(row):
            out[column, row] = out[row, column]
    return out


@step
def table(left: Array, rows: Array, right: Array, columns: Array) -> Array:
    """The cosines of a few `rows` with many `columns`, in the corner of a matrix that may be a little larger."""
    out = _room(len(rows), len(columns))
    for column in range(0, len(columns), 4):
        for row in range(0, len(rows), 4):
            _tile(left, _four(rows, row), right, _four(columns, column), out, row, column)
    return out
