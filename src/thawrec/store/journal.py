"""The SQLite file of a model's folder: the pointer to the current generation, and the writes since.

Both are in one database, so that a change to them is one transaction, whose lock also makes writers take turns. It uses
a rollback journal and not WAL: that opens on a read-only disk, and leaves no second file with erased rows in it.
"""

import hashlib
import io
import secrets
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
import scipy.sparse as sp
from safetensors.numpy import load, save

from thawrec.data.tables import EVENT_SCHEMA
from thawrec.state.changes import NO_EVENTS, NO_ITEMS, Change, Marks
from thawrec.store.files import StoreError, damaged
from thawrec.store.generation import FORMAT, newer_format
from thawrec.text.corpus import Texts

NAME = "journal.sqlite"
PATIENCE = 3600  # seconds that a writer waits for its turn
_APPLICATION = int.from_bytes(b"thaw")
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    BEGIN IMMEDIATE;
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {FORMAT};
    CREATE TABLE IF NOT EXISTS head (journal, epoch, generation, position, checkpointed, dropped, debt, price);
    CREATE TABLE IF NOT EXISTS entries (position INTEGER PRIMARY KEY, kind, stamp, key UNIQUE, items, events, texts);
    COMMIT;
"""


class Head(NamedTuple):
    """Positions are nanoseconds on the writer's clock, made to rise, so that a refit can tell what came after it."""

    journal: str  # its id
    epoch: str = ""  # changes when following the entries is not enough to be current
    generation: int = 0
    position: int = 0  # of the last entry
    checkpointed: int = 0  # the position that the generation includes
    dropped: int = 0  # entries up to here are deleted
    debt: float = 0  # seconds that applying the entries since the generation took
    price: float = 0  # seconds that writing it took


class Entry(NamedTuple):
    change: Change
    texts: Texts | None


