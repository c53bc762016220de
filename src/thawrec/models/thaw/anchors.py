"""The items that had likes at fit time. Every item, old or new, is described by its relations to them."""

from collections.abc import Callable, Iterator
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


def _together(likes: Events, count: int, threads: int | None) -> Sparse:
    """The cosines between the items' columns of users, in which busy users and rare items count for less."""
    values = strength(likes.weight) * np.bincount(likes.user)[likes.user] ** -0.25
    values /= np.sqrt(np.bincount(likes.item, values**2) + 1)[likes.item]
    matrix = sp.csr_array((values, (likes.item, likes.user)), (count, likes.user.max(initial=0) + 1))
    by_item, by_user = Sparse.of(matrix), Sparse.of(matrix.T.tocsr())

    def strongest(part: slice) -> tuple[Array, Array, Array]:
        found, cosines = nearest_sparse(by_item.rows(part), by_user, count, TOGETHER + 1)
        return (found >= 0).sum(axis=1), found[found >= 0], cosines[found >= 0]

    parts = map_threads(strongest, blocks(count, 4 * BLOCK), threads)
    lengths, columns, cosines = map(np.concatenate, zip(*parts, strict=True))
    return Sparse(offsets(lengths), columns, cosines)


class Anchors:
    def __init__(self, arrays: Arrays, texts: Texts, vectors: Array, domain: Array, settings: ThawSettings) -> None:
        """`texts`, `vectors` and `domain` have a row for each fitted item."""
        self.arrays, self.mask, self._texts = arrays, arrays["mask"], texts
        self.side = Side(
            domain=domain[: len(texts)],
            words=Sparse.of(texts.words),
            frozen=texts.frozen,
            text=arrays.get("text", texts.frozen),
            vectors=vectors,
            together=Sparse(**under("together", arrays)),
            items=np.arange(len(texts), dtype=np.int32),
        )
        domains = int(self.side.domain[-1]) + 1
        self.recipe = Recipe(
            neighbours=settings.neighbours,
            links=max(2 * settings.neighbours // max(domains, 2), 8),
            domains=domains,
            vocabulary=texts.words.shape[1],
            ridge=float(settings.ridge),
            word_share=float(arrays["word_share"][0]),
            text_weight=float(settings.text_weight),
        )

    @staticmethod
    def describe(likes: Events, texts: Texts, text: Array | None, word_share: float, threads: int | None) -> Arrays:
        """The `arrays` of the anchors. `text` is the tower's vector for each item's text, if there is a tower."""
        log_likes = np.log1p(np.bincount(likes.item, strength(likes.weight), len(texts)), dtype=np.float32)
        mask = np.bincount(likes.item, minlength=len(texts)) > 0
        postings = texts.words.multiply(mask[:, None]).T.tocsr()
        postings.eliminate_zeros()
        arrays = {"mask": mask, "log_likes": log_likes, "word_share": np.array([word_share])}
        arrays |= prefixed("together", _together(likes, len(texts), threads)._asdict())
        arrays |= prefixed("postings", Sparse.of(postings).strongest(MOST_POSTINGS)._asdict())
        return arrays | ({} if text is None else {"text": text})

    @cached_property
    def others(self) -> Array:
        """The fitted items that are no anchors."""
        return np.flatnonzero(~self.mask).astype(np.int32)

    def block(self, items: Array) -> Side:
        return Side._make(field.take(items) if isinstance(field, Sparse) else field[items] for field in self.side)

    def _search(self, block: Side) -> Array:
        side, recipe = self.side, self.recipe
        bounds = np.searchsorted(side.domain, np.arange(recipe.domains + 1, dtype=np.int32))
        by_domain = np.stack([bounds[:-1], bounds[1:], np.full(recipe.domains, recipe.links + 1)], axis=1)
        overall = np.array([[0, len(self.mask), recipe.neighbours * 3 // 2]])
        postings = Sparse(**under("postings", self.arrays))
        found = [nearest_sparse(block.words, postings, len(self.mask), recipe.neighbours)[0]]
        if side.text is side.vectors:
            groups = np.concatenate([overall, by_domain]) if recipe.domains > 1 else overall
            found.append(nearest(block.text, side.text, self.others, groups))
        else:
            found.append(nearest(block.text, side.text, self.others, overall))
            found.append(nearest(block.vectors, side.vectors, self.others, by_domain))
        return np.concatenate(found, axis=1)

    def connect(
        self, items: Array, block_of: Callable[[Array], Side], threads: int | None
    ) -> Iterator[tuple[Array, Edges]]:
        """The edges of `items`, a block at a time."""

        def work(part: slice) -> tuple[Array, Edges]:
            block = block_of(items[part])
            edges = connect(block, self._search(block), self.side, self.arrays["log_likes"], self.recipe)
            return block.items, Edges(*edges)

        return map_threads(work, blocks(len(items), BLOCK), threads, "Linking items")
