"""Each network finds the signal that is planted for it, and its ablation doesn't."""

import numpy as np
import polars as pl
import pytest
from papers.planted import TOPICS, Shop, TopicEncoder, fitted, shop, topic_auc

QUICK = {"ter": {"width": 24, "epochs": 6}, "tmh": {"width": 16, "epochs": 3}}
PUBLISHED_TMH = {"published": True, "width": 16, "rate": 0.02, "epochs": 12}


def auc(found, items, users=None):
    model, dataset, queries = found
    rows = np.flatnonzero(dataset.items["item"].is_in(items))
    people = np.flatnonzero(dataset.users.is_in(users)) if users else np.arange(queries.size)
    scores = model.score_all(queries.take(people), rows)
    return topic_auc(scores, dataset.users.gather(people), dataset.items["item"].gather(rows))


def books(start, stop):
    return [f"b{n}" for n in range(start, stop)]


@pytest.mark.parametrize("text_model", ["mov", "cnn"])
@pytest.mark.parametrize("published", [False, True])
def test_ter_ranks_unread_items_by_text_that_tells(text_model, published):
    settings = QUICK["ter"] | {"text_model": text_model, "published": published, "pretrained": False}
    assert auc(fitted(shop(art=0, unread=60), "ter", **settings), books(60, 120)) > 0.95
    assert auc(fitted(shop(art=0, unread=60, telling_text=False), "ter", **settings), books(60, 120)) < 0.62


def with_unknown_words():
    """The unread books use words of their own, which only a pretrained h2 can place."""
    logs, tables = shop(art=0, unread=60)
    titles = [f"t{n % TOPICS}x{n // 6 % 2} t{n % TOPICS}y" for n in range(60, 120)]
    return Shop(
        logs, {"books": tables["books"].with_columns(title=tables["books"]["title"].scatter(range(60, 120), titles))}
    )


def test_only_ter_plus_places_words_that_no_liked_item_has():
    data = with_unknown_words()
    assert auc(fitted(data, "ter", encoder=TopicEncoder(), **QUICK["ter"]), books(60, 120)) > 0.9
    assert auc(fitted(data, "ter", encoder=TopicEncoder(), pretrained=False, **QUICK["ter"]), books(60, 120)) < 0.7


@pytest.mark.parametrize("file", ["more.txt", "more.csv"])
def test_paragraph_vectors_learn_those_words_from_unlabelled_text(tmp_path, file):
    random = np.random.default_rng(0)
    endings = ["w0", "w1", "w2", "w3", "w4", "x0", "x1", "y"]
    lines = [" ".join(f"t{n % TOPICS}{ending}" for ending in random.choice(endings, 8)) for n in range(600)]
    (tmp_path / file).write_text("\n".join(["summary", *lines]), "utf-16")
    data, settings = with_unknown_words(), QUICK["ter"] | {"h2": "paragraphs"}
    assert auc(fitted(data, "ter", unlabelled=str(tmp_path / file), **settings), books(60, 120)) > 0.85
    assert auc(fitted(data, "ter", **settings), books(60, 120)) < 0.7


def test_ter_without_text_still_learns_who_likes_what():
    assert auc(fitted(Shop(shop(art=0).interactions, None), "ter"), books(0, 120)) > 0.95


@pytest.mark.parametrize("settings", [QUICK["tmh"], PUBLISHED_TMH], ids=["default", "published"])
def test_only_tmh_with_memory_ranks_unread_items(settings):
    data = shop(art=0, unread=60)
    assert auc(fitted(data, "tmh", **settings), books(60, 120)) > 0.85
    assert auc(fitted(data, "tmh", memory=False, **settings), books(60, 120)) == 0.5


def test_mnet_itself_carries_the_text():
    """As published there is no warm start, and a book with one reader has nothing else to go by."""
    log = pl.DataFrame({"user": [f"u{n % 60}" for n in range(6000)], "item": books(0, 6000)})
    data, settings = Shop({"books": log}, shop(users=1, items=6000, art=0).items), PUBLISHED_TMH | {"epochs": 3}
    assert auc(fitted(data, "tmh", **settings), books(0, 600)) > 0.85
    assert auc(fitted(data, "tmh", memory=False, **settings), books(0, 600)) < 0.6


@pytest.mark.parametrize("settings", [QUICK["tmh"], PUBLISHED_TMH], ids=["default", "published"])
def test_only_tmh_with_transfer_serves_users_from_the_source_domain(settings):
    logs, tables = shop(users=360, items=60, books=2, telling_text=False)
    newcomers = [f"u{n}" for n in range(300, 360)]
    data = Shop(logs | {"books": logs["books"].filter(~pl.col("user").is_in(newcomers))}, tables)
    assert auc(fitted(data, "tmh", "books", **settings), books(0, 60), newcomers) > 0.8
    assert auc(fitted(data, "tmh", "books", transfer=False, **settings), books(0, 60), newcomers) == pytest.approx(0.5)


def test_without_a_target_each_domain_is_served_from_the_others():
    logs, tables = shop(users=360, items=60, books=3, telling_text=False)
    logs["films"], tables["films"] = (
        part["art"].with_columns(pl.col("item").str.replace("a", "f")) for part in (logs, tables)
    )
    newcomers = {
        domain: [f"u{n}" for n in range(start, start + 30)] for domain, start in zip(logs, (0, 30, 60), strict=True)
    }
    logs = {domain: log.filter(~pl.col("user").is_in(newcomers[domain])) for domain, log in logs.items()}
    found = fitted(Shop(logs, tables), "tmh", **QUICK["tmh"])
    for domain, users in newcomers.items():
        assert auc(found, tables[domain]["item"].to_list(), users) > 0.8


@pytest.mark.parametrize("model", ["ter", "tmh"])
def test_weights_act_in_training(model):
    """Most likes are at random, and only their weight tells them from the true ones. There is no text."""
    logs = shop(art=0, books=3).interactions
    noise = shop(art=0, books=12, seed=1).interactions["books"].with_columns(pl.col("user").shuffle(0))

    def likeness_within_topics(weight):
        log = pl.concat([logs["books"].with_columns(weight=1.0), noise.with_columns(weight=weight)])
        found = fitted(Shop({"books": log}, None), model, epochs=6)
        vectors, ids = found.model.item_vectors(np.arange(120)), found.dataset.items["item"]
        return topic_auc(vectors @ vectors.T, ids, ids)

    assert likeness_within_topics(0.01) > likeness_within_topics(1.0) + 0.1
