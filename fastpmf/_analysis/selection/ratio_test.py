"""The bootstrap likelihood-ratio test of one class fewer."""

import math
from dataclasses import replace

import numpy as np

from fastpmf._base.checks import check_memory, check_seed
from fastpmf._base.errors import InputError
from fastpmf._base.progress import track
from fastpmf._fit.plans.plan import Plan, Stage, run
from fastpmf._fit.plans.planner import make_plan
from fastpmf._fit.plans.stages import em
from fastpmf._fit.plans.starts import GivenStarts, RandomStarts
from fastpmf._fit.settings import request_of
from fastpmf._io.tables.skips import hide_unasked
from fastpmf._model import draws
from fastpmf._model.model import Model
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Block, Dense, best_layout, weights_of
from fastpmf._schema.schema import Schema
from fastpmf._solvers.iterate import Budget
from fastpmf._solvers.problem import Problem

# Passes and tolerance. The test fits twice per draw, and needs equal effort more than precision.
RATIO_TEST_BUDGET = 150, 1e-6
# Nats that three of its passes must gain besides. Its statistic varies by several.
RATIO_TEST_NATS = 0.3
# Starts of the ratio test's larger model. Too few would make the test depend on luck.
RATIO_TEST_STARTS, RATIO_TEST_FINALISTS = 8, 2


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
    pattern = block.take(np.repeat(np.arange(len(block)), weights.astype(np.int64))).dense()
    request = replace(request_of(model), rank=model.rank - 1, init="auto", finish=None)
    null = run(make_plan(request, problem), problem).parameters[0]
    max_iter, tol = RATIO_TEST_BUDGET
    tol = max(tol, RATIO_TEST_NATS / max(problem.entropy, 1))
    budget = Budget(max_iter, tol, RATIO_TEST_FINALISTS)

    def gain(number: int) -> float:
        # The real rows, as number 0, get the very same effort as the draws, or the test is biased.
        rng = np.random.default_rng([request.seed, model.rank, number])
        drawn = problem.on(_simulate(null, pattern, model.schema, rng)) if number else problem
        # The smaller model made these rows, or is their best fit, so it needs no other start.
        starts = (
            GivenStarts(drawn.shapes.points(drawn.near(null).as_start())),
            RandomStarts(model.rank, RATIO_TEST_STARTS),
        )
        fewer, more = (_best_objective(drawn, each, budget, rng) for each in starts)
        return fewer - more

    gains = list(track(problem.pool.map(gain, range(n_draws + 1)), n_draws + 1, "test", progress))
    return int(np.count_nonzero(np.array(gains) >= gains[0])) / len(gains)


def _best_objective(
    problem: Problem, starts: Stage, budget: Budget, rng: np.random.Generator
) -> float:
    return float(run(Plan((starts, em(budget)), check_seed(rng)), problem).objectives[0])


def _simulate(
    parameters: Parameters, pattern: Dense, schema: Schema, rng: np.random.Generator
) -> Block:
    """Draw new values for the cells that `pattern` observes."""
    drawn = draws.draw_block(
        parameters, draws.draw_classes(parameters.weights, len(pattern), rng), rng
    )
    gaps = pattern.codes == 0
    # The model itself says who is asked.
    gaps[[schema.index(name) for name in schema.skipped]] = False
    drawn.codes[gaps] = 0
    hide_unasked(drawn.codes, schema)
    return best_layout(drawn)
