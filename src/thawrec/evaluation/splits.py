"""A split: what the fit gets, what is added after it, and what the lists are judged on."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from thawrec.arrays import Array
from thawrec.data.tables import FOREVER, NEVER, PUBLISHED, TEXT, Tables
from thawrec.errors import InputError, unknown
from thawrec.evaluation.holdouts import CUT_SPLITS, DISLIKE, HOLDOUTS, PAIR, TIME, Holdout, Log, usual_split
from thawrec.state.columns import KEY

OWN_FILE = "test file"
FEW_NEW = 20  # items; so few may all be touched by chance


@dataclass(frozen=True)
class Split:
    name: str
    description: str
    target: str
    train: Tables
    later: Tables  # added after the fit: all at once, or in a replay as their time comes
    test: pl.DataFrame  # user, time and item of each held-out like; all of a user's share a time, except in a replay
    candidates: pl.DataFrame  # item, sorted, and the times between which it may be listed: opens <= time <= closes
    arrivals: Array  # when each of the later items opens, which rises
    narrowed: bool  # whether the model has items of the target that aren't candidates
    negatives: pl.DataFrame | None = None  # user and item
    notes: tuple[str, ...] = ()

    @property
    def replayed(self) -> bool:
        return self.name == "replay"

    @property
    def known(self) -> pl.DataFrame:
        """Every event that the model gets. It has one for a request if the event's time is before the request's."""
        at_start = pl.lit(NEVER, pl.Int64)
        later = self.later.events if self.replayed else self.later.events.with_columns(time=at_start)
        return pl.concat([self.train.events.with_columns(time=at_start), later])

    def alone(self) -> "Split":
        """The same test, for a model that never sees the other domains."""
        train, later = (
            replace(part, events=part.events.filter(domain=self.target), items=part.items.filter(domain=self.target))
            for part in (self.train, self.later)
        )
        arrivals = self.arrivals[(self.later.items["domain"] == self.target).to_numpy()]
        return replace(self, train=train, later=later, arrivals=arrivals)


def make_split(log: Log, test: pl.DataFrame | None = None, max_age: int | None = None) -> Split:
    """Split `log` as its options say, or with the events of `test` as the held-out ones."""
    name = OWN_FILE if test is not None else log.options.split or usual_split(log)
    _check(log, name)
    if test is None:
        holdout = HOLDOUTS[name](log)
    else:
        holdout = Holdout(log.tables.events, test, "Fitted on all the interactions and tested on the file given.")
    if not len(holdout.train.filter(pl.col("weight") > 0, domain=log.target)):
        raise InputError(f"The {name} split leaves no likes in {log.target!r} to fit on.")
    later = holdout.later if holdout.later is not None else holdout.train.clear()
    fitted, added = _part_items(log, holdout, later, name == "replay")
    if name == "new-items":  # their likes are from when they were new, so they come as new
        added = added.with_columns(pl.lit(None, pl.Int64).alias(date) for date in ("_born", PUBLISHED) if date in added)
    likes = _lasting_likes(holdout.test)
    now = holdout.cut if holdout.cut is not None else holdout.train.filter(domain=log.target)["time"].max() or 0
    split = Split(
        name=name,
        description=holdout.description,
        target=log.target,
        train=replace(log.tables, events=holdout.train, items=fitted.drop("_born", "_opens"), notes=()),
        later=replace(log.tables, events=later, items=added.drop("_born", "_opens"), notes=()),
        test=likes.select("user", TIME if name == "replay" else pl.lit(now, pl.Int64).alias("time"), "item"),
        candidates=_candidates(log, holdout, added if log.options.new_only else pl.concat([fitted, added]), max_age),
        arrivals=added["_opens"].to_numpy(),
        narrowed=log.options.new_only or holdout.candidates is not None or max_age is not None,
        notes=(*holdout.notes, *_selection_notes(added, holdout)),
    )
    split = _sample_users(_reachable(split, undone=int(holdout.test["goal"].sum()) - len(likes)), log)
    return replace(split, negatives=_negatives(split, log, holdout.test)) if log.options.sampled else split


def _check(log: Log, name: str) -> None:
    options = log.options
    if options.split is not None and options.split not in HOLDOUTS:
        raise unknown("split", options.split, HOLDOUTS)
    if name == OWN_FILE and options.split:
        raise InputError("Give a split or a test file, not both.")
    if options.cut is not None and name not in CUT_SPLITS:
        raise InputError(f"`cut` is for the splits timeline and replay, not {name}.")
    if options.test_share is not None and (options.cut is not None or name in ("last-item", OWN_FILE)):
        decider = "`cut`" if options.cut is not None else "a test file" if name == OWN_FILE else "the split last-item"
        raise InputError(f"`test_share` has no effect here, since {decider} decides what is held out.")
    if options.known_events and name != "new-users":
        raise InputError(f"`known_events` is for the split new-users, not {name}.")
    if options.sampled and name == "replay":
        raise InputError("A replay ranks all live items; it can't be combined with `sampled`.")


def _lasting_likes(events: pl.DataFrame) -> pl.DataFrame:
    """The goals that no later dislike undoes. As in a fit, the order of the rows decides between equal times."""
    steps = events.sort("time", maintain_order=True).with_row_index("step")
    ends = steps.filter(DISLIKE).group_by(PAIR).agg(end=pl.max("step"))
    return steps.join(ends, on=PAIR, how="left").filter("goal", (pl.col("step") > pl.col("end")).fill_null(True))


def _part_items(log: Log, holdout: Holdout, later: pl.DataFrame, replayed: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The items for the fit and those to add, each with the time that it was `born` and when it `opens` to lists.

    The fit gets only items that a training event names, so neither its vocabulary nor its catalogue can tell which
    of the others will be liked. An item that only held-out events name is in neither: its presence would tell.
    """
    events = pl.concat([holdout.train.select(*KEY, "time"), later.select(*KEY, "time")])
    items = (
        log.tables.items.join(events.group_by(KEY).agg(_first=TIME.min()), on=KEY, how="full", coalesce=True)
        .with_columns(pl.col(TEXT).fill_null(""))
        .sort(KEY)
    )
    dated = PUBLISHED in items.columns
    published, first = pl.col(PUBLISHED) if dated else pl.lit(None, pl.Int64), pl.col("_first")
    items = items.with_columns(_born=pl.min_horizontal(published, first), _opens=pl.lit(NEVER, pl.Int64))
    trained = holdout.train.select(KEY).unique()
    fitted, added = (items.join(trained, on=KEY, how=how, maintain_order="left") for how in ("semi", "anti"))
    if dated and holdout.cut is not None:  # a date after the cut is news from the future
        past = pl.when(published < holdout.cut).then(published)
        fitted = fitted.with_columns(past)
        added = added if replayed else added.with_columns(past)
    if replayed:  # an item without a date is live only after its first event, which nobody could have foreseen
        added = added.with_columns(_opens=pl.min_horizontal(published, first + 1)).drop_nulls("_opens")
        if log.tables.calendar:
            fitted = fitted if dated else fitted.with_columns(published.alias(PUBLISHED))
            added = added.with_columns(pl.col("_born").alias(PUBLISHED))
    else:
        added = added.filter(domain=log.target)
    return fitted.drop("_first"), added.drop("_first").sort("_opens", maintain_order=True)


