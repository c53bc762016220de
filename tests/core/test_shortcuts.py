"""The quick ways of a request, each against the slow and plain one."""

import numpy as np
import polars as pl
import pytest
from core import shop
from hypothesis import given
from hypothesis import strategies as st

import thawrec
from thawrec.models.scorer import Queries, Query
from thawrec.ranking.likeness import Profile

ITEMS = 3000


@pytest.fixture(scope="module")
def rec():
    return shop.fit(model="thaw", preset="fast")


def with_vectors(numbers):
    """Vectors whose first directions hold most of their length, as those of a factor model do."""
    random = np.random.default_rng(numbers.start)
    vectors = (random.normal(size=(len(numbers), 48)) / np.arange(1, 49) ** 0.7).astype(np.float32)
    titles = [" ".join(f"w{word}" for word in row) for row in random.zipf(1.3, (len(numbers), 6)) % 500]
    return pl.DataFrame(
        {"item": [f"i{n}" for n in numbers], "title": titles, "vector": vectors, "lot": np.array(numbers) % 50}
    )


def test_text_similarity_finds_nearly_all_of_the_exact_best():
    log = pl.DataFrame({"user": ["u", "v"], "item": ["i0", "i1"]})
    rec = shop.fit(log, with_vectors(range(ITEMS)), vector_column="vector")
    for change in (range(ITEMS, ITEMS + 300), range(100), range(50, 150)):  # new items, and new texts for known ones
        rec.add_items(with_vectors(change))
        hits = []
        for items in [*([f"i{n}"] for n in range(0, ITEMS + 300, 110)), ["i5", "i3100"]]:
            for options in ({}, {"where": "lot<30", "exclude": ["i1", "i2"]}):
                exact = {row.item: row.score for row in rec.similar(items, by="text", k=1000, **options)}
                found = rec.similar(items, by="text", **options)
                assert found.scores == [exact[item] for item in found.items]
                hits += [item in found.items for item in list(exact)[:10]]
        assert np.mean(hits) >= 0.97


def test_search_by_words_finds_the_exact_best():
    catalogue = with_vectors(range(2 * ITEMS)).drop("vector")
    rec = shop.fit(pl.DataFrame({"user": ["u"], "item": ["i0"]}), catalogue)
    for text in ("w1", "w7 w300", "w2 w3 w41"):
        assert rec.search(text).items == rec.search(text, k=ITEMS).items[:10]


