"""Signs in a column of numbers: that it needs bins, and that some of it are codes for a gap."""

import numpy as np

from fastpmf._base.checks import Ints
from fastpmf._schema.binning import are_numbers, are_whole
from fastpmf._schema.labels import Array
from fastpmf._schema.tally import Case, Tally

MAX_UNBINNED = 32
# A value is rare if fewer people gave it.
_RARE = 5

_CODE_SIZES = 9, 77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 9997, 9998, 9999, 99_999, 999_999
_MISSING_CODES = frozenset((*_CODE_SIZES, *(-size for size in _CODE_SIZES), -7, -8))
# A code of one digit is also an ordinary number. Beside an unbroken scale, it must recur so often,
# in at most this share of the cells.
_FEWEST_SHORT_CODES, _SHORT_SHARE = 3, 0.2
# So many values, most of them no further apart than this, are a measurement's in a small table.
_FEWEST_MEASURED, _WIDEST_STEP = 8, 3
# Up to so many values are wild, if they lie this many times as far out as all the rest.
_MOST_WILD, _WILD_RATIO = 5, 100
# With over this share of the rows, they are answers like any other.
_WILD_SHARE = 0.05


def needs_bins(labels: Array) -> bool:
    """Return whether a column is numeric, with too many distinct values."""
    return len(labels) > MAX_UNBINNED and are_numbers(labels)


def has_fractions(labels: Array) -> bool:
    """Return whether labels are numbers that cannot all be the codes of classes."""
    if not are_numbers(labels):
        return False
    values = labels.astype(np.float64)
    return not are_whole(values[np.isfinite(values)])


def may_be_classes(tally: Tally) -> bool:
    """Return whether a target's labels can be classes: no fractions, and no mostly rare numbers."""
    are_rare = tally.n_forgotten > 0 or 2 * (tally.people < _RARE).sum() > len(tally.labels)
    return not (tally.is_numeric and (are_rare or has_fractions(tally.labels)))


def awaits_bins(tally: Tally) -> bool:
    """Return whether a column is a measurement that only lacks the rows to need bins."""
    is_few = 2 < tally.n_distinct <= MAX_UNBINNED
    return is_few and tally.n_cells <= 2 * tally.n_distinct and tally.is_numeric


def wild_values(labels: Array, counts: Array) -> Ints:
    """Find the few numbers that would decide any mean, as a joke does. A long tail has none."""
    values = labels.astype(np.float64) / 2
    finite = np.flatnonzero(np.isfinite(values))
    if len(finite) <= 4 * _MOST_WILD:
        return finite[:0]
    distances = np.abs(values[finite] - np.median(values[finite]))
    far = np.argpartition(-distances, _MOST_WILD)[: _MOST_WILD + 1]
    far = far[np.argsort(-distances[far])]
    leaps = np.flatnonzero(distances[far[:-1]] / _WILD_RATIO > distances[far[1:]])
    wild = finite[far[: leaps.max(initial=-1) + 1]]
    return wild if counts[wild].sum() <= _WILD_SHARE * counts.sum() else wild[:0]


def missing_codes(case: Case) -> list[int]:
    """List the numbers such as -99 and 999 that lie far from a dense run of the other values."""
    tally = case.tally
    if tally.labels.dtype.kind not in "iuf" or len(tally.labels) < 3:
        return []
    if not _MISSING_CODES.intersection((tally.labels.min(), tally.labels.max())):
        return []
    order = tally.labels.argsort(kind="stable")
    values, counts = tally.labels[order].astype(np.float64), tally.counts[order]
    # The run is what lies between the codes at either end. A scale may itself reach 9.
    inner = np.flatnonzero(~np.isin(values, list(_MISSING_CODES)))
    if len(inner) < 2 or not np.isfinite(values).all():
        return []
    run = values[inner[0] : inner[-1] + 1]
    low, high, widest = run[0], run[-1], np.diff(run).max()
    is_scale = are_whole(run) and high - low < 2 * len(run)
    is_close = len(run) >= _FEWEST_MEASURED and np.median(np.diff(run)) <= _WIDEST_STEP
    if (
        not (is_scale or is_close or len(run) > MAX_UNBINNED)
        or 2 * counts[inner].sum() < tally.n_cells
    ):
        return []

    def is_far(code: float, count: int) -> bool:
        is_rare = _FEWEST_SHORT_CODES <= count <= _SHORT_SHARE * tally.n_cells
        if abs(code) < 10 and not (is_rare and is_scale and widest == 1):
            return False
        if code < 0 <= low:
            return True
        # Other numbers than a scale's have tails, which may reach further.
        return bool(max(code - high, low - code) >= (high - low) * (1 if is_scale else 3))

    outer = [*range(inner[0]), *range(inner[-1] + 1, len(values))]
    found = [int(values[n]) for n in outer if is_far(values[n], counts[n])]
    return [code for code in found if code < 0 or code > high]
