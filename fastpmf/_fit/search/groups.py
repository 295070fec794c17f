"""Pose rows with groups, and propose those of labels for the held-out search to judge."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats
from fastpmf._marginals.marginal_counts import pair_totals
from fastpmf._parts.assign_groups import Groups, obstacle, regrouped
from fastpmf._parts.assign_shapes import NamedShapes, with_shape
from fastpmf._schema.schema import Schema, Variable
from fastpmf._solvers.problem import Problem

# Share of a variable's entropy that another must explain for the two to be joined.
DETERMINED_SHARE = 0.9
# Labels in one automatic group.
MOST_JOINED = 4


def with_groups(problem: Problem, groups: Groups, shapes: NamedShapes = ()) -> Problem:
    """Pose the same rows with these groups too, if there are any, and their members' shapes."""
    if not groups:
        return problem
    schema, variables = problem.schema, {variable.name: variable for variable in problem.schema}
    for name, shape in shapes:
        variables[name] = with_shape(schema[name], shape, problem.level_shares[schema.span(name)])
    shaped = Schema(variables.values(), schema.columns)
    return problem.shaped(regrouped(shaped, (*schema.dependent, *groups)))


def with_bins_alone(problem: Problem) -> Problem:
    """Drop the values that were kept for groups, so that rows merge as in a fit that has none."""
    if not problem.has_rows or all(variable.edges is None for variable in problem.schema):
        return problem
    return Problem(problem.rows.without_spare_values(), problem.pool)


def _is_small_group(members: Sequence[Variable]) -> bool:
    """Return whether variables of labels have few enough combinations to be joined unasked."""
    n_states = math.prod(len(variable.labels) + 1 for variable in members)
    return len(members) <= MOST_JOINED and n_states <= policy.MOST_JOINED_STATES


def groups_of_labels(problem: Problem) -> Groups:
    """Join free variables of which one nearly determines another, as a code does its name."""
    free = [v for v in problem.schema if v.is_free and len(v.labels) > 1 and not v.group]
    schema = Schema(v for v in free if len(v.labels) ** 2 < policy.MOST_JOINED_STATES)
    if len(schema) < 2 or schema.offsets[-1] > policy.SPA_START_LEVELS_FOR_CTD:
        return ()
    rows = replace(problem.some_rows, numbers={})
    shared, entropies = _information(problem.on(rows).recode(schema))
    firsts, seconds = np.nonzero((shared >= DETERMINED_SHARE * entropies) & (shared > 0))

    groups: dict[int, tuple[int, ...]] = {n: (n,) for n in range(len(schema))}
    for pair in np.argsort(-shared[firsts, seconds], kind="stable"):
        one, other = groups[firsts[pair]], groups[seconds[pair]]
        members = [schema.variables[n] for n in (*one, *other)]
        if one != other and _is_small_group(members) and not obstacle(members):
            groups.update(dict.fromkeys((*one, *other), tuple(sorted((*one, *other)))))
    joined = sorted({group for group in groups.values() if len(group) > 1})
    return tuple(tuple(schema.names[n] for n in group) for group in joined)


def _information(problem: Problem) -> tuple[Floats, Floats]:
    """Return the nats that each pair shares beyond chance, and that the first of it has in all."""
    counts, schema = problem.pairs.counts, problem.schema
    totals, owners = problem.pairs.totals, schema.owners
    # Each level's count among the rows that observe each other variable.
    margins = np.add.reduceat(counts, schema.offsets[:-1], axis=1)
    margins[np.arange(len(owners)), owners] = 0
    whole = _x_log_x(totals)
    alone = whole - np.add.reduceat(_x_log_x(margins), schema.offsets[:-1])
    together = whole - pair_totals(_x_log_x(counts), schema.offsets)
    n_levels = np.add.reduceat(margins > 0, schema.offsets[:-1], dtype=np.int64)
    n_cells = pair_totals((counts > 0).astype(np.float64), schema.offsets)
    # Each cell that occurs had to be learnt, so a variable of many rare levels determines nothing.
    chance = np.maximum(n_cells, np.maximum(n_levels, n_levels.T))
    return np.where(totals > 0, alone + alone.T - together - chance, 0), alone


def _x_log_x(counts: Floats) -> Floats:
    return np.asarray(counts * np.log(np.maximum(counts, 1e-300)))
