"""A split's test as arrays. A request is one user at one time; items go by their place among the candidates."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from thawrec.arrays import Array, offsets
from thawrec.evaluation.splits import Split


class Seen(NamedTuple):
    """Request r, at `now[r]`, may not list `items[e]` for an event e within `bounds[r]` with a later `until[e]`."""

    bounds: Array
    now: Array
    items: Array
    until: Array


def numbers(ids: pl.Series, among: pl.Series) -> Array:
    """Each id's place in `among`, or -1."""
    return ids.cast(pl.Enum(among), strict=False).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()


@dataclass(frozen=True)
class Requests:
    split: Split
    users: pl.Series  # one per request, in order of time and then of user
    times: Array
    starts: Array  # where each request's held-out items start in `wanted`, and where the last one's end
    wanted: Array

    @classmethod
    def of(cls, split: Split) -> "Requests":
        test, user, time = split.test, pl.col("user"), pl.col("time")
        firsts = test.select(((user != user.shift()) | (time != time.shift())).fill_null(True).arg_true()).to_series()
        starts = np.append(firsts.to_numpy(), len(test)).astype(np.int64)
        wanted = numbers(test["item"], split.candidates["item"])
        return cls(split, test["user"].gather(firsts), test["time"].gather(firsts).to_numpy(), starts, wanted)

    def __len__(self) -> int:
        return len(self.users)

    @property
    def items(self) -> pl.Series:
        return self.split.candidates["item"]

    @cached_property
    def owners(self) -> Array:
        """The number of each request's user."""
        return self.users.rank("dense").to_numpy().astype(np.int64) - 1

    def held_out(self, request: int) -> tuple[slice, Array]:
        """Where a request's held-out items are in `wanted`, and the items."""
        held = slice(*self.starts[request : request + 2])
        return held, self.wanted[held]

    def live(self, time: int) -> Array:
        """Which items may be listed at `time`."""
        candidates = self.split.candidates
        return ((candidates["opens"] <= time) & (candidates["closes"] >= time)).to_numpy()

    @cached_property
    def history(self) -> pl.DataFrame:
        """The test users' events, by user and from oldest to newest."""
        known = self.split.known.with_columns(
            order=pl.concat([self.split.train.events["time"], self.split.later.events["time"]])
        )
        return known.join(self.users.to_frame(), on="user", how="semi", maintain_order="left").sort(
            "user", "time", "order", maintain_order=True
        )

    @cached_property
    def past(self) -> Array:
        """The first and the end of the rows of `history` that the model has for each request."""
        rows = self.history.select("user", "time").with_row_index("row")
        found = (
            pl.DataFrame({"user": self.users, "time": self.times})
            .join_asof(rows, on="time", by="user", allow_exact_matches=False, check_sortedness=False)
            .join(rows.group_by("user").agg(first=pl.min("row")), on="user", how="left", maintain_order="left")
            .select(pl.when(pl.col("row").is_not_null()).then("first"), pl.col("row") + 1)
        )
        return found.fill_null(0).cast(pl.Int64).to_numpy(order="c")

    def past_likes(self, in_target: bool) -> Array:
        """How many likes the model has for each request, in the target domain or outside it."""
        counted = ((self.history["domain"] == self.split.target) == in_target) & (self.history["weight"] > 0)
        return np.diff(offsets(counted.to_numpy())[self.past])[:, 0]

    @cached_property
    def seen(self) -> Seen:
        own = (self.history["domain"] == self.split.target).to_numpy()
        items = np.where(own, numbers(self.history["item"], self.items), -1)
        kept = items >= 0
        return Seen(offsets(kept)[self.past], self.times, items[kept], self.history["seen_until"].to_numpy()[kept])

    @cached_property
    def item_users(self) -> Array:
        """How many users had an event with each item at fit time."""
        pairs = self.split.train.events.filter(domain=self.split.target).select("user", "item").unique()
        return np.bincount(numbers(pairs["item"], self.items) + 1, minlength=len(self.items) + 1)[1:]

    @cached_property
    def fitted_users(self) -> int:
        return self.split.train.events.filter(domain=self.split.target)["user"].n_unique()

    @cached_property
    def negatives(self) -> Array:
        """A row of sampled items for each request."""
        assert self.split.negatives is not None
        return numbers(self.split.negatives["item"], self.items).reshape(len(self), -1)
