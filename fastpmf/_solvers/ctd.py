"""CTD: coupled decomposition of the triples by alternating least squares on simplices."""

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._base.threads import Pool
from fastpmf._data.marginals import Triples
from fastpmf._kernels.ctd import contract
from fastpmf._kernels.simplex import solve_factor, solve_weights
from fastpmf._kernels.vector import LANES

# Sweeps over a factor's columns, each solved exactly, per visit to that factor.
_COLUMN_SWEEPS = 3
# Entries of the tables per sweep above which starts are worth a thread each.
_THREAD_WORK = 2**17


class CoupledTensors:
    """Minimises the sum over triples of `||X_jkl - [[weights, A_j, A_k, A_l]]||^2`."""

    def __init__(self, triples: Triples, offsets: Ints, pool: Pool) -> None:
        self._offsets = offsets
        places = np.array(list(triples))
        shapes = np.diff(offsets)[places]
        sizes = shapes.prod(axis=1)
        starts = np.cumsum(sizes) - sizes
        counts = np.concatenate([table.ravel() for table in triples.values()])
        self._tables = counts / np.repeat(np.add.reduceat(counts, starts), sizes)
        self._squared_norm = np.square(self._tables).sum()
        self._pool = pool if len(counts) > _THREAD_WORK else Pool(1)

        strides = np.stack([shapes[:, 1] * shapes[:, 2], shapes[:, 2], np.ones_like(sizes)], axis=1)
        axes = np.stack([places, offsets[places], shapes, strides], axis=2)
        terms = [
            np.column_stack([starts, strides[:, own], axes[:, k], axes[:, m]])
            for own, k, m in ((0, 1, 2), (1, 0, 2), (2, 0, 1))
        ]
        n_variables = len(offsets) - 1
        self._terms = _by_variable(np.vstack(terms), places.T.ravel(), n_variables)
        self._leading_terms = _by_variable(terms[0], places[:, 0], n_variables)

    def __call__(self, params: Floats, starts: Ints) -> tuple[Floats, Floats]:
        objectives, moved = zip(*self._pool.map(self._sweep, list(params)), strict=True)
        return np.array(objectives), np.array(moved)

    def _sweep(self, params: Floats) -> tuple[float, Floats]:
        """Update the weights, then each factor. Also return the objective before that."""
        rank, width = params.shape[1], params.shape[1] + -params.shape[1] % LANES
        padded = np.zeros((len(params), width))
        padded[:, :rank] = params
        factors, weights = np.split(padded[:-1], self._offsets[1:-1]), params[-1].copy()
        grams = np.array([factor.T @ factor for factor in factors])

        def products(terms: Ints, n: int) -> tuple[Floats, Floats]:
            side, gram = np.zeros(factors[n].shape), np.zeros((width, width))
            contract(self._tables, terms, padded, grams, side, gram)
            return side, gram

        side, gram = np.zeros(width), np.zeros((width, width))
        for n, terms in self._leading_terms.items():
            own_side, own_gram = products(terms, n)
            side += (own_side * factors[n]).sum(axis=0)
            gram += own_gram * grams[n]
        side, gram = side[:rank], gram[:rank, :rank].copy()
        objective = self._squared_norm - 2 * side @ weights + weights @ gram @ weights
        solve_weights(gram, side, weights)
        # Going only halfway spares a class whose factors have not had their turn yet.
        padded[-1, :rank] = (params[-1] + weights) / 2

        outer = np.outer(padded[-1], padded[-1])
        for n, terms in self._terms.items():
            side, gram = products(terms, n)
            solve_factor(gram * outer, side * padded[-1], factors[n], _COLUMN_SWEEPS)
            grams[n] = factors[n].T @ factors[n]
        return max(objective, 0.0), padded[:, :rank]


def _by_variable(terms: Ints, owners: Ints, n_variables: int) -> dict[int, Ints]:
    order = np.argsort(owners, kind="stable")
    groups = np.split(terms[order], np.searchsorted(owners[order], np.arange(1, n_variables)))
    return {n: group for n, group in enumerate(groups) if len(group)}
