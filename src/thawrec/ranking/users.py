"""Users' ids, as they are asked for and as the model keeps them."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np

from thawrec.arrays import Array
from thawrec.data.ids import as_id, has_own_users, plain_user, user_key
from thawrec.data.reading import read_users
from thawrec.errors import InputError
from thawrec.state.catalogue import as_list
from thawrec.state.state import State


def stored_user(state: State, user: Any, domain: Any) -> str:
    """The id under which the model keeps `user`. They differ only where domains have separate users."""
    name, options = as_id(user), state.recipe.data
    if not options.separate_users or plain_user(name, options) != name:
        return name
    domain = domain if isinstance(domain, str) else state.recipe.options.target
    return user_key(name, state.recipe.domains[0] if len(state.recipe.domains) == 1 else domain, options)


def exact_user(state: State, user: str, domain: str | None) -> str:
    """As `stored_user`, for what can't be undone: the same id in another domain may be somebody else."""
    options = state.recipe.data
    if domain is not None:
        state.catalogue.domain_number(domain)
    elif options.separate_users and len(state.recipe.domains) > 1 and plain_user(user, options) == user:
        raise InputError("Domains of this model have their own users (separate_users), so name the user's domain.")
    return stored_user(state, user, domain)


def user_ids(state: State, users: Any) -> list[str]:
    """One user, a collection of them, or a table's user column."""
    if not (isinstance(users, PathLike) or hasattr(users, "columns")):
        users = as_list(users)
        if not (users and isinstance(users[0], Mapping)):
            return list(map(as_id, users))
    return read_users(users, state.recipe.data)


def as_asked(state: State, users: list[str], domain: Any) -> list[str]:
    """Undoes `stored_user` for the users of `domain`."""
    options = state.recipe.data
    if not options.separate_users:
        return users
    return [plain_user(user, options) if user.startswith(f"{domain}/") else user for user in users]


def everyone(state: State, domain: Any) -> Array:
    """By number. A domain with its own users has only those."""
    users = state.histories.users.series
    own = isinstance(domain, str) and has_own_users(domain, state.recipe.data)
    return (users.str.starts_with(f"{domain}/") if own else users.is_not_null()).arg_true().to_numpy().astype(np.int32)
