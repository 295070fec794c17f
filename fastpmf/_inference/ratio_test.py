"""The bootstrap likelihood-ratio test of one class fewer."""

import math
from dataclasses import replace

import numpy as np

from fastpmf._base.checks import Floats, check_memory, check_seed
from fastpmf._base.errors import InputError
from fastpmf._base.progress import track
from fastpmf._model import queries
from fastpmf._model.pmf import JointPMF
from fastpmf._plans.chain import Chain
from fastpmf._plans.settings import Settings, settings_of
from fastpmf._rows.blocks import Block, Sparse, best_layout, weights_of
from fastpmf._solvers.problem import Problem

_QUICK = Settings(method="em", init="random", n_init=8, smoothing=0, max_iter=150, tol=1e-6)


def bootstrap_p_value(
    problem: Problem, block: Block, model: JointPMF, n_draws: int, progress: bool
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
        40 * weights.sum() * len(model.variables), "The test's draws", "Scale the weights down."
    )
    pattern = block.sparse().take(np.repeat(np.arange(len(block)), weights.astype(np.int64)))
    settings = replace(settings_of(model), rank=model.rank - 1, init="auto")
    null = Chain(problem, settings).run().params[0]

    def gain(number: int) -> float:
        # The real rows, as number 0, get the very same effort as the draws, or the test is biased.
        rng = np.random.default_rng([settings.seed, model.rank, number])
        own = problem.on(_simulate(null, pattern, rng)) if number else problem
        fewer, more = (replace(_QUICK, rank=model.rank - n, seed=check_seed(rng)) for n in (1, 0))
        return float(Chain(own, fewer).run().objectives[0] - Chain(own, more).run().objectives[0])

    gains = list(track(problem.pool.map(gain, range(n_draws + 1)), n_draws + 1, "test", progress))
    return sum(own >= gains[0] for own in gains) / len(gains)


def _simulate(params: Floats, pattern: Sparse, rng: np.random.Generator) -> Block:
    """Draw new values for the cells that `pattern` observes."""
    classes = queries.draw(params[-1][:, None], np.zeros(len(pattern), np.int64), rng)[
        pattern.rows()
    ]
    variables, offsets = pattern.variables(), pattern.offsets
    cells, order = np.empty_like(pattern.cells), np.argsort(variables, kind="stable")
    for n, own in enumerate(
        np.split(order, np.searchsorted(variables[order], range(1, len(offsets) - 1)))
    ):
        cells[own] = offsets[n] + queries.draw(
            params[offsets[n] : offsets[n + 1]], classes[own], rng
        )
    return best_layout(Sparse(offsets, pattern.bounds, cells))
