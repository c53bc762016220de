"""Saving, refits, forgetting, crashes and several writers."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import polars as pl
import pytest
from core import shop

import thawrec
from thawrec.fitting import fit_into
from thawrec.store import generation, keeper
from thawrec.store.files import StoreError

SECRET = "someone.private@example.org"


@pytest.fixture
def folder(tmp_path):
    shop.fit().save(tmp_path / "model")
    return tmp_path / "model"


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def click(rec, user, item="b1", **options):
    rec.add_interactions([{"user": user, "item": item}], "books", **options)


def test_writes_wait_for_save_unless_live(folder):
    plain, live = thawrec.load(folder), thawrec.load(folder, live=True)
    click(plain, "plain")
    click(live, "live")
    assert thawrec.load(folder).users[120:] == ["live"]
    plain.save(folder)
    assert live.refresh() and not live.refresh()
    assert thawrec.load(folder).users[120:] == plain.users[120:] == live.users[120:] == ["live", "plain"]


def test_a_key_makes_a_retry_harmless(folder):
    for _ in range(2):
        rec = thawrec.load(folder, live=True)
        click(rec, "x", key="order-1")
        rec.compact()
    assert rec.history("x")["weight"].to_list() == [1]


def test_a_load_replays_without_encoding_and_fitted_arrays_are_written_once(tmp_path, monkeypatch):
    monkeypatch.setattr(keeper, "LEAST_DEBT", 1e9)
    shop.fit(encoder=shop.Hashing()).save(tmp_path)
    fitted = next(tmp_path.rglob("fitted.*")).stat().st_ino
    live = thawrec.load(tmp_path, encoder=shop.Hashing(), live=True)
    live.add_items(shop.items("n", range(5)), "books")
    bare = thawrec.load(tmp_path)
    assert bare.recommend_many() == live.recommend_many()
    with pytest.raises(thawrec.InputError, match="needs your encoder 'hashing'"):
        bare.search("soup")
    with pytest.raises(thawrec.InputError, match="would not match"):
        thawrec.load(tmp_path, encoder=shop.Hashing("another"))
    live.compact("0s")
    assert [path.stat().st_ino for path in tmp_path.rglob("fitted.*")] == [fitted]
    with closing(sqlite3.connect(tmp_path / "journal.sqlite")) as journal:
        assert journal.execute("SELECT count(*) FROM entries").fetchone() == (0,)
    assert thawrec.load(tmp_path).recommend_many() == live.recommend_many()


def test_a_follower_gets_past_entries_that_were_compacted_away(folder):
    follower, live = thawrec.load(folder), thawrec.load(folder, live=True)
    click(live, "x")
    live.compact("0s")
    click(live, "y")
    assert follower.refresh() and follower.users[120:] == ["x", "y"]


def test_a_refit_keeps_marks_and_later_writes(folder):
    live = thawrec.load(folder, live=True)
    click(live, "before the data was read")
    live.hide_items(["b0", "b1"])
    live.unhide_items(["b1"])
    live.remove_items(["b2", "b3"])
    live.forget_user("u7")
    live.compact("0s")
    logs, catalogues = shop.tables()
    refit = shop.fit(logs, catalogues | {"books": catalogues["books"].filter(pl.col("item") != "b2")}, "popular")
    click(live, "during the fit")
    live.add_items(shop.items("n", [1]), "books")
    live.compact()
    refit.save(folder)
    assert live.refresh()
    for rec in (live, refit, thawrec.load(folder)):
        assert rec.info()["model"] == "popular"
        assert sorted(rec.recommend(allow=["b0", "b1", "b2", "b3", "n1"]).items) == ["b1", "b3", "n1"]
        assert set(rec.users) ^ {f"u{number}" for number in range(120)} == {"u7", "during the fit"}
        assert rec.history("during the fit")["weight"].to_list() == [1]


def test_saving_additions_never_undoes_a_refit_but_a_fitted_model_can_be_put_back(folder):
    loaded, first = thawrec.load(folder), shop.fit(model="popular")
    first.save(folder)
    click(loaded, "x")
    loaded.save(folder)
    assert thawrec.load(folder).info()["model"] == "popular" and "x" in thawrec.load(folder).users
    shop.fit().save(folder)
    first.save(folder)
    assert thawrec.load(folder).info()["model"] == "popular" and "x" in thawrec.load(folder).users


@pytest.mark.parametrize("live", [True, False])
def test_a_forgotten_id_is_in_no_file(tmp_path, live):
    logs, catalogues = shop.tables()
    logs = {name: log.with_columns(pl.col("user").replace("u61", SECRET)) for name, log in logs.items()}
    shop.fit(logs, catalogues, "thaw", preset="fast").save(tmp_path)
    rec, other, late = thawrec.load(tmp_path, live=live), thawrec.load(tmp_path, live=True), thawrec.load(tmp_path)
    for writer in (rec, other, late):
        writer.add_interactions([{"user": user, "item": "b1"} for user in (SECRET, "stays")], "books", key=None)
    click(other, SECRET, key=f"{SECRET}/1")
    assert SECRET.encode() in shop.all_bytes(tmp_path)
    assert rec.forget_user(SECRET) == 1
    if not live:
        rec.save(tmp_path)
    assert SECRET.encode() not in shop.all_bytes(tmp_path)
    late.save(tmp_path)
    assert other.refresh() and SECRET not in other.users and other.history("stays")["weight"].to_list() == [3]
    shop.fit(logs, catalogues).save(tmp_path)
    assert SECRET.encode() not in shop.all_bytes(tmp_path)
    refit = fit_into(tmp_path, logs, catalogues, {"model": "popular"})
    assert refit.state.histories.users_at_fit == 119 and SECRET.encode() not in shop.all_bytes(tmp_path)


@pytest.mark.parametrize("harm", ["cut", "flip", "delete", "empty"])
def test_damage_to_any_file_is_reported_and_left_alone(folder, tmp_path, harm):
    for number, name in enumerate(path.relative_to(folder) for path in folder.rglob("*.*")):
        copy = shutil.copytree(folder, tmp_path / str(number))
        data = (copy / name).read_bytes()
        middle = 0 if name.suffix in (".json", ".sqlite") else len(data) // 2
        harmed = {"cut": data[: len(data) // 3], "flip": data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]}
        (copy / name).unlink() if harm == "delete" else (copy / name).write_bytes(harmed.get(harm, b""))
        before = snapshot(copy)
        with pytest.raises(StoreError, match="is damaged"):
            thawrec.load(copy, live=True)
        assert snapshot(copy) == before


def test_a_newer_format_is_neither_read_nor_replaced(folder):
    path = next(folder.rglob("manifest.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    before = snapshot(folder)
    for action in (thawrec.load, shop.fit().save):
        with pytest.raises(StoreError, match="format version 2"):
            action(folder)
    assert snapshot(folder) == before


@pytest.mark.parametrize("name", ["notes.txt", "journal.sqlite"])
def test_a_folder_of_other_things_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(StoreError):
            shop.fit().save(target)
    with pytest.raises(StoreError):
        thawrec.load(tmp_path)
    assert snapshot(tmp_path) == {tmp_path / name: b"mine"}


def test_a_damaged_refit_is_refused_and_the_old_model_goes_on(folder):
    live = thawrec.load(folder, live=True)
    before = live.recommend("u0")
    shop.fit(model="popular").save(folder)
    next(folder.rglob("state.*")).write_bytes(b"junk")
    with pytest.raises(StoreError, match="damaged"):
        live.refresh()
    assert not live.refresh() and live.recommend("u0") == before


def test_a_write_that_the_disk_refuses_is_undone(folder, monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    live = thawrec.load(folder, live=True)
    with monkeypatch.context() as patch:
        patch.setattr(generation, "write_arrays", full)
        with pytest.raises(StoreError, match="No space"):
            live.forget_user("u0")
    assert "u0" in live.users and len(list(folder.glob("generation-*"))) == 1
    assert live.forget_user("u0") == 1


def test_an_interrupted_change_is_undone_or_else_never_used(folder, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    loaded, unsaved = thawrec.load(folder), shop.fit()
    click(loaded, "x")
    monkeypatch.setattr(type(loaded.scorer), "add_items", interrupt)
    for rec in (loaded, unsaved):
        with pytest.raises(KeyboardInterrupt):
            rec.add_items(shop.items("n", [1]), "books")
    assert len(loaded.item_table()) == 320 and "x" in loaded.users
    for use in (unsaved.recommend, lambda: unsaved.save(folder)):
        with pytest.raises(thawrec.ThawrecError, match="interrupted"):
            use()
    assert len(thawrec.load(folder).item_table()) == 320


def test_a_saved_class_name_is_never_imported(tmp_path):
    class Mine(thawrec.Scorer):
        def score(self, queries, items):
            return -items

    shop.fit(model=Mine).save(tmp_path)
    with pytest.raises(thawrec.InputError, match="model=Mine"):
        thawrec.load(tmp_path)


def python(script, *arguments):
    return subprocess.Popen([sys.executable, "-c", script, *map(str, arguments)], stdout=subprocess.PIPE, text=True)


WRITER = """
import sys, thawrec
folder, name = sys.argv[1:]
for step in range(12):
    rec = thawrec.load(folder, live=step % 3 > 0)
    rec.apply(rec.read([{"item": f"{name}{step}"}], [{"user": "shared", "item": "b1"}], "books"))
    if step % 6 == 4:
        rec.forget_user(f"u{step}")
    if step % 3 == 0:
        rec.save(folder)
