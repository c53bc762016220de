"""The items that pass a request's filters, whoever asks."""

from functools import cached_property

import numpy as np

from thawrec.arrays import Array
from thawrec.state.catalogue import Catalogue


class View:
    """Made from either `mask` or `units`; the other follows when it is needed, so that a few items cost little.

    Where variants are pooled, `pick` has the row as which each unit is listed. Otherwise units are rows.
    No member is outside `domains`.
    """

    def __init__(
        self, catalogue: Catalogue, domains: list[int], members: Array, pick: Array | None, wider: "View | None" = None
    ) -> None:
        self._catalogue, self.domains, self.pick, self._wider = catalogue, domains, pick, wider
        if members.dtype == bool:
            self.mask, self.size = members, int(np.count_nonzero(members))
        else:
            self.units, self.size = members, len(members)

    @classmethod
    def of(cls, catalogue: Catalogue, domains: list[int], rows: Array, pooled: bool) -> "View":
        """`rows` are a mask, or numbers in any order."""
        if not pooled:
            return cls(catalogue, domains, rows if rows.dtype == bool else _distinct(rows), None)
        variants = np.flatnonzero(rows) if rows.dtype == bool else rows
        variants = variants[np.argsort(-catalogue.place[variants])]  # the last write wins: the first id
        pick = np.empty(len(catalogue.lead) + 1, np.int32)
        pick[catalogue.unit[variants]], pick[-1] = variants, -1
        return cls(catalogue, domains, _distinct(catalogue.unit[variants]), pick)

    @cached_property
    def mask(self) -> Array:
        mask = np.zeros(len(self._catalogue.lead), bool)
        mask.put(self.units, True)
        return mask

    @cached_property
    def units(self) -> Array:
        """In rising order."""
        return np.flatnonzero(self.mask).astype(np.int32)

    def rows(self, units: Array) -> Array:
        """As which row each of these members is listed. -1 stays."""
        return units if self.pick is None else self.pick[units]

    @cached_property
    def fresh(self) -> "View":
        """The members that had no events at fit time."""
        return View(self._catalogue, self.domains, self.units[self._catalogue.fresh[self.units]], self.pick)

    @cached_property
    def strays(self) -> Array:
        """The units that come before a lower-numbered one by id, in that order. Scorers cut ties by number."""
        if self._wider:
            return self._wider.strays  # a few too many do no harm
        places = self._catalogue.place[self.rows(self.units)]
        stray = places < np.maximum.accumulate(places)
        return self.units[stray][np.argsort(places[stray])]

    def narrowed(self, mask: Array) -> "View":
        return View(self._catalogue, self.domains, mask, self.pick, self)


def _distinct(numbers: Array) -> Array:
    numbers = np.sort(numbers)  # np.unique hashes and then sorts, which takes several times as long
    return np.concatenate([numbers[:1], numbers[1:][numbers[1:] != numbers[:-1]]])
