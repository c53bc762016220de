"""From tables to a Recommender."""

import secrets
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from thawrec.config import ClusterOptions, FitOptions, Options, check_names
from thawrec.data.dataset import Dataset, index
from thawrec.data.options import DataOptions, plain
from thawrec.data.reading import read_tables
from thawrec.data.tables import TEXT, VECTOR, Tables
from thawrec.data.times import as_duration
from thawrec.errors import InputError, unknown
from thawrec.models.activity import Activity
from thawrec.models.scorer import Items, Scorer
from thawrec.parallel import joined, sending
from thawrec.progress import note
from thawrec.recommender import Recommender
from thawrec.state.catalogue import Catalogue
from thawrec.state.changes import Marks
from thawrec.state.clock import clock_for, without_future
from thawrec.state.columns import KEY, LISTED
from thawrec.state.groups import LEAD, pooled
from thawrec.state.histories import Histories
from thawrec.state.recipe import LiveOptions, Recipe, encoder_for, scorer_class
from thawrec.state.state import State
from thawrec.store.keeper import Keeper, inheritance
from thawrec.tabulate import counted
from thawrec.text.corpus import Corpus
from thawrec.text.designs import DESIGNS
from thawrec.text.encoders import Encoder


class Choices(NamedTuple):
    """The user's flat options, checked and sorted into their groups."""

    options: FitOptions
    live: LiveOptions
    settings: Options
    scorer: type[Scorer]
    own_model: bool
    encoder: Encoder | None  # the user's own object
    encoder_named: bool
    ray: str | None


def choose(given: dict[str, Any]) -> Choices:
    scorer = scorer_class(model := given.get("model", "thaw"))
    preset = scorer.presets.get(FitOptions.pick({"preset": given.get("preset", "balanced")}).preset, {})
    encoder = (preset | given).get("encoder", "minilm")
    if not isinstance(encoder, str | Encoder | None) and not hasattr(encoder, "__fspath__"):
        raise InputError("`encoder` is a name, a folder, or an object with a `name` and an `encode` method.")
    own_encoder = encoder if isinstance(encoder, Encoder) else None
    values = plain(given)
    values["model"] = model if isinstance(model, str) else scorer.__name__
    values["encoder"] = own_encoder.name if own_encoder else str(encoder or "none")
    if not own_encoder and values["encoder"].lower() not in (*DESIGNS, "none") and Path(values["encoder"]).is_dir():
        values["encoder"] = str(Path(values["encoder"]).resolve())  # the model may be loaded from anywhere
    check_names(values, FitOptions, ClusterOptions, DataOptions, LiveOptions, scorer.Settings)
    options, live = FitOptions.pick(values), LiveOptions.pick(values)
    for duration in filter(None, (live.max_age, live.window)):
        as_duration(duration)
    settings = scorer.Settings.pick(preset | values)
    own_model, ray = not isinstance(model, str), ClusterOptions.pick(values).ray
    return Choices(options, live, settings, scorer, own_model, own_encoder, "encoder" in given, ray)


def fit(interactions: Any, items: Any = None, **options: Any) -> Recommender:
    """Fit a model on a log of interactions and a table of items.

    Each is a path, a pandas, polars or Arrow table, a list of those, or a dict of those by domain. `options` are
    `text`, `model`, `preset`, `target`, `encoder`, `seed`, `threads`, `device`, `index`, `ray`, `group`, `max_age`,
    `window`, `clock`, the options for reading tables, and the model's settings.
    """
    return _fit(interactions, items, options, Marks())


def fit_into(folder: Path, interactions: Any, items: Any, options: dict[str, Any]) -> Recommender:
    """Fit and save. Users who were forgotten in `folder` are left out before training, not only from the result."""
    recommender = _fit(interactions, items, options, inheritance(folder))
    recommender.save(folder)
    return recommender


def _fit(interactions: Any, items: Any, options: dict[str, Any], marks: Marks) -> Recommender:
    choices, read_at = choose(options), time.time_ns()
    with joined(choices.ray), sending(choices.ray):
        return _train(_read(interactions, items, options, marks), choices, read_at)


def _read(interactions: Any, items: Any, options: dict[str, Any], marks: Marks) -> Tables:
    tables = read_tables(interactions, items, DataOptions.pick(options))
    for line in tables.notes:
        note(line)
    if marks.forgotten and (old := marks.predating(tables).fill_null(True)).any():
        gone = tables.events["user"].filter(old).n_unique()
        tables = replace(tables, events=tables.events.filter(~old))
        note(f"Left out {counted(gone, 'forgotten user')}. Delete them from your own log too.")
    return tables


def fit_tables(tables: Tables, **options: Any) -> Recommender:
    """`fit` for tables that are already read. Options for reading are ignored."""
    choices = choose(options)
    with joined(choices.ray), sending(choices.ray):
        return _train(tables, choices, time.time_ns())


