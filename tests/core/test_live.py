"""Updates, events and time."""

import threading
import time
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from core import shop
from core.shop import HOUR, START

import thawrec
from thawrec.data.loops import fold


def test_an_update_keeps_other_columns_and_encodes_only_new_text():
    encoder = shop.Hashing("for updates")
    rec = shop.fit(encoder=encoder)
    before, scores = rec.item_table(["b1", "b2"]), rec.rank("u1", ["b1", "b2"]).scores
    encoder.asked.clear()
    rec.add_items([{"item": "b1", "in_stock": "no"}, {"item": "b2", "price": 1, "colour": "red"}], domain="books")
    assert not encoder.asked and rec.rank("u1", ["b1", "b2"]).scores == scores
    after = before.with_columns(
        in_stock=pl.Series([False, True]), price=pl.Series([1.5, 1]), colour=pl.Series([None, "red"])
    )
    assert rec.item_table(["b1", "b2"]).rows() == after.rows()
    assert rec.recommend(where={"colour": "red"}).items == ["b2"]
    rec.add_items({"item": "b1", "title": "tulip hedge fern"}, domain="books")
    assert encoder.asked == ["tulip hedge fern"]
    assert {shop.topic(item) for item in rec.similar("b1").items} == {3}


def test_many_updates_keep_the_latest_values():
    rec = shop.fit(shop.tables()[0]["books"].head(5), None, "popular")
    ids = rec.item_table()["item"].to_list()
    for step in range(80):
        rec.add_items([{"item": ids[step % 5], "stock": step}])
    assert rec.item_table()["stock"].to_list() == [75, 76, 77, 78, 79]


def test_own_vectors_outlast_an_update_without_them():
    catalogue = pl.DataFrame({"item": list("abc"), "title": list("xyz"), "v": [[1.0, 0], [1.0, 0.1], [0.0, 1]]})
    rec = shop.fit(pl.DataFrame({"user": ["u"], "item": ["a"]}), catalogue, vector_column="v")
    rec.add_items([{"item": "b", "title": "renamed"}, {"item": "d", "v": [0.1, 1.0]}])
    assert rec.similar("a", k=1).items == ["b"] and rec.similar("c", k=1).items == ["d"]
    with pytest.raises(thawrec.InputError, match="2 numbers"):
        rec.add_items([{"item": "e", "v": [1.0, 2, 3]}])
    assert len(rec.item_table()) == 4


def test_added_events_count_as_they_would_in_a_fit():
    log = shop.tables()[0]["books"].drop("time")
    log = pl.concat([log, log.head(200)]).with_columns(type=pl.Series(["view", "buy", "view", "dislike"] * 320))
    whole, grown = shop.fit(log, None, "popular"), shop.fit(log.head(300), None, "popular")
    for part in log.slice(300).iter_slices(170):
        grown.add_interactions(part)
    assert all(whole.history(user).equals(grown.history(user)) for user in whole.users)
    ids = whole.item_table()["item"].to_list()
    assert grown.score_matrix(["anyone"], ids) == pytest.approx(whole.score_matrix(["anyone"], ids), abs=1e-4)


def test_removed_items_come_back_only_when_listed():
    rec = shop.fit()
    rec.remove_items(["b0"])
    rec.add_interactions([{"user": "x", "item": "b0"}], domain="books")
    assert not rec.recommend(allow=["b0"]) and "b0" not in rec.item_table()["item"]
    rec.add_items([{"item": "b0", "in_stock": True, "price": 3}])
    assert not rec.recommend(allow=["b0"])
    rec.hide_items(["b4"])
    rec.add_items(shop.items("b", [0, 4]).drop("price"), domain="books")
    assert rec.recommend(allow=["b0", "b4"], where={"price": 3}).items == ["b0"]
    assert not rec.recommend(allow=["b4"])


def test_a_hide_follows_a_renamed_domain_and_can_be_lifted_without_its_item(tmp_path):
    log, catalogue = (part["books"] for part in shop.tables())
    shop.fit(log, catalogue).save(tmp_path)
    rec = thawrec.load(tmp_path, live=True)
    rec.hide_items(["b1", "b259"])
    shop.fit({"books": log}, {"books": catalogue}).save(tmp_path)
    assert thawrec.load(tmp_path).recommend(allow=["b1", "b2", "b259"]).items == ["b2"]
    shop.fit({"books": log}, {"books": catalogue.head(250)}).save(tmp_path)
    rec.unhide_items(["b259", "b1"])
    rec.add_items(catalogue.tail(1))
    assert len(rec.recommend(allow=["b1", "b259"])) == 2
    with pytest.raises(thawrec.InputError, match="Unknown item 'b258'"):
        rec.unhide_items(["b258"])


