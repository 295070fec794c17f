"""Write pyarrow tables, one after another, as Parquet."""

import shutil
import tempfile
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from fastpmf._io.files.parquet import conform
from fastpmf._io.tables.columns import Column, arrow_labels, as_column, from_distinct
from fastpmf._io.tables.fill import with_pandas_metadata
from fastpmf._schema.labels import Name


def to_arrow(values: Any) -> Any:
    """Make a pyarrow array of labels. Those of mixed types become text."""
    if isinstance(values, pa.Array):
        return values
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return pa.array(values, from_pandas=True)
    column = as_column(values, "output")
    try:
        labels = arrow_labels(column.labels)
    except (pa.ArrowException, OverflowError):
        labels = pa.array(map(str, column.labels.tolist()), pa.string())
    return labels.take(pa.array(column.index.astype(np.int64) - 1, mask=column.index == 0))


def categories(column: Column) -> Any:
    """Make an ordered categorical of a column of text."""
    codes = pa.array(column.index.astype(np.int32) - 1, mask=column.index == 0)
    return pa.DictionaryArray.from_arrays(codes, pa.array(column.labels, pa.string()), ordered=True)


def typed(cells: Column) -> Any:
    """Make an array of a file's cells: of numbers if those are written back the same, else text."""
    labels = [None if label == "" else label for label in cells.labels.tolist()]
    array = to_arrow(from_distinct(labels, cells.index - np.int64(1)))
    if array.type != pa.string():  # A workbook's cells have their types.
        return array
    for kind in pa.int64(), pa.float64():
        try:
            numbers = array.cast(kind)
        except pa.ArrowInvalid:
            continue
        if numbers.cast(pa.string()).equals(array):
            return numbers
    return array


def arrow_table(columns: Mapping[Name, Any]) -> Any:
    """Make a pyarrow table of columns of labels."""
    return pa.table([to_arrow(values) for values in columns.values()], [*map(str, columns)])


def write_parquet(stream: BinaryIO, tables: Iterable[Any]) -> None:
    """Write tables as one file. A column whose type changes gets one that holds all its values."""
    with tempfile.TemporaryDirectory(prefix="fastpmf-") as folder:
        pieces: list[Path] = []
        schemas = []
        for schema, alike in groupby(tables, lambda table: table.schema):
            pieces.append(Path(folder, str(len(pieces))))
            schemas.append(schema)
            _write_piece(pieces[-1], with_pandas_metadata(schema, schema), alike)
        if len(pieces) > 1:
            common = with_pandas_metadata(_common_schema(schemas), schemas[0])
            files = (parquet.ParquetFile(each) for each in pieces)
            groups = (file.read_row_group(n) for file in files for n in range(file.num_row_groups))
            pieces = [Path(folder, "whole")]
            _write_piece(pieces[0], common, (conform(group, common, {}) for group in groups))
        with pieces[-1].open("rb") as whole:
            shutil.copyfileobj(whole, stream)


def _write_piece(path: Path, schema: Any, tables: Iterable[Any]) -> None:
    # One table is encoded while the next is made.
    with parquet.ParquetWriter(path, schema) as writer, ThreadPoolExecutor(1) as thread:
        writing: Future[None] | None = None
        for table in tables:
            if writing is not None:
                writing.result()
            writing = thread.submit(writer.write_table, table)
        if writing is not None:
            writing.result()


def _common_schema(schemas: list[Any]) -> Any:
    fields = []
    for name in dict.fromkeys(name for schema in schemas for name in schema.names):
        kinds = [
            pa.schema([(name, each.field(name).type)]) for each in schemas if name in each.names
        ]
        try:
            fields.append(pa.unify_schemas(kinds, promote_options="permissive").field(0))
        except pa.ArrowException:
            fields.append(pa.field(name, pa.string()))
    return pa.schema(fields)


def as_columns(table: Any) -> dict[Name, Any]:
    """Give a table's columns as labels that can be written as text, without pandas' index."""

    def labels(array: Any) -> Any:
        if pa.types.is_nested(array.type):
            return [None if cell is None else str(cell) for cell in array.to_pylist()]
        return array.cast(pa.string()).cast(pa.float64()) if array.type == pa.float32() else array

    return {n: labels(table[n]) for n in table.column_names if not n.startswith("__index_level_")}
