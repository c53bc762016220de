"""The kernels that Python calls to describe and score items, and to tell what a score rests on."""

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import kernel
from thawrec.models.thaw.features import FEATURE_COUNT, PROFILES, add_edges, ask, describe, empty_table, profile_terms
from thawrec.models.thaw.lanes import LANES, halves, load, store
from thawrec.models.thaw.ranker import Ranker, forward
from thawrec.models.thaw.request import Live, Net, add_likeness, history_of, profile_of


@kernel
def score(
    net_fields: tuple, live_fields: tuple, weights: tuple, starts: Array, liked: Array, strengths: Array, items: Array,
    kept: bool,
) -> tuple[Array, Array | None]:  # fmt: skip
    """The scores of each query's `items`, and if they are to be `kept`, their features."""
    net, live, ranker, table = Net(*net_fields), Live(*live_fields), Ranker(*weights), empty_table(items.shape[1])
    scores = np.empty(items.shape, np.float32)
    features = np.empty((len(items) if kept else 1, items.shape[1], FEATURE_COUNT), np.float32)
    for query in range(len(items)):
        events, out = slice(starts[query], starts[query + 1]), features[query if kept else 0]
        for row in range(len(out)):
            for column in range(0, FEATURE_COUNT, LANES):
                store(out, row, column, halves(0, 0))
        describe(net, live, history_of(net, liked[events], strengths[events]), ask(net, live, items[query], table), out)
        forward(ranker, out, scores[query])
        for item in items[query]:
            table[item & len(table) - 1] = 0
    return scores, features if kept else None


@kernel
def losses(
    net_fields: tuple, live_fields: tuple, weights: tuple, liked: Array, strengths: Array, items: Array
) -> Array:
    """What each item's score loses when each event's terms are taken out of its sums: a row per item."""
    net, live, ranker = Net(*net_fields), Live(*live_fields), Ranker(*weights)
    history, asked = history_of(net, liked, strengths), ask(net, live, items, empty_table(len(items)))
    count, events = len(items), len(history.items)
    features, scores = (
        np.zeros(((events + 1) * count, FEATURE_COUNT), np.float32),
        np.empty((events + 1) * count, np.float32),
    )
    whole = features[events * count :]  # the rows before these are the same items without each event in turn
    lengths = describe(net, live, history, asked, whole)
    for row in range(events * count):
        for column in range(0, FEATURE_COUNT, LANES):
            store(features, row, column, load(whole, row % count, column))
    add_edges(net, history, asked, -1.0, count, features)
    for kind, feature in enumerate(PROFILES):
        vectors, shares = profile_terms(net, history, feature)
        for row in range(count if len(shares) else 0):
            code, size, _ = profile_of(vectors, items[row : row + 1], np.ones(1, np.float32))
            terms = np.zeros((events, 1), np.float32)
            add_likeness(vectors, code, size / lengths[kind], history.items, terms, 0)
            for age in range(events):
                features[age * count + row, feature] -= shares[age] * terms[age, 0]
    forward(ranker, features, scores)
    found, age = np.zeros((count, len(liked)), np.float32), 0
    for event in range(len(liked) - 1, -1, -1):
        if age < events and strengths[event] > 0:
            for row in range(count):
                found[row, event] = scores[events * count + row] - scores[age * count + row]
            age += 1
    return found
