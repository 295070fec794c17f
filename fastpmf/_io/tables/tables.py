"""Users' tables of every kind, seen as named columns."""

import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from fastpmf._base.checks import Ints
from fastpmf._base.errors import InputError, InputTypeError, listing, suggestion
from fastpmf._io.tables.columns import Column, as_column, is_sequence
from fastpmf._schema.labels import Array, Name
from fastpmf._schema.schema import check_names

# What a gap may be. A file's column of one label keeps its empty cells, as "". A frame's gaps may
# be such cells, and exact ones are not. Nor are those of an estimator's features.
Origin: TypeAlias = Literal["file", "frame", "exact", "features"]


@dataclass(frozen=True)
class Table:
    """Columns that are factorised only when asked for. Unnamed columns are called 0, 1, ..."""

    names: tuple[Name, ...]
    n_rows: int
    values: Callable[[Name], Any]
    named: bool = True
    row_ids: Any = None
    origin: Origin = "frame"
    # The columns' roles, once they have been decided, for these rows or for a greater whole.
    roles: Any = None
    # The columns that were added under a model's names, and what the table itself calls them.
    aliases: Mapping[Name, Name] = field(default_factory=dict)

    def column(self, name: Name) -> Column:
        """Factorise one column."""
        return as_column(self.values(name), name)

    def take(self, rows: Ints) -> "Table":
        """Select rows, which keep their ids."""
        ids = rows if self.row_ids is None else self.row_ids[rows]
        return replace(
            self, n_rows=len(rows), values=lambda name: self.column(name).take(rows), row_ids=ids
        )

    def with_columns(self, made: Mapping[Name, Column]) -> "Table":
        """Replace some columns, and add the others."""
        names = tuple(dict.fromkeys((*self.names, *made)))
        return replace(self, names=names, values=lambda n: made[n] if n in made else self.values(n))

    def without(self, names: Collection[Name]) -> "Table":
        """Leave some columns out."""
        return replace(self, names=tuple(name for name in self.names if name not in names))

    def require(self, names: Any, what: str) -> None:
        """Refuse an option that names a column that is not there."""
        for name in names:
            if name not in self.names:
                raise InputError(
                    f"{what} names {name!r}, which is not a column. {suggestion(name, self.names)}"
                )


def is_path(data: Any) -> bool:
    """Return whether `data` is a path."""
    return isinstance(data, str | os.PathLike)


def is_sparse(table: Any) -> bool:
    """Return whether `table` is a `scipy.sparse` matrix, without importing SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(table))


def is_from(value: Any, library: str, *classes: str) -> bool:
    """Return whether `value` is of one of a library's classes, without importing that library."""
    module = sys.modules.get(library)
    return module is not None and any(isinstance(value, getattr(module, x)) for x in classes)


def is_one_row(table: Any) -> bool:
    """Return whether `table` is one `{name: label}` row, and not a dict of columns."""
    return (
        isinstance(table, Mapping)
        and not is_sparse(table)
        and not any(map(is_sequence, table.values()))
    )


def as_table(table: Any) -> Table:
    """Wrap a data frame, a dict of columns, a list of rows or a 2-D array."""
    if isinstance(table, Table):
        return table
    if is_from(table, "pandas", "DataFrame"):
        names = check_names(table.columns)
        return Table(names, len(table), table.__getitem__, row_ids=table.index)
    if isinstance(table, Mapping):
        return from_columns(table)
    if isinstance(table, np.ndarray):
        return _from_array(table)
    if isinstance(table, Sequence) and not isinstance(table, str | bytes):
        return _from_rows(table)
    return _from_frame(table)


def from_columns(columns: Mapping[Name, Any]) -> Table:
    """Wrap columns of equal length."""
    for name, values in columns.items():
        if not is_sequence(values):
            raise InputTypeError(
                f"Column {name!r} is {listing([values])}, not a sequence. Give a list of labels."
            )
    lengths = {len(values): name for name, values in columns.items()}
    if len(lengths) > 1:
        found = " but ".join(f"{name!r} has {n}" for n, name in list(lengths.items())[:2])
        raise InputError(
            f"The columns differ in length: {found} values. Give each the same number, "
            "with None for a gap."
        )
    return Table(check_names(columns), next(iter(lengths), 0), columns.__getitem__)


def _from_array(array: Array) -> Table:
    if array.dtype.names and array.ndim == 1:
        return from_columns({name: array[name] for name in array.dtype.names})
    if array.ndim != 2:
        raise InputError(
            f"A table must be 2-D, rows by variables, but this array has shape {array.shape}. "
            "Reshape your data: array.reshape(1, -1) is one row, array.reshape(-1, 1) one column."
        )
    plain = np.asarray(array) if isinstance(array, np.matrix) else array
    return Table(tuple(range(array.shape[1])), len(array), lambda n: plain[:, n], named=False)


def _from_rows(rows: Sequence[Any]) -> Table:
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = check_names(dict.fromkeys(name for row in rows for name in row))
        return Table(names, len(rows), lambda name: [row.get(name) for row in rows])
    for number, row in enumerate(rows):
        if not is_sequence(row):
            raise InputError(
                f"Row {number} is {listing([row])}, not a sequence of labels. "
                "Give a 2-D table: for one row, write [row]."
            )
        if len(row) != len(rows[0]):
            raise InputError(
                f"Row {number} has {len(row)} cells, but row 0 has {len(rows[0])}. "
                "Give each row the same number, with None for a gap."
            )
    columns: dict[Name, Any] = dict(enumerate(zip(*rows, strict=True)))
    return Table(tuple(columns), len(rows), columns.__getitem__, named=False)


def _from_frame(table: Any) -> Table:
    import narwhals as nw

    if hasattr(table, "to_delayed"):
        return as_table(table.compute())
    if is_from(table, "pyarrow", "Table", "RecordBatch"):
        return Table(check_names(table.column_names), table.num_rows, table.column)
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return Table(tuple(frame.columns), len(frame), lambda name: frame[str(name)].to_native())
    if hasattr(table, "__array__"):
        return _from_array(np.asarray(table))
    hint = " Call .collect() on a lazy frame first." if hasattr(table, "collect") else ""
    raise InputTypeError(
        f"Cannot read a {type(table).__name__} as a table. Give a data frame, a dict of "
        f"columns, a list of rows, a 2-D array or a sparse matrix.{hint}"
    )