@pytest.mark.parametrize("checkpointed", [False, True])
def test_events_that_came_before_a_variants_row_count_for_its_product(checkpointed, tmp_path):
    catalogue = shop.items("b", range(240)).with_columns(parent=pl.format("p{}", pl.int_range(240) // 2))
    late = catalogue.head(4).with_columns(item=pl.Series(["b0z", "b1z", "b2z", "b3z"]))
    events = [{"user": user, "item": item, "time": START} for user in ("u0", "z") for item in ("b0z", "b1z", "b3z")]
    log = shop.tables()[0]["books"]
    rec = shop.fit(log, catalogue, "popular", group="parent")
    rec.add_interactions(events)
    if checkpointed:
        rec.save(tmp_path)
        rec = thawrec.load(tmp_path)
    rec.add_items(late)
    assert not rec.recommend("z", allow=["b0", "b0z", "b2", "b3z"])
    expected = shop.fit(log, pl.concat([catalogue, late]), "popular", group="parent")
    expected.add_interactions(events)
    assert all(rec.history(user).sort("item").equals(expected.history(user).sort("item")) for user in ("u0", "z"))
    assert rec.rank(items=["b0", "b2"]).scores == pytest.approx(expected.rank(items=["b0", "b2"]).scores)


def news(start=START, **options):
    """Article n comes out at hour n and is read for three hours; the first was the hit."""
    rows = [(f"r{n}-{i}", f"n{n}", start + (n + i % 3) * HOUR) for n in range(98) for i in range(60 if n == 0 else 12)]
    log = pl.DataFrame(rows, ["user", "item", "time"], orient="row")
    return shop.fit(log, None, **({"model": "popular"} | options))


def test_strangers_get_what_is_popular_now():
    assert int(news().recommend(k=1).items[0][1:]) >= 95


def test_max_age_counts_from_the_latest_event_of_an_old_log(tmp_path):
    news(max_age=timedelta(hours=5)).save(tmp_path)
    rec = thawrec.load(tmp_path)
    assert sorted(rec.recommend().items) == ["n94", "n95", "n96", "n97"]
    assert sorted(rec.recommend(max_age="3h").items) == ["n96", "n97"]
    assert len(rec.recommend(max_age="none", k=1000)) == 98
    assert rec.recommend(now=START + 102 * HOUR).items == ["n97"]
    rec.add_items([{"item": "today"}])
    rec.add_interactions([{"user": "x", "item": "n0", "time": START + 103 * HOUR}])
    assert rec.recommend().items == ["today"]


def test_reading_an_old_item_again_does_not_make_it_young():
    log = pl.DataFrame({"user": list("aab"), "item": list("xxy"), "time": [START, *[START + 500 * HOUR] * 2]})
    assert shop.fit(log, None, "popular", max_age="48h").recommend().items == ["y"]


@pytest.mark.parametrize("renamed", ["books", "novels"])
def test_a_refit_keeps_the_ages_of_items_without_a_date(tmp_path, renamed):
    def fitted(hours, count, domain="books"):
        log = pl.DataFrame({"user": "u", "item": ["b0", "b1"], "time": [START + hours * HOUR] * 2})
        return shop.fit({domain: log}, {domain: shop.items("b", range(count))}, max_age="48h")

    fitted(0, 3).save(tmp_path)
    rec = thawrec.load(tmp_path, live=True)
    rec.add_interactions([{"user": "u", "item": "b0", "time": START + 30 * HOUR}])
    rec.add_items(shop.items("b", [3]))
    for hours, young in ((60, ["b3", "b4"]), (90, ["b4"])):
        fitted(hours, 5, renamed).save(tmp_path)
        assert sorted(thawrec.load(tmp_path).recommend().items) == young


def test_max_age_follows_the_computers_clock_in_a_running_system():
    rec = news(int(time.time()) - 110 * HOUR - 1800, model="thaw", preset="fast", max_age="15h")
    assert sorted(rec.recommend().items) == ["n96", "n97"]
    rec.add_items([{"item": "today"}])
    assert rec.recommend("r5-0", max_age="1h").items == ["today"]
    assert np.isfinite(rec.recommend("r5-0").scores).all()
    rec.add_interactions([{"user": "x", "item": "n97"}])
    assert abs(rec.history("x")["time"][0].timestamp() - time.time()) < HOUR


def test_one_event_from_the_future_moves_nothing():
    rec, wrong = news(max_age="5h"), {"user": "x", "item": "n97", "time": 4_000_000_000}
    rec.add_interactions([wrong])
    assert sorted(rec.recommend().items) == ["n94", "n95", "n96", "n97"]
    log = pl.concat([shop.tables()[0]["books"], pl.DataFrame([wrong])])
    assert (
        shop.fit(log, None, "popular").info()["latest_event"]
        == shop.fit(log[:-1], None, "popular").info()["latest_event"]
    )


def test_seen_goes_by_event_type_and_cools_down():
    log = pl.DataFrame({"user": "u", "item": list("abc"), "type": ["view", "purchase", "cart"], "time": START})
    rec = shop.fit(log, None, "popular", seen={"view": "never", "purchase": "30d"})
    later = START + 31 * 24 * HOUR
    assert (rec.recommend("u").items, sorted(rec.recommend("u", now=later).items)) == (["a"], ["a", "b"])
    rec.add_interactions([{"user": "v", "item": "c", "time": later}, {"user": "w", "item": "b", "type": "purchase"}])
    assert "b" in rec.recommend("u").items and "b" not in rec.recommend("w").items
    assert "b" in rec.recommend("w", now=later + 31 * 24 * HOUR).items
    history = [{"item": "b", "type": "purchase", "time": START}, {"item": "a", "type": "purchase"}]
    assert sorted(rec.recommend(history=history).items) == ["b", "c"]


def test_events_before_the_window_only_count_as_seen():
    rec = news(window="10h")
    assert rec.rank(None, ["n0"]).scores == [0] and "n0" not in rec.recommend("r0-0", k=1000).items


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_age": "2h"}, "calendar times"),
        ({"group": "parent"}, "Unknown group column"),
        ({"target": "films"}, "Valid: default"),
        ({"epoch": 1, "model": "thaw"}, "Did you mean 'epochs'"),
        ({"model": "best"}, "Valid: thaw"),
        ({"model": len}, "subclass of thawrec.Scorer"),
        ({"encoder": 3}, "`encoder` is a name"),
    ],
)
def test_a_bad_option_says_what_is_valid(options, message):
    with pytest.raises(thawrec.InputError, match=message):
        shop.fit(pl.DataFrame({"user": ["u"], "item": ["a"]}), None, **options)


