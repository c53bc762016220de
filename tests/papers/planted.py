"""Generated data whose signal lies where a test wants it, and ways to drive a model on it without a Recommender."""

import zlib
from typing import NamedTuple

import numpy as np
import polars as pl

from thawrec.config import FitOptions
from thawrec.data.dataset import index
from thawrec.data.options import DataOptions
from thawrec.data.reading import read_tables
from thawrec.models import named_scorer
from thawrec.models.activity import Activity
from thawrec.models.scorer import Items, Queries
from thawrec.text.corpus import Corpus

TOPICS = 6


class Shop(NamedTuple):
    """User `uN` and items `aN` (in art) and `bN` (in books) belong to topic N % TOPICS."""

    interactions: dict
    items: dict


def title(topic, random):
    return " ".join([*(f"t{topic}w{word}" for word in random.integers(5, size=3)), f"filler{random.integers(9)}"])


def shop(users=240, items=120, books=5, art=4, telling_text=True, unread=0, seed=0):
    """Each user likes `books` and `art` items of their topic. Nobody likes the last `unread` books."""
    random = np.random.default_rng(seed)
    logs, tables = {}, {}
    for domain, count, reach in (("art", art, items), ("books", books, items - unread)):
        if not count:
            continue
        topics = np.arange(items) % TOPICS if telling_text else random.integers(TOPICS, size=items)
        tables[domain] = pl.DataFrame(
            {"item": [f"{domain[0]}{n}" for n in range(items)], "title": [title(topic, random) for topic in topics]}
        )
        logs[domain] = pl.DataFrame(
            {"user": f"u{user}", "item": f"{domain[0]}{item}"}
            for user in range(users)
            for item in random.choice(range(user % TOPICS, reach, TOPICS), count, replace=False)
        )
    return Shop(logs, tables)


def topics(ids):
    return np.array([int(name[1:]) % TOPICS for name in ids])


def topic_auc(scores, users, items):
    """How often an item of the user's topic outscores another; ties count half."""
    same = topics(users)[:, None] == topics(items)
    gaps = [row[own][:, None] - row[~own] for row, own in zip(scores, same, strict=True)]
    return np.mean([(np.sign(gap).mean() + 1) / 2 for gap in gaps])


class TopicEncoder:
    """Knows that `t3w1` and `t3w99` are about one thing, as a pretrained encoder knows words that a fit never saw."""

    name = "topic-encoder"

    def encode(self, texts):
        def vector(word):
            return np.random.default_rng(zlib.crc32(word[:2].encode())).normal(size=12)

        return np.array([sum(map(vector, text.split())) for text in texts])


class Fitted(NamedTuple):
    model: object
    dataset: object
    queries: object


def fitted(data, model, target=None, encoder=None, review_column=None, **settings):
    dataset = index(read_tables(*data, DataOptions(review_column=review_column)))
    items = Items(dataset.item_domain, Corpus.build(dataset.items, encoder), Activity.of(dataset))
    scorer = named_scorer(model)
    model = scorer.fit(dataset, items, scorer.Settings.pick(settings), FitOptions(threads=1, target=target))
    return Fitted(model, dataset, Queries.of(dataset.events, len(dataset.users)))
