"""Numbers as people write them: 1,234.5 and 1.234,5, with or without a currency."""

from collections.abc import Iterable

import polars as pl

from thawrec.data.options import DecimalMark
from thawrec.data.table import Table, as_text

MISSING = r"(?i)^\s*(|n/?a|nan|null|none|\\N|[-–—?]|#[A-Z/0]+[!?]?)\s*$"  # the last are spreadsheet errors
_CURRENCY = r"(?:(?:US|[ACR])?\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|PLN|kr\.?|zł)"
_POINT = r"^[-+]?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d+)?$"
_COMMA = r"^[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?$"


def _bare(column: pl.Series) -> pl.Series:
    """Without a currency or the spaces between thousands."""
    texts = column.str.normalize("NFKC").str.replace("−", "-", literal=True).str.strip_chars()
    texts = texts.str.replace(rf"^(-?){_CURRENCY} ?| ?{_CURRENCY}$", "${1}")
    spaced = texts.str.contains(r"^[-+]?\d{1,3}([ '’]\d{3})+([.,]\d+)?$").fill_null(False)
    return texts.str.replace_all(r"[ '’]", "").zip_with(spaced, texts)


def decimal_mark(columns: Iterable[pl.Series]) -> DecimalMark | None:
    """The mark that these columns show, in the numbers that can be read in only one way."""
    votes = 0
    for column in columns:
        if column.dtype == pl.String and (marked := column.str.contains(r"^.{0,24}\d[.,]\d.{0,24}$")).any():
            texts = _bare(column.filter(marked).head(1000))
            votes += int(texts.str.contains(_POINT).sum()) - int(texts.str.contains(_COMMA).sum())
    return None if not votes else "point" if votes > 0 else "comma"


def as_numbers(column: pl.Series, table: Table, mark: DecimalMark | None) -> pl.Series:
    """Float64, and null for what is no number. `mark` decides 1,234 and 1.234 unless the column itself does."""
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return column.cast(pl.Float64)
    column = as_text(column)
    plain = column.cast(pl.Float64, strict=False)
    if plain.null_count() == column.null_count() and mark != "comma":
        return plain
    texts = _bare(column)
    point, comma = (texts.str.contains(pattern).fill_null(False) for pattern in (_POINT, _COMMA))
    mark = decimal_mark([column]) or mark
    if mark is None:
        problem = "could have a decimal comma or a thousands comma. Set the option decimal to comma or point."
        table.refuse(point & comma & texts.str.contains(",", literal=True), column, problem)
    by_comma = texts.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    by_point = texts.str.replace_all(",", "", literal=True).zip_with(point, texts)
    return by_comma.zip_with(comma if mark == "comma" else comma & ~point, by_point).cast(pl.Float64, strict=False)


def looks_numeric(column: pl.Series) -> pl.Series:
    """Which texts are numbers that lose nothing by being read as such: not 007, nor a long code."""
    texts = _bare(column)
    written = texts.str.contains(rf"{_POINT}|{_COMMA}|^[-+]?\d(\.\d+[eE][-+]?|[eE][-+])\d+$|(?i)^[-+]?inf(inity)?$")
    return written & ~texts.str.contains(r"^[-+]?(0\d|\d{16}|$)")


def unread(column: pl.Series, values: pl.Series) -> pl.Series:
    """Which cells hold something, yet gave no value."""
    if values.null_count() == column.null_count():
        return values.is_null() & column.is_not_null()
    return values.is_null() & ~as_text(column).str.contains(MISSING).fill_null(True)


def as_booleans(column: pl.Series) -> pl.Series:
    """Null for what is neither true nor false."""
    if column.dtype == pl.Boolean:
        return column
    words = as_text(column).str.strip_chars().str.to_lowercase()
    yes, no = words.str.contains(r"^(true|yes|t|y|1|1\.0)$"), words.str.contains(r"^(false|no|f|n|0|0\.0)$")
    return yes.set(~(yes | no).fill_null(False), None)
