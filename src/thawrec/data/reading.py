"""From users' sources to Tables: for a fit, for a fitted model, and for a list of users."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import polars as pl

from thawrec.data import events
from thawrec.data.context import Context
from thawrec.data.delimited import Judge
from thawrec.data.ids import as_ids, has_own_users
from thawrec.data.items import read_items
from thawrec.data.names import TITLES, candidates, find, key, listing, missing, samples, spelled
from thawrec.data.options import DataOptions, given_names, listed
from thawrec.data.prose import with_text
from thawrec.data.sources import by_domain, read_source
from thawrec.data.synonyms import unified
from thawrec.data.table import Table
from thawrec.data.tables import DEFAULT_DOMAIN, TEXT, VECTOR, Tables
from thawrec.errors import InputError, unknown

_ITEM_ROLES = ("id", "published", "vector")
_PER_DOMAIN = ("text", "decimal", "date_order", "item_date_order", "time_unit", "min_rating", "unrated")
Sorted = dict[str, list[Table]]
Home = Callable[[str], str | None]


def read_tables(interactions: Any, items: Any, options: DataOptions) -> Tables:
    """Each of the two is a source, a list of sources, or a dict of those by domain. `items` may be None."""
    context = Context(options)
    logs = _load(interactions, "interactions", options, options.domain_column)
    catalogues = _load(items, "items", options, options.domain_column)
    if not logs:
        raise InputError("There are no interactions. Give a table with a user column and an item column.")
    named = sorted(filter(None, logs.keys() | catalogues.keys())) or [DEFAULT_DOMAIN]
    logs_of, catalogues_of = _assign(logs, named, None), _assign(catalogues, named, None)
    _check_options(options, named, logs_of, catalogues_of)
    found, catalogue = _read(logs_of, catalogues_of, context)
    resolved = context.resolved(named)
    catalogue = with_text(catalogue, resolved)
    _check_events(found, context)
    _check_items(found, catalogue, context)
    return _tables(found, catalogue, resolved, context)


def read_additions(
    interactions: Any,
    items: Any,
    options: DataOptions,
    domains: list[str],
    domain: str | None,
    calendar: bool,
    home: Home = lambda item: None,
) -> Tables:
    """Later rows for a model, read with its fit's options. Items have no TEXT, and null for what was not sent.

    Events without a time keep none, and their cooldown counts from 0. A row that names no domain belongs to the
    `home` of its item, if it has one.
    """
    context = Context(options, later=True, calendar=calendar)
    # `domain` says where a row belongs, as it does in results, unless the fit had a column of that name.
    column = options.domain_column or (None if "item_domain" in options.column_types else "domain")
    logs = _load(interactions, "interactions", options, options.domain_column or "domain", domains)
    catalogues = _load(items, "items", options, column, domains)
    if domain is None and len(domains) > 1:
        _send_home(logs, "item", options, domains, home)
        _send_home(catalogues, "id", options, domains, home)
    found, catalogue = _read(_assign(logs, domains, domain), _assign(catalogues, domains, domain), context)
    return _tables(found, catalogue, options, context)


def _send_home(
    tables: dict[str | None, list[Table]], role: str, options: DataOptions, domains: list[str], home: Home
) -> None:
    """Put each row without a domain under its item's."""
    for table in tables.pop(None, []):
        if (name := _column(role, table, options)) is None:
            raise missing(role, table.frame.columns, table.name)
        ids = as_ids(table.frame[name], table)
        homes = pl.Series([item and home(item) for item in ids], dtype=pl.String)
        problem = f"could be in any domain. Name the domain, as an option or a column: {', '.join(domains)}."
        table.refuse(homes.is_null(), ids.alias(name), problem)
        for domain in homes.unique(maintain_order=True):
            tables.setdefault(domain, []).append(table.filter(homes == domain))


def read_users(source: Any, options: DataOptions) -> list[str]:
    """The ids in a table's user column, each once, in order."""
    users = []
    for table in read_source(source, "users", options, _judge(options, "user")):
        columns = table.frame.columns
        name = _column("user", table, options) or _column("session", table, options) or spelled("id", columns)
        if name is None:
            raise InputError(f"{table.name} has no user column. Give it the header `user`. {listing(columns)}")
        users.append(as_ids(table.frame[name], table).alias("user"))
    return pl.concat(users).drop_nulls().unique(maintain_order=True).to_list() if users else []


