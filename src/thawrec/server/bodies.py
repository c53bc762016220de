"""What requests and responses hold, and the limits on requests. The OpenAPI document is made from these types."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

MOST_K, MOST_OFFSET, MOST_USERS, MOST_HISTORY, MOST_NAMED, MOST_TEXT = 1000, 10_000, 1000, 5000, 10_000, 20_000
MOST_ROWS, MOST_EXPLAINED = 100_000, 1000  # over all the lists of one request
MOST_ITEMS, MOST_INTERACTIONS, MOST_TESTS = 1000, 10_000, 32
READ_BYTES, WRITE_BYTES = 2**20, 2**24

Id = Annotated[str, Meta(max_length=4096)] | int
K = Annotated[int, Meta(ge=1, le=MOST_K)]
Text = Annotated[str, Meta(min_length=1, max_length=MOST_TEXT)]
Moment = Annotated[str, Meta(max_length=100)] | int | float


class Body(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class ItemInDomain(Body, kw_only=True):
    item: Id
    domain: str | None = None


class Event(ItemInDomain, kw_only=True):
    time: Moment | None = None
    type: str | None = None
    rating: float | None = None
    weight: float | None = None


# [domain, id]. Not a tuple: msgspec 0.23 crashes on a union of a fixed tuple and a type with constraints.
Pair = Annotated[list[Id], Meta(min_length=2, max_length=2)]
Item = Id | ItemInDomain | Pair
Items = Annotated[list[Item], Meta(max_length=MOST_NAMED)]
SomeItems = Annotated[list[Item], Meta(min_length=1, max_length=MOST_NAMED)]
History = Annotated[list[Id | Event | Pair], Meta(max_length=MOST_HISTORY)]
Tests = Annotated[dict[str, Any], Meta(max_length=MOST_TESTS)] | Annotated[list[str], Meta(max_length=MOST_TESTS)]


class Record(dict[str, Any]):
    """A row of a write. Never text, which the Python methods would take for a path."""


def as_record(_: type, row: Any) -> Record:
    """The decoder calls this between rows, which lets other threads run during a body of megabytes."""
    if not isinstance(row, dict):
        raise TypeError("Expected `object`")
    return Record(row)


class Listing(Body, kw_only=True):
    k: K = 10
    domain: str | Annotated[list[str], Meta(max_length=100)] | None = None
    offset: Annotated[int, Meta(ge=0, le=MOST_OFFSET)] = 0
    new_only: bool = False
    max_age: Annotated[str, Meta(max_length=100)] | None = None
    now: Moment | None = None
    where: Text | Tests | None = None
    allow: Items | None = None
    exclude: Items | None = None
    cap: Annotated[dict[str, K], Meta(max_length=8)] | None = None
    new_slots: Annotated[int, Meta(ge=0, le=MOST_K)] = 0
    explain: bool = False


class Recommend(Listing, kw_only=True):
    user: Id | None = None
    history: History | None = None


class RecommendMany(Listing, kw_only=True):
    users: Annotated[list[Id], Meta(max_length=MOST_USERS)]


class Rank(Body, kw_only=True):
    items: Items
    user: Id | None = None
    history: History | None = None
    domain: str | None = None
    explain: bool = False


class Similar(Listing, kw_only=True):
    items: Id | ItemInDomain | Annotated[list[Item], Meta(min_length=1, max_length=100)]
    by: Literal["both", "text", "together"] = "both"


class Search(Recommend, kw_only=True):
    text: Text
    personal: Annotated[float, Meta(ge=0, le=1)] | None = None


class Audience(Body, kw_only=True):
    item: Item | None = None
    text: Text | None = None
    k: K = 10
    domain: str | None = None
    users: Annotated[list[Id], Meta(max_length=MOST_NAMED)] | None = None
    explain: bool = False


class Explain(Body, kw_only=True):
    item: Item
    user: Id | None = None
    history: History | None = None
    domain: str | None = None
    k: K = 5


class WhoseHistory(Body, kw_only=True):
    user: Id
    domain: str | None = None
    k: K = 100


class FindUsers(Body, kw_only=True):
    text: Annotated[str, Meta(max_length=4096)] = ""
    k: K = 10


class Describe(Body, kw_only=True):
    items: Annotated[list[Item], Meta(max_length=MOST_K)]
    domain: str | None = None


class AddItems(Body, kw_only=True):
    items: Annotated[list[Record], Meta(min_length=1, max_length=MOST_ITEMS)]
    domain: str | None = None


class AddInteractions(Body, kw_only=True):
    interactions: Annotated[list[Record], Meta(min_length=1, max_length=MOST_INTERACTIONS)]
    domain: str | None = None


class Mark(Body, kw_only=True):
    items: SomeItems
    domain: str | None = None


class Forget(Body, kw_only=True):
    user: Id | Annotated[list[Id], Meta(min_length=1, max_length=MOST_NAMED)]
    domain: str | None = None


class Answer(Struct, omit_defaults=True, gc=False):
    pass


class RankedItem(Answer):
    item: str
    domain: str
    rank: int
    score: float
    basis: str
    because: str | None = None


class ItemList(Answer):
    """`skipped` has the request's items that the model doesn't know."""

    items: list[RankedItem]
    skipped: list[str] = []


class UsersList(Answer):
    user: str
    items: list[RankedItem]


class UsersLists(Answer):
    lists: list[UsersList]


class RankedUser(Answer):
    user: str
    rank: int
    score: float
    basis: str
    because: str | None = None


class RankedUsers(Answer):
    users: list[RankedUser]


class Reason(Answer):
    item: str
    domain: str
    weight: float
    words: list[str]


class Explanation(Answer):
    item: str
    domain: str
    score: float
    basis: str
    reasons: list[Reason]
    skipped: list[str] = []


class PastEvent(Answer):
    item: str
    domain: str
    weight: float
    time: str | int


class PastEvents(Answer):
    """The latest `k` of `total` events, from oldest to newest."""

    events: list[PastEvent]
    total: int


class UserIds(Answer):
    users: list[str]


class Description(Answer):
    item: str
    domain: str
    title: str
    columns: dict[str, Any]


class Descriptions(Answer):
    items: list[Description]


class Added(Answer):
    """`rows` were usable, and `notes` say why any others were not. `repeated` marks a retry, which changed nothing."""

    rows: int
    repeated: bool
    notes: list[str] = []


class Done(Answer):
    """How many items were named, or how many of the users the model knew."""

    count: int


class Status(Answer):
    """`refused` says why the folder's newest model is not the one being served."""

    status: str
    refused: str | None = None


class Problem(Answer):
    """Problem details, as in RFC 9457."""

    type: str
    title: str
    status: int
    detail: str
