"""A model's numbers, stacked into the one array that the kernels read."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._kernels.simplex import normalise


def count_parameters(offsets: Ints, rank: int) -> int:
    """Count the parameters of free tables: a distribution has one fewer than its entries."""
    n_levels, n_variables = int(offsets[-1]), len(offsets) - 1
    return rank * (n_levels - n_variables) + rank - 1


@dataclass(frozen=True)
class Signed:
    """The name of a block of parameters that are no probabilities, and may have either sign."""

    name: Hashable

    def restrain(self, extrapolated: Floats, plain: Floats) -> Floats:
        """Return the extrapolated values where they are valid, and else those of a plain step."""
        return np.where(np.isfinite(extrapolated), extrapolated, plain)

    def pool(self, first: Floats, second: Floats) -> Floats:
        """Return the counts of two sets of rows together."""
        return first + second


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
    signed : mapping
        Further blocks, such as a logit's coefficients. Each has the same leading axis of starts,
        if any, and the classes last.
    """

    array: Floats
    offsets: Ints
    signed: Mapping[Signed, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, factors: Floats, weights: Floats | float, offsets: Ints) -> "Parameters":
        """Copy stacked factors, and weights that broadcast to their classes."""
        *starts, n_levels, rank = factors.shape
        parameters = cls(np.empty((*starts, n_levels + 1, rank)), offsets)
        parameters.factors[:] = factors
        parameters.weights[:] = weights
        return parameters

    @classmethod
    def combine(cls, join: Callable[[list[Floats]], Floats], *parts: "Parameters") -> "Parameters":
        """Apply `join` to the parts' arrays, and to each of their signed blocks."""
        signed = {name: join([part.signed[name] for part in parts]) for name in parts[0].signed}
        return cls(join([part.array for part in parts]), parts[0].offsets, signed)

    @classmethod
    def stack(cls, models: Sequence["Parameters"]) -> "Parameters":
        """Make one start of each model."""
        return cls.combine(np.array, *models)

    @classmethod
    def concatenate(cls, groups: Sequence["Parameters"]) -> "Parameters":
        """Join groups of starts."""
        return cls.combine(np.concatenate, *groups)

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

    def map(self, change: Callable[[Floats], Floats]) -> "Parameters":
        """Apply `change` to the array, and to each signed block."""
        signed = self.signed and {name: change(block) for name, block in self.signed.items()}
        return Parameters(change(self.array), self.offsets, signed)

    def __getitem__(self, starts: Any) -> "Parameters":
        """Select starts. An integer gives one model."""
        return self.map(itemgetter(starts))

    def __setitem__(self, starts: Any, other: "Parameters") -> None:
        self.array[starts] = other.array
        for name, block in self.signed.items():
            block[starts] = other.signed[name]

    def as_start(self) -> "Parameters":
        """Give one model a leading axis."""
        return self[None]

    def like(self, array: Floats) -> "Parameters":
        """Wrap another array of the same layout, beside the same signed blocks."""
        return Parameters(array, self.offsets, self.signed)

    def with_signed(self, signed: Mapping[Any, Floats]) -> "Parameters":
        """Wrap the same array beside other signed blocks."""
        return Parameters(self.array, self.offsets, signed)

    def copy(self) -> "Parameters":
        """Return a copy that may be changed."""
        return self.map(np.ndarray.copy)

    def take_classes(self, classes: Ints) -> "Parameters":
        """Copy some classes, in the order given."""
        return self.map(lambda block: block.take(classes, axis=-1))

    def normalise(self) -> None:
        """Scale the weights, and each column of each factor, to sum to 1, in place."""
        normalise(self.array if self.array.ndim == 3 else self.array[None], self.offsets)

    def add(self, other: "Parameters", times: float = 1.0) -> None:
        """Add a multiple of other counts, in place."""
        self.array[:] += times * other.array
        for name, block in self.signed.items():
            block[:] = name.pool(block, times * other.signed[name])

    def mixed_with(self, other: "Parameters", share: float) -> "Parameters":
        """Move by `share` of the way to `other`. A signed block that it lacks stays as it is."""
        mixed = self.with_signed({name: self.signed[name] for name in other.signed})
        mixed = mixed.map(lambda block: (1 - share) * block)
        mixed.add(other, share)
        return mixed.with_signed({**self.signed, **mixed.signed})

    def average(self) -> "Parameters":
        """Return the mean of the starts' distributions: one model with all their classes."""
        together = self.map(lambda block: np.concatenate(list(block), axis=-1))
        together.weights[:] /= self.n_starts
        return together
