"""Weighted counts of levels, pairs and triples. Empty `row_weights` mean 1 for every row."""

import numpy as np

from fastpmf._kernels.jit import (
    Cells1,
    Cells2,
    Codes1,
    Codes2,
    Floats1,
    Ints1,
    Ints2,
    OutCodes1,
    OutFloats1,
    OutFloats2,
    OutInts1,
    helper,
    kernel,
)
from fastpmf._kernels.vector import LANES, add_to, load, n_vectors, scratch, splat, store

_FEW_VALUES = 1024


@kernel
def count_rows(index: Cells1, counts: OutInts1, last_rows: OutInts1) -> None:
    """Count each value of `index`, and note its last place, counted from 1."""
    # With few values, each count would wait for the last, so four rows go to four counters.
    n_fours = len(index) // 4 if len(counts) <= _FEW_VALUES else 0
    fours = np.zeros((min(len(counts), _FEW_VALUES), 4), np.uint32)
    for row in range(n_fours):
        for quarter in range(4):
            fours[index[np.uint64(row + quarter * n_fours)], quarter] += 1
    for value in range(len(fours)):
        counts[value] = fours[value, 0] + fours[value, 1] + fours[value, 2] + fours[value, 3]
    for value in index[4 * n_fours :]:
        counts[value] += 1
    # The last rows of few values usually lie near the end.
    for first in (max(len(index) - _FEW_VALUES, 0), 0):
        for row in range(first, len(index)):
            last_rows[index[np.uint64(row)]] = row + 1
        n_unmet = 0
        for value in range(len(counts)):
            n_unmet += counts[value] > 0 and last_rows[value] == 0
        if not n_unmet:
            break


@kernel
def look_up(index: Cells1, table: Codes1, codes: OutCodes1) -> None:
    """Write `table[index]`, without NumPy's detour through 64-bit indices."""
    for row in range(len(index)):
        codes[row] = table[index[row]]


@kernel
def count_sparse_pairs(
    bounds: Cells1, cells: Cells1, row_weights: Floats1, counts: OutFloats2
) -> None:
    """Add each pair of a row's cells to one side of the diagonal, and each cell to the diagonal."""
    for row in range(len(bounds) - 1):
        weight = row_weights[row] if len(row_weights) else 1.0
        for j in range(bounds[row], bounds[row + 1]):
            for k in range(j, bounds[row + 1]):
                counts[cells[j], cells[k]] += weight


@kernel
def count_fused_pairs(
    cells: Cells2,
    firsts: Ints1,
    sizes: Ints1,
    left: Cells1,
    right: Cells1,
    row_weights: Floats1,
    counts: OutFloats2,
) -> None:
    """Do as `count_sparse_pairs` does, with one histogram for each pair of fused groups.

    Group `g` has `sizes[g]` states, from table row `firsts[g]` on.
    """
    ones = len(counts) + 1
    # Constant variables add levels to a group, and no states.
    most_states = most_levels = 0
    for g in range(len(sizes)):
        lowest, highest = _level_range(firsts[g], sizes[g], left, right, ones)
        most_states = max(most_states, sizes[g])
        most_levels = max(most_levels, highest + 1 - lowest)
    width = n_vectors(most_states)
    histogram, partial = scratch(most_states * width), scratch(most_levels * width)
    rows, places = np.empty(cells.shape[1] + 1, np.uint32), np.empty(cells.shape[1] + 1, np.uint32)
    for g in range(len(sizes)):
        lowest, highest = _level_range(firsts[g], sizes[g], left, right, ones)
        # Rows in which the group holds only gaps count for nothing, so list the others once.
        blank = firsts[g] if _level_range(firsts[g], 1, left, right, ones)[1] < 0 else -1
        n_rows = np.uint64(0)
        for row, cell in enumerate(cells[g]):
            rows[n_rows], places[n_rows] = row, cell - firsts[g]
            n_rows += np.uint64(cell != blank)
        for h in range(g, len(sizes)):
            width = n_vectors(sizes[h])
            across, stride, first = cells[h], width * LANES, firsts[h]
            # Nearly all the time goes here, and the plain case saves a fifth of it.
            if n_rows == len(across) and not len(row_weights):
                for i in range(n_rows):
                    histogram[np.uint64(places[i] * stride + across[i] - first)] += 1.0
            else:
                for i in range(n_rows):
                    weight = row_weights[rows[i]] if len(row_weights) else 1.0
                    histogram[np.uint64(places[i] * stride + across[rows[i]] - first)] += weight
            # Unfold g's states into its levels, a whole row of h's states at a time.
            for state in range(sizes[g]):
                at = firsts[g] + state
                while at != ones:
                    if right[at] != ones:
                        source, target = state * width, (right[at] - lowest) * width
                        for i in range(width):
                            add_to(partial, target + i, load(histogram, source + i))
                    at = left[at]
            for state in range(sizes[h]):
                at = first + state
                while at != ones:
                    column = right[at]
                    if column != ones:
                        for level in range(lowest, min(highest, column) + 1):
                            count = partial[np.uint64((level - lowest) * stride + state)]
                            counts[np.uint64(level), column] += count
                    at = left[at]
            _clear(histogram, sizes[g] * width)
            _clear(partial, (highest + 1 - lowest) * width)


@helper
def _level_range(first: int, size: int, left: Cells1, right: Cells1, ones: int) -> tuple[int, int]:
    lowest, highest = ones, -1
    for at in range(first, first + size):
        row = at
        while row != ones:
            if right[row] != ones:
                lowest, highest = min(lowest, right[row]), max(highest, right[row])
            row = left[row]
    return lowest, highest


@helper
def _clear(vectors: OutFloats1, size: int) -> None:
    for i in range(size):
        store(vectors, i, splat(0.0))


@kernel
def count_triples(
    codes: Codes2,
    sizes: Ints1,
    triples: Ints2,
    starts: Ints1,
    row_weights: Floats1,
    counts: OutFloats1,
) -> None:
    """Write the table of `triples[t]`, in C order, from `counts[starts[t]]` on."""
    for t in range(len(triples)):
        j, k, m = triples[t, 0], triples[t, 1], triples[t, 2]
        first, second, third = codes[j], codes[k], codes[m]
        # Gaps are counted as code 0 and then left behind, which needs no branch per row.
        rows, columns = sizes[k] + 1, sizes[m] + 1
        table = scratch(n_vectors((sizes[j] + 1) * rows * columns))
        for row in range(len(first)):
            weight = row_weights[row] if len(row_weights) else 1.0
            table[np.uint64((first[row] * rows + second[row]) * columns + third[row])] += weight
        at = starts[t]
        for a in range(1, sizes[j] + 1):
            for b in range(1, rows):
                for c in range(1, columns):
                    counts[at] = table[(a * rows + b) * columns + c]
                    at += 1
