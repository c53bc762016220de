"""Whom a request is for: known users, a history that comes with the request, or both."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from thawrec.arrays import Array
from thawrec.data.feedback import rate
from thawrec.data.ids import as_id
from thawrec.data.records import is_missing
from thawrec.data.times import as_time
from thawrec.errors import unknown
from thawrec.models.scorer import Queries
from thawrec.ranking.kernels import gather
from thawrec.ranking.request import NO_UNITS
from thawrec.state.histories import NO_RECORDS, RECORD, merged
from thawrec.state.state import State

_EVENT_KEYS = ("item", "domain", "time", "type", "rating", "weight", "user")


class Batch(NamedTuple):
    queries: Queries
    starts: Array  # of `barred`
    barred: Array
    cold: Array  # the rows of those who like nothing


class People(NamedTuple):
    pools: tuple[Array, Array, Array, Array]  # as the kernels take them
    numbers: Array  # places in the pools, or -1
    at_fit: int  # lower numbers are the scorer's too
    alias: int = -1  # the number at fit time of the one user whose history a request extends

    def part(self, rows: Array | slice) -> "People":
        return self._replace(numbers=self.numbers[rows])

    def batch(self, now: int = 0, also: Array = NO_UNITS) -> Batch:
        *fields, starts, barred, cold = gather(*self.pools, self.numbers, self.at_fit, now, also)
        if self.alias >= 0:
            fields[-1][:] = self.alias
        return Batch(Queries(*fields), starts, barred, cold)


def numbered(state: State, numbers: Array) -> People:
    histories = state.histories
    base, late = histories.base, histories.late
    return People((base.pool, base.bounds, late.pool, late.bounds), numbers, histories.users_at_fit)


def known(state: State, users: Sequence[str | None]) -> People:
    get = state.histories.numbers.get
    return numbered(state, np.array([get(user, -1) for user in users], np.int32))  # type: ignore[arg-type]


def someone(records: Array, alias: int = -1) -> People:
    bounds = np.array([[0, len(records)]])
    return People((records, bounds, NO_RECORDS, bounds * 0), np.zeros(1, np.int32), 0, alias)


def person(state: State, user: str | None, history: Any, prefer: Any, now: int) -> tuple[People, list[Any]]:
    """One user, with `history` after their own. Also returns the ids in it that the model doesn't know."""
    if history is None:
        return known(state, (user,)), []
    number = -1 if user is None else state.histories.numbers.get(user, -1)
    own = state.histories.of_user(number) if number >= 0 else NO_RECORDS
    records, skipped = _records(state, state.catalogue.several(history), prefer, now, own)
    if len(own):
        records = np.concatenate([own, records])
    if len(set(records["item"].tolist())) < len(records) or (records["time"][1:] < records["time"][:-1]).any():
        records = merged(np.zeros(len(records), np.int32), records)[1]
    return someone(records, number if number < state.histories.users_at_fit else -1), skipped


def _records(state: State, history: list[Any], prefer: Any, now: int, own: Array) -> tuple[Array, list[str]]:
    recipe, catalogue = state.recipe, state.catalogue
    moment = now if recipe.calendar else None  # where the cooldown of an event without a time starts
    plain, latest = rate(None, None, None, moment, recipe.data), state.items.activity.now
    events, skipped = [], []
    rated: dict[str, tuple[float, bool, int]] = {}
    for event in history:
        row, time, (weight, _, seen_until) = catalogue.find(event, prefer), None, plain
        if not isinstance(event, str) and isinstance(event, Mapping):
            for key in event.keys() - _EVENT_KEYS:
                raise unknown("history key", key, _EVENT_KEYS)
            domain = catalogue.key(row)[0] if row >= 0 else None
            if not is_missing(event.get("time")):
                time = as_time(event["time"], recipe.data, recipe.calendar, domain)
                latest = max(latest, time)
            kind, rating = (None if is_missing(cell := event.get(key)) else cell for key in ("type", "rating"))
            start = time if time is not None and moment is not None and recipe.data.seen else moment
            signals = (kind, rating, event.get("weight"), start)
            if (like := repr((signals, domain))) not in rated:  # most events of a history are rated alike
                rated[like] = rate(*signals, recipe.data, domain)
            weight, _, seen_until = rated[like]
        if row < 0:
            skipped.append(id_in(event))
        else:
            events.append([catalogue.unit[row], weight, time, seen_until])
    latest = max(latest, int(own["time"][-1])) if len(own) else latest
    for event in reversed(events):  # one without a time is as late as the next, or else the newest of all
        latest = event[2] = latest if event[2] is None else event[2]
    return np.array(list(map(tuple, events)), RECORD), skipped


def id_in(reference: Any) -> str:
    if isinstance(reference, Mapping):
        return as_id(reference["item"])
    return as_id(reference[1] if isinstance(reference, tuple | list) else reference)
