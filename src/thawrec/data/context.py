"""What one reading has to go on, and what it has found out so far."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import msgspec
import polars as pl

from thawrec.data.names import find
from thawrec.data.options import DataOptions, in_domain
from thawrec.data.table import Table
from thawrec.data.tables import Dropped


@dataclass
class Context:
    options: DataOptions
    later: bool = False  # the rows are for a fitted model, whose choices stand
    calendar: bool | None = None  # None until a time has been read
    local: bool = False  # as in Tables
    notes: list[str] = field(default_factory=list)
    layouts: list[str] = field(default_factory=list)
    dropped: list[Dropped] = field(default_factory=list)
    detected: dict[str, dict[str, Any]] = field(default_factory=dict)  # by option and domain

    def option(self, name: str, domain: str) -> Any:
        """What was given for this domain, or else detected."""
        given = in_domain(getattr(self.options, name), domain)
        return self.detected.get(name, {}).get(domain) if given is None else given

    def settle(self, name: str, domain: str, value: Any) -> Any:
        """Take `value` for an option that is still open, and return the option."""
        if value is not None and self.option(name, domain) is None:
            self.detected.setdefault(name, {})[domain] = value
        return self.option(name, domain)

    def change(self, **values: Any) -> None:
        self.options = msgspec.structs.replace(self.options, **values)

    def column(self, role: str, table: Table, domain: str, partner: Collection[str] = ()) -> str | None:
        """The column that plays `role`. An item table's id column may go by the name that the interactions use."""
        columns = table.frame.columns
        given = in_domain(getattr(self.options, f"{role}_column"), domain)
        if role == "id" and given is None:
            given = in_domain(self.options.item_column, domain)
        name = find(role, columns, table.name, given, partner)
        self.settle(f"{role}_column", domain, name)
        return name

    def describe(self, table: Table, roles: dict[str, str]) -> None:
        if ", cp1252" in table.parts[0].how and not self.options.encoding:
            self.notes.append(f"{table.name} is not UTF-8 and is read as Windows-1252 (option encoding).")
        columns = ", ".join(f"{role} = {name!r}" for role, name in roles.items())
        self.layouts.append(f"{table.name}: {table.parts[0].how}; {len(table.frame):,} rows; {columns}")

    def drop(self, table: Table, mask: pl.Series, reason: str) -> Table:
        return table.drop(mask, reason, self.dropped)

    def with_items(self, table: Table, name: str) -> Table:
        """The rows that name an item. `name` is the user's for the column `item`."""
        ids = table.frame["item"]
        if self.later and table.typed and ids.has_nulls():
            table.refuse(ids.is_null(), ids.alias(name), "names no item.")
        return self.drop(table, (ids == "(not set)").fill_null(True), "no item id")  # Google Analytics' empty cell

    def resolved(self, domains: list[str]) -> DataOptions:
        """The options with what was detected filled in: one value where all domains agree, or else one for each."""
        values = {}
        for name in self.detected:
            each = {domain: value for domain in domains if (value := self.option(name, domain)) is not None}
            same = [value for value in each.values() if value == next(iter(each.values()))]
            values[name] = same[0] if len(same) == len(domains) else each
        return msgspec.structs.replace(self.options, **values)
