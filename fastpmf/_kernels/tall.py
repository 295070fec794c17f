"""The two hot loops of the E-step, for sparse rows whose table is too tall for the cache.

Row by row, every cell would wait for a random place in the table. So a large block's cells
are sorted by level: the table is then read and summed in order, and the random places are
the block's rows, whose number does not grow with the variables.
"""

import numpy as np

from fastpmf._kernels.jit import (
    Cells1,
    Cells2,
    Codes1,
    InLogs,
    Int,
    OutCells1,
    OutCodes1,
    OutReals1,
    helper,
    kernel,
)
from fastpmf._kernels.slabs import combine, locate
from fastpmf._kernels.vector import add_to, lanes, load, prefetch, splat_like, store

# Rows per block: as many as keep a pair of slabs in the L3 cache, and no power of two.
BLOCK = 32752
_AHEAD = 24


@kernel
def sort_cells(
    bounds: Cells1, cells: Cells1, height: Int, levels: OutCells1, owners: OutCodes1
) -> None:
    """Write each block's cells in rising order, and the row within the block that owns each."""
    places = np.empty(height + 1, np.uint32)
    for first in range(0, len(bounds) - 1, BLOCK):
        block = bounds[first : first + BLOCK + 1]
        for level in range(len(places)):
            places[level] = 0
        places[0] = block[0]
        for k in range(block[0], block[-1]):
            places[cells[k] + 1] += 1
        for level in range(height):
            places[level + 1] += places[level]
        for row in range(len(block) - 1):
            for k in range(block[row], block[row + 1]):
                at = places[cells[k]]
                levels[at], owners[at], places[cells[k]] = cells[k], row, at + 1


@helper
def multiply_levels(
    in_logs: InLogs,
    bounds: Cells2,
    levels: Cells1,
    owners: Codes1,
    first: int,
    n_rows: int,
    table: OutReals1,
    height: int,
    weights_row: int,
    joint: OutReals1,
    stride: int,
) -> None:
    """Do as `joint.multiply_rows` does."""
    n_slabs = len(table) // (height * lanes(table))
    for slab in range(n_slabs):
        base, step = locate(slab, n_slabs, height)
        for row in range(n_rows):
            store(joint, slab * stride + row, load(table, base + step * weights_row))
    for slab in range(0, n_slabs, 2):
        base, step = locate(slab, n_slabs, height)
        for k in range(bounds[0, first], bounds[0, first + n_rows]):
            _look_ahead(joint, slab * stride, (step - 1) * stride, owners, k)
            at, row = base + step * levels[k], slab * stride + owners[k]
            store(joint, row, combine(in_logs, load(joint, row), load(table, at)))
            if step == 2:
                high = combine(in_logs, load(joint, row + stride), load(table, at + 1))
                store(joint, row + stride, high)


@helper
def add_by_level(
    bounds: Cells2,
    levels: Cells1,
    owners: Codes1,
    first: int,
    n_rows: int,
    joint: OutReals1,
    stride: int,
    scales: OutReals1,
    height: int,
    weights_row: int,
    sums: OutReals1,
) -> None:
    """Do as `joint.add_posteriors` does, for one start."""
    n_slabs = len(sums) // (height * lanes(sums))
    for slab in range(n_slabs):
        base, step = locate(slab, n_slabs, height)
        for row in range(n_rows):
            posterior = load(joint, slab * stride + row) * splat_like(joint, scales[row])
            store(joint, slab * stride + row, posterior)
            add_to(sums, base + step * weights_row, posterior)
    for slab in range(0, n_slabs, 2):
        base, step = locate(slab, n_slabs, height)
        for k in range(bounds[0, first], bounds[0, first + n_rows]):
            _look_ahead(joint, slab * stride, (step - 1) * stride, owners, k)
            at, row = base + step * levels[k], slab * stride + owners[k]
            add_to(sums, at, load(joint, row))
            if step == 2:
                add_to(sums, at + 1, load(joint, row + stride))


@helper
def _look_ahead(joint: OutReals1, base: int, second: int, owners: Codes1, k: int) -> None:
    ahead: int = min(int(k) + _AHEAD, len(owners) - 1)
    at = base + owners[np.uint64(ahead)]
    prefetch(joint, at)
    prefetch(joint, at + second)
