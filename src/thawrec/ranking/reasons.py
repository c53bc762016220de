"""Which items of a history, and which words, carry a recommendation."""

import re

import numpy as np

from thawrec.models.scorer import Queries, Query
from thawrec.ranking.likeness import words_of
from thawrec.ranking.results import POPULARITY, Lists, Reason
from thawrec.state.state import State

MOST_WORDS = 5
FAINT = 0.15  # of the most telling word: below it are mostly words that every text has
IN_A_COLUMN = 2
# The model weighs these like any word, but they tell a reader nothing.
_FILLER = re.compile(
    r"\d{1,3}|[a-z]|about|after|all|also|an|and|are|as|at|be|been|but|by|can|for|from|had|has|have|he|her|his|how|if|in|"
    r"into|is|it|its|more|no|not|of|on|one|or|our|she|so|such|than|that|the|their|them|there|these|they|this|to|was|we|"
    r"were|what|when|which|who|will|with|you|your"
)


def reasons(state: State, query: Query, row: int, most: int) -> list[Reason]:
    catalogue, corpus = state.catalogue, state.items.corpus
    item = int(catalogue.unit[row])
    shares = state.scorer.reasons(query, np.array([item], np.int32))[0]
    weights = np.where((query.weights > 0) & (query.items != item), shares, -np.inf)
    own, spelling = dict(zip(*(part.tolist() for part in words_of(corpus, item)), strict=True)), corpus.vocabulary.words
    found: list[Reason] = []
    for place, event in enumerate(np.argsort(-weights, kind="stable")[:most].tolist()):
        if weights[event] == -np.inf or (place and weights[event] <= 0):
            break
        words = zip(*(part.tolist() for part in words_of(corpus, query.items[event])), strict=True)
        shared = sorted(((weight * own[word], spelling[word]) for word, weight in words if word in own), reverse=True)
        telling = [word for weight, word in shared if weight >= FAINT * shared[0][0] and not _FILLER.fullmatch(word)]
        # Where items stand in for each other, none is missed alone; the first is still the one that carries most.
        if weights[event] > 0 or telling:
            domain, name = catalogue.key(catalogue.lead[query.items[event]])
            found.append(Reason(name, domain, float(weights[event]), telling[:MOST_WORDS]))
    return found


def because(state: State, queries: Queries, lists: Lists) -> list[str]:
    """For each row of `lists`, its strongest reasons as one line."""
    several, lines = len(state.catalogue.domains) > 1, []
    for query, count, rows, bases in zip(queries.each(), lists.counts, lists.rows, lists.bases, strict=True):
        personal = state.scorer.personal and query.weights.any()
        for row, basis in zip(rows[:count], bases[:count], strict=True):
            found = reasons(state, query, row, IN_A_COLUMN) if personal and basis != POPULARITY and row >= 0 else []
            lines.append("; ".join(_spelled(reason, several) for reason in found))
    return lines


def _spelled(reason: Reason, with_domain: bool) -> str:
    name = f"{reason.item} in {reason.domain}" if with_domain else reason.item
    return f"{name} ({', '.join(reason.words[:3])})" if reason.words else name
