"""Finding columns, ids, visitors and domains."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from thawrec.data.dataset import index
from thawrec.data.ids import as_id, plain_user, user_key
from thawrec.data.options import DataOptions
from thawrec.data.reading import read_users
from thawrec.errors import InputError

CLICK = [{"user": "u", "item": "a"}]


@pytest.mark.parametrize(
    ("user", "item"),
    [
        ("userId", "movieId"),
        ("User ID", "SKU"),
        ("customer_id", "article_id"),
        ("reviewerID", "asin"),
        ("visitorid", "itemid"),
    ],
)
def test_usual_names(user, item, read):
    assert read([{"id": 1, item: "a", user: "u"}]).events.select("user", "item").rows() == [("u", "a")]


def test_nested_json_names(read):
    assert read([{"user": {"id": 7}, "product": {"id": "a"}}]).events.select("user", "item").rows() == [("7", "a")]
    assert read(pl.DataFrame([{"user": {"id": 7}, "item": "a"}])).events["user"].to_list() == ["7"]


def test_rival_and_missing_columns_name_the_option(read):
    rivals = [{"user_id": "u", "customer_id": "c", "item": "a"}]
    with pytest.raises(InputError, match=r"'user_id' and 'customer_id'.*user_column.*'item'"):
        read(rivals)
    assert read(rivals, user_column="Customer ID").events["user"][0] == "c"
    with pytest.raises(InputError, match=r"no item column.*item_column.*'user', 'thing'"):
        read([{"user": "u", "thing": "a"}])
    with pytest.raises(InputError, match=r"time_column names 'when'.*'user', 'item'"):
        read(CLICK, time_column="when")


def test_the_id_column_that_both_tables_have_wins(read):
    tables = read([{"user": "u", "sku": "s"}], [{"id": 1, "product_id": 2, "sku": "s", "title": "x"}])
    assert tables.items.select("item", "id", "product_id").rows() == [("s", 1, 2)]


def test_columns_named_per_domain_are_remembered(read, add):
    logs = {"books": [{"who": "u", "what": "a"}], "films": [{"leser": "u", "item": "a"}]}
    fitted = read(logs, user_column={"books": "who", "films": "leser"}, item_column={"books": "what"})
    assert index(fitted).items.select("domain", "item").rows() == [("books", "a"), ("films", "a")]
    for later in ({"who": "v", "what": "b"}, {"user": "v", "item": "b"}, {"User ID": "v", "sku": "b"}):
        assert add(fitted, [later], domain="books").events.select("user", "item").rows() == [("v", "b")]
    assert read_users([{"leser": 7}, {"leser": 3}, {"leser": 7}], fitted.options) == ["7", "3"]
    with pytest.raises(InputError, match="domain in the option user_column: 'book'"):
        read(logs, user_column={"book": "who"})


@pytest.mark.parametrize(
    "ids",
    [
        [17, 2**53 + 1, 3],
        [17.0, None, 3.0],
        [17, "007", 2**70, 3.0, "NA"],
        [Decimal("17.00"), Decimal(2**64)],
        np.array([17, 2**64 - 1], np.uint64),
        np.array([17, 3], np.float32),
    ],
)
def test_ids_in_columns_are_exact(ids, read):
    expected = [value if isinstance(value, str) else str(int(value)) for value in ids if value is not None]
    for source in ([{"user": "u", "item": value} for value in ids], pd.DataFrame({"user": "u", "item": ids})):
        assert read(source).events["item"].to_list() == expected
    assert [as_id(value) for value in ids if value is not None] == expected


def test_one_id_in_three_spellings(read, write):
    gaps = write(pd.DataFrame({"user": ["u", "v"], "item": [17, None]}).to_csv())
    dataset = index(read([gaps, pl.DataFrame({"user": "w", "item": 17})], [{"item": "17", "title": "x"}]))
    assert dataset.items["item"].to_list() == ["17"]
    assert dataset.users.to_list() == ["u", "w"]
    assert read(write("user,item\nu,1.0\nu,1.10\n")).events["item"].to_list() == ["1.0", "1.10"]
    huge = write('{"user": 1, "item": 5}\n{"user": 1, "item": 123456789012345678901234567890}\n')
    assert read(huge).events["item"].to_list() == ["5", "123456789012345678901234567890"]


def test_ids_that_lost_digits_are_refused(read, write):
    with pytest.raises(InputError, match=r"row 1.*lost digits"):
        read(pd.DataFrame({"user": "u", "item": [2**53 + 1, None]}))
    with pytest.raises(InputError, match=r"row 3: '9.78031E\+12'.*lost digits"):
        read(write("user,item\nu,12\nu,9.78031E+12\n"))
    for value in (2.0**53, None, float("nan"), float("inf"), ["a"], True):
        with pytest.raises(InputError):
            as_id(value)


def test_sessions_stand_in_for_missing_users(log, add):
    tables = log(
        user=["17", None, "Anonymous", "", "guest", "ann", None], session_id=["s1", "s2", "s3", "17", None, "s4", "ann"]
    )
    assert tables.events["user"].to_list() == ["17", "s2", "s3", "session:17", "ann", "session:ann"]
    assert [dropped.rows.tolist() for dropped in tables.dropped] == [[5]]
    assert add(tables, [{"session_id": 17, "item": "a"}]).events["user"][0] == "session:17"


def test_a_log_of_sessions_alone(read, add):
    tables = read([{"session_id": 17, "item": "a"}])
    assert tables.events["user"][0] == add(tables, [{"session_id": 17, "item": "b"}]).events["user"][0] == "17"


@pytest.mark.parametrize("placeholder", ["0", "-1", "null", "NA"])
def test_a_doubtful_id_is_a_placeholder_only_when_huge(placeholder, log, add):
    people = [str(1 + row % 30) for row in range(300)]
    assert placeholder in log(user=people + [placeholder] * 25).events["user"]
    tables = log(user=people + [placeholder] * 200)
    assert len(tables.events) == 300
    assert any("Dropped 200 rows" in note for note in tables.notes)
    assert not len(add(tables, [{"user": placeholder, "item": "a"}]).events)
    assert len(log({"anonymous": ""}, user=people + [placeholder] * 200).events) == 500


@pytest.mark.parametrize(("separate", "users"), [("false", ["u"]), ("true", ["a/u", "b/u"]), ("b", ["b/u", "u"])])
def test_domains_with_their_own_users(separate, users, read):
    tables = read({"a": CLICK, "b": CLICK}, separate_users=separate)
    assert index(tables).users.to_list() == users
    assert sorted({user_key("u", domain, tables.options) for domain in "ab"}) == users
    assert {plain_user(user, tables.options) for user in users} == {"u"}


def test_own_users_need_a_domain():
    with pytest.raises(InputError, match="name the user's domain"):
        user_key("u", None, DataOptions(separate_users=True))


def test_domains(read, add):
    rows = [{"user": "u", "item": "a", "section": "books"}, {"user": "u", "item": "a", "section": "films"}]
    fitted = read(rows, domain_column="section")
    assert fitted.events["domain"].to_list() == ["books", "films"]
    fitted = read({"books": CLICK, "films": CLICK})
    assert add(fitted, [CLICK[0] | {"domain": "films"}, CLICK[0]], domain="books").events["domain"].to_list() == [
        "films",
        "books",
    ]
    with pytest.raises(InputError, match=r"Name the domain.*books, films"):
        add(fitted, CLICK)
    with pytest.raises(InputError, match="Did you mean 'films'"):
        add(fitted, [CLICK[0] | {"domain": "film"}], domain="books")
    with pytest.raises(InputError, match="'books' has only interactions, and 'book' only items"):
        read({"books": CLICK}, {"book": [{"item": "a", "title": "x"}]})


def test_item_ids_that_never_match_show_both_sides(read):
    with pytest.raises(InputError, match=r"interactions have 'a'.*table has 'SKU-a'"):
        read(CLICK, [{"item": "SKU-a", "title": "x"}])
    tables = read([*CLICK, {"user": "u", "item": "b"}], [{"item": "a", "title": "x"}])
    assert index(tables).items.select("item", "_text").rows() == [("a", "x"), ("b", "")]
    assert any("1 items that the item table lacks" in note for note in tables.notes)


def test_event_types_are_found_by_their_values(log, add):
    tables = log(page=["home", "share", "search"], reaction=["Like", "dislike", "wow"])
    assert tables.events["weight"].to_list() == [2, 0, 1]
    assert add(tables, [{"user": "u", "item": "a", "reaction": "dislike"}]).events["weight"].to_list() == [0]
    assert log({"type_column": ""}, reaction=["dislike"]).events["weight"].to_list() == [1]


def test_columns_that_may_hold_times_or_feedback_are_not_ignored_silently(log):
    assert log(when=["2024-01-05"], score=[1]).notes == (
        "the interactions: 'when', 'score' not used (see the options time_column, type_column, rating_column).",
    )
    tables = log(**{"Timestamp (UTC)": ["1970-01-02"] * 2, "review_score": [5, 1], "page": ["a", "b"]})
    assert tables.events.select("time", "weight").rows() == [(86400 * 10**9, 1), (86400 * 10**9, 0)]
    assert len(tables.notes) == 1  # the rating rule


def test_pandas_own_column_types(read):
    odd = {"band": pd.interval_range(0, 1), "z": [1j], "weight": pd.arrays.SparseArray([2])}
    frame = pd.DataFrame({"user": "u", "item": "a", "time": pd.period_range("1970-01-02", periods=1)} | odd)
    tables = read(frame, pd.Series({"a": "Mond"}, name="Titel").rename_axis("item"))
    assert tables.events.select("time", "weight").rows() == [(86400 * 10**9, 2)]
    assert tables.items["_text"].to_list() == ["Mond"]


def test_a_batch_may_mix_the_names_of_a_field(read, add):
    fitted = read([{"user": "u", "item": "a", "event": "view", "time": 1_700_000_000}], [{"item": "a", "price": 9}])
    rows = [
        {"user": "u", "item": "a", "event": "like", "time": 1_700_000_001},
        {"user_id": 17.0, "sku": "b", "type": "dislike", "timestamp": "2024-01-01T00:00:00Z"},
        {"User": "v", "item": {"id": 3}, "action": "cart", "date": "2024-01-02", "quantity": 2},
    ]
    alone = pl.concat(add(fitted, [row]).events for row in rows)
    assert alone["weight"].to_list() == [2, 0, 6]
    assert add(fitted, rows).events.rows() == read(rows).events.rows() == alone.rows()
    items = add(fitted, items=[{"item": "a", "Price": 1}, {"sku": "b", "price": "2.5"}]).items
    assert items.drop("domain").to_dicts() == [{"item": "a", "price": 1}, {"item": "b", "price": 2.5}]


def test_columns_that_mean_different_things_stay_apart(read):
    assert read([{"user": "u", "item_id": "a"}, {"user": "u", "url": "/"}]).events["item"].to_list() == ["a"]
    with pytest.raises(InputError, match="could each be the item column"):
        read([{"user": "u", "product_id": 1}, {"user": "u", "article_id": 1}])


def test_words_among_ids_that_pandas_wrote_as_floats(read, write):
    tables = read(write("user,item\n17.0,a\nguest,a\nNaN,a\n17,a\nv1.0,a\n"))
    assert tables.events["user"].to_list() == ["17", "17", "v1.0"]


def test_what_names_no_item(read, add):
    tables = read([*CLICK, {"user": "u", "item": "(not set)"}, {"user": "u", "item": {}}])
    assert tables.events["item"].to_list() == ["a"]
    with pytest.raises(InputError, match="names no item"):
        add(tables, [{"user": "u", "item": {}}])
