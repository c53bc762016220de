"""The items by id.

Each item has a *row* here. Scorers know *units*: a product with all its variants, or else the item alone.
"""

from bisect import bisect
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from thawrec.arrays import Array, Arrays
from thawrec.data.ids import as_id
from thawrec.errors import InputError, unknown
from thawrec.state.columns import Columns
from thawrec.state.ids import Ids


def as_list(references: Any) -> list[Any]:
    """One reference to an item or user, or any collection of them."""
    if hasattr(references, "to_pylist"):
        return references.to_pylist()
    if isinstance(references, str | bytes | Mapping) or not isinstance(references, Iterable):
        return [references]
    return pl.DataFrame(references).to_dicts() if hasattr(references, "columns") else list(references)


class Catalogue:
    def __init__(self, domains: list[str], ids: pl.Series, arrays: Arrays, columns: Callable[[], pl.DataFrame]) -> None:
        self.domains, self.ids, self.columns = domains, Ids(ids), Columns(columns, len(ids))
        self.domain, self.unit = arrays["domain"], arrays["unit"]  # of each row
        self.order = arrays["order"]  # the rows by (domain, id)
        self.lead = arrays["lead"]  # of each unit: the row whose text stands for it
        self.fresh = arrays["fresh"]  # of each unit: it had no events at fit time

    def __len__(self) -> int:
        return len(self.ids)

    def arrays(self) -> Arrays:
        return {name: getattr(self, name) for name in ("domain", "unit", "order", "lead", "fresh")}

    @cached_property
    def _rows(self) -> dict[str, dict[str, int]]:
        members = (np.flatnonzero(self.domain == number) for number in range(len(self.domains)))
        tables = (dict(zip(self.ids.names[rows], rows.tolist(), strict=True)) for rows in members)
        return dict(zip(self.domains, tables, strict=True))

    @cached_property
    def place(self) -> Array:
        """Each row's place in `order`."""
        place = np.empty(len(self), np.int32)
        place[self.order] = np.arange(len(self))
        return place

    @cached_property
    def shares_ids(self) -> bool:
        """Whether two domains have an id in common, so that an id alone can't be trusted to tell its domain."""
        return self.ids.series.n_unique() < len(self)

    def key(self, row: int) -> tuple[str, str]:
        return self.domains[self.domain[row]], self.ids.names[row]

    def domain_number(self, domain: Any) -> int:
        if domain not in self.domains:
            raise unknown("domain", domain, self.domains)
        return self.domains.index(domain)

    def rows(self, keys: Iterable[tuple[str, str]]) -> Array:
        """The row of each (domain, id), or -1."""
        tables = self._rows
        return np.array([tables[domain].get(item, -1) if domain in tables else -1 for domain, item in keys], np.int32)

    def matches(self, reference: Any) -> list[int]:
        """The rows that an id, a (domain, id) pair or a mapping with `item` and perhaps `domain` can mean."""
        domain = None
        if not isinstance(reference, str) or not reference.isascii():
            if isinstance(reference, Mapping):
                if "item" not in reference:
                    raise InputError(f"An item given as a mapping needs the key 'item', but has: {list(reference)}.")
                domain, reference = reference.get("domain"), reference["item"]
            elif hasattr(reference, "basis"):  # a row of a result
                domain, reference = reference.domain, reference.item
            elif isinstance(reference, tuple | list):
                if len(reference) != 2:
                    raise InputError(f"An item is an id or a (domain, id) pair, not {reference!r}.")
                domain, reference = reference
            reference = as_id(reference)
        if domain is not None:
            self.domain_number(domain)
        tables = self._rows.values() if domain is None else [self._rows[domain]]
        return [table[reference] for table in tables if reference in table]

    def several(self, references: Any) -> list[Any]:
        """As `as_list`, but a lone (domain, id) pair, or a row of a result, is one item."""
        pair = isinstance(references, tuple) and len(references) == 2 and references[0] in self.domains
        lone = hasattr(references, "basis") or (pair and (self.matches(references) or not self.matches(references[0])))
        return [references] if lone else as_list(references)

    def find(self, reference: Any, prefer: Any = None) -> int:
        """The one row that `reference` means, or -1. An id that several domains have is taken to be in `prefer`."""
        rows = self.matches(reference)
        if len(rows) < 2:
            return rows[0] if rows else -1
        keys = [self.key(row) for row in rows]
        for row, (domain, _) in zip(rows, keys, strict=True):
            if domain == prefer:
                return row
        raise InputError(
            f"The domains {', '.join(domain for domain, _ in keys)} each have an item {keys[0][1]!r}. "
            f"Say which: {keys[0]} in Python, {'='.join(keys[0])} on the command line."
        )

    def require(self, reference: Any, prefer: Any = None) -> int:
        if (row := self.find(reference, prefer)) < 0:
            raise InputError(f"Unknown item {reference!r}.")
        return row

    def extend(self, keys: pl.DataFrame) -> None:
        """Add rows for these new (domain, item) pairs, which are sorted."""
        known, names = len(self), self.ids.names
        domain = np.array([self.domains.index(name) for name in keys["domain"]], np.int32)
        pairs = list(zip(domain.tolist(), keys["item"], strict=True))
        places = [bisect(self.order, pair, key=lambda row: (self.domain[row], names[row])) for pair in pairs]
        for row, (number, item) in enumerate(pairs, known):
            self._rows[self.domains[number]][item] = row
        self.order = np.insert(self.order, places, np.arange(known, known + len(keys)))
        self.domain = np.concatenate([self.domain, domain])
        self.unit = np.concatenate([self.unit, np.full(len(keys), -1, np.int32)])
        self.ids.extend(keys["item"])
        self.__dict__.pop("place", None)
        self.__dict__.pop("shares_ids", None)

    def assign(self, rows: Array, units: Array, leads: Array) -> None:
        """Put `rows` into `units`. `leads` has a row for each new unit."""
        self.unit[rows] = units
        self.lead = np.concatenate([self.lead, leads])
        self.fresh = np.concatenate([self.fresh, np.ones(len(leads), bool)])
