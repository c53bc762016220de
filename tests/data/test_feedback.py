"""Ratings, types, weights and seen, and how repeated rows merge."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thawrec.data.dataset import index
from thawrec.data.feedback import rate
from thawrec.data.options import DataOptions
from thawrec.data.reading import read_tables
from thawrec.data.tables import FOREVER, NEVER, SECOND
from thawrec.errors import InputError

T, DAY = 1_700_000_000, 86400


@pytest.mark.parametrize(
    ("ratings", "liked"),
    [
        ([1, 2, 3, 4, 5, None], [0, 0, 1, 1, 1, 1]),
        ([1, 5, 6, 10], [0, 0, 1, 1]),
        ([0, 1], [0, 1]),
        ([1, 1], [1, 1]),
        ([-1, 0, 1], [0, 0, 1]),
        ([True, False], [1, 0]),
        (["yes", "no"], [1, 0]),
        (["4,5", "1,5", "n/a"], [1, 0, 1]),
        ([1, 5000], [1, 1]),
        ([0, 0, 0, 2, 8, 10], [1, 1, 1, 0, 1, 1]),
        ([0, 1, 2, 5], [0, 0, 0, 1]),
        ([0, 0, 5], [0, 0, 1]),
        ([0, 0, 70, 100], [0, 0, 1, 1]),
        ([-1, 1, 9], [0, 0, 1]),
        ([1, 4] * 100 + [55], [0, 1] * 100 + [1]),
    ],
)
def test_the_rating_rule_follows_the_scale_and_is_told(ratings, liked, log):
    tables = log(rating=ratings)
    assert tables.events["weight"].to_list() == liked
    assert tables.events["seen_until"].to_list() == [FOREVER] * len(liked)
    assert any("a like is a rating" in note for note in tables.notes)


def test_later_ratings_keep_the_scale_of_the_fit(log, add):
    for fitted, low in ((log(rating=[2, 10]), 5), (log(user=["u"]), 1), (log({"min_rating": "4"}, rating=[4]), 3)):
        assert add(fitted, [{"user": "u", "item": "a", "rating": low}]).events["weight"][0] == 0
        assert rate(None, low, None, None, fitted.options) == (0, False, FOREVER)
    with pytest.raises(InputError, match=r"No interaction counts as a like.*min_rating"):
        log(rating=[1, 2])


def test_a_zero_that_meant_no_rating_in_the_fit_does_so_later(log, add):
    for ratings, weight in (([0, 0, 1, 5], 1), ([0, 1, 2, 5], 0)):
        fitted = log(rating=ratings)
        assert add(fitted, [{"user": "u", "item": "a", "rating": 0}]).events["weight"][0] == weight
        assert rate(None, 0, None, None, fitted.options)[0] == weight


def test_ids_lose_the_wrapper_that_guards_them_from_excel(tmp_path):
    (tmp_path / "log.csv").write_text('user,item\nu,"=""0312"""\nu,="0313"\nu,a=b\n')
    assert read_tables(tmp_path / "log.csv", None, DataOptions()).events["item"].to_list() == ["0312", "0313", "a=b"]


def test_types_weights_goal_and_seen_act_alike_in_tables_and_requests(log):
    options = {"weights": {"Cart": "4"}, "goal": "purchase", "dislikes": "meh", "seen": {"view": "1d", "cart": "never"}}
    types = ["view", "cart", "Purchase", "dislike", "meh", "impression", "odd", None]
    tables = log(options, event=types, quantity=[1, 1, 2, 1, 1, 1, None, 1], time=[T] * 8)
    expected = [(1, False, (T + DAY) * SECOND), (4, False, NEVER), (10, True, FOREVER), (0, False, FOREVER)]
    expected += [(0, False, FOREVER), (0, False, NEVER), (1, False, FOREVER), (1, True, FOREVER)]
    assert tables.events.select("weight", "goal", "seen_until").rows() == expected
    assert [rate(type, None, 1 + (type == "Purchase"), T * SECOND, tables.options) for type in types] == expected


@pytest.mark.parametrize(
    ("types", "weight"),
    [
        (["Returned"] * 9 + ["On loan"], 1),
        (["Returned"] * 3, 1),
        (["checkout"] * 4 + ["return"] * 3, 1),
        (["borrow"], 1),
        (["checkout"] * 4 + ["return"], 0),
        (["purchase", "return", "checkout"], 0),
        (["Delivered", "Returned"], 0),
        (["view"], 0),
    ],
)
def test_a_return_is_a_dislike_in_a_shop_but_not_of_a_loan(types, weight, log, add):
    fitted = log(action=types)
    assert all(fitted.events["weight"][row] == weight for row, type in enumerate(types) if "eturn" in type)
    assert add(fitted, [{"user": "u", "item": "a", "action": "return"}]).events["weight"][0] == weight
    assert rate("Returned", None, None, None, fitted.options)[0] == weight
    assert not any("No event has" in note for note in fitted.notes)


