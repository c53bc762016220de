"""The graph: edges among anchors, fixed at fit time, and an overlay for the items that had no likes then."""

import numpy as np

from thawrec.arrays import Array, Arrays, Rows, Runs, offsets, prefixed, spans, under
from thawrec.jit import kernel
from thawrec.models.thaw import loops
from thawrec.models.thaw.anchors import Anchors
from thawrec.models.thaw.loops import EDGE, ONE, ends, fixed_point, top
from thawrec.models.thaw.neighbours import Sparse
from thawrec.models.thaw.regression import INCOMING, OUTGOING, SLOPE, Side
from thawrec.parallel import blocks
from thawrec.text.corpus import Corpus

MOST_EDGES = 1024  # out of one anchor
PEERS = 32  # the first edges of an item without likes lead to the most alike of its kind, or idly to itself
PAIRS_AT_ONCE = 2**21


def link_anchors(anchors: Anchors, threads: int | None) -> Arrays:
    """The `fitted` arrays of a Graph."""
    items, count = np.flatnonzero(anchors.mask), len(anchors.mask)
    parts = [edges for _, edges in anchors.connect(items, anchors.block, threads)]
    summaries, counts = np.zeros((count, 3), np.float32), np.zeros(count, np.int64)
    if not parts:
        return {"edges": np.zeros((0, EDGE), np.int16), "offsets": offsets(counts), "summaries": summaries}
    edges, directions, counts[items], summaries[items] = map(np.concatenate, zip(*parts, strict=True))
    del parts
    edges, starts = _by_source(edges, directions, offsets(counts))
    return {"edges": edges, "offsets": starts, "summaries": summaries}


@kernel
def _by_source(edges: Array, directions: Array, starts: Array) -> tuple[Array, Array]:
    """From each item's edges in both directions to the edges that leave each item."""
    count, words = len(starts) - 1, edges.view(np.int32)
    room = np.zeros(count + 1, np.int64)
    for item in range(count):
        for edge in range(starts[item], starts[item + 1]):
            room[words[edge, 0] + 1] += directions[edge] & INCOMING != 0
            room[item + 1] += directions[edge] & OUTGOING != 0
    for item in range(count):
        room[item + 1] += room[item]
    leaving, filled = np.empty((room[-1], EDGE), np.int16), room.copy()
    packed = leaving.view(np.int32)
    for item in range(count):
        for edge in range(starts[item], starts[item + 1]):
            if directions[edge] & INCOMING:
                place = filled[words[edge, 0]]
                _copy(words, edge, packed, place)
                packed[place, 0], filled[words[edge, 0]] = item, place + 1
    reached, kept = np.full(count, -1, np.int32), np.zeros(count + 1, np.int64)
    for item in range(count):
        last = filled[item]
        for place in range(room[item], last):
            reached[packed[place, 0]] = item
        for edge in range(starts[item], starts[item + 1]):
            if directions[edge] & OUTGOING and reached[words[edge, 0]] != item:
                _copy(words, edge, packed, last)
                leaving[last, loops.TEXT_WEIGHT] = leaving[last, loops.BOTH_WEIGHT] = 0  # they were for the way in
                last += 1
        worth = np.empty(last - room[item], np.float32)
        for place in range(len(worth)):
            edge = room[item] + place
            worth[place] = abs(leaving[edge, loops.BOTH_WEIGHT]) + 0.1 * leaving[edge, loops.TOGETHER]
        keep = np.full(len(worth), len(worth) <= MOST_EDGES)
        if len(worth) > MOST_EDGES:
            for place in top(worth, MOST_EDGES, -np.inf):
                keep[place] = True
        kept[item + 1] = kept[item]
        for place in range(len(worth)):
            if keep[place]:
                _copy(packed, room[item] + place, packed, kept[item + 1])
                kept[item + 1] += 1
    return leaving[: kept[-1]], kept


@kernel
def _copy(source: Array, row: int, target: Array, place: int) -> None:
    for column in range(source.shape[1]):
        target[place, column] = source[row, column]


