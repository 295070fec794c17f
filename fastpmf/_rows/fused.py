"""Rows in the form that the kernels read, and what a pass over them costs."""

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints
from fastpmf._kernels import fusion, tall
from fastpmf._kernels.joint import CACHED_ROWS
from fastpmf._kernels.vector import LANES
from fastpmf._rows.blocks import Block, Codes, Dense, Sparse, merge_duplicates, without_empty_rows

Cells: TypeAlias = NDArray[np.uint32]

# Limits on the states of one group and on all fused rows, which keep the table in the L2 cache.
GROUP_STATES, _TABLE_ROWS = 256, 2600
# Rows that stand for a block when its form is decided.
_PROBE_ROWS = 2048
# So few rows are always merged, which also makes weights and copies agree to the last bit.
_FEW_ROWS = 256
# Wider rows are seldom equal, and slow to compare.
_MERGED_VARIABLES = 128
# A level is common if it fills this share of its variable's cells.
_COMMON_SHARE = 0.6
# Look-ups per row that folding must save, to pay for the exponential that logarithms need.
_FOLDING_GAIN = 4
# Look-ups beyond which a row's product may underflow, and the exponential costs next to nothing.
_LONG_ROW = 64
# A table of more rows is read in strips, of about so many look-ups per row.
_STRIP_TABLE_ROWS, _STRIP_LOOK_UPS = 4096, 32

# Look-ups that the update of one parameter costs.
LOOK_UPS_PER_PARAMETER = 10

# Single precision loses a weight outside these beside its neighbours, or to underflow.
_SINGLE_WEIGHTS = 1e-6, 1e6

_NOTHING_FOLDED = np.empty((0, 3), np.uint32)


class Fused(NamedTuple):
    """Rows as lists of table rows. The fields are arguments of `_kernels.e_step`."""

    bounds: Cells
    cells: Cells
    # If the cells are sorted by level, the row of each; see `_kernels.tall`.
    owners: Codes | None
    left: Cells
    right: Cells
    common: Cells
    weights: Floats
    needs_logs: bool
    suits_single: bool = False

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return int(self.bounds.shape[1] - 1)


class Groups(NamedTuple):
    """Dense rows with their variables in groups; see `_kernels.fusion`."""

    # Groups by rows.
    cells: Cells
    left: Cells
    right: Cells
    # Each group's first table row, and its number of states.
    firsts: Ints
    sizes: Ints


