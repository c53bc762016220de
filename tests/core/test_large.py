"""What keeps a large model quick, tried on small ones against the plain way."""

import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from core import shop
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file

import thawrec
from thawrec.data.dataset import Dataset, Events
from thawrec.data.tables import FOREVER
from thawrec.models import activity as activities
from thawrec.models import pace
from thawrec.state.lookup import Lookup
from thawrec.store import generation
from thawrec.store.files import arrays_in, mapped, write_arrays

ODD = ["", "0", "b", "b1\0", "bé", "b\uffff", "b\U0001f600", "f1", "zz"]


@pytest.fixture
def folder(tmp_path):
    shop.fit().save(tmp_path)
    return tmp_path


SOME_IDS = st.lists(st.sampled_from(ODD) | st.text("ab\0é", max_size=3), max_size=20)


@settings(derandomize=True, deadline=None)
@given(st.lists(SOME_IDS, min_size=1, max_size=4), SOME_IDS)
def test_the_lookup_finds_what_a_dict_would(batches, asked):
    lookup, groups, numbers = Lookup(pl.Series(dtype=pl.String)), [], {}
    for group, batch in enumerate(map(sorted, map(set, batches))):
        lookup.extend(pl.Series(batch, dtype=pl.String))
        numbers |= {(group, name): len(groups) + place for place, name in enumerate(batch) if name}
        groups += [group] * len(batch)
        if numbers:
            lookup.erase(numbers.pop(min(numbers)))
        found = lookup.find(asked, np.int32(groups), np.arange(4, dtype=np.int32)[:, None])
        assert found.tolist() == [numbers.get((one, name), -1) for one in range(4) for name in asked]


def test_ids_keep_their_order_and_are_found_as_more_come(folder):
    model = thawrec.load(folder)
    model.forget_user("u7")
    for names in (["bé"], ["0", "b\U0001f600", "b\uffff", "f1"], [f"n{number}" for number in range(2000)]):
        model.add_items([{"item": name, "title": "rocket"} for name in names], domain="books")
        model.add_interactions([{"user": name, "item": name} for name in names], domain="books")
        catalogue = model.state.catalogue
        keys = [catalogue.key(row) for row in catalogue.order]
        assert keys == sorted(keys) and catalogue.order[catalogue.place].tolist() == list(range(len(catalogue)))
        assert catalogue.rows(keys).tolist() == catalogue.order.tolist()
        assert catalogue.shares_ids == (names != ["bé"])
        assert [model.history(name)["item"].item() for name in names[-4:]] == names[-4:]
    assert model.history("u7").is_empty() and model.history("").is_empty()
    with pytest.raises(thawrec.InputError, match="not valid Unicode"):
        model.recommend("u1", exclude=[("books", "b1\udcffb2")])


