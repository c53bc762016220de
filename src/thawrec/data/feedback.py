"""What an event counts for: its weight, whether it is a goal, and how long its item stays seen."""

import math
from typing import Any

import numpy as np
import polars as pl

from thawrec.arrays import Array
from thawrec.data.names import key
from thawrec.data.options import DataOptions, in_domain, listed
from thawrec.data.tables import FOREVER, LASTING, NEVER
from thawrec.data.times import as_duration
from thawrec.errors import InputError

MOST_WEIGHT = 1e12
FIVE_STAR_MINIMUM = 3.0
_WEIGHTS = {
    name: weight
    for names, weight in {
        "impression impressions shown viewitemlist skip skipped removefromcart removefromwishlist": 0.0,
        "view viewed click clicked pageview productview productviewed viewitem pv open read play watch listen": 1.0,
        "like liked favorite favourite fav save bookmark wishlist addtowishlist share comment thumbsup upvote": 2.0,
        "cart addtocart addedtocart productadded basket addtobasket checkout begincheckout": 3.0,
        "purchase purchased buy bought order ordered ordercompleted transaction sale": 5.0,
    }.items()
    for name in names.split()
}
_DISLIKES = {
    *("dislike", "disliked", "unlike", "thumbsdown", "downvote", "hide", "hidden", "notinterested", "block"),
    *("return", "returned", "refund", "refunded"),
}
_UNSEEN = frozenset(["impression", "impressions", "shown", "viewitemlist"])


def is_usual(type: str) -> bool:
    return len(type) < 50 and (key(type) in _WEIGHTS or key(type) in _DISLIKES)


class Meaning:
    """What the options and the defaults say about one type of event. `type` is None where events have none."""

    def __init__(self, type: str | None, options: DataOptions) -> None:
        name = key(type or "")
        weight = next((weight for other, weight in options.weights.items() if key(other) == name), None)
        self.dislike = name in map(key, listed(options.dislikes)) or (name in _DISLIKES and not weight)
        self.known = self.dislike or weight is not None or name in _WEIGHTS
        self.weight = 0.0 if self.dislike else _WEIGHTS.get(name, 1.0) if weight is None else weight
        self.goal = not type or not options.goal or name in map(key, listed(options.goal))
        self.impression = name in _UNSEEN
        self.cooldown = NEVER if self.impression else FOREVER
        if isinstance(options.seen, str):
            self.cooldown = min(self.cooldown, cooldown(options.seen))
        else:
            given = (cooldown(value) for other, value in options.seen.items() if key(other) == name)
            self.cooldown = next(given, self.cooldown)


def cooldown(value: str) -> int:
    """How long an item stays seen: FOREVER, NEVER, or nanoseconds."""
    named = {"forever": FOREVER, "never": NEVER, "0": NEVER}.get(value.strip().lower())
    try:
        return named or as_duration(value)
    except InputError as error:
        raise InputError(f"Option seen: {error} It also takes forever and never.") from None


def least_liked(ratings: pl.Series) -> tuple[float, str]:
    """The lowest rating that counts as a like, by the scale that the ratings are on, and that scale in words."""
    finite = ratings.filter(ratings.is_finite())
    # A stray 55 or a -1 for "not rated" doesn't change the scale.
    low, high = np.quantile(finite.to_numpy(), [0, 0.99], method="higher") if len(finite) else (1, 5)
    if low < 0 and -2 * low >= high:
        return min(finite.filter(finite > 0).to_list() or [1.0]), "a scale around 0"
    if high <= 1 < finite.to_numpy().max(initial=0):  # few likes among many single stars
        high = 5
    for top in (1, 5, 10, 20, 100):
        if high <= top:
            return top * 3 / 5, f"a scale up to {top}"
    return 1.0, "counts"


def zero_is_unrated(ratings: pl.Series) -> bool:
    """Many sites export "not rated" as 0. A real lowest mark is not more common than all other low ones together."""
    marks = ratings.filter(ratings != 0)
    least = least_liked(marks)[0]
    stars = 1 < least < 10 and marks.n_unique() > 1 and not (marks < 0).any()  # not thumbs, nor percentages
    return stars and (ratings == 0).sum() > (marks < least).sum()


def judge(
    meanings: list[Meaning],
    types: Array,
    ratings: Array | None,
    weights: Array | None,
    times: Array | int,
    least: float,
) -> tuple[Array, Array, Array]:
    """The weight, goal and seen_until of events. `types` index `meanings`; a rating of NaN is none."""
    dislike = np.array([meaning.dislike for meaning in meanings])[types]
    if ratings is not None:
        dislike = dislike | (ratings < least)
    weight = np.array([meaning.weight for meaning in meanings], np.float32)[types] * ~dislike
    if weights is not None:
        weight = (weight * weights).astype(np.float32)
    goal = np.array([meaning.goal for meaning in meanings])[types] & (weight > 0)
    until = np.array([meaning.cooldown for meaning in meanings], np.int64)[types]
    if any(NEVER < meaning.cooldown < FOREVER for meaning in meanings):
        ends = np.minimum(times, LASTING - np.maximum(until, 0)) + until
        until = np.where((until > NEVER) & (until < FOREVER), ends, until)
    if not weight.all():
        until = np.where(dislike, FOREVER, np.where(weight > 0, until, np.minimum(until, LASTING)))
    return weight, goal, until


def rate(
    type: str | None,
    rating: float | None,
    weight: float | None,
    time: int | None,
    options: DataOptions,
    domain: str | None = None,
) -> tuple[float, bool, int]:
    """One event's weight, whether it is a goal, and until when its item counts as seen."""
    if type is None and rating is None and weight is None and not options.seen:
        return 1.0, True, FOREVER
    weights = None if weight is None else np.array([_number(weight, "weight")])
    if weights is not None and not 0 <= weights[0] <= MOST_WEIGHT:
        raise InputError(f"A weight is a finite number, 0 or more, not {weight!r}.")
    ratings = None if rating is None else np.array([_number(rating, "rating")])
    if isinstance(rating, bool):
        ratings = np.array([math.inf if rating else -math.inf])
    elif ratings is not None and ratings[0] == in_domain(options.unrated, domain):
        ratings = None
    meaning = Meaning(None if type is None else str(type), options)
    judged = judge([meaning], np.zeros(1, np.intp), ratings, weights, time or 0, min_rating(options, domain))
    return float(judged[0][0]), bool(judged[1][0]), int(judged[2][0])


def min_rating(options: DataOptions, domain: str | None) -> float:
    """For later events, which are too few to show their scale."""
    least = in_domain(options.min_rating, domain)
    if least is None and domain is None and isinstance(options.min_rating, dict):
        least = next(iter(options.min_rating.values()), None)
    return FIVE_STAR_MINIMUM if least is None else least


def _number(value: Any, name: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"A {name} is a number, not {str(value)[:60]!r}.") from None
