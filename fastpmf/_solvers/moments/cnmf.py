"""CNMF-OPT: coupled NMF of the pairs by KL mirror descent (Ibrahim and Fu)."""

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints
from fastpmf._kernels.pair_gradient import pair_gradient
from fastpmf._kernels.simplex import mirror_step
from fastpmf._kernels.vector import LANES
from fastpmf._parameters import Parameters
from fastpmf._solvers.iterate import Solver
from fastpmf._solvers.problem import Problem


class CoupledNMF(Solver):
    """Minimises the sum over pairs of `w_jk * KL(X_jk || A_j D(weights) A_k.T)`.

    `w_jk` is 1, or with `by_counts` the pair's sample size over the mean one.
    """

    def __init__(self, problem: Problem, *, cyclic: bool, by_counts: bool) -> None:
        pairs, self._pool, self._cyclic = problem.pairs, problem.pool, cyclic
        tables, self._constant = pairs.tables, 0.0
        if by_counts:
            shares = pairs.totals / pairs.totals[pairs.available].mean()
            tables = tables * pairs.spread(shares)
            self._constant = (shares * np.log(np.where(pairs.available, shares, 1))).sum() / 2
        padded = np.zeros((len(tables), len(tables) + -len(tables) % LANES))
        padded[:, : len(tables)] = tables
        self._slabs = padded.reshape(len(tables), -1, LANES).transpose(1, 0, 2).copy()
        # A variable in no pair has no gradient; ones leave its factor as it is.
        self._isolated = pairs.levels_of(np.flatnonzero(~pairs.available.any(axis=1)))

    def step(self, points: Parameters, numbers: Ints) -> tuple[Floats, Parameters]:
        n_variables = len(points.offsets) - 1
        gradient, divergences = self._gradient(points, 0, n_variables)
        moved = points.copy()
        if self._cyclic:
            for n in range(n_variables):
                if n:
                    gradient = self._gradient(moved, n, n + 1)[0]
                mirror_step(moved.array, gradient.array, moved.offsets, n, n + 1, False)
            gradient = self._gradient(moved, 0, n_variables)[0]
        # The weights move last, with whichever variables have not moved yet.
        first = n_variables if self._cyclic else 0
        mirror_step(moved.array, gradient.array, moved.offsets, first, n_variables, True)
        return np.maximum(divergences - self._constant, 0), moved

    def _gradient(self, points: Parameters, first: int, last: int) -> tuple[Parameters, Floats]:
        """Return the gradient for variables `first` to `last`, and their pairs' divergence."""
        gradient = points.like(np.empty(points.array.shape))
        divergences = np.empty(points.n_starts)
        begin, end = points.offsets[first], points.offsets[last]

        def work(batch: slice) -> None:
            outputs = gradient.array[batch], divergences[batch]
            pair_gradient(self._slabs, points.array[batch], begin, end, *outputs)

        batch_size = policy.CNMF_TASK // ((end - begin) * points.array[0].size)
        self._pool.for_starts(work, points.n_starts, batch_size)
        if len(self._isolated):
            gradient.factors[:, self._isolated] = 1
        return gradient, divergences
