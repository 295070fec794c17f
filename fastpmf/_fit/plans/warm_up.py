"""Mini-batches that bring the random starts of a large average most of the way."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from fastpmf._base import policy
from fastpmf._fit.plans.plan import Context
from fastpmf._rows.rows import Rows
from fastpmf._solvers.em.solver import EM
from fastpmf._solvers.em.stepwise import StepwiseEM
from fastpmf._solvers.iterate import Budget, Run, Solver, iterate
from fastpmf._solvers.problem import Problem


@dataclass(frozen=True)
class WarmUp:
    """Take `n_steps` of stepwise EM, on `n_batches` dealt from about `n_rows` random rows."""

    solver: Callable[[Problem], Solver]
    n_rows: int
    n_batches: int
    n_steps: int

    def __call__(self, context: Context, before: Run) -> Run:
        batches = context.problem.batches(self.n_rows, self.n_batches)
        solver = StepwiseEM(cast(EM, self.solver(context.problem)), batches, self.n_steps)
        return Run(iterate(solver, before.parameters, Budget(max_iter=0, tol=0)).parameters)


def plan_batches(rows: Rows, rank: int) -> tuple[int, int] | None:
    """Return how many rows to draw and how many batches to make of them, or None if none pay."""
    cells_per_row = rows.set_counts.sum() / rows.n_sets / rows.total_weight
    rows_for_levels = policy.BATCH_CELLS_PER_LEVEL * rows.pass_cost.n_levels / cells_per_row
    least = max(policy.BATCH_ROWS, policy.BATCH_ROWS_PER_CLASS * rank, rows_for_levels)
    if rows.effective_size < policy.FEWEST_BATCHES * least:
        return None
    ample = max(policy.AMPLE_BATCH_ROWS, policy.AMPLE_BATCH_ROWS_PER_CLASS * rank, least)
    count = int(np.clip(rows.effective_size // ample, policy.FEWEST_BATCHES, policy.MOST_BATCHES))
    share = count * ample / rows.effective_size if count == policy.MOST_BATCHES else 1
    return int(share * rows.n_rows), count
