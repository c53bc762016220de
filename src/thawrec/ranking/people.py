"""Whom a request is for: known users, a history that comes with the request, or both."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from thawrec.arrays import Array
from thawrec.data.feedback import rate
from thawrec.data.ids import as_id
from thawrec.data.tables import NEVER
from thawrec.data.times import as_time
from thawrec.errors import unknown
from thawrec.models.scorer import Queries
from thawrec.ranking.kernels import gather
from thawrec.ranking.request import NO_UNITS
from thawrec.state.catalogue import as_list
from thawrec.state.histories import NO_RECORDS, RECORD, merged
from thawrec.state.state import State

_EVENT_KEYS = ("item", "domain", "time", "type", "rating", "weight")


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
    recipe, catalogue = state.recipe, state.catalogue
    latest = now if recipe.calendar else int(own["time"].max(initial=0))
    plain = rate(None, None, None, latest if recipe.calendar else None, recipe.data)
    events, skipped, time = [], [], NEVER
    # From the newest back: an event without a time is no later than the next one.
    for event in reversed(as_list(history)):
        row, time = catalogue.find(event, prefer), latest if time == NEVER else time
        weight, _, seen_until = plain
        if isinstance(event, Mapping):
            for key in event.keys() - _EVENT_KEYS:
                raise unknown("history key", key, _EVENT_KEYS)
            domain = catalogue.key(row)[0] if row >= 0 else None
            if event.get("time") is not None:
                time = as_time(event["time"], recipe.data, recipe.calendar, domain)
            signals = (event.get("type"), event.get("rating"), event.get("weight"))
            weight, _, seen_until = rate(*signals, time if recipe.calendar else None, recipe.data, domain)
        if row < 0:
            skipped.append(id_in(event))
        else:
            events.append((catalogue.unit[row], weight, time, seen_until))
    records = np.array(events[::-1], RECORD)
    if len(own):
        records = np.concatenate([own, records])
    if len(set(records["item"].tolist())) < len(records) or (records["time"][1:] < records["time"][:-1]).any():
        records = merged(np.zeros(len(records), np.int32), records)[1]
    return someone(records, number if number < state.histories.users_at_fit else -1), skipped[::-1]


def id_in(reference: Any) -> str:
    if isinstance(reference, Mapping):
        return as_id(reference["item"])
    return as_id(reference[1] if isinstance(reference, tuple | list) else reference)
