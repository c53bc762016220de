"""Tables for people to read."""

import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

LONGEST_TITLE = 100
# Control characters, and those that reverse the direction of what follows, would act on a terminal.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(value: Any) -> str:
    """A value on one line, as text and nothing more."""
    if isinstance(value, list):
        return ", ".join(map(printable, value))
    text = "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def as_text(table: "pl.DataFrame") -> str:
    """Aligned columns, with numbers to the right."""
    from rich.cells import cell_len

    columns = []
    for column in table:
        cells = [printable(value) for value in [column.name, *column.to_list()]]
        width = max(map(cell_len, cells))
        gaps = [" " * (width - cell_len(cell)) for cell in cells]
        columns.append(map(str.__add__, *((gaps, cells) if column.dtype.is_numeric() else (cells, gaps))))
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def as_title(text: str) -> str:
    title = " ".join(text.split())
    return title if len(title) <= LONGEST_TITLE else f"{title[: LONGEST_TITLE - 1]}…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
