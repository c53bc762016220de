"""How tables are read. docs/data.md explains each option."""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Annotated, Any, Literal, Self, TypeVar

import msgspec

from thawrec.config import Options

T = TypeVar("T")
Weight = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Rating = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]
Names = str | list[str]
Column = str | dict[str, str] | None  # a table goes by domain; "" turns the column off
DateOrder = Literal["dmy", "mdy", "ymd"]
TimeUnit = Literal["s", "ms", "us", "ns", "position"]
DecimalMark = Literal["point", "comma"]
Kind = Literal["text", "number", "boolean", "list", "time", "other"]


class DataOptions(Options, frozen=True, kw_only=True):
    text: Names | dict[str, Names] | None = None
    user_column: Column = None
    item_column: Column = None
    session_column: Column = None
    time_column: Column = None
    type_column: Column = None
    rating_column: Column = None
    weight_column: Column = None
    review_column: Column = None
    id_column: Column = None
    published_column: Column = None
    vector_column: Column = None
    domain_column: str | None = None
    column_types: dict[str, Kind] = msgspec.field(default_factory=dict)

    header: Names | None = None
    encoding: str | None = None
    decimal: DecimalMark | dict[str, DecimalMark] | None = None
    date_order: DateOrder | dict[str, DateOrder] | None = None
    item_date_order: DateOrder | dict[str, DateOrder] | None = None
    time_unit: TimeUnit | dict[str, TimeUnit] | None = None

    min_rating: Rating | dict[str, Rating] | None = None
    unrated: Rating | dict[str, Rating] | None = None
    weights: dict[str, Weight] = msgspec.field(default_factory=dict)
    dislikes: Names = msgspec.field(default_factory=list)
    goal: Names = msgspec.field(default_factory=list)
    seen: str | dict[str, str] = msgspec.field(default_factory=dict)

    anonymous: Names | None = None
    separate_users: bool | Names = False

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        values = plain(values)
        if (separate := str(values.get("separate_users")).lower()) in ("true", "false"):  # not a domain's name
            values["separate_users"] = separate == "true"
        return super().pick(values)


def plain(option: Any) -> Any:
    """Options as TOML would give them: without NumPy's numbers, pandas' indexes, tuples, paths or timedeltas."""
    if isinstance(option, timedelta):
        return f"{option.total_seconds():f}s"
    if isinstance(option, Mapping):
        return {name: plain(value) for name, value in option.items()}
    if isinstance(option, os.PathLike):
        return os.fspath(option)
    if isinstance(option, list | tuple):
        return list(map(plain, option))
    return plain(option.tolist()) if hasattr(option, "tolist") else option


def in_domain(option: Mapping[str, T] | T | None, domain: str | None) -> T | None:
    """The value of an option that may be given per domain."""
    return option.get(domain or "") if isinstance(option, Mapping) else option


def listed(names: Sequence[str] | None) -> list[str]:
    """A list, which `--set` gives as text with commas."""
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    return list(names or [])


def given_names(option: Column) -> list[str]:
    """The column names that an option gives, for any domain."""
    return list(filter(None, option.values() if isinstance(option, dict) else [option]))
