"""What queries need of a part."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats, Ints, Mask
from fastpmf._parameters import Parameters
from fastpmf._parts.part import Part, parts_in
from fastpmf._parts.reading import Cells, Row
from fastpmf._schema.labels import Array
from fastpmf._schema.schema import Variable
from fastpmf._shapes.scales import Scale

# Entries of the rows' tables or matrices at a time.
ENTRIES = 2**20


class Drawn(NamedTuple):
    """Some cells of one variable: their levels, and their values if those were drawn themselves."""

    levels: Ints
    values: Floats | None = None

    def take(self, rows: Ints) -> "Drawn":
        """Select rows."""
        return Drawn(self.levels[rows], None if self.values is None else self.values[rows])

    def labels(self, variable: Variable, rng: np.random.Generator) -> Array:
        """Return what goes in the cells. A number is one that its column can have."""
        if self.values is None or variable.contents is None:
            return variable.draw_values(self.levels, rng)
        return variable.contents.rounded(self.values)


class Distribution(ABC):
    """A part in one model, which keeps what it works out for every later query.

    The defaults are those of members that do not depend on each other.
    """

    # The members' scales, if they can `regress` on each other.
    scales: Sequence[Scale] = ()

    def __init__(self, part: Part, block: Floats, factors: Sequence[Floats]) -> None:
        self.part, self.block, self.factors = part, block, factors

    @abstractmethod
    def log_likelihoods(self, row: Row) -> Floats:
        """Score in each class one row that observes some member, with no kernel."""

    @abstractmethod
    def draw(self, rows: Cells, classes: Ints, rng: np.random.Generator) -> list[Drawn]:
        """Draw each member for the rows' gaps, given their classes and the other members."""

    def chances(self, member: int, rows: Cells, posterior: Floats) -> Floats:
        """Return the distribution of a member that is a gap in these rows, over its levels."""
        return posterior @ self.factors[member].T

    def mean(self, member: int, rows: Cells, posterior: Floats) -> Floats:
        """Do as `chances` does, for its mean."""
        return self.chances(member, rows, posterior) @ self.part.variables[member].numbers()

    def quantiles(self, member: int, rows: Cells, posterior: Floats, wanted: Floats) -> Floats:
        """Do as `chances` does, for its quantiles, of shape (rows, wanted)."""
        return self.part.variables[member].quantiles(self.chances(member, rows, posterior), wanted)

    def regress(self, member: int, rows: Cells, is_wanted: Mask) -> tuple[Floats, Floats]:
        """Return such a member's score's mean and variance, in the wanted rows and classes."""
        raise NotImplementedError

    def given(self, row: Row) -> tuple[Floats, Sequence[Floats]]:
        """Return the block and the factors of the other members, given those that a row has."""
        return self.block, self.factors

    def joint_table(self, members: Sequence[int]) -> Floats:
        """Return the table of some members of one item, of shape (their combinations, classes)."""
        (member,) = members
        return self.factors[member]

    def covariance(self, first: int, second: int) -> Floats:
        """Return the covariance of two members of one item, in each class."""
        one, other = (self.part.variables[member].numbers() for member in (first, second))
        table = self.joint_table([first, second]).reshape(len(one), len(other), -1)
        one = one[:, None] - one @ table.sum(axis=1)
        other = other[:, None] - other @ table.sum(axis=0)
        return np.asarray(np.einsum("abf,af,bf->f", table, one, other))

    def as_numbers(self, rows: Cells) -> list[tuple[Floats, Floats, Floats]]:
        """Return each member's values, and their means and variances by class, if it reads any."""
        return []


def distributions_of(parameters: Parameters) -> list[Distribution]:
    """Prepare one model's parts for queries."""
    return [
        part.distribution(parameters.signed[part], [parameters.factor(n) for n in part.places])
        for part in parts_in(parameters)
    ]


def draw(factor: Floats, classes: Ints, rng: np.random.Generator) -> Ints:
    """Draw a level from each given class's column."""
    return levels_at(factor, classes, rng.random(len(classes)))


def levels_at(factor: Floats, classes: Ints, chances: Floats) -> Ints:
    """Find the level at which each given class's column, summed from the top, reaches a chance."""
    running = np.cumsum(factor, axis=0)
    # Class f's edges lie in [f, f + 1], so one search serves all classes.
    edges = (running / running[-1] + np.arange(factor.shape[1])).T.ravel()
    points = np.minimum(classes + chances, np.nextafter(classes + 1.0, 0))
    return np.asarray(np.searchsorted(edges, points, side="right") - classes * len(factor))


def pick(chances: Floats, points: Floats) -> Ints:
    """Draw an outcome from each row of `chances`, given a uniform number for each."""
    running = np.cumsum(chances, axis=1)
    return np.asarray((running > points[:, None] * running[:, -1:]).argmax(axis=1))
