"""What a score rests on: the features as they would be without each event, for far less than a request for each."""

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import borrowed, kernel, step
from thawrec.models.thaw.features import (
    DOMAIN_LENGTH,
    FEATURE_COUNT,
    LENGTH,
    RECENT_PROFILE,
    TOGETHER_ROOT,
    TOGETHER_SQUARED,
    Asked,
    add_edges,
    ask,
    describe,
    empty_table,
    profiles,
)
from thawrec.models.thaw.lanes import LANES, load, store
from thawrec.models.thaw.ranker import Ranker, forward
from thawrec.models.thaw.request import (
    RECENCY,
    History,
    Live,
    Net,
    add_likeness,
    add_vector,
    coded,
    history_of,
    vectors_of,
)


@step
def _sums_without(terms: Array, by_recency: bool) -> Array:
    """For each row of `terms`, the sum of the others. Without it, the older ones are one place more recent."""
    sums, running = np.empty(terms.shape, np.float32), np.zeros((2, terms.shape[1]), np.float32)
    for age in range(len(terms)):
        share = RECENCY[age] if by_recency else np.float32(1)
        for column in range(terms.shape[1]):
            sums[age, column] = running[0, column]
            running[0, column] += share * terms[age, column]
    for age in range(len(terms) - 2, -1, -1):
        share = RECENCY[age] if by_recency else np.float32(1)
        for column in range(terms.shape[1]):
            running[1, column] += share * terms[age + 1, column]
            sums[age, column] += running[1, column]
    return sums


@step
def _edges_without(net: Net, live: Live, history: History, asked: Asked, whole: Array, out: Array) -> None:
    """Fill `out`, which is zeros, with `whole` as it is without each event in turn, but for the profiles."""
    events, count, squares = len(history.items), len(whole), 1e-12
    add_edges(net, history, asked, count, out)
    terms = out.reshape((events, count * FEATURE_COUNT))
    plain = _sums_without(terms, False)
    recent = _sums_without(terms, True) if net.ordered else plain
    for weight in history.weights:
        squares += weight * weight
    for age, weight in enumerate(history.weights):
        scale = np.float32(np.sqrt(squares / max(squares - weight * weight, 1e-12)))
        unscale, length = np.float32(np.sqrt(squares) * net.ordered), np.log(events)
        for row, item in enumerate(asked.items):
            own, start = age * count + row, row * FEATURE_COUNT
            store(out, own, 0, load(plain, age, start) * scale)
            store(out, own, LANES, load(whole, row, LANES))
            for number in range(LANES // 2):
                out[own, LANES // 2 + number] = recent[age, start + number] * unscale
            for feature in (TOGETHER_ROOT, TOGETHER_SQUARED):
                out[own, feature] = plain[age, start + feature] * scale
            out[own, LENGTH] = length
            if live.domain[item] == live.domain[history.items[age]]:
                out[own, DOMAIN_LENGTH] = np.log(np.expm1(whole[row, DOMAIN_LENGTH]))


@step
def _profiles_without(net: Net, history: History, items: Array, feature: int, out: Array) -> None:
    vectors = vectors_of(net)
    terms = np.zeros((len(history.items), vectors.base.shape[1]), np.float32)
    for age, item in enumerate(history.items):
        add_vector(vectors, item, history.weights[age], terms[age])
    for row in range(len(out)):
        out[row, feature] = 0
    for age, profile in enumerate(_sums_without(terms, feature == RECENT_PROFILE)):
        code, scale = coded(profile)
        add_likeness(vectors, code, scale, items, out[age * len(items) :], feature)


@kernel
def losses(
    net_fields: tuple, live_fields: tuple, weights: tuple, liked: Array, strengths: Array, items: Array
) -> Array:
    """What each item's score loses without each event: a row per item."""
    net, live, ranker = Net(*borrowed(net_fields)), Live(*borrowed(live_fields)), Ranker(*borrowed(weights))
    history, asked = history_of(net, liked, strengths), ask(net, live, items, empty_table(len(items)))
    count, events = len(items), len(history.items)
    features = np.zeros(((events + 1) * count, FEATURE_COUNT), np.float32)
    without, whole, scores = features[: events * count], features[events * count :], np.empty(len(features), np.float32)
    describe(net, live, history, asked, whole)
    _edges_without(net, live, history, asked, whole, without)
    for feature in profiles(net):
        _profiles_without(net, history, items, feature, without)
    forward(ranker, features, scores)
    found, age = np.zeros((count, len(liked)), np.float32), 0
    for event in range(len(liked) - 1, -1, -1):
        if age < events and strengths[event] > 0:
            for row in range(count):
                found[row, event] = scores[events * count + row] - scores[age * count + row]
            age += 1
    return found
