"""How a part reads rows, and hands their terms to the E-step."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastpmf._base.checks import Floats, Ints
from fastpmf._kernels.vector import LANES

# One row's observed cells, by their places: the level, and the value or NaN.
Row: TypeAlias = dict[int, tuple[int, float]]
# Rows that NumPy scores one by one in the time of one call of a kernel.
FEW_ROWS = 8


class Cells(Protocol):
    """A block of encoded rows; see `_rows.blocks`."""

    @property
    def offsets(self) -> Ints:
        """Where each variable's stacked levels begin."""

    @property
    def numbers(self) -> Mapping[int, Floats]:
        """The values of some binned variables, by their places."""

    def __len__(self) -> int: ...

    def column(self, variable: int) -> NDArray[Any]:
        """Return one variable's codes: 0 for a gap, and otherwise 1 + the level."""

    def listed(self) -> list[Row]:
        """Return the rows one by one."""

    def take(self, rows: Ints) -> "Cells":
        """Select rows."""


class Terms(Protocol):
    """Some rows, ready for the two halves of a part's pass.

    Each class of each start is a column, and a slab is a vector of columns. A `table` has the shape
    (slabs, entries, lanes), and the rows' `terms` and `posteriors` (slabs, rows, lanes).
    """

    @property
    def look_ups(self) -> int:
        """The look-ups that would take as long as its pass."""

    def add_to(self, terms: Floats, table: Floats) -> None:
        """Add each row's log-likelihood in each column."""

    def sum_into(self, sums: Floats, table: Floats, posteriors: Floats) -> None:
        """Add up what the M-step needs, in the shape of `table`."""


def to_slabs(table: Floats) -> Floats:
    """Turn (starts, entries, classes) into (slabs, entries, lanes). Idle lanes repeat the last."""
    columns = table.transpose(0, 2, 1).reshape(-1, table.shape[1])
    padded = columns.take(np.arange(len(columns) + -len(columns) % LANES), axis=0, mode="clip")
    return np.ascontiguousarray(padded.reshape(-1, LANES, table.shape[1]).mT)


def from_slabs(slabs: Floats, n_starts: int, rank: int) -> Floats:
    """Undo `to_slabs`."""
    columns = slabs.mT.reshape(-1, slabs.shape[1])[: n_starts * rank]
    return columns.reshape(n_starts, rank, -1).mT