"""


def test_several_processes_lose_nothing(folder):
    writers = [python(WRITER, folder, name) for name in "xyz"]
    assert [writer.communicate() and writer.returncode for writer in writers] == [0, 0, 0]
    rec = thawrec.load(folder)
    assert len(rec.item_table()) == 320 + 36 and rec.history("shared")["weight"].to_list() == [36]
    assert len(rec.users) == 120 - 2 + 1


# Kills itself before its nth step in the store: each call that it makes there to SQLite, to the disk or to a library.
KILLED = """
import os, shutil, signal, sys, thawrec
from pathlib import Path
import numba, scipy.sparse, thawrec.recommender
source, steps = Path(sys.argv[1]), {"execute", "commit", "fsync", "mkdir", "link", "unlink", "rmdir", "write", "chmod"}
for stop in range(1000):
    folder = shutil.copytree(source, source.with_name(str(stop)))
    if not os.fork():
        rec, left = thawrec.load(folder), stop
        rec.add_items([{"item": "new"}], "books")
        rec.forget_user("u0")
        def watch(frame, event, call):
            global left
            if event == "c_call" and call.__name__ in steps and (left := left - 1) < 0:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.setprofile(watch)
        rec.save(folder)
        os._exit(0)
    if not os.wait()[1]:
        break