@pytest.mark.parametrize("head_start", [0, 2])
def test_the_popular_order_is_kept_without_sorting(head_start):
    random, zeros = np.random.default_rng(0), np.zeros(50, np.float32)
    arrays = {"likes": zeros, "trend": zeros, "born": np.zeros(50, int), "clock": np.array([0, 0, 100])}
    arrays |= {"dated": np.arange(50) % 2 == 0, "head_start": np.array([head_start])}
    activity, sorts = activities.Activity(arrays), 0
    for time in range(400):
        if time % 9 == 0:
            activity.put(np.array([3, len(activity)]), random.choice([FOREVER, time, time - 150, 10**6], 2))
        items = random.integers(len(activity), size=3)
        activity.record(items, random.choice([1, 1, -1], 3).astype(np.float32), np.full(3, time // 20 * 20))
        sorts += activity._sorted is None
        assert activity.order.tolist() == activities.Activity(activity.arrays()).order.tolist()
        assert (np.diff(activity.popularity(activity.order)) <= 0).all()
    assert sorts == 4  # once for each half-life


@pytest.mark.parametrize("lifetime", [3, 30, 3000])
def test_the_half_life_is_the_one_that_sums_from_scratch_would_choose(lifetime):
    random = np.random.default_rng(lifetime)
    item = random.integers(200, size=4000).astype(np.int32)
    time = ((item * 5 + random.exponential(lifetime, len(item))) % 1000 * 1e12).astype(np.int64)
    events, items = Events(item, item, item + 1, item, time, item, time), pl.DataFrame({"item": range(200)})
    chosen = pace.best_pace(Dataset(items, pl.Series(), events, ordered=True, calendar=True)).half_life
    item, time = item[np.argsort(time)], np.sort(time) - time.min()

    def fit(half_life):
        for start, stop in pairwise(range(3600, 4001, 80)):
            trend = np.bincount(item[:start], 0.5 ** ((time[start - 1] - time[:start]) / half_life), 200)
            yield np.log(2 * trend[item[start:stop]] / trend.sum() + 1 / 200).sum()

    assert chosen == int(max(pace.HALF_LIVES * time[-1], key=lambda half_life: sum(fit(half_life))))


def test_arrays_are_written_uncopied_as_the_library_reads_them(tmp_path):
    large, path = np.arange(2**21, dtype=np.float32).reshape(-1, 16), tmp_path / "arrays"
    small = {code: np.arange(3).astype(code) for code in "?bBhHiIlLqefd"}
    small |= {"none": np.empty((0, 3)), "lone": np.array(2), "turned": large[:5].T}
    tracemalloc.start()
    write_arrays(path, small | {"whole": large, "pieces": [large[:9], large[9:]]})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.nbytes / 10
    for found in (load_file(path), own := arrays_in(mapped(path))):
        for name, array in (small | {"whole": large, "pieces": large}).items():
            np.testing.assert_array_equal(found[name], array, strict=True)
    assert all(array.flags.aligned for array in own.values()) and own["whole"].ctypes.data % 64 == 0


def test_readers_go_on_during_a_checkpoint(folder, monkeypatch):
    model, begun, may_end = thawrec.load(folder, live=True), threading.Event(), threading.Event()
    thawrec.load(folder, live=True).hide_items(["b0"])

    def slowly(path, arrays):
        begun.set()
        assert may_end.wait(20)
        write_arrays(path, arrays)

    monkeypatch.setattr(generation, "write_arrays", slowly)
    with ThreadPoolExecutor(1) as pool:
        saved = pool.submit(model.compact)
        assert begun.wait(20)
        model.refresh()
        assert model.recommend(allow=["b0", "b1"]).items == ["b1"]
        may_end.set()
        saved.result()


def test_a_small_write_allocates_nothing_like_the_catalogue():
    count = 200_000
    names = "i" + pl.int_range(count, eager=True).cast(pl.String)
    model = thawrec.fit(pl.DataFrame({"user": names, "item": names}), model="popular")
    for number in range(3):  # the first ones make room
        tracemalloc.start()
        model.add_interactions([{"user": f"new{number}", "item": item} for item in ("i99999", f"new{number}")])
        assert model.scorer.items.activity.order[0] == count - 1
        assert model.state.shown[-1] and model.state.catalogue.place[-1] == count + number
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2 * count  # one array of booleans, to shift the places


def test_filters_after_writes_are_those_of_a_fresh_load(folder):
    model = thawrec.load(folder, live=True)
    filters = ["price<9", "tags~odd", {"author": None}, {"author": {"!=": "a1"}}, {"in_stock": True}]
    writes = [
        [{"item": "new", "title": "rocket", "price": 1.0, "tags": ["odd"]}],
        [{"item": "b1", "price": 50.0, "author": "a2"}, {"item": "b0", "in_stock": "true"}],
        [{"item": "bare"}],
        [{"item": "new", "author": "a1", "colour": "red"}],
        *[[{"item": f"b{number}", "price": (number + turn) % 12} for number in range(200)] for turn in range(2)],
        [{"item": "b2", "price": 0.5}],
    ]
    for rows in writes:
        model.add_items(rows, domain="books")
        model.hide_items([f"b{len(rows) + 10}"], "books")
        fresh = thawrec.load(folder)
        for where in filters:
            assert model.recommend("u1", k=400, where=where) == fresh.recommend("u1", k=400, where=where)
    assert model.item_table(["new", "b2"]).select("price", "colour").rows() == [(1, "red"), (0.5, None)]
