"""Words into sparse tf-idf vectors."""

from functools import cached_property

import numpy as np
import polars as pl
import scipy.sparse as sp

from thawrec.arrays import Array, Arrays, offsets
from thawrec.text.words import split_words

MOST_WORDS = 100_000  # the tower learns a vector for each


def _words(texts: pl.Series) -> pl.DataFrame:
    return split_words(texts).rename("word").to_frame().with_row_index("row").explode("word").drop_nulls()


class Vocabulary:
    """The words that occur in two items or more. `arrays` holds them, one a line in UTF-8, and their idf."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays, self.idf = arrays, arrays["idf"]

    @classmethod
    def learn(cls, texts: pl.Series) -> "Vocabulary":
        counts = _words(texts).unique().group_by("word").len().filter(pl.col("len") >= 2)
        counts = counts.sort("len", "word", descending=[True, False]).head(MOST_WORDS)
        idf = 1 + np.log((1 + len(texts)) / (1 + counts["len"].to_numpy()))
        spelled = bytearray("\n".join(counts["word"]).encode())
        return cls({"idf": idf.astype(np.float32), "words": np.frombuffer(spelled, np.uint8)})

    def __len__(self) -> int:
        return len(self.idf)

    @cached_property
    def words(self) -> list[str]:
        """The commonest first."""
        return self.arrays["words"].tobytes().decode().split("\n") if len(self) else []

    @cached_property
    def _type(self) -> pl.Enum:
        return pl.Enum(self.words)

    def sequences(self, texts: pl.Series) -> tuple[Array, Array]:
        """The known words of all texts by number, end to end and in order, and how many each text has."""
        found = _words(texts).with_columns(pl.col("word").cast(self._type, strict=False).to_physical()).drop_nulls()
        return found["word"].to_numpy().astype(np.int32), np.bincount(found["row"].to_numpy(), minlength=len(texts))

    def weigh(self, texts: pl.Series) -> sp.csr_array:
        """Sublinear tf-idf, with rows of length 1."""
        words, lengths = self.sequences(texts)
        matrix = sp.csr_array((np.ones(len(words), np.float32), words, offsets(lengths)), (len(texts), len(self)))
        matrix.sum_duplicates()
        matrix.data = (1 + np.log(matrix.data)) * self.idf[matrix.indices]
        rows = np.repeat(np.arange(len(texts)), np.diff(matrix.indptr))
        matrix.data /= np.sqrt(np.bincount(rows, matrix.data**2))[rows].astype(np.float32)
        return matrix
