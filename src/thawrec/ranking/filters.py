"""Filters on item columns. A filter is data: a column, an operator from a fixed list, and values."""

import operator
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import Any, NamedTuple

import msgspec
import polars as pl

from thawrec.arrays import Array
from thawrec.data.options import DataOptions
from thawrec.data.times import as_datetime, as_time
from thawrec.errors import InputError, unknown
from thawrec.state.catalogue import as_list
from thawrec.state.columns import converted

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPERATORS = {name: name for name in ("=", "!=", *_ORDERS, "contains")} | {"in": "=", "min": ">=", "max": "<="}
_SPELLED = re.compile(r"(.+?)\s*(<=|>=|!=|<>|==|[=<>~])\s*(.*)", re.DOTALL)


class Condition(NamedTuple):
    column: str
    operator: str
    values: tuple[Any, ...]  # any of them will do; for "!=", none may
    types: tuple[type, ...]  # keeps 1 and True apart as cache keys


def conditions(where: Any) -> tuple[Condition, ...]:
    """`where` is a mapping from columns to tests, or one or more texts such as "price<20"."""
    found: dict[tuple[str, str], list[Any]] = {}
    for part in where if isinstance(where, list | tuple | set) else [where]:
        if isinstance(part, Mapping):
            for column, test in part.items():
                for name, values in test.items() if isinstance(test, Mapping) else [("=", test)]:
                    if name not in _OPERATORS:
                        raise unknown("filter operator", name, _OPERATORS)
                    found.setdefault((column, _OPERATORS[name]), []).extend(as_list(values))
        elif isinstance(part, str) and (match := _SPELLED.fullmatch(part.strip())):
            name = {"==": "=", "<>": "!=", "~": "contains"}.get(match[2], match[2])
            found.setdefault((match[1], name), []).append(match[3] or None)
        elif not isinstance(part, str) or part:
            raise InputError(f"Can't read the filter {part!r}. Write it as category=toys, price<20 or tags~wood.")
    for (column, name), values in found.items():
        if name in _ORDERS and (not values or any(value is None for value in values)):
            raise InputError(f"The filter {column}{name} needs a value to compare with.")
        if any(isinstance(value, Mapping | list | tuple | set) for value in values):
            raise InputError(f"The filter on {column!r} must compare with plain values.")
    # Each value of "contains" is a condition of its own, since all of them must be there.
    tests = [
        (key, part) for key, values in found.items() for part in (zip(values) if key[1] == "contains" else [values])
    ]
    return tuple(Condition(*key, tuple(values), tuple(map(type, values))) for key, values in tests)


def passes(column: pl.Series, condition: Condition, options: DataOptions) -> Array:
    """For each item, whether it meets the condition. A list does if one of its values does."""
    if column.dtype == pl.Datetime and condition.operator != "contains":
        condition = condition._replace(values=tuple(_moment(value, options) for value in condition.values))
    try:
        if isinstance(column.dtype, pl.List | pl.Array):
            flat = column.cast(pl.List(column.dtype.inner)).rename("value").to_frame().with_row_index().explode("value")
            hits = _hits(
                flat["value"], "=" if condition.operator == "contains" else condition.operator, condition.values
            )
            met = pl.int_range(len(column), eager=True).is_in(flat["index"].filter(hits).cast(pl.Int64).implode())
            met |= column.is_null() & (None in condition.values)
        else:
            met = _hits(column, condition.operator, condition.values)
    except (pl.exceptions.PolarsError, TypeError, ValueError, OverflowError):
        shown = ", ".join(map(repr, condition.values[:5]))
        problem = f"holds {column.dtype}, so it can't be tested with {condition.operator} {shown}"
        raise InputError(f"The item column {condition.column!r} {problem}.") from None
    return (~met if condition.operator == "!=" else met).to_numpy()


def _moment(value: Any, options: DataOptions) -> Any:
    """A time that is written as in the tables. Dates and ISO stay, since they may lie in any year."""
    if value is None or isinstance(value, date) or (isinstance(value, str) and re.match(r"\d{4}-", value)):
        return value
    options = msgspec.structs.replace(options, date_order=options.item_date_order or options.date_order)
    return as_datetime(as_time(value, options, True)).replace(tzinfo=None)


def _hits(column: pl.Series, test: str, values: tuple[Any, ...]) -> pl.Series:
    if column.dtype.is_float():
        column = column.fill_nan(None)
    hits = column.is_null() & (None in values)
    if column.null_count() == len(column):
        return hits
    if test == "contains":
        needles = [str(value).lower() for value in values if value is not None]
        return hits | column.cast(pl.String).str.to_lowercase().str.contains_any(needles).fill_null(False)
    for kind in {type(value) for value in values if value is not None}:
        have, wanted = _comparable(column, pl.Series([value for value in values if type(value) is kind]), test)
        if test in _ORDERS:
            hits |= _ORDERS[test](have, wanted.sort(descending=test[0] == ">").head(1)).fill_null(False)
        else:
            hits |= have.is_in(wanted.implode()).fill_null(False)
    return hits


def _comparable(column: pl.Series, wanted: pl.Series, test: str) -> tuple[pl.Series, pl.Series]:
    """The two in one type. The command line gives only text, and files often hold numbers as text."""
    if column.dtype in (pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
    if column.dtype.is_numeric() and wanted.dtype == pl.String and wanted.str.contains("(?i)^(true|false)$").all():
        wanted = converted(wanted, pl.Boolean())  # for flags that are stored as 1 and 0
    if column.dtype == pl.String:
        if wanted.dtype == pl.Boolean:
            return converted(column, pl.Boolean(), strict=False), wanted
        if wanted.dtype.is_temporal():
            return converted(column, wanted.dtype, strict=False), wanted
        if wanted.dtype.is_numeric() or test in _ORDERS:
            with suppress(pl.exceptions.InvalidOperationError):
                return column.str.strip_chars().cast(pl.Float64, strict=False), wanted.cast(pl.Float64)
    elif column.dtype.is_numeric() and not column.dtype.is_float():
        if column.dtype.is_integer() and not wanted.dtype.is_float():
            with suppress(pl.exceptions.InvalidOperationError):  # exact, where floats would round long codes
                return column, wanted.cast(column.dtype)
        column = column.cast(pl.Float64)
    return column, converted(wanted, column.dtype)
