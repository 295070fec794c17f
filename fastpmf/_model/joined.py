"""A model of independent, free tables, in which each group of labels is one variable."""

from dataclasses import replace

import numpy as np

from fastpmf._model.model import Model
from fastpmf._parameters import Parameters
from fastpmf._parts.part import parts_in
from fastpmf._rows.blocks import Block, Dense
from fastpmf._schema.schema import Schema, Variable


def joined(model: Model, block: Block | None) -> tuple[Model, Block | None]:
    """Return such a model and its rows, given no group of numbers. A gap in a member is a gap."""
    parameters, counted = model.parameters, model.counted_schema
    groups = [part for part in parts_in(parameters) if part.names in counted.dependent]
    tables = [parameters.signed[group].reshape(-1, model.rank) for group in groups]
    variables = [
        replace(variable, shape="free", exact=False, equal_variance=False)
        for variable in counted
        if variable.group is None
    ]
    lone = [model.schema.index(variable.name) for variable in variables]
    variables += [
        Variable(group.names, tuple(range(len(table))))
        for group, table in zip(groups, tables, strict=True)
    ]
    schema = Schema(variables)
    factors = np.vstack([*map(parameters.factor, lone), *tables])
    free = Model(schema, Parameters.of(factors, model.weights, schema.offsets))
    if block is None or not (groups or model.stand_ins):
        return free, block if block is None else replace(block, numbers={})
    codes = block.dense().codes
    columns = list(codes[lone])
    for group in groups:
        levels = codes[group.places].astype(np.int64) - 1
        combinations = np.ravel_multi_index(tuple(levels), group.shape, mode="clip")
        columns.append((combinations + 1) * (levels >= 0).all(axis=0))
    return free, Dense(schema.offsets, np.array(columns, np.uint16), block.weights)
