"""What EM needs of a shape."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastpmf._base import policy
from fastpmf._base.checks import Floats
from fastpmf._schema.schema import Variable


class Derivatives(NamedTuple):
    """One factor's part in standard errors, for parameters of the shape's own choosing."""

    # Of the logarithm of the E-step's table, of shape (levels, classes, parameters).
    scores: Floats
    # Minus the second derivatives of those logarithms, summed over the expected counts.
    information: Floats
    # Of the levels' probabilities, shaped like `scores`.
    slopes: Floats


class Shape:
    """A form of one variable's factor. This base class allows any.

    EM moves *points*: normalised counts, of shape (..., levels, classes). A shape says which
    table a point stands for, so that every point, and every leap between points, has its form.
    """

    # The logarithm of what `table` multiplies a density by.
    log_scale = 0.0
    # The parameters that are taken from the marginal before any fit, and that no fit moves.
    n_preset = 0

    def __init__(self, variable: Variable) -> None:
        self.variable = variable

    def count_parameters(self, rank: int) -> int:
        """Count the factor's free parameters."""
        return rank * (len(self.variable.labels) - 1)

    def table(self, point: Floats) -> Floats:
        """Return what the E-step multiplies."""
        return point

    def gather(self, point: Floats, table: Floats, counts: Floats) -> Floats:
        """Turn the levels' expected counts into the counts of the next point."""
        return counts

    def factor(self, point: Floats) -> Floats:
        """Return the levels' probabilities."""
        return self.table(point)

    def point(self, factor: Floats) -> Floats:
        """Find counts whose point has about these probabilities."""
        return factor

    def derivatives(self, factor: Floats, counts: Floats, point: Floats | None) -> Derivatives:
        """Differentiate one model's factor, given its expected counts. Only a normal has `point`.

        Here the parameters are each class's logits, without those that are held at the boundary.
        """
        return exponential_family(factor, counts, free_logits(factor, counts))


def is_at_boundary(shares: Floats, counts: Floats) -> NDArray[np.bool_]:
    """Mark the shares of each class that are as good as zero."""
    return np.asarray(shares * counts.sum(axis=0) < policy.BOUNDARY_ROWS)


def free_logits(shares: Floats, counts: Floats) -> Floats:
    """Give each share its own logit, but for each class's largest and those at the boundary."""
    is_free = ~is_at_boundary(shares, counts)
    is_free[shares.argmax(axis=0), np.arange(shares.shape[1])] = False
    classes, levels = np.nonzero(is_free.T)
    terms = np.zeros((*shares.shape, len(levels)))
    terms[levels, classes, np.arange(len(levels))] = 1
    return terms


def exponential_family(factor: Floats, counts: Floats, terms: Floats) -> Derivatives:
    """Differentiate a factor whose logits are `terms @ parameters`."""
    scores = terms - np.einsum("lf,lfk->fk", factor, terms)
    flat, expected = scores.reshape(factor.size, -1), (factor * counts.sum(axis=0)).reshape(-1, 1)
    return Derivatives(scores, (expected * flat).T @ flat, factor[..., None] * scores)
