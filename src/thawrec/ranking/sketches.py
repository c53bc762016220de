"""A rough likeness to every item, for a twentieth of the exact one's reading: 512 bits a vector, and the rarer words.

Each bit says on which side of a random plane the vector lies, so the share of bits that differ tells the angle.
"""

from typing import Any

import numpy as np

from thawrec.arrays import Array, Rows
from thawrec.jit import intrinsic, kernel
from thawrec.models.scorer import Eligible
from thawrec.neighbours.finder import rarest
from thawrec.neighbours.sparse import places_of, value_at
from thawrec.neighbours.top import top
from thawrec.parallel import blocks
from thawrec.ranking.likeness import SLOTS_PER_WORD, Profile, Words, all_words, per_corpus
from thawrec.text.corpus import Corpus

PARTS = 8  # of 64 bits each
POSTINGS, POSTINGS_SHARE = 8192, 8  # words count, the rarest first, until they have reached so many items and one in 8
VECTORS_AT_ONCE = 4096


class Sketches:
    def __init__(self, corpus: Corpus) -> None:
        base, postings = corpus.frozen.base, corpus.postings
        self._planes = np.random.default_rng(0).standard_normal((base.shape[1], 64 * PARTS), np.float32)
        self._bits, self._postings = self._sketched(base), (postings.indptr, postings.indices, postings.data)

    def _sketched(self, vectors: Array) -> Array:
        """A column for each vector, so that the processor compares several at once."""
        bits = np.empty((PARTS, len(vectors)), np.uint64)
        for part in blocks(len(vectors), VECTORS_AT_ONCE):
            bits[:, part] = np.packbits(vectors[part] @ self._planes > 0, axis=1).view(np.uint64).T
        return bits

    def _current(self, frozen: Rows) -> Array:
        """The bits by slot, which is never written twice."""
        bits, fitted, used = self._bits, len(frozen.base), frozen.slots_used
        if used > bits.shape[1]:
            self._bits = bits = np.hstack([bits, self._sketched(frozen.tail[bits.shape[1] - fitted : used - fitted])])
        return bits

    def nearest(self, profile: Profile, eligible: Eligible, n: int) -> Array:
        """`n` eligible items in rising order, among which are nearly all of the most alike."""
        corpus, (vector, words, weights, owner) = profile
        bits = self._current(corpus.frozen)
        own = bits[:, corpus.frozen.slots[owner]] if len(owner) else self._sketched(vector[None])
        rough = _by_bits(bits, own.flatten(), vector)
        _add_words(rough, words, weights, self._postings, corpus.late_items, all_words(corpus))
        return _best(rough, eligible.mask, eligible.barred, n)


sketches_of = per_corpus(Sketches)


@intrinsic
def _ones(_: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@kernel
def _by_bits(bits: Array, own: Array, vector: Array) -> Array:
    """By slot, about the product of `vector` with each."""
    rough, squares = np.empty(bits.shape[1], np.float32), np.float32(0)
    for column in range(len(vector)):
        squares += vector[column] * vector[column]
    length = np.sqrt(squares)
    if not length:  # and no -0, which would break the tie
        return np.zeros(len(rough), np.float32)
    for slot in range(len(rough)):
        differing = np.uint64(0)
        for part in range(PARTS):
            differing += _ones(bits[part, slot] ^ own[part])
        agreement = np.float32(1) - np.float32(np.int32(differing)) * np.float32(2 / (64 * PARTS))
        rough[slot] = length * agreement * (np.float32(1.5) - np.float32(0.5) * agreement * agreement)  # near a sine
    return rough


@kernel
def _add_words(rough: Array, words: Array, weights: Array, postings: tuple, late: Array, every: Words) -> None:
    """Add the likeness by words, and go from slots to items."""
    (slots, _, _, _, pool, bounds), (starts, owners, values) = every, postings
    pool_weights, places = pool.view(np.float32), places_of(words, SLOTS_PER_WORD * len(words))
    for place in rarest(words, starts, POSTINGS + len(rough) // POSTINGS_SHARE):
        word, weight = words[place], weights[place]
        for entry in range(np.uint64(starts[word]), np.uint64(starts[word + 1])):
            rough[np.uint64(owners[entry])] += weight * values[entry]
    moved = np.empty(len(late), np.float32)
    for place, item in enumerate(late):
        total = rough[slots[item]]
        for entry in range(bounds[item, 0], bounds[item, 1]):
            total += value_at(places, words, weights, pool[entry, 0]) * pool_weights[entry, 1]
        moved[place] = total
    for place, item in enumerate(late):
        rough[item] = moved[place]


@kernel
def _best(rough: Array, mask: Array, barred: Array, n: int) -> Array:
    values = rough[: len(mask)]
    for item in range(len(mask)):
        values[item] = values[item] if mask[item] else np.float32(-np.inf)
    for item in barred:
        values[item] = -np.inf
    return top(values, n, -np.inf)