def test_a_history_extends_a_users_own_and_changes_nothing():
    rec = shop.fit(model="thaw", preset="fast")
    before, extended = rec.recommend("u0"), rec.recommend("u0", history=["b1", "b5", "b1"])
    assert rec.recommend("u0") == before != extended
    assert rec.recommend(history=rec.history("u0")).scores == before.scores


def test_reads_go_on_while_text_is_encoded():
    started, finish = threading.Event(), threading.Event()

    class Slow(shop.Hashing):
        def encode(self, texts):
            if texts == ["wait for me"]:
                started.set()
                assert finish.wait(60)
            return super().encode(texts)

    rec = shop.fit(encoder=Slow("slow"))
    writer = threading.Thread(target=rec.add_items, args=([{"item": "late", "title": "wait for me"}], "books"))
    writer.start()
    assert started.wait(60)
    rec.add_items(shop.items("n", [1]), "books")
    assert rec.recommend("u0", allow=["late", "n1"]).items == ["n1"]
    finish.set()
    writer.join()
    assert sorted(rec.recommend("u0", allow=["late", "n1"]).items) == ["late", "n1"]


def test_readers_see_whole_writes():
    rec, done, sizes = shop.fit(model="thaw", preset="fast"), threading.Event(), []

    def read():
        while not done.is_set():
            sizes.append(len(rec.recommend("u0", k=10_000, where={"price": {">": 0}})))
            done.wait(0.001)

    readers = [threading.Thread(target=read) for _ in range(3)]
    for reader in readers:
        reader.start()
    try:
        for start in range(0, 200, 10):
            rec.add_items(shop.items("n", range(start, start + 10)), "books")
    finally:
        done.set()
    for reader in readers:
        reader.join()
    assert sizes and {size % 10 for size in sizes} == {(320 - 12) % 10}


def test_added_events_use_the_loop_that_the_fit_compiled():
    rec = shop.fit()
    compiled = len(fold.signatures)
    rec.add_interactions([{"user": "u1", "item": "b1"}] * 2, domain="books")
    assert len(fold.signatures) == compiled


@pytest.mark.parametrize("saved", [False, True])
def test_the_next_variant_takes_over_from_a_lead_that_leaves(saved, tmp_path):
    parents = {"b0": "P", "b1": "P", "b2": "P", "b3": "Q"}
    catalogue = shop.items("b", range(40)).with_columns(parent=pl.col("item").replace_strict(parents, default=None))
    rec = shop.fit([{"user": "ada", "item": "b2"}, {"user": "bob", "item": "b3"}], catalogue, group="parent")
    if saved:
        rec.save(tmp_path)
        rec = thawrec.load(tmp_path)
    rec.add_items([{"item": "b0", "parent": "R"}, {"item": "b3", "parent": "R"}])
    assert rec.history("ada")["item"].to_list() == ["b1"]
    assert "b1" in rec.search(shop.TOPICS["food"], k=40).items[:10]
    rec.add_items([{"item": "b1", "title": shop.TOPICS["crime"]}, {"item": "late", "title": "fern", "parent": "Q"}])
    assert rec.search(shop.TOPICS["crime"]).items[0] == "b1"
    assert rec.history("bob")["item"].to_list() == ["late"]
