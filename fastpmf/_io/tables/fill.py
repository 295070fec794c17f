"""Write labels into a copy of a user's table, keeping its type."""

import json
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastpmf._base.checks import Ints
from fastpmf._base.errors import InputTypeError
from fastpmf._io.tables.columns import arrow_labels, as_column
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.observations import Observations, unwrap_observations
from fastpmf._io.tables.tables import is_from, is_one_row, is_sparse
from fastpmf._rows.blocks import Dense, best_layout
from fastpmf._schema.labels import Array, Name
from fastpmf._schema.schema import Schema, Variable


class Patch(NamedTuple):
    """New labels for some rows of one column."""

    rows: Ints
    labels: Array


def fill(data: Any, patches: Mapping[Name, Patch]) -> Any:
    """Return a patched copy of `data`."""
    if isinstance(data, Observations):
        return Observations(_fill_encoded(unwrap_observations(data), patches))
    if is_sparse(data):
        return _fill_sparse(data, patches)
    if is_from(data, "pandas", "DataFrame"):
        frame = data.copy()
        for name, patch in patches.items():
            frame.isetitem(frame.columns.get_loc(name), _fill_pandas(data[name], patch))
        return frame
    if _library(data) == "pandas":  # A series, which is one row.
        return type(data)(fill(data.to_dict(), patches), name=data.name)
    if is_one_row(data):
        return {**data, **{n: label for n in patches for label in patches[n].labels.tolist()}}
    if isinstance(data, Mapping):
        return {name: _fill_column(values, patches.get(name)) for name, values in data.items()}
    if isinstance(data, np.ndarray):
        return _fill_array(data, patches)
    if isinstance(data, list | tuple):
        return _fill_rows(data, patches)
    return _fill_frame(data, patches)


