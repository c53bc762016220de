"""Text into words."""

import polars as pl


def split_words(texts: pl.Series) -> pl.Series:
    """Each text's words in order, as a list. A text's words never depend on the other texts."""
    return texts.str.to_lowercase().str.extract_all(r"\w+")
