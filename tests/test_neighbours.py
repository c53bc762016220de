"""The neighbour searches against plain NumPy, and models that search approximately against exact ones."""

import pickle

import numba
import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import thawrec
from thawrec.arrays import unit
from thawrec.config import FitOptions
from thawrec.generated import write_task
from thawrec.neighbours.codes import codes_of, cosines, gram
from thawrec.neighbours.hnsw import BUILD_WIDTH, LINKS
from thawrec.neighbours.index import SEARCH_WIDTH, build_indexes, open_indexes
from thawrec.neighbours.sparse import Sparse, nearest_sparse
from thawrec.neighbours.top import top


@numba.njit
def compiled_top(values, k, floor):
    return top(values, k, floor)


@numba.njit
def compiled_cosines(codes, rows):
    return gram(codes, rows), cosines(codes, rows[0], codes, rows)


@given(st.integers(0, 2000), st.integers(0, 40), st.sampled_from([3, 10**6]), st.sampled_from([0, -np.inf]))
def test_top_agrees_with_a_stable_sort(count, k, spread, floor):
    values = np.random.default_rng(count).integers(-spread, spread, count).astype(np.float32)
    expected = [place for place in np.argsort(-values, kind="stable") if values[place] > floor][:k]
    assert list(compiled_top(values, k, float(floor))) == sorted(expected)


@pytest.mark.parametrize("width", [0, 5, 32, 100])
@pytest.mark.parametrize("count", [1, 4, 7])
def test_codes_keep_cosines(width, count):
    vectors = unit(np.random.default_rng(0).normal(size=(20, width)))
    rows = np.arange(count, dtype=np.int32)[::-1] * 2
    matrix, line = compiled_cosines(codes_of(vectors), rows)
    assert matrix[:count, :count] == pytest.approx(vectors[rows] @ vectors[rows].T, abs=0.015)
    assert (line == matrix[0, :count]).all()


@pytest.mark.parametrize(("kind", "least"), [("exact", 1), ("approximate", 0.95)])
def test_an_index_finds_the_nearest_of_its_group(kind, least):
    random = np.random.default_rng(0)
    vectors = unit(random.normal(size=(3000, 12)) @ random.normal(size=(12, 40)))
    vectors[::50] = 0
    codes, groups = codes_of(vectors), np.append(random.integers(-1, 2, 2997), [2, 2, 2])
    indexes = open_indexes(codes, build_indexes(codes, groups, 4, FitOptions(index=kind, threads=1)))
    assert indexes[0].approximate == (kind == "approximate")
    products = codes[1:34].astype(int) @ codes.T.astype(int)
    for group, index in enumerate(pickle.loads(pickle.dumps(indexes))):
        found, hits, wanted = index.nearest(codes[1:34], 20), 0, 0
        for row, own in zip(found, products * (groups == group), strict=True):
            best = np.sort(own[own > 0])[-20:]
            assert (own[row[row >= 0]] > 0).all()
            hits, wanted = hits + np.isin(own[np.unique(row[row >= 0])], best).sum(), wanted + len(best)
        assert hits >= least * wanted
        assert set(index.nearest(codes[1:2], 20)[0]) == set(found[0])
        assert (index.nearest(codes[:1], 20) == -1).all()


def test_a_walk_finds_what_faiss_does_in_the_same_graph():
    import faiss

    random = np.random.default_rng(0)
    codes = codes_of(unit(random.normal(size=(6000, 24)) @ random.normal(size=(24, 64))))
    oracle = faiss.IndexHNSWSQ(64, faiss.ScalarQuantizer.QT_8bit_direct_signed, LINKS, faiss.METRIC_INNER_PRODUCT)
    oracle.hnsw.efConstruction, oracle.hnsw.efSearch = BUILD_WIDTH, SEARCH_WIDTH
    oracle.add(codes[:5900].astype(np.float32))
    assert list(faiss.vector_to_array(oracle.hnsw.cum_nneighbor_per_level)[:4]) == [0, 2 * LINKS, 3 * LINKS, 4 * LINKS]
    groups = np.where(np.arange(6000) < 5900, 0, -1)
    (index,) = open_indexes(codes, build_indexes(codes, groups, 1, FitOptions(index="approximate", threads=1)))
    expected = oracle.search(codes[5900:].astype(np.float32), 30)[1]
    assert np.mean(list(map(np.isin, expected, index.nearest(codes[5900:], 30)))) > 0.98


