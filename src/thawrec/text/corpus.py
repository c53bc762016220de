"""Every item's text as numbers: sparse `words` and dense `frozen` vectors."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import scipy.sparse as sp

from thawrec.arrays import Array, Arrays, Rows, Runs, offsets, prefixed, under, unit
from thawrec.config import FitOptions
from thawrec.data.dataset import Events
from thawrec.data.tables import TEXT, VECTOR
from thawrec.errors import InputError
from thawrec.neighbours.finder import Finder, Wanted
from thawrec.parallel import blocks
from thawrec.progress import note
from thawrec.text.blend import SHARES, word_share
from thawrec.text.cache import encode
from thawrec.text.encoders import MULTILINGUAL, BuiltIn, Encoder, readable
from thawrec.text.vocabulary import Vocabulary

ROWS_AT_ONCE = 2**12
ENGLISH = 0.7  # a built-in encoder knows more than this share of the words in an English catalogue


@dataclass(frozen=True)
class Texts:
    """Some texts as numbers. Rows have length 1, or are zero where there is nothing to go on."""

    words: sp.csr_array
    frozen: Array  # no columns when there is no encoder

    def __len__(self) -> int:
        return len(self.frozen)

    def __getitem__(self, rows: Array | slice) -> "Texts":
        return Texts(self.words[rows], self.frozen[rows])


def _raw_vectors(items: pl.DataFrame, encoder: Encoder | None, width: int = 0, cached: bool = True) -> Array:
    """The user's own vectors or the encoder's, of length 1; zero for an item with neither."""
    if VECTOR in items.columns:
        present = items[VECTOR].is_not_null().to_numpy()
        found = items[VECTOR].drop_nulls().to_numpy() if present.any() else None
    else:
        present = readable(encoder, items[TEXT])
        found = encode(encoder, items[TEXT].filter(present).to_list(), cached) if encoder and present.any() else None
    if found is None:
        return np.zeros((len(items), width), np.float32)
    vectors = np.zeros((len(items), found.shape[1]), np.float32)
    places = np.flatnonzero(present)
    for rows in blocks(len(found), ROWS_AT_ONCE):
        vectors[places[rows]] = unit(found[rows])
    return vectors


def _centred(vectors: Array, mean: Array) -> Array:
    """Changes `vectors`, since a copy of a large catalogue's takes gigabytes."""
    for rows in blocks(len(vectors), ROWS_AT_ONCE):
        vectors[rows] = unit(vectors[rows] - mean) * vectors[rows].any(axis=1, keepdims=True)
    return vectors


def _records(words: sp.csr_array) -> Array:
    """(word, weight) pairs, the weight's bits kept in an int32, so that one array holds both."""
    return np.stack([words.indices.astype(np.int32), words.data.view(np.int32)], axis=1)


