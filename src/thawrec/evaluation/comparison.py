"""`evaluate`: several models on one split, with intervals."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from thawrec.arrays import Array
from thawrec.errors import InputError
from thawrec.evaluation.contenders import BASELINES, Contender, Models, contenders
from thawrec.evaluation.examples import examples
from thawrec.evaluation.exporting import export_split
from thawrec.evaluation.list_files import take_lists
from thawrec.evaluation.options import WHOLE_RANKING, EvaluationOptions
from thawrec.evaluation.result import Evaluation, Result, Slice, verdict
from thawrec.evaluation.runs import Run
from thawrec.evaluation.slices import parts
from thawrec.evaluation.statistics import LEAST_USERS, Bootstrap, Difference, Mean
from thawrec.evaluation.study import Study

FEW_USERS = 100

Runs = dict[str, list[Run]]  # by model, one for each seed
Means = dict[str, dict[str, Mean]]  # by model and then by metric


def evaluate(
    interactions: Any,
    items: Any = None,
    *,
    models: Models | None = None,
    test: Any = None,
    lists: Mapping[str, Any] | None = None,
    export: str | Path | None = None,
    on_step: Callable[[str], None] = lambda step: None,
    **options: Any,
) -> Evaluation:
    """Compare `models` with `content`, `popular` and any `lists` of other systems, on held-out interactions.

    `options` are those of `fit` and of `EvaluationOptions`, such as `split`. `test` is a table of interactions to
    use instead of a split, and `export` a folder to write the split to. The verdict is about the first model.
    """
    entrants, study = contenders(models, options), Study.read(interactions, items, test, options)
    if not isinstance(lists, Mapping):
        lists = {} if lists is None else {"lists": lists}
    tables = {str(name): study.read_lists(name, source) for name, source in lists.items()}
    if export is not None:
        export_split(study.split, export)
    return compare(study, entrants, tables, on_step)


def compare(
    study: Study, entrants: list[Contender], lists: dict[str, pl.DataFrame], on_step: Callable[[str], None]
) -> Evaluation:
    split, options = study.split, study.log.options
    if options.measure_transfer and (split.known["domain"] != split.target).any():
        entrants = [*entrants, Contender(f"{entrants[0].name}, {split.target} only", "alone", entrants[0].options)]
    roles = {entrant.name: entrant.role for entrant in entrants}
    if taken := roles.keys() & lists.keys():
        raise InputError(f"{min(taken)!r} names both a model and a file of lists.")
    if lists and options.main_metric in WHOLE_RANKING:
        raise InputError(f"Lists have no whole ranking, so no {options.main_metric}. Choose a metric with a cutoff.")
    runs: Runs = {name: [] for name in roles} | {name: [study.new_run()] for name in lists}
    notes = [*study.log.tables.notes, *split.notes]
    for name, table in lists.items():
        notes += take_lists(name, table, runs[name][0])
    for entrant in entrants:
        repeats = 1 if entrant.options.get("model") in BASELINES else options.seeds
        for repeat in range(repeats):
            seed = (int(entrant.options.get("seed", 0)) + repeat) % 2**32
            on_step(f"Fitting and testing {entrant.name}" + f" with seed {seed}" * (repeats > 1))
            runs[entrant.name].append(study.run(entrant.options | {"seed": seed}, entrant.role == "alone"))
    return _evaluation(study, runs, roles | dict.fromkeys(lists, "lists"), notes)


def _evaluation(study: Study, runs: Runs, roles: dict[str, str], notes: list[str]) -> Evaluation:
    requests, options, split = study.requests, study.log.options, study.split
    bootstrap, metric = Bootstrap(requests.owners, study.log.seed), options.main_metric
    means = _means(runs, bootstrap, options, np.ones(len(requests.wanted), bool))
    if any(metric not in own for own in means.values()):
        raise InputError(f"There is no {metric} to compute: the test users like every candidate.")
    results = {name: _result(name, roles[name], runs[name], means, metric) for name in runs}
    first, *others = results.values()
    rival = results[_rival(means, roles, metric)]
    transfer = next((other.differences[metric] for other in others if other.role == "alone"), None)
    shown = {name: runs[name][0] for name in (first.name, rival.name)}
    return Evaluation(
        verdict=verdict(first, rival, metric, transfer),
        metric=metric,
        split=split.name,
        description=split.description,
        protocol=_protocol(study),
        target=split.target,
        domains=study.log.tables.events["domain"].unique(maintain_order=True).to_list(),
        sizes={
            "training_events": len(split.train.events),
            "test_users": requests.users.n_unique(),
            "held_out_likes": len(requests.wanted),
            "candidates": len(requests.items),
            "new_candidates": int(np.count_nonzero(requests.item_users == 0)),
        },
        options=options.to_dict() | {"split": split.name, "seed": study.log.seed},
        models=results,
        rival=rival.name,
        transfer=transfer,
        slices=_slices(study, runs, roles, bootstrap),
        examples=examples(requests, shown),
        notes=notes + _cautions(study),
    )


def _means(runs: Runs, bootstrap: Bootstrap, options: EvaluationOptions, held: Array) -> Means:
    means: Means = {}
    for name, repeats in runs.items():
        values = [run.metrics(held) for run in repeats]
        found = {key: bootstrap.mean([seed[key] for seed in values]) for key in options.metrics if key in values[0]}
        means[name] = {key: mean for key, mean in found.items() if mean is not None}
    return means


def _differences(means: Means, name: str) -> dict[str, Difference]:
    first, own = next(iter(means.values())), means[name]
    return {} if own is first else {metric: first[metric].minus(mean) for metric, mean in own.items()}


def _rival(means: Means, roles: dict[str, str], metric: str) -> str:
    """The best of those that the first model competes with."""
    return max((name for name in list(means)[1:] if roles[name] != "alone"), key=lambda name: means[name][metric].value)


def _result(name: str, role: str, runs: list[Run], means: Means, metric: str) -> Result:
    figures = [run.list_figures() for run in runs]
    return Result(
        name=name,
        role=role,
        variant=runs[0].variant,
        settings=runs[0].settings,
        fit_seconds=runs[0].fit_seconds,
        metrics={key: mean.estimate() for key, mean in means[name].items()},
        differences=_differences(means, name),
        list_figures={key: float(np.mean([seed[key] for seed in figures])) for key in figures[0]},
        by_seed=means[name][metric].by_seed.tolist(),
    )


def _slices(study: Study, runs: Runs, roles: dict[str, str], bootstrap: Bootstrap) -> list[Slice]:
    requests, options, slices = study.requests, study.log.options, []
    for part in parts(requests):
        means = _means(runs, bootstrap, options, part.held)
        if all(options.main_metric in own for own in means.values()):
            metrics = {name: {key: mean.estimate() for key, mean in own.items()} for name, own in means.items()}
            differences = {name: _differences(means, name)[options.main_metric] for name in list(runs)[1:]}
            rival = _rival(means, roles, options.main_metric)
            slices.append(Slice(part.name, part.group, differences[rival].users, rival, metrics, differences))
    return slices


def _protocol(study: Study) -> str:
    options = study.log.options
    items = "live" if study.split.replayed else "new" if options.new_only or study.split.name == "new-items" else "the"
    full = f"Full ranking: each list is chosen from all {items} items that the user hasn't seen."
    sampled = (
        f"Sampled metrics rank each held-out item among {options.sampled} random negatives. They come out higher than "
        "full ranking, which the other metrics use, and may order models differently."
    )
    return sampled if options.sampled else full


def _cautions(study: Study) -> list[str]:
    requests, notes = study.requests, []
    if 0 < study.whole.sum() < len(requests):
        notes.append(
            f"AUC and whole-ranking MAP are from a random {study.whole.sum():,} of the {len(requests):,} lists; "
            "more `auc_pairs` would take more."
        )
    if (users := requests.users.n_unique()) < FEW_USERS:
        notes.append(
            f"With only {users} test users, the intervals are rough; under {LEAST_USERS}, nothing is called a win."
        )
    if not requests.past.any():
        notes.append("No test user has a history, so models can only fall back on popularity. See `known_events`.")
    return notes
