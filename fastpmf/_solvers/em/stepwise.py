"""Stepwise EM (Cappé and Moulines 2009), which reads one mini-batch at each step."""

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._parameters import Parameters
from fastpmf._rows.rows import Rows
from fastpmf._solvers.em.solver import EM
from fastpmf._solvers.iterate import Solver

# Share of the running counts that a step keeps: little at first, so as to move fast, and most in
# the last steps, so that the batches' noise averages out.
EARLY_MEMORY, LATE_MEMORY = 0.6, 0.8


class StepwiseEM(Solver):
    """Keeps running counts, which fade as each batch's are added.

    The batches' objectives do not compare, so every step is a learning pass, and reports zero.
    """

    def __init__(self, em: EM, batches: list[Rows], n_steps: int) -> None:
        self._em, self._batches, self._n_taken = em, batches, 0
        self.n_learning_passes = n_steps
        self._first_late = n_steps - min(len(batches), n_steps // 4)

    def to_parameters(self, counts: Parameters) -> Parameters:
        return self._em.to_parameters(counts)

    def step(self, points: Parameters, numbers: Ints) -> tuple[Floats, Parameters]:
        step, self._n_taken = self._n_taken, self._n_taken + 1
        # The loop also scores the point that it ends on, which needs no batch here.
        if step < self.n_learning_passes:
            counts = self._em.step_on(self._batches[step % len(self._batches)], points, numbers)[1]
            if step:
                memory = EARLY_MEMORY if step < self._first_late else LATE_MEMORY
                counts.add(self._running, memory)
            self._running: Parameters = counts
        return np.zeros(len(numbers)), self._running
