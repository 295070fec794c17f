"""The values that a column of numbers can take: multiples of a step, or dates such as 20240131."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from fastpmf._base.checks import Floats, Ints

_FIRST_YEAR, _LAST_YEAR = 1800, 2200


@dataclass(frozen=True)
class Grid:
    """Every `step`-th tick from `origin`. A tick is a unit of the last decimal, or else a day."""

    step: int = 1
    origin: int = 0
    is_calendar: bool = False

    @classmethod
    def of(cls, values: Floats, decimals: int | None) -> "Grid":
        """Find the coarsest grid that holds some finite values."""
        if decimals is None or not len(values):
            return cls()
        grid = cls(is_calendar=decimals == 0 and _are_dates(values))
        ticks = np.rint(grid.ticks(values, decimals)).astype(np.int64)
        step = int(np.gcd.reduce(ticks - ticks[0])) or 1
        return cls(step, int(ticks[0]) % step, grid.is_calendar)

    def joined(self, other: "Grid") -> "Grid":
        """Return a grid that holds both, if they have the same decimals."""
        if self.is_calendar != other.is_calendar:
            return Grid()
        step = math.gcd(self.step, other.step, self.origin - other.origin)
        return Grid(step, self.origin % step, self.is_calendar)

    def ticks(self, values: Floats, decimals: int) -> Floats:
        """Count values in ticks. A number that is no date lies between the days around it."""
        if not self.is_calendar:
            return np.asarray(values * 10**decimals)
        return np.asarray(np.interp(values, _calendar(), _days()))

    def values(self, ticks: Floats, decimals: int) -> Floats:
        """Undo `ticks`."""
        if not self.is_calendar:
            return np.asarray(ticks / 10**decimals)
        return np.asarray(np.interp(ticks, _days(), _calendar()))

    def nearest(self, values: Floats, decimals: int, ends: Floats) -> Floats:
        """Move values onto the grid, but none outward past `ends`, which hide the true extremes."""
        steps = (self.ticks(values, decimals) - self.origin) / self.step
        low, high = (self.ticks(ends, decimals).round(3) - self.origin) / self.step
        is_inside = (ends[0] <= values) & (values <= ends[1])
        steps = np.rint(np.where(is_inside, np.clip(steps, np.ceil(low), np.floor(high)), steps))
        return self.values(self.origin + self.step * steps, decimals)


def _are_dates(values: Floats) -> bool:
    if values.min() < _FIRST_YEAR * 10_000 or values.max() > (_LAST_YEAR + 1) * 10_000:
        return False
    return bool(np.isin(values, _calendar()).all())


@cache
def _calendar() -> Floats:
    """List the days, each written as one number."""
    days = np.arange(str(_FIRST_YEAR), str(_LAST_YEAR + 1), dtype="datetime64[D]")
    months = days.astype("datetime64[M]")
    years, in_year = np.divmod(months.astype(np.int64), 12)
    in_month: Ints = (days - months).astype(np.int64)
    return np.asarray((years + 1970) * 10_000.0 + (in_year + 1) * 100 + in_month + 1)


@cache
def _days() -> Floats:
    return np.arange(len(_calendar()), dtype=np.float64)
