"""What training must find in generated data, and what it must not see."""

from dataclasses import replace

import numba
import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
import torch
from scipy.special import log_softmax
from thaw.small_shop import shop_dataset

import thawrec
from thawrec import parallel
from thawrec.arrays import unit
from thawrec.models.activity import Activity
from thawrec.models.pace import Pace
from thawrec.models.thaw import holdout
from thawrec.models.thaw.features import FEATURE_COUNT, FEATURES
from thawrec.models.thaw.holdout import Holdout
from thawrec.models.thaw.ranker import LINEAR, Ranker, forward
from thawrec.models.thaw.ranker_training import Lists, add_gradients, train_ranker
from thawrec.models.thaw.settings import TowerSettings
from thawrec.models.thaw.tower import Tower
from thawrec.models.thaw.tower_training import _Trainer, _untrained
from thawrec.text.corpus import Corpus

GROUPS = 12
QUICK = {"encoder": "none", "width": 32, "threads": 1, "text": "title"}


def catalogue(prefix, count, title):
    return pl.DataFrame({"item": [f"{prefix}{n}" for n in range(count)], "title": [title(n) for n in range(count)]})


def clicks(prefix, count, users, each=8):
    """User u likes the items whose number is u modulo GROUPS."""
    random = np.random.default_rng(len(users))
    chosen = ((u, random.choice(np.arange(u % GROUPS, count, GROUPS), each, replace=False)) for u in users)
    return pl.DataFrame([(f"u{u}", f"{prefix}{n}") for u, own in chosen for n in own], ["user", "item"], orient="row")


def precision(rec, users, **request):
    rows = rec.recommend_many([f"u{u}" for u in users], k=3, **request)
    return np.mean([int(row.user[1:]) % GROUPS == int(row.item[1:]) % GROUPS for row in rows])


def test_the_tower_learns_which_words_matter():
    def title(n):  # six words that mean nothing drown the one that tells the group
        return f"kind{n % GROUPS} " + " ".join(f"word{word}" for word in np.random.default_rng(n).choice(60, 6))

    log, items, found = clicks("b", 360, range(300)), catalogue("b", 360, title), {}
    for model in ("thaw", "content"):
        rec = thawrec.fit(log, items, model=model, **QUICK if model == "thaw" else {"encoder": "none", "text": "title"})
        rec.add_items(catalogue("n", 480, title)[360:])
        lists = [rec.recommend(history=[f"b{n}"], k=3, new_only=True).items for n in range(60)]
        found[model] = np.mean([[int(item[1:]) % GROUPS == n % GROUPS for item in row] for n, row in enumerate(lists)])
    assert found["thaw"] > 0.9 > 0.7 > found["content"]


@pytest.mark.parametrize("preset", ["fast", "balanced"])
def test_taste_crosses_domains_that_share_no_words(preset):
    logs = {"books": clicks("b", 240, range(240)), "films": clicks("f", 240, range(300))}
    rec = thawrec.fit(logs, preset=preset, encoder="none", width=32, threads=1)
    assert precision(rec, range(240, 300), domain="books") > 0.95


def test_a_like_competes_only_within_its_domain():
    dataset = shop_dataset()
    texts, domain = Corpus.build(dataset.items, None).at_fit, dataset.item_domain
    settings, start = TowerSettings(width=8, negatives=40), _untrained(texts, 8, 1, 0)
    trainer = _Trainer(texts, domain, settings, start, torch.device("cpu"), 0)
    batch = next(trainer.batches(dataset.likes, 4, 1))
    vectors = unit(np.random.default_rng(0).normal(size=(len(batch.items), 8)))
    trainer.vectors = lambda items: torch.tensor(vectors)
    losses, homes = [], domain[batch.items]
    assert list(np.bincount(homes[batch.negatives])) == [40, 40]
    for rows in np.split(np.arange(len(batch.likes)), np.cumsum(batch.lengths)[:-1]):
        liked = batch.likes[rows]
        total = batch.weights[rows] @ vectors[liked]
        for item, weight in zip(liked, batch.weights[rows], strict=True):
            rivals = [other for other in batch.negatives if homes[other] == homes[item] and other not in liked]
            logits = np.append(vectors[rivals] @ unit(total), vectors[item] @ unit(total - weight * vectors[item]))
            losses.append(-log_softmax(logits / settings.temperature)[-1])
    assert trainer.loss(batch).item() == pytest.approx(np.average(losses, weights=batch.weights), rel=1e-3)


def test_adding_items_keeps_to_the_threads_of_the_fit(monkeypatch):
    rec = thawrec.fit(clicks("b", 120, range(10)), catalogue("b", 120, str), **QUICK)
    monkeypatch.setattr(parallel, "_pooled", lambda *arguments: pytest.fail("more than one thread"))
    rec.add_items(catalogue("n", 600, str))
    assert len(rec.item_table()) == 720


def test_fixed_weights_rank_a_log_too_small_to_learn_from():
    rec = thawrec.fit(clicks("b", 72, range(24), 2), catalogue("b", 72, lambda n: f"kind{n % GROUPS} book"), **QUICK)
    assert not rec.scorer.rankers[0].hidden.any()
    assert precision(rec, range(24)) == 1


def test_new_items_lead_to_each_other():
    rec = thawrec.fit(
        clicks("b", 240, range(240)), catalogue("b", 240, lambda n: f"kind{n % GROUPS} x{n % 7}"), **QUICK
    )
    rec.add_items(catalogue("n", 48, lambda n: f"kind{n % GROUPS} x{n % 7}"))
    assert set(rec.recommend(history=["n5"], k=3, new_only=True).items) == {"n17", "n29", "n41"}
    assert all(int(item[1:]) % GROUPS == 5 for item in rec.recommend(history=["n5"]).items)


