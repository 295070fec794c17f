"""Rows' scores on the normals' scales, as the kernels read them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats, Ints, Mask
from fastpmf._kernels.normals import joint_pass, lone_pass
from fastpmf._kernels.vector import LANES
from fastpmf._parts.reading import Cells
from fastpmf._shapes.scales import Scale

_NO_SUMS, _NO_TIES = np.empty((0, 0, 0)), np.empty((0, 0))


def read_scores(
    places: Sequence[int], scales: Sequence[Scale], rows: Cells
) -> tuple[Floats, Floats, Floats]:
    """Return the scores, members by rows, then the rows' log-slopes and the ties' variances."""
    scores, log_slopes = np.full((len(places), len(rows)), np.nan), np.zeros(len(rows))
    ties = np.zeros(scores.shape)
    for own, tied, n, scale in zip(scores, ties, places, scales, strict=True):
        codes = rows.column(n)
        seen = slice(None) if codes.all() else np.flatnonzero(codes)
        levels = codes[seen].astype(np.int64) - 1
        known = rows.numbers[n][seen] if n in rows.numbers else None
        values = scale.variable.values_of(levels, known)
        own[seen], tied[seen] = scale.scores(values), scale.tie_variances(values, levels)
        log_slopes[seen] += scale.log_slopes(own[seen] ** 2 + tied[seen], levels)
    return scores, log_slopes, ties


class LoneScores(NamedTuple):
    """The `Terms` of numbers that have a normal each, as members by rows."""

    values: Floats

    @property
    def look_ups(self) -> int:
        return self.values.size

    def add_to(self, terms: Floats, table: Floats) -> None:
        lone_pass(self.values, table, terms, _NO_SUMS)

    def sum_into(self, sums: Floats, table: Floats, posteriors: Floats) -> None:
        lone_pass(self.values, table, posteriors, sums)


class JointScores(NamedTuple):
    """The `Terms` of one joint normal: the first arguments of `joint_pass`."""

    values: Floats
    ties: Floats
    order: Ints
    runs: Ints

    @classmethod
    def of(cls, scores: Floats, ties: Floats = _NO_TIES) -> "JointScores":
        """Take scores of shape (members, rows), and sort the rows by their gaps."""
        patterns = np.packbits(np.isnan(scores), axis=0)
        order = np.lexsort(patterns)
        changes = np.flatnonzero(np.diff(patterns[:, order]).any(axis=0)) + 1
        tied = np.ascontiguousarray(ties.T) if ties.any() else _NO_TIES
        runs = np.unique([0, *changes, len(order)])
        return cls(np.ascontiguousarray(scores.T), tied, order, runs)

    @property
    def look_ups(self) -> int:
        n_rows, k = self.values.shape
        return int(n_rows * (k + 1) ** 2 // 2 + k * np.isnan(self.values).sum())

    def add_to(self, terms: Floats, table: Floats) -> None:
        joint_pass(*self, table, terms, _NO_SUMS, -1)

    def sum_into(self, sums: Floats, table: Floats, posteriors: Floats) -> None:
        joint_pass(*self, table, posteriors, sums, -1)

    def regress(self, member: int, table: Floats, is_wanted: Mask) -> tuple[Floats, Floats]:
        """Return the mean and the variance of a member that is a gap, shaped as terms are.

        Only those are sure to be right that `is_wanted` marks, by row and class.
        """
        means, variances = np.zeros((2, len(table), len(self.values), LANES))
        means[..., 0] = np.packbits(is_wanted, axis=1).T  # A byte has as many bits as a slab lanes.
        joint_pass(*self, table, means, variances, member)
        return means, variances
