"""From ids to their numbers.

A dict of a million ids needs a Python object for each, and waits for memory four times for each id that it finds. This
table holds only their bytes, and the ids of one request wait together.
"""

import secrets
from collections.abc import Sequence

import numpy as np
import polars as pl

from thawrec.arrays import Array, grown
from thawrec.jit import kernel, loop, prefetch

_END, _END_BYTE = "\udcff", 0xFF  # no id has half a character, and UTF-8 never has that byte
_ANY_GROUP, _NO_GROUPS = np.zeros((1, 1), np.int32), np.empty(0, np.int32)
_SEED = secrets.randbits(63)  # so that nobody can choose ids that collide


class Lookup:
    """Numbers count from 0 in the order given. An id may have several, in different groups. "" and null are in none."""

    def __init__(self, ids: pl.Series) -> None:
        self._text, self._starts = np.empty(0, np.uint8), np.zeros(1, np.int64)
        self._heads = self._chain = np.empty(0, np.int32)  # the last number in each bucket, and the one before each
        self._count = 0
        self.extend(ids)

    def extend(self, ids: pl.Series) -> None:
        known, self._count = self._count, self._count + len(ids)
        ids, used = ids.fill_null("") + " ", self._starts[known]  # each space becomes the mark of an end
        text, sizes = np.frombuffer(ids.str.join().item().encode(), np.uint8), ids.str.len_bytes().to_numpy()
        self._text, self._starts = grown(self._text, used + len(text)), grown(self._starts, self._count + 1)
        self._text[used : used + len(text)] = text
        self._starts[known + 1 : self._count + 1] = stops = used + sizes.cumsum(dtype=np.int64)
        self._text[stops - 1] = _END_BYTE
        self._chain = grown(self._chain, self._count)
        if self._count >= len(self._heads):
            self._heads, known = np.full(2 << self._count.bit_length(), -1, np.int32), 0
        self._table = self._text, self._starts, self._heads, self._chain, _SEED
        _link(self._table, known, self._count)

    def erase(self, number: int) -> None:
        self._text[self._starts[number] : self._starts[number + 1]] = _END_BYTE

    def find(self, ids: Sequence[str], groups: Array = _NO_GROUPS, wanted: Array = _ANY_GROUP) -> Array:
        """Each id's number or -1, end to end for each row of `wanted`, which has a group for each id or one for all.

        `groups` has each number's.
        """
        asked = (_END.join(ids) + _END).encode(errors="surrogateescape")
        return _find(self._table, asked, len(ids), groups, wanted)


@loop
def _bucket(text: Array, start: int, seed: int, buckets: int) -> tuple[int, int]:
    """Of the id at `start`, and where the next one starts."""
    mixed = np.uint64(seed)
    while text[start] != _END_BYTE:
        mixed = (mixed ^ (mixed >> np.uint64(29)) ^ np.uint64(text[start])) * np.uint64(0x9E3779B97F4A7C15)
        start += 1
    return int(np.int64(mixed >> np.uint64(32))) & buckets - 1, start + 1


@kernel
def _link(table: tuple, first: int, stop: int) -> None:
    text, starts, heads, chain, seed = table
    for number in range(first, stop):
        chain[number] = _bucket(text, starts[number], seed, len(heads))[0]
    for number in range(first, stop):
        if text[starts[number]] != _END_BYTE:
            bucket = chain[number]
            chain[number], heads[bucket] = heads[bucket], number


@kernel
def _find(table: tuple, asked: Array, count: int, groups: Array, wanted: Array) -> Array:
    (text, starts, heads, chain, seed), own = table, np.zeros(count + 1, np.int64)
    places, numbers, left = np.empty(count, np.int32), np.empty(count, np.int32), count
    for place in range(count):
        places[place], (numbers[place], own[place + 1]) = place, _bucket(asked, own[place], seed, len(heads))
        prefetch(heads, numbers[place])
    if count and own[count] != len(asked):
        raise ValueError("An id holds half a character.")
    found, following = np.full(len(wanted) * count, -1, np.int32), heads
    while left:  # each round takes every id one link down its chain
        waiting, left = left, 0
        for entry in range(waiting):
            places[left], numbers[left] = places[entry], following[numbers[entry]]
            left += numbers[left] >= 0
        for number in numbers[:left]:
            prefetch(starts, number)
            prefetch(chain, number)
            prefetch(groups, number)
        for number in numbers[:left]:
            prefetch(text, starts[number])
        for entry in range(left):
            place, number = places[entry], numbers[entry]
            start, length, same = starts[number], own[place + 1] - own[place], 0
            while same < length and text[start + same] == asked[own[place] + same]:
                same += 1
            for row in range(len(wanted) if same == length == starts[number + 1] - start else 0):
                if not len(groups) or groups[number] == wanted[row, min(place, wanted.shape[1] - 1)]:
                    found[row * count + place] = number
        following = chain
    return found
