"""What TMH trains on: each target domain's likes, with their users' histories and source items."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from thawrec.arrays import Array
from thawrec.models.papers.sequences import Sequences
from thawrec.models.scorer import Queries
from thawrec.models.tmh.settings import TmhSettings

SHARING = 32  # likes per draw of negatives
FEWEST_STEPS = 8  # per epoch: on little data the batch shrinks
SORTED_TOGETHER = 2048  # users


class Batch(NamedTuple):
    """Likes in a grid. Each row of the grid meets the same row of `negatives`."""

    domain: "Examples"
    users: Array  # rows of the histories
    liked: Array
    weights: Array
    negatives: Array
    unseen: Array  # for each like and negative: the user has no event on the negative


class Examples:
    """One target domain. Events are named by their position in `histories`; only the `usable` ones are looked at."""

    def __init__(self, histories: Queries, usable: Array, inside: Array, settings: TmhSettings) -> None:
        """`inside` marks the events in this domain."""
        self.histories, self.inside, self.settings = histories, inside, settings
        events = Sequences(np.arange(len(histories.items)), histories.starts)
        self.owners, liked = events.owners, usable & (histories.weights > 0)
        self.likes = np.flatnonzero(liked & inside)
        self.shares = histories.weights * np.where(inside, 1, np.float32(settings.source_share)) * liked  # in x_u
        self.profiles = events.where(self.shares > 0)
        sources = events.where(liked & ~inside & settings.transfer)
        self.sources = sources.where(sources.lengths[sources.owners] - sources.places <= settings.sources)
        self.popularity = np.bincount(histories.items, histories.weights * (liked & inside)).astype(np.float32)
        self.pool = np.flatnonzero(self.popularity)
        self._seen = np.sort(_pairs(self.owners, histories.items)[usable & inside])

    def batch(self, events: Array, negatives: int, random: np.random.Generator) -> Batch:
        users, drawn = self.owners[events], random.choice(self.pool, (len(events), negatives))
        pairs = _pairs(users[..., None], drawn[:, None])
        unseen = self._seen[np.searchsorted(self._seen[:-1], pairs)] != pairs
        return Batch(self, users, self.histories.items[events], self.histories.weights[events], drawn, unseen)

    def epoch(self, likes: Array, random: np.random.Generator) -> list[Array]:
        """`likes` shuffled and cut into grids."""
        size, sharing = self._shape(len(likes))
        likes = random.permutation(likes)
        if not self.settings.published:
            # A user's likes go together, so that their history is summed once, and beside users with about as many
            # source items, so that little of a batch is padding.
            turn = random.permutation(self.histories.size)[self.owners[likes]]
            likes = likes[np.lexsort([turn, self.sources.lengths[self.owners[likes]], turn // SORTED_TOGETHER])]
        parts = (likes[start : start + size] for start in range(0, len(likes), size))
        return [np.resize(random.permutation(part), (-(-len(part) // sharing), sharing)) for part in parts]

    def _shape(self, likes: int) -> tuple[int, int]:
        size = max(1, self.settings.batch // (1 + self.settings.negatives))
        if self.settings.published:
            return size, 1
        size = max(1, min(size, -(-likes // FEWEST_STEPS)))
        return size, min(SHARING, size)

    def steps(self, likes: int) -> int:
        return -(-likes // self._shape(likes)[0])


def _pairs(users: Array, items: Array) -> Array:
    return users.astype(np.int64) << 32 | items


def shuffled(lessons: list[tuple[Examples, Array]], random: np.random.Generator) -> Iterator[Batch]:
    """One epoch over each domain's likes, the domains mixed."""
    grids = [(domain, grid) for domain, likes in lessons for grid in domain.epoch(likes, random)]
    for place in random.permutation(len(grids)):
        domain, grid = grids[place]
        yield domain.batch(grid, domain.settings.negatives, random)
