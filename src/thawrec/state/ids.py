"""Ids by number."""

from functools import cached_property

import polars as pl

from thawrec.arrays import Array, grown

MOST_CHUNKS = 64  # polars appends without copying, but each piece slows look-ups a little
LONG = 2**16
IDS_PER_BISECTION = 16  # a dict takes in so many ids in the time of one bisection


class Ids:
    """A list of ids that only grows. Python strings are made on first use, so that a large model opens quickly."""

    def __init__(self, series: pl.Series) -> None:
        self.series, self._count, self._settled = series.rechunk(), len(series), len(series)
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
        series = pl.concat([self.series, ids], rechunk=False)
        if series.n_chunks() > MOST_CHUNKS:  # the first ids stay as they are, so that the cost doesn't depend on them
            series = pl.concat([series.head(self._settled), series.slice(self._settled).rechunk()], rechunk=False)
        self.series = series

    def erase(self, number: int) -> None:
        """Leave a gap, so that the others keep their numbers."""
        self.series = self.series.clone().scatter(number, None)
        if "names" in self.__dict__:
            self.names[number] = None
