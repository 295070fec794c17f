"""Rows and parameters as the E-step reads them, where there are groups.

A group of labels becomes one variable, whose levels are its states. Numbers leave the look-ups, and
add a log-density to each row and class.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._kernels.normals import joint_pass, lone_pass
from fastpmf._kernels.vector import LANES
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Block, Dense, Sparse, without_empty_rows
from fastpmf._rows.fused import Fused, count_look_ups, fuse, fuse_for_sums
from fastpmf._shapes.groups.group import Group
from fastpmf._shapes.groups.labels import LabelGroup
from fastpmf._shapes.groups.normals import NormalGroup

# Rows at a time, so that their terms stay in the cache from one kernel to the next.
_TILE_ROWS = 1984
# Look-ups that the exponentials of a row cost.
_LOOK_UPS_PER_ROW = 16

_NO_SUMS, _NO_TIES = np.empty((0, 0, 0)), np.empty((0, 0))


class Scores(NamedTuple):
    """Some rows' scores in one group of numbers: the arguments of `_kernels.normals`."""

    values: Floats
    # These three are empty for lone numbers.
    ties: Floats
    order: Ints
    runs: Ints
    n_entries: int

    @classmethod
    def of(cls, group: NormalGroup, scores: Floats, ties: Floats | None = None) -> "Scores":
        """Take scores of shape (members, rows), and sort a joint normal's rows by their gaps."""
        n_entries, none = int(np.prod(group.shape)), np.empty(0, np.int64)
        if not group.is_queried:
            return cls(np.ascontiguousarray(scores), _NO_TIES, none, none, n_entries)
        patterns = np.packbits(np.isnan(scores), axis=0)
        order = np.lexsort(patterns)
        changes = np.flatnonzero(np.diff(patterns[:, order]).any(axis=0)) + 1
        runs = np.unique([0, *changes, len(order)])
        tied = np.ascontiguousarray(ties.T) if ties is not None and ties.any() else _NO_TIES
        return cls(np.ascontiguousarray(scores.T), tied, order, runs, n_entries)

    def run(
        self, moments: Floats, terms: Floats, sums: Floats = _NO_SUMS, target: int = -1
    ) -> None:
        """Call the kernel."""
        if len(self.runs):
            joint_pass(self.values, self.ties, self.order, self.runs, moments, terms, sums, target)
        else:
            lone_pass(self.values, moments, terms, sums)

    @property
    def look_ups(self) -> int:
        """The look-ups that would take as long as its pass."""
        if not len(self.runs):
            return self.values.size
        k = int(self.values.shape[1])
        return len(self.values) * self.n_entries // 2 + k * int(np.isnan(self.values).sum())


class Tile(NamedTuple):
    """Some rows, from the `first`: their look-ups, their scores, and the scales' term of each."""

    first: int
    fused: Fused
    scores: tuple[Scores, ...]
    log_slopes: Floats


class Tiles(NamedTuple):
    """Rows that have numbers, in their own order."""

    tiles: list[Tile]
    n_rows: int
    weights: Floats