def test_equal_texts_come_in_order_of_id():
    ids = [f"i{number:04}" for number in range(ITEMS)]
    catalogue = pl.DataFrame({"item": ids, "title": ["red coat", "blue hat", ""] * (ITEMS // 3)})
    rec = shop.fit(pl.DataFrame({"user": ["u"], "item": ids[:1]}), catalogue, encoder=shop.Hashing())
    assert rec.similar("i0001", by="text", k=50).items == ids[4::3][:50]
    assert rec.similar("i0002", by="text", k=5).items == [ids[number] for number in (0, 1, 3, 4, 5)]


def test_a_few_allowed_items_need_no_shortlist(rec, monkeypatch):
    few = [f"b{number}" for number in range(0, 260, 4)]
    expected = [item for item in rec.rank("u0", few).items if item not in shop.liked("u0")]
    monkeypatch.setattr(rec.scorer, "candidates", None)
    assert rec.recommend("u0", allow=few * 2, k=50).items == expected[:50]


@pytest.mark.parametrize("options", [{}, {"new_slots": 2}, {"exclude": ["b1", "f2"]}, {"where": "price<7"}])
@pytest.mark.parametrize("offset", [60, 130, 305])
def test_a_batch_pages_as_single_requests_do(rec, options, offset):
    users = ["u0", "stranger", "u61", "u100"]
    singles = [row for user in users for row in rec.recommend(user, offset=offset, **options)]
    assert list(rec.recommend_many(users, offset=offset, **options)) == singles


@pytest.fixture(scope="module")
def overlapping():
    ids = {"a": ["1", "2", "é"], "b": ["2", "3"], "c": ["2", "3", "4"]}
    return shop.fit({domain: pl.DataFrame({"user": "u", "item": own}) for domain, own in ids.items()}, None, "popular")


IDS = st.sampled_from(["1", "2", "3", "4", "5", "e\u0301", 1, 3, np.int64(4), np.str_("2"), 4.0])
DOMAINS = st.sampled_from("abc")
FORMS = [IDS, st.tuples(DOMAINS, IDS), st.fixed_dictionaries({"item": IDS}, optional={"domain": DOMAINS | st.none()})]


@given(st.one_of([st.lists(form, max_size=4) for form in [*FORMS, st.one_of(FORMS)]]), DOMAINS | st.none())
def test_many_references_mean_what_each_does_alone(overlapping, references, prefer):
    catalogue = overlapping.state.catalogue
    matches = {catalogue.key(row) for reference in references for row in catalogue.matches(reference)}
    assert {(row.domain, row.item) for row in overlapping.recommend(allow=references)} == matches
    try:
        rows = [catalogue.find(reference, prefer) for reference in references]
    except thawrec.InputError:
        with pytest.raises(thawrec.InputError, match="each have an item"):
            overlapping.rank("u", references, domain=prefer)
        return
    found = overlapping.rank("u", references, domain=prefer)
    assert sorted((row.domain, row.item) for row in found) == sorted({catalogue.key(row) for row in rows if row >= 0})
    assert len(found.skipped) == rows.count(-1)


@pytest.mark.parametrize("length", [1, 7, 30])
def test_default_reasons_are_what_the_score_loses(length):
    scorer, items = shop.fit().scorer, np.arange(100, 123, dtype=np.int32)
    query = Query(np.arange(length, dtype=np.int32), np.ones(length, np.float32), np.arange(length), -1)

    def without(event):
        kept = [np.delete(field, event) for field in query[:3]]
        return scorer.score(Queries(np.array([0, len(kept[0])]), *kept, np.int32([-1])), items[None])[0]

    found = scorer.reasons(query, items)
    expected = np.stack([without([]) - without(event) for event in range(length)], axis=1)
    assert np.array_equal(found[found != 0], expected[found != 0])
    assert found.max(axis=1) == pytest.approx(expected.max(axis=1))
    assert np.array_equal(found[5:6], scorer.reasons(query, items[5:6]))


def test_the_column_of_reasons_says_what_explain_does(rec):
    for row in rec.recommend_many(["u0", "u61", "stranger", "u100"], explain=True):
        reasons = rec.explain(row.user, row.item, k=2)
        lines = [f"{one.item} in {one.domain}" + f" ({', '.join(one.words[:3])})" * bool(one.words) for one in reasons]
        assert row.because == "; ".join(lines)


def test_with_an_index_a_text_is_compared_with_few_items(monkeypatch):
    log, size = pl.DataFrame({"user": ["u", "v"], "item": ["i0", "i1"]}), 3 * ITEMS
    rec = shop.fit(log, with_vectors(range(size)), vector_column="vector", index="approximate")
    rec.add_items(with_vectors(range(size, size + 150)))
    compared, likeness = [], Profile.likeness
    monkeypatch.setattr(Profile, "likeness", lambda self, units: compared.append(len(units)) or likeness(self, units))
    for options in ({}, {"where": "lot<25"}, {"where": "lot<2"}):
        hits = []
        for item in (f"i{number}" for number in range(0, size + 150, 500)):
            exact = rec.similar(item, by="text", k=1000, **options).items[:10]
            compared.clear()
            hits += np.isin(exact, rec.similar(item, by="text", **options).items).tolist()
            assert max(compared) < size / 8
        assert np.mean(hits) >= 0.95


def test_with_an_index_a_rewritten_item_is_found_by_its_new_text_and_never_for_itself():
    log, items = pl.DataFrame({"user": ["u", "v"], "item": ["i0", "i1"]}), with_vectors(range(ITEMS))
    rec = shop.fit(log, items, vector_column="vector", index="approximate")
    rec.add_items(items[7].with_columns(item=pl.lit("i9")))
    rec.add_items(items[20].with_columns(title=pl.col("title") + " w1"))
    assert rec.similar("i7", by="text").items[0] == "i9"
    assert "i20" not in rec.similar("i20", by="text", k=50).items
    first = rec.similar("i7", by="text", k=40).items
    assert len(set(rec.similar("i7", by="text", exclude=first, k=40).items) - set(first)) == 40
