"""The demo, and every Python and shell example of the manual, run as a reader would run them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from thawrec import generated

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "COLUMNS": "100"}
# One interpreter per page: Python blocks share their names, and shell blocks run between them.
RUNNER = """
import json, subprocess, sys
names = {"__name__": "__main__"}
for language, code in json.load(sys.stdin):
    if language == "sh":
        subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True, stdin=subprocess.DEVNULL)
    else:
        exec(code, names)
"""


def run(command, folder, text=None):
    return subprocess.run(command, cwd=folder, env=ENVIRONMENT, input=text, capture_output=True, text=True)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    result = run(["thawrec", "demo"], folder)
    assert result.returncode == 0, result.stderr
    return folder, result.stdout


def test_the_demo_lists_books_of_the_users_own_genres(demo):
    files = generated.shop()
    genre = dict(pl.concat(files[name] for name in files if "clicks" not in name).select("item", "genre").rows())
    clicks = pl.concat([files["books.clicks.csv"], files["films.clicks.csv"]])
    _, *lists, _ = demo[1].split("\n\n")
    assert "generated" in demo[1]
    for user, text in zip(("u1", "u1", "u600"), lists, strict=True):
        favourites = clicks.filter(user=user)["item"].replace(genre).value_counts(sort=True)["item"][:2]
        listed = re.findall(r"\bb\d+", text)
        assert len(listed) == 5
        assert sum(genre[item] in favourites for item in listed) >= 4


def test_the_demo_leaves_a_folder_of_other_files_alone(tmp_path):
    (tmp_path / "books.items.csv").write_text("mine")
    assert "holds other files" in run(["thawrec", "demo", "--out", "."], tmp_path).stderr
    assert (tmp_path / "books.items.csv").read_text() == "mine"


def examples(page):
    return re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", page.read_text())


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, demo, tmp_path):
    shutil.copytree(demo[0], tmp_path, dirs_exist_ok=True)
    result = run([sys.executable, "-c", RUNNER], tmp_path, json.dumps(examples(page)))
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
