"""The EM pass over a chunk of rows, and the prior's part in the step."""

import math

import numpy as np

from fastpmf._kernels.jit import (
    Cells1,
    Floats1,
    Floats3,
    Ints1,
    OutFloats1,
    OutFloats2,
    OutFloats3,
    helper,
    kernel,
)
from fastpmf._kernels.joint import (
    BLOCK,
    CACHED_ROWS,
    build_table,
    locate,
    look_ahead,
    multiply_rows,
)
from fastpmf._kernels.vector import (
    LANES,
    Vector,
    add_to,
    aligned,
    load,
    log,
    n_vectors,
    scratch,
    splat,
    store,
    total,
    where_positive,
)


@kernel
def em_pass(
    bounds: Cells1,
    cells: Cells1,
    left: Cells1,
    right: Cells1,
    row_weights: Floats1,
    params: Floats3,
    space: OutFloats2,
    counts: OutFloats3,
    log_likelihoods: OutFloats1,
) -> None:
    """Write each start's expected counts, shaped like its parameters, and log-likelihood.

    Empty `row_weights` give every row a weight of 1. Each row of `space` has room for the
    table and one more vector.
    """
    height, weights_row, n_slabs = len(left), params.shape[1] - 1, n_vectors(params.shape[2])
    table, sums = aligned(space[0]), aligned(space[1])
    joint = scratch(n_slabs * BLOCK)
    norms, shifts = scratch(n_vectors(BLOCK)), scratch(n_vectors(BLOCK))
    scales = scratch(n_vectors(BLOCK))
    for start in range(len(params)):
        build_table(params[start], left, right, table)
        log_likelihood = splat(0.0)
        for first in range(0, len(bounds) - 1, BLOCK):
            block = bounds[first : first + BLOCK + 1]
            multiply_rows(block, cells, table, height, weights_row, joint, norms, shifts)
            weights = row_weights[first : first + BLOCK]
            log_likelihood = weigh_rows(
                weights, len(block) - 1, norms, shifts, scales, log_likelihood
            )
            _add_posteriors(block, cells, joint, scales, height, weights_row, sums)
        unfold(sums, left, right, counts[start])
        log_likelihoods[start] = total(log_likelihood)


@helper
def weigh_rows(
    row_weights: Floats1,
    n_rows: int,
    norms: Floats1,
    shifts: Floats1,
    scales: OutFloats1,
    log_likelihood: Vector,
) -> Vector:
    """Set `scales` to each row's weight over its norm, and add the rows to `log_likelihood`."""
    store(scales, n_vectors(n_rows) - 1, splat(0.0))
    for row in range(n_rows):
        scales[row] = row_weights[row] if len(row_weights) else 1.0
    for i in range(n_vectors(n_rows)):
        weight, norm = load(scales, i), load(norms, i)
        term = weight * (log(norm) + load(shifts, i))
        log_likelihood = log_likelihood + where_positive(weight, term, splat(0.0))
        store(scales, i, weight / norm)
    return log_likelihood


@helper
def _add_posteriors(
    bounds: Cells1,
    cells: Cells1,
    joint: Floats1,
    scales: Floats1,
    height: int,
    weights_row: int,
    sums: OutFloats1,
) -> None:
    n_slabs = len(sums) // (height * LANES)
    for slab in range(0, n_slabs, 2):
        base, step = locate(slab, n_slabs, height)
        paired = step == 2
        low_mass = high_mass = splat(0.0)
        for row in range(len(bounds) - 1):
            if height > CACHED_ROWS:
                look_ahead(sums, base, step, cells, bounds[row], bounds[row + 1])
            low = high = load(joint, slab * BLOCK + row) * splat(scales[row])
            if paired:
                high = load(joint, (slab + 1) * BLOCK + row) * splat(scales[row])
            low_mass, high_mass = low_mass + low, high_mass + high
            for k in range(bounds[row], bounds[row + 1]):
                at = base + step * cells[k]
                add_to(sums, at, low)
                if paired:
                    add_to(sums, at + 1, high)
        add_to(sums, base + step * weights_row, low_mass)
        if paired:
            add_to(sums, base + step * weights_row + 1, high_mass)


@helper
def unfold(sums: OutFloats1, left: Cells1, right: Cells1, counts: OutFloats2) -> None:
    """Hand each fused row's sum to the two rows it was made from, and leave `sums` zeroed."""
    ones, rank = counts.shape
    for slab in range(n_vectors(rank)):
        base, step = locate(slab, n_vectors(rank), len(left))
        for row in range(len(left) - 1, ones, -1):
            mass = load(sums, base + step * row)
            add_to(sums, base + step * left[row], mass)
            add_to(sums, base + step * right[row], mass)
            store(sums, base + step * row, splat(0.0))
        classes = range(min(LANES, rank - slab * LANES))
        for row in range(ones):
            at = base + step * row
            for lane in classes:
                counts[row, np.uint64(slab * LANES + lane)] = sums[np.uint64(at * LANES + lane)]
            store(sums, at, splat(0.0))


@kernel
def add_prior(
    priors: Floats3, starts: Ints1, params: Floats3, counts: OutFloats3, objectives: OutFloats1
) -> None:
    """Add each start's prior to its counts, and `-sum(prior * log(params))` to its objective.

    Start `s` has `priors[starts[s]]`, unless one prior serves all.
    """
    for start in range(len(params)):
        prior = priors[starts[start] if len(priors) > 1 else 0].ravel()
        point, mass = params[start].ravel(), counts[start].ravel()
        terms = splat(0.0)
        for i in range(len(prior) // LANES):
            pseudo = load(prior, i)
            add_to(mass, i, pseudo)
            terms = terms + where_positive(pseudo, pseudo * log(load(point, i)), splat(0.0))
        objectives[start] -= total(terms)
        for i in range(len(prior) // LANES * LANES, len(prior)):
            if prior[i] > 0:
                mass[i] += prior[i]
                objectives[start] -= prior[i] * math.log(point[i])
