import importlib.util
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import pytrec_eval
from evaluation.generated import QUICK, Constant, Letters, shop, split_of
from sklearn.metrics import average_precision_score, ndcg_score, roc_auc_score

import thawrec
from thawrec.fitting import fit_tables

EVENTS, ITEMS = shop()
SHARED = Path(__file__).parents[3] / "shared"


def evaluate(events=EVENTS, items=ITEMS, **options):
    return thawrec.evaluate(events, items, **QUICK | {"models": "content"} | options)


def fitted(split, model):
    recommender = fit_tables(split.train, **QUICK, model=model)
    recommender.apply(split.later)
    return recommender


@pytest.mark.parametrize("name", ["timeline", "new-items", "last-item", "random"])
@pytest.mark.parametrize("model", ["content", "popular"])
def test_figures_match_scikit_learn_on_the_models_scores_with_ties(name, model):
    events, items = shop(users=40, items=400)  # most items tie, in groups far longer than a list
    split = split_of(events, items, split=name)
    recommender, expected = fitted(split, model), []
    for (user,), held in split.test.group_by("user"):
        unseen = split.candidates.join(split.train.events.filter(user=user), on="item", how="anti")["item"]
        scores, liked = (
            recommender.score_matrix([user], unseen.to_list(), "default"),
            unseen.is_in(held["item"].implode()),
        )
        expected.append(
            [ndcg_score([liked], scores, k=10), ndcg_score([liked], scores, k=60), roc_auc_score(liked, scores[0])]
        )
    result = evaluate(events, items, split=name, k=[10, 60])
    found = [result.score(model, metric) for metric in ("ndcg@10", "ndcg@60", "auc")]
    assert found == pytest.approx(np.mean(expected, axis=0), abs=1e-5)


def test_a_constant_scorer_gets_chance():
    result = evaluate(models=[Constant], split="last-item", sampled=99)
    candidates = 120 - 7
    assert result.metric == "sampled_ndcg@10" and "99 random negatives" in result.protocol
    assert result.score(metric="sampled_hit_rate@10") == pytest.approx(0.1)
    assert result.score(metric="recall@20") == pytest.approx(20 / candidates)
    assert result.score(metric="map") == pytest.approx(np.mean(1 / np.arange(1, candidates + 1)))
    assert result.score(metric="auc") == pytest.approx(0.5)
    assert result.verdict.startswith("Constant trails content")


def test_sampled_and_whole_rankings_match_a_plain_count():
    split = split_of(EVENTS, ITEMS, split="random", sampled=20)
    recommender, reciprocals, precisions = fitted(split, "thaw"), [], []
    for (user,), held in split.test.group_by("user"):
        negatives = recommender.score_matrix([user], split.negatives.filter(user=user)["item"].to_list(), "default")[0]
        own = recommender.score_matrix([user], held["item"].to_list(), "default")[0]
        reciprocals.append(np.mean([1 / (1 + (negatives > score).sum()) for score in own]))
        ranking = recommender.rank(user, split.candidates["item"].to_list()).to_polars()
        ranking = ranking.join(split.train.events.filter(user=user), on="item", how="anti")
        precisions.append(average_precision_score(ranking["item"].is_in(held["item"].implode()), ranking["score"]))
    result = evaluate(models="thaw", split="random", sampled=20, k=21)
    assert result.score(metric="sampled_mrr@21") == pytest.approx(np.mean(reciprocals), abs=2e-3)
    assert result.score(metric="map") == pytest.approx(np.mean(precisions), abs=2e-3)


def test_a_file_of_lists_scores_as_trec_eval_does_and_missing_users_score_zero(tmp_path):
    split = split_of(EVENTS, ITEMS)
    users = split.test["user"].unique().sort()
    lists = fitted(split, "content").recommend_many(users[20:].to_list(), k=10).to_polars()
    truth = {user: dict.fromkeys(held["item"], 1) for (user,), held in split.test.group_by("user")}
    run = {
        user: dict(own.select("item", -pl.col("rank").cast(float)).rows()) for (user,), own in lists.group_by("user")
    }
    scores = pytrec_eval.RelevanceEvaluator(truth, {"ndcg_cut_10"}).evaluate(run)
    seen = split.train.events.filter(user=users[20]).head(1).select("user", "item", rank=0)
    rows = pl.concat([lists.select(seen.columns), seen, lists.select(seen.columns).head(1)], how="vertical_relaxed")
    rows.rename({"user": "User ID"}).sample(fraction=1, shuffle=True, seed=0).write_csv(
        tmp_path / "old.csv", separator=";"
    )
    result = evaluate(lists={"old": tmp_path / "old.csv"})
    assert result.score("old") == pytest.approx(sum(score["ndcg_cut_10"] for score in scores.values()) / len(users))
    assert "old: 2 rows were skipped as seen, repeated or not a candidate." in result.notes
    assert "old: 20 test users have no list and score zero." in result.notes


