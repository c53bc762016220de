"""A fitted model: ask it questions, keep it current, save and load it."""

import secrets
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from thawrec.data.names import samples
from thawrec.data.options import in_domain, listed
from thawrec.data.prose import with_text
from thawrec.data.reading import read_additions
from thawrec.data.tables import EVENT_SCHEMA, TEXT, VECTOR, Tables
from thawrec.data.times import as_datetime, as_duration
from thawrec.errors import InputError
from thawrec.models.scorer import Scorer
from thawrec.progress import note
from thawrec.ranking.questions import Questions
from thawrec.ranking.users import exact_user, stored_user, user_ids
from thawrec.state.catalogue import named
from thawrec.state.changes import NO_EVENTS, NO_ITEMS, Change, Kind
from thawrec.state.columns import keys_of
from thawrec.state.state import State
from thawrec.store.generation import FORMAT
from thawrec.store.keeper import KEEP, Keeper
from thawrec.tabulate import as_title, counted
from thawrec.text.encoders import Encoder


class Recommender(Questions):
    """What `thawrec.fit` and `thawrec.load` return.

    Writes take effect on the next request. They reach the disk at `save`, or at once for a model loaded with
    `live=True`. Such a model's writes take a `key`: one whose key the journal already has does nothing.
    """

    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper

    @property
    def state(self) -> State:
        return self._keeper.state

    @property
    def scorer(self) -> Scorer:
        return self.state.scorer

    @property
    def domains(self) -> list[str]:
        return list(self.state.recipe.domains)

    @property
    def users(self) -> list[str]:
        state = self.state
        with state.gate:
            return state.histories.users.series.drop_nulls().to_list()

    def read(self, items: Any = None, interactions: Any = None, domain: str | None = None) -> Tables:
        """Later rows, read as the fit's were. This changes nothing; `apply` takes the result."""
        state = self._current()
        recipe, catalogue = state.recipe, state.catalogue
        if domain is not None:
            catalogue.domain_number(domain)

        def home(item: str) -> str | None:
            with state.gate:
                rows = [] if catalogue.shares_ids else catalogue.matches(item)
                return catalogue.key(rows[0])[0] if rows else None

        tables = read_additions(interactions, items, recipe.data, recipe.domains, domain, recipe.calendar, home)
        return _unforgotten(state, replace(tables, notes=(*tables.notes, *_textless(state, tables.items))))

    def apply(self, tables: Tables, *, key: str | None = None) -> bool:
        """Take in items and events that are already read, all or none. Returns False if `key` was used before."""
        tables = _unforgotten(self._current(), tables)  # again, since a forget may have come after `read`
        return self._keeper.write(_addition(tables), key)

    def check(self, tables: Tables) -> None:
        """Raise the InputError that `apply` would, and change nothing."""
        self._keeper.check(_addition(tables))

    def add_items(self, items: Any, domain: str | None = None, *, key: str | None = None) -> None:
        """Add items by their text, or update known ones. Columns that are left out or empty keep their values."""
        self._add(self.read(items, None, domain), key)

    def add_interactions(self, interactions: Any, domain: str | None = None, *, key: str | None = None) -> None:
        """Add events, also of new users and new items. Those without a time happen now."""
        self._add(self.read(None, interactions, domain), key)

    def _add(self, tables: Tables, key: str | None) -> None:
        for line in tables.notes:
            note(line)
        self.apply(tables, key=key)

    def hide_items(self, items: Any, domain: str | None = None, *, key: str | None = None) -> None:
        """Keep items out of every list until `unhide_items`, through updates and refits."""
        self._mark("hide", items, domain, key)

    def unhide_items(self, items: Any, domain: str | None = None, *, key: str | None = None) -> None:
        self._mark("unhide", items, domain, key)

    def remove_items(self, items: Any, domain: str | None = None, *, key: str | None = None) -> None:
        """Take items out until an item table gives their text again. Past likes of them still count."""
        self._mark("remove", items, domain, key)

    def _mark(self, kind: Kind, items: Any, domain: str | None, key: str | None) -> None:
        state = self._current()
        with state.gate:
            items = state.catalogue.several(items)
            references = [item if isinstance(item, tuple | list | Mapping) else (domain, item) for item in items]
            rows = [state.catalogue.find(reference, domain) for reference in references]
            # A hide outlasts a refit that lacks its item, so it must be possible to lift it then too.
            absent = {place: _hidden_as(state, references[place]) for place, row in enumerate(rows) if row < 0}
            if lacking := [items[place] for place, keys in absent.items() if not (keys and kind == "unhide")]:
                raise InputError(f"Unknown item {', '.join(map(repr, lacking[:5]))}. Nothing was changed.")
            keys = state.catalogue.keys(np.array([row for row in rows if row >= 0], np.int32))
            keys.extend(pl.DataFrame([key for own in absent.values() for key in own], keys.schema, orient="row"))
        self._keeper.write(Change(kind, keys), key)

    def forget_user(self, user: Any, domain: str | None = None, *, key: str | None = None) -> int:
        """Erase the id and history of a user, or of a list of users. A refit into the same folder erases them again.

        Returns how many of them the model knew. `domain` is needed only where domains have separate users.
        """
        state = self._current()
        users = tuple(exact_user(state, name, domain) for name in user_ids(state, user))
        with state.gate:
            found = int((state.histories.find(list(set(users))) >= 0).sum())
        self._keeper.write(Change("forget", users=users), key)
        return found

    def _current(self) -> State:
        if self._keeper.live:
            self.refresh()
        return self.state

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model to a new or empty folder, or over another model. Nothing that others wrote there is lost."""
        self._keeper.save(Path(folder).expanduser())

    @property
    def stale(self) -> bool:
        """Whether `refresh` may have something to do. This never waits."""
        return self._keeper.stale

    def refresh(self) -> bool:
        """Take in what others have written to this model's folder, a refit too. Cheap when there is nothing."""
        return self._keeper.refresh()

    def compact(self, keep: str | timedelta | None = None) -> None:
        """Save, and delete the journal's entries that are older than `keep`, two days by default."""
        self._keeper.compact(KEEP if keep is None else as_duration(keep))

    def replace_scorer(self, scorer: Scorer) -> None:
        """Go on with a retrained scorer for the same `state.items`. The next save treats it as a refit."""
        old = self.state
        recipe = msgspec.structs.replace(old.recipe, fit_id=secrets.token_hex(8))
        self._keeper.detach(State(recipe, scorer, old.catalogue, old.histories, old.marks))

    def item_table(self, items: Any = None, domain: str | None = None) -> pl.DataFrame:
        """The columns of `items`, in that order, or of all that aren't removed."""
        state = self.state
        with state.gate:
            catalogue = state.catalogue
            if items is None:
                rows = np.setdiff1d(catalogue.order, catalogue.rows(state.marks.removed), assume_unique=True)
                rows = rows if domain is None else rows[catalogue.domain[rows] == catalogue.domain_number(domain)]
            else:
                rows = np.array([catalogue.require(item, domain) for item in catalogue.several(items)], np.int32)
            return catalogue.columns.rows(rows).select(catalogue.columns.names)

    def titles(self, items: Any, domain: str | None = None) -> list[str]:
        """A line to show for each item: the start of its first text column, or "" if it has no text."""
        state = self.state
        with state.gate:
            catalogue = state.catalogue
            rows = np.array([catalogue.require(item, domain) for item in catalogue.several(items)], np.int32)
            table, titles = catalogue.columns.rows(rows), []
        for row in table.iter_rows(named=True):
            names: Any = in_domain(state.recipe.data.text, row["domain"])
            first = next((row.get(name) for name in listed(names)), None)
            titles.append(as_title(first if first and isinstance(first, str) else row[TEXT] or ""))
        return titles

    def history(self, user: Any, domain: str | None = None) -> pl.DataFrame:
        """A user's items from oldest to newest, with summed weights and last times. Empty for an unknown user."""
        state = self.state
        with state.gate:
            catalogue, histories = state.catalogue, state.histories
            if domain is not None:
                catalogue.domain_number(domain)
            (number,) = histories.find([stored_user(state, user, domain)])
            records = histories.base.pool[:0] if number < 0 else histories.of_user(number)
            keys = catalogue.keys(catalogue.lead[records["item"]])
            times = pl.Series(records["time"].copy()).cast(
                pl.Datetime("ns", "UTC") if state.recipe.calendar else pl.Int64
            )
            return keys.with_columns(weight=pl.Series(records["weight"].copy()), time=times)

    def info(self) -> dict[str, Any]:
        """What the model holds and how it was fitted, as plain values."""
        state = self.state
        with state.gate:
            recipe, catalogue, histories = state.recipe, state.catalogue, state.histories
            counts = {"items": np.ones(len(catalogue), bool), "new": catalogue.fresh[catalogue.unit]}
            counts["hidden"] = ~state.shown
            present = np.ones(len(catalogue), bool)
            present[(removed := catalogue.rows(state.marks.removed))[removed >= 0]] = False
            return {
                "model": recipe.options.model,
                "variant": state.scorer.variant,
                "format": FORMAT,
                "fitted": _moment(recipe.read_at),
                "latest_event": _moment(state.items.activity.now) if recipe.calendar else None,
                "users": len(histories.users) - histories.users.series.null_count(),
                "interactions": int(histories.lengths(slice(None)).sum()),
                "forgotten": sum(map(len, state.marks.forgotten.values())),
                "domains": {
                    domain: {
                        name: int((rows & present)[catalogue.domain == number].sum()) for name, rows in counts.items()
                    }
                    for number, domain in enumerate(recipe.domains)
                },
                "options": recipe.options.to_dict() | recipe.live.to_dict() | {"text": recipe.data.to_dict()["text"]},
                "settings": dict(recipe.settings),
            }

    def __repr__(self) -> str:
        state = self.state
        sizes = f"{len(state.catalogue):,} items in {', '.join(state.recipe.domains)}"
        return f"<Recommender {state.recipe.options.model}: {state.histories.users.series.count():,} users, {sizes}>"


