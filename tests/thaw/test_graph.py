"""The sparse graph and the request loops against the same equations on dense matrices."""

import numpy as np
import pytest
from thaw.small_shop import everyone, fit, new_texts, put, shop_dataset, unseen

from thawrec.models.scorer import Queries
from thawrec.models.thaw import graph, loops
from thawrec.models.thaw.features import FEATURES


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
    numbers = np.zeros((count, count, loops.EDGE))
    for edges, bounds in ((net.edges, net.bounds), (net.overlay.pool, net.overlay.bounds[:count])):
        for source, (start, stop) in enumerate(bounds):
            np.add.at(numbers[source], loops.ends(edges)[start:stop], edges[start:stop] / loops.ONE)
    return numbers


def dense_kernels(scorer, dataset):
    count, likes = len(scorer.items), dataset.likes
    texts = scorer.items.corpus[np.arange(count)]
    tower, words = scorer.tower.embed(texts), texts.words.toarray()
    text = 0.3 * words @ words.T + 0.7 * (tower @ tower.T) ** 3
    columns = np.zeros((len(dataset.users), count))
    columns[likes.user, likes.item] = 1
    columns *= columns.sum(axis=1, keepdims=True) ** -0.25
    columns /= np.sqrt((columns**2).sum(axis=0) + 1)
    return text, columns.T @ columns


def test_weights_are_ridge_regressions_on_the_nearest_anchors(scorer, dataset):
    edges, (text, together) = dense_edges(scorer), dense_kernels(scorer, dataset)
    anchors, settings = np.flatnonzero(scorer.graph.anchors.mask), scorer.settings
    kernels = {loops.TEXT_WEIGHT: text, loops.BOTH_WEIGHT: settings.text_weight * text + together}
    for number, kernel in kernels.items():
        errors = []
        for item in range(0, len(scorer.items), 7):
            others = anchors[anchors != item]
            near = others[np.argsort(-kernel[item, others])[: settings.neighbours]]
            expected = np.zeros(len(kernel))
            gram = kernel[np.ix_(near, near)] + settings.ridge * np.eye(len(near))
            expected[near] = np.linalg.solve(gram, kernel[near, item])
            errors.append(np.linalg.norm(edges[anchors, item, number] - expected[anchors]) / np.linalg.norm(expected))
        assert np.median(errors) < 0.01
        assert max(errors) < 0.25  # a search may miss the last neighbours


def test_features_are_sums_over_the_edges_that_leave_the_history(scorer):
    history, weights = np.array([3, 410, 77, 705, 12], np.int32), np.array([1, 2, 0, 1, 0.5], np.float32)
    queries = Queries(np.array([0, 5]), history, weights, np.arange(5), np.array([-1], np.int32))
    asked = np.append(np.arange(len(scorer.items)), [5, -1]).astype(np.int32)
    features = scorer.features(queries, asked[None])[0]
    assert (features[5] == features[-2]).all()
    features, edges = features[:-2], dense_edges(scorer)[history, :, 2:]
    recent = weights * np.array([4, 3, 1, 2, 1]) ** -0.7
    assert features[:, :6] == pytest.approx(np.tensordot(weights, edges, 1) / np.linalg.norm(weights), abs=1e-4)
    together, tower = edges[..., 5], edges[..., 4]
    shapes = np.stack([together > 0, together**2, together * tower], axis=2)
    assert features[:, 7:10] == pytest.approx(np.tensordot(weights, shapes, 1) / np.linalg.norm(weights), abs=1e-4)
    assert features[:, 10:16] == pytest.approx(np.tensordot(recent, edges, 1), abs=1e-4)
    vectors = scorer.graph.vectors[asked[:-2]]
    for name, mix in (("profile", weights), ("recent_profile", recent)):
        profile = mix @ vectors[history]
        assert features[:, FEATURES.index(name)] == pytest.approx(vectors @ profile / np.linalg.norm(profile), abs=1e-4)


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
    difference = np.abs(dense_edges(other) - dense_edges(scorer))[..., 2:].max(axis=2) > 2e-4
    assert not difference[np.flatnonzero(scorer.graph.anchors.mask)].any()
    assert difference.sum() <= graph.PEERS  # an item that lost the rewritten one as a peer has one fewer


def test_an_anchor_keeps_its_strongest_edges():
    count = graph.MOST_EDGES + 50
    edges = np.zeros((count - 1, loops.EDGE), np.int16)  # every other item is regressed on item 0
    edges[:, loops.BOTH_WEIGHT] = np.arange(1, count)
    kept, starts = graph._by_source(edges, np.full(count - 1, graph.INCOMING, np.uint8), np.arange(-1, count).clip(0))
    assert starts[1] == starts[-1] == graph.MOST_EDGES
    assert sorted(loops.ends(kept)) == list(range(50, count))
