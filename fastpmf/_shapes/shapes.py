"""The shapes of all of a schema's variables, applied to stacked parameters."""

from collections.abc import Callable, Mapping
from itertools import groupby

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._parameters import Parameters, count_parameters
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema
from fastpmf._shapes.normal import Normal
from fastpmf._shapes.ordinal import Ordinal, fit_ordinal
from fastpmf._shapes.shape import Shape
from fastpmf._shapes.smooth import Smooth

SHAPES: dict[str, type[Shape]] = {
    "free": Shape,
    "smooth": Smooth,
    "ordinal": Ordinal,
    "normal": Normal,
}


class Shapes:
    """Does for every variable what `Shape` does for one. Free variables cost nothing."""

    def __init__(self, schema: Schema) -> None:
        self._offsets = schema.offsets
        self._shapes = {n: SHAPES[v.shape](v) for n, v in enumerate(schema) if v.shape != "free"}
        ordinal = [n for n, shape in self._shapes.items() if isinstance(shape, Ordinal)]
        # Ordinal variables of one size are solved together: these are their levels, in order.
        self._ordinal_levels = [
            np.array([self._offsets[n] + schema.variables[n].order for n in group])
            for _, group in groupby(sorted(ordinal, key=schema.sizes.item), schema.sizes.item)
        ]

    def count_parameters(self, rank: int) -> int:
        """Count the free parameters of one model."""
        saved = sum(
            Shape.count_parameters(shape, rank) - shape.count_parameters(rank)
            for shape in self._shapes.values()
        )
        return count_parameters(self._offsets, rank) - saved

    def tables(self, points: Parameters) -> Parameters:
        """Return what the E-step multiplies."""
        return self._each(points, lambda shape, point: shape.table(point))

    def tables_of(self, parameters: Parameters, normals: Mapping[Name, Floats]) -> Parameters:
        """Return a model's tables: its probabilities, but for the densities of its `normals`."""
        tables = parameters.copy()
        for n, shape in self._shapes.items():
            if isinstance(shape, Normal) and shape.variable.name in normals:
                tables.factor(n)[:] = shape.table(normals[shape.variable.name])
        return tables

    def gather(self, points: Parameters, tables: Parameters, counts: Parameters) -> None:
        """Turn the levels' expected counts into the counts of the next points, in place."""
        for n, shape in self._shapes.items():
            counts.factor(n)[:] = shape.gather(points.factor(n), tables.factor(n), counts.factor(n))

    def constrain(self, counts: Parameters) -> None:
        """Give the starts' ordinal variables their best tables, in place."""
        for levels in self._ordinal_levels:
            grid = counts.factors[:, levels]
            counts.factors[:, levels] = fit_ordinal(grid.reshape(-1, *grid.shape[2:])).reshape(
                grid.shape
            )

    def probabilities(self, points: Parameters) -> Parameters:
        """Return the parameters that `points` stand for."""
        return self._each(points, lambda shape, point: shape.factor(point))

    def points(self, parameters: Parameters) -> Parameters:
        """Undo `probabilities`, or come near where the parameters lack the shapes."""
        return self._each(parameters, lambda shape, factor: shape.point(factor))

    def log_scale(self, level_counts: Floats) -> float:
        """Return what the log-likelihood under `tables` has beyond that of the densities."""
        return sum(
            shape.log_scale * float(level_counts[self._offsets[n] : self._offsets[n + 1]].sum())
            for n, shape in self._shapes.items()
        )

    def normals(self, point: Parameters) -> dict[Name, Floats]:
        """Return one model's point of each normal variable, which its probabilities do not fix."""
        return {
            shape.variable.name: point.factor(n).copy()
            for n, shape in self._shapes.items()
            if isinstance(shape, Normal)
        }

    def _each(self, given: Parameters, change: Callable[[Shape, Floats], Floats]) -> Parameters:
        if not self._shapes:
            return given
        changed = given.copy()
        for n, shape in self._shapes.items():
            changed.factor(n)[:] = change(shape, given.factor(n))
        return changed
