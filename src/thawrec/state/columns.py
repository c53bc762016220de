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
from thawrec.state.ids import tidied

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
    if new.dtype != old.dtype and old.null_count() < len(old):
        with suppress(pl.exceptions.PolarsError):
            same = converted(new, old.dtype)
            return new if new.dtype.is_numeric() and old.dtype.is_numeric() and (same != new).any() else same
    return new


class Columns:
    """An update appends the item's whole row again, so that nothing is copied. `read` is called on first use."""

    def __init__(self, read: Callable[[], pl.DataFrame], count: int) -> None:
        self._read, self._count, self._settled = read, count, count
        self._slots = np.arange(count, dtype=np.uint32)

    @cached_property
    def _frame(self) -> pl.DataFrame:
        return self._read()

    @property
    def names(self) -> list[str]:
        return [name for name in self._frame.columns if name not in _INTERNAL]

    def rows(self, rows: Array | slice = slice(None)) -> pl.DataFrame:
        return self._frame[self._slots[: self._count][rows]]

    def column(self, name: str) -> pl.Series:
        if name not in self.names:
            raise unknown("item column", name, self.names)
        return self._frame[name].gather(self._slots[: self._count])

    def updated(self, given: pl.DataFrame, known: Array) -> pl.DataFrame:
        """Whole rows, one per item, for the items in `given`. Those among them at `known` keep what is null there."""
        frame = self._frame
        given = given.with_columns(_joinable(given[name], frame[name]) for name in given.columns if name in frame)
        if len(known):
            given = stack([self.rows(known), given])
        if len(known) or (len(given) > 1 and given.select(KEY).is_duplicated().any()):
            return given.group_by(KEY).agg(pl.all().last(ignore_nulls=True))
        return given

    def extended(self, values: pl.DataFrame) -> pl.DataFrame:
        """What `put` takes. This is apart from it, so that a column of the wrong type changes nothing."""
        try:
            frame = stack([self._frame, values.drop(VECTOR, strict=False)])
        except pl.exceptions.PolarsError as error:
            raise InputError(f"The item columns don't go with those of the model: {error}") from None
        return tidied(frame, self._settled)

    def put(self, rows: Array, extended: pl.DataFrame) -> None:
        """`rows`, which are known or come next in number, are now the last ones of `extended`."""
        self._count = max(self._count, int(rows.max(initial=-1)) + 1)
        self._slots = grown(self._slots, self._count)
        self._slots[rows] = np.arange(len(extended) - len(rows), len(extended))
        self._frame = extended
        if len(extended) > 2 * self._count:
            self._frame, self._slots = self.rows().rechunk(), np.arange(self._count, dtype=np.uint32)
            self._settled = self._count
