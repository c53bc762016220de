"""The ranker's lessons: likes held out of the training data, in the shapes that requests will take."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from thawrec.arrays import Array, offsets, spans
from thawrec.data.dataset import Dataset, Events, strength
from thawrec.data.tables import FOREVER
from thawrec.models.activity import Activity
from thawrec.models.scorer import Eligible, Queries
from thawrec.models.thaw.request import MOST_HISTORY

REMOVED_ITEMS, STRIPPED_USERS, LATEST_LIKES = 1 / 8, 1 / 6, 1 / 10
MOST_LISTS = 12_000  # of each kind
MOST_WINDOWS = 32
MOST_ITEMS, MOST_LIKES = 50_000, 1_000_000  # beyond the first, lessons offer a sample, to users with this many likes
FEWEST_ARRIVALS = 1 / 50  # of the latest likes
HIT = 2  # times the mean likes of a removed item; further likes of it count for less and less
SHORTENED = 1 / 8  # of the histories are cut to a visitor's one to three likes, which the log may not show


class Lesson(NamedTuple):
    queries: Queries
    eligible: Eligible
    wanted: sp.csr_array  # the strength of each query's held-out likes
    activity: Activity
    domain: int


def _hits_damped(wanted: sp.csr_array) -> sp.csr_array:
    """Which few new items became hits is mostly chance, and their many likes would outvote all the others."""
    counts = np.bincount(wanted.indices)
    shares = np.minimum(HIT * counts[counts > 0].mean() / counts[wanted.indices], 1)
    return sp.csr_array((wanted.data * np.sqrt(shares, dtype=np.float32), wanted.indices, wanted.indptr), wanted.shape)


class Holdout:
    """Removes some items, strips some users of a domain, and holds out the latest likes.

    With calendar times, "latest" is one cut across all users. Otherwise it is each user's own, or random without times.
    """

    def __init__(self, dataset: Dataset, whole: Activity, seed: int) -> None:
        self.dataset, self._born, self._random = dataset, whole.born, np.random.default_rng(seed)
        likes = self.likes = dataset.likes
        self.removed = self._random.random(len(dataset.items)) < REMOVED_ITEMS
        self.stripped, self.latest = self._strip(), self._latest()
        self.kept = ~(self.removed[likes.item] | self.stripped | self.latest)
        self.activity = Activity.of(dataset.with_events(likes[self.kept]), whole.pace)
        # The removed items' likes come from all times. Beside their true ages, they would teach that age is no matter.
        self.activity.redate(np.where(self.removed, self.activity.now, self.activity.born))
        self._sample()

    def _sample(self) -> None:
        """Choose the items on offer and the users who ask. Only the `needed` items must have their edges."""
        likes, items, users = self.likes, len(self.dataset.items), len(self.dataset.users)
        self._offered, asks = np.ones(items, bool), np.ones(users, bool)
        if items > MOST_ITEMS:
            self._offered = self._random.random(items) < MOST_ITEMS / items
            order = self._random.permutation(np.unique(likes.user[~self.kept & self._offered[likes.item]]))
            asks[:] = False
            asks[order[np.cumsum(np.bincount(likes.user)[order].clip(max=MOST_HISTORY)) <= MOST_LIKES]] = True
        self._rows = np.flatnonzero(asks[likes.user])
        self.needed = np.union1d(np.flatnonzero(self._offered), likes.item[self._rows]).astype(np.int32)

    def _strip(self) -> Array:
        likes, users, domain = self.likes, len(self.dataset.users), self.dataset.item_domain[self.likes.item]
        choice = np.empty(users, np.int32)
        order = self._random.permutation(len(likes))
        choice[likes.user[order]] = domain[order]  # the domain of one like, at random
        inside = domain == choice[likes.user]
        has_others = np.bincount(likes.user, ~inside, users) > 0
        return inside & (has_others & (self._random.random(users) < STRIPPED_USERS))[likes.user]

    def _latest(self) -> Array:
        likes = self.likes
        if self.dataset.calendar:
            later = likes.time > np.quantile(likes.time, 1 - LATEST_LIKES, method="lower")
            if later.mean() > LATEST_LIKES / 4:  # not so when most events share one time
                return later
        if not self.dataset.ordered:
            return self._random.random(len(likes)) < LATEST_LIKES
        starts = likes.starts(len(self.dataset.users))
        held = np.floor(np.diff(starts) * LATEST_LIKES + self._random.random(len(starts) - 1))
        return starts[likes.user + 1] - np.arange(len(likes)) <= held[likes.user]

    def lessons(self) -> Iterator[Lesson]:
        """Use each before asking for the next: they share an Activity that moves on."""
        item_removed = self.removed[self.likes.item]
        # A cut in time may bring its own new items, at their true share. If not, the removed ones stand in.
        arrivals = self.latest & ~item_removed & (self.activity.likes == 0)[self.likes.item]
        enough = self.dataset.calendar and arrivals.sum() > FEWEST_ARRIVALS * self.latest.sum()
        offered = ~self.removed if enough else np.ones_like(self.removed)
        likes, kept = self.likes[self._rows], self.kept[self._rows]
        for lesson in self._lessons(likes, kept, item_removed[self._rows], self.removed, MOST_LISTS):
            yield lesson._replace(wanted=_hits_damped(lesson.wanted))
        yield from self._lessons(likes, kept, (self.stripped | self.latest)[self._rows], offered, MOST_LISTS)
        if self.dataset.calendar and self.latest.any() and self.likes.time[self.latest].min() > self.activity.now:
            yield from self._live_lessons(likes, ~self.removed)

    def _live_lessons(self, likes: Events, offered: Array) -> Iterator[Lesson]:
        """The time after the cut as a live site sees it, with items that are new to the graph and already popular."""
        activity, born = self.activity, self._born
        usable, start, end = offered[self.likes.item] & ~self.stripped, activity.now, int(self.likes.time.max())
        later, usable, latest = self.likes[usable & self.latest], usable[self._rows], self.latest[self._rows]
        count = int(np.clip(4 * (end - start) // activity.half_life, 1, MOST_WINDOWS))
        activity.redate(born)
        for stop in [start + (end - start) * (window + 1) // count for window in range(count)]:
            window = usable & latest & (likes.time > start) & (likes.time <= stop)
            asked = np.full(len(self.dataset.users), FOREVER)  # each user asks just before one of their likes
            shuffled = self._random.permutation(np.flatnonzero(window & self._offered[likes.item]))
            asked[likes.user[shuffled]] = likes.time[shuffled]
            before, live = likes.time < asked[likes.user], offered & (born <= stop)
            yield from self._lessons(likes, usable & before, window & ~before, live, MOST_LISTS // count)
            arrived = later[(later.time > start) & (later.time <= stop)]
            activity.record(arrived.item, strength(arrived.weight), arrived.time)
            activity.advance(stop)
            start = stop

    def _lessons(self, likes: Events, known: Array, held: Array, offered: Array, most: int) -> Iterator[Lesson]:
        """A lesson per domain: from the `known` likes, find the `held` ones among the `offered` items."""
        dataset, history, offered = self.dataset, likes[known], offered & self._offered
        everyone = Queries.of(history, len(dataset.users))
        wanted = likes[held & likes.goal & offered[likes.item]]
        wanted = wanted[np.diff(everyone.starts)[wanted.user] > 0]
        domain, shape = dataset.item_domain[wanted.item], (len(dataset.users), len(dataset.items))
        pairs = np.unique(domain.astype(np.int64) * shape[0] + wanted.user)
        domains, askers = np.divmod(self._random.permutation(pairs)[:most], shape[0])
        gains = sp.csr_array((strength(wanted.weight), (wanted.user, wanted.item)), shape)
        for one in np.unique(domains):
            users, mask = askers[domains == one], offered & (dataset.item_domain == one)
            queries = everyone.take(users)
            eligible = Eligible(mask, int(mask.sum()), queries.starts, queries.items)
            yield Lesson(self._shortened(queries), eligible, gains[users], self.activity, int(one))

    def _shortened(self, queries: Queries) -> Queries:
        lengths, cut = np.diff(queries.starts), self._random.random(queries.size) < SHORTENED
        lengths[cut] = np.minimum(lengths[cut], self._random.integers(1, 4, cut.sum()))
        events = spans(queries.starts[1:] - lengths, lengths)
        return Queries(
            offsets(lengths), queries.items[events], queries.weights[events], queries.times[events], queries.users
        )
