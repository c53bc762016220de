"""Paragraph vectors (PV-DBOW) learned from the user's own texts, as TER+'s h2.

gensim trains the model. Its inference is random and needs its pickled model, so a text's vector is found here instead,
by descending the same loss with the word weights fixed. That gives one answer for a text, at fit time and after.
"""

import numpy as np
import polars as pl
import scipy.sparse as sp
from scipy.special import expit

from thawrec.arrays import Array, Arrays, prefixed, under, unit
from thawrec.errors import InputError, missing_extra
from thawrec.models.papers.sequences import Sequences
from thawrec.parallel import blocks
from thawrec.text.vocabulary import Vocabulary

WIDTH = 100
EPOCHS = 20
NEGATIVES = 5
NOISE_WORDS = 256  # one fixed draw stands for all negatives
MOST_WORDS = 1000
STEPS = 10  # gensim stops early too; more steps overfit a text, and rank worse
SHRINK = 2  # pulls a short text's vector towards zero, and damps each step


class Paragraphs:
    def __init__(self, arrays: Arrays) -> None:
        self.arrays, self._vocabulary = arrays, Vocabulary(under("vocabulary", arrays))

    @classmethod
    def learn(cls, texts: pl.Series, seed: int) -> "Paragraphs":
        try:
            from gensim.models.doc2vec import Doc2Vec, TaggedDocument
        except ImportError:
            raise missing_extra("h2=paragraphs", "paragraphs") from None
        vocabulary = Vocabulary.learn(texts)
        if not len(vocabulary):
            raise InputError("Paragraph vectors need text, but no word occurs in two texts. Set pretrained=false.")
        numbered, words = Sequences.of(*vocabulary.sequences(texts), MOST_WORDS), np.array(vocabulary.words, object)
        documents = np.split(words[numbered.values], numbered.starts[1:-1])
        model = Doc2Vec(
            [TaggedDocument(document.tolist(), [row]) for row, document in enumerate(documents)],
            dm=0, vector_size=WIDTH, epochs=EPOCHS, negative=NEGATIVES, min_count=1, sample=0, alpha=0.05, seed=seed,
            workers=1,  # more would make the result differ from run to run
        )  # fmt: skip
        outputs = np.zeros((len(words), WIDTH), np.float32)
        outputs[pl.Series(model.wv.index_to_key).cast(pl.Enum(words)).to_physical().to_numpy()] = model.syn1neg
        chances = np.bincount(numbered.values, minlength=len(words)) ** model.ns_exponent
        noise = outputs[np.random.default_rng(seed).choice(len(words), NOISE_WORDS, p=chances / chances.sum())]
        arrays = {"outputs": outputs, "noise": noise, "mean": np.zeros(WIDTH, np.float32)}
        paragraphs = cls(arrays | prefixed("vocabulary", vocabulary.arrays))
        paragraphs.arrays["mean"] = paragraphs.embed(texts.gather_every(1 + len(texts) // 4096)).mean(axis=0)
        return paragraphs

    def embed(self, texts: pl.Series) -> Array:
        """Centred vectors of length 1; zeros for a text with no known word."""
        numbered = Sequences.of(*self._vocabulary.sequences(texts), MOST_WORDS)
        vectors = np.zeros((len(texts), WIDTH), np.float32)
        for rows in blocks(len(texts), 256):
            vectors[rows] = self._infer(numbered.take(np.arange(rows.start, rows.stop)))
        return unit(unit(vectors) - self.arrays["mean"]) * (numbered.lengths > 0)[:, None]

    def _infer(self, texts: Sequences) -> Array:
        words, noise, owners = self.arrays["outputs"][texts.values], self.arrays["noise"], texts.owners
        lengths = np.maximum(texts.lengths, 1).astype(np.float32)
        # Each step is scaled by the curvature that the noise words give at zero, which makes few steps enough.
        metric = np.linalg.inv(noise.T @ noise * ((NEGATIVES + 1) / 4 / len(noise)) + SHRINK * np.eye(WIDTH, dtype="f"))
        vectors = np.zeros((len(lengths), WIDTH), np.float32)
        for _ in range(STEPS):
            misses = expit(-np.vecdot(words, vectors[owners])) / lengths[owners]
            pull = sp.csr_array((misses, np.arange(len(words)), texts.starts), (len(lengths), len(words))) @ words
            push = expit(vectors @ noise.T) @ noise * (NEGATIVES / len(noise))
            vectors += (pull - push - SHRINK / lengths[:, None] * vectors) @ metric
        return vectors
