"""`similar` and `search`. Each is a scorer made for one request, so filters, ties and shaping work as for any list."""

import numpy as np

from thawrec.arrays import Array
from thawrec.errors import InputError, unknown
from thawrec.models.scorer import Eligible, Queries, Scorer
from thawrec.ranking.likeness import Profile
from thawrec.ranking.lists import ranked, recommended, scored
from thawrec.ranking.people import People, someone
from thawrec.ranking.request import Request, cached
from thawrec.ranking.results import TEXT, TEXT_AND_TOGETHER, TOGETHER, Lists
from thawrec.state.histories import as_records
from thawrec.state.state import State

YARDSTICK = 32  # items that show how a user's scores are spread
_BASES = {"text": TEXT, "together": TOGETHER, "both": TEXT_AND_TOGETHER}


def learns_together(scorer: Scorer) -> bool:
    return type(scorer).together is not Scorer.together


def together(scorer: Scorer, units: Array) -> tuple[Array, Array]:
    """What goes with `units`, sorted by number, and how well on average."""
    items, scores = map(np.concatenate, zip(*map(scorer.together, units.tolist()), strict=True))
    items, places = np.unique(items, return_inverse=True)
    return items.astype(np.int32), (np.bincount(places, scores, len(items)) / len(units)).astype(np.float32)


class _ByText(Scorer):
    def __init__(self, state: State, profile: Profile) -> None:
        self.items, self._profile = state.items, profile

    def score(self, queries: Queries, items: Array) -> Array:
        return self._profile.likeness(items[0])[None]

    def score_all(self, queries: Queries, items: Array) -> Array:
        return self._profile.likeness(items)[None]


class _Search(_ByText):
    """Taste scales a match up or down, so what doesn't match the text can't rise."""

    def __init__(self, state: State, profile: Profile, personal: float) -> None:
        super().__init__(state, profile)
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
        allowed = eligible.mask[self._items] & ~np.isin(self._items, eligible.barred)
        best = self._items[allowed][np.argsort(-self._scores[allowed], kind="stable")[:n]]
        return np.concatenate([best, self._model.candidates(queries, eligible, n)[0]])[None]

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
    profile = Profile.of_items(state.items.corpus, units)
    scorer = _ByText(state, profile) if by == "text" else _Together(state, units, profile if by == "both" else None)
    person = someone(as_records(units, 1, state.items.activity.now, np.iinfo(np.int64).max))
    return person, ranked(state, scorer, person, person.batch(request.now, request.barred), request, _BASES[by])


def search(state: State, profile: Profile, person: People, personal: float, request: Request) -> Lists:
    if isinstance(personal, bool) or not isinstance(personal, int | float) or not 0 <= personal <= 1:
        raise InputError(f"personal is a number from 0 to 1, not {personal!r}.")
    if profile.empty:  # no word of it is known, and `basis` says so
        return recommended(state, person, request)
    batch = person.batch(request.now, request.barred)
    has_taste = personal and state.scorer.personal and not len(batch.cold)
    scorer = _Search(state, profile, personal) if has_taste else _ByText(state, profile)
    return ranked(state, scorer, person, batch, request, TEXT)
