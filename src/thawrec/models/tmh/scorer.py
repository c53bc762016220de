"""TMH (Hu, Zhang and Yang, 2019): text, source-domain and collaborative signals under one shared layer."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.special import softmax

from thawrec.arrays import Array, Arrays, Rows, Runs, prefixed, under
from thawrec.config import FitOptions
from thawrec.data.dataset import Dataset
from thawrec.errors import InputError
from thawrec.models.papers.sequences import Sequences
from thawrec.models.papers.users import Users
from thawrec.models.scorer import Items, Queries, Query, Scorer
from thawrec.models.tmh.documents import AUTHOR, NOBODY, WORD, documents, read, text_words
from thawrec.models.tmh.forward import item_parts, prior, vector_logits, word_logits
from thawrec.models.tmh.new_items import from_text, texts_of
from thawrec.models.tmh.settings import TmhSettings
from thawrec.text.vocabulary import Vocabulary


class Attention(NamedTuple):
    words: list[str]  # the pair's document
    word_weights: Array
    sources: Array  # the user's source items
    source_weights: Array


class Tmh(Scorer):
    """A score is the logit of the paper's r. Documents are kept in `added`, since they hold users' reviews."""

    Settings = TmhSettings

    def __init__(self, items: Items, settings: TmhSettings, fitted: Arrays, added: Arrays) -> None:
        super().__init__(items, settings, fitted, added)
        self.target = int(fitted["target"][0])  # -1 if every domain is one
        self._weights, self._served, self._text_map = (under(name, fitted) for name in ("weights", "served", "text"))
        self.vocabulary = Vocabulary(under("vocabulary", fitted))
        self._parts = Rows(fitted["parts"], under("parts", added))
        self._documents = Runs({name: array.copy() for name, array in under("documents", added).items()})
        self._users = Users(under("users", fitted), under("users", added))

    @classmethod
    def needs_encoder(cls, settings: TmhSettings) -> bool:
        return settings.memory and not settings.published

    @classmethod
    def fit(cls, dataset: Dataset, items: Items, settings: TmhSettings, options: FitOptions) -> Self:
        from thawrec.models.tmh.fitting import fit_tmh

        return cls(items, settings, *fit_tmh(dataset, items, settings, options))

    def continued(
        self, histories: Queries, fresh: Array, reviews: pl.DataFrame | None, epochs: int, options: FitOptions
    ) -> Self:
        """A model trained on from this one. `histories` has every user by number; `fresh` marks what to learn."""
        from thawrec.models.tmh.fitting import continue_tmh

        return type(self)(self.items, self.settings, *continue_tmh(self, histories, fresh, reviews, epochs, options))

    @property
    def variant(self) -> str:
        names = {(True, True): "TMH", (False, True): "TMH without MNet", (True, False): "TMH without TNet"}
        return self.settings.named(names.get((self.settings.memory, self.settings.transfer), "MLP"))

    def item_vectors(self, items: Array) -> Array:
        return self._parts[items][:, : self.settings.width]

    def user_vectors(self, queries: Queries, domain: int) -> Array:
        """x_u, for ranking the items of `domain`."""
        queries = queries.take(np.arange(queries.size))
        shares = np.where(self.items.domain[queries.items] == domain, 1, np.float32(self.settings.source_share))
        return self._users.vectors(queries._replace(weights=queries.weights * shares), self.item_vectors)

    def documents(self, items: Array) -> Sequences:
        return Sequences.of(*self._documents.take(items))

    def _faded(self, queries: Queries, domain: int) -> Queries:
        """Where the log has an order, a user's n-th latest like in `domain`, or outside it, counts 1/√n."""
        if not self.fitted["fades"][0]:
            return queries
        queries = queries.take(np.arange(queries.size))
        events, inside = (
            Sequences(np.arange(len(queries.items)), queries.starts),
            self.items.domain[queries.items] == domain,
        )
        for side in (inside, ~inside):
            likes = events.where(side & (queries.weights > 0))
            queries.weights[likes.values] /= np.sqrt(likes.lengths[likes.owners] - likes.places)
        return queries

    def _sources(self, query: Query, domain: int) -> tuple[Array, Array]:
        """The latest liked items of other domains, and their weights."""
        liked = (query.weights > 0) & (self.items.domain[query.items] != domain) & self.settings.transfer
        events = np.flatnonzero(liked)[-self.settings.sources :]
        return query.items[events], query.weights[events]

    def _domains(self, items: Array) -> list[int]:
        domains = np.flatnonzero(np.bincount(self.items.domain[items])).tolist()
        if self.target >= 0 and any(domain != self.target for domain in domains):
            name = self.fitted["target_name"].tobytes().decode()
            raise InputError(
                f"This TMH model ranks only its target domain, {name!r}. Ask for that domain, or fit again with "
                "another target, or with none to rank every domain."
            )
        return domains

    def _logits(self, query: Query, x_u: Array, domain: int, items: Array, parts: Array) -> Array:
        served, pages = self._served, self._documents
        sources, weights = self._sources(query, domain)
        hidden = np.vecdot(served["user_half"], x_u)
        by_vectors = vector_logits(x_u, hidden, self.item_vectors(sources).copy(), weights, parts, served["top"])
        if not self.settings.published:
            by_vectors += prior(self.items.activity.likes[items])
        most = self.settings.words
        return by_vectors + word_logits(
            x_u, query.user, items, pages.bounds, pages.pool, most, served["keys"], served["gains"]
        )

    def score(self, queries: Queries, items: Array) -> Array:
        scores = np.zeros(items.shape, np.float32)
        for domain in self._domains(items[items >= 0]):
            inside, faded = (items >= 0) & (self.items.domain[items] == domain), self._faded(queries, domain)
            x_u = self.user_vectors(faded, domain)
            for row, query in enumerate(faded.each()):
                chosen = items[row, inside[row]]
                scores[row, inside[row]] = self._logits(query, x_u[row], domain, chosen, self._parts[chosen])
        return scores

    def score_all(self, queries: Queries, items: Array) -> Array:
        scores = np.empty((queries.size, len(items)), np.float32)
        for domain in self._domains(items):
            columns = np.flatnonzero(self.items.domain[items] == domain)
            chosen, faded = items[columns].astype(np.int32), self._faded(queries, domain)
            parts, x_u = self._parts[chosen], self.user_vectors(faded, domain)
            for row, query in enumerate(faded.each()):
                scores[row, columns] = self._logits(query, x_u[row], domain, chosen, parts)
        return scores

    def attention(self, queries: Queries, item: int) -> Attention:
        """What MNet and TNet attend to when the one query in `queries` meets `item`."""
        items = np.array([item])
        domain = self._domains(items)[0]
        queries = self._faded(queries, domain)
        x_u, x_i = self.user_vectors(queries, domain)[0], self.item_vectors(items)[0]
        words = read(self.documents(items), items * 0, queries.users, self.settings.words).values[:, WORD]
        by_word = self._weights["A"][words] @ np.append(x_u, x_i) * len(x_u) ** -0.5
        sources, weights = self._sources(next(queries.each()), domain)
        by_source = self.item_vectors(sources) @ x_i + np.log(weights)
        word_weights, source_weights = (softmax(logits) if len(logits) else logits for logits in (by_word, by_source))
        return Attention([self.vocabulary.words[word] for word in words], word_weights, sources, source_weights)

    def add_items(self, items: Array, texts: pl.Series) -> None:
        x_i = from_text(self._text_map, texts_of(self.items, items, self.settings))
        own = self.fitted["own"]
        x_i[items < len(own)] += own[items[items < len(own)]]  # what training learned beyond the old text
        self._documents.resize(len(self.items))
        before = self.documents(items)
        reviews, most = before.where(before.values[:, AUTHOR] != NOBODY), self.settings.words
        pages = documents(text_words(self.vocabulary, texts, most), [reviews], most)
        hidden, records = item_parts(self._weights, x_i, pages)
        self._parts.put(items, np.hstack([x_i, hidden]))
        self._documents.clear(items)
        self._documents.append(items[pages.owners], records)

    def forget_user(self, user: int) -> None:
        self._users.forget(user)
        if (self._documents.pool[:, AUTHOR] == user).any():
            pages = self.documents(np.arange(len(self._documents)))
            pages = pages.where(pages.values[:, AUTHOR] != user)
            self._documents = Runs({"pool": pages.values, "offsets": pages.starts})

    def added_arrays(self) -> Arrays:
        parts = {"parts": self._parts.added(), "documents": self._documents.packed(), "users": self._users.personal}
        return {name: array for prefix, arrays in parts.items() for name, array in prefixed(prefix, arrays).items()}
