"""One variable's distribution in each class, along which sets and ranges are summed and drawn."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._schema.labels import Array
from fastpmf._schema.schema import Variable
from fastpmf._schema.spans import Spans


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


class Margin:
    """Turns values into *chances*, the share of a class that lies below them, and back."""

    def __init__(self, variable: Variable, factor: Floats) -> None:
        self.variable, self.factor = variable, factor
        self.order: Ints = np.argsort(variable.quantities, kind="stable")

    @cached_property
    def _rising(self) -> Floats:
        return self.factor[self.order]

    @cached_property
    def below(self) -> Floats:
        """The chance at which each rising level begins, and then 1."""
        running = np.cumsum(self._rising, axis=0)
        return np.vstack([np.zeros(running.shape[1]), running / running[-1]])

    def reach(self, spans: Spans) -> Floats:
        """Return the chances at which some spans begin and end, of shape (2, spans, classes)."""
        positions = np.reshape(spans, (-1, 4)).T[2:]
        levels = np.minimum(positions.astype(np.int64), len(self.order) - 1)
        shares = (positions - levels)[..., None]
        return np.asarray((1 - shares) * self.below[levels] + shares * self.below[levels + 1])

    def probabilities(self, spans: Spans) -> Floats:
        """Return each class's probability of some spans."""
        lows, highs = self.reach(spans)
        return np.asarray((highs - lows).sum(axis=0))

    def table(self, spans: Spans | None) -> Floats:
        """Return each class's probability of each level, together with any spans."""
        if spans is None:
            return self.factor
        found = np.zeros(self.factor.shape)
        for low, high in zip(*self.reach(spans), strict=True):
            found[self.order] += np.diff(np.clip(self.below, low, high), axis=0)
        return found

    def at(self, chances: Floats, classes: Ints) -> Drawn:
        """Return the cell that lies at each chance, in each of these classes."""
        ranks = levels_at(self._rising, classes, chances)
        if (contents := self.variable.contents) is None:
            return Drawn(self.order[ranks])
        within = (chances - self.below[ranks, classes]) / (self._rising[ranks, classes] + 1e-300)
        return Drawn(ranks, contents.ladder.values(ranks, within))

    def draw(self, spans: Spans, classes: Ints, rng: np.random.Generator) -> Drawn:
        """Draw a cell within some spans, in each of these classes."""
        lows, highs = self.reach(spans).take(classes, axis=2)
        return self.at(point_within(lows, highs, rng.random(len(classes))), classes)


def point_within(lows: Floats, highs: Floats, shares: Floats) -> Floats:
    """Go a share of the way through each column's intervals, of shape (intervals, columns)."""
    if len(lows) == 1:
        return np.asarray(lows[0] + shares * (highs[0] - lows[0]))
    running = np.cumsum(highs - lows, axis=0)
    wanted = shares * running[-1]
    at = np.minimum((running <= wanted).sum(axis=0), len(lows) - 1), np.arange(len(shares))
    return np.asarray(highs[at] - (running[at] - wanted))


def draw(factor: Floats, classes: Ints, rng: np.random.Generator) -> Ints:
    """Draw a level from each given class's column."""
    return levels_at(factor, classes, rng.random(len(classes)))


def levels_at(factor: Floats, classes: Ints, chances: Floats) -> Ints:
    """Find the level at which each given class's column, summed from the top, reaches a chance."""
    running = np.cumsum(factor, axis=0)
    # Class f's edges lie in [f, f + 1], so one search serves all classes.
    edges = (running / np.maximum(running[-1], 1e-300) + np.arange(factor.shape[1])).T.ravel()
    points = np.minimum(classes + chances, np.nextafter(classes + 1.0, 0))
    return np.asarray(np.searchsorted(edges, points, side="right") - classes * len(factor))


def pick(chances: Floats, points: Floats) -> Ints:
    """Draw an outcome from each row of `chances`, given a uniform number for each."""
    running = np.cumsum(chances, axis=1)
    return np.asarray((running > points[:, None] * running[:, -1:]).argmax(axis=1))
