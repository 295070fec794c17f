"""Tell the rows that were copied from those that recur by nature, and deal both into folds.

Four yes/no items have 16 patterns, so new rows repeat old ones, and a fold should too. But where a
row of 25 answers occurs twice, it is one person. On both sides of a split, it would reward a model
for remembering it.
"""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastpmf._base.checks import Floats, Ints, Mask
from fastpmf._rows.blocks import Block, Dense, weights_of
from fastpmf._schema.labels import Array

# A pattern is rare if independent columns would give it less often than this, in all the table.
_RARE = 0.01
# Patterns that it takes to show copying. A few heavy ones are rather all the kinds that there are.
_FEWEST_WITNESSES = 20
# Share of the rows that may repeat the most unlikely patterns. Real tables have a few such twins,
# new rows will too, and so few cannot pay for remembering the rest.
_FEW_REPEATS = 0.05

Keys = NDArray[np.uint64]


class Patterns(NamedTuple):
    """A table's distinct rows with their total weights, in an order that the rows' does not set."""

    block: Block
    # Each original row's pattern.
    owners: Ints
    # The independent draws that each pattern stands for, and the usual weight of one.
    draws: Floats
    copies: int

    def deal(self, n_parts: int, rng: np.random.Generator) -> Floats:
        """Deal the draws at random. Return each part's share of each pattern, in columns."""
        draws = np.minimum(self.draws, 1e15).astype(np.int64)
        return np.asarray(rng.multinomial(draws, np.full(n_parts, 1 / n_parts)) / draws[:, None])


def find_patterns(block: Block, is_relative: bool) -> Patterns:
    """Merge equal rows, and judge how many people each pattern stands for.

    Where the weights are relative, a row is at most one person, whatever it weighs.
    """
    keys, firsts, owners = np.unique(row_keys(block), return_index=True, return_inverse=True)
    weights = weights_of(block)
    each = np.ones(len(block)) if is_relative else np.ceil(weights)
    totals, counts = (np.bincount(owners, x).astype(np.float64) for x in (weights, each))
    merged = replace(block.take(firsts), weights=totals)
    if len(keys) < _FEWEST_WITNESSES or counts.sum() - len(keys) <= _FEW_REPEATS * counts.sum():
        return Patterns(merged, owners, counts, 1)

    def shows_copying(is_lone: Mask) -> bool:
        is_many = (counts[is_lone] - 1).sum() > _FEW_REPEATS * counts.sum()
        return bool(is_many and np.count_nonzero(is_lone) >= _FEWEST_WITNESSES)

    copies = int(np.gcd.reduce(np.minimum(counts, 1e15).astype(np.int64)))
    is_lone = _log_chances(merged) < np.log(_RARE / len(keys))
    if shows_copying(is_lone):
        # Columns that depend on each other make some rare patterns common. Those have neighbours.
        is_lone &= ~_has_neighbour(merged, keys)
    if not shows_copying(is_lone):
        return Patterns(merged, owners, counts / copies, copies)
    # What cannot recur by nature shows how often rows were copied. A few may be copied far more.
    witnesses = np.sort(counts[is_lone])
    copies = max(copies, round(np.minimum(witnesses, witnesses[-len(witnesses) // 10]).mean()))
    draws = np.where(is_lone, 1, np.maximum(np.round(counts / copies), 1))
    return Patterns(merged, owners, draws, copies)


@functools.lru_cache(maxsize=4)
def _random_keys(count: int) -> Keys:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)


def _sum_by_row(block: Block, by_level: Array) -> Array:
    """Sum over each row's cells what is given for each stacked level."""
    padded = np.concatenate([np.zeros(1, by_level.dtype), by_level])
    if isinstance(block, Dense):
        return np.asarray(padded.take(block.stacked_codes()).sum(axis=0))
    # Rows that have no cells would otherwise get the next row's first.
    sums = np.add.reduceat(np.append(by_level[block.cells], padded[:1]), block.bounds[:-1])
    return np.where(np.diff(block.bounds) > 0, sums, padded[0])


def row_keys(block: Block) -> Keys:
    """Hash each row: a random key for each of its levels, summed with one for each value."""
    n_levels = int(block.offsets[-1])
    random = _random_keys(n_levels + len(block.offsets))
    keys = _sum_by_row(block, random[:n_levels])
    for n, values in block.numbers.items():
        keys += np.unique(values, return_inverse=True)[1].astype(np.uint64) * random[n_levels + n]
    return keys


def _log_chances(block: Block) -> Floats:
    """Return each row's log-probability if the columns were independent."""
    cells, weights = block.sparse(), weights_of(block)
    counts = np.bincount(cells.cells, weights[cells.rows()], block.offsets[-1]) + 1e-300
    totals = np.add.reduceat(counts, block.offsets[:-1]).repeat(np.diff(block.offsets))
    found = _sum_by_row(cells, np.log(counts) - np.log(totals))
    for n, values in block.numbers.items():
        # A value's chance within its bin.
        owners, bins = np.unique(values, return_inverse=True)[1], block.column(n)
        shares = np.bincount(owners, weights)[owners] / np.bincount(bins, weights)[bins]
        found += np.log(np.minimum(shares, 1))
    return found


def _has_neighbour(block: Block, keys: Keys) -> Mask:
    """Mark the distinct rows that differ from another in one cell alone."""
    cells = block.sparse()
    random, rows = _random_keys(int(block.offsets[-1]) + len(block.offsets)), cells.rows()
    # Neighbours have the same key once that cell is blanked. The low bits keep the row's number.
    blanked = np.append(keys, keys[rows] - random[cells.cells])
    n_bits = np.uint64(len(keys).bit_length())
    rows = np.append(np.arange(len(keys)), rows).astype(np.uint64)
    marked = np.sort(blanked >> n_bits << n_bits | rows)
    shared = np.flatnonzero(marked[1:] >> n_bits == marked[:-1] >> n_bits)
    found = np.zeros(len(keys), bool)
    found[marked[np.append(shared, shared + 1)] % 2**n_bits] = True
    return found
