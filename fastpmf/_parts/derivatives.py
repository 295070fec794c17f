"""What standard errors need of a part."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats, Ints, Mask
from fastpmf._parts.part import Part
from fastpmf._parts.reading import Cells

# Stands for the number of a parameter, where that is held fixed.
HELD = -1


class Slopes(NamedTuple):
    """Some quantities' derivatives, of shape (..., classes, k), by k parameters for each class."""

    values: Floats
    # The parameters' numbers, of shape (classes, k), or (k,) if all classes have the same.
    columns: Ints

    def errors(self, covariance: Floats) -> Floats:
        """Apply the delta method."""
        values = np.where(self.columns == HELD, 0, self.values)
        # The slopes of vast values' covariances would overflow when squared.
        if not (unit := np.abs(values).max(initial=0)):
            return np.zeros(values.shape[:-1])
        own = covariance[self.columns[..., None], self.columns[..., None, :]]
        by_class = values.reshape(-1, *values.shape[-2:]).swapaxes(0, 1) / unit
        variances = (by_class @ own * by_class).sum(axis=-1).T.reshape(values.shape[:-1])
        return np.asarray(unit * np.sqrt(np.maximum(variances, 0)))


class PartDerivatives(ABC):
    """One part of one model. `numbers` gives each class's entries their parameters, from 0."""

    def __init__(self, part: Part, numbers: Ints) -> None:
        self.part = part
        # Members by classes: where a probability is held at 0, and a spread at its least.
        self.at_zero: Mask = np.zeros((len(part.names), len(numbers)), bool)
        self.on_floor: Mask = self.at_zero.copy()
        self._numbers = numbers
        self.size = int(numbers.max(initial=HELD)) + 1
        # The parameters that bear on each class.
        self.columns = [own[own != HELD] for own in numbers]

    @abstractmethod
    def scores(self, rows: Cells) -> list[Floats]:
        """Differentiate the rows' log-probabilities in each class, by that class's `columns`."""

    @abstractmethod
    def information(self, rows: Cells, shares: Floats) -> Floats:
        """Sum minus their second derivatives, over rows that have these `shares` in the classes."""

    @abstractmethod
    def prior_information(self, smoothing: float) -> Floats:
        """Return minus the second derivatives of the log-prior."""

    @abstractmethod
    def factor_slopes(self, member: int) -> Slopes:
        """Differentiate a member's factor."""

    def covariance_slopes(self, first: int, second: int) -> Slopes:
        """Differentiate the covariance of two members' values, which by default is always 0."""
        return Slopes(np.empty((len(self.columns), 0)), np.empty(0, np.int64))

    def moment_slopes(self, member: int) -> tuple[Slopes, Slopes] | None:
        """Differentiate a member's mean and log-variance, unless they follow from its factor."""
        return None

    def moment_limits(
        self, member: int, errors: Floats, reach: float
    ) -> tuple[Floats, Floats] | None:
        """Return the interval of a member's mean or variance, if the usual one does not suit."""
        return None


def numbered(is_free: Mask) -> Ints:
    """Give the free entries their numbers, in order."""
    return np.where(is_free, np.cumsum(is_free).reshape(is_free.shape) - 1, HELD)
