"""The two guesses about a column: that it is an identifier, or that it needs bins."""

from fastpmf._schema.binning import are_numbers, are_whole
from fastpmf._schema.labels import Array

MAX_UNBINNED = 32
_IDENTIFIER_VALUES = 100
_IDENTIFIER_SHARE = 0.95


def is_identifier(labels: Array, n_distinct: float, n_values: float) -> bool:
    """Return whether a column is text or integers, with nearly every value distinct."""
    if n_values < _IDENTIFIER_VALUES or n_distinct < _IDENTIFIER_SHARE * n_values:
        return False
    if labels.dtype == object:
        return all(isinstance(label, str | bytes | int) for label in labels.tolist())
    return are_whole(labels)


def needs_bins(labels: Array) -> bool:
    """Return whether a column is numeric, with too many distinct values."""
    return len(labels) > MAX_UNBINNED and are_numbers(labels)