def _train(tables: Tables, choices: Choices, read_at: int) -> Recommender:
    """Each large thing is let go as soon as it has served, so the caller should keep no name for `tables`."""
    if not len(tables.events):
        raise InputError("There are no interactions to fit on.")
    live = choices.live
    if not tables.calendar and (live.max_age or live.window or live.clock == "wall"):
        raise InputError("max_age, window and clock=wall need calendar times, and these interactions have none.")
    tables, since = _windowed(without_future(tables, read_at), live.window)
    if (vectors := tables.items.get_column(VECTOR, default=None)) is not None:
        # Their row numbers stand in for them, so that sorting and joining the items doesn't copy them.
        tables = replace(tables, items=tables.items.with_columns(pl.int_range(len(vectors)).alias(VECTOR)))
    dataset, catalogue = _numbered(tables, live.group)
    recipe = _recipe(choices, dataset, tables, read_at)
    del tables
    worded = dataset.items if vectors is None else dataset.items.with_columns(vectors.gather(dataset.items[VECTOR]))
    del vectors
    dataset = replace(dataset, items=dataset.items.drop(VECTOR, strict=False))
    corpus = Corpus.build(
        worded, encoder_for(recipe, choices.encoder, recipe.options.device), dataset.likes, recipe.options
    )
    del worded
    items = Items(dataset.item_domain, corpus, Activity.of(dataset))
    recent = dataset if since is None else dataset.with_events(dataset.events[dataset.events.time >= since])
    scorer = choices.scorer.fit(recent, items, choices.settings, recipe.options)
    state = State(recipe, scorer, catalogue, Histories.of(dataset), Marks())
    return Recommender(Keeper(state, choices.scorer if choices.own_model else None, choices.encoder))


def _recipe(choices: Choices, dataset: Dataset, tables: Tables, read_at: int) -> Recipe:
    options, live = choices.options, choices.live
    if options.target is not None and options.target not in dataset.domains:
        raise unknown("target domain", options.target, dataset.domains)
    if live.clock == "auto":
        clock = clock_for(int(dataset.events.time.max()), read_at) if dataset.calendar else "log"
        live = msgspec.structs.replace(live, clock=clock)
    # The user's own vectors are in a space that no encoder shares, unless they name one.
    if not choices.scorer.needs_encoder(choices.settings) or (VECTOR in dataset.items and not choices.encoder_named):
        options = msgspec.structs.replace(options, encoder="none")
    return Recipe(
        fit_id=secrets.token_hex(8),
        read_at=read_at,
        options=options,
        data=tables.options,
        live=live,
        settings=choices.settings.to_dict(),
        calendar=dataset.calendar,
        domains=dataset.domains,
        own_model=choices.own_model,
        own_encoder=choices.encoder is not None and options.encoder != "none",
        local=tables.local,
    )


def _windowed(tables: Tables, window: str | None) -> tuple[Tables, int | None]:
    """Events before the window stay, but only as seen. Also returns where the window starts."""
    if window is None:
        return tables, None
    since = max(int(tables.events["time"].drop_nulls().to_numpy().max()) - as_duration(window), -(2**63))
    recent = (pl.col("time") >= since).fill_null(False)
    events = tables.events.with_columns(pl.col("weight") * recent.cast(pl.Float32), pl.col("goal") & recent)
    return replace(tables, events=events), since


def _numbered(tables: Tables, group: str | None) -> tuple[Dataset, Catalogue]:
    tables = replace(tables, items=tables.items.with_columns(pl.lit(True).alias(LISTED)))
    tables, variants = pooled(tables, group) if group else (tables, None)
    dataset = index(tables)
    frame = dataset.items.drop(VECTOR, strict=False)
    unit = lead = np.arange(len(frame), dtype=np.int32)
    if variants is not None:
        unlisted = frame.filter(pl.col(LISTED).is_null()).select(*KEY, TEXT, pl.col("item").alias(LEAD))
        units = frame.select("domain", pl.col("item").alias(LEAD), _unit=unit)
        frame = pl.concat([variants.drop(VECTOR, strict=False), unlisted], how="diagonal")
        frame = frame.join(units, on=["domain", LEAD]).sort(KEY)
        unit, lead = frame["_unit"].to_numpy(), np.flatnonzero(frame["item"] == frame[LEAD]).astype(np.int32)
        frame = frame.drop(LEAD, "_unit")
    arrays = {
        "domain": dataset.item_domain[unit],
        "unit": unit.copy(),
        "order": np.arange(len(frame), dtype=np.int32),
        "lead": lead,
        "fresh": np.bincount(dataset.events.item, minlength=len(lead)) == 0,
    }
    return dataset, Catalogue(dataset.domains, frame["item"], arrays, frame.lazy)
