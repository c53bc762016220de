"""Generated users, and the items that they choose."""

from collections.abc import Iterator

import numpy as np

from thawrec.arrays import Array, offsets
from thawrec.generated.world import LOG_DAYS, SUBJECT_TOPICS, TEST_DAYS, World, power_law
from thawrec.parallel import blocks

USER_EVENTS = 20  # on average
LONGEST_HISTORY = 20_000
REACH = (0.65, 0.2, 0.15)  # how often a user chooses within a topic of theirs, within its subject, and anywhere
TEST_USERS, TEST_EVENTS = 5000, 3


class _Shelf:
    """Draws items by weight. Items lie in order of topic, so that a topic or a subject is one stretch of the shelf."""

    def __init__(self, world: World, weights: Array, random: np.random.Generator) -> None:
        self.random, self.topics = random, world.topics
        self.items = np.flatnonzero(weights)[np.argsort(world.topic[weights > 0], kind="stable")]
        self.ends = np.cumsum(weights[self.items])
        self.topic_starts = np.r_[0, self.ends][np.searchsorted(world.topic[self.items], np.arange(world.topics + 1))]

    def draw(self, topics: Array, reach: Array) -> Array:
        span = np.array([1, SUBJECT_TOPICS, self.topics])[reach]
        first = topics // span * span
        places = self.random.uniform(self.topic_starts[first], self.topic_starts[np.minimum(first + span, self.topics)])
        return self.items[np.searchsorted(self.ends[:-1], places, side="right")]


def _history_lengths(events: int, longest: int, random: np.random.Generator) -> Array:
    """Lengths from 1 to `longest` that add up to `events`."""
    activity = power_law(-(-events // min(USER_EVENTS, (longest + 1) // 2)), 1.7, random)
    lengths = np.ones(len(activity), np.int64)
    while missing := events - lengths.sum():
        chances = activity * (lengths < longest)
        lengths = np.minimum(lengths + random.multinomial(missing, chances / chances.sum()), longest)
    return lengths


class Users:
    """Each user has a few topics, more of them the more active they are, and follows them in every domain."""

    def __init__(self, world: World, events: int, random: np.random.Generator) -> None:
        self.world, self.random = world, random
        self.lengths = _history_lengths(events, min(LONGEST_HISTORY, world.known // 5), random)
        self.shelf = _Shelf(world, world.appeal * (world.attention(LOG_DAYS) - world.attention(0)), random)
        self.topic_counts = np.ceil(self.lengths**0.75 / 3).astype(np.int64) + 1
        self.topic_starts = offsets(self.topic_counts)
        anywhere = np.full(self.topic_starts[-1], 2)
        self.topics = world.topic[self.shelf.draw(np.zeros_like(anywhere), anywhere)]

    def _choices(self, users: Array, shelf: _Shelf, least_reach: int = 0) -> Array:
        """One choice for each of `users`, as user × items + item. A user's first topics are their favourites."""
        own = (self.random.random(len(users)) ** 1.5 * self.topic_counts[users]).astype(np.int64)
        reach = self.random.choice(len(REACH), len(users), p=REACH).clip(least_reach)
        return users * len(self.world) + shelf.draw(self.topics[self.topic_starts[users] + own], reach)

    def log(self) -> Iterator[tuple[Array, Array, Array]]:
        """Users, items and days, a block of users at a time. No user chooses an item twice."""
        for block in blocks(len(self.lengths), 20_000):
            users, pairs = np.arange(block.start, block.stop), np.empty(0, np.int64)
            missing, attempt = self.lengths[block], 0
            while missing.any():
                # Whoever has used up their topics looks further.
                drawn = np.unique(self._choices(np.repeat(users, missing), self.shelf, min(attempt // 3, 2)))
                places = np.searchsorted(pairs, drawn)
                fresh = places == np.searchsorted(pairs, drawn, side="right")
                pairs, attempt = np.insert(pairs, places[fresh], drawn[fresh]), attempt + 1
                missing = missing - np.bincount(drawn[fresh] // len(self.world) - block.start, minlength=len(users))
            user, item = np.divmod(pairs, len(self.world))
            noticed = self.random.uniform(self.world.attention(0, item), self.world.attention(LOG_DAYS, item))
            yield user.astype(np.int32), item.astype(np.int32), self.world.born[item] + noticed**2

    def later(self, user: Array, item: Array) -> tuple[Array, Array]:
        """What some users choose in domain 0 after the log, whose users and items are given."""
        world = self.world
        weights = world.appeal * (world.attention(LOG_DAYS + TEST_DAYS) - world.attention(LOG_DAYS))
        users = np.repeat(np.arange(min(TEST_USERS, len(self.lengths))), TEST_EVENTS)
        pairs = self._choices(users, _Shelf(world, weights * (world.domain == 0), self.random))
        seen = user[user < TEST_USERS].astype(np.int64) * len(world) + item[user < TEST_USERS]
        return np.divmod(np.setdiff1d(pairs, seen), len(world))
