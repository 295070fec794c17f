"""The logarithm and the exponential of a vector, each accurate to about its precision."""

import math
from typing import Any

import numpy as np
from llvmlite import ir

from fastpmf._kernels.vector import primitive

_LOG_2 = math.log(2)
# By the bits of a number: the terms of the two series.
_LOG_TERMS, _EXP_TERMS = {64: 10, 32: 4}, {64: 13, 32: 6}
# Below these, `exp` gives zero. A double's is just clear of the subnormals, which are slow. A
# single's is where a class no longer shows beside the best, so that the E-step can skip it.
_NEGLIGIBLE = {64: -600.0, 32: -14.0}


class _Writer:
    """Writes instructions on vectors of one kind, and on their bits."""

    def __init__(self, builder: Any, kind: Any) -> None:
        self.builder, self.floats, self.bits = builder, kind.llvm, kind.number.bitwidth
        self.integers = ir.VectorType(ir.IntType(self.bits), kind.lanes)
        self.limits = np.finfo(f"float{self.bits}")

    def number(self, value: float) -> Any:
        return self.floats([float(value)] * self.floats.count)

    def integer(self, value: int) -> Any:
        return self.integers([int(value)] * self.integers.count)

    def multiply_add(self, first: Any, second: Any, term: Any) -> Any:
        product = self.builder.fmul(first, second, flags=("contract",))
        return self.builder.fadd(product, term, flags=("contract",))

    def polynomial(self, value: Any, coefficients: list[float]) -> Any:
        result = self.number(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            result = self.multiply_add(result, value, self.number(coefficient))
        return result


@primitive
def log(_: Any, value: Any) -> Any:
    """Take natural logarithms. Zero and the subnormals get minus infinity."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        write = _Writer(builder, value)
        # Split the value as m * 2**e, with m near 1.
        root_half = np.array(math.sqrt(0.5), write.limits.dtype).view(f"int{write.bits}")
        bits, shift = builder.bitcast(args[0], write.integers), write.integer(write.limits.nmant)
        power = builder.ashr(builder.sub(bits, write.integer(root_half.item())), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(power, shift)), write.floats)
        if write.bits > 32:  # Before AVX-512, only 32-bit integers convert quickly.
            power = builder.trunc(power, ir.VectorType(ir.IntType(32), value.lanes))
        exponent = builder.select(
            builder.fcmp_ordered("<", args[0], write.number(float(write.limits.smallest_normal))),
            write.number(-math.inf),
            builder.sitofp(power, write.floats),
        )
        # log(m) is the series of 2 atanh((m - 1) / (m + 1)).
        one = write.number(1)
        ratio = builder.fdiv(builder.fsub(mantissa, one), builder.fadd(mantissa, one))
        coefficients = [2 / (2 * term + 1) for term in range(_LOG_TERMS[write.bits])]
        series = builder.fmul(ratio, write.polynomial(builder.fmul(ratio, ratio), coefficients))
        return write.multiply_add(exponent, write.number(_LOG_2), series)

    return value(value), emit


@primitive
def exp(_: Any, value: Any) -> Any:
    """Take exponentials of values that are not above zero. NaN gets zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        write = _Writer(builder, value)
        matters = builder.fcmp_ordered(">", args[0], write.number(_NEGLIGIBLE[write.bits]))
        safe = builder.select(matters, args[0], write.number(0))
        # Split it as k * log(2) + r. Adding `rounder` leaves the integer k in the lowest bits.
        rounder = write.number(1.5 * 2.0**write.limits.nmant)
        rounded = write.multiply_add(safe, write.number(1 / _LOG_2), rounder)
        rest = write.multiply_add(builder.fsub(rounded, rounder), write.number(-_LOG_2), safe)
        series = write.polynomial(
            rest, [1 / math.factorial(n) for n in range(_EXP_TERMS[write.bits])]
        )
        power = builder.shl(
            builder.bitcast(rounded, write.integers), write.integer(write.limits.nmant)
        )
        scaled = builder.add(builder.bitcast(series, write.integers), power)
        return builder.select(matters, builder.bitcast(scaled, write.floats), write.number(0))

    return value(value), emit
