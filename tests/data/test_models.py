"""What was read acts in a fitted, saved and loaded model."""

import pytest

import thawrec

T, DAY = 1_700_000_000, 86400
ITEMS = [{"item": f"i{n}", "title": f"{'red apple' if n % 2 else 'blue boat'} number{n}", "price": n} for n in range(8)]


def fit(interactions, items=ITEMS, **options):
    return thawrec.fit(interactions, items, model="content", encoder="none", threads=1, **options)


def events(*rows):
    return [dict(zip(("user", "item", "event", "time"), row, strict=True)) for row in rows]


def test_an_export_gives_the_lists_of_a_clean_table_today_and_tomorrow(write, tmp_path):
    clean = fit([{"user": "007", "item": "i1", "rating": 9, "time": "2024-03-14"}])
    shop = "".join(f"{item['item']};<p>{item['title']}</p>;{item['price']},00\r\n" for item in ITEMS)
    log = write("Export\nKäufer;SKU;Stars;Date\n007;i1;9,0;14.03.2024\n".encode("cp1252"))
    fit(log, write(f"SKU;Title;price\r\n{shop}".encode("utf-16"), "shop.csv"), user_column="Käufer").save(
        tmp_path / "model"
    )
    messy = thawrec.load(tmp_path / "model")
    assert messy.recommend("007").to_polars().equals(clean.recommend("007").to_polars())

    clean.add_interactions([{"user": "007", "item": "i2", "rating": 9}, {"user": "007", "item": "i1", "rating": 5}])
    messy.add_interactions(write("Käufer;SKU;Stars;Date\n007;i2;9;01.04.2024\n007;i1;5;02.04.2024\n"))
    for rec in (clean, messy):
        assert rec.recommend("007", k=2, where={"price": {"min": 3}}).items == ["i4", "i6"]


def test_a_dislike_undoes_a_like_at_fit_later_and_in_a_request():
    likes, dislike = events(("u", "i1", "purchase", T), ("u", "i2", "view", T)), events(("u", "i1", "return", T + 1))
    later = fit(likes)
    assert later.recommend("u", k=1).items == ["i3"]
    in_request = later.recommend("u", history=[{"item": "i1", "type": "dislike"}])
    later.add_interactions(dislike)
    for found in (fit(likes + dislike).recommend("u"), later.recommend("u"), in_request):
        assert found.items[:3] == ["i0", "i4", "i6"]
        assert "i1" not in found.items


def test_a_skip_undoes_nothing():
    rec = fit(events(("u", "i1", "purchase", T), ("u", "i2", "view", T)))
    rec.add_interactions([{"user": "u", "item": "i1", "event": "skip"}])
    assert rec.recommend("u", k=1).items == ["i3"]


def test_items_come_back_after_their_cooldown():
    log = events(("u", "i1", "view", T), ("u", "i2", "purchase", T), ("v", "i3", "view", T + 2 * DAY))
    rec = fit(log, seen={"view": "1d", "purchase": "30d"})
    assert {"i1", "i2"} & set(rec.recommend("u").items) == {"i1"}
    assert "i3" not in rec.recommend("v").items


@pytest.mark.parametrize(("domain", "best"), [("books", "i3"), ("films", "i0")])
def test_users_of_unrelated_domains_ask_by_their_plain_id(domain, best):
    logs = {"books": [{"user": 1, "item": "i1"}], "films": [{"user": 1, "item": "i2"}]}
    found = fit(logs, {"books": ITEMS, "films": ITEMS}, separate_users=True).recommend("1", domain=domain, k=1)
    assert found.to_polars().select("user", "item").rows() == [("1", best)]
