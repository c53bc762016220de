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


def test_types_weights_goal_and_seen_act_alike_in_tables_and_requests(log):
    options = {"weights": {"Cart": "4"}, "goal": "purchase", "dislikes": "meh", "seen": {"view": "1d", "cart": "never"}}
    types = ["view", "cart", "Purchase", "dislike", "meh", "impression", "odd", None]
    tables = log(options, event=types, quantity=[1, 1, 2, 1, 1, 1, None, 1], time=[T] * 8)
    expected = [(1, False, (T + DAY) * SECOND), (4, False, NEVER), (10, True, FOREVER), (0, False, FOREVER)]
    expected += [(0, False, FOREVER), (0, False, NEVER), (1, False, FOREVER), (1, True, FOREVER)]
    assert tables.events.select("weight", "goal", "seen_until").rows() == expected
    assert [rate(type, None, 1 + (type == "Purchase"), T * SECOND, tables.options) for type in types] == expected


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
