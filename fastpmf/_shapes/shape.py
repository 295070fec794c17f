"""What a shape must say of itself, and the derivatives that several shapes share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastpmf._base import policy
from fastpmf._base.checks import Floats
from fastpmf._schema.labels import Label
from fastpmf._schema.schema import Variable
from fastpmf._shapes.scales import Scale


class Derivatives(NamedTuple):
    """One factor's part in standard errors, for parameters of the shape's own choosing."""

    # Of the logarithm of the E-step's table, of shape (levels, classes, parameters).
    scores: Floats
    # Minus the second derivatives of those logarithms, summed over the expected counts.
    information: Floats
    # Of the levels' probabilities, shaped like `scores`.
    slopes: Floats

    @classmethod
    def empty(cls, factor: Floats) -> "Derivatives":
        """Return those of a factor that has no parameters of its own."""
        none = np.empty((*factor.shape, 0))
        return cls(none, np.empty((0, 0)), none)


class Mixture(NamedTuple):
    """Fixed distributions over the levels, which each class mixes by its own weights."""

    # Both of these have the shape (levels, components).
    components: Floats
    # Ones mark each component's run of levels, whose sum in a point is its weight.
    runs: Floats

    @property
    def spread(self) -> Floats:
        """The matrix that turns weights into a point."""
        return np.asarray(self.runs / self.runs.sum(axis=0))


class Shape(ABC):
    """A form of one variable's factor, with all that is particular to it.

    EM moves *points*: normalised counts, of shape (..., levels, classes). A shape keeps its form
    in either of two ways. It can `constrain` the counts, so that a point is its own table. Or it
    can be a `mixture`, whose weights a point holds.
    """

    # How many bins a number gets, and how far they are stretched toward the tails.
    bins: ClassVar[tuple[int, float]] = policy.COARSE_BINS
    # With fewer levels, any table has this shape, so the variable stays free.
    fewest_levels: ClassVar[int] = 3
    # Whether it is fitted on the values even in no group, and whether by their density.
    is_exact: ClassVar[bool] = False
    is_density: ClassVar[bool] = False
    # Finds the likeliest tables for counts of shape (tables, levels in their order, classes).
    constrain: ClassVar[Callable[..., Floats] | None] = None

    def __init__(self, variable: Variable) -> None:
        self.variable = variable

    @property
    def mixture(self) -> Mixture | None:
        """The fixed components, if it is a mixture."""
        return None

    @property
    def n_preset(self) -> int:
        """The parameters that are taken from the marginal before any fit, and that no fit moves."""
        return 0

    @classmethod
    def obstacle(cls, variable: Variable) -> str | None:
        """Say why a variable cannot have this shape, if it cannot."""
        return None

    @classmethod
    def adapt(cls, variable: Variable) -> Variable:
        """Return a variable as this shape needs it, with the same levels in the same order."""
        return variable

    @classmethod
    def admits(cls, label: Label) -> bool:
        """Return whether an update may add this label."""
        return True

    @classmethod
    def constants(cls, variable: Variable, shares: Floats) -> tuple[float, ...]:
        """Take from the levels' overall shares what a model's file must keep for this shape."""
        return ()

    @classmethod
    def has_valid_constants(cls, variable: Variable) -> bool:
        """Return whether a file's constants could have come from `constants`."""
        even = np.full(len(variable.labels), 1 / len(variable.labels))
        is_finite = bool(np.isfinite(variable.constants).all())
        return is_finite and len(variable.constants) == len(cls.constants(variable, even))

    def scale(self) -> Scale | None:
        """Return the scale on which the variable can be part of a joint normal, if it has one."""
        return None

    @abstractmethod
    def count_parameters(self, rank: int) -> int:
        """Count the factor's free parameters."""

    @abstractmethod
    def derivatives(self, factor: Floats, counts: Floats) -> Derivatives:
        """Differentiate one model's factor, given its expected counts."""

    @abstractmethod
    def directions(self, shares: Floats, main: float) -> Floats | None:
        """Return, as columns, the directions in which a finish may move the levels' logits.

        A longer direction is penalised less, and `main` is the length of a straight line's. With
        None, each level moves by itself.
        """

    def point(self, factor: Floats) -> Floats:
        """Find counts whose point has about these probabilities."""
        return factor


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
