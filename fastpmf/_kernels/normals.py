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
    OutFloats2,
    OutFloats3,
    OutInts1,
    helper,
    kernel,
)
from fastpmf._kernels.logarithms import log
from fastpmf._kernels.vector import (
    Vector,
    add_to,
    any_positive,
    load,
    maximum,
    scratch,
    splat,
    store,
)

_LOG_2_PI = math.log(2 * math.pi)
# Rows whose products are made together.
_ROWS = 4
# A slab with less of a row than this adds only rounding to the sums. Most slabs have, of most rows.
_NO_SHARE = 1e-15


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

    With a `target` of 0 or more, which must be a gap, each vector of `terms` that has a share gets
    its conditional mean instead, and `sums` its conditional variance, in the layout of `terms`.
    """
    k, zero = values.shape[1], splat(0.0)
    precision, doubt, pulls = scratch(k * k), scratch(k * k), scratch(k)
    # The rows that wait for their products, each centred, and their shares.
    centred, shares = scratch(_ROWS * k), scratch(_ROWS)
    gaps, waiting = np.empty(k, np.int64), np.empty(_ROWS, np.int64)
    is_summing = len(sums) > 0 and target < 0
    for slab in range(len(terms)):
        own, column, total = moments[slab], terms[slab], sums[slab] if len(sums) else terms[slab]
        for i in range(k):
            for j in range(k):
                store(precision, i * k + j, load(own, (i + 1) * (k + 1) + j + 1))
        log_determinant, n_waiting = _invert(precision, k), 0

        for run in range(len(runs) - 1):
            n_gaps, wanted, peak, weight = -1, 0, zero, zero
            for place in range(runs[run], runs[run + 1]):
                row = np.uint64(order[np.uint64(place)])
                share = load(column, row)
                if len(sums) and not any_positive(share - splat(_NO_SHARE)):
                    continue
                if n_gaps < 0:
                    n_gaps = 0
                    for i in range(k):
                        if math.isnan(values[row, i]):
                            wanted = n_gaps if i == target else wanted
                            gaps[n_gaps], n_gaps = i, n_gaps + 1
                    if n_gaps == k and target < 0:
                        n_gaps = 0
                        break
                    # Their covariance given the rest is the inverse of their part of the precision.
                    for a in range(n_gaps):
                        for b in range(n_gaps):
                            store(doubt, a * n_gaps + b, load(precision, gaps[a] * k + gaps[b]))
                    peak = (
                        log_determinant + _invert(doubt, n_gaps) + splat((k - n_gaps) * _LOG_2_PI)
                    )

                at = n_waiting * k
                for i in range(k):
                    store(centred, at + i, splat(values[row, i]) - load(own, i + 1))
                for a in range(n_gaps):
                    store(centred, at + gaps[a], zero)
                for a in range(n_gaps):
                    store(pulls, a, zero - _dot(precision, gaps[a] * k, centred, at, k))
                for a in range(n_gaps):
                    store(centred, at + gaps[a], _dot(doubt, a * n_gaps, pulls, 0, n_gaps))
                if target >= 0:
                    store(column, row, load(own, target + 1) + load(centred, at + target))
                    store(total, row, load(doubt, wanted * n_gaps + wanted))
                    continue

                if is_summing:
                    weight = weight + share
                    for i in range(ties.shape[1]):
                        add_to(total, (i + 1) * (k + 2), share * splat(ties[row, i]))
                    store(shares, n_waiting, share)
                else:
                    square = peak
                    for i in range(ties.shape[1]):
                        square = square + splat(ties[row, i]) * load(precision, i * k + i)
                    add_to(column, row, splat(-0.5) * square)
                waiting[n_waiting], n_waiting = row, n_waiting + 1
                if n_waiting == _ROWS:
                    _multiply(is_summing, centred, k, precision, shares, waiting, total)
                    n_waiting = 0

            if is_summing and n_gaps >= 0:
                for i in range(k + 1):
                    add_to(total, i * (k + 1), weight)
                for a in range(n_gaps):
                    add_to(total, (gaps[a] + 1) * (k + 1), zero - weight)
                    for b in range(a + 1):
                        at = (gaps[a] + 1) * (k + 1) + gaps[b] + 1
                        add_to(total, at, weight * load(doubt, a * n_gaps + b))

        if n_waiting:
            # A row at the classes' means adds nothing.
            for at in range(n_waiting * k, _ROWS * k):
                store(centred, at, zero)
            for at in range(n_waiting, _ROWS):
                waiting[at] = waiting[0]
            _multiply(is_summing, centred, k, precision, shares, waiting, total)


@helper
def _multiply(
    is_summing: bool,
    centred: OutFloats1,
    k: int,
    precision: OutFloats1,
    shares: OutFloats1,
    rows: OutInts1,
    total: OutFloats2,
) -> None:
    """Add four rows' products to the sums in `total`, or their squared distances to its terms.

    Four at a time, each entry of the matrix is read once for all, and no sum waits for the last.
    """
    for i in range(k):
        a, b = load(centred, i), load(centred, k + i)
        c, d = load(centred, 2 * k + i), load(centred, 3 * k + i)
        if is_summing:
            a, b = a * load(shares, 0), b * load(shares, 1)
            c, d = c * load(shares, 2), d * load(shares, 3)
            add_to(total, i + 1, (a + b) + (c + d))
            for j in range(i + 1):
                at = (i + 1) * (k + 1) + j + 1
                entry = load(total, at) + a * load(centred, j) + b * load(centred, k + j)
                entry = entry + c * load(centred, 2 * k + j) + d * load(centred, 3 * k + j)
                store(total, at, entry)
            continue
        half = splat(0.5) * load(precision, i * k + i)
        by_a, by_b, by_c, by_d = half * a, half * b, half * c, half * d
        for j in range(i):
            entry = load(precision, i * k + j)
            by_a, by_b = by_a + entry * load(centred, j), by_b + entry * load(centred, k + j)
            by_c = by_c + entry * load(centred, 2 * k + j)
            by_d = by_d + entry * load(centred, 3 * k + j)
        store(total, rows[0], load(total, rows[0]) - by_a * load(centred, i))
        store(total, rows[1], load(total, rows[1]) - by_b * load(centred, k + i))
        store(total, rows[2], load(total, rows[2]) - by_c * load(centred, 2 * k + i))
        store(total, rows[3], load(total, rows[3]) - by_d * load(centred, 3 * k + i))


@helper
def _dot(matrix: OutFloats1, first: int, vector: OutFloats1, start: int, size: int) -> Vector:
    # Two sums, so that neither waits for the other.
    even = odd = splat(0.0)
    for j in range(0, size - 1, 2):
        even = even + load(matrix, first + j) * load(vector, start + j)
        odd = odd + load(matrix, first + j + 1) * load(vector, start + j + 1)
    if size % 2:
        even = even + load(matrix, first + size - 1) * load(vector, start + size - 1)
    return even + odd
