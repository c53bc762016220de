"""Times and durations as nanoseconds."""

import re
from datetime import timedelta
from typing import Any

import polars as pl

from thawrec.data.options import DataOptions
from thawrec.data.tables import SECOND


def as_times(column: pl.Series, calendar: bool) -> pl.Series:
    if column.dtype == pl.String:
        column = column.str.to_datetime(time_zone="UTC")
    if column.dtype.is_temporal():
        return column.dt.epoch("ns")
    return column.cast(pl.Int64) * (SECOND if calendar else 1)


def as_time(value: Any, options: DataOptions, calendar: bool) -> int:
    return int(as_times(pl.Series([value]), calendar)[0])


def as_duration(value: str | timedelta) -> int:
    if isinstance(value, timedelta):
        return int(value.total_seconds() * SECOND)
    number, unit = re.findall(r"([\d.]+)\s*(\w)", value)[0]
    return int(float(number) * {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}[unit] * SECOND)
