"""Row-wise queries: each row's probability and posterior."""

import numpy as np

from fastpmf._kernels.jit import Cells1, Floats2, OutFloats1, OutFloats2, kernel
from fastpmf._kernels.joint import BLOCK, build_table, locate, multiply_rows
from fastpmf._kernels.vector import LANES, load, log, n_vectors, scratch, splat, store, total


@kernel
def score_rows(
    bounds: Cells1,
    cells: Cells1,
    left: Cells1,
    right: Cells1,
    params: Floats2,
    log_probs: OutFloats1,
    posteriors: OutFloats2,
) -> None:
    """Write each row's log-probability and, unless `posteriors` has no rows, its posterior.

    An impossible row gets minus infinity and a posterior of zeros.
    """
    height, weights_row, rank = len(left), params.shape[0] - 1, params.shape[1]
    table, joint = scratch(n_vectors(rank) * height), scratch(n_vectors(rank) * BLOCK)
    norms, shifts = scratch(n_vectors(BLOCK)), scratch(n_vectors(BLOCK))
    build_table(params, left, right, table)
    # The weights sum to 1 only to rounding; dividing by this gives an empty row exactly 0.
    mass = splat(0.0)
    for slab in range(n_vectors(rank)):
        base, step = locate(slab, n_vectors(rank), height)
        mass = mass + load(table, base + step * weights_row)
    certain = splat(total(mass))
    for first in range(0, len(log_probs), BLOCK):
        block = bounds[first : first + BLOCK + 1]
        size = len(block) - 1
        multiply_rows(block, cells, table, height, weights_row, joint, norms, shifts)
        for i in range(n_vectors(size)):
            store(shifts, i, load(shifts, i) + log(load(norms, i) / certain))
        for row in range(size):
            log_probs[first + row] = shifts[row]
        for row in range(size if len(posteriors) else 0):
            scale = 1 / norms[row]
            for f in range(rank):
                at = (f // LANES * BLOCK + row) * LANES + f % LANES
                posteriors[np.uint64(first + row), f] = joint[np.uint64(at)] * scale
