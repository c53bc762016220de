"""A small generated shop with a planted signal: each user likes one topic, and each topic has its own words."""

import zlib
from functools import cache

import numpy as np
import polars as pl

import thawrec

TOPICS = {
    "space": "rocket orbit planet comet galaxy lunar",
    "food": "bread butter oven spice soup pastry",
    "crime": "murder alibi witness heist verdict suspect",
    "garden": "tulip compost hedge seedling orchard fern",
}
START, HOUR = 1_700_000_000, 3600
SMALL = {
    "thaw": {"epochs": 1, "width": 16, "ranker_steps": 20},
    "ter": {"epochs": 10, "width": 16, "batch": 256},
    "tmh": {"epochs": 1, "warm_epochs": 3, "width": 16},
}


class Hashing:
    """An encoder that needs no download, and remembers what it was asked."""

    def __init__(self, name="hashing"):
        self.name, self.asked = name, []

    def encode(self, texts):
        self.asked += texts
        vectors = np.full((len(texts), 24), 0.01, np.float32)
        for row, text in enumerate(texts):
            for word in text.lower().split():
                vectors[row] += np.random.default_rng(zlib.crc32(word.encode())).standard_normal(24)
        return vectors


def items(prefix, numbers):
    rows = []
    for number in numbers:
        topic = list(TOPICS)[number % 4]
        words = np.random.default_rng([ord(prefix[0]), number]).choice(TOPICS[topic].split(), 2 + number % 5)
        rows.append(
            {
                "item": f"{prefix}{number}",
                "title": f"the {' '.join(words)} {prefix}x{number // 2}",
                "topic": topic,
                "author": f"a{number % 7}",
                "price": number % 30 + 0.5,
                "in_stock": number % 3 > 0,
                "tags": [topic, "odd" if number % 2 else "even"],
            }
        )
    return pl.DataFrame(rows)


def clicks(prefix, count, users, each):
    rng, rows = np.random.default_rng(ord(prefix)), []
    for user in users:
        for item in rng.choice(np.arange(user % 4, count, 4), each, replace=False):
            rows.append((f"u{user}", f"{prefix}{item}", START + int(rng.integers(500)) * HOUR))
    return pl.DataFrame(rows, ["user", "item", "time"], orient="row")


@cache
def tables():
    """Users u0 to u89 read books; u60 to u119 watch films, so the last 30 are known from films alone."""
    interactions = {"books": clicks("b", 240, range(90), 12), "films": clicks("f", 60, range(60, 120), 5)}
    return interactions, {"books": items("b", range(260)), "films": items("f", range(60))}


def fit(interactions=None, catalogue=None, model="content", **options):
    if interactions is None:
        interactions, catalogue = tables()
    text = {} if catalogue is None else {"text": "title"}
    given = {"encoder": "none", "threads": 1} | text | SMALL.get(model, {}) | options
    return thawrec.fit(interactions, catalogue, model=model, **given)


def liked(user):
    return {item for log in tables()[0].values() for item in log.filter(user=user)["item"]}


def topic(item):
    return int(item[1:]) % 4


def all_bytes(folder):
    """Every file's bytes, and what the compressed ones hold."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    unpacked = [pl.read_parquet(path).write_ndjson().encode() for path in files if path.suffix == ".parquet"]
    return b"\n".join([*(path.read_bytes() for path in files), *unpacked])
