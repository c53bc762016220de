"""Training the ranker on shortlists whose right answers are known.

The gradients are written out, since importing PyTorch takes several times as long as training so small a network.
"""

from typing import NamedTuple

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import kernel, loop
from thawrec.models.thaw.features import ANCHOR, FEATURE_COUNT, NEARBY, WEIGHTS
from thawrec.models.thaw.lanes import LANES, if_positive, load, store
from thawrec.models.thaw.ranker import BIAS, LINEAR, NAMED, OUTPUT, Ranker, propagate, squashed

LISTS_PER_STEP = 128
MOST_PASSES, FEWEST_STEPS = 12, 100  # a few lists would be learnt by heart
RATE, FINAL_RATE, DECAY = 0.02, 0.02, 0.3  # AdamW's; the rate falls in a line to this share of its start
BLUR, BLURS = 0.5, 4096  # its deviation, and how many lists of it are drawn


class Lists(NamedTuple):
    features: Array  # list, candidate, feature
    gains: Array  # the strength of a held-out like, 0 for none, and -1 for padding


@loop
def _to_errors(scores: Array, gains: Array, share: float) -> None:
    """Turn a list's scores into the slopes of its softmax loss, in which it weighs as the root of its gains."""
    highest, chances, wanted = np.float32(-np.inf), np.float32(0), np.float32(0)
    for row, gain in enumerate(gains):
        highest = max(highest, scores[row]) if gain >= 0 else highest
    for row, gain in enumerate(gains):
        scores[row] = np.exp(scores[row] - highest) if gain >= 0 else 0
        chances, wanted = chances + scores[row], wanted + max(gain, np.float32(0))
    for row, gain in enumerate(gains):
        scores[row] = (scores[row] * wanted / chances - max(gain, np.float32(0))) * (share / np.sqrt(wanted))


@loop
def _add_slopes(ranker: Ranker, inputs: Array, errors: Array, units: Array, slopes: Ranker) -> None:
    """It uses up `units`."""
    (by_input, by_hidden, by_unit), rest = slopes, ranker.units
    for row, error in enumerate(errors):
        for column in range(0, FEATURE_COUNT, LANES):
            store(by_input, LINEAR, column, load(by_input, LINEAR, column) + error * load(inputs, row, column))
        for unit in range(0, units.shape[1], LANES):
            passed = if_positive(load(units, row, unit), error)
            store(by_unit, OUTPUT, unit, load(by_unit, OUTPUT, unit) + passed * load(units, row, unit))
            store(units, row, unit, passed * load(rest, OUTPUT, unit))
            store(by_unit, BIAS, unit, load(by_unit, BIAS, unit) + load(units, row, unit))
    for low in range(0, units.shape[1], 2 * LANES):
        for feature in range(0, NAMED, 2):  # two at a time, as in `propagate`
            high, other = low + LANES, feature + 1
            a, b = load(by_hidden, feature, low), load(by_hidden, feature, high)
            c, d = load(by_hidden, other, low), load(by_hidden, other, high)
            for row in range(len(inputs)):
                lows, highs = load(units, row, low), load(units, row, high)
                a, b = a + inputs[row, feature] * lows, b + inputs[row, feature] * highs
                c, d = c + inputs[row, other] * lows, d + inputs[row, other] * highs
            store(by_hidden, feature, low, a)
            store(by_hidden, feature, high, b)
            store(by_hidden, other, low, c)
            store(by_hidden, other, high, d)


@kernel
def add_gradients(ranker: Ranker, lists: Lists, batch: Array, blurs: Array, slopes: Ranker) -> None:
    """Add to `slopes` those of the mean loss of the lists in `batch`. `blurs` has two numbers for each candidate."""
    (features, gains), length = lists, lists.gains.shape[1]
    errors, units = np.empty(length, np.float32), np.empty((length, ranker.hidden.shape[1]), np.float32)
    for place, number in enumerate(batch):
        inputs = squashed(ranker, features[number])
        for row in range(length):
            if features[number, row, ANCHOR] == 0:  # exact, these would give away the few new items that were hits
                inputs[row, NEARBY] += blurs[place, row, 0]
                inputs[row, WEIGHTS] += blurs[place, row, 1]
        propagate(ranker, inputs, errors, units)
        _to_errors(errors, gains[number], 1 / len(batch))
        _add_slopes(ranker, inputs, errors, units, slopes)


def train_ranker(parts: list[Lists], steps: int, width: int, seed: int) -> Ranker:
    """Empties `parts`, so that the features are not held twice."""
    gains, random = np.concatenate([part.gains for part in parts]), np.random.default_rng(seed)
    steps = min(steps, max(FEWEST_STEPS, MOST_PASSES * len(gains) // LISTS_PER_STEP))
    sample = slice(None, None, -(-len(gains) // 1000))
    rows = np.concatenate([part.features[sample][part.gains[sample] >= 0] for part in parts]).astype(np.float64)
    centre, spread = rows.mean(axis=0).astype(np.float32), rows.std(axis=0)
    # A feature that never varied gets no say: its weights would be untrained when it does.
    scale = np.where(spread > 1e-6, 1 / np.maximum(spread, 1e-6), 0).astype(np.float32)
    features, end = np.empty((*gains.shape, FEATURE_COUNT), np.float32), len(gains)
    while parts:
        part = parts.pop().features
        features[end - len(part) : end], end = part, end - len(part)

    hidden, units = (random.uniform(-0.19, 0.19, (size, width)).astype(np.float32) for size in (FEATURE_COUNT, 2))
    ranker, lists = Ranker(np.stack([centre, scale, np.zeros_like(scale)]), hidden, units), Lists(features, gains)
    slopes, means, squares = (Ranker(*map(np.zeros_like, ranker)) for _ in range(3))
    learnt = [(inputs[LINEAR], *others) for inputs, *others in (ranker, slopes, means, squares)]
    blurs = BLUR * random.standard_normal((BLURS, gains.shape[1], 2), np.float32)
    for step, batch in enumerate(random.integers(len(gains), size=(steps, LISTS_PER_STEP)), 1):
        add_gradients(ranker, lists, batch, blurs[random.integers(BLURS - LISTS_PER_STEP) :], slopes)
        rate = RATE * (1 + (FINAL_RATE - 1) * step / steps)
        for weight, slope, mean, square in zip(*learnt, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.001 * (slope**2 - square)
            weight -= rate * (DECAY * weight + mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8))
            slope.fill(0)
    return ranker
