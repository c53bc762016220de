"""A request: shortlist along the edges that leave the history, describe each candidate, and score it.

The same loops serve one user and a batch, and make the ranker's training data.
"""

from typing import NamedTuple

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import kernel
from thawrec.models.scorer import Eligible, Queries
from thawrec.models.thaw.loops import BOTH_WEIGHT, EDGE, ONE, TOWER, dot, top
from thawrec.models.thaw.regression import LIKED_NEARBY, WEIGHT_SUM
from thawrec.models.thaw.settings import MOST_HISTORY

POPULAR_SHARE = 5  # one in this many of a shortlist is there for its popularity
FILL_FROM = 4096  # a shortlist under half full is filled with the most alike among this many popular items
RECENCY = (np.arange(MOST_HISTORY, dtype=np.float32) + 1) ** np.float32(-0.7)

NUMBERS = ("text_weight", "both_weight", "words", "frozen", "tower", "together")
FEATURES = (
    *NUMBERS,
    *(f"recent_{name}" for name in NUMBERS),
    *("profile", "recent_profile", "likes", "trend", "anchor", "liked_nearby", "weight_sum", "age"),
    *("history", "history_in_domain"),
)
FEATURE_COUNT = len(FEATURES)
_PROFILE = FEATURES.index("profile")


class Model(NamedTuple):
    """The arrays of a Graph and its items."""

    edges: Array
    offsets: Array
    overlay: Array
    overlay_bounds: Array
    is_anchor: Array
    vectors: Array
    late_vectors: Array
    vector_slots: Array
    summaries: Array
    late_summaries: Array
    summary_slots: Array
    ordered: bool


class Live(NamedTuple):
    """What changes with every event."""

    domain: Array
    likes: Array
    trend: Array
    born: Array
    fade: float
    now: int
    half_life: int


@kernel
def _history(queries: Queries, row: int, events: Array) -> Array:
    """The places of the query's latest likes, newest first."""
    size = 0
    for event in range(queries.starts[row + 1] - 1, queries.starts[row] - 1, -1):
        if size == MOST_HISTORY:
            break
        events[size] = event
        size += queries.weights[event] > 0
    return events[:size]


@kernel
def _leaving(model: Model, item: int, overlay: int) -> Array:
    if overlay:
        return model.overlay[model.overlay_bounds[item, 0] : model.overlay_bounds[item, 1]]
    fitted = item < len(model.is_anchor)
    return model.edges[model.offsets[item] if fitted else 0 : model.offsets[item + 1] if fitted else 0]


@kernel
def _profiles(model: Model, queries: Queries, events: Array) -> Array:
    """Two unit vectors: the history's sum, and its sum weighted by recency."""
    profiles, fitted = np.zeros((2, model.vectors.shape[1]), np.float32), len(model.vectors)
    for age, event in enumerate(events):
        slot, weight = model.vector_slots[queries.items[event]], queries.weights[event]
        vector = model.vectors[slot] if slot < fitted else model.late_vectors[slot - fitted]
        recent = weight * RECENCY[age] if model.ordered else np.float32(0)
        for column in range(len(vector)):
            profiles[0, column] += weight * vector[column]
        for column in range(len(vector)):
            profiles[1, column] += recent * vector[column]
    for row in range(2):
        scale = np.float32(1) / np.sqrt(dot(profiles, row, profiles, row) + np.float32(1e-12))
        for column in range(profiles.shape[1]):
            profiles[row, column] *= scale
    return profiles


@kernel
def _likeness(profiles: Array, row: int, vectors: Array, late_vectors: Array, slot: int) -> np.float32:
    if slot < len(vectors):
        return dot(profiles, row, vectors, slot)
    return dot(profiles, row, late_vectors, slot - len(vectors))


@kernel
def _rough_log1p(value: np.float32) -> np.float32:
    """Within 0.06, from the float's bits: the exact one would be a third of a shortlist's time."""
    return np.float32(np.float32(np.float32(1) + value).view(np.int32) - 0x3F800000) * np.float32(0.693 / 2**23)


