import json

import numpy as np
import polars as pl
import pytest
from evaluation.generated import HOUR, QUICK, START, news, shop, split_of
from polars.testing import assert_frame_equal

import thawrec
from thawrec.data.tables import PUBLISHED, SECOND
from thawrec.fitting import fit_tables

SPLITS = ["timeline", "replay", "new-items", "new-users", "last-item", "random"]
BOOKS, BOOK_ITEMS = shop()
FILMS, FILM_ITEMS = shop("f", seed=1)
ITEMS = {"books": BOOK_ITEMS, "films": FILM_ITEMS}
PAIR = ["user", "item"]


def both(books=BOOKS, films=FILMS, items=ITEMS, **options):
    return split_of({"books": books, "films": films}, items, "books", **options)


@pytest.mark.parametrize("name", SPLITS)
def test_the_targets_split_ignores_other_domains_and_row_order(name):
    sampled = None if name == "replay" else 9
    alone = split_of({"books": BOOKS.reverse()}, {"books": BOOK_ITEMS}, "books", split=name, sampled=sampled)
    joint = both(films=FILMS.with_columns(pl.col("time") + 500 * HOUR), split=name, sampled=sampled)
    assert_frame_equal(alone.test, joint.test)
    assert_frame_equal(alone.candidates, joint.candidates)
    assert_frame_equal(alone.train.events, joint.alone().train.events, check_row_order=False)
    assert sampled is None or alone.negatives.equals(joint.negatives)
    assert joint.test.join(joint.train.events.filter(domain="books"), on=PAIR).is_empty()


@pytest.mark.parametrize("name", SPLITS)
def test_changing_what_is_held_out_leaves_the_model_as_it_was(name):
    def fitted(books, films, items):
        split = both(books, films, items, split=name, data={"review_column": "review", "text": "title"})
        return split, fit_tables(split.train, **QUICK, ranker_steps=5)

    logs = [log.with_columns(review=pl.lit("fine"), weight=1) for log in (BOOKS, FILMS)]
    items = {d: pl.concat([table, table.with_columns(pl.col("item") + "x")]) for d, table in ITEMS.items()}
    split, model = fitted(*logs, items)
    kept = pl.struct(PAIR).is_in(split.train.events.select(pl.struct(PAIR)).to_series().implode())
    spoiled = {"review": pl.when(kept).then("review").otherwise(pl.lit("leak")), "weight": 50 - 49 * kept}
    if name not in ("new-items", "random"):  # those two draw from the items and the pairs
        spoiled["item"] = pl.when(kept).then("item").otherwise(pl.col("item") + "x")
    fit_items = split.train.items["item"].implode()
    retitled = pl.when(pl.col("item").is_in(fit_items)).then("title").otherwise(pl.lit("leak leak"))
    other_split, other = fitted(
        *(log.with_columns(**spoiled) for log in logs), {d: table.with_columns(retitled) for d, table in items.items()}
    )
    assert_frame_equal(split.train.events, other_split.train.events)
    assert_frame_equal(split.train.items, other_split.train.items)
    assert "leak" not in other_split.train.events["review"]
    assert model.recommend_many(domain="books") == other.recommend_many(domain="books")


@pytest.mark.parametrize("name", ["timeline", "last-item", "new-users"])
def test_no_event_of_a_user_in_any_domain_follows_their_held_out_ones(name):
    split = both(split=name)
    ends = BOOKS.join(split.test, on=PAIR).group_by("user").agg(end=pl.min("time") * SECOND)
    earlier = split.train.events.join(ends, on="user")
    assert len(earlier.filter(domain="films")) and (earlier["time"] < earlier["end"]).all()