def test_lists_with_scores_take_the_sampled_test_as_the_model_does():
    split = split_of(EVENTS, ITEMS, split="last-item")
    lists = fitted(split, "content").recommend_many(k=120).to_polars().drop("rank")
    result = evaluate(lists={"copy": lists}, split="last-item", sampled=30)
    for metric in ("sampled_ndcg@10", "sampled_mrr@20", "ndcg@10"):
        assert result.score("copy", metric) == pytest.approx(result.score("content", metric), abs=1e-6)
    assert "content is not clearly different from copy" in result.verdict


def test_list_figures_count_what_is_shown():
    events = pl.DataFrame({"user": list("aabc"), "item": list("xyxx")})
    test = pl.DataFrame({"user": list("bd"), "item": list("yz")})
    lists = pl.DataFrame({"user": list("bd"), "item": list("zx"), "rank": 1})
    result = evaluate(events, pl.DataFrame({"item": list("xyz")}), test=test, lists={"old": lists}, k=1)
    expected = {"coverage@1": 2 / 3, "novelty@1": (2 + 0) / 2, "new_share@1": 0.5}
    assert result.models["old"].list_figures == pytest.approx(expected)


@pytest.mark.skipif(not (SHARED / "judge.py").exists(), reason="the benchmark tasks are not here")
def test_figures_agree_with_the_benchmark_judge():
    spec = importlib.util.spec_from_file_location("judge", SHARED / "judge.py")
    spec.loader.exec_module(judge := importlib.util.module_from_spec(spec))
    task = SHARED / "tasks" / "abstracts-new-items"
    events, items, new = (task / f"{name}.parquet" for name in ("papers.interactions", "papers.items", "new_items"))
    recommender = thawrec.fit(events, items, model="content", **QUICK)
    recommender.add_items(new)
    lists = recommender.recommend_many(
        pl.read_parquet(task / "test.parquet")["user"].unique(), k=20, new_only=True
    ).to_polars()
    result = evaluate(events, [items, new], test=task / "test.parquet", new_only=True, lists={"file": lists})
    for metric, value in judge.score(task, lists).items():
        assert result.score("file", metric) == pytest.approx(value, abs=5.1e-5)
        assert result.score("content", metric) == pytest.approx(value, abs=2e-3)  # the judge breaks ties by id


def test_transfer_is_found_where_it_is_planted_and_not_in_noise():
    films, film_items = shop("f", seed=1, each=20)
    items = {"books": ITEMS, "films": film_items}
    helped = evaluate({"books": EVENTS, "films": films}, items, split="new-users")
    assert helped.target == "books" and helped.transfer.low > 0 and "the other domains help" in helped.verdict
    alone = evaluate({"books": EVENTS}, {"books": ITEMS}, split="new-users")
    assert helped.score("content, books only") == alone.score() and alone.transfer is None
    strangers = films.with_columns(pl.col("user").shuffle(seed=0))
    assert "other domains help" not in evaluate({"books": EVENTS, "films": strangers}, items, split="new-users").verdict


def test_slices_part_the_users_and_the_items():
    result = evaluate()
    slices, split = {part.name: part for part in result.slices}, split_of(EVENTS, ITEMS)
    new = split.test.join(split.train.items, on="item", how="anti")
    assert slices["new items"].users == new["user"].n_unique()
    assert slices["new items"].metrics["popular"]["recall@10"].value == 0
    by_history = [part for part in result.slices if part.group == "History in this domain"]
    total = sum(part.users * part.metrics["content"]["ndcg@10"].value for part in by_history)
    assert total / result.sizes["test_users"] == pytest.approx(result.score())
    assert result.to_polars().filter(slice="all", model="content", metric="ndcg@10")["value"].item() == result.score()


