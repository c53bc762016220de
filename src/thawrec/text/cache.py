"""Vectors kept on disk by encoder and text, so that a refit encodes only what changed."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, groupby
from pathlib import Path

import numpy as np
import platformdirs

from thawrec.arrays import Array
from thawrec.errors import ThawrecError
from thawrec.parallel import blocks
from thawrec.progress import note
from thawrec.text.encoders import Encoder, encode_in_parts

KEYS_PER_QUERY = 900  # SQLite may allow no more than 999
VECTORS_PER_COMMIT = 8192  # an interrupted fit keeps what it committed
MOST_CHARACTERS = 4000  # far more than an encoder reads


def cache_folder() -> Path:
    return Path(os.environ.get("THAWREC_CACHE") or platformdirs.user_cache_dir("thawrec"))


def _connect(path: Path | str) -> sqlite3.Connection:
    cache = sqlite3.connect(path, timeout=60)
    # Large pages waste less room around vectors, and 64 MB of them hold the index of two million.
    cache.executescript(
        "PRAGMA page_size = 16384; PRAGMA cache_size = -65536; PRAGMA synchronous = NORMAL;"
        "CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, vector BLOB)"
    )
    return cache


@contextmanager
def _cache() -> Iterator[sqlite3.Connection]:
    path = cache_folder() / "vectors.sqlite"
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        cache = _connect(path)
    except (OSError, sqlite3.Error) as error:
        note(f"Vectors are not cached, since {path} can't be used ({error}). THAWREC_CACHE names another folder.")
        cache = _connect(":memory:")
    with closing(cache):
        yield cache


def encode(encoder: Encoder, texts: list[str], cached: bool = True) -> Array:
    """A vector for each of one or more texts. Without `cached`, as for what users search for, nothing is stored."""
    texts = [text[:MOST_CHARACTERS] for text in texts]
    if not cached:
        return np.concatenate(list(encode_in_parts(encoder, texts)))
    keys = (hashlib.blake2b(f"{encoder.name}\0{text}".encode(), digest_size=16).digest() for text in texts)
    wanted: dict[bytes, int] = {}  # the first row with each text
    firsts = np.fromiter((wanted.setdefault(key, row) for row, key in enumerate(keys)), np.int64, len(texts))
    vectors = np.empty((0, 0), np.float32)
    with _cache() as cache:
        for rows, found in chain(_take_stored(cache, wanted), _make_rest(cache, wanted, encoder, texts)):
            if not len(vectors):
                vectors = np.empty((len(texts), found.shape[1]), np.float32)
            if found.shape[1] != vectors.shape[1]:
                raise ThawrecError(f"The vectors of {encoder.name!r} differ in length. If it has changed, rename it.")
            vectors[rows] = found
    repeats = np.flatnonzero(firsts != np.arange(len(texts)))
    vectors[repeats] = vectors[firsts[repeats]]
    return vectors


def _take_stored(cache: sqlite3.Connection, wanted: dict[bytes, int]) -> Iterator[tuple[list[int], Array]]:
    """Rows and their stored vectors. Those leave `wanted`."""
    keys = list(wanted)
    for part in blocks(len(keys), KEYS_PER_QUERY):
        marks = ",".join("?" * len(keys[part]))
        found = cache.execute(f"SELECT key, vector FROM vectors WHERE key IN ({marks})", keys[part]).fetchall()
        for size, alike in groupby(found, lambda entry: len(entry[1])):
            hits, blobs = zip(*alike, strict=True)
            vectors = np.frombuffer(b"".join(blobs), np.float32).reshape(len(hits), size // 4)
            yield [wanted.pop(key) for key in hits], vectors


def _make_rest(
    cache: sqlite3.Connection, wanted: dict[bytes, int], encoder: Encoder, texts: list[str]
) -> Iterator[tuple[list[int], Array]]:
    """Rows and their new vectors, which are stored on the way."""
    # Texts of a length batch well, and with the longest first all threads end together.
    keys = sorted(wanted, key=lambda key: -len(texts[wanted[key]]))
    rows, done = [wanted[key] for key in keys], 0
    unsaved: list[tuple[bytes, bytes]] = []
    for vectors in encode_in_parts(encoder, [texts[row] for row in rows]):
        part = slice(done, done := done + len(vectors))
        yield rows[part], vectors
        unsaved += zip(keys[part], map(np.ndarray.tobytes, vectors), strict=True)
        if len(unsaved) >= VECTORS_PER_COMMIT or done == len(rows):
            _store(cache, unsaved)
            unsaved.clear()


def _store(cache: sqlite3.Connection, rows: list[tuple[bytes, bytes]]) -> None:
    try:
        with cache:
            cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
    except sqlite3.Error as error:  # a full or read-only disk costs time later, never the result
        note(f"{len(rows)} vectors were not cached: {error}.")
