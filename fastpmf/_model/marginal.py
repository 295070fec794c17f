"""The distribution of some of a model's variables: summed over the rest, or given it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, check_memory
from fastpmf._base.errors import InputError
from fastpmf._io.inputs.align import own_row, row_values
from fastpmf._io.tables.choices import NO, YES
from fastpmf._model import queries
from fastpmf._model.model import Model
from fastpmf._parameters import Parameters, Signed
from fastpmf._parts.distribution import Distribution
from fastpmf._parts.kinds import Shapes
from fastpmf._parts.part import parts_in
from fastpmf._rows.blocks import Sparse
from fastpmf._schema.labels import Label, Name
from fastpmf._schema.schema import Schema


def marginal(model: Model, names: Sequence[Name], given: Any = None) -> Floats:
    """Build the joint table of a few variables, within an event or None."""
    shape, events = [len(model.schema[name].labels) for name in names], model.events
    event = {} if given is None else events.read_given(given)[0]
    places, tables = list(map(model.schema.index, names)), {}
    # What the event says of an item that is asked for goes into that item's table.
    for each, members in asked_members(model, names):
        item = next(item for item in each.part.items if members[0] in item)
        own = {m: event.pop(each.part.places[m]) for m in item if each.part.places[m] in event}
        joined = tuple(each.part.names[member] for member in members)
        _check_room([len(each.factors[member]) for member in members], 3 * model.rank, len(names))
        tables[joined] = each.joint_table(members, own)
    for name, n in zip(names, places, strict=True):
        if n not in model.queried.members:
            tables[name,] = events.margin(n).table(event.pop(n, None))
    weights = events.with_classes([event])[0] if event else model.weights

    factors, half = list(tables.values()), len(tables) // 2
    halves = [math.prod(map(len, each)) for each in (factors[:half], factors[half:])]
    _check_room(shape, 1 + sum(halves) * model.rank / math.prod(shape), len(names))
    order = [names.index(name) for members in tables for name in members]
    cells = joint_cells(weights, factors)
    if given is not None:
        cells /= max(cells.sum(), 1e-300)
    return cells.reshape([shape[n] for n in order]).transpose(np.argsort(order))


def asked_members(model: Model, names: Sequence[Name]) -> Iterator[tuple[Distribution, list[int]]]:
    """Yield the part of each item that holds some of `names`, and those members."""
    for each in model.queried.distributions:
        for item in each.part.items:
            own = {each.part.names[member]: member for member in item}
            if members := [own[name] for name in names if name in own]:
                yield each, members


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
    for name, value in evidence.items():
        if isinstance(value, slice | set | frozenset | list):
            raise InputError(
                f"condition takes one value for {name!r}, not {value!r}. For a set or a range, "
                "pass the event as given to probability, marginal or sample."
            )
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

    if distributions := model.queried.distributions:
        (known,) = row.listed()
        given: dict[Signed, Floats] = {}
        for each in distributions:
            given[each.part] = each.block
            if not known.keys().isdisjoint(each.part.places):
                given[each.part], factors = each.given(known)
                for name, factor in zip(each.part.names, factors, strict=True):
                    if name in rest:
                        parameters.factor(rest.index(name))[:] = factor
        blocks = Shapes(rest).with_parts(parameters, model.parameters.with_signed(given))
        # What a finish has turned into plain tables stays so.
        parts = [p for p in parts_in(blocks) if schema.index(p.names[0]) in model.queried.members]
        parameters = parameters.with_signed({part: blocks.signed[part] for part in parts})
    return Model(rest, parameters, None, model.n_members, model.members)
