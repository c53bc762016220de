"""Results to a terminal, a pipe or a file."""

import os
import sys
from collections.abc import Iterable, Iterator
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

from typer import Option

from thawrec.errors import InputError
from thawrec.progress import note
from thawrec.tabulate import counted, printable

if TYPE_CHECKING:
    import polars as pl

    from thawrec.recommender import Recommender

ROWS_PER_WRITE = 100_000
MOST_SHOWN = 500
# What a spreadsheet would run. Ids such as -12, +4930123, -aB_9 and @name can call nothing, so they stay as they are.
_FORMULA = r"^\s*(=|[+\-@].*[^\w.\-])|^[\t\r]"


class Format(StrEnum):
    table = "table"
    tsv = "tsv"
    csv = "csv"
    jsonl = "jsonl"


Out = Annotated[
    Path | None, Option("--out", metavar="FILE", help="A .parquet, .csv or .jsonl file.", rich_help_panel="Output")
]
Style = Annotated[
    Format | None,
    Option("--format", help="A table on a terminal and tsv in a pipe, by default.", rich_help_panel="Output"),
]


def emit(recommender: "Recommender", tables: Iterable["pl.DataFrame"], out: Path | None, style: Format | None) -> None:
    """Write one or more tables with the same columns, holding few rows at a time."""
    if out is not None:
        _to_file(_gathered(tables, ROWS_PER_WRITE), out)
    elif (style := style or (Format.table if sys.stdout.isatty() else Format.tsv)) == Format.table:
        _show(recommender, next(_gathered(tables, MOST_SHOWN + 1)))
    else:
        _write_text(_gathered(tables, ROWS_PER_WRITE), sys.stdout.buffer, style)
        sys.stdout.flush()


def _gathered(tables: Iterable["pl.DataFrame"], size: int) -> Iterator["pl.DataFrame"]:
    import polars as pl

    waiting, rows = [], 0
    for table in tables:
        waiting.append(table)
        if (rows := rows + len(table)) >= size:
            yield pl.concat(waiting)
            waiting, rows = [], 0
    if waiting:
        yield pl.concat(waiting)


def _to_file(tables: Iterator["pl.DataFrame"], out: Path) -> None:
    kind = out.suffix.lower().removeprefix(".")
    if kind not in ("parquet", "csv", "jsonl"):
        raise InputError(f"--out takes a .parquet, .csv or .jsonl file, not {out}.")
    first = next(tables)
    out.parent.mkdir(parents=True, exist_ok=True)
    draft = out.with_name(f".{out.name}.{os.getpid()}")  # so that a failure leaves an earlier file whole
    try:
        with draft.open("wb") as file:
            tables = chain([first], tables)
            rows = _write_parquet(first, tables, file) if kind == "parquet" else _write_text(tables, file, Format(kind))
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)
    note(f"Wrote {counted(rows, 'row')} to {out}.")


def _write_parquet(like: "pl.DataFrame", tables: Iterator["pl.DataFrame"], file: BinaryIO) -> int:
    from pyarrow.parquet import ParquetWriter

    rows = 0
    with ParquetWriter(file, like.head(0).to_arrow().schema) as writer:
        for table in tables:
            writer.write_table(table.to_arrow())
            rows += len(table)
    return rows


def _write_text(tables: Iterator["pl.DataFrame"], file: BinaryIO, style: Format) -> int:
    import polars as pl

    rows = guarded = 0
    for number, table in enumerate(tables):
        if style != Format.jsonl:
            table = table.with_columns(pl.col(pl.List(pl.String)).list.join(" "))
        if style == Format.csv:
            cells = pl.col(pl.String)
            risky = cells.str.contains(f"(?s){_FORMULA}")
            if count := sum(table.select(risky.sum()).row(0)):
                table, guarded = (
                    table.with_columns(pl.when(risky).then("'" + cells).otherwise(cells).name.keep()),
                    guarded + count,
                )
        separator = "," if style == Format.csv else "\t"
        text = (
            table.write_ndjson()
            if style == Format.jsonl
            else table.write_csv(separator=separator, include_header=not number)
        )
        file.write(text.encode())
        rows += len(table)
    if guarded:
        note(
            f"A ' now starts {counted(guarded, 'cell')} that a spreadsheet would run. Parquet and JSON Lines are exact."
        )
    return rows


def _show(recommender: "Recommender", table: "pl.DataFrame") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    if table.is_empty():
        note("There is nothing to list.")
        return
    shown = table.head(MOST_SHOWN)
    shown = shown.drop(column.name for column in shown if column.null_count() == len(shown))
    if "item" in shown and any(titles := recommender.titles(shown.select("domain", "item").rows())):
        import polars as pl

        shown = shown.insert_column(shown.columns.index("item") + 1, pl.Series("title", titles))
    if len(recommender.domains) == 1:
        shown = shown.drop("domain", strict=False)
    page = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in shown:
        prose = column.name in ("title", "because", "words")
        page.add_column(
            column.name, justify="right" if column.dtype.is_numeric() else "left", no_wrap=not prose, overflow="fold"
        )
    for row in shown.iter_rows():
        page.add_row(*(Text(printable(cell)) for cell in row))
    Console().print(page)
    if len(table) > MOST_SHOWN:
        note(f"These are the first {MOST_SHOWN} rows. --out FILE or a pipe gets them all.")
