"""CTD: coupled decomposition of the triples (Kargas, Sidiropoulos and Fu).

It is solved by alternating least squares on simplices.
"""

from itertools import pairwise

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._kernels.contractions import contract_firsts, contract_halves, contract_pairs
from fastpmf._kernels.simplex import solve_factor, solve_weights
from fastpmf._kernels.vector import LANES
from fastpmf._marginals.marginal_counts import Tables
from fastpmf._marginals.noise import row_shares, sample_sizes
from fastpmf._parameters import Parameters
from fastpmf._solvers.iterate import Solver
from fastpmf._solvers.problem import Problem

# Entries of the triples in one task of a thread.
CTD_TASK = 2**18

# Sweeps over a factor's columns, each solved exactly, per visit to that factor.
_COLUMN_SWEEPS = 3


class CoupledTensors(Solver):
    """Minimises the sum over triples of `||X_jkm - [[weights, A_j, A_k, A_m]]||^2`.

    The factors are updated in order. So `j` meets the old `A_k` and `A_m`, while `k` and `m`
    both meet the new `A_j` and share that product: a sweep reads each table twice.

    The prior is a ridge toward the marginals. It moves a class of average weight as far as
    `smoothing` pseudo-rows would.
    """

    def __init__(self, problem: Problem, triples: Tables, smoothing: float = 0) -> None:
        self._problem, offsets = problem, problem.schema.offsets
        self._levels = [slice(*bounds) for bounds in pairwise(offsets.tolist())]
        keys = sorted(triples, key=lambda key: (key[1:], key[0]))
        places, n_levels = np.array(keys), np.diff(offsets)
        sizes = n_levels[places].prod(axis=1)
        starts = np.cumsum(sizes) - sizes
        counts = np.concatenate([triples[key].ravel() for key in keys])
        noise = np.array([problem.variances.get(key, 0.0) for key in keys]) * sizes
        n_rows = sample_sizes(np.add.reduceat(counts, starts), noise)
        self._tables = counts / np.repeat(n_rows, sizes)
        self._squared_norm = np.square(self._tables).sum()

        # A factor's curvature in a table is the product of the other factors' squared norms.
        norms = np.add.reduceat(problem.level_shares**2, offsets[:-1])[places]
        ridges = smoothing * (norms.prod(axis=1) * row_shares(n_rows))[:, None] / norms
        self._ridges = np.bincount(places.ravel(), ridges.ravel(), len(n_levels))

        self._firsts = places[:, 0].copy()
        pairs, begins = np.unique(places[:, 1:], axis=0, return_index=True)
        self._pairs = np.column_stack([pairs, starts[begins], begins, [*begins[1:], len(keys)]])
        groups = np.split(self._pairs, np.searchsorted(pairs[:, 0], range(1, len(n_levels))))
        self._by_middle = {n: groups[n] for n in np.unique(places).tolist()}
        self._most_pairs = max(map(len, groups))
        self._most_columns = int(np.bincount(pairs[:, 0], n_levels[pairs].prod(axis=1)).max())

    def begin(self, starts: Parameters) -> Parameters:
        """Give a variable that is in no triple its marginal, since no sweep will move it."""
        schema, starts = self._problem.schema, starts.copy()
        is_used = np.isin(np.arange(len(schema)), list(self._by_middle))
        unused = np.flatnonzero(np.repeat(~is_used, schema.sizes))
        starts.factors[:, unused] = self._problem.level_shares[unused, None]
        return super().begin(starts)

    def step(self, points: Parameters, numbers: Ints) -> tuple[Floats, Parameters]:
        objectives, moved = np.empty(points.n_starts), points.like(np.empty(points.array.shape))

        def work(batch: slice) -> None:
            for start in range(points.n_starts)[batch]:
                objectives[start], moved.array[start] = self._sweep(points[start])

        self._problem.pool.for_starts(work, points.n_starts, CTD_TASK // len(self._tables))
        return objectives, moved

    def _sweep(self, point: Parameters) -> tuple[float, Floats]:
        """Update each factor, then the weights. Also return the objective before that."""
        rank, width = point.rank, point.rank + -point.rank % LANES
        padded = point.like(np.zeros((len(point.array), width)))
        padded.array[:, :rank] = point.array
        stacked, weights, levels = padded.factors, padded.weights, self._levels
        grams = np.array([stacked[span].T @ stacked[span] for span in levels])
        model, outer = (point.offsets, stacked, grams), np.outer(weights, weights)

        sides, first_grams = np.zeros(stacked.shape), np.zeros(grams.shape)
        contract_pairs(self._tables, self._pairs, self._firsts, *model, sides, first_grams)
        side, gram = (sides * stacked).sum(axis=0), (first_grams * grams).sum(axis=0)
        objective = self._squared_norm - 2 * side @ weights + weights @ gram @ weights
        shares, ridges = self._problem.level_shares[:, None], self._ridges / rank
        if has_prior := ridges.any():
            distances = np.square(point.factors - shares).sum(axis=1)
            objective += ridges @ np.add.reduceat(distances, point.offsets[:-1])

        # A triple's last variable meets only new factors, which is what the weights need.
        last_sides, last_grams = np.zeros(stacked.shape), np.zeros(grams.shape)
        halves = np.empty((self._most_pairs * width + self._most_columns) * width)
        for n, pairs in self._by_middle.items():
            contract_firsts(self._tables, pairs, self._firsts, *model, halves)
            contract_halves(halves, pairs, 0, *model, sides, first_grams)
            factor, side = stacked[levels[n]], (sides[levels[n]] + last_sides[levels[n]]) * weights
            gram = (first_grams[n] + last_grams[n]) * outer
            if has_prior:
                gram[:rank, :rank] += ridges[n] * np.eye(rank)
                side[:, :rank] += ridges[n] * shares[levels[n]]
            solve_factor(gram, side, factor, _COLUMN_SWEEPS)
            grams[n] = factor.T @ factor
            contract_halves(halves, pairs, 1, *model, last_sides, last_grams)

        side, gram = (last_sides * stacked).sum(axis=0), (last_grams * grams).sum(axis=0)
        best = point.weights.copy()
        solve_weights(gram[:rank, :rank].copy(), side[:rank], best)
        # Going only halfway keeps a weight from reaching zero, where its class would be lost.
        weights[:rank] = (point.weights + best) / 2
        return max(objective, 0.0), padded.array[:, :rank]
