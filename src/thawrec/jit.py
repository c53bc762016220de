"""How hot loops are compiled. Importing this imports numba, so do it only where a kernel is about to run."""

from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered, so that they vectorise; infinities keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile once, cache on disk and run without the GIL. There are no bounds checks."""
    return numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
