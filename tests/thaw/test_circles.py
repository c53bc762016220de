"""Domains that tell nothing about each other are found, and learnt apart."""

import numpy as np
import polars as pl
import pytest

import thawrec
from thawrec.models.thaw.circles import weights_within

GROUPS, ITEMS = 12, 360
QUICK = {"encoder": "none", "preset": "fast", "ranker_steps": 100, "threads": 1}


def clicks(prefix, groups, users=range(900)):
    """Each user likes items of their group, and is as busy in every domain. Group -1 likes what is popular."""
    random, rows = np.random.default_rng(ord(prefix)), []
    for user in users:
        among = np.arange(groups[user], ITEMS, GROUPS) if groups[user] >= 0 else np.arange(ITEMS)
        chances = 1 / np.arange(1, len(among) + 1)
        rows += [
            (f"u{user}", f"{prefix}{n}") for n in random.choice(among, 2 + user % 11, False, chances / chances.sum())
        ]
    return pl.DataFrame(rows, ["user", "item"], orient="row")


TASTE, OTHER_TASTE = np.random.default_rng(0).integers(GROUPS, size=(2, 900))
NO_TASTE = np.full(900, -1)


@pytest.mark.parametrize(
    ("films", "circles"),
    [
        (clicks("f", TASTE), [0, 0]),
        (clicks("f", np.where(np.arange(900) % 3, OTHER_TASTE, TASTE)), [0, 0]),  # a third of the users agree
        (clicks("f", OTHER_TASTE), [0, 1]),
        (clicks("f", NO_TASTE), [0, 1]),
        (clicks("f", NO_TASTE, range(300)), [0, 0]),  # too few in common to tell
    ],
)
def test_domains_are_kept_apart_only_on_evidence(films, circles):
    rec = thawrec.fit({"books": clicks("b", TASTE), "films": films}, **QUICK | {"ranker_steps": 0})
    assert list(rec.scorer.fitted["circles"]) == circles


def test_a_history_counts_only_within_its_circle(tmp_path):
    logs = {"books": clicks("b", TASTE), "films": clicks("f", OTHER_TASTE), "games": clicks("g", TASTE)}
    thawrec.fit(logs, **QUICK).save(tmp_path)
    rec = thawrec.load(tmp_path)
    assert list(rec.scorer.fitted["circles"]) == [0, 1, 0]

    def scores(*history):
        return {row.item: row.score for row in rec.rank(history=history, items=["b13", "b14", "f13", "f14"])}

    mixed, books, films = scores("b1", "f2", "g25"), scores("b1", "g25"), scores("f2")
    assert mixed == {"b13": books["b13"], "b14": books["b14"], "f13": films["f13"], "f14": films["f14"]}
    assert mixed["b13"] > mixed["b14"] and mixed["f14"] > mixed["f13"]
    assert {reason.item for reason in rec.explain(history=["b1", "f2", "g25"], item="b13").reasons} <= {"b1", "g25"}
    users = [f"u{user}" for user in range(40)]
    assert rec.recommend_many(users).items == [item for user in users for item in rec.recommend(user).items]
    for domain, taste in (("books", TASTE), ("films", OTHER_TASTE)):
        rows = rec.recommend_many(users, domain=domain, k=3)
        assert np.mean([int(row.item[1:]) % GROUPS == taste[int(row.user[1:])] for row in rows]) > 0.95


def test_someone_with_nothing_in_a_circle_keeps_their_whole_history():
    inside, weights = np.array([1, 0, 0, 0, 1, 0], bool), np.array([1, 2, 3, 4, 0, 5], np.float32)
    assert list(weights_within(inside, np.array([0, 2, 2, 4, 6]), weights)) == [1, 0, 3, 4, 0, 5]