def test_returns_follow_the_options_and_ask_where_domains_differ(log, read):
    assert log({"dislikes": "return"}, action=["loan", "return"]).events["weight"].to_list() == [1, 0]
    logs = {
        domain: pl.DataFrame({"user": "u", "item": "a", "action": [first, "return"]})
        for domain, first in (("library", "loan"), ("shop", "purchase"))
    }
    with pytest.raises(InputError, match=r"ends a loan in the library.*dislike in the shop"):
        read(logs)


@pytest.mark.parametrize(
    ("columns", "weights"),
    [
        ({"event": ["view", "cart", "purchase", "purchase", None], "quantity": [0, 0, 2, 0, 0]}, [1, 3, 10, 0, 0]),
        ({"event": ["impression", "impression", "like"], "clicked": [0, 1, 0]}, [0, 1, 2]),
        ({"event": ["impression", "impression", "view"], "clicks": [None, 3, 0]}, [0, 3, 0]),
        ({"event": ["impression", "view", "like"], "weight": [1, 0, 1]}, [0, 0, 2]),
        ({"click": [0, 1]}, [0, 1]),
        ({"quantity": [2, 1], "weight": [1200, 0]}, [2, 1]),
        ({"promo": ["SALE", None]}, [1, 1]),
    ],
)
def test_types_with_a_weight_column(columns, weights, log, add):
    fitted = log(**columns)
    assert fitted.events["weight"].to_list() == weights
    rows = pl.DataFrame({"user": "u", "item": "a"} | columns).to_dicts()
    assert [add(fitted, [row]).events["weight"][0] for row in rows] == weights


def test_a_clicked_impression_is_a_click(log):
    events = log({"goal": "click"}, event=["impression"] * 2, clicked=[False, True]).events
    assert events.select("goal", "seen_until").rows() == [(False, NEVER), (True, FOREVER)]


def test_a_cooldown_without_a_time_counts_from_zero(log, add):
    later = add(log({"seen": "1d"}, time=[T]), [{"user": "u", "item": "a"}])
    assert later.events.select("time", "seen_until").rows() == [(None, DAY * SECOND)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goal": "buy"}, "Valid: view"),
        ({"seen": {"view": "1d"}}, "needs interactions with calendar times"),
        ({"seen": {"view": "soon"}}, "Option seen"),
        ({"seen": {"dislike": "never"}}, "is a dislike"),
        ({"weights": {"view": "-1"}}, "Option weights"),
        ({"weights": {"view": "nan"}}, "Option weights"),
    ],
)
def test_bad_options(options, message, log):
    with pytest.raises(InputError, match=message):
        log(options, event=["view"])


@pytest.mark.parametrize("bad", ["nan", "inf", "-1", "1e300", "many"])
def test_bad_weights_name_their_row(bad, log, read, write):
    with pytest.raises(InputError, match=f"table.csv, row 4: '{bad}' in column 'Count' is not a weight"):
        read(write(f"user,item,Count\nu,a,1\n\nu,b,{bad}\n"))
    with pytest.raises(InputError):
        rate(None, None, bad, None, DataOptions())
    if bad != "many":
        with pytest.raises(InputError, match="row 2"):
            log(weight=[1.0, float(bad)])


EVENTS = st.tuples(
    st.sampled_from(["u", "v", "é"]),
    st.sampled_from(["books", "films"]),
    st.sampled_from(["a", "b", "10"]),
    st.sampled_from([T * SECOND + step for step in (0, SECOND, 2 * SECOND, 1, 10**18)]),
    st.sampled_from(["view", "purchase", "dislike", "impression", "skip"]),
)


@settings(max_examples=150)
@given(st.lists(EVENTS, max_size=40))
def test_merging_matches_a_plain_loop(rows):
    rows = [("u", "books", "a", T * SECOND, "purchase"), *rows]
    frame = pl.DataFrame(rows, ["user", "domain", "item", "time", "event"], orient="row")
    dataset = index(read_tables(frame, None, DataOptions(domain_column="domain", goal="purchase")))

    pairs = {}
    for user, domain, item, time, event in sorted(rows, key=lambda row: (row[3], row[1])):
        weight, count, _, goal, seen = pairs.pop((user, domain, item), (0, 0, 0, False, False))
        weight += {"view": 1, "purchase": 5}.get(event, 0)
        kept = event != "dislike"
        goal = kept and (goal or event == "purchase")
        pairs[user, domain, item] = (weight * kept, count + 1, time, goal, seen or event != "impression")
    expected = sorted((key + value for key, value in pairs.items()), key=lambda row: row[0])

    events = dataset.events
    names = dataset.items.select("domain", "item")[events.item]
    columns = [events.weight, events.count, events.time, events.goal, events.seen_until > NEVER]
    assert list(zip(dataset.users.gather(events.user), *names, *columns, strict=True)) == expected


def test_without_times_file_order_decides(log):
    tables = log(user=["u"] * 4, item=["b", "a", "b", "a"], rating=[5, 1, 1, 5])
    dataset = index(tables)
    assert not dataset.ordered
    assert (dataset.events.item.tolist(), dataset.events.weight.tolist()) == ([1, 0], [0, 1])
