"""Finding fitted items by their text, without reading them all."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from thawrec.arrays import Array, Arrays, prefixed, under
from thawrec.config import FitOptions
from thawrec.jit import kernel, step
from thawrec.neighbours.codes import CHUNK, codes_of, encode, fetched_cosines
from thawrec.neighbours.index import build_indexes, open_indexes
from thawrec.neighbours.sparse import Sparse, mixed_rows
from thawrec.neighbours.top import taken, top

MOST_POSTINGS = 512  # a common word finds only the items in which it weighs most
POSTINGS_PER_PLACE = 24  # words count, the rarest first, until they have reached so many items for each one wanted


class Wanted(NamedTuple):
    """Some text as the vectors whose products with an item's own add up to their likeness."""

    vector: Array
    words: Array  # distinct
    weights: Array
    owner: Array  # the item whose text it is, or none


class Finder:
    """An index of the encoder's vectors for each domain's liked items and one for the rest, and the words' postings."""

    def __init__(self, arrays: Arrays) -> None:
        self.codes, self.postings = arrays["codes"], Sparse(**under("postings", arrays))
        self._postings = tuple(self.postings)  # numba unpacks a plain tuple quicker
        *self.by_domain, self.unliked = open_indexes(self.codes, under("index", arrays))
        self.approximate = any(index.approximate for index in (*self.by_domain, self.unliked))

    @staticmethod
    def build(words: sp.csr_array, frozen: Array, domain: Array, liked: Array, options: FitOptions) -> Arrays:
        codes, domains = codes_of(frozen), int(domain.max(initial=0)) + 1
        indexes = build_indexes(codes, np.where(liked, domain, domains), domains + 1, options)
        postings = Sparse.of(words.T.tocsr()).strongest(MOST_POSTINGS)
        return {"codes": codes} | prefixed("index", indexes) | prefixed("postings", postings._asdict())

    def near(self, text: Wanted, allowed: Array, domains: Iterable[int], k: int, floor: float) -> tuple[Array, float]:
        """Up to `k` of the `allowed` items, which lie in `domains`, whose rough likeness to a text is above `floor`.

        Also returns the likeness that a further item would have to pass.
        """
        vector, words, weights, owner = text
        code, scale = _coded(vector)
        met, passed = [], 1
        for domain in domains:
            met.append(self.by_domain[domain].around(code, k, allowed, owner))
            passed += len(self.by_domain[domain].members) * (met[-1].item(-1) >= 0)
        # Those without likes are usually few, and so are the places that they can take.
        few = min(k, k // 4 + k * len(self.unliked.members) // passed + 1)
        met.append(self.unliked.around(code, few, allowed, owner))
        return _blended(np.concatenate(met), code, scale, self.codes, words, weights, self._postings, allowed, k, floor)


@kernel
def _coded(vector: Array) -> tuple[Array, np.float32]:
    """A batch of one code, and what to multiply its cosines by."""
    code = np.zeros((1, -(-len(vector) // CHUNK) * CHUNK), np.int8)
    return code, encode(vector, code)


@step
def rarest(words: Array, starts: Array, budget: int) -> Array:
    """The places of `words` from the rarest on, until their postings, which lie between `starts`, fill the budget."""
    chosen, count, word = np.empty(len(words), np.int32), 0, len(starts)
    while budget > 0 and count < len(words):
        rarer, word = word, -1
        for place, other in enumerate(words):  # words are numbered from the commonest
            if word < other < rarer:
                word, chosen[count] = other, place
        count, budget = count + 1, budget - (starts[word + 1] - starts[word])
    return chosen[:count]


@kernel
def _blended(
    met: Array, code: Array, scale: float, codes: Array, words: Array, weights: Array, postings: tuple, allowed: Array,
    k: int, floor: float,
) -> tuple[Array, float]:  # fmt: skip
    """The best by words and vector together, of those `met` by their vectors and those that share most words."""
    size = 0
    for item in met:
        met[size], size = item, size + (item >= 0)
    rare = rarest(words, postings[0], POSTINGS_PER_PLACE * k)
    items, alike = mixed_rows(postings, taken(words, rare), taken(weights, rare), met[:size])
    for place in range(size, len(items)):
        alike[place] *= allowed[items[place]]
    kept = size
    for place in top(alike[size:], 2 * k, 0.0):  # they are in order, so none is overwritten before its turn
        items[kept], alike[kept], kept = items[size + place], alike[size + place], kept + 1
    for place, cosine in enumerate(fetched_cosines(code, 0, codes, items[:kept])):
        alike[place] += np.float32(scale) * cosine
    best, least = top(alike[:kept], k, floor), np.inf
    for place in best:
        least = min(least, alike[place])
    return taken(items, best), least if len(best) == k else floor
