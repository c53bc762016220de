"""Dates as people write them, and the order of their day, month and year."""

import re
from typing import Literal

import numpy as np
import polars as pl

from thawrec.data.numbers import MISSING
from thawrec.data.options import DateOrder
from thawrec.data.table import Table, as_text, blank
from thawrec.data.tables import DAY, FOREVER

Clock = Literal["position", "utc", "local"]  # "local" where some calendar time has no zone
Times = tuple[pl.Series, Clock]

_MOST_SPELLINGS = 50
_NUMERIC_DATE = r"^(\d\d?)[-/. ] ?(\d\d?)[-/.,] ?((?:\d\d){1,2})(?:\D|$)"
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(?:\.\d+)?)?(\s*[AP]M)?(\s*(?:UTC|GMT)?)([+-]\d\d(?::?\d\d)?|Z)?", re.I)
_MONTH = re.compile(r"(?<![a-z%])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", re.I)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", re.I)
_RUN_TOGETHER = r"^\s*(0?[1-9]|[12]\d|3[01])(0[1-9]|[12]\d|3[01])((?:19|20)\d\d)(?:\.0)?\s*$"


def separated(column: pl.Series) -> pl.Series:
    """05032024 as 05/03/2024, also where it has lost its first zero. Any other column stays as it is."""
    if not re.match(_RUN_TOGETHER, str(column.first(ignore_nulls=True))):
        return column
    texts = as_text(column)
    if 2 * texts.str.contains(_RUN_TOGETHER).sum() <= texts.count():
        return column
    return texts.str.replace(_RUN_TOGETHER, "${1}/${2}/${3}")


def date_order(column: pl.Series) -> DateOrder | None:
    """The order that the column shows: by a day above 12, and by which end can be the year."""
    column = separated(column)
    if column.dtype != pl.String or re.match(r"\d{4}", str(column.first(ignore_nulls=True))):
        return None
    dates = column.str.strip_chars_start().str.head(13).unique()
    parts = dates.str.extract_groups(_NUMERIC_DATE).struct.unnest().cast(pl.Int32, strict=False).drop_nulls()
    first, second, last = parts
    high_first, high_second = (first > 12).sum(), (second > 12).sum()
    if high_first <= high_second:
        return "mdy" if high_second else None
    if not last.is_between(1, 31).all():
        return "dmy"
    if (first > 31).any() or _ends_are(year=first, month=second, day=last, margin=12):
        return "ymd"
    # Far more people write the day first, and nearly all who write points do.
    usual = _ends_are(year=last, month=second, day=first, margin=3) or dates.str.contains(r"^\d+\.").any()
    return "dmy" if usual else None


def _ends_are(year: pl.Series, month: pl.Series, day: pl.Series, margin: int) -> bool:
    """Whether dates like 24/03/05 clearly read this way round. The wrong way scatters a month's days over decades."""
    if day.n_unique() > max(year.n_unique(), 20):
        return True
    this, other = ((372 * high + 31 * month + low).to_numpy() for high, low in ((year, day), (day, year)))
    return bool((year > 12).any() and margin * np.ptp(this) < np.ptp(other))


def nanoseconds(column: pl.Series) -> pl.Series:
    """Null for a time that 64 bits can't hold, which polars would wrap around."""
    micro = column.dt.epoch("us")
    times = (
        column.dt.epoch("ns")
        if column.dtype == pl.Datetime("ns", getattr(column.dtype, "time_zone", None))
        else micro * 1000
    )
    limit = (FOREVER - DAY) // 1000
    beyond = (micro < -limit) | (micro > limit)
    return times.set(beyond.fill_null(False), None) if beyond.any() else times


def from_dates(texts: pl.Series, table: Table, order: DateOrder | None) -> Times:
    """Read all texts as the first is spelled, then what is left as its first is, and so on."""
    times, rows, left = blank(len(texts), None, pl.Int64), None, texts
    local = False
    for _ in range(_MOST_SPELLINGS):
        example = left.first(ignore_nulls=True)
        if not isinstance(example, str):
            break
        if not order and re.match(_NUMERIC_DATE, example) and not (order := date_order(left)):
            _refuse_swappable(texts, table)
        spelling = _spelling(example, order)
        found = _parsed(left, spelling) if spelling else blank(len(left), None, pl.Int64)
        local |= bool(found.count()) and not re.search("%#z|UTC|GMT", spelling or "")
        times = found if rows is None else times.scatter(rows, found)
        if found.null_count() == left.null_count():
            break
        unparsed = (found.is_null() & (left != example) & ~left.str.contains(MISSING)).arg_true()
        rows, left = unparsed if rows is None else rows.gather(unparsed), left.gather(unparsed)
    return times, "local" if local else "utc"


def _parsed(texts: pl.Series, spelling: str) -> pl.Series:
    times = nanoseconds(texts.str.to_datetime(spelling, time_unit="us", strict=False, cache="%S" not in spelling))
    if "%.f" in spelling and texts.str.contains(r":\d\d\.\d{7}").any():
        times += texts.str.extract(r":\d\d\.\d{6}(\d{1,3})").str.pad_end(3, "0").cast(pl.Int64).fill_null(0)
    return times


def _refuse_swappable(texts: pl.Series, table: Table) -> None:
    first, second = (texts.str.extract(_NUMERIC_DATE, group).cast(pl.Int8, strict=False) for group in (1, 2))
    problem = "could have its {} either way round. Set the option date_order to dmy, mdy or ymd."
    table.refuse(first > 12, texts, problem.format("day and year"))
    table.refuse(first != second, texts, problem.format("day and month"))


def _spelling(example: str, order: DateOrder | None) -> str | None:
    """The strptime format of a date, or None if it is no date or has a zone that only a name gives."""

    def clock(match: re.Match[str]) -> str:
        seconds, half, gap, zone = match.groups()
        minutes = (
            ("%I:%M" if half else "%H:%M") + (":%S" if seconds else "") + ("%.f" if "." in (seconds or "") else "")
        )
        return minutes + (half[:-2] + "%p" if half else "") + gap + ("%#z" if zone else "")

    if len(example) > 80 or "%" in example:
        return None
    if compact := re.fullmatch(r"\d{8}([T ])\d{6}(Z|[+-]\d{4})?", example):
        return f"%Y%m%d{compact[1]}%H%M%S" + ("%#z" if compact[2] else "")
    spelling, named = _MONTH.subn("%B", _WEEKDAY.sub("%A", _CLOCK.sub(clock, example, 1)))
    if re.search(r"[a-z]", re.sub(r"%[.#]?\w|UTC|GMT|(?<=\d)(st|nd|rd|th|T)|\bat\b", "", spelling), re.I):
        return None
    numbers = re.findall(r"\d+", spelling)
    if len(numbers) != 3 - named or named > 1:
        return None
    fields: str = "ymd" if len(numbers[0]) == 4 or (order == "ymd" and len(numbers[-1]) < 4) else order or "dmy"
    if named:
        fields = "yd" if fields == "ymd" else "dy"
    codes = (
        "%Y" if field == "y" and len(number) == 4 else f"%{field}"
        for field, number in zip(fields, numbers, strict=True)
    )
    return re.sub(r"\d+", lambda _: next(codes), spelling)
