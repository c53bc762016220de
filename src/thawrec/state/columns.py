"""The item table: every column that the user gave, for filters, caps and partial updates."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np
import polars as pl

from thawrec.arrays import Array, grown
from thawrec.data.numbers import as_booleans
from thawrec.data.table import stack
from thawrec.data.tables import PUBLISHED, TEXT, VECTOR
from thawrec.errors import InputError, unknown
from thawrec.state.ids import MOST_CHUNKS

KEY = ["domain", "item"]
LISTED = "_listed"  # true for an item that came in an item table, null for one that only events named
_INTERNAL = {TEXT, PUBLISHED, VECTOR, LISTED}


def keys_of(table: pl.DataFrame) -> list[tuple[str, str]]:
    return list(zip(table["domain"].to_list(), table["item"].to_list(), strict=True))


def converted(values: pl.Series, dtype: pl.DataType, strict: bool = True) -> pl.Series:
    """`values` in another type, reading text as people write it. What doesn't fit is a PolarsError, or else null."""
    if values.dtype == dtype:
        return values
    if dtype == pl.Boolean:
        truths = as_booleans(values)
        if strict and truths.null_count() > values.null_count():
            raise pl.exceptions.InvalidOperationError("neither true nor false")
        return truths
    if isinstance(dtype, pl.List) and not values.dtype.is_nested():
        return pl.Series(values.name, [None if value is None else [value] for value in values]).cast(dtype)
    if values.dtype == pl.String and dtype in (pl.Date, pl.Datetime):
        return values.str.to_datetime(time_zone="UTC", strict=strict).cast(dtype)
    if dtype.is_temporal() and values.dtype.is_numeric():
        return pl.from_epoch(values).cast(dtype)
    return values.cast(dtype)


def _joinable(new: pl.Series, old: pl.Series) -> pl.Series:
    """`new` in the type of `old` where that loses nothing, so that a late "true" doesn't turn a column into text."""
    if old.null_count() < len(old):
        with suppress(pl.exceptions.PolarsError):
            same = converted(new, old.dtype)
            return new if new.dtype.is_numeric() and old.dtype.is_numeric() and (same != new).any() else same
    return new


class Columns:
    """The table of the fit or the last checkpoint, which is read on first use, and a tail of the rows that came since.

    An update appends the item's whole row to the tail again, so that nothing is copied.
    """

    def __init__(self, scan: Callable[[], pl.LazyFrame], count: int) -> None:
        self._scan, self._count, self._settled = scan, count, count
        self._slots = np.arange(count, dtype=np.uint32)

    @cached_property
    def _base(self) -> pl.DataFrame:
        return self._scan().collect().rechunk()

    @cached_property
    def _tail(self) -> pl.DataFrame:
        return self._scan().collect_schema().to_frame()

    @cached_property
    def _frame(self) -> pl.DataFrame:
        frame = stack([self._base, self._tail])
        self._base = frame.head(self._settled)  # in the tail's types, so that it is converted once
        return frame

    @property
    def schema(self) -> pl.Schema:
        return self._tail.schema

    @property
    def names(self) -> list[str]:
        return [name for name in self._tail.columns if name not in _INTERNAL]

    def rows(self, rows: Array | slice = slice(None)) -> pl.DataFrame:
        slots = self._slots[: self._count][rows]
        return self._frame[slots] if len(slots) else self._tail.clear()

    def column(self, name: str, rows: Array | slice = slice(None)) -> pl.Series:
        if name not in self.names:
            raise unknown("item column", name, self.names)
        return self._frame[name].gather(self._slots[: self._count][rows])

    def updated(self, given: pl.DataFrame, known: Array) -> pl.DataFrame:
        """Whole rows, one per item, for the items in `given`. Those among them at `known` keep what is null there."""
        types = self.schema
        if odd := [name for name, dtype in given.schema.items() if dtype not in (types.get(name, dtype), pl.Null)]:
            given = given.with_columns(_joinable(given[name], self._frame[name]) for name in odd)
        if len(known):
            given = stack([self.rows(known), given])
        if len(known) or (len(given) > 1 and given.select(KEY).is_duplicated().any()):
            return given.group_by(KEY).agg(pl.all().last(ignore_nulls=True))
        return given

    def extended(self, values: pl.DataFrame) -> pl.DataFrame:
        """What `put` takes. This is apart from it, so that a column of the wrong type changes nothing."""
        try:
            tail = stack([self._tail, values.drop(VECTOR, strict=False)])
        except pl.exceptions.PolarsError as error:
            raise InputError(f"The item columns don't go with those of the model: {error}") from None
        return tail.rechunk() if max(tail.n_chunks("all")) > MOST_CHUNKS else tail

    def put(self, rows: Array, extended: pl.DataFrame) -> None:
        """`rows`, which are known or come next in number, are now the last ones of `extended`."""
        self._count = max(self._count, int(rows.max(initial=-1)) + 1)
        self._slots = grown(self._slots, self._count)
        self._slots[rows] = self._settled + np.arange(len(extended) - len(rows), len(extended))
        self._tail = extended
        self.__dict__.pop("_frame", None)
        if len(extended) > self._count:
            self._base, self._tail = self.rows().rechunk(), extended.clear()
            self._settled, self._slots = self._count, np.arange(self._count, dtype=np.uint32)
            del self._frame
