"""How fast popularity fades on a log, and what being newly published is worth there."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from thawrec.data.dataset import Dataset
from thawrec.data.tables import FOREVER

HALF_LIVES = 2.0 ** -np.arange(-1, 13)  # the ones tried, as shares of the time that the log covers
HEAD_STARTS = np.array([0, *2.0 ** np.arange(-5, 8)])
EVIDENCE = 10  # the log-likelihood that a head start must add, so that chance doesn't give a small log one
_FADED = 64  # half-lives, after which a like adds nothing to a sum


class Pace(NamedTuple):
    half_life: int = 0  # 0 without calendar times
    head_start: float = 0  # the likes that an item's publication counts as


def best_pace(dataset: Dataset) -> Pace:
    """The one under which the past best foretells the next fiftieth of the likes, at five late points of the log."""
    likes, items = dataset.likes, len(dataset.items)
    if not (dataset.calendar and len(likes)):
        return Pace()
    order, dated = np.argsort(likes.time, kind="stable"), np.flatnonzero(dataset.published != FOREVER)
    item, time = likes.item[order], (likes.time[order] - likes.time.min()).astype(np.float64)
    born, young = dataset.published[dated] - float(likes.time.min()), np.zeros(items)
    half_lives, head_starts = np.maximum(HALF_LIVES * time[-1], 1e9), HEAD_STARTS[: None if len(dated) else 1, None]
    fit = np.zeros((len(half_lives), len(head_starts)))
    fit[:, 0] = EVIDENCE
    cuts = (np.linspace(0.9, 1, 6) * len(item)).astype(int)
    for trial, half_life in enumerate(half_lives):
        trend, then = np.zeros(items), 0.0
        counted = np.searchsorted(time, time[cuts[0] - 1] - _FADED * half_life)
        for start, stop in pairwise(cuts):
            now, later, coming = time[max(start - 1, 0)], slice(counted, start), item[start:stop]
            trend *= np.exp2((then - now) / half_life)
            trend += np.bincount(item[later], np.exp2((time[later] - now) / half_life), items)
            young[dated] = np.exp2(np.minimum(born - now, 0) / half_life) * (born <= time[max(stop - 1, 0)])
            counted, then = start, now
            totals = np.maximum(trend.sum() + head_starts * young.sum(), 1)
            # A third of the chance is spread evenly, for the items that nobody has liked lately.
            fit[trial] += np.log(2 * (trend[coming] + head_starts * young[coming]) / totals + 1 / items).sum(axis=1)
    best, head = np.unravel_index(fit.argmax(), fit.shape)
    return Pace(int(min(half_lives[best], 2**62)), float(HEAD_STARTS[head]))
