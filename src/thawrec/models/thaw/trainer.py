"""Fitting `thaw`: tower and graph on a hold-out, the ranker on what they make of it, then both again on everything."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from thawrec.arrays import prefixed
from thawrec.config import FitOptions
from thawrec.data.dataset import Dataset, Events
from thawrec.models.scorer import Items
from thawrec.models.thaw.anchors import Anchors
from thawrec.models.thaw.features import FEATURE_COUNT
from thawrec.models.thaw.graph import link_anchors
from thawrec.models.thaw.holdout import Holdout
from thawrec.models.thaw.ranker import Ranker
from thawrec.models.thaw.ranker_training import Lists, train_ranker
from thawrec.models.thaw.request import MOST_HISTORY
from thawrec.models.thaw.scorer import Thaw
from thawrec.models.thaw.settings import ThawSettings
from thawrec.models.thaw.tower import Tower
from thawrec.text.blend import SHARES

SHORTLIST = 100
FEWEST_LIKES = 1000  # below this, a tower or a ranker would learn mostly noise
FEWEST_LISTS = 200


# Blocks of items already share the cores, and the ranker's products are too small to gain from more.
@threadpool_limits.wrap(limits=1, user_api="blas")
def fit_thaw(dataset: Dataset, items: Items, settings: ThawSettings, options: FitOptions) -> Thaw:
    fit, likes = _Fit(items, dataset.ordered, settings, options), dataset.likes
    ranker, tower, epochs = Ranker.fixed(), None, settings.epochs * (len(likes) >= FEWEST_LIKES)
    if len(likes) >= FEWEST_LIKES and settings.ranker_steps:
        holdout = Holdout(dataset, items.activity.half_life, options.seed)
        kept = likes[holdout.kept]
        tower = fit.tower(kept, epochs, None)
        lists = _lists(fit.scorer(kept, tower, ranker), holdout)
        if len(lists.gains) >= FEWEST_LISTS:
            ranker = train_ranker(lists, settings.ranker_steps, options.seed)
        del lists
        epochs = -(-epochs // 3)  # the tower goes on from where it is
    return fit.scorer(likes, fit.tower(likes, epochs, tower), ranker)


@dataclass
class _Fit:
    items: Items
    ordered: bool
    settings: ThawSettings
    options: FitOptions

    def tower(self, likes: Events, epochs: int, start: Tower | None) -> Tower | None:
        if not epochs:
            return None
        from thawrec.models.thaw.tower_training import train_tower

        corpus, settings = self.items.corpus, msgspec.structs.replace(self.settings, epochs=epochs)
        # An encoder that can't read the catalogue would only let the tower learn items by heart.
        return train_tower(likes, corpus.at_fit, settings, self.options, start, corpus.trust)

    def scorer(self, likes: Events, tower: Tower | None, ranker: Ranker) -> Thaw:
        items, texts, threads = self.items, self.items.corpus.at_fit, self.options.threads
        text, word_share = None, items.corpus.word_share
        if tower:  # it has learnt from the words too, so they need less of their own share
            text, word_share = tower.embed(texts), (word_share + SHARES[0]) / 2
        described = Anchors.describe(likes.latest(MOST_HISTORY), texts, text, word_share, threads)
        anchors = Anchors(described, texts, tower.vectors if tower else texts.frozen, items.domain, self.settings)
        fitted = prefixed("anchors", described) | prefixed("graph", link_anchors(anchors, threads))
        fitted |= prefixed("ranker", ranker._asdict()) | {"ordered": np.array([self.ordered])}
        if tower:
            fitted |= prefixed("tower", {name: tower.arrays[name] for name in ("words", "frozen", "vectors")})
        scorer = Thaw(items, self.settings, fitted, {})
        scorer.graph.link(scorer.graph.unanchored(), items.domain, items.corpus, threads)
        return scorer


def _lists(scorer: Thaw, holdout: Holdout) -> Lists:
    """The shortlists of the hold-out that hold a right answer."""
    parts = [Lists(np.empty((0, SHORTLIST, FEATURE_COUNT), np.float32), np.empty((0, SHORTLIST), np.float32))]
    for queries, eligible, wanted, activity in holdout.lessons():
        scorer.items = replace(scorer.items, activity=activity)
        candidates = scorer.candidates(queries, eligible, SHORTLIST)
        rows = np.repeat(np.arange(queries.size), SHORTLIST)
        gains = np.where(candidates < 0, -1, wanted[rows, np.maximum(candidates, 0).ravel()].reshape(candidates.shape))
        useful = np.flatnonzero((gains > 0).any(axis=1) & (gains == 0).any(axis=1))
        parts.append(Lists(scorer.features(queries.take(useful), candidates[useful]), gains[useful]))
    return Lists(*map(np.concatenate, zip(*parts, strict=True)))
