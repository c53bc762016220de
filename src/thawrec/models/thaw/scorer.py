"""The default model. docs/model.md explains it; trainer.py fits it."""

import threading
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from thawrec.arrays import Array, Arrays, Rows, prefixed, under
from thawrec.config import FitOptions
from thawrec.data.dataset import Dataset
from thawrec.models.scorer import Eligible, Items, Queries, Scorer
from thawrec.models.thaw.anchors import TOGETHER, Anchors
from thawrec.models.thaw.features import describe
from thawrec.models.thaw.graph import PEERS, Graph
from thawrec.models.thaw.loops import ONE, TEXT_WEIGHT, ends
from thawrec.models.thaw.neighbours import Sparse, nearest_sparse
from thawrec.models.thaw.ranker import Ranker, forward
from thawrec.models.thaw.request import Links, Live, Table
from thawrec.models.thaw.settings import ThawSettings
from thawrec.models.thaw.shortlist import shortlist
from thawrec.models.thaw.tower import Tower

if TYPE_CHECKING:
    import polars as pl


class _Scratch(threading.local):
    """A few numbers per item for each thread. The kernels clear what they touch, so a request never pays for all."""

    count = -1

    def sized(self, count: int) -> "_Scratch":
        if count > self.count:
            self.count = count + count // 8
            self.sums = np.zeros((self.count, 2), np.float32)
            self.slots, self.touched = np.zeros(self.count + 1, np.int32), np.empty(self.count + 1, np.int32)
        return self


class Thaw(Scorer):
    Settings = ThawSettings
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "fast": {"epochs": 0, "ranker_steps": 300},
        "best": {"epochs": 24, "neighbours": 128, "ranker_steps": 1500},
    }

    def __init__(self, items: Items, settings: ThawSettings, fitted: Arrays, added: Arrays) -> None:
        super().__init__(items, settings, fitted, added)
        self.ranker = Ranker(**under("ranker", fitted))
        self.tower = Tower(tower) if (tower := under("tower", fitted)) else None
        vectors = Rows(self.tower.vectors, under("vectors", added)) if self.tower else items.corpus.frozen
        anchors = Anchors(under("anchors", fitted), items.corpus.at_fit, vectors.base, items.domain, settings)
        self.graph = Graph(anchors, vectors, under("graph", fitted), under("graph", added))
        self._ordered, self._scratch = bool(fitted["ordered"][0]), _Scratch()

    @classmethod
    def fit(cls, dataset: Dataset, items: Items, settings: ThawSettings, options: FitOptions) -> "Thaw":
        from thawrec.models.thaw.trainer import fit_thaw

        return fit_thaw(dataset, items, settings, options)

    @cached_property
    def _links(self) -> tuple[Links, Links, Table, Table]:
        graph = self.graph
        vectors, summaries = (Table(rows.base, rows.tail, rows.slots) for rows in (graph.vectors, graph.summaries))
        return Links(graph.edges, graph.bounds), Links(graph.overlay.pool, graph.overlay.bounds), vectors, summaries

    def _live(self) -> Live:
        activity = self.items.activity
        clock = (activity.fade, activity.now, activity.half_life)
        return Live(self.items.domain, activity.likes, activity.trend, activity.born, *clock)

    def candidates(self, queries: Queries, eligible: Eligible, n: int) -> Array:
        scratch, order = self._scratch.sized(len(self.items)), self.items.activity.order
        return shortlist(*self._links[:3], self._live(), queries, eligible, order, n, scratch.sums, scratch.touched)

    def features(self, queries: Queries, items: Array) -> Array:
        slots = self._scratch.sized(len(self.items)).slots
        return describe(*self._links, self.graph.anchors.mask, self._ordered, self._live(), queries, items, slots)

    def score(self, queries: Queries, items: Array) -> Array:
        return forward(self.ranker, self.features(queries, items))

    def add_items(self, items: Array, texts: "pl.Series") -> None:
        if self.tower:
            # An anchor keeps the vector that its likes taught until the next fit.
            loose = items[(items >= len(self.tower.vectors)) | np.isin(items, self.graph.anchors.others)]
            self.graph.vectors.put(loose, self.tower.embed(self.items.corpus[loose]))
        self.graph.link(items, self.items.domain, self.items.corpus, None)
        self.__dict__.pop("_links", None)

    def added_arrays(self) -> Arrays:
        vectors = prefixed("vectors", self.graph.vectors.added()) if self.tower else {}
        return prefixed("graph", self.graph.added()) | vectors

    def together(self, item: int) -> tuple[Array, Array]:
        """For an item without likes, what goes with the anchors that its text is regressed on."""
        graph, anchors = self.graph, self.graph.anchors
        if item < len(anchors.mask) and anchors.mask[item]:
            sources, weights = np.array([item]), np.ones(1, np.float32)
        else:
            edges, _ = graph.overlay.take(np.array([item]))
            edges = edges[PEERS:][edges[PEERS:, TEXT_WEIGHT] > 0]
            sources, weights = ends(edges), (edges[:, TEXT_WEIGHT] / ONE).astype(np.float32)
        mix = Sparse(np.array([0, len(sources)]), sources.astype(np.int32), weights)
        (found,), (scores,) = nearest_sparse(mix, anchors.side.together, len(anchors.mask), TOGETHER + 1)
        kept = (found >= 0) & (found != item)
        return found[kept], scores[kept]
