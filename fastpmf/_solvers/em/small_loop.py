"""EM on small tables, with the whole loop in one kernel.

It is the one exception to `iterate`, whose steps it takes and whose optima it reaches.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._base.threads import stop_if_cancelled
from fastpmf._kernels.simplex import CYCLE
from fastpmf._kernels.small_em import CONVERGED, MOVING
from fastpmf._parameters import Parameters
from fastpmf._rows.small import LoopSettings, SmallTables, Starts
from fastpmf._solvers.iterate import Budget, Run, Solver

# Work and cycles of one call, so that Ctrl-C is heard and the record of objectives stays short.
SMALL_CALL_WORK, SMALL_CALL_CYCLES = 2**26, 64


@dataclass(frozen=True)
class Runs:
    """Where each table's starts ended. The arrays are tables by starts, in the order given."""

    points: Parameters
    passes: Ints
    fates: Ints
    # Their objectives at each pass, which is the first axis.
    history: Floats

    @property
    def objectives(self) -> Floats:
        """The last objectives."""
        return np.asarray(self.history[-1])

    @cached_property
    def order(self) -> Ints:
        """Each table's starts from the best to the worst."""
        return self.objectives.argsort(kind="stable")

    def together(self) -> Run:
        """Return all the tables' starts as one run: one table after the other, best first."""
        if len(self.order) == 1:
            return self.run(0)
        points = self.points[np.arange(len(self.order))[:, None], self.order]
        flat = points.like(points.array.reshape(-1, *points.array.shape[2:]))
        return Run(flat, numbers=self.order.ravel(), tables=self)

    def run(self, table: int, n_kept: int | None = None) -> Run:
        """Return one table's run, perhaps with the parameters of its best starts only."""
        order = self.order[table]
        best = table, order[0]
        n_iter, converged = int(self.passes[best]), bool(self.fates[best] == CONVERGED)
        trace = self.history[min(1, n_iter) : n_iter + 1, *best].copy()
        points, objectives = self.points[table, order[:n_kept]], self.objectives[table, order]
        return Run(points, objectives, trace, n_iter, converged, order)


def iterate_small(
    tables: SmallTables, pseudo_counts: Floats, smoothing: float, given: Parameters, budget: Budget
) -> Runs | None:
    """Do as `iterate` does under a prior that is the same in each class, or None on underflow.

    The tables share the `given` starts equally. `pseudo_counts` are those of the stacked levels,
    for each table and set of weights, and `smoothing` is that of the class weights.
    """
    n_tables, (n_stacked, rank) = len(pseudo_counts), given.array.shape[1:]
    n_starts = given.n_starts // n_tables
    prior = np.full((n_tables, n_starts, n_stacked), smoothing, np.float64)
    prior[..., :-1] = pseudo_counts.take(np.arange(n_starts), axis=1, mode="wrap")
    starts = Starts.at(given.array)
    rules = LoopSettings(budget.tol, budget.nats, budget.finalists or 0, Solver.rounding)
    affordable = SMALL_CALL_WORK // (CYCLE * n_tables * tables.work(n_starts, rank))
    per_call = CYCLE * min(max(affordable, 1), SMALL_CALL_CYCLES)

    pieces = [np.empty((1, n_tables * n_starts))]
    for first in range(0, max(budget.max_iter, 1), per_call):
        stop_if_cancelled()
        history = np.empty((1 + min(per_call, budget.max_iter - first), n_tables * n_starts))
        history[0] = pieces[-1][-1]
        if not tables.advance(prior.reshape(-1, n_stacked), starts, rules, first, history):
            return None
        # One call's last pass is the next one's first.
        pieces[-1:] = pieces[-1][:-1], history[: starts.passes.max() - first + 1]
        if not np.count_nonzero(starts.fates == MOVING):
            break

    shape = n_tables, n_starts
    points = given.like(starts.points.reshape(*shape, n_stacked, rank))
    whole = np.concatenate(pieces).reshape(-1, *shape)
    return Runs(points, starts.passes.reshape(shape), starts.fates.reshape(shape), whole)