def _hidden_as(state: State, reference: Any) -> list[tuple[str, str]]:
    domain, item = named(reference)
    keys = ((own, item) for own in (state.recipe.domains if domain is None else [domain]))
    return [key for key in keys if key in state.marks.hidden]


def _textless(state: State, items: pl.DataFrame) -> list[str]:
    """A note on new items without text, which a renamed column causes and which would rank nowhere."""
    options, group = state.recipe.data, state.recipe.live.group
    if not len(items) or not options.text or VECTOR in items or (group and group in items):
        return []
    with state.gate:
        new = items.filter(state.catalogue.rows(keys_of(items)) < 0)
    if not len(new) or not len(bare := new.filter(with_text(new, options)[TEXT] == "")):
        return []
    names: Any = in_domain(options.text, bare["domain"][0])
    return [f"New items without text: {samples(bare['item'].head(6))}. It is read from {samples(listed(names), 20)}."]


def _unforgotten(state: State, tables: Tables) -> Tables:
    """Without the events whose time shows them to be from before their user was forgotten."""
    if not (state.marks.forgotten and tables.events["time"].count()):
        return tables
    with state.gate:
        old = state.marks.predating(tables).fill_null(False)
    notes = [f"Left out {counted(int(old.sum()), 'event')} from before a user was forgotten."] * old.any()
    return replace(tables, events=tables.events.filter(~old), notes=(*tables.notes, *notes))


def _addition(tables: Tables) -> Change:
    events = tables.events.select(EVENT_SCHEMA.names()) if len(tables.events) else NO_EVENTS
    return Change("add", tables.items if len(tables.items) else NO_ITEMS, events)


def _moment(nanoseconds: int) -> str:
    return as_datetime(nanoseconds).isoformat(timespec="seconds")


def load(
    folder: str | PathLike[str],
    *,
    model: type[Scorer] | None = None,
    encoder: Encoder | None = None,
    live: bool = False,
) -> Recommender:
    """Open a saved model, with everything that has been journalled since.

    `model` and `encoder` are your own, if it was fitted with them. With `live`, each write is on disk when it returns.
    """
    return Recommender(Keeper.open(Path(folder).expanduser(), model, encoder, live))
