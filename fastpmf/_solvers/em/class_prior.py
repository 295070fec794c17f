"""EM with a class prior: what a row's class is thought to be before its answers are read."""

from typing import NamedTuple, Protocol

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._parameters import Parameters, Signed
from fastpmf._rows.halves import Halves
from fastpmf._solvers.em.m_step import MStep, Prior
from fastpmf._solvers.em.solver import EM
from fastpmf._solvers.problem import Problem

# The key of a class prior's coefficients in `Parameters.signed`. They stand in for the weights.
COEFFICIENTS = Signed("coefficients")
# Rows, over all starts, that take a step together.
_BATCH_ROWS = 2**14


class Inferred(NamedTuple):
    """What a class prior makes of the rows' answers, for each start."""

    # Each row's posterior times its weight, of shape (starts, rows, classes).
    posteriors: Floats
    log_likelihoods: Floats
    # What its own M-step needs, in any form.
    counts: Floats


class ClassPrior(Protocol):
    """The chances of the classes of one block's rows.

    It sees all the rows at once and in order, so one row's class may depend on its neighbours'.
    Its coefficients may have any sign, and have the starts first and the classes last.
    """

    def start(self, class_weights: Floats) -> Floats:
        """Return the coefficients that give every row each start's class weights."""

    def infer(self, coefficients: Floats, log_likelihoods: Floats) -> Inferred:
        """Weigh each row's log-likelihood in each class, which it may overwrite."""

    def improve(self, coefficients: Floats, counts: Floats) -> Floats:
        """Return coefficients that are no worse for the counts that `infer` gave: an M-step."""

    def penalty(self, coefficients: Floats) -> Floats:
        """Return what the coefficients add to each start's objective."""


class ClassPriorEM(EM):
    """Fits the parts and a class prior's coefficients. Plain class weights need only `EM`."""

    def __init__(
        self, rows: Halves, class_prior: ClassPrior, prior: Prior | None, problem: Problem
    ) -> None:
        super().__init__(problem, MStep(prior, (_equal_weights,)))
        self._halves, self._class_prior = rows, class_prior

    def begin(self, starts: Parameters) -> Parameters:
        if COEFFICIENTS not in starts.signed:
            first = self._class_prior.start(starts.weights)
            starts = starts.with_signed({**starts.signed, COEFFICIENTS: first})
        return super().begin(starts)

    def step(self, points: Parameters, numbers: Ints) -> tuple[Floats, Parameters]:
        tables = self._shapes.tables(points)
        counts = tables.map(np.empty_like)
        totals = -self._class_prior.penalty(tables.signed[COEFFICIENTS])
        size = max(1, _BATCH_ROWS // self._halves.n_rows)
        for first in range(0, tables.n_starts, size):
            batch = slice(first, first + size)
            some = tables[batch]
            inferred = self.infer(some)
            totals[batch] += inferred.log_likelihoods
            counts[batch] = self._halves.counts(some, inferred.posteriors)
            moved = self._class_prior.improve(some.signed[COEFFICIENTS], inferred.counts)
            counts.signed[COEFFICIENTS][batch] = moved
        return self.after_e_step(points, tables, counts, totals, numbers)

    def infer(self, tables: Parameters) -> Inferred:
        """Score the rows, and hand them to the class prior."""
        scores = self._halves.log_likelihoods(tables)
        return self._class_prior.infer(tables.signed[COEFFICIENTS], scores)


def _equal_weights(counts: Parameters) -> None:
    counts.weights[:] = 1