class Corpus:
    """`fitted` never changes. Items added or changed since are kept apart, in what `added` returns."""

    def __init__(self, fitted: Arrays, added: Arrays, encoder: Encoder | None) -> None:
        self.fitted, self.encoder = fitted, encoder
        self.vocabulary = Vocabulary(under("vocabulary", fitted))
        self.frozen = Rows(fitted["frozen"], under("frozen", added))
        self.late_words = Runs(under("words", added)) if added else Runs.empty(np.empty((0, 2), np.int32))

    @classmethod
    def build(
        cls,
        items: pl.DataFrame,
        encoder: Encoder | None,
        likes: Events | None = None,
        options: FitOptions | None = None,
    ) -> "Corpus":
        """`likes` decide how far the encoder is trusted beside the words."""
        vocabulary, words = Vocabulary.learn_and_weigh(items[TEXT])
        vectors = _raw_vectors(items, encoder)
        if encoder and (skipped := int(((items[TEXT] != "").to_numpy() & ~vectors.any(axis=1)).sum())):
            note(f"{skipped:,} items go by their words alone. For other scripts, set encoder={MULTILINGUAL}.")
        # One imagined zero vector joins the mean, so that a lone text is not centred to nothing.
        mean = (vectors.sum(axis=0, dtype=np.float64) / (vectors.any(axis=1).sum() + 1)).astype(np.float32)
        frozen = _centred(vectors, mean)
        fitted = {"mean": mean, "frozen": frozen, "word_share": np.array([word_share(words, frozen, likes)])}
        fitted |= {"words.data": words.data, "words.indices": words.indices, "words.indptr": words.indptr}
        domain = items.get_column("domain", default=pl.Series([""] * len(items))).rle_id().to_numpy().astype(np.int32)
        liked = np.ones(len(items), bool) if likes is None else np.bincount(likes.item, minlength=len(items)) > 0
        fitted |= prefixed("finder", Finder.build(words, frozen, domain, liked, options or FitOptions()))
        return cls(fitted | prefixed("vocabulary", vocabulary.arrays), {}, encoder)

    @cached_property
    def finder(self) -> Finder:
        return Finder(under("finder", self.fitted))

    @property
    def indexed(self) -> bool:
        """Whether the catalogue is too large to read every item's text for one request."""
        return self.finder.approximate

    def near(self, text: Wanted, allowed: Array, domains: Iterable[int], k: int) -> Array:
        """The items of `Finder.near`, and the late ones that are as near; each once."""
        found, floor = self.finder.near(text, allowed, domains, k, 0.0)
        if not len(late := self.late_items):
            return found
        if late.item(0) < len(self.frozen.base):  # some fitted ones have been rewritten
            found = found[self.frozen.slots.take(found) < len(self.frozen.base)]
        places, _ = self._late_finder.near(text, allowed.take(late), (), k, floor if len(found) == k else 0.0)
        return np.concatenate([found, late.take(places)])

    @cached_property
    def _late_finder(self) -> Finder:
        texts, nowhere = self[self.late_items], np.zeros(len(self.late_items), np.int32)
        return Finder(Finder.build(texts.words, texts.frozen, nowhere, nowhere > 0, FitOptions(index="exact")))

    def __len__(self) -> int:
        return len(self.frozen)

    @property
    def word_share(self) -> float:
        """How much of the likeness of two texts rests on their words; the rest is the encoder's."""
        return float(self.fitted["word_share"][0])

    @property
    def trust(self) -> float:
        """How far to learn from the encoder: fully, unless it meets another language and the log favours words."""
        if not (isinstance(self.encoder, BuiltIn) and self.word_share < 1):
            return 1.0
        frequencies = np.exp(-self.vocabulary.idf)
        if frequencies @ self.encoder.knows(self.vocabulary.words) >= ENGLISH * frequencies.sum():
            return 1.0
        return (1 - self.word_share) / (1 - SHARES[0])

    @cached_property
    def at_fit(self) -> Texts:
        """The items as they were at fit time."""
        parts = tuple(self.fitted[f"words.{name}"] for name in ("data", "indices", "indptr"))
        return Texts(sp.csr_array(parts, (len(self.frozen.base), len(self.vocabulary))), self.frozen.base)

    def embed(self, items: pl.DataFrame, cached: bool = True) -> Texts:
        """The slow part of adding items or searching, which changes nothing. `items` needs only its TEXT."""
        mean = self.fitted["mean"]
        vectors = _raw_vectors(items, self.encoder if len(mean) else None, len(mean), cached)
        if vectors.shape[1] != len(mean):
            raise InputError(f"The model was fitted on vectors of {len(mean)} numbers, not {vectors.shape[1]}.")
        return Texts(self.vocabulary.weigh(items[TEXT]), _centred(vectors, mean))

    def put(self, items: Array, texts: Texts) -> None:
        """Set the text of `items`, which are known or come next in number."""
        self.frozen.put(items, texts.frozen)
        self.late_words.resize(len(self))
        self.late_words.clear(items)
        self.late_words.append(np.repeat(items, np.diff(texts.words.indptr)), _records(texts.words))
        if "late_items" in self.__dict__:
            self.late_items = np.union1d(self.late_items, items).astype(np.int32)
        for name in ("_late_postings", "_late_finder"):
            self.__dict__.pop(name, None)

    def words(self, items: Array) -> sp.csr_array:
        late = self.frozen.slots[items] >= len(self.frozen.base)
        if not late.any():
            return self.at_fit.words[items]
        records, lengths = self.late_words.take(items[late])
        parts = (records[:, 1].copy().view(np.float32), records[:, 0], offsets(lengths))
        late_words = sp.csr_array(parts, (len(lengths), len(self.vocabulary)))
        stacked = sp.vstack([self.at_fit.words[items[~late]], late_words], "csr")
        return stacked[np.argsort(np.argsort(late, kind="stable"))]

    def __getitem__(self, items: Array) -> Texts:
        return Texts(self.words(items), self.frozen[items])

    @cached_property
    def postings(self) -> sp.csr_array:
        """The fitted items of each word."""
        return self.at_fit.words.T.tocsr()

    @cached_property
    def late_items(self) -> Array:
        """Those that came or changed since the fit."""
        return np.flatnonzero(self.frozen.slots[: len(self)] >= len(self.frozen.base)).astype(np.int32)

    @cached_property
    def _late_postings(self) -> sp.csr_array:
        return self.words(self.late_items).T.tocsr()

    def word_products(self, words: sp.csr_array) -> Array:
        """The dot product of each row of `words` with every item's words."""
        products = np.zeros((words.shape[0], len(self)), np.float32)
        products[:, : len(self.frozen.base)] = (words @ self.postings).toarray()
        if len(self.late_items):
            products[:, self.late_items] = (words @ self._late_postings).toarray()
        return products

    def added(self) -> Arrays:
        return prefixed("frozen", self.frozen.added()) | prefixed("words", self.late_words.packed())
