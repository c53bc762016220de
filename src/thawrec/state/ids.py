"""Ids by number."""

from functools import cached_property

import polars as pl

from thawrec.arrays import Array, grown
from thawrec.state.lookup import Lookup

MOST_CHUNKS = 64  # polars appends without copying, but each piece slows look-ups a little


class Ids:
    """A list of ids that only grows. Python strings are made on first use, so that a large model opens quickly."""

    def __init__(self, series: pl.Series) -> None:
        self.series, self._count, self._settled = series.rechunk(), len(series), len(series)

    def __len__(self) -> int:
        return self._count

    @cached_property
    def names(self) -> Array:
        """An object array, which may be longer than `len`."""
        return self.series.to_numpy(writable=True)

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.series)

    def extend(self, ids: pl.Series) -> None:
        known, self._count = len(self), len(self) + len(ids)
        if "names" in self.__dict__:
            self.names = grown(self.names, len(self))
            self.names[known : len(self)] = ids.to_list()
        if "lookup" in self.__dict__:
            self.lookup.extend(ids)
        series = pl.concat([self.series, ids], rechunk=False)
        if series.n_chunks() > MOST_CHUNKS:  # the first ids stay as they are, so that the cost doesn't depend on them
            series = pl.concat([series.head(self._settled), series.slice(self._settled).rechunk()], rechunk=False)
        self.series = series

    def erase(self, number: int) -> None:
        """Leave a gap, so that the others keep their numbers."""
        self.series = self.series.clone().scatter(number, None)
        if "names" in self.__dict__:
            self.names[number] = None
        if "lookup" in self.__dict__:
            self.lookup.erase(number)
