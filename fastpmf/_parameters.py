"""A model's numbers, stacked into the one array that the kernels read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._kernels.simplex import normalise


def count_parameters(offsets: Ints, rank: int) -> int:
    """Count the parameters of free tables: a distribution has one fewer than its entries."""
    n_levels, n_variables = int(offsets[-1]), len(offsets) - 1
    return rank * (n_levels - n_variables) + rank - 1


@dataclass(frozen=True, eq=False, slots=True)
class Parameters:
    """The factors and class weights of one model, or of several starts.

    Counts and pseudo-counts have the same shape, and are kept in this class too.

    Attributes
    ----------
    array : ndarray of shape (starts, levels + 1, rank), or (levels + 1, rank) for one model
        Every variable's factor, one below the other, then the class weights. It is for the
        kernels, and for arithmetic that treats all entries alike.
    offsets : ndarray of shape (variables + 1,)
        Variable `n` has the stacked levels from `offsets[n]` up to `offsets[n + 1]`.
    """

    array: Floats
    offsets: Ints

    @classmethod
    def of(cls, factors: Floats, weights: Floats | float, offsets: Ints) -> "Parameters":
        """Copy stacked factors, and weights that broadcast to their classes."""
        *starts, n_levels, rank = factors.shape
        parameters = cls(np.empty((*starts, n_levels + 1, rank)), offsets)
        parameters.factors[:] = factors
        parameters.weights[:] = weights
        return parameters

    @classmethod
    def stack(cls, models: Sequence["Parameters"]) -> "Parameters":
        """Make one start of each model."""
        return cls(np.array([model.array for model in models]), models[0].offsets)

    @classmethod
    def concatenate(cls, groups: Sequence["Parameters"]) -> "Parameters":
        """Join groups of starts."""
        return cls(np.concatenate([group.array for group in groups]), groups[0].offsets)

    @property
    def factors(self) -> Floats:
        """A view of the stacked factors, of shape (..., levels, rank)."""
        return self.array[..., :-1, :]

    @property
    def weights(self) -> Floats:
        """A view of the class weights, of shape (..., rank)."""
        return self.array[..., -1, :]

    def factor(self, variable: int) -> Floats:
        """Return a view of one variable's factor, of shape (..., its levels, rank)."""
        return self.array[..., self.offsets[variable] : self.offsets[variable + 1], :]

    @property
    def rank(self) -> int:
        """The number of classes."""
        return int(self.array.shape[-1])

    @property
    def n_starts(self) -> int:
        """The length of the leading axis."""
        return len(self.array)

    def __getitem__(self, starts: Any) -> "Parameters":
        """Select starts. An integer gives one model."""
        return Parameters(self.array[starts], self.offsets)

    def as_start(self) -> "Parameters":
        """Give one model a leading axis."""
        return Parameters(self.array[None], self.offsets)

    def like(self, array: Floats) -> "Parameters":
        """Wrap another array of the same layout."""
        return Parameters(array, self.offsets)

    def copy(self) -> "Parameters":
        """Return a copy that may be changed."""
        return Parameters(self.array.copy(), self.offsets)

    def take_classes(self, classes: Ints) -> "Parameters":
        """Copy some classes, in the order given."""
        return Parameters(self.array.take(classes, axis=-1), self.offsets)

    def normalise(self) -> None:
        """Scale the weights, and each column of each factor, to sum to 1, in place."""
        normalise(self.array if self.array.ndim == 3 else self.array[None], self.offsets)

    def mixed_with(self, other: "Parameters", share: float) -> "Parameters":
        """Move every entry by `share` of the way to that of `other`."""
        return Parameters((1 - share) * self.array + share * other.array, self.offsets)

    def average(self) -> "Parameters":
        """Return the mean of the starts' distributions: one model with all their classes."""
        together = Parameters(np.hstack(list(self.array)), self.offsets)
        together.weights[:] /= self.n_starts
        return together
