"""Variants of one product, pooled by the item column that the `group` option names."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from thawrec.arrays import Array
from thawrec.data.tables import PUBLISHED, TEXT, Tables
from thawrec.errors import InputError, unknown
from thawrec.state.catalogue import Catalogue
from thawrec.state.columns import KEY

LEAD = "_lead"


def _parents(values: pl.Series) -> pl.Series:
    """Null for an item that stands alone."""
    if values.dtype.is_nested():
        raise InputError(f"The group column {values.name!r} must hold one value for each item, not {values.dtype}.")
    if values.dtype.is_numeric():
        return values.fill_nan(None) if values.dtype.is_float() else values
    return values.cast(pl.String).replace("", None)


def pooled(tables: Tables, group: str) -> tuple[Tables, pl.DataFrame]:
    """`tables` with each product's variants replaced by its first one with text; and every item, with that as LEAD."""
    if group not in tables.items.columns:
        raise unknown("group column", group, (name for name in tables.items.columns[2:] if name[0] != "_"))
    items = tables.items.with_columns(_parent=_parents(tables.items[group])).sort(pl.col(TEXT) == "", "item")
    parents = items["_parent"].drop_nulls().cast(pl.String)
    none = parents.str.contains(r"(?i)^(0|-1|0\.0|-1\.0|null|none|nan|n/a|-)$")
    if none.sum() >= max(20, 3 * parents.filter(~none).unique_counts().to_numpy().max(initial=0)):
        raise InputError(
            f"{none.sum():,} items have {parents.filter(none)[0]!r} in the group column {group!r}, which would make "
            "them one product. Leave the cell empty for an item that stands alone."
        )

    def shared(own: str, value: pl.Expr) -> pl.Expr:
        return pl.when(pl.col("_parent").is_null()).then(own).otherwise(value.over("domain", "_parent"))

    items = items.with_columns(shared("item", pl.first("item")).alias(LEAD))
    leads = items.with_columns(shared(PUBLISHED, pl.min(PUBLISHED))) if PUBLISHED in items.columns else items
    events = tables.events.join(items.select(*KEY, LEAD), on=KEY, how="left", maintain_order="left")
    events = events.with_columns(item=pl.coalesce(LEAD, "item")).drop(LEAD)
    leads = leads.filter(pl.col(LEAD) == pl.col("item")).drop(LEAD, "_parent")
    return replace(tables, events=events, items=leads), items.drop("_parent")


class Groups:
    """Which unit an item that comes after the fit belongs to."""

    def __init__(self, catalogue: Catalogue, column: str | None) -> None:
        self._catalogue, self._column = catalogue, column

    def _keys(self, items: pl.DataFrame) -> list[tuple[str, Any] | None]:
        if self._column not in items.columns:
            return [None] * len(items)
        # As text, with 17.0 as 17, since a later table may widen the column's type.
        parents = _parents(items[self._column]).cast(pl.String).str.replace(r"^(-?\d+)\.0$", "${1}")
        return [None if key[1] is None else key for key in zip(items["domain"], parents, strict=True)]

    @cached_property
    def _units(self) -> dict[Any, int]:
        columns = self._catalogue.columns
        keys = self._keys(pl.DataFrame([columns.column("domain"), columns.column(str(self._column))]))
        return {key: unit for key, unit in zip(keys, self._catalogue.unit.tolist(), strict=True) if key}

    def place(self, items: pl.DataFrame, rows: Array) -> Array:
        """The unit of each of `items`, at `rows`; new units come next in number. This changes nothing."""
        catalogue = self._catalogue
        known = rows < len(catalogue)
        units = np.full(len(rows), -1, np.int32)
        units[known] = catalogue.unit[rows[known]]
        count = len(catalogue.lead)
        if not self._column:
            units[~known] = np.arange(count, count + (~known).sum())
            return units
        before = dict(zip(np.flatnonzero(known).tolist(), self._keys(catalogue.columns.rows(rows[known])), strict=True))
        founded: dict[Any, int] = {}
        for index, key in enumerate(self._keys(items)):
            if index in before and key == before[index]:
                continue
            if key and (unit := founded.get(key, self._units.get(key))) is not None:
                units[index] = unit
            elif index not in before or before[index]:  # an item that stood alone keeps its unit and its history
                units[index], count = count, count + 1
            founded[key] = units[index]
        return units

    def without_lead(self, rows: Array, units: Array) -> Array:
        """The known units that these moves touch, and whose lead has left them or is leaving."""
        if not self._column:
            return units[:0]
        unit, lead = self._catalogue.unit, self._catalogue.lead
        leaving = rows[(rows < len(unit)) & (unit.take(rows, mode="clip") != units)]
        touched = np.union1d(unit[leaving], units[units < len(lead)])
        return touched[np.isin(lead[touched], leaving) | (unit[lead[touched]] != touched)]

    def joining(self, rows: Array, units: Array) -> tuple[Array, Array]:
        """Of the known `rows` that stood alone and now join a product: their own units, and those among `units`."""
        before = self._catalogue.unit[rows]
        moved = np.flatnonzero(before != units)
        if len(moved):
            moved = moved[[key is None for key in self._keys(self._catalogue.columns.rows(rows[moved]))]]
        return before[moved], units[moved]

    def remember(self, items: pl.DataFrame, units: Array) -> None:
        if self._column:
            self._units.update((key, unit) for key, unit in zip(self._keys(items), units.tolist(), strict=True) if key)
