"""Ids by number."""

from functools import cached_property
from typing import TypeVar

import polars as pl

from thawrec.arrays import Array, grown

Chunked = TypeVar("Chunked", pl.Series, pl.DataFrame)
MOST_CHUNKS = 64  # polars appends without copying, but each piece slows look-ups a little
LONG = 2**16
IDS_PER_BISECTION = 16  # a dict takes in so many ids in the time of one bisection


def tidied(whole: Chunked, settled: int) -> Chunked:
    """`whole` in few pieces. Its first `settled` rows are left alone, so that the cost doesn't depend on them."""
    chunks = whole.n_chunks() if isinstance(whole, pl.Series) else max(whole.n_chunks("all"))
    if chunks <= MOST_CHUNKS:
        return whole
    return pl.concat([whole.head(settled).rechunk(), whole.slice(settled).rechunk()], rechunk=False)


class Ids:
    """A list of ids that only grows. Python strings are made on first use, so that a large model opens quickly."""

    def __init__(self, series: pl.Series) -> None:
        self.series, self._count, self._settled = series, len(series), len(series)
        self._bisections = len(series) // IDS_PER_BISECTION if len(series) >= LONG else -1

    def __len__(self) -> int:
        return self._count

    @cached_property
    def names(self) -> Array:
        """An object array, which may be longer than `len`."""
        return self.series.to_numpy(writable=True)

    def may_bisect(self, lookups: int) -> bool:
        """Whether to bisect for so many ids. A long list gets its dict only once bisecting has cost as much."""
        self._bisections -= lookups
        return self._bisections >= 0

    def extend(self, ids: pl.Series) -> None:
        known, self._count = len(self), len(self) + len(ids)
        if "names" in self.__dict__:
            self.names = grown(self.names, len(self))
            self.names[known : len(self)] = ids.to_list()
        self.series = tidied(pl.concat([self.series, ids], rechunk=False), self._settled)

    def erase(self, number: int) -> None:
        """Leave a gap, so that the others keep their numbers."""
        self.series = self.series.clone().scatter(number, None)
        if "names" in self.__dict__:
            self.names[number] = None
