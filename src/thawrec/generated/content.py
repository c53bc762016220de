"""Generated items' words, and vectors that resemble a sentence encoder's."""

import numpy as np
import polars as pl
import pyarrow as pa
import scipy.sparse as sp

from thawrec.arrays import Array, offsets, unit
from thawrec.generated.world import SUBJECT_TOPICS, World

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
TITLE_WORDS = 6
COMMON_WORDS, SUBJECT_WORDS, TOPIC_WORDS = 5000, 300, 60
MEANINGS = 2**14  # words share this many vectors, which keeps the table small
STYLES = 24  # directions in which items differ whatever their topic


def _zipf(words: int, count: int, random: np.random.Generator) -> Array:
    """Ranks below `words`, the r-th drawn in proportion to about 1/r."""
    return ((words + 1.0) ** random.random(count)).astype(np.int64) - 1


def _spelled(count: int) -> pl.Series:
    """Distinct made-up words; as in a language, the commonest are the shortest."""
    syllables, number = pl.lit(pl.Series(SYLLABLES)), pl.int_range(1, count + 1)
    places = (len(SYLLABLES) ** power for power in range(5))
    parts = [pl.when(number >= place).then(syllables.gather(number // place % len(SYLLABLES))) for place in places]
    return pl.select(pl.concat_str(parts, ignore_nulls=True)).to_series()


class Content:
    def __init__(self, world: World, width: int, random: np.random.Generator) -> None:
        self.world, self.random = world, random
        # Topics draw their words from one pool, so that a word can have several senses.
        pool = world.topics * TOPIC_WORDS // 2
        self.words = _spelled(COMMON_WORDS + pool)
        self.subject_words = COMMON_WORDS + random.integers(pool, size=(world.subjects, SUBJECT_WORDS))
        self.topic_words = COMMON_WORDS + random.integers(pool, size=(world.topics, TOPIC_WORDS))
        # An encoder uses some directions far more than others.
        basis = np.linalg.qr(random.normal(size=(width, width)))[0] / (np.arange(width)[:, None] + 20) ** 0.8
        self.centre, self.styles, self.subjects, self.topics, self.meanings = (
            unit((random.normal(size=(count, width)) @ basis).astype(np.float32))
            for count in (1, STYLES, world.subjects, world.topics, MEANINGS)
        )

    def columns(self, items: Array) -> dict[str, pl.Series]:
        """The title, summary and vector of `items`. Each item strays some way towards a second topic."""
        random, topic = self.random, self.world.topic[items]
        second, stray = random.integers(self.world.topics, size=len(items)), random.beta(1, 4, len(items))
        lengths = TITLE_WORDS + 1 + random.negative_binomial(3, 0.18, len(items))
        item = np.repeat(np.arange(len(items)), lengths)
        count, about = len(item), np.where(random.random(len(item)) < stray[item], second[item], topic[item])
        kinds = (
            _zipf(COMMON_WORDS, count, random),
            self.subject_words[about // SUBJECT_TOPICS, _zipf(SUBJECT_WORDS, count, random)],
            self.topic_words[about, _zipf(TOPIC_WORDS, count, random)],
        )
        words, starts = np.choose(random.choice(3, count, p=[0.5, 0.2, 0.3]), kinds), offsets(lengths)
        spelled = pl.Series(pa.LargeListArray.from_arrays(starts, self.words.gather(words).to_arrow()))
        bags = sp.csr_array((np.log1p(words, dtype=np.float32), words % MEANINGS, starts), (len(items), MEANINGS))
        share = stray[:, None].astype(np.float32)
        vectors = 0.55 * unit(bags @ self.meanings) + 0.4 * self.centre
        for part, topics in ((1 - share, topic), (share, second)):
            vectors += part * (0.45 * self.subjects[topics // SUBJECT_TOPICS] + 0.6 * self.topics[topics])
        vectors += 0.35 * unit(self._noise(len(items), STYLES) @ self.styles) + 0.3 * unit(self._noise(*vectors.shape))
        return {
            "title": spelled.list.head(TITLE_WORDS).list.join(" "),
            "summary": spelled.list.slice(TITLE_WORDS).list.join(" "),
            "vector": pl.Series(unit(vectors)),
        }

    def _noise(self, rows: int, width: int) -> Array:
        return self.random.standard_normal((rows, width), np.float32)
