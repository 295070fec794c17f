"""What queries need of a part."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fastpmf._base.checks import Floats, Ints, Mask
from fastpmf._parameters import Parameters
from fastpmf._parts.margins import Drawn, Margin
from fastpmf._parts.part import Part, parts_in
from fastpmf._parts.reading import Cells, Row
from fastpmf._schema.spans import Event
from fastpmf._shapes.scales import Scale

# Entries of the rows' tables or matrices at a time.
ENTRIES = 2**20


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

    @cached_property
    def margins(self) -> Sequence[Margin]:
        """Each member's own distribution."""
        return list(map(Margin, self.part.variables, self.factors))

    def within(self, events: Sequence[Event], weights: Floats) -> Floats:
        """Return each event's probability in each class. Classes of small `weights` matter less."""
        found = np.ones(weights.shape)
        for shares, event in zip(found, events, strict=True):
            for member, spans in event.items():
                shares *= self.margins[member].probabilities(spans)
        return found

    def draw_within(self, event: Event, classes: Ints, rng: np.random.Generator) -> list[Drawn]:
        """Draw each member in each of these classes, within an event."""
        return [
            each.draw(event[m], classes, rng)
            if m in event
            else each.at(rng.random(len(classes)), classes)
            for m, each in enumerate(self.margins)
        ]

    def joint_table(self, members: Sequence[int], event: Event) -> Floats:
        """Return the chances of some members' combinations together with an event, by class.

        Both are of one item.
        """
        (member,) = members
        return self.margins[member].table(event.get(member))

    def covariance(self, first: int, second: int) -> Floats:
        """Return the covariance of two members of one item, in each class."""
        one, other = (self.part.variables[member].numbers() for member in (first, second))
        table = self.joint_table([first, second], {}).reshape(len(one), len(other), -1)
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
