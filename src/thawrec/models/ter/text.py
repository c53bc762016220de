"""TER's text function f(x) in NumPy, for items at fit time and later. `network.py` trains its weights."""

import numpy as np
import scipy.sparse as sp

from thawrec.arrays import Array, Arrays, unit
from thawrec.models.papers.sequences import Sequences
from thawrec.parallel import blocks

SCALE = 10  # of the cosine, and of h2
WINDOW = 3
TEXTS_AT_ONCE = 1024


def windows(texts: Sequences) -> tuple[Array, Array]:
    """For each word, where the window centred on it lies in `texts.values`, and which places are inside its text."""
    places = np.arange(len(texts.values))[:, None] + np.arange(WINDOW) - WINDOW // 2
    owners = texts.owners
    inside = (places >= texts.starts[owners, None]) & (places < texts.starts[owners + 1, None])
    return places * inside, inside


def item_vectors(weights: Arrays, texts: Sequences, h2: Array) -> Array:
    """f(x) for each text, scaled to length 1."""
    vectors = np.empty((len(h2), len(weights["dense_bias"])), np.float32)
    for rows in blocks(len(h2), TEXTS_AT_ONCE):
        vectors[rows] = _supervised(weights, texts.take(np.arange(rows.start, rows.stop)))
        if "combine" in weights:
            both = np.concatenate([vectors[rows], SCALE * h2[rows]], axis=1)
            vectors[rows] = np.maximum(both @ weights["combine"].T + weights["combine_bias"], 0)
    return unit(vectors)


def _supervised(weights: Arrays, texts: Sequences) -> Array:
    """h1. Batch normalisation is part of the dense layer by now."""
    words = weights["words"][texts.values]
    if "filters" in weights:
        places, inside = windows(texts)
        seen = (words[places] * inside[..., None]).reshape(len(words), WINDOW * words.shape[1])
        words = np.maximum(seen @ weights["filters"] + weights["filter_bias"], 0)
    shares = (1 / texts.lengths[texts.owners]).astype(np.float32)
    pooled = sp.csr_array((shares, np.arange(len(words)), texts.starts), (len(texts.lengths), len(words))) @ words
    return np.maximum(pooled @ weights["dense"].T + weights["dense_bias"], 0)
