"""TMH's logit for serving. All that depends on the item alone, or on the user alone, is worked out once."""

from typing import Any

import numpy as np

from thawrec.arrays import Array, Arrays
from thawrec.jit import kernel
from thawrec.models.papers.sequences import Sequences
from thawrec.models.tmh.documents import AUTHOR, WORD
from thawrec.neighbours.codes import dot
from thawrec.parallel import blocks

LENGTH = 0.12**-0.5  # of warm-started vectors: their product is then the text tower's logit
TRANSFER_SHORTCUT = 0.1  # the weight of c·x_i in the logit
PULL = 2  # a further column of a served document: the bits of exp(β x_i·A[w]), the item's factor of the attention


def top_layer(weights: Any) -> tuple[Any, Any, Any]:
    """h·[W_o o; W_z z; W_c c] as one vector each for o, z and c. It takes arrays or tensors."""
    h_o, h_z, h_c = weights["h"].reshape(3, -1)
    return h_o @ weights["W_o"], h_z @ weights["W_z"], h_c @ weights["W_c"]


def prior(likes: Array) -> Array:
    """What an item's popularity adds to the logit, except as published."""
    return np.log1p(likes)


def served(weights: Arrays, published: bool) -> Arrays:
    """The weights in the form that `logits` takes."""
    width, (h_o, h_z, h_c) = len(weights["b"]), top_layer(weights)
    return {
        "keys": np.ascontiguousarray(weights["A"][:, :width] * width**-0.5),
        "gains": weights["C"] @ h_o,
        "user_half": np.ascontiguousarray(weights["W"][:, :width]),
        "top": np.concatenate([h_z, h_c, [0, 0] if published else [1, TRANSFER_SHORTCUT]], dtype=np.float32),
    }


def item_parts(weights: Arrays, x_i: Array, documents: Sequences) -> tuple[Array, Array]:
    """Each item's half of CFNet's hidden layer, and its document with the PULL column."""
    width, owners, words = x_i.shape[1], documents.owners, documents.values[:, WORD]
    logits = np.empty(len(words), np.float32)
    for part in blocks(len(words), 4096):
        logits[part] = np.vecdot(weights["A"][words[part], width:], x_i[owners[part]]) * width**-0.5
    pulls = np.exp(logits.clip(-80, 80)).view(np.int32)
    return x_i @ weights["W"][:, width:].T + weights["b"], np.column_stack([documents.values[:, :PULL], pulls])


@kernel
def word_logits(
    x_u: Array, user: int, items: Array, bounds: Array, pool: Array, most: int, keys: Array, gains: Array
) -> Array:
    """MNet's part of each item's logit. exp(β[x_u; x_i]·A[w]) is a user's factor times an item's."""
    logits, factors, pulls = np.zeros(len(items), np.float32), np.zeros(len(gains)), pool.view(np.float32)
    for row, item in enumerate(items):
        total = mass = 0.0
        left = most
        for slot in range(bounds[item, 0], bounds[item, 1]):
            if left and pool[slot, AUTHOR] != user:
                word, left = pool[slot, WORD], left - 1
                if not factors[word]:
                    factors[word] = np.exp(min(max(np.float64(dot(x_u, keys[word])), -500), 500))
                attention = factors[word] * pulls[slot, PULL]
                total, mass = total + attention * gains[word], mass + attention
        if mass:
            logits[row] = total / mass
    return logits


@kernel
def vector_logits(x_u: Array, hidden: Array, sources: Array, weights: Array, parts: Array, top: Array) -> Array:
    """CFNet's and TNet's part of the logit, for each row of `parts`: x_i, then its half of the hidden layer."""
    width, zero = len(x_u), np.float32(0)
    logits, scores, c = np.empty(len(parts), np.float32), np.empty(len(sources), np.float32), np.empty_like(hidden)
    h_z, h_c, direct, transferred = top[:width], top[width : 2 * width], top[-2], top[-1]
    for row in range(len(parts)):
        x_i, item_half = parts[row, :width], parts[row, width:]
        logit = zero
        for k in range(width):
            logit += h_z[k] * max(hidden[k] + item_half[k], zero) + direct * x_u[k] * x_i[k]
        if len(sources):
            highest, mass, total = np.float32(-np.inf), zero, zero
            for j in range(len(sources)):
                scores[j] = dot(x_i, sources[j])
                highest = max(highest, scores[j])
            c[:] = 0
            for j in range(len(sources)):
                attention = weights[j] * np.exp(scores[j] - highest)
                mass += attention
                for k in range(width):
                    c[k] += attention * sources[j, k]
            for k in range(width):
                total += max(c[k], zero) * (h_c[k] + transferred * x_i[k])
            logit += total / mass
        logits[row] = logit
    return logits
