"""Each route under /v1, as a function of the Recommender and a request's body. The docstrings go into OpenAPI."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import msgspec
import polars as pl
from msgspec import to_builtins as arguments

from thawrec.data.ids import as_id
from thawrec.errors import InputError
from thawrec.parallel import blocks
from thawrec.ranking.results import Recommendations
from thawrec.recommender import Recommender
from thawrec.server import bodies

ITEMS_PER_COMMIT = 16  # readers wait for one commit, so a batch goes in as several


def _listed(rows: Recommendations) -> bodies.ItemList:
    _, *columns = rows.to_dict().values()
    return bodies.ItemList(list(map(bodies.RankedItem, *columns)), rows.skipped)


def _check_rows(rows: int, explain: bool) -> None:
    if rows > (most := bodies.MOST_EXPLAINED if explain else bodies.MOST_ROWS):
        raise InputError(f"This asks for {rows:,} rows{' with reasons' * explain}, and the limit is {most:,}.")


def recommend(model: Recommender, body: bodies.Recommend) -> bodies.ItemList:
    """The best items for a user, a history, or both. With neither, what is popular."""
    return _listed(model.recommend(**arguments(body)))


def recommend_many(model: Recommender, body: bodies.RecommendMany) -> bodies.UsersLists:
    """A list for each user, in the order given."""
    _check_rows(len(body.users) * (body.k + body.offset), body.explain)
    options = arguments(body)
    users = list(map(as_id, options.pop("users")))
    return bodies.UsersLists(list(map(bodies.UsersList, users, lists_for(model, users, options))))


def lists_for(model: Recommender, users: list[str], options: dict[str, Any]) -> list[list[bodies.RankedItem]]:
    lists: dict[Any, list[bodies.RankedItem]] = {user: [] for user in users}
    for block in model.recommend_batches(list(lists), threads=1, **options):
        owners, *columns = block.to_dict().values()
        for user, row in zip(owners, map(bodies.RankedItem, *columns), strict=True):
            lists[user].append(row)
    return [lists[user] for user in users]


def rank(model: Recommender, body: bodies.Rank) -> bodies.ItemList:
    """Your own candidates, in order of their scores."""
    _check_rows(len(body.items), body.explain)
    return _listed(model.rank(**arguments(body)))


def similar(model: Recommender, body: bodies.Similar) -> bodies.ItemList:
    """Items like one or more items."""
    return _listed(model.similar(**arguments(body)))


def search(model: Recommender, body: bodies.Search) -> bodies.ItemList:
    """The items that match a text, leaning to a user's taste if one is given."""
    return _listed(model.search(**arguments(body)))


def audience(model: Recommender, body: bodies.Audience) -> bodies.RankedUsers:
    """The users most likely to want an item, or the text of a draft."""
    rows: Any = model.audience(**arguments(body))
    return bodies.RankedUsers([bodies.RankedUser(row.user, *row[3:]) for row in rows])


def explain(model: Recommender, body: bodies.Explain) -> bodies.Explanation:
    """The items of a history that raise an item's score most, and the words that they share with it."""
    found = model.explain(**arguments(body))
    reasons = [bodies.Reason(*reason) for reason in found.reasons]
    return bodies.Explanation(found.item, found.domain, found.score, found.basis, reasons, found.skipped)


def history(model: Recommender, body: bodies.WhoseHistory) -> bodies.PastEvents:
    """A user's latest events."""
    events = model.history(body.user, body.domain)
    return msgspec.convert(
        {"events": arguments(events.tail(body.k).to_dicts()), "total": len(events)}, bodies.PastEvents
    )


def users(model: Recommender, body: bodies.FindUsers) -> bodies.UserIds:
    """Users whose ids contain a text."""
    known = model.state.histories.users.series
    return bodies.UserIds(known.filter(known.str.contains(body.text, literal=True)).head(body.k).to_list())


