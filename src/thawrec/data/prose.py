"""An item's text: which columns hold it, and how it is cleaned."""

import html
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import polars as pl

from thawrec.data.names import TITLES, key, spelled
from thawrec.data.options import DataOptions, in_domain, listed
from thawrec.data.table import blank
from thawrec.data.tables import TEXT, VECTOR
from thawrec.parallel import blocks

MOST_CHARACTERS = 100_000  # of an item's text; the rest adds nothing that a model could use
ROWS_AT_ONCE = 50_000  # as Python strings, which take several times a column's memory
# How the names of text columns end, in the order that they are joined: an encoder reads only the start of a long text.
_ENDINGS = (
    TITLES,
    ("summary", "abstract", "tagline", "teaser"),
    ("description", "desc", "overview", "synopsis", "plot", "body", "bodyhtml", "content", "text"),
    ("tags", "genre", "genres", "category", "categories", "keywords", "topic", "topics", "subject", "attributes"),
    ("feature", "features", "brand", "author", "authors", "artist", "director"),
)
_NOT_PROSE = re.compile(r"(url|link|image|images|videos|filename|rank|date|details|tech\d|similaritem|status)$")

_HIDDEN = re.compile(r"<(script|style)\b[^<>]*>.*?(</\1\s*>|\Z)|<!--.*?(-->|\Z)|<!\[CDATA\[|\]\]>", re.S | re.I)
_INLINE = re.compile(r"</?(a|b|i|u|em|strong|span|sub|sup|mark|font)(\s[^<>=]*=[^<>]*)?>", re.I)
_TAG = re.compile(r"</?[a-z][a-z0-9:-]*(\s[^<>=]*=[^<>]*|\s*/?)>|<![^<>]*>", re.I)
_ENTITY = re.compile(r"&(#\d{1,7}|#x[0-9a-f]{1,6}|[a-z0-9]{2,30});", re.I)
_CONTROL = re.compile(r"\x1b\[[0-9;]*[a-zA-Z]|[\x00-\x08\x0e-\x1f\x7f\xad\ufeff]")
_EMPTY = frozenset(["nan", "NaN", "null", "NULL", "None", "n/a", "N/A", "#N/A", "\\N", "-"])


def unescaped(text: str) -> str:
    """With HTML's entities as characters. Only those that end in a semicolon count, so `print&copy` stays."""
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def clean(text: str) -> str:
    """Without HTML, control characters or runs of spaces."""
    for _ in range(2):  # feeds escape their HTML once more
        if "<" in text:
            text = _TAG.sub(" ", _INLINE.sub("", _HIDDEN.sub(" ", text)))
        if "&" not in text:
            break
        text = unescaped(text)
    if not text.isprintable():
        text = _CONTROL.sub("", text)
    text = " ".join((text if text.isascii() else unicodedata.normalize("NFC", text)).split())
    return "" if text in _EMPTY else text


def _cell(value: Any) -> str:
    if type(value) is str:
        return clean(value)
    if isinstance(value, list | dict):
        return ", ".join(filter(None, map(_cell, value.values() if isinstance(value, dict) else value)))
    return "" if value is None else clean(str(value))


def clean_cells(column: pl.Series) -> list[str]:
    """Each cell as clean text; a list's elements are joined."""
    return [_cell(value) for value in column.to_list()]


def prose_columns(items: pl.DataFrame) -> list[str]:
    """The columns that have a usual name for text or that hold sentences, the title first."""
    ranked, others = [], []
    for column in items:
        name = key(column.name)
        if column.name in ("domain", "item", TEXT) or column.dtype not in (pl.String, pl.List(pl.String)):
            continue
        texts = [text for text in clean_cells(column.gather_every(1 + len(column) // 200)) if text]
        texts = texts or [text for text in clean_cells(column.drop_nulls().head(200)) if text]
        if not texts or _NOT_PROSE.search(name) or 2 * sum("://" in text[:10] for text in texts) > len(texts):
            continue
        sample = " ".join(text[:500] for text in texts)
        letters = sum(unicodedata.category(character)[0] in "LM" for character in sample)
        words = len(sample.split()) + len(re.findall(r"[\u0e00-\u0eff\u3040-\u9fff]", sample)) // 2
        rank = next((rank for rank, endings in enumerate(_ENDINGS) if name.endswith(endings)), len(_ENDINGS))
        wordy = letters > 0.65 * len(sample)
        if rank < len(_ENDINGS) or (wordy and words >= 3 * len(texts)):
            ranked.append((rank, name not in TITLES, name, column.name))
        elif wordy:
            others.append(column.name)
    return [name for *_, name in sorted(ranked)] or sorted(others)


def text_names(text: Sequence[str] | None, columns: list[str]) -> list[str]:
    """The names in the option `text`, where a comma separates names unless a column has it."""
    names = [text] if isinstance(text, str) else text or []
    return [part for name in names for part in ([name] if name in columns else listed(name))]


def with_text(items: pl.DataFrame, options: DataOptions) -> pl.DataFrame:
    """`items` with TEXT made from each domain's text columns; from its prose, if the fit had no text for it."""
    domains = items["domain"]
    if len(present := set(domains)) == 1:
        return items.with_columns(_texts(items, in_domain(options.text, present.pop())))
    texts = blank(len(items), "", pl.String, TEXT)
    for domain in present:
        rows = (domains == domain).arg_true()
        texts = texts.scatter(rows, _texts(items.drop(VECTOR, strict=False)[rows], in_domain(options.text, domain)))
    return items.with_columns(texts)


def _texts(items: pl.DataFrame, text: Sequence[str] | None) -> pl.Series:
    names = prose_columns(items) if text is None else text_names(text, items.columns)
    columns = [items[column] for name in names if (column := spelled(name, items.columns))]
    texts = pl.Series(TEXT, [], pl.String)
    for rows in blocks(len(items), ROWS_AT_ONCE):
        cells = zip(*(clean_cells(column[rows]) for column in columns), strict=True)
        texts.append(pl.Series([". ".join(filter(None, row))[:MOST_CHARACTERS] for row in cells], dtype=pl.String))
    return texts if columns else blank(len(items), "", pl.String, TEXT)
