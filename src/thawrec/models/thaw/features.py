"""The second half of a request: what the ranker knows about each candidate."""

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import kernel
from thawrec.models.scorer import Queries
from thawrec.models.thaw.loops import ONE, TEXT_WEIGHT, TOGETHER, TOWER, prefetch
from thawrec.models.thaw.regression import LIKED_NEARBY, WEIGHT_SUM
from thawrec.models.thaw.request import RECENCY, History, Links, Live, Table, history_of, likeness, run_of

_NUMBERS = ("text_weight", "both_weight", "words", "frozen", "tower", "together")  # as on an edge
FEATURES = (
    *_NUMBERS,
    *("edges", "edges_together", "together_squared", "together_tower"),  # whether many weak edges or few strong ones
    *(f"recent_{name}" for name in _NUMBERS),
    *("profile", "recent_profile", "likes", "trend", "anchor", "liked_nearby", "weight_sum", "age"),
    *("history", "history_in_domain"),
)
FEATURE_COUNT, NUMBERS = len(FEATURES), len(_NUMBERS)
EDGES, EDGES_TOGETHER, TOGETHER_SQUARED, TOGETHER_TOWER, RECENT = range(NUMBERS, NUMBERS + 5)
PROFILE, RECENT_PROFILE, LIKES, TREND, ANCHOR, NEARBY, WEIGHTS, AGE, LENGTH, DOMAIN_LENGTH = range(
    RECENT + NUMBERS, FEATURE_COUNT
)


@kernel
def _sum_edges(links: Links, history: History, ordered: bool, slots: Array, out: Array) -> None:
    """Add the numbers of each edge from the history to an item whose `slots` entry is its row in `out` plus one."""
    edges, bounds = links
    targets, hits = edges.view(np.uint32), np.empty(0, np.uint64)
    for age in range(len(history.items)):
        (start, stop), weight = run_of(bounds, history, age), history.weights[age] / np.float32(ONE)
        if len(hits) < stop - start:
            hits = np.empty(2 * np.int64(stop - start), np.uint64)
        size, recent, ahead = np.uint64(0), weight * RECENCY[age], run_of(bounds, history, age + 1)[0] - start
        for edge in range(start, stop):
            prefetch(edges, edge + ahead)
            hits[size] = edge
            size += np.uint64(slots[targets[edge, 0]] != 0)  # a branch here would be mispredicted
        for hit in range(size):
            edge = hits[hit]
            row = np.uint32(slots[targets[edge, 0]] - 1)
            for number in range(NUMBERS):
                out[row, number] += weight * np.float32(edges[edge, TEXT_WEIGHT + number])
            together, whole = np.float32(edges[edge, TOGETHER]), history.weights[age]
            out[row, EDGES] += whole
            out[row, EDGES_TOGETHER] += whole * np.float32(together > 0)
            out[row, TOGETHER_SQUARED] += weight * together * together / np.float32(ONE)
            out[row, TOGETHER_TOWER] += weight * together * np.float32(edges[edge, TOWER]) / np.float32(ONE)
            if ordered:
                for number in range(NUMBERS):
                    out[row, RECENT + number] += recent * np.float32(edges[edge, TEXT_WEIGHT + number])


@kernel
def _describe_items(summaries: Table, is_anchor: Array, live: Live, history: History, items: Array, out: Array) -> None:
    base, tail, slots = summaries
    domain, likes, trend, born, fade, now, half_life = live
    length, counted, in_domain = np.log1p(len(history.items)), -1, 0.0
    for row in range(len(items)):
        item = max(items[row], 0)
        out[row, LIKES] = np.log(np.float32(1) + likes[item])
        out[row, TREND] = np.log(np.float32(1) + trend[item] * np.float32(fade)) if half_life else out[row, LIKES]
        out[row, ANCHOR] = item < len(is_anchor) and is_anchor[item]
        slot = slots[item]
        out[row, NEARBY] = base[slot, LIKED_NEARBY] if slot < len(base) else tail[slot - len(base), LIKED_NEARBY]
        out[row, WEIGHTS] = base[slot, WEIGHT_SUM] if slot < len(base) else tail[slot - len(base), WEIGHT_SUM]
        if half_life:
            out[row, AGE] = np.log(np.float32(1 + max(float(now) - float(born[item]), 0.0) / half_life))
        if domain[item] != counted:
            counted, count = domain[item], 0
            for liked in history.items:
                count += domain[liked] == counted
            in_domain = np.log1p(count)
        out[row, LENGTH], out[row, DOMAIN_LENGTH] = length, in_domain


@kernel
def describe(
    fitted: Links, overlay: Links, vectors: Table, summaries: Table, is_anchor: Array, ordered: bool,
    live: Live, queries: Queries, items: Array, slots: Array,
) -> Array:  # fmt: skip
    """The FEATURES of each query's `items`. `slots` is scratch space: zeros, one per item and one more."""
    features = np.zeros((items.shape[0], items.shape[1], FEATURE_COUNT), np.float32)
    cosines = np.empty(items.shape[1], np.float32)
    for query in range(len(items)):
        history, asked, out = history_of(queries, query), items[query], features[query]
        for row in range(len(asked)):
            slots[asked[row]] = row + 1  # padding lands in the spare last entry
        for links in (fitted, overlay):
            _sum_edges(links, history, ordered, slots, out)
        squares = np.float32(1e-12)
        for weight in history.weights:
            squares += weight * weight
        scale = np.float32(1) / np.sqrt(squares)
        for row in range(len(asked)):  # an item asked for twice was summed in its last row
            last = slots[asked[row]] - 1
            for number in range(PROFILE):
                out[row, number] = out[last, number] * (scale if number < RECENT else np.float32(1))
        for item in asked:
            slots[item] = 0
        for by_recency in range(1 + ordered):
            likeness(vectors, history, by_recency == 1, asked, cosines)
            for row in range(len(asked)):
                out[row, PROFILE + by_recency] = cosines[row]
        _describe_items(summaries, is_anchor, live, history, asked, out)
    return features
