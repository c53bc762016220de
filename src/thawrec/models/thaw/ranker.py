"""The ranker, once trained: a linear term and one hidden layer over a candidate's features."""

from typing import NamedTuple

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import kernel
from thawrec.models.thaw.features import FEATURE_COUNT, FEATURES

HIDDEN = 32

# For a log too small to learn from: each feature's weight and its usual spread.
_BY_HAND = {
    "both_weight": (1.0, 0.02),
    "text_weight": (0.5, 0.02),
    "profile": (1.0, 0.15),
    "recent_profile": (0.3, 0.15),
    "trend": (0.3, 1.0),
}


class Ranker(NamedTuple):
    centre: Array
    scale: Array
    linear: Array
    hidden: Array  # a row per feature
    bias: Array
    output: Array

    @classmethod
    def fixed(cls) -> "Ranker":
        weights, spreads = np.array([_BY_HAND.get(name, (0, 1)) for name in FEATURES], np.float32).T
        zeros = np.zeros((FEATURE_COUNT, HIDDEN), np.float32)
        return cls(0 * weights, 1 / spreads, weights.copy(), zeros, zeros[0].copy(), zeros[0].copy())


@kernel
def squash(value: Array) -> Array:
    """Tames the long tails of sums, as asinh would at a tenth of the cost."""
    return value / np.sqrt(np.float32(1) + np.abs(value))


@kernel
def forward(ranker: Ranker, features: Array) -> Array:
    scores = np.empty(features.shape[:2], np.float32)
    inputs, units = np.empty(FEATURE_COUNT, np.float32), np.empty(HIDDEN, np.float32)
    centre, scale, linear, hidden, bias, output = ranker
    for row in range(features.shape[0]):
        for place in range(features.shape[1]):
            score = np.float32(0)
            for feature in range(len(inputs)):
                inputs[feature] = squash((features[row, place, feature] - centre[feature]) * scale[feature])
                score += inputs[feature] * linear[feature]
            for unit in range(len(units)):
                total = bias[unit]
                for feature in range(FEATURE_COUNT):
                    total += inputs[feature] * hidden[feature, unit]
                units[unit] = total
            for unit in range(len(units)):
                score += max(units[unit], np.float32(0)) * output[unit]
            scores[row, place] = score
    return scores
