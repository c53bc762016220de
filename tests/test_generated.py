import json

import numpy as np
import polars as pl
import pytest

import thawrec
from thawrec.generated import write_task


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("task")
    write_task(folder, 3000, 50_000, width=48)
    return folder


def table(folder, kind):
    return pl.read_parquet(folder / f"*.{kind}.parquet")


def test_sizes_are_exact_and_tails_are_long(task):
    items, events = table(task, "items"), table(task, "interactions")
    assert (items["item"].n_unique(), events.select("user", "item").n_unique(), len(events)) == (3000, 50_000, 50_000)
    assert 0.05 < 1 - events["item"].n_unique() / len(items) < 0.2
    for column in ("user", "item"):
        counts = events[column].value_counts()["count"]
        assert counts.max() > 30 * counts.median()
    assert items["brand"].value_counts()["count"].median() == 15


def test_nothing_comes_before_its_time(task):
    items, events = table(task, "items"), table(task, "interactions")
    new, test = pl.read_parquet(task / "new_items.parquet"), pl.read_parquet(task / "test.parquet")
    assert events.join(items, "item").select((pl.col("time") >= pl.col("published")).all()).item()
    assert new["published"].min() >= events["time"].max()
    assert test.join(events, ["user", "item"]).is_empty()
    assert 0 < len(test.join(new, "item")) < len(test)


def test_the_seed_decides_everything(task, tmp_path):
    for seed in (0, 1):
        write_task(tmp_path, 3000, 50_000, width=48, seed=seed)
        assert [table(tmp_path, kind).equals(table(task, kind)) for kind in ("items", "interactions")] == [not seed] * 2


@pytest.mark.parametrize("options", [{"vector_column": "vector", "text": "brand"}, {"text": ["title", "summary"]}])
def test_words_and_vectors_each_tell_what_users_choose(task, options):
    target = json.loads((task / "task.json").read_text())["target"]
    items = pl.read_parquet(task / f"{target}.items.parquet")
    items = items if "vector_column" in options else items.drop("vector")
    model = thawrec.fit(task / f"{target}.interactions.parquet", items, model="content", encoder="none", **options)
    test = pl.read_parquet(task / "test.parquet").filter(pl.col("user").str.len_chars() < 5)
    lists = model.recommend_many(test["user"].unique().to_list(), k=50).to_polars()
    assert len(lists.join(test, ["user", "item"])) / len(test) > 2 * 50 / len(items)


@pytest.mark.parametrize("events", [1, 30_000])
def test_the_smallest_catalogue_takes_any_number_of_events(tmp_path, events):
    write_task(tmp_path, 100, events, domains=["news"], width=1)
    assert len(table(tmp_path, "interactions")) == events
    assert np.isfinite(table(tmp_path, "items")["vector"].to_numpy()).all()
    with pytest.raises(thawrec.InputError, match="100 items"):
        write_task(tmp_path, 99)
