"""Generated data as the arrays that a scorer sees."""

import zlib

import numpy as np
import polars as pl

from thawrec import generated
from thawrec.config import FitOptions
from thawrec.data.dataset import index, strength
from thawrec.data.options import DataOptions
from thawrec.data.reading import read_tables
from thawrec.data.tables import FOREVER, TEXT
from thawrec.models.activity import Activity
from thawrec.models.scorer import Eligible, Items, Queries
from thawrec.models.thaw.scorer import Thaw
from thawrec.models.thaw.settings import ThawSettings
from thawrec.text.corpus import Corpus


class WordSums:
    """An encoder that needs no download: the sum of a random vector for each word."""

    name = "word-sums"

    def encode(self, texts):
        def vector(word):
            return np.random.default_rng(zlib.crc32(word.encode())).normal(size=24)

        return np.array([sum(map(vector, text.lower().split())) for text in texts])


def shop_dataset():
    files = generated.shop()
    clicks, items = ({name: files[f"{name}.{kind}.csv"] for name in ("books", "films")} for kind in ("clicks", "items"))
    return index(read_tables(clicks, items, DataOptions(text=["title", "summary"])))


def new_texts():
    return generated.shop()["new_books.csv"].select(pl.concat_str("title", "summary", separator=". ").alias(TEXT))


def fit(dataset, **settings):
    items = Items(dataset.item_domain, Corpus.build(dataset.items, WordSums(), dataset.likes), Activity.of(dataset))
    return Thaw.fit(dataset, items, ThawSettings(**settings), FitOptions(threads=1))


def put(scorer, rows, texts):
    items, rows = scorer.items, np.asarray(rows, np.int32)
    items.corpus.put(rows, items.corpus.embed(texts))
    items.activity.put(rows, np.full(len(rows), FOREVER))
    items.domain = np.pad(items.domain, (0, len(items) - len(items.domain)))
    scorer.add_items(rows, texts[TEXT])


def everyone(dataset):
    events, users = dataset.events, np.arange(len(dataset.users), dtype=np.int32)
    return Queries(events.starts(len(users)), events.item, strength(events.weight), events.time, users)


def unseen(queries, mask):
    return Eligible(mask, int(mask.sum()), queries.starts, queries.items)
