"""How hot loops are compiled. Importing this imports numba, so do it only where a kernel is about to run."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, extending

# Sums may be reordered, so that they vectorise; infinities keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_OPTIONS: dict[str, Any] = {"fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}
_SHARED = Path(__file__).with_name("neighbours")  # its kernels are compiled into those of other folders


@cache
def _checksum(folder: Path) -> int:
    sources = (path.read_bytes() for path in sorted({*folder.glob("*.py"), *_SHARED.glob("*.py")}))
    return zlib.crc32(b"".join(source for source in sources if b"thawrec.jit" in source))


def kernel(function: Callable[..., Any]) -> Any:
    """Compile once, cache on disk and run without the GIL. There are no bounds checks."""
    # numba's cache misses a change to a loop or constant of another file, so the cached name covers the whole folder.
    function.__qualname__ += f"_{_checksum(Path(function.__code__.co_filename).parent):08x}"
    return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)


def step(function: Callable[..., Any]) -> Any:
    """A part of kernels. Python can't call it compiled, which makes compiling it much quicker."""
    # Unless it is inlined, every kernel calls whichever copy its process loaded first, and copies round differently.
    return extending.register_jitable(forceinline=True, **_OPTIONS)(function)


def loop(function: Callable[..., Any]) -> Any:
    """A step that neither makes nor returns arrays, even in a tuple. It counts no references."""
    return extending.register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function)


def intrinsic(function: Callable[..., Any]) -> Any:
    """An operation for kernels, written in LLVM's own terms."""
    return extending.intrinsic(function)


def address(context: Any, builder: Any, kind: Any, array: Any, *index: Any) -> Any:
    """For intrinsics: the pointer to an entry of `array`, or to the first of a row."""
    whole = [*index, *[cgutils.intp_t(0)] * (kind.ndim - len(index))]
    return cgutils.get_item_pointer(context, builder, kind, context.make_array(kind)(context, builder, array), whole)


@intrinsic
def borrowed(_: Any, fields: Any) -> Any:
    """A kernel's tuple of arguments, whose arrays count no references. So no part of them may be returned.

    Each count is an atomic instruction, which waits for every pending write to memory.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[0])
        for place, kind in enumerate(fields):
            if isinstance(kind, numba.types.Array):
                array = context.make_array(kind)(context, builder, values[place])
                array.meminfo = cgutils.get_null_value(array.meminfo.type)
                values[place] = array._getvalue()
        return context.make_tuple(builder, fields, values)

    return fields(fields), emit


@intrinsic
def _prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        entry = address(context, builder, matrix, *arguments[: 1 + matrix.ndim])
        pointer, word = builder.bitcast(entry, cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
        builder.call(function, [pointer, word(0), word(3), word(1)])  # to read, into every cache, as data

    return numba.void(matrix, numba.intp, numba.intp), emit


@loop
def prefetch(array: Any, row: int, column: int = 0) -> None:
    """Start fetching an entry from memory, without waiting for it. One past the end does no harm."""
    _prefetch(array, row, column)
