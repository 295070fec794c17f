"""Find the rows of a subpopulation."""

from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, Mask
from fastpmf._base.errors import InputError, listing
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.tables import Table
from fastpmf._io.tables.weights import (
    check_weights,
    column_weights,
    combined_weights,
    is_column_name,
)
from fastpmf._schema.design import Condition, Design, Where, columns_of, describe_part
from fastpmf._schema.labels import Label, Name, is_number, key, retyped


def rows_in(domain: Name | Where, table: Table) -> Mask:
    """Mark the rows of a table, or of a part of one, that are in a design's domain."""
    if isinstance(domain, Where):
        table.require([condition.name for condition in domain.conditions], "The domain")
        each = [_meets(condition, table.column(condition.name)) for condition in domain.conditions]
        return np.asarray(np.all(each, axis=0))
    table.require([domain], "design")
    column = table.column(domain)
    truths = list(map(_truth, column.labels.tolist()))
    remedy = "Make it True for the subpopulation, and False for all other rows."
    if strays := column.labels[
        column.used() & np.array([t is None for t in truths], bool)
    ].tolist():
        raise InputError(
            f"The domain {domain!r} must be true or false, but holds {listing(strays)}. {remedy}"
        )
    if not column.index.all():
        raise InputError(
            f"The domain {domain!r} must be true or false, but row {column.index.argmin()} has a "
            f"gap. {remedy}"
        )
    return np.array([False, *map(bool, truths)])[column.index]


def only_rows(domain: Where, table: Table) -> Table:
    """Leave out the rows that are not in a domain."""
    rows = np.flatnonzero(rows_in(domain, table))
    check_not_empty(domain, len(rows))
    return table.take(rows)


def read_weights(
    table: Table, sample_weight: Any, domain: Name | Where | None, carried: Floats | None = None
) -> Floats | None:
    """Multiply any `carried` weights by a column's, or those given. Outside a domain they are 0."""
    if domain is not None:
        # Whatever the column holds for the other rows is no error.
        name, given = sample_weight, np.ones(table.n_rows)
        if name is not None:
            table.require([name], "design")
            given = table.column(name).numbers(f"The weights in the column {name!r}")
        sample_weight = check_weights(np.where(rows_in(domain, table), given, 0.0), None, name)
    elif is_column_name(sample_weight):
        sample_weight = column_weights(table, sample_weight)
    return combined_weights(carried, sample_weight, table.n_rows)


def design_weights(design: Design, table: Table) -> Floats:
    """Return the sampling weights of a table's rows, with zero outside any domain."""
    table.require(columns_of(design), "design")
    if (weights := read_weights(table, design.weight, design.domain)) is None:
        return np.ones(table.n_rows)
    check_not_empty(design.domain, int(np.count_nonzero(weights)))
    return weights


def check_not_empty(domain: Name | Where | None, n_rows: int) -> None:
    """Refuse a domain that holds no rows."""
    if domain is not None and not n_rows:
        raise InputError(
            f"The domain {describe_part(domain)} is empty: it has no rows with a weight. Widen it."
        )


def _truth(label: Label) -> bool | None:
    """Read True, 1 or the word that a text file has for them."""
    if isinstance(label, str):
        return {"true": True, "false": False}.get(label.casefold())
    return bool(label) if label in (0, 1) else None


def _meets(condition: Condition, column: Column) -> Mask:
    # A frame may hold as numbers or booleans what a file's reader saw otherwise.
    wanted = {key(each) for label in condition.labels for each in (label, retyped(label))}
    texts = {str(label).casefold() for label in condition.labels}

    def is_wanted(label: Label) -> bool:
        in_span = is_number(label) and any(low <= label <= high for low, high in condition.spans)
        is_word = isinstance(label, bool) and str(label).casefold() in texts
        return in_span or is_word or key(label) in wanted

    return np.array([False, *map(is_wanted, column.labels.tolist())])[column.index]
