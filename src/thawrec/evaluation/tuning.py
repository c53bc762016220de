"""`tune`: a search for settings that never looks at the test until it has chosen."""

import hashlib
import sqlite3
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from thawrec.data.options import plain
from thawrec.data.tables import SECOND
from thawrec.data.times import as_duration
from thawrec.errors import InputError, missing_extra
from thawrec.evaluation.comparison import compare
from thawrec.evaluation.contenders import contenders
from thawrec.evaluation.holdouts import CUT_SPLITS
from thawrec.evaluation.options import WHOLE_RANKING, EvaluationOptions, label
from thawrec.evaluation.result import Evaluation, saved
from thawrec.evaluation.search_space import Space, search_space, suggest
from thawrec.evaluation.splits import OWN_FILE
from thawrec.evaluation.statistics import Bootstrap
from thawrec.evaluation.study import Study, plain_options

if TYPE_CHECKING:
    import optuna

RANDOM_TRIALS = 6  # before the search starts to follow its results
_OF_THE_MACHINE = ("threads", "device", "ray")


@dataclass(frozen=True)
class Tuning:
    options: dict[str, Any]  # for `fit`: those given, and the best found
    trials: list[dict[str, Any]]  # the settings and validation `score` of each; the first has the defaults
    evaluation: Evaluation  # on the test

    def __repr__(self) -> str:
        return f"{self.summary}\n\n{self.evaluation!r}"

    @property
    def summary(self) -> str:
        best = dict(max(self.trials, key=lambda trial: trial["score"]))
        scores = f"validation {label(self.evaluation.metric)} {best.pop('score'):.4f}"
        if not best:
            return f"The defaults were the best of {len(self.trials)} trials, with {scores}."
        settings = ", ".join(f"{name}={value}" for name, value in best.items())
        return (
            f"Best of {len(self.trials)} trials: {settings}; {scores} against {self.trials[0]['score']:.4f} by default."
        )


def tune(
    interactions: Any,
    items: Any = None,
    *,
    budget: str | float | timedelta = "10m",
    trials: int | None = None,
    space: Space | None = None,
    out: str | Path | None = None,
    test: Any = None,
    on_step: Callable[[str], None] = lambda step: None,
    **options: Any,
) -> Tuning:
    """Search for a model's settings on validation data, then test the best against the defaults and the baselines.

    The search stops when `budget` (seconds, or such as "2h") is spent or `trials` are done. `out` is a TOML file for
    `fit`; trials are kept beside it, so the same call goes on from where it stopped. `options` are as in `evaluate`.
    """
    try:
        import optuna
        import tomli_w  # noqa: F401  (msgspec writes TOML with it)
    except ImportError:
        raise missing_extra("Tuning", "tune") from None
    seconds = budget if isinstance(budget, int | float) else as_duration(budget) / SECOND
    if not seconds > 0 or (trials is not None and trials < 1):
        raise InputError("The budget and the number of trials must be more than zero.")
    deadline = time.monotonic() + seconds
    untuned = contenders(None, options)[0]
    space = search_space(untuned.options, space)
    study = Study.read(interactions, items, test, options | {"measure_transfer": False})
    validation = _validation(study)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    search = _open_search(validation, untuned.options, space, out)
    done = _search(search, validation, untuned.options, space, deadline, trials, on_step)
    best = max(done, key=lambda trial: trial.value or 0).user_attrs["settings"]
    chosen = {name: value for name, value in options.items() if name not in EvaluationOptions.__struct_fields__} | best
    if out is not None:
        saved(_as_toml(chosen), out)
    models = {f"{untuned.name} tuned": best} if best else {}
    entrants = contenders(models | {untuned.name: {}}, options)
    found = [trial.user_attrs["settings"] | {"score": trial.value} for trial in done]
    return Tuning(chosen, found, compare(study, entrants, {}, on_step))


def _validation(study: Study) -> Study:
    """The training part of `study`, split again in the same way."""
    options, name = study.log.options, study.split.name
    if name == OWN_FILE:
        name = "new-items" if options.new_only else ""
    auc_pairs = options.auc_pairs if options.main_metric in WHOLE_RANKING else 0
    options = msgspec.structs.replace(options, split=name or None, cut=None, auc_pairs=auc_pairs, examples=0)
    # With only the training part's items, every item that is new in the validation would be one that gets liked.
    tables = replace(study.split.train, items=study.log.tables.items)
    log = replace(study.log, tables=tables, options=options, was_cut=name in CUT_SPLITS)
    return replace(study, log=log, test=None)


def _open_search(validation: Study, options: dict[str, Any], space: Space, out: str | Path | None) -> "optuna.Study":
    """The trials so far for exactly this data and these options; scores on anything else would not compare."""
    import optuna
    from sqlalchemy.exc import SQLAlchemyError

    log = validation.log
    settings = {name: value for name, value in plain_options(options).items() if name not in _OF_THE_MACHINE}
    name = hashlib.sha256(msgspec.json.encode([settings, space, log.options, log.target], order="sorted"))
    for table in (log.tables.events, log.tables.items):
        name.update(table.hash_rows().to_numpy().tobytes())
    if out is None:
        return optuna.create_study(direction="maximize")
    path = Path(out).expanduser().with_suffix(".trials.sqlite")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        storage = optuna.storages.RDBStorage("sqlite://", {"creator": lambda: sqlite3.connect(path)})
        return optuna.create_study(
            storage=storage, study_name=name.hexdigest(), direction="maximize", load_if_exists=True
        )
    except SQLAlchemyError:
        raise InputError(f"Can't keep the trials in {path}. Remove that file, or choose another `out`.") from None


def _search(
    search: "optuna.Study",
    validation: Study,
    options: dict[str, Any],
    space: Space,
    deadline: float,
    trials: int | None,
    on_step: Callable[[str], None],
) -> list["optuna.trial.FrozenTrial"]:
    """Run trials, the first with the defaults, while one more is likely to end in time. Returns all finished ones."""
    import optuna

    requests, metric = validation.requests, validation.log.options.main_metric
    bootstrap, everything = Bootstrap(requests.owners, 0), np.ones(len(requests.wanted), bool)
    seed = (validation.log.seed + len(search.trials)) % 2**32  # a resumed search mustn't repeat its first draws
    search.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
    while True:
        done = search.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE])
        usual = np.mean([trial.duration.total_seconds() for trial in done if trial.duration] or [0])
        if done and (time.monotonic() + usual > deadline or len(done) >= (trials or np.inf)):
            return done
        trial = search.ask()
        settings = suggest(trial, space) if done else {}
        trial.set_user_attr("settings", settings)
        mean = bootstrap.mean([validation.run(options | settings).metrics(everything)[metric]])
        search.tell(trial, mean.value if mean else 0)
        on_step(f"Trial {len(done) + 1}: {label(metric)} {mean.value if mean else 0:.4f}, best {search.best_value:.4f}")


def _as_toml(options: Mapping[str, Any]) -> str:
    """The options that a file can hold: not the user's own objects."""
    values = {
        name: value
        for name, value in plain(options).items()
        if name not in _OF_THE_MACHINE and isinstance(value, str | int | float | list | dict)
    }
    return msgspec.toml.encode(values).decode()
