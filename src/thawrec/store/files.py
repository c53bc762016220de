"""Files that are written once, checked when opened, and mapped rather than read."""

import json
import mmap
import os
import threading
import zlib
from collections.abc import Mapping
from math import gcd
from pathlib import Path

import numpy as np

from thawrec.arrays import Array, Arrays
from thawrec.errors import ThawrecError

CHECKED_WHOLE, CHECKED_BLOCKS, BLOCK = 2**25, 32, 2**16
CACHE_LINE = 64
_CODES = {dtype: f"{dtype.kind.upper()}{8 * dtype.itemsize}" for dtype in map(np.dtype, "bhiqBHIQefd")}
_CODES[np.dtype(bool)] = "BOOL"
_DTYPES = {code: np.dtype(dtype.str) for dtype, code in _CODES.items()}


class StoreError(ThawrecError):
    """A model's folder can't be read or written. The input was not at fault."""


def damaged(folder: Path, problem: object) -> StoreError:
    return StoreError(f"The model in {folder} is damaged ({problem}). Restore a copy, or fit again into a new folder.")


def mapped(path: Path) -> Array:
    """A file's bytes, shared between processes and still there once it is deleted.

    They are copy-on-write, not read-only, since numba would compile every kernel again for read-only arrays.
    """
    return np.memmap(path, np.uint8, "c").view(np.ndarray)


def read_ahead(data: Array) -> None:
    """Bring a large mapped file into memory in the background: page by page, many requests would wait for it."""
    if os.name == "posix" and CHECKED_WHOLE < len(data) < os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE / 2:
        threading.Thread(target=data[:: mmap.PAGESIZE].max, daemon=True).start()


def fingerprint(data: Array) -> str:
    """The size and a checksum: of everything up to 32 MB, and of evenly spread blocks beyond, to keep loading quick."""
    step, checksum = BLOCK if len(data) <= CHECKED_WHOLE else -(-len(data) // CHECKED_BLOCKS), 0
    for start in range(0, len(data), step):
        checksum = zlib.crc32(data[start : start + BLOCK].data, checksum)
    return f"{len(data)}:{checksum:08x}"


def write_arrays(path: Path, arrays: Mapping[str, Array | list[Array]]) -> None:
    """Write a safetensors file. A list is one array, in pieces to be taken end to end.

    The library's own writer needs each array whole, and ignores the umask.
    """
    pieces = {name: array if isinstance(array, list) else [np.asarray(array)] for name, array in arrays.items()}
    sizes = {name: sum(piece.nbytes for piece in own) for name, own in pieces.items()}
    header, end = {}, 0
    # The format allows no gaps, so it is this order that starts each array on as round an address as its size is.
    for name in sorted(pieces, key=lambda name: (-gcd(sizes[name], CACHE_LINE), name)):
        first = pieces[name][0]
        shape = (sum(map(len, pieces[name])), *first.shape[1:]) if first.ndim else ()
        header[name] = {"dtype": _CODES[first.dtype], "shape": shape, "data_offsets": (end, end := end + sizes[name])}
    text = json.dumps(header).encode()
    text += b" " * (-(8 + len(text)) % CACHE_LINE)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(piece.ravel().data for name in header for piece in pieces[name])


def arrays_in(data: Array) -> Arrays:
    """Views of the arrays in a safetensors file; the library's own loader would copy them."""
    start = 8 + int(data[:8].view("<u8")[0])
    arrays = {}
    for name, entry in json.loads(data[8:start].tobytes()).items():
        first, last = entry["data_offsets"]
        dtype = _DTYPES[entry["dtype"]]
        flat = data[start + first : start + last].view(dtype) if last > first else np.empty(0, dtype)
        arrays[name] = flat.reshape(entry["shape"])
    return arrays


def sync(path: Path) -> None:
    """Have a file, or a folder's entries, reach the disk."""
    if os.name == "posix" or path.is_file():
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
