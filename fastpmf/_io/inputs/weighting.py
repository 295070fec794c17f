"""Decide whether rows' weights are frequencies or relative, and scale the relative ones."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastpmf._base.checks import Floats, Ints, Mask
from fastpmf._base.threads import Pool
from fastpmf._io.tables.encoded import Encoded
from fastpmf._rows.blocks import (
    Block,
    Dense,
    Weighting,
    are_counts,
    is_observed,
    weights_of,
)
from fastpmf._rows.chunks import Chunks, MemoryChunks
from fastpmf._rows.patterns import row_keys
from fastpmf._rows.rows import Rows

# A mean weight this near 1 is 1 but for rounding, so that scaling twice changes nothing.
_ROUNDING = 1e-9
# Where so many pairs of equal rows are expected, a sample has none about once in 20,000.
_SURE_REPEATS = 10
# About so many rows at most are compared, so that a stream of any length fits in memory.
_MOST_COMPARED = 2**22


def weighting_of(rows: Block | Rows, *, is_design: bool = False) -> Weighting:
    """Apply the one rule for weights, to all the rows that have a weight and an answer.

    Whole numbers are frequencies, and so are the counts of a table of patterns. Any others, and
    all of a design, are relative, and their mean counts as one row.
    """
    chunks = rows.blocks if isinstance(rows, Rows) else MemoryChunks([rows], Pool(1))
    offsets = rows.schema.offsets if isinstance(rows, Rows) else rows.offsets
    n_rows, total, n_fractional = chunks.sums(_measure)[0].tolist()
    if not (is_design or n_fractional):
        return Weighting()
    mean = total / n_rows if n_rows else 1.0
    if abs(mean - 1) <= _ROUNDING:
        return Weighting(relative=True)
    # Weights that add up to less than their rows are shares, and no counts.
    if not is_design and mean > 1 and _are_patterns(chunks, offsets, int(n_rows)):
        return Weighting()
    return Weighting(relative=True, unit=mean)


def later_weighting(block: Block, first: Weighting | None) -> Weighting:
    """Read more rows' weights on the scale of the `first` that a model saw, if it saw any."""
    own = weighting_of(block)
    if first is None or block.weights is None:
        return own
    return Weighting(first.relative or own.relative, first.unit)


def scaled_table(table: Encoded, *, is_design: bool) -> Encoded:
    """Scale a table's weights, unless that has been done, and note how."""
    if table.weighting is not None:
        return table
    weighting = weighting_of(table.block, is_design=is_design)
    return replace(table, block=weighting.scale(table.block), weighting=weighting)


def scaled_rows(
    rows: Rows, table: Encoded | None, *, is_design: bool
) -> tuple[Rows, Encoded | None]:
    """Scale the weights of what `open_rows` yields, and note how."""
    if table is not None and (rows.weighted or is_design):
        table = scaled_table(table, is_design=is_design)
        rows = Rows.in_memory(table.schema, table.block, rows.pool)
        rows.weighting = table.weighting or rows.weighting
    elif rows.weighted or is_design:
        weighting = weighting_of(rows, is_design=is_design)
        if weighting.unit != 1:
            rows = Rows(rows.schema, rows.blocks.map(weighting.scale), rows.pool)
        rows.weighting = weighting
    return rows, table


def _counted(block: Block) -> Mask:
    return is_observed(block) & (weights_of(block) > 0)


def _measure(block: Block) -> Floats:
    weights = weights_of(block)[_counted(block)]
    return np.array([len(weights), weights.sum(), not are_counts(weights)])


def _are_patterns(chunks: Chunks[Block], offsets: Ints, n_rows: int) -> bool:
    """Return whether no row repeats, although some would if each were one person.

    Some would if the rows are most of those possible, or if many pairs of them would be equal
    with independent columns. Columns that depend on each other seldom make that fewer.
    """
    by_code, starts = chunks.sums(_count_codes)[0], offsets[:-1] + np.arange(len(offsets) - 1)
    n_possible = math.prod(np.add.reduceat(by_code > 0, starts, dtype=np.int64).tolist())
    if not 1 < n_rows <= n_possible:
        return n_rows == 1
    n_pairs, share = n_rows * (n_rows - 1) / 2, min(1, _MOST_COMPARED / n_rows)
    chances = np.add.reduceat(by_code * (by_code - 1) / 2, starts) / n_pairs
    if 2 * n_rows <= n_possible and share * n_pairs * chances.prod() < _SURE_REPEATS:
        return False
    keys = np.concatenate(list(chunks.apply(partial(_keys, share=share))))
    keys.sort()
    return not (keys[1:] == keys[:-1]).any()


def _count_codes(block: Block) -> Floats:
    """Count each variable's gaps and then its levels, one variable after the other."""
    block, sizes = block.take(np.flatnonzero(_counted(block))), np.diff(block.offsets)
    if isinstance(block, Dense):
        columns = zip(block.codes, sizes, strict=True)
        counts = np.concatenate([np.bincount(codes, minlength=1 + n) for codes, n in columns])
    else:
        gaps = len(block) - np.bincount(block.variables(), minlength=len(sizes))
        levels = np.bincount(block.cells, minlength=sizes.sum())
        counts = np.insert(levels, block.offsets[:-1], gaps)
    return counts.astype(np.float64)


def _keys(block: Block, share: float) -> NDArray[np.uint64]:
    """Hash the rows, and keep a share of the hashes, so that equal rows stay or go together."""
    keys = row_keys(replace(block, numbers={}))
    return np.asarray(keys[_counted(block) & (keys <= share * 2.0**64)])