print(stop)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_killed_at_any_step_a_folder_opens_as_before_or_after(folder):
    last, outcomes = int(python(KILLED, folder).communicate()[0]), []
    for copy in (folder.with_name(str(stop)) for stop in range(last + 1)):
        rec = thawrec.load(copy, live=True)
        outcomes.append(("u0" not in rec.users, "new" in rec.item_table()["item"]))
        click(rec, "next")
        assert len(list(copy.glob("generation-*"))) == 1
    assert last > 30 and outcomes == sorted(outcomes) and set(outcomes) == {(False, False), (True, True)}


def test_a_second_backup_is_the_model_as_it_is_now(folder, tmp_path):
    def backed_up():
        thawrec.load(folder).save(tmp_path / "backup")
        return thawrec.load(tmp_path / "backup").state.marks.hidden

    rec = thawrec.load(folder, live=True)
    rec.hide_items(["b1", "b2"])
    assert backed_up() == {("books", "b1"), ("books", "b2")}
    rec.unhide_items("b1")
    assert backed_up() == {("books", "b2")}
    thawrec.load(tmp_path / "backup", live=True).hide_items("b3")  # now it is a folder in its own right
    assert backed_up() == backed_up() == {("books", "b2"), ("books", "b3")}


def test_a_backup_undoes_a_refit_and_keeps_later_writes(folder, tmp_path):
    thawrec.load(folder).save(tmp_path / "backup")
    click(thawrec.load(folder, live=True), "later")
    shop.fit(model="popular").save(folder)
    thawrec.load(folder, live=True).forget_user("u1")
    thawrec.load(tmp_path / "backup").save(folder)
    rec = thawrec.load(folder)
    assert rec.info()["model"] == "content" and "later" in rec.users and "u1" not in rec.users
