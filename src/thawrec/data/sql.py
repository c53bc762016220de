"""Tables and queries from SQLite and PostgreSQL, over read-only connections."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from thawrec.data.delimited import distinct
from thawrec.data.records import from_columns
from thawrec.data.table import Part, Table, stack
from thawrec.errors import InputError, missing_extra

_BATCH = 100_000


def _statement(selector: str) -> str:
    """A query as it is, or all of a table."""
    if re.match(r"\s*\S+\s", selector.strip()) and re.search(r"\b(select|table|values)\b", selector, re.I):
        return selector
    return "SELECT * FROM " + ".".join(_quoted(name) for name in selector.strip().split("."))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _fetch(cursor: Any, query: str) -> pl.DataFrame:
    cursor.execute(query)
    names = distinct([column[0] for column in cursor.description or []])
    frames = []
    while rows := cursor.fetchmany(_BATCH):
        frames.append(from_columns(dict(zip(names, zip(*rows, strict=True), strict=True))))
    return stack(frames) if frames else pl.DataFrame(schema=names)


def _connect(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True))


def sqlite_tables(path: Path) -> dict[str, list[str]]:
    """The columns of each table and view."""
    with _connect(path) as connection:
        names = connection.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')").fetchall()
        columns = "SELECT name FROM pragma_table_info(?)"
        return {name: [column for (column,) in connection.execute(columns, [name])] for (name,) in names}


def read_sqlite(path: Path, selector: str) -> Table:
    with _connect(path) as connection:
        frame = _fetch(connection.cursor(), _statement(selector))
    return Table.of(frame, Part(f"{path}#{selector[:40]}", "SQLite"))


def read_postgres(source: str) -> Table:
    """`source` is a connection URL, `#`, and a table or query. No message repeats any of the password."""
    try:
        import psycopg
    except ImportError:
        raise missing_extra("Reading from PostgreSQL", "postgres") from None

    url, _, selector = re.sub(r"^(\w+)\+\w+", r"\1", source).partition("#")  # without SQLAlchemy's driver name
    parts = re.fullmatch(r"\w+://(?:[^:@/]*(?::([^@/]*))?@)?((?:\[[^]]*\]|[^:@/?]*)(?::\d+)?/[^@?]*)(\?.*)?", url)
    if not parts or not selector.strip():
        raise InputError(
            "Write a PostgreSQL source as postgresql://USER@HOST/DATABASE#TABLE or ...#SELECT ... "
            "Put a password in PGPASSWORD, or percent-encode it in the URL."
        )
    name = f"postgresql://{parts[2]}#{selector[:40]}"
    try:
        with psycopg.connect(url, connect_timeout=20) as connection:
            connection.read_only = True
            with connection.cursor("thawrec") as cursor:  # a named cursor streams
                return Table.of(_fetch(cursor, _statement(selector)), Part(name, "PostgreSQL"))
    except (psycopg.Error, InputError) as error:
        message = str(error).strip()
        for secret in filter(None, [parts[1], *re.findall(r"password=([^&]*)", url)]):
            message = message.replace(secret, "***").replace(unquote(secret), "***")
        raise InputError(f"Can't read {name}: {message}") from None
