"""Training the ranker on shortlists whose right answers are known.

This is NumPy, since importing PyTorch takes several times as long as training so small a network.
"""

from typing import NamedTuple

import numpy as np

from thawrec.arrays import Array
from thawrec.models.thaw.features import ANCHOR, FEATURE_COUNT, NEARBY, WEIGHTS
from thawrec.models.thaw.ranker import Ranker, squash

LISTS_PER_STEP = 128
MOST_PASSES, FEWEST_STEPS = 12, 100  # a few lists would be learnt by heart
RATE, FINAL_RATE, DECAY = 0.02, 0.02, 0.3  # AdamW's; the rate falls in a line to this share of its start
BLUR = 0.5


class Lists(NamedTuple):
    features: Array  # list, candidate, feature
    gains: Array  # the strength of a held-out like, 0 for none, and -1 for padding


def gradients(weights: list[Array], inputs: Array, gains: Array) -> list[Array]:
    """Of the lists' mean softmax loss, in which a list weighs as the root of its gains."""
    linear, hidden, bias, output = weights
    rows = inputs.reshape(-1, FEATURE_COUNT)
    units = rows @ hidden
    units += bias
    np.maximum(units, 0, out=units)
    scores = np.where(gains < 0, -np.inf, (rows @ linear + units @ output).reshape(gains.shape))
    chances, gains = np.exp(scores - scores.max(axis=1, keepdims=True)), np.maximum(gains, 0)
    totals = gains.sum(axis=1, keepdims=True)
    errors = ((chances * (totals / chances.sum(axis=1, keepdims=True)) - gains) / np.sqrt(totals) / len(gains)).ravel()
    by_output, passed = errors @ units, np.sign(units, out=units)
    return [errors @ rows, (rows.T * errors) @ passed * output, errors @ passed * output, by_output]


def train_ranker(parts: list[Lists], steps: int, width: int, seed: int) -> Ranker:
    """Empties `parts`, so that the features are not held twice."""
    gains, random = np.concatenate([part.gains for part in parts]), np.random.default_rng(seed)
    steps = min(steps, max(FEWEST_STEPS, MOST_PASSES * len(gains) // LISTS_PER_STEP))
    sample = slice(None, None, -(-len(gains) // 1000))
    rows = np.concatenate([part.features[sample][part.gains[sample] >= 0] for part in parts]).astype(np.float64)
    centre, spread = rows.mean(axis=0).astype(np.float32), rows.std(axis=0)
    # A feature that never varied gets no say: its weights would be untrained when it does.
    scale = np.where(spread > 1e-6, 1 / np.maximum(spread, 1e-6), 0).astype(np.float32)
    inputs, blur, end = (
        np.empty((*gains.shape, FEATURE_COUNT), np.float32),
        np.empty(gains.shape, np.float32),
        len(gains),
    )
    while parts:
        features = parts.pop().features
        own, end = slice(end - len(features), end), end - len(features)
        inputs[own], blur[own] = squash((features - centre) * scale), BLUR * (features[..., ANCHOR] == 0)

    shapes = ((FEATURE_COUNT, width), width, width)
    weights = [
        np.zeros(FEATURE_COUNT, np.float32),
        *(random.uniform(-0.19, 0.19, s).astype(np.float32) for s in shapes),
    ]
    means, squares = ([np.zeros_like(weight) for weight in weights] for _ in range(2))
    for step, batch in enumerate(random.integers(len(inputs), size=(steps, LISTS_PER_STEP)), 1):
        seen = inputs[batch]
        for feature in (NEARBY, WEIGHTS):  # exact, they would let it recognise the few new items that were hits
            seen[..., feature] += blur[batch] * random.standard_normal(seen.shape[:2], np.float32)
        rate, slopes = RATE * (1 + (FINAL_RATE - 1) * step / steps), gradients(weights, seen, gains[batch])
        for weight, mean, square, slope in zip(weights, means, squares, slopes, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.001 * (slope**2 - square)
            weight -= rate * (DECAY * weight + mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8))
    linear, hidden, bias, output = weights
    return Ranker(np.stack([centre, scale, linear]), hidden, np.stack([bias, output]))
