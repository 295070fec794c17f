"""Encode data that lists its observed cells: long tables, sparse matrices and raw codes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from fastpmf._base.checks import Ints, check_choice, check_memory
from fastpmf._base.errors import InputError, InputTypeError, setting, warn
from fastpmf._io.tables.column_options import ColumnOptions
from fastpmf._io.tables.columns import Column, from_array
from fastpmf._io.tables.encode import check_shape, known_positions, undeclared
from fastpmf._io.tables.tables import Table, from_columns, is_sparse
from fastpmf._rows.blocks import Block, Dense, Sparse, best_layout
from fastpmf._schema.labels import Array, Name
from fastpmf._schema.schema import Schema, Variable, check_names, declare, declare_all


def encode_long(
    rows: Any, variables: Any, values: Any, rules: ColumnOptions, duplicates: str
) -> tuple[Schema, Block, Array]:
    """Encode three parallel sequences. Also return the sorted row ids."""
    row_ids, names, rows, variables, cells = _entries(rows, variables, values, duplicates)
    return *_encode(names, len(row_ids), rows, variables, cells, rules), row_ids


def long_table(columns: Sequence[Column], duplicates: str) -> Table:
    """Give each variable of three parallel columns a column of its own, as binning needs."""
    row_ids, names, rows, variables, cells = _entries(
        columns[0], columns[1], columns[2], duplicates
    )
    check_memory(6 * len(row_ids) * len(names), "Binning this long table", "Bin it beforehand.")
    index = np.zeros((len(names), len(row_ids)), np.uint32)
    index[variables, rows] = cells.index
    made = {name: replace(cells, index=own) for name, own in zip(names, index, strict=True)}
    return Table(tuple(names), len(row_ids), made.__getitem__, row_ids=row_ids)


def _entries(
    rows: Any, variables: Any, values: Any, duplicates: str
) -> tuple[Array, list[Name], Ints, Ints, Column]:
    """Return the row ids and the names, and each cell's places among them and its label."""
    check_choice("duplicates", duplicates, ("error", "last", "warn"))
    table = from_columns({"rows": rows, "variables": variables, "values": values})
    check_shape(table.n_rows, 1)
    row_ids, row_index = identify(table.column("rows"), "row id")
    names, variable_index = identify(table.column("variables"), "variable name")
    keys = row_index * len(names) + variable_index
    order = np.argsort(keys, kind="stable")
    repeated = keys[order[1:]] == keys[order[:-1]]
    if repeated.any() and duplicates != "last":
        first = order[repeated.argmax()]
        row, name = row_ids.tolist()[row_index[first]], names.tolist()[variable_index[first]]
        problem = f"The cell of row {row!r} and variable {name!r} is given more than once"
        if duplicates == "error":
            raise InputError(
                f"{problem}. Remove the duplicates, or pass " + setting("duplicates", "last") + "."
            )
        warn(
            f"{problem}. The last value is kept, here and for {repeated.sum() - 1:,} more repeats."
        )
    order = order[np.append(~repeated, True)]
    cells = table.column("values").take(order)
    return row_ids, names.tolist(), row_index[order], variable_index[order], cells


def identify(column: Column, what: str) -> tuple[Array, Ints]:
    """Return the distinct ids, and each entry's place among them."""
    if not column.index.all():
        raise InputError(f"Entry {column.index.argmin()} has no {what}. Give it one, or drop it.")
    used = column.used()
    return column.labels[used], (np.cumsum(used) - 1)[column.index - 1]


def encode_sparse(matrix: Any, rules: ColumnOptions) -> tuple[Schema, Block]:
    """Encode a sparse matrix whose stored values are labels."""
    matrix = as_csr(matrix)
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    cells = from_array(matrix.data, "values")
    return _encode(range(matrix.shape[1]), matrix.shape[0], rows, matrix.indices, cells, rules)


def _encode(
    names: Sequence[Name],
    n_rows: int,
    rows: Ints,
    variables: Ints,
    cells: Column,
    rules: ColumnOptions,
) -> tuple[Schema, Block]:
    rules.check(Table(tuple(names), n_rows, list))
    width = len(cells.labels) + 1
    keys = variables.astype(np.int64) * width + cells.index
    if len(names) * width < 4 * len(keys):
        present = np.bincount(keys) > 0
        distinct, inverse = np.flatnonzero(present), (np.cumsum(present) - 1)[keys]
    else:
        distinct, inverse = np.unique(keys, return_inverse=True)
    owners, index = np.divmod(distinct, width)
    stacked = np.full(len(distinct), -1)
    if rules.levels is not None and rules.missing is None and not isinstance(rules.levels, Mapping):
        shared = declare("each variable", rules.levels)
        positions = np.append(-1, known_positions(shared, cells))[index]
        stacked = np.where(index > 0, owners * len(shared.labels) + positions, -1)
        schema_variables = [Variable(name, shared.labels, declared=True) for name in names]
    else:
        schema_variables, offset = [], 0
        borders = np.searchsorted(owners, np.arange(len(names) + 1)).tolist()
        for name, (begin, end) in zip(names, pairwise(borders), strict=True):
            column = Column(cells.labels, index[begin:end].astype(np.uint32))
            column = column.without(rules.gaps(name))
            labels = cells.labels[column.index[column.index > 0] - 1]
            variable = rules.declared(name) or Variable(name, tuple(labels.tolist()))
            positions = variable.positions(labels)
            if (positions < 0).any():
                raise undeclared(variable, labels[positions < 0].tolist())
            stacked[begin:end][column.index > 0] = offset + positions
            offset += len(variable.labels)
            schema_variables.append(variable)
    schema = Schema(schema_variables)
    found = stacked[inverse]
    seen = found >= 0
    return schema, best_layout(Sparse.from_entries(schema.offsets, n_rows, rows[seen], found[seen]))


