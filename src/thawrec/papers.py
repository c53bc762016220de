"""What only the papers' models offer: TER's vectors, and TMH's attention and continued training."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
from msgspec.structs import replace

from thawrec.arrays import Array
from thawrec.data.tables import REVIEW, Tables
from thawrec.errors import InputError, unknown
from thawrec.models.scorer import Queries, Scorer
from thawrec.models.ter.scorer import Ter
from thawrec.models.tmh.scorer import Tmh
from thawrec.parallel import blocks
from thawrec.progress import note
from thawrec.ranking.people import known, numbered, person
from thawrec.ranking.request import whole
from thawrec.ranking.users import stored_user
from thawrec.recommender import Recommender
from thawrec.state.catalogue import as_list
from thawrec.state.columns import KEY
from thawrec.state.state import State

S = TypeVar("S", bound=Scorer)
USERS_AT_ONCE = 512
FORMATS: dict[str, Callable[..., Any]] = {"parquet": pl.DataFrame.write_parquet, "jsonl": pl.DataFrame.write_ndjson}


class Attention(NamedTuple):
    """Each table's weights add up to 1, unless it is empty. The largest come first."""

    words: pl.DataFrame  # word, weight
    sources: pl.DataFrame  # domain, item, weight


def _scorer(state: State, kind: type[S], feature: str) -> S:
    if not isinstance(state.scorer, kind):
        name = kind.__name__.lower()
        raise InputError(f"{feature} needs a model fitted with model={name}, and this is {state.recipe.options.model}.")
    return state.scorer


def _query(state: State, user: Any, history: Any, domain: str | None) -> Queries:
    key = None if user is None else stored_user(state, user, domain)
    people, skipped = person(state, key, history, domain, state.now())
    if skipped:
        note(f"Skipped unknown items in the history: {', '.join(map(repr, skipped[:5]))}.")
    batch = people.batch()
    if len(batch.cold):
        raise InputError("This user or history likes no known item, so its list goes by popularity, not by the model.")
    return batch.queries


def item_vectors(model: Recommender) -> pl.DataFrame:
    """`domain`, `item` and `vector` for each item that isn't hidden or removed. Vectors have length 1."""
    state = model.state
    with state.gate:
        scorer, order = _scorer(state, Ter, "Exporting vectors"), state.catalogue.order
        rows = order[state.shown[order]]
        return state.catalogue.keys(rows).with_columns(
            pl.Series("vector", scorer.item_vectors(state.catalogue.unit[rows]))
        )


def user_vectors(model: Recommender, users: Any = None, domain: str | None = None) -> pl.DataFrame:
    """`user` and `vector` for those of `users`, or of all users, who like something.

    The dot product with an item's vector is the model's score. `domain` matters only where domains have separate users.
    """
    state, names = model.state, model.users if users is None else as_list(users)
    with state.gate:
        scorer, parts = _scorer(state, Ter, "Exporting vectors"), []
        keys = [stored_user(state, name, domain) for name in names]
        for part in blocks(len(keys), USERS_AT_ONCE) or [slice(0)]:
            batch = known(state, keys[part]).batch()
            columns = [
                pl.Series("user", keys[part], pl.String),
                pl.Series("vector", scorer.user_vectors(batch.queries)),
            ]
            parts.append(pl.DataFrame(columns).filter(~np.isin(np.arange(batch.queries.size), batch.cold)))
        return pl.concat(parts)


def history_vector(model: Recommender, history: Any, user: Any = None, domain: str | None = None) -> Array:
    """The vector of a history, as `recommend` takes one, by itself or after the `user`'s own."""
    state = model.state
    with state.gate:
        return _scorer(state, Ter, "Exporting vectors").user_vectors(_query(state, user, history, domain))[0]


def export_vectors(model: Recommender, folder: str | PathLike[str], format: str = "parquet") -> dict[Path, int]:
    """Write `item_vectors` and `user_vectors` to a folder, in files of those names. Returns each one's row count."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    tables = {Path(folder, f"{make.__name__}.{format}"): make(model) for make in (item_vectors, user_vectors)}
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, table in tables.items():
        with path.open("wb") as file:
            FORMATS[format](table, file)
    return {path: len(table) for path, table in tables.items()}


def attention(
    model: Recommender, user: Any = None, item: Any = None, *, history: Any = None, domain: str | None = None
) -> Attention:
    """How TMH weighs the words of the item's document, and the user's source items, when it scores this pair."""
    state = model.state
    with state.gate:
        scorer, catalogue = _scorer(state, Tmh, "Attention"), state.catalogue
        row = catalogue.require(item, domain or state.recipe.options.target)
        found = scorer.attention(_query(state, user, history, catalogue.key(row)[0]), catalogue.unit[row])
        sources = catalogue.keys(catalogue.lead[found.sources]).with_columns(weight=found.source_weights)
    words = pl.DataFrame({"word": pl.Series(found.words, dtype=pl.String), "weight": found.word_weights})
    words = words.group_by("word", maintain_order=True).sum()
    return Attention(*(table.sort("weight", descending=True, maintain_order=True) for table in (words, sources)))


def continue_training(model: Recommender, interactions: Any = None, domain: str | None = None, epochs: int = 2) -> None:
    """Add `interactions` to a TMH model and train on them, mixed with as many earlier ones.

    Without `interactions`, train on everything that the model holds. As after a refit, only `save` keeps the result.
    """
    _scorer(model.state, Tmh, "Continued training")
    epochs, tables = whole("epochs", epochs, 1), None
    if interactions is not None:
        tables = model.read(None, interactions, domain)
        for line in tables.notes:
            note(line)
        model.apply(tables)
    state = model.state
    with state.gate:
        histories = numbered(state, np.arange(len(state.histories.users), dtype=np.int32)).batch().queries
        events = pl.DataFrame({"user": np.repeat(np.arange(histories.size), np.diff(histories.starts))})
        events = events.with_columns(item=histories.items, fresh=tables is None)
        reviews = None
        if tables is not None:
            added = _numbered(state, tables)
            events = events.update(added.select("user", "item", fresh=True).unique(), on=["user", "item"])
            # Only a user with a number from the fit can be kept from their own review, or have it erased.
            reviews = added.filter(pl.col("user") < state.histories.users_at_fit) if REVIEW in added else None
        scorer = _scorer(state, Tmh, "Continued training")
        options = state.recipe.options  # the machine of the fit may have had a GPU that this one lacks
        options = replace(options, device="auto") if options.device == "cuda" else options
        trained = scorer.continued(histories, events["fresh"].to_numpy(), reviews, epochs, options)
    model.replace_scorer(trained)


def _numbered(state: State, tables: Tables) -> pl.DataFrame:
    """The events, which `state` has taken in, with users and items by number."""
    events, catalogue = tables.events, state.catalogue
    users = known(state, events["user"].to_list()).numbers.astype(np.int64)
    return events.with_columns(user=users, item=catalogue.unit[catalogue.rows(events.select(KEY).iter_rows())])
