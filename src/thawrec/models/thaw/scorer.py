"""The default model. docs/model.md explains it; trainer.py fits it."""

import threading
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from thawrec.arrays import Array, Arrays, grown, prefixed, under
from thawrec.config import FitOptions
from thawrec.data.dataset import Dataset
from thawrec.models.scorer import Eligible, Items, Queries, Query, Scorer
from thawrec.models.thaw import scoring
from thawrec.models.thaw.anchors import Anchors
from thawrec.models.thaw.companions import companions
from thawrec.models.thaw.graph import Graph
from thawrec.models.thaw.ranker import Ranker
from thawrec.models.thaw.settings import ThawSettings
from thawrec.models.thaw.shortlist import shortlist
from thawrec.models.thaw.tower import Tower

if TYPE_CHECKING:
    import polars as pl


class _Scratch(threading.local):
    """A number per item for each thread. The kernel clears what it touches, so a request never pays for all."""

    sums = np.zeros(0, np.float32)


class Thaw(Scorer):
    Settings = ThawSettings
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "fast": {"epochs": 0, "ranker_steps": 300},
        "best": {"rounds": 3, "ranker_steps": 1200},
    }

    def __init__(self, items: Items, settings: ThawSettings, fitted: Arrays, added: Arrays) -> None:
        super().__init__(items, settings, fitted, added)
        self.ranker = Ranker(**under("ranker", fitted))
        self.tower = (
            Tower(tower, tower["words"].shape[1] // settings.width) if (tower := under("tower", fitted)) else None
        )
        anchors = Anchors.of(under("anchors", fitted), items, settings)
        self.graph = Graph(anchors, under("graph", fitted), under("graph", added))
        self._weights, self._scratch = tuple(self.ranker), _Scratch()

    @classmethod
    def fit(cls, dataset: Dataset, items: Items, settings: ThawSettings, options: FitOptions) -> "Thaw":
        from thawrec.models.thaw.trainer import fit_thaw

        return fit_thaw(dataset, items, settings, options)

    @cached_property
    def _net(self) -> tuple:
        """The fields of a Net."""
        graph, pool = self.graph, self.graph.overlay.pool
        edges = (graph.numbers, graph.ends, graph.offsets, pool, pool.view(np.int32), graph.overlay.bounds)
        rows = [part for rows in (graph.vectors, graph.frozen, graph.summaries) for part in (rows.base, rows.tail)]
        return *edges, graph.vectors.slots, *rows, bool(self.fitted["ordered"][0])

    def _live(self) -> tuple:
        """The fields of a Live."""
        now = self.items.activity
        return self.items.domain, now.likes, now.trend, now.born, now.fade, now.now, now.half_life

    def candidates(self, queries: Queries, eligible: Eligible, n: int) -> Array:
        sums = self._scratch.sums = grown(self._scratch.sums, len(eligible.mask))
        return shortlist(self._net, self._live(), *queries[:3], eligible[:], self.items.activity.order, n, sums)

    def features(self, queries: Queries, items: Array) -> Array:
        return scoring.score(self._net, self._live(), self._weights, *queries[:3], items, True)[1]

    def score(self, queries: Queries, items: Array) -> Array:
        return scoring.score(self._net, self._live(), self._weights, *queries[:3], items, False)[0]

    def reasons(self, query: Query, items: Array) -> Array:
        return scoring.losses(self._net, self._live(), self._weights, query.items, query.weights, items)

    def together(self, item: int) -> tuple[Array, Array]:
        return companions(self._net, *self.graph.anchors.side.together, item)

    def add_items(self, items: Array, texts: "pl.Series") -> None:
        # An anchor keeps the edges and the vector that its likes taught until the next fit.
        if len(late := self.graph.loose(np.unique(items).astype(np.int32))):
            own = self.items.corpus[late]
            self.graph.link(late, self.tower.embed(own) if self.tower else own.frozen, self.items, None)
            self.__dict__.pop("_net", None)

    def added_arrays(self) -> Arrays:
        return prefixed("graph", self.graph.added())
