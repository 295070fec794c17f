"""The stages for a target: a start with one class per label, and the finish."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import check_memory
from fastpmf._fit.plans.plan import Context
from fastpmf._parameters import Parameters
from fastpmf._parts.assign_groups import label_groups, regrouped
from fastpmf._parts.kinds import SHAPES
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema
from fastpmf._solvers.finish.descent import Descent
from fastpmf._solvers.finish.experts import ExpertFinisher
from fastpmf._solvers.finish.finisher import Finisher
from fastpmf._solvers.iterate import Run
from fastpmf._solvers.problem import Problem

# Steps at each penalty.
FINISH_STEPS = 12
# Stored cells that a finish sees, since it takes hundreds of passes.
FINISH_CELLS = 2_000_000


@dataclass(frozen=True)
class TargetStart:
    """Give each label of the target one class, in which the other variables are independent."""

    target: Name

    def __call__(self, context: Context, before: Run) -> Run:
        problem = context.problem
        start = one_class_per_label(problem, self.target)
        return Run(problem.shapes.points(Parameters.stack([start] * problem.n_sets)))


def one_class_per_label(problem: Problem, target: Name) -> Parameters:
    """Return the model in which the class is the target, and nothing else depends on it."""
    shares = problem.level_shares[problem.schema.span(target)]
    size = 80 * len(problem.level_shares) * len(shares)
    check_memory(size, f"A class for each label of {target!r}", "Bin it, or choose another init.")
    start = problem.independent(len(shares))
    start.weights[:] = shares
    start.factor(problem.schema.index(target))[:] = np.eye(len(shares))
    return start


@dataclass(frozen=True)
class Finish:
    """Move the fits to predict the target in the `labelled` rows, at each penalty in turn.

    Fits that have been finished go on from their last move. See `Finisher` for the rest.
    """

    target: Name
    labelled: Problem
    penalties: tuple[float, ...]
    by_label: bool = False
    main: float = 1.0
    n_steps: int = FINISH_STEPS

    def __call__(self, context: Context, before: Run) -> Run:
        problem, fits = context.problem, before.parameters
        finisher = copy.copy(before.finisher) or self._begin(problem, fits)
        finisher.n_passes, watch = before.n_iter, context.monitor.watch("finish", problem.schema)
        for number, penalty in enumerate(self.penalties, 1):
            if context.monitor.stopped:
                break
            fits = finisher.descend(self.labelled, penalty, self.n_steps)
            if watch:
                watch(number, before.objectives[0], fits.average())
        return replace(before, parameters=fits, n_iter=finisher.n_passes, finisher=finisher)

    def _begin(self, problem: Problem, fits: Parameters) -> Descent:
        target = problem.schema.index(self.target)
        if problem.schema.has_grouped_numbers:
            return ExpertFinisher(self.labelled, target, fits)
        return Finisher(problem, target, fits, self.by_label, self.main)


def without_grouped_numbers(problem: Problem) -> Problem:
    """Take the numbers out of their groups, so that a finish can move their tables."""
    schema = problem.schema
    if not schema.has_grouped_numbers:
        return problem
    # A variable with no bins had its shape only so as to join the numbers.
    joined = (v for v in schema if v.exact and v.edges is None and not SHAPES[v.shape].is_exact)
    free = {v.name: replace(v, shape="free", constants=()) for v in joined}
    apart = Schema((free.get(v.name, v) for v in schema), schema.columns)
    return problem.shaped(regrouped(apart, label_groups(schema, schema.dependent)))


def labelled_rows(problem: Problem, target: Name) -> Problem:
    """Keep the rows that have the target, or of large data a sample of them."""
    rows = problem.rows.having(problem.schema.index(target))
    n_rows = FINISH_CELLS * rows.n_rows // max(rows.n_cells, 1)
    return problem.on(rows.sample(max(n_rows, policy.SEARCH_FEWEST_ROWS), np.random.default_rng(0)))
