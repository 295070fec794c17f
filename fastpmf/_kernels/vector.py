"""Eight doubles as one value, which LLVM lowers to AVX-512, AVX2, SSE2 or NEON.

Inside kernels, vectors take `+`, `-`, `*` and `/`. `load` and `store` see a contiguous
array as a flat run of vectors, so index `i` means elements `8 * i` to `8 * i + 7`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from fastpmf._kernels.jit import helper

LANES = 8
LOG_2 = math.log(2)

Vector = Any

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_LONGS = ir.VectorType(ir.IntType(64), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_SMALLEST_NORMAL = float(np.finfo(np.float64).smallest_normal)


class _VectorType(types.Type):  # type: ignore[misc]
    """Numba's name for a vector."""


_vector = _VectorType("fastpmf.float64x8")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _define_operator(function: Any, instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        return _vector if left == right == _vector else None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=("contract",))

    type_callable(function)(lambda context: typer)
    lower_builtin(function, _VectorType, _VectorType)(emit)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _primitive(define: Callable[..., Any]) -> Callable[..., Any]:
    primitive: Callable[..., Any] = intrinsic(define)
    return primitive


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    if context.enable_boundscheck:
        n_vectors = builder.sdiv(array.nitems, array.nitems.type(LANES))
        cgutils.do_boundscheck(context, builder, args[1], n_vectors)
    first = builder.gep(array.data, [builder.mul(args[1], args[1].type(LANES))])
    return builder.bitcast(first, _DOUBLES.as_pointer())


@_primitive
def load(_: Any, array: Any, index: Any) -> Any:
    """Read vector `index` of `array`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _vector(array, types.int64), emit


@_primitive
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write vector `index` of `array`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return types.void(array, types.int64, _vector), emit


@_primitive
def add_to(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Add `value` to vector `index` of `array`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        added = builder.fadd(builder.load(address, align=8), args[2], flags=("contract",))
        builder.store(added, address, align=8)

    return types.void(array, types.int64, _vector), emit


@_primitive
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start bringing vector `index` of `array` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 2, 1))])  # Read, to L2, data.

    return types.void(array, types.int64), emit


@_primitive
def splat(_: Any, value: Any) -> Any:
    """Put one number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_DOUBLES(None), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INTS(None))

    return _vector(types.float64), emit


@_primitive
def total(_: Any, value: Any) -> Any:
    """Sum the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), _DOUBLES])
        name = f"llvm.vector.reduce.fadd.v{LANES}f64"
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(reduce, [ir.DoubleType()(-0.0), args[0]], fastmath=("reassoc",))

    return types.float64(_vector), emit


@_primitive
def where_positive(_: Any, test: Any, value: Any, otherwise: Any) -> Any:
    """Take `value` in the lanes where `test` is above zero, and `otherwise` elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[0], _DOUBLES(None)), *args[1:])

    return _vector(_vector, _vector, _vector), emit


@_primitive
def split(_: Any, value: Any) -> Any:
    """Return `m` near 1 and `e` with `value = m * 2**e`. Zero and subnormals get `e = -inf`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits, shift = builder.bitcast(args[0], _LONGS), _LONGS([52] * LANES)
        power = builder.ashr(builder.sub(bits, _LONGS([_ROOT_HALF_BITS] * LANES)), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(power, shift)), _DOUBLES)
        exponent = builder.select(
            builder.fcmp_ordered("<", args[0], _DOUBLES([_SMALLEST_NORMAL] * LANES)),
            _DOUBLES([-math.inf] * LANES),
            builder.sitofp(builder.trunc(power, _INTS), _DOUBLES),
        )
        return context.make_tuple(builder, signature.return_type, [mantissa, exponent])

    return types.UniTuple(_vector, 2)(_vector), emit


@helper
def log(value: Vector) -> Vector:
    """Take natural logarithms, by the series of 2 atanh((m - 1) / (m + 1))."""
    mantissa, exponent = split(value)
    ratio = (mantissa - splat(1.0)) / (mantissa + splat(1.0))
    series = splat(0.0)
    for term in range(10):
        series = series * (ratio * ratio) + splat(2.0 / (19 - 2 * term))
    return exponent * splat(LOG_2) + ratio * series


@helper
def n_vectors(size: int) -> int:
    """Count the vectors that hold `size` numbers."""
    return (size + LANES - 1) // LANES


@helper
def aligned(buffer: NDArray[np.float64]) -> NDArray[np.float64]:
    """Zero `buffer`, and give up one vector of it so that each other has its own cache line."""
    for index in range(len(buffer) // LANES):
        store(buffer, index, splat(0.0))
    skip = (LANES - np.int64(buffer.ctypes.data) // 8) % LANES
    return buffer[skip : len(buffer) - LANES + skip]


@helper
def scratch(size: int) -> NDArray[np.float64]:
    """Allocate `size` zeroed, aligned vectors."""
    return aligned(np.empty((size + 1) * LANES))
