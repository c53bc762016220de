"""How popular and how old each item is, kept current as events and items arrive."""

from itertools import pairwise

import numpy as np

from thawrec.arrays import Array, Arrays, grown
from thawrec.data.dataset import Dataset, Events, strength
from thawrec.data.tables import FOREVER, NEVER

HALF_LIVES = 2.0 ** -np.arange(-1, 13)  # the ones tried, as shares of the time that the log covers
_REBASE_AFTER = 40  # half-lives; float32 holds far more, which leaves room for the sums


class Activity:
    """Arrays are indexed by item and may be longer than `len`.

    `likes` sums the strength of all likes. `trend * fade` is the same sum with each like halved every `half_life`;
    without calendar times the two are equal. `born` is when an item was published, or else first seen. `now` is the
    latest time seen, never the computer's clock, so that scores depend on the model's state alone.
    """

    def __init__(self, arrays: Arrays) -> None:
        self.likes, self.trend, self.born = (arrays[name].copy() for name in ("likes", "trend", "born"))
        self.now, self._anchor, self.half_life = map(int, arrays["clock"])
        self._count = len(self.likes)
        self._order, self._sorted = np.arange(len(self), dtype=np.int32), False

    @classmethod
    def of(cls, dataset: Dataset, half_life: int | None = None) -> "Activity":
        events, likes, count = dataset.events, dataset.likes, len(dataset.items)
        born, now = np.zeros(count, np.int64), 0
        if dataset.calendar and len(events):
            now, first_seen = int(events.time.max()), np.full(count, FOREVER)
            np.minimum.at(first_seen, events.item, events.time)
            born = np.where(dataset.published == FOREVER, np.minimum(first_seen, now), dataset.published)
        if half_life is None:
            half_life = _best_half_life(likes, count) if dataset.calendar else 0
        zeros = np.zeros(count, np.float32)
        activity = cls({"likes": zeros, "trend": zeros, "born": born, "clock": np.array([now, now, half_life])})
        activity.record(likes.item, strength(likes.weight), likes.time)
        return activity

    def __len__(self) -> int:
        return self._count

    @property
    def fade(self) -> float:
        return 2.0 ** ((self._anchor - self.now) / self.half_life) if self.half_life else 1.0

    def popularity(self, items: Array) -> Array:
        """The trend, and where that has faded to nothing, a trace of all likes."""
        return self.trend[items] * np.float32(self.fade) + self.likes[items] * np.float32(1e-6 * bool(self.half_life))

    @property
    def order(self) -> Array:
        """All items, from the most popular now."""
        if not self._sorted:
            # Floats from zero up sort as their bits do, and plain numbers sort ten times faster than by a key.
            keys = -self.popularity(self._order).view(np.int32).astype(np.int64) << 32 | self._order
            self._order, self._sorted = np.sort(keys).astype(np.int32), True
        return self._order

    def put(self, items: Array, published: Array) -> None:
        """Take in items that are known or come next in number. `published` is FOREVER where it is not given."""
        known, self._count = len(self), max(len(self), int(items.max(initial=-1)) + 1)
        self.likes, self.trend, self.born = (grown(array, len(self)) for array in (self.likes, self.trend, self.born))
        self.born[known : len(self)] = self.now
        self.born[items[published != FOREVER]] = published[published != FOREVER]
        # New items have no likes, so they come last.
        self._order = np.concatenate([self._order, np.arange(known, len(self), dtype=np.int32)])

    def record(self, items: Array, strengths: Array, times: Array) -> None:
        """Count events. Negative strengths, with the same times, take them back."""
        np.add.at(self.likes, items, strengths)
        if self.half_life:
            self.advance(int(times.max(initial=NEVER)))
            strengths = (strengths * np.exp2((times - float(self._anchor)) / self.half_life)).astype(np.float32)
        np.add.at(self.trend, items, strengths)
        for sums in (self.likes, self.trend):
            sums[items] = np.maximum(sums[items], 0)  # rounding can leave less than nothing
        self._sorted = False

    def advance(self, time: int) -> None:
        """Move the clock on to `time`, if that is later."""
        self.now, self._sorted = max(self.now, time), self._sorted and time <= self.now
        if self.half_life and self.now - self._anchor > _REBASE_AFTER * self.half_life:
            self.trend, self._anchor = self.trend * np.float32(self.fade), self.now

    def arrays(self) -> Arrays:
        arrays = {name: getattr(self, name)[: len(self)] for name in ("likes", "trend", "born")}
        return arrays | {"clock": np.array([self.now, self._anchor, self.half_life], np.int64)}


def _best_half_life(likes: Events, items: int) -> int:
    """The half-life under which past likes best foretell the next fiftieth of them, at five late points of the log."""
    if not len(likes):
        return 0
    order = np.argsort(likes.time, kind="stable")
    item, time = likes.item[order], (likes.time[order] - likes.time.min()).astype(np.float64)
    half_lives = np.maximum(HALF_LIVES * time[-1], 1e9)
    fit = np.zeros(len(half_lives))
    cuts = (np.linspace(0.9, 1, 6) * len(item)).astype(int)
    for trial, half_life in enumerate(half_lives):
        for start, stop in pairwise(cuts):
            trend = np.bincount(item[:start], np.exp2((time[:start] - time[start - 1]) / half_life), items)
            # A third of the chance is spread evenly, for the items that nobody has liked lately.
            fit[trial] += np.log(2 * trend[item[start:stop]] / max(trend.sum(), 1) + 1 / items).sum()
    return int(min(half_lives[fit.argmax()], 2**62))
