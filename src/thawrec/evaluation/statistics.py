"""Means over users, with bootstrap intervals. All models get the same resamples, so differences are paired."""

from typing import NamedTuple

import msgspec
import numpy as np

from thawrec.arrays import Array

RESAMPLES = 2000
LEAST_USERS = 10  # resamples of fewer show too little spread to call a winner
BUCKETS = 2000  # beyond this many users, whole buckets of them are resampled: the same spread at a fixed cost


class Estimate(msgspec.Struct, frozen=True):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


class Difference(Estimate, frozen=True):
    """One model's figure minus another's, on the same users."""

    relative: Estimate | None  # as a share of the other's figure, unless that may be zero
    users: int

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval is on that side of zero, and there are users enough to trust it."""
        return (self.low > 0) - (self.high < 0) if self.users >= LEAST_USERS else 0

    @property
    def verb(self) -> str:
        return ("is not clearly different from", "beats", "trails")[self.sign]

    @property
    def amount(self) -> str:
        return self._words("value")

    @property
    def interval(self) -> str:
        return f"{self._words('low')} to {self._words('high')}"

    @property
    def summary(self) -> str:
        return f"{self.amount} (95% interval {self.interval})"

    def _words(self, part: str) -> str:
        if self.relative is None:
            return f"{getattr(self, part):+.4f}"
        return f"{getattr(self.relative, part):+.{int(abs(self.relative.value) < 0.2)}%}"


def _estimate(value: float, resampled: Array) -> Estimate:
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return Estimate(value, float(low), float(high))


class Mean(NamedTuple):
    """A mean over users and seeds, and the same mean in each resample."""

    by_seed: Array
    resampled: Array
    users: int

    @property
    def value(self) -> float:
        return float(self.by_seed.mean())

    def estimate(self) -> Estimate:
        return _estimate(self.value, self.resampled)

    def minus(self, other: "Mean") -> Difference:
        gap, gaps = self.value - other.value, self.resampled - other.resampled
        relative = _estimate(gap / other.value, gaps / other.resampled) if np.nanmin(other.resampled) > 0 else None
        absolute = _estimate(gap, gaps)
        return Difference(gap, absolute.low, absolute.high, relative, self.users)


class Bootstrap:
    """Resamples users and, for a model that was fitted several times, seeds."""

    def __init__(self, owners: Array, seed: int) -> None:
        """`owners` has the number of each request's user."""
        self._owners, users = owners, int(owners.max()) + 1
        self._random = np.random.default_rng(seed)
        self._size = min(users, BUCKETS)
        self._buckets = self._random.permutation(users) % self._size
        draws = self._random.integers(self._size, size=(RESAMPLES, self._size))
        self._weights = np.stack([np.bincount(row, minlength=self._size) for row in draws]).astype(np.float32)

    def mean(self, runs: list[Array]) -> Mean | None:
        """`runs` has each seed's value for each request, NaN where there is none. Each user counts once."""
        present = ~np.isnan(runs[0])
        if not present.any():
            return None
        owners = self._owners[present]
        counts = np.bincount(owners)
        shares = 1 / counts[owners]
        columns = [shares, *(shares * values[present] for values in runs)]
        sums = np.stack([np.bincount(self._buckets[owners], column, self._size) for column in columns], axis=1)
        drawn = self._weights @ sums.astype(np.float32)
        means = drawn[:, 1:] / np.where(drawn[:, :1] > 0, drawn[:, :1], np.nan)
        seeds = self._random.integers(len(runs), size=means.shape)
        resampled = np.take_along_axis(means, seeds, 1).mean(axis=1)
        return Mean(sums[:, 1:].sum(axis=0) / sums[:, 0].sum(), resampled, int(np.count_nonzero(counts)))
