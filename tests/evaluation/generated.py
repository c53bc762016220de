"""Generated logs with planted tastes, and plain scorers, for the tests of evaluation."""

import zlib

import numpy as np
import polars as pl

import thawrec
from thawrec.data.options import DataOptions
from thawrec.data.reading import read_tables
from thawrec.evaluation.holdouts import Log
from thawrec.evaluation.options import EvaluationOptions
from thawrec.evaluation.splits import make_split

START, HOUR = 1_600_000_000, 3600
QUICK = {"encoder": "none", "threads": 1, "preset": "fast"}


def titles(topics, random):
    return [" ".join(f"topic{topic}word{word}" for word in random.choice(8, 4, replace=False)) for topic in topics]


def shop(prefix="b", users=150, items=120, each=8, seed=0):
    """Events and items. User u likes topic u % 6 in every shop, and items go on sale throughout."""
    random = np.random.default_rng(seed)
    topics, listed = np.arange(items) % 6, np.maximum(0, np.arange(items) * 1400 // items - 450)
    rows = []
    for user in range(users):
        for item in random.choice(items, each, replace=False, p=(p := np.where(topics == user % 6, 30, 1)) / p.sum()):
            rows.append((f"u{user}", f"{prefix}{item}", START + int(random.uniform(listed[item], 1000) * HOUR)))
    events = pl.DataFrame(rows, ["user", "item", "time"], orient="row")
    return events, pl.DataFrame({"item": [f"{prefix}{item}" for item in range(items)], "title": titles(topics, random)})


def news(sessions=2500, articles=600, hours=240, seed=0, half_life=8):
    """Sessions of two to four clicks on one of 8 topics. Articles differ in appeal, which halves as hours pass."""
    random = np.random.default_rng(seed)
    topics, appeal = random.integers(8, size=articles), random.lognormal(0, 1, articles)
    published = np.sort(random.uniform(-24, hours, articles))
    rows = []
    for session in range(sessions):
        hour, taste = random.uniform(0, hours), np.where(topics == random.integers(8), 12.0, 1)
        for _ in range(random.integers(2, 5)):
            pull = np.where(published < hour, taste * appeal * 2 ** np.minimum((published - hour) / half_life, 0), 0)
            article = random.choice(articles, p=pull / pull.sum())
            rows.append((f"s{session}", f"a{article}", START + int(hour * HOUR) + 1))
            hour, taste[article] = hour + 0.05, 0
    items = {"item": [f"a{article}" for article in range(articles)], "title": titles(topics, random)}
    items["published"] = (START + published * HOUR).astype(np.int64)
    return pl.DataFrame(rows, ["user", "item", "time"], orient="row"), pl.DataFrame(items)


def split_of(events, items=None, target="default", data=None, **options):
    tables = read_tables(events, items, DataOptions.pick(data or {}))
    return make_split(Log(tables, target, EvaluationOptions.read(options), 0))


class Constant(thawrec.Scorer):
    def score(self, queries, items):
        return np.zeros(items.shape, np.float32)


class Letters:
    """An encoder that remembers what it was asked."""

    def __init__(self, name):
        self.name, self.asked = name, []

    def encode(self, texts):
        self.asked += texts
        return np.stack([np.random.default_rng(zlib.crc32(text.encode())).normal(size=8) for text in texts])
