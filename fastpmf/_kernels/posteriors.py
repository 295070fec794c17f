"""From a block's joint probabilities to each row's probability, and the scale of its posterior.

`norms`, `shifts` and `scales` hold one number per row, or with starts side by side, one vector.
A row's probability is `norm * exp(shift)`, and its posterior is its `joint` over its norm.
"""

import numpy as np

from fastpmf._kernels.jit import Floats2, InLogs, Ints1, OutReals1, helper
from fastpmf._kernels.logarithms import exp, log
from fastpmf._kernels.vector import (
    any_positive,
    lanes,
    largest,
    load,
    maximum,
    splat_like,
    store,
    total,
    where_positive,
)

# Above this, a class whose product underflowed holds under 1e-50 of the row.
_SAFE = 1e-250


@helper
def sum_classes(
    in_logs: InLogs,
    joint: OutReals1,
    stride: int,
    n_rows: int,
    side_by_side: int,
    norms: OutReals1,
    shifts: OutReals1,
) -> None:
    """Fill `norms`. Logarithms in `joint` become probabilities, relative to the best class."""
    n_slabs = len(joint) // (stride * lanes(joint))
    if in_logs is not None:
        for row in range(n_rows):
            top = load(joint, row)
            for slab in range(1, n_slabs):
                top = maximum(top, load(joint, slab * stride + row))
            if side_by_side:
                store(shifts, row, top)
            else:
                shifts[row] = largest(top)
    for row in range(n_rows):
        mass = splat_like(joint, 0.0)
        for slab in range(n_slabs):
            part = load(joint, slab * stride + row)
            if in_logs is not None:
                top = load(shifts, row) if side_by_side else splat_like(joint, shifts[row])
                part = exp(part - top)
                store(joint, slab * stride + row, part)
            mass = mass + part
        if side_by_side:
            store(norms, row, mass)
        else:
            norms[row] = total(mass)


@helper
def read_weights(
    row_weights: Floats2,
    first: int,
    n_rows: int,
    weight_sets: Ints1,
    side_by_side: int,
    scales: OutReals1,
) -> None:
    """Put the rows' weights in `scales`: from column `weight_sets[s]` for lane `s`, or else 1."""
    width, n_sets = lanes(scales), row_weights.shape[1]
    if not side_by_side:
        store(scales, (n_rows - 1) // width, splat_like(scales, 0.0))
        for row in range(n_rows):
            scales[row] = row_weights[first + row, weight_sets[0]] if n_sets else 1.0
    elif n_sets <= 1:
        for row in range(n_rows):
            store(scales, row, splat_like(scales, row_weights[first + row, 0] if n_sets else 1.0))
    else:
        for lane in range(width):
            column = np.uint64(weight_sets[min(lane, len(weight_sets) - 1)])
            for row in range(n_rows):
                scales[np.uint64(row * width + lane)] = row_weights[np.uint64(first + row), column]


@helper
def weigh_rows(
    in_logs: InLogs, n_vectors: int, norms: OutReals1, shifts: OutReals1, scales: OutReals1
) -> bool:
    """Divide the weights in `scales` by the norms, and put the log-probabilities in `shifts`.

    The first vector of `norms` gets the weighted log-likelihood, lane by lane. Return whether all
    is well: a product may have underflowed.
    """
    zero, one = splat_like(norms, 0.0), splat_like(norms, 1.0)
    log_likelihood = shortfall = zero
    for i in range(n_vectors):
        weight, norm = load(scales, i), load(norms, i)
        if in_logs is None:
            shortfall = maximum(
                where_positive(weight, splat_like(norms, _SAFE) - norm, zero), shortfall
            )
            log_prob = log(norm)
        else:
            # The best class gives 1, unless the row is impossible and its shift is minus infinity.
            norm = maximum(norm, one)
            log_prob = log(norm) + load(shifts, i)
        store(shifts, i, log_prob)
        store(scales, i, where_positive(weight, weight / norm, zero))
        log_likelihood = log_likelihood + where_positive(weight, weight * log_prob, zero)
    store(norms, 0, log_likelihood)
    return not any_positive(shortfall)
