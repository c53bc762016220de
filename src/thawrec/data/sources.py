"""Whatever a user passes as a table, into Tables of raw columns."""

import io
import os
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from thawrec.data.delimited import Judge, distinct
from thawrec.data.names import USUAL, key
from thawrec.data.options import DataOptions, given_names
from thawrec.data.records import as_columns, check_width, from_columns, from_records
from thawrec.data.table import MOST_CELL_BYTES, Part, Table
from thawrec.errors import InputError


def by_domain(sources: Any, options: DataOptions) -> dict[str | None, Any]:
    """Sources by the domain that they were given for; None where none was named."""
    if sources is None:
        return {}
    if not isinstance(sources, Mapping) or _is_table(sources, options):
        return {None: sources}
    for domain in sources:
        if not isinstance(domain, str) or not domain:
            raise InputError(f"A domain's name is text, not {domain!r}.")
    return {domain: source for domain, source in sources.items() if source is not None}


def _is_table(mapping: Mapping[Any, Any], options: DataOptions) -> bool:
    """Whether a dict is one row or a table by columns, and not sources by domain."""
    ids = set(map(key, given_names(options.item_column) + given_names(options.id_column)))
    return any(key(str(name)) in USUAL["id"][0] | USUAL["user"][0] | ids for name in mapping)


def read_source(source: Any, label: str, options: DataOptions, judge: Judge) -> list[Table]:
    """One table for each file or data frame. `label` names a table that has no path."""
    return [_tidied(table) for table in _tables(source, label, options, judge)]


def _tables(source: Any, label: str, options: DataOptions, judge: Judge) -> list[Table]:
    if isinstance(source, str) and re.match(r"postgres(ql)?(\+\w+)?://", source):
        from thawrec.data.sql import read_postgres

        return [read_postgres(source)]
    if isinstance(source, str | os.PathLike):
        from thawrec.data.files import read_files

        return read_files(os.fsdecode(source), options, judge)
    if isinstance(source, io.IOBase):
        raise InputError(f"Can't read {label} from an open file. Give its path, or a table.")
    if isinstance(source, Iterator):
        source = list(source)
    if isinstance(source, list | tuple) and source and not isinstance(source[0], Mapping | tuple):
        labels = [f"{label} {number}" for number in range(1, len(source) + 1)] if len(source) > 1 else [label]
        return [table for one, name in zip(source, labels, strict=True) for table in _tables(one, name, options, judge)]
    try:
        return [Table.of(_frame(source), Part(label, type(source).__name__))]
    except (InputError, UnicodeError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Can't read {label}: {error}") from None


def _frame(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.collect() if isinstance(source, pl.LazyFrame) else source
    if isinstance(source, list | tuple):
        return from_records(source)
    if isinstance(source, Mapping):
        whole = all(hasattr(values, "__len__") and not isinstance(values, str | dict) for values in source.values())
        return (
            from_columns({name: list(values) for name, values in source.items()}) if whole else from_records([source])
        )
    if "pandas" in sys.modules and isinstance(source, (pandas := sys.modules["pandas"]).DataFrame | pandas.Series):
        return _from_pandas(pandas.DataFrame(source))
    if hasattr(source, "to_polars"):  # such as another model's lists
        return _frame(source.to_polars())
    if hasattr(source, "__arrow_c_stream__") or hasattr(source, "__arrow_c_array__"):
        return pl.DataFrame(source)
    raise InputError(f"give a path, a pandas, polars or Arrow table, or a list of dicts, not {type(source).__name__}.")


def _from_pandas(frame: Any) -> pl.DataFrame:
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    columns: list[pl.Series] = []
    for number, name in enumerate(distinct([str(name) for name in frame.columns])):
        column = frame.iloc[:, number]
        kind = str(column.dtype).lower()
        if kind.startswith("period"):
            column = column.dt.to_timestamp()
        if kind.startswith(("object", "category", "sparse", "interval", "complex")):  # Arrow refuses these, or a mix
            columns.extend(as_columns(name, column.astype(object).where(column.notna(), None).tolist()))
        else:
            columns.append(pl.Series(name, pl.from_pandas(column, nan_to_null=False)))
    return pl.DataFrame(columns)


def _tidied(table: Table) -> Table:
    """With plain names and types, within the limits, and without rows that hold nothing."""
    frame = table.frame
    if (names := distinct(frame.columns)) != frame.columns:
        frame = pl.DataFrame([column.alias(name) for name, column in zip(names, frame, strict=True)])
    while structs := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(structs, separator=".")
    columns: list[pl.Series] = []
    try:
        check_width(frame.width)
        for name, column in zip(distinct(frame.columns), frame, strict=True):
            if column.dtype == pl.Object:
                columns.extend(as_columns(name, column.to_list()))
            else:
                columns.append(
                    (column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column).alias(name)
                )
    except InputError as error:
        raise InputError(f"Can't read {table.name}: {error}") from None
    table = table.with_frame(pl.DataFrame(columns))
    for column in columns:
        if column.dtype == pl.String and column.estimated_size() > MOST_CELL_BYTES:
            problem = f"is above the limit of {MOST_CELL_BYTES >> 20} MB for a cell."
            table.refuse(column.str.len_bytes() > MOST_CELL_BYTES, column, problem)
    if columns and all(column.has_nulls() for column in columns):
        table = table.filter(table.frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series())
    return table
