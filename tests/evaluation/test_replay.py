import numpy as np
import polars as pl
import pytest
from evaluation.generated import HOUR, QUICK, START, news
from sklearn.metrics import ndcg_score

import thawrec


@pytest.mark.parametrize("dated", [True, False])
def test_a_replay_equals_a_loop_that_predicts_each_event_and_then_adds_it(dated):
    events, items = news(sessions=120, articles=150, hours=100)
    events = events.sort("time")
    cut = events["time"][len(events) * 4 // 5]
    firsts = events.group_by("item").agg(opens=pl.min("time") + 1)
    items = items.with_columns(opens="published") if dated else items.drop("published").join(firsts, on="item")
    past = events.filter(pl.col("time") < cut)
    waiting = items.join(past, on="item", how="anti")
    models = {
        name: thawrec.fit(past, items.join(past, on="item", how="semi"), model=name, text="title", **QUICK)
        for name in ("content", "popular")
    }
    rows = []
    for (time,), moment in events.filter(pl.col("time") >= cut).group_by("time", maintain_order=True):
        arrived, waiting = waiting.filter(pl.col("opens") <= time), waiting.filter(pl.col("opens") > time)
        live = items.filter(pl.col("opens").is_between(time - 30 * HOUR + (not dated), time))["item"]
        for name, model in models.items():
            if len(arrived):
                model.add_items(arrived)
            for user, item, _ in moment.filter(pl.col("item").is_in(live.implode())).iter_rows():
                seen = events.filter(pl.col("time") < time, user=user)["item"]
                unseen = live.filter(~live.is_in(seen.implode()))
                scores = model.score_matrix([user], unseen.to_list(), "default")
                rows.append((name, user, ndcg_score([unseen == item], scores, k=10)))
            model.add_interactions(moment)
    expected = pl.DataFrame(rows, ["model", "user", "ndcg"], orient="row").group_by("model", "user").mean()
    result = thawrec.evaluate(events, items, split="replay", models="content", max_age="30h", text="title", **QUICK)
    assert result.sizes["held_out_likes"] == len(rows) / 2
    for name in models:
        assert result.score(name) == pytest.approx(expected.filter(model=name)["ndcg"].mean(), abs=1e-6)


class Newest(thawrec.Scorer):
    def score(self, queries, items):
        return (self.items.activity.born[items] // 10**9 - START).astype(np.float32)


@pytest.mark.parametrize("steps", [1000, 40])
def test_a_request_sees_the_items_of_its_own_time_whatever_is_held_out(steps):
    clicks = np.arange(1500)  # an article comes out before every other click, and each click is on the third newest
    events = pl.DataFrame({"user": clicks, "item": clicks // 2, "time": START + clicks * 60 + 241})
    items = pl.DataFrame({"item": np.arange(760), "published": START + np.arange(760) * 120})
    options = {"split": "replay", "test_share": 0.4, "replay_steps": steps, "max_age": "20m", "auc_pairs": 0}
    result = thawrec.evaluate(events, items, models=Newest, **options, **QUICK)
    assert result.sizes["held_out_likes"] == min(600, steps)
    assert result.score(metric="mrr@10") == pytest.approx(1 / 3)


def test_a_cooldown_ends_by_the_time_of_the_request():
    events = pl.DataFrame({"user": "u", "item": "x", "time": START + np.arange(20) * 2 * HOUR})
    for split in ("replay", "timeline"):
        assert thawrec.evaluate(events, split=split, models="popular", seen="1h", auc_pairs=0, **QUICK).score() == 1


def test_on_a_generated_news_stream_thaw_beats_recent_popularity_and_content():
    result = thawrec.evaluate(*news(3500), split="replay", max_age="48h", replay_steps=600, auc_pairs=0, **QUICK)
    assert result.models["popular"].differences["ndcg@10"].low > 0
    assert result.models["content"].differences["ndcg@10"].low > 0
    assert any("moments are measured" in note for note in result.notes)
    assert np.isclose(result.first.list_figures["new_share@10"], 1, atol=0.25)


@pytest.mark.parametrize("sessions", [3000, 400])  # the second is too few to train a ranker
def test_on_a_quiet_site_with_many_articles_lists_hold_the_likely_clicks(sessions):
    events, items = news(sessions, articles=3000, hours=48, half_life=2)
    rec, latest, random = thawrec.fit(events, items, **QUICK), events["time"].max(), np.random.default_rng(0)
    topics, appeal = random.integers(8, size=3000), random.lognormal(0, 1, 3000)  # as `news` draws them
    pull, shares = appeal * 2 ** ((items["published"].to_numpy() - latest) / (2 * HOUR)), []
    for read in range(2900, 3000):
        chances = pull * np.where(topics == topics[read], 12, 1)
        listed = [int(item[1:]) for item in rec.recommend(history=[f"a{read}"]).items]
        shares.append(chances[listed].sum() / np.sort(chances)[-10:].sum())
    assert np.mean(shares) > 0.35  # of what the best ten would get


def test_being_published_or_listed_counts_as_likes_that_fade():
    rec = thawrec.fit(*news(), model="popular")
    now, (half_life, head_start) = rec.state.now() // 10**9, rec.state.items.activity.pace
    dates = {"fresh": now, "older": now - 2 * half_life // 10**9, "announced": now + 900 * HOUR, "undated": None}
    rec.add_items([{"item": item, "published": date} for item, date in dates.items()])
    rec.add_interactions([{"user": "u", "item": "stray"}])
    found = {row.item: row.score for row in rec.rank(items=[*dates, "stray"])}
    expected = {"fresh": head_start, "older": head_start / 4, "announced": 0, "undated": head_start, "stray": 1}
    assert head_start and found == pytest.approx(expected, abs=0.01)


def test_dates_that_tell_nothing_give_no_head_start():
    events, items = news(600)
    rec = thawrec.fit(events, items.with_columns(items["published"].shuffle(0)), model="popular")
    assert rec.state.items.activity.head_start == 0


def test_held_out_items_come_as_new_whatever_their_dates():
    result = thawrec.evaluate(*news(), split="new-items", auc_pairs=0, **QUICK)
    assert result.score("thaw") > 0.9 * result.score("content")
