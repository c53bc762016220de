"""Users' tables after reading: fixed column names and types, whatever the files looked like."""

from dataclasses import dataclass, field

import polars as pl

from thawrec.arrays import Array
from thawrec.data.options import DataOptions

DEFAULT_DOMAIN = "default"
FOREVER = 2**63 - 1
LASTING = FOREVER - 1  # seen for good, but not disliked: a dislike is a weight of 0 that is seen FOREVER
NEVER = -(2**63)
SECOND = 10**9
DAY = 86_400 * SECOND

EVENT_SCHEMA = pl.Schema(
    {
        "user": pl.String(),
        "domain": pl.String(),
        "item": pl.String(),
        "time": pl.Int64(),  # nanoseconds since 1970 in UTC if `calendar`, else a position; null without times
        "weight": pl.Float32(),  # 0 for an item that was seen but not liked
        "goal": pl.Boolean(),  # a like of the kind that the ranker and evaluation aim at
        "seen_until": pl.Int64(),  # when the item may be recommended to this user again; FOREVER by default
    }
)
REVIEW = "review"  # an optional further column of events

# Items have `domain` and `item`, the user's other columns, and these.
TEXT = "_text"  # the text columns, cleaned and joined; "" for none
PUBLISHED = "_published"  # optional; nanoseconds since 1970 in UTC
VECTOR = "_vector"  # optional; the user's own embedding, an Array of Float32


@dataclass(frozen=True)
class Dropped:
    """Rows of one file that were left out for one reason."""

    source: str
    reason: str
    rows: Array  # as the user's editor numbers them


@dataclass(frozen=True)
class Tables:
    """`events` has a row per event, unmerged and in file order. `items` has a row per (domain, item)."""

    events: pl.DataFrame
    items: pl.DataFrame
    calendar: bool = False
    options: DataOptions = field(default_factory=DataOptions)  # with what was detected filled in
    notes: tuple[str, ...] = ()  # what the reader chose or dropped, for the user
    layouts: tuple[str, ...] = ()  # how each file was read
    dropped: tuple[Dropped, ...] = ()
    local: bool = False  # some event's calendar time was written without a zone, and is only taken as UTC
