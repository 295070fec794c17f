"""A plan, and the one way to run it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from fastpmf._fit.plans.monitor import Monitor
from fastpmf._parameters import Parameters
from fastpmf._solvers.batch import AloneError
from fastpmf._solvers.iterate import Run
from fastpmf._solvers.problem import Problem


@dataclass(frozen=True)
class Context:
    """What the stages of one run share."""

    problem: Problem
    seed: int
    monitor: Monitor

    @cached_property
    def rng(self) -> np.random.Generator:
        """The random numbers of this run."""
        return random_stream(self.seed)


# A stage takes the starts from the stage before it, and makes, moves or drops some. One that can
# do so for a batch of tables has the attribute `takes_batch`.
Stage: TypeAlias = Callable[[Context, Run], Run]


@dataclass(frozen=True)
class Plan:
    """The stages of a fit, with nothing left open."""

    stages: tuple[Stage, ...]
    seed: int = 0


def random_stream(seed: int) -> np.random.Generator:
    """Return the stream of a fit's starts.

    It is not the seed's usual one, or a simulation that drew its truth from the same seed would
    find that very truth as its random start.
    """
    return np.random.default_rng([seed, 0x5EED])


def run(
    plan: Plan, problem: Problem, monitor: Monitor | None = None, after: Run | None = None
) -> Run:
    """Fit `problem` as `plan` says: from no starts, or going on `after` an earlier run."""
    context = Context(problem, plan.seed, monitor or Monitor())
    result = after or Run(Parameters(np.empty((0, 0, 0)), problem.schema.offsets))
    if problem.n_tables > 1 and not all(hasattr(stage, "takes_batch") for stage in plan.stages):
        raise AloneError
    for stage in plan.stages:
        result = stage(context, result)
    return result
