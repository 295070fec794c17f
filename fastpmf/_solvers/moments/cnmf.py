"""CNMF-OPT: coupled NMF of the pairs by KL mirror descent (Ibrahim and Fu)."""

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints
from fastpmf._kernels.simplex import mirror_step
from fastpmf._marginals.noise import row_shares
from fastpmf._parameters import Parameters
from fastpmf._solvers.iterate import Solver
from fastpmf._solvers.moments.divergence import Divergence
from fastpmf._solvers.problem import Problem

# Under noise, one step shrinks an entry to no less than about this share of itself.
_SHRINK = 0.1


class CoupledNMF(Solver):
    """Minimises a model's `divergence` from the tables, under a prior.

    The prior adds `smoothing` pseudo-rows of each class to every table. They answer as the whole
    data does, so a class pays for `KL(marginal || its own distribution)` in each variable.
    """

    def __init__(
        self, problem: Problem, divergence: Divergence, smoothing: float = 0, cyclic: bool = False
    ) -> None:
        self._divergence, self._cyclic, self._shares = divergence, cyclic, problem.level_shares
        samples, sizes = divergence.samples, problem.schema.sizes

        def stacked(values: Floats) -> Floats:
            """Sum the tables' values for each level, and for the class weights."""
            by_level = samples.by_variable(values, len(sizes)).repeat(sizes)
            return np.append(by_level, values.sum())[:, None]

        self._has_noise, self._has_prior = samples.variances.any(), smoothing > 0
        if self._has_noise:
            # Noise adds nearly the same to all the ratios. Taking that off lengthens the step.
            self._information = stacked(divergence.information)
            self._excess = stacked(divergence.weights) - self._information
        if self._has_prior:
            one_row = divergence.weights * row_shares(samples.n_rows)
            self._pseudo_counts = stacked(smoothing * one_row)
            self._pseudo_counts[:-1, 0] *= self._shares
        self._isolated = np.flatnonzero(stacked(np.where(samples.orders > 1, 1.0, 0.0))[:-1] == 0)

    def begin(self, starts: Parameters) -> Parameters:
        """Give a variable that shares no table its marginal, and rule nothing out under a prior."""
        least = policy.LEAST_PROBABILITY if self._has_prior else 0
        starts = starts.like(np.maximum(starts.array, least))
        starts.factors[:, self._isolated] = self._shares[self._isolated, None]
        return super().begin(starts)

    def step(self, points: Parameters, numbers: Ints) -> tuple[Floats, Parameters]:
        n_variables = len(points.offsets) - 1
        divergences, gradient = self._gradient(points, 0, n_variables)
        moved = points.copy()
        if self._cyclic:
            for n in range(n_variables):
                if n:
                    gradient = self._gradient(moved, n, n + 1)[1]
                mirror_step(moved.array, gradient.array, moved.offsets, n, n + 1, False)
            gradient = self._gradient(moved, 0, n_variables)[1]
        # The weights move last, with whichever variables have not moved yet.
        first = n_variables if self._cyclic else 0
        mirror_step(moved.array, gradient.array, moved.offsets, first, n_variables, True)
        return divergences + self._penalty(points) if self._has_prior else divergences, moved

    def _gradient(self, points: Parameters, first: int, last: int) -> tuple[Floats, Parameters]:
        """Return the divergences, and what a step multiplies variables `first` to `last` by."""
        divergences, gradient = self._divergence(points, first, last)
        if self._has_prior:
            pull = self._pseudo_counts / points.array
            pull[:, :-1] /= points.weights[:, None]
            gradient.array[:] += pull
        if self._has_noise:
            gradient.array[:] = np.maximum(
                gradient.array - self._excess, _SHRINK * self._information
            )
        if len(self._isolated):
            gradient.factors[:, self._isolated] = 1
        return divergences, gradient

    def _penalty(self, points: Parameters) -> Floats:
        logs = np.log(np.append(self._shares, 1 / points.rank)[:, None] / points.array)
        return np.asarray(np.einsum("slf,l->s", logs, self._pseudo_counts[:, 0]))
