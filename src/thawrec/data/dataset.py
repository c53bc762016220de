"""Tables as arrays: users and items by number, and one row per (user, item)."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import polars as pl

from thawrec.arrays import Array, offsets
from thawrec.data.tables import FOREVER, PUBLISHED, REVIEW, TEXT, Tables


def strength(weight: Array) -> Array:
    """What a summed weight counts for in a model: 1 for one plain event, and less for each repeat."""
    return np.log2(1 + weight, dtype=np.float32)


@dataclass(frozen=True)
class Events:
    """One row per (user, item), sorted by user and then from oldest to newest."""

    user: Array  # int32
    item: Array  # int32
    weight: Array  # float32, summed over repeats; 0 for seen but not liked
    count: Array  # int32
    time: Array  # int64, of the last repeat; 0 without times
    goal: Array  # bool
    seen_until: Array  # int64

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: Array) -> "Events":
        return Events(*(getattr(self, field.name)[rows] for field in fields(self)))

    def starts(self, users: int) -> Array:
        """Where each user's rows start, and where the last user's end."""
        return offsets(np.bincount(self.user, minlength=users))


@dataclass(frozen=True)
class Dataset:
    items: pl.DataFrame  # as in Tables, sorted by (domain, item), with the items that only the events name
    users: pl.Series  # sorted
    events: Events
    ordered: bool  # events have times or positions
    calendar: bool
    reviews: pl.DataFrame | None = None  # user and item by number, and review

    @cached_property
    def domains(self) -> list[str]:
        return self.items["domain"].unique(maintain_order=True).to_list()

    @cached_property
    def item_domain(self) -> Array:
        return self.items["domain"].rle_id().to_numpy().astype(np.int32)

    @cached_property
    def likes(self) -> Events:
        return self.events[self.events.weight > 0]

    @cached_property
    def published(self) -> Array:
        """Each item's time of publication, or FOREVER where it is not given."""
        given = self.items.get_column(PUBLISHED, default=pl.Series([None] * len(self.items), dtype=pl.Int64))
        return given.fill_null(FOREVER).to_numpy()

    def with_events(self, events: Events) -> "Dataset":
        """The same users and items with other events, such as what a hold-out leaves."""
        return replace(self, events=events)


def index(tables: Tables) -> Dataset:
    key = ["domain", "item"]
    unlisted = tables.events.select(key).unique().join(tables.items, on=key, how="anti")
    items = pl.concat([tables.items, unlisted], how="diagonal").with_columns(pl.col(TEXT).fill_null("")).sort(key)
    users = tables.events["user"].unique().sort()
    numbered = (
        tables.events.with_row_index("row")
        .join(items.select(key).with_row_index("i"), on=key, maintain_order="left")
        .join(users.to_frame().with_row_index("u"), on="user", maintain_order="left")
        .with_columns(user=pl.col("u").cast(pl.Int32), item=pl.col("i").cast(pl.Int32))
    )
    merged = (
        numbered.group_by("user", "item")
        .agg(pl.sum("weight"), pl.max("time", "goal", "seen_until", "row"), count=pl.len().cast(pl.Int32))
        .with_columns(pl.col("time").fill_null(0))
        .sort("user", "time", "row")
    )
    return Dataset(
        items=items,
        users=users,
        events=Events(*(merged[field.name].to_numpy(writable=True) for field in fields(Events))),
        ordered=tables.events["time"].null_count() < len(tables.events),
        calendar=tables.calendar,
        reviews=numbered.select("user", "item", REVIEW) if REVIEW in numbered.columns else None,
    )
