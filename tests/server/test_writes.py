import gc
import shutil
import weakref

import pytest
from server.running import ask, fit_shop, ids, refusal, shop

import thawrec

CLICK = {"user": "newcomer", "item": "b1"}


def weights(client, user):
    return {event["item"]: event["weight"] for event in ask(client, "history", user=user)["events"]}


@pytest.mark.parametrize("name", ["007", "a/b?c#d", "книга 1 📚", "<b>", "9007199254740993"])
def test_any_text_is_an_id(writer, folder, name):
    ask(writer, "items", items=[{"item": name, "title": "Zebra stripes on a coral reef"}], domain="books")
    ask(writer, "interactions", interactions=[{"user": name, "item": name, "domain": "books"}])
    assert weights(writer, name) == {name: 1}
    assert ids(ask(writer, "recommend", user=name)) == thawrec.load(folder).recommend(name).items
    assert ids(ask(writer, "recommend", user="u1", allow=[name])) == [name]


def test_a_batch_of_items_gives_the_lists_that_python_does(writer, saved):
    items = [row | {"item": f"copy of {row['item']}"} for row in shop()["new_books.csv"].to_dicts()]
    assert ask(writer, "items", items=items, domain="films") == {"rows": 40, "repeated": False}
    model = thawrec.load(saved)
    model.add_items(items, "films")
    expected = model.recommend("u1", domain="films", new_only=True, k=100)
    rows = ask(writer, "recommend", user="u1", domain="films", new_only=True, k=100)["items"]
    assert len(rows) >= 40
    assert {row["item"]: row["score"] for row in rows} == pytest.approx({r.item: r.score for r in expected}, abs=1e-3)


def test_one_bad_row_refuses_the_whole_batch(writer):
    items = [{"item": f"n{number}", "title": "A title", "price": 5} for number in range(100)]
    items[-1]["price"] = ["not", "a", "number"]
    before = writer.get("/v1/info").json()
    assert refusal(writer.post("/v1/items", json={"items": items, "domain": "books"})) == 422
    assert writer.get("/v1/info").json() == before


def test_dropped_rows_are_reported(writer):
    answer = ask(writer, "interactions", interactions=[CLICK, {"user": None, "item": "b2"}], domain="books")
    assert answer["rows"] == 1 and "Dropped" in answer["notes"][0]


def test_a_retry_counts_once_and_a_new_write_counts(writer):
    def send(key, **changes):
        return ask(writer, "interactions", key, interactions=[CLICK | changes], domain="books")["repeated"]

    assert [send("first"), send("first"), send("second"), send(None)] == [False, True, False, False]
    assert not send("first", item="b2")
    assert [send(None, item="b3", time="2026-03-01T10:00:00Z") for _ in range(2)] == [False, True]
    assert weights(writer, "newcomer") == {"b1": 3, "b2": 1, "b3": 1}


def test_a_late_retry_does_not_undo_a_later_write(writer):
    ask(writer, "hide", "hiding", items=["b1"])
    assert ids(ask(writer, "recommend", allow=["b1"])) == []
    ask(writer, "unhide", items=["b1"])
    ask(writer, "hide", "hiding", items=["b1"])
    assert ids(ask(writer, "recommend", allow=["b1"])) == ["b1"]
    ask(writer, "remove", items=["b1"])
    assert ids(ask(writer, "recommend", allow=["b1"])) == []


def test_a_forgotten_user_is_in_no_file(writer, folder):
    def traces():
        return [path.name for path in folder.rglob("*") if path.is_file() and b"a-private-person" in path.read_bytes()]

    events = [{"user": user, "item": "b1"} for user in ("a-private-person", "newcomer")]
    ask(writer, "interactions", "a-private-person/1", interactions=events, domain="books")
    assert traces() == ["journal.sqlite"]
    assert ask(writer, "forget", user="a-private-person") == {"count": 1}
    assert traces() == [] and "a-private-person" not in thawrec.load(folder).users
    assert (weights(writer, "a-private-person"), weights(writer, "newcomer")) == ({}, {"b1": 1})


def test_the_server_sees_what_python_writes(writer, folder):
    thawrec.load(folder, live=True).add_interactions([CLICK], "books")
    assert weights(writer, "newcomer") == {"b1": 1}


def test_a_damaged_refit_is_refused_and_a_sound_one_follows(writer, folder, tmp_path):
    before = ask(writer, "recommend", user="u1")
    sound = shutil.copytree(folder, tmp_path / "sound")
    fit_shop(model="content").save(sound)
    damaged = shutil.copytree(sound, tmp_path / "damaged")
    next(damaged.glob("*/state.safetensors")).write_bytes(b"cut short")
    (damaged / "changed").write_bytes(b"another change")

    folder.rename(tmp_path / "old")
    damaged.rename(folder)
    assert ask(writer, "recommend", user="u1") == before
    assert writer.get("/readyz").json().keys() == {"status", "refused"}
    assert "thawrec_model_refused 1.0" in writer.get("/metrics").text
    assert refusal(writer.post("/v1/hide", json={"items": ["b1"]})) == 503
    assert ask(writer, "recommend", user="u1") == before

    shutil.rmtree(folder)
    sound.rename(folder)
    assert writer.get("/readyz").json() == {"status": "ready"}
    assert ids(ask(writer, "recommend", user="u1")) == thawrec.load(folder).recommend("u1").items != ids(before)


def test_a_refit_that_a_write_meets_first_is_still_warmed_and_logged(writer, folder, caplog):
    caplog.set_level("INFO", "thawrec.server")
    live = writer.app.state.live
    fit_shop(model="popular").save(folder)
    live.model.hide_items(["b1"])
    writer.portal.call(live.catch_up)
    assert caplog.text.count("Serving a refitted model") == 1


def test_a_replaced_model_is_freed_without_the_garbage_collector(writer, folder):
    """Workers freeze their first model out of its sight."""
    ask(writer, "items", items=[{"item": "b900", "title": "The Lunar Garden"}], domain="books")
    ask(writer, "recommend", user="u1", where="price<20", cap={"author": 1}, new_slots=1, explain=True)
    for route, body in {"similar": {"items": "b1"}, "search": {"text": "moon"}, "audience": {"item": "b1"}}.items():
        ask(writer, route, **body)
    state = writer.app.state.live.model.state
    parts = [weakref.ref(part) for part in (state, state.scorer, state.catalogue, state.histories, state.items.corpus)]
    del state
    fit_shop(model="popular").save(folder)
    gc.freeze()
    try:
        assert writer.get("/v1/info").json()["model"] == "popular"
        assert [part() for part in parts] == [None] * len(parts)
    finally:
        gc.unfreeze()


def test_events_that_a_refit_lacked_can_be_sent_again(writer, folder):
    events = [CLICK | {"domain": "books", "time": "2024-03-01T10:00:00Z"}]
    ask(writer, "interactions", interactions=events)
    fit_shop().save(folder)
    ask(writer, "unhide", items=["b2"])  # a write meets the refit at once
    assert weights(writer, "newcomer") == {}
    assert [ask(writer, "interactions", interactions=events)["repeated"] for _ in range(2)] == [False, True]
    assert weights(writer, "newcomer") == {"b1": 1}
