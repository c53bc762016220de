"""A path, folder or glob into tables. A file's first bytes say what it is, whatever its name."""

import bz2
import glob
import gzip
import io
import json
import lzma
import os
import re
import sqlite3
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from thawrec.data.delimited import HEADER_WITHIN, Judge, distinct, header_row, read_delimited
from thawrec.data.names import samples
from thawrec.data.options import DataOptions, listed
from thawrec.data.records import from_columns, from_records
from thawrec.data.sql import read_sqlite, sqlite_tables
from thawrec.data.table import MOST_NESTING, Part, Table, blank, stack
from thawrec.errors import InputError

_PACKERS = {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Given more to choose from, charset-normalizer takes some Western files for Central European, Cyrillic or Japanese.
_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError, pl.exceptions.PolarsError, pl.exceptions.PanicException)
_NOT_DATA = re.compile(r"[._]|~\$|readme|licen[sc]e", re.I)
_JSON_BATCH = 2**24  # bytes


def read_files(source: str, options: DataOptions, judge: Judge) -> list[Table]:
    """`source` may end in `#` and a sheet, table or query."""
    if re.match(r"\w\w+://", source) and not source.startswith("sqlite:///"):
        raise InputError(f"Can't read from {source.partition(':')[0]}:// addresses. Give a file, or a PostgreSQL URL.")
    source, selector = os.path.expanduser(source.removeprefix("sqlite:///")), ""  # noqa: PTH111
    if not os.path.exists(source):  # noqa: PTH110 (pathlib's raises on a long query)
        cuts = [cut.start() for cut in re.finditer("#", source) if os.path.exists(source[: cut.start()])]  # noqa: PTH110
        source, selector = (source[: cuts[0]], source[cuts[0] + 1 :]) if cuts else (source, "")
    tables = []
    for path, columns in _paths(source):
        try:
            table = _read(path, selector, options, judge)
        except (InputError, UnicodeError, sqlite3.Error) as error:
            raise InputError(f"Can't read {path}: {error}") from None
        except RecursionError:
            raise InputError(f"Can't read {path}: it is nested more than {MOST_NESTING} deep, the limit.") from None
        except _DAMAGED as error:
            cause = getattr(error, "strerror", None) or f"it is damaged or cut off ({str(error).splitlines()[0][:200]})"
            raise InputError(f"Can't read {path}: {cause}.") from None
        frame = table.frame
        extra = [blank(len(frame), value, pl.String, name) for name, value in columns.items() if name not in frame]
        tables.append(table.with_frame(frame.hstack(extra)))
    return tables


def _paths(source: str) -> list[tuple[Path, dict[str, str]]]:
    """The files, in the order of their numbers, each with the columns that its `NAME=VALUE` folders stand for."""
    root = Path(source)
    if os.path.isdir(source):  # noqa: PTH112
        inside = [path.relative_to(root) for path in root.rglob("*") if path.is_file()]
        paths = [root / path for path in inside if not any(_NOT_DATA.match(part) for part in path.parts)]
    elif os.path.exists(source):  # noqa: PTH110
        return [(root, {})]
    else:
        paths = [Path(path) for path in glob.glob(source, recursive=True) if Path(path).is_file()]  # noqa: PTH207
    if not paths:
        raise InputError(f"Can't read {source[:200]}: there is no such file, or no file in such a folder.")
    paths.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))
    paths = [path for path in paths if path.stat().st_size] or paths  # parallel exports leave empty parts
    below = [path.parent.parts[len(root.parts) if root.is_dir() else 0 :] for path in paths]
    return [
        (path, dict(folder.split("=", 1) for folder in folders if "=" in folder and root.is_dir()))
        for path, folders in zip(paths, below, strict=True)
    ]


def _read(path: Path, selector: str, options: DataOptions, judge: Judge) -> Table:
    with path.open("rb") as file:
        start = file.peek(16)
        if start.startswith(b"SQLite format 3\0"):
            return read_sqlite(path, selector or _choose(sqlite_tables(path), "table or query", path, judge))
        data = file.read()
    for magic, packer in _PACKERS.items():
        if re.match(magic, data):
            data = packer.decompress(data)
    if data.startswith(_WORKBOOKS):
        return _read_workbook(data, path, selector, options, judge)
    if selector:
        raise InputError(f"only a database or a workbook takes a part after '#', here {selector[:40]!r}.")
    if data.startswith(b"PAR1") or path.suffix.lower() == ".parquet":
        return Table.of(pl.read_parquet(data), Part(str(path), "Parquet"))
    if data.startswith(b"ARROW1"):
        return Table.of(pl.read_ipc(data), Part(str(path), "Arrow"))
    data, encoding = as_utf8(data, options.encoding)
    if not data.isascii():
        data = data.replace(b"\n\xef\xbb\xbf", b"\n")  # files that were joined each bring their BOM
    if not re.search(rb"\S", data):
        raise InputError("it is empty.")
    if re.match(rb"\s*(\{|\[\s*[\[\]{])", data) or {".json", ".jsonl", ".ndjson"} & set(path.suffixes):
        return _read_json(data, str(path), encoding)
    return read_delimited(data, str(path), encoding, options, judge)