def test_no_lesson_shows_its_answer():
    dataset = shop_dataset()
    held = Holdout(dataset, Activity.of(dataset), seed=0)
    kept, answers = dataset.likes[held.kept], 0
    trained_on = set(zip(kept.user, kept.item, strict=True))
    for queries, eligible, wanted, *_ in held.lessons():
        for row, query in enumerate(queries.each()):
            for item in np.flatnonzero(wanted[[row]].toarray()[0] * eligible.mask):
                assert item not in query.items
                assert (query.user, item) not in trained_on
                answers += 1
    assert answers > 1000


def test_removed_items_are_all_one_age_and_the_live_windows_are_even():
    dataset = shop_dataset()
    whole = Activity.of(dataset)
    dataset = replace(dataset, items=dataset.items.with_columns(_published=whole.born))
    whole = Activity.of(dataset, Pace(int(np.ptp(dataset.likes.time)) // 20))
    held = Holdout(dataset, whole, seed=0)
    assert set(held.activity.born[held.removed]) == {held.activity.now}
    steps = np.diff(np.unique([lesson.activity.now for lesson in held.lessons()]))
    assert len(steps) > 2 and np.ptp(steps) <= 1


def test_a_hit_among_the_removed_items_counts_for_less():
    likes = np.zeros((40, 30), np.float32)
    likes[:, 0], likes[np.arange(19), np.arange(1, 20)] = 1, 3
    likes[20, 1] = 1  # 60 likes of 20 items, so the hit has 40 where 6 would count in full
    expected = likes * np.where(np.arange(30) == 0, np.sqrt(6 / 40), 1)
    assert holdout._hits_damped(sp.csr_array(likes)).toarray() == pytest.approx(expected)


def test_the_ranker_learns_a_planted_rule_and_matches_torch():
    features = np.random.default_rng(0).normal(size=(1500, 10, FEATURE_COUNT)).astype(np.float32)
    features[..., len(FEATURES) :] = 0
    best = (features[..., 0] - np.abs(features[..., 1])).argmax(axis=1)
    ranker = train_ranker([Lists(features, np.eye(10, dtype=np.float32)[best])], 300, 64, seed=0)
    scores = np.empty(features.shape[:2], np.float32)
    numba.njit(lambda *given: forward(*given))(ranker, features.reshape(-1, FEATURE_COUNT), scores.ravel())
    assert (scores.argmax(axis=1) == best).mean() > 0.8
    arrays = [*ranker.inputs, ranker.hidden, *ranker.units]
    centre, scale, *weights = (torch.tensor(array, requires_grad=True) for array in arrays)
    linear, hidden, bias, output = weights
    inputs = (torch.as_tensor(features) - centre) * scale
    inputs = inputs / (1 + inputs.abs()).sqrt()
    expected = inputs @ linear + (inputs @ hidden + bias).relu() @ output
    assert scores == pytest.approx(expected.detach().numpy(), abs=1e-3)

    gains = torch.tensor([2.0, 0, 0, 1, 0, 0, 0, 0, -1, -1]).repeat(1500, 1)
    (-(expected[:, :8].log_softmax(1) * gains[:, :8]).sum(1).mean() / 3**0.5).backward()
    slopes, no_blurs = Ranker(*map(np.zeros_like, ranker)), np.zeros((1500, 10, 2), np.float32)
    add_gradients(ranker, Lists(features, gains.numpy()), np.arange(1500), no_blurs, slopes)
    for ours, weight in zip([slopes.inputs[LINEAR], slopes.hidden, *slopes.units], weights, strict=True):
        assert ours == pytest.approx(weight.grad.numpy(), abs=1e-3)


def test_a_sampled_hold_out_needs_few_items_and_teaches_a_ranker(monkeypatch):
    monkeypatch.setattr(holdout, "MOST_ITEMS", 200)
    monkeypatch.setattr(holdout, "MOST_LIKES", 150)
    dataset = shop_dataset()
    sampled = Holdout(dataset, Activity.of(dataset), seed=0)
    assert 150 < len(sampled.needed) < 400 < len(dataset.items)
    for queries, eligible, *_ in sampled.lessons():
        assert np.isin(np.append(queries.items, np.flatnonzero(eligible.mask)), sampled.needed).all()
    monkeypatch.setattr(holdout, "MOST_LIKES", 10_000)
    rec = thawrec.fit(clicks("b", 600, range(900)), preset="fast", encoder="none", threads=1)
    assert rec.scorer.rankers[0].hidden.any()
    assert precision(rec, range(100)) > 0.95


def test_the_towers_of_several_rounds_are_averaged(tmp_path):
    rec = thawrec.fit(
        clicks("b", 240, range(240)),
        catalogue("b", 240, lambda n: f"kind{n % GROUPS} x{n % 7}"),
        rounds=2,
        epochs=3,
        **QUICK,
    )
    rec.save(tmp_path)
    scorer = thawrec.load(tmp_path).scorer
    texts, arrays = scorer.items.corpus.at_fit[:20], scorer.tower.arrays
    members = [
        Tower({name: array[:, part] for name, array in arrays.items()}).embed(texts)
        for part in (np.s_[:32], np.s_[32:])
    ]
    assert not np.allclose(*members, atol=0.1)
    joined = scorer.tower.embed(texts)
    assert joined @ joined.T == pytest.approx(sum(own @ own.T for own in members) / 2, abs=1e-5)
    assert precision(rec, range(100)) > 0.95
