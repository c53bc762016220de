"""Item tables into one row per item, with typed columns."""

from collections.abc import Collection

import polars as pl

from thawrec.data.context import Context
from thawrec.data.dates import date_order
from thawrec.data.ids import as_ids
from thawrec.data.kinds import as_kind, as_vectors, is_price, kind_of
from thawrec.data.names import find, key, listing, missing, samples, spelled
from thawrec.data.numbers import decimal_mark, unread
from thawrec.data.options import DateOrder, Kind, in_domain
from thawrec.data.prose import prose_columns, text_names
from thawrec.data.table import Table, blank, stack
from thawrec.data.tables import PUBLISHED, TEXT, VECTOR
from thawrec.data.times import as_dates, as_times
from thawrec.errors import InputError, unknown

_RESERVED = ("domain", "item", TEXT, PUBLISHED, VECTOR, "_listed")
_TIME = pl.Datetime("us")  # in UTC
_NO_ITEMS = pl.DataFrame(schema={"domain": pl.String, "item": pl.String})


def read_items(tables: dict[str, list[Table]], partners: dict[str, set[str]], context: Context) -> pl.DataFrame:
    """All domains' items, without TEXT. `partners` is as in `names.find`, by domain."""
    spellings = {key(name): name for name in context.options.column_types} if context.later else {}
    frames = {}
    for domain, own in tables.items():
        renamed = [_renamed(table, domain, partners.get(domain, ()), spellings, context) for table in own]
        frames[domain] = _domain_items(_one_row_each(Table.join(renamed), context), domain, context)
    widths = {frame[VECTOR].dtype for frame in frames.values() if VECTOR in frame}
    if len(widths) > 1:
        raise InputError("The domains' vectors differ in length, so they can't be compared. Use one encoder for all.")
    items = stack(frames.values()) if frames else _NO_ITEMS
    if not context.later:
        _choose_text(frames, context)
        kept = [column for column in items if column.name not in _RESERVED]
        for name in context.options.column_types:
            if not spelled(name, items.columns):
                raise unknown("column in the option column_types:", name, [column.name for column in kept])
        kinds = {column.name: "text" if column.dtype == pl.String else kind_of(column, True) for column in kept}
        context.change(column_types={name: kind for name, kind in kinds.items() if kind})
    return items


