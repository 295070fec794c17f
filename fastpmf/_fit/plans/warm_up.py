"""Mini-batches that bring the random starts of a large average most of the way."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from fastpmf._fit.plans.plan import Context
from fastpmf._rows.rows import Rows
from fastpmf._solvers.em.solver import EM
from fastpmf._solvers.em.stepwise import StepwiseEM
from fastpmf._solvers.iterate import Budget, Run, Solver, iterate
from fastpmf._solvers.problem import Problem

# Mini-batches that the rows are dealt into. Of very large data, the rest is left out.
FEWEST_BATCHES, MOST_BATCHES = 4, 32
# The least size of a batch: in rows, rows per class, and cells per level. Classes die in less.
BATCH_ROWS, BATCH_ROWS_PER_CLASS, BATCH_CELLS_PER_LEVEL = 128, 3, 16
# Rows, and rows per class, beyond which a larger batch gives no better step.
AMPLE_BATCH_ROWS, AMPLE_BATCH_ROWS_PER_CLASS = 4096, 32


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
    rows_for_levels = BATCH_CELLS_PER_LEVEL * rows.pass_cost.n_levels / cells_per_row
    least = max(BATCH_ROWS, BATCH_ROWS_PER_CLASS * rank, rows_for_levels)
    if rows.effective_size < FEWEST_BATCHES * least:
        return None
    ample = max(AMPLE_BATCH_ROWS, AMPLE_BATCH_ROWS_PER_CLASS * rank, least)
    count = int(np.clip(rows.effective_size // ample, FEWEST_BATCHES, MOST_BATCHES))
    share = count * ample / rows.effective_size if count == MOST_BATCHES else 1
    return int(share * rows.n_rows), count
