"""Any mix of writes, saves, loads and refits, by two handles on one folder, against a few sets and lists."""

import math
import tempfile
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from core import shop
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import thawrec

USERS, ITEMS = [f"person-{name}" for name in "abcd"], [f"i{number}" for number in range(7)]
LOG = [(USERS[0], "i3"), (USERS[0], "i4"), (USERS[1], "i4")]
PRICES = {"i3": 1, "i4": 5, "i5": 9}
users, items, handles = st.sampled_from(USERS), st.sampled_from(ITEMS), st.integers(0, 1)


def fitted():
    catalogue = pl.DataFrame({"item": list(PRICES), "title": "x", "price": list(PRICES.values())})
    return shop.fit(pl.DataFrame(LOG, ["user", "item"], orient="row"), catalogue, "popular")


class Shop(RuleBasedStateMachine):
    """Handle 0 is live. Handle 1 is not, and saves after each write."""

    @initialize()
    def start(self):
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)
        fitted().save(self.folder)
        self.handles = [thawrec.load(self.folder, live=True), thawrec.load(self.folder)]
        self.events, self.prices = list(LOG), dict(PRICES)
        self.hidden, self.removed, self.forgotten = set(), set(), set()

    def teardown(self):
        if hasattr(self, "scratch"):
            self.scratch.cleanup()

    def write(self, handle, method, argument):
        getattr(self.handles[handle], method)(argument)
        if handle:
            self.handles[handle].save(self.folder)

    @rule(handle=handles, prices=st.dictionaries(items, st.none() | st.integers(0, 9), min_size=1, max_size=3))
    def add_items(self, handle, prices):
        self.write(handle, "add_items", [{"item": item, "price": price} for item, price in prices.items()])
        self.prices |= {item: self.prices.get(item) if price is None else price for item, price in prices.items()}
        self.removed -= prices.keys()

    @rule(handle=handles, events=st.lists(st.tuples(users, items), min_size=1, max_size=4))
    def add_events(self, handle, events):
        self.write(handle, "add_interactions", [{"user": user, "item": item} for user, item in events])
        self.events += events
        self.prices = dict.fromkeys(item for _, item in events) | self.prices

    @rule(handle=handles, item=items, kind=st.sampled_from(["hide", "unhide", "remove"]))
    def mark(self, handle, item, kind):
        if item not in self.prices:
            with pytest.raises(thawrec.InputError):
                self.write(0, f"{kind}_items", [item])
            return
        self.handles[handle].refresh()
        self.write(handle, f"{kind}_items", [item])
        {"hide": self.hidden.add, "unhide": self.hidden.discard, "remove": self.removed.add}[kind](item)

    @rule(handle=handles, user=users)
    def forget(self, handle, user):
        self.write(handle, "forget_user", user)
        self.events = [event for event in self.events if event[0] != user]
        self.forgotten.add(user)
        assert user.encode() not in shop.all_bytes(self.folder)

    @rule(handle=handles)
    def load(self, handle):
        self.handles[handle] = thawrec.load(self.folder, live=not handle)

    @rule(keep=st.sampled_from(["0s", None]))
    def compact(self, keep):
        self.handles[0].compact(keep)

    @rule()
    def refit(self):
        fitted().save(self.folder)
        self.events, self.prices = [event for event in LOG if event[0] not in self.forgotten], dict(PRICES)
        self.removed -= PRICES.keys()

    @invariant()
    def lists_are_right(self):
        self.handles[0].refresh()
        scores = Counter()
        for (_, item), count in Counter(self.events).items():
            scores[item] += math.log2(1 + count)
        for rec in (self.handles[0], thawrec.load(self.folder)):
            assert set(rec.users) == {user for user, _ in self.events}
            for user in USERS:
                seen = {item for other, item in self.events if other == user}
                eligible = self.prices.keys() - seen - self.hidden - self.removed
                found = rec.recommend(user)
                assert {row.item: row.score for row in found} == pytest.approx(
                    {i: scores[i] for i in eligible}, abs=1e-5
                )
                assert list(found) == sorted(found, key=lambda row: (-row.score, row.item))
            cheap = [item for item in found.items if self.prices[item] is not None and self.prices[item] < 5]
            assert rec.recommend(user, where="price<5").items == cheap


TestShop = Shop.TestCase
TestShop.settings = settings(max_examples=15, stateful_step_count=20)
