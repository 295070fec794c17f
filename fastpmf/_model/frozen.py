"""Score a few rows, or a modest batch, with no kernel and so nothing to compile."""

import math
from functools import cached_property
from itertools import pairwise

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._kernels.vector import LANES
from fastpmf._parameters import Parameters
from fastpmf._parts.distribution import Distribution, distributions_of
from fastpmf._parts.reading import FEW_ROWS, Row
from fastpmf._rows.blocks import Block, Sparse, is_observed

# Entries of the kernel's table that take as long to build as NumPy takes to score one more row.
_ENTRIES_PER_ROW = 4000
# The most rows of a batch, and multiplications in its product: a few milliseconds, where the
# kernel takes seconds to compile. A row's indicators cost as much as so many more classes.
_BATCH_ROWS, _BATCH_WORK, _INDICATOR_CLASSES = 1024, 2**27, 64
# Numbers in the piece of a batch that stays in the cache, and the rows that a piece has at least.
_PIECE, _FEWEST_PIECE_ROWS = 2**15, 128
# Stands for the logarithm of zero in that product, where zero times infinity would be NaN.
_IMPOSSIBLE = -1e200


class FrozenParameters(Parameters):
    """Parameters that never change, and so can keep what they work out for every later query.

    Two threads may both compute that at first, which does no harm.
    """

    @classmethod
    def freeze(cls, parameters: Parameters) -> "FrozenParameters":
        """Take parameters that will not change while the result is in use."""
        if isinstance(parameters, cls):
            return parameters
        return cls(parameters.array, parameters.offsets, parameters.signed)

    @cached_property
    def distributions(self) -> list[Distribution]:
        """The parts, ready for queries."""
        return distributions_of(self)

    @cached_property
    def members(self) -> dict[int, tuple[Distribution, int]]:
        """Map the place of each variable that is in a part to that, and to its place there."""
        return {
            n: (each, member)
            for each in self.distributions
            for member, n in enumerate(each.part.places)
        }

    @cached_property
    def _logs(self) -> tuple[Floats, Floats]:
        """The logarithms of the factors that no part stands in for, and of the weights."""
        with np.errstate(divide="ignore"):
            logs = self.like(np.log(self.array))
        for n in self.members:
            logs.factor(n)[:] = 0
        return logs.factors, logs.weights

    @cached_property
    def _logs_beside_first(self) -> tuple[Floats, Floats]:
        """The same for rows in which each variable that is not listed has its first level."""
        logs = np.log(np.maximum(self.factors, np.finfo(np.float64).tiny))
        firsts = logs[self.offsets[:-1]]
        logs -= firsts.repeat(np.diff(self.offsets), axis=0)
        return logs, self._logs[1] + firsts.sum(axis=0)

    @cached_property
    def _finite_logs(self) -> Floats:
        """The logarithms of the factors and then of the weights, with the classes first."""
        return np.ascontiguousarray(np.maximum(np.vstack(self._logs), _IMPOSSIBLE).T)

    @cached_property
    def inverses(self) -> Floats:
        """A row of NaN for a gap, and then one over the factors, padded to whole vectors."""
        found = np.zeros((1 + len(self.factors), self.rank + -self.rank % LANES))
        found[0], found[1:, : self.rank] = np.nan, 1 / np.maximum(self.factors, 1e-200)
        return found

    def is_small(self, block: Block) -> bool:
        """Return whether `score` takes these rows."""
        if self.signed:  # Parts take rows one by one.
            return len(block) <= FEW_ROWS
        return self._are_few(block) or self._is_batch(block)

    def _are_few(self, block: Block) -> bool:
        """Return whether these rows cost less than a pass over the whole model would."""
        n_rows = len(block)
        if n_rows <= FEW_ROWS:
            return True
        return n_rows * _ENTRIES_PER_ROW < self.array.size and block.n_cells < len(self.array)

    def _is_batch(self, block: Block) -> bool:
        work = len(block) * len(self.array) * (self.rank + _INDICATOR_CLASSES)
        is_implied = isinstance(block, Sparse) and block.implied
        return len(block) <= _BATCH_ROWS and work <= _BATCH_WORK and not is_implied

    def score(self, block: Block, with_posterior: bool = True) -> tuple[Floats, Floats]:
        """Return each row's log-probability, and its posterior: zeros, if it is impossible."""
        if self._are_few(block):
            return self._score_each(block.sparse())
        log_probs = np.empty(len(block))
        posterior = np.empty((len(block) if with_posterior else 0, self.rank))
        step = max(_PIECE // (self.rank + len(self.array)), _FEWEST_PIECE_ROWS)
        for first in range(0, len(block), step):
            rows = slice(first, first + step)
            self._score_piece(block.take(rows), log_probs[rows], posterior[rows])
        return log_probs, posterior

    def _score_piece(self, block: Block, log_probs: Floats, posterior: Floats) -> None:
        """Multiply the logarithms by a matrix that marks each row's levels."""
        # Its first row takes the gaps, and its last stands for the weights.
        marks, n_rows = np.zeros((len(self.array) + 1, len(block))), len(block)
        if isinstance(block, Sparse):
            marks[block.cells + 1, block.rows()] = 1
        else:
            marks.ravel()[block.stacked_codes() * n_rows + np.arange(n_rows)] = 1
        marks[-1] = 1
        joint = self._finite_logs @ marks[1:]
        top = joint.max(axis=0)
        joint -= top
        total = np.exp(joint, out=joint).sum(axis=0)
        is_possible = top > _IMPOSSIBLE / 2
        log_probs[:] = np.where(is_possible, top + np.log(total), -np.inf)
        # The weights sum to 1 only to rounding, but an empty row is certain.
        log_probs[~is_observed(block)] = 0
        if len(posterior):
            np.multiply(joint.T, (is_possible / total)[:, None], out=posterior)

    def _score_each(self, rows: Sparse) -> tuple[Floats, Floats]:
        """Take the rows one by one, at the cost of their cells."""
        factors, weights = self._logs_beside_first if rows.implied else self._logs
        bounds, listed = rows.bounds.tolist(), rows.listed() if self.signed else None
        log_probs, posterior = np.zeros(len(bounds) - 1), np.zeros((len(bounds) - 1, len(weights)))
        for row, (first, end) in enumerate(pairwise(bounds)):
            joint = np.add.reduce(factors.take(rows.cells[first:end], axis=0))
            joint += weights
            if listed:
                self._add_parts(listed[row], joint)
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

    def _add_parts(self, row: Row, joint: Floats) -> None:
        """Add the log-likelihoods of the parts that a row observes."""
        members = self.members
        for each in {members[n][0]: None for n in row if n in members}:
            joint += each.log_likelihoods(row)
