"""Normal log-densities, and the sums that their M-step needs.

Each class of each start is a *column*, and a slab is eight columns. `terms[slab, row]` is a vector:
the log-densities are added to it, the E-step turns it into weighted posteriors, and the sums read
those. A gap among the `values` is NaN.

For `k` numbers, `moments[slab]` holds a square of `k + 1` vectors a side, with the means in its
first row and the covariances below. Values are centred on each class's own mean before they are
squared, so nothing cancels. `sums` has the same layout: the weight, then the sums of the centred
values, and below them each number's observed weight and the lower triangle of the products.
"""

import math

import numpy as np

from fastpmf._kernels.jit import (
    Floats2,
    Floats3,
    Int,
    Ints1,
    OutFloats1,
    OutFloats3,
    helper,
    kernel,
)
from fastpmf._kernels.logarithms import log
from fastpmf._kernels.vector import Vector, add_to, load, maximum, scratch, splat, store

_LOG_2_PI = math.log(2 * math.pi)


@kernel
def lone_pass(values: Floats2, moments: Floats3, terms: OutFloats3, sums: OutFloats3) -> None:
    """Add independent numbers' log-densities to `terms`, or if there are `sums`, add to those.

    `values` is numbers by rows, and each number has a square of its own.
    """
    n_rows, zero = values.shape[1], splat(0.0)
    for slab in range(len(terms)):
        own, column = moments[slab], terms[slab]
        for n in range(len(values)):
            numbers, mean, variance = values[n], load(own, 4 * n + 1), load(own, 4 * n + 3)
            if not len(sums):
                peak = splat(-0.5) * (log(variance) + splat(_LOG_2_PI))
                bend = splat(-0.5) / variance
                for row in range(n_rows):
                    if not math.isnan(numbers[row]):
                        gap = splat(numbers[row]) - mean
                        add_to(column, row, peak + bend * gap * gap)
                continue
            weight = first = second = zero
            for row in range(n_rows):
                if not math.isnan(numbers[row]):
                    share, gap = load(column, row), splat(numbers[row]) - mean
                    weight, first = weight + share, first + share * gap
                    second = second + share * gap * gap
            for entry, part in enumerate((weight, first, weight, second)):
                add_to(sums[slab], 4 * n + entry, part)


@helper
def _invert(matrix: OutFloats1, size: int) -> Vector:
    """Invert a positive definite matrix of vectors in place. Return its log-determinant."""
    log_determinant = zero = splat(0.0)
    for p in range(size):
        pivot = maximum(load(matrix, p * size + p), splat(1e-300))
        log_determinant, scale = log_determinant + log(pivot), splat(1.0) / pivot
        store(matrix, p * size + p, splat(1.0))
        for j in range(size):
            store(matrix, p * size + j, scale * load(matrix, p * size + j))
        for i in range(size):
            if i != p:
                times = zero - load(matrix, i * size + p)
                store(matrix, i * size + p, zero)
                for j in range(size):
                    add_to(matrix, i * size + j, times * load(matrix, p * size + j))
    return log_determinant


@kernel
def joint_pass(
    values: Floats2,
    ties: Floats2,
    order: Ints1,
    runs: Ints1,
    moments: Floats3,
    terms: OutFloats3,
    sums: OutFloats3,
    target: Int,
) -> None:
    """Do as `lone_pass` does for one joint normal, whose `values` are rows by numbers.

    The rows `order[runs[i]:runs[i + 1]]` have the same gaps. A gap is filled with its conditional
    mean, which comes from the precision matrix, so that the cost follows the number of gaps.

    `ties` is empty, or has the variance of each value that stands for a range. Its log-density is
    then the mean over that range.

    With a `target` of 0 or more, which must be a gap, `terms` gets its conditional mean instead,
    and `sums` its conditional variance, in the layout of `terms`.
    """
    k, zero = values.shape[1], splat(0.0)
    precision, doubt, centred, pulls = scratch(k * k), scratch(k * k), scratch(k), scratch(k)
    gaps = np.empty(k, np.int64)
    for slab in range(len(terms)):
        own, column, total = moments[slab], terms[slab], sums[slab] if len(sums) else terms[slab]
        for i in range(k):
            for j in range(k):
                store(precision, i * k + j, load(own, (i + 1) * (k + 1) + j + 1))
        log_determinant = _invert(precision, k)

        for run in range(len(runs) - 1):
            n_gaps = wanted = 0
            for i in range(k):
                if math.isnan(values[order[runs[run]], i]):
                    wanted = n_gaps if i == target else wanted
                    gaps[n_gaps], n_gaps = i, n_gaps + 1
            if n_gaps == k and target < 0:
                continue
            # The gaps' covariance given the rest is the inverse of their block of the precision.
            for a in range(n_gaps):
                for b in range(n_gaps):
                    store(doubt, a * n_gaps + b, load(precision, gaps[a] * k + gaps[b]))
            peak = log_determinant + _invert(doubt, n_gaps) + splat((k - n_gaps) * _LOG_2_PI)
            weight = zero

            for place in range(runs[run], runs[run + 1]):
                row = np.uint64(order[np.uint64(place)])
                for i in range(k):
                    store(centred, i, splat(values[row, i]) - load(own, i + 1))
                for a in range(n_gaps):
                    store(centred, gaps[a], zero)
                for a in range(n_gaps):
                    store(pulls, a, zero - _dot(precision, gaps[a] * k, centred, k))
                for a in range(n_gaps):
                    store(centred, gaps[a], _dot(doubt, a * n_gaps, pulls, n_gaps))

                if target >= 0:
                    store(column, row, load(own, target + 1) + load(centred, target))
                    store(total, row, load(doubt, wanted * n_gaps + wanted))
                elif not len(sums):
                    square = splat(0.5) * peak
                    for i in range(k):
                        half = splat(0.5) * load(precision, i * k + i) * load(centred, i)
                        square = square + load(centred, i) * (
                            half + _dot(precision, i * k, centred, i)
                        )
                    for i in range(ties.shape[1]):
                        square = square + splat(ties[row, i] / 2) * load(precision, i * k + i)
                    add_to(column, row, zero - square)
                else:
                    share = load(column, row)
                    weight = weight + share
                    for i in range(k):
                        part = share * load(centred, i)
                        add_to(total, i + 1, part)
                        for j in range(i + 1):
                            add_to(total, (i + 1) * (k + 1) + j + 1, part * load(centred, j))
                    for i in range(ties.shape[1]):
                        add_to(total, (i + 1) * (k + 2), share * splat(ties[row, i]))

            if len(sums) and target < 0:
                for i in range(k + 1):
                    add_to(total, i * (k + 1), weight)
                for a in range(n_gaps):
                    add_to(total, (gaps[a] + 1) * (k + 1), zero - weight)
                    for b in range(a + 1):
                        at = (gaps[a] + 1) * (k + 1) + gaps[b] + 1
                        add_to(total, at, weight * load(doubt, a * n_gaps + b))


@helper
def _dot(matrix: OutFloats1, first: int, vector: OutFloats1, size: int) -> Vector:
    result = splat(0.0)
    for j in range(size):
        result = result + load(matrix, first + j) * load(vector, j)
    return result