class Journal:
    """One transaction, as `opened` gives it."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection.execute
        row = self._sql("SELECT * FROM head").fetchone()
        self.head = Head(*row) if row else Head(secrets.token_hex(8))

    def point(self, head: Head) -> None:
        self._sql("DELETE FROM head")
        self._sql("INSERT INTO head VALUES (?, ?, ?, ?, ?, ?, ?, ?)", head)
        self.head = head

    def has(self, key: str) -> bool:
        return self._sql("SELECT 1 FROM entries WHERE key = ?", [_hashed(key)]).fetchone() is not None

    def append(self, change: Change, texts: Texts | None = None, key: str | None = None, cost: float = 0) -> None:
        position = max(time.time_ns(), self.head.position + 1)
        row = (position, change.kind, change.stamp, None if key is None else _hashed(key))
        self._sql("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", (*row, *_packed(change), _packed_texts(texts)))
        self.point(self.head._replace(position=position, debt=self.head.debt + cost))

    def entries(self, after: int) -> list[Entry]:
        rows = self._sql(
            "SELECT kind, stamp, items, events, texts FROM entries WHERE position > ? ORDER BY position", [after]
        )
        return [Entry(_unpacked(*row[:4]), _unpacked_texts(row[4])) for row in rows]

    def scrub(self, marks: Marks, users: Sequence[str] = ()) -> None:
        """Erase the events of forgotten users. Knowing their ids spares unpacking the entries without them."""
        select = "SELECT position, stamp, events FROM entries WHERE "
        tests: list[tuple[str, object]] = (
            [("instr(events, ?)", user.encode()) for user in users] if 0 < len(users) < 100 else []
        )
        for test, value in tests or [("events NOT NULL AND stamp <= ?", marks.last_forget)]:
            for position, stamp, events in self._sql(select + test, [value]).fetchall():
                change = _unpacked("add", stamp, None, events)
                if (clean := marks.scrubbed(change)) is not change:
                    self._sql("UPDATE entries SET events = ? WHERE position = ?", [_packed(clean)[1], position])

    def drop(self, through: int) -> None:
        """Delete the entries up to a position that the generation includes."""
        (last,) = self._sql("SELECT max(position) FROM entries WHERE position <= ?", [through]).fetchone()
        if last is not None:
            self._sql("DELETE FROM entries WHERE position <= ?", [last])
            self.point(self.head._replace(dropped=last))


@contextmanager
def opened(folder: Path, write: bool = False, create: bool = False) -> Iterator[Journal]:
    """A transaction, which is durable once the block ends. Readers go on while a writer holds one."""
    path = folder / NAME
    if create:
        check_free(folder)
        folder.mkdir(parents=True, exist_ok=True)
    elif not path.is_file():
        raise damaged(folder, f"{NAME} is missing") if any(folder.glob("generation-*")) else _no_model(folder)
    try:
        with closing(sqlite3.connect(path, timeout=PATIENCE, isolation_level=None)) as connection:
            _check(connection, folder, create)
            connection.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = EXTRA; PRAGMA cache_spill = OFF")
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            journal = Journal(connection)
            if not journal.head.generation and not create:
                raise _no_model(folder)
            yield journal
            connection.commit()
    except sqlite3.Error as error:
        if isinstance(error, sqlite3.OperationalError | sqlite3.DataError) and "no such" not in str(error):
            raise StoreError(f"Can't {'write to' if write else 'read'} the model in {folder}: {error}.") from None
        raise damaged(folder, f"{NAME}: {error}") from None
    except (msgspec.DecodeError, pl.exceptions.ComputeError) as error:
        raise damaged(folder, f"{NAME}: {error}") from None


def _no_model(folder: Path) -> StoreError:
    return StoreError(f"There is no thawrec model in {folder}.")


def check_free(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise StoreError(f"{folder} is a file, and a model is saved as a folder.")
    if folder.exists() and _others(folder) and not (folder / NAME).is_file():
        raise StoreError(f"{folder} has files in it and is not a thawrec model. Save to a new or empty folder.")


def _others(folder: Path) -> bool:
    return any(not path.name.startswith((NAME, ".", "lost+found")) for path in folder.iterdir())


def _check(connection: sqlite3.Connection, folder: Path, create: bool) -> None:
    others = create and _others(folder)  # first: another process may be making its first save
    query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    application, version, tables = connection.execute(query).fetchone()
    if application == _APPLICATION:
        if version != FORMAT:
            raise newer_format(folder, version)
    elif tables or others or (not create and _others(folder)):
        raise damaged(folder, f"{NAME} is not a thawrec journal")
    elif create:
        connection.executescript(_SCHEMA)
    else:
        raise _no_model(folder)


def _hashed(key: str) -> bytes:
    """A caller may build keys from user ids."""
    return hashlib.blake2b(str(key).encode(errors="surrogatepass"), digest_size=16).digest()


def _packed(change: Change) -> tuple[bytes | None, bytes | None]:
    """Events stay uncompressed, so that SQLite can search them for an id."""
    items = io.BytesIO()
    if len(change.items):
        change.items.write_parquet(items)
    events = msgspec.msgpack.encode(change.events.to_dict(as_series=False)) if len(change.events) else None
    return items.getvalue() or None, events


def _unpacked(kind: str, stamp: int, items: bytes | None, events: bytes | None) -> Change:
    return Change(
        kind,  # type: ignore[arg-type]
        pl.read_parquet(items) if items else NO_ITEMS,
        pl.DataFrame(msgspec.msgpack.decode(events), EVENT_SCHEMA) if events else NO_EVENTS,
        stamp=stamp,
    )


def _packed_texts(texts: Texts | None) -> bytes | None:
    if texts is None:
        return None
    arrays = {name: np.ascontiguousarray(getattr(texts.words, name)) for name in ("data", "indices", "indptr", "shape")}
    return save(arrays | {"frozen": np.ascontiguousarray(texts.frozen)})


def _unpacked_texts(data: bytes | None) -> Texts | None:
    if data is None:
        return None
    arrays = load(data)
    words = sp.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), tuple(arrays["shape"].tolist()))
    return Texts(words, arrays["frozen"])