def as_csr(matrix: Any) -> Any:
    """Convert to CSR, refusing the repeated cells that SciPy would add up."""
    if matrix.ndim != 2:
        raise InputError(f"A sparse table must be 2-D, but this has shape {matrix.shape}.")
    check_shape(*matrix.shape)
    if matrix.format in ("bsr", "dia") and matrix.count_nonzero() < matrix.nnz:
        raise InputTypeError(
            f"A {matrix.format.upper()} matrix pads itself with zeros, which cannot be told from "
            "labels. Convert it to CSR, and call eliminate_zeros if those are gaps."
        )
    if matrix.format == "csr":
        # SciPy trusts its index arrays, and checking them may rewrite them: check a copy.
        csr = matrix.copy()
        try:
            csr.check_format(full_check=True)
        except ValueError as error:
            raise InputError(f"The sparse matrix is malformed: {error}. Rebuild it.") from None
        if csr.has_canonical_format:
            return csr
    entries = matrix.tocoo()
    csr = entries.tocsr()
    if csr.nnz < entries.nnz:
        keys = np.sort(entries.row.astype(np.int64) * matrix.shape[1] + entries.col)
        row, column = divmod(int(keys[(keys[1:] == keys[:-1]).argmax()]), matrix.shape[1])
        raise InputError(
            f"The cell of row {row} and column {column} is stored more than once. Remove the "
            "duplicates, or use Observations.from_long with duplicates='last'."
        )
    return csr


def encode_codes(codes: Any, levels: Any, variables: Any) -> tuple[Schema, Block]:
    """Check and store integer codes."""
    codes = as_csr(codes) if is_sparse(codes) else _integer_array(codes)
    if variables is None:
        variables = levels if isinstance(levels, Mapping) else range(codes.shape[1])
    schema = Schema(declare_all(check_names(variables, codes.shape[1]), levels))
    if not is_sparse(codes):
        lows, highs = codes.min(axis=0), codes.max(axis=0)
        for n in np.flatnonzero((lows < -1) | (highs >= schema.sizes)):
            row = int(((codes[:, n] < -1) | (codes[:, n] >= schema.sizes[n])).argmax())
            raise _out_of_range(schema, row, int(n), codes[row, n])
        stored = np.empty(codes.shape[::-1], np.uint16)
        for first in range(0, len(codes), 4096):  # Transposing in strips stays in cache.
            stored[:, first : first + 4096] = codes[first : first + 4096].T
        stored += 1
        return schema, best_layout(Dense(schema.offsets, stored))
    values = codes.data
    if values.dtype.kind not in "biu" and not np.array_equal(values, np.floor(values)):
        raise InputTypeError("Sparse codes must be integers. For labels, use from_table.")
    bad = (values < 0) | (values >= schema.sizes.astype(np.int32)[codes.indices])
    if bad.any():
        at = int(bad.argmax())
        row = int(np.searchsorted(codes.indptr, at, side="right")) - 1
        raise _out_of_range(schema, row, codes.indices[at], values[at])
    cells = schema.offsets.astype(np.uint32)[codes.indices] + values.astype(np.uint16)
    return schema, best_layout(Sparse(schema.offsets, codes.indptr.astype(np.int64), cells))


def _integer_array(codes: Any) -> Array:
    try:
        array = np.asarray(codes)
    except ValueError:
        raise InputError("The rows of codes differ in length. Use -1 for a gap.") from None
    if array.ndim != 2:
        raise InputError(f"codes must be 2-D, rows by variables, not of shape {array.shape}.")
    check_shape(*array.shape)
    if array.dtype.kind not in "biu":
        raise InputTypeError(
            f"codes must be integers with -1 for a gap, not {array.dtype}. "
            "For labels or NaN, use Observations.from_table."
        )
    return np.where(codes.mask, -1, array.astype(np.int64)) if np.ma.is_masked(codes) else array


def _out_of_range(schema: Schema, row: int, n: int, code: Any) -> InputError:
    return InputError(
        f"Code {code} in row {row} of variable {schema.names[n]!r} is out of range: its levels "
        f"are 0 to {schema.sizes[n] - 1}, and a gap is -1, or absent if sparse. "
        "Correct the code, or raise levels."
    )
