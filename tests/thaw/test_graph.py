"""The sparse graph and the request loops against the same equations on dense matrices."""

import numpy as np
import pytest
from thaw.small_shop import everyone, fit, new_texts, put, shop_dataset, unseen

from thawrec.data.tables import TEXT
from thawrec.models.scorer import Queries
from thawrec.models.thaw import assembly, graph
from thawrec.models.thaw.edges import BOTH_WEIGHT, NUMBERS, TEXT_WEIGHT, ends
from thawrec.models.thaw.features import FEATURES
from thawrec.models.thaw.regression import INCOMING


@pytest.fixture(scope="module")
def dataset():
    return shop_dataset()


@pytest.fixture(scope="module")
def scorer(dataset):
    fitted = fit(dataset, epochs=2, width=32, ranker_steps=20)
    put(fitted, np.arange(40) + len(fitted.items), new_texts())
    return fitted


def dense_edges(scorer):
    """[source, target, number]"""
    count, net = len(scorer.items), scorer.graph
    numbers, late = np.zeros((count, count, len(NUMBERS))), net.vectors.slots[:count] >= len(net.vectors.base)
    sources = np.repeat(np.arange(len(net.offsets) - 1), np.diff(net.offsets))
    np.add.at(numbers, (sources, net.ends[:, 0]), values(net.numbers))
    numbers[late] = numbers[:, late] = 0
    edges, counts = net.overlay.take(np.arange(count))
    np.add.at(numbers, (np.repeat(np.arange(count), counts), ends(edges)), values(edges[:, : len(NUMBERS)]))
    return numbers


def values(bytes_):
    return np.sign(bytes_) * (bytes_ / 127) ** 2


def dense_kernels(scorer, dataset):
    count, likes = len(scorer.items), dataset.likes
    texts = scorer.items.corpus[np.arange(count)]
    tower, words = scorer.tower.embed(texts), texts.words.toarray()
    tower = np.rint(tower * 127) / 127
    share = scorer.graph.anchors.recipe.word_share
    text = share * words @ words.T + (1 - share) * (tower @ tower.T) ** 3
    columns = np.zeros((len(dataset.users), count))
    columns[likes.user, likes.item] = 1
    columns *= columns.sum(axis=1, keepdims=True) ** -0.25
    columns /= np.sqrt((columns**2).sum(axis=0) + 1)
    together = columns.T @ columns
    return text, together * (together >= np.sort(together, axis=1)[:, [-2 * scorer.settings.companions - 1]])


def test_weights_are_ridge_regressions_on_the_nearest_anchors(scorer, dataset):
    edges, (text, together) = dense_edges(scorer), dense_kernels(scorer, dataset)
    anchors, settings = np.flatnonzero(scorer.graph.anchors.mask), scorer.settings
    kernels = {TEXT_WEIGHT: text, BOTH_WEIGHT: settings.text_weight * text + together}
    for number, kernel in kernels.items():
        errors = []
        for item in range(0, len(scorer.items), 7):
            others = anchors[anchors != item]
            near = others[np.argsort(-kernel[item, others])[: settings.neighbours]]
            expected = np.zeros(len(kernel))
            gram = np.maximum(kernel, kernel.T)[np.ix_(near, near)] + settings.ridge * np.eye(len(near))
            expected[near] = np.linalg.solve(gram, kernel[item, near])
            errors.append(np.linalg.norm(edges[anchors, item, number] - expected[anchors]) / np.linalg.norm(expected))
        assert np.median(errors) < 0.04  # a byte rounds a typical weight by 2%
        assert max(errors) < 0.25  # a search may miss the last neighbours


def test_features_are_sums_over_the_edges_that_leave_the_history(scorer):
    history, weights = np.array([3, 410, 77, 705, 12], np.int32), np.array([1, 2, 0, 1, 0.5], np.float32)
    queries = Queries(np.array([0, 5]), history, weights, np.arange(5), np.array([-1], np.int32))
    asked = np.append(np.arange(len(scorer.items)), [5, -1]).astype(np.int32)
    features = scorer.features(queries, asked[None])[0]
    assert (features[5] == features[-2]).all()
    features, edges = features[:-2], dense_edges(scorer)[history]
    recent = weights * np.array([4, 3, 1, 2, 1]) ** -0.7
    assert features[:, :8] == pytest.approx(np.tensordot(weights, edges, 1) / np.linalg.norm(weights), abs=1e-4)
    together = edges[..., NUMBERS.index("together")]
    shapes = np.stack([together**0.5, together**2], axis=2)
    assert features[:, 16:18] == pytest.approx(np.tensordot(weights, shapes, 1) / np.linalg.norm(weights), abs=1e-4)
    assert features[:, 8:16] == pytest.approx(np.tensordot(recent, edges, 1), abs=1e-4)
    vectors = scorer.graph.vectors[asked[:-2]] / 127
    for name, mix in (("profile", weights), ("recent_profile", recent)):
        profile = mix @ vectors[history]
        assert features[:, FEATURES.index(name)] == pytest.approx(
            vectors @ profile / np.linalg.norm(profile), abs=0.015
        )


