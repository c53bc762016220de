"""From users' sources to Tables."""

from typing import Any

import msgspec
import polars as pl

from thawrec.data.ids import as_ids
from thawrec.data.options import DataOptions
from thawrec.data.tables import DEFAULT_DOMAIN, EVENT_SCHEMA, FOREVER, TEXT, Tables
from thawrec.data.times import as_times


def _frames(sources: Any, domain: str) -> list[tuple[str, pl.DataFrame]]:
    if sources is None:
        return []
    if isinstance(sources, dict):
        return [pair for name, source in sources.items() for pair in _frames(source, name)]
    if isinstance(sources, list) and sources and not isinstance(sources[0], dict):
        return [pair for source in sources for pair in _frames(source, domain)]
    if isinstance(sources, str) or hasattr(sources, "__fspath__"):
        parquet = str(sources).endswith(".parquet")
        return [(domain, pl.read_parquet(sources) if parquet else pl.read_csv(sources))]
    return [(domain, pl.DataFrame(sources))]


def _read(interactions: Any, items: Any, options: DataOptions, default: str, calendar: bool | None) -> Tables:
    events, tables = [EVENT_SCHEMA.to_frame()], [pl.DataFrame(schema={"domain": pl.String, "item": pl.String})]
    for domain, frame in _frames(interactions, default):
        time = frame.get_column("time", default=frame.get_column("timestamp", default=None))
        if calendar is None:
            calendar = time is not None and (not time.dtype.is_numeric() or bool((time > 10**8).any()))
        events.append(
            frame.select(
                user=as_ids(frame["user"]),
                domain=pl.lit(domain),
                item=as_ids(frame["item"]),
                time=pl.lit(None, pl.Int64) if time is None else as_times(time, calendar),
                weight=pl.lit(1, pl.Float32),
                goal=True,
                seen_until=pl.lit(FOREVER, pl.Int64),
            )
        )
    tables += [t.with_columns(domain=pl.lit(d), item=as_ids(t["item"])) for d, t in _frames(items, default)]
    return Tables(pl.concat(events), pl.concat(tables, how="diagonal_relaxed"), bool(calendar), options)


def read_tables(interactions: Any, items: Any, options: DataOptions) -> Tables:
    tables = _read(interactions, items, options, DEFAULT_DOMAIN, None)
    if options.text is None:
        text = [name for name in tables.items.columns[2:] if tables.items[name].dtype == pl.String]
        options = msgspec.structs.replace(options, text=text)
    return Tables(tables.events, with_text(tables.items, options), tables.calendar, options)


def read_additions(
    interactions: Any, items: Any, options: DataOptions, domains: list[str], domain: str | None, calendar: bool
) -> Tables:
    return _read(interactions, items, options, domain or domains[0], calendar)


def with_text(items: pl.DataFrame, options: DataOptions) -> pl.DataFrame:
    names = [options.text] if isinstance(options.text, str) else options.text or []
    parts = [pl.when(pl.col(name) != "").then(pl.col(name)) for name in names if name in items.columns]
    return items.with_columns(
        (pl.concat_str(parts, separator=". ", ignore_nulls=True) if parts else pl.lit("")).alias(TEXT)
    )


def read_users(source: Any, options: DataOptions) -> list[str]:
    return as_ids(_frames(source, "")[0][1]["user"]).unique(maintain_order=True).to_list()
