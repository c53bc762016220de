"""CSV and its relatives. Every cell is read as text, so that no id or number changes before its column is known."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from itertools import islice

import polars as pl

from thawrec.data.options import DataOptions, listed
from thawrec.data.records import check_width
from thawrec.data.table import MOST_CELL_BYTES, MOST_COLUMNS, Part, Table
from thawrec.errors import InputError

Judge = Callable[[Sequence[str]], int]  # how much some names look like the header of the wanted table; 0 for not at all

HEADER_WITHIN = 50  # rows
_SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma"}
_DOUBLE_COLON = "\x1f"  # stands in for MovieLens' `::`, since parsers take one character
_ASIN, _REVIEWER = r"[0-9B][0-9A-Z]{9}", r"A[0-9A-Z]{8,}"
# Public data sets that come without a header, by their first line.
_LAYOUTS = {
    r"\d+::\d+::[\d.]+::\d+": "user item rating timestamp",
    r"\d+::.*::[^:]*": "item title genres",
    r"\d+\t\d+\t[1-5]\t\d{9}": "user item rating timestamp",
    r"\d+\|[^|]*\|[^|]*\|[^|]*\|[^|]*(\|[01]){19}": "item title release_date video_release_date imdb_url unknown "
    "action adventure animation children comedy crime documentary drama fantasy film_noir horror musical mystery "
    "romance sci_fi thriller war western",
    rf"{_ASIN},{_REVIEWER},[1-5]\.0,\d+": "item user rating timestamp",
    rf"{_REVIEWER},{_ASIN},[1-5]\.0,\d+": "user item rating timestamp",
}


def read_delimited(data: bytes, name: str, encoding: str, options: DataOptions, judge: Judge) -> Table:
    """`data` is UTF-8."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    top = [line[:200_000].decode(errors="ignore").rstrip("\n") for line in islice(io.BytesIO(data), HEADER_WITHIN)]
    at = header_row([re.split(r"[\t;|,]", line) for line in top], judge)
    spaced = at is None and not set(top[0]) & set(_SEPARATORS) and judge(top[0].split()) > 1
    layout = next((names.split() for shape, names in _LAYOUTS.items() if re.fullmatch(shape, top[0][:2000])), [])
    given = [] if at is not None or spaced else layout or listed(options.header)
    if at is None:
        at = next((number for number, line in enumerate(top) if line.strip()), 0)
    if given and "::" in top[at]:
        data, separator, padded = data.replace(b"::", _DOUBLE_COLON.encode()), _DOUBLE_COLON, False
    else:
        separator, padded = _sniff(top[at], " " if spaced else "".join(_SEPARATORS))
    names = given or next(csv.reader([top[at]], delimiter=separator, skipinitialspace=True), [])
    check_width(len(names))
    above = at + (not given)
    quoted = not (layout and given)
    names = ["clicked" if name == "label:float" else name for name in names]  # RecBole's 0 or 1
    frame = None if padded else _parse_quickly(data, above, len(names), separator, quoted)
    if frame is None:
        frame = _parse_carefully(data, above, len(names), separator, quoted)
    if separator == "\t" and quoted and _swallows_rows(frame, data, above):
        frame = _parse_carefully(data, above, len(names), separator, False)
    frame.columns = distinct(names)
    for header, column in zip(names, frame, strict=True):
        if re.fullmatch(r"(class|genres?):token_seq", header):  # RecBole's lists, which have spaces between elements
            frame = frame.with_columns(column.str.replace_all(" ", "|"))
    between = (_SEPARATORS | {" ": "space", _DOUBLE_COLON: "::"})[separator]
    how = f"{between}-separated text, {encoding}, " + ("no header" if given else f"header in row {at + 1}")
    table = Table.of(frame, Part(name, how, above + 1, typed=False))
    if len(names) > 1 and (again := (frame[:, 0] == names[0]) & (frame[:, 1] == names[1])).any():
        table = table.filter(~again.fill_null(False))  # files that were joined repeat their header
    return table


