"""The two models that every other has to beat."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from thawrec.arrays import Array, unit
from thawrec.models.scorer import Eligible, Queries, Query, Scorer
from thawrec.text.corpus import Texts


class Popular(Scorer):
    """The same list for everyone: what is liked most, and with calendar times, most lately."""

    personal = False

    @classmethod
    def needs_encoder(cls, settings: Any) -> bool:
        return False

    def score(self, queries: Queries, items: Array) -> Array:
        return self.items.activity.popularity(items)

    def candidates(self, queries: Queries, eligible: Eligible, n: int) -> Array:
        from thawrec.models.popularity import most_popular

        return most_popular(self.items.activity.order, *eligible, n)


class Content(Scorer):
    """The cosine between an item's text and the mean text of the history. It learns nothing from other users."""

    def _profile(self, query: Query) -> Texts:
        corpus = self.items.corpus
        history = corpus[query.items]
        words, frozen = unit(query.weights @ history.words), unit(query.weights @ history.frozen)
        return Texts(sp.csr_array(corpus.word_share * words[None]), (1 - corpus.word_share) * frozen[None])

    def score(self, queries: Queries, items: Array) -> Array:
        scores = np.empty(items.shape, np.float32)
        for row, query in enumerate(queries.each()):
            profile, texts = self._profile(query), self.items.corpus[np.maximum(items[row], 0)]
            scores[row] = texts.words @ profile.words.toarray()[0] + np.einsum("ij,j", texts.frozen, profile.frozen[0])
        return scores

    def score_all(self, queries: Queries, items: Array) -> Array:
        corpus, profiles = self.items.corpus, [self._profile(query) for query in queries.each()]
        scores = corpus.word_products(sp.vstack([profile.words for profile in profiles], "csr"))
        scores += corpus.frozen.products(np.concatenate([profile.frozen for profile in profiles]))
        return scores[:, items]
