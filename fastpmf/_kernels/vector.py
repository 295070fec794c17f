"""Eight doubles, or sixteen singles, as one value. LLVM lowers it to AVX-512, AVX2, SSE2 or NEON.

Inside kernels, vectors take `+`, `-`, `*` and `/`. `load` and `store` see a contiguous array as a
flat run of vectors of its own precision. An argument called `like` is an array that only lends
its precision.
"""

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

# The bytes of a vector, and the doubles that they hold.
BYTES, LANES = 64, 8

Vector = Any


class _VectorType(types.Type):  # type: ignore[misc]
    """Numba's name for a vector."""

    def __init__(self, number: Any, element: Any) -> None:
        self.number, self.lanes = number, 8 * BYTES // number.bitwidth
        self.llvm = ir.VectorType(element, self.lanes)
        super().__init__(f"fastpmf.{number}x{self.lanes}")


_VECTORS = {
    types.float64: _VectorType(types.float64, ir.DoubleType()),
    types.float32: _VectorType(types.float32, ir.FloatType()),
}
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


def _define_operator(function: Any, instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        return left if isinstance(left, _VectorType) and left == right else None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=("contract",))

    type_callable(function)(lambda context: typer)
    lower_builtin(function, _VectorType, _VectorType)(emit)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def primitive(define: Callable[..., Any]) -> Callable[..., Any]:
    """Make an operation that kernels call from a function that writes its instructions."""
    operation: Callable[..., Any] = intrinsic(define)
    return operation


def _address(context: Any, builder: Any, kind: Any, array: Any, first: Any, count: int) -> Any:
    """Point at `count` elements of an array, from `first` on."""
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        # A negative index must not pass for one from the end.
        last = builder.add(first, first.type(count - 1))
        last = builder.select(builder.icmp_signed("<", first, first.type(0)), array.nitems, last)
        cgutils.do_boundscheck(context, builder, last, array.nitems)
    pointer = builder.gep(array.data, [first])
    element = context.get_value_type(kind.dtype)
    return builder.bitcast(pointer, ir.VectorType(element, count).as_pointer())


def _vector_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    n_lanes = _VECTORS[signature.args[0].dtype].lanes
    first = builder.mul(args[1], args[1].type(n_lanes))
    return _address(context, builder, signature.args[0], args[0], first, n_lanes)


def _shuffle(builder: Any, value: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.VectorType(cgutils.int32_t, len(places))(places))


@primitive
def lanes(_: Any, like: Any) -> Any:
    """Count the numbers in a vector."""
    return types.int64(like), lambda *_: cgutils.intp_t(_VECTORS[like.dtype].lanes)


@primitive
def load(_: Any, array: Any, index: Any) -> Any:
    """Read vector `index` of `array`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_vector_address(context, builder, signature, args), align=4)

    return _VECTORS[array.dtype](array, types.int64), emit


@primitive
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write vector `index` of `array`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _vector_address(context, builder, signature, args), align=4)

    return types.void(array, types.int64, _VECTORS[array.dtype]), emit


@primitive
def add_to(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Add `value` to vector `index` of `array`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _vector_address(context, builder, signature, args)
        added = builder.fadd(builder.load(address, align=4), args[2], flags=("contract",))
        builder.store(added, address, align=4)

    return types.void(array, types.int64, _VECTORS[array.dtype]), emit


@primitive
def load_doubles(_: Any, like: Any, doubles: Any, first: Any) -> Any:
    """Fill a vector from the elements of `doubles` that begin at `first`."""
    kind = _VECTORS[like.dtype]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, doubles, args[1], args[2], kind.lanes)
        value = builder.load(address, align=8)
        return value if value.type == kind.llvm else builder.fptrunc(value, kind.llvm)

    return kind(like, doubles, types.int64), emit


@primitive
def store_doubles(_: Any, doubles: Any, first: Any, value: Any) -> Any:
    """Write a vector to the elements of `doubles` that begin at `first`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        wide = ir.VectorType(ir.DoubleType(), value.lanes)
        converted = args[2] if value.llvm == wide else builder.fpext(args[2], wide)
        address = _address(context, builder, doubles, args[0], args[1], value.lanes)
        builder.store(converted, address, align=8)

    return types.void(doubles, types.int64, value), emit


@primitive
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start bringing vector `index` of `array` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _vector_address(context, builder, signature, args)
        address = builder.bitcast(address, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 2, 1))])  # Read, to L2, data.

    return types.void(array, types.int64), emit


def _splat(builder: Any, kind: Any, value: Any) -> Any:
    first = builder.insert_element(kind.llvm(None), value, cgutils.int32_t(0))
    return _shuffle(builder, first, [0] * kind.lanes)


@primitive
def splat(_: Any, value: Any) -> Any:
    """Put one double in every lane."""
    kind = _VECTORS[types.float64]
    return kind(types.float64), lambda context, builder, _, args: _splat(builder, kind, args[0])


@primitive
def splat_like(_: Any, like: Any, value: Any) -> Any:
    """Put one number in every lane."""
    kind = _VECTORS[like.dtype]
    return kind(like, kind.number), lambda context, builder, _, args: _splat(builder, kind, args[1])


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _reduce(builder: Any, value: Any, join: Callable[[Any, Any], Any]) -> Any:
    """Join the two halves of a vector, again and again."""
    while (count := value.type.count) > 1:
        halves = list(range(count // 2)), list(range(count // 2, count))
        value = join(*(_shuffle(builder, value, half) for half in halves))
    return builder.extract_element(value, cgutils.int32_t(0))


@primitive
def total(_: Any, value: Any) -> Any:
    """Sum the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _reduce(builder, args[0], builder.fadd)

    return value.number(value), emit


@primitive
def largest(_: Any, value: Any) -> Any:
    """Return the largest lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _reduce(builder, args[0], lambda first, second: _larger(builder, first, second))

    return value.number(value), emit


@primitive
def maximum(_: Any, first: Any, second: Any) -> Any:
    """Take the larger in each lane, or `second` where either is NaN."""
    return first(first, second), lambda context, builder, _, args: _larger(builder, *args)


@primitive
def any_positive(_: Any, value: Any) -> Any:
    """Return whether any lane is above zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.fcmp_ordered(">", args[0], value.llvm(None))
        bits = builder.bitcast(mask, ir.IntType(value.lanes))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(value), emit


@primitive
def where_positive(_: Any, test: Any, value: Any, otherwise: Any) -> Any:
    """Take `value` in the lanes where `test` is above zero, and `otherwise` elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[0], test.llvm(None)), *args[1:])

    return test(test, value, otherwise), emit


@helper
def n_vectors(size: int) -> int:
    """Count the vectors that hold `size` doubles."""
    return (size + LANES - 1) // LANES


@helper
def aligned(buffer: NDArray[Any]) -> NDArray[Any]:
    """Give up one vector of `buffer`, so that each other has a cache line to itself."""
    skip = (-np.int64(buffer.ctypes.data) % BYTES) // buffer.itemsize
    return buffer[skip : len(buffer) - lanes(buffer) + skip]


@helper
def scratch(size: int) -> NDArray[np.float64]:
    """Allocate `size` zeroed, aligned vectors of doubles."""
    vectors = aligned(np.empty((size + 1) * LANES))
    for index in range(size):
        store(vectors, index, splat(0.0))
    return vectors
