"""The one path from people and a request to lists: shortlist, score, order and shape."""

import numpy as np

from thawrec.arrays import Array
from thawrec.errors import ThawrecError
from thawrec.models.popularity import most_popular
from thawrec.models.scorer import Eligible, Queries, Scorer
from thawrec.ranking.kernels import choose, mark_abroad, unbarred, uncapped
from thawrec.ranking.people import Batch, People
from thawrec.ranking.request import Request, cached, packed
from thawrec.ranking.results import HISTORY, POPULARITY, Lists
from thawrec.ranking.views import View
from thawrec.state.state import State

DEPTH = 50  # lists up to this long come from one shortlist, so a shorter one is a prefix of a longer one
FEW_SHARE, MOST_FEW = 256, 4096  # finding so few items among all would cost a scorer more than scoring them
STRAYS = 10  # times the shortlist
_INT, _FLOAT, _BYTE = np.dtype(np.int32), np.dtype(np.float32), np.dtype(np.uint8)


def recommended(state: State, people: People, request: Request) -> Lists:
    """Lists by the model, or by popularity for those who like nothing yet."""
    batch = people.batch(request.now, request.barred)
    if batch.colds == len(people.numbers) or not state.scorer.personal:
        scorer = state.popular if state.scorer.personal else state.scorer
        return ranked(state, scorer, people, batch, request, POPULARITY)
    if not batch.colds:
        return ranked(state, state.scorer, people, batch, request)
    cold = batch.cold
    parts = [cold, np.delete(np.arange(len(people.numbers)), cold)]
    lists = Lists.joined([recommended(state, people.part(rows), request) for rows in parts])
    return lists.part(np.argsort(np.concatenate(parts)))


def ranked(state: State, scorer: Scorer, people: People, batch: Batch, request: Request, basis: int = HISTORY) -> Lists:
    """`scorer`'s lists."""
    view, offset, size = request.view, request.offset, len(people.numbers)
    stop = min(offset + request.k, view.size)
    shape = size, stop
    lists = packed(
        Lists, (np.zeros(size, np.int64), np.zeros(shape, _INT), np.zeros(shape, _FLOAT), np.zeros(shape, _BYTE))
    )
    if stop > offset and size:
        depth = max(DEPTH, min(request.k, view.size))
        short = _extend(state, scorer, batch, view, request, 2 * depth, 0, depth, lists)
        if short and len(request.caps):
            for user in np.flatnonzero(lists.counts < stop).tolist():
                own = slice(user, user + 1)
                _go_on(state, scorer, people.part(own), request, depth, lists.part(own))
                if request.new_slots and 0 < lists.counts[user] < min(request.k, stop):
                    _crowd_slots(state, scorer, people.part(own), request, lists.part(own))
        elif short and stop > depth:
            _go_on(state, scorer, people, request, depth, lists)
    if offset:
        lists = Lists(np.maximum(lists.counts - offset, 0), *[matrix[:, offset:].copy() for matrix in lists[1:]])
    return based(state, batch.queries, lists, basis)


def based(state: State, queries: Queries, lists: Lists, basis: int = HISTORY) -> Lists:
    """Fill in the `bases` of `lists`, which start as HISTORY."""
    if basis != HISTORY:
        lists.bases.fill(basis)
    elif len(state.catalogue.domains) > 1:
        homes = state.items.domain, state.catalogue.domain
        mark_abroad(queries.starts, queries.items, queries.weights, *homes, lists.rows, lists.bases)
    return lists


def scored_as_given(state: State, batch: Batch, rows: Array) -> Lists:
    """The lists of `rows`, a row for each query, in that order. All in the batch like something, or else none do."""
    personal = state.scorer.personal and not batch.colds
    scorer = state.popular if state.scorer.personal and not personal else state.scorer
    scores = scored(scorer, batch.queries, state.catalogue.unit[rows])
    lists = Lists(np.array([rows.shape[1]] * len(rows)), rows, scores, np.zeros(rows.shape, _BYTE))
    return based(state, batch.queries, lists, HISTORY if personal else POPULARITY)


def scored(scorer: Scorer, queries: Queries, units: Array) -> Array:
    if not units.size:
        return np.empty(units.shape, np.float32)
    scores = np.ascontiguousarray(scorer.score(queries, units), _FLOAT)
    if scores.shape != units.shape:
        raise ThawrecError(f"{type(scorer).__name__}.score must return the shape {units.shape}, not {scores.shape}.")
    return scores


