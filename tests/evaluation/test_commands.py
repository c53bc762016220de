import json
import tomllib
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from evaluation.generated import HOUR, QUICK, START, shop, split_of
from typer.testing import CliRunner

import thawrec
from thawrec.cli import app
from thawrec.evaluation.search_space import SPACES, search_space

EVENTS, ITEMS = shop()
DATA = ["--interactions", "clicks.csv", "--items", "items.csv", "--set", "encoder=none", "--threads", "1"]
SMALL = QUICK | {"ranker_steps": 0, "auc_pairs": 0}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    EVENTS.write_csv("clicks.csv")
    ITEMS.write_csv("items.csv")
    return lambda command, *arguments: CliRunner().invoke(app, [command, *DATA, *arguments], catch_exceptions=False)


def test_evaluate_prints_a_verdict_and_writes_reports(run, tmp_path):
    EVENTS.select("user", pl.col("item").shuffle(seed=0), rank=pl.int_range(pl.len())).write_csv("old.csv")
    done = run(
        "evaluate",
        "--split",
        "new-items",
        "--models",
        "content",
        "--lists",
        "[red]old[]=old.csv",
        "--out",
        "a/r.json",
        "--out",
        "r.html",
    )
    report = json.loads((tmp_path / "a/r.json").read_text())
    assert done.exit_code == 0 and report["verdict"].startswith("content beats popular")
    assert report["verdict"] in " ".join(done.stdout.split()) and "[red]old[]" in done.stdout
    assert f"{report['models']['popular']['metrics']['ndcg@10']['value']:.4f}" in (tmp_path / "r.html").read_text()


def test_list_files_are_one_system_only_under_one_name(run, tmp_path):
    for seed, file in enumerate(files := ["a/recs.csv", "b/recs.csv", "c/old.csv"]):
        (tmp_path / file).parent.mkdir()
        EVENTS.select("user", pl.col("item").shuffle(seed=seed), rank=pl.int_range(pl.len())).write_csv(file)
    lists = [f"--lists={source}" for source in (*files, "a=a/recs.csv", "both=a/recs.csv", "both=b/recs.csv")]
    run("evaluate", "--models", "popular", "--out", "r.json", *lists)
    found = {name: own["metrics"] for name, own in json.loads((tmp_path / "r.json").read_text())["models"].items()}
    assert set(found) == {"popular", "content", "a/recs.csv", "b/recs.csv", "old", "a", "both"}
    assert found["both"] != found["a"] == found["a/recs.csv"] != found["b/recs.csv"]


@pytest.mark.parametrize(
    ("model", "floor", "code"),
    [
        ("content", "0.05", 0),
        ("content", "recall@20=0.999", 3),
        ("content", "popular", 0),
        ("popular", "auc=content", 3),
    ],
)
def test_a_floor_makes_it_a_gate(run, tmp_path, model, floor, code):
    done = run("evaluate", "--models", model, "--fail-under", floor, "--out", "r.json")
    assert done.exit_code == code and ("Failed:" in done.stderr) == bool(code) and (tmp_path / "r.json").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--fail-under", "nan"], "finite"),
        (["--fail-under", "populr"], "Did you mean 'popular'"),
        (["--fail-under", "ndcg@3=0.1"], "Unknown metric"),
        (["--out", "clicks.csv"], "ends in .html or .json"),
    ],
)
def test_a_bad_floor_or_report_is_refused(run, arguments, message):
    with pytest.raises(thawrec.InputError, match=message):
        run("evaluate", *arguments)


def test_tune_resumes_and_writes_what_fit_reads(run, tmp_path):
    arguments = ["--preset", "fast", "--set", "ranker_steps=0", "--text", "title", "--out", "what?.toml"]
    assert "Trial 2:" in run("tune", *arguments, "--trials", "2").stderr
    again = run("tune", *arguments, "--trials", "3")
    assert "Trial 2:" not in again.stderr and "Trial 3:" in again.stderr and "of 3 trials" in again.stdout
    options = tomllib.loads((tmp_path / "what?.toml").read_text())
    assert options["preset"] == "fast" and "threads" not in options
    assert run("fit", "--config", "what?.toml", "--out", "model").exit_code == 0
    assert thawrec.load("model").scorer.settings.ranker_steps == 0
    EVENTS.tail(-100).write_csv("clicks.csv")
    assert "Trial 1:" in run("tune", *arguments, "--trials", "1").stderr