@pytest.mark.parametrize("copies", [1, 40])
def test_a_walk_from_a_member_finds_its_nearest_even_among_its_copies(copies):
    random = np.random.default_rng(0)
    codes = codes_of(unit(random.normal(size=(4000, 8))))
    codes[: 20 * copies] = codes[:20].repeat(copies, axis=0)
    groups = np.where(np.arange(4000) % 9 == 8, -1, 0)
    (index,) = open_indexes(codes, build_indexes(codes, groups, 1, FitOptions(index="approximate", threads=1)))
    owners = np.arange(800, dtype=np.int32)
    found, products = index.nearest(codes[:800], 60, owners), codes[:800].astype(int) @ codes.T * (groups == 0)
    assert (found >= 0).all()
    assert (np.take_along_axis(products, found, 1) >= np.sort(products)[:, [-60]]).mean() > 0.9


@pytest.mark.parametrize("kind", ["exact", "approximate"])
@pytest.mark.parametrize("share", [1, 0.3, 0.05, 0.004, 0])
def test_a_filtered_search_finds_the_nearest_that_are_allowed(kind, share):
    random = np.random.default_rng(0)
    codes = codes_of(unit(random.normal(size=(15_000, 10))))
    (index,) = open_indexes(codes, build_indexes(codes, np.zeros(15_000, int), 1, FitOptions(index=kind, threads=1)))
    allowed, hits = random.random(len(codes)) < share, []
    for row in range(20):
        found = index.around(codes[row : row + 1], 50, allowed)
        assert allowed[found[found >= 0]].all()
        products = codes.astype(int) @ codes[row] * allowed
        hits += [item in found for item in np.argsort(-products)[:10] if products[item] > 0]
    assert sum(hits) >= 0.98 * len(hits)


def test_the_sparse_search_keeps_to_the_allowed_columns():
    random = np.random.default_rng(0)
    left, right = (sp.random_array(shape, density=0.2, rng=random, format="csr") for shape in ((9, 30), (30, 200)))
    allowed = random.random(200) < 0.5
    _, products = nearest_sparse(Sparse.of(left), Sparse.of(right), allowed, 10)
    assert np.sort(products) == pytest.approx(np.sort((left @ right).toarray() * allowed)[:, -10:], abs=1e-5)


@pytest.mark.parametrize("settings", [{"preset": "fast"}, {"epochs": 2, "width": 32}])
def test_an_approximate_model_is_saved_takes_new_items_and_agrees_with_the_exact_one(settings, tmp_path):
    write_task(tmp_path, 2000, width=32)
    files = [
        {name: tmp_path / f"{name}.{kind}.parquet" for name in ("books", "films")} for kind in ("interactions", "items")
    ]
    new, found = pl.read_parquet(tmp_path / "new_items.parquet"), {}
    for kind in ("exact", "approximate"):
        options = {"vector_column": "vector", "ranker_steps": 0, "threads": 1, "index": kind} | settings
        thawrec.fit(*files, **options).save(tmp_path / kind)
        rec = thawrec.load(tmp_path / kind)
        assert rec.scorer.items.corpus.indexed == (kind == "approximate")
        rec.add_items(new, "books")
        users = [f"u{number}" for number in range(200)]
        lists = [rec.recommend_many(users), rec.recommend_many(users, new_only=True)]
        found[kind] = [{(row.user, row.item) for row in rows} for rows in lists]
        found[kind].append({(n, item) for n in range(50) for item in rec.similar(f"i{n}", by="text").items})
    for exact, approximate in zip(*found.values(), strict=True):
        assert len(exact & approximate) > 0.93 * len(exact)


def test_a_large_catalogue_fills_a_short_list_from_the_index_and_from_its_far_end():
    count, random = 20_000, np.random.default_rng(0)  # more than a request reads of the popular items
    vectors = unit(random.normal(size=(count, 8)))
    items = pl.DataFrame({"item": [f"i{n:05}" for n in range(count)], "vector": vectors})
    liked = random.permutation(count)[:17_000]
    clicks = pl.DataFrame({"user": np.arange(len(liked)), "item": items["item"][liked]})
    options = {"preset": "fast", "neighbours": 2, "ranker_steps": 0, "threads": 1, "index": "approximate"}
    rec, fresh = thawrec.fit(clicks, items, vector_column="vector", **options), np.setdiff1d(np.arange(count), liked)
    for item in liked[:5]:
        nearest = np.argsort(-vectors @ vectors[item])[1:41]
        listed = rec.recommend(history=[f"i{item:05}"], k=50).items
        assert np.isin(items["item"][nearest], listed).mean() > 0.8  # the popular items alone hold a quarter
        listed = rec.recommend(history=[f"i{item:05}"], k=50, new_only=True).items
        assert len(set(listed)) == 50
        assert np.isin(items["item"][fresh[np.argsort(-vectors[fresh] @ vectors[item])[:30]]], listed).all()
