"""The graph: the fitted items' edges, which never change, and an overlay for peers and for what came later."""

from functools import cached_property

import numpy as np

from thawrec.arrays import Array, Arrays, Rows, Runs, prefixed, spans, under
from thawrec.models.scorer import Items
from thawrec.models.thaw.anchors import Anchors, parts
from thawrec.models.thaw.edges import EDGE, ends
from thawrec.models.thaw.peers import PEERS, offer_peers
from thawrec.models.thaw.regression import INCOMING, SLOPE, Side
from thawrec.neighbours.codes import codes_of
from thawrec.neighbours.index import open_indexes
from thawrec.neighbours.sparse import Sparse, nearest_sparse
from thawrec.parallel import map_threads

WINDOW = 4096  # a late item is compared with this many of the late items before it


def _idle(items: Array) -> Array:
    edges = np.zeros((len(items) * PEERS, EDGE), np.int8)
    ends(edges)[:] = np.repeat(items, PEERS)
    return edges


class Graph:
    """A late item is one that was added after the fit, or had no likes then and has been rewritten.

    Its vectors and summary are in the tails of their Rows, which also tells that any fitted edges it has are void.
    """

    def __init__(self, anchors: Anchors, fitted: Arrays, added: Arrays) -> None:
        self.anchors = anchors
        self.numbers, self.ends, self.offsets = fitted["numbers"], fitted["ends"], fitted["offsets"]
        self.vectors = Rows(anchors.side.vectors, under("vectors", added))
        frozen = anchors.side.frozen
        self.frozen = Rows(frozen if anchors.recipe.has_tower else frozen[:, :0].copy(), under("frozen", added))
        self.summaries = Rows(fitted["summaries"], under("summaries", added))
        (self._unliked,) = open_indexes(anchors.side.text, under("unliked", fitted))
        self._indexes = [*(anchors.by_vectors or anchors.by_text), self._unliked]
        self.approximate = any(index.approximate for index in self._indexes)
        empty = np.empty((0, EDGE), np.int8)
        self.overlay = Runs(under("overlay", added)) if added else Runs.empty(empty, len(self.vectors))

    def added(self) -> Arrays:
        arrays = prefixed("overlay", self.overlay.packed())
        for name, rows in {"vectors": self.vectors, "frozen": self.frozen, "summaries": self.summaries}.items():
            arrays |= prefixed(name, rows.added())
        return arrays

    def near(self, profiles: Array, n: int, mask: Array) -> Array:
        """For each coded profile, about `n` fitted items from each index that `mask` leaves a part of; or -1."""
        useful = [index for index in self._indexes if np.count_nonzero(mask.take(index.sample))] or [self._unliked]
        return np.concatenate([index.nearest(profiles, n) for index in useful], axis=1)

    def loose(self, items: Array) -> Array:
        """Those of `items` that are no anchors."""
        likes = self.anchors.log_likes
        return items[(items >= len(likes)) | (likes[np.minimum(items, len(likes) - 1)] == 0)]

    def _fitted_peers(self, block: Side, among: Array) -> Array:
        by_words = nearest_sparse(block.words, self.anchors.postings, among, PEERS)[0]
        return np.concatenate([by_words, self._unliked.nearest(block.text, PEERS * 3 // 2)], axis=1)

    def pair_fitted(self, items: Array, threads: int | None) -> None:
        """Give each of the fitted `items`, which have no likes, its peers among them."""
        side, among = self.anchors.side, np.zeros(len(self.vectors), bool)
        among[items] = True
        self.overlay.append(np.repeat(items, PEERS), _idle(items))
        firsts, slopes = self.overlay.bounds[:, 0].copy(), self.summaries.base[:, SLOPE].copy()

        def pair(rows: Array) -> None:
            found, no_windows = self._fitted_peers(side.take(rows), among), np.zeros((len(rows), 2), np.int64)
            offer_peers(self.overlay.pool, firsts, slopes, side, rows, found, no_windows, False, self.anchors.recipe)

        list(map_threads(pair, parts(items, len(among)), threads))

    @cached_property
    def _fitted_loose(self) -> Array:
        return ~self.anchors.mask

    def _side(self, rows: Array, items: Items) -> Side:
        words, vectors = Sparse.of(items.corpus.words(rows)), self.vectors[rows]
        frozen = self.frozen[rows] if self.anchors.recipe.has_tower else vectors
        return Side(items.domain[rows], words, frozen, vectors, vectors, Sparse.empty(len(rows)), rows)

    def link(self, late: Array, vectors: Array, items: Items) -> None:
        """Give edges to the `late` items, which are in order, in place of any they had."""
        rewritten = late < len(self.vectors)
        if rewritten.any():
            self._unlink(late[rewritten])
        self.vectors.put(late, codes_of(vectors))
        self.frozen.put(late, codes_of(items.corpus.frozen[late])[:, : self.frozen.base.shape[1]])
        self.overlay.resize(len(self.vectors))

        def connect(rows: Array) -> tuple:
            block = self._side(rows, items)
            return rows, self._fitted_peers(block, self._fitted_loose), *self.anchors.connect(block)

        work = parts(late, len(self.vectors))
        linked = list(map_threads(connect, work, items.threads, "Linking items"))
        rows, found, edges, directions, counts, summaries = map(np.concatenate, zip(*linked, strict=True))
        self.summaries.put(rows, summaries)
        owners, incoming = np.repeat(rows, counts), directions & INCOMING != 0
        idle, inward = _idle(rows), edges[incoming]
        ends(inward)[:] = owners[incoming]
        # Nothing is regressed on an item without likes, so its own edges also serve in reverse.
        sources = np.concatenate([ends(idle), owners, ends(edges)[incoming]])
        self.overlay.append(sources, np.concatenate([idle, edges, inward]))
        self._pair_late(late, rewritten, found, items)

    def _pair_late(self, late: Array, rewritten: Array, found: Array, items: Items) -> None:
        """A pair of added items meets when its later one comes, or either is rewritten."""
        first, count = len(self.anchors.log_likes), len(self.vectors)
        starts = np.maximum(np.where(late < first, count, late) - WINDOW, first)
        stops = np.where(late < first, count, np.minimum(late + WINDOW * rewritten, count))
        nearby = np.arange(starts.min(), stops.max(), dtype=np.int32)
        met = np.unique(np.concatenate([late, found[found >= 0], nearby]))
        others = np.where(found < 0, -1, met.searchsorted(found)).astype(np.int32)
        rows, windows = met.searchsorted(late).astype(np.int32), met.searchsorted(np.stack([starts, stops], axis=1))
        firsts, slopes = self.overlay.bounds[met, 0], self.summaries[met][:, SLOPE].copy()
        side, recipe = self._side(met, items), self.anchors.recipe
        offer_peers(self.overlay.pool, firsts, slopes, side, rows, others, windows, True, recipe)

    def _unlink(self, rewritten: Array) -> None:
        loose = self.loose(np.arange(len(self.vectors), dtype=np.int32))
        sources = np.setdiff1d(ends(self.overlay.take(rewritten)[0]), loose)
        edges, counts = self.overlay.take(sources)
        kept = ~np.isin(ends(edges), rewritten)
        self.overlay.clear(np.concatenate([sources, rewritten]))
        self.overlay.append(np.repeat(sources, counts)[kept], edges[kept])
        others = np.setdiff1d(loose, rewritten)
        places = spans(self.overlay.bounds[others, 0], np.full(len(others), PEERS))
        stale = np.isin(ends(self.overlay.pool)[places], rewritten)
        self.overlay.pool[places[stale]] = 0
        ends(self.overlay.pool)[places[stale]] = np.repeat(others, PEERS)[stale]
