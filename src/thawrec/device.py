"""Whether to compute on a GPU. PyTorch takes seconds to import, so it is asked only where a card answers."""

import ctypes
import sys
from functools import cache

from thawrec.errors import InputError


def has_gpu(device: str) -> bool:
    """Whether the `device` option (auto, cpu or cuda) means a GPU on this machine. cuda without one is an error."""
    if device == "cpu" or (device == "auto" and not _driver_finds_card()):
        return False
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("device=cuda, but PyTorch finds no GPU. Use device=auto or device=cpu.")
    return torch.cuda.is_available()


@cache
def _driver_finds_card() -> bool:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False
