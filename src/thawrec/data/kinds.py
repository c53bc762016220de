"""The types of an item table's own columns, which filters rely on: a price is a number, tags are a list."""

import ast
import re
import warnings

import msgspec
import polars as pl

from thawrec.data.names import TITLES, key
from thawrec.data.numbers import MISSING, as_booleans, as_numbers, looks_numeric, unread
from thawrec.data.options import DecimalMark, Kind
from thawrec.data.prose import unescaped
from thawrec.data.table import Table, as_text, blank

_PRICE = re.compile(r"(price|cost|msrp)(usd|eur|gbp)?$")
_PLURAL = re.compile(r"(tags|genres|categories|keywords|labels|topics|colou?rs|sizes|languages)$")
_BRACKETS = r"""^\s*(\[\s*(['"].*['"]|[-\d.,\s]*)\s*\])\s*$"""
_SAMPLE = 200


def is_price(name: str) -> bool:
    return bool(_PRICE.search(key(name)))


def kind_of(column: pl.Series, typed: bool) -> Kind | None:
    """What a column holds, or None if it is empty. Text in a `typed` table stays text, prices and lists apart."""
    dtype, name = column.dtype, key(column.name)
    if column.null_count() == len(column):
        return None
    if dtype != pl.String:
        if isinstance(dtype, pl.List | pl.Array):
            return "list"
        if dtype in (pl.Date, pl.Datetime):
            return "time"
        return "boolean" if dtype == pl.Boolean else "number" if dtype.is_numeric() else "other"
    if name.endswith(TITLES):
        return "text"
    cells = column.filter(~column.str.contains(MISSING))
    if not len(cells):
        return None
    if is_price(name) and looks_numeric(cells).mean() >= 0.5:  # type: ignore[operator]
        return "number"
    if cells.head(_SAMPLE).str.contains(_BRACKETS).all():
        return "list"
    if _PLURAL.search(name) and not cells.str.contains(" > ", literal=True).any():  # not a path of categories
        return "list"
    if cells.str.contains(r"\S\|\S").mean() > 0.05 and cells.str.len_chars().median() < 100:  # type: ignore[operator]
        return "list"
    if typed:
        return "text"
    if looks_numeric(cells.head(_SAMPLE)).all() and looks_numeric(cells).all():
        return "number"
    if cells.str.contains(r"(?i)^\s*(true|false|yes|no)\s*$").all():
        return "boolean"
    if cells.str.len_bytes().max() == 1 and set(cells.str.to_lowercase().unique()) in ({"t", "f"}, {"y", "n"}):
        return "boolean"
    return "text"


def as_kind(column: pl.Series, kind: Kind | None, table: Table, mark: DecimalMark | None) -> pl.Series:
    """The column as `kind`, which is not "time". A cell that doesn't fit is an error, except among prices."""
    if column.null_count() == len(column) or kind is None:
        return blank(len(column), None, pl.Null, column.name)
    if kind == "list":
        return _lists(column)
    if kind == "text":
        texts = _lists(column).cast(pl.List(pl.String)).list.join(", ") if _is_flat_list(column) else as_text(column)
        return texts if table.typed else texts.str.strip_chars().str.normalize("NFC")
    if kind == "number":
        values = _numbers(column, table, mark)
    elif kind == "boolean":
        values = as_booleans(column)
    else:
        return column
    if values.null_count() > column.null_count() and not (is_price(column.name) and values.count()):
        problem = f"is not a {kind}. To keep the column as text, fit with the option column_types.{column.name}=text."
        table.refuse(unread(column, values), column, problem)
    return values.alias(column.name)


def _is_flat_list(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.List | pl.Array) and not column.dtype.inner.is_nested()


def _numbers(column: pl.Series, table: Table, mark: DecimalMark | None) -> pl.Series:
    # 19.99 is not 19.989999771. True is 1 in a column of flags, but it is no price.
    if column.dtype == pl.Float32 or (column.dtype == pl.Boolean and is_price(column.name)):
        return as_numbers(column.cast(pl.String), table, "point").fill_nan(None)
    exact = column.dtype in (pl.String, pl.Boolean) or column.dtype.is_integer()
    whole = column.cast(pl.Int64, strict=False) if exact else None
    if whole is not None and whole.null_count() == column.null_count():
        return whole
    return as_numbers(column, table, mark).fill_nan(None)


def _lists(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Array):
        column = column.arr.to_list()
    if isinstance(column.dtype, pl.List):  # numbered tags are text, as they are in a CSV or JSON file
        return column.cast(pl.List(pl.String)) if column.dtype.inner.is_integer() else column
    texts = as_text(column)
    cells = {text: _split(text) for text in texts.drop_nulls().unique()}
    return pl.Series(column.name, [cells.get(text) for text in texts.to_list()], pl.List(pl.String))


def _split(text: str) -> list[str]:
    """A JSON or Python list, or elements between bars, semicolons or commas."""
    text = text.strip()
    if text[:1] + text[-1:] in ("[]", "{}"):
        try:
            return [str(element) for element in msgspec.json.decode(text, type=list)]
        except (msgspec.MsgspecError, RecursionError):
            try:
                with warnings.catch_warnings(action="ignore"):
                    elements = ast.literal_eval(f"[{text[1:-1]}]")
                return [str(element) for element in elements]
            except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
                text = text[1:-1]
    text = unescaped(text)  # an entity's semicolon separates nothing
    separator = next((separator for separator in "|;" if separator in text), ",")
    return [element.strip() for element in text.split(separator) if element.strip()]


def as_vectors(column: pl.Series, table: Table) -> pl.Series:
    """Embeddings as an Array of Float32, from lists or from text such as [0.1, 0.2]; null where there is none."""
    lists = column
    if not isinstance(column.dtype, pl.List | pl.Array):
        lists = as_text(column).str.extract_all(r"[^\s,;\[\](){}]+")
    lists = lists.cast(pl.List(pl.Float32), strict=False)
    lengths = lists.list.len().replace(0, None)
    if not lengths.count():
        return blank(len(column), None, pl.Null)
    width = int(lengths.drop_nulls().mode().max())  # type: ignore[arg-type]
    sound = lists.list.eval(pl.element().is_finite().fill_null(False)).list.all()
    table.refuse(~sound, column, "is not a list of finite numbers.")
    table.refuse(lengths != width, column, f"does not have {width} numbers, as the other vectors do.")
    return pl.select(pl.when(lengths.is_not_null()).then(lists)).to_series().list.to_array(width)
