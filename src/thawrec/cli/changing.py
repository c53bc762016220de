"""The commands that change a saved model. Each is on disk when it returns, and any number may run at once."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from thawrec.cli import options
from thawrec.cli.app import app
from thawrec.errors import InputError
from thawrec.progress import note
from thawrec.tabulate import counted

if TYPE_CHECKING:
    from thawrec.recommender import Recommender

PANEL = "Keep a model current"


def _live(folder: Path) -> "Recommender":
    from thawrec.recommender import load

    return load(folder, live=True)


@app.command(rich_help_panel=PANEL)
def add(
    folder: options.Folder,
    items: options.ItemTables = None,
    interactions: options.Interactions = None,
    domain: options.Domain = None,
) -> None:
    """Add or update items, and add interactions, without a refit."""
    if not items and not interactions:
        raise InputError("add needs --items FILE or --interactions FILE.")
    recommender = _live(folder)
    tables = recommender.read(options.sources(items), options.sources(interactions), domain)
    for line in tables.notes:
        note(line)
    known = int((recommender.state.catalogue.rows(tables.items.select("domain", "item").rows()) >= 0).sum())
    recommender.apply(tables)
    added = [counted(len(tables.items) - known, "item")] * bool(items)
    added += [counted(len(tables.events), "interaction")] * bool(interactions)
    note(f"Added {' and '.join(added)}" + (f", and updated {counted(known, 'item')}." if known else "."))


def _named(recommender: "Recommender", ids: list[str] | None, files: list[str] | None, domain: str | None) -> list[Any]:
    if not ids and not files:
        raise InputError("Name the items with --item ID or --items FILE.")
    listed = recommender.read(options.sources(files), None, domain).items.select("domain", "item").rows()
    return options.references(recommender, ids) + listed


@app.command(rich_help_panel=PANEL)
def hide(
    folder: options.Folder,
    item: options.ItemIds = None,
    items: options.ItemTables = None,
    domain: options.Domain = None,
    undo: Annotated[bool, Option("--undo", help="Show them again.")] = False,
) -> None:
    """Keep items out of every list, through updates and refits."""
    recommender = _live(folder)
    named = _named(recommender, item, items, domain)
    (recommender.unhide_items if undo else recommender.hide_items)(named, domain)
    note(f"{'Unhid' if undo else 'Hid'} {counted(len(named), 'item')}.")


@app.command(rich_help_panel=PANEL)
def remove(
    folder: options.Folder,
    item: options.ItemIds = None,
    items: options.ItemTables = None,
    domain: options.Domain = None,
) -> None:
    """Take items out of the catalogue, until an item table gives their text again."""
    recommender = _live(folder)
    named = _named(recommender, item, items, domain)
    recommender.remove_items(named, domain)
    note(f"Removed {counted(len(named), 'item')}.")


@app.command(rich_help_panel=PANEL)
def forget(
    folder: options.Folder,
    user: options.UserIds = None,
    users: options.UserFile = None,
    domain: Annotated[str | None, Option("--domain", help="The users' domain, where each has its own.")] = None,
) -> None:
    """Erase users' ids and histories from every file of the model."""
    if not user and not users:
        raise InputError("Name the users with --user ID or --users FILE.")
    recommender = _live(folder)
    named = list(dict.fromkeys(options.named_users(recommender, user, users)))
    found = recommender.forget_user(named, domain)
    lacking = f" {len(named) - found:,} more had no history here; a refit will leave them out too."
    note(f"Forgot {counted(found, 'user')}.{lacking * (found < len(named))}")


@app.command(rich_help_panel=PANEL)
def compact(
    folder: options.Folder,
    keep: Annotated[str, Option(help="How long entries stay in the journal, for a running refit and retries.")] = "48h",
) -> None:
    """Fold the journal into the model's files."""
    _live(folder).compact(keep)
    note(f"Compacted {folder}.")
