"""The promises that every model keeps, a user's own included."""

import numpy as np
import polars as pl
import pytest
from core import shop

import thawrec
from thawrec.models import MODELS


class Overlap(thawrec.Scorer):
    """A user's own model: the words that an item shares with the history, and a table that it learnt."""

    @classmethod
    def fit(cls, dataset, items, settings, options):
        return cls(items, settings, {"bonus": np.float32([0.001]), "nothing": np.zeros((0, 3))}, {})

    def score(self, queries, items):
        words, rows = self.items.corpus.words, []
        for query, own in zip(queries.each(), items, strict=True):
            rows.append(words(own.clip(0)) @ (query.weights @ words(query.items)) + self.fitted["bonus"][0])
        return np.array(rows)


USERS = ["u0", "u1", "u61", "u100", "stranger"]
NEW = shop.items("a", range(40))  # their ids come before those of the fit


def options_for(model):
    return {"model": model, "encoder": shop.Hashing()} | ({"target": "books"} if model == "tmh" else {})


@pytest.fixture(scope="module", params=[*MODELS, Overlap], ids=lambda model: getattr(model, "__name__", model))
def model(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(model, tmp_path_factory):
    folder, recommender = tmp_path_factory.mktemp("model"), shop.fit(**options_for(model))
    recommender.save(folder)
    return recommender, folder


def reopen(folder, model):
    uses_encoder = model != "popular"
    return thawrec.load(
        folder, model=None if isinstance(model, str) else model, encoder=shop.Hashing() if uses_encoder else None
    )


@pytest.fixture
def fresh(model, fitted):
    return reopen(fitted[1], model)


@pytest.fixture(scope="module")
def rec(model, fitted):
    recommender = reopen(fitted[1], model)
    recommender.add_items(NEW, domain="books")
    return recommender


@pytest.fixture
def personal(model):
    if model == "popular":
        pytest.skip("popular has one list for everyone")


@pytest.mark.parametrize("user", USERS)
def test_a_list_has_every_eligible_item_up_to_k_in_order(rec, user):
    books = {f"b{number}" for number in range(260)} | set(NEW["item"])
    everything = rec.recommend(user, domain="books", k=1000)
    assert sorted(everything.items) == sorted(books - shop.liked(user))
    assert [row.rank for row in everything] == list(range(1, len(everything) + 1))
    assert list(everything) == sorted(everything, key=lambda row: (-row.score, row.domain, row.item))
    assert np.isfinite(everything.scores).all()


@pytest.mark.parametrize("user", USERS)
def test_shorter_lists_are_prefixes(rec, user):
    longest = list(rec.recommend(user, domain="books", k=50))
    assert len(longest) == 50
    for k in (1, 7, 49):
        assert list(rec.recommend(user, domain="books", k=k)) == longest[:k]


@pytest.mark.parametrize("user", USERS)
def test_scores_depend_on_no_filter_and_filters_come_before_the_cut(rec, user):
    everything = rec.recommend(user, domain="books", k=1000)
    scores = dict(zip(everything.items, everything.scores, strict=True))
    few = [f"b{number}" for number in range(2, 260, 17)]
    narrow = rec.recommend(user, domain="books", allow=few)
    assert narrow.items == [item for item in everything.items if item in few][:10]
    asked = [{"new_only": True}, {"where": {"topic": "garden"}}, {"exclude": everything.items[:5]}, {"k": 3}]
    lists = [
        narrow,
        rec.rank(user, few[::-1], domain="books"),
        *(rec.recommend(user, domain="books", **o) for o in asked),
    ]
    assert [len(rows) for rows in lists] == [10, len(few), 10, 10, 10, 3]
    assert all(scores.get(row.item, row.score) == row.score for rows in lists for row in rows)
    assert not set(lists[4].items) & set(everything.items[:5])
    assert np.allclose(rec.score_matrix([user], everything.items, "books")[0], everything.scores, 1e-3, 1e-4)


def test_a_batch_equals_single_requests(rec):
    for options in ({}, {"new_only": True, "k": 30}, {"cap": {"author": 1}, "new_slots": 2}, {"offset": 45}):
        singles = [row for user in USERS for row in rec.recommend(user, domain="books", **options)]
        assert list(rec.recommend_many(USERS, domain="books", **options)) == singles
    assert set(rec.recommend_many(k=1).users) == {f"u{number}" for number in range(120)}


def test_saving_changes_nothing(model, fitted, fresh, tmp_path):
    assert fresh.recommend_many(USERS) == fitted[0].recommend_many(USERS)
    fresh.add_items(NEW, domain="books")
    fresh.add_interactions([{"user": "stranger", "item": "a1"}, {"user": "u0", "item": "a2"}], domain="books")
    fresh.save(tmp_path / "copy")
    assert reopen(tmp_path / "copy", model).recommend_many(USERS, k=40) == fresh.recommend_many(USERS, k=40)
    suffixes = {path.suffix for path in (tmp_path / "copy").rglob("*.*")}
    assert suffixes == {".json", ".safetensors", ".parquet", ".sqlite"}


def test_adding_one_at_a_time_equals_adding_at_once(rec, fresh):
    for row in NEW.reverse().iter_rows(named=True):
        fresh.add_items([row], domain="books")
    for user in USERS:
        one, other = (model.recommend(user, domain="books", new_only=True, k=20) for model in (rec, fresh))
        assert one.scores == pytest.approx(other.scores, rel=2e-3, abs=2e-3)
        assert len(set(one.items) ^ set(other.items)) <= 2


def test_the_same_seed_gives_the_same_model(model, fitted):
    assert shop.fit(**options_for(model)).recommend_many(USERS) == fitted[0].recommend_many(USERS)


def test_basis_says_what_a_row_rests_on(model, rec):
    bases = {user: {row.basis for row in rec.recommend(user, domain="books")} for user in ("u0", "u100", "stranger")}
    expected = ["popularity"] * 3 if model == "popular" else ["history", "other_domains", "popularity"]
    assert list(bases.values()) == [{basis} for basis in expected]
    disliking = rec.recommend(history=[{"item": "b0", "type": "dislike"}], domain="books", k=1000)
    assert {row.basis for row in disliking} == {"popularity"} and "b0" not in disliking.items


def test_hidden_items_never_appear(fresh):
    top = fresh.recommend("u0", domain="books").items[:3]
    fresh.hide_items(top)
    lists = [
        fresh.recommend("u0", k=1000),
        fresh.similar("b0", k=1000),
        fresh.search("rocket", k=1000),
        fresh.rank("u0", top),
    ]
    assert not set(top) & {item for rows in lists for item in rows.items}
    fresh.unhide_items(top)
    assert fresh.recommend("u0", domain="books").items[:3] == top


@pytest.mark.usefixtures("personal")
def test_the_planted_topic_is_found_for_new_items_and_across_domains(rec):
    for users, new_only in ((range(20), False), (range(20), True), (range(100, 120), False)):
        rows = rec.recommend_many([f"u{user}" for user in users], domain="books", k=5, new_only=new_only)
        assert np.mean([shop.topic(row.item) == shop.topic(row.user) for row in rows]) > 0.7


@pytest.mark.usefixtures("personal")
def test_a_history_of_new_items_gets_related_ones(rec):
    found = rec.recommend(history=["a1", "a5", "nothing"], domain="books", k=70)
    assert found.skipped == ["nothing"]
    assert np.mean([shop.topic(item) == 1 for item in found.items[:10]]) >= 0.8
    assert any(item.startswith("a") and shop.topic(item) == 1 for item in found.items)


@pytest.mark.usefixtures("personal")
def test_events_move_a_list_at_once(fresh):
    fresh.add_interactions([{"user": "newcomer", "item": f"b{number}"} for number in (2, 6, 10)], domain="books")
    found = fresh.recommend("newcomer", domain="books")
    assert found.items == fresh.recommend(history=["b2", "b6", "b10"], domain="books").items
    assert np.mean([shop.topic(item) == 2 for item in found.items]) >= 0.8


@pytest.mark.usefixtures("personal")
def test_explanations_are_faithful(rec):
    """Dropping the top reason costs the item more than dropping another item of the history."""
    wins = []
    for user in range(12):
        history = [*sorted(shop.liked(f"u{user}"))[:4], f"b{user + 1}"]
        item = rec.recommend(history=history, domain="books", k=1).items[0]
        top = rec.explain(item=item, history=history).items[0]
        without = {one: rec.rank(None, [item], history=[i for i in history if i != one]).scores[0] for one in history}
        wins += [without[top] <= without[other] for other in history if other != top]
    assert np.mean(wins) >= 0.9


@pytest.mark.usefixtures("personal")
def test_other_questions_find_the_topic(rec):
    assert {shop.topic(item) for item in rec.similar("a2", k=5).items} == {2}
    assert {shop.topic(item) for item in rec.search("bread and butter", "u0", k=5).items} == {1}
    assert np.mean([shop.topic(user) == 3 for user in rec.audience("a3").users]) >= 0.8
    assert {shop.topic(user) for user in rec.audience(text="a comet in orbit").users} == {0}


def test_a_forgotten_user_is_a_stranger(model, fresh, tmp_path):
    fresh.forget_user("u61")
    fresh.save(tmp_path)
    assert b"u61" not in shop.all_bytes(tmp_path).replace(next(tmp_path.rglob("fitted.*")).read_bytes(), b"")
    again = reopen(tmp_path, model)
    assert again.recommend("u61").items == again.recommend("stranger").items
    again.add_interactions([{"user": "u61", "item": "b2"}], domain="books")
    assert again.recommend("u61").scores == again.recommend(history=["b2"]).scores


def _edges():
    log, books = shop.tables()[0]["books"], shop.items("b", range(260))
    few = log.head(100)
    odd = ["007", "7", "NA", "null", str(2**53 + 1), str(2**53), "a,b", "é ü"]
    crawl = pl.DataFrame({"user": "u0", "item": [f"b{number % 250}" for number in range(50_000)], "time": shop.START})
    return {
        "twenty interactions": (log.head(20), books),
        "one user": (log.filter(user="u0"), books),
        "one interaction": (log.head(1), books.filter(pl.col("item").is_in([log["item"][0], "b1"]))),
        "no times": (few.drop("time"), books),
        "no text": (few, books.with_columns(title=pl.lit(""))),
        "no item table": (few, None),
        "items missing from the table": (few, books.head(100)),
        "a user with 50,000 events": (pl.concat([few, crawl.cast(few.schema)]), books),
        "odd ids": (pl.DataFrame({"user": ["u0", "007", "NA", "7"] * 2, "item": odd}), None),
        "no user in common": (
            {"books": few, "films": shop.clicks("f", 60, range(200, 210), 5)},
            {"books": books, "films": shop.items("f", range(60))},
        ),
    }


@pytest.mark.parametrize("edge", _edges())
def test_edges(model, edge, tmp_path):
    log, catalogue = _edges()[edge]
    if not isinstance(log, dict):
        log, catalogue = {"books": log}, None if catalogue is None else {"books": catalogue}
    rec = shop.fit(log, catalogue, **options_for(model))
    rec.add_items(NEW.head(3), domain="books")
    books = {*log["books"]["item"], *(catalogue["books"]["item"] if catalogue else ()), "a0", "a1", "a2"}
    for user in ("u0", "u200", "007", "stranger"):
        found = rec.recommend(user, domain="books", k=1000)
        assert sorted(found.items) == sorted(books - set(log["books"].filter(user=user)["item"]))
        assert np.isfinite(found.scores).all()
    rec.save(tmp_path)
    assert reopen(tmp_path, model).recommend_many() == rec.recommend_many()
    assert len(rec.similar("a0", k=2)) == 2 and len(rec.audience("a0", k=1)) == 1
    assert rec.explain("u0", "a0").score == rec.rank("u0", ["a0"]).scores[0]
