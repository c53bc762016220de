"""The options that several commands share."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from thawrec.errors import InputError

if TYPE_CHECKING:
    from thawrec.recommender import Recommender

Interactions = Annotated[
    list[str] | None, Option("--interactions", metavar="[DOMAIN=]FILE", help="A click log. May be repeated.")
]
ItemTables = Annotated[
    list[str] | None, Option("--items", metavar="[DOMAIN=]FILE", help="An item table. May be repeated.")
]
Text = Annotated[
    list[str] | None,
    Option("--text", metavar="COLUMN", help="A text column of the items; by default their prose. May be repeated."),
]
Settings = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any option. May be repeated.")]
Config = Annotated[Path | None, Option("--config", metavar="FILE.toml", help="Options from a TOML file.")]
Model = Annotated[str | None, Option("--model", help="thaw (the default), ter, tmh, content or popular.")]
Preset = Annotated[str | None, Option("--preset", help="fast, balanced (the default) or best.")]
Target = Annotated[str | None, Option("--target", metavar="DOMAIN", help="The domain to aim at.")]
Seed = Annotated[int | None, Option("--seed", help="The seed of all random choices; 0 by default.")]
Threads = Annotated[int | None, Option("--threads", help="CPU threads; all by default.")]
Device = Annotated[str | None, Option("--device", help="auto (the default), cpu or cuda.")]
Ray = Annotated[
    str | None, Option("--ray", metavar="ADDRESS", help="Share the work with a running Ray cluster: auto or HOST:PORT.")
]

Folder = Annotated[Path, Argument(metavar="MODEL", help="A saved model's folder.", show_default=False)]
Domain = Annotated[str | None, Option("--domain", help="The domain of the items.")]
ItemIds = Annotated[list[str] | None, Option("--item", metavar="[DOMAIN=]ID", help="An item. May be repeated.")]
UserIds = Annotated[list[str] | None, Option("--user", metavar="ID", help="A user. May be repeated.")]
UserFile = Annotated[str | None, Option("--users", metavar="FILE", help="A table with a user column.")]


def references(recommender: "Recommender", arguments: list[str] | None) -> list[Any]:
    """`[DOMAIN=]ID` arguments as the Python methods take them. A known id is never split at its `=`."""

    def reference(argument: str) -> Any:
        domain, equals, item = argument.partition("=")
        split = equals and domain in recommender.domains and not recommender.state.catalogue.matches(argument)
        return (domain, item) if split else argument

    return [reference(argument) for argument in arguments or []]


def named_users(recommender: "Recommender", ids: list[str] | None, file: str | None) -> list[str]:
    from thawrec.data.reading import read_users

    return (ids or []) + (read_users(file, recommender.state.recipe.data) if file else [])


def sources(arguments: list[str] | None) -> list[str] | dict[str, list[str]] | None:
    """`[DOMAIN=]FILE` arguments as the Python functions take them. An existing path is never split at its `=`."""
    named: dict[str, list[str]] = {}
    plain = []
    for argument in arguments or []:
        match = re.fullmatch(r"([^=/\\:#]+)=(.+)", argument, re.DOTALL)
        if match and not os.path.exists(argument):  # noqa: PTH110 (Path.exists raises on a long SQL query)
            named.setdefault(match[1], []).append(match[2])
        else:
            plain.append(argument)
    if named and plain:
        raise InputError("Name a domain for every file or for none: write DOMAIN=FILE.")
    return named or plain or None


def gather(config: Path | None, settings: list[str] | None, **flags: Any) -> dict[str, Any]:
    """One set of options: flags override `--set`, which overrides the file."""
    from thawrec.config import read_assignments, read_toml

    given = {name: value for name, value in flags.items() if value not in (None, [])}
    return (read_toml(config) if config else {}) | read_assignments(settings or []) | given
