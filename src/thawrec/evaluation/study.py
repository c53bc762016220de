"""Data that is read once, and tests on it that many models can take."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl

from thawrec.arrays import Array
from thawrec.data.ids import has_own_users
from thawrec.data.names import samples
from thawrec.data.options import DataOptions
from thawrec.data.reading import read_additions, read_tables
from thawrec.data.tables import Tables
from thawrec.data.times import as_duration
from thawrec.errors import InputError, unknown
from thawrec.evaluation.contenders import SHAPING
from thawrec.evaluation.examples import choose_examples
from thawrec.evaluation.holdouts import Log
from thawrec.evaluation.list_files import read_lists
from thawrec.evaluation.measuring import measure
from thawrec.evaluation.options import EvaluationOptions
from thawrec.evaluation.replay import within_steps
from thawrec.evaluation.requests import Requests
from thawrec.evaluation.runs import Run
from thawrec.evaluation.splits import Split, make_split
from thawrec.fitting import choose, fit_tables
from thawrec.state.groups import LEAD, pooled

LEAST_WHOLE_RANKINGS = 100
_FOR_THE_SPLIT = ("seed", *SHAPING)


def plain_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """`options` as JSON can hold them, with the user's own objects by name."""
    return dict(
        msgspec.to_builtins(
            dict(options), enc_hook=lambda own: getattr(own, "name", None) or getattr(own, "__name__", str(own))
        )
    )


@dataclass(frozen=True)
class Study:
    log: Log
    test: pl.DataFrame | None  # the user's own held-out events
    max_age: int | None
    products: dict[str, str]  # with `group`: the variant that stands for each of the target's items

    @classmethod
    def read(cls, interactions: Any, items: Any, test: Any, options: dict[str, Any]) -> Self:
        evaluation = EvaluationOptions.read(options)
        shared = choose({name: options[name] for name in _FOR_THE_SPLIT if name in options} | {"model": "popular"})
        tables = read_tables(interactions, items, DataOptions.pick(options))
        domains = tables.events["domain"].unique(maintain_order=True).to_list()
        target, notes, products = shared.options.target or domains[0], list(tables.notes), {}
        if target not in domains:
            raise unknown("target domain", target, domains)
        if len(domains) > 1 and not shared.options.target:
            notes.append(f"The test is in the first domain, {target}; the option target names another.")
        if shared.live.group:
            tables, variants = pooled(tables, shared.live.group)
            products = dict(variants.filter(domain=target).select("item", LEAD).iter_rows())
            notes.append(f"Items with the same {shared.live.group} are held out, ranked and counted as one.")
        if test is not None:
            held = read_additions(test, None, tables.options, domains, target, tables.calendar)
            test = (
                _plain_users(held, target).events.filter(domain=target).with_columns(pl.col("item").replace(products))
            )
            notes += held.notes
            known = pl.concat([table.filter(domain=target)["item"] for table in (tables.events, tables.items)])
            if len(test) and not test["item"].is_in(known.implode()).any():
                theirs, ours = (samples(ids.head(1000).unique(maintain_order=True)) for ids in (test["item"], known))
                raise InputError(
                    f"No item id in the test is in the other tables: it has {theirs}, and they have {ours}."
                )
        log = Log(replace(_plain_users(tables, target), notes=tuple(notes)), target, evaluation, shared.options.seed)
        return cls(
            log, test, as_duration(shared.live.max_age) if shared.live.max_age and tables.calendar else None, products
        )

    def read_lists(self, name: str, source: Any) -> pl.DataFrame:
        lists = read_lists(name, source, self.log.tables.options, self.log.target)
        return lists.with_columns(pl.col("item").replace(self.products)) if self.products else lists

    @cached_property
    def split(self) -> Split:
        split = make_split(self.log, self.test, self.max_age)
        return within_steps(split, self.log.options.replay_steps, self.log.seed) if split.replayed else split

    @cached_property
    def requests(self) -> Requests:
        return Requests.of(self.split)

    @cached_property
    def whole(self) -> Array:
        """Which requests rank every candidate, for AUC and MAP."""
        pairs = self.log.options.auc_pairs
        count = pairs and max(LEAST_WHOLE_RANKINGS, pairs // len(self.requests.items))
        return np.random.default_rng(self.log.seed).permutation(len(self.requests)) < count

    def new_run(self) -> Run:
        shown = choose_examples(self.requests, self.log.options.examples, self.log.seed)
        return Run(self.requests, self.log.options, dict.fromkeys(shown, np.empty(0, np.int32)))

    def run(self, options: dict[str, Any], alone: bool = False) -> Run:
        """Fit a model and test it; with `alone`, without the other domains."""
        split, run = self.split.alone() if alone else self.split, self.new_run()
        started = time.perf_counter()
        model = fit_tables(split.train, **options | {"target": split.target, "clock": "log"})  # "now" is in the past
        run.fit_seconds = time.perf_counter() - started
        run.variant = model.scorer.variant
        run.settings = plain_options(options) | model.scorer.settings.to_dict()
        measure(model, split, run, self.whole)
        return run


def _plain_users(tables: Tables, target: str) -> Tables:
    """`tables` in which the target's users go by their own ids, as they do in other systems' lists."""
    user, events = pl.col("user"), tables.events
    if has_own_users(target, tables.options):
        own = pl.col("domain") == target
        events = events.with_columns(
            pl.when(own).then(user.str.strip_prefix(f"{target}/")).otherwise(f"not {target}/" + user)
        )
    return replace(tables, events=events, options=msgspec.structs.replace(tables.options, separate_users=False))
