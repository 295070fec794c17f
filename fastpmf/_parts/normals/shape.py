"""The shape "normal", as in latent profile analysis."""

from collections.abc import Sequence

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import listing
from fastpmf._parts.normals.part import Normals
from fastpmf._parts.part import ExactShape, Part
from fastpmf._schema.labels import Label, Name, is_number
from fastpmf._schema.schema import Schema, Variable
from fastpmf._shapes.scales import Scale, StandardScores, quantile_function


class Normal(ExactShape):
    """A normal distribution of the values."""

    is_density = True

    @classmethod
    def part(cls, schema: Schema, names: Sequence[Name]) -> Part:
        return Normals(schema, names, [cls(schema[name]).scale() for name in names])

    @classmethod
    def obstacle(cls, variable: Variable) -> str | None:
        if not variable.numeric:
            return f"it has labels that are not numbers ({listing(variable.labels, 3)})"
        if not (np.abs(variable.numbers()) < 1e100).all():
            return "it has infinite or vast values"
        return "it has only one value or bin" if len(np.unique(variable.numbers())) < 2 else None

    @classmethod
    def admits(cls, label: Label) -> bool:
        return is_number(label) and abs(label) < 1e100

    @classmethod
    def constants(cls, variable: Variable, shares: Floats) -> tuple[float, ...]:
        """Keep its standard scores' centre and unit, and the usual spacing of its values."""
        values, (_, (deviation,)) = variable.numbers(), variable.moments(shares[:, None])
        order = np.argsort(values)
        median = values[order[np.cumsum(shares[order]).searchsorted(0.5)]]
        return float(median), float(deviation), _spacing(variable, shares)

    @classmethod
    def has_valid_constants(cls, variable: Variable) -> bool:
        return super().has_valid_constants(variable) and min(variable.constants[1:]) > 0

    def scale(self) -> Scale:
        return StandardScores(self.variable, *self.variable.constants)

    def count_parameters(self, rank: int) -> int:
        return 2 * rank


def _spacing(variable: Variable, shares: Floats) -> float:
    """Find the usual step between a variable's levels, or between as many quantiles as bins."""
    if variable.contents is None:
        return float(np.median(np.diff(np.unique(variable.numbers()))))
    values, chances = quantile_function(variable, shares)
    quantiles = values[chances.searchsorted((np.arange(Normal.bins[0]) + 0.5) / Normal.bins[0])]
    steps = np.diff(np.unique(quantiles if np.ptp(quantiles) else values))
    # A narrow class of a tenth of the rows must not be judged by the spacing in a wide one.
    return float(min(np.median(steps), 4 * np.quantile(steps, 0.1)))
