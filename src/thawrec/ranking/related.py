"""`similar` and `search`. Each is a scorer made for one request, so filters, ties and shaping work as for any list."""

import numpy as np

from thawrec.arrays import Array
from thawrec.data.tables import FOREVER
from thawrec.errors import InputError, unknown
from thawrec.models.scorer import Eligible, Queries, Scorer
from thawrec.models.shortlist import best
from thawrec.ranking.kernels import unbarred
from thawrec.ranking.likeness import Profile
from thawrec.ranking.lists import ranked, recommended, scored
from thawrec.ranking.people import People, someone
from thawrec.ranking.request import Request, cached
from thawrec.ranking.results import TEXT, TEXT_AND_TOGETHER, TOGETHER, Lists
from thawrec.ranking.sketches import sketches_of
from thawrec.state.histories import as_records
from thawrec.state.state import State

EXACT_UP_TO = 10  # times the shortlist: so few eligible items are all compared exactly
FEW_BARRED = 8  # more are taken out of the mask
QUERY_MARGIN = 4  # a short query's best matches stand out less than an item's neighbours do
YARDSTICK = 32  # items that show how a user's scores are spread
_BASES = {"text": TEXT, "together": TOGETHER, "both": TEXT_AND_TOGETHER}


def learns_together(scorer: Scorer) -> bool:
    return type(scorer).together is not Scorer.together


def together(scorer: Scorer, units: Array) -> tuple[Array, Array]:
    """What goes with `units`, sorted by number, and how well on average."""
    if len(units) == 1:
        items, scores = scorer.together(int(units[0]))
        order = items.argsort()
        return items[order].astype(np.int32, copy=False), scores[order].astype(np.float32, copy=False)
    items, scores = map(np.concatenate, zip(*map(scorer.together, units.tolist()), strict=True))
    items, places = np.unique(items, return_inverse=True)
    return items.astype(np.int32), (np.bincount(places, scores, len(items)) / len(units)).astype(np.float32)


class _ByText(Scorer):
    """`margin` lengthens the shortlist."""

    def __init__(self, state: State, profile: Profile, request: Request, margin: int = 1) -> None:
        self.items, self._profile, self._domains, self._margin = state.items, profile, request.view.domains, margin

    def candidates(self, queries: Queries, eligible: Eligible, n: int) -> Array:
        corpus, wanted = self.items.corpus, self._margin * n
        if eligible.size > EXACT_UP_TO * wanted:
            if corpus.indexed:
                near = self._by_index(eligible, 2 * wanted // 3)
            else:
                near = sketches_of(corpus).nearest(self._profile, eligible, wanted)
            if len(near) >= n // 2:  # an index offers nothing that is unlike the text
                return (best(near, self._profile.likeness(near), n) if len(near) > 2 * n else near)[None]
        return super().candidates(queries, eligible, n)

    def _by_index(self, eligible: Eligible, k: int) -> Array:
        mask, barred = eligible.mask, eligible.barred
        if len(barred) > FEW_BARRED:
            mask = mask.copy()
            mask[barred], barred = False, barred[:0]
        near = self.items.corpus.near(self._profile.wanted, mask, self._domains, k + len(barred))
        near.sort()
        return unbarred(near, eligible.starts, eligible.barred)[0]

    def score(self, queries: Queries, items: Array) -> Array:
        return self._profile.likeness(items[0])[None]

    def score_all(self, queries: Queries, items: Array) -> Array:
        return self._profile.likeness(items)[None]


class _Search(_ByText):
    """Taste scales a match up or down, so what doesn't match the text can't rise."""

    def __init__(self, state: State, profile: Profile, request: Request, personal: float) -> None:
        super().__init__(state, profile, request, QUERY_MARGIN)
        self._model, self._personal = state.scorer, np.float32(personal)
        self._yardstick = cached(state, "yardstick", lambda: _yardstick(state))

    def score(self, queries: Queries, items: Array) -> Array:
        matches = super().score(queries, items)
        taste = scored(self._model, queries, np.concatenate([items[0], self._yardstick])[None])[0]
        taste, usual = taste[: items.shape[1]], taste[items.shape[1] :]
        liking = np.tanh((taste - usual.mean()) / (3 * usual.std() + np.float32(1e-6)))
        return matches + self._personal * np.abs(matches) * liking


def _yardstick(state: State) -> Array:
    """The same items whatever the filters are, so that an item's score is too."""
    domain, target = state.items.domain[: len(state.items)], state.recipe.options.target
    units = (
        np.arange(len(domain)) if target is None else np.flatnonzero(domain == state.catalogue.domain_number(target))
    )
    return units[:: max(1, len(units) // YARDSTICK)].astype(np.int32)


class _Together(Scorer):
    """The shortlist is the model's own for someone who likes the items, with those that go best with them."""

    def __init__(self, state: State, units: Array, profile: Profile | None) -> None:
        self.items, self._model, self._profile = state.items, state.scorer, profile
        self._items, self._scores = together(state.scorer, units)

    def candidates(self, queries: Queries, eligible: Eligible, n: int) -> Array:
        allowed = eligible.mask[self._items] & (unbarred(self._items, eligible.starts, eligible.barred)[0] >= 0)
        own = best(self._items[allowed], self._scores[allowed], n)
        if len(own) == n and not self._profile:  # every other item scores less
            return own[None]
        barred = np.concatenate([eligible.barred, own])
        others = Eligible(eligible.mask, eligible.size, np.array([0, len(barred)]), barred)
        return np.concatenate([own, self._model.candidates(queries, others, max(n - len(own), n // 2))[0]])[None]

    def score(self, queries: Queries, items: Array) -> Array:
        scores = np.zeros(items.shape, np.float32)
        if len(self._items):
            places = np.minimum(self._items.searchsorted(items), len(self._items) - 1)
            scores = self._scores[places] * (self._items[places] == items)
        return scores + np.float32(0.5) * self._profile.likeness(items[0]) if self._profile else scores


def similar(state: State, units: Array, by: str, request: Request) -> tuple[People, Lists]:
    if by not in _BASES:
        raise unknown("kind of similarity", by, _BASES)
    by = "text" if by == "both" and not learns_together(state.scorer) else by
    profile = None if by == "together" else Profile.of_items(state.items.corpus, units)
    scorer = _ByText(state, profile, request) if profile and by == "text" else _Together(state, units, profile)
    person = someone(as_records(units, 1, state.items.activity.now, FOREVER))
    return person, ranked(state, scorer, person, person.batch(request.now, request.barred), request, _BASES[by])


def search(state: State, profile: Profile, person: People, personal: float, request: Request) -> Lists:
    if isinstance(personal, bool) or not isinstance(personal, int | float) or not 0 <= personal <= 1:
        raise InputError(f"personal is a number from 0 to 1, not {personal!r}.")
    if profile.empty:  # no word of it is known, and `basis` says so
        return recommended(state, person, request)
    batch = person.batch(request.now, request.barred)
    has_taste = personal and state.scorer.personal and not batch.colds
    scorer = _Search(state, profile, request, personal) if has_taste else _ByText(state, profile, request, QUERY_MARGIN)
    return ranked(state, scorer, person, batch, request, TEXT)
