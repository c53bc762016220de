"""How alike texts are, for a few items at a time or for all."""

import numpy as np

from thawrec.arrays import Array, unit
from thawrec.jit import kernel
from thawrec.text.corpus import Corpus, Texts


class Profile:
    """Some text as the two vectors whose products with an item's own add up to their likeness."""

    def __init__(self, corpus: Corpus, words: Array, weights: Array, frozen: Array) -> None:
        self._corpus, share = corpus, np.float32(corpus.word_share)
        self._words = np.zeros(len(corpus.vocabulary), np.float32)
        np.add.at(self._words, words, weights)
        self._words *= share / max(float(self._words[words] @ weights) ** 0.5, 1e-12)
        self._frozen = (1 - share) * unit(frozen)
        self.empty = not len(words) and not frozen.any()

    @classmethod
    def of_text(cls, corpus: Corpus, texts: Texts) -> "Profile":
        return cls(corpus, texts.words.indices, texts.words.data, texts.frozen[0])

    @classmethod
    def of_items(cls, corpus: Corpus, units: Array) -> "Profile":
        words, weights = map(np.concatenate, zip(*(words_of(corpus, item) for item in units.tolist()), strict=True))
        return cls(corpus, words, weights, corpus.frozen[units].sum(axis=0))

    def likeness(self, units: Array) -> Array:
        """The same to the bit whatever other `units` come along. Negative ones get 0."""
        frozen, words, late = self._corpus.frozen, self._corpus.at_fit.words, self._corpus.late_words
        vectors, late_weights = (frozen.base, frozen.tail, frozen.slots), late.pool.view(np.float32)
        sparse = (words.indptr, words.indices, words.data, late.pool, late_weights, late.bounds)
        return _likeness(self._words, self._frozen, units, *vectors, *sparse)


def words_of(corpus: Corpus, item: int) -> tuple[Array, Array]:
    """One item's words and their weights, without the cost of a sparse matrix."""
    if corpus.frozen.slots[item] < len(corpus.frozen.base):
        words = corpus.at_fit.words
        own = slice(words.indptr[item], words.indptr[item + 1])
        return words.indices[own], words.data[own]
    late = corpus.late_words
    records = late.pool[late.bounds[item, 0] : late.bounds[item, 1]]
    return records[:, 0], records[:, 1].view(np.float32)


@kernel
def _likeness(
    words: Array,
    frozen: Array,
    units: Array,
    base: Array,
    tail: Array,
    slots: Array,
    starts: Array,
    indices: Array,
    weights: Array,
    late: Array,
    late_weights: Array,
    bounds: Array,
) -> Array:
    found = np.zeros(len(units), np.float32)
    for place, item in enumerate(units):
        if item < 0:
            continue
        total = np.float32(0)
        if slots[item] < len(base):
            vector = base[slots[item]]
            for entry in range(starts[item], starts[item + 1]):
                total += words[indices[entry]] * weights[entry]
        else:
            vector = tail[slots[item] - len(base)]
            for entry in range(bounds[item, 0], bounds[item, 1]):
                total += words[late[entry, 0]] * late_weights[entry, 1]
        for column in range(len(frozen)):
            total += frozen[column] * vector[column]
        found[place] = total
    return found
