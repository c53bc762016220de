"""Keeps a State and its folder in step. docs/storage.md has the rules."""

import os
import re
import secrets
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from thawrec.data.tables import DAY, VECTOR
from thawrec.errors import InputError
from thawrec.progress import note
from thawrec.state.changes import Change, Marks
from thawrec.state.state import State
from thawrec.store.files import StoreError
from thawrec.store.generation import Generation
from thawrec.store.handover import handed_marks, take_over
from thawrec.store.journal import NAME, Entry, Head, Journal, check_free, opened
from thawrec.text.corpus import Texts
from thawrec.text.encoders import Encoder

KEEP = 2 * DAY  # entries outlive their checkpoint, for a refit that is running and for retries
LEAST_DEBT = 0.25  # seconds of replay that a load may be left with
MOST_JOURNALLED = 4096  # texts; a larger batch is checkpointed at once
TICK = "changed"  # rewritten after each transaction, so that a reader learns of it without SQLite's locks


def _generation(folder: Path, number: int) -> Generation:
    return Generation(folder / f"generation-{number:06d}")


class Keeper:
    """With `live`, each write is journalled before it returns. Otherwise writes wait in memory for `save`."""

    def __init__(self, state: State | None, model: Any = None, encoder: Encoder | None = None) -> None:
        self.state: State = state  # type: ignore[assignment]
        self.folder: Path | None = None
        self.live = False
        self._own, self._fitted = (model, encoder), state.recipe.fit_id if state else None
        self._head: Head | None = None  # what `state` includes, besides `_pending`
        self._includes: dict[str, int] = {}
        self._pending: list[Change] = []
        self._tick: bytes | None = None
        self._lock = threading.RLock()
        self._checkpointing = False  # then `state` is current, and nobody else can write

    @classmethod
    def open(cls, folder: Path, model: Any, encoder: Encoder | None, live: bool) -> "Keeper":
        keeper = cls(None, model, encoder)
        keeper.folder, keeper.live = folder.absolute(), live
        keeper._catch_up()
        return keeper

    @property
    def stale(self) -> bool:
        return self.folder is not None and not self._checkpointing and self._read_tick() != self._tick

    def refresh(self) -> bool:
        while self.stale:
            if self._lock.acquire(timeout=0.005):  # its holder may go on to a long checkpoint
                try:
                    return self.stale and self._catch_up()
                finally:
                    self._lock.release()
        return False

    def _read_tick(self) -> bytes:
        try:
            descriptor = os.open(f"{self.folder}/{TICK}", os.O_RDONLY)
        except OSError:
            return b""
        try:
            return os.read(descriptor, 16)
        finally:
            os.close(descriptor)

    def _catch_up(self) -> bool:
        assert self.folder
        tick, tried = self._read_tick(), None
        try:
            while True:
                with opened(self.folder) as journal:
                    head, entries = journal.head, self._behind(journal)
                try:
                    return self._follow(self.folder, head, entries)
                except (StoreError, FileNotFoundError):
                    if head.generation == tried:
                        raise
                    tried = head.generation  # perhaps a writer has just deleted it
        finally:
            self._tick = tick  # a damaged folder is reported once for each change, not on every request

    def _can_follow(self, head: Head) -> bool:
        own = self._head
        if own is None or own.epoch != head.epoch:
            return False
        return own.position == head.position or (head.dropped <= own.position < head.position and not self._pending)

    def _behind(self, journal: Journal) -> list[Entry]:
        head = journal.head
        return journal.entries(self._head.position if self._head and self._can_follow(head) else head.checkpointed)

    def _follow(self, folder: Path, head: Head, entries: list[Entry]) -> bool:
        """Bring `state` up to `head`, with the pending changes on top. Returns whether there was anything to do."""
        if self._can_follow(head):
            self._head = None  # if an entry fails half way, start again from the generation
            for entry in entries:
                self.state.apply(*entry)
            self._head = head
            return bool(entries)
        generation = _generation(folder, head.generation)
        manifest = generation.manifest()
        state = generation.read(manifest, *self._own)
        for entry in entries:
            state.apply(*entry)
        if self.state and self.state.recipe.options.encoder == state.recipe.options.encoder:
            state.items.corpus.encoder = self.state.items.corpus.encoder  # already loaded
        pending = [state.marks.scrubbed(change) for change in self._pending]
        for change in pending:
            state.apply(change)
        self.state, self._head, self._includes, self._pending = state, head, manifest.includes, pending
        return True

    def check(self, change: Change) -> None:
        with self._lock:
            plan = self.state.plan(change)
        if VECTOR in plan.wording.columns:  # their width
            self.state.embed(plan)

    def write(self, change: Change, key: str | None = None) -> bool:
        """Returns False, and does nothing, if a write with this `key` is in the journal."""
        if key is not None and not self.live:
            raise InputError("A write's key is kept in the journal, so it needs thawrec.load(..., live=True).")
        with self._lock:
            if self.live:
                self.refresh()
            state, plan = self.state, self.state.plan(change)
            revision = state.revision
        texts = state.embed(plan)
        with self._lock, self._turn() as journal:
            if journal and key is not None and journal.has(key):
                return False
            if self.state is not state or state.revision != revision:
                earlier, plan = plan, self.state.plan(change)
                if self.state.recipe.fit_id != state.recipe.fit_id or not plan.wording.equals(earlier.wording):
                    texts = self.state.embed(plan)
            start = time.perf_counter()
            self.state.commit(plan, texts)
            if journal:
                self._journal(journal, change, texts, key, time.perf_counter() - start)
            elif self.folder:
                self._hold(change)
        if self.live and self._head and self._head.debt > max(LEAST_DEBT, 3 * self._head.price):
            with suppress(StoreError):  # the write is safe in the journal; a full disk only makes loading slower
                self.compact()
        return True

    def _hold(self, change: Change) -> None:
        if change.users:
            self._pending = [self.state.marks.scrubbed(earlier) for earlier in self._pending]
        self._pending.append(change)

    def _journal(self, journal: Journal, change: Change, texts: Texts | None, key: str | None, cost: float) -> None:
        assert self.folder
        whole = bool(change.users) or (texts is not None and len(texts) > MOST_JOURNALLED)
        journal.append(change, None if whole else texts, key, cost)
        if change.users:
            journal.scrub(self.state.marks, change.users)
        if whole:
            self._checkpoint(self.folder, journal, new_epoch=True)

    @contextmanager
    def _turn(self) -> Iterator[Journal | None]:
        """This process's turn to write. A live model gets the journal, and its `state` is current."""
        state, revision = self.state, self.state.revision
        try:
            if self.live and self.folder:
                with self._transaction(self.folder) as journal:
                    self._follow(self.folder, journal.head, self._behind(journal))
                    state, revision = self.state, self.state.revision
                    yield journal
            else:
                yield None
        except BaseException:
            if self.folder and state.revision != revision:  # memory has half a write, or one that the disk refused
                self._head = None
                self._catch_up()
            raise

    @contextmanager
    def _transaction(self, folder: Path, create: bool = False) -> Iterator[Journal]:
        with opened(folder, write=True, create=create) as journal:
            _sweep(folder, journal.head)
            before = journal.head
            yield journal
        self.folder, self._head, self._pending = folder, journal.head, []
        # Even if nothing changed: this may be the retry of a writer that was killed before it got here.
        with suppress(OSError):
            (folder / TICK).touch()
            with (folder / TICK).open("r+b") as file:  # in place, which works on a full disk
                file.write(secrets.token_hex(8).encode())
        if journal.head.generation != before.generation:
            with opened(folder, write=True) as journal:
                _sweep(folder, journal.head)
        with suppress(StoreError):  # now, so that no reader has to wait for the lock to learn that nothing is new
            self.refresh()

    def _checkpoint(
        self, folder: Path, journal: Journal, new_epoch: bool, keep: int = KEEP, copy_of: str | None = None
    ) -> None:
        self.state.gate.check()
        head, start = journal.head, time.perf_counter()
        includes = self._includes | {head.journal: head.position}
        previous = _generation(folder, head.generation) if head.generation else None
        self._checkpointing = True
        try:
            _generation(folder, head.generation + 1).write(self.state, head.position, includes, copy_of, previous)
        finally:
            self._checkpointing = False
        head = head._replace(epoch=secrets.token_hex(8) if new_epoch else head.epoch, generation=head.generation + 1)
        journal.point(head._replace(checkpointed=head.position, debt=0, price=time.perf_counter() - start))
        journal.drop(min(head.position, time.time_ns() - keep))

    def compact(self, keep: int = KEEP) -> None:
        if self.folder is None:
            raise InputError("This model has no folder yet. Save it first.")
        self.save(self.folder, keep)

    def save(self, folder: Path, keep: int = KEEP) -> None:
        folder = folder.absolute()
        with self._lock:
            home = self.folder is not None and folder.resolve() == self.folder.resolve()
            if self.live and not home:  # a copy; this model goes on following its own folder
                self.refresh()
                with opened(folder, create=True) as journal:
                    if journal.head.generation:
                        raise StoreError(f"{folder} holds a model. A live model is only copied to a new folder.")
                Keeper(self.state, *self._own).save(folder)
                return
            source = None
            if self._head and not home:
                self._includes = self._includes | {self._head.journal: self._head.position}
                source = None if self._pending else self._head.journal
            with self._transaction(folder, create=True) as journal:
                if joined := bool(home and journal.head.generation and not self._takes_back(folder, journal)):
                    self._merge(folder, journal)
                elif journal.head.generation and not self._renews_copy(folder, journal.head, source):
                    self._replace(folder, journal)
                    source = None
                self._checkpoint(folder, journal, bool(self._pending) or not joined, keep, source)

    def _renews_copy(self, folder: Path, head: Head, source: str | None) -> bool:
        """An earlier copy of the same folder, never written to, has only hides that may have been lifted since."""
        if source is None or head.position:
            return False
        manifest = _generation(folder, head.generation).manifest()
        return manifest.copy_of == source and manifest.includes[source] <= self._includes[source]

    def _takes_back(self, folder: Path, journal: Journal) -> bool:
        """Saving a model that was fitted here, and has nothing to add, over a later one can only mean: put it back."""
        if self._pending or self._fitted != self.state.recipe.fit_id:
            return False
        return _generation(folder, journal.head.generation).manifest().recipe.fit_id != self._fitted

    def _merge(self, folder: Path, journal: Journal) -> None:
        """Add this process's changes to whatever the folder holds by now."""
        fit_id = self.state.recipe.fit_id
        self._follow(folder, journal.head, self._behind(journal))
        if self.state.recipe.fit_id != fit_id and not self.live:
            note(f"{folder} was fitted again meanwhile. That model stays, with the changes made here added to it.")
        for change in self._pending:
            journal.append(change)
        if users := [user for change in self._pending for user in change.users]:
            journal.scrub(self.state.marks, users)

    def _replace(self, folder: Path, journal: Journal) -> None:
        """Take over from another model: its marks and ages, and the writes that came after this one's data was read."""
        head, state = journal.head, self.state
        old = _generation(folder, head.generation)
        marks = handed_marks(old, journal)
        if state.marks.forgets_beyond(marks).forgotten:
            journal.scrub(state.marks)
        take_over(state, marks, old, journal)
        after = max(state.recipe.read_at, self._includes.get(head.journal, 0))
        if head.dropped > after:
            note(f"Some writes to {folder} since this model's data was read were compacted away, and it lacks them.")
        known = pl.col("domain").is_in(state.recipe.domains)
        for change, _ in journal.entries(after):
            kept = replace(change, items=change.items.filter(known), events=change.events.filter(known))
            try:
                state.apply(kept)
            except InputError as error:
                note(f"A write to {folder} since this model's data was read doesn't fit it, and is left out: {error}")
            if len(kept.items) + len(kept.events) < len(change.items) + len(change.events):
                note(f"A write to {folder} since this model's data was read is for a domain that it lacks.")
        self._includes = self._includes | {head.journal: head.position}  # so that a retry doesn't apply them twice

    def detach(self, state: State) -> None:
        """Go on with a state that is no longer the folder's model, so that the next save replaces that."""
        with self._lock:
            if self._head:
                self._includes = self._includes | {self._head.journal: self._head.position}
            self._fitted = state.recipe.fit_id
            self.state, self.folder, self.live, self._head, self._pending = state, None, False, None, []


def inheritance(folder: Path) -> Marks:
    """What a model saved to `folder` would take over. Raises now what the save would raise after a long fit."""
    check_free(folder)
    if not (folder / NAME).exists():
        return Marks()
    with opened(folder, write=True, create=True) as journal:
        number = journal.head.generation
        return handed_marks(_generation(folder, number), journal) if number else Marks()


def _sweep(folder: Path, head: Head) -> None:
    """Delete all generations but the current one. Only the writer whose turn it is may."""
    current = _generation(folder, head.generation).path
    stale = [path for path in folder.iterdir() if re.fullmatch(r"generation-\d{6,}", path.name) and path != current]
    if stale and (current.is_dir() or not head.generation):
        for path in stale:
            shutil.rmtree(path, ignore_errors=True)
            if path.exists():
                note(f"Can't delete {path}, which may hold forgotten users. The next write will try again.")
