"""Rows as integer codes, in a dense and a sparse layout."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastpmf._base.checks import Floats, Ints, check_memory
from fastpmf._parts.reading import Row

# Below this share of observed cells, listing them is smaller and faster than fusing columns.
SPARSE_SHARE = 0.15

CHUNK_CELLS, CHUNK_ROWS = 2**20, 8192

Codes: TypeAlias = NDArray[np.uint16]
Selection: TypeAlias = slice | NDArray[np.integer]
# The values of some binned variables, by their places. The codes say which cells are gaps, and a
# cell that has a code but NaN here stands for its bin's mean.
Numbers: TypeAlias = Mapping[int, Floats]


@dataclass(frozen=True)
class Dense:
    """`codes[n, row]` is 0 for a gap, and otherwise 1 + the level of variable `n`.

    `covariates`, of shape (rows, terms), are what a class prior knows of each row.
    """

    offsets: Ints
    codes: Codes
    weights: Floats | None = None
    numbers: Numbers = field(default_factory=dict)
    covariates: Floats | None = None

    def __len__(self) -> int:
        return int(self.codes.shape[1])

    @property
    def n_cells(self) -> int:
        """The number of cells stored."""
        return self.codes.size

    def take(self, rows: Selection) -> "Dense":
        """Select rows."""
        codes = self.codes[:, rows] if isinstance(rows, slice) else self.codes.take(rows, axis=1)
        weights, numbers, covariates = _take(self, rows)
        return Dense(self.offsets, codes, weights, numbers, covariates)

    def column(self, variable: int) -> Codes:
        """Return one variable's codes."""
        return np.asarray(self.codes[variable])

    def listed(self) -> list[Row]:
        """Return the rows one by one."""
        return self.sparse().listed()

    def stacked_codes(self) -> Ints:
        """Return, in the shape of `codes`, 0 for a gap, and otherwise 1 + the stacked level."""
        return np.asarray((self.codes + self.offsets[:-1, None]) * (self.codes > 0))

    def dense(self) -> "Dense":
        """Return these rows in the dense layout."""
        return self

    def sparse(self) -> "Sparse":
        """Return these rows in the sparse layout."""
        rows, variables = np.nonzero(self.codes.T)
        cells = self.offsets[variables] + self.codes[variables, rows] - 1
        listed = Sparse.from_entries(self.offsets, len(self), rows, cells, self.weights)
        if self.numbers or self.covariates is not None:
            return replace(listed, numbers=self.numbers, covariates=self.covariates)
        return listed

    def recode(self, found: Ints, offsets: Ints) -> "Block":
        """Turn stacked level `i` into level `found[i]` under `offsets`, or into a gap for -1."""
        if len(self.offsets) < SPARSE_SHARE * len(offsets):
            return self.sparse().recode(found, offsets)
        codes = np.zeros((len(offsets) - 1, len(self)), np.uint16)
        for column, targets in zip(self.codes, np.split(found, self.offsets[1:-1]), strict=True):
            if (targets >= 0).any():
                n = np.searchsorted(offsets, targets.max(), side="right") - 1
                table = np.concatenate(([0], np.where(targets < 0, 0, targets - offsets[n] + 1)))
                same = np.array_equal(table, np.arange(len(table)))
                codes[n] = column if same else table.astype(np.uint16).take(column)
        return Dense(offsets, codes, self.weights, _recode(self, found, offsets), self.covariates)