def _library(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def _wide_enough(dtype: np.dtype[Any], labels: Array) -> np.dtype[Any]:
    """Keep `dtype` if it holds the labels, and otherwise widen it."""
    kinds = set(map(type, labels.tolist() if labels.dtype == object else labels[:1].tolist()))
    if dtype.kind == "U" and kinds == {str}:
        return np.result_type(dtype, labels.astype(str).dtype)
    if dtype.kind in "biuf" and kinds <= {bool, int, float}:
        with np.errstate(invalid="ignore"), suppress(OverflowError):
            if dtype.kind == "f" or (labels.astype(dtype) == labels).all():
                return dtype
        return np.dtype(np.float64)
    return dtype if dtype.kind in "Mm" and not kinds & {str, int, float} else np.dtype(object)


def _fill_array(array: Any, patches: Mapping[Name, Patch]) -> Any:
    if array.dtype.names:
        columns = [_fill_column(array[name], patches.get(name)) for name in array.dtype.names]
        return np.asarray(np.rec.fromarrays(columns, names=array.dtype.names))
    dtype = array.dtype
    for patch in patches.values():
        dtype = _wide_enough(dtype, patch.labels)
    filled = array.astype(dtype, subok=not isinstance(array, np.memmap))
    for n, patch in patches.items():
        filled[patch.rows, n] = patch.labels
    return filled


def _fill_rows(rows: Any, patches: Mapping[Name, Patch]) -> Any:
    filled: list[Any] = [dict(row) if isinstance(row, Mapping) else list(row) for row in rows]
    for name, patch in patches.items():
        for row, label in zip(patch.rows.tolist(), patch.labels.tolist(), strict=True):
            filled[row][name] = label
    return type(rows)(
        getattr(old, "_make", tuple)(new) if isinstance(old, tuple) else new
        for old, new in zip(rows, filled, strict=True)
    )


def _fill_column(values: Any, patch: Patch | None) -> Any:
    if patch is None:
        return values.copy() if hasattr(values, "copy") else values
    if isinstance(values, np.ndarray):
        return _fill_array(values[:, None], {0: patch})[:, 0]
    if _library(values) == "pandas":
        series = sys.modules["pandas"].Series
        filled = _fill_pandas(series(values), patch)
        return filled if isinstance(values, series) else filled.array
    if _library(values) == "pyarrow":
        return _fill_arrow(values, patch)
    if _library(values) == "polars":
        return _fill_polars(values, patch)
    filled = list(values)
    for row, label in zip(patch.rows.tolist(), patch.labels.tolist(), strict=True):
        filled[row] = label
    return tuple(filled) if isinstance(values, tuple) else filled


def _fill_pandas(series: Any, patch: Patch) -> Any:
    if hasattr(series.dtype, "pyarrow_dtype"):
        stored = _fill_arrow(series.array.__arrow_array__(), patch)
        return type(series)(type(series.array)(stored), series.index, name=series.name)
    if series.dtype.name == "category":
        absent = patch.labels[series.cat.categories.get_indexer(patch.labels) < 0]
        if absent.dtype.kind == "f" and absent.size and series.cat.categories.dtype.kind in "iuf":
            series = series.astype(np.float64)
        else:
            series = series.cat.add_categories(list(dict.fromkeys(absent.tolist())))
    elif isinstance(series.dtype, np.dtype):
        series = series.astype(_wide_enough(series.dtype, patch.labels))
    for dtype in series.dtype, "Float64" if patch.labels.dtype.kind == "f" else object:
        filled = series.astype(dtype).copy()
        try:
            plain = isinstance(filled.dtype, np.dtype) and filled.dtype.kind in "biuf"
            filled.iloc[patch.rows] = patch.labels.astype(filled.dtype) if plain else patch.labels
        except (TypeError, ValueError):
            continue
        break
    return filled


def _fill_arrow(array: Any, patch: Patch) -> Any:
    import pyarrow as pa

    kind = array.type
    if pa.types.is_dictionary(kind):
        return _fill_dictionary(array, patch)
    if kind in (pa.string_view(), pa.binary_view()):  # Old Arrow cannot even cast these.
        stored = pa.large_string() if kind == pa.string_view() else pa.large_binary()
        return pa.array(_fill_arrow(pa.array(array.to_pylist(), stored), patch).to_pylist(), kind)
    if getattr(kind, "extension_name", "").startswith("pandas."):
        return pa.array(_fill_pandas(array.to_pandas(), patch))
    old = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    old, new = _of_one_type(old, patch.labels)
    places = np.arange(len(old))
    places[patch.rows] = len(old) + np.arange(len(new))
    return pa.concat_arrays([old, new]).take(places)


def _of_one_type(old: Any, labels: Array) -> tuple[Any, Any]:
    """Return an Arrow array and some labels: in its type if that holds them, or else in theirs."""
    import pyarrow as pa

    try:
        is_struct = pa.types.is_struct(old.type)  # Its labels are tuples, which suggest lists.
        new = pa.array(labels.tolist(), old.type) if is_struct else arrow_labels(labels)
        try:
            return old, new.cast(old.type)
        except pa.ArrowException:
            # Means are floats, even of whole numbers that floats cannot hold exactly.
            return old.cast(new.type, safe=not pa.types.is_floating(new.type)), new
    except (pa.ArrowException, OverflowError) as error:
        raise InputTypeError(
            f"A column of type {old.type} cannot hold the model's labels ({error}). "
            "Give it the type that it had in training."
        ) from None


def _fill_dictionary(array: Any, patch: Patch) -> Any:
    """Fill a categorical, whose labels keep their order, with any new ones after them."""
    import pyarrow as pa
    from pyarrow import compute

    kind, chunks = array.type, getattr(array, "chunks", [array])
    if kind.value_type in (pa.string_view(), pa.binary_view()):  # Arrow cannot cast these.
        return _fill_arrow(pa.array(array.to_pylist(), kind.value_type), patch).dictionary_encode()
    filled = _fill_arrow(array.cast(kind.value_type), patch)
    if filled.type != kind.value_type:
        return filled
    dictionaries = [chunk.dictionary for chunk in chunks]
    labels = pa.concat_arrays([*dictionaries, filled]).unique().drop_null()
    codes = compute.index_in(filled, labels)
    is_narrow = len(labels) <= np.iinfo(str(kind.index_type)).max
    codes = codes.cast(kind.index_type) if is_narrow else codes
    return pa.DictionaryArray.from_arrays(codes, labels, ordered=kind.ordered)


def _fill_polars(series: Any, patch: Patch) -> Any:
    polars = sys.modules["polars"]
    if str(series.dtype) in ("Object", "Int128", "UInt128"):  # Arrow has no such type.
        cells = _fill_column(series.to_list(), patch)
        has_means = series.dtype != polars.Object and patch.labels.dtype.kind == "f"
        kind = polars.Float64 if has_means else series.dtype
        return polars.Series(series.name, cells, kind, strict=False)
    if series.dtype not in (polars.Categorical, polars.Enum):
        return polars.Series(series.name, _fill_arrow(series.to_arrow(), patch))
    filled = _fill_polars(series.cast(polars.String), patch)
    narrowed = filled.cast(series.dtype, strict=False)
    fits = narrowed.null_count() == filled.null_count()
    return narrowed if fits else filled.cast(polars.Categorical)


def _fill_frame(data: Any, patches: Mapping[Name, Patch]) -> Any:
    if _library(data) == "polars":
        return data.with_columns(_fill_polars(data[name], own) for name, own in patches.items())
    if _library(data) != "pyarrow":
        raise InputTypeError(
            f"Cannot fill a {type(data).__name__}. Convert it to a pandas or polars frame."
        )
    filled = data
    for name, patch in patches.items():
        place, column = data.schema.get_field_index(name), _fill_arrow(data[name], patch)
        filled = filled.set_column(place, data.field(place).with_type(column.type), column)
    return filled.replace_schema_metadata(with_pandas_metadata(filled.schema, data.schema).metadata)


def _fill_sparse(matrix: Any, patches: Mapping[Name, Patch]) -> Any:
    if matrix.format in ("bsr", "dia"):
        raise InputTypeError(
            f"A {matrix.format.upper()} matrix cannot tell a stored zero from a gap, so it cannot "
            "be filled. Convert it to CSR."
        )
    entries = matrix.tocoo()
    values = _fill_array(entries.toarray(), patches)
    if values.dtype.kind == "O":
        raise InputTypeError("A sparse matrix cannot hold the model's labels. Pass a data frame.")
    stored = np.zeros(matrix.shape, bool)
    stored[entries.row, entries.col] = True
    for n, patch in patches.items():
        stored[patch.rows, n] = True
    return type(matrix)(type(entries)((values[stored], np.nonzero(stored)), shape=matrix.shape))


def _fill_encoded(data: Encoded, patches: Mapping[Name, Patch]) -> Encoded:
    originals, additions = dict(data.originals), []
    for name, patch in patches.items():
        if name in originals:
            values = _fill_column(originals[name].values(), patch)
            originals[name] = as_column(values, name)
        if name in data.schema and data.schema[name].edges is None:
            new = as_column(patch.labels, name)
            additions.append(Variable(name, tuple(new.labels[new.used()].tolist())))
    schema = data.schema.union(Schema(additions))
    block = data.recode(schema).block.dense()
    for name, patch in patches.items():
        if name in schema:
            new = as_column(patch.labels, name)
            codes = schema[name].positions(new.labels)[new.index - 1] + 1
            block.codes[schema.index(name), patch.rows] = codes
    filled = best_layout(Dense(schema.offsets, block.codes, block.weights))
    return replace(data, schema=schema, block=filled, originals=originals)


def with_pandas_metadata(schema: Any, earlier: Any) -> Any:
    """Give a schema an earlier one's metadata, corrected for the columns changed or added since."""
    if (saved := earlier.pandas_metadata) is None:
        return schema
    old, new = (dict(zip(each.names, each.types, strict=True)) for each in (earlier, schema))
    columns = {column.get("field_name"): column for column in saved.get("columns", ())}
    changed = [name for name in columns if new.get(name) != old.get(name)]
    for name in changed:
        kind = "float64" if new.get(name) == "double" else "object"
        columns[name] |= {"pandas_type": kind, "numpy_type": kind, "metadata": None}
    if added := new.keys() - columns.keys():
        # If the names were numbers, or had several levels, pandas would parse the new ones so too.
        saved["column_indexes"] = []
    corrected = {b"pandas": json.dumps(saved)} if changed or added else {}
    return schema.with_metadata(earlier.metadata | corrected)
