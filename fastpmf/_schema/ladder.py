"""A binned number's values along its *positions*, which are a bin's number plus a chance in it."""

import math
from bisect import bisect_left, bisect_right

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._schema.grid import Grid
from fastpmf._schema.heaps import Heaps

# Steps of a grid by which a value may miss it, through the rounding of floats.
_SLACK = 1e-6


class Ladder:
    """Runs straight from each kept quantile to the next, and stays level on a heap.

    Draws climb it and are rounded, and the ends of a range go the other way, so the two agree.
    """

    def __init__(
        self, chances: Floats, quantiles: Floats, heaps: Heaps, grid: Grid, decimals: int | None
    ) -> None:
        self._grid, self._decimals = grid, decimals
        self._heaps: list[float] = heaps.values.tolist() if heaps.are_all else []
        bins = np.arange(len(quantiles)).repeat(len(chances))
        positions, values = bins + np.tile(chances, len(quantiles)), quantiles.ravel()
        # A heap's own ends take the place of the quantiles that lie on it.
        is_kept = ~np.isin(values, heaps.values) | np.isin(positions - bins, (0, 1))
        bins = np.concatenate([bins[is_kept], heaps.bins, heaps.bins])
        on_heaps = heaps.bins + heaps.starts, heaps.bins + heaps.ends
        positions = np.concatenate([positions[is_kept], *on_heaps])
        values = np.concatenate([values[is_kept], heaps.values, heaps.values])
        order = np.lexsort((positions, values, bins))
        self._bins, self._positions = bins[order], np.maximum.accumulate(positions[order])
        self._ends = quantiles[[0, -1], [0, -1]].tolist()
        # Dates such as 20240131 lie evenly over their days.
        self._ticks = grid.ticks(values[order], 0) if grid.is_calendar else values[order]
        self._as_lists = self._ticks.tolist(), self._positions.tolist()

    def values(self, bins: np.ndarray, chances: Floats) -> Floats:
        """Return the value of each chance within each of `bins`, before any rounding."""
        # A step apart, one bin's end cannot be taken for the next one's beginning.
        found = np.interp(
            2 * bins + np.clip(chances, 0, 1), self._positions + self._bins, self._ticks
        )
        return self._grid.values(found, 0) if self._grid.is_calendar else np.asarray(found)

    def position(self, value: float, is_included: bool) -> float:
        """Return the position that parts the lower values, and perhaps this one, from the rest."""
        ticks, positions = self._as_lists
        tick = self._tick(value, 0) if self._grid.is_calendar else value
        after = bisect_right(ticks, tick) if is_included else bisect_left(ticks, tick)
        if not 0 < after < len(ticks):
            return float(positions[-1]) if after else 0.0
        share = (tick - ticks[after - 1]) / (ticks[after] - ticks[after - 1])
        return float(positions[after - 1] + share * (positions[after] - positions[after - 1]))

    def first_from(self, value: float) -> tuple[float, float]:
        """Return the first possible value from this one, and the least that rounds to it."""
        return self._nearest(value, 1)

    def last_up_to(self, value: float) -> tuple[float, float]:
        """Return the last possible value up to this one, and the greatest that rounds to it."""
        return self._nearest(value, -1)

    def _nearest(self, value: float, way: int) -> tuple[float, float]:
        heaps, grid, decimals = self._heaps, self._grid, self._decimals
        if heaps and heaps[0] <= value <= heaps[-1]:
            n = bisect_left(heaps, value) if way > 0 else bisect_right(heaps, value) - 1
            if 0 <= n - way < len(heaps):
                return heaps[n], heaps[n] / 2 + heaps[n - way] / 2
        if decimals is None or not abs(value) < 1e300:
            return value, value
        steps = (self._tick(value, decimals) - grid.origin) / grid.step
        steps = math.ceil(steps - _SLACK) if way > 0 else math.floor(steps + _SLACK)
        inner, outer, border = (self._value(steps - way * x, decimals) for x in (0, 1, 0.5))
        # No draw is rounded outward past the ends, which hide the true extremes.
        low, high = self._ends
        if (outer < low < border) if way > 0 else (border < high < outer):
            border = low if way > 0 else high
        elif (inner > high >= border) if way > 0 else (inner < low <= border):
            border = math.nextafter(high if way > 0 else low, way * math.inf)
        return inner, border

    def _tick(self, value: float, decimals: int) -> float:
        if self._grid.is_calendar:
            return self._grid.ticks(np.array(value), 0).item()
        return float(value * 10**decimals)

    def _value(self, steps: float, decimals: int) -> float:
        tick = self._grid.origin + self._grid.step * steps
        if self._grid.is_calendar:
            return self._grid.values(np.array(tick), 0).item()
        return float(tick / 10**decimals)
