"""similar, search, audience and explain, and the objects that they return."""

import numpy as np
import pytest
from core import shop
from sklearn.feature_extraction.text import TfidfVectorizer

import thawrec


@pytest.fixture(scope="module")
def rec():
    rec = shop.fit(model="thaw", preset="fast")
    rec.add_items(shop.items("n", range(4)), "books")
    return rec


def test_text_likeness_is_the_cosine_of_tf_idf(rec):
    table = rec.item_table()
    titles = dict(zip(table["item"], table["title"], strict=True))
    tfidf = TfidfVectorizer(min_df=2, sublinear_tf=True).fit(title for item, title in titles.items() if item[0] != "n")
    for found, text in [
        (rec.similar("n1", by="text", k=300), titles["n1"]),
        (rec.search("soup oven", k=400), "soup oven"),
    ]:
        cosines = (tfidf.transform(map(titles.get, found.items)) @ tfidf.transform([text]).T).toarray()[:, 0]
        assert found.scores == pytest.approx(cosines, abs=1e-5) and "n2" in found.items


def test_similar_stays_in_its_domain_unless_asked(rec):
    assert {row.domain for row in rec.similar("f1")} == {"films"}
    for by in ("text", "together", "both"):
        across = rec.similar(["f1", "nothing"], domain="books", by=by, k=5)
        assert {(row.domain, shop.topic(row.item)) for row in across} == {("books", 1)} and across.skipped == [
            "nothing"
        ]
    assert "b1" not in rec.similar("b1", k=1000).items


def test_together_needs_no_text():
    rec = shop.fit(shop.tables()[0]["books"], None, "thaw", preset="fast")
    assert {shop.topic(item) for item in rec.similar("b1", by="together").items} == {1}
    with pytest.raises(thawrec.InputError, match="similarity by text"):
        shop.fit().similar("b1", by="together")


def test_taste_orders_what_matches(rec):
    for user in (0, 1):
        found = rec.search("rocket orbit planet comet bread butter oven spice", f"u{user}", personal=1, k=5)
        assert {shop.topic(item) for item in found.items} == {user} and not set(found.items) & shop.liked(f"u{user}")
        narrow = rec.search(
            "rocket orbit planet comet bread butter oven spice", f"u{user}", personal=1, allow=found.items[2]
        )
        assert narrow.scores == found.scores[2:3]
    assert {row.basis for row in rec.search("xyzzy")} == {"popularity"}


def test_an_audience_has_the_scores_of_recommend_and_has_not_seen_the_item(rec):
    found = rec.audience("b1", k=1000)
    assert set(found.users) == {user for user in rec.users if "b1" not in shop.liked(user)}
    assert found.scores == sorted((rec.rank(user, ["b1"]).scores[0] for user in found.users), reverse=True)
    assert [row.rank for row in found][:3] == [1, 2, 3] and rec.audience("b1", k=3).users == found.users[:3]
    assert rec.audience("n1", users=["u0", "u1", "nobody"]).users == ["u1", "u0"]
    draft = rec.audience("murder and a witness", k=2)
    assert draft.to_polars().rows() == list(draft) and draft.items == [None, None]
    for row in rec.audience("murder and a witness", k=2, explain=True):
        named = [reason.split()[0] for reason in row.because.split("; ")]
        assert set(named) <= shop.liked(row.user) and list(map(shop.topic, named)) == [2, 2]


def test_reasons_name_domains_and_shared_words(rec):
    why = rec.explain("u101", "n1")
    assert why.basis == "other_domains" and set(why.items) <= shop.liked("u101")
    assert {reason.domain for reason in why} == {"films"}
    assert np.all(np.diff([reason.weight for reason in why]) <= 0)
    own, other = (set(title.split()) for title in rec.titles(["n1", why.items[0]]))
    assert why[0].words and set(why[0].words) == own & other - {"the"}
    row = rec.recommend("u101", allow=["n1"], explain=True)[0]
    assert row.because.startswith(f"{why.items[0]} in films ({why[0].words[0]}")
    assert not rec.explain("stranger", "n1").reasons


def test_results_in_every_form(rec):
    found = rec.recommend_many(["u0", "stranger"], k=2)
    assert found.to_polars().columns == list(found.to_pandas()) == ["user", "item", "domain", "rank", "score", "basis"]
    assert found.to_polars().rows() == list(found)
    assert str(found).splitlines()[4].split()[:2] == ["stranger", found.items[3]]
    for empty in (
        rec.recommend_many([]),
        rec.recommend("u0", allow=[]),
        rec.rank("u0", []),
        rec.audience("b1", users=[]),
    ):
        assert empty.to_polars().schema == found.to_polars().schema and not empty and empty.items == []
    assert "\x1b" not in str(rec.recommend("\x1b[2J"))


def test_a_scorer_that_breaks_the_rules_gets_an_error_and_leaks_nothing():
    class Careless(thawrec.Scorer):
        def candidates(self, queries, eligible, n):
            return np.tile(np.arange(len(self.items)), (queries.size, 1))

        def score(self, queries, items):
            return np.where(items == 0, np.nan, -items) if queries.size == 1 else np.zeros(3)

    rec = shop.fit(model=Careless)
    found = rec.recommend("u1", domain="books", k=1000).items
    assert found[-1] == "b0" and len(found) == 260 - 12
    with pytest.raises(thawrec.ThawrecError, match="must return the shape"):
        rec.recommend_many(["u0", "u1"])
