"""The commands that ask a saved model something."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from thawrec.cli import options, output
from thawrec.cli.app import app
from thawrec.errors import InputError
from thawrec.progress import note
from thawrec.tabulate import printable

if TYPE_CHECKING:
    from thawrec.ranking.results import Explanation, Recommendations
    from thawrec.recommender import Recommender

PANEL = "Ask a model"
Count = Annotated[int, Option("-k", help="How many rows.")]
User = Annotated[str | None, Option("--user", metavar="ID", help="A user.")]
History = Annotated[
    list[str] | None,
    Option("--history", metavar="[DOMAIN=]ID", help="An item of a history, oldest first. May be repeated."),
]
Explain = Annotated[bool, Option("--explain", help="Add a column with the reasons.")]


def _shaper(name: str, text: str, metavar: str | None = None) -> Any:
    return Option(name, metavar=metavar, help=text, rich_help_panel="Shaping the list")


def _shaping(
    recommender: "Recommender",
    k: Count = 10,
    domain: Annotated[list[str] | None, _shaper("--domain", "Only this domain. May be repeated.", "DOMAIN")] = None,
    new_only: Annotated[bool, _shaper("--new-only", "Only items without interactions at fit time.")] = False,
    where: Annotated[
        list[str] | None, _shaper("--where", "As genre=poetry or price<20. May be repeated.", "FILTER")
    ] = None,
    allow: Annotated[list[str] | None, _shaper("--allow", "Only this item. May be repeated.", "ID")] = None,
    exclude: Annotated[list[str] | None, _shaper("--exclude", "Not this item. May be repeated.", "ID")] = None,
    max_age: Annotated[str | None, _shaper("--max-age", "Only items this young, as 48h.", "AGE")] = None,
    now: Annotated[str | None, _shaper("--now", "The time that ages and cooldowns count from.", "TIME")] = None,
    cap: Annotated[list[str] | None, _shaper("--cap", "At most N rows per value. May be repeated.", "COLUMN=N")] = None,
    new_slots: Annotated[int, _shaper("--new-slots", "At least this many new items.", "N")] = 0,
    offset: Annotated[int, _shaper("--offset", "Skip this many rows.", "N")] = 0,
    explain: Explain = False,
) -> dict[str, Any]:
    caps = {column: most for column, _, most in (text.rpartition("=") for text in cap or [])}
    if not all(column and most.isdecimal() for column, most in caps.items()):
        raise InputError("--cap takes COLUMN=N, as in author=2.")
    return {
        "k": k,
        "domain": domain[0] if domain and len(domain) == 1 else domain or None,
        "new_only": new_only,
        "where": where,
        "allow": options.references(recommender, allow) or None,
        "exclude": options.references(recommender, exclude) or None,
        "max_age": max_age,
        "now": now,
        "cap": {column: int(most) for column, most in caps.items()},
        "new_slots": new_slots,
        "offset": offset,
        "explain": explain,
    }


def _shell(folder: options.Folder, out: output.Out = None, style: output.Style = None) -> None:
    """The parameters that every question has."""


def _question(command: Callable[..., Any]) -> None:
    """Register a function from a Recommender to results. If it has a parameter `shaping`, it gets those options."""
    own = dict(inspect.signature(command).parameters)
    shapers = list(inspect.signature(_shaping).parameters.values())[1:] if own.pop("shaping", None) else []
    folder, *outputs = inspect.signature(_shell).parameters.values()

    @wraps(command, assigned=("__name__", "__doc__"))
    def run(folder: Path, out: Path | None, style: output.Format | None, **given: Any) -> None:
        from thawrec.recommender import load

        recommender = load(folder)
        if shapers:
            given["shaping"] = _shaping(recommender, **{shaper.name: given.pop(shaper.name) for shaper in shapers})
        found = command(recommender, **given)
        output.emit(recommender, map(_table, [found] if hasattr(found, "to_polars") else found), out, style)

    parameters = [folder, *list(own.values())[1:], *shapers, *outputs]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(rich_help_panel=PANEL)(run)


def _table(found: "Recommendations | Explanation") -> Any:
    if found.skipped:
        note(f"Unknown items, skipped: {printable(found.skipped)}")
    return found.to_polars()


def _history(recommender: "Recommender", history: list[str] | None) -> list[Any] | None:
    return options.references(recommender, history) or None


def _one(recommender: "Recommender", item: str | None) -> Any:
    return None if item is None else options.references(recommender, [item])[0]


@_question
def recommend(
    recommender: "Recommender",
    shaping: dict[str, Any],
    user: options.UserIds = None,
    users: options.UserFile = None,
    all_users: Annotated[bool, Option("--all-users", help="Every user that the model knows.")] = False,
    history: History = None,
    anonymous: Annotated[bool, Option("--anonymous", help="A visitor of whom nothing is known.")] = False,
    threads: options.Threads = None,
    ray: options.Ray = None,
) -> Any:
    """List the best items for users, or for a history."""
    if all_users + anonymous + bool(user or users or history) != 1:
        raise InputError("Give --user, --users or --history, or else --all-users or --anonymous.")
    if ray and (anonymous or history):
        raise InputError("--history and --anonymous make one list, so they don't go with --ray.")
    if anonymous:
        return recommender.recommend(**shaping)
    if history:
        if users or len(user or []) > 1:
            raise InputError("--history extends the history of one --user at most.")
        return recommender.recommend(user[0] if user else None, history=_history(recommender, history), **shaping)
    named = None if all_users else options.named_users(recommender, user, users)
    return recommender.recommend_batches(named, threads=threads, ray=ray, **shaping)


@_question
def rank(
    recommender: "Recommender",
    user: User = None,
    item: options.ItemIds = None,
    history: History = None,
    domain: options.Domain = None,
    explain: Explain = False,
) -> Any:
    """Put given items in order for a user."""
    if not item:
        raise InputError("Name the items with --item ID.")
    items, events = options.references(recommender, item), _history(recommender, history)
    return recommender.rank(user, items, history=events, domain=domain, explain=explain)


@_question
def similar(
    recommender: "Recommender",
    shaping: dict[str, Any],
    item: options.ItemIds = None,
    by: Annotated[str, Option(help="text, together (liked by the same people) or both.")] = "both",
) -> Any:
    """List items like the given ones."""
    if not item:
        raise InputError("Name an item with --item ID.")
    return recommender.similar(options.references(recommender, item), by=by, **shaping)  # type: ignore[arg-type]


@_question
def search(
    recommender: "Recommender",
    shaping: dict[str, Any],
    text: Annotated[str, Argument(help="A query or an interest.", show_default=False)],
    user: User = None,
    history: History = None,
    personal: Annotated[float, Option(help="How much the user's taste counts, from 0 to 1.")] = 0.3,
) -> Any:
    """List the items that match a text."""
    return recommender.search(text, user, history=_history(recommender, history), personal=personal, **shaping)


@_question
def audience(
    recommender: "Recommender",
    item: Annotated[str | None, Option(metavar="[DOMAIN=]ID", help="An item.")] = None,
    text: Annotated[str | None, Option(help="The text of an item that doesn't exist yet.")] = None,
    users: Annotated[str | None, Option(metavar="FILE", help="Only among this table's users.")] = None,
    domain: options.Domain = None,
    k: Count = 10,
    explain: Explain = False,
) -> Any:
    """List the users most likely to want an item."""
    among = options.named_users(recommender, None, users) if users else None
    return recommender.audience(_one(recommender, item), text=text, k=k, domain=domain, users=among, explain=explain)


@_question
def explain(
    recommender: "Recommender",
    item: Annotated[str, Option(metavar="[DOMAIN=]ID", help="The item to explain.", show_default=False)],
    user: User = None,
    history: History = None,
    domain: options.Domain = None,
    k: Count = 5,
) -> Any:
    """Show which items of a history, and which words, carry a recommendation."""
    found = recommender.explain(
        user, _one(recommender, item), history=_history(recommender, history), domain=domain, k=k
    )
    note(found.summary)
    return found
