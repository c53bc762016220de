"""Fitting `thaw`: tower and graph on a hold-out, the ranker on what they make of it, then both again on everything."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from thawrec.arrays import Array, Arrays, prefixed
from thawrec.config import FitOptions
from thawrec.data.dataset import Dataset, Events
from thawrec.models.scorer import Items
from thawrec.models.thaw.anchors import Anchors, describe_anchors
from thawrec.models.thaw.assembly import link_fitted
from thawrec.models.thaw.holdout import MOST_ITEMS, Holdout, Lesson
from thawrec.models.thaw.ranker import Ranker
from thawrec.models.thaw.ranker_training import Lists, train_ranker
from thawrec.models.thaw.request import MOST_HISTORY
from thawrec.models.thaw.scorer import Thaw
from thawrec.models.thaw.settings import ThawSettings
from thawrec.models.thaw.tower import Tower
from thawrec.neighbours.index import build_indexes
from thawrec.parallel import blocks, map_threads, thread_count
from thawrec.text.blend import SHARES

SHORTLIST = 100
FEWEST_LIKES = 1000  # below this, a tower or a ranker would learn mostly noise
FEWEST_LISTS = 200


# Blocks of items already share the cores, and the ranker's products are too small to gain from more.
@threadpool_limits.wrap(limits=1, user_api="blas")
def fit_thaw(dataset: Dataset, items: Items, settings: ThawSettings, options: FitOptions) -> Thaw:
    fit, likes = _Fit(items, dataset.ordered, settings, options), dataset.likes
    epochs, everything = settings.epochs * (len(likes) >= FEWEST_LIKES), np.arange(len(items), dtype=np.int32)
    towers, lists, final, found = [], [], None, None
    learns = len(likes) >= FEWEST_LIKES and settings.ranker_steps
    if learns and not epochs and len(items) <= MOST_ITEMS:  # the same vectors have the same neighbours each time
        final = fit.anchors(likes, None)
        found = Anchors.of(final, items, settings).on(options.device).search_fitted(options.threads)
    for number in range(settings.rounds):
        seed, start = (options.seed + number * 2**16) % 2**32, None
        if learns:
            start, taught = fit.trial(Holdout(dataset, items.activity.half_life, seed), epochs, seed, found)
            lists += taught
        if epochs:  # a tower goes on from where the trial left it
            towers.append(fit.tower(likes, -(-epochs // 3) if start else epochs, start, seed))
    tower = Tower.joined(towers) if towers else None
    with ThreadPoolExecutor(1) as aside:  # the ranker's training uses one core, and the graph doesn't wait for it
        ranker = aside.submit(_ranker, lists, settings, options.seed)
        if thread_count(options.threads) == 1:
            ranker.result()
        fitted = fit.graph(final or fit.anchors(likes, tower), everything, found)
    if tower:
        fitted |= prefixed("tower", {name: tower.arrays[name] for name in ("words", "frozen")})
    return fit.scorer(fitted, ranker.result())


def _ranker(parts: list[Lists], settings: ThawSettings, seed: int) -> Ranker:
    if sum(len(part.gains) for part in parts) < FEWEST_LISTS:
        return Ranker.fixed()
    lists = Lists(*map(np.concatenate, zip(*parts, strict=True)))
    parts.clear()
    return train_ranker(lists, settings.ranker_steps, seed)


@dataclass
class _Fit:
    items: Items
    ordered: bool
    settings: ThawSettings
    options: FitOptions

    def trial(self, holdout: Holdout, epochs: int, seed: int, found: Array | None) -> tuple[Tower | None, list[Lists]]:
        """The tower of the likes that `holdout` keeps, and the lists from which the ranker learns."""
        kept = holdout.likes[holdout.kept]
        tower = self.tower(kept, epochs, None, seed) if epochs else None
        described = self.anchors(kept, tower)
        del kept
        scorer = self.scorer(self.graph(described, holdout.needed, found), Ranker.fixed())
        return tower, _lists(scorer, holdout, self.options.threads)

    def tower(self, likes: Events, epochs: int, start: Tower | None, seed: int) -> Tower:
        from thawrec.models.thaw.tower_training import train_tower

        corpus, settings = self.items.corpus, msgspec.structs.replace(self.settings, epochs=epochs)
        # An encoder that can't read the catalogue would only let the tower learn items by heart.
        return train_tower(
            likes, corpus.at_fit, settings, msgspec.structs.replace(self.options, seed=seed), start, corpus.trust
        )

    def anchors(self, likes: Events, tower: Tower | None) -> Arrays:
        vectors, word_share = None, self.items.corpus.word_share
        if tower:  # it has learnt from the words too, so they need less of their own share
            vectors, word_share = (tower.embed(self.items.corpus.at_fit), tower.vectors), (word_share + SHARES[0]) / 2
        return describe_anchors(likes.latest(MOST_HISTORY), self.items, vectors, word_share, self.options)

    def graph(self, described: Arrays, linked: Array, found: Array | None) -> Arrays:
        """The scorer's arrays but for tower and ranker, with edges for the `linked` items."""
        anchors, groups = Anchors.of(described, self.items, self.settings), np.full(len(self.items), -1)
        groups[linked[~anchors.mask[linked]]] = 0
        graph = link_fitted(anchors.on(self.options.device), linked, found, self.options.threads)
        graph |= prefixed("unliked", build_indexes(anchors.side.text, groups, 1, self.options))
        graph["paired"] = np.flatnonzero(groups == 0).astype(np.int32)
        return prefixed("anchors", described) | prefixed("graph", graph) | {"ordered": np.array([self.ordered])}

    def scorer(self, fitted: Arrays, ranker: Ranker) -> Thaw:
        paired = fitted.pop("graph.paired")
        scorer = Thaw(self.items, self.settings, fitted | prefixed("ranker", ranker._asdict()), {})
        scorer.graph.pair_fitted(paired, self.options.threads)
        return scorer


def _lists(scorer: Thaw, holdout: Holdout, threads: int | None) -> list[Lists]:
    """The shortlists of the hold-out that hold a right answer."""

    def answered(asked: tuple[Lesson, slice]) -> Lists:
        (queries, eligible, wanted, _), rows = asked[0], np.arange(asked[1].start, asked[1].stop)
        queries, eligible = queries.take(rows), eligible._replace(starts=eligible.starts[rows[0] : rows[-1] + 2])
        candidates = scorer.candidates(queries, eligible, SHORTLIST)
        gains = wanted[np.repeat(rows, SHORTLIST), np.maximum(candidates, 0).ravel()].reshape(candidates.shape)
        gains[candidates < 0] = -1
        useful = np.flatnonzero((gains > 0).any(axis=1) & (gains == 0).any(axis=1))
        return Lists(scorer.features(queries.take(useful), candidates[useful]), gains[useful])

    parts: list[Lists] = []
    for lesson in holdout.lessons():
        scorer.items = replace(scorer.items, activity=lesson.activity)
        lesson.activity.order  # noqa: B018 (sorted before the threads read it)
        parts += map_threads(answered, [(lesson, part) for part in blocks(lesson.queries.size, 512)], threads)
    return parts
