"""Tables as arrays: users and items by number, and one row per (user, item)."""

import itertools
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import polars as pl

from thawrec.arrays import Array, offsets
from thawrec.data.tables import FOREVER, PUBLISHED, REVIEW, TEXT, Tables

_FEW = 200  # rows, below which the plain way is the quick one
_SLICE = 2**18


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

    def latest(self, most: int) -> "Events":
        """Each user's latest rows."""
        return self[np.searchsorted(self.user, self.user, side="right") - np.arange(len(self)) <= most]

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
    first_seen: Array | None = None  # with calendar times, each item's earliest event, which merging would lose
    repeats: Events | None = None  # likewise, the rows that merge several events, with the time of the first

    @cached_property
    def domains(self) -> list[str]:
        return self.items["domain"].unique(maintain_order=True).to_list()

    @cached_property
    def item_domain(self) -> Array:
        return self.items["domain"].rle_id().to_numpy().astype(np.int32)

    @cached_property
    def likes(self) -> Events:
        liked = self.events.weight > 0
        return self.events if liked.all() else self.events[liked]

    @cached_property
    def published(self) -> Array:
        """Each item's time of publication, or FOREVER where it is not given."""
        given = self.items.get_column(PUBLISHED, default=pl.Series([None] * len(self.items), dtype=pl.Int64))
        return given.fill_null(FOREVER).to_numpy()

    def with_events(self, events: Events) -> "Dataset":
        """The same users and items with other events, such as what a hold-out leaves."""
        return replace(self, events=events)


def merge(events: Events) -> Events:
    """One row per (user, item), from rows in the order that they arrived. A dislike undoes the likes before it."""
    from thawrec.data.loops import fold

    if not len(events):
        return events
    rows = None  # in order of time
    if (events.time[1:] < events.time[:-1]).any():
        since = (events.time - events.time.min()).view(np.uint64)
        since //= np.gcd.reduce(since)
        rows = _order(since, rows)
    rows = _order(events.user, rows)
    columns = [_take(getattr(events, field.name), rows) for field in fields(Events)]
    left = fold(*columns)
    return Events(*(column[:left] if 2 * left > len(column) else column[:left].copy() for column in columns))


def _take(values: Array, rows: Array) -> Array:
    """`values` reordered. Many logs have one weight throughout, which needs no shuffling."""
    same = len(values) > _FEW and values[0] == values[-1] and (values == values[0]).all()
    return np.full(len(values), values[0]) if same else values.take(rows)


def _order(keys: Array, rows: Array | None) -> Array:
    """`rows`, or all rows, in the order of their non-negative `keys`. Ties keep their order."""
    keys = keys if rows is None else keys.take(rows)
    shift = len(keys).bit_length()
    if len(keys) <= _FEW or int(keys.max()).bit_length() + shift > 63:
        order = np.argsort(keys, kind="stable")
    else:  # sorting key and position as one number is several times quicker
        order = keys.astype(np.int64)
        order <<= shift
        order |= np.arange(len(keys), dtype=np.uint32)
        order.sort()
        order &= (1 << shift) - 1
    return order if rows is None else rows.take(order)


def _numbered(ids: pl.Series) -> tuple[pl.Series, Array]:
    """The distinct ids, sorted, and the position of each id among them."""
    from thawrec.data.loops import number

    codes, firsts = np.empty(len(ids), np.int32), np.empty(len(ids), np.int32)
    for seed in itertools.count():  # another round only if two ids have the same 64-bit hash
        distinct = ids.gather(firsts[: number(ids.hash(seed).rechunk().to_numpy(), codes, firsts)])
        slices = (slice(start, start + _SLICE) for start in range(0, len(ids), _SLICE))
        if all(distinct.gather(codes[rows]).equals(ids[rows]) for rows in slices):
            break
    order = distinct.arg_sort()
    positions = np.empty(len(distinct), np.int32)
    positions[order.to_numpy()] = np.arange(len(distinct))
    return distinct.gather(order), positions[codes]


def index(tables: Tables) -> Dataset:
    key, log = ["domain", "item"], tables.events
    users, user = _numbered(log["user"])
    ids, item = _numbered(log["item"])
    domains = log["domain"].head(1)
    if len(log) and (log["domain"] != domains[0]).any():
        domains, domain = _numbered(log["domain"])
        item = item + domain.astype(np.int64) * len(ids)
    used = np.zeros(len(domains) * len(ids), bool)
    used[item] = True
    in_domain, in_ids = np.divmod(np.flatnonzero(used), max(len(ids), 1))
    named = pl.DataFrame([domains.gather(in_domain), ids.gather(in_ids)])

    unlisted = named.join(tables.items, on=key, how="anti")
    items = pl.concat([tables.items, unlisted], how="diagonal").with_columns(pl.col(TEXT).fill_null("")).sort(key)
    numbers = np.empty(len(used), np.int32)
    numbers[used] = named.join(items.select(key).with_row_index(), on=key, maintain_order="left")["index"].to_numpy()
    item = numbers[item]

    weight, goal, seen_until = (log[name].to_numpy() for name in ("weight", "goal", "seen_until"))
    count, time = np.broadcast_to(np.int32(1), len(log)), log["time"].fill_null(0).to_numpy()
    first_seen = np.full(len(items), FOREVER) if tables.calendar else None
    if first_seen is not None:
        np.minimum.at(first_seen, item, time)
    unmerged = Events(user, item, weight, count, time, goal, seen_until)
    events, repeats = merge(unmerged), None
    if tables.calendar and len(events) < len(log):
        repeats = merge(replace(unmerged, time=-time))
        repeats = replace(repeats, time=-repeats.time)[repeats.count > 1]
    return Dataset(
        items=items,
        users=users,
        events=events,
        ordered=log["time"].null_count() < len(log),
        calendar=tables.calendar,
        reviews=pl.DataFrame({"user": user, "item": item, REVIEW: log[REVIEW]}) if REVIEW in log else None,
        first_seen=first_seen,
        repeats=repeats,
    )
