"""The ranker, once trained: a linear term and one hidden layer over a candidate's features."""

from typing import NamedTuple

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import loop, step
from thawrec.models.thaw.features import FEATURE_COUNT, FEATURES
from thawrec.models.thaw.lanes import LANES, halves, larger, load, magnitude, root, store, total

NAMED = len(FEATURES)

# For a log too small to learn from: each feature's weight and its usual spread.
_BY_HAND = {
    "both_weight": (1.0, 0.02),
    "text_weight": (0.5, 0.02),
    "profile": (1.0, 0.15),
    "recent_profile": (0.3, 0.15),
    "trend": (0.3, 1.0),
}
_FLEETING = {"trend": (3.0, 1.0)}  # where the log shows that likes go to what is new


CENTRE, SCALE, LINEAR = range(3)
BIAS, OUTPUT = range(2)


class Ranker(NamedTuple):
    inputs: Array  # each feature's centre, scale and linear weight, as rows
    hidden: Array  # a row per feature, and a multiple of 32 columns
    units: Array  # each hidden unit's bias and output weight, as rows

    @classmethod
    def fixed(cls, fleeting: bool) -> "Ranker":
        names, by_hand = FEATURES + ("",) * (FEATURE_COUNT - len(FEATURES)), _BY_HAND | (_FLEETING if fleeting else {})
        weights, spreads = np.array([by_hand.get(name, (0, 1)) for name in names], np.float32).T
        inputs = np.stack([0 * weights, 1 / spreads, weights])
        return cls(inputs, np.zeros((FEATURE_COUNT, 0), np.float32), np.zeros((2, 0), np.float32))


@step
def squashed(ranker: Ranker, features: Array) -> Array:
    """Standardised, with the long tails of sums tamed as asinh would at a tenth of the cost."""
    scaling, inputs = ranker.inputs, np.empty(features.shape, np.float32)
    for row in range(len(features)):
        for column in range(0, FEATURE_COUNT, LANES):
            value = (load(features, row, column) - load(scaling, CENTRE, column)) * load(scaling, SCALE, column)
            store(inputs, row, column, value / root(magnitude(value) + 1))
    return inputs


@step
def forward(ranker: Ranker, features: Array, scores: Array) -> None:
    """Score each row of `features`."""
    propagate(ranker, squashed(ranker, features), scores, None)


@loop
def propagate(ranker: Ranker, inputs: Array, scores: Array, units: Array | None) -> None:
    """Score each row of `inputs`, and for training, keep what enters its hidden `units`."""
    scaling, hidden, rest = ranker
    for row in range(0, len(inputs), 2):  # two at a time, so that each weight that is loaded serves twice
        other = min(row + 1, len(inputs) - 1)
        first = second = halves(0, 0)
        for column in range(0, FEATURE_COUNT, LANES):
            first = first + load(inputs, row, column) * load(scaling, LINEAR, column)
            second = second + load(inputs, other, column) * load(scaling, LINEAR, column)
        for low in range(0, hidden.shape[1], 2 * LANES):
            high = low + LANES
            a, b = c, d = load(rest, BIAS, low), load(rest, BIAS, high)
            for feature in range(NAMED):
                lows, highs = load(hidden, feature, low), load(hidden, feature, high)
                a, b = a + inputs[row, feature] * lows, b + inputs[row, feature] * highs
                c, d = c + inputs[other, feature] * lows, d + inputs[other, feature] * highs
            if units is not None:
                store(units, row, low, a)
                store(units, row, high, b)
                store(units, other, low, c)
                store(units, other, high, d)
            lows, highs = load(rest, OUTPUT, low), load(rest, OUTPUT, high)
            first = first + larger(a, 0) * lows + larger(b, 0) * highs
            second = second + larger(c, 0) * lows + larger(d, 0) * highs
        scores[row], scores[other] = total(first), total(second)
