"""The one path from people and a request to lists: shortlist, score, order and shape."""

import numpy as np

from thawrec.arrays import Array
from thawrec.errors import ThawrecError
from thawrec.models.popularity import most_popular
from thawrec.models.scorer import Eligible, Queries, Scorer
from thawrec.ranking.kernels import abroad, choose
from thawrec.ranking.people import Batch, People
from thawrec.ranking.request import Request, cached
from thawrec.ranking.results import POPULARITY, Lists
from thawrec.state.state import State

DEPTH = 50  # lists up to this long come from one shortlist, so a shorter one is a prefix of a longer one
DEEPER = 10  # each further shortlist, for later pages, reaches this many times as far


def recommended(state: State, people: People, request: Request) -> Lists:
    """Lists by the model, or by popularity for those who like nothing yet."""
    batch = people.batch(request.now, request.barred)
    if len(batch.cold) == len(people.numbers) or not state.scorer.personal:
        scorer = state.popular if state.scorer.personal else state.scorer
        return ranked(state, scorer, people, batch, request, POPULARITY)
    if not len(batch.cold):
        return ranked(state, state.scorer, people, batch, request)
    parts = [batch.cold, np.delete(np.arange(len(people.numbers)), batch.cold)]
    lists = Lists.joined([recommended(state, people.part(rows), request) for rows in parts])
    return lists.part(np.argsort(np.concatenate(parts)))


def ranked(state: State, scorer: Scorer, people: People, batch: Batch, request: Request, basis: int = -1) -> Lists:
    """`scorer`'s lists. Their basis is `basis`, or else the history."""
    view, size = request.view, len(people.numbers)
    stop = min(request.offset + request.k, view.size)
    rows, scores = np.zeros((size, stop), np.int32), np.zeros((size, stop), np.float32)
    counts = np.zeros(size, np.int64)
    if stop > request.offset and size:
        depth = max(DEPTH, min(request.k, view.size))
        eligible = Eligible(view.mask, view.size, batch.starts, batch.barred)
        counts, short = _extend(state, scorer, batch.queries, eligible, request, depth, counts, rows, scores)
        if short and (stop > depth or len(request.caps)):
            for user in np.flatnonzero(counts < stop):
                own = slice(user, user + 1)
                _finish(state, scorer, people.part(own), request, depth, counts[own], rows[own], scores[own])
    if request.offset:
        rows, scores = rows[:, request.offset :].copy(), scores[:, request.offset :].copy()
        counts = np.maximum(counts - request.offset, 0)
    return Lists(counts, rows, scores, bases(state, batch.queries, rows, basis))


def bases(state: State, queries: Queries, rows: Array, basis: int = -1) -> Array:
    if basis >= 0 or len(state.catalogue.domains) == 1:
        return np.full(rows.shape, basis, np.uint8) if basis > 0 else np.zeros(rows.shape, np.uint8)
    return abroad(queries.starts, queries.items, queries.weights, state.items.domain, state.catalogue.domain, rows)


def scored(scorer: Scorer, queries: Queries, units: Array) -> Array:
    scores = np.ascontiguousarray(scorer.score(queries, units), np.float32)
    if scores.shape != units.shape:
        raise ThawrecError(f"{type(scorer).__name__}.score must return the shape {units.shape}, not {scores.shape}.")
    return scores


def _shortlist(scorer: Scorer, queries: Queries, eligible: Eligible, n: int) -> Array:
    units = np.ascontiguousarray(scorer.candidates(queries, eligible, n), np.int32)
    if not type(scorer).__module__.startswith("thawrec."):  # the kernels would read past their arrays
        if units.ndim != 2 or len(units) != queries.size or units.max(initial=0) >= len(eligible.mask):
            raise ThawrecError(f"{type(scorer).__name__}.candidates must return a row of item numbers per query.")
        units = np.where(eligible.mask[np.maximum(units, 0)], units, -1)
        for row, own in enumerate(units):
            own[np.isin(own, eligible.barred[eligible.starts[row] : eligible.starts[row + 1]])] = -1
    return units


def _extend(
    state: State,
    scorer: Scorer,
    queries: Queries,
    eligible: Eligible,
    request: Request,
    depth: int,
    counts: Array,
    rows: Array,
    scores: Array,
) -> tuple[Array, bool]:
    """Extend the lists towards `depth` from one shortlist. Returns their lengths, and whether any is still short."""
    catalogue, view = state.catalogue, request.view
    units, is_new = _shortlist(scorer, queries, eligible, 2 * depth), catalogue.fresh
    if request.new_slots:
        mask = eligible.mask & catalogue.fresh
        if size := int(np.count_nonzero(mask)):
            new = _shortlist(scorer, queries, eligible._replace(mask=mask, size=size), 2 * depth)
            units = np.concatenate([units, new], axis=1)
        is_new = cached(state, "new rows", lambda: catalogue.fresh[catalogue.unit])
    found = scored(scorer, queries, units)
    rules = (view.pick, catalogue.place, catalogue.order, is_new, request.codes, request.caps, request.new_slots)
    lists = (request.k, min(depth, rows.shape[1]), counts, rows, scores)
    lengths, short, bottomed = choose(units, found, *rules, *lists)
    if bottomed and eligible.size > 2 * depth and len(view.strays):
        # The shortlist may have cut through a tie, by item number; items with earlier ids get their turn.
        strays = most_popular(view.strays, *eligible, min(len(view.strays), DEEPER * 2 * depth))
        stray_scores = scored(scorer, queries, strays)
        strays[stray_scores != found.min(axis=1, keepdims=True, initial=np.inf, where=units >= 0)] = -1
        lengths, short, _ = choose(np.hstack([units, strays]), np.hstack([found, stray_scores]), *rules, *lists)
    return lengths, short


def _finish(
    state: State, scorer: Scorer, person: People, request: Request, depth: int, count: Array, rows: Array, scores: Array
) -> None:
    """Go on with one list that a cap cut short, or that is paged past its first shortlist. Earlier rows stay put."""
    view = request.view
    while count[0] < rows.shape[1]:
        chosen, mask = rows[0, : count[0]], view.mask
        depth = min(depth * DEEPER, view.size) if count[0] >= depth else depth
        for codes, cap in zip(request.codes, request.caps, strict=True):
            values, times = np.unique(codes[chosen], return_counts=True)
            mask = mask & ~np.isin(codes, values[(times >= cap) & (values >= 0)])[view.pick]
        if not (size := int(np.count_nonzero(mask))):
            return
        batch = person.batch(request.now, np.concatenate([request.barred, state.catalogue.unit[chosen]]))
        eligible = Eligible(mask, size, batch.starts, batch.barred)
        count[:] = _extend(state, scorer, batch.queries, eligible, request, depth, count, rows, scores)[0]
        if count[0] == len(chosen):
            return
