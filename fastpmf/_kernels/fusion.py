"""Fuse neighbouring variables into groups, so that one look-up serves several cells.

A row becomes a list of *cells*: indices into a table of per-class probabilities. The
table starts with the parameters' rows, then has a row of ones that stands for
"missing". Each later row is the product of two earlier ones, named by `left` (the
group's previous variables) and `right` (one more level).
"""

import numpy as np

from fastpmf._kernels.jit import Cells1, Codes2, Int, Ints1, OutCells1, OutCells2, kernel

_STRIP = 1024


def ones_row(offsets: Ints1) -> int:
    """Find the table's row of ones, after which the fused rows begin."""
    return int(offsets[-1]) + 1


@kernel
def fuse(
    codes: Codes2,
    offsets: Ints1,
    lowest: Ints1,
    groups: Ints1,
    left: OutCells1,
    right: OutCells1,
    firsts: OutCells1,
    cells: OutCells2,
) -> None:
    """Describe the table in `left` and `right`, and write `cells`, one per group and row.

    Group `g` holds variables `groups[g]` to `groups[g + 1]`, and its first state is
    table row `firsts[g]`. `lowest[n]` is 0 if variable `n` has gaps, and 1 otherwise.
    """
    ones = offsets[-1] + 1
    row = ones + 1
    state = np.empty(_STRIP, np.uint32)
    for group in range(len(groups) - 1):
        begin, end = ones, ones + 1
        for n in range(groups[group], groups[group + 1]):
            first = row
            for prefix in range(begin, end):
                for code in range(lowest[n], offsets[n + 1] - offsets[n] + 1):
                    left[row] = prefix
                    right[row] = offsets[n] + code - 1 if code else ones
                    row += 1
            begin, end = first, row
        firsts[group] = begin

        for start in range(0, codes.shape[1], _STRIP):
            out = cells[group, start : start + _STRIP]
            for i in range(len(out)):
                state[i] = 0
            for n in range(groups[group], groups[group + 1]):
                column, low = codes[n, start : start + _STRIP], np.uint32(lowest[n])
                radix = np.uint32(offsets[n + 1] - offsets[n] + 1 - low)
                for i in range(len(out)):
                    state[i] = state[i] * radix + column[i] - low
            for i in range(len(out)):
                out[i] = begin + state[i]


@kernel
def pack(
    bounds: Cells1,
    cells: Cells1,
    left: Cells1,
    right: Cells1,
    ones: Int,
    order: OutCells1,
    packed_bounds: OutCells1,
    packed_cells: OutCells1,
) -> None:
    """Drop the cells that hold only gaps, and sort rows by length so that branches predict.

    Packed row `i` is row `order[i]`. `packed_cells` needs one spare element at the end.
    """
    useful = np.empty(len(left), np.uint32)
    for at in range(len(left)):
        useful[at] = useful[left[at]] | useful[right[at]] if at > ones else at < ones
    lengths = np.empty(len(order), np.uint32)
    longest = 0
    for row in range(len(order)):
        length = 0
        for k in range(bounds[row], bounds[row + 1]):
            length += useful[cells[k]]
        lengths[row], longest = length, max(longest, length)

    places = np.empty(longest + 2, np.uint32)
    for length in range(len(places)):
        places[length] = 0
    for row in range(len(order)):
        places[lengths[row] + 1] += 1
    for length in range(longest):
        places[length + 1] += places[length]
    for row in range(len(order)):
        order[places[lengths[row]]] = row
        places[lengths[row]] += 1

    end = packed_bounds[0] = 0
    for i in range(len(order)):
        for k in range(bounds[order[i]], bounds[order[i] + 1]):
            packed_cells[end] = cells[k]
            end += useful[cells[k]]
        packed_bounds[i + 1] = end
