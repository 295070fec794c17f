"""The loss of one fit's experts, and its slopes, in single precision.

Classes lie along the last axis, padded to whole vectors. `move` has the rows of `_parts.experts`,
and `slopes` gets the loss's derivative by each of its entries.
"""

import math

import numpy as np

from fastpmf._kernels.jit import Cells2, OutSingles2, Singles1, Singles2, kernel
from fastpmf._kernels.logarithms import exp
from fastpmf._kernels.vector import (
    add_to,
    any_positive,
    lanes,
    largest,
    load,
    maximum,
    splat_like,
    store,
    total,
)


@kernel
def experts_pass(
    numbers: Singles2,
    cells: Cells2,
    rounding: Singles1,
    odds: Singles2,
    heights: Singles2,
    errors: Singles2,
    sharpness: Singles2,
    weights: Singles1,
    move: Singles2,
    narrowing: Singles1,
    slopes: OutSingles2,
) -> float:
    """Return minus the weighted log-likelihood of the target.

    Before the move, a class has the log-`odds` in a row, and gives its target the log-probability
    `heights`. For a number, that is the peak of a normal whose deviation is 1 / `sharpness`, which
    the target misses by `errors`, and by its `rounding`. A label has no `errors`.
    `narrowing` is what the move multiplies each class's sharpness by.
    """
    n_slabs, n_entries = odds.shape[1] // lanes(odds), (len(move) - 2) // 2
    shifts, widths = n_entries * n_slabs, 2 * n_entries * n_slabs
    heats, has_lines = widths + n_slabs, len(errors) > 0
    # For each slab of a row: the classes' logits, those given the target, and two of its slopes.
    kept = np.empty(4 * odds.shape[1], np.float32)
    zero, half, loss = splat_like(odds, 0.0), splat_like(odds, 0.5), 0.0
    for row in range(len(odds)):
        if weights[row] == 0:
            continue
        top = told_top = splat_like(odds, -np.inf)
        for slab in range(n_slabs):
            at = row * n_slabs + slab
            logit, shift = load(move, heats + slab) * load(odds, at), zero
            for j in range(numbers.shape[1]):
                value = splat_like(odds, numbers[row, j])
                logit = logit + value * load(move, j * n_slabs + slab)
                if has_lines:
                    shift = shift + value * load(move, shifts + j * n_slabs + slab)
            for j in range(cells.shape[1]):
                logit = logit + load(move, cells[row, j] * n_slabs + slab)
                shift = shift + load(move, shifts + cells[row, j] * n_slabs + slab)
            told = logit + load(heights, at)
            if has_lines:
                sharp = load(sharpness, at) * load(narrowing, slab)
                error = (load(errors, at) - shift) * sharp
                square = error * error + splat_like(odds, rounding[row]) * sharp * sharp
                told = told - load(move, widths + slab) - half * square
                store(kept, 4 * slab + 2, zero - error * sharp)
                store(kept, 4 * slab + 3, half + half - square)
            store(kept, 4 * slab, logit)
            store(kept, 4 * slab + 1, told)
            top, told_top = maximum(top, logit), maximum(told_top, told)

        best, told_best, mass, told_mass = largest(top), largest(told_top), zero, zero
        for slab in range(n_slabs):
            share = exp(load(kept, 4 * slab) - splat_like(odds, best))
            told = exp(load(kept, 4 * slab + 1) - splat_like(odds, told_best))
            store(kept, 4 * slab, share)
            store(kept, 4 * slab + 1, told)
            mass, told_mass = mass + share, told_mass + told
        whole, told_whole = total(mass), total(told_mass)
        loss += weights[row] * (best - told_best + math.log(whole / told_whole))

        for slab in range(n_slabs):
            share = load(kept, 4 * slab) * splat_like(odds, weights[row] / whole)
            told = load(kept, 4 * slab + 1) * splat_like(odds, weights[row] / told_whole)
            if not any_positive(share + told):
                continue
            by_logit, by_shift = share - told, zero
            add_to(slopes, heats + slab, by_logit * load(odds, row * n_slabs + slab))
            if has_lines:
                by_shift = told * load(kept, 4 * slab + 2)
                add_to(slopes, widths + slab, told * load(kept, 4 * slab + 3))
            for j in range(numbers.shape[1]):
                value = splat_like(odds, numbers[row, j])
                add_to(slopes, j * n_slabs + slab, value * by_logit)
                if has_lines:
                    add_to(slopes, shifts + j * n_slabs + slab, value * by_shift)
            for j in range(cells.shape[1]):
                add_to(slopes, cells[row, j] * n_slabs + slab, by_logit)
                add_to(slopes, shifts + cells[row, j] * n_slabs + slab, by_shift)
    return loss
