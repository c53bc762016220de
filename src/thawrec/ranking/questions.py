"""The half of a Recommender that reads."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, Unpack

import numpy as np
import polars as pl

from thawrec.arrays import Array
from thawrec.data.ids import as_id
from thawrec.data.tables import TEXT
from thawrec.errors import InputError
from thawrec.ranking import related
from thawrec.ranking.audience import audience
from thawrec.ranking.batches import recommended_blocks
from thawrec.ranking.likeness import Profile
from thawrec.ranking.lists import recommended, scored_as_given
from thawrec.ranking.people import People, known, person
from thawrec.ranking.reasons import because, because_of_text, reasons
from thawrec.ranking.references import resolved
from thawrec.ranking.request import ListOptions, prepare, whole
from thawrec.ranking.results import BASES, POPULARITY, Explanation, Lists, Recommendations
from thawrec.ranking.users import as_asked, everyone, stored_user, user_ids
from thawrec.state.state import State
from thawrec.text.corpus import Texts


def _person(state: State, user: Any, history: Any, domain: Any, now: int) -> tuple[str | None, People, list[str]]:
    name = None if user is None else as_id(user)
    key = stored_user(state, name, domain) if name is not None and state.recipe.data.separate_users else name
    return name, *person(state, key, history, domain, now)


def _found(state: State, items: Any, domain: Any) -> tuple[Array, list[str]]:
    """The rows of the known ones among `items`, each once and in any order, and the ids of the rest."""
    rows, skipped = resolved(state.catalogue, state.catalogue.several(items), domain)
    if skipped or len(set(rows.tolist())) < len(rows):
        rows = np.unique(rows[rows >= 0])
    return rows, skipped


def _embedded(state: State, text: Any) -> Texts:
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"The text must be a string with something in it, not {text!r}.")
    text = text.encode(errors="replace").decode()  # lone surrogates, which JSON and shells can carry
    return state.items.corpus.embed(pl.DataFrame({TEXT: [text]}), cached=False)


def _result(
    state: State, name: str | None, people: People, lists: Lists, skipped: list[str], options: ListOptions
) -> Recommendations:
    why = because(state, people.batch().queries, lists) if options.get("explain") else None
    return Recommendations(state.catalogue, (name,), lists, int(options.get("offset", 0)), skipped, why)


class Questions:
    """Any number of threads may ask at once, also while another writes.

    An item is given by its id or, where domains share ids, as (domain, id). A history is a list of items from oldest
    to newest, or of mappings with `item` and any of `domain`, `time`, `type`, `rating` and `weight`.
    """

    @property
    def state(self) -> State:
        raise NotImplementedError

    def recommend(self, user: Any = None, *, history: Any = None, **options: Unpack[ListOptions]) -> Recommendations:
        """The best items for a user, a history, or a user with further history. With neither, what is popular.

        The options are k, domain, offset, new_only, max_age, now, where, allow, exclude, cap, new_slots and explain.
        """
        state = self.state
        with state.gate:
            request = prepare(state, options)
            name, people, skipped = _person(state, user, history, options.get("domain"), request.now)
            return _result(state, name, people, recommended(state, people, request), skipped, options)

    def recommend_many(
        self, users: Any = None, *, threads: int | None = None, ray: str | None = None, **options: Unpack[ListOptions]
    ) -> Recommendations:
        """A list for each of `users`, or for every user. Each is the one that `recommend` gives.

        `ray` is the address of a running Ray cluster to share the work with.
        """
        state = self.state
        names, lists, why = zip(*recommended_blocks(state, users, threads, options, ray), strict=True)
        lines = [line for part in why for line in part] if options.get("explain") else None
        listed = [name for part in names for name in part]
        return Recommendations(state.catalogue, listed, Lists.joined(lists), options.get("offset", 0), (), lines)

    def recommend_batches(
        self, users: Any = None, *, threads: int | None = None, ray: str | None = None, **options: Unpack[ListOptions]
    ) -> Iterator[Recommendations]:
        """`recommend_many` a few hundred users at a time, so that the lists never have to fit in memory."""
        state = self.state
        for names, lists, why in recommended_blocks(state, users, threads, options, ray):
            yield Recommendations(state.catalogue, names, lists, options.get("offset", 0), (), why)

    def rank(
        self,
        user: Any = None,
        items: Any = (),
        *,
        history: Any = None,
        domain: str | None = None,
        explain: bool = False,
    ) -> Recommendations:
        """`items` in order of their scores, which are those of `recommend`. Seen items stay; hidden ones don't."""
        state = self.state
        with state.gate:
            if domain is not None:
                state.catalogue.domain_number(domain)
            name, people, skipped = _person(state, user, history, domain, state.now())
            rows, unknown = _found(state, items, domain)
            lists = scored_as_given(state, people.batch(), rows[state.shown[rows]][None])
            order = np.lexsort((state.catalogue.place[lists.rows[0]], -lists.scores[0]))
            lists = Lists(lists.counts, *[matrix.take(order, axis=1) for matrix in lists[1:]])
            return _result(state, name, people, lists, skipped + unknown, {"explain": explain})

    def similar(
        self, items: Any, *, by: Literal["both", "text", "together"] = "both", **options: Unpack[ListOptions]
    ) -> Recommendations:
        """Items like one or more `items`, from their own domains unless `domain` names others."""
        state = self.state
        with state.gate:
            rows, skipped = _found(state, items, options.get("domain"))
            if not len(rows):
                raise InputError(f"Unknown item {skipped[0]!r}." if skipped else "similar needs at least one item.")
            if options.get("domain") is None:
                domains = sorted({state.catalogue.key(row)[0] for row in rows.tolist()})
                options["domain"] = domains if len(domains) > 1 else domains[0]
            units = np.array(sorted(set(state.catalogue.unit[rows].tolist())), np.int32)
            people, lists = related.similar(state, units, by, prepare(state, options))
            return _result(state, None, people, lists, skipped, options)

    def search(
        self, text: str, user: Any = None, *, history: Any = None, personal: float = 0.3, **options: Unpack[ListOptions]
    ) -> Recommendations:
        """The items that match a query or a stated interest. A user's taste moves a match by up to `personal` of it."""
        state = self.state
        profile = Profile.of_text(state.items.corpus, _embedded(state, text))
        with state.gate:
            request = prepare(state, options)
            name, people, skipped = _person(state, user, history, options.get("domain"), request.now)
            return _result(
                state, name, people, related.search(state, profile, people, personal, request), skipped, options
            )

    def audience(
        self,
        item: Any = None,
        *,
        text: str | None = None,
        k: int = 10,
        domain: str | None = None,
        users: Any = None,
        explain: bool = False,
    ) -> Recommendations:
        """The users, among `users` or all, most likely to want an item, or the `text` of one that doesn't exist yet.

        Those who have seen the item are left out. Several words that are no item's id are taken as text.
        """
        state, k = self.state, whole("k", k, 1)
        if (item is None) == (text is None):
            raise InputError("audience takes either an item or a text.")
        with state.gate:
            if domain is not None:
                state.catalogue.domain_number(domain)
            if isinstance(item, str) and len(item.split()) > 1 and not state.catalogue.matches(item):
                item, text = None, item
            row = -1 if item is None else state.catalogue.require(item, domain)
        texts = None if row >= 0 else _embedded(state, text)
        with state.gate:
            corpus, catalogue = state.items.corpus, state.catalogue
            profile = Profile.of_text(corpus, texts) if texts else Profile.of_items(corpus, catalogue.unit[[row]])
            if texts and profile.empty:
                raise InputError("No word of this text occurs in the catalogue, so nothing tells who would want it.")
            domain = catalogue.key(row)[0] if row >= 0 else domain
            if users is None:
                among = everyone(state, domain)
            else:
                keys = [stored_user(state, user, domain) for user in user_ids(state, users)]
                among = np.unique(known(state, keys).numbers)
            people, lists = audience(state, profile, row, k, among)
            names = as_asked(state, state.histories.users.names[people.numbers].tolist(), domain)
            why = None
            if explain:
                queries = people.batch().queries
                why = because(state, queries, lists) if row >= 0 else because_of_text(state, queries, profile)
            return Recommendations(catalogue, names, lists, np.arange(len(names))[:, None], (), why)

    def explain(
        self, user: Any = None, item: Any = None, *, history: Any = None, domain: str | None = None, k: int = 5
    ) -> Explanation:
        """Up to `k` items of the history that raise the item's score most, and the words that they share with it."""
        state, k = self.state, whole("k", k, 1)
        with state.gate:
            row = state.catalogue.require(item, domain)
            domain, item = state.catalogue.key(row)
            name, people, skipped = _person(state, user, history, domain, state.now())
            batch, rows = people.batch(), np.array([row], np.int32)
            lists = scored_as_given(state, batch, rows[None])
            basis = int(lists.bases[0, 0])
            found = [] if basis == POPULARITY else reasons(state, next(batch.queries.each()), rows, k)[0]
            return Explanation(name, item, domain, float(lists.scores[0, 0]), BASES[basis], found, skipped)

    def score_matrix(self, users: Sequence[str], items: Sequence[str], domain: str | None = None) -> Array:
        """Every user's score for every item, seen and hidden ones too. The last bits may differ from `rank`'s."""
        state = self.state
        with state.gate:
            catalogue = state.catalogue
            rows = catalogue.rows((domain, item) for item in items) if domain else np.full(len(items), -1)
            for place in np.flatnonzero(rows < 0).tolist():
                rows[place] = catalogue.require((domain, items[place]))
            people = known(state, [stored_user(state, user, domain) for user in users])
            scores, cold = np.empty((len(users), len(rows)), np.float32), np.zeros(len(users), bool)
            cold[people.batch().cold] = state.scorer.personal
            for scorer, part in ((state.scorer, ~cold), (state.popular, cold)):
                if part.any() and len(rows):
                    scores[part] = scorer.score_all(people.part(part).batch().queries, catalogue.unit[rows])
            return scores
