"""Ordinal tables: the adjacent-category logit, in which each class has one slope."""

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._base.newton import log_softmax, newton
from fastpmf._schema.schema import Variable
from fastpmf._shapes.directions import standardised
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
_SETTLED = 5e-14
_MOST_STEPS = 50
# A step costs the cube of the levels.
_MOST_LEVELS = 256


def fit_ordinal(counts: Floats) -> Floats:
    """Find the likeliest tables in which `table[l, f]` is proportional to `exp(a[l] + b[f] * l)`.

    `counts` has the shape (tables, levels, classes). Newton's method solves them all at once.
    """
    totals = counts.sum(axis=(1, 2), keepdims=True)
    shares = counts / np.maximum(totals, 1e-300) + _TRACE
    places = np.linspace(-1, 1, counts.shape[1])[:, None]

    def evaluate(logits: Floats, tables: Ints) -> tuple[Floats, Floats]:
        logs = log_softmax(logits, axis=1)
        return -(shares[tables] * logs).sum(axis=(1, 2)), logs

    def propose(_: Floats, logs: Floats, tables: Ints) -> tuple[Floats, Floats]:
        return _newton_step(shares[tables], np.exp(logs), places)

    alike = np.log(shares.sum(axis=2, keepdims=True)) + np.zeros_like(shares)
    return np.exp(log_softmax(newton(evaluate, propose, alike, _MOST_STEPS, _SETTLED), axis=1))


def _newton_step(seen: Floats, tables: Floats, places: Floats) -> tuple[Floats, Floats]:
    """Return the step of the logits, and the gain that it promises."""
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
    return step, (step * gaps).sum(axis=(1, 2)) / 2


class Ordinal(Shape):
    """A point is a table of this form already; `fit_ordinal` is the constraint that keeps it so."""

    constrain = staticmethod(fit_ordinal)

    @classmethod
    def obstacle(cls, variable: Variable) -> str | None:
        return f"it has over {_MOST_LEVELS} levels" if len(variable.labels) > _MOST_LEVELS else None

    def directions(self, shares: Floats, main: float) -> Floats:
        return main * standardised(self.variable.places.astype(np.float64), shares)[:, None]

    def count_parameters(self, rank: int) -> int:
        return len(self.variable.labels) - 1 + rank - 1

    def derivatives(self, factor: Floats, counts: Floats) -> Derivatives:
        """Take a logit for each level that occurs, and a slope for each class that varies."""
        totals = counts.sum(axis=1, keepdims=True)
        levels = free_logits(totals / totals.sum(), totals).repeat(factor.shape[1], axis=1)
        varying = np.flatnonzero((~is_at_boundary(factor, counts)).sum(axis=0) > 1)
        slopes = self.variable.places[:, None, None] * np.eye(factor.shape[1])[:, varying[1:]]
        return exponential_family(factor, counts, np.concatenate([levels, slopes], axis=2))
