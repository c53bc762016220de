"""What "now" is, and keeping mistaken times from moving it."""

from dataclasses import replace

import polars as pl

from thawrec.data.tables import DAY, FOREVER, NEVER, Tables
from thawrec.progress import note

CURRENT_WITHIN = 7 * DAY  # a log that ends this near to its fit belongs to a running system


def clock_for(latest: int, read_at: int) -> str:
    return "wall" if -DAY <= read_at - latest <= CURRENT_WITHIN else "log"


def happening_at(events: pl.DataFrame, which: pl.Expr, now: int) -> pl.DataFrame:
    """Move `which` events to `now`, and their cooldowns with them. An untimed event's cooldown counts from 0."""
    until = pl.col("seen_until")
    moved = (until.cast(pl.Int128) - pl.col("time").fill_null(0) + now).clip(NEVER, FOREVER - 1).cast(pl.Int64)
    return events.with_columns(
        time=pl.when(which).then(pl.lit(now, pl.Int64)).otherwise("time"),
        seen_until=pl.when(which & until.is_between(NEVER, FOREVER - 1, closed="none")).then(moved).otherwise(until),
    )


def without_future(tables: Tables, read_at: int) -> Tables:
    """A few events from the future count as the latest real one. A log that is largely in the future is left alone."""
    times = tables.events["time"]
    ahead = int((times > read_at + DAY).sum()) if tables.calendar else 0
    if not 0 < ahead <= max(1, len(times) // 100) or ahead == times.count():
        return tables
    note(f"{ahead} events have a time in the future. They count as being as recent as the latest other event.")
    latest = times.filter(times <= read_at + DAY).to_numpy().max()
    return replace(tables, events=happening_at(tables.events, pl.col("time") > read_at + DAY, int(latest)))
