import numpy as np
import polars as pl
import pytest
from evaluation.generated import HOUR, QUICK, news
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


def test_on_a_generated_news_stream_thaw_beats_recent_popularity_and_content():
    result = thawrec.evaluate(*news(3500), split="replay", max_age="48h", replay_steps=600, auc_pairs=0, **QUICK)
    assert result.models["popular"].differences["ndcg@10"].low > 0
    assert result.models["content"].differences["ndcg@10"].low > 0
    assert any("moments are measured" in note for note in result.notes)
    assert np.isclose(result.first.list_figures["new_share@10"], 1, atol=0.25)
