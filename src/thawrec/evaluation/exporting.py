"""A split as Parquet files, for another system to be tested on."""

import json
from pathlib import Path

import polars as pl

from thawrec.data.tables import PUBLISHED, TEXT, VECTOR
from thawrec.errors import InputError
from thawrec.evaluation.holdouts import DISLIKE, PAIR
from thawrec.evaluation.result import saved
from thawrec.evaluation.splits import Split

_NAMES = {TEXT: "thawrec_text", VECTOR: "thawrec_vector", PUBLISHED: "thawrec_published"}


def export_split(split: Split, folder: str | Path) -> None:
    tables = {
        "train": _events(split.train.events, split),
        "items": split.train.items,
        "later_items": split.later.items,
        "later_events": _events(split.later.events, split),
        "test": split.test if split.replayed else split.test.select(PAIR),
        "candidates": split.candidates.select("item"),
        "negatives": split.negatives if split.negatives is not None else split.test.select(PAIR).clear(),
    }
    folder = Path(folder).expanduser()
    paths, about = [folder / f"{name}.parquet" for name in tables], folder / "split.json"
    if not about.exists() and (taken := next(filter(Path.exists, paths), None)):
        raise InputError(f"The export would overwrite {taken}, which is not from an earlier one. Name another folder.")
    if folder.is_file():
        raise InputError(f"A split is exported to a folder, and {folder} is a file.")
    facts = {"split": split.name, "target": split.target, "description": split.description, "notes": split.notes}
    saved(json.dumps(facts, indent=2), about)
    for path, table in zip(paths, tables.values(), strict=True):
        times = [column for column in ("time", PUBLISHED) if column in table.columns and split.train.calendar]
        table.with_columns(pl.col(times).cast(pl.Datetime("ns", "UTC"))).rename(_NAMES, strict=False).write_parquet(
            path
        )


def _events(events: pl.DataFrame, split: Split) -> pl.DataFrame:
    """With `seen`, whether a row bars its item at the test's start, and `event`, which `fit` reads back."""
    seen = pl.col("seen_until") > split.test["time"][0]
    kind = pl.when(DISLIKE).then(pl.lit("dislike")).when(~seen, weight=0).then(pl.lit("impression"))
    return events.with_columns(event=kind, seen=seen).drop("seen_until")
