"""The parts of an M-step, which turns expected counts into parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._parameters import Parameters
from fastpmf._solvers.problem import Problem

# From the starts' expected counts to pseudo-counts: for each start, or each set of weights.
PriorEstimator: TypeAlias = Callable[[Parameters], Parameters]
# Rewrites the starts' counts, in place, so that once normalised they are the best parameters
# of the form that it allows.
Constraint: TypeAlias = Callable[[Parameters], None]


class Prior(Protocol):
    """A source of pseudo-counts."""

    @property
    def n_learning_passes(self) -> int:
        """The passes in which the pseudo-counts are estimated anew. They are then held."""

    def estimator(self, problem: Problem) -> PriorEstimator:
        """Begin to estimate the pseudo-counts of one run."""


@dataclass(frozen=True)
class MStep:
    """Add the prior to the counts, apply each constraint, and normalise."""

    prior: Prior | None = None
    constraints: tuple[Constraint, ...] = ()


@dataclass(frozen=True)
class MarginalPrior:
    """`smoothing` pseudo-rows in each class, which answer as the whole data does."""

    smoothing: float
    n_learning_passes = 0

    def estimator(self, problem: Problem) -> PriorEstimator:
        return lambda counts: pseudo_rows(problem, self.smoothing, problem.n_sets, counts.rank)


def pseudo_rows(problem: Problem, smoothing: float, n_starts: int, rank: int) -> Parameters:
    """Count `smoothing` rows in each class, spread as each variable's marginal."""
    answers = smoothing * problem.set_shares[np.arange(n_starts) % problem.n_sets]
    factors = np.broadcast_to(answers[:, :, None], (*answers.shape, rank))
    return Parameters.of(factors, smoothing, problem.schema.offsets)


@dataclass(frozen=True, eq=False)
class Frozen:
    """The constraint that one variable keeps a given factor."""

    variable: int
    factor: Floats

    def __call__(self, counts: Parameters) -> None:
        counts.factor(self.variable)[:] = self.factor
