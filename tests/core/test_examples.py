import runpy
from functools import partial
from pathlib import Path

import pytest

import thawrec


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setattr(thawrec, "fit", partial(thawrec.fit, threads=1))


def run(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def test_daily_news():
    names = run("daily_news")
    assert names["front_page"].items[0] == "money-breaking" not in names["corrected"].items
    assert all(item.endswith("breaking") or int(item.split("-")[1]) >= 120 for item in names["corrected"].items)
    assert "science-breaking" in names["read_next"].items


def test_two_section_shop():
    names = run("two_section_shop")
    assert names["after"].items[0] == names["before"].items[0].replace("hardback", "paperback")
    assert all(row.basis == "other_domains" and " in films" in row.because for row in names["newcomer"])


def test_newsletter():
    names = run("newsletter")
    rec = names["rec"]
    assert len(names["letters"]) == 3 * len(rec.users)
    assert set(rec.item_table(names["welcome"].items)["genre"]) == {"cooking"}
    assert all("crime" in rec.item_table(rec.history(user))["genre"] for user in names["readers"].users)
