"""Carry a group of numbers over to members that have gained values, labels or bins."""

from dataclasses import replace

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._parameters import Parameters
from fastpmf._parts.assign_groups import regrouped
from fastpmf._parts.kinds import SHAPES, shape_of
from fastpmf._parts.normals.moments import Moments
from fastpmf._parts.normals.part import Normals
from fastpmf._parts.part import parts_in
from fastpmf._schema.schema import Schema, Variable
from fastpmf._shapes.scales import Scale

# The points of a class's normal by which it is followed to another scale.
_N_POINTS = 15


def without_unordered(schema: Schema, earlier: Schema) -> Schema:
    """Take out of its group of numbers each label whose new levels have no place in its order."""

    def has_lost_order(variable: Variable) -> bool:
        if not variable.exact or variable.numeric:
            return False
        is_given = variable.declared or variable.ordered or variable.ranked
        has_grown = len(variable.labels) > len(earlier[variable.name].labels)
        return has_grown and (is_given or not variable.has_order)

    if not (gone := {variable.name for variable in schema if has_lost_order(variable)}):
        return schema
    groups = [tuple(name for name in group if name not in gone) for group in schema.dependent]
    # A member with no bins had its shape only so as to join the others.
    alone = (schema[group[0]] for group in groups if len(group) == 1)
    gone.update(v.name for v in alone if v.edges is None and not SHAPES[v.shape].is_exact)
    variables = (
        replace(v, shape="free", constants=(), group=None, exact=False) if v.name in gone else v
        for v in schema
    )
    return regrouped(Schema(variables, schema.columns), tuple(g for g in groups if len(g) > 1))


def rescaled(parameters: Parameters, schema: Schema) -> Parameters:
    """Move each joint normal to the scores that its members have under `schema`."""
    blocks = dict(parameters.signed)
    for part in parts_in(parameters):
        if not isinstance(part, Normals) or part.size == 1:
            continue
        sizes, means, covariances = Moments.of(blocks[part])
        means, slopes = means.copy(), np.ones(means.shape)
        for n, old in enumerate(part.scales):
            variable = schema[old.variable.name]
            # The part itself moves the scores of a normal shape, which are straight lines.
            if variable.constants != old.variable.constants and old.unit is None and variable.exact:
                deviations = np.sqrt(covariances[..., n, n])
                means[..., n], slopes[..., n] = _moved(old, variable, means[..., n], deviations)
        covariances = covariances * slopes[..., None] * slopes[..., None, :]
        blocks[part] = Moments(sizes, means, covariances).block()
    return parameters.with_signed(blocks)


def _moved(old: Scale, variable: Variable, means: Floats, spreads: Floats) -> tuple[Floats, Floats]:
    """Return some normals' means on a variable's new scale, and how far that stretches each."""
    new, earlier = shape_of(variable).scale(), old.variable
    assert new is not None
    values = earlier.quantities
    same = values if earlier.numeric else variable.quantities[variable.positions(earlier.array)]
    before, after = old.scores(values)[old.order], new.scores(same)[old.order]
    # The map goes through the old levels, and beyond them keeps its overall slope.
    slope = (after[-1] - after[0]) / (before[-1] - before[0])
    points, weights = np.polynomial.hermite_e.hermegauss(_N_POINTS)
    scores, weights = means[..., None] + spreads[..., None] * points, weights / weights.sum()
    scores = slope * scores + np.interp(scores, before, after - slope * before)
    return scores @ weights, scores @ (weights * points) / spreads
