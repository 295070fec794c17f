"""Find the columns of many rare levels that decide a choice of rank.

A criterion charges each class for every level. A column of towns can so make a clear class cost
more than it gains, whether or not the towns have anything to do with it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fastpmf._analysis.selection.caveats import Caveat
from fastpmf._base.errors import listing
from fastpmf._base.threads import Pool
from fastpmf._fit.plans.plan import run
from fastpmf._fit.plans.planner import make_plan
from fastpmf._fit.plans.request import Request
from fastpmf._fit.settings import request_of
from fastpmf._io.tables.encoded import Encoded
from fastpmf._model import queries
from fastpmf._model.criteria import all_criteria
from fastpmf._model.model import Model
from fastpmf._model.moments import collapse_note
from fastpmf._parts.kinds import Shapes
from fastpmf._rows.blocks import Block, weights_of, without_empty_rows
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema
from fastpmf._solvers.problem import Problem

# More levels than a rating scale or a list of months has.
_MANY_LEVELS = 15
# Rows. Where most levels have fewer, each class's share of them is a rough guess.
_RARE_ROWS = 50


def decided_by_few(
    best: Model,
    models: Sequence[Model],
    rows: Encoded,
    asked: Request,
    criterion: str,
    cross_validate: Callable[[Problem, Block, Model], float],
    n_threads: int | None,
) -> Caveat | None:
    """Fit each rank again without any such columns, and say so if another is then preferred."""
    if len(models) == 1 or not (names := _costly_columns(best.counted_schema, rows, asked)):
        return None
    names = [name for own in names for name in _with_copies(best, own)]
    schema = _without(best.schema, names)
    block = without_empty_rows(rows.recode(schema).block)
    weights = weights_of(block)

    def loss(rest: Problem, model: Model) -> tuple[bool, float]:
        request = replace(request_of(model), init=asked.init, n_init=asked.n_init)
        parameters = run(make_plan(request, rest), rest).parameters[0]
        refitted = Model(schema, parameters, copies=model.copies)
        is_collapsed = collapse_note(refitted) is not None
        if criterion == "cv":
            return is_collapsed, -cross_validate(rest, block, model)
        total = float(weights @ queries.log_prob(block, refitted.parameters, 1))
        return is_collapsed, all_criteria(total, refitted.n_parameters, weights.sum())[criterion]

    with Pool(n_threads) as pool:
        rank = min(models, key=partial(loss, Problem.in_memory(schema, block, pool))).rank
    if rank == best.rank:
        return None
    n_levels = sum(len(best.schema[name].labels) for name in names)
    it, each = ("it", "it") if len(names) == 1 else ("them", "each one")
    return Caveat(
        f"The choice of rank {best.rank} rests on {listing(names)}, whose {n_levels:,} levels are "
        f"mostly rare, and hold most of the parameters. Without {it}, {criterion.upper()} prefers "
        f"rank {rank}.",
        f"Leave {each} out (--drop), or if it should define the classes, merge its rare levels.",
    )


def _costly_columns(schema: Schema, rows: Encoded, asked: Request) -> list[Name]:
    """Name the few columns of many rare levels, if they hold most of a class's parameters."""
    # Whoever names a column in one of these options, or in a group, means it to count.
    meant = {asked.target, *(asked.split or ()), *schema.skipped}
    many = [
        variable.name
        for variable in schema
        if len(variable.labels) >= _MANY_LEVELS
        and variable.is_free
        and variable.group is None
        and variable.name not in meant
    ]
    names = [name for name in many if _is_mostly_rare(rows, name)]
    if not 0 < len(names) < len(schema) / 2:
        return []
    return names if _class_cost(_without(schema, names)) < _class_cost(schema) / 2 else []


def _with_copies(model: Model, name: Name) -> tuple[Name, ...]:
    return next((group for group in model.stand_ins if name in group), (name,))


def _is_mostly_rare(rows: Encoded, name: Name) -> bool:
    codes, n_levels = rows.block.column(rows.schema.index(name)), len(rows.schema[name].labels)
    counts = np.bincount(codes, weights_of(rows.block), n_levels + 1)[1:]
    return bool(np.median(counts) < _RARE_ROWS)


def _without(schema: Schema, names: Sequence[Name]) -> Schema:
    return Schema(variable for variable in schema if variable.name not in names)


def _class_cost(schema: Schema) -> int:
    """Count the parameters that one more class adds."""
    shapes = Shapes(schema)
    return shapes.count_parameters(2) - shapes.count_parameters(1)
