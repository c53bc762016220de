"""Times and durations as nanoseconds. A time without a zone is taken as UTC."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from thawrec.data.dates import Times, from_dates, nanoseconds, separated
from thawrec.data.numbers import unread
from thawrec.data.options import DataOptions, DateOrder, TimeUnit, in_domain
from thawrec.data.table import Table, as_text, lone
from thawrec.data.tables import DAY, FOREVER, SECOND
from thawrec.errors import InputError

_UNITS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EARLIEST_EPOCH = 10**8  # 1973, in seconds; smaller numbers are positions
SHEET_DAYS, _SHEET_1970 = (30_000, 60_000), 25_569  # spreadsheets count days from 1900; these are 1982 to 2064


_DURATION = re.compile(r"(\d+\.?\d*|\.\d+)\s*([a-z]+)\s*", re.I)
_SECONDS = {
    name: seconds
    for names, seconds in {
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86400,
        "w week weeks": 7 * 86400,
        "mo month months": 30 * 86400,
        "y year years": 365 * 86400,
    }.items()
    for name in names.split()
}


def as_duration(value: str | timedelta) -> int:
    if isinstance(value, timedelta) and value >= timedelta(0):
        return min(value // timedelta(microseconds=1) * 1000, FOREVER // 2)
    text = value.strip() if isinstance(value, str) and len(value) < 100 else ""
    terms = _DURATION.findall(text)
    if not terms or _DURATION.sub("", text) or any(unit.lower() not in _SECONDS for _, unit in terms):
        raise InputError(f"{str(value)[:100]!r} is not a duration. Write it like 90s, 30m, 48h, 7d or 2w.")
    return min(round(sum(float(number) * _SECONDS[unit.lower()] for number, unit in terms) * SECOND), FOREVER // 2)


def as_time(value: Any, options: DataOptions, calendar: bool, domain: str | None = None, name: str = "time") -> int:
    """One time, by the rules of `as_times`. The forms that programs send skip the cost of a column."""
    unit: Any = in_domain(options.time_unit, domain)
    if isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d([T ][\d:]+(\.\d{1,6})?(Z|[+-][\d:]+)?)?", value):
        with suppress(ValueError):
            value = datetime.fromisoformat(value)
    if isinstance(value, datetime) and 1678 < value.year < 2262:
        since = value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH
        return since // timedelta(microseconds=1) * 1000 + getattr(value, "nanosecond", 0)
    if isinstance(value, np.generic):
        value = str(value) if isinstance(value, np.datetime64) else value.item()
    if type(value) in (int, float) and not 2 * 10**9 <= value < 21 * 10**8:  # 2024030512
        for scale in [_UNITS.get(unit, 0)] if unit else _UNITS.values():
            if 10**18 <= value * scale < 9 * 10**18:
                return int(Decimal(str(value)) * scale)
        if type(value) is int and 0 <= value < 10**7 and not calendar and unit in (None, "position"):
            return value
    if isinstance(value, bool) or not isinstance(value, str | int | float | date):
        raise InputError(f"{str(value)[:100]!r} is not a time.")
    column, table = lone(str(value), name)
    times, _ = as_times(column, table, in_domain(options.date_order, domain), unit, calendar)
    table.refuse(times.is_null(), column, "is not a time.")
    return int(times[0])


def as_datetime(time: int) -> datetime:
    """Undoes `as_time` for a calendar time, to the microsecond."""
    return _EPOCH + timedelta(microseconds=time // 1000)


def as_times(
    column: pl.Series, table: Table, order: DateOrder | None, unit: TimeUnit | None, calendar: bool | None = None
) -> Times:
    """Nanoseconds or positions, null for empty cells; and what clock they are on.

    `calendar` is what the model has, if there is one: with True, positions are an error.
    """
    times, clock = _times(column, table, order, unit, calendar)
    if times.null_count() > column.null_count():
        hint = f" (The date_order is {order}.)" if order else ""
        problem = f"is not a time between 1678 and 2261. Use ISO (2024-03-31T18:05:00Z) or epoch seconds.{hint}"
        table.refuse(unread(column, times) & (as_text(column).str.strip_suffix(".0") != "0"), column, problem)
    return times, clock


def as_dates(column: pl.Series, table: Table, order: DateOrder | None) -> pl.Series:
    """Nanoseconds, and null for whatever is no calendar time."""
    return _times(column, table, order, None, True)[0]


def _times(
    column: pl.Series, table: Table, order: DateOrder | None, unit: TimeUnit | None, calendar: bool | None
) -> Times:
    if column.dtype in (pl.Date, pl.Datetime):
        return nanoseconds(column), "utc" if getattr(column.dtype, "time_zone", None) else "local"
    if unit is None and calendar is not False:
        column = separated(column)
    if column.dtype.is_integer() or (column.dtype.is_float() and (column.fill_nan(None) % 1 == 0).all()):
        return _from_numbers(column.cast(pl.Int64, strict=False), None, unit, calendar)
    texts = as_text(column)
    if re.match(r"\d{4}-", str(texts.first(ignore_nulls=True))):
        dates, clock = from_dates(texts, table, order)
        if dates.null_count() == texts.null_count():
            return dates, clock
    whole = texts.cast(pl.Int64, strict=False)
    if whole.null_count() == texts.null_count():
        return _from_numbers(whole, None, unit, calendar)
    texts = texts.str.strip_chars()
    numeric = texts.str.contains(r"^-?\d+([.,]\d*)?$").fill_null(False)
    if not numeric.any():
        return from_dates(texts, table, order)
    # The digits are taken apart as text, since a float holds too few of them.
    whole = texts.str.extract(r"^(-?\d+)([.,]\d*)?$").cast(pl.Int64, strict=False)
    billionths = texts.str.extract(r"^\d+[.,](\d{1,9})").str.pad_end(9, "0").cast(pl.Int64, strict=False).fill_null(0)
    dates, written = from_dates(texts.set(numeric, None), table, order)
    mixed = dates.null_count() < len(dates)
    times, clock = _from_numbers(whole, billionths, unit, True if mixed else calendar)
    return times.zip_with(numeric, dates), "local" if written == "local" else clock


def _from_numbers(
    whole: pl.Series, billionths: pl.Series | None, unit: TimeUnit | None, calendar: bool | None
) -> Times:
    if whole.null_count() == len(whole):
        return whole, "utc" if calendar else "position"
    values = whole.fill_null(0).to_numpy()
    fraction = 0 if billionths is None else billionths.to_numpy()
    low, high = int(whole.min()), int(whole.max())  # type: ignore[arg-type]
    if unit is None:
        if (dates := _from_digits(whole, high)) is not None:
            return dates, "local"
        if SHEET_DAYS[0] <= low <= high < SHEET_DAYS[1] and calendar is not False:
            seconds = (values - _SHEET_1970) * 86400 + np.round(fraction * 86400 / 1e9).astype(np.int64)
            return pl.Series(seconds * SECOND).set(whole.is_null(), None), "local"
    if unit == "position" or (unit is None and high < _EARLIEST_EPOCH and not calendar):
        if np.any(fraction):
            raise InputError(
                f"Column {whole.name!r} has small numbers with fractions. Set the option time_unit or time_column."
            )
        return whole, "position"
    if billionths is None and unit is None:  # the usual case, in one pass
        for usual in _UNITS.values():
            if 10**18 // usual <= low <= high < 9 * 10**18 // usual:
                return whole * usual, "utc"
    scale: Any = _UNITS[unit] if unit else SECOND
    if unit is None and high >= 10**11:  # each value by its own size, since logs that were joined mix units
        scale = SECOND // 1000 ** np.searchsorted([10**11, 10**14, 10**17], values, side="right")
    times = pl.Series(values * scale + fraction * scale // SECOND)
    wrong = np.abs(values) > (FOREVER - DAY) // scale
    if unit is None:
        wrong |= np.abs(values) < _EARLIEST_EPOCH
    if whole.null_count() or wrong.any():
        times = times.set(whole.is_null() | pl.Series(wrong), None)
    return times, "utc"


def _from_digits(whole: pl.Series, high: int) -> pl.Series | None:
    """Dates such as 20240305, perhaps followed by the hour, minute and second; None unless most numbers are such."""
    digits = str(high)
    # Ten digits that start with 19 are epoch seconds from 2030 on.
    if not re.fullmatch(r"20\d{8}|(19|20)\d{6}(\d{4}|\d{6})?", digits):
        return None
    full = (whole * 10 ** (14 - len(digits))).replace(0, None)
    dates = nanoseconds(
        full.set((full < 19 * 10**12).fill_null(False), None)
        .cast(pl.String)
        .str.to_datetime("%Y%m%d%H%M%S", strict=False)
    )
    return dates if 2 * dates.count() > full.count() else None
