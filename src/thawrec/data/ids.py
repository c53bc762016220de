"""Ids are text, kept exactly: 17, "17" and 17.0 are one id, and "017" is another."""

import math
import numbers
import re
import unicodedata
from collections.abc import Iterable, Sized
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from thawrec.data.names import samples
from thawrec.data.options import DataOptions, listed
from thawrec.data.records import is_missing
from thawrec.data.table import Table, as_text
from thawrec.errors import InputError

_ROUNDED = "has lost digits by being stored as a floating-point number. Export the ids as text or integers."
_SURROGATE = re.compile("[\ud800-\udfff]")


def as_id(value: Any) -> str:
    if isinstance(value, str):
        if not value.isascii() and _SURROGATE.search(value):  # shells and JSON can carry half a character
            raise InputError(f"The id {samples([value])} is not valid Unicode.")
        return str(value) if value.isascii() else unicodedata.normalize("NFC", value)
    if type(value) is int:
        return str(value)
    if isinstance(value, bytes):
        return value.decode() if value.isascii() and value.decode().isprintable() else value.hex()
    if hasattr(value, "as_py"):  # an Arrow cell
        return as_id(value.as_py())
    # Any other object is its own text, as a UUID is, unless it has none.
    unfit = isinstance(value, bool | np.bool_ | Iterable | Sized) or str(value).startswith("<")
    if unfit or is_missing(value) or value != value or value in (math.inf, -math.inf):
        raise InputError(f"An id is text or a number, not {samples([value])}.")
    if isinstance(value, float | np.floating) and abs(value) >= 2 ** (np.finfo(type(value)).nmant + 1):
        raise InputError(f"The id {value} {_ROUNDED}")
    if isinstance(value, numbers.Real | Decimal) and value == int(value):  # type: ignore[arg-type]
        return str(int(value))  # type: ignore[arg-type]
    return str(value)


def as_ids(column: pl.Series, table: Table) -> pl.Series:
    """A column of ids as text; null where a cell is empty."""
    dtype = column.dtype
    if dtype.is_nested() or dtype == pl.Boolean:
        table.refuse(column.is_not_null(), column, "is not an id, which is text or a number.")
    if dtype.is_float():
        column = column.fill_nan(None)
        table.refuse(column.is_infinite(), column, "is not an id.")
        table.refuse(column.abs() >= 2 ** (53 if dtype == pl.Float64 else 24), column, _ROUNDED)
        return column.cast(pl.Float64).cast(pl.String).str.strip_suffix(".0")
    if dtype.is_decimal() or dtype == pl.Binary:
        return pl.Series(column.name, [None if cell is None else as_id(cell) for cell in column], pl.String)
    ids = as_text(column)
    if dtype != pl.String or not ids.str.contains(r"[^!-~]|[.=]|^$").any():
        return ids
    ids = ids.str.normalize("NFC")
    if not table.typed:
        ids = ids.str.strip_chars(" \t\r\n\0\xa0\ufeff")
        ids = ids.str.replace(r'^="([^"]*)"$', "${1}")  # how exports keep Excel from dropping leading zeros
        table.refuse(ids.str.contains(r"^\d[.,]\d+[eE]\+\d\d$"), column, _ROUNDED)
        whole = ids.str.contains(r"^-?(0|[1-9]\d*)\.0$").fill_null(False)  # integers with gaps, as pandas writes them
        if whole.any() and (whole == ids.str.contains(r"^-?\d+\.\d")).all():
            ids = ids.str.strip_suffix(".0").zip_with(whole, ids).replace(["NaN", "nan"], None)
    return ids.replace("", None)


def has_own_users(domain: str | None, options: DataOptions) -> bool:
    separate = options.separate_users
    return separate if isinstance(separate, bool) else domain in listed(separate)


def user_key(user: Any, domain: str | None, options: DataOptions) -> str:
    """The id that the model keeps for the user whom `domain` calls `user`."""
    if not has_own_users(domain, options):
        return as_id(user)
    if domain is None:
        raise InputError("Each domain of this model has its own users (separate_users), so name the user's domain.")
    return f"{domain}/{as_id(user)}"


def plain_user(key: str, options: DataOptions) -> str:
    """Undoes `user_key`."""
    domain, slash, user = key.partition("/")
    return user if slash and has_own_users(domain, options) else key
