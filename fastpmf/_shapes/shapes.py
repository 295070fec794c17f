"""The shapes of all of a schema's variables, applied to stacked parameters."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._parameters import Parameters, count_parameters
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema, Variable
from fastpmf._shapes.free import Free
from fastpmf._shapes.normal import Normal
from fastpmf._shapes.ordinal import Ordinal
from fastpmf._shapes.shape import Shape
from fastpmf._shapes.smooth import Smooth

SHAPES: dict[str, type[Shape]] = {
    "free": Free,
    "smooth": Smooth,
    "ordinal": Ordinal,
    "normal": Normal,
}


def shape_of(variable: Variable) -> Shape:
    """Return the form of a variable's factor."""
    return SHAPES[variable.shape](variable)


def directions(variable: Variable, shares: Floats, main: float) -> Floats | None:
    """Return `Shape.directions`. Two levels have only one way to move, whatever their shape."""
    return shape_of(variable).directions(shares, main) if len(shares) > 2 else None


class Shapes:
    """Does for every variable what `Shape` does for one. Free variables cost nothing."""

    def __init__(self, schema: Schema) -> None:
        self._offsets = schema.offsets
        self._shapes = {n: shape_of(v) for n, v in enumerate(schema) if v.shape != "free"}
        # Variables of one constraint and size are solved together: here are their levels, in order.
        alike = defaultdict(list)
        for n, shape in self._shapes.items():
            if constrain := type(shape).constrain:
                alike[constrain, schema.sizes[n]].append(self._offsets[n] + shape.variable.order)
        self._constrained = [(key[0], np.array(levels)) for key, levels in alike.items()]

    def count_parameters(self, rank: int) -> int:
        """Count the free parameters of one model."""
        saved = sum(
            Free(shape.variable).count_parameters(rank) - shape.count_parameters(rank)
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
            if shape.variable.name in normals:
                tables.factor(n)[:] = shape.table(normals[shape.variable.name])
        return tables

    def gather(self, points: Parameters, tables: Parameters, counts: Parameters) -> None:
        """Turn the levels' expected counts into the counts of the next points, in place."""
        for n, shape in self._shapes.items():
            counts.factor(n)[:] = shape.gather(points.factor(n), tables.factor(n), counts.factor(n))

    def constrain(self, counts: Parameters) -> None:
        """Give the starts' constrained variables their best tables, in place."""
        for constrain, levels in self._constrained:
            grid = counts.factors[:, levels]
            best = constrain(grid.reshape(-1, *grid.shape[2:]))
            counts.factors[:, levels] = best.reshape(grid.shape)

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
            if shape.is_density
        }

    def _each(self, given: Parameters, change: Callable[[Shape, Floats], Floats]) -> Parameters:
        if not self._shapes:
            return given
        changed = given.copy()
        for n, shape in self._shapes.items():
            changed.factor(n)[:] = change(shape, given.factor(n))
        return changed
