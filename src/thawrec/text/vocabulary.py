"""Words into sparse tf-idf vectors."""

from array import array
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl
import scipy.sparse as sp

from thawrec.arrays import Array, Arrays, offsets
from thawrec.parallel import blocks
from thawrec.text.words import split_words

MOST_WORDS = 100_000  # the tower learns a vector for each
TEXTS_AT_ONCE = 2048


def _each_split(texts: pl.Series) -> Iterator[list[str]]:
    for part in blocks(len(texts), TEXTS_AT_ONCE):
        yield from split_words(texts[part]).to_list()


class Vocabulary:
    """The words that occur in two items or more. `arrays` holds them, one a line in UTF-8, and their idf."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays, self.idf = arrays, arrays["idf"]

    @classmethod
    def learn(cls, texts: pl.Series) -> "Vocabulary":
        counts: Counter[str] = Counter()
        for words in _each_split(texts):
            counts.update(set(words))
        kept = sorted((-count, word) for word, count in counts.items() if count >= 2)[:MOST_WORDS]
        idf = 1 + np.log((1 + len(texts)) / (1 + np.array([counts[word] for _, word in kept])))
        spelled = bytearray("\n".join(word for _, word in kept).encode())
        return cls({"idf": idf.astype(np.float32), "words": np.frombuffer(spelled, np.uint8)})

    def __len__(self) -> int:
        return len(self.idf)

    @cached_property
    def words(self) -> list[str]:
        """The commonest first."""
        return self.arrays["words"].tobytes().decode().split("\n") if len(self) else []

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    def sequences(self, texts: pl.Series) -> tuple[Array, Array]:
        """The known words of all texts by number, end to end and in order, and how many each text has."""
        numbers, found, lengths = self._numbers, array("i"), array("q")
        for words in _each_split(texts):
            known = [numbers[word] for word in words if word in numbers]
            found.extend(known)
            lengths.append(len(known))
        return np.array(found, np.int32), np.array(lengths, np.int64)

    def weigh(self, texts: pl.Series) -> sp.csr_array:
        """Sublinear tf-idf, with rows of length 1."""
        words, lengths = self.sequences(texts)
        matrix = sp.csr_array((np.ones(len(words), np.float32), words, offsets(lengths)), (len(texts), len(self)))
        matrix.sum_duplicates()
        matrix.data = (1 + np.log(matrix.data)) * self.idf[matrix.indices]
        rows = np.repeat(np.arange(len(texts)), np.diff(matrix.indptr))
        matrix.data /= np.sqrt(np.bincount(rows, matrix.data**2))[rows].astype(np.float32)
        return matrix
