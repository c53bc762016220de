"""The words that MNet reads for a (user, item) pair: the item's text, and what other users wrote about it.

A word is kept with its author, so that a pair's own review can be left out.
"""

import numpy as np
import polars as pl

from thawrec.arrays import Array
from thawrec.data.tables import REVIEW
from thawrec.models.papers.sequences import Sequences
from thawrec.models.scorer import Queries
from thawrec.text.vocabulary import Vocabulary

WORD, AUTHOR = 0, 1  # the columns of a document
NOBODY = -2  # the author of an item's own text; -1 is an unknown user


def _longest_review(most: int) -> int:
    return -(-most // 4)


def reviews_of(written: pl.DataFrame | None, histories: Queries, usable: Array) -> pl.DataFrame:
    """One review for each `usable` event that has any, by item and then from the newest. No other row gets through."""
    users = np.repeat(histories.users, np.diff(histories.starts))
    pairs = pl.DataFrame({"user": users, "item": histories.items, "time": histories.times}).filter(usable)
    if written is None:
        return pairs.clear().with_columns(pl.lit("").alias(REVIEW))
    joined = written.filter(pl.col(REVIEW) != "").group_by("user", "item").agg(pl.col(REVIEW).str.join(" "))
    return pairs.join(joined, on=["user", "item"]).sort("item", "time", "user", descending=[False, True, True])


def top_words(texts: pl.Series, reviews: pl.DataFrame, most: int) -> Vocabulary:
    """The words with the largest tf-idf, summed over `texts` and `reviews`."""
    # A word needs two sources. One that a single user writes, such as their name, would outlast `forget_user`.
    by_user = reviews.group_by("user").agg(pl.col(REVIEW).str.join(" "))[REVIEW]
    every = Vocabulary.learn(pl.concat([texts, by_user]))
    best = np.sort(np.argsort(-every.weigh(pl.concat([texts, reviews[REVIEW]])).sum(axis=0), kind="stable")[:most])
    return Vocabulary.of([every.words[word] for word in best], every.idf[best])


def review_words(vocabulary: Vocabulary, reviews: pl.DataFrame, items: int, most: int) -> Sequences:
    """For each item, the opening words of its reviews."""
    words = Sequences.of(*vocabulary.sequences(reviews[REVIEW]), _longest_review(most))
    values = np.column_stack([words.values, reviews["user"].to_numpy()[words.owners]])
    return Sequences.of(values, np.bincount(reviews["item"].to_numpy()[words.owners], minlength=items))


def text_words(vocabulary: Vocabulary, texts: pl.Series, most: int) -> Sequences:
    words = Sequences.of(*vocabulary.sequences(texts), most)
    return words._replace(values=np.column_stack([words.values, np.full_like(words.values, NOBODY)]))


def documents(own: Sequences, reviews: list[Sequences], most: int) -> Sequences:
    """A document for each item, with enough spare words to fill the place of any one review.

    Reviews come in half-way through the `most` words that are read, so that neither kind crowds out the other.
    """
    parts = [own, *reviews]
    places = np.concatenate([own.places, *(np.full(len(part.values), most // 2) for part in reviews)])
    order = np.lexsort([places, np.concatenate([part.owners for part in parts])])
    values = np.concatenate([part.values[:, : AUTHOR + 1] for part in parts])[order].astype(np.int32)
    return Sequences.of(values, np.sum([part.lengths for part in parts], axis=0), most + _longest_review(most))


def with_reviews(pages: Sequences, newer: Sequences, most: int) -> Sequences:
    """`pages` with `newer` reviews, which replace any that their authors wrote before."""

    def pairs(words: Sequences) -> Array:
        return words.owners << 32 | words.values[:, AUTHOR]

    own = pages.values[:, AUTHOR] == NOBODY
    return documents(pages.where(own), [newer, pages.where(~own & ~np.isin(pairs(pages), pairs(newer)))], most)


def read(documents: Sequences, items: Array, readers: Array, most: int) -> Sequences:
    """The start of each item's document, less what its reader wrote."""
    found = documents.take(items)
    found = found.where(found.values[:, AUTHOR] != readers[found.owners])
    return found.where(found.places < most)
