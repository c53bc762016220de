"""What a change would do to the catalogue. Nothing here changes it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from thawrec.arrays import Array
from thawrec.data.options import DataOptions
from thawrec.data.prose import with_text
from thawrec.data.table import stack
from thawrec.data.tables import TEXT, VECTOR
from thawrec.state.catalogue import Catalogue
from thawrec.state.changes import NO_ITEMS, Change
from thawrec.state.columns import KEY, LISTED, keys_of
from thawrec.state.groups import Groups


@dataclass(frozen=True)
class ItemPlan:
    values: pl.DataFrame  # whole rows, sorted
    rows: Array
    units: Array
    leading: Array  # which of them stand for their unit
    retexted: Array  # the places in `values` of the leading ones that are new or whose text changed, by unit
    columns: pl.DataFrame


@dataclass(frozen=True)
class Plan:
    change: Change
    items: ItemPlan | None = None

    @property
    def wording(self) -> pl.DataFrame:
        """The texts, and any vectors, that have to be embedded."""
        if self.items is None:
            return pl.DataFrame()
        return self.items.values.select(pl.selectors.by_name(TEXT, VECTOR, require_all=False))[self.items.retexted]


def planned(change: Change, catalogue: Catalogue, groups: Groups, options: DataOptions) -> Plan:
    if change.kind != "add":
        return Plan(change)
    given, named = change.items, keys_of(change.events)
    if len(given):
        given = given.with_columns(pl.lit(True).alias(LISTED))
    for domain in {*given["domain"].to_list(), *(domain for domain, _ in named)}:
        catalogue.domain_number(domain)
    rows = catalogue.rows(named)
    if unknown := {named[event] for event in np.flatnonzero(rows < 0).tolist()} - set(keys_of(given)):
        unlisted = pl.DataFrame(sorted(unknown), NO_ITEMS.schema, orient="row")
        given = stack([given, unlisted]) if len(given) else unlisted
    return Plan(change, _planned_items(given, catalogue, groups, options) if len(given) else None)


def _planned_items(given: pl.DataFrame, catalogue: Catalogue, groups: Groups, options: DataOptions) -> ItemPlan:
    rows = catalogue.rows(keys_of(given))
    values = catalogue.columns.updated(given, np.unique(rows[rows >= 0])).sort(KEY)
    rows = catalogue.rows(keys_of(values))
    known = rows >= 0
    rows[~known] = len(catalogue) + np.arange((~known).sum())
    values, changed = _with_text(values, catalogue.columns.rows(rows[known]), known, TEXT in given.columns, options)
    units = groups.place(values, rows)
    vacant = units >= len(catalogue.lead)
    if len(bereft := groups.without_lead(rows, units)):
        if len(others := np.setdiff1d(np.flatnonzero(np.isin(catalogue.unit, bereft)), rows)):  # each may take over
            return _planned_items(stack([given, catalogue.keys(others)]), catalogue, groups, options)
        vacant |= np.isin(units, bereft)
    elected = np.flatnonzero(vacant)
    if len(elected) > 1:  # the first of each unit, by id, that has text
        elected = elected[np.argsort((values[TEXT] == "").to_numpy()[elected], kind="stable")]
        elected = elected[np.unique(units[elected], return_index=True)[1]]
    leading = (catalogue.lead.take(units, mode="clip") == rows) & ~vacant
    leading[elected] = changed[elected] = True
    retexted = np.flatnonzero(leading & changed)
    retexted = retexted[np.argsort(units[retexted])]
    return ItemPlan(values, rows, units, leading, retexted, catalogue.columns.extended(values))


def _with_text(
    values: pl.DataFrame, old: pl.DataFrame, known: Array, sent: bool, options: DataOptions
) -> tuple[pl.DataFrame, Array]:
    """`values` with their TEXT, and whose text or vector is new. `old` has the `known` ones as they were."""
    changed = ~known
    if sent:
        values = values.with_columns(pl.col(TEXT).fill_null(""))
    else:
        text = with_text(values, options)[TEXT]
        if len(old):  # where the text columns say what they did, the text stays, even if it came ready-made
            same = text.filter(known) == with_text(old, options)[TEXT]
            text = text.scatter(np.flatnonzero(known)[same.to_numpy()], old[TEXT].filter(same))
        values = values.with_columns(text)
    changed[known] = (values[TEXT].filter(known) != old[TEXT]).to_numpy()
    if VECTOR in values.columns:
        changed |= values[VECTOR].is_not_null().to_numpy()
    return values, changed
