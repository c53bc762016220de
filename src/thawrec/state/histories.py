"""Who did what: each user's items from oldest to newest, with each item once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from thawrec.arrays import Array, Arrays, Runs, offsets
from thawrec.data.dataset import Dataset, Events, merge
from thawrec.state.ids import Ids

RECORD = np.dtype(
    [("item", np.int32), ("weight", np.float32), ("time", np.int64), ("seen_until", np.int64)], align=True
)
NO_RECORDS = np.empty(0, RECORD)


def as_records(item: Array, weight: ArrayLike, time: ArrayLike, seen_until: ArrayLike) -> Array:
    records = np.empty(len(item), RECORD)
    records["item"], records["weight"], records["time"], records["seen_until"] = item, weight, time, seen_until
    return records


def pair_keys(owners: Array, items: Array) -> Array:
    return owners.astype(np.int64) << 32 | items


def merged(owners: Array, records: Array) -> tuple[Array, Array]:
    """One record per (owner, item), by owner and time, as a fit would make them. Equal times keep the given order."""
    ones = np.ones(len(records), np.int32)
    items, numbers = np.unique(records["item"], return_inverse=True)  # `merge` keeps a table up to the highest item
    columns = {name: records[name] for name in RECORD.names or ()} | {"item": numbers.astype(np.int32)}
    # In the fit's types, or the first write would compile the loop again while readers wait.
    events = merge(Events(user=owners.astype(np.int32), count=ones, goal=ones > 0, **columns))
    return events.user, as_records(items[events.item], events.weight, events.time, events.seen_until)


class Histories:
    """A user's records are in `base`, which is mapped from disk, until they change; then they all move to `late`."""

    def __init__(self, users: pl.Series, arrays: Arrays, repeats: Events | None = None) -> None:
        self.users, self.users_at_fit = Ids(users), int(arrays["users_at_fit"][0])
        self.base = Runs({"pool": arrays["records"].view(RECORD), "offsets": arrays["offsets"]})
        self.late = Runs.empty(NO_RECORDS, len(users))
        self._repeats = repeats  # as in Dataset; only a fit has them

    @classmethod
    def of(cls, dataset: Dataset) -> "Histories":
        events, count = dataset.events, len(dataset.users)
        records = as_records(events.item, events.weight, events.time, events.seen_until)
        arrays = {"records": records, "offsets": events.starts(count), "users_at_fit": np.array([count])}
        return cls(dataset.users, arrays, dataset.repeats)

    def find(self, users: Sequence[str]) -> Array:
        """The number of each user, or -1."""
        return self.users.lookup.find(users)

    def lengths(self, users: Array | slice) -> Array:
        return sum(np.diff(runs.bounds[: len(runs)][users])[:, 0] for runs in (self.base, self.late))  # type: ignore[return-value]

    def of_user(self, user: int) -> Array:
        (start, stop), (late_start, late_stop) = self.base.bounds[user].tolist(), self.late.bounds[user].tolist()
        return self.base.pool[start:stop] if stop > start else self.late.pool[late_start:late_stop]

    def begun_by(self, user: int, time: int) -> Array:
        """The items whose record sums several events, the first of them at `time` or before."""
        if self._repeats is None:
            return NO_RECORDS["item"]
        own = self._repeats[np.arange(*self._repeats.user.searchsorted(np.array([user, user + 1], np.int32)))]
        return own.item[own.time <= time]

    def holds(self, users: Sequence[str], items: Array) -> Array:
        """Whether each of `users` has a record of its entry in `items`."""
        numbers = self.find(users)
        known = np.unique(numbers[numbers >= 0])
        places, records = self._of_users(known)
        return np.isin(pair_keys(numbers, items), pair_keys(known[places], records["item"]))

    def enrol(self, users: pl.Series) -> Array:
        """The number of each of `users`; those not known yet get the next ones."""
        numbers = self.find(users.to_list())
        if len(unknown := users.filter(numbers < 0)):
            self.users.extend(unknown.unique(maintain_order=True))
            numbers[numbers < 0] = self.find(unknown.to_list())
            for runs in (self.base, self.late):
                runs.resize(len(self.users))
        return numbers

    def add(self, owners: Array, records: Array, untimed: Array) -> tuple[Array, Array]:
        """Merge `records` in; the `untimed` ones become their owner's newest.

        Returns what the touched (user, item) pairs were before, and what they are now.
        """
        users, places = np.unique(owners, return_inverse=True)
        old_places, old = self._of_users(users)
        if untimed.any():
            newest = np.zeros(len(users), np.int64)
            np.maximum.at(newest, old_places, old["time"])
            records["time"][untimed] = newest[places[untimed]]
        new_places, new = self._set(users, np.concatenate([old_places, places]), np.concatenate([old, records]))
        touched = pair_keys(places, records["item"])
        before = old[np.isin(pair_keys(old_places, old["item"]), touched)]
        return before, new[np.isin(pair_keys(new_places, new["item"]), touched)]

    def move(self, items: Array, others: Array) -> tuple[Array, Array]:
        """Make every record of one of `items` a record of its entry in `others`. Returns what `add` does."""
        holders = []
        for runs in (self.base, self.late):
            ranks = np.flatnonzero(np.isin(runs.pool["item"], items)).searchsorted(runs.bounds[: len(runs)])
            holders.append(np.flatnonzero(ranks[:, 1] > ranks[:, 0]))
        places, old = self._of_users(users := np.concatenate(holders))
        records, order, moving = old.copy(), np.argsort(items), np.isin(old["item"], items)
        records["item"][moving] = others[order[items.searchsorted(old["item"][moving], sorter=order)]]
        new = self._set(users, places, records)[1]
        return old[moving | np.isin(old["item"], others)], new[np.isin(new["item"], others)]

    def _of_users(self, users: Array) -> tuple[Array, Array]:
        """For each of their records, its owner's place among them; and the records."""
        taken = [runs.take(users) for runs in (self.base, self.late)]
        places = np.concatenate([np.repeat(np.arange(len(users)), lengths) for _, lengths in taken])
        return places, np.concatenate([records for records, _ in taken])

    def _set(self, users: Array, places: Array, records: Array) -> tuple[Array, Array]:
        """Replace their histories. It takes and returns what `_of_users` gives, and merges repeats."""
        places, records = merged(places, records)
        for runs in (self.base, self.late):
            runs.clear(users)
        self.late.append(users[places], records)
        return places, records

    def erase(self, number: int) -> Array:
        """Drop a user's id and records, and return the records."""
        records = self.of_user(number).copy()
        self.users.erase(number)
        for runs in (self.base, self.late):
            runs.clear(np.array([number]))
        return records

    def arrays(self) -> dict[str, Any]:
        """The records come in pieces, to be taken end to end: each stretch of unchanged users is one."""
        count = len(self.users)
        (starts, stops), (late_starts, late_stops) = self.base.bounds[:count].T, self.late.bounds[:count].T
        users = np.flatnonzero((stops > starts) | (late_stops > late_starts))
        is_late = stops[users] == starts[users]
        first, last = (
            np.where(is_late, late[users], base[users]) for late, base in ((late_starts, starts), (late_stops, stops))
        )
        apart = np.ones(len(users) + 1, bool)
        apart[1:-1] = (first[1:] != last[:-1]) | (is_late[1:] != is_late[:-1])
        pools = (self.base.pool, self.late.pool)
        stretches = zip(is_late[apart[:-1]].tolist(), first[apart[:-1]].tolist(), last[apart[1:]].tolist(), strict=True)
        pieces = [NO_RECORDS, *(pools[late][start:stop] for late, start, stop in stretches)]
        return {
            "records": [piece.view(np.int64) for piece in pieces],
            "offsets": offsets(self.lengths(slice(None))),
            "users_at_fit": np.array([self.users_at_fit]),
        }
