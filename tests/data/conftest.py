import json

import polars as pl
import pytest

from thawrec.data.options import DataOptions
from thawrec.data.reading import read_additions, read_tables


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read():
    return lambda interactions, items=None, **options: read_tables(interactions, items, DataOptions.pick(options))


@pytest.fixture
def log(read):
    """Reads events with the given columns; each row has a user and an item of its own unless they are given."""

    def log(options=None, **columns):
        count = len(next(iter(columns.values())))
        plain = {"user": [f"u{row}" for row in range(count)], "item": [f"i{row}" for row in range(count)]}
        return read(pl.DataFrame(plain | columns, strict=False), **options or {})

    return log


@pytest.fixture
def catalogue(read):
    """Reads an item table that has an item `a`."""
    return lambda items, **options: read([{"user": "u", "item": "a", "time": 1_700_000_000}], items, **options)


@pytest.fixture
def add():
    """Reads later rows with the options of a fit, after their trip through a saved model's JSON."""

    def add(fitted, interactions=None, items=None, domain=None):
        options = DataOptions.pick(json.loads(json.dumps(fitted.options.to_dict(), allow_nan=False)))
        domains = sorted({*fitted.events["domain"], *fitted.items["domain"]})
        return read_additions(interactions, items, options, domains, domain, fitted.calendar)

    return add