def fuse(block: Block) -> Fused:
    """Prepare rows for one pass, in the order given."""
    if isinstance(block, Sparse):
        tree = np.zeros(fusion.ones_row(block.offsets) + 1, np.uint32)
        rows = _fused(block, block.bounds.astype(np.uint32), block.cells, tree, tree)
        return (
            _folded(rows, block, np.ones(len(block.offsets) - 1, np.int64))
            if block.implied
            else rows
        )
    rows = _fuse_dense(block, min(GROUP_STATES, len(block) // 16))
    return rows._replace(needs_logs=True, suits_single=False) if _has_few_numbers(block) else rows


def _has_few_numbers(block: Block) -> bool:
    """Return whether rows are so few that the kernel which their values need will do for all."""
    return bool(block.numbers) and block.n_cells <= policy.SMALL_CELLS


def fuse_for_sums(block: Block) -> Fused:
    """Prepare rows for many passes in which their order does not matter."""
    if _has_few_numbers(block):
        return fuse(without_empty_rows(block))
    if block.numbers or block.covariates is not None:
        block = replace(block, numbers={}, covariates=None)
    block = without_empty_rows(block)
    if isinstance(block, Sparse):
        rows = fuse(block)
        return _sort_by_level(rows) if len(rows.left) > CACHED_ROWS else _pack(rows, block, 1)
    if _worth_merging(block):
        block = merge_duplicates(block)
    most_states = min(GROUP_STATES, len(block) // 16)
    silent, look_ups = _common_codes(block, most_states)
    if silent is not None:
        # Few cells are left to look up, so fewer fused rows pay for being built.
        share = (_probe(block, _FEW_ROWS) != silent[:, None]).mean()
        most_states = min(most_states, int(len(block) * share / 8))
    rows = _fuse_dense(block, most_states, silent)
    n_strips = math.ceil(look_ups / _STRIP_LOOK_UPS) if len(rows.left) > _STRIP_TABLE_ROWS else 1
    return _pack(rows, block, max(n_strips, 1))


@dataclass(frozen=True)
class PassCost:
    """The size of one EM pass, which decides what a fit can afford."""

    look_ups: int
    n_levels: int

    def work(self, rank: int, share: float = 1) -> int:
        """Estimate one start's E-step on a `share` of the rows, and its M-step, in look-ups."""
        look_ups = int(share * self.look_ups) * math.ceil(rank / LANES)
        return look_ups + LOOK_UPS_PER_PARAMETER * self.n_levels * rank


def count_look_ups(rows: Fused) -> int:
    """Count the table look-ups of one pass."""
    return len(rows.cells) + rows.n_rows + 2 * len(rows.left)


def group_variables(
    block: Dense, most_states: int, order: str, silent: Ints | None = None
) -> Groups:
    """Fuse neighbouring variables into groups of at most `most_states`."""
    codes = np.ascontiguousarray(block.codes)
    lowest, radices = _radices(block)
    # Most states of folded variables never occur, and are pruned.
    most_rows = _TABLE_ROWS if silent is None else math.inf
    borders, sizes, n_fused = plan_groups(radices, most_states, most_rows)
    left, right = np.zeros((2, fusion.ones_row(block.offsets) + 1 + n_fused), np.uint32)
    firsts = np.empty(len(sizes), np.uint32)
    shape = len(sizes), len(block)
    cells = np.empty(shape, np.uint32) if order == "C" else np.empty(shape[::-1], np.uint32).T
    silent = np.zeros(len(codes), np.int64) if silent is None else silent
    fusion.fuse(codes, block.offsets, lowest, silent, borders, left, right, firsts, cells)
    return Groups(cells, left, right, firsts.astype(np.int64), sizes)


def weight_columns(block: Block) -> Floats:
    """Return a column for each set of the rows' weights, or none if they have no weights."""
    if block.weights is None:
        return np.empty((len(block), 0))
    return np.ascontiguousarray(
        block.weights if block.weights.ndim == 2 else block.weights[:, None]
    )


def _fused(block: Block, bounds: Cells, cells: Cells, left: Cells, right: Cells) -> Fused:
    weights = weight_columns(block)
    lengths = bounds[1:] - bounds[:-1] if isinstance(block, Sparse) else bounds[:2]
    is_long = bool(lengths.max(initial=0) > _LONG_ROW)
    least, most = _SINGLE_WEIGHTS
    is_mild = not ((weights > most) | ((weights > 0) & (weights < least))).any()
    return Fused(bounds[None], cells, None, left, right, _NOTHING_FOLDED, weights, is_long, is_mild)


def _fuse_dense(block: Dense, most_states: int, silent: Ints | None = None) -> Fused:
    cells, left, right, _, _ = group_variables(block, most_states, "F", silent)
    bounds = np.arange(len(block) + 1, dtype=np.uint32) * np.uint32(len(cells))
    rows = _fused(block, bounds, cells.ravel("F"), left, right)
    return rows if silent is None else _folded(rows, block, silent)


def _folded(rows: Fused, block: Block, silent: Ints) -> Fused:
    """Note that the rows leave out each variable's code in `silent`, unless that is 0."""
    folded = np.flatnonzero(silent)
    begins, ends = block.offsets[folded], block.offsets[folded + 1]
    common = np.column_stack([begins + silent[folded] - 1, begins, ends]).astype(np.uint32)
    return rows._replace(common=common, needs_logs=True)


def _pack(rows: Fused, block: Block, n_strips: int) -> Fused:
    ones, places = fusion.ones_row(block.offsets), np.empty_like(rows.left)
    height = fusion.prune(rows.cells, ones, rows.left, rows.right, places)
    order = np.empty(len(block), np.uint32)
    bounds = np.empty((n_strips, len(block) + 1), np.uint32)
    cells = np.empty(len(rows.cells) + 1, np.uint32)
    fusion.pack(rows.bounds[0], rows.cells, places, ones, order, bounds, cells)
    return rows._replace(
        bounds=bounds,
        cells=cells[: bounds[-1, -1]],
        left=rows.left[:height],
        right=rows.right[:height],
        weights=rows.weights[order],
    )


def _sort_by_level(rows: Fused) -> Fused:
    levels, owners = np.empty_like(rows.cells), np.empty(len(rows.cells), np.uint16)
    tall.sort_cells(rows.bounds[0], rows.cells, len(rows.left), levels, owners)
    return rows._replace(cells=levels, owners=owners)


def _probe(block: Dense, n_rows: int) -> Codes:
    return block.codes[:, :: max(1, len(block) // n_rows)]


def _worth_merging(block: Dense) -> bool:
    # Several sets of weights are given to rows that have been merged already.
    if len(block.codes) > _MERGED_VARIABLES or np.ndim(block.weights) == 2:  # type: ignore[arg-type]
        return False
    if len(block) <= _FEW_ROWS:
        return True
    # Any fixed odd multipliers will do: a collision only makes us try to merge.
    mixers = np.uint64(0x9E3779B97F4A7C15) ** np.arange(1, len(block.codes) + 1, dtype=np.uint64)
    hashes = np.sort(mixers @ _probe(block, _PROBE_ROWS))
    return bool(np.count_nonzero(hashes[1:] == hashes[:-1]) > len(hashes) / 5)


def _common_codes(block: Dense, most_states: int) -> tuple[Ints | None, float]:
    """Return the code to fold for each variable, or None if folding does not pay.

    Also return the look-ups that a row is then expected to need.
    """
    if len(block.codes) <= 4 * _FOLDING_GAIN or len(block) <= _FEW_ROWS:
        return None, 0
    probe, radices = _probe(block, _FEW_ROWS), _radices(block)[1]
    # A code that fills over half of the cells is their median.
    middle = np.partition(probe, probe.shape[1] // 2, axis=1)[:, probe.shape[1] // 2]
    is_common = (probe == middle[:, None]).mean(axis=1) >= _COMMON_SHARE
    silent = np.where(is_common, middle, 0).astype(np.int64)

    def look_ups(codes: Ints, most_rows: float) -> float:
        borders = plan_groups(radices, most_states, most_rows)[0]
        is_needed = np.logical_or.reduceat(probe != codes[:, None], borders[:-1], axis=0)
        return float(np.count_nonzero(is_needed) / probe.shape[1])

    plain = look_ups(np.zeros_like(silent), _TABLE_ROWS)
    if silent.any():
        folded = look_ups(silent, math.inf)
        if folded <= min(plain - _FOLDING_GAIN, plain * _COMMON_SHARE):
            return silent, folded
    return None, plain


def _radices(block: Dense) -> tuple[Ints, tuple[int, ...]]:
    """Return each variable's lowest code, which is 0 if it has gaps, and its number of codes."""
    sizes = np.diff(block.offsets)
    lowest = block.codes.min(axis=1, initial=1) * (sizes > 0)
    return lowest.astype(np.int64), tuple((sizes + 1 - lowest).tolist())


@functools.lru_cache(maxsize=32)
def plan_groups(
    radices: tuple[int, ...], most_states: int, most_rows: float
) -> tuple[Ints, Ints, int]:
    """Group neighbours greedily. Return the borders, the states, and the table rows needed."""
    states: list[int] = []
    borders, n_fused = [], 0
    for n, radix in enumerate(radices):
        if n and states[-1] * radix <= most_states:
            states[-1] *= radix
        else:
            borders.append(n)
            states.append(radix)
        n_fused += states[-1]
    if n_fused > most_rows and most_states >= 32:
        return plan_groups(radices, most_states // 2, most_rows)
    return np.array([*borders, len(radices)]), np.array(states), n_fused
