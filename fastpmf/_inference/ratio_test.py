"""The bootstrap likelihood-ratio test of one class fewer."""

import math
from dataclasses import replace

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import check_memory, check_seed
from fastpmf._base.errors import InputError
from fastpmf._base.progress import track
from fastpmf._fit.settings import request_of
from fastpmf._model import queries
from fastpmf._model.model import Model
from fastpmf._parameters import Parameters
from fastpmf._plans.plan import run
from fastpmf._plans.planner import make_plan
from fastpmf._plans.request import Request
from fastpmf._rows.blocks import Block, Sparse, best_layout, weights_of
from fastpmf._solvers.problem import Problem


def bootstrap_p_value(
    problem: Problem, block: Block, model: Model, n_draws: int, progress: bool
) -> float:
    """Find how often data from the model of one class fewer gains as much from the extra class."""
    if model.rank == 1:
        return math.nan
    weights = weights_of(block)
    if (weights != np.round(weights)).any():
        raise InputError(
            "The bootstrap test draws whole rows. Give whole weights, or leave it out."
        )
    check_memory(
        40 * weights.sum() * len(model.schema), "The test's draws", "Scale the weights down."
    )
    pattern = block.sparse().take(np.repeat(np.arange(len(block)), weights.astype(np.int64)))
    request = replace(request_of(model), rank=model.rank - 1, init="auto")
    null = run(make_plan(request, problem), problem).parameters[0]

    def gain(number: int) -> float:
        # The real rows, as number 0, get the very same effort as the draws, or the test is biased.
        rng = np.random.default_rng([request.seed, model.rank, number])
        drawn = problem.on(_simulate(null, pattern, rng)) if number else problem
        return _best_objective(drawn, model.rank - 1, rng) - _best_objective(drawn, model.rank, rng)

    gains = list(track(problem.pool.map(gain, range(n_draws + 1)), n_draws + 1, "test", progress))
    return int(np.count_nonzero(np.array(gains) >= gains[0])) / len(gains)


def _best_objective(problem: Problem, rank: int, rng: np.random.Generator) -> float:
    max_iter, tol = policy.RATIO_TEST_BUDGET
    request = Request(
        rank,
        "em",
        "random",
        policy.RATIO_TEST_STARTS,
        max_iter=max_iter,
        tol=tol,
        seed=check_seed(rng),
    )
    return float(run(make_plan(request, problem), problem).objectives[0])


def _simulate(parameters: Parameters, pattern: Sparse, rng: np.random.Generator) -> Block:
    """Draw new values for the cells that `pattern` observes."""
    classes = queries.draw_classes(parameters.weights, len(pattern), rng)[pattern.rows()]
    variables, offsets = pattern.variables(), pattern.offsets
    cells, order = np.empty_like(pattern.cells), np.argsort(variables, kind="stable")
    borders = np.searchsorted(variables[order], range(1, len(offsets) - 1))
    for n, places in enumerate(np.split(order, borders)):
        cells[places] = offsets[n] + queries.draw(parameters.factor(n), classes[places], rng)
    return best_layout(Sparse(offsets, pattern.bounds, cells))
