"""The E-step's table: from the parameters into it, and from its sums back into counts.

A table row holds one vector per *slab*. The lanes are either some classes of one start, or, where
that would leave more of them idle, one class of several starts: the starts are then *side by side*.
The hot loops take slabs in pairs, which halves the cost of finding each cell, so a pair's vectors
alternate in memory.

A variable that nearly always has the same level is *folded*: its row of `common` gives that
level's stacked row, and the span of all its rows. The common level's probability moves into the
class weights, and the variable's other rows become ratios to it. Its own row then serves the gaps.
"""

import numpy as np

from fastpmf._kernels.jit import (
    Cells1,
    Cells2,
    Floats3,
    InLogs,
    OutFloats3,
    OutReals1,
    helper,
)
from fastpmf._kernels.logarithms import log
from fastpmf._kernels.vector import (
    Vector,
    add_to,
    lanes,
    load,
    load_doubles,
    maximum,
    splat_like,
    store,
    store_doubles,
)

# The least logarithm of a common level, since a ratio to zero is no number. It is below that of
# any probability that the M-step gives.
_LEAST_LOG = -80.0
# Share of a class's count. Less is lost in rounding, when a common level gets what others leave.
_RESOLUTION = 1e-15


@helper
def combine(in_logs: InLogs, first: Vector, second: Vector) -> Vector:
    """Multiply two probabilities."""
    if in_logs is None:
        return first * second
    return first + second


@helper
def locate(slab: int, n_slabs: int, height: int) -> tuple[int, int]:
    """Return `base` and `step`: a slab's table row `r` is vector `base + step * r`."""
    first = slab - slab % 2
    return first * height + slab % 2, 2 if first + 1 < n_slabs else 1


@helper
def _source(
    shape: tuple[int, int, int], start: int, slab: int, side_by_side: int, width: int
) -> tuple[int, int, int]:
    """Find a slab's first row in the flat parameters, its lanes' stride, and the lanes in use."""
    n_starts, n_rows, rank = shape
    if side_by_side:
        return start * n_rows * rank + slab, n_rows * rank, min(width, n_starts - start)
    return start * n_rows * rank + slab * width, 1, min(width, rank - slab * width)


@helper
def build_table(
    in_logs: InLogs,
    params: Floats3,
    start: int,
    side_by_side: int,
    left: Cells1,
    right: Cells1,
    common: Cells2,
    table: OutReals1,
) -> None:
    """Fill `table` with the parameters, the row of ones and the fused products."""
    flat, (_, ones, rank), width = params.ravel(), params.shape, lanes(table)
    n_slabs = len(table) // (len(left) * width)
    for slab in range(n_slabs):
        base, step = locate(slab, n_slabs, len(left))
        first, stride, n_used = _source(params.shape, start, slab, side_by_side, width)
        for row in range(ones):
            at, source = base + step * row, first + row * rank
            if stride == 1 and n_used == width:
                store(table, at, load_doubles(table, flat, source))
            else:
                # Idle lanes repeat the last, so that they hold nothing extreme.
                for lane in range(width):
                    place = source + stride * min(lane, n_used - 1)
                    table[np.uint64(at * width + lane)] = flat[np.uint64(place)]
        weights = base + step * (ones - 1)
        for lane in range(width if side_by_side else n_used, width):
            table[np.uint64(weights * width + lane)] = 0
        store(table, base + step * ones, splat_like(table, 1.0))

        if in_logs is not None:
            for row in range(ones + 1):
                store(table, base + step * row, log(load(table, base + step * row)))
            for n in range(len(common)):
                at = base + step * common[n, 0]
                usual = maximum(load(table, at), splat_like(table, _LEAST_LOG))
                store(table, at, splat_like(table, 0.0))
                add_to(table, weights, usual)
                for row in range(common[n, 1], common[n, 2]):
                    store(table, base + step * row, load(table, base + step * row) - usual)

        for row in range(ones + 1, len(left)):
            parts = load(table, base + step * left[row]), load(table, base + step * right[row])
            store(table, base + step * row, combine(in_logs, parts[0], parts[1]))


@helper
def unfold(
    in_logs: InLogs,
    sums: OutReals1,
    left: Cells1,
    right: Cells1,
    common: Cells2,
    start: int,
    side_by_side: int,
    counts: OutFloats3,
) -> None:
    """Hand each fused row's sum to the two rows it was made from, and write the counts."""
    flat, (_, ones, rank), width = counts.ravel(), counts.shape, lanes(sums)
    n_slabs = len(sums) // (len(left) * width)
    for slab in range(n_slabs):
        base, step = locate(slab, n_slabs, len(left))
        for row in range(len(left) - 1, ones, -1):
            mass = load(sums, base + step * row)
            add_to(sums, base + step * left[row], mass)
            add_to(sums, base + step * right[row], mass)

        if in_logs is not None:
            whole = load(sums, base + step * (ones - 1))
            for n in range(len(common)):
                rest = whole
                for row in range(common[n, 1], common[n, 2]):
                    rest = rest - load(sums, base + step * row)
                least = whole * splat_like(sums, _RESOLUTION)
                store(sums, base + step * common[n, 0], maximum(rest, least))

        first, stride, n_used = _source(counts.shape, start, slab, side_by_side, width)
        for row in range(ones):
            at, target = base + step * row, first + row * rank
            if stride == 1 and n_used == width:
                store_doubles(flat, target, load(sums, at))
            else:
                for lane in range(n_used):
                    flat[np.uint64(target + stride * lane)] = sums[np.uint64(at * width + lane)]
