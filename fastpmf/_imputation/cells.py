"""Write draws into the gaps of rows, and read them back as the table's cells."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._parts.margins import Drawn
from fastpmf._rows.blocks import Block, Dense, weights_of
from fastpmf._schema.labels import Array, as_floats
from fastpmf._schema.schema import Schema


class _Range(NamedTuple):
    """A column's least and greatest value, and whether several rows share each."""

    low: float
    high: float
    is_floor: bool
    is_ceiling: bool

    @classmethod
    def of(cls, values: Floats) -> "_Range":
        low, high = float(values.min()), float(values.max())
        is_floor, is_ceiling = (bool(np.count_nonzero(values == end) > 1) for end in (low, high))
        return cls(low, high, is_floor, is_ceiling)

    def admit(self, values: Floats) -> Floats:
        """Move the values that pass a floor, a ceiling or zero to the nearest observed one."""
        # A positive column gets no zero either, since its logarithm may be taken.
        too_low = (self.is_floor & (values < self.low)) | ((self.low >= 0) & (values <= 0))
        too_high = (self.is_ceiling & (values > self.high)) | ((self.high <= 0) & (values >= 0))
        return np.select([too_low, too_high], [self.low, self.high], values)


class Cells:
    """Keeps a binned number's values in step with its codes, and within what the column allows.

    `block` has the values of every binned number, and `incomplete` the places of those to fill.
    """

    def __init__(self, schema: Schema, block: Block, incomplete: Iterable[int]) -> None:
        self._variables, self._ranges = schema.variables, {}
        for n in incomplete:
            if self._variables[n].contents is not None:
                codes = block.column(n).astype(np.int64)
                seen = (codes > 0) & (weights_of(block) > 0)
                values = self._variables[n].values_of(codes[seen] - 1, block.numbers[n][seen])
                self._ranges[n] = _Range.of(values)

    def write(
        self, rows: Dense, n: int, places: Ints, drawn: Drawn, rng: np.random.Generator
    ) -> None:
        """Put `drawn` into variable `n` of some rows."""
        variable, levels = self._variables[n], drawn.levels
        if n in self._ranges:
            values = self._ranges[n].admit(as_floats(drawn.labels(variable, rng)))
            rows.numbers[n][places], levels = values, variable.positions(values)
        # The pool is nobody's answer, so such a cell keeps its last draw.
        kept = levels != variable.pool
        rows.codes[n, places[kept]] = 1 + levels[kept]

    def read(self, rows: Dense, n: int, places: Ints) -> Array:
        """Return what `write` put there."""
        variable = self._variables[n]
        if variable.contents is None:
            return np.asarray(variable.array[rows.codes[n, places] - 1])
        return variable.contents.rounded(rows.numbers[n][places])
