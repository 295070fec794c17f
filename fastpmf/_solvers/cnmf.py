"""CNMF-OPT: coupled NMF of the pairs by block coordinate descent with KL mirror steps."""

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._base.threads import Pool
from fastpmf._kernels.pair_gradient import pair_gradient
from fastpmf._kernels.simplex import mirror_step
from fastpmf._kernels.vector import LANES
from fastpmf._solvers.pairs import Pairs

# Entries of X times classes in one kernel call; see `_rows.rows`.
_TASK_WORK = 2**21


class CoupledNMF:
    """Minimises the sum over pairs of `w_jk * KL(X_jk || A_j D(weights) A_k.T)`.

    `w_jk` is 1, or with `by_counts` the pair's sample size over the mean one.
    """

    def __init__(self, pairs: Pairs, pool: Pool, *, cyclic: bool, by_counts: bool) -> None:
        self._offsets, self._pool, self._cyclic = pairs.offsets, pool, cyclic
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

    def __call__(self, params: Floats, starts: Ints) -> tuple[Floats, Floats]:
        n_variables = len(self._offsets) - 1
        gradient, divergence = self._gradient(params, 0, n_variables)
        params = params.copy()
        if self._cyclic:
            for n in range(n_variables):
                own = self._gradient(params, n, n + 1)[0] if n else gradient
                mirror_step(params, own, self._offsets, n, n + 1)
            gradient = self._gradient(params, 0, n_variables)[0]
        first = n_variables if self._cyclic else 0
        mirror_step(params, gradient, self._offsets, first, n_variables + 1)
        return np.maximum(divergence - self._constant, 0), params

    def _gradient(self, params: Floats, first: int, last: int) -> tuple[Floats, Floats]:
        gradient, divergence = np.empty(params.shape), np.empty(len(params))
        begin, end = self._offsets[first], self._offsets[last]

        def work(batch: slice) -> None:
            pair_gradient(
                self._slabs, params[batch], begin, end, gradient[batch], divergence[batch]
            )

        self._pool.for_starts(work, len(params), _TASK_WORK // ((end - begin) * params[0].size))
        if len(self._isolated):
            gradient[:, self._isolated] = 1
        return gradient, divergence
