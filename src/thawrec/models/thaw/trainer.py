"""Fitting `thaw`: tower and graph on hold-outs, the ranker on what they make of it, then both again on everything."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import compress

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from thawrec.arrays import Array, Arrays, prefixed
from thawrec.config import FitOptions
from thawrec.data.dataset import Dataset, Events
from thawrec.models.scorer import Items
from thawrec.models.thaw.anchors import Anchors, describe_anchors
from thawrec.models.thaw.assembly import link_fitted
from thawrec.models.thaw.circles import apart, find_circles
from thawrec.models.thaw.holdout import MOST_ITEMS, Holdout, Lesson
from thawrec.models.thaw.ranker import Ranker
from thawrec.models.thaw.ranker_training import Lists, train_ranker
from thawrec.models.thaw.request import MOST_HISTORY
from thawrec.models.thaw.scorer import Thaw
from thawrec.models.thaw.settings import ThawSettings
from thawrec.models.thaw.tower import Tower
from thawrec.neighbours.index import build_indexes
from thawrec.parallel import blocks, map_threads, thread_count
from thawrec.progress import note
from thawrec.text.blend import SHARES

SHORTLIST = 100
FEWEST_LIKES = 1000  # below this, a tower or a ranker would learn mostly noise
FEWEST_LISTS = 200


# Blocks of items already share the cores, and the ranker's products are too small to gain from more.
@threadpool_limits.wrap(limits=1, user_api="blas")
def fit_thaw(dataset: Dataset, items: Items, settings: ThawSettings, options: FitOptions) -> Thaw:
    circles = find_circles(dataset, items.corpus.at_fit)
    if circles.any():
        names = (", ".join(compress(dataset.domains, circles == circle)) for circle in range(circles.max() + 1))
        note(f"Taste in one of these tells nothing about the others, so each is learnt apart: {'; '.join(names)}.")
    dataset = apart(dataset, circles)
    fit, likes = _Fit(items, dataset.ordered, circles, settings, options), dataset.likes
    epochs, learns = (wanted * (len(likes) >= FEWEST_LIKES) for wanted in (settings.epochs, settings.ranker_steps))
    towers, final, found = [], None, None
    if learns and not epochs and len(items) <= MOST_ITEMS:  # the same vectors have the same neighbours each time
        final = fit.anchors(likes, None)
        found = Anchors.of(final, items, settings).on(options.device).search_fitted(options.threads)
    for number in range(settings.rounds):
        seed, start = (options.seed + number * 2**16) % 2**32, None
        if learns:
            start = fit.trial(Holdout(dataset, items.activity, seed), epochs, seed, found)
        if epochs:  # a tower goes on from where the trial left it
            towers.append(fit.tower(likes, -(-epochs // 3) if start else epochs, start, seed))
    tower = Tower.joined(towers) if towers else None
    with ThreadPoolExecutor(1) as aside:  # the ranker's training uses one core, and the graph doesn't wait for it
        rankers = aside.submit(fit.rankers, fit.lists)
        if thread_count(options.threads) == 1:
            rankers.result()
        everything = np.arange(len(items), dtype=np.int32)
        fitted, unliked = fit.graph(final or fit.anchors(likes, tower), everything, found)
    if tower:
        fitted |= prefixed("tower", {name: tower.arrays[name] for name in ("words", "frozen")})
    return fit.scorer(fitted | rankers.result(), unliked)


@dataclass
class _Fit:
    items: Items
    ordered: bool
    circles: Array
    settings: ThawSettings
    options: FitOptions
    lists: dict[int, list[Lists]] = field(default_factory=dict)  # by circle

    def trial(self, holdout: Holdout, epochs: int, seed: int, found: Array | None) -> Tower | None:
        """Fit on the likes that `holdout` keeps, and add what that makes of its lessons to `lists`."""
        kept = holdout.likes[holdout.kept]
        tower = self.tower(kept, epochs, None, seed) if epochs else None
        described = self.anchors(kept, tower)
        del kept
        fitted, unliked = self.graph(described, holdout.needed, found)
        scorer = self.scorer(fitted | self.rankers({}), unliked)
        scorer.settings = msgspec.structs.replace(self.settings, depth=1)
        for lesson in holdout.lessons():
            parts = self.lists.setdefault(int(self.circles[lesson.domain]), [])
            parts += _lists(scorer, lesson, self.options.threads)
        return tower

    def rankers(self, lists: dict[int, list[Lists]]) -> Arrays:
        """One for each circle. It uses up `lists`."""
        arrays: Arrays = {}
        steps, width = self.settings.ranker_steps, self.settings.ranker_width
        fleeting = self.items.activity.head_start > 0
        for circle in range(self.circles.max() + 1):
            parts = lists.pop(circle, [])
            enough = sum(len(part.gains) for part in parts) >= FEWEST_LISTS
            ranker = train_ranker(parts, steps, width, self.options.seed) if enough else Ranker.fixed(fleeting)
            arrays |= prefixed(f"ranker.{circle}", ranker._asdict())
        return arrays

    def tower(self, likes: Events, epochs: int, start: Tower | None, seed: int) -> Tower:
        from thawrec.models.thaw.tower_training import train_tower

        # Popular negatives push popular items apart, and those are most of what leads from one domain to another.
        popular = self.settings.popular_negatives * (self.circles.max() + 1 == len(self.circles))
        settings = msgspec.structs.replace(self.settings, epochs=epochs, popular_negatives=float(popular))
        corpus = self.items.corpus
        options = msgspec.structs.replace(self.options, seed=seed)
        # An encoder that can't read the catalogue would only let the tower learn items by heart.
        return train_tower(likes, corpus.at_fit, settings, options, start, corpus.trust, self.items.domain)

    def anchors(self, likes: Events, tower: Tower | None) -> Arrays:
        vectors, word_share = None, self.items.corpus.word_share
        if tower:  # it has learnt from the words too, so they need less of their own share
            vectors, word_share = (tower.embed(self.items.corpus.at_fit), tower.vectors), (word_share + SHARES[0]) / 2
        companions = self.settings.companions * min(len(self.circles), 2)  # other domains need room too
        return describe_anchors(likes.latest(MOST_HISTORY), self.items, vectors, word_share, companions, self.options)

    def graph(self, described: Arrays, linked: Array, found: Array | None) -> tuple[Arrays, Array]:
        """The scorer's arrays but for tower and ranker, with edges for the `linked` items; and those without likes."""
        anchors, groups = Anchors.of(described, self.items, self.settings), np.full(len(self.items), -1)
        groups[linked[~anchors.mask[linked]]] = 0
        graph = link_fitted(anchors.on(self.options.device), linked, found, self.options.threads)
        beside = any(index.approximate for index in anchors.by_text)
        graph |= prefixed("unliked", build_indexes(anchors.side.text, groups, 1, self.options, beside))
        fitted = prefixed("anchors", described) | prefixed("graph", graph)
        return fitted | {"ordered": np.array([self.ordered]), "circles": self.circles}, linked[groups[linked] == 0]

    def scorer(self, fitted: Arrays, unliked: Array) -> Thaw:
        scorer = Thaw(self.items, self.settings, fitted, {})
        scorer.graph.pair_fitted(unliked, self.options.threads)
        return scorer


def _lists(scorer: Thaw, lesson: Lesson, threads: int | None) -> Iterator[Lists]:
    """The shortlists of a lesson that hold a right answer."""

    def answered(part: slice) -> Lists:
        rows, starts = np.arange(part.start, part.stop), lesson.eligible.starts[part.start : part.stop + 1]
        queries = lesson.queries.take(rows)
        candidates = scorer.candidates(queries, lesson.eligible._replace(starts=starts), SHORTLIST)
        gains = lesson.wanted[np.repeat(rows, SHORTLIST), np.maximum(candidates, 0).ravel()].reshape(candidates.shape)
        gains[candidates < 0] = -1
        useful = np.flatnonzero((gains > 0).any(axis=1) & (gains == 0).any(axis=1))
        return Lists(scorer.features(queries.take(useful), candidates[useful]), gains[useful])

    scorer.items = replace(scorer.items, activity=lesson.activity)
    return map_threads(answered, blocks(lesson.queries.size, 512), threads)
