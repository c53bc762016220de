"""Python values into columns: lists of dicts, JSON, SQL rows and pandas objects. No value changes on the way."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import polars as pl

from thawrec.data.table import MOST_COLUMNS, MOST_NESTING
from thawrec.errors import InputError

_MOST_UNFOLDED = 20  # an object with more keys than this stays one column
_PLAIN = {str: pl.String, float: pl.Float64, bool: pl.Boolean, date: pl.Date, bytes: pl.Binary}
_NESTED = {list, tuple, dict}
_GAPS = ("NAType", "NaTType")


def from_records(records: Sequence[Any]) -> pl.DataFrame:
    for record in records:
        if type(record) is not dict and not isinstance(record, Mapping):
            raise InputError(f"each row must be an object with named fields, not {str(record)[:60]!r}.")
    names = dict.fromkeys(chain.from_iterable(records))
    check_width(len(names))
    return from_columns({name: [record.get(name) for record in records] for name in names})


def from_columns(columns: Mapping[Any, Sequence[Any]]) -> pl.DataFrame:
    if len({len(values) for values in columns.values()}) > 1:
        raise InputError("its columns differ in length.")
    return pl.DataFrame([column for name, values in columns.items() for column in as_columns(str(name), values)])


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"it has {columns:,} columns, and the limit is {MOST_COLUMNS:,}.")


def as_columns(name: str, values: Sequence[Any]) -> Iterator[pl.Series]:
    """One column, or one for each key of small objects: {"user": {"id": 1}} gives `user.id`."""
    types = set(map(type, values)) - {type(None)}
    if not types <= {*_PLAIN, int, *_NESTED}:
        values = [_plain(value) for value in values]
        types = set(map(type, values)) - {type(None)}
    if types & _NESTED:
        _check_nesting(name, values)
    objects = [value if type(value) is dict else {} for value in values] if types & _NESTED == {dict} else []
    keys = dict.fromkeys(chain.from_iterable(objects))
    if objects and len(keys) <= _MOST_UNFOLDED:
        if types != {dict} or not keys:
            yield from as_columns(name, [None if type(value) is dict else value for value in values])
        for key in keys:
            yield from as_columns(f"{name}.{key}", [value.get(key) for value in objects])
    elif types & {list, tuple} and dict not in types:
        yield _lists(
            name, [value if type(value) in _NESTED else [value] if _filled(value) else None for value in values]
        )
    else:
        yield _scalars(name, values, types)


def is_missing(value: Any) -> bool:
    """None, NaN, or one of pandas' missing values."""
    return value is None or type(value).__name__ in _GAPS or (isinstance(value, float | np.generic) and value != value)


def _plain(value: Any) -> Any:
    if type(value).__name__ in _GAPS:
        return None
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Decimal) and value.is_finite():
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, datetime):
        if type(value) is not datetime:  # pandas' Timestamp, which has nanoseconds
            return value.isoformat()
        return value.astimezone(UTC) if value.tzinfo else value
    return sorted(value, key=str) if isinstance(value, set | frozenset) else value


def _filled(value: Any) -> bool:
    return value is not None and value == value and value != ""


def _check_nesting(name: str, values: Sequence[Any]) -> None:
    for _ in range(MOST_NESTING + 1):
        nested = [value.values() if type(value) is dict else value for value in values if type(value) in _NESTED]
        values = list(chain.from_iterable(nested))
        if not _NESTED & set(map(type, values)):
            return
    raise InputError(f"{name!r} is nested more than {MOST_NESTING} deep, which is the limit.")


def _lists(name: str, values: Sequence[Any]) -> pl.Series:
    types = set(map(type, chain.from_iterable(filter(None, values))))
    if types and all(issubclass(kind, float | np.floating | int) for kind in types) and types - {int}:
        return pl.Series(name, values, pl.List(pl.Float64), strict=False)
    if types - {str}:
        values = [value and [_text(element) for element in value] for value in values]
    return pl.Series(name, values, pl.List(pl.String))


def _scalars(name: str, values: Sequence[Any], types: set[type]) -> pl.Series:
    kind = next(iter(types)) if len(types) == 1 else None
    if kind is datetime and any(value and not value.tzinfo for value in values):  # a column has one zone, or none
        values = [value and value.replace(tzinfo=None) for value in values]
    if not types or kind in _PLAIN or kind is datetime:
        return pl.Series(name, values, _PLAIN.get(kind))  # type: ignore[arg-type]
    if types <= {int, float}:
        largest = max(abs(value) for value in values if type(value) is int)
        if largest < 2 ** (63 if kind is int else 53):
            return pl.Series(name, values, pl.Int64 if kind is int else pl.Float64, strict=False)
    return pl.Series(name, [_text(value) for value in values], pl.String)


def _text(value: Any) -> str | None:
    if type(value) is str or value is None:
        return value
    if isinstance(value, float):
        return None if value != value else repr(float(value)).removesuffix(".0")
    return msgspec.json.encode(value, enc_hook=str).decode() if type(value) in _NESTED else str(value)
