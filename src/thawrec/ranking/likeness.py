"""How alike texts are, for a few items at a time or for all."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import borrowed, kernel, prefetch, step
from thawrec.neighbours.codes import dot
from thawrec.neighbours.finder import Wanted
from thawrec.neighbours.index import NO_OWNERS
from thawrec.neighbours.sparse import mixed_rows, places_of, value_at
from thawrec.text.corpus import Corpus, Texts

T = TypeVar("T")
AHEAD, LINE = 4, 16  # a shortlist's texts are fetched from memory so many items early, so many numbers at a time
SLOTS_PER_WORD = 32  # nearly every other word then meets an empty slot
Words = tuple[Array, ...]  # every item's words, as `all_words` gives them


def per_corpus(make: Callable[[Corpus], T]) -> Callable[[Corpus], T]:
    """`make`, run once for each corpus. What it returns must not refer to the corpus, which would then never go."""
    made: WeakKeyDictionary[Corpus, T] = WeakKeyDictionary()
    return lambda corpus: made.get(corpus) or made.setdefault(corpus, make(corpus))


def all_words(corpus: Corpus) -> Words:
    fitted, late = corpus.at_fit.words, corpus.late_words
    return corpus.frozen.slots, fitted.indptr, fitted.indices, fitted.data, late.pool, late.bounds


class Profile(NamedTuple):
    """Some text to compare the items of a corpus with."""

    corpus: Corpus
    wanted: Wanted

    @classmethod
    def of_text(cls, corpus: Corpus, texts: Texts) -> "Profile":
        vector, weights = _scaled(texts.frozen[0], texts.words.data, corpus.word_share)
        return cls(corpus, Wanted(vector, texts.words.indices.astype(np.int32), weights, NO_OWNERS))

    @classmethod
    def of_items(cls, corpus: Corpus, units: Array) -> "Profile":
        summed = _of_items(all_words(corpus), corpus.frozen.base, corpus.frozen.tail, units, corpus.word_share)
        return cls(corpus, Wanted._make((*summed, units if len(units) == 1 else NO_OWNERS)))

    @property
    def empty(self) -> bool:
        return not len(self.wanted.words) and not self.wanted.vector.any()

    def likeness(self, units: Array) -> Array:
        """The same to the bit whatever other `units` come along. Negative ones get 0."""
        frozen = self.corpus.frozen
        return _likeness(*self.wanted[:3], units, frozen.base, frozen.tail, all_words(self.corpus))


@kernel
def _of_items(every: Words, base: Array, tail: Array, units: Array, share: float) -> tuple[Array, Array, Array]:
    total, slots, ones = np.zeros(base.shape[1], np.float32), every[0], np.ones(len(units), np.float32)
    for item in units:
        own = base[slots[item]] if slots[item] < len(base) else tail[slots[item] - len(base)]
        for column in range(len(total)):
            total[column] += own[column]
    words, weights = mixed_rows(words_of(every, units), np.arange(len(units)), ones, units[:0])
    vector, weights = _scaled(total, weights, share)
    return vector, words, weights


@kernel
def _scaled(frozen: Array, weights: Array, share: float) -> tuple[Array, Array]:
    """The words' weights get the length `share`, and `frozen` the rest."""
    return _of_length(frozen, 1 - share), _of_length(weights, share)


@step
def _of_length(vector: Array, length: float) -> Array:
    scale, scaled = np.float32(length / max(np.sqrt(dot(vector, vector)), 1e-12)), np.empty(len(vector), np.float32)
    for column in range(len(vector)):
        scaled[column] = vector[column] * scale
    return scaled


@kernel
def words_of(every: Words, units: Array) -> tuple[Array, Array, Array]:
    """Where the words of each of `units` start, and those words and their weights, end to end."""
    slots, edges, indices, data, late, bounds = every
    late_weights, starts = late.view(np.float32), np.zeros(len(units) + 1, np.int64)
    for place, item in enumerate(units):
        fitted = slots[item] < len(edges) - 1
        count = edges[item + 1] - edges[item] if fitted else bounds[item, 1] - bounds[item, 0]
        starts[place + 1] = starts[place] + count
    words, weights = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    for place, item in enumerate(units):
        fitted = slots[item] < len(edges) - 1
        shift = (edges[item] if fitted else bounds[item, 0]) - starts[place]
        for entry in range(starts[place], starts[place + 1]):
            words[entry] = indices[entry + shift] if fitted else late[entry + shift, 0]
            weights[entry] = data[entry + shift] if fitted else late_weights[entry + shift, 1]
    return starts, words, weights


@kernel
def _likeness(
    vector: Array, words: Array, weights: Array, units: Array, base: Array, tail: Array, every: Words
) -> Array:
    (slots, edges, indices, data, late, bounds), (base, tail) = borrowed(every), borrowed((base, tail))
    places = places_of(words, SLOTS_PER_WORD * len(words))
    found, late_weights = np.zeros(len(units), np.float32), late.view(np.float32)
    for item in units:
        prefetch(edges, item)
        prefetch(slots, item)
    for place, item in enumerate(units):
        later = units[min(place + AHEAD, len(units) - 1)]
        if later >= 0 and slots[later] < len(base):
            prefetch(indices, edges[later])
            prefetch(data, edges[later])
            for column in range(0, len(vector), LINE):
                prefetch(base, slots[later], column)
        if item < 0:
            continue
        total = np.float32(0)
        if slots[item] < len(base):
            own = base[slots[item]]
            for entry in range(edges[item], edges[item + 1]):
                total += value_at(places, words, weights, indices[entry]) * data[entry]
        else:
            own = tail[slots[item] - len(base)]
            for entry in range(bounds[item, 0], bounds[item, 1]):
                total += value_at(places, words, weights, late[entry, 0]) * late_weights[entry, 1]
        for column in range(len(vector)):
            total += vector[column] * own[column]
        found[place] = total
    return found
