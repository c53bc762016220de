"""The items that had likes at fit time. Every item, old or new, is described by its relations to them."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from thawrec.arrays import Array, Arrays, offsets, prefixed, under
from thawrec.data.dataset import Events, strength
from thawrec.models.thaw.neighbours import Sparse, nearest, nearest_sparse
from thawrec.models.thaw.regression import Recipe, Side, connect
from thawrec.models.thaw.settings import ThawSettings
from thawrec.parallel import blocks, map_threads
from thawrec.text.corpus import Texts

TOGETHER = 256  # kept per anchor
MOST_POSTINGS = 512  # a common word finds only the anchors in which it weighs most
BLOCK = 256


class Edges(NamedTuple):
    """Some items' edges to and from anchors, item after item."""

    edges: Array
    directions: Array
    counts: Array
    summaries: Array


def _together(likes: Events, items: Array, threads: int | None) -> Sparse:
    """The cosines between the anchors' columns of users, in which busy users and rare items count for less."""
    anchors = np.searchsorted(items, likes.item)
    values = strength(likes.weight) * np.bincount(likes.user)[likes.user] ** -0.25
    values /= np.sqrt(np.bincount(anchors, values**2) + 1)[anchors]
    matrix = sp.csr_array((values, (anchors, likes.user)), (len(items), likes.user.max(initial=0) + 1))
    by_anchor, by_user = Sparse.of(matrix), Sparse.of(matrix.T.tocsr())

    def strongest(part: slice) -> tuple[Array, Array, Array]:
        found, cosines = nearest_sparse(by_anchor.rows(part), by_user, len(items), TOGETHER + 1)
        return (found >= 0).sum(axis=1), found[found >= 0], cosines[found >= 0]

    parts = map_threads(strongest, blocks(len(items), 4 * BLOCK) or [slice(0, 0)], threads)
    lengths, columns, cosines = map(np.concatenate, zip(*parts, strict=True))
    return Sparse(offsets(lengths), columns, cosines)


class Anchors:
    def __init__(self, arrays: Arrays, texts: Texts, vectors: Array, domain: Array, settings: ThawSettings) -> None:
        """`texts`, `vectors` and `domain` have a row for each fitted item."""
        self.arrays, self.items = arrays, arrays["items"]
        self._texts, self._vectors, self._settings = texts, vectors, settings
        self._domain, self.together = domain, Sparse(**under("together", arrays))

    @staticmethod
    def describe(likes: Events, texts: Texts, text: Array | None, word_share: float, threads: int | None) -> Arrays:
        """The `arrays` of the anchors. `text` is the tower's vector for each item's text, if there is a tower."""
        items = np.unique(likes.item)
        words = texts.words[items]
        arrays = {"items": items, "word_share": np.array([word_share])}
        arrays["log_likes"] = np.log1p(np.bincount(likes.item, strength(likes.weight))[items], dtype=np.float32)
        arrays |= prefixed("together", _together(likes, items, threads)._asdict())
        arrays |= prefixed("postings", Sparse.of(words.T.tocsr()).strongest(MOST_POSTINGS)._asdict())
        return arrays | ({} if text is None else {"text": text[items]})

    @cached_property
    def side(self) -> Side:
        texts, has_tower = self._texts[self.items], "text" in self.arrays
        return Side(
            domain=self._domain[self.items],
            words=Sparse.of(texts.words),
            frozen=texts.frozen,
            text=self.arrays["text"] if has_tower else texts.frozen,
            vectors=self._vectors[self.items] if has_tower else texts.frozen,
            together=self.together,
            anchor=np.arange(len(self.items), dtype=np.int32),
        )

    @cached_property
    def recipe(self) -> Recipe:
        settings, domains = self._settings, int(self.side.domain.max(initial=0)) + 1
        links = max(2 * settings.neighbours // max(domains, 2), 8)
        vocabulary, word_share = self._texts.words.shape[1], float(self.arrays["word_share"][0])
        return Recipe(settings.neighbours, links, domains, vocabulary, settings.ridge, word_share, settings.text_weight)

    def _search(self, block: Side) -> Array:
        side, recipe = self.side, self.recipe
        bounds = np.searchsorted(side.domain, np.arange(recipe.domains + 1))
        by_domain = np.stack([bounds[:-1], bounds[1:], np.full(recipe.domains, recipe.links + 1)], axis=1)
        overall = np.array([[0, len(self.items), recipe.neighbours * 3 // 2]])
        postings = Sparse(**under("postings", self.arrays))
        found = [nearest_sparse(block.words, postings, len(self.items), recipe.neighbours)[0]]
        if side.text is side.vectors:
            found.append(nearest(block.text, side.text, np.concatenate([overall, by_domain])))
        else:
            found += [nearest(block.text, side.text, overall), nearest(block.vectors, side.vectors, by_domain)]
        return np.concatenate(found, axis=1)

    def connect(self, items: Side, threads: int | None) -> Iterator[tuple[slice, Edges]]:
        """The edges of `items`, a block at a time."""
        side, recipe = self.side, self.recipe

        def work(part: slice) -> tuple[slice, Edges]:
            block = Side(*(field.rows(part) if isinstance(field, Sparse) else field[part] for field in items))
            return part, Edges(*connect(block, self._search(block), side, self.items, self.arrays["log_likes"], recipe))

        return map_threads(work, blocks(len(items.domain), BLOCK), threads, "Linking items")
