"""Score a few rows at the cost of their cells, with no kernel and so nothing to compile."""

import math
from functools import cached_property
from itertools import pairwise

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Block, Sparse

# Rows that NumPy scores in the time of one call of the kernel, and the entries of the kernel's
# table that take as long to build as each further row.
_FEW_ROWS, _ENTRIES_PER_ROW = 8, 4000


class FrozenParameters(Parameters):
    """Parameters that never change, and so can keep their logarithms for every later query.

    Two threads may both compute those at first, which does no harm.
    """

    @cached_property
    def _logs(self) -> tuple[Floats, Floats]:
        with np.errstate(divide="ignore"):
            return np.log(self.factors), np.log(self.weights)

    @cached_property
    def _logs_beside_first(self) -> tuple[Floats, Floats]:
        """The same for rows in which each variable that is not listed has its first level."""
        logs = np.log(np.maximum(self.factors, np.finfo(np.float64).tiny))
        firsts = logs[self.offsets[:-1]]
        logs -= firsts.repeat(np.diff(self.offsets), axis=0)
        return logs, self._logs[1] + firsts.sum(axis=0)

    def is_small(self, block: Block) -> bool:
        """Return whether these rows cost less than the kernel's table of the whole model would."""
        n_rows = len(block)
        if self.signed:  # Only the kernels know groups.
            return False
        if n_rows <= _FEW_ROWS:
            return True
        return n_rows * _ENTRIES_PER_ROW < self.array.size and block.n_cells < len(self.array)

    def score(self, rows: Sparse) -> tuple[Floats, Floats]:
        """Return each row's log-probability, and its posterior: zeros, if it is impossible."""
        factors, weights = self._logs_beside_first if rows.implied else self._logs
        bounds = rows.bounds.tolist()
        log_probs, posterior = np.zeros(len(bounds) - 1), np.zeros((len(bounds) - 1, len(weights)))
        for row, (first, end) in enumerate(pairwise(bounds)):
            joint = np.add.reduce(factors.take(rows.cells[first:end], axis=0))
            joint += weights
            top = joint[joint.argmax()]
            if top == -math.inf:
                log_probs[row] = top
                continue
            joint -= top
            total = np.add.reduce(np.exp(joint, out=joint))
            np.divide(joint, total, out=posterior[row])
            # The weights sum to 1 only to rounding, but an empty row is certain.
            if end > first or rows.implied:
                log_probs[row] = top + math.log(total)
        return log_probs, posterior
