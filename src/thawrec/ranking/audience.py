"""The users most likely to want an item."""

import numpy as np

from thawrec.arrays import Array
from thawrec.models.shortlist import best
from thawrec.ranking.kernels import affinities
from thawrec.ranking.likeness import Profile
from thawrec.ranking.lists import DEPTH, scored_as_given
from thawrec.ranking.people import People, numbered
from thawrec.ranking.related import learns_together, together
from thawrec.ranking.results import TEXT, Lists
from thawrec.state.state import State

SHORTLIST = 4  # times the number of users asked for


def audience(state: State, profile: Profile, row: int, k: int, among: Array) -> tuple[People, Lists]:
    """Users, the likeliest first, each with a list of the one item at `row`; -1 for a draft."""
    item = state.catalogue.unit[row] if row >= 0 else -1
    # Cubed, so that a few near items count for more than many vaguely alike.
    pull = np.maximum(profile.likeness(np.arange(len(state.items), dtype=np.int32)), 0) ** 3
    if row >= 0 and learns_together(state.scorer):
        items, scores = together(state.scorer, np.array([item]))
        pull[items] += scores
    count = len(state.histories.users)
    affinity = affinities(*numbered(state, among).pools, pull, count, int(item), state.now())
    users = among[(among >= 0) & (affinity[among] > -np.inf)]
    users = best(users, affinity[users], SHORTLIST * max(k, DEPTH))
    rows = np.full((len(users), 1), row, np.int32)
    if row >= 0 and state.scorer.personal and len(users):
        lists = scored_as_given(state, numbered(state, users).batch(), rows)
    else:
        lists = Lists(np.ones(len(users), np.int64), rows, affinity[users, None], np.full(rows.shape, TEXT, np.uint8))
    by_id = np.argsort(state.histories.users.names[users])
    top = by_id[np.argsort(-lists.scores[by_id, 0], kind="stable")[:k]]
    return numbered(state, users[top]), lists.part(top)