def _domain_items(table: Table, domain: str, context: Context) -> pl.DataFrame:
    frame = table.frame
    given = {key(name): kind for name, kind in context.options.column_types.items()}
    own = [column for column in frame if column.name not in _RESERVED]
    kinds = {column.name: given.get(key(column.name)) or kind_of(column, table.typed) for column in own}
    if not table.typed:
        context.settle("decimal", domain, decimal_mark(column for column in own if kinds[column.name] == "number"))
    published = _published(table, domain, context)
    columns = [blank(len(frame), domain, pl.String, "domain"), frame["item"]]
    for column in own:
        if published is not None and column.name == published.name:
            columns.append((published // 1000).cast(_TIME))
        else:
            columns.append(_typed(column, kinds[column.name], table, domain, context))
    if published is not None and context.calendar:
        columns.append(published.alias(PUBLISHED))
    if VECTOR in frame:
        vectors = as_vectors(frame[VECTOR].alias(context.option("vector_column", domain)), table)
        columns += [vectors.alias(VECTOR)] if vectors.count() else []
    return pl.DataFrame(columns)


def _renamed(table: Table, domain: str, partner: Collection[str], spellings: dict[str, str], context: Context) -> Table:
    """With the ids as `item`, and every other column spelled as in the tables before it."""
    frame = table.frame
    ids, vectors = context.column("id", table, domain, partner), context.column("vector", table, domain)
    if ids is None:
        raise missing("id", frame.columns, table.name)
    if not len(frame) and not table.typed and not context.later:
        raise InputError(f"{table.name} has a header but no items.")
    context.describe(table, {"item": ids} | ({"vector": vectors} if vectors else {}))
    columns = {"item": as_ids(frame[ids], table)} | ({VECTOR: frame[vectors]} if vectors else {})
    for column in frame:
        name = column.name
        if name in (ids, vectors) or (name.startswith("column ") and not column.count()):
            continue
        if name in _RESERVED:
            name = f"item_{name.lstrip('_')}"
            if not context.later:
                context.notes.append(f"{table.name}: column {column.name!r} goes by {name!r}, since its name is taken.")
        usual = spellings.setdefault(key(name), name)
        name = usual if usual not in columns and usual not in frame else name
        while name in columns:
            name += "_"
        columns[name] = column
    return table.with_frame(pl.DataFrame([column.alias(name) for name, column in columns.items()]))


def _one_row_each(table: Table, context: Context) -> Table:
    table = context.with_items(table, "item")
    if len(ids := table.frame["item"]) < 2:
        return table
    if not table.typed and ids[-1].lower().rstrip(":") in ("total", "totals", "grand total", "sum", "```"):
        table = context.drop(table, pl.int_range(len(ids), eager=True) == len(ids) - 1, "a footer, not an item")
    last = table.frame["item"].is_last_distinct()
    if last.all():
        return table
    table = table.with_frame(table.frame.with_columns(pl.exclude("item").forward_fill().over("item")))
    return context.drop(table, ~last, "the same item id comes again, and its later values count")


def _typed(column: pl.Series, kind: Kind | None, table: Table, domain: str, context: Context) -> pl.Series:
    if kind == "time":
        if column.dtype in (pl.Date, pl.Datetime):  # 9999-12-31 is a common "never", and fits in microseconds
            return column.dt.epoch("us").cast(_TIME)
        times, _ = as_times(column, table, _date_order(column, domain, context), None, True)
        return (times // 1000).cast(_TIME).alias(column.name)
    values = as_kind(column, kind, table, context.option("decimal", domain))
    if kind == "number" and is_price(column.name) and (lost := unread(column, values)).any():
        context.notes.append(
            f"{table.name}: {int(lost.sum()):,} cells of column {column.name!r} are not numbers and count as empty: "
            f"{samples(column.filter(lost).head(4), 3)}."
        )
    return values


def _date_order(column: pl.Series, domain: str, context: Context) -> DateOrder | None:
    """The item table's own order, since it often comes from another system than the log; or else the log's."""
    own: DateOrder | None = context.settle("item_date_order", domain, date_order(column))
    usual: DateOrder | None = context.settle("date_order", domain, own)
    return own or usual


def _published(table: Table, domain: str, context: Context) -> pl.Series | None:
    """The publication times, under their column's name. A column found by its name alone must hold mostly dates."""
    named = in_domain(context.options.published_column, domain)
    kinds = context.options.column_types
    columns = [name for name in table.frame.columns if kinds.get(name, "time") == "time"]
    name = find("published", columns, table.name, named)
    if name is None or not (column := table.frame[name]).count():
        return None
    order = _date_order(column, domain, context)
    times = as_dates(column, table, order).alias(name)
    lost = unread(column, times)
    if not named and 4 * lost.sum() > times.count():
        return None
    if named and not times.count():
        as_times(column, table, order, None, True)  # raises, with the reason
    if lost.any():
        context.notes.append(
            f"{table.name}: {int(lost.sum()):,} cells of column {name!r} are not dates and count as empty: "
            f"{samples(column.filter(lost).head(4), 3)}."
        )
    context.settle("published_column", domain, name)
    if not context.later and context.calendar:
        context.notes.append(f"{table.name}: an item's age is counted from column {name!r} (option published_column).")
    return times


def _choose_text(frames: dict[str, pl.DataFrame], context: Context) -> None:
    """Settle each domain's text columns: those given that it has, or else its prose."""
    text = context.options.text
    present = dict.fromkeys(name for frame in frames.values() for name in frame.columns)
    everywhere = [name for name in present if name not in ("domain", PUBLISHED, VECTOR)]
    chosen: dict[str, str | list[str]] = {}
    for domain, frame in frames.items():
        valid = [name for name in everywhere if name in frame] if isinstance(text, dict) else everywhere
        names = text_names(in_domain(text, domain), valid)
        id_name = context.option("id_column", domain)
        names = ["item" if key(name) == key(id_name) else name for name in names]
        for name in names:
            if not spelled(name, valid):
                raise unknown("text column", name, valid)
        where = f" of {domain}" if len(frames) > 1 else ""
        if (in_domain(text, domain) is not None and not names) or any(spelled(name, frame.columns) for name in names):
            chosen[domain] = [spelled(name, valid) or name for name in names]
        elif prose := prose_columns(frame):
            chosen[domain] = prose
            context.notes.append(f"The text{where} comes from these columns (option text): {samples(prose, 20)}.")
        elif VECTOR not in frame:
            context.notes.append(f"The item table{where} has no column of text. {listing(frame.columns[1:])}")
    if chosen:
        same = len(chosen) == len(frames) and all(names == next(iter(chosen.values())) for names in chosen.values())
        context.change(text=next(iter(chosen.values())) if same else chosen)