def as_utf8(data: bytes, given: str | None) -> tuple[bytes, str]:
    """`given` is for files that are not UTF-8, so that one option serves a mix of files.

    charset-normalizer sees only those: it takes some valid UTF-8 with symbols in it for Windows-1252 or UTF-16.
    """
    try:
        if b"\0" not in data[:4] and (data.isascii() or data.decode()):
            return data.removeprefix(b"\xef\xbb\xbf"), "UTF-8"
    except UnicodeDecodeError as error:
        text = data.decode(errors="replace")
        if not given and len(text) - len(text.encode("ascii", "ignore")) > 3 * text.count("\ufffd"):  # mostly UTF-8
            line = data.count(b"\n", 0, error.start) + 1
            raise InputError(f"it is UTF-8, but line {line} is damaged, cut off or in another encoding.") from None
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=[given] if given else _ENCODINGS, threshold=1e9 if given else 0.2).best()
    if match is None:
        raise InputError(
            "it is damaged, or not text in a known encoding. Save it as UTF-8, or set the option encoding."
        )
    return str(match).lstrip("\ufeff").encode(), match.encoding


def _choose(headers: Mapping[str, Sequence[str]], what: str, path: Path, judge: Judge) -> str:
    """The one sheet or table that looks most like what is wanted."""
    scores = {name: judge(columns) for name, columns in headers.items()}
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) != 1:
        raise InputError(f"name the {what} to read, as in {path.name}#NAME. It has: {samples(headers, 30) or 'none'}.")
    return best[0]


def _read_workbook(data: bytes, path: Path, sheet: str, options: DataOptions, judge: Judge) -> Table:
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        if sheet and sheet not in book.sheet_names:
            raise InputError(f"it has no sheet {sheet!r}, but {samples(book.sheet_names, 30)}.")
        frames = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in ([sheet] if sheet else book.sheet_names)
        }
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"it is a damaged workbook, or a zip archive to unpack ({str(error).splitlines()[0]})."
        ) from None
    tops = {name: frame.head(HEADER_WITHIN).fill_null("").rows() for name, frame in frames.items() if len(frame)}
    found = {name: header_row(rows, judge) for name, rows in tops.items()}
    sheet = _choose({name: rows[found[name] or 0] for name, rows in tops.items()}, "sheet", path, judge)
    given = listed(options.header) if found[sheet] is None else []
    above = 0 if given else (found[sheet] or 0) + 1
    frame = frames[sheet][above:]
    names = given or tops[sheet][above - 1]
    frame.columns = distinct([*names, *[""] * frame.width][: frame.width])
    return Table.of(frame, Part(f"{path}#{sheet}", "workbook", above + 1, typed=False))


def _read_json(data: bytes, name: str, encoding: str) -> Table:
    file = io.BytesIO(data)
    first = next(line for line in file if line.strip())
    if not (first.strip().endswith(b"}") and next((line for line in file if line.strip()), b"").lstrip()[:1] == b"{"):
        return Table.of(_from_document(_decode(data, 1)), Part(name, f"JSON, {encoding}"))
    file.seek(0)
    frames, done = [], 0
    while lines := file.readlines(_JSON_BATCH):
        rows: list[Any] = [_decode(line, number) if line.strip() else {} for number, line in enumerate(lines, done + 1)]
        if any(rows):
            frames.append(from_records(rows))
        done += len(lines)
    return Table.of(stack(frames or [pl.DataFrame()]), Part(name, f"JSON Lines, {encoding}"))


def _decode(text: bytes, line: int) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.MsgspecError:
        try:
            return json.loads(text)  # takes the NaN that Python programs write, and says where a fault is
        except json.JSONDecodeError as error:
            line += min(error.lineno - 1, text.rstrip().count(b"\n"))
            raise InputError(f"line {line} is not valid JSON, or the file is cut off ({error.msg}).") from None
        except ValueError:
            raise InputError(f"line {line} has a number with thousands of digits.") from None


def _from_document(document: Any) -> pl.DataFrame:
    """An array of rows, perhaps inside an object; one row; or the layouts by column that pandas writes."""
    if not isinstance(document, dict):
        return from_records(document)
    values = list(document.values())
    if isinstance(document.get("columns"), list) and all(isinstance(row, list) for row in document.get("data") or [0]):
        return from_records([dict(zip(map(str, document["columns"]), row, strict=False)) for row in document["data"]])
    wrapped = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(wrapped) == 1 and not {"item", "title", "user"} & document.keys():
        return from_records(wrapped[0])
    if all(isinstance(value, dict) and all(map(str.isdigit, value)) for value in values):
        return from_columns({name: list(value.values()) for name, value in document.items()})
    return from_columns(document) if all(isinstance(value, list) for value in values) else from_records([document])