@kernel
def shortlist(
    model: Model, live: Live, queries: Queries, eligible: Eligible, order: Array, n: int, sums: Array, touched: Array
) -> Array:
    """Scratch space: `sums` is zeros, a row of two per item, and `touched` has room for every item and one more."""
    chosen = np.full((len(queries.users), n), -1, np.int32)
    all_events, mask, fade = np.empty(MOST_HISTORY + 1, np.int64), eligible.mask, np.float32(live.fade)
    popular, listed, walked = np.empty(eligible.size, np.int32), 0, 0  # found as needed, once for the batch
    taken, tiny = np.float32(-1), np.float32(1e-6)
    for row in range(len(chosen)):
        events, size = _history(queries, row, all_events), 0
        for event in events:
            weight = queries.weights[event]
            for overlay in range(2):
                edges = _leaving(model, queries.items[event], overlay)
                targets = edges.view(np.int32)
                for edge in range(len(edges)):
                    item = np.uint32(targets[edge, 0])
                    touched[size] = item
                    size += sums[item, 1] == 0
                    sums[item, 0] += weight * np.float32(edges[edge, BOTH_WEIGHT])
                    sums[item, 1] += weight * np.float32(max(edges[edge, TOWER], 0)) + tiny  # above 0 once touched

        # From here on, sums[item, 1] == taken marks an item that is barred or already chosen.
        barred = eligible.barred[eligible.starts[row] : eligible.starts[row + 1]]
        for item in barred:
            sums[item, 1] = taken
        reached, values, count = np.empty(size + 1, np.int32), np.empty((3, size + 1), np.float32), 0
        for place in range(size):
            item = np.uint32(touched[place])
            reached[count], values[0, count], values[1, count] = item, sums[item, 0], sums[item, 1]
            values[2, count] = live.trend[item]
            count += mask[item] & (sums[item, 1] != taken)
        both, tower, merit = values[0, :count], values[1, :count], values[2, :count]
        both_scale, tower_scale = _inverse_deviation(both, eligible.size), _inverse_deviation(tower, eligible.size)
        for place in range(count):
            merit[place] = both[place] * both_scale + tower[place] * tower_scale + _rough_log1p(merit[place] * fade)
        found = 0
        for place in top(merit, n - n // POPULAR_SHARE, -np.inf):
            chosen[row, found], sums[reached[place], 1] = reached[place], taken
            found += 1

        wanted = FILL_FROM + n if found < n // 2 else n - found
        spare, spares, place = np.empty(wanted, np.int32), 0, 0
        while spares < wanted and place < eligible.size:
            while place == listed and walked < len(order):
                popular[listed] = order[walked]
                listed, walked = listed + mask[order[walked]], walked + 1
            if place == listed:
                break
            spare[spares] = popular[place]
            spares, place = spares + (sums[popular[place], 1] != taken), place + 1
        if spares > n - found:
            profiles, likeness = _profiles(model, queries, events), np.empty(spares, np.float32)
            for place in range(spares):
                slot = model.vector_slots[spare[place]]
                likeness[place] = _likeness(profiles, 0, model.vectors, model.late_vectors, slot)
                likeness[place] += 2 * (place < n // POPULAR_SHARE) - 1e-7 * place
            for column, place in enumerate(top(likeness, n - found, -np.inf)):
                chosen[row, found + column] = spare[place]
        else:
            for place in range(spares):
                chosen[row, found + place] = spare[place]

        for item in touched[:size]:
            sums[item, 0] = sums[item, 1] = 0
        for item in barred:
            sums[item, 1] = 0
    return chosen


@kernel
def _inverse_deviation(values: Array, count: int) -> np.float32:
    """One over the standard deviation of `count` values, of which those not given are zero."""
    total = squares = np.float32(0)
    for value in values:
        total, squares = total + value, squares + value * value
    return np.float32(1 / np.sqrt(max(squares / max(count, 1) - (total / max(count, 1)) ** 2, 1e-6)))


@kernel
def _describe(model: Model, live: Live, queries: Queries, row: int, items: Array, slots: Array, out: Array) -> None:
    """Write the FEATURES of each of `items` to the rows of `out`. `slots` is scratch space: zeros, one per item."""
    events = _history(queries, row, np.empty(MOST_HISTORY + 1, np.int64))
    for place, item in enumerate(items):
        if item >= 0:
            slots[item] = place + 1
    sums, hits = np.zeros((len(items) + 1, 2, EDGE), np.float32), np.empty(len(items) + EDGE * 8, np.int32)
    squares, in_domain = np.float32(1e-12), np.zeros(live.domain[queries.items[events[0]]] + 1 if len(events) else 1)
    for age, event in enumerate(events):
        weight, domain = queries.weights[event], live.domain[queries.items[event]]
        recent = weight * RECENCY[age] if model.ordered else np.float32(0)
        squares += weight * weight
        if domain >= len(in_domain):
            in_domain = np.concatenate((in_domain, np.zeros(domain + 1 - len(in_domain))))
        in_domain[domain] += 1
        for overlay in range(2):
            edges = _leaving(model, queries.items[event], overlay)
            targets, size = edges.view(np.int32), 0
            for edge in range(len(edges)):  # without a branch, which would be mispredicted
                hits[size] = edge
                size += slots[np.uint32(targets[edge, 0])] != 0
            for edge in hits[:size]:
                slot = slots[targets[edge, 0]]
                for number in range(EDGE):
                    sums[slot, 0, number] += weight * np.float32(edges[edge, number])
                    sums[slot, 1, number] += recent * np.float32(edges[edge, number])

    profiles, scale = _profiles(model, queries, events), np.float32(1) / (np.sqrt(squares) * np.float32(ONE))
    length, lengths, fitted = np.log1p(len(events)), np.log1p(in_domain), len(model.summaries)
    for place, item in enumerate(items):
        if item < 0:
            continue
        for number in range(len(NUMBERS)):
            out[place, number] = sums[slots[item], 0, 2 + number] * scale
            out[place, len(NUMBERS) + number] = sums[slots[item], 1, 2 + number] / np.float32(ONE)
        slot, domain = model.vector_slots[item], live.domain[item]
        out[place, _PROFILE] = _likeness(profiles, 0, model.vectors, model.late_vectors, slot)
        out[place, _PROFILE + 1] = (
            _likeness(profiles, 1, model.vectors, model.late_vectors, slot) if model.ordered else 0
        )
        out[place, _PROFILE + 2] = np.log(np.float32(1) + live.likes[item])
        out[place, _PROFILE + 3] = np.log(np.float32(1) + live.trend[item] * np.float32(live.fade))
        out[place, _PROFILE + 4] = item < len(model.is_anchor) and model.is_anchor[item]
        slot = model.summary_slots[item]
        for feature, column in ((_PROFILE + 5, LIKED_NEARBY), (_PROFILE + 6, WEIGHT_SUM)):
            out[place, feature] = (
                model.summaries[slot, column] if slot < fitted else model.late_summaries[slot - fitted, column]
            )
        age = max(float(live.now) - float(live.born[item]), 0.0)
        out[place, _PROFILE + 7] = np.log(np.float32(1 + age / live.half_life)) if live.half_life else 0
        out[place, _PROFILE + 8] = length
        out[place, _PROFILE + 9] = lengths[domain] if domain < len(lengths) else 0
    for item in items:
        if item >= 0:
            slots[item] = 0


@kernel
def describe(model: Model, live: Live, queries: Queries, items: Array, slots: Array) -> Array:
    """The FEATURES of each query's `items`."""
    features = np.zeros((items.shape[0], items.shape[1], FEATURE_COUNT), np.float32)
    for row in range(len(items)):
        _describe(model, live, queries, row, items[row], slots, features[row])
    return features
