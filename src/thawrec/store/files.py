"""Files that are written once, checked when opened, and mapped rather than read."""

import json
import os
import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from thawrec.arrays import Array, Arrays
from thawrec.errors import ThawrecError

CHECKED_BLOCKS, BLOCK = 32, 2**20
_DTYPES = {"BOOL": "?"} | {f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "iuf" for size in (1, 2, 4, 8)}


class StoreError(ThawrecError):
    """A model's folder can't be read or written. The input was not at fault."""


def damaged(folder: Path, problem: object) -> StoreError:
    return StoreError(f"The model in {folder} is damaged ({problem}). Restore a copy, or fit again into a new folder.")


def mapped(path: Path) -> Array:
    """A file's bytes, shared between processes and still there once it is deleted.

    They are copy-on-write, not read-only, since numba would compile every kernel again for read-only arrays.
    """
    return np.memmap(path, np.uint8, "c").view(np.ndarray)


def fingerprint(data: Array) -> str:
    """The size and a checksum: of everything up to 32 MB, and of evenly spread blocks beyond, to keep loading quick."""
    step, checksum = max(BLOCK, -(-len(data) // CHECKED_BLOCKS)), 0
    for start in range(0, len(data), step):
        checksum = zlib.crc32(data[start : start + BLOCK].data, checksum)
    return f"{len(data)}:{checksum:08x}"


def write_arrays(path: Path, arrays: Arrays) -> None:
    path.touch()
    mode = path.stat().st_mode  # safetensors ignores the umask, and a server often runs as another user
    save_file({name: np.asarray(array, order="C") for name, array in arrays.items()}, path)
    path.chmod(mode)


def arrays_in(data: Array) -> Arrays:
    """Views of the arrays in a safetensors file; the library's own loader would copy them."""
    start = 8 + int(data[:8].view("<u8")[0])
    arrays = {}
    for name, entry in json.loads(data[8:start].tobytes()).items():
        first, last = entry["data_offsets"]
        dtype = np.dtype(_DTYPES[entry["dtype"]])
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
