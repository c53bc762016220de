"""The groups of users and of held-out items that are reported apart."""

from typing import NamedTuple

import numpy as np

from thawrec.arrays import Array
from thawrec.evaluation.requests import Requests

FEW, MANY = 5, 20


class Part(NamedTuple):
    name: str
    group: str
    held: Array  # true for the held-out items that count


def parts(requests: Requests) -> list[Part]:
    """The slices that hold some of the test, but not all of it."""
    had = requests.item_users[requests.wanted]
    own, other = (np.repeat(requests.past_likes(here), np.diff(requests.starts)) for here in (True, False))
    groups = {
        "Held-out items": {
            "new items": had == 0,
            "known items": had > 0,
            f"rare items (1 to {FEW - 1} users)": (had > 0) & (had < FEW),
        },
        "History in this domain": {
            "no history": (own == 0) & (other == 0),
            "only in other domains": (own == 0) & (other > 0),
            f"1 to {FEW - 1} likes": (own > 0) & (own < FEW),
            f"{FEW} to {MANY - 1} likes": (own >= FEW) & (own < MANY),
            f"{MANY} or more likes": own >= MANY,
        },
        "Other domains": {"also in other domains": (own > 0) & (other > 0)},
    }
    found = [Part(name, group, held) for group, members in groups.items() for name, held in members.items()]
    return [part for part in found if part.held.any() and not part.held.all()]
