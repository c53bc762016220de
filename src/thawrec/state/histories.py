"""Who did what: each user's items from oldest to newest, with each item once."""

from functools import cached_property
from itertools import product

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from thawrec.arrays import Array, Arrays, Runs, offsets, spans
from thawrec.data.dataset import Dataset, Events, merge
from thawrec.parallel import blocks
from thawrec.state.ids import Ids

RECORD = np.dtype(
    [("item", np.int32), ("weight", np.float32), ("time", np.int64), ("seen_until", np.int64)], align=True
)
NO_RECORDS = np.empty(0, RECORD)
USERS_AT_ONCE = 2**14


def as_records(item: Array, weight: ArrayLike, time: ArrayLike, seen_until: ArrayLike) -> Array:
    records = np.empty(len(item), RECORD)
    records["item"], records["weight"], records["time"], records["seen_until"] = item, weight, time, seen_until
    return records


def pair_keys(owners: Array, records: Array) -> Array:
    return owners.astype(np.int64) << 32 | records["item"]


def merged(owners: Array, records: Array) -> tuple[Array, Array]:
    """One record per (owner, item), by owner and time, as a fit would make them. Equal times keep the given order."""
    ones = np.ones(len(records), np.int32)
    columns = {name: records[name] for name in RECORD.names or ()}
    # In the fit's types, or the first write would compile the loop again while readers wait.
    events = merge(Events(user=owners.astype(np.int32), count=ones, goal=ones > 0, **columns))
    return events.user, as_records(events.item, events.weight, events.time, events.seen_until)


class Histories:
    """A user's records are in `base`, which is mapped from disk, until they change; then they all move to `late`."""

    def __init__(self, users: pl.Series, arrays: Arrays) -> None:
        self.users, self.users_at_fit = Ids(users), int(arrays["users_at_fit"][0])
        self.base = Runs({"pool": arrays["records"].view(RECORD), "offsets": arrays["offsets"]})
        self.late = Runs.empty(NO_RECORDS, len(users))

    @classmethod
    def of(cls, dataset: Dataset) -> "Histories":
        events, count = dataset.events, len(dataset.users)
        records = as_records(events.item, events.weight, events.time, events.seen_until)
        arrays = {"records": records, "offsets": events.starts(count), "users_at_fit": np.array([count])}
        return cls(dataset.users, arrays)

    @cached_property
    def numbers(self) -> dict[str, int]:
        numbers = dict(zip(self.users.names, range(len(self.users)), strict=False))
        numbers.pop(None, None)  # the gaps that forgotten users leave
        return numbers

    def lengths(self, users: Array | slice) -> Array:
        return sum(np.diff(runs.bounds[: len(runs)][users])[:, 0] for runs in (self.base, self.late))  # type: ignore[return-value]

    def of_user(self, user: int) -> Array:
        (start, stop), (late_start, late_stop) = self.base.bounds[user].tolist(), self.late.bounds[user].tolist()
        return self.base.pool[start:stop] if stop > start else self.late.pool[late_start:late_stop]

    def enrol(self, users: pl.Series) -> Array:
        """The number of each of `users`; those not known yet get the next ones."""
        names, numbers = users.to_list(), self.numbers
        new = [name for name in dict.fromkeys(names) if name not in numbers]
        if new:
            numbers.update(zip(new, range(len(self.users), len(self.users) + len(new)), strict=True))
            self.users.extend(pl.Series(new, dtype=pl.String))
            for runs in (self.base, self.late):
                runs.resize(len(self.users))
        return np.array([numbers[name] for name in names], np.int32)

    def add(self, owners: Array, records: Array, untimed: Array) -> tuple[Array, Array]:
        """Merge `records` in; the `untimed` ones become their owner's newest.

        Returns what the touched (user, item) pairs were before, and what they are now.
        """
        users, places = np.unique(owners, return_inverse=True)
        taken = [runs.take(users) for runs in (self.base, self.late)]
        old = np.concatenate([records for records, _ in taken])
        old_places = np.concatenate([np.repeat(np.arange(len(users)), lengths) for _, lengths in taken])
        if untimed.any():
            newest = np.zeros(len(users), np.int64)
            np.maximum.at(newest, old_places, old["time"])
            records["time"][untimed] = newest[places[untimed]]
        new_places, new = merged(np.concatenate([old_places, places]), np.concatenate([old, records]))
        for runs in (self.base, self.late):
            runs.clear(users)
        self.late.append(users[new_places], new)
        touched = pair_keys(places, records)
        return old[np.isin(pair_keys(old_places, old), touched)], new[np.isin(pair_keys(new_places, new), touched)]

    def erase(self, user: str) -> Array:
        """Drop a known user's id and records, and return the records."""
        number = self.numbers.pop(user)
        records = self.of_user(number).copy()
        self.users.erase(number)
        for runs in (self.base, self.late):
            runs.clear(np.array([number]))
        return records

    def arrays(self) -> Arrays:
        edges = offsets(self.lengths(slice(None)))
        pool = np.empty(edges[-1], RECORD)
        for part, runs in product(blocks(len(self.users), USERS_AT_ONCE), (self.base, self.late)):
            records, lengths = runs.take(np.arange(part.start, part.stop))
            pool[spans(edges[part], lengths)] = records
        return {"records": pool.view(np.int64), "offsets": edges, "users_at_fit": np.array([self.users_at_fit])}
