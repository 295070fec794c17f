"""The rows' weights, as they are given or in a column."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError
from fastpmf._io.tables.columns import as_column, is_sequence
from fastpmf._io.tables.tables import Table
from fastpmf._schema.labels import Name


def check_weights(weights: Any, n_rows: int | None, column: Name | None = None) -> Floats:
    """Return a private copy of the rows' weights, which may be those of a named column."""
    source = _source_of(column)
    if isinstance(weights, np.ndarray) and weights.ndim == 1 and weights.dtype.kind in "biuf":
        numbers = np.ma.filled(weights.astype(np.float64), np.nan)
    else:
        numbers = as_column(weights, "sample_weight").numbers(f"The weights in {source}")
    if n_rows is not None and len(numbers) != n_rows:
        raise InputError(f"There are {len(numbers)} weights for {n_rows} rows. Give one per row.")
    bad = np.flatnonzero(~((numbers >= 0) & (numbers < 1e30)))
    if bad.size:
        raise InputError(
            f"The weight of row {bad[0]} is {numbers[bad[0]]}, in {source}. Weights must be finite "
            "(under 1e30) and not negative or missing; give 0 to ignore a row."
        )
    return np.asarray(numbers)


def column_weights(table: Table, name: Name) -> Floats:
    """Read the weights that a table holds."""
    table.require([name], "sample_weight")
    return check_weights(table.column(name), table.n_rows, name)


def all_zero(sample_weight: Any) -> InputError:
    """Make the error for weights that leave no row. None stands for those that the rows carry."""
    source = "the data" if sample_weight is None else _source_of(sample_weight)
    return InputError(
        f"Every row's weight is zero, in {source}. Give at least one row a positive weight."
    )


def _source_of(sample_weight: Any) -> str:
    return f"the column {sample_weight!r}" if is_column_name(sample_weight) else "sample_weight"


def combined_weights(carried: Floats | None, given: Any, n_rows: int) -> Floats | None:
    """Multiply the weights that rows carry by those that are given, if there are any."""
    if given is None:
        return carried
    weights = check_weights(given, n_rows)
    return weights if carried is None else weights * carried


def without_ignored(table: Table, weights: Floats | None) -> tuple[Table, Floats | None]:
    """Leave out the rows of weight zero. The others keep their ids."""
    if weights is None or weights.all():
        return table, weights
    rows = np.flatnonzero(weights)
    return table.take(rows), weights[rows]


def is_column_name(sample_weight: Any) -> bool:
    """Return whether `sample_weight` names a column, and is not the weights themselves."""
    return isinstance(sample_weight, Hashable) and not (
        sample_weight is None or is_sequence(sample_weight)
    )
