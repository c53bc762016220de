"""The benchmarks' metric, and the way in which they ask a peer for lists."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
import pytrec_eval

from thawrec.generated import write_task


@pytest.fixture
def task(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    from tasks import Task

    write_task(tmp_path, items=200, width=8)
    return Task(tmp_path)


def by_user(rows):
    return {user: dict(own.drop("user").rows()) for (user,), own in rows.group_by("user")}


def test_the_metrics_are_trec_evals_and_a_missing_list_scores_zero(task):
    from systems import tfidf

    lists = next(tfidf(task, threads=1, ngrams=1)).lists().filter(pl.col("user") != task.test_users[0])
    liked = by_user(pl.read_parquet(task.test).with_columns(relevance=1))
    oracle = pytrec_eval.RelevanceEvaluator(liked, {"ndcg_cut.10", "recall.20"})
    found = oracle.evaluate(by_user(lists.with_columns(-pl.col("rank").cast(pl.Float64)))).values()
    ndcg, recall = (sum(user[name] for user in found) / len(liked) for name in ("ndcg_cut_10", "recall_20"))
    assert ndcg > 0
    assert task.score(lists) == pytest.approx({"ndcg@10": ndcg, "recall@20": recall})


def test_a_peer_that_knows_the_answers_scores_one(task):
    from matrices import Matrices

    data = Matrices(task)
    users, items = data.users.to_list(), data.items["item"][data.candidates].to_list()
    answers = np.zeros((len(users), len(items)), np.float32) + 2 * data.seen.toarray()  # seen items must not be listed
    for user, item in pl.read_parquet(task.test).rows():
        answers[users.index(user), items.index(item)] = 1
    assert task.score(data.by_scores(answers.__getitem__).lists()) == pytest.approx({"ndcg@10": 1, "recall@20": 1})
