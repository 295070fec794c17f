"""Ordinal tables: the adjacent-category logit, in which each class has one slope."""

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._kernels.ordinal import ordinal_tables
from fastpmf._schema.schema import Variable
from fastpmf._shapes.directions import standardised
from fastpmf._shapes.shape import (
    Derivatives,
    Shape,
    exponential_family,
    free_logits,
    is_at_boundary,
)

# Each of Newton's steps costs the cube of the levels.
_MOST_LEVELS = 256


def fit_ordinal(counts: Floats) -> Floats:
    """Find the likeliest tables in which `table[l, f]` is proportional to `exp(a[l] + b[f] * l)`.

    `counts` has the shape (tables, levels, classes).
    """
    tables = np.empty(counts.shape)
    ordinal_tables(np.ascontiguousarray(counts), tables)
    return tables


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
