"""A forget erases the right person, and nothing brings their past back."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from core import shop

import thawrec
from thawrec.fitting import fit_into

ITEMS = shop.items("b", range(20))


def event(user, item, hours_ago, zone=True, **fields):
    moment = datetime.now(UTC) - timedelta(hours=hours_ago)
    return {"user": user, "item": item, "time": moment.replace(tzinfo=UTC if zone else None).isoformat(), **fields}


def others(**fields):
    return [event(f"u{number % 7}", f"b{number % 20}", 30 + number, **fields) for number in range(60)]


def refit(how, folder, log):
    if how == "into":
        fit_into(folder, log, ITEMS, {"model": "popular"})
    else:
        shop.fit(log, ITEMS).save(folder)
    return thawrec.load(folder)


@pytest.mark.parametrize("separate", [True, ["films"]])
@pytest.mark.parametrize(("domain", "message"), [("film", "Unknown domain"), (None, "name the user's domain")])
def test_a_wrong_or_missing_domain_erases_nobody(separate, domain, message):
    rec = shop.fit(separate_users=separate, target="books")
    with pytest.raises(thawrec.InputError, match=message):
        rec.forget_user("u61", domain)
    assert rec.forget_user("u61", "films") == 1
    assert [len(rec.history("u61", domain)) for domain in ("books", "films")] == [12, 0]


@pytest.mark.parametrize("how", ["into", "save"])
def test_local_times_ahead_of_utc_are_no_return(tmp_path, how):
    log = [*others(zone=False), event("ada", "b1", -9, zone=False)]
    shop.fit(log, ITEMS).save(tmp_path)
    thawrec.load(tmp_path, live=True).forget_user("ada")
    assert "ada" not in refit(how, tmp_path, log).users


def test_a_late_batch_revives_nobody(tmp_path):
    shop.fit(others(), ITEMS).save(tmp_path)
    rec = thawrec.load(tmp_path, live=True)
    batch = [event("ada.lovelace", "b1", 0.5), event("bob", "b1", 0.5)]
    early = rec.read(None, batch)
    rec.forget_user("ada.lovelace")
    rec.apply(early)
    late = rec.read(None, batch)
    assert late.events["user"].to_list() == ["bob"] and "Left out 1 event " in late.notes[-1]
    rec.add_interactions([event("ada.lovelace", "b2", -3, zone=False)])
    assert "bob" in rec.users and b"ada.lovelace" not in shop.all_bytes(tmp_path)
    rec.add_interactions([event("ada.lovelace", "b3", 0), {"user": "ada.lovelace", "item": "b4"}])
    assert sorted(rec.history("ada.lovelace")["item"]) == ["b3", "b4"]


@pytest.mark.parametrize(("how", "kept"), [("into", {"b1": 1, "b2": 2}), ("save", {"b2": 2})])
def test_a_user_who_comes_back_gets_no_old_feedback(tmp_path, how, kept):
    log = [*others(), event("ada", "b1", 50), event("ada", "b3", 50)]
    shop.fit(log, ITEMS).save(tmp_path)
    thawrec.load(tmp_path, live=True).forget_user("ada")
    log += [event("ada", item, 0) for item in ("b1", "b2", "b2")]
    assert dict(refit(how, tmp_path, log).history("ada").select("item", "weight").rows()) == kept


@pytest.mark.parametrize(
    ("before", "name", "after", "in_books"),
    [
        (True, "movies", True, 12),
        (False, "films", True, 0),
        (["films"], "films", False, 0),
        (True, "films", ["films"], 12),
    ],
)
def test_a_forget_follows_the_user_to_another_id(tmp_path, before, name, after, in_books):
    shop.fit(separate_users=before).save(tmp_path)
    thawrec.load(tmp_path, live=True).forget_user("u61", "films")
    for _ in range(2):
        shop.fit(*({"books": by["books"], name: by["films"]} for by in shop.tables()), separate_users=after).save(
            tmp_path
        )
        rec = thawrec.load(tmp_path)
        assert [len(rec.history("u61", domain)) for domain in ("books", name)] == [in_books, 0]
        assert len(rec.history("u62", name)) >= 5


def test_tmh_keeps_no_word_that_one_user_alone_wrote():
    signed = pl.when(user="u5").then(pl.lit("gripping, says lovelace")).otherwise(pl.lit("gripping"))
    log = shop.tables()[0]["books"].with_columns(review=signed)
    words = shop.fit(log, shop.tables()[1]["books"], "tmh", review_column="review").scorer.vocabulary.words
    assert "gripping" in words and "lovelace" not in words
