"""The items that had likes at fit time. Every item, old or new, is described by its relations to them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from thawrec.arrays import Array, Arrays, offsets, prefixed, under
from thawrec.config import FitOptions
from thawrec.data.dataset import Events, strength
from thawrec.models.scorer import Items
from thawrec.models.thaw.regression import Recipe, Side, connect
from thawrec.models.thaw.settings import ThawSettings
from thawrec.neighbours.codes import codes_of
from thawrec.neighbours.index import Index, build_indexes, open_indexes
from thawrec.neighbours.sparse import Sparse, nearest_sparse
from thawrec.parallel import blocks, map_parts

MOST_PAIRS, FEWEST_COMPANIONS = 2**27, 64  # a very large catalogue keeps fewer companions, down to these
BUSY, RARE = 0.25, 1  # how much less busy users and rare items count in `together`


class Edges(NamedTuple):
    """Some items' edges to and from anchors, item after item."""

    edges: Array
    directions: Array
    counts: Array
    summaries: Array


def parts(items: Array, catalogue: int) -> list[Array]:
    """Each part clears scratch space the size of the catalogue, so parts grow with it."""
    return [items[part] for part in blocks(len(items), max(256, catalogue // 1000))]


def _strongest_pairs(shared: tuple[Sparse, Sparse, int], items: Array) -> tuple[Array, Array, Array]:
    by_item, by_user, most = shared
    found, cosines = nearest_sparse(by_item.take(items), by_user, np.ones(len(by_item.starts) - 1, bool), most)
    return (found >= 0).sum(axis=1), found[found >= 0], cosines[found >= 0]


def _together(likes: Events, count: int, companions: int, threads: int | None) -> Sparse:
    """The cosines between the items' columns of users, in which busy users and rare items count for less."""
    values = strength(likes.weight) * (np.bincount(likes.user).clip(1) ** -BUSY).astype(np.float32)[likes.user]
    values /= np.sqrt(np.bincount(likes.item, values**2) + RARE, dtype=np.float32)[likes.item]
    starts = likes.starts(likes.user.max(initial=0) + 1)
    by_user = sp.csr_array((values, likes.item, starts.astype(np.int32)), (len(starts) - 1, count))
    most = min(companions, max(MOST_PAIRS // count, FEWEST_COMPANIONS)) + 1  # with the item itself
    shared = Sparse.of(by_user.T.tocsr()), Sparse.of(by_user), most
    lengths, size = [], 0
    # Only the part that is written to takes memory.
    columns, cosines = (np.empty(count * most, kind) for kind in (np.int32, np.float32))
    for each, found, strengths in map_parts(_strongest_pairs, shared, parts(np.arange(count), count), threads):
        columns[size : size + len(found)], cosines[size : size + len(found)] = found, strengths
        lengths.append(each)
        size += len(found)
    return Sparse(offsets(np.concatenate(lengths)), columns[:size], cosines[:size])


def describe_anchors(
    likes: Events,
    items: Items,
    tower: tuple[Array, Array] | None,
    word_share: float,
    companions: int,
    options: FitOptions,
) -> Arrays:
    """What `Anchors.of` takes. `tower` has each item's vector from its text, and with its own part."""
    count = len(items.corpus.at_fit)
    log_likes = np.log1p(np.bincount(likes.item, strength(likes.weight), count), dtype=np.float32)
    arrays = {"log_likes": log_likes, "word_share": np.array([word_share])}
    arrays |= prefixed("together", _together(likes, count, companions, options.threads)._asdict())
    if tower:
        groups, domains = np.where(log_likes > 0, items.domain[:count], -1), len(items.corpus.finder.by_domain)
        for name, codes in zip(("text", "vectors"), map(codes_of, tower), strict=True):
            arrays |= {name: codes} | prefixed(f"{name}_index", build_indexes(codes, groups, domains, options))
    return arrays


@dataclass
class Anchors:
    side: Side  # of every fitted item
    log_likes: Array
    recipe: Recipe
    postings: Sparse
    by_text: list[Index]  # one per domain
    by_vectors: list[Index]  # none without a tower

    @classmethod
    def of(cls, arrays: Arrays, items: Items, settings: ThawSettings) -> "Anchors":
        finder, words, has_tower = items.corpus.finder, items.corpus.at_fit.words, "text" in arrays
        side = Side(
            domain=items.domain[: len(finder.codes)],
            words=Sparse.of(words),
            frozen=finder.codes,
            text=arrays.get("text", finder.codes),
            vectors=arrays.get("vectors", finder.codes),
            together=Sparse(**under("together", arrays)),
            items=np.arange(len(finder.codes), dtype=np.int32),
        )
        recipe = Recipe(
            neighbours=settings.neighbours,
            links=max(2 * settings.neighbours // max(len(finder.by_domain), 2), 8),
            domains=len(finder.by_domain),
            vocabulary=words.shape[1],
            ridge=float(settings.ridge),
            word_share=float(arrays["word_share"][0]),
            text_weight=float(settings.text_weight),
            has_tower=has_tower,
        )
        by_text = open_indexes(side.text, under("text_index", arrays)) if has_tower else finder.by_domain
        by_vectors = open_indexes(side.vectors, under("vectors_index", arrays))
        return cls(side, arrays["log_likes"], recipe, finder.postings, by_text, by_vectors)

    @cached_property
    def mask(self) -> Array:
        return self.log_likes > 0

    def on(self, device: str) -> "Anchors":
        by_text, by_vectors = ([index.on(device) for index in both] for both in (self.by_text, self.by_vectors))
        return replace(self, by_text=by_text, by_vectors=by_vectors)

    def search(self, block: Side) -> Array:
        """The anchors that may be near each item of `block`, padded with -1."""
        recipe, deep = self.recipe, self.recipe.neighbours * 3 // 2
        found = [nearest_sparse(block.words, self.postings, self.mask, recipe.neighbours)[0]]
        found += [index.nearest(block.vectors, recipe.links + 1, block.items) for index in self.by_vectors]
        at_home = np.full((len(block.items), deep), -1, np.int32)
        for domain, index in enumerate(self.by_text):
            home, abroad = block.domain == domain, np.full((len(block.items), recipe.links + 1), -1, np.int32)
            at_home[home] = index.nearest(block.text[home], deep, block.items[home])
            abroad[~home] = index.nearest(block.text[~home], recipe.links + 1)
            found.append(abroad)
        return np.concatenate([at_home, *found], axis=1)

    def connect(self, block: Side, found: Array | None = None) -> Edges:
        found = self.search(block) if found is None else found
        return Edges(*connect(block, found, self.side, self.log_likes, self.recipe))

    def search_fitted(self, threads: int | None) -> Array:
        work = parts(self.side.items, len(self.log_likes))
        return np.concatenate(list(map_parts(_search, self, work, threads, "Finding neighbours")))

    def connect_fitted(self, items: Array, found: Array | None, threads: int | None) -> Iterator[Edges]:
        """`found` is what `search_fitted` gave, perhaps for more anchors than these."""
        return map_parts(_connect, (self, found), parts(items, len(self.log_likes)), threads, "Linking items")


def _search(anchors: Anchors, items: Array) -> Array:
    return anchors.search(anchors.side.take(items))


def _connect(shared: tuple[Anchors, Array | None], items: Array) -> Edges:
    anchors, found = shared
    return anchors.connect(anchors.side.take(items), None if found is None else found[items])
