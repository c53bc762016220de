"""Logs that have the date in one column and the time of day in another."""

import polars as pl

from thawrec.data.dates import separated
from thawrec.data.names import candidates, key
from thawrec.data.numbers import MISSING
from thawrec.data.table import Table, as_text
from thawrec.data.times import SHEET_DAYS, as_dates

_CLOCK = r"^\d\d?:\d\d"
_SAMPLE = 200


def date_column(frame: pl.DataFrame, time: str) -> str | None:
    """The column with the dates, where the column `time` has none: it has times of day, small numbers or nothing."""
    others = [name for name in candidates("time", frame.columns) if name != time and _has_dates(frame[name])]
    if not others or _has_dates(frame[time]):
        return None
    return min(others, key=lambda name: (key(name) != key(time).replace("time", "date"), "date" not in key(name)))


def _has_dates(column: pl.Series) -> bool:
    cells = _tidied(column.drop_nulls().head(_SAMPLE)).drop_nulls()
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.count() and numbers.is_between(*SHEET_DAYS).all():  # unless they are times of day, like 053000
        return not cells.str.starts_with("0").any()
    return 2 * (cells.str.contains(_CLOCK) | (numbers < 10**6)).sum() < len(cells)


def _tidied(column: pl.Series) -> pl.Series:
    """As text, without the date that a workbook gives a time of day."""
    texts = as_text(column).str.strip_chars().str.replace(r"^1899-12-3[01] |\.0$", "")
    return texts.set(texts.str.contains(MISSING).fill_null(False), None)


def joined(table: Table, date: str, time: str) -> pl.Series | None:
    """Each date with its time of day, as text. None where `time` holds something else, such as seconds of reading."""
    # A log repeats its days and times, so each is tidied once.
    columns = [table.frame[date], table.frame[time]]
    distinct = [column.unique(maintain_order=True).drop_nulls() for column in columns]
    days, clocks = _days(distinct[0], table), _clocks(distinct[1])
    if days is None or clocks is None:
        return None
    days, clocks = (
        column.replace_strict(old, new, default=None, return_dtype=pl.String)
        for column, old, new in zip(columns, distinct, (days, clocks), strict=True)
    )
    both = pl.when(clocks.str.contains(_CLOCK)).then(days + " " + clocks).otherwise(pl.coalesce(clocks, days))
    return pl.select(both).to_series().alias(time)


def _days(column: pl.Series, table: Table) -> pl.Series | None:
    """Dates as text that a time of day can follow; None if they have their own."""
    column = separated(column)
    texts = _tidied(column).str.replace(r"[ T]0?0:00(:00[.0]*)?(Z|\+00:?00)?$", "")  # as workbooks have dates
    if texts.str.contains(":", literal=True).any():
        return None
    numbers = texts.cast(pl.Int64, strict=False)
    written = as_dates(numbers, table, None).cast(pl.Datetime("ns")).dt.to_string("%F")
    return written.zip_with(written.is_not_null(), texts)


def _clocks(column: pl.Series) -> pl.Series | None:
    """Times of day as text with colons, also from 093000 or 0930."""
    clocks = _tidied(column)
    if clocks.str.contains(_CLOCK).any():
        return clocks
    short = clocks.str.contains(r"^([01]\d|2[0-3])[0-5]\d$").all()
    digits = clocks + "00" if short else clocks.str.zfill(6)
    valid = digits.str.contains(r"^([01]\d|2[0-3])[0-5]\d[0-5]\d$").all()
    if not valid or not (clocks.str.len_bytes() > (3 if short else 4)).any():
        return None
    return digits.str.replace(r"(..)(..)(..)", "${1}:${2}:${3}")
