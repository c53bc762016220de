"""The usual names of columns, and finding the one that plays a role."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache

from thawrec.errors import InputError

_GOODS = "product article movie film book track song video news paper recipe game post content listing"
_PEOPLE = "customer reviewer member account buyer shopper reader person subscriber"


def _ids(nouns: str) -> str:
    return " ".join(f"{noun}id {noun}no {noun}number {noun}code" for noun in nouns.split())


_ITEM = f"item {_ids('item ' + _GOODS)} sku parentasin stockcode iid"
# Each role's names, from the most likely to the least. Names in one text are equally likely.
_RANKED = {
    "user": [
        f"user {_ids('user ' + _PEOPLE)} uid",
        f"{_PEOPLE} clientid client profileid username customeremail useremail email",
    ],
    "session": [
        "session sessionid usersession visitid",
        "visitor visitorid anonymousid userpseudoid fullvisitorid cookieid deviceid",
    ],
    "item": [_ITEM, f"asin isbn ean gtin variantsku {_GOODS}", "url pageurl slug"],
    "id": [f"{_ITEM} id", "asin isbn ean gtin variantsku", f"{_GOODS} url pageurl slug"],
    "time": [
        "time timestamp ts datetime unixtime unixreviewtime eventtime eventtimestamp occurredat clicktimestamp",
        "eventdate orderdate invoicedate purchasedate transactiondate reviewdate tdat clickedat viewedat purchasedat "
        "orderedat ratedat watchedat playedat readat clicktime viewtime ordertime",
        "date createdat created reviewtime",
        "timestamputc timestampms timeutc timems datetimeutc dateutc unixtimestamp epoch eventts",
        "loandate borrowdate checkoutdate",
    ],
    "type": ["event eventtype eventname action actiontype behavior behaviour behaviortype interactiontype", "type"],
    "rating": ["rating ratings overall stars starrating userrating bookrating", "liked", "reviewrating reviewscore"],
    # Beside a quantity, a weight is that of the parcel.
    "weight": ["quantity qty", "weight", "count plays playcount clicks views", "clicked isclick click"],
    "review": [],
    "vector": [],
    "published": [
        "published publishedat publishedon publisheddate publishdate publishtime pubdate publicationdate datepublished",
        "releasedate released releasedat launchdate listedat dateadded addedat",
        "createdat created date",
    ],
}
USUAL = {role: [set(names.split()) for names in ranks] for role, ranks in _RANKED.items()}
QUANTITIES = USUAL["weight"][0]
RESPONSES = (USUAL["weight"][2] | USUAL["weight"][3]) - {"count"}
TITLES = ("title", "name", "headline", "titel", "titre", "titulo", "título", "titolo")


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A name without its case, spacing and punctuation, so that `User ID` and `userId` are one."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def spelled(name: str, columns: Collection[str]) -> str | None:
    """The column that `name` stands for."""
    return name if name in columns else next((column for column in columns if key(column) == key(name)), None)


def candidates(role: str, columns: Iterable[str]) -> list[str]:
    """The columns with a usual name for `role`."""
    return [column for column in columns if any(key(column) in rank for rank in USUAL[role])]


def find(role: str, columns: list[str], where: str, given: str | None, partner: Collection[str] = ()) -> str | None:
    """The column for `role`: the `given` one if it is there, or else the one with the most usual name.

    `partner` has the keys of the id columns in the table that this one is joined to. A name that both have comes first.
    """
    if given == "":
        return None
    if given and (column := spelled(given, columns)):
        return column
    usual = candidates(role, columns)
    plain = "item" if role == "id" else role
    for ranked in ([column for column in usual if key(column) in partner], usual):
        for rank in USUAL[role]:
            found = [column for column in ranked if key(column) in rank]
            if role != "time" and any(key(column) == plain for column in found):  # only `user_id` rivals `user`
                found = [column for column in found if key(column) in (plain, f"{plain}id")]
            if role == "time":  # `order_time` is joined to `order_date`
                days = [key(column).replace("time", "date") for column in found if "time" in key(column)]
                found = [column for column in found if key(column) not in days]
            if len(found) > 1:
                raise InputError(
                    f"{where}: {' and '.join(map(repr, found))} could each be the {plain} column. "
                    f"Choose with the option {role}_column (--set {role}_column={found[0]}). {listing(columns)}"
                )
            if found:
                return found[0]
    return None


def missing(role: str, columns: list[str], where: str) -> InputError:
    return InputError(
        f"{where} has no {'item id' if role == 'id' else role} column. Name it with the option {role}_column "
        f"(--set {role}_column=NAME), or, if the file has no header, name all with header=NAME,NAME. {listing(columns)}"
    )


def listing(columns: list[str]) -> str:
    return f"Its columns: {samples(columns, 60) or 'none'}."


def samples(values: Iterable[object], most: int = 5) -> str:
    """The first few values, quoted and cut short, for a message."""
    shown: list[str] = []
    for value in values:
        if len(shown) == most:
            return ", ".join([*shown, "..."])
        text = str(value)
        shown.append(repr(text if len(text) <= 60 else f"{text[:57]}..."))
    return ", ".join(shown)