def test_a_reason_is_what_the_score_loses_without_the_event(scorer, dataset):
    random, count = np.random.default_rng(0), len(scorer.items)
    for query in everyone(dataset).take(np.arange(40)).each():
        liked = np.append(query.items, count - 1).astype(np.int32)  # the last is a late item
        weights = random.choice(np.float32([0, 1, 1, 2]), len(liked))
        weights[[0, -1]] = 1
        queries = Queries(np.array([0, len(liked)]), liked, weights, np.arange(len(liked)), np.int32([-1]))
        items = scorer.candidates(queries, unseen(queries, np.ones(count, bool)), 6)
        found = scorer.reasons(next(queries.each()), items[0])
        assert (found[1] == scorer.reasons(next(queries.each()), items[0, 1:2])[0]).all()
        for event in range(len(liked)):
            without = queries._replace(weights=weights * (np.arange(len(liked)) != event))
            lost = scorer.score(queries, items) - scorer.score(without, items)
            assert found[:, event] == pytest.approx(lost[0], abs=0.01)


@pytest.mark.parametrize("share", [1, 0.3, 0.02])
@pytest.mark.parametrize("n", [100, 600])
def test_a_shortlist_is_full_eligible_and_free_of_repeats(scorer, dataset, share, n):
    queries = everyone(dataset).take(np.arange(0, 600, 20))
    mask = np.random.default_rng(0).random(len(scorer.items)) < share
    for query, row in zip(queries.each(), scorer.candidates(queries, unseen(queries, mask), n), strict=True):
        allowed = set(np.flatnonzero(mask)) - set(query.items)
        size = min(n, len(allowed))
        assert len(set(row[:size]) & allowed) == size
        assert (row[size:] == -1).all()


def test_the_shortlist_holds_what_scoring_everything_would_choose(scorer, dataset):
    queries, items = everyone(dataset).take(np.arange(100)), np.arange(len(scorer.items))
    shortlists = scorer.candidates(queries, unseen(queries, items >= 0), 100)
    found = []
    for query, scores, row in zip(queries.each(), scorer.score_all(queries, items), shortlists, strict=True):
        scores[query.items] = -np.inf
        found += list(np.isin(np.argsort(-scores)[:10], row))
    assert np.mean(found) > 0.9


def test_edges_depend_on_the_items_alone_and_not_on_how_they_came(scorer, dataset):
    other, texts = fit(dataset, epochs=2, width=32, ranker_steps=20), new_texts()
    first = len(other.items)
    for number in range(39):
        put(other, [first + number], texts[number])
    put(other, [first + 39], texts[0])
    put(other, [first + 39], texts[39])
    difference = np.abs(dense_edges(other) - dense_edges(scorer)).max(axis=2) > 0.016
    assert not difference[np.flatnonzero(scorer.graph.anchors.mask)].any()
    assert difference.sum() <= 2 * graph.PEERS  # near-ties, and those that lost the rewritten one as a peer


def test_a_fitted_item_without_likes_is_linked_as_an_added_one_is_and_can_be_rewritten(dataset):
    first, second, events = 10, 20, dataset.events
    scorer = fit(dataset.with_events(events[~np.isin(events.item, [first, second])]), epochs=0, ranker_steps=0)
    added, anchors, before = len(scorer.items), np.flatnonzero(scorer.graph.anchors.mask), dense_edges(scorer)
    put(scorer, [second, added], dataset.items[[first, first]].select(TEXT))
    asked = np.array([[first, second, added]], np.int32)
    queries = everyone(dataset).take(np.setdiff1d(np.arange(200), events.user[np.isin(events.item, asked)]))
    sums = scorer.features(queries, asked.repeat(queries.size, axis=0))[..., :18]
    assert sums.any()
    assert np.ptp(sums, axis=1).max() < 1e-5
    after = dense_edges(scorer)
    assert (after[second, anchors] == before[first, anchors]).all()
    assert after[added, first].any() and after[first, added].any()


def test_an_anchor_keeps_its_strongest_edges_and_they_come_first():
    count = assembly.MOST_EDGES + 50
    weights = np.random.default_rng(0).integers(1, 60, count - 1)  # every other item is regressed on item 0
    numbers, targets = np.zeros((2 * count, len(NUMBERS)), np.int8), np.zeros((2 * count, 1), np.int32)
    numbers[: count - 1, BOTH_WEIGHT] = weights
    directions, starts = np.full(count - 1, INCOMING, np.uint8), np.arange(-1, count).clip(0)
    kept = assembly.by_source(numbers, targets, directions, starts, np.ones(count, bool))
    assert kept[1] == kept[-1] == assembly.MOST_EDGES
    assert list(targets[: kept[1], 0]) == list(1 + np.argsort(-weights, kind="stable")[:-49])