def test_the_default_follows_the_kind_of_time():
    positions = BOOKS.with_columns(pl.col("time").rank("ordinal").over("user"))
    baskets = positions.with_columns(pl.col("time") // 3)
    days = BOOKS.with_columns((pl.col("time") - START) // (24 * HOUR))
    logs = [BOOKS, days, positions, baskets, BOOKS.drop("time")]
    assert [split_of(log).name for log in logs] == ["timeline", "timeline", "last-item", "last-item", "random"]
    with pytest.raises(thawrec.InputError, match="positions"):
        split_of(positions, split="timeline")


def test_a_cut_can_be_given_and_later_publication_dates_are_withheld():
    events, items = news(sessions=200)
    cut = START + 100 * HOUR
    edited = items.with_columns(pl.col("published") + 50 * HOUR)
    split = split_of(events, edited, cut="2020-09-17T16:26:40Z")
    assert len(split.train.events) == (events["time"] < cut).sum()
    assert max(part.items[PUBLISHED].max() for part in (split.train, split.later)) < cut * SECOND


def test_only_goals_that_could_be_listed_are_held_out_likes():
    rows = [("a", "x", "view", 1), ("a", "y", "purchase", 2), ("b", "x", "purchase", 3), ("b", "z", "view", 4)]
    rows += [("a", "x", "purchase", 11), ("a", "y", "purchase", 12), ("b", "y", "view", 13), ("c", "w", "purchase", 14)]
    log = pl.DataFrame(rows, ["user", "item", "event", "time"], orient="row").with_columns(pl.col("time") + START)
    split = split_of(
        log, log.select("item").unique(), data={"goal": "purchase", "seen": {"view": "never"}}, cut=START + 10
    )
    assert split.test.select(PAIR).rows() == [("a", "x"), ("c", "w")]
    assert split.notes == ("1 held-out likes don't count: the item had been seen already.",)


def test_repeats_of_a_pair_stay_on_one_side():
    doubled = pl.concat([BOOKS, BOOKS.with_columns(pl.col("time") - 1)])
    for name in ("random", "last-item"):
        assert split_of(doubled, split=name).test.select(PAIR).equals(split_of(BOOKS, split=name).test.select(PAIR))


def test_likes_that_share_a_users_last_time_are_held_out_together():
    log = pl.DataFrame({"user": list("aaabb"), "item": list("xyzyz"), "time": START + np.array([0, 1, 1, 1, 1])})
    for rows in (log, log.reverse()):
        split = split_of(rows, split="last-item")
        assert split.test.select(PAIR).rows() == [("a", "y"), ("a", "z")] and len(split.train.events) == 3
    with pytest.raises(thawrec.InputError, match="none has a last item"):
        split_of(log.with_columns(time=START + (pl.col("user") == "a")), split="last-item")


@pytest.mark.parametrize("name", SPLITS)
def test_a_like_that_a_later_dislike_undoes_is_no_hit(name):
    bought = BOOKS.with_columns(event=pl.lit("purchase"))
    odd = bought.filter(pl.col("time") % 2 == 1)
    log = pl.concat([bought, odd.with_columns(pl.col("time") + 1, event=pl.lit("refund"))])
    split = split_of(log, BOOK_ITEMS, split=name)
    assert split.test.join(odd, on=PAIR).is_empty() and any("returned later" in note for note in split.notes)


def test_a_like_after_a_dislike_counts():
    rows = [("a", "x", "like", 0), ("b", "x", "dislike", 11), ("b", "x", "like", 12)]
    log = pl.DataFrame(rows, ["user", "item", "event", "time"], orient="row").with_columns(pl.col("time") + START)
    assert split_of(log, cut=START + 10).test.select(PAIR).rows() == [("b", "x")]


@pytest.mark.parametrize("name", ["timeline", "random", "last-item"])
def test_held_out_events_add_no_candidates(name):
    events, items = shop(items=1500)
    split = split_of(events, split=name)
    assert set(split.candidates["item"]) == set(split.train.events["item"])
    assert any("neither the item table" in note for note in split.notes)
    tables = items, items.join(events, on="item", how="semi")
    assert ["flatters" in "".join(split_of(events, table, split=name).notes) for table in tables] == [False, True]
    assert "flatters" not in "".join(split_of(events, items, split="replay").notes)


def test_held_out_items_are_too_new_for_max_age():
    options = {"models": "content", "split": "new-items"} | QUICK
    aged, plain = (thawrec.evaluate(*news(300), **options | more) for more in ({"max_age": "9h"}, {}))
    assert aged.sizes == plain.sizes and aged.score() == plain.score()


def test_new_users_can_show_their_first_events_after_the_fit():
    split = split_of(BOOKS, split="new-users", known_events=3)
    firsts = BOOKS.join(split.test, on="user", how="semi").sort("time").group_by("user").head(3)
    assert_frame_equal(split.later.events.select(PAIR), firsts.select(PAIR), check_row_order=False)
    assert split.test["user"].n_unique() == 30 and split.train.events.join(split.test, on="user").is_empty()


def test_negatives_are_distinct_items_that_the_user_never_touched():
    negatives = split_of(BOOKS, BOOK_ITEMS, split="last-item", sampled=99).negatives
    assert negatives.join(BOOKS, on=PAIR).is_empty() and negatives.n_unique() == 99 * 150
    assert np.ptp(negatives["item"].unique_counts().to_numpy()) < 50


def test_an_exported_split_gives_the_same_figures_as_a_test_file(tmp_path):
    options = QUICK | {"models": "content", "text": "title"}
    first = thawrec.evaluate(BOOKS, BOOK_ITEMS, export=tmp_path, **options)
    items = [
        pl.read_parquet(tmp_path / name, columns=["item", "title"]) for name in ("items.parquet", "later_items.parquet")
    ]
    again = thawrec.evaluate(tmp_path / "train.parquet", items, test=tmp_path / "test.parquet", **options)
    assert again.first.metrics == first.first.metrics
    assert json.loads((tmp_path / "split.json").read_text())["split"] == "timeline"


def test_an_export_keeps_impressions_and_dislikes_apart_from_what_was_seen(tmp_path):
    shown = BOOKS.with_columns(pl.col("time") - 200 * HOUR, event=pl.lit("impression"))
    returned = BOOKS[::5].with_columns(pl.col("time") + 1, event=pl.lit("refund"))
    log = pl.concat([BOOKS.with_columns(event=pl.lit("purchase")), shown, returned])
    options = QUICK | {"models": "content", "text": "title"}
    first = thawrec.evaluate(log, BOOK_ITEMS, export=tmp_path, **options)
    train, test = (pl.read_parquet(tmp_path / f"{name}.parquet") for name in ("train", "test"))
    assert len(test.join(train, on=PAIR)) and test.join(train.filter("seen"), on=PAIR).is_empty()
    assert train.filter(pl.col("weight") > 0)["seen"].all()
    assert thawrec.evaluate(train, BOOK_ITEMS, test=test, **options).first.metrics == first.first.metrics


@pytest.mark.parametrize(
    ("folder", "message"), [("items.parquet", "is a file"), ("items.parquet/in", "Can't write"), ("", "overwrite")]
)
def test_an_export_spares_the_users_files(tmp_path, folder, message):
    BOOK_ITEMS.write_parquet(tmp_path / "items.parquet")
    with pytest.raises(thawrec.InputError, match=message):
        thawrec.evaluate(BOOKS, export=tmp_path / folder, models="popular", **QUICK)
    assert_frame_equal(pl.read_parquet(tmp_path / "items.parquet"), BOOK_ITEMS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "timelin"}, "Did you mean 'timeline'"),
        ({"split": "random", "cut": 5}, "`cut` is for"),
        ({"known_events": 2}, "is for the split new-users"),
        ({"split": "replay", "sampled": 5}, "can't be combined"),
        ({"cut": "1999-01-01"}, "no likes in 'default' to fit on"),
        ({"cut": "2099-01-01"}, "no likes in 'default' to test on"),
        ({"sampled": 500}, "Can't sample 500"),
        ({"split": "last-item", "test_share": 0.2}, "no effect here, since the split last-item"),
        ({"cut": "2020-10-01", "test_share": 0.5}, "no effect here, since `cut`"),
        ({"test_share": 1}, "test_share"),
        ({"metric": "ncdg@10"}, "Valid: ndcg@10"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(options, message):
    with pytest.raises(thawrec.InputError, match=message):
        split_of(BOOKS, BOOK_ITEMS, **options)