@dataclass(frozen=True)
class Sparse:
    """Row `r` observes the stacked levels `cells[bounds[r]:bounds[r + 1]]`.

    If `implied`, as with purchases, every other variable has its first level, and is no gap.
    Only the E-step and the start from singular vectors read such rows.
    """

    offsets: Ints
    bounds: Ints
    cells: NDArray[np.uint32]
    weights: Floats | None = None
    implied: bool = False
    numbers: Numbers = field(default_factory=dict)
    covariates: Floats | None = None

    @classmethod
    def from_entries(
        cls,
        offsets: Ints,
        n_rows: int,
        rows: NDArray[np.integer],
        cells: NDArray[np.integer],
        weights: Floats | None = None,
    ) -> "Sparse":
        """Build from each observed cell's row, in rising order, and its stacked level."""
        bounds = np.searchsorted(rows, np.arange(n_rows + 1, dtype=rows.dtype))
        return cls(offsets, bounds, cells.astype(np.uint32, copy=False), weights)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def n_cells(self) -> int:
        """The number of cells stored."""
        return len(self.cells)

    def rows(self) -> Ints:
        """Return each cell's row."""
        return np.repeat(np.arange(len(self)), np.diff(self.bounds))

    def variables(self) -> Ints:
        """Return each cell's variable."""
        if self.n_cells < self.offsets[-1] // 16:
            return self.offsets.searchsorted(self.cells, side="right") - 1
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))[self.cells]

    def take(self, rows: Selection) -> "Sparse":
        """Select rows."""
        begins, ends = self.bounds[:-1][rows], self.bounds[1:][rows]
        bounds = np.concatenate(([0], np.cumsum(ends - begins)))
        if len(begins) and np.array_equal(begins[1:], ends[:-1]):
            cells = self.cells[begins[0] : ends[-1]]
        else:
            cells = self.cells[
                np.repeat(begins - bounds[:-1], ends - begins) + np.arange(bounds[-1])
            ]
        weights, numbers, covariates = _take(self, rows)
        return Sparse(self.offsets, bounds, cells, weights, self.implied, numbers, covariates)

    def column(self, variable: int) -> Codes:
        """Return one variable's codes, as `Dense` has them."""
        first, end = self.offsets[variable : variable + 2]
        own = np.flatnonzero((self.cells >= first) & (self.cells < end))
        codes = np.zeros(len(self), np.uint16)
        codes[self.bounds.searchsorted(own, side="right") - 1] = self.cells[own] - first + 1
        return codes

    def listed(self) -> list[Row]:
        """Return the rows one by one."""
        variables = self.offsets.searchsorted(self.cells, side="right") - 1
        levels, numbers = (self.cells - self.offsets[variables]).tolist(), self.numbers
        cells = list(zip(variables.tolist(), levels, strict=True))
        return [
            {
                n: (level, numbers[n].item(row) if n in numbers else math.nan)
                for n, level in cells[first:end]
            }
            for row, (first, end) in enumerate(pairwise(self.bounds.tolist()))
        ]

    def keep(self, kept: NDArray[np.bool_]) -> "Sparse":
        """Turn the cells that are not `kept` into gaps."""
        bounds = np.concatenate(([0], np.cumsum(kept)))[self.bounds]
        return replace(self, bounds=bounds, cells=self.cells[kept])

    def dense(self) -> Dense:
        """Return these rows in the dense layout."""
        shape = len(self.offsets) - 1, len(self)
        what = f"A full table of {shape[1]:,} rows by {shape[0]:,} variables"
        check_memory(2 * shape[0] * shape[1], what, "Take fewer rows at a time.")
        codes, variables = np.zeros(shape, np.uint16), self.variables()
        codes[variables, self.rows()] = self.cells - self.offsets[variables] + 1
        return Dense(self.offsets, codes, self.weights, self.numbers, self.covariates)

    def sparse(self) -> "Sparse":
        """Return these rows in the sparse layout."""
        return self

    def recode(self, found: Ints, offsets: Ints) -> "Block":
        """Turn stacked level `i` into level `found[i]` under `offsets`, or into a gap for -1."""
        known = self if (found >= 0).all() else self.keep((found >= 0)[self.cells])
        cells, numbers = found.astype(np.uint32)[known.cells], _recode(self, found, offsets)
        return Sparse(offsets, known.bounds, cells, self.weights, False, numbers, self.covariates)


Block: TypeAlias = Dense | Sparse


def _take(block: Block, rows: Selection) -> tuple[Floats | None, Numbers, Floats | None]:
    """Select from what rows have beside their codes."""
    weights = None if block.weights is None else block.weights[rows]
    numbers = block.numbers and {n: values[rows] for n, values in block.numbers.items()}
    return weights, numbers, None if block.covariates is None else block.covariates[rows]


def _recode(block: Block, found: Ints, offsets: Ints) -> Numbers:
    levels = {n: found[block.offsets[n] : block.offsets[n + 1]].max() for n in block.numbers}
    return {
        int(offsets.searchsorted(level, side="right")) - 1: block.numbers[n]
        for n, level in levels.items()
        if level >= 0
    }


def best_layout(block: Block) -> Block:
    """Choose the layout by the share of observed cells."""
    enough = SPARSE_SHARE * len(block) * (len(block.offsets) - 1)
    # The first columns of a usual table already have enough.
    counts = map(np.count_nonzero, block.codes) if isinstance(block, Dense) else [block.n_cells]
    running = accumulate(map(int, counts), initial=0)
    return block.dense() if any(observed >= enough for observed in running) else block.sparse()


def occurring(block: Block) -> NDArray[np.bool_]:
    """Mark the stacked levels that some row holds."""
    if isinstance(block, Sparse):
        return np.bincount(block.cells, minlength=block.offsets[-1]) > 0
    columns = zip(block.codes, np.diff(block.offsets), strict=True)
    return (
        np.concatenate([np.bincount(codes, minlength=size + 1)[1:] for codes, size in columns]) > 0
    )


def weights_of(block: Block) -> Floats:
    """Return every row's weight."""
    return np.ones(len(block)) if block.weights is None else block.weights


def are_counts(weights: Floats) -> bool:
    """Return whether weights are all whole, but for the rounding in such as 0.1 * 30."""
    return bool((np.abs(weights - np.round(weights)) <= 1e-13 * weights).all())


