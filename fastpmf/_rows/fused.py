"""Rows in the form that the kernels read, and the sums taken over them."""

import functools
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastpmf._base.checks import Floats, Ints
from fastpmf._kernels import counts, e_step, fusion, scores, tall
from fastpmf._kernels.joint import CACHED_ROWS
from fastpmf._kernels.vector import LANES
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Block, Codes, Dense, Sparse, merge_duplicates, without_empty_rows

Cells: TypeAlias = NDArray[np.uint32]

# Limits on the states of one group and on all fused rows, which keep the table in the L2 cache.
_GROUP_STATES = 256
_TABLE_ROWS = 2600
# A pair of groups has a histogram of this many states squared.
_PAIR_STATES = 128
_PROBE_ROWS = 2048
# So few rows are always merged, which also makes weights and copies agree to the last bit.
_FEW_ROWS = 256
_UNIT_WEIGHTS = np.empty(0)


class Fused(NamedTuple):
    """Row `r` is the table rows `cells[bounds[r]:bounds[r + 1]]`; see `_kernels.fusion`."""

    bounds: Cells
    cells: Cells
    left: Cells
    right: Cells
    weights: Floats


class ByLevel(NamedTuple):
    """Rows with their cells also in the order of the table; see `_kernels.tall`."""

    rows: Fused
    levels: Cells
    owners: Codes


@dataclass
class Statistics:
    """What an EM pass sums over rows, for each start."""

    counts: Floats
    log_likelihoods: Floats

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.counts + other.counts, self.log_likelihoods + other.log_likelihoods)

    def __iadd__(self, other: "Statistics") -> Self:
        self.counts += other.counts
        self.log_likelihoods += other.log_likelihoods
        return self


