"""Filters, caps, slots, pages, groups and ties, each against a plain Python version."""

from collections import Counter
from datetime import date, datetime

import polars as pl
import pytest
from core import shop
from hypothesis import given
from hypothesis import strategies as st

import thawrec


@pytest.fixture(scope="module")
def rec():
    return shop.fit()


@pytest.fixture(scope="module")
def columns():
    return {row["item"]: row for table in shop.tables()[1].values() for row in table.iter_rows(named=True)}


@pytest.mark.parametrize(
    ("where", "test"),
    [
        ({"in_stock": True}, lambda row: row["in_stock"]),
        ("in_stock=False", lambda row: not row["in_stock"]),
        ({"topic": ["food", "crime"]}, lambda row: row["topic"] in ("food", "crime")),
        (["topic=food", "topic = crime"], lambda row: row["topic"] in ("food", "crime")),
        ({"topic": []}, lambda row: False),
        ({"price": {">=": 3.5, "<": 9}}, lambda row: 3.5 <= row["price"] < 9),
        ({"price": {"min": 3.5, "max": 8.5}}, lambda row: 3.5 <= row["price"] <= 8.5),
        (["price<20", "price<5", "author!=a1"], lambda row: row["price"] < 5 and row["author"] != "a1"),
        ({"tags": "odd"}, lambda row: "odd" in row["tags"]),
        ({"tags": {"!=": "odd"}}, lambda row: "odd" not in row["tags"]),
        (["tags~odd", "tags~food"], lambda row: row["topic"] == "food"),
        ({"tags": {"contains": ["even", "food"]}}, lambda row: False),
        ("title~ROCKET", lambda row: "rocket" in row["title"]),
        ("title~.*", lambda row: False),
        ("topic=__import__('os').abort()", lambda row: False),
    ],
)
def test_where(rec, columns, where, test):
    everything = rec.recommend("u61", k=1000).items
    assert rec.recommend("u61", where=where, k=30).items == [item for item in everything if test(columns[item])][:30]


def test_where_reads_values_as_the_column_holds_them():
    catalogue = pl.DataFrame(
        {
            "item": ["a", "b", "c"],
            "title": ["x y", "x z", "y z"],
            "code": [2**53, 2**53 + 1, None],
            "size": ["9", "10", "XL"],
            "weight": pl.Series([0.1, float("nan"), 2], dtype=pl.Float32),
            "day": [date(2024, 1, 1), date(2024, 6, 1), None],
        }
    )
    rec = shop.fit(pl.DataFrame({"user": ["u"], "item": ["a"]}), catalogue, "popular")
    cases = [
        (f"code={2**53 + 1}", "b"),
        ({"code": None}, "c"),
        ("code=", "c"),
        ({"code": {"!=": 2**53}}, "bc"),
        ("size<10", "a"),
        ({"size": [10, "XL"]}, "bc"),
        ("weight=0.1", "a"),
        ("weight>1", "c"),
        ("day>2024-03-01", "b"),
        ({"day": {"<": datetime(2024, 3, 1)}}, "a"),
        ({"day": date(2024, 6, 1)}, "b"),
    ]
    assert [(where, "".join(rec.recommend(where=where).items)) for where, _ in cases] == cases


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"domain": "book"}, "Valid: books, films"),
        ({"where": {"prize": 1}}, "Did you mean 'price'"),
        ({"where": {"price": {"lt": 1}}}, "Valid: =, !="),
        ({"where": "price<cheap"}, "'price' holds Float64"),
        ({"where": "in_stock=perhaps"}, "'in_stock' holds Boolean"),
        ({"where": "price<"}, "needs a value"),
        ({"where": "price"}, "Can't read the filter"),
        ({"where": {"price": [[1]]}}, "plain values"),
        ({"cap": {"writer": 1}}, "Unknown item column"),
        ({"cap": {"author": 0}}, "1 or more"),
        ({"k": 0}, "1 or more"),
        ({"k": 2.5}, "whole number"),
        ({"offset": -1}, "0 or more"),
        ({"newonly": True}, "Did you mean 'new_only'"),
        ({"max_age": "soon"}, "not a duration"),
        ({"history": [{"item": "b1", "when": 1}]}, "Unknown history key"),
        ({"history": [{"id": "b1"}]}, "needs the key 'item'"),
    ],
)
def test_a_bad_request_says_what_is_valid(rec, options, message):
    with pytest.raises(thawrec.InputError, match=message):
        rec.recommend("u0", **options)


@given(st.integers(0, 121), st.integers(1, 70), st.integers(1, 9), st.integers(1, 30))
def test_caps_keep_the_best_that_fit(rec, columns, user, k, per_author, per_topic):
    counts, expected = Counter(), []
    for item in rec.recommend(f"u{user}", k=1000).items:
        author, topic = columns[item]["author"], columns[item]["topic"]
        if counts[author] < per_author and counts[topic] < per_topic:
            counts.update([author, topic])
            expected.append(item)
    assert rec.recommend(f"u{user}", k=k, cap={"author": per_author, "topic": per_topic}).items == expected[:k]


@pytest.mark.parametrize("model", ["content", "thaw"])
@pytest.mark.parametrize("options", [{}, {"cap": {"author": 30}}, {"new_slots": 3}])
def test_pages_neither_repeat_nor_skip(model, options):
    rec = shop.fit(model=model, preset="fast")
    pages = [row for offset in range(0, 340, 20) for row in rec.recommend("u1", k=20, offset=offset, **options)]
    assert [row.rank for row in pages] == list(range(1, len(pages) + 1))
    assert len({row.item for row in pages}) == len(pages) == (210 if "cap" in options else 320 - 12)


