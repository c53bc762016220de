"""How hot loops are compiled. Importing this imports numba, so do it only where a kernel is about to run."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

# Sums may be reordered, so that they vectorise; infinities keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


@cache
def _checksum(folder: Path) -> int:
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    return zlib.crc32(b"".join(source for source in sources if b"@kernel" in source))


def kernel(function: Callable[..., Any]) -> Any:
    """Compile once, cache on disk and run without the GIL. There are no bounds checks."""
    # numba's cache misses a change to a loop or constant of another file, so the cached name covers the whole folder.
    function.__qualname__ += f"_{_checksum(Path(function.__code__.co_filename).parent):08x}"
    return numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
