"""Fitting `thaw`: tower and graph on a hold-out, the ranker on what they make of it, then both again on everything."""

from dataclasses import replace

import msgspec
import numpy as np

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
from thawrec.models.thaw.scorer import Thaw
from thawrec.models.thaw.settings import ThawSettings
from thawrec.models.thaw.tower import Tower
from thawrec.models.thaw.tower_training import latest, train_tower

SHORTLIST = 100
FEWEST_LIKES = 1000  # below this, a tower or a ranker would learn mostly noise
FEWEST_LISTS = 200
WORD_SHARE = 0.3  # of the text kernel, beside the tower


def fit_thaw(dataset: Dataset, items: Items, settings: ThawSettings, options: FitOptions) -> Thaw:
    likes, texts = dataset.likes, items.corpus.at_fit
    learns = len(likes) >= FEWEST_LIKES
    ranker, tower = Ranker.fixed(), None
    # An encoder that can't read the catalogue would only let the tower learn items by heart.
    trust = items.corpus.trust if learns and settings.epochs else 1.0
    if learns and settings.ranker_steps:
        holdout = Holdout(dataset, items.activity.half_life, options.seed)
        kept = likes[holdout.kept]
        tower = train_tower(kept, texts, settings, options, None, trust) if settings.epochs else None
        lists = _lists(_assemble(kept, dataset.ordered, items, tower, ranker, settings, options), holdout)
        if len(lists.gains) >= FEWEST_LISTS:
            ranker = train_ranker(lists, settings.ranker_steps, options)
        del lists
    if learns and settings.epochs:
        epochs = -(-settings.epochs // 3) if tower else settings.epochs
        tower = train_tower(likes, texts, msgspec.structs.replace(settings, epochs=epochs), options, tower, trust)
    return _assemble(likes, dataset.ordered, items, tower, ranker, settings, options)


def _assemble(
    likes: Events,
    ordered: bool,
    items: Items,
    tower: Tower | None,
    ranker: Ranker,
    settings: ThawSettings,
    options: FitOptions,
) -> Thaw:
    texts, threads = items.corpus.at_fit, options.threads
    text, word_share = (tower.embed(texts), WORD_SHARE) if tower else (None, items.corpus.word_share)
    described = Anchors.describe(latest(likes), texts, text, word_share, threads)
    anchors = Anchors(described, texts, tower.vectors if tower else texts.frozen, items.domain, settings)
    fitted = prefixed("anchors", described) | prefixed("graph", link_anchors(anchors, threads))
    fitted |= prefixed("ranker", ranker._asdict()) | {"ordered": np.array([ordered])}
    if tower:
        fitted |= prefixed("tower", {name: tower.arrays[name] for name in ("words", "frozen", "vectors")})
    scorer = Thaw(items, settings, fitted, {})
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
