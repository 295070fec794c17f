"""Each row's joint probability with each class: the half that EM and the queries share.

Tables are stored in *slabs* of eight classes, so that the slab in use stays in cache.
The hot loops take slabs in pairs, which halves the cost of finding each cell, so a pair's
vectors alternate in memory.
"""

import math

import numpy as np

from fastpmf._kernels.jit import Cells1, Floats1, Floats2, OutFloats1, helper
from fastpmf._kernels.vector import (
    LANES,
    LOG_2,
    load,
    n_vectors,
    prefetch,
    splat,
    split,
    store,
    total,
)

# Rows per block. It is no power of two, so that the slabs of `joint` share no cache sets.
BLOCK = 504

# A taller table does not fit the L2 cache.
CACHED_ROWS = 8192
_AHEAD = 48
# Above this, a class that underflowed holds under 1e-50 of the row.
_SAFE = 1e-250
# Rows with more cells than this are likely to underflow, so they skip the plain product.
LONG = np.uint32(256)


@helper
def locate(slab: int, n_slabs: int, height: int) -> tuple[int, int]:
    """Return `base` and `step`: a slab's table row `r` is vector `base + step * r`."""
    first = slab - slab % 2
    return first * height + slab % 2, 2 if first + 1 < n_slabs else 1


@helper
def slab_stride(joint: Floats1, n_slabs: int) -> int:
    """Count the rows that `joint` has room for, which is how far apart its slabs lie."""
    return len(joint) // (n_slabs * LANES)


@helper
def look_ahead(table: Floats1, base: int, step: int, cells: Cells1, begin: int, end: int) -> None:
    """Prefetch for the cells that come some way after `begin` to `end`."""
    for k in range(begin + _AHEAD, min(end + _AHEAD, len(cells))):
        prefetch(table, base + step * cells[np.uint64(k)])
        prefetch(table, base + step * cells[np.uint64(k)] + step - 1)


@helper
def build_table(params: Floats2, left: Cells1, right: Cells1, table: OutFloats1) -> None:
    """Fill `table` with the parameters, the row of ones and the fused products."""
    ones, rank = params.shape
    for slab in range(n_vectors(rank)):
        base, step = locate(slab, n_vectors(rank), len(left))
        classes = range(min(LANES, rank - slab * LANES))
        for row in range(ones):
            at = (base + step * row) * LANES
            for lane in classes:
                table[np.uint64(at + lane)] = params[row, np.uint64(slab * LANES + lane)]
        store(table, base + step * ones, splat(1.0))
        for row in range(ones + 1, len(left)):
            product = load(table, base + step * left[row]) * load(table, base + step * right[row])
            store(table, base + step * row, product)


@helper
def multiply_rows(
    bounds: Cells1,
    cells: Cells1,
    table: Floats1,
    height: int,
    weights_row: int,
    joint: OutFloats1,
    norms: OutFloats1,
    shifts: OutFloats1,
) -> None:
    """Compute a block of rows, of which row `r` has cells `bounds[r]` to `bounds[r + 1]`.

    Row `r` has probability `norms[r] * exp(shifts[r])`, and its posterior in a slab is
    vector `slab * BLOCK + r` of `joint`, divided by `norms[r]`.
    """
    n_slabs = len(table) // (height * LANES)
    for slab in range(0, n_slabs, 2):
        base, step = locate(slab, n_slabs, height)
        paired = step == 2
        for row in range(len(bounds) - 1):
            begin, end = bounds[row], bounds[row + 1]
            if height > CACHED_ROWS:
                look_ahead(table, base, step, cells, begin, end)
            low = high = splat(0.0)
            if end - begin <= LONG:
                low = load(table, base + step * weights_row)
                if paired:
                    high = load(table, base + step * weights_row + 1)
                for k in range(begin, end):
                    at = base + step * cells[k]
                    low = low * load(table, at)
                    if paired:
                        high = high * load(table, at + 1)
            store(joint, slab * BLOCK + row, low)
            if paired:
                store(joint, (slab + 1) * BLOCK + row, high)
    sum_classes(bounds, cells, table, height, weights_row, joint, norms, shifts)


@helper
def sum_classes(
    bounds: Cells1,
    cells: Cells1,
    table: Floats1,
    height: int,
    weights_row: int,
    joint: OutFloats1,
    norms: OutFloats1,
    shifts: OutFloats1,
) -> None:
    """Fill `norms` and `shifts` from the products in `joint`, and redo those that underflowed."""
    n_slabs = len(table) // (height * LANES)
    stride = slab_stride(joint, n_slabs)
    for row in range(len(bounds) - 1):
        mass = load(joint, row)
        for slab in range(1, n_slabs):
            mass = mass + load(joint, slab * stride + row)
        norms[row], shifts[row] = total(mass), 0.0
    for row in range(len(bounds) - 1):
        if norms[row] < _SAFE:
            row_cells = cells[bounds[row] : bounds[row + 1]]
            norms[row], shifts[row] = _rescaled_row(
                row_cells, table, height, weights_row, joint, row
            )


@helper
def _rescaled_row(
    cells: Cells1, table: Floats1, height: int, weights_row: int, joint: OutFloats1, row: int
) -> tuple[float, float]:
    """Multiply with one exponent per class, so that a class far behind can still catch up."""
    n_slabs = len(table) // (height * LANES)
    exponents = np.empty(n_slabs * LANES)
    stride = slab_stride(joint, n_slabs)
    for slab in range(n_slabs):
        base, step = locate(slab, n_slabs, height)
        product, exponent = split(load(table, base + step * weights_row))
        for k in range(len(cells)):
            product, power = split(product * load(table, base + step * cells[k]))
            exponent = exponent + power
        store(joint, slab * stride + row, product)
        store(exponents, slab, exponent)
    top = -math.inf
    for f in range(len(exponents)):
        top = max(top, exponents[f])
    norm = 0.0
    for f in range(len(exponents)):
        at = (f // LANES * stride + row) * LANES + f % LANES
        behind = exponents[f] - top
        joint[at] *= math.exp(behind * LOG_2) if behind > -900 else 0.0
        norm += joint[at]
    # An impossible row keeps a norm of 1, so that dividing by it is safe.
    return (norm if norm else 1.0), top * LOG_2