def _shortlist(scorer: Scorer, batch: Batch, view: View, n: int) -> Array:
    if view.size <= n or (view.size <= MOST_FEW and view.size * FEW_SHARE <= len(scorer.items)):
        return unbarred(view.units, batch.starts, batch.barred)
    eligible = packed(Eligible, (view.mask, view.size, batch.starts, batch.barred))
    units = np.ascontiguousarray(scorer.candidates(batch.queries, eligible, n), _INT)
    return units if scorer.__module__.startswith("thawrec.") else _checked(scorer, units, eligible)


def _checked(scorer: Scorer, units: Array, eligible: Eligible) -> Array:
    """The shortlist of someone's own scorer, which could make the kernels read past their arrays."""
    if units.ndim != 2 or len(units) != len(eligible.starts) - 1 or units.max(initial=0) >= len(eligible.mask):
        raise ThawrecError(f"{type(scorer).__name__}.candidates must return a row of item numbers per query.")
    units = np.where((units >= 0) & eligible.mask[np.maximum(units, 0)], units, -1)
    for row, own in enumerate(units):
        own[np.isin(own, eligible.barred[eligible.starts[row] : eligible.starts[row + 1]])] = -1
    return units


def _extend(
    state: State,
    scorer: Scorer,
    batch: Batch,
    view: View,
    request: Request,
    n: int,
    begun: int,
    reach: int,
    lists: Lists,
) -> bool:
    """Extend the lists from `begun` rows towards `reach`, from a shortlist of `n`. Returns whether any is short."""
    catalogue = state.catalogue
    units, is_new = _shortlist(scorer, batch, view, n), catalogue.fresh
    if request.new_slots:
        units = np.concatenate([units, _shortlist(scorer, batch, view.fresh, n)], axis=1)
        is_new = cached(state, "new rows", lambda: catalogue.fresh[catalogue.unit])
    found = scored(scorer, batch.queries, units)
    rules = (catalogue.place, is_new, request.codes, request.caps, request.new_slots, request.k, begun, reach)
    short, bottomed = choose(view.rows(units), found, *rules, *lists[:3])
    if bottomed and view.size > n and len(view.strays):
        # The shortlist may have cut through a tie, by item number; items with earlier ids get their turn.
        most = min(len(view.strays), STRAYS * n)
        strays = most_popular(view.strays, view.mask, view.size, batch.starts, batch.barred, most)
        stray_scores = scored(scorer, batch.queries, strays)
        strays[stray_scores != found.min(axis=1, keepdims=True, initial=np.inf, where=units >= 0)] = -1
        short, _ = choose(view.rows(np.hstack([units, strays])), np.hstack([found, stray_scores]), *rules, *lists[:3])
    return short


def _crowd_slots(state: State, scorer: Scorer, person: People, request: Request, lists: Lists) -> None:
    """Make a list again that a cap ended before all its slots came up, with the slots among the rows that it has."""
    count = lists.counts.item()
    closer = request._replace(k=count, offset=0, new_slots=min(request.new_slots, count))
    again = ranked(state, scorer, person, person.batch(request.now, request.barred), closer)
    if again.counts.item() == count:  # with several caps, other rows may allow fewer
        lists.rows[:, :count], lists.scores[:, :count] = again.rows, again.scores


def _go_on(state: State, scorer: Scorer, people: People, request: Request, depth: int, lists: Lists) -> None:
    """Extend lists that are paged past their first shortlist, or one that a cap cut short. Earlier rows stay put.

    Each further shortlist doubles the reach, whichever page is asked for, so that pages neither repeat nor skip.
    """
    view, rows, reach, short, before = request.view, lists.rows, depth, True, -1
    while short and before < (longest := max(lists.counts.tolist())):
        before, reach = longest, reach if longest < reach else 2 * reach
        listed = state.catalogue.unit[rows[:, :longest]]  # a shorter list has run out of items, so its padding is idle
        batch = people.batch(request.now, np.concatenate([request.barred.repeat(len(rows), axis=0), listed], axis=1))
        if len(request.caps):
            members = request.view.mask, request.view.units, request.view.rows(request.view.units)
            view = request.view.narrowed(uncapped(*members, rows[0, :longest], request.codes, request.caps))
        short = _extend(state, scorer, batch, view, request, max(2 * depth, reach), longest, reach, lists)
