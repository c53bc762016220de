"""Ids are text, kept exactly."""

from typing import Any

import polars as pl


def as_id(value: Any) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def as_ids(column: pl.Series) -> pl.Series:
    return (column.cast(pl.Int64) if column.dtype.is_float() else column).cast(pl.String)
