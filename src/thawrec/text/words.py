"""Text into words, for every script."""

import re
import unicodedata

import numpy as np
import polars as pl

from thawrec.arrays import Array

FEW_TEXTS = 64  # Python looks through so many before polars has planned a query
_HAN = r"\u3005\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
# Chinese, Japanese, Thai, Lao, Burmese and Khmer leave out spaces, and Korean glues endings to its words.
_UNSPACED = re.compile(rf"[{_HAN}\u3041-\u30fa\u30fc-\u30ff\uac00-\ud7a3\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3]+")
_IDEOGRAPH = re.compile(f"[{_HAN}]")
# Accents on Latin and Greek letters, and the vowel signs of Hebrew and Arabic, which writers use or omit at will.
_OPTIONAL = re.compile(r"(?<=[a-z\u03b1-\u03c9])[\u0300-\u036f]+|[\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u0652\ufe0f]")
_SYMBOLS = re.compile("[™℠]")  # they would fold into letters of the word before


def beyond_ascii(texts: pl.Series) -> Array:
    """The rows that have other characters. Most have none, and can skip the slow steps."""
    if len(texts) <= FEW_TEXTS:
        return np.flatnonzero([not (text or "").isascii() for text in texts.to_list()])
    return np.flatnonzero(texts.str.len_bytes().to_numpy() > texts.str.len_chars().to_numpy())


def split_words(texts: pl.Series) -> pl.Series:
    """Each text's words in order, as a list. A text's words never depend on the other texts."""
    rows = beyond_ascii(texts)
    if len(rows):
        texts = texts.clone().scatter(rows, [_spaced(_folded(text)) for text in texts.gather(rows)])
    return texts.str.to_lowercase().str.extract_all(r"\w+")


def _folded(text: str) -> str:
    """One spelling for café and CAFE, and for full-width and plain letters."""
    parts = unicodedata.normalize("NFKD", _SYMBOLS.sub(" ", text)).casefold()
    return unicodedata.normalize("NFC", _OPTIONAL.sub("", parts))


def _spaced(text: str) -> str:
    return _UNSPACED.sub(lambda run: f" {' '.join(_grams(run[0]))} ", text)


def _grams(run: str) -> list[str]:
    """Overlapping pairs of characters, each with its marks, which need no dictionary. An ideograph is a word too."""
    letters: list[str] = []
    for character in run:
        if letters and unicodedata.category(character) in ("Mn", "Mc"):
            letters[-1] += character
        else:
            letters.append(character)
    if len(letters) == 1:
        return letters
    grams = []
    for position, letter in enumerate(letters):
        if _IDEOGRAPH.match(letter):
            grams.append(letter)
        if position + 1 < len(letters):
            grams.append(letter + letters[position + 1])
    return grams
