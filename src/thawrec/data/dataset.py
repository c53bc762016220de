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


def disliked(weight: Array, seen_until: Array) -> Array:
    """Which events are dislikes. Others without weight, such as impressions, are seen until before FOREVER."""
    return np.asarray((weight == 0) & (seen_until == FOREVER))


def merge(events: Events) -> Events:
    """One row per (user, item), from rows in the order that they arrived. A dislike undoes the likes before it."""
    if not len(events):
        return events
    rows = None  # in order of time
    if (events.time[1:] < events.time[:-1]).any():
        since = (events.time - events.time.min()).view(np.uint64)
        since //= np.gcd.reduce(since)
        rows = _order(since, rows)
    rows = _order(events.user, rows)
    events = Events(*(_take(getattr(events, field.name), rows) for field in fields(Events)))

    # Most pairs occur once, so only the repeated ones are summed, each into its last row.
    pairs = events.user.astype(np.int64)
    pairs *= int(events.item.max()) + 1
    pairs += events.item
    rows = _order(pairs, None)
    ordered = pairs[rows]
    again = np.concatenate([[False], ordered[1:] == ordered[:-1], [False]])
    rows = rows[again[1:] | again[:-1]]
    if not len(rows):
        return events
    repeats, starts = events[rows], np.flatnonzero(np.diff(pairs[rows], prepend=-1))
    sizes, position = np.diff(starts, append=len(rows)), np.arange(len(rows))
    undone_before = np.maximum.reduceat(position * disliked(repeats.weight, repeats.seen_until), starts)
    stands = position >= np.repeat(undone_before, sizes)
    last = rows[starts + sizes - 1]
    events.weight[last] = np.add.reduceat(repeats.weight * stands, starts)
    events.count[last] = np.add.reduceat(repeats.count, starts)
    events.goal[last] = np.logical_or.reduceat(repeats.goal & stands, starts)
    events.seen_until[last] = np.maximum.reduceat(repeats.seen_until, starts)
    kept = np.ones(len(events), bool)
    kept[rows], kept[last] = False, True
    return events[kept]


def _take(values: Array, rows: Array) -> Array:
    """`values` reordered. Many logs have one weight throughout, which needs no shuffling."""
    return values.copy() if (values == values[0]).all() else values.take(rows)


def _order(keys: Array, rows: Array | None) -> Array:
    """`rows`, or all rows, in the order of their non-negative `keys`. Ties keep their order."""
    keys = keys if rows is None else keys.take(rows)
    shift = len(keys).bit_length()
    if int(keys.max()).bit_length() + shift > 63:
        order = np.argsort(keys, kind="stable")
    else:  # sorting key and position as one number is several times quicker
        order = keys.astype(np.int64)
        order <<= shift
        order |= np.arange(len(keys), dtype=np.uint32)
        order.sort()
        order &= (1 << shift) - 1
    return order if rows is None else rows.take(order)


def _coded(ids: str) -> pl.Expr:
    return pl.col(ids).cast(pl.Categorical(pl.Categories.random())).to_physical()


def _numbered(ids: pl.Series, coded: pl.Series) -> tuple[pl.Series, Array]:
    """The distinct ids, sorted, and the position of each id among them."""
    codes = coded.to_numpy()
    examples = np.full(int(codes.max(initial=0)) + 1, -1, np.int32)
    examples[codes] = np.arange(len(codes), dtype=np.int32)
    used = np.flatnonzero(examples >= 0)
    distinct = ids.gather(examples[used])
    order = distinct.arg_sort()
    positions = np.empty(len(examples), np.int32)
    positions[used[order.to_numpy()]] = np.arange(len(used))
    return distinct.gather(order), positions[codes]


def index(tables: Tables) -> Dataset:
    key, log = ["domain", "item"], tables.events
    coded = log.select(_coded("user"), _coded("item"))
    users, user = _numbered(log["user"], coded["user"])
    ids, item = _numbered(log["item"], coded["item"])
    domains = log["domain"].head(1)
    if len(log) and (log["domain"] != domains[0]).any():
        domains, domain = _numbered(log["domain"], log.select(_coded("domain")).to_series())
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
    count, time = np.ones(len(log), np.int32), log["time"].fill_null(0).to_numpy()
    return Dataset(
        items=items,
        users=users,
        events=merge(Events(user, item, weight, count, time, goal, seen_until)),
        ordered=log["time"].null_count() < len(log),
        calendar=tables.calendar,
        reviews=pl.DataFrame({"user": user, "item": item, REVIEW: log[REVIEW]}) if REVIEW in log else None,
    )
