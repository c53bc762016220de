"""The manual names every public call as it is, and every option."""

import inspect
import re
from pathlib import Path

import pytest
import typer.main

import thawrec
from thawrec import papers
from thawrec.cli import app
from thawrec.config import ClusterOptions, FitOptions
from thawrec.data.options import DataOptions
from thawrec.evaluation import Evaluation, Tuning
from thawrec.evaluation.options import EvaluationOptions
from thawrec.ranking.request import ListOptions
from thawrec.ranking.results import Explanation
from thawrec.state.recipe import LiveOptions, scorer_class

DOCS = Path(__file__).parents[1] / "docs"
MANUAL = "\n".join(page.read_text() for page in DOCS.glob("*.md"))
SECTIONS = dict(section.split("\n", 1) for section in (DOCS / "api.md").read_text().split("\n## ")[1:])


def members(owner):
    names = {*dir(owner), *inspect.get_annotations(owner)} - {"count", "index"}  # those of any sequence
    return {name: getattr(owner, name, None) for name in names if not name.startswith("_")}


PUBLIC = {
    "Functions": {name: getattr(thawrec, name) for name in thawrec.__all__ if name not in SECTIONS},
    "thawrec.papers": {
        name: value
        for name, value in members(papers).items()
        if inspect.isfunction(value) and value.__module__ == papers.__name__
    },
} | {
    kind.__name__: members(kind)
    for kind in (thawrec.Recommender, thawrec.Recommendations, Explanation, Evaluation, Tuning)
}


def spelled(name, value):
    """A function with its parameters and their defaults, as the reference writes it; anything else by name."""
    if not inspect.isfunction(value):
        return name
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(value).parameters.values()]
    text = str(inspect.Signature([each for each in parameters if each.name != "self"]))
    return name + re.sub(r"<function .*? at \w+>", "...", text).replace("'", '"')


@pytest.mark.parametrize("section", PUBLIC)
def test_the_reference_has_each_public_name_and_no_other_call(section):
    written = set(re.findall(r"`([^`]+)`", SECTIONS[section]))
    public = {spelled(name, value) for name, value in PUBLIC[section].items()}
    assert sorted(public - written) == []
    assert sorted(call for call in written - public if re.match(r"\w+\(", call)) == []


def test_each_option_is_in_the_manual():
    settings = [scorer_class(name).Settings for name in ("thaw", "ter", "tmh")]
    groups = [FitOptions, ClusterOptions, DataOptions, LiveOptions, EvaluationOptions, *settings]
    names = [*ListOptions.__annotations__, *(name for group in groups for name in group.__struct_fields__)]
    assert [name for name in names if not re.search(rf"[`-]{name.replace('_', '[_-]')}[`=. ]", MANUAL)] == []


def test_each_command_and_flag_is_in_the_manual():
    commands = typer.main.get_command(app).commands
    assert [name for name in commands if f"`{name}`" not in (DOCS / "cli.md").read_text()] == []
    flags = {flag for command in commands.values() for each in command.params for flag in each.opts if flag[0] == "-"}
    assert sorted(flag for flag in flags if not re.search(rf"{flag}(?![\w-])", MANUAL)) == []
