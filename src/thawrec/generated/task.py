"""A generated task of any size, written as the folder that the benchmarks read."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from thawrec.arrays import Array
from thawrec.errors import InputError
from thawrec.generated.content import Content
from thawrec.generated.likes import Users
from thawrec.generated.world import World
from thawrec.parallel import blocks

FIRST_DAY = np.datetime64("2025-01-01", "ms")
BRAND_ITEMS = 15
FEWEST_ITEMS = 100


def _ids(prefix: str, numbers: Array) -> pl.Series:
    return prefix + pl.Series(numbers).cast(pl.String)


def _times(days: Array) -> Array:
    return FIRST_DAY + np.floor(days * 86400).astype("timedelta64[s]")


def _write(path: Path, frames: Iterator[pl.DataFrame]) -> None:
    first = next(frames).to_arrow()
    with pq.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
        writer.write_table(first)
        for frame in frames:
            writer.write_table(frame.to_arrow())


def _item_frames(items: Array, content: Content, first_brand: int) -> Iterator[pl.DataFrame]:
    random, brands = content.random, first_brand + content.random.permutation(len(items)) // BRAND_ITEMS
    for block in blocks(len(items), 20_000):
        part = items[block]
        attributes = {
            "brand": _ids("brand", brands[block]),
            "price": random.lognormal(3, 0.7, len(part)).round(2),
            "in_stock": random.random(len(part)) < 0.9,
            "published": _times(content.world.born[part]),
        }
        yield pl.DataFrame({"item": _ids("i", part)} | content.columns(part) | attributes)


def _event_frames(rows: Array, user: Array, item: Array, day: Array) -> Iterator[pl.DataFrame]:
    for part in np.array_split(rows[np.argsort(day[rows])], len(rows) // 500_000 + 1):
        yield pl.DataFrame({"user": _ids("u", user[part]), "item": _ids("i", item[part]), "time": _times(day[part])})


def write_task(
    folder: str | Path,
    items: int,
    events: int | None = None,
    domains: Sequence[str] = ("books", "films"),
    width: int = 384,
    seed: int = 0,
) -> None:
    """Write a task with `items` items and `events` distinct interactions, 20 for each item by default.

    Items have vectors of `width` numbers in the column `vector`. The first domain is the target.
    """
    events = 20 * items if events is None else events
    if not domains or items < FEWEST_ITEMS * len(domains) or events < 1 or width < 1:
        raise InputError(f"A task needs a domain, {FEWEST_ITEMS} items for each domain, an event and a width above 0.")
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for_world, for_content, for_users = np.random.default_rng(seed).spawn(3)
    world = World.draw(items, len(domains), for_world)
    content, users = Content(world, width, for_content), Users(world, events, for_users)
    user, item, day = map(np.concatenate, zip(*users.log(), strict=True))
    for number, domain in enumerate(domains):
        inside = world.domain[:items] == number
        _write(folder / f"{domain}.items.parquet", _item_frames(np.flatnonzero(inside), content, number * items))
        _write(folder / f"{domain}.interactions.parquet", _event_frames(np.flatnonzero(inside[item]), user, item, day))
    _write(folder / "new_items.parquet", _item_frames(np.arange(items, len(world)), content, len(domains) * items))
    user, item = users.later(user, item)
    pl.DataFrame({"user": _ids("u", user), "item": _ids("i", item)}).write_parquet(folder / "test.parquet")
    task = {"target": domains[0], "text": dict.fromkeys(domains, ("title", "summary")), "candidates": "all"}
    (folder / "task.json").write_text(json.dumps(task | {"options": {"vector_column": "vector"}}, indent=1))
