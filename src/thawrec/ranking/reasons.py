"""Which items of a history, and which words, carry a recommendation."""

import numpy as np

from thawrec.models.scorer import Queries, Query
from thawrec.ranking.likeness import words_of
from thawrec.ranking.results import POPULARITY, Lists, Reason
from thawrec.state.state import State

MOST_WORDS = 5
FAINT = 0.15  # of the most telling word: below it are mostly words that every text has
IN_A_COLUMN = 2


def reasons(state: State, query: Query, row: int, most: int) -> list[Reason]:
    catalogue, corpus = state.catalogue, state.items.corpus
    item = int(catalogue.unit[row])
    weights = np.where((query.weights > 0) & (query.items != item), state.scorer.reasons(query, item), 0)
    own = dict(zip(*(part.tolist() for part in words_of(corpus, item)), strict=True))
    found = []
    for event in np.argsort(-weights, kind="stable")[:most].tolist():
        if weights[event] > 0:
            words = zip(*(part.tolist() for part in words_of(corpus, query.items[event])), strict=True)
            shared = sorted(((weight * own[word], word) for word, weight in words if word in own), reverse=True)
            telling = [corpus.vocabulary.words[word] for weight, word in shared if weight >= FAINT * shared[0][0]]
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
