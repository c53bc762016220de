"""Which events each kind of split holds out. The choice looks at the target domain alone."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

import numpy as np
import polars as pl

from thawrec.data.tables import FOREVER, SECOND, Tables
from thawrec.data.times import as_time
from thawrec.errors import InputError
from thawrec.evaluation.options import EvaluationOptions

PAIR = ["user", "item"]
TIME = pl.col("time")
DISLIKE = (pl.col("weight") == 0) & (pl.col("seen_until") == FOREVER)
CUT_SPLITS = ("timeline", "replay")
TEST_SHARE = 0.2


@dataclass(frozen=True)
class Holdout:
    train: pl.DataFrame  # the events that the fit gets
    test: pl.DataFrame  # the target's held-out events
    description: str
    later: pl.DataFrame | None = None  # events that the model gets after the fit
    candidates: pl.Series | None = None  # by default, the target's whole catalogue
    cut: int | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Log:
    """All events, to be split for one target domain."""

    tables: Tables
    target: str
    options: EvaluationOptions
    seed: int
    was_cut: bool = False  # these are the events before a cut, so all users share their times

    @cached_property
    def own(self) -> pl.DataFrame:
        return self.tables.events.filter(domain=self.target)

    @property
    def others(self) -> pl.DataFrame:
        return self.tables.events.filter(pl.col("domain") != self.target)

    @property
    def ordered(self) -> bool:
        return self.own["time"].n_unique() > 1

    @property
    def has_clock(self) -> bool:
        """Whether one user's times can be compared with another's, which positions in each user's sequence can't."""
        if self.tables.calendar or not self.ordered or self.options.cut is not None or self.was_cut:
            return self.ordered
        users = self.own.group_by("user").agg(
            first=TIME.min(), repeats=TIME.n_unique() < pl.len(), gaps=TIME.n_unique() <= TIME.max() - TIME.min()
        )
        # Positions start alike for many users, and count either events (no repeats) or baskets (no gaps).
        start_alike = 4 * (users["first"] == users["first"].min()).sum() >= len(users) > 1
        return not start_alike or (users["repeats"].any() and users["gaps"].any())

    def choose(self, *columns: str) -> pl.DataFrame:
        """A random `test_share` of the distinct values of the target's `columns`, whatever the order of the rows."""
        values = self.own.select(columns).unique().sort(columns)
        count = max(1, round(len(values) * self.share))
        return values[np.random.default_rng(self.seed).permutation(len(values))[:count]]

    def without(self, held: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """All events but the target's that match a row of `held`, and those."""
        keys = held.with_columns(domain=pl.lit(self.target))
        events = self.tables.events
        return (
            events.join(keys, on=keys.columns, how="anti", maintain_order="left"),
            events.join(keys, on=keys.columns, how="semi", maintain_order="left"),
        )

    def before(self, events: pl.DataFrame, test: pl.DataFrame) -> pl.DataFrame:
        """`events` without what each user did in other domains from their first event in `test` on."""
        if not self.ordered:
            return events
        ends = test.group_by("user").agg(end=TIME.min())
        late = (pl.col("domain") != self.target) & (pl.col("end") <= TIME).fill_null(False)
        return events.join(ends, on="user", how="left", maintain_order="left").filter(~late).drop("end")

    @property
    def share(self) -> float:
        return self.options.test_share or TEST_SHARE

    @property
    def percent(self) -> str:
        return f"{self.share * 100:g}%"


def _cut(log: Log) -> int:
    if not log.has_clock:
        why = (
            "look like positions in each user's sequence (if they aren't, give `cut`)"
            if log.ordered
            else "are missing or all alike"
        )
        raise InputError(f"A cut in time needs times that all users share, and these {why}. Use the split last-item.")
    if log.options.cut is not None:
        return as_time(log.options.cut, log.tables.options, log.tables.calendar)
    times = log.own["time"].sort()
    return int(max(times[int(len(times) * (1 - log.share))], times.filter(times > times[0])[0]))


def _at_cut(log: Log, description: str, replayed: bool) -> Holdout:
    cut, events = _cut(log), log.tables.events
    when = f"{datetime.fromtimestamp(cut // SECOND, UTC):%Y-%m-%d %H:%M} UTC" if log.tables.calendar else f"time {cut}"
    return Holdout(
        train=events.filter(TIME.lt(cut)),
        test=log.own.filter(TIME.ge(cut)),
        description=description.format(when),
        later=events.filter(TIME.ge(cut)).sort("time", maintain_order=True) if replayed else None,
        cut=cut,
    )


def _timeline(log: Log) -> Holdout:
    return _at_cut(log, "Fitted on everything before {} and tested on what came from then on.", replayed=False)


def _replay(log: Log) -> Holdout:
    description = "Fitted on everything before {}; later items and events arrive in order, each event predicted first."
    return _at_cut(log, description, replayed=True)


def _new_items(log: Log) -> Holdout:
    items = log.choose("item")
    description = f"A random {log.percent} of the items are left out of the fit, added by their text, and ranked alone."
    return Holdout(*log.without(items), description, candidates=items["item"])


def _new_users(log: Log) -> Holdout:
    train, held = log.without(log.choose("user"))
    held, count = held.sort("time", maintain_order=True), log.options.known_events
    known = pl.int_range(pl.len()).over("user") < count
    test = held.filter(~known)
    given = f"; each one's first {count} are added after the fit" if count else ""
    description = f"A random {log.percent} of the users have their events in this domain left out of the fit{given}."
    return Holdout(log.before(train, test), test, description, later=held.filter(known))


def _last_item(log: Log) -> Holdout:
    """Likes that share a user's last time are held out together, since nothing tells which of them came last."""
    step = TIME if log.ordered else pl.int_range(pl.len())
    own = log.own.sort("time", maintain_order=True).with_columns(step=step)
    late = pl.col("step") >= pl.col("step").filter("goal").max().over("user")
    own = own.with_columns(late=late.fill_null(False))
    repeats = (pl.col("late") & pl.col("goal")).any().over(PAIR)
    own = own.with_columns(held=pl.col("late") | repeats)
    tested = (~pl.col("held") & (pl.col("weight") > 0)).any().over("user")
    own = own.with_columns(pl.col("late", "held") & tested)
    test = own.filter("late").select(log.own.columns)
    if not len(test):
        raise InputError("No user liked one item later than another, so none has a last item. Use the split random.")
    notes = () if log.ordered else ("There are no times, so a user's last item is their last row in the file.",)
    description = "Each user's last item is held out, with all that they did at that time and after it."
    train = pl.concat([own.filter(~pl.col("held")).select(test.columns), log.before(log.others, test)])
    return Holdout(train, test, description, notes=notes)


def _random(log: Log) -> Holdout:
    description = f"A random {log.percent} of the (user, item) pairs are held out."
    return Holdout(*log.without(log.choose(*PAIR)), description)


HOLDOUTS: dict[str, Callable[[Log], Holdout]] = {
    "timeline": _timeline,
    "replay": _replay,
    "new-items": _new_items,
    "new-users": _new_users,
    "last-item": _last_item,
    "random": _random,
}


def usual_split(log: Log) -> str:
    return "timeline" if log.has_clock else "last-item" if log.ordered else "random"
