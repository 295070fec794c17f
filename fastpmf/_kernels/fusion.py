"""Fuse neighbouring variables into groups, so that one look-up serves several cells.

A row becomes a list of *cells*: indices into a table of per-class probabilities. The
table starts with the parameters' rows, then has a row of ones that stands for
"missing". Each later row is the product of two earlier ones, named by `left` (the
group's previous variables) and `right` (one more level).
"""

import numpy as np

from fastpmf._kernels.jit import (
    Cells1,
    Codes2,
    Int,
    Ints1,
    OutBounds2,
    OutCells1,
    OutCells2,
    kernel,
)

_BATCH = 1024


def ones_row(offsets: Ints1) -> int:
    """Find the table's row of ones, after which the fused rows begin."""
    return int(offsets[-1]) + 1


@kernel
def fuse(
    codes: Codes2,
    offsets: Ints1,
    lowest: Ints1,
    silent: Ints1,
    groups: Ints1,
    left: OutCells1,
    right: OutCells1,
    firsts: OutCells1,
    cells: OutCells2,
) -> None:
    """Describe the table in `left` and `right`, and write `cells`, one per group and row.

    Group `g` holds variables `groups[g]` to `groups[g + 1]`, and its first state is
    table row `firsts[g]`. `lowest[n]` is 0 if variable `n` has gaps, and 1 otherwise. Its code
    `silent[n]` needs no look-up. That is the gap's, unless the variable is folded; see `slabs`.
    """
    ones = offsets[-1] + 1
    row = ones + 1
    state = np.empty(_BATCH, np.uint32)
    for group in range(len(groups) - 1):
        begin, end = ones, ones + 1
        for n in range(groups[group], groups[group + 1]):
            first = row
            for prefix in range(begin, end):
                for code in range(lowest[n], offsets[n + 1] - offsets[n] + 1):
                    left[row] = prefix
                    level = offsets[n] + (code if code else silent[n]) - 1
                    right[row] = ones if code == silent[n] else level
                    row += 1
            begin, end = first, row
        firsts[group] = begin

        for start in range(0, codes.shape[1], _BATCH):
            out = cells[group, start : start + _BATCH]
            for i in range(len(out)):
                state[i] = 0
            for n in range(groups[group], groups[group + 1]):
                column, low = codes[n, start : start + _BATCH], np.uint32(lowest[n])
                radix = np.uint32(offsets[n + 1] - offsets[n] + 1 - low)
                for i in range(len(out)):
                    state[i] = state[i] * radix + column[i] - low
            for i in range(len(out)):
                out[i] = begin + state[i]


@kernel
def prune(cells: Cells1, ones: Int, left: OutCells1, right: OutCells1, places: OutCells1) -> int:
    """Drop the fused rows that no cell needs, or that only repeat another. Return the new height.

    Table row `r` is then row `places[r]`.
    """
    for at in range(len(places)):
        places[at] = 0
    for k in range(len(cells)):
        places[cells[k]] = 1
    for at in range(len(places) - 1, ones, -1):
        places[left[at]] |= places[at]
    for at in range(ones + 1):
        places[at] = at
    height = ones + 1
    for at in range(ones + 1, len(places)):
        if not places[at]:
            continue
        prefix, level = places[left[at]], right[at]
        if prefix == ones or level == ones:
            places[at] = level if prefix == ones else prefix
        else:
            places[at], left[height], right[height] = height, prefix, level
            height += 1
    return height


@kernel
def pack(
    bounds: Cells1,
    cells: Cells1,
    places: Cells1,
    ones: Int,
    order: OutCells1,
    packed_bounds: OutBounds2,
    packed_cells: OutCells1,
) -> None:
    """Move cells to their `places`, drop those of ones, and cut rows into equal strips.

    Rows are sorted by length, so that branches predict: packed row `i` is row `order[i]`.
    `packed_cells` needs one spare element at the end.
    """
    lengths = np.empty(len(order), np.uint32)
    longest = 0
    for row in range(len(order)):
        length = 0
        for k in range(bounds[row], bounds[row + 1]):
            length += places[cells[k]] != ones
        lengths[row], longest = length, max(longest, length)

    turns = np.empty(longest + 2, np.uint32)
    for length in range(len(turns)):
        turns[length] = 0
    for row in range(len(order)):
        turns[lengths[row] + 1] += 1
    for length in range(longest):
        turns[length + 1] += turns[length]
    for row in range(len(order)):
        order[turns[lengths[row]]] = row
        turns[lengths[row]] += 1

    end, n_strips = 0, len(packed_bounds)
    width = (bounds[1] - bounds[0] + n_strips - 1) // n_strips if n_strips > 1 else len(cells)
    for strip in range(n_strips):
        packed_bounds[strip, 0] = end
        for i in range(len(order)):
            begin = np.int64(bounds[order[i]]) + strip * np.int64(width)
            for k in range(begin, min(begin + np.int64(width), np.int64(bounds[order[i] + 1]))):
                place = places[cells[np.uint64(k)]]
                packed_cells[np.uint64(end)] = place
                end += place != ones
            packed_bounds[strip, i + 1] = end