class Layout:
    """Joins parameters into one array for the E-step, and takes its counts apart again.

    The array has the factors that no group stands in for, each group of labels' states, the class
    weights, and then each group of numbers' moments.
    """

    def __init__(self, groups: Sequence[Group], offsets: Ints) -> None:
        self._labels = [group for group in groups if isinstance(group, LabelGroup)]
        self._numbers = [group for group in groups if isinstance(group, NormalGroup)]
        is_kept = np.ones(len(offsets) - 1, bool)
        is_kept[[n for group in groups for n in group.places]] = False
        # The E-step needs a variable, if only one whose cells are all gaps.
        self._is_empty = not (is_kept.any() or self._labels)
        self._kept = np.flatnonzero(is_kept)
        self._levels = np.flatnonzero(is_kept.repeat(np.diff(offsets)))
        sizes = *np.diff(offsets)[is_kept], *(group.n_states - 1 for group in self._labels)
        self.offsets = np.cumsum([0, *(sizes or [1])])

    def prepare(self, block: Block) -> Fused | Tiles:
        """Prepare rows for one pass, in the order given."""
        look_ups = self._look_ups(block)
        if not self._numbers:
            return fuse(look_ups)
        found = [read_scores(group, block) for group in self._numbers]
        log_slopes, tiles = np.sum([each[1] for each in found], axis=0), []
        for first in range(0, len(block), _TILE_ROWS):
            rows = slice(first, first + _TILE_ROWS)
            pairs = zip(self._numbers, found, strict=True)
            scores = tuple(
                Scores.of(group, each[0][:, rows], each[2][:, rows]) for group, each in pairs
            )
            tiles.append(Tile(first, fuse(look_ups.take(rows)), scores, log_slopes[rows]))
        weights = np.empty((len(block), 0)) if block.weights is None else block.weights
        return Tiles(tiles, len(block), weights[:, None] if weights.ndim == 1 else weights)

    def prepare_for_sums(self, block: Block) -> Fused | Tiles:
        """Prepare rows for many passes in which their order does not matter."""
        if self._numbers:
            return self.prepare(without_empty_rows(block))
        return fuse_for_sums(self._look_ups(block))

    def _look_ups(self, block: Block) -> Block:
        states = [g.states([block.column(n) for n in g.places]) for g in self._labels]
        if isinstance(block, Dense) or self._is_empty:
            kept = [np.zeros(len(block))] if self._is_empty else block.dense().codes[self._kept]
            codes = np.array([*kept, *states], np.uint16)
            return Dense(self.offsets, codes, block.weights)

        found = np.full(block.offsets[-1], -1)
        found[self._levels] = np.arange(len(self._levels))
        listed = replace(block, numbers={}).recode(found, self.offsets).sparse()
        rows, cells = [listed.rows()], [listed.cells.astype(np.int64)]
        for first, column in zip(self.offsets[len(self._kept) :], states, strict=False):
            rows.append(np.flatnonzero(column))
            cells.append(first + column[rows[-1]] - 1)
        owners = np.concatenate(rows)
        order = np.argsort(owners, kind="stable")
        entries = owners[order], np.concatenate(cells)[order]
        return Sparse.from_entries(self.offsets, len(block), *entries, block.weights)

    def stack(self, starts: Parameters) -> Floats:
        """Return the array of some starts."""
        weights = starts.weights[:, None]
        parts = [
            np.ones_like(weights) if self._is_empty else starts.factors[:, self._levels],
            *(group.table(starts.signed[group]) for group in self._labels),
            weights,
            *(group.table(starts.signed[group]) for group in self._numbers),
        ]
        return np.ascontiguousarray(np.concatenate(parts, axis=1))

    def unstack(self, starts: Parameters, sums: Floats) -> Parameters:
        """Turn the E-step's sums into counts.

        A member's factor gets the rows that observe it, all at its first level.
        """
        counts = Parameters(np.zeros(starts.array.shape), starts.offsets)
        counts.factors[:, self._levels] = sums[:, : len(self._levels)]
        counts.weights[:] = sums[:, self.offsets[-1]]
        ends = np.cumsum([self.offsets[-1] + 1, *(np.prod(g.shape) for g in self._numbers)])
        states = self.offsets[len(self._kept) :][: len(self._labels) + 1]
        spans = *pairwise(states), *pairwise(ends)
        signed = dict(starts.signed)
        for group, (first, end) in zip((*self._labels, *self._numbers), spans, strict=True):
            signed[group], observed = group.gather(starts.signed[group], sums[:, first:end])
            counts.factors[:, starts.offsets[group.places]] = np.stack(observed, axis=1)
        return counts.with_signed(signed)


def read_scores(group: NormalGroup, block: Block) -> tuple[Floats, Floats, Floats]:
    """Return the scores, members by rows, then the rows' log-slopes and the ties' variances."""
    scores, log_slopes = np.full((len(group.places), len(block)), np.nan), np.zeros(len(block))
    ties = np.zeros(scores.shape)
    for own, tied, n, scale in zip(scores, ties, group.places, group.scales, strict=True):
        codes = block.column(n)
        seen = slice(None) if codes.all() else np.flatnonzero(codes)
        levels = codes[seen].astype(np.int64) - 1
        values = scale.variable.values_of(
            levels, block.numbers[n][seen] if n in block.numbers else None
        )
        own[seen], tied[seen] = scale.scores(values), scale.tie_variances(values)
        log_slopes[seen] += scale.log_slopes(own[seen] ** 2 + tied[seen], levels)
    return scores, log_slopes, ties


def count_all_look_ups(rows: Fused | Tiles) -> int:
    """Count the table look-ups of one pass, and what its numbers cost in that unit."""
    if isinstance(rows, Fused):
        return count_look_ups(rows)
    numbers = sum(scores.look_ups for tile in rows.tiles for scores in tile.scores)
    return (
        sum(count_look_ups(t.fused) for t in rows.tiles) + numbers + _LOOK_UPS_PER_ROW * rows.n_rows
    )


def to_slabs(table: Floats) -> Floats:
    """Turn (starts, entries, classes) into (slabs, entries, lanes). Idle lanes repeat the last."""
    columns = table.transpose(0, 2, 1).reshape(-1, table.shape[1])
    padded = columns.take(np.arange(len(columns) + -len(columns) % LANES), axis=0, mode="clip")
    return np.ascontiguousarray(padded.reshape(-1, LANES, table.shape[1]).mT)


def from_slabs(slabs: Floats, n_starts: int, rank: int) -> Floats:
    """Undo `to_slabs`."""
    columns = slabs.mT.reshape(-1, slabs.shape[1])[: n_starts * rank]
    return columns.reshape(n_starts, rank, -1).mT
