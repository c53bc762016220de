"""Finding fitted items by their text, without reading them all."""

import numpy as np
import scipy.sparse as sp

from thawrec.arrays import Array, Arrays, prefixed, under
from thawrec.config import FitOptions
from thawrec.neighbours.codes import codes_of
from thawrec.neighbours.index import build_indexes, open_indexes
from thawrec.neighbours.sparse import Sparse, nearest_sparse

MOST_POSTINGS = 512  # a common word finds only the items in which it weighs most


class Finder:
    """An index of the encoder's vectors for each domain's liked items and one for the rest, and the words' postings."""

    def __init__(self, arrays: Arrays) -> None:
        self.codes, self.postings = arrays["codes"], Sparse(**under("postings", arrays))
        self._any = np.ones(len(self.codes), bool)
        *self.by_domain, self.unliked = open_indexes(self.codes, under("index", arrays))
        self.approximate = any(index.approximate for index in (*self.by_domain, self.unliked))

    @staticmethod
    def build(words: sp.csr_array, frozen: Array, domain: Array, liked: Array, options: FitOptions) -> Arrays:
        codes, domains = codes_of(frozen), int(domain.max(initial=0)) + 1
        indexes = build_indexes(codes, np.where(liked, domain, domains), domains + 1, options)
        postings = Sparse.of(words.T.tocsr()).strongest(MOST_POSTINGS)
        return {"codes": codes} | prefixed("index", indexes) | prefixed("postings", postings._asdict())

    def near(self, frozen: Array, words: Array, weights: Array, n: int) -> Array:
        """About `n` items from each index and `n` by words, with repeats and -1 among them."""
        query = Sparse(np.array([0, len(words)]), words.astype(np.int32), weights.astype(np.float32))
        code = codes_of(frozen[None] / max(np.abs(frozen).max(initial=0), 1e-12))
        by_words = nearest_sparse(query, self.postings, self._any, n)[0]
        return np.concatenate([*by_words, *(index.nearest(code, n)[0] for index in (*self.by_domain, self.unliked))])