@dataclass(frozen=True)
class Weighting:
    """What weights mean: how often a row was seen, or if `relative`, how much one person counts."""

    relative: bool = False
    # The weight, as it was given, that counts as one row.
    unit: float = 1.0

    def scale(self, block: Block) -> Block:
        """Turn the weights that were given into rows."""
        return block if block.weights is None else replace(block, weights=block.weights / self.unit)


def reweight(block: Block, weights: Floats) -> Block:
    """Give the rows new weights, or several columns of them, and drop the rows that get only 0."""
    kept = np.flatnonzero(weights.any(axis=1) if weights.ndim == 2 else weights)
    return replace(block.take(kept), weights=weights[kept].astype(np.float64))


def is_observed(block: Block) -> NDArray[np.bool_]:
    """Mark the rows in which anything is observed."""
    if isinstance(block, Sparse):
        return np.diff(block.bounds) > 0
    return np.asarray(block.codes.max(axis=0, initial=0) > 0)


def without_empty_rows(block: Block) -> Block:
    """Drop the rows in which nothing is observed, which count for nothing."""
    kept = is_observed(block)
    return block if kept.all() else block.take(np.flatnonzero(kept))


def having(block: Block, variable: int) -> Block:
    """Keep the rows in which a variable is observed."""
    if isinstance(block, Sparse):
        return block.take(block.rows()[block.variables() == variable])
    return block.take(np.flatnonzero(block.codes[variable]))


def without_variable(block: Block, variable: int) -> Block:
    """Turn one variable's cells into gaps."""
    if isinstance(block, Sparse):
        return block.keep(block.variables() != variable)
    codes = block.codes.copy()
    codes[variable] = 0
    return replace(block, codes=codes)


def concatenate(blocks: Sequence[Block]) -> Block:
    """Stack blocks that share a schema."""
    if len(blocks) == 1:
        return blocks[0]
    weighted = any(block.weights is not None for block in blocks)
    weights = np.concatenate([weights_of(block) for block in blocks]) if weighted else None
    numbers = {
        n: np.concatenate([block.numbers.get(n, np.full(len(block), np.nan)) for block in blocks])
        for n in {n for block in blocks for n in block.numbers}
    }
    given = [block.covariates for block in blocks if block.covariates is not None]
    covariates = np.vstack(given) if given else None
    if all(isinstance(block, Dense) for block in blocks):
        codes = np.hstack([block.dense().codes for block in blocks])
        return Dense(blocks[0].offsets, codes, weights, numbers, covariates)
    parts = [block.sparse() for block in blocks]
    bounds = np.cumsum(np.concatenate([[0], *(np.diff(part.bounds) for part in parts)]))
    cells = np.concatenate([part.cells for part in parts])
    return Sparse(parts[0].offsets, bounds, cells, weights, parts[0].implied, numbers, covariates)


def chunk_cells(block: Block) -> int:
    """Size a chunk. It pays once for a table of all the levels, so it must be much larger."""
    # Dense rows also pay for their fused table rows, which grow with the variables.
    by_rows = CHUNK_ROWS * len(block.codes) if isinstance(block, Dense) else 0
    return max(CHUNK_CELLS, 64 * int(block.offsets[-1]), min(by_rows, 8 * CHUNK_CELLS))


def chunk_slices(block: Block, most_rows: int | None = None) -> list[slice]:
    """Cut rows into chunks of like size. The borders depend on the data, never on the threads."""
    count = -(-(block.n_cells + len(block)) // chunk_cells(block))
    count = max(count, -(-len(block) // most_rows) if most_rows else 1)
    count = min(count if count < 3 else -(-count // 4) * 4, len(block)) or 1
    return [slice(len(block) * i // count, len(block) * (i + 1) // count) for i in range(count)]


def merge_duplicates(block: Dense) -> Dense:
    """Merge equal rows into weights. The result does not depend on the rows' order."""
    if block.numbers or block.covariates is not None:  # Rows that share their codes still differ.
        return replace(block, weights=weights_of(block))
    radices = (block.offsets[1:] - block.offsets[:-1] + 1).tolist()
    keys, first = np.zeros(len(block), np.int64), 0
    while first < len(radices):
        # Each key takes in as many more variables as its 63 bits, and NumPy's 32 axes, can hold.
        ranks = np.unique(keys, return_inverse=True)[1] if first else keys
        shape = [max(len(block), 1) if first else 1]
        for radix in radices[first : first + 31]:
            if math.prod(shape) * radix >= 2**63:
                break
            shape.append(radix)
        end = first + len(shape) - 1
        keys, first = np.ravel_multi_index((ranks, *block.codes[first:end]), shape), end
    order = keys.argsort(kind="stable")
    is_new = np.ones(len(block), bool)
    is_new[1:] = keys[order[1:]] != keys[order[:-1]]
    weights = np.bincount(is_new.cumsum() - 1, weights_of(block)[order]).astype(np.float64)
    return Dense(block.offsets, block.codes.take(order[is_new], axis=1), weights)
