"""The two guesses about a column: that it is an identifier, or that it needs bins."""

from itertools import pairwise

import numpy as np

from fastpmf._base.checks import Ints
from fastpmf._schema.labels import Array, Label, Name, is_number
from fastpmf._schema.schema import Variable

MAX_UNBINNED = 32
_BINS = 10
_IDENTIFIER_VALUES = 100
_IDENTIFIER_SHARE = 0.95


def is_identifier(labels: Array, n_distinct: float, n_values: float) -> bool:
    """Return whether a column is text or integers, with nearly every value distinct."""
    if n_values < _IDENTIFIER_VALUES or n_distinct < _IDENTIFIER_SHARE * n_values:
        return False
    if labels.dtype == object:
        return all(isinstance(label, str | bytes | int) for label in labels.tolist())
    return _whole(labels)


def needs_bins(labels: Array) -> bool:
    """Return whether a column is numeric, with too many distinct values."""
    numeric = labels.dtype.kind in "iuf" or all(map(is_number, labels.tolist()))
    return len(labels) > MAX_UNBINNED and numeric


def bin_by_quantiles(name: Name, labels: Array, counts: Ints) -> Variable:
    """Cut sorted values into bins of like counts; a very common value gets a bin to itself."""
    values, running = labels.astype(np.float64), np.cumsum(counts)
    cuts = [0]
    for bins_left in range(_BINS, 1, -1):
        done = running[cuts[-1] - 1] if cuts[-1] else 0
        distances = np.abs(running[cuts[-1] : -1] - done - (running[-1] - done) / bins_left)
        if len(distances):
            cut = cuts[-1] + int(distances.argmin())
            # Huge integers can round to the same float, and an edge must not part those.
            cuts.append(int(np.searchsorted(values, values[cut], side="right")))
    cuts = sorted({*cuts, len(values)})
    whole = _whole(values)
    medians = [_median(labels[a:b], counts[a:b], whole) for a, b in pairwise(cuts)]
    return Variable(name, tuple(medians), edges=tuple(values[cut - 1].item() for cut in cuts[1:-1]))


def _whole(values: Array) -> bool:
    return bool(np.isfinite(values).all() and (values == np.round(values)).all())


def _median(values: Array, counts: Ints, whole: bool) -> Label:
    """Find the median, or the lower middle value where a whole number is needed."""
    middles = [(counts.sum() - 1) // 2, counts.sum() // 2]
    low, high = values[np.searchsorted(np.cumsum(counts), middles, side="right")].tolist()
    return low if whole or low == high or type(low) is not type(high) else low / 2 + high / 2
