"""The default model. docs/model.md explains it; trainer.py fits it."""

import threading
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from thawrec.arrays import Array, Arrays, grown, prefixed, under
from thawrec.config import FitOptions
from thawrec.data.dataset import Dataset
from thawrec.models.scorer import Eligible, Items, Queries, Query, Scorer
from thawrec.models.thaw.anchors import Anchors
from thawrec.models.thaw.circles import weights_within
from thawrec.models.thaw.companions import companions
from thawrec.models.thaw.graph import Graph
from thawrec.models.thaw.losses import losses
from thawrec.models.thaw.ranker import Ranker
from thawrec.models.thaw.scoring import score
from thawrec.models.thaw.settings import ThawSettings
from thawrec.models.thaw.shortlist import refill, shortlist
from thawrec.models.thaw.tower import Tower

if TYPE_CHECKING:
    import polars as pl

FILL_FROM, FILL_BESIDE_INDEX = 4096, 256  # popular items among which a short list looks for the most alike
INDEX_SHARE = 16  # under a filter that leaves less than one item in so many, an index finds too few


class _Scratch(threading.local):
    """A number per item for each thread. The kernel clears what it touches, so a request never pays for all."""

    sums = np.zeros(0, np.float32)


class Thaw(Scorer):
    Settings = ThawSettings
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "fast": {"epochs": 0, "ranker_steps": 600, "ranker_width": 32},
        "best": {
            "encoder": "mpnet",
            "rounds": 5,
            "epochs": 16,
            "ranker_steps": 3000,
            "ranker_width": 128,
            "depth": 6,
            "popular_negatives": 0.25,
        },
    }

    def __init__(self, items: Items, settings: ThawSettings, fitted: Arrays, added: Arrays) -> None:
        super().__init__(items, settings, fitted, added)
        self.rankers = [Ranker(**under(f"ranker.{circle}", fitted)) for circle in range(fitted["circles"].max() + 1)]
        self.tower = Tower(tower, settings.rounds) if (tower := under("tower", fitted)) else None
        anchors = Anchors.of(under("anchors", fitted), items, settings)
        self.graph = Graph(anchors, under("graph", fitted), under("graph", added))
        self._weights, self._scratch = list(map(tuple, self.rankers)), _Scratch()

    @classmethod
    def fit(cls, dataset: Dataset, items: Items, settings: ThawSettings, options: FitOptions) -> "Thaw":
        from thawrec.models.thaw.trainer import fit_thaw

        return fit_thaw(dataset, items, settings, options)

    @cached_property
    def _net(self) -> tuple:
        """The fields of a Net."""
        graph, pool = self.graph, self.graph.overlay.pool
        edges = (graph.numbers, graph.ends, graph.offsets, pool, pool.view(np.int32), graph.overlay.bounds)
        rows = [part for rows in (graph.vectors, graph.summaries) for part in (rows.base, rows.tail)]
        return *edges, graph.vectors.slots, *rows, bool(self.fitted["ordered"][0])

    def _live(self) -> tuple:
        """The fields of a Live."""
        now = self.items.activity
        return self.items.domain, now.likes, now.pull, now.born, now.fade, now.now, now.half_life

    def candidates(self, queries: Queries, eligible: Eligible, n: int) -> Array:
        sums = self._scratch.sums = grown(self._scratch.sums, len(eligible.mask))
        n *= self.settings.depth
        indexed = self.graph.approximate and eligible.size * INDEX_SHARE >= len(eligible.mask)
        added = len(self.items) - len(self.graph.vectors.base)  # no index has these
        fill_from = FILL_BESIDE_INDEX if indexed and added * INDEX_SHARE <= eligible.size else FILL_FROM
        given = (self._net, self._live(), *queries[:3], eligible[:], self.items.activity.order, n, fill_from, sums)
        chosen, short = shortlist(*given)
        if short and indexed:
            refill(self._net, eligible[:], sums, chosen, *short, self.graph.near(short[0], n, eligible.mask))
        return chosen

    def features(self, queries: Queries, items: Array) -> Array:
        """For queries whose histories lie in one circle with their items."""
        return score(self._net, self._live(), self._weights[0], *queries[:3], items, True)[1]

    def score(self, queries: Queries, items: Array) -> Array:
        if len(self._weights) == 1:
            return score(self._net, self._live(), self._weights[0], *queries[:3], items, False)[0]
        scores, (starts, liked, weights, _, _) = np.zeros(items.shape, np.float32), queries.take(np.arange(len(items)))
        for own, ranker, within in self._by_circle(items, starts, liked, weights):
            scores[own] = score(self._net, self._live(), ranker, starts, liked, within, items, False)[0][own]
        return scores

    def reasons(self, query: Query, items: Array) -> Array:
        if len(self._weights) == 1:
            return losses(self._net, self._live(), self._weights[0], query.items, query.weights, items)
        found, starts = np.zeros((len(items), len(query.items)), np.float32), np.array([0, len(query.items)])
        for own, ranker, within in self._by_circle(items, starts, query.items, query.weights):
            found[own] = losses(self._net, self._live(), ranker, query.items, within, items[own])
        return found

    def _by_circle(self, items: Array, starts: Array, liked: Array, weights: Array) -> Iterator[tuple]:
        """For each circle among `items`: which they are, its ranker, and the weights of the history for it."""
        of_items, of_liked = (self.fitted["circles"][self.items.domain[some]] for some in (items, liked))
        for circle, ranker in enumerate(self._weights):
            if (own := (of_items == circle) & (items >= 0)).any():
                yield own, ranker, weights_within(of_liked == circle, starts, weights)

    def together(self, item: int) -> tuple[Array, Array]:
        return companions(self._net, *self.graph.anchors.side.together, item)

    def add_items(self, items: Array, texts: "pl.Series") -> None:
        # An anchor keeps the edges and the vector that its likes taught until the next fit.
        if len(late := self.graph.loose(np.unique(items).astype(np.int32))):
            own = self.items.corpus[late]
            self.graph.link(late, self.tower.embed(own) if self.tower else own.frozen, self.items)
            self.__dict__.pop("_net", None)

    def added_arrays(self) -> Arrays:
        return prefixed("graph", self.graph.added())
