from itertools import permutations

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from thawrec.evaluation.metrics import Places, top_k, whole_ranking
from thawrec.evaluation.statistics import BUCKETS, Bootstrap

TREC = {
    "ndcg": "ndcg_cut_{}",
    "recall": "recall_{}",
    "precision": "P_{}",
    "hit_rate": "success_{}",
    "map": "map_cut_{}",
}


def ours(scores, liked, k):
    scores, liked = np.array(scores), np.array(liked)
    marks = scores[liked, None]
    places = Places((scores > marks).sum(axis=1).astype(np.int32), (scores == marks).sum(axis=1).astype(np.int32))
    starts = np.array([0, liked.sum()])
    found = top_k(starts, places, [k]) | whole_ranking(starts, places, np.array([len(scores)]))
    return {name: values[0] for name, values in found.items()}


def trec(orders, liked, k):
    """pytrec_eval's mean over some strict orders of the items."""
    truth = {str(query): {str(item): 1 for item in np.flatnonzero(liked)} for query in range(len(orders))}

    def means(measures, length):
        run = {
            str(q): {str(item): -float(r) for r, item in enumerate(order[:length])} for q, order in enumerate(orders)
        }
        results = pytrec_eval.RelevanceEvaluator(truth, set(measures.values())).evaluate(run).values()
        return {name: np.mean([result[measure] for result in results]) for name, measure in measures.items()}

    cut = {f"{name}@{k}": measure.format(k) for name, measure in TREC.items()} | {f"mrr@{k}": "recip_rank"}
    return means(cut, k) | means({"map": "map"}, None)


def rankings(scores, most):
    pairs = st.lists(st.tuples(scores, st.booleans()), min_size=2, max_size=most)
    return pairs.filter(lambda pairs: len({liked for _, liked in pairs}) == 2).map(
        lambda pairs: zip(*pairs, strict=True)
    )


@given(rankings(st.just(0), 60), st.integers(1, 30))
def test_without_ties_the_metrics_are_trec_evals(ranking, k):
    _, liked = ranking
    scores = -np.arange(len(liked))
    expected = trec([range(len(liked))], liked, k) | {"auc": roc_auc_score(liked, scores)}
    assert ours(scores, liked, k) == pytest.approx(expected)


@given(rankings(st.integers(0, 2), 6), st.integers(1, 7))
def test_with_ties_they_are_the_mean_over_every_order(ranking, k):
    scores, liked = ranking
    orders = [order for order in permutations(range(len(scores))) if (np.diff(np.take(scores, order)) <= 0).all()]
    assert ours(scores, liked, k) == pytest.approx(trec(orders, liked, k) | {"auc": roc_auc_score(liked, scores)})


def test_a_miss_scores_zero_and_a_request_without_likes_is_left_out():
    for values in top_k(np.array([0, 2, 2]), Places.missed(2), [10]).values():
        assert values[0] == 0 and np.isnan(values[1])


@pytest.mark.parametrize("users", [400, 20 * BUCKETS])
def test_intervals_are_as_wide_as_theory_says(users):
    values = np.random.default_rng(0).exponential(size=users)
    estimate = Bootstrap(np.arange(users), 0).mean([values]).estimate()
    assert estimate.value == pytest.approx(values.mean())
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * values.std() / users**0.5, rel=0.08)


def test_pairing_finds_a_gain_that_the_separate_intervals_hide():
    random, bootstrap = np.random.default_rng(0), Bootstrap(np.arange(500), 0)
    base = random.normal(size=500)
    worse, better = bootstrap.mean([base]), bootstrap.mean([base + random.normal(0.02, 0.05, 500)])
    assert better.estimate().low < worse.estimate().high
    assert 0 < better.minus(worse).low < 0.02 < better.minus(worse).high


def test_each_user_counts_once_and_seeds_widen_the_interval():
    bootstrap = Bootstrap(np.array([0, 0, 0, 1, 2]), 0)
    assert bootstrap.mean([np.array([1, 1, 1, 0, np.nan])]).value == pytest.approx(0.5)
    estimate = bootstrap.mean([np.full(5, 0.2), np.full(5, 0.4)]).estimate()
    assert (estimate.low, estimate.value, estimate.high) == pytest.approx((0.2, 0.3, 0.4))
