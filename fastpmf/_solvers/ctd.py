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
# Entries of the tables that one task sweeps.
_TASK_WORK = 2**18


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
        self._pool = pool

        strides = np.stack([shapes[:, 1] * shapes[:, 2], shapes[:, 2], np.ones_like(sizes)], axis=1)
        axes = np.stack([places, offsets[places], shapes, strides], axis=2)
        terms = [
            np.column_stack(
                [starts, np.full_like(starts, own), strides[:, own], axes[:, k], axes[:, m]]
            )
            for own, k, m in ((0, 1, 2), (1, 0, 2), (2, 0, 1))
        ]
        self._terms = _by_variable(np.vstack(terms), places.T.ravel(), len(offsets) - 1)

    def __call__(self, params: Floats, starts: Ints) -> tuple[Floats, Floats]:
        objectives, moved = np.empty(len(params)), np.empty(params.shape)

        def work(batch: slice) -> None:
            for start in range(len(params))[batch]:
                objectives[start], moved[start] = self._sweep(params[start])

        self._pool.for_starts(work, len(params), _TASK_WORK // len(self._tables))
        return objectives, moved

    def _sweep(self, params: Floats) -> tuple[float, Floats]:
        """Update each factor, then the weights. Also return the objective before that."""
        rank, width = params.shape[1], params.shape[1] + -params.shape[1] % LANES
        padded = np.zeros((len(params), width))
        padded[:, :rank] = params
        factors, weights = np.split(padded[:-1], self._offsets[1:-1]), padded[-1]
        old_grams = np.array([factor.T @ factor for factor in factors])
        old, grams, outer = padded[:-1].copy(), old_grams.copy(), np.outer(weights, weights)
        sides, own_grams = np.zeros((3, *old.shape)), np.zeros((len(factors), 3, width, width))
        for n, terms in self._terms.items():
            side = np.zeros((3, *factors[n].shape))
            contract(self._tables, terms, padded, grams, side, own_grams[n])
            gram = own_grams[n].sum(axis=0) * outer
            solve_factor(gram, side.sum(axis=0) * weights, factors[n], _COLUMN_SWEEPS)
            grams[n] = factors[n].T @ factors[n]
            sides[:, self._offsets[n] : self._offsets[n + 1]] = side

        # A triple's first variable met only old factors, and its last one only new ones.
        side, gram = (sides[0] * old).sum(axis=0), (own_grams[:, 0] * old_grams).sum(axis=0)
        objective = self._squared_norm - 2 * side @ weights + weights @ gram @ weights
        side, gram = (sides[2] * padded[:-1]).sum(axis=0), (own_grams[:, 2] * grams).sum(axis=0)
        best = params[-1].copy()
        solve_weights(gram[:rank, :rank].copy(), side[:rank], best)
        # Going only halfway keeps a weight from reaching zero, where its class would be lost.
        weights[:rank] = (params[-1] + best) / 2
        return max(objective, 0.0), padded[:, :rank]


def _by_variable(terms: Ints, owners: Ints, n_variables: int) -> dict[int, Ints]:
    order = np.argsort(owners, kind="stable")
    groups = np.split(terms[order], np.searchsorted(owners[order], np.arange(1, n_variables)))
    return {n: group for n, group in enumerate(groups) if len(group)}
