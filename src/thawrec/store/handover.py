"""What a refit takes over from the model that it replaces in a folder."""

from contextlib import suppress

import msgspec
import numpy as np

from thawrec.data.ids import plain_user, user_key
from thawrec.data.tables import PUBLISHED
from thawrec.models.baselines import Popular
from thawrec.progress import note
from thawrec.state.changes import Change, Marks
from thawrec.state.columns import keys_of
from thawrec.state.recipe import Recipe
from thawrec.state.state import State
from thawrec.store.files import StoreError
from thawrec.store.generation import Generation, Manifest
from thawrec.store.journal import Journal
from thawrec.tabulate import counted


def handed_marks(old: Generation, journal: Journal) -> Marks:
    manifest = old.manifest()
    marks = old.marks(manifest)
    for entry in journal.entries(journal.head.checkpointed):
        marks.take(entry.change, manifest.recipe.data)
    return marks


def take_over(state: State, marks: Marks, old: Generation, journal: Journal) -> None:
    manifest = old.manifest()
    recipe = manifest.recipe
    gone, new = set(recipe.domains) - set(state.recipe.domains), set(state.recipe.domains) - set(recipe.domains)
    # A domain may only have been renamed, and what was hidden must not show for that.
    hidden, removed = (_renamed(state, keys, gone, new) for keys in (marks.hidden, marks.removed))
    if hidden:
        note(f"Hides in a domain that this model lacks now apply, by id, to {counted(len(hidden), 'item')}.")
    if marks.forgotten and (gone or recipe.data.separate_users != state.recipe.data.separate_users):
        _follow_users(state, marks, recipe, gone)
    state.inherit(msgspec.structs.replace(marks, hidden=marks.hidden | hidden, removed=marks.removed | removed))
    if recipe.calendar and state.recipe.calendar:
        with suppress(StoreError):  # a refit is also how a damaged model is replaced
            _keep_ages(state, old, manifest, journal, gone)


def _renamed(state: State, keys: set[tuple[str, str]], gone: set[str], new: set[str]) -> set[tuple[str, str]]:
    moved = [(other, item) for domain, item in keys if domain in gone for other in new]
    return {key for key, row in zip(moved, state.catalogue.rows(moved), strict=True) if row >= 0}


def _follow_users(state: State, marks: Marks, old: Recipe, gone: set[str]) -> None:
    """A domain's name can be part of its users' ids, so add to `marks` the ids that forgotten users now have."""
    options, users = state.recipe.data, state.histories.users.series.drop_nulls().to_list()
    for domain in state.recipe.domains:
        own = {name: user for user in users if user_key(name := plain_user(user, options), domain, options) == user}
        for before in [domain] if domain in old.domains else gone:
            renamed = {user_key(name, before, old.data): user for name, user in own.items()}
            forgotten = {renamed[user]: when for user, when in marks.forgotten_among(renamed).items()}
            marked = marks.forgotten_among(forgotten)
            for user, when in forgotten.items():
                if when > marked.get(user, 0):
                    marks.take(Change("forget", users=(user,), stamp=when), options)


def _keep_ages(state: State, old: Generation, manifest: Manifest, journal: Journal, gone: set[str]) -> None:
    """An item without a date is as old as the old model knew it to be, though the new log may not show that."""
    leads = state.catalogue.columns.rows(state.catalogue.lead)
    units = leads[PUBLISHED].is_null().arg_true().to_numpy() if PUBLISHED in leads else np.arange(len(leads))
    if not len(units):
        return
    before = old.snapshot(manifest, serving=False).state(Popular, None)  # its own scorer may not be at hand
    for entry in journal.entries(journal.head.checkpointed):
        before.apply(*entry)
    keys = keys_of(leads.select("domain", "item")[units])
    rows = before.catalogue.rows(keys)
    for domain in sorted(gone):
        renamed = before.catalogue.rows((own if own in before.recipe.domains else domain, item) for own, item in keys)
        rows = np.where(rows < 0, renamed, rows)
    state.backdate(units[rows >= 0], before.items.activity.born[before.catalogue.unit[rows[rows >= 0]]])