def test_models_take_their_own_settings_and_text_is_encoded_once():
    encoder = Letters("letters for evaluation")
    result = evaluate(models="thaw,thaw:ridge=5", neighbours=8, encoder=encoder)
    assert list(result.models) == ["thaw", "thaw:ridge=5", "content", "popular"]
    own = result.models["thaw:ridge=5"]
    assert (own.settings["ridge"], own.settings["neighbours"], result.first.settings["ridge"] != 5) == (5, 8, True)
    assert sorted(encoder.asked) == sorted(set(ITEMS["title"]))
    assert json.loads(result.to_json())["models"]["thaw"]["settings"]["encoder"] == encoder.name


class Lucky(thawrec.Scorer):
    @classmethod
    def fit(cls, dataset, items, settings, options):
        return cls(items, settings, {"luck": np.random.default_rng(options.seed).random(1000, np.float32)}, {})

    def score(self, queries, items):
        return self.fitted["luck"][items]


def test_several_seeds_refit_the_models_on_one_split():
    result = evaluate(models=Lucky, seeds=3)
    singles = [evaluate(models={"one": {"model": Lucky, "seed": seed}}).score() for seed in range(3)]
    assert result.first.by_seed == pytest.approx(singles) and result.score() == pytest.approx(np.mean(singles))
    assert len(set(singles)) == 3 and len(result.models["popular"].by_seed) == 1


def test_variants_count_as_their_product():
    variants = ITEMS.join(pl.DataFrame({"size": ["", "-large"]}), how="cross")
    variants = variants.select(pl.col("item") + pl.col("size"), "title", parent="item")
    events = EVENTS.with_columns(
        pl.col("item") + pl.when(pl.col("time") % 2 == 0).then(pl.lit("-large")).otherwise(pl.lit(""))
    )
    assert evaluate(events, variants, group="parent", text="title").first.metrics == evaluate().first.metrics


def test_separate_users_share_nothing_and_keep_their_ids():
    films, film_items = shop("f", seed=1)
    lists = fitted(split_of(EVENTS, ITEMS), "popular").recommend_many().to_polars()
    data = {"books": EVENTS, "films": films}, {"books": ITEMS, "films": film_items}
    result = evaluate(*data, separate_users=True, lists={"old": lists})
    assert not any("other domains" in part.name for part in result.slices)
    assert result.score("old") == evaluate(lists={"old": lists}).score("old") > 0


def test_a_handful_of_users_decides_nothing():
    result = evaluate(split="new-items", max_users=5, k="5,10")
    assert result.models["popular"].differences["ndcg@5"].low > 0 and "is not clearly different" in result.verdict


def test_large_tests_are_sampled_and_say_so():
    result = evaluate(split="last-item", max_users=120, auc_pairs=1)
    assert result.sizes["test_users"] == 120
    assert "120 of the 150 test users" in repr(result) and "100 of the 120 lists" in repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "thw"}, "Did you mean 'thaw'"),
        ({"models": "thaw,content:ridge=2"}, "Unknown option 'ridge'"),
        ({"models": "content:text=title"}, "all models must share"),
        ({"models": "content:group=title"}, "sets group, which all models must share"),
        ({"models": "content:max_age=2d", "max_age": "9d"}, "sets max_age, which all models must share"),
        ({"sed": 2}, "Did you mean 'seed'"),
        ({"target": "toys"}, "Valid: default"),
        ({"test": EVENTS, "split": "random"}, "not both"),
        ({"test": EVENTS}, "had been seen already"),
        ({"lists": {"old": EVENTS}}, "needs a column named rank or score"),
        ({"lists": {"old": EVENTS.with_columns(user=pl.lit("nobody"), rank=1)}}, "No user in the lists 'old'"),
        ({"lists": {"old": EVENTS.with_columns(rank=pl.lit("top"))}}, "is not a number"),
        ({"lists": {"popular": EVENTS.with_columns(rank=1)}}, "names both"),
        ({"lists": {"old": EVENTS.with_columns(rank=1)}, "split": "replay"}, "can't judge a file"),
        ({"lists": {"old": EVENTS.with_columns(rank=1)}, "metric": "auc"}, "no whole ranking"),
    ],
)
def test_mistakes_are_named_before_any_fit(options, message):
    with pytest.raises(thawrec.InputError, match=message):
        evaluate(**options, on_step=pytest.fail)
