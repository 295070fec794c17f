"""The EM pass for sparse rows whose table is too tall for the cache.

Row by row, every cell would wait for a random place in the table. So a large block's cells
are sorted by level: the table is then read and summed in order, and the random places are
the block's rows, whose number does not grow with the variables.
"""

import numpy as np

from fastpmf._kernels.e_step import unfold, weigh_rows
from fastpmf._kernels.jit import (
    Cells1,
    Codes1,
    Floats1,
    Floats3,
    Int,
    OutCells1,
    OutCodes1,
    OutFloats1,
    OutFloats2,
    OutFloats3,
    helper,
    kernel,
)
from fastpmf._kernels.joint import LONG, build_table, locate, slab_stride, sum_classes
from fastpmf._kernels.vector import (
    LANES,
    add_to,
    aligned,
    load,
    n_vectors,
    prefetch,
    scratch,
    splat,
    store,
    total,
)

# Rows per block: as many as keep a pair of slabs in the L3 cache, and no power of two.
BLOCK = 32760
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


@kernel
def em_pass(
    bounds: Cells1,
    cells: Cells1,
    left: Cells1,
    right: Cells1,
    row_weights: Floats1,
    levels: Cells1,
    owners: Codes1,
    params: Floats3,
    space: OutFloats2,
    joint_space: OutFloats1,
    counts: OutFloats3,
    log_likelihoods: OutFloats1,
) -> None:
    """Do as `e_step.em_pass` does. `joint_space` holds a block's rows and one more vector."""
    height, weights_row, n_slabs = len(left), params.shape[1] - 1, n_vectors(params.shape[2])
    table, sums, joint = aligned(space[0]), aligned(space[1]), aligned(joint_space)
    stride = slab_stride(joint, n_slabs)
    norms, shifts = scratch(n_vectors(stride)), scratch(n_vectors(stride))
    scales = scratch(n_vectors(stride))
    for start in range(len(params)):
        build_table(params[start], left, right, table)
        log_likelihood = splat(0.0)
        for first in range(0, len(bounds) - 1, BLOCK):
            block, weights = bounds[first : first + BLOCK + 1], row_weights[first : first + BLOCK]
            listed = levels[block[0] : block[-1]], owners[block[0] : block[-1]]
            _multiply(block, *listed, table, height, weights_row, joint, stride)
            sum_classes(block, cells, table, height, weights_row, joint, norms, shifts)
            log_likelihood = weigh_rows(
                weights, len(block) - 1, norms, shifts, scales, log_likelihood
            )
            _add_posteriors(
                scales[: len(block) - 1], *listed, sums, height, weights_row, joint, stride
            )
        unfold(sums, left, right, counts[start])
        log_likelihoods[start] = total(log_likelihood)


@helper
def _multiply(
    bounds: Cells1,
    levels: Cells1,
    owners: Codes1,
    table: Floats1,
    height: int,
    weights_row: int,
    joint: OutFloats1,
    stride: int,
) -> None:
    n_slabs = len(table) // (height * LANES)
    for slab in range(n_slabs):
        base, step = locate(slab, n_slabs, height)
        for row in range(len(bounds) - 1):
            short = bounds[row + 1] - bounds[row] <= LONG
            weights = load(table, base + step * weights_row) if short else splat(0.0)
            store(joint, slab * stride + row, weights)
    for slab in range(0, n_slabs, 2):
        base, step = locate(slab, n_slabs, height)
        for k in range(len(levels)):
            _look_ahead(joint, slab * stride, (step - 1) * stride, owners, k)
            at, row = base + step * levels[k], slab * stride + owners[k]
            store(joint, row, load(joint, row) * load(table, at))
            if step == 2:
                store(joint, row + stride, load(joint, row + stride) * load(table, at + 1))


@helper
def _add_posteriors(
    scales: Floats1,
    levels: Cells1,
    owners: Codes1,
    sums: OutFloats1,
    height: int,
    weights_row: int,
    joint: OutFloats1,
    stride: int,
) -> None:
    n_slabs = len(sums) // (height * LANES)
    for slab in range(n_slabs):
        base, step = locate(slab, n_slabs, height)
        for row in range(len(scales)):
            posterior = load(joint, slab * stride + row) * splat(scales[row])
            store(joint, slab * stride + row, posterior)
            add_to(sums, base + step * weights_row, posterior)
    for slab in range(0, n_slabs, 2):
        base, step = locate(slab, n_slabs, height)
        for k in range(len(levels)):
            _look_ahead(joint, slab * stride, (step - 1) * stride, owners, k)
            at, row = base + step * levels[k], slab * stride + owners[k]
            add_to(sums, at, load(joint, row))
            if step == 2:
                add_to(sums, at + 1, load(joint, row + stride))


@helper
def _look_ahead(joint: Floats1, base: int, second: int, owners: Codes1, k: int) -> None:
    at = base + owners[np.uint64(min(k + _AHEAD, len(owners) - 1))]
    prefetch(joint, at)
    prefetch(joint, at + second)
