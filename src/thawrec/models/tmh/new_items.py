"""x_i for an item that training never saw: a ridge regression from text to the trained vectors."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from thawrec.arrays import Array, Arrays
from thawrec.models.scorer import Items
from thawrec.models.tmh.settings import TmhSettings
from thawrec.text.corpus import Texts

STEPS = 12  # of conjugate gradients; stopping early is a little more shrinkage


def texts_of(items: Items, rows: Array, settings: TmhSettings) -> Texts:
    """What the model may know of these items' texts: nothing without `memory`."""
    texts = items.corpus[rows]
    return texts if settings.memory else Texts(texts.words[:, :0], texts.frozen[:, :0])


def learn_text_map(texts: Texts, vectors: Array) -> Arrays:
    words, width = texts.words.shape[1], vectors.shape[1]
    mean = vectors.sum(axis=0) / max(len(vectors), 1)

    def backward(outputs: Array) -> Array:
        return np.concatenate([texts.words.T @ outputs, texts.frozen.T @ outputs]).ravel()

    def normal(flat: Array) -> Array:
        weights = flat.reshape(-1, width)
        return backward(texts.words @ weights[:words] + texts.frozen @ weights[words:]) + flat

    solved = wanted = backward(vectors - mean)
    if wanted.any():
        sizes = np.append(texts.words.power(2).sum(axis=0), np.einsum("ij,ij->j", texts.frozen, texts.frozen))
        scales, shape = np.repeat(1 / (1 + sizes), width), (len(wanted), len(wanted))
        jacobi = LinearOperator(shape, lambda flat: flat * scales, dtype=np.float32)
        solved = cg(LinearOperator(shape, normal, dtype=np.float32), wanted, maxiter=STEPS, M=jacobi)[0]
    by_words, by_frozen = np.split(solved.reshape(-1, width).astype(np.float32), [words])
    return {"words": by_words, "frozen": by_frozen, "mean": mean}


def from_text(text_map: Arrays, texts: Texts) -> Array:
    return texts.words @ text_map["words"] + texts.frozen @ text_map["frozen"] + text_map["mean"]