def _candidates(log: Log, holdout: Holdout, items: pl.DataFrame, max_age: int | None) -> pl.DataFrame:
    items, born = items.filter(domain=log.target), pl.col("_born")
    if holdout.candidates is not None:
        items = items.filter(pl.col("item").is_in(holdout.candidates.implode()))
    closes = pl.lit(None, pl.Int64) if max_age is None else born.clip(upper_bound=FOREVER - max_age) + max_age
    return items.select("item", opens="_opens", closes=closes.fill_null(FOREVER)).sort("item")


def _selection_notes(added: pl.DataFrame, holdout: Holdout) -> list[str]:
    """An item table that was cut down to the log gives away which items without training events will be liked."""
    added = added.filter(pl.col("_opens") <= pl.col("_born").fill_null(FOREVER))  # not those that an event opens
    if holdout.candidates is not None or len(added) < FEW_NEW or len(added.join(holdout.test, on=KEY, how="anti")):
        return []
    return [
        f"All {len(added):,} items without training events have held-out ones. If the item table lacks the items that "
        "nobody touched, the test flatters models that favour new items."
    ]


def _reachable(split: Split, undone: int) -> Split:
    """`split` without the held-out likes that no list may hold, and with notes that count them and the `undone`."""
    test = split.test.unique().sort("time", "user", "item")
    live = (
        test.join(split.candidates, on="item", maintain_order="left")
        .filter(TIME.is_between("opens", "closes"))
        .select(test.columns)
    )
    bars = split.known.filter(domain=split.target).select(*PAIR, since=TIME, until="seen_until")
    barred = live.join(bars, on=PAIR).filter(pl.col("since") < TIME, pl.col("until") > TIME)
    fresh = live.join(barred, on=test.columns, how="anti", maintain_order="left")
    listed = pl.concat([part.items.filter(domain=split.target)["item"] for part in (split.train, split.later)])
    unlisted = len(test.filter(~pl.col("item").is_in(listed.implode())))
    reasons = {
        "was disliked or returned later": undone,
        "is in neither the item table nor the training events": unlisted,
        "was not a candidate at the time": len(test) - len(live) - unlisted,
        "had been seen already": len(live) - len(fresh),
    }
    notes = [f"{count:,} held-out likes don't count: the item {why}." for why, count in reasons.items() if count]
    if not len(fresh):
        raise InputError(" ".join([f"The {split.name} split leaves no likes in {split.target!r} to test on.", *notes]))
    return replace(split, test=fresh, notes=(*split.notes, *notes))


def _sample_users(split: Split, log: Log) -> Split:
    users, most = split.test["user"].unique().sort(), log.options.max_users
    if len(users) <= most:
        return split
    chosen = users[np.random.default_rng(log.seed).choice(len(users), most, replace=False)]
    note = f"A random {most:,} of the {len(users):,} test users are measured; `max_users` sets how many."
    return replace(split, test=split.test.filter(pl.col("user").is_in(chosen.implode())), notes=(*split.notes, note))


def _negatives(split: Split, log: Log, held: pl.DataFrame) -> pl.DataFrame:
    """For each test user, candidates drawn evenly from those that they have no event with, held out or not."""
    count, random = log.options.sampled or 0, np.random.default_rng(log.seed)
    items = split.candidates.filter(pl.col("closes") >= split.test["time"][0])["item"]
    touched = (
        pl.concat([log.own.select(PAIR), held.select(PAIR)])
        .join(items.to_frame().with_row_index("number"), on="item")
        .join(split.test, on="user", how="semi")
        .group_by("user")
        .agg(pl.col("number").unique())
        .sort("user")
    )
    drawn = []
    for user, own in touched.iter_rows():
        if len(items) - len(own) < count:
            raise InputError(f"Can't sample {count} negatives: user {user!r} has only {len(items) - len(own)} left.")
        chosen = random.choice(len(items), count + len(own), replace=False)
        drawn.append(chosen[~np.isin(chosen, own)][:count])
    users = touched["user"].gather(np.arange(len(touched)).repeat(count))
    return pl.DataFrame([users, items.gather(np.concatenate(drawn))])
