"""The items by id.

Each item has a *row* here. Scorers know *units*: a product with all its variants, or else the item alone.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from thawrec.arrays import Array, Arrays
from thawrec.data.ids import as_id
from thawrec.errors import InputError, unknown
from thawrec.state.columns import Columns
from thawrec.state.growing import Growing
from thawrec.state.ids import Ids

_ARRAYS = ("domain", "unit", "order", "lead", "fresh")
FEW = 8  # rows, up to which shifting the order in place is quicker than making it anew


def as_list(references: Any) -> list[Any]:
    """One reference to an item or user, or any collection of them."""
    if hasattr(references, "to_pylist"):
        return references.to_pylist()
    if isinstance(references, str | bytes | Mapping) or not isinstance(references, Iterable):
        return [references]
    return pl.DataFrame(references).to_dicts() if hasattr(references, "columns") else list(references)


def named(reference: Any) -> tuple[Any, str]:
    """The domain, or None, and the id in an id, a (domain, id) pair or a mapping with `item` and perhaps `domain`."""
    if isinstance(reference, str) and reference.isascii():
        return None, reference
    if isinstance(reference, Mapping):
        if "item" not in reference:
            raise InputError(f"An item given as a mapping needs the key 'item', but has: {list(reference)}.")
        return reference.get("domain"), as_id(reference["item"])
    if hasattr(reference, "basis"):  # a row of a result
        return reference.domain, as_id(reference.item)
    if not isinstance(reference, tuple | list):
        return None, as_id(reference)
    if len(reference) != 2:
        raise InputError(f"An item is an id or a (domain, id) pair, not {reference!r}.")
    return reference[0], as_id(reference[1])


class Catalogue:
    def __init__(self, domains: list[str], ids: pl.Series, arrays: Arrays, columns: Callable[[], pl.LazyFrame]) -> None:
        self.domains, self.ids, self.columns = domains, Ids(ids), Columns(columns, len(ids))
        self.domain, self.unit = arrays["domain"], arrays["unit"]  # of each row
        self.order = arrays["order"]  # the rows by (domain, id)
        self.lead = arrays["lead"]  # of each unit: the row whose text stands for it
        self.fresh = arrays["fresh"]  # of each unit: it had no events at fit time
        self._growing = {name: Growing(arrays[name]) for name in _ARRAYS}

    def __len__(self) -> int:
        return len(self.ids)

    def arrays(self) -> Arrays:
        return {name: getattr(self, name) for name in _ARRAYS}

    def warm_up(self) -> None:
        self.ids.lookup, self.place, self.shares_ids, self.columns.rows(self.lead[:1])

    def _place_for(self, domain: int, item: str) -> int:
        """Where in `order` an item is, or would be."""
        names, domains = self.ids.names, self.domain.data
        return bisect_left(self.order.data, (domain, item), key=lambda row: (domains[row], names[row]))

    @cached_property
    def place(self) -> Array:
        """Each row's place in `order`."""
        place = np.empty(len(self), np.int32)
        place[self.order] = np.arange(len(self), dtype=np.int32)
        return place

    @cached_property
    def shares_ids(self) -> bool:
        """Whether two domains have an id in common, so that an id alone can't be trusted to tell its domain."""
        return self.ids.series.n_unique() < len(self)

    def key(self, row: int) -> tuple[str, str]:
        return self.domains[self.domain[row]], self.ids.names[row]

    def keys(self, rows: Array) -> pl.DataFrame:
        domains = pl.Series(self.domains).gather(self.domain[rows])
        return pl.DataFrame({"domain": domains, "item": self.ids.series.gather(rows)})

    def domain_number(self, domain: Any) -> int:
        if domain not in self.domains:
            raise unknown("domain", domain, self.domains)
        return self.domains.index(domain)

    def rows(self, keys: Iterable[tuple[str, str]]) -> Array:
        """The row of each (domain, id), or -1."""
        if not (keys := list(keys)):  # without making the lookup
            return np.empty(0, np.int32)
        numbers = {domain: number for number, domain in enumerate(self.domains)}
        wanted = np.array([[numbers.get(domain, -1) for domain, _ in keys]], np.int32)
        return self.ids.lookup.find([item for _, item in keys], self.domain, wanted)

    def rows_in(self, domains: Sequence[int], ids: Sequence[str]) -> Array:
        """For each of `domains`, the row of each id, or -1."""
        wanted = np.array(domains, np.int32).reshape(-1, 1)
        return self.ids.lookup.find(ids, self.domain, wanted).reshape(len(domains), len(ids))

    def matches(self, reference: Any) -> list[int]:
        """The rows that a reference to an item can mean."""
        domain, item = named(reference)
        domains = range(len(self.domains)) if domain is None else [self.domain_number(domain)]
        return [row for row in self.rows_in(domains, [item])[:, 0].tolist() if row >= 0]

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
        known, ids = len(self), keys["item"].to_list()
        domain = np.array([self.domains.index(name) for name in keys["domain"]], np.int32)
        places = list(map(self._place_for, domain.tolist(), ids))
        if self.__dict__.get("shares_ids") is False:
            self.shares_ids = len(set(ids)) < len(ids) or bool(self.ids.lookup.find(ids).max() >= 0)
        self._insert(np.arange(known, known + len(keys)), places)
        self._append(domain=domain, unit=np.full(len(keys), -1))
        self.ids.extend(keys["item"])

    def _insert(self, rows: Array, places: list[int]) -> None:
        """Put each of `rows` into `order`, before what is now at its place."""
        if len(rows) > FEW:
            self.order = np.insert(self.order, places, rows)
            self._growing["order"] = Growing(self.order)
            self.__dict__.pop("place", None)
            self._growing.pop("place", None)
            return
        for row, place in zip(rows.tolist()[::-1], places[::-1], strict=True):
            self._append(order=rows[:1])
            self.order.data[place + 1 :] = self.order.data[place:-1]
            self.order[place] = row
        if "place" in self.__dict__:
            for place in reversed(places):
                self.place += self.place >= place
            self._growing.setdefault("place", Growing(self.place))
            self._append(place=places + np.arange(len(rows)))

    def _append(self, **values: Array) -> None:
        for name, more in values.items():
            setattr(self, name, self._growing[name].append(more))

    def assign(self, rows: Array, units: Array, leading: Array, founded: int) -> None:
        """Put `rows` into `units`, of which `founded` are new. The `leading` ones stand for theirs."""
        self._append(lead=np.zeros(founded, np.int32), fresh=np.ones(founded, bool))
        self.unit[rows], self.lead[units[leading]] = units, rows[leading]
