"""Ordinal tables: the adjacent-category logit, in which each class has one slope."""

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._shapes.shape import (
    Derivatives,
    Shape,
    exponential_family,
    free_logits,
    is_at_boundary,
)

# Share of a table's counts that every cell is given, so that the best logits are finite.
_TRACE = 1e-10
# Newton's steps end once they promise less than this share of a nat per row.
_SETTLED = 1e-13
_MOST_STEPS, _MOST_HALVINGS = 50, 20


class Ordinal(Shape):
    """A point is a table of this form already; `fit_ordinal` is the constraint that keeps it so."""

    def count_parameters(self, rank: int) -> int:
        return len(self.variable.labels) - 1 + rank - 1

    def derivatives(self, factor: Floats, counts: Floats, point: Floats | None) -> Derivatives:
        """Take a logit for each level that occurs, and a slope for each class that varies."""
        totals = counts.sum(axis=1, keepdims=True)
        levels = free_logits(totals / totals.sum(), totals).repeat(factor.shape[1], axis=1)
        varying = np.flatnonzero((~is_at_boundary(factor, counts)).sum(axis=0) > 1)
        slopes = self.variable.places[:, None, None] * np.eye(factor.shape[1])[:, varying[1:]]
        return exponential_family(factor, counts, np.concatenate([levels, slopes], axis=2))


def fit_ordinal(counts: Floats) -> Floats:
    """Find the likeliest tables in which `table[l, f]` is proportional to `exp(a[l] + b[f] * l)`.

    `counts` has the shape (tables, levels, classes). Newton's method solves them all at once.
    """
    totals = counts.sum(axis=(1, 2), keepdims=True)
    shares = counts / np.maximum(totals, 1e-300) + _TRACE
    places = np.linspace(-1, 1, counts.shape[1])[:, None]
    logs = _log_normalised(np.log(shares.sum(axis=2, keepdims=True)) + np.zeros_like(shares))
    moving = np.arange(len(counts))
    for _ in range(_MOST_STEPS):
        seen, before = shares[moving], logs[moving]
        step, promised = _newton_step(seen, np.exp(before), places)
        for _ in range(_MOST_HALVINGS):
            after = _log_normalised(before + step)
            is_worse = (seen * (after - before)).sum(axis=(1, 2)) < -_SETTLED
            if not is_worse.any():
                break
            step[is_worse] /= 2
        logs[moving] = after
        moving = moving[promised > _SETTLED]
        if not len(moving):
            break
    return np.asarray(np.exp(logs))


def _log_normalised(logits: Floats) -> Floats:
    logits = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))


def _newton_step(seen: Floats, tables: Floats, places: Floats) -> tuple[Floats, Floats]:
    """Return the step of the logits, and twice the gain that it promises."""
    expected = tables * seen.sum(axis=1, keepdims=True)
    gaps, centred = seen - expected, places - places.T @ tables
    level_gaps, slope_gaps = gaps.sum(axis=2, keepdims=True), places.T @ gaps
    cross = expected * centred
    curvatures = (cross * centred).sum(axis=1, keepdims=True) + _TRACE**2
    # The slopes are eliminated. The ridge fixes the two moves of `a` that change no table.
    diagonal = (expected.sum(axis=2, keepdims=True) + _TRACE / 100) * np.eye(len(places))
    hessian = diagonal - expected @ tables.mT - (cross / curvatures) @ cross.mT
    levels = np.linalg.solve(hessian, level_gaps - cross @ (slope_gaps / curvatures).mT)
    slopes = (slope_gaps - levels.mT @ cross) / curvatures
    step = levels + slopes * places
    return step, (step * gaps).sum(axis=(1, 2))
