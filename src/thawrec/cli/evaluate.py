"""`thawrec evaluate` and `thawrec tune`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from thawrec.cli import options as shared
from thawrec.cli.app import app
from thawrec.errors import InputError
from thawrec.progress import note

if TYPE_CHECKING:
    from thawrec.evaluation import Evaluation

_SPLITS = "timeline (the default with times), replay, new-items, new-users, last-item or random."
_MODELS = "Models to compare with content and popular: MODEL[:NAME=VALUE...] or FILE.toml, with commas between."
_FLOOR = "Exit with 3 if the first model scores under this number, or under this other model. May be repeated."

SplitName = Annotated[str | None, Option("--split", metavar="NAME", help=_SPLITS)]
Test = Annotated[
    str | None, Option("--test", metavar="FILE", help="Your own held-out interactions, instead of a split.")
]
NewOnly = Annotated[bool, Option("--new-only", help="Rank only the items that have no training events.")]
Sampled = Annotated[
    int | None, Option("--sampled", metavar="N", help="Also rank each held-out item among N random negatives.")
]
Cutoffs = Annotated[list[int] | None, Option("-k", help="A list length; 10 and 20 by default. May be repeated.")]
Metric = Annotated[str | None, Option("--metric", help="The metric to decide by; ndcg@10 by default.")]
Seeds = Annotated[int | None, Option("--seeds", metavar="N", help="Fit each model N times, with other seeds.")]
_REPORT = "A report to write: FILE.html or FILE.json. May be repeated."


@app.command()
def evaluate(
    interactions: shared.Interactions = None,
    items: shared.ItemTables = None,
    text: shared.Text = None,
    split: SplitName = None,
    test: Test = None,
    models: Annotated[list[str] | None, Option("--models", "--model", metavar="A,B", help=_MODELS)] = None,
    lists: Annotated[
        list[str] | None, Option("--lists", metavar="[NAME=]FILE", help="Another system's lists. May be repeated.")
    ] = None,
    out: Annotated[list[Path] | None, Option("--out", metavar="FILE", help=_REPORT)] = None,
    export: Annotated[Path | None, Option("--export", metavar="FOLDER", help="Write the split there.")] = None,
    fail_under: Annotated[list[str] | None, Option("--fail-under", metavar="[METRIC=]FLOOR", help=_FLOOR)] = None,
    new_only: NewOnly = False,
    sampled: Sampled = None,
    k: Cutoffs = None,
    metric: Metric = None,
    seeds: Seeds = None,
    preset: shared.Preset = None,
    target: shared.Target = None,
    settings: shared.Settings = None,
    config: shared.Config = None,
    seed: shared.Seed = None,
    threads: shared.Threads = None,
    device: shared.Device = None,
) -> None:
    """Test models on held-out interactions, against the baselines and your present system."""
    from thawrec import evaluation
    from thawrec.evaluation.contenders import contenders
    from thawrec.evaluation.gate import Floor
    from thawrec.evaluation.options import EvaluationOptions

    options = shared.gather(
        config, settings, text=text, preset=preset, target=target, seed=seed, threads=threads, device=device
    )
    options |= shared.gather(
        None, None, split=split, new_only=new_only or None, sampled=sampled, k=k, metric=metric, seeds=seeds
    )
    named, files = ",".join(models) if models else None, _named_lists(lists or [])
    names = [*(entrant.name for entrant in contenders(named, options)), *files]
    floors = [Floor.read(floor, EvaluationOptions.read(options), names) for floor in fail_under or []]
    _check_reports(out or [])
    data = shared.sources(interactions), shared.sources(items)
    result = evaluation.evaluate(*data, models=named, test=test, lists=files, export=export, on_step=note, **options)
    _report(result, out or [])
    if failures := [failure for floor in floors if (failure := floor.failure(result))]:
        note("\n".join(f"Failed: {failure}" for failure in failures))
        raise Exit(3)  # 1 is an error, and 2 a mistake in the arguments


@app.command()
def tune(
    interactions: shared.Interactions = None,
    items: shared.ItemTables = None,
    text: shared.Text = None,
    out: Annotated[
        Path, Option("--out", metavar="FILE.toml", help="The options for fit --config. Trials are kept beside it.")
    ] = Path("tuned.toml"),
    budget: Annotated[str, Option("--budget", metavar="TIME", help="How long to search, such as 90s or 2h.")] = "10m",
    trials: Annotated[int | None, Option("--trials", metavar="N", help="Stop at N trials in all.")] = None,
    report: Annotated[list[Path] | None, Option("--report", metavar="FILE", help=_REPORT)] = None,
    split: SplitName = None,
    test: Test = None,
    new_only: NewOnly = False,
    sampled: Sampled = None,
    k: Cutoffs = None,
    metric: Metric = None,
    model: shared.Model = None,
    preset: shared.Preset = None,
    target: shared.Target = None,
    settings: shared.Settings = None,
    config: shared.Config = None,
    seed: shared.Seed = None,
    threads: shared.Threads = None,
    device: shared.Device = None,
) -> None:
    """Search for a model's settings on validation data. Run it again to go on searching."""
    from thawrec import evaluation

    options = shared.gather(
        config, settings, text=text, preset=preset, target=target, seed=seed, threads=threads, device=device
    )
    options |= shared.gather(
        None, None, split=split, new_only=new_only or None, sampled=sampled, k=k, metric=metric, model=model
    )
    _check_reports(report or [])
    data = shared.sources(interactions), shared.sources(items)
    seconds: Any = int(budget) if budget.isdecimal() else budget
    tuning = evaluation.tune(*data, budget=seconds, trials=trials, out=out, test=test, on_step=note, **options)
    print(tuning.summary, end="\n\n")
    _report(tuning.evaluation, report or [])
    note(f"Wrote {out}. Give it to fit with --config.")


def _named_lists(arguments: list[str]) -> dict[str, list[str]]:
    """Sources are one system's only if they are given the same name."""
    bare = [argument for argument in arguments if isinstance(shared.sources([argument]), list)]
    given = shared.sources([argument for argument in arguments if argument not in bare])
    named = given if isinstance(given, dict) else {}
    names = [_names(source, number) for number, source in enumerate(bare, 1)]
    shorts = [*named, *(short for short, _ in names)]
    return named | {
        short if shorts.count(short) == 1 else full: [source] for source, (short, full) in zip(bare, names, strict=True)
    }


def _names(source: str, number: int) -> tuple[str, str]:
    """A short name, and one for when that is taken. A database's address may hold a password, so it is not shown."""
    return ("lists", f"lists {number}") if "#" in source or "://" in source else (Path(source).stem, source)


def _check_reports(paths: list[Path]) -> None:
    for path in paths:
        if path.suffix.lower() not in (".html", ".json") or path.is_dir():
            raise InputError(f"A report is a file that ends in .html or .json, not {path}.")


def _report(result: "Evaluation", paths: list[Path]) -> None:
    from rich.console import Console

    if sys.stdout.isatty():
        Console().print(result)
    else:
        print(result)
    for path in paths:
        (result.to_html if path.suffix.lower() == ".html" else result.to_json)(path)
        note(f"Wrote {path}.")