class Graph:
    def __init__(self, anchors: Anchors, vectors: Rows, fitted: Arrays, added: Arrays) -> None:
        self.anchors, self.vectors = anchors, vectors
        self.edges, self.bounds = fitted["edges"], np.stack([fitted["offsets"][:-1], fitted["offsets"][1:]], axis=1)
        self.summaries = Rows(fitted["summaries"], under("summaries", added))
        self.overlay = Runs(under("overlay", added)) if added else Runs.empty(self.edges, len(vectors))

    def added(self) -> Arrays:
        return prefixed("summaries", self.summaries.added()) | prefixed("overlay", self.overlay.packed())

    def unanchored(self) -> Array:
        return np.concatenate(
            [self.anchors.others, np.arange(len(self.anchors.mask), len(self.vectors), dtype=np.int32)]
        )

    def link(self, items: Array, domain: Array, corpus: Corpus, threads: int | None) -> None:
        """Give edges to those of `items` that are no anchors, in place of any they had. Their vectors are in place."""
        self.overlay.resize(len(self.vectors))
        peers = self.unanchored()
        items = np.intersect1d(items, peers).astype(np.int32)
        if not len(items):
            return
        self._unlink(items, peers)

        def block_of(rows: Array) -> Side:
            texts, vectors = corpus[rows], self.vectors[rows]
            nothing = Sparse(np.zeros(len(rows) + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))
            return Side(domain[rows], Sparse.of(texts.words), texts.frozen, vectors, vectors, nothing, rows)

        for rows, (edges, directions, counts, summaries) in self.anchors.connect(items, block_of, threads):
            self.summaries.put(rows, summaries)
            owners, incoming = np.repeat(rows, counts), directions & INCOMING != 0
            idle, inward = np.zeros((len(rows) * PEERS, EDGE), np.int16), edges[incoming]
            ends(idle)[:], ends(inward)[:] = np.repeat(rows, PEERS), owners[incoming]
            # Nothing can be regressed on an item without likes, so its own edges also serve in reverse.
            sources = np.concatenate([ends(idle), owners, ends(edges)[incoming]])
            self.overlay.append(sources, np.concatenate([idle, edges, inward]))
        self._link_peers(items, peers, corpus)

    def _unlink(self, items: Array, peers: Array) -> None:
        edges, _ = self.overlay.take(items)
        if not len(edges):
            return
        sources = np.setdiff1d(ends(edges), peers)
        edges, counts = self.overlay.take(sources)
        kept = ~np.isin(ends(edges), items)
        self.overlay.clear(np.concatenate([sources, items]))
        self.overlay.append(np.repeat(sources, counts)[kept], edges[kept])
        others = np.setdiff1d(peers, items)
        places = spans(self.overlay.bounds[others, 0], np.full(len(others), PEERS))
        stale = np.isin(ends(self.overlay.pool)[places], items)
        self.overlay.pool[places[stale]] = 0
        ends(self.overlay.pool)[places[stale]] = np.repeat(others, PEERS)[stale]

    def _link_peers(self, items: Array, peers: Array, corpus: Corpus) -> None:
        texts, vectors = corpus[peers], self.vectors[peers]
        postings, slopes = texts.words.T.tocsr(), self.summaries[peers][:, SLOPE].copy()
        firsts, recipe = self.overlay.bounds[peers, 0], self.anchors.recipe
        places, floors = np.searchsorted(peers, items), np.zeros(len(peers), np.float32)
        settled = ~np.isin(peers, items)
        for part in blocks(len(items), max(1, PAIRS_AT_ONCE // len(peers))):
            rows = places[part]
            cosines = (texts.words[rows] @ postings).toarray(), texts.frozen[rows] @ texts.frozen.T
            _offer_peers(
                self.overlay.pool, firsts, floors, peers, settled, slopes, rows, *cosines, vectors[rows] @ vectors.T,
                recipe.word_share, recipe.text_weight,
            )  # fmt: skip


@kernel
def _weakest(pool: Array, first: int, word_share: float) -> tuple[int, float]:
    weakest, least = first, np.inf
    for edge in range(first, first + PEERS):
        text = (word_share * pool[edge, loops.WORDS] + (1 - word_share) * pool[edge, loops.TOWER]) / ONE
        if text < least:
            weakest, least = edge, text
    return weakest, least


@kernel
def _offer_peers(
    pool: Array, firsts: Array, floors: Array, peers: Array, settled: Array, slopes: Array, rows: Array,
    words: Array, frozen: Array, tower: Array, word_share: float, text_weight: float,
) -> None:  # fmt: skip
    """Keep each peer's edges to the PEERS most alike, given the cosines of the new ones (`rows`) with all of them."""
    other_ends = pool.view(np.int32)
    for row, new in enumerate(rows):
        for other in range(len(peers)):
            text = word_share * words[row, other] + (1 - word_share) * tower[row, other] ** 3
            for way in range(0 if other == new else 1 + settled[other]):
                source, target = (other, new) if way else (new, other)
                if text <= floors[source]:
                    continue
                edge, floors[source] = _weakest(pool, firsts[source], word_share)
                if text > floors[source]:
                    # In place of a regression: the weight that the target gives to anchors as alike as this.
                    weight = slopes[target] * text
                    other_ends[edge, 0] = peers[target]
                    pool[edge, loops.TEXT_WEIGHT] = fixed_point(weight)
                    pool[edge, loops.BOTH_WEIGHT] = fixed_point(weight * text_weight)
                    pool[edge, loops.WORDS] = fixed_point(words[row, other])
                    pool[edge, loops.FROZEN] = fixed_point(frozen[row, other] ** 3)
                    pool[edge, loops.TOWER] = fixed_point(tower[row, other] ** 3)