def _column(role: str, table: Table, options: DataOptions) -> str | None:
    """The column for `role` in a table whose domain is not known."""
    columns, names = table.frame.columns, given_names(getattr(options, f"{role}_column"))
    return find(role, columns, table.name, next((name for name in names if spelled(name, columns)), None))


def _judge(options: DataOptions, wanted: str) -> Judge:
    """Scores names as the header of a table of interactions (`wanted` is "item"), items ("id") or users."""

    def score(names: Sequence[str]) -> int:
        def has(role: str) -> bool:
            given = given_names(getattr(options, f"{role}_column"))
            return bool(candidates(role, names)) or any(spelled(name, names) for name in given)

        item, user = has("item") or (wanted == "id" and has("id")), has("user") or has("session")
        if wanted == "id":
            return item * (3 - 2 * user + any(key(name).endswith(TITLES) for name in names))
        return user + item if wanted == "item" else int(user)

    return score


def _load(
    sources: Any, kind: str, options: DataOptions, domain_column: str | None, domains: list[str] | None = None
) -> dict[str | None, list[Table]]:
    """Raw tables by domain, or under None. Rows go by their `domain_column` where their source has no domain."""
    loaded: dict[str | None, list[Table]] = {}
    judge = _judge(options, "id" if kind == "items" else "item")
    for domain, source in by_domain(sources, options).items():
        for table in read_source(source, f"the {domain} {kind}" if domain else f"the {kind}", options, judge):
            if not table.frame.width:
                continue
            table = unified(table, ["id"] if kind == "items" else events.ROLES, options, domains is not None)
            name = spelled(domain_column, table.frame.columns) if domain_column else None
            if name is None:
                loaded.setdefault(domain, []).append(table)
                continue
            column = as_ids(table.frame[name], table)
            values = column.unique(maintain_order=True).to_list()
            if domains is not None and not set(values) & set(domains) and (domain or len(domains) == 1):
                loaded.setdefault(domain, []).append(table)  # the user's own column, such as a host name
                continue
            table = table.with_frame(table.frame.drop(name))
            for value in values:
                rows = table if len(values) == 1 else table.filter(column.eq_missing(value))
                loaded.setdefault(value or domain, []).append(rows)
    return loaded


def _assign(tables: dict[str | None, list[Table]], domains: list[str], default: str | None) -> Sorted:
    assigned: Sorted = {}
    for domain, own in tables.items():
        domain = domain or default or (domains[0] if len(domains) == 1 else None)
        if domain is None:
            raise InputError(f"Name the domain of {own[0].name}. Valid: {', '.join(domains)}.")
        if domain not in domains:
            raise unknown("domain", domain, domains)
        assigned.setdefault(domain, []).extend(own)
    return assigned


def _read(logs: Sorted, catalogues: Sorted, context: Context) -> tuple[pl.DataFrame, pl.DataFrame]:
    def id_keys(role: str, tables: Iterable[Table]) -> set[str]:
        return {key(name) for table in tables for name in candidates(role, table.frame.columns)}

    gathered = [
        events.gather(domain, tables, id_keys("id", catalogues.get(domain, [])), context)
        for domain, tables in logs.items()
    ]
    found = events.read_events(gathered, context)
    return found, read_items(catalogues, {log.domain: {key(log.names["item"])} for log in gathered}, context)


def _tables(found: pl.DataFrame, items: pl.DataFrame, options: DataOptions, context: Context) -> Tables:
    notes = [*context.notes, *_losses(context)]
    layouts, dropped = tuple(context.layouts), tuple(context.dropped)
    return Tables(found, items, bool(context.calendar), options, tuple(notes), layouts, dropped, context.local)


