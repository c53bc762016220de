"""The small compiled loops that the graph and the request share."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from thawrec.arrays import Array
from thawrec.jit import kernel

# An edge is eight int16: the first two are the int32 item at its other end, the rest are these numbers times ONE.
TEXT_WEIGHT, BOTH_WEIGHT, WORDS, FROZEN, TOWER, TOGETHER = range(2, 8)
EDGE = 8
ONE = 2**14


def ends(edges: Array) -> Array:
    """The items that `edges` lead to, as a view."""
    return edges.view(np.int32)[:, 0]


@kernel
def fixed_point(value: float) -> np.int16:
    return np.int16(np.rint(min(max(value, -1.99), 1.99) * ONE))


@kernel
def dot(left: Array, row: int, right: Array, other: int) -> np.float32:
    total = np.float32(0)
    for column in range(left.shape[1]):
        total += left[row, column] * right[other, column]
    return total


@kernel
def top(values: Array, k: int, floor: float) -> Array:
    """The positions of the `k` largest values above `floor`, in no order."""
    heap, places = np.empty(k + 1, np.float32), np.empty(k + 1, np.int32)
    heap[:k], places[:k], heap[k] = floor, -1, np.inf
    least = heap[0]
    for place in range(len(values)):
        value = values[place]
        if value > least:
            node, child = 0, 1
            while child < k:
                child += heap[child + 1] < heap[child]
                if heap[child] >= value:
                    break
                heap[node], places[node] = heap[child], places[child]
                node, child = child, 2 * child + 1
            heap[node], places[node] = value, place
            least = heap[0]
    found = 0
    for node in range(k):
        places[found] = places[node]
        found += places[node] >= 0
    return places[:found]


def _prefetch(_: Any, matrix: Any, row: Any) -> Any:
    """Start fetching a row from memory, without waiting for it. A row past the end does no harm."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, word = context.make_array(matrix)(context, builder, arguments[0]), ir.IntType(32)
        index = [context.cast(builder, arguments[1], row, numba.intp), cgutils.intp_t(0)][: matrix.ndim]
        address = builder.bitcast(cgutils.get_item_pointer(context, builder, matrix, array, index), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, word(0), word(3), word(1)])  # to read, into every cache, as data

    return numba.void(matrix, row), emit


prefetch: Any = intrinsic(_prefetch)
