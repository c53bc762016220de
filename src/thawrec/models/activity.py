"""How popular and how old each item is, kept current as events and items arrive."""

from bisect import bisect_left
from itertools import pairwise

import numpy as np

from thawrec.arrays import Array, Arrays, grown
from thawrec.data.dataset import Dataset, Events, strength
from thawrec.data.tables import FOREVER, NEVER

HALF_LIVES = 2.0 ** -np.arange(-1, 13)  # the ones tried, as shares of the time that the log covers
_MOST_MOVED = 128  # items; after more, sorting again is quicker than moving each
_FADED = 64  # half-lives, after which a like adds nothing to a sum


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
        self._trace = np.float32(1e-6 if self.half_life else 0)
        self._sorted: tuple[Array, Array] | None = None  # the order, and by item what it was sorted by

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

    def _standing(self, items: Array | slice) -> Array:
        """Popularity without `fade`, so that the order holds while the clock runs."""
        return self.trend[items] + self.likes[items] * self._trace

    def popularity(self, items: Array) -> Array:
        """The trend, and where that has faded to nothing, a trace of all likes."""
        return self._standing(items) * np.float32(self.fade)

    @property
    def order(self) -> Array:
        """All items, from the most popular now."""
        if self._sorted is None:
            standing = self._standing(slice(len(self)))
            # Floats from zero up sort as their bits do, and plain numbers sort ten times faster than by a key.
            keys = -standing.view(np.int32).astype(np.int64) << 32 | np.arange(len(self))
            self._sorted = np.sort(keys).astype(np.int32), standing
        return self._sorted[0][: self._count]

    def _move(self, items: Array) -> None:
        """Shift `items` to their new places in the order."""
        if self._sorted is None or len(items) > _MOST_MOVED:
            self._sorted = None
            return
        order, standing = (array[: len(self)].data for array in self._sorted)

        def key(item: int) -> tuple[float, int]:
            return -standing[item], item

        for item, now in zip(items.tolist(), self._standing(items).tolist(), strict=True):
            old, new = bisect_left(order, key(item), key=key), bisect_left(order, (-now, item), key=key)
            if new > old:
                new -= 1
                order[old:new] = order[old + 1 : new + 1]
            else:
                order[new + 1 : old + 1] = order[new:old]
            order[new], standing[item] = item, now

    def put(self, items: Array, published: Array) -> None:
        """Take in items that are known or come next in number. `published` is FOREVER where it is not given."""
        known, self._count = len(self), max(len(self), int(items.max(initial=-1)) + 1)
        self.likes, self.trend, self.born = (grown(array, len(self)) for array in (self.likes, self.trend, self.born))
        self.born[known : len(self)] = self.now
        self.born[items[published != FOREVER]] = published[published != FOREVER]
        if self._sorted is not None:
            order, standing = (grown(array, len(self)) for array in self._sorted)
            order[known : len(self)] = np.arange(known, len(self))  # new items have no likes, so they come last
            self._sorted = order, standing

    def record(self, items: Array, strengths: Array, times: Array) -> None:
        """Count events. Negative strengths, with the same times, take them back."""
        np.add.at(self.likes, items, strengths)
        if self.half_life:
            self.advance(int(times.max(initial=NEVER)))
            strengths = (strengths * np.exp2((times - float(self._anchor)) / self.half_life)).astype(np.float32)
        np.add.at(self.trend, items, strengths)
        for sums in (self.likes, self.trend):
            sums[items] = np.maximum(sums[items], 0)  # rounding can leave less than nothing
        self._move(items)

    def advance(self, time: int) -> None:
        """Move the clock on to `time`, if that is later."""
        self.now = max(self.now, time)
        if self.half_life and (halvings := (self.now - self._anchor) // self.half_life):
            # By whole half-lives, which rounds nothing and doesn't depend on the steps that the clock took.
            self._anchor += halvings * self.half_life
            self.trend, self._sorted = self.trend * np.float32(2.0**-halvings), None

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
        trend, then = np.zeros(items), 0.0
        counted = np.searchsorted(time, time[cuts[0] - 1] - _FADED * half_life)
        for start, stop in pairwise(cuts):
            now, later = time[max(start - 1, 0)], slice(counted, start)
            trend *= np.exp2((then - now) / half_life)
            trend += np.bincount(item[later], np.exp2((time[later] - now) / half_life), items)
            counted, then = start, now
            # A third of the chance is spread evenly, for the items that nobody has liked lately.
            fit[trial] += np.log(2 * trend[item[start:stop]] / max(trend.sum(), 1) + 1 / items).sum()
    return int(min(half_lives[fit.argmax()], 2**62))
