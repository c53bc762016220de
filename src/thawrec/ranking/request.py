"""What a request asks of a list, turned into arrays. What depends only on the catalogue is cached."""

from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta
from functools import lru_cache
from numbers import Integral
from typing import Any, NamedTuple, TypedDict, TypeVar

import numpy as np
import polars as pl

from thawrec.arrays import Array
from thawrec.data.tables import NEVER, SECOND
from thawrec.data.times import as_duration, as_time
from thawrec.errors import InputError, unknown
from thawrec.ranking.filters import Condition, conditions, passes
from thawrec.ranking.references import every_match
from thawrec.ranking.views import View
from thawrec.state.catalogue import as_list
from thawrec.state.masks import RowMask
from thawrec.state.state import State

T = TypeVar("T")
CACHED_BYTES = 2**27
BARRED_SHARE = 64  # an `exclude` of more than one in so many items goes into the mask, and not beside each history
NONE_BARRED = np.empty((1, 0), np.int32)
_NO_CAPS = (np.empty((0, 0), np.int32), np.empty(0, np.int64))
packed: Any = tuple.__new__  # makes a named tuple in half the time that its own constructor takes
_duration = lru_cache(64)(as_duration)


class ListOptions(TypedDict, total=False):
    k: int  # the length of the list; 10 by default
    domain: str | list[str] | None  # by default the model's target, or else all
    offset: int  # rows to skip, for paging
    new_only: bool  # only items that had no interactions at fit time
    max_age: str | timedelta | None  # "48h"; "none" lifts the model's own
    now: str | float | datetime | None  # the time that max_age and cooldowns count from
    where: Mapping[str, Any] | str | list[str] | None
    allow: Any  # only these items
    exclude: Any
    cap: Mapping[str, int] | None  # at most so many rows with one value of a column
    new_slots: int  # at least so many new items in each k rows
    explain: bool  # add the column `because`


_NAMES = ListOptions.__annotations__.keys()


class Request(NamedTuple):
    view: View
    barred: Array  # one row of units, beyond what each user has seen
    k: int
    offset: int
    now: int
    codes: Array  # a row for each capped column: each item's value as a number, or -1
    caps: Array
    new_slots: int


def whole(name: str, value: Any, least: int) -> int:
    if (type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral))) or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return min(int(value), 2**31)


def cached(state: State, key: Any, make: Callable[[], T]) -> T:
    """`make()`, which takes a few bytes per item, until the catalogue changes."""
    if (value := state.cache.get(key)) is None:
        if len(state.cache) >= min(1024, max(8, CACHED_BYTES // (8 * len(state.catalogue)))):
            state.cache.clear()
        value = state.cache[key] = make()
    return value


def prepare(state: State, options: ListOptions) -> Request:
    if options and not options.keys() <= _NAMES:
        raise unknown("option", min(options.keys() - _NAMES), _NAMES)
    get, recipe, now = options.get, state.recipe, state.now()
    if get("now") is not None:
        state.check_calendar("now")
        now = as_time(get("now"), recipe.data, True, name="now")
    domain = recipe.options.target if get("domain") is None else get("domain")
    domains = domain if domain is None or isinstance(domain, str) else tuple(map(str, as_list(domain)))
    max_age = recipe.live.max_age if get("max_age") is None else get("max_age")
    since = NEVER if max_age is None or max_age == "none" else _since(state, max_age, now)
    if type(get("new_only")) is str:
        raise InputError(f"new_only is True or False, not the text {get('new_only')!r}.")
    key = (domains, bool(get("new_only")), since, () if get("where") is None else conditions(get("where")))
    rows, view = state.cache.get(key) or _filtered(state, key)
    barred = NONE_BARRED
    if get("allow") is not None or get("exclude") is not None:
        view, barred = _by_name(state, rows, view, get("allow"), get("exclude"))
    k = whole("k", options["k"], 1) if "k" in options else 10
    offset = whole("offset", options["offset"], 0) if "offset" in options else 0
    new_slots = min(whole("new_slots", options["new_slots"], 0), k) if "new_slots" in options else 0
    codes, caps = _caps(state, get("cap")) if get("cap") else _NO_CAPS
    return packed(Request, (view, barred, k, offset, now, codes, caps, new_slots))


def _filtered(state: State, key: Any) -> tuple[Array, View]:
    """Which rows pass, and their view."""
    catalogue, (names, *tests) = state.catalogue, key
    domains = sorted(set(map(catalogue.domain_number, catalogue.domains if names is None else as_list(names))))
    rows = _passing(state, domains, *tests)
    return cached(state, key, lambda: (rows, View.of(catalogue, domains, rows, state.recipe.live.group is not None)))


def _by_name(state: State, passing: Array, view: View, allow: Any, exclude: Any) -> tuple[View, Array]:
    catalogue, barred = state.catalogue, NONE_BARRED
    if allow is not None:
        rows = every_match(catalogue, catalogue.several(allow), view.domains)
        view = View.of(catalogue, view.domains, rows[passing.take(rows)], view.pick is not None)
    if exclude is not None:
        barred = catalogue.unit.take(every_match(catalogue, catalogue.several(exclude), view.domains))[None]
    if barred.size * BARRED_SHARE <= len(catalogue):
        return view, barred
    mask = view.mask.copy()
    mask.put(barred, False)
    return view.narrowed(mask), NONE_BARRED


def _since(state: State, max_age: Any, now: int) -> int:
    """The earliest time of birth that passes, in whole seconds, so that a running clock doesn't defeat the cache."""
    state.check_calendar("max_age")
    if not isinstance(max_age, str | timedelta):
        raise InputError(f'max_age is a length of time, such as "48h", not {max_age!r}.')
    return max(-((_duration(max_age) - now) // SECOND) * SECOND, NEVER)


def _passing(state: State, domains: list[int], new_only: bool, since: int, tests: tuple[Condition, ...]) -> Array:
    catalogue, rows = state.catalogue, state.shown.copy()
    for other in set(range(len(catalogue.domains))).difference(domains):
        rows &= catalogue.domain != other
    if new_only:
        rows &= catalogue.fresh[catalogue.unit]
    if since > NEVER:
        rows &= (state.items.activity.born >= since)[catalogue.unit]
    for test in tests:
        rows &= _meeting(state, test)
    return rows


def _meeting(state: State, test: Condition) -> Array:
    columns, data = state.catalogue.columns, state.recipe.data

    def meets(rows: Array | slice) -> Array:
        return passes(columns.column(test.column, rows), test, data)

    if any(isinstance(value, date) for value in test.values):  # how text is read as dates depends on the whole column
        return cached(state, test, lambda: meets(slice(None)))
    return cached(state, test, lambda: RowMask(meets)).current


def _caps(state: State, cap: Any) -> tuple[Array, Array]:
    if not isinstance(cap, Mapping):
        raise InputError(f"cap maps item columns to numbers, as in {{'author': 2}}, not {cap!r}.")

    def codes(name: str) -> Array:
        column = state.catalogue.columns.column(name)
        if isinstance(column.dtype, pl.List):
            column = column.list.first()
        if column.dtype == pl.String:
            column = column.replace("", None)
        return (column.rank("dense").cast(pl.Int32) - 1).fill_null(-1).to_numpy()

    caps = np.array([whole(f"The cap on {name}", most, 1) for name, most in cap.items()], np.int64)
    return cached(state, ("cap", *cap), lambda: np.stack([codes(name) for name in cap])), caps