@pytest.mark.parametrize("column", ["vector", "published"])
def test_tune_starts_anew_when_the_items_change(tmp_path, column):
    def trials_run(items):
        steps, options = [], SMALL | {"vector_column": "vector", "out": tmp_path / "tuned.toml"}
        thawrec.tune(EVENTS, items, trials=1, on_step=steps.append, **options)
        return sum(step.startswith("Trial") for step in steps)

    items = ITEMS.with_columns(vector=np.eye(6)[np.arange(120) % 6], published=START - np.arange(120) * HOUR)
    assert [trials_run(each) for each in (items, items, items.with_columns(items[column].reverse()))] == [1, 0, 1]


def test_tune_takes_a_cut_as_the_sign_that_positions_are_shared():
    positions = EVENTS.with_columns(pl.col("time").rank("ordinal").over("user"))
    assert thawrec.tune(positions, ITEMS, cut=7, trials=1, **SMALL).evaluation.split == "timeline"


class Leaning(thawrec.Scorer):
    """The best setting is planted: only a positive `lean` follows the history's words."""

    class Settings(thawrec.Options, frozen=True, kw_only=True):
        lean: float = -1.0

    def score(self, queries, items):
        from thawrec.models.baselines import Content

        return self.settings.lean * Content(self.items, None, {}, {}).score(queries, items)


def test_tune_finds_a_planted_setting_without_looking_at_the_test(tmp_path):
    options = QUICK | {"model": Leaning, "space": {"lean": (-1.0, 2.0)}, "trials": 4, "auc_pairs": 0}
    tuning = thawrec.tune(EVENTS, ITEMS, out=tmp_path / "tuned.toml", **options)
    assert tuning.options["lean"] > 0 and tuning.evaluation.models["Leaning"].differences["ndcg@10"].low > 0
    assert tomllib.loads((tmp_path / "tuned.toml").read_text())["lean"] == tuning.options["lean"]
    held = pl.col("time") * 10**9 >= split_of(EVENTS).test["time"][0]
    spoiled = EVENTS.with_columns(pl.when(held).then(pl.col("item").shuffle(seed=0)).otherwise("item"))
    assert thawrec.tune(spoiled, ITEMS, **options).trials == tuning.trials


def test_the_validation_ranks_the_items_that_nobody_touched_too():
    unsold = pl.concat([ITEMS, ITEMS.with_columns(pl.col("item") + " unsold")])
    options = QUICK | {"model": Leaning, "space": {"lean": (1.0, 2.0)}, "trials": 2, "auc_pairs": 0}
    few, many = (thawrec.tune(EVENTS, items, **options).trials[1]["score"] for items in (ITEMS, unsold))
    assert many < few


def test_the_tuned_file_keeps_options_that_were_given_as_python_values(tmp_path):
    (further := tmp_path / "more.txt").write_text("\n".join(ITEMS["title"]))
    given = {"text": ("title",), "seen": {"view": timedelta(hours=1)}, "h2": "paragraphs", "unlabelled": further}
    thawrec.tune(EVENTS, ITEMS, trials=1, out=tmp_path / "tuned.toml", model="ter", epochs=1, **QUICK | given)
    options = tomllib.loads((tmp_path / "tuned.toml").read_text())
    assert [options[name] for name in given] == [["title"], {"view": "3600.000000s"}, "paragraphs", str(further)]


def test_a_spent_budget_stops_after_the_defaults():
    tuning = thawrec.tune(EVENTS, ITEMS, budget=1e-9, **SMALL)
    assert len(tuning.trials) == 1 and list(tuning.evaluation.models) == ["thaw", "content", "popular"]


@pytest.mark.parametrize("model", SPACES)
def test_the_usual_spaces_are_valid_and_leave_out_what_the_user_fixed(model):
    fixed, *rest = SPACES[model]
    assert list(search_space({"model": model, fixed: SPACES[model][fixed][0]}, None)) == rest


def test_a_model_without_settings_cannot_be_tuned():
    with pytest.raises(thawrec.InputError, match="no settings left"):
        thawrec.tune(EVENTS, ITEMS, model="popular")
