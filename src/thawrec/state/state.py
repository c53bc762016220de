"""Everything that a model knows, and the one way to change it: `plan` and `embed`, which are pure, then `commit`."""

import time
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from thawrec.arrays import Array, grown
from thawrec.data.dataset import strength
from thawrec.data.tables import DAY, FOREVER, PUBLISHED, TEXT
from thawrec.errors import InputError
from thawrec.models.baselines import Popular
from thawrec.models.scorer import Scorer
from thawrec.state.catalogue import Catalogue
from thawrec.state.changes import Change, Marks, return_after
from thawrec.state.clock import happening_at
from thawrec.state.columns import KEY, LISTED, keys_of
from thawrec.state.gate import Gate
from thawrec.state.groups import Groups
from thawrec.state.growing import Growing
from thawrec.state.histories import Histories, as_records
from thawrec.state.masks import RowMask
from thawrec.state.plan import ItemPlan, Plan, planned
from thawrec.state.recipe import Recipe
from thawrec.text.corpus import Texts


class State:
    """Readers hold `gate`. One thread at a time may plan and commit."""

    def __init__(
        self, recipe: Recipe, scorer: Scorer, catalogue: Catalogue, histories: Histories, marks: Marks
    ) -> None:
        self.recipe, self.scorer, self.marks = recipe, scorer, marks
        self.catalogue, self.histories, self.items = catalogue, histories, scorer.items
        self.items.threads = recipe.options.threads
        self.popular = Popular(self.items, None, {}, {})
        self.gate, self.revision = Gate(), 0  # the count of changes
        self.cache: dict[Any, Any] = {}  # whatever readers derive from the catalogue; see `_outdate`
        self._groups = Groups(catalogue, recipe.live.group)
        self._domains = Growing(self.items.domain[: len(self.items)])
        self._wall = recipe.live.clock == "wall"

    def now(self, stamp: int | None = None) -> int:
        """The latest event's time; for a running system, the computer's time (or `stamp`) if that is later."""
        latest = self.items.activity.now
        return max(latest, stamp or time.time_ns()) if self._wall else latest

    def warm_up(self) -> None:
        """Make now what the first requests would have to make."""
        with self.gate:
            self.catalogue.warm_up()
            self.histories.users.lookup, self.items.activity.order  # noqa: B018

    @cached_property
    def _shown(self) -> Array:
        shown, rows = np.ones(len(self.catalogue), bool), self.catalogue.rows(self.marks.hidden | self.marks.removed)
        shown[rows[rows >= 0]] = False
        return shown

    @property
    def shown(self) -> Array:
        """Which rows are neither hidden nor removed."""
        return self._shown[: len(self.catalogue)]

    def lacking(self, events: pl.DataFrame) -> pl.DataFrame:
        """Those of `events` whose user has no event of their item."""
        with self.gate:
            rows = self.catalogue.rows(keys_of(events))
            held = self.histories.holds(events["user"].to_list(), self.catalogue.unit[rows])
        return events.filter((rows < 0) | ~held)

    def _outdate(self, plan: ItemPlan | None) -> None:
        """Before the catalogue changes, empty the cache of all but the masks that can catch up."""
        masks = {key: value for key, value in self.cache.items() if isinstance(value, RowMask)}
        if plan and masks:
            same_types = plan.columns.schema == self.catalogue.columns.schema
            masks = {key: mask for key, mask in masks.items() if same_types and mask.outlasts(plan.rows)}
        self.cache = masks

    def _show(self, items: pl.DataFrame) -> None:
        """Bring `shown` up to date for these items."""
        if "_shown" in self.__dict__:
            keys, marks = keys_of(items), self.marks
            rows, self._shown = self.catalogue.rows(keys), grown(self._shown, len(self.catalogue))
            shown = np.array([key not in marks.hidden and key not in marks.removed for key in keys])
            self._shown[rows[rows >= 0]] = shown[rows >= 0]

    def apply(self, change: Change, texts: Texts | None = None) -> None:
        """`texts`, if given, were embedded for this change on an equal state."""
        plan = self.plan(change)
        self.commit(plan, texts or self.embed(plan))

    def embed(self, plan: Plan) -> Texts | None:
        """The slow step. It reads nothing that changes, so it needs no lock."""
        return self.items.corpus.embed(wording) if len(wording := plan.wording) else None

    def plan(self, change: Change) -> Plan:
        """Check a change and work out what it does."""
        return planned(change, self.catalogue, self._groups, self.recipe.data)

    def commit(self, plan: Plan, texts: Texts | None) -> None:
        change = plan.change
        events = self._timed(change)
        with self.gate.closed():
            self.revision += 1
            self.marks.take(change, self.recipe.data)
            if plan.items or len(change.items):
                self._outdate(plan.items)
            if plan.items:
                self._commit_items(plan.items, events, change.stamp)
            if plan.items or len(change.items):
                self._show(plan.items.values if plan.items else change.items)
            if plan.items and texts:
                self._commit_texts(plan.items, texts)
            if len(events):
                self._commit_events(events)
            for user in change.users:
                self._erase(user)

    def _timed(self, change: Change) -> pl.DataFrame:
        """Events without a time, or from the future, happen now: one bad time must not stop the clock."""
        events, latest = change.events, self.items.activity.now
        if not self.recipe.calendar or not len(events):
            return events
        # A log that runs in the future, as generated ones may, has no limit to go by.
        limit = FOREVER if latest > change.stamp + DAY else max(latest, change.stamp)
        times = events["time"]
        if not times.null_count() and not (times > limit).any():
            return events
        now = max(self.now(change.stamp), int(times.filter(times <= limit).to_numpy().max(initial=latest)))
        return happening_at(events, (pl.col("time") > limit).fill_null(True), now)

    def _commit_items(self, plan: ItemPlan, events: pl.DataFrame, stamp: int) -> None:
        catalogue, items, values = self.catalogue, self.items, plan.values
        new = plan.rows >= len(catalogue)
        founding = plan.retexted[plan.units[plan.retexted] >= len(catalogue.lead)]
        left, joined = self._groups.joining(plan.rows[~new], plan.units[~new])
        self._groups.remember(values, plan.units)
        if new.any():
            catalogue.extend(values.select(KEY).filter(new))
        catalogue.assign(plan.rows, plan.units, plan.leading, len(founding))
        catalogue.columns.put(plan.rows, plan.columns)
        items.domain = self._domains.append(catalogue.domain[plan.rows[founding]])
        born = np.full(len(values), FOREVER)
        if self.recipe.calendar:
            born[founding] = self._first_sight(values[founding], events, stamp)
            if PUBLISHED in values.columns:
                published = values[PUBLISHED].cast(pl.Int64).fill_null(FOREVER).to_numpy()
                born = np.where(published == FOREVER, born, published)
        listed = values[LISTED].is_not_null().to_numpy() if LISTED in values.columns else np.zeros(len(values), bool)
        items.activity.put(plan.units[plan.leading], born[plan.leading], listed[plan.leading])
        if len(left):
            self._recount(*self.histories.move(left, joined))

    def _commit_texts(self, plan: ItemPlan, texts: Texts) -> None:
        corpus, units = self.items.corpus, plan.units[plan.retexted]
        if self.recipe.data.vector_column:  # an update without a vector keeps the old one
            kept = ~texts.frozen.any(axis=1) & (units < len(corpus))
            texts = Texts(texts.words, texts.frozen.copy())
            texts.frozen[kept] = corpus.frozen[units[kept]]
        corpus.put(units, texts)
        self.scorer.add_items(units, plan.values[TEXT].gather(plan.retexted))

    def _first_sight(self, new: pl.DataFrame, events: pl.DataFrame, stamp: int) -> Array | int:
        if not len(events):
            return self.now(stamp)
        firsts = new.select(KEY).join(events.group_by(KEY).agg(pl.min("time")), KEY, "left", maintain_order="left")
        return firsts["time"].fill_null(max(self.now(stamp), int(events["time"].to_numpy().max()))).to_numpy()

    def _commit_events(self, events: pl.DataFrame) -> None:
        units, times = self.catalogue.unit[self.catalogue.rows(keys_of(events))], events["time"]
        columns = (events["weight"], times.fill_null(0) if times.null_count() else times, events["seen_until"])
        self._record(events["user"], as_records(units, *(c.to_numpy() for c in columns)), times.is_null().to_numpy())

    def _record(self, users: pl.Series, records: Array, untimed: Array) -> None:
        self._recount(*self.histories.add(self.histories.enrol(users), records, untimed))
        if self.recipe.calendar:
            self.items.activity.advance(int(records["time"].max()))

    def _recount(self, before: Array, after: Array) -> None:
        self._count(before, -1)
        self._count(after, 1)

    def _count(self, records: Array, sign: int) -> None:
        if len(records):
            self.items.activity.record(records["item"], sign * strength(records["weight"]), records["time"])

    def _erase(self, user: str, keep_after: int = FOREVER) -> None:
        if (number := self.histories.find([user]).item()) < 0:
            return
        records = self.histories.erase(number)
        self._count(records, -1)
        if number < self.histories.users_at_fit:
            self.scorer.forget_user(number)
        later = (records["time"] > keep_after) & ~np.isin(records["item"], self.histories.begun_by(number, keep_after))
        if len(kept := records[later]):
            self._record(pl.Series([user] * len(kept)), kept, np.zeros(len(kept), bool))

    def inherit(self, marks: Marks) -> None:
        """Take over the hides, removals and forgets of the model that this one replaces."""
        forgets = marks.forgets_beyond(self.marks)
        gone = forgets.forgotten_among(self.histories.users.series.drop_nulls())
        removed = list(marks.removed)
        rows = self.catalogue.rows(removed)
        # An item table that lists a removed item again brings it back; old events that name it don't.
        relisted = rows[rows >= 0][self.catalogue.columns.rows(rows[rows >= 0])[LISTED].is_not_null().to_numpy()]
        with self.gate.closed():
            self.revision += 1
            self.cache.clear()
            self.__dict__.pop("_shown", None)
            self.marks.hidden |= marks.hidden
            self.marks.removed |= set(removed) - set(map(self.catalogue.key, relisted))
            for salt, times in forgets.forgotten.items():
                self.marks.forgotten.setdefault(salt, {}).update(times)
            for user, when in gone.items():  # what someone did after coming back is theirs to keep
                self._erase(user, return_after(when, self.recipe.local) if self._wall else FOREVER)

    def backdate(self, units: Array, times: Array) -> None:
        """Make these items at least as old as `times` says."""
        born = self.items.activity.born[: len(self.items)].copy()
        born[units] = np.minimum(born[units], times)
        with self.gate.closed():
            self.revision += 1
            self.cache.clear()
            self.items.activity.redate(born)

    def check_calendar(self, feature: str) -> None:
        if not self.recipe.calendar:
            raise InputError(f"{feature} needs calendar times, and this model was fitted on events without them.")
