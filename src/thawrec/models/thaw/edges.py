"""An edge in 12 bytes: eight numbers of one byte, and the item at its other end."""

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import loop

NUMBERS = ("text_weight", "both_weight", "words", "frozen", "tower", "together", "together_tower", "edges")
TEXT_WEIGHT, BOTH_WEIGHT, WORDS, FROZEN, TOWER, TOGETHER, TOGETHER_TOWER, PRESENT = range(len(NUMBERS))
EDGE, END = 12, 2  # bytes, and the place of the item among them as int32
ONE = 127
MOST_WORTH = 16 * ONE**2


def ends(edges: Array) -> Array:
    """The items that `edges` lead to, as a view."""
    return edges.view(np.int32)[:, END]


@loop
def packed(value: float) -> np.int8:
    """The root of a number from -1 to 1, since most are small and must stay distinct."""
    return np.int8(np.rint(np.copysign(np.sqrt(min(abs(value), 1.0)), value) * ONE))


@loop
def unpacked(byte: np.int8) -> np.float32:
    return np.float32(byte) * np.abs(np.float32(byte)) * np.float32(1 / ONE**2)


@loop
def write_edge(edges: Array, edge: int, end: int, numbers: tuple[float, ...]) -> None:
    """`numbers` are the first six."""
    for number in range(len(numbers)):
        edges[edge, number] = packed(numbers[number])
    edges[edge, TOGETHER_TOWER], edges[edge, PRESENT] = packed(numbers[TOGETHER] * numbers[TOWER]), ONE
    for byte in range(4):
        edges[edge, 4 * END + byte] = end >> 8 * byte


@loop
def worth(numbers: Array, edge: int) -> int:
    """How much an edge tends to add to a score, from 1 up: a `both` weight of 1 gives MOST_WORTH."""
    both, tower, together = numbers[edge, BOTH_WEIGHT], numbers[edge, TOWER], numbers[edge, TOGETHER]
    return 16 * max(both, 0) * both + tower * tower + 3 * together * together + 1
