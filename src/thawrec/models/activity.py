"""How popular and how old each item is, kept current as events and items arrive."""

from bisect import bisect_left

import numpy as np

from thawrec.arrays import Array, Arrays, grown
from thawrec.data.dataset import Dataset, strength
from thawrec.data.tables import DAY, FOREVER, NEVER
from thawrec.models.pace import Pace, best_pace

_MOST_MOVED = 128  # items; after more, sorting again is quicker than moving each
_BY_ITEM = ("likes", "trend", "born", "dated")


class Activity:
    """Arrays are indexed by item and may be longer than `len`.

    `likes` sums the strength of all likes. `trend * fade` is the same sum with each like halved every `half_life`;
    without calendar times the two are equal. `born` is when an item was published, or else first seen. `now` is the
    latest time seen, never the computer's clock, so that scores depend on the model's state alone.

    An item with a publication date, or listed after the fit, is `dated`: its birth counts as `head_start` likes.
    """

    def __init__(self, arrays: Arrays) -> None:
        self.likes, self.trend, self.born, self.dated = (arrays[name].copy() for name in _BY_ITEM)
        self.now, self._anchor, self.half_life = map(int, arrays["clock"])
        self.head_start, self._count = float(arrays["head_start"][0]), len(self.likes)
        self._trace = np.float32(1e-6 if self.half_life else 0)
        self._sorted: tuple[Array, Array] | None = None  # the order, and by item what it was sorted by

    @classmethod
    def of(cls, dataset: Dataset, pace: Pace | None = None) -> "Activity":
        events, likes, count = dataset.events, dataset.likes, len(dataset.items)
        born, dated, now = np.zeros(count, np.int64), dataset.published != FOREVER, 0
        if dataset.first_seen is not None and len(events):
            now, seen = int(events.time.max()), np.bincount(events.item, minlength=count) > 0
            born = np.where(dated, dataset.published, np.where(seen, dataset.first_seen, now))
        zeros, (half_life, head_start) = np.zeros(count, np.float32), pace or best_pace(dataset)
        clock, start = np.array([now, now, half_life]), np.array([head_start], float)
        activity = cls(
            {"likes": zeros, "trend": zeros, "born": born, "dated": dated, "clock": clock, "head_start": start}
        )
        activity.record(likes.item, strength(likes.weight), likes.time)
        return activity

    def __len__(self) -> int:
        return self._count

    @property
    def pace(self) -> Pace:
        return Pace(self.half_life, self.head_start)

    @property
    def fade(self) -> float:
        return 2.0 ** ((self._anchor - self.now) / self.half_life) if self.half_life else 1.0

    def _standing(self, items: Array | slice) -> Array:
        """Popularity without `fade`, so that the order holds while the clock runs."""
        standing = self.trend[items] + self.likes[items] * self._trace
        if self.head_start:
            # `now` is within a half-life of the anchor. A date up to a day beyond that may be a local time.
            ahead = self.born[items] - float(self._anchor)
            counts = self.dated[items] & (ahead < self.half_life + DAY)
            standing += (self.head_start * np.exp2(np.minimum(ahead / self.half_life, 1)) * counts).astype(np.float32)
        return standing

    def popularity(self, items: Array) -> Array:
        """The trend and head start, and where they have faded to nothing, a trace of all likes."""
        return self._standing(items) * np.float32(self.fade)

    @property
    def order(self) -> Array:
        """All items, from the most popular now."""
        return self._ranking()[0][: self._count]

    @property
    def pull(self) -> Array:
        """`trend` with the head start."""
        return self._ranking()[1] if self.head_start else self.trend

    def _ranking(self) -> tuple[Array, Array]:
        if self._sorted is None:
            standing = self._standing(slice(len(self)))
            # Floats from zero up sort as their bits do, and plain numbers sort ten times faster than by a key.
            keys = -standing.view(np.int32).astype(np.int64) << 32 | np.arange(len(self))
            self._sorted = np.sort(keys).astype(np.int32), standing
        return self._sorted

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

    def put(self, items: Array, published: Array, dated: Array | bool = True) -> None:
        """Take in items that are known or come next in number. `published` is FOREVER where it is not given."""
        known, self._count = len(self), max(len(self), int(items.max(initial=-1)) + 1)
        self.likes, self.trend, self.born, self.dated = (grown(getattr(self, name), len(self)) for name in _BY_ITEM)
        self.born[known : len(self)] = self.now
        # An update repeats the date that the item has. Moving it for that could cost a whole sort.
        given = (published != FOREVER) & ((published != self.born[items]) | (dated & ~self.dated[items]))
        self.born[items[given]] = published[given]
        self.dated[items[given & dated]] = True
        if self._sorted is not None:
            order, standing = (grown(array, len(self)) for array in self._sorted)
            order[known : len(self)] = np.arange(known, len(self))  # new items have no likes, so they come last
            self._sorted = order, standing
        if self.head_start:
            self._move(items[given])

    def redate(self, born: Array) -> None:
        """Give every item another time of birth."""
        self.born[: len(self)], self._sorted = born, None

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
        arrays = {name: getattr(self, name)[: len(self)] for name in _BY_ITEM}
        arrays["head_start"] = np.array([self.head_start])
        return arrays | {"clock": np.array([self.now, self._anchor, self.half_life], np.int64)}
