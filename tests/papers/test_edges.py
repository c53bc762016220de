"""The variants on the smallest and oddest data. The conformance suite covers the two defaults."""

import numpy as np
import polars as pl
import pytest
from papers.planted import shop

import thawrec
from thawrec import papers

LOGS, TABLES = shop(users=6, items=12, books=2, art=1)
LOG, BOOKS = LOGS["books"], TABLES["books"]
LONG = pl.DataFrame({"user": "u0", "item": [f"a{n}" for n in range(1500)]})
DATA = {
    "one like": (LOG.head(1), BOOKS),
    "one item": (LOG.with_columns(item=pl.lit("b0")), BOOKS.head(1)),
    "no item table": (LOG, None),
    "no repeated word": (LOG, BOOKS.with_columns(title="only " + pl.col("item").str.replace("b", "")).head(1)),
    "no shared user": (LOGS | {"art": LOGS["art"].with_columns(user="other" + pl.col("user"))}, TABLES),
    "a long history": (LOGS | {"art": LONG}, TABLES),
}
VARIANTS = [
    {"model": "ter", "text_model": "cnn"},
    {"model": "ter", "published": True, "pretrained": False},
    {"model": "tmh", "published": True},
    {"model": "tmh", "memory": False},
    {"model": "tmh", "transfer": False},
]


@pytest.mark.parametrize("options", VARIANTS, ids=lambda options: "-".join(map(str, options.items())))
@pytest.mark.parametrize("name", DATA)
def test_a_variant_fits_adds_and_ranks(name, options, tmp_path):
    interactions, items = (part if isinstance(part, dict) else {"books": part} for part in DATA[name])
    if name == "a long history":
        items = {"books": BOOKS}
    model = thawrec.fit(interactions, items, target="books", encoder="none", threads=1, epochs=1, width=8, **options)
    model.add_items([{"item": "new", "title": "t0w0 unheard"}, {"item": "mute", "title": ""}], "books")
    if options["model"] == "tmh":
        papers.continue_training(model, [{"user": "late", "item": "mute"}], "books", epochs=1)
    model.save(tmp_path)
    for asked in ({"user": "u0"}, {"history": ["mute"]}):
        found = model.recommend(**asked, k=50)
        assert "new" in found.items
        assert np.isfinite(found.scores).all()
        assert thawrec.load(tmp_path).recommend(**asked, k=50) == found