def _losses(context: Context) -> list[str]:
    """One line for each reason to drop rows."""
    lines = []
    for reason in dict.fromkeys(dropped.reason for dropped in context.dropped):
        alike = [dropped for dropped in context.dropped if dropped.reason == reason]
        count = sum(len(dropped.rows) for dropped in alike)
        first = f"{alike[0].source}, row {alike[0].rows[0]}"
        lines.append(
            f"Dropped {first}: {reason}." if count == 1 else f"Dropped {count:,} rows, from {first} on: {reason}."
        )
    return lines


def _check_options(options: DataOptions, domains: list[str], logs: Sorted, catalogues: Sorted) -> None:
    """Refuse a domain or column that an option names and the tables lack."""
    roles = [*events.ROLES, *_ITEM_ROLES]
    for name in [*_PER_DOMAIN, *(f"{role}_column" for role in roles)]:
        for domain in option if isinstance(option := getattr(options, name), dict) else []:
            if domain not in domains:
                raise unknown(f"domain in the option {name}:", domain, domains)
    for domain in [] if isinstance(separate := options.separate_users, bool) else listed(separate):
        if domain not in domains:
            raise unknown("domain in the option separate_users:", domain, domains)
    if slashed := [domain for domain in domains if "/" in domain and has_own_users(domain, options)]:
        raise InputError(f"A domain with its own users can't have a slash in its name: {samples(slashed)}.")
    if options.domain_column and domains == [DEFAULT_DOMAIN]:
        raise unknown("domain_column", options.domain_column, logs[DEFAULT_DOMAIN][0].frame.columns)
    for role in roles:
        option, tables = getattr(options, f"{role}_column"), catalogues if role in _ITEM_ROLES else logs
        for domain, name in option.items() if isinstance(option, dict) else [(None, option)]:
            frames = [table.frame for own in tables for table in tables[own] if domain in (own, None)]
            columns = list(dict.fromkeys(column for frame in frames for column in frame.columns))
            if name and not spelled(name, columns):
                raise InputError(f"The option {role}_column names {name!r}, which the table lacks. {listing(columns)}")
    if (bare := logs.keys() - catalogues.keys()) and (idle := catalogues.keys() - logs.keys()):
        raise InputError(
            f"The domain {samples(sorted(bare))} has only interactions, and {samples(sorted(idle))} only items. "
            "Give both tables of a domain the same name."
        )


def _check_events(found: pl.DataFrame, context: Context) -> None:
    if not len(found):
        raise InputError(" ".join(["There are no usable rows of interactions.", *_losses(context)]))
    if not found["weight"].max():
        raise InputError(" ".join(["No interaction counts as a like, so there is nothing to learn.", *context.notes]))


def _check_items(found: pl.DataFrame, items: pl.DataFrame, context: Context) -> None:
    """Say how well the interactions and the item tables meet, and refuse where they never do."""
    facts = items.select("domain", "item", bare=pl.col(VECTOR).is_null() if VECTOR in items else pl.col(TEXT) == "")
    for (domain,), listed_items in facts.group_by("domain", maintain_order=True):
        where = "" if domain == DEFAULT_DOMAIN else f" of {domain}"
        own = found["domain"] == domain
        strangers = found["item"].filter(own & ~found["item"].is_in(listed_items["item"].implode()))
        if 0 < len(strangers) == own.sum():
            raise InputError(
                f"No item id in the interactions{where} is in the item table. "
                f"The interactions have {samples(strangers.head(1000).unique(maintain_order=True))} "
                f"(column {context.option('item_column', domain)!r}), and the item table has "
                f"{samples(listed_items['item'].head(6))} (column {context.option('id_column', domain)!r}). "
                "If these are the wrong columns, set the options item_column and id_column."
            )
        if len(strangers):
            distinct = strangers.unique(maintain_order=True)
            context.notes.append(
                f"{len(strangers):,} interactions{where} name {len(distinct):,} items that the item table lacks, "
                f"which are kept without text: {samples(distinct.head(4), 3)}."
            )
        if (lacking := int(listed_items["bare"].sum())) and (VECTOR in items or lacking < len(listed_items)):
            context.notes.append(f"{lacking:,} items{where} have no {'vector' if VECTOR in items else 'text'}.")
