"""Vectors kept on disk by encoder and text, so that a refit encodes only what changed."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import platformdirs

from thawrec.arrays import Array
from thawrec.errors import ThawrecError
from thawrec.parallel import blocks
from thawrec.progress import note, track
from thawrec.text.encoders import Encoder

TEXTS_PER_STEP = 2048  # an interrupted fit keeps the steps that it finished
MOST_CHARACTERS = 4000  # far more than an encoder reads


def cache_folder() -> Path:
    return Path(os.environ.get("THAWREC_CACHE") or platformdirs.user_cache_dir("thawrec"))


def _connect(path: Path | str) -> sqlite3.Connection:
    cache = sqlite3.connect(path, timeout=60)
    cache.executescript(
        "PRAGMA synchronous = NORMAL; CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, vector BLOB)"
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


def _checked(encoder: Encoder, texts: list[str]) -> Array:
    vectors = np.asarray(encoder.encode(texts), np.float32)
    if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
        raise ThawrecError(f"The encoder {encoder.name!r} must return one row of finite numbers for each text.")
    return vectors


def encode(encoder: Encoder, texts: list[str], cached: bool = True) -> Array:
    """A vector for each of one or more texts. Without `cached`, as for what users search for, nothing is stored."""
    texts = [text[:MOST_CHARACTERS] for text in texts]
    if not cached:
        return _checked(encoder, texts)
    keys = {text: hashlib.blake2b(f"{encoder.name}\0{text}".encode(), digest_size=16).digest() for text in texts}
    found: dict[str, bytes] = {}
    with _cache() as cache:
        cache.execute("BEGIN")  # one lock for all the look-ups
        for text, key in keys.items():
            if row := cache.execute("SELECT vector FROM vectors WHERE key = ?", [key]).fetchone():
                found[text] = row[0]
        cache.commit()
        missing = sorted(keys.keys() - found.keys(), key=lambda text: (len(text), text))
        steps = blocks(len(missing), TEXTS_PER_STEP)
        for step in track(steps, "Encoding text", len(steps)):
            found.update(zip(missing[step], map(bytes, _checked(encoder, missing[step])), strict=True))
            _store(cache, [(keys[text], found[text]) for text in missing[step]])
    return np.frombuffer(bytearray().join(found[text] for text in texts), np.float32).reshape(len(texts), -1)


def _store(cache: sqlite3.Connection, rows: list[tuple[bytes, bytes]]) -> None:
    try:
        with cache:
            cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
    except sqlite3.Error as error:  # a full or read-only disk costs time later, never the result
        note(f"{len(rows)} vectors were not cached: {error}.")