def fuse(block: Block) -> Fused:
    """Prepare rows for the kernels, in the order given."""
    if isinstance(block, Sparse):
        tree = np.zeros(fusion.ones_row(block.offsets) + 1, np.uint32)
        return Fused(block.bounds.astype(np.uint32), block.cells, tree, tree, _weights(block))
    cells, left, right, _, _ = _fuse_dense(block, min(_GROUP_STATES, len(block) // 16), "F")
    bounds = np.arange(len(block) + 1, dtype=np.uint32) * np.uint32(len(cells))
    return Fused(bounds, cells.ravel("F"), left, right, _weights(block))


def fuse_for_sums(block: Block) -> Fused | ByLevel:
    """Prepare rows for many passes in which their order does not matter."""
    block = without_empty_rows(block)
    if isinstance(block, Dense) and _worth_merging(block):
        block = merge_duplicates(block)
    rows = fuse(block)
    if isinstance(block, Sparse) and len(rows.left) > CACHED_ROWS:
        return _sort_by_level(rows)
    order, bounds = np.empty(len(block), np.uint32), np.empty_like(rows.bounds)
    cells = np.empty(len(rows.cells) + 1, np.uint32)
    fusion.pack(*rows[:4], fusion.ones_row(block.offsets), order, bounds, cells)
    weights = rows.weights[order] if len(rows.weights) else rows.weights
    return Fused(bounds, cells[: bounds[-1]], rows.left, rows.right, weights)


def count_look_ups(prepared: Fused | ByLevel) -> int:
    """Count the table look-ups of one pass."""
    rows = prepared.rows if isinstance(prepared, ByLevel) else prepared
    return len(rows.cells) + len(rows.bounds) + 2 * len(rows.left)


def expected_counts(prepared: Fused | ByLevel, params: Floats) -> Statistics:
    """Run one EM pass for each start."""
    result = Statistics(np.empty(params.shape), np.empty(len(params)))
    outputs, rank = (result.counts, result.log_likelihoods), params.shape[2]
    if isinstance(prepared, ByLevel):
        rows = prepared.rows
        n_rows = min(-(-len(rows.bounds) // LANES) * LANES, tall.BLOCK)
        spaces = _space(2, len(rows.left), rank), _space(1, n_rows, rank)[0]
        tall.em_pass(*rows, prepared.levels, prepared.owners, params, *spaces, *outputs)
    else:
        e_step.em_pass(*prepared, params, _space(2, len(prepared.left), rank), *outputs)
    return result


def score(block: Block, parameters: Parameters, with_posterior: bool) -> tuple[Floats, Floats]:
    """Return each row's log-probability and, if asked, its posterior."""
    log_probs = np.empty(len(block))
    posteriors = np.empty((len(block) if with_posterior else 0, parameters.rank))
    scores.score_rows(*fuse(block)[:4], parameters.array, log_probs, posteriors)
    return log_probs, posteriors


def pair_counts(block: Block) -> Floats:
    """Count pairs of stacked levels, each on one side of the diagonal, and levels on it."""
    result = np.zeros((block.offsets[-1], block.offsets[-1]))
    if isinstance(block, Sparse):
        rows = fuse(block)
        counts.count_sparse_pairs(rows.bounds, rows.cells, rows.weights, result)
    else:
        most_states = min(_PAIR_STATES, int(len(block) ** 0.5))
        cells, left, right, firsts, sizes = _fuse_dense(block, most_states, "C")
        counts.count_fused_pairs(cells, firsts, sizes, left, right, _weights(block), result)
    return result


def triple_counts(block: Block, triples: Ints, starts: Ints) -> Floats:
    """Count the tables of `triples`, one after the other."""
    used, local = np.unique(triples, return_inverse=True)
    codes, sizes = block.dense().codes[used], np.diff(block.offsets)[used]
    result = np.empty(starts[-1])
    counts.count_triples(
        np.ascontiguousarray(codes), sizes, local.reshape(-1, 3), starts, _weights(block), result
    )
    return result


def _weights(block: Block) -> Floats:
    return _UNIT_WEIGHTS if block.weights is None else np.ascontiguousarray(block.weights)


def _space(n_tables: int, height: int, rank: int) -> Floats:
    # NumPy asks for huge pages, which a table of many levels needs; Numba's allocator does not.
    return np.empty((n_tables, (height * -(-rank // LANES) + 1) * LANES))


def _sort_by_level(rows: Fused) -> ByLevel:
    levels, owners = np.empty_like(rows.cells), np.empty(len(rows.cells), np.uint16)
    tall.sort_cells(rows.bounds, rows.cells, len(rows.left), levels, owners)
    return ByLevel(rows, levels, owners)


def _worth_merging(block: Dense) -> bool:
    if len(block.codes) > 64:
        return False
    if len(block) <= _FEW_ROWS:
        return True
    probe = block.take(slice(None, None, max(1, len(block) // _PROBE_ROWS)))
    # Any fixed odd multipliers will do: a collision only makes us try to merge.
    mixers = np.uint64(0x9E3779B97F4A7C15) ** np.arange(1, len(block.codes) + 1, dtype=np.uint64)
    hashes = np.sort(mixers @ probe.codes)
    return bool(np.count_nonzero(hashes[1:] == hashes[:-1]) > len(probe) / 5)


def _fuse_dense(
    block: Dense, most_states: int, order: str
) -> tuple[Cells, Cells, Cells, Ints, Ints]:
    """Return the cells (groups by rows), the table's tree, and each group's first row and size."""
    codes = np.ascontiguousarray(block.codes)
    lowest = codes.min(axis=1, initial=1).astype(np.int64)
    lowest *= np.diff(block.offsets) > 0
    radices = np.diff(block.offsets) + 1 - lowest
    groups, sizes, n_fused = _plan(tuple(radices.tolist()), most_states)
    left, right = np.zeros((2, fusion.ones_row(block.offsets) + 1 + n_fused), np.uint32)
    firsts = np.empty(len(sizes), np.uint32)
    shape = len(sizes), len(block)
    cells = np.empty(shape, np.uint32) if order == "C" else np.empty(shape[::-1], np.uint32).T
    fusion.fuse(codes, block.offsets, lowest, groups, left, right, firsts, cells)
    return cells, left, right, firsts.astype(np.int64), sizes


@functools.lru_cache(maxsize=32)
def _plan(radices: tuple[int, ...], most_states: int) -> tuple[Ints, Ints, int]:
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
    if n_fused > _TABLE_ROWS and most_states >= 32:
        return _plan(radices, most_states // 2)
    return np.array([*borders, len(radices)]), np.array(states), n_fused