def test_slots_for_new_items_are_spread_over_the_list():
    rec = shop.fit(model="popular")
    plain, new = rec.recommend(k=10).items, rec.recommend(new_only=True).items
    assert not set(plain) & set(new)
    assert rec.recommend(new_slots=2).items == [*plain[:4], new[0], *plain[4:8], new[1]]
    assert rec.recommend(new_slots=5, allow=[*plain, new[0]]).items == [plain[0], new[0], *plain[1:9]]


@pytest.mark.parametrize("k", [7, 10, 60])
def test_a_list_that_a_cap_cuts_short_still_has_its_new_items(k):
    lists = shop.fit(model="popular").recommend_many(["u1", "u2"], k=k, domain="books", cap={"author": 1}, new_slots=3)
    for own in (lists.items[:7], lists.items[7:]):
        assert len({int(item[1:]) % 7 for item in own}) == 7
        assert sum(not any(item in log["item"] for log in shop.tables()[0].values()) for item in own) == 3


@pytest.mark.parametrize("model", ["popular", "content"])
def test_ties_break_by_id_among_items_added_in_any_order(model):
    rec = shop.fit(pl.DataFrame({"user": "u", "item": ["z"]}), pl.DataFrame({"item": ["z"], "title": "x"}), model)
    ids = [f"i{number:03}" for number in range(400)]
    for start in (300, 100, 200, 0):
        rec.add_items([{"item": item} for item in ids[start : start + 100]])
    assert rec.recommend("u", k=50).items == ids[:50]
    assert rec.recommend_many(["u", "u"], k=5, exclude=ids[:2]).items == ids[2:7] * 2


def test_a_long_exclude_list(rec):
    everything = rec.recommend("u0", k=1000).items
    assert rec.recommend("u0", exclude=everything[:280]).items == everything[280:290]


def test_an_id_in_two_domains_is_two_items():
    log = pl.DataFrame({"user": ["u", "v", "v"], "item": ["1", "1", "2"]})
    rec = shop.fit({"books": log, "films": log.tail(2)}, None, "popular")
    assert [(row.domain, row.item) for row in rec.recommend("u")] == [("books", "2"), ("films", "1"), ("films", "2")]
    assert len(rec.recommend(history=[("films", 1)])) == len(rec.recommend(exclude=("films", "1"))) == 3
    assert rec.recommend(history=[1], domain="films").items == ["2"]
    with pytest.raises(thawrec.InputError, match="each have an item '1'"):
        rec.hide_items(["1"])
    rec.hide_items(["1"], domain="films")
    assert [row.domain for row in rec.recommend(allow=["1"])] == ["books"]


def test_separate_users():
    books, films = (pl.DataFrame({"user": ["1", "2"], "item": [f"{kind}1", f"{kind}2"]}) for kind in "bf")
    rec = shop.fit({"books": books, "films": films}, None, "popular", separate_users=True)
    assert rec.recommend("1", domain="films").items == ["f2"]
    assert rec.recommend_many(domain="films").users == ["1", "2"]
    assert rec.audience("f1").users == ["2"]
    assert rec.forget_user("1", domain="books") == 1
    assert rec.users == ["books/2", "films/1", "films/2"]


class TestVariants:
    @pytest.fixture
    def rec(self):
        sizes = [(f"{name}-{size}", f"{name} wool", name, size) for name in ("coat", "hat", "sock") for size in "LMS"]
        catalogue = pl.DataFrame(
            [*sizes, ("coat", "alone", None, None)], ["item", "title", "parent", "size"], orient="row"
        )
        log = pl.DataFrame({"user": list("abcdef"), "item": ["hat-S", "hat-M", "hat-L", "sock-S", "sock-S", "lost"]})
        return shop.fit(log, catalogue, "popular", group="parent")

    def test_they_are_pooled_and_listed_once(self, rec):
        assert [(row.item, row.score) for row in rec.recommend()] == [
            ("hat-L", 3),
            ("sock-L", 2),
            ("lost", 1),
            ("coat", 0),
            ("coat-L", 0),
        ]
        assert not any(
            item.startswith("hat") for item in rec.recommend("a").items + rec.recommend(history=["hat-M"]).items
        )

    def test_the_listed_one_is_eligible(self, rec):
        assert rec.recommend(where={"size": "S"}).items == ["hat-S", "sock-S", "coat-S"]
        rec.hide_items(["hat-L"])
        assert rec.recommend(k=1).items == ["hat-M"]

    def test_later_ones_join_their_product(self, rec, tmp_path):
        rec.add_items([{"item": item, "parent": item[:3], "size": "XL"} for item in ("hat-XL", "tie-XL", "tie-XXL")])
        rec.add_items([{"item": "lost", "parent": "tie"}])
        rec.add_interactions([{"user": "g", "item": "tie-XXL"}])
        rec.save(tmp_path)
        for model in (rec, thawrec.load(tmp_path)):
            assert [(row.item, row.score) for row in model.recommend(where={"size": "XL"})] == [
                ("hat-XL", 3),
                ("tie-XL", 2),  # with the like of "lost"
            ]
            assert model.recommend("g").items == ["hat-L", "sock-L", "coat", "coat-L"]


def test_a_filters_date_is_in_the_order_of_the_item_table():
    log = [{"user": "u", "item": "a", "time": "25/03/2024"}]
    dates = {"a": "3/25/2024", "b": "3/10/2024", "c": "2/20/2024"}
    rec = shop.fit(log, [{"item": item, "title": "book", "published": date} for item, date in dates.items()])
    assert sorted(rec.recommend(where="published>3/4/2024").items) == ["a", "b"]