def header_row(rows: Sequence[Sequence[str]], judge: Judge) -> int | None:
    """Which of a file's first rows is its header: a title and export details may stand above it."""
    scores = [judge(distinct(row[:MOST_COLUMNS])) for row in rows]
    return scores.index(max(scores)) if any(scores) else None


def distinct(names: Sequence[str]) -> list[str]:
    """Names without RecBole's type or outer spaces, and none empty or repeated."""
    taken: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        # polars takes * and ^...$ for patterns.
        name = re.sub(r":(token|float)(_seq)?$|^\*$|^\^+(?=.*\$$)", "", name.strip()) or f"column {number}"
        while name in taken:
            name += f"_{number}"
        taken[name] = None
    return list(taken)


def _sniff(header: str, separators: str) -> tuple[str, bool]:
    """The separator, and whether a space follows it."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(separators)  # names hold commas far more often than tabs or semicolons
    try:
        dialect = sniffer.sniff(header[:1000], separators)
    except csv.Error:  # a single column
        return ",", False
    return dialect.delimiter, dialect.skipinitialspace or dialect.delimiter == " "


def _swallows_rows(frame: pl.DataFrame, data: bytes, above: int) -> bool:
    """Whether two stray quotes made one cell of several lines, though each line of the TSV file is a whole row."""
    if b'"' not in data or not any(column.str.contains(r"\t.*\n|\n.*\t").any() for column in frame):
        return False
    return all(line.count(b"\t") == frame.width - 1 for line in islice(io.BytesIO(data), above, None) if line.strip())


def _parse_quickly(data: bytes, above: int, width: int, separator: str, quoted: bool) -> pl.DataFrame | None:
    """The rows of a well-formed file, or None for one that polars would refuse or misread."""
    last = data[data.rfind(b"\n") + 1 :]
    if last and last.count(separator.encode()) < width - 1:
        return None
    if b'"' in data and (b'\\"' in data or f'{separator} "'.encode() in data):
        return None
    try:
        return pl.read_csv(
            data,
            has_header=False,
            separator=separator,
            quote_char='"' if quoted else None,
            skip_lines=above,
            schema=dict.fromkeys(map(str, range(width)), pl.String),
        )
    except pl.exceptions.PolarsError:
        return None


def _parse_carefully(data: bytes, above: int, width: int, separator: str, quoted: bool) -> pl.DataFrame:
    """Slower, but takes stray quotes, quotes after a backslash and spaces before quotes, and names a bad line."""
    csv.field_size_limit(max(csv.field_size_limit(), MOST_CELL_BYTES))
    dialects: list[dict[str, object]] = [{}, {"escapechar": "\\"}] if b'\\"' in data else [{}]
    if separator == "\t" or not quoted:  # such files often know no quoting, and a quote is then a plain character
        dialects = [*dialects * quoted, {"quoting": csv.QUOTE_NONE}]
    errors = []
    for dialect in dialects:
        try:
            return _rows(data, above, width, {"delimiter": separator, **dialect})
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _rows(data: bytes, above: int, width: int, dialect: dict[str, object]) -> pl.DataFrame:
    lines = islice(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="\n"), above, None)
    reader = csv.reader(lines, skipinitialspace=True, strict=True, **dialect)  # type: ignore[arg-type]
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    frames, batch, row, line = [], [], [], above + 1
    try:
        for row in reader:
            if any(row[width:]):
                problem = f"line {line} has {len(row)} cells, but the header has {width}"
                raise InputError(f"{problem}. A cell that holds the separator must be in quotes.")
            batch.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
            line = above + reader.line_num + 1
            if len(batch) == 100_000:
                frames.append(pl.DataFrame(batch, schema, orient="row"))
                batch = []
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(f"line {line} has a cell above the limit of {MOST_CELL_BYTES >> 20} MB.") from None
        raise InputError(f"line {line} has a quote that is not closed, or the file is cut off ({error}).") from None
    if len(row) < width and not data.endswith(b"\n") and "".join(row).strip(" `\x1a"):
        raise InputError(f"the last line has {len(row)} of {width} cells and no line end: the file is cut off.")
    return pl.concat([*frames, pl.DataFrame(batch, schema, orient="row")])
