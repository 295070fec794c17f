"""The kinds of shape and of part, and all of a schema's, applied to stacked parameters."""

from collections import defaultdict
from itertools import product
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, Mask
from fastpmf._parameters import Parameters, count_parameters
from fastpmf._parts.labels import JoinedLabels
from fastpmf._parts.normals.part import Normals
from fastpmf._parts.normals.shape import Normal
from fastpmf._parts.part import ExactShape, Part, collapsed_members, parts_in
from fastpmf._parts.poisson import Poisson
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema, Variable
from fastpmf._shapes.free import Free
from fastpmf._shapes.mixtures import MixtureSteps
from fastpmf._shapes.ordinal import Ordinal
from fastpmf._shapes.shape import Shape
from fastpmf._shapes.smooth import Linear, Smooth

SHAPES: dict[str, type[Shape]] = {
    "free": Free,
    "smooth": Smooth,
    "linear": Linear,
    "ordinal": Ordinal,
    "normal": Normal,
    "poisson": Poisson,
}


def shape_of(variable: Variable) -> Shape:
    """Return the form of a variable's factor."""
    return SHAPES[variable.shape](variable)


def directions(variable: Variable, shares: Floats, main: float) -> Floats | None:
    """Return `Shape.directions`. Two levels have only one way to move, whatever their shape."""
    return shape_of(variable).directions(shares, main) if len(shares) > 2 else None


def parts_of(schema: Schema) -> list[Part]:
    """List a schema's groups of dependent variables, and then its lone ones of each exact shape."""
    parts: list[Part] = []
    for names in schema.dependent:
        scales = [scale for name in names if (scale := shape_of(schema[name]).scale())]
        parts.append(Normals(schema, names, scales) if scales else JoinedLabels(schema, names))
    lone: dict[type[ExactShape], list[Name]] = defaultdict(list)
    for variable in (v for v in schema if v.exact and v.group is None):
        if issubclass(shape := SHAPES[variable.shape], ExactShape):
            lone[shape].append(variable.name)
    return parts + [shape.part(schema, names) for shape, names in lone.items()]


class Shapes:
    """Does for every variable what a `Shape` or a `Part` does. Free variables cost nothing."""

    def __init__(self, schema: Schema) -> None:
        self._offsets = schema.offsets
        self.parts = parts_of(schema)
        self._members = {n for part in self.parts for n in part.places}
        shaped = (n for n, v in enumerate(schema) if not v.is_free and n not in self._members)
        self._shapes = {n: shape_of(schema.variables[n]) for n in shaped}
        # Variables of one constraint and size are solved together: here are their levels, in order.
        alike = defaultdict(list)
        for n, shape in self._shapes.items():
            if constrain := type(shape).constrain:
                alike[constrain, schema.sizes[n]].append(self._offsets[n] + shape.variable.order)
        self._constrained = [(key[0], np.array(levels)) for key, levels in alike.items()]
        mixtures = {n: shape.mixture for n, shape in self._shapes.items() if shape.mixture}
        self._mixtures = MixtureSteps(mixtures, self._offsets) if mixtures else None

    def count_parameters(self, rank: int) -> int:
        """Count the free parameters of one model."""
        saved = sum(
            Free(shape.variable).count_parameters(rank) - shape.count_parameters(rank)
            for shape in self._shapes.values()
        )
        saved += rank * sum(int(self._offsets[n + 1] - self._offsets[n]) - 1 for n in self._members)
        in_parts = sum(part.count_parameters(rank) for part in self.parts)
        return count_parameters(self._offsets, rank) - saved + in_parts

    def tables(self, points: Parameters) -> Parameters:
        """Return what the E-step multiplies."""
        return self._mixtures.tables(points) if self._mixtures else points

    def gather(self, points: Parameters, tables: Parameters, counts: Parameters) -> None:
        """Turn the levels' expected counts into the counts of the next points, in place."""
        if self._mixtures:
            self._mixtures.gather(points, tables, counts)

    def constrain(self, counts: Parameters) -> None:
        """Give the starts' constrained variables and parts their best parameters, in place."""
        for constrain, levels in self._constrained:
            grid = counts.factors[:, levels]
            best = constrain(grid.reshape(-1, *grid.shape[2:]))
            counts.factors[:, levels] = best.reshape(grid.shape)
        for part in self.parts:
            counts.signed[part][:] = part.maximise(counts.signed[part])

    def probabilities(self, points: Parameters) -> Parameters:
        """Return the parameters that `points` stand for."""
        found = self.tables(points)
        if self.parts:
            found = found.copy()
            for part in self.parts:
                part.write_factors(found)
        return found

    def points(self, parameters: Parameters) -> Parameters:
        """Undo `probabilities`, or come near where the parameters lack the shapes."""
        if not self._shapes:
            return parameters
        points = parameters.copy()
        for n, shape in self._shapes.items():
            points.factor(n)[:] = shape.point(parameters.factor(n))
        return points

    def with_parts(self, parameters: Parameters, earlier: Parameters | None = None) -> Parameters:
        """Add the blocks that are lacking: as `earlier` has them, or else from the factors."""
        lacking: dict[Any, Floats] = {
            p: p.from_factors(parameters) for p in self.parts if p not in parameters.signed
        }
        if earlier is not None:
            for other, (part, block) in product(parts_in(earlier), lacking.items()):
                part.from_other(other, earlier.signed[other], block)
        return parameters.with_signed({**lacking, **parameters.signed}) if lacking else parameters

    def clear_members(self, counts: Parameters) -> None:
        """Zero the factors that parts stand in for, in place."""
        for n in self._members:
            counts.factor(n)[:] = 0

    def collapsed(self, points: Parameters) -> Mask:
        """Mark the starts in which some class has collapsed."""
        found = np.zeros(points.n_starts, bool)
        for part in self.parts:
            found |= collapsed_members(points, part).any(axis=(1, 2))
        return found
