"""The models that an evaluation compares, each with its own options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from thawrec.config import ClusterOptions, FitOptions, check_names, read_assignments, read_toml
from thawrec.data.options import DataOptions, listed, plain
from thawrec.errors import InputError
from thawrec.evaluation.options import EvaluationOptions
from thawrec.fitting import choose
from thawrec.models.scorer import Scorer
from thawrec.state.recipe import LiveOptions, scorer_class

BASELINES = ("content", "popular")
SHAPING = ("target", "group", "max_age")  # options of the fit that also decide what is held out and ranked
_NOT_FOR_MODELS = {*EvaluationOptions.__struct_fields__, *DataOptions.__struct_fields__}

Models = str | type[Scorer] | Sequence[str | type[Scorer]] | Mapping[str, str | Mapping[str, Any]]


@dataclass(frozen=True)
class Contender:
    name: str
    role: str
    options: dict[str, Any]


def _own_options(model: Any) -> dict[str, Any]:
    """The options that `MODEL[:NAME=VALUE...]`, a TOML file, a Scorer class or a dictionary stands for."""
    if isinstance(model, Mapping):
        return dict(model)
    if isinstance(model, type):
        return {"model": model}
    if not isinstance(model, str | Path):
        raise InputError(f"A model is a name, options or a Scorer class, since it is fitted on the split, not {model}.")
    if Path(model).suffix == ".toml":
        return read_toml(model)
    name, *assignments = str(model).split(":")
    return {"model": name} | read_assignments(assignments)


def _named(models: Models | None, shared: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    if isinstance(models, Mapping):
        return {str(name): _own_options(model) for name, model in models.items()}
    if isinstance(models, str):
        models = listed(models)
    models = models or shared.get("model", FitOptions().model)
    several = models if isinstance(models, list | tuple) else [models]
    return {getattr(model, "__name__", str(model)): _own_options(model) for model in several}


def _check_common(name: str, own: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    """The data is read and split once, so a model can't have its own way of doing either."""
    for option in sorted(own.keys() & {*DataOptions.__struct_fields__, *SHAPING}):
        if plain(own[option]) != plain(given.get(option)):
            raise InputError(f"{name} sets {option}, which all models must share. Give it as an option of the run.")


def contenders(models: Models | None, given: Mapping[str, Any]) -> list[Contender]:
    """`models` and then the baselines. A setting in `given` goes to each of the models that has it."""
    shared = {name: value for name, value in given.items() if name not in _NOT_FOR_MODELS}
    named = _named(models, shared)
    if not named:
        raise InputError("Name at least one model to evaluate.")
    roles = dict.fromkeys(named, "model") | {name: "baseline" for name in BASELINES if name not in named}
    named |= {name: {"model": name} for name in BASELINES if name not in named}
    scorers = {name: scorer_class({**shared, **own}.get("model", FitOptions().model)) for name, own in named.items()}
    settings = {setting for scorer in scorers.values() for setting in scorer.Settings.__struct_fields__}
    groups = FitOptions, ClusterOptions, DataOptions, LiveOptions, EvaluationOptions
    check_names(shared, *groups, *(scorer.Settings for scorer in scorers.values()))
    found = []
    for name, own in named.items():
        foreign = settings.difference(scorers[name].Settings.__struct_fields__)
        options = {key: value for key, value in shared.items() if key not in foreign} | own
        _check_common(name, own, given)
        choose(options)  # a mistake shows now, not after the models before it have run
        found.append(Contender(name, roles[name], options))
    return found
