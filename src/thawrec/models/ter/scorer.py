"""TER and TER+ (Chen, Hong, Shi and Sun, 2017): a user's vector against a function of the item's text."""

from typing import Self

import numpy as np
import polars as pl

from thawrec.arrays import Array, Arrays, Rows, prefixed, under, unit
from thawrec.config import FitOptions
from thawrec.data.dataset import Dataset
from thawrec.data.tables import TEXT
from thawrec.models.papers.sequences import Sequences
from thawrec.models.papers.users import Users
from thawrec.models.scorer import Items, Queries, Scorer
from thawrec.models.ter.paragraphs import Paragraphs
from thawrec.models.ter.settings import TerSettings
from thawrec.models.ter.text import SCALE, item_vectors

OWN_WORD_REPEATS = 8  # so that word dropout seldom takes them all


class Ter(Scorer):
    Settings = TerSettings

    def __init__(self, items: Items, settings: TerSettings, fitted: Arrays, added: Arrays) -> None:
        super().__init__(items, settings, fitted, added)
        self._weights = under("weights", fitted)
        self._vectors = Rows(fitted["vectors"], under("vectors", added))
        self._users = Users(under("users", fitted), under("users", added))
        self._paragraphs = Paragraphs(under("paragraphs", fitted)) if settings.h2 == "paragraphs" else None

    @classmethod
    def needs_encoder(cls, settings: TerSettings) -> bool:
        return settings.pretrained and settings.h2 == "encoder"

    @classmethod
    def fit(cls, dataset: Dataset, items: Items, settings: TerSettings, options: FitOptions) -> Self:
        from thawrec.models.ter.training import train_ter
        from thawrec.models.ter.unlabelled import read_unlabelled

        fitted, texts, vocabulary = {}, dataset.items[TEXT], items.corpus.vocabulary
        h2 = items.corpus.at_fit.frozen[:, : None if settings.pretrained else 0]
        if settings.h2 == "paragraphs":
            further = [read_unlabelled(settings.unlabelled)] if settings.unlabelled is not None else []
            paragraphs = Paragraphs.learn(pl.concat([texts, *further]), options.seed)
            h2, fitted = paragraphs.embed(texts), prefixed("paragraphs", paragraphs.arrays)
        words = Sequences.of(*vocabulary.sequences(texts), settings.words)
        # A liked item with nothing to read gets a word of its own, so that it can still be told from the others.
        mute = np.intersect1d(np.flatnonzero((words.lengths == 0) & ~h2.any(axis=1)), dataset.likes.item)
        each = np.repeat(np.arange(len(mute)), OWN_WORD_REPEATS)
        values = np.insert(words.values, words.starts[mute[each]], len(vocabulary) + each)
        words = Sequences.of(values, words.lengths + np.bincount(mute[each], minlength=len(texts)))

        weights, users = train_ter(dataset, words, len(vocabulary) + len(mute), h2, settings, options)
        taught = np.isin(np.arange(len(weights["words"])), words.take(np.unique(dataset.likes.item)).values)
        weights["words"][~taught] = 0  # still at their random start, they would only add noise
        vectors = item_vectors(weights, words, h2)
        weights["words"] = weights["words"][: len(vocabulary)]
        shared, personal = Users.learn(users, Queries.of(dataset.likes, len(users)), vectors)
        fitted |= {"vectors": vectors} | prefixed("weights", weights) | prefixed("users", shared)
        # Folding in every user ranks better than their trained vectors do, so only the paper's settings keep those.
        return cls(items, settings, fitted, prefixed("users", personal if settings.published else {}))

    @property
    def variant(self) -> str:
        name = f"TER{'+' if 'combine' in self._weights else ''} {'MoV' if self.settings.text_model == 'mov' else 'CNN'}"
        return self.settings.named(name + (" with paragraph vectors" if self._paragraphs else ""))

    def user_vectors(self, queries: Queries) -> Array:
        """A score is the dot product of one of these and an item's vector."""
        return SCALE * unit(self._users.vectors(queries, self.item_vectors))

    def item_vectors(self, items: Array) -> Array:
        return self._vectors[items]

    def score(self, queries: Queries, items: Array) -> Array:
        return np.vecdot(self._vectors[np.maximum(items, 0)], self.user_vectors(queries)[:, None])

    def score_all(self, queries: Queries, items: Array) -> Array:
        return self._vectors.products(self.user_vectors(queries))[:, items]

    def add_items(self, items: Array, texts: pl.Series) -> None:
        corpus = self.items.corpus
        h2 = self._paragraphs.embed(texts) if self._paragraphs else corpus.frozen[items]
        words = Sequences.of(*corpus.vocabulary.sequences(texts), self.settings.words)
        self._vectors.put(items, item_vectors(self._weights, words, h2))

    def forget_user(self, user: int) -> None:
        self._users.forget(user)

    def added_arrays(self) -> Arrays:
        return prefixed("vectors", self._vectors.added()) | prefixed("users", self._users.personal)
