"""Writes a tiny model of each kind, on generated data, to the folder of the current format version.

Run it once for each new version. Never write an earlier version's folder again: it stands for what users have stored.
"""

import json
from pathlib import Path

import polars as pl

import thawrec
from thawrec import generated
from thawrec.store.generation import FORMAT

SETTINGS = {
    "thaw": {"width": 8, "epochs": 2, "neighbours": 4},
    "indexed": {"model": "thaw", "index": "approximate", "epochs": 0, "neighbours": 4},
    "ter": {"width": 8, "epochs": 2},
    "tmh": {"width": 8, "epochs": 1, "warm_epochs": 1, "target": "books"},
    "content": {},
    "popular": {},
}


def lists(rec):
    """Requests that between them read every part of a saved model."""
    asked = [
        rec.recommend("u3", domain="books"),
        rec.recommend("u3", domain="books", new_only=True),
        rec.recommend("late", domain="books", where={"in_stock": True}),
        rec.recommend("u2", domain="books"),
        rec.recommend(history=["b401", "f9"], domain="books"),
    ]
    return [[[row.item, row.score, row.basis] for row in rows] for rows in asked]


def main():
    files, folder = generated.shop(), Path(__file__).with_name(f"version-{FORMAT}")
    folder.mkdir()
    vector = pl.concat_list(pl.col("summary").str.count_matches(letter).cast(pl.Float32) for letter in "aeiou")
    items = {name: files[f"{name}.items.csv"].head(48).with_columns(vector=vector) for name in ("books", "films")}
    clicks = {name: files[f"{name}.clicks.csv"].join(items[name], "item", "semi") for name in items}
    new = files["new_books.csv"].with_columns(vector=vector)
    for model, settings in SETTINGS.items():
        rec = thawrec.fit(clicks, items, vector_column="vector", threads=1, **{"model": model} | settings)
        rec.add_items(new[:4], "books")
        rec.forget_user("u2")
        rec.save(folder / model)
        live = thawrec.load(folder / model, live=True)  # these stay in the journal
        live.add_items(new[4:6], "books")
        live.add_interactions([{"user": "late", "item": "b5"}], "books")
        live.hide_items(["b13"])
        (folder / f"{model}.json").write_text(json.dumps(lists(live)) + "\n")


if __name__ == "__main__":
    main()
