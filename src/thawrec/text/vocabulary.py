"""Words into sparse tf-idf vectors."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain

import numpy as np
import polars as pl
import scipy.sparse as sp

from thawrec.arrays import Array, Arrays, offsets
from thawrec.parallel import blocks, map_threads
from thawrec.text.words import split_words

MOST_WORDS = 100_000  # the tower learns a vector for each
BYTES_AT_ONCE = 2**22
FEW_BYTES = 100_000  # the words of less text are found in a dict before polars has set up its look-up

Numbered = tuple[Array, Array]  # the words of some texts by number, end to end and in order, and how many each text has


def _numbered(texts: pl.Series, kind: pl.DataType) -> Iterator[Numbered]:
    """Words by their place in `kind`, or -1: some texts at a time, on as many threads as polars has."""

    def split(part: slice) -> Numbered:
        words = split_words(texts[part])
        numbers = words.explode(empty_as_null=False).cast(kind, strict=False).to_physical()
        return numbers.cast(pl.Int32).fill_null(-1).to_numpy(), words.list.len().to_numpy()

    size = max(BYTES_AT_ONCE * len(texts) // (int(texts.estimated_size()) + 1), 1)
    return map_threads(split, blocks(len(texts), size) or [slice(0)], pl.thread_pool_size())


def _known(words: Array, lengths: Array) -> Numbered:
    """Without the words numbered -1."""
    known = words >= 0
    return words[known], np.diff(offsets(known)[offsets(lengths)])


def _counted(words: Array, lengths: Array, width: int) -> sp.csr_array:
    """How often each text has each word. This reorders `words`."""
    counts = sp.csr_array((np.ones(len(words), np.float32), words, offsets(lengths)), (len(lengths), width))
    counts.sum_duplicates()
    return counts


class Vocabulary:
    """The words that occur in two items or more. `arrays` holds them, one a line in UTF-8, and their idf."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays, self.idf = arrays, arrays["idf"]

    @classmethod
    def of(cls, words: list[str], idf: Array) -> "Vocabulary":
        spelled = bytearray("\n".join(words).encode())
        return cls({"idf": idf.astype(np.float32), "words": np.frombuffer(spelled, np.uint8)})

    @classmethod
    def learn(cls, texts: pl.Series) -> "Vocabulary":
        return cls._learn(texts)[0]

    @classmethod
    def learn_and_weigh(cls, texts: pl.Series) -> tuple["Vocabulary", sp.csr_array]:
        """As `learn` and then `weigh`, but the texts are split once."""
        vocabulary, parts = cls._learn(texts)
        return vocabulary, vocabulary._weighed(parts)

    @classmethod
    def _learn(cls, texts: pl.Series) -> tuple["Vocabulary", Iterator[Numbered]]:
        met = pl.Categories.random()  # numbers each word as it is met, and forgets them when no series uses it
        keepalive = pl.Series(dtype=pl.Categorical(met))
        parts = list(_numbered(texts, keepalive.dtype))
        spelling = met.to_series()
        counts = np.zeros(len(spelling), np.int64)
        for words, lengths in parts:
            np.add.at(counts, _counted(words.astype(np.int64), lengths, len(counts)).indices, 1)
        kept = pl.DataFrame({"word": spelling, "count": counts}).with_row_index().filter(pl.col("count") >= 2)
        kept = kept.sort("count", "word", descending=[True, False]).head(MOST_WORDS)
        numbers = np.full(len(counts), -1, np.int32)
        numbers[kept["index"].to_numpy()] = np.arange(len(kept))
        idf = 1 + np.log((1 + len(texts)) / (1 + kept["count"].to_numpy()))
        vocabulary = cls.of(kept["word"].to_list(), idf)
        return vocabulary, (_known(numbers[words], lengths) for words, lengths in parts)

    def __len__(self) -> int:
        return len(self.idf)

    @cached_property
    def words(self) -> list[str]:
        """The commonest first."""
        return self.arrays["words"].tobytes().decode().split("\n") if len(self) else []

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    def _parts(self, texts: pl.Series) -> Iterable[Numbered]:
        if texts.estimated_size() < FEW_BYTES:
            numbers = self._numbers
            known = [[numbers[word] for word in words if word in numbers] for words in split_words(texts).to_list()]
            return [(np.fromiter(chain.from_iterable(known), np.int32), np.fromiter(map(len, known), np.int64))]
        return (_known(*part) for part in _numbered(texts, pl.Enum(self.words)))

    def sequences(self, texts: pl.Series) -> Numbered:
        """The known words of all texts by number, end to end and in order, and how many each text has."""
        words, lengths = zip(*self._parts(texts), strict=True)
        return np.concatenate(words), np.concatenate(lengths)

    def weigh(self, texts: pl.Series) -> sp.csr_array:
        """Sublinear tf-idf, with rows of length 1."""
        return self._weighed(self._parts(texts))

    def _weighed(self, parts: Iterable[Numbered]) -> sp.csr_array:
        weights, columns, sizes = [], [], []
        for words, lengths in parts:
            counts = _counted(words, lengths, len(self))
            weight, size = (1 + np.log(counts.data)) * self.idf[counts.indices], np.diff(counts.indptr)
            rows = np.repeat(np.arange(len(size)), size)
            weights.append(weight / np.sqrt(np.bincount(rows, weight**2))[rows].astype(np.float32))
            columns.append(counts.indices.astype(np.int32))
            sizes.append(size)
        starts = offsets(np.concatenate(sizes))
        kind = sp.get_index_dtype(maxval=starts[-1])  # or SciPy would widen the columns to match `starts`
        whole = np.concatenate(weights), np.concatenate(columns, dtype=kind), starts.astype(kind)
        return sp.csr_array(whole, (len(starts) - 1, len(self)))
