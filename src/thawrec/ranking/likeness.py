"""How alike texts are, for a few items at a time or for all."""

from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import kernel, prefetch, step
from thawrec.neighbours.finder import Wanted
from thawrec.text.corpus import Corpus, Texts

T = TypeVar("T")
AHEAD, LINE = 4, 16  # a shortlist's texts are fetched from memory so many items early, so many numbers at a time
Words = tuple[Array, ...]  # every item's words, as `all_words` gives them


def per_corpus(make: Callable[[Corpus], T]) -> Callable[[Corpus], T]:
    """`make`, run once for each corpus. What it returns must not refer to the corpus, which would then never go."""
    made: WeakKeyDictionary[Corpus, T] = WeakKeyDictionary()
    return lambda corpus: made.get(corpus) or made.setdefault(corpus, make(corpus))


def all_words(corpus: Corpus) -> Words:
    fitted, late = corpus.at_fit.words, corpus.late_words
    return corpus.frozen.slots, fitted.indptr, fitted.indices, fitted.data, late.pool, late.bounds


class Profile:
    """Some text as the vectors whose products with an item's own add up to their likeness.

    `words` may repeat. `item` is the unit whose text it is, or -1.
    """

    def __init__(self, corpus: Corpus, wanted: Wanted, item: int = -1) -> None:
        self.corpus, self.wanted, self.item = corpus, wanted, item
        self.vector, self.words, self.by_word = wanted

    @classmethod
    def of_text(cls, corpus: Corpus, texts: Texts) -> "Profile":
        words, weights = texts.words.indices.astype(np.int32), texts.words.data
        return cls(corpus, _of_text(words, weights, texts.frozen[0], len(corpus.vocabulary), corpus.word_share))

    @classmethod
    def of_items(cls, corpus: Corpus, units: Array) -> "Profile":
        texts = all_words(corpus), corpus.frozen.base, corpus.frozen.tail
        wanted = _of_items(*texts, units, len(corpus.vocabulary), corpus.word_share)
        return cls(corpus, wanted, units.item() if len(units) == 1 else -1)

    @property
    def empty(self) -> bool:
        return not len(self.words) and not self.vector.any()

    def likeness(self, units: Array) -> Array:
        """The same to the bit whatever other `units` come along. Negative ones get 0."""
        frozen = self.corpus.frozen
        return _likeness(self.by_word, self.vector, units, frozen.base, frozen.tail, all_words(self.corpus))


@kernel
def _of_items(every: Words, base: Array, tail: Array, units: Array, vocabulary: int, share: float) -> Wanted:
    total, slots, (_, words, weights) = np.zeros(base.shape[1], np.float32), every[0], words_of(every, units)
    for item in units:
        own = base[slots[item]] if slots[item] < len(base) else tail[slots[item] - len(base)]
        for column in range(len(total)):
            total[column] += own[column]
    return _scaled(words, weights, total, vocabulary, share)


@kernel
def _of_text(words: Array, weights: Array, frozen: Array, vocabulary: int, share: float) -> Wanted:
    return _scaled(words, weights, frozen, vocabulary, share)


@step
def _scaled(words: Array, weights: Array, frozen: Array, vocabulary: int, share: float) -> Wanted:
    """The words' weights get the length `share` in all, and `frozen` the rest."""
    by_word, vector, squares, length = np.zeros(vocabulary, np.float32), np.empty(len(frozen), np.float32), 0.0, 0.0
    for entry, word in enumerate(words):
        by_word[word] += weights[entry]
    for entry, word in enumerate(words):
        squares += by_word[word] * weights[entry]
    for word in words:
        by_word[word] = 0
    for entry, word in enumerate(words):
        by_word[word] += weights[entry] * share / max(np.sqrt(squares), 1e-12)
    for value in frozen:
        length += value * value
    scale = np.float32((1 - share) / max(np.sqrt(length), 1e-12))
    for column in range(len(frozen)):
        vector[column] = frozen[column] * scale
    return vector, words, by_word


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
def _likeness(by_word: Array, vector: Array, units: Array, base: Array, tail: Array, every: Words) -> Array:
    slots, edges, indices, data, late, bounds = every
    found, late_weights = np.zeros(len(units), np.float32), late.view(np.float32)
    for item in units:
        prefetch(edges, item)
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
                total += by_word[indices[entry]] * data[entry]
        else:
            own = tail[slots[item] - len(base)]
            for entry in range(bounds[item, 0], bounds[item, 1]):
                total += by_word[late[entry, 0]] * late_weights[entry, 1]
        for column in range(len(vector)):
            total += vector[column] * own[column]
        found[place] = total
    return found
