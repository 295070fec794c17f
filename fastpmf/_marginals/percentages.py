"""Tell published percentages from counts."""

from collections.abc import Hashable, Mapping
from typing import TypeVar

import numpy as np

from fastpmf._base.checks import Floats

Key = TypeVar("Key", bound=Hashable)

# Rounded percentages may miss 100 by this share of it.
_MOST_ROUNDING = 0.03


def last_digit(table: Floats) -> float:
    """Find the step to which a table's entries were rounded, or else give 0."""
    entries = table[np.isfinite(table)]
    for decimals in range(5):
        scaled = entries * 10**decimals
        if np.abs(scaled).max(initial=0) < 2**53 and np.allclose(scaled, scaled.round(), 0, 1e-6):
            return float(np.gcd.reduce(scaled.round().astype(np.int64)) / 10**decimals)
    return 0.0


def has_row_shares(table: Floats, axis: int) -> bool:
    """Return whether each level along an axis has cells that sum to 100, or fractions to 1."""
    if table.ndim < 2 or table.shape[axis] < 2:
        return False
    rows = np.nan_to_num(np.moveaxis(table, axis, 0).reshape(table.shape[axis], -1))
    return _sum_to(100, rows) or (bool((rows % 1).any()) and _sum_to(1, rows))


def in_percent(tables: Mapping[Key, Floats]) -> set[Key]:
    """Pick the tables of row shares, and those that sum to 100 unless another has plain counts."""
    by_row = {k for k, t in tables.items() if any(has_row_shares(t, a) for a in range(t.ndim))}
    whole = {k for k, t in tables.items() if _sum_to(100, t.reshape(1, -1))}
    return by_row | whole if len(by_row | whole) == len(tables) else by_row


def _sum_to(whole: int, rows: Floats) -> bool:
    # Entries are rounded to a whole percent at most, and a sum of two then hardly misses.
    slack = min(0.005 * (rows.shape[1] - 1), _MOST_ROUNDING) + 1e-9
    return bool((np.abs(rows.sum(axis=1) / whole - 1) <= slack).all())
