"""Which items of a history, and which words, carry a recommendation."""

import numpy as np
import polars as pl

from thawrec.arrays import Array
from thawrec.errors import ThawrecError
from thawrec.jit import kernel, loop
from thawrec.models.scorer import Queries, Query
from thawrec.ranking.likeness import Profile, Words, all_words, per_corpus, words_of
from thawrec.ranking.results import POPULARITY, Lists, Reason
from thawrec.state.state import State
from thawrec.text.corpus import Corpus

MOST_WORDS = 5
FAINT = 0.15  # of the most telling word: below it are mostly words that every text has
IN_A_COLUMN, WORDS_IN_A_COLUMN = 2, 3
SHARES_AT_ONCE = 2**18  # items times events
# The model weighs these like any word, but they tell a reader nothing.
_FILLER = (
    r"\d{1,3}|[a-z]|about|after|all|also|an|and|are|as|at|be|been|but|by|can|for|from|had|has|have|he|her|his|how|if|in|"
    r"into|is|it|its|more|no|not|of|on|one|or|our|she|so|such|than|that|the|their|them|there|these|they|this|to|was|we|"
    r"were|what|when|which|who|will|with|you|your"
)


@per_corpus
def _dictionary(corpus: Corpus) -> tuple[Array, Array]:
    """Each word's spelling, and whether it is filler."""
    words = corpus.vocabulary.words
    return np.array(words, object), pl.Series(words, dtype=pl.String).str.contains(f"^(?:{_FILLER})$").to_numpy()


def reasons(state: State, query: Query, rows: Array, most: int, most_words: int = MOST_WORDS) -> list[list[Reason]]:
    """Up to `most` for each of `rows`, the strongest first."""
    if len(rows) > 1 and len(rows) * len(query.items) > SHARES_AT_ONCE:
        return [found for part in np.array_split(rows, 2) for found in reasons(state, query, part, most, most_words)]
    catalogue, corpus, items = state.catalogue, state.items.corpus, state.catalogue.unit[rows]
    shares = np.ascontiguousarray(state.scorer.reasons(query, items), np.float32)
    if shares.shape != (shape := (len(items), len(query.items))):
        raise ThawrecError(f"{type(state.scorer).__name__}.reasons must return the shape {shape}, not {shares.shape}.")
    spelling, filler = _dictionary(corpus)
    given = (shares, items, query.items, query.weights, min(most, len(query.items)), most_words)
    (owners, sources, ends), weights, words = _strongest(*given, filler, all_words(corpus))
    sources, spelled, start = catalogue.lead[sources], spelling[words].tolist(), 0
    names, domains = catalogue.ids.names[sources].tolist(), catalogue.domain[sources].tolist()
    found: list[list[Reason]] = [[] for _ in range(len(rows))]
    for owner, name, domain, weight, end in zip(
        owners.tolist(), names, domains, weights.tolist(), ends.tolist(), strict=True
    ):
        found[owner].append(Reason(name, catalogue.domains[domain], weight, spelled[start:end]))
        start = end
    return found


@kernel
def _strongest(
    shares: Array, items: Array, history: Array, likes: Array, most: int, most_words: int, filler: Array, every: Words
) -> tuple[Array, Array, Array]:
    """Each reason's place in `items`, its unit and where its words end; its weight; and the words, end to end."""
    found, weights = np.empty((3, len(items) * most), np.int32), np.empty(len(items) * most, np.float32)
    telling, by_word = np.empty(len(weights) * most_words, np.int32), np.zeros(len(filler), np.float32)
    own_starts, own_words, own_weights = words_of(every, items)
    left, count, end = np.empty(len(history), np.bool_), 0, 0
    for place, item in enumerate(items):
        for event in range(len(history)):
            left[event] = likes[event] > 0 and history[event] != item
        for entry in range(own_starts[place], own_starts[place + 1]):
            by_word[own_words[entry]] = own_weights[entry]
        for turn in range(most):
            best, share = -1, np.float32(0 if turn else -np.inf)
            for event in range(len(history)):
                if left[event] and shares[place, event] > share:
                    best, share = event, shares[place, event]
            if best < 0:
                break
            left[best] = False
            _, words, products = words_of(every, history[best : best + 1])
            added = _shared(words, products, by_word, filler, telling[end : end + most_words])
            # Where items stand in for each other, none is missed alone; the first is still the one that carries most.
            if share > 0 or added:
                end += added
                found[0, count], found[1, count], found[2, count], weights[count] = place, history[best], end, share
                count += 1
        for entry in range(own_starts[place], own_starts[place + 1]):
            by_word[own_words[entry]] = 0
    return found[:, :count], weights[:count], telling[:end]


@loop
def _shared(words: Array, weights: Array, by_word: Array, filler: Array, telling: Array) -> int:
    """Fill `telling` with the `words` that count most in both texts, and return how many. This spends `weights`."""
    floor = 0.0
    for entry, word in enumerate(words):
        product = weights[entry] * by_word[word]
        floor, weights[entry] = max(floor, FAINT * product), 0 if filler[word] else product
    for count in range(len(telling)):
        best = 0
        for entry in range(len(words)):
            best = entry if weights[entry] >= weights[best] else best
        if not floor or weights[best] < floor:
            return count
        telling[count], weights[best] = words[best], 0
    return len(telling)


def because(state: State, queries: Queries, lists: Lists) -> list[str]:
    """For each row of `lists`, its strongest reasons as one line."""
    several, lines = len(state.catalogue.domains) > 1, []
    for query, count, rows, bases in zip(queries.each(), lists.counts.tolist(), lists.rows, lists.bases, strict=True):
        if count and state.scorer.personal and bases[0] != POPULARITY and query.weights.any():
            for found in reasons(state, query, rows[:count], IN_A_COLUMN, WORDS_IN_A_COLUMN):
                lines.append("; ".join([_spelled(*reason, several) for reason in found]))
        else:
            lines += [""] * count
    return lines


def because_of_text(state: State, queries: Queries, draft: Profile) -> list[str]:
    """For each query, its liked items that are most like a text."""
    catalogue, lines = state.catalogue, []
    for query in queries.each():
        likeness = draft.likeness(query.items) * (query.weights > 0)
        nearest = [place for place in np.argsort(-likeness, kind="stable")[:IN_A_COLUMN] if likeness[place] > 0]
        keys = map(catalogue.key, catalogue.lead[query.items[nearest]])
        lines.append("; ".join(_spelled(item, domain, 0, [], len(catalogue.domains) > 1) for domain, item in keys))
    return lines


def _spelled(item: str, domain: str, _: float, words: list[str], with_domain: bool) -> str:
    name = f"{item} in {domain}" if with_domain else item
    return f"{name} ({', '.join(words)})" if words else name
