"""The distribution of some of a model's variables: summed over the rest, or given it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fastpmf._base.checks import Floats, check_memory
from fastpmf._io.inputs.align import own_row, row_values
from fastpmf._io.tables.choices import NO, YES
from fastpmf._model import queries
from fastpmf._model.model import Model
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Sparse
from fastpmf._rows.grouped import read_scores
from fastpmf._schema.labels import Label, Name
from fastpmf._schema.schema import Schema
from fastpmf._shapes.groups.group import Group, groups_in
from fastpmf._shapes.groups.labels import LabelGroup
from fastpmf._shapes.groups.normals import NormalGroup
from fastpmf._shapes.shapes import Shapes


def marginal(model: Model, names: Sequence[Name]) -> Floats:
    """Build the joint table of a few variables."""
    shape = [len(model.schema[name].labels) for name in names]
    tables = {(name,): model.factor(name) for name in names}
    for group in groups_in(model.queried):
        if len(members := [name for name in names if name in group.names]) > 1:
            _check_room([len(tables.pop((name,))) for name in members], model.rank, len(names))
            places = [group.names.index(name) for name in members]
            tables[tuple(members)] = group.joint_table(model.queried.signed[group], places)

    factors, half = list(tables.values()), len(tables) // 2
    halves = [math.prod(map(len, each)) for each in (factors[:half], factors[half:])]
    _check_room(shape, 1 + sum(halves) * model.rank / math.prod(shape), len(names))
    order = [names.index(name) for members in tables for name in members]
    cells = joint_cells(model.weights, factors)
    return cells.reshape([shape[n] for n in order]).transpose(np.argsort(order))


def joint_cells(weights: Floats, factors: Sequence[Floats]) -> Floats:
    """List the cells of the factors' joint table. Multiplying each half apart saves memory."""
    rank, half = len(weights), len(factors) // 2
    down, across = weights[None], np.ones((1, rank))
    for factor in factors[:half]:
        down = (down[:, None] * factor).reshape(-1, rank)
    for factor in factors[half:]:
        across = (across[:, None] * factor).reshape(-1, rank)
    return (down @ across.T).ravel()


def _check_room(shape: Sequence[int], n_copies: float, n_variables: int) -> None:
    check_memory(
        8 * math.prod(shape) * n_copies,
        f"The marginal of {n_variables} variables",
        "Ask for fewer variables, or use log_prob for the cells that you need.",
    )


def condition(model: Model, evidence: Mapping[Name, Label]) -> Model:
    """Return the model of the other variables, given `evidence`."""
    schema, evidence = model.schema, own_row(model.schema, evidence)
    # Whoever answered was asked.
    evidence = {**{schema.skipped[n]: YES for n in evidence if n in schema.skipped}, **evidence}
    cells = [schema.span(n).start + schema[n].require(label) for n, label in evidence.items()]
    bounds, numbers = np.array([0, len(cells)]), row_values(schema, evidence)
    row = Sparse(schema.offsets, bounds, np.array(cells, np.uint32), numbers=numbers)
    (weights,) = queries.posterior(row, model.queried, 1)
    # A question that was not asked has no answer to model.
    gone = {*evidence, *(n for n, asked in schema.skipped.items() if evidence.get(asked) == NO)}
    kept = np.repeat([name not in gone for name in schema.names], schema.sizes).astype(bool)
    rest = Schema(variable for variable in schema if variable.name not in gone)
    parameters = Parameters.of(model.parameters.factors[kept], weights, rest.offsets)

    if groups := groups_in(model.parameters):
        given = {g: _given(g, model.parameters.signed[g], row) for g in groups}
        shapes = Shapes(rest)
        parameters = shapes.with_groups(parameters, model.parameters.with_signed(given))
        for group in shapes.groups:
            group.write_factors(parameters)
    return Model(rest, parameters, None, model.n_members, model.members)


def _given(group: Group, block: Floats, row: Sparse) -> Floats:
    """Condition a group's block on the members that a row observes."""
    levels = {m: int(code) - 1 for m, n in enumerate(group.places) if (code := row.column(n)[0])}
    if not (levels and group.is_queried):
        return block
    if isinstance(group, LabelGroup):
        return group.given(block, levels)
    assert isinstance(group, NormalGroup)
    scores = read_scores(group, row)[0][:, 0]
    return group.given(block, {member: scores[member] for member in levels})
