import csv
import io
import json
import subprocess
import sys

import polars as pl
import pytest
from core import shop
from typer.testing import CliRunner

import thawrec
from thawrec.cli import app, output


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def items(*arguments):
    return [row["item"] for row in csv.DictReader(io.StringIO(run(*arguments).stdout), delimiter="\t")]


@pytest.fixture
def model(tmp_path):
    arguments = []
    for kind, tables in zip(("interactions", "items"), shop.tables(), strict=True):
        for domain, table in tables.items():
            table.write_parquet(tmp_path / f"{domain}.{kind}.parquet")
            arguments += [f"--{kind}", f"{domain}={tmp_path / f'{domain}.{kind}.parquet'}"]
    run(
        "fit", *arguments, "--model", "content", "--set", "encoder=none", "--text", "title", "--out", tmp_path / "model"
    )
    return tmp_path / "model"


def test_each_question_answers_as_python_does(model):
    rec = shop.fit()
    shaped = {"where": {"in_stock": True, "price": {"<": 20}}, "cap": {"author": 1}, "offset": 1, "exclude": ["b8"]}
    flags = "--where in_stock=true --where price<20 --cap author=1 --offset 1 --exclude b8 --new-slots 2"
    cases = {
        "recommend --user u0 --user nobody --domain films -k 3": rec.recommend_many(
            ["u0", "nobody"], domain="films", k=3
        ),
        f"recommend --user u0 {flags}": rec.recommend("u0", new_slots=2, **shaped),
        "recommend --history b1 --history films=f2 --new-only": rec.recommend(history=["b1", "f2"], new_only=True),
        "recommend --anonymous --domain films": rec.recommend(domain="films"),
        "recommend --all-users -k 1 --explain": rec.recommend_many(k=1, explain=True),
        "rank --user u1 --item b0 --item b1": rec.rank("u1", ["b0", "b1"]),
        "similar --item b1 --domain films": rec.similar("b1", domain="films"),
        "search soup --user u1": rec.search("soup", "u1"),
        "audience --item b1 -k 4": rec.audience("b1", k=4),
        "audience --text soup": rec.audience(text="soup"),
        "explain --user u1 --item b1": rec.explain("u1", "b1"),
    }
    for line, expected in cases.items():
        command, *arguments = line.split()
        table = expected.to_polars()
        printed = run(command, model, *arguments, "--format", "jsonl").stdout
        assert len(table) and pl.read_ndjson(printed.encode(), schema=table.schema).equals(table), line


def test_changes_reach_the_folder(model, tmp_path):
    (tmp_path / "new.csv").write_text("item,title\nn1,bread soup\nb2,\n")
    (tmp_path / "events.csv").write_text("user,item\nx,n1\n")
    added = run(
        "add", model, "--items", f"books={tmp_path / 'new.csv'}", "--interactions", f"books={tmp_path / 'events.csv'}"
    )
    assert "Added 1 item and 1 interaction, and updated 1 item." in added.stderr
    assert {shop.topic(item) for item in items("recommend", model, "--user", "x")} == {1}
    few = ["recommend", model, "--user", "nobody", "--allow", "n1", "--allow", "b2", "--allow", "b259"]
    run("hide", model, "--items", tmp_path / "new.csv", "--domain", "books")
    assert items(*few) == ["b259"]
    run("hide", model, "--item", "n1", "--undo")
    run("remove", model, "--item", "b259")
    assert items(*few) == ["n1"]
    assert "Forgot 1 user. 1 more" in run("forget", model, "--user", "x", "--user", "typo").stderr
    run("compact", model, "--keep", "0s")
    about = json.loads(run("info", model, "--json").stdout)
    assert (about["users"], about["domains"]["books"]["items"], about["domains"]["books"]["hidden"]) == (120, 260, 1)
    assert "domain books    items=260" in run("info", model).stdout


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl"])
def test_files_are_written_in_pieces(model, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(output, "ROWS_PER_WRITE", 1)
    users, out = [f"u{number}" for number in range(700)], tmp_path / "lists" / f"out.{suffix}"
    pl.DataFrame({"user": users}).write_csv(tmp_path / "users.csv")
    run("recommend", model, "--users", tmp_path / "users.csv", "-k", 2, "--out", out)
    expected = thawrec.load(model).recommend_many(users, k=2).to_polars()
    read = {"parquet": pl.read_parquet, "csv": pl.read_csv, "jsonl": pl.read_ndjson}[suffix]
    assert read(out, schema=expected.schema).equals(expected)
    with pytest.raises(thawrec.InputError):
        run("recommend", model, "--all-users", "--domain", "nowhere", "--out", out)
    assert list(out.parent.iterdir()) == [out] and len(read(out)) == 1400


def test_text_stays_text_and_ids_stay_exact(tmp_path):
    harmless = ["007", "NA", "-12", "+4930", "-aB_9", "@name", 'a,"b"\n\tc', "[bold]x[/bold]", "\x1b[2J"]
    formulas = ["=1+1", "-2+3", "@SUM(1)", "+cmd|' /c calc'!A0", " =A1"]
    ids = sorted(harmless + formulas)
    shop.fit(pl.DataFrame({"user": "u", "item": ids}), None, "popular").save(tmp_path / "model")
    ask = ["recommend", tmp_path / "model", "--user", "x", "-k", 99]
    assert items(*ask) == ids
    assert "5 cells" in run(*ask, "--out", tmp_path / "out.csv").stderr
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [row["item"] for row in csv.DictReader(file)] == ["'" * (item in formulas) + item for item in ids]
    table = run(*ask, "--format", "table").stdout
    assert "[bold]x[/bold]" in table and r"\x1b[2J" in table and "\x1b" not in table


def test_a_terminal_table_has_titles(model):
    table = run("similar", model, "--item", "b1", "-k", 1, "--format", "table").stdout
    assert table.split()[:3] == ["item", "title", "domain"] and " the " in table


def command(*arguments):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from thawrec.cli import main; main()"
    return subprocess.run([sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True)


def test_commands_import_only_what_they_need(tmp_path):
    shop.fit(model="thaw", encoder=shop.Hashing()).save(tmp_path)
    assert not {"numpy", "polars"} & set(command("--help").stdout.split())
    asked = command("recommend", tmp_path, "--user", "u0")
    assert asked.returncode == 0 and not {"torch", "onnxruntime", "pandas"} & set(asked.stdout.split())


def test_a_mistake_gets_one_line_before_any_work(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    failed = command("fit", "--interactions", "absent.csv", "--out", tmp_path)
    assert failed.returncode == 1
    assert (
        failed.stderr
        == f"Error: {tmp_path} has files in it and is not a thawrec model. Save to a new or empty folder.\n"
    )
