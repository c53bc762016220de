"""The outcome of an evaluation: plain data that prints as a table and saves as JSON or HTML."""

from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from thawrec.errors import InputError, unknown
from thawrec.evaluation.options import label
from thawrec.evaluation.statistics import Difference, Estimate


class Result(msgspec.Struct, frozen=True):
    """One model's figures."""

    name: str
    role: str  # model, baseline, lists or alone (the first model without the other domains)
    variant: str
    settings: dict[str, Any]
    fit_seconds: float | None
    metrics: dict[str, Estimate]
    differences: dict[str, Difference]
    list_figures: dict[str, float]
    by_seed: list[float]  # the main metric of each fit


class Slice(msgspec.Struct, frozen=True):
    """The figures for some of the users or some of the held-out items."""

    name: str
    group: str
    users: int
    rival: str  # the best of the others here
    metrics: dict[str, dict[str, Estimate]]  # by model and then by metric
    differences: dict[str, Difference]  # in the main metric, by model


class Entry(msgspec.Struct, frozen=True):
    item: str
    domain: str
    title: str
    new: bool = False
    hit: bool = False


class Example(msgspec.Struct, frozen=True):
    user: str
    likes: int
    history: list[Entry]  # the latest, from the newest
    held_out_likes: int
    held_out: list[Entry]
    lists: dict[str, list[Entry]]


class Evaluation(msgspec.Struct, frozen=True):
    verdict: str
    metric: str
    split: str
    description: str
    protocol: str
    target: str
    domains: list[str]
    sizes: dict[str, int]
    options: dict[str, Any]
    models: dict[str, Result]  # the first is the one that the verdict is about
    rival: str  # the best of the others
    transfer: Difference | None
    slices: list[Slice]
    examples: list[Example]
    notes: list[str]

    @property
    def first(self) -> Result:
        return next(iter(self.models.values()))

    def score(self, model: str | None = None, metric: str | None = None) -> float:
        """One figure; by default the first model's main metric."""
        model, metric = model or self.first.name, metric or self.metric
        if model not in self.models:
            raise unknown("model", model, self.models)
        if metric not in self.models[model].metrics:
            raise unknown(f"metric of {model}:", metric, self.models[model].metrics)
        return self.models[model].metrics[metric].value

    def to_polars(self) -> pl.DataFrame:
        """A row for each slice ("all" first), model and metric."""
        parts = {"all": {name: result.metrics for name, result in self.models.items()}}
        parts |= {part.name: part.metrics for part in self.slices}
        return pl.DataFrame(
            {"slice": part, "model": model, "metric": metric} | msgspec.structs.asdict(estimate)
            for part, models in parts.items()
            for model, metrics in models.items()
            for metric, estimate in metrics.items()
        )

    def to_pandas(self) -> Any:
        return self.to_polars().to_pandas()

    def to_dict(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))

    def to_json(self, path: str | Path | None = None) -> str:
        return saved(msgspec.json.format(msgspec.json.encode(self)).decode() + "\n", path)

    def to_html(self, path: str | Path | None = None) -> str:
        from thawrec.evaluation.report import render

        return saved(render(self), path)

    def __rich__(self) -> Any:
        from thawrec.evaluation.terminal import summary

        return summary(self)

    def __repr__(self) -> str:
        from thawrec.evaluation.terminal import plain

        return plain(self)


def saved(text: str, path: str | Path | None) -> str:
    if path is not None:
        try:
            (path := Path(path).expanduser()).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
        except OSError as error:
            raise InputError(f"Can't write {path}: {error.strerror}.") from None
    return text


def verdict(first: Result, rival: Result, metric: str, transfer: Difference | None) -> str:
    """One sentence: the first model against the best of the others, and what other domains add."""
    difference = rival.differences[metric]
    ours, theirs = (f"{result.metrics[metric].value:.4f}" for result in (first, rival))
    sentence = f"{first.name} {difference.verb} {rival.name}, the best of the rest: "
    sentence += f"{label(metric)} {ours} against {theirs}, {difference.summary}"
    if transfer:
        effect = ("make no clear difference", "help", "hurt")[transfer.sign]
        sentence += f"; the other domains {effect}, {transfer.summary}"
    return sentence + "."