def describe(model: Recommender, body: bodies.Describe) -> bodies.Descriptions:
    """The titles and columns of items."""
    named = arguments(body)
    rows = model.item_table(**named).drop(pl.selectors.binary()).to_dicts()
    titles = model.titles(**named)
    return bodies.Descriptions(
        [
            bodies.Description(row.pop("item"), row.pop("domain"), title, row)
            for row, title in zip(rows, titles, strict=True)
        ]
    )


def info(model: Recommender) -> dict[str, Any]:
    """What the model holds and how it was fitted."""
    return model.info()


def journal_key(*parts: Any) -> str:
    """The same for a request and its retry. The body is part of it, so that a key used twice loses no write."""
    return hashlib.blake2b(msgspec.json.encode(parts, order="sorted")).hexdigest()


def items(model: Recommender, body: bodies.AddItems, key: str | None) -> bodies.Added:
    """Add items by their text, or update known ones."""
    tables = model.read(body.items, None, body.domain)
    parts = blocks(len(tables.items), ITEMS_PER_COMMIT)
    if len(parts) > 1:
        model.check(tables)  # a bad row refuses all of them
    applied = [
        model.apply(replace(tables, items=tables.items[part]), key=key and f"{key}{part.start}") for part in parts
    ]
    return _added(len(tables.items), any(applied), tables.notes)


def interactions(model: Recommender, body: bodies.AddInteractions, key: str | None) -> bodies.Added:
    """Add events, also of new users and new items. Those without a time happen now."""
    tables = model.read(None, body.interactions, body.domain)
    events = tables.events
    if key is not None or events["time"].null_count() or not len(events):
        return _added(len(events), bool(len(events)) and model.apply(tables, key=key), tables.notes)
    # The same events at the same times can only be a retry, unless a refit whose log lacked them has come between.
    applied = model.apply(tables, key=journal_key(body))
    if not applied and len(lost := model.state.lacking(events)):
        applied = model.apply(replace(tables, events=lost), key=journal_key(body, model.state.recipe.fit_id))
    return _added(len(events), applied, tables.notes)


def _added(rows: int, applied: bool, notes: tuple[str, ...]) -> bodies.Added:
    if not rows:
        raise InputError(" ".join(["No row is usable.", *notes]))
    return bodies.Added(rows, not applied, list(notes))


def hide(model: Recommender, body: bodies.Mark, key: str | None) -> bodies.Done:
    """Keep items out of every list, through updates and refits."""
    model.hide_items(**arguments(body), key=key)
    return bodies.Done(len(body.items))


def unhide(model: Recommender, body: bodies.Mark, key: str | None) -> bodies.Done:
    """Show hidden items again."""
    model.unhide_items(**arguments(body), key=key)
    return bodies.Done(len(body.items))


def remove(model: Recommender, body: bodies.Mark, key: str | None) -> bodies.Done:
    """Take items out of the catalogue, until they are added again."""
    model.remove_items(**arguments(body), key=key)
    return bodies.Done(len(body.items))


def forget(model: Recommender, body: bodies.Forget, key: str | None) -> bodies.Done:
    """Erase the ids and histories of users from every file of the model."""
    return bodies.Done(model.forget_user(**arguments(body), key=key))


class Operation(NamedTuple):
    function: Callable[..., Any]
    kind: Literal["read", "write"] = "read"

    @property
    def path(self) -> str:
        return f"/v1/{self.function.__name__}"

    @property
    def body(self) -> Any:
        return self.function.__annotations__.get("body")

    @property
    def method(self) -> str:
        return "POST" if self.body else "GET"


_READS: list[Any] = [
    recommend,
    recommend_many,
    rank,
    similar,
    search,
    audience,
    explain,
    history,
    users,
    describe,
    info,
]
_WRITES: list[Any] = [items, interactions, hide, unhide, remove, forget]
OPERATIONS = [*map(Operation, _READS), *(Operation(function, "write") for function in _WRITES)]
