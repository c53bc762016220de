"""A table on its way in, which knows the file and row that each of its rows came from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from thawrec.arrays import Array, offsets
from thawrec.data.names import samples
from thawrec.data.tables import Dropped
from thawrec.errors import InputError

MOST_CELL_BYTES = 2**24
MOST_COLUMNS = 5000
MOST_NESTING = 64


@dataclass(frozen=True)
class Part:
    """One file, sheet, query result or data frame."""

    name: str  # for messages; never holds a password
    how: str  # the format, as `check` shows it
    first_row: int = 1  # the number that the user's editor shows for the first row of data
    typed: bool = True  # false where every cell arrives as text


_REQUEST = Part("The request", "value")


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    parts: tuple[Part, ...]
    part: Array  # each row's part
    row: Array  # each row's position in its part

    @classmethod
    def of(cls, frame: pl.DataFrame, part: Part) -> "Table":
        return cls(frame, (part,), np.zeros(len(frame), np.int32), np.arange(len(frame), dtype=np.uint32))

    @classmethod
    def join(cls, tables: Sequence["Table"]) -> "Table":
        """The rows of all, end to end."""
        if len(tables) == 1:
            return tables[0]
        starts = offsets(np.array([len(table.parts) for table in tables])).tolist()
        return cls(
            stack(table.frame for table in tables),
            tuple(part for table in tables for part in table.parts),
            np.concatenate([table.part + start for table, start in zip(tables, starts, strict=False)]),
            np.concatenate([table.row for table in tables]),
        )

    @property
    def name(self) -> str:
        return self.parts[0].name + (f" and {len(self.parts) - 1} more" if len(self.parts) > 1 else "")

    @property
    def typed(self) -> bool:
        return all(part.typed for part in self.parts)

    def with_frame(self, frame: pl.DataFrame) -> "Table":
        """The same rows with other columns."""
        return replace(self, frame=frame)

    def filter(self, mask: pl.Series) -> "Table":
        kept = mask.to_numpy()
        return Table(self.frame.filter(mask), self.parts, self.part[kept], self.row[kept])

    def drop(self, mask: pl.Series, reason: str, dropped: list[Dropped]) -> "Table":
        """Take rows out, and enter them in `dropped`."""
        if not mask.any():
            return self
        gone = mask.to_numpy()
        parts, rows = self.part[gone], self.row[gone]
        for number in np.unique(parts):
            part = self.parts[number]
            dropped.append(Dropped(part.name, reason, rows[parts == number] + part.first_row))
        return self.filter(~mask)

    def refuse(self, mask: pl.Series, column: pl.Series, problem: str) -> None:
        """Raise an error about the first cell of `column` in `mask`, if there is one."""
        if not mask.any():
            return
        rows = mask.arg_true()
        first = rows[0]
        part = self.parts[self.part[first]]
        value = column[first]
        shown = "an empty cell" if value is None else samples([list(value) if isinstance(value, pl.Series) else value])
        more = f" ({len(rows):,} rows are like this.)" if len(rows) > 1 else ""
        if part == _REQUEST:
            raise InputError(f"{column.name}: {shown} {problem}")
        place = f"{part.name}, row {self.row[first] + part.first_row}"
        raise InputError(f"{place}: {shown} in column {column.name!r} {problem}{more}")


def lone(value: Any, name: str) -> tuple[pl.Series, Table]:
    """One value of a request, as a column that the rules for tables can read."""
    column = pl.Series(name, [value])
    return column, Table.of(column.to_frame(), _REQUEST)


def stack(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate by column name. A column whose types clash becomes text, or lists of text if some are lists."""
    frames = list(frames)
    if len(frames) == 1:
        return frames[0]
    types: dict[str, set[pl.DataType]] = {}
    for frame in frames:
        for name, dtype in frame.schema.items():
            types.setdefault(name, set()).update([dtype] if dtype != pl.Null else [])
    clashing = {name: found for name, found in types.items() if len(found) > 1}
    for name, found in clashing.items():
        if not all(dtype.is_numeric() for dtype in found):
            lists = any(isinstance(dtype, pl.List | pl.Array) for dtype in found)
            frames = [frame.with_columns(_loosened(frame[name], lists)) if name in frame else frame for frame in frames]
    return pl.concat(frames, how="diagonal_relaxed")


def _loosened(column: pl.Series, lists: bool) -> pl.Series:
    if isinstance(column.dtype, pl.List | pl.Array) and not column.dtype.inner.is_nested():
        return column.cast(pl.List(pl.String))
    texts = as_text(column)
    if not lists:
        return texts
    return pl.Series(column.name, [None if text is None else [text] for text in texts], pl.List(pl.String))


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series(column.name, [None if cell is None else str(cell) for cell in column.to_list()], pl.String)
    return column.cast(pl.String)


def blank(count: int, value: Any, dtype: pl.DataType | type[pl.DataType], name: str = "") -> pl.Series:
    """A column of one value; far quicker than `pl.repeat` for a few rows."""
    return pl.Series(name, [value], dtype).new_from_index(0, count)
