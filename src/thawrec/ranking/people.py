"""Whom a request is for: known users, a history that comes with the request, or both."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from thawrec.arrays import Array, offsets
from thawrec.data.feedback import rate
from thawrec.data.records import is_missing
from thawrec.data.times import as_time
from thawrec.errors import unknown
from thawrec.models.scorer import Queries
from thawrec.ranking.kernels import gather
from thawrec.ranking.references import resolved
from thawrec.ranking.request import NONE_BARRED, packed
from thawrec.state.histories import NO_RECORDS, as_records, merged
from thawrec.state.state import State

_EVENT_KEYS = dict.fromkeys(("item", "domain", "time", "type", "rating", "weight", "user")).keys()
_FIRST, _NO_BOUNDS = np.zeros(1, np.int32), np.zeros((1, 2), np.int64)


class Batch(NamedTuple):
    queries: Queries
    starts: Array  # of `barred`
    barred: Array
    colds: int  # how many like nothing

    @property
    def cold(self) -> Array:
        """The rows of those who like nothing."""
        likes = offsets(self.queries.weights > 0)[self.queries.starts]
        return np.flatnonzero(likes[1:] == likes[:-1])


class People(NamedTuple):
    pools: tuple[Array, Array, Array, Array]  # as the kernels take them
    numbers: Array  # places in the pools, or -1
    at_fit: int  # lower numbers are the scorer's too
    alias: int = -1  # the number at fit time of the one user whose history a request extends

    def part(self, rows: Array | slice) -> "People":
        return self._replace(numbers=self.numbers[rows])

    def batch(self, now: int = 0, also: Array = NONE_BARRED) -> Batch:
        """`also` bars more units than each has seen by `now`. It has a row for each, or one for all."""
        pools, numbers, at_fit, alias = self
        longs, ints, weights, colds = gather(*pools, numbers, at_fit, now, also)
        if alias >= 0:
            ints[0] = alias
        size = len(numbers)
        edges, barred = size + 1, size + len(weights)
        queries = packed(Queries, (longs[:edges], ints[size:barred], weights, longs[2 * edges :], ints[:size]))
        return packed(Batch, (queries, longs[edges : 2 * edges], ints[barred:], colds))


def numbered(state: State, numbers: Array) -> People:
    histories = state.histories
    base, late = histories.base, histories.late
    return packed(People, ((base.pool, base.bounds, late.pool, late.bounds), numbers, histories.users_at_fit, -1))


def known(state: State, users: Sequence[str]) -> People:
    return numbered(state, state.histories.find(users))


def someone(records: Array, alias: int = -1) -> People:
    return People((records, np.array([[0, len(records)]]), NO_RECORDS, _NO_BOUNDS), _FIRST, 0, alias)


def person(state: State, user: str | None, history: Any, prefer: Any, now: int) -> tuple[People, list[Any]]:
    """One user, with `history` after their own. Also returns the ids in it that the model doesn't know."""
    if history is None:
        return known(state, (user or "",)), []
    number = state.histories.find([user or ""]).item()
    own = state.histories.of_user(number) if number >= 0 else NO_RECORDS
    events = state.catalogue.several(history)
    rows, skipped = resolved(state.catalogue, events, prefer)
    records = _records(state, events, rows, now, own)
    if len(own):
        records = np.concatenate([own.view(np.int64), records.view(np.int64)]).view(own.dtype)  # far quicker as words
    return someone(_each_once(records), number if number < state.histories.users_at_fit else -1), skipped


def _each_once(records: Array) -> Array:
    items, times = records["item"].tolist(), records["time"].tolist()
    if len(set(items)) == len(items) and times == sorted(times):
        return records
    return merged(np.zeros(len(records), np.int32), records)[1]


def _records(state: State, events: list[Any], rows: Array, now: int, own: Array) -> Array:
    """Of the `events` whose item is known."""
    recipe, catalogue = state.recipe, state.catalogue
    moment = now if recipe.calendar else None  # where the cooldown of an event without a time starts
    weight, _, seen_until = rate(None, None, None, moment, recipe.data)
    latest = max(state.items.activity.now, int(own["time"][-1])) if len(own) else state.items.activity.now
    records = as_records(catalogue.unit[rows], weight, latest, seen_until)
    if not any(issubclass(kind, Mapping) for kind in set(map(type, events))):
        return records if rows.min(initial=0) >= 0 else records[rows >= 0]
    rated: dict[str, tuple[float, bool, int]] = {}
    weights, untils = [weight] * len(rows), [seen_until] * len(rows)
    times: list[Any] = [None] * len(rows)
    for place, (event, row, home) in enumerate(
        zip(events, rows.tolist(), catalogue.domain[rows].tolist(), strict=True)
    ):
        if type(event) is not dict and not isinstance(event, Mapping):
            continue
        if not event.keys() <= _EVENT_KEYS:
            raise unknown("history key", min(event.keys() - _EVENT_KEYS, key=str), _EVENT_KEYS)
        domain, time = catalogue.domains[home] if row >= 0 else None, _cell(event, "time")
        if time is not None:
            time = as_time(time, recipe.data, recipe.calendar, domain)
            latest, times[place] = max(latest, time), time if row >= 0 else None
        start = time if time is not None and moment is not None and recipe.data.seen else moment
        signals = (_cell(event, "type"), _cell(event, "rating"), event.get("weight"), start)
        if (like := repr((signals, domain))) not in rated:  # most events of a history are rated alike
            rated[like] = rate(*signals, recipe.data, domain)
        weights[place], _, untils[place] = rated[like]
    for place in reversed(range(len(times))):  # one without a time is as late as the next, or else the newest of all
        latest = times[place] = latest if times[place] is None else times[place]
    return as_records(records["item"], weights, times, untils)[rows >= 0]


def _cell(event: Mapping[str, Any], key: str) -> Any:
    return None if (value := event.get(key)) is None or is_missing(value) else value
