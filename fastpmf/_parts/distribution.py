"""What queries need of a part."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._parts.part import Part
from fastpmf._parts.reading import Cells, Row
from fastpmf._schema.labels import Array
from fastpmf._schema.schema import Variable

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
        """Return what goes in the cells. A number has no more decimals than the data had."""
        if self.values is None or variable.contents is None:
            return variable.draw_values(self.levels, rng)
        return variable.contents.rounded(self.values)


class Distribution(ABC):
    """A part in one model, which keeps what it works out for every later query.

    The defaults are those of members that do not depend on each other.
    """

    def __init__(self, part: Part, block: Floats) -> None:
        self.part, self.block = part, block

    @cached_property
    def factors(self) -> list[Floats]:
        """Each member's factor."""
        return self.part.marginals(self.block)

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

    def given(self, row: Row) -> Floats:
        """Return the block of the other members, given those that a row observes."""
        return self.block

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


def draw(factor: Floats, classes: Ints, rng: np.random.Generator) -> Ints:
    """Draw a level from each given class's column."""
    running = np.cumsum(factor, axis=0)
    # Class f's edges lie in [f, f + 1], so one search serves all classes.
    edges = (running / running[-1] + np.arange(factor.shape[1])).T.ravel()
    points = np.minimum(classes + rng.random(len(classes)), np.nextafter(classes + 1.0, 0))
    return np.asarray(np.searchsorted(edges, points, side="right") - classes * len(factor))


def pick(chances: Floats, points: Floats) -> Ints:
    """Draw an outcome from each row of `chances`, given a uniform number for each."""
    running = np.cumsum(chances, axis=1)
    return np.asarray((running > points[:, None] * running[:, -1:]).argmax(axis=1))
