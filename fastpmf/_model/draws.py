"""Draw rows, and the gaps of rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, Ints, Seed, check_integer, check_memory, check_seed
from fastpmf._io.tables.columns import as_column
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.skips import hide_unasked
from fastpmf._model import queries
from fastpmf._model.events import in_part
from fastpmf._model.frozen import FrozenParameters
from fastpmf._model.model import Model
from fastpmf._parameters import Parameters
from fastpmf._parts.margins import Drawn, draw, pick
from fastpmf._rows.blocks import Block, Dense, Sparse
from fastpmf._schema.schema import Schema
from fastpmf._schema.spans import Event, admitted


def draw_classes(weights: Floats, n_rows: int, rng: np.random.Generator) -> Ints:
    """Draw each row's class."""
    return draw(weights[:, None], np.zeros(n_rows, np.int64), rng)


def draw_gaps(
    block: Block,
    schema: Schema,
    parameters: Parameters,
    gaps: Mapping[int, Ints],
    rng: np.random.Generator,
    n_threads: int | None,
) -> list[Drawn]:
    """Draw each row's class given its cells, and then each variable in the rows of its `gaps`."""
    classes, points = np.empty(len(block), np.int64), rng.random(len(block))

    def pick_classes(evidence: queries.Evidence) -> None:
        classes[evidence.rows] = pick(evidence.posterior, points[evidence.rows])

    queries.for_each_chunk(block, parameters, n_threads, pick_classes)
    members = _draw_parts(block, parameters, classes, rng)
    found = []
    for n, rows in gaps.items():
        variable, factor = schema.variables[n], parameters.factor(n)
        drawn = members[n].take(rows) if n in members else Drawn(draw(factor, classes[rows], rng))
        if (again := np.flatnonzero(drawn.levels == variable.pool)).size:
            drawn.levels[again] = draw(variable.without_pool(factor.T).T, classes[rows[again]], rng)
        found.append(drawn)
    return found


def draw_block(
    parameters: Parameters, classes: Ints, rng: np.random.Generator, known: Mapping[int, Drawn] = {}
) -> Dense:
    """Draw a complete row of each of these classes, but for the variables that are `known`."""
    offsets, bounds = parameters.offsets, np.zeros(len(classes) + 1, np.int64)
    gaps = Sparse(offsets, bounds, np.empty(0, np.uint32))
    members = _draw_parts(gaps, parameters, classes, rng, known)
    codes = np.empty((len(offsets) - 1, len(classes)), np.uint16)
    for n, column in enumerate(codes):
        column[:] = 1 + (
            members[n].levels if n in members else draw(parameters.factor(n), classes, rng)
        )
    numbers = {n: drawn.values for n, drawn in members.items() if drawn.values is not None}
    return Dense(offsets, codes, numbers=numbers)


def draw_rows(model: Model, n_rows: int, seed: Seed, given: Any = None) -> tuple[Encoded, Ints]:
    """Draw rows, with gaps only for questions that are not asked. Also return their classes."""
    schema, n_rows = model.schema, check_integer("n_rows", n_rows, 0)
    size = n_rows * (2 * len(schema) + 48 + 40 * len(schema.exact_bins))
    check_memory(size, f"{n_rows:,} rows", "Draw them in parts.")
    rng = np.random.default_rng(check_seed(seed))
    event, weights = ({}, model.weights) if given is None else model.events.read_given(given)
    classes, originals = draw_classes(weights, n_rows, rng), {}
    block = draw_block(model.queried, classes, rng, _draw_within(model, event, classes, rng))
    for n, (variable, codes) in enumerate(zip(schema, block.codes, strict=True)):
        if variable.contents is not None:
            values = Drawn(codes.astype(np.int64) - 1, block.numbers.get(n)).labels(variable, rng)
            originals[variable.name] = as_column(values, variable.name)
            if n in block.numbers:
                codes[:] = 1 + variable.positions(values)
    hide_unasked(block.codes, schema)
    for name in schema.skipped.keys() & originals.keys():
        is_asked = block.codes[schema.index(name)] > 0
        originals[name] = replace(originals[name], index=originals[name].index * is_asked)
    rows = Encoded(schema, Dense(schema.offsets, block.codes), originals=originals)
    return rows.without(schema.skipped.values()) if schema.skipped else rows, classes


def _draw_within(
    model: Model, event: Event, classes: Ints, rng: np.random.Generator
) -> dict[int, Drawn]:
    """Draw the variables that an event names, and the other members of their parts."""
    found: dict[int, Drawn] = {}
    for each in model.queried.distributions:
        if own := in_part(each, event):
            found.update(zip(each.part.places, each.draw_within(own, classes, rng), strict=True))
    for n in sorted(event):
        variable, margin = model.schema.variables[n], model.events.margin(n)
        levels, values = found[n] if n in found else margin.draw(event[n], classes, rng)
        if values is None or variable.contents is None:
            ranks = admitted(event[n], np.argsort(margin.order)[levels])
            found[n] = Drawn(margin.order[ranks.astype(np.int64)])
        else:
            found[n] = Drawn(levels, admitted(event[n], values))
    return found


def _draw_parts(
    block: Block,
    parameters: Parameters,
    classes: Ints,
    rng: np.random.Generator,
    known: Mapping[int, Drawn] = {},
) -> dict[int, Drawn]:
    """Complete each part that is not `known`, given each row's class and observed members."""
    found = dict(known)
    for each in FrozenParameters.freeze(parameters).distributions:
        if each.part.places[0] not in known:
            found.update(zip(each.part.places, each.draw(block, classes, rng), strict=True))
    return found
