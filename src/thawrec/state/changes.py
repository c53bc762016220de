"""Writes as data, so that the same one can be applied, journalled and replayed; and those that outlast a fit."""

import hashlib
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

import msgspec
import polars as pl

from thawrec.data.options import DataOptions, in_domain
from thawrec.data.prose import with_text
from thawrec.data.tables import EVENT_SCHEMA, SECOND, TEXT, VECTOR, Tables
from thawrec.state.columns import KEY, keys_of

NO_ITEMS = pl.DataFrame(schema=dict.fromkeys(KEY, pl.String))
NO_EVENTS = EVENT_SCHEMA.to_frame()
Kind = Literal["add", "hide", "unhide", "remove", "forget"]


@dataclass(frozen=True, eq=False)
class Change:
    kind: Kind
    items: pl.DataFrame = field(default_factory=lambda: NO_ITEMS)
    events: pl.DataFrame = field(default_factory=lambda: NO_EVENTS)
    users: tuple[str, ...] = ()  # to forget; such a change is never journalled
    stamp: int = field(default_factory=time.time_ns)  # the computer's clock when it was asked for


def _digest(salt: str, user: str) -> str:
    return hashlib.blake2b(f"{salt}{user}".encode(errors="surrogatepass"), digest_size=16).hexdigest()


def return_after(forgotten_at: int, local: bool) -> int:
    """The time past which an event is surely later than a forget. `local` times may be 14 hours ahead of UTC."""
    return forgotten_at + local * 14 * 3600 * SECOND


def _described(items: pl.DataFrame, options: DataOptions) -> set[tuple[str, str]]:
    """The rows that say what their item is. A feed of stock or prices doesn't, and so brings back nothing."""
    texts = (items if TEXT in items else with_text(items, options))[TEXT]
    vectors = items[VECTOR].is_not_null() if VECTOR in items else [False] * len(items)
    return {
        key
        for key, text, vector in zip(keys_of(items), texts, vectors, strict=True)
        if text or vector or not (in_domain(options.text, key[0]) or in_domain(options.vector_column, key[0]))
    }


class Marks(msgspec.Struct):
    """What a refit into the same folder inherits."""

    hidden: set[tuple[str, str]] = set()
    removed: set[tuple[str, str]] = set()
    forgotten: dict[str, dict[str, int]] = {}

    def take(self, change: Change, options: DataOptions) -> None:
        if change.kind == "add" and not self.removed:
            return
        keys = set(keys_of(change.items))
        if change.kind == "add":
            if not keys.isdisjoint(self.removed):
                self.removed -= _described(change.items, options)
        elif change.kind == "remove":
            self.removed |= keys
        elif change.kind == "hide":
            self.hidden |= keys
        elif change.kind == "unhide":
            self.hidden -= keys
        for user in change.users:
            salt = next(iter(self.forgotten), None) or secrets.token_hex(16)
            self.forgotten.setdefault(salt, {})[_digest(salt, user)] = change.stamp

    @property
    def last_forget(self) -> int:
        return max((max(times.values()) for times in self.forgotten.values()), default=0)

    def forgotten_among(self, users: Iterable[str], after: int = 0) -> dict[str, int]:
        """Those of `users` who were forgotten later than `after`, and when."""
        found: dict[str, int] = {}
        for user in users if self.forgotten and (not after or self.last_forget > after) else ():
            when = max(times.get(_digest(salt, user), 0) for salt, times in self.forgotten.items())
            if when > after:
                found[user] = when
        return found

    def predating(self, tables: Tables) -> pl.Series:
        """Which events are of a forgotten user and may be older than the forget. Null where no time tells."""
        gone = self.forgotten_among(tables.events["user"].unique())
        limits = {user: return_after(when, tables.local) for user, when in gone.items()}
        limit = tables.events["user"].replace_strict(limits, default=None, return_dtype=pl.Int64)
        return limit.is_not_null() & (tables.events["time"] <= limit if tables.calendar else None)

    def scrubbed(self, change: Change) -> Change:
        """`change` without the events of the users who were forgotten after it; itself if there are none."""
        gone = self.forgotten_among(change.events["user"].unique(), change.stamp - 1)
        return replace(change, events=change.events.filter(~pl.col("user").is_in(list(gone)))) if gone else change

    def forgets_beyond(self, other: "Marks") -> "Marks":
        """The forgets that `other` doesn't know."""
        news = {
            salt: {user: when for user, when in times.items() if when > other.forgotten.get(salt, {}).get(user, 0)}
            for salt, times in self.forgotten.items()
        }
        return Marks(forgotten={salt: times for salt, times in news.items() if times})
