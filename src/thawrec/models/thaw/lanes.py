"""Sixteen floats as one value for kernels, with +, -, * and /. numba leaves loops that short unvectorised."""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, overload, register_model

from thawrec.jit import address, intrinsic

LANES = 16
_VECTOR, _PLACES = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Sixteen entries of a float32 matrix, or eight of an int8 matrix twice over."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entry = address(context, builder, matrix, *arguments)
        if matrix.dtype == numba.float32:
            return builder.load(entry, typ=_VECTOR, align=1)
        half = builder.load(entry, typ=ir.VectorType(ir.IntType(8), LANES // 2), align=1)
        return builder.sitofp(builder.shuffle_vector(half, half, _PLACES([*range(LANES // 2)] * 2)), _VECTOR)

    return _lanes(matrix, numba.intp, numba.intp), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        entry = address(context, builder, matrix, *arguments[:3])
        builder.store(arguments[3], builder.bitcast(entry, _VECTOR.as_pointer()), align=4)

    return numba.void(matrix, numba.intp, numba.intp, _lanes), emit


def _spread(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _lanes:
        return value
    first = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, numba.float32), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _PLACES(None))


def _binary(operation: Callable[[Any, Any, Any], Any]) -> Any:
    """Lane by lane; a plain number stands for sixteen of itself."""

    def typed(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return operation(
                builder, *(_spread(context, builder, *one) for one in zip(signature.args, arguments, strict=True))
            )

        return _lanes(left, right), emit

    return intrinsic(typed)


def _unary(name: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), arguments)

    return intrinsic(lambda _, value: (_lanes(_lanes), emit))


@intrinsic
def total(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(function, [ir.FloatType()(0), *arguments], fastmath=("reassoc",))

    return numba.float32(_lanes), emit


def _teach(symbol: Any, operation: Callable[[Any, Any, Any], Any]) -> None:
    lowered = _binary(operation)

    def apply(left: Any, right: Any) -> Any:
        return lowered(left, right)

    @overload(symbol)
    def _(left: Any, right: Any) -> Any:
        return apply if _lanes in (left, right) else None


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _teach(getattr(operator, _name), getattr(ir.IRBuilder, _instruction))

magnitude, root = _unary("fabs"), _unary("sqrt")
larger = _binary(lambda builder, left, right: builder.select(builder.fcmp_ordered(">", left, right), left, right))
if_positive = _binary(
    lambda builder, test, value: builder.select(builder.fcmp_ordered(">", test, _VECTOR(None)), value, _VECTOR(None))
)
halves = _binary(lambda builder, first, second: builder.shuffle_vector(first, second, _PLACES([*range(8, 24)])))
