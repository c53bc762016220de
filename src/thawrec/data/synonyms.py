"""Rows from several programs name one field in several ways. Columns that no row has both of become one."""

from collections.abc import Iterable, Sequence

import polars as pl

from thawrec.data.ids import as_ids
from thawrec.data.names import USUAL, key, spelled
from thawrec.data.options import DataOptions, given_names
from thawrec.data.table import Table, stack

_IDS = ("user", "session", "item", "id")
_FIRST_RANK_ONLY = ("item", "id", "rating")  # a `url` is no `item_id`, and `liked` is on another scale than `stars`


def unified(table: Table, roles: Iterable[str], options: DataOptions, later: bool) -> Table:
    """With one column for each spelling of a name, such as `Price` and `price`, and for each role."""
    if not table.typed or sum(column.has_nulls() for column in table.frame) < 2:
        return table
    spellings: dict[str, list[str]] = {}
    for name in table.frame.columns:
        spellings.setdefault(key(name), []).append(name)
    for alike, names in spellings.items():
        table = _merged(table, names, any(alike in USUAL[role][0] for role in _IDS))
    for role in roles:
        columns = table.frame.columns
        given = given_names(getattr(options, f"{role}_column"))
        ranks = USUAL[role][: 1 if role in _FIRST_RANK_ONLY else None]
        names = [column for name in given if (column := spelled(name, columns))]
        names += [column for rank in ranks for column in columns if key(column) in rank and column not in names]
        # At a fit, `product_id` and `article_id` may number different things, and an option names the one column.
        plain = role not in _IDS or {"user", "session", "item"} & set(map(key, names))
        if later or (plain and not given):
            table = _merged(table, list(dict.fromkeys(names)), role in _IDS)
    return table


def _merged(table: Table, names: Sequence[str], ids: bool) -> Table:
    """The first of `names` takes in those of the others that only fill its gaps."""
    for name in names[1:]:
        frame = table.frame
        pair = [frame[names[0]], frame[name]]
        if (pair[0].is_not_null() & pair[1].is_not_null()).any():
            continue
        pair = [as_ids(column, table) if ids else column for column in pair]
        both = stack(column.to_frame(names[0]) for column in [column for column in pair if column.count()] or pair[:1])
        one = (
            both if len(both) == len(frame) else both[: len(frame)].select(pl.first().fill_null(both[len(frame) :, 0]))
        )
        table = table.with_frame(frame.drop(name).with_columns(one.to_series()))
    return table
