"""Parquet files, and folders of them."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from fastpmf._base.checks import check_memory
from fastpmf._base.errors import InputError, listing
from fastpmf._io.files.codebook import Codebook
from fastpmf._io.files.format import Batch, Format
from fastpmf._io.files.source import Source
from fastpmf._io.tables.columns import Column, as_column, is_interval
from fastpmf._io.tables.tables import Table
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import check_names

_BATCH_CELLS, _BUFFER_BYTES = 2**21, 2**18
_SUFFIXES = {".parquet", ".parq", ".pq"}


class Parquet(Format):
    """A file or a folder, as pandas would read it: without its index, and with its types."""

    def _open(self, known: Mapping[str, Name]) -> None:
        import pyarrow as pa

        folder = self.source.folder
        self._parts = [*map(Source, parquet_files(folder))] if folder else [self.source]
        schemas = list(map(_schema_of, self._parts))
        keys, self._keys = _partition_keys(self.source, self._parts)
        self._schema = schema = self._common([*schemas, keys]) if folder else schemas[0]
        with self._parts[0].reading("Parquet"):
            names, self._categoricals = _as_pandas_reads(schema)
        fields = {known.get(field, name): schema.field(field) for field, name in names.items()}
        self.lists = tuple(name for name, field in fields.items() if _lists_options(field.type))
        nested = (n for n, f in fields.items() if f.type.num_fields and not is_interval(f.type))
        if unread := [name for name in nested if name not in self.lists]:
            self.notes.append(f"left out {listing(unread, 3)}, whose cells are nested")
        self._fields = {name: field.name for name, field in fields.items() if name not in unread}
        self.names = tuple(self._fields)
        self.books |= {n: Codebook(single=f.type == pa.float32()) for n, f in fields.items()}

    def _common(self, schemas: list[Any]) -> Any:
        """Give each column its first type, as `pyarrow.dataset` does, but let it widen."""
        import pyarrow as pa

        fields: dict[str, Any] = {}
        for field in (field for schema in schemas for field in schema):
            first = fields.setdefault(field.name, field).type
            is_wider = pa.types.is_integer(first) and pa.types.is_floating(field.type)
            if is_wider or pa.types.is_null(first):
                fields[field.name] = field
            elif pa.types.is_boolean(first) and field.type not in (first, pa.null()):
                self.notes = [f"read {field.name!r} as true and false, as in the first part"]
        # A part may lack a column.
        return pa.schema([x.with_nullable(True) for x in fields.values()], schemas[0].metadata)

    def batches(self, whole: bool) -> Iterator[Batch]:
        """Yield the rows, which stay as Arrow has them until a column is asked for."""
        import pyarrow as pa

        tables, size = [], 0
        for part, keys in zip(self._parts, self._keys, strict=True):
            for stored in self._read(part, keys):
                if not whole:
                    yield self._batch(part.name, stored)
                    continue
                tables.append(stored)
                size += stored.nbytes
                check_memory(2 * size, f"Reading {part.name}", "Let fit stream it, from a folder.")
        if tables:
            yield self._batch(self.source.name, pa.concat_tables(tables))

    def _read(self, part: Source, keys: Mapping[str, Any]) -> Iterator[Any]:
        import pyarrow as pa
        from pyarrow import parquet

        size, waiting = max(1024, _BATCH_CELLS // max(len(self._schema), 1)), []
        with part.reading("Parquet"), part.open() as stream:
            file = parquet.ParquetFile(stream, buffer_size=_BUFFER_BYTES)
            n_rows = 0
            # Row groups are read apart, since each may have a dictionary of its own.
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(size, [group], use_threads=False):
                    batch.validate(full=True)  # Damaged text would fail only when it is used.
                    waiting.append(batch)
                    if (n_rows := n_rows + len(batch)) > size // 2:
                        yield conform(pa.Table.from_batches(waiting), self._schema, keys)
                        waiting, n_rows = [], 0
            if n_rows:
                yield conform(pa.Table.from_batches(waiting), self._schema, keys)

    def _batch(self, part: str, stored: Any) -> Batch:
        @cache
        def values(name: Name) -> Column:
            array = stored[self._fields[name]]
            column = as_column(_joined(array) if name in self.lists else array, name)
            is_categorical = column.categorical or self._fields[name] in self._categoricals
            return replace(column, categorical=is_categorical)

        return Batch(part, Table(self.names, len(stored), values), stored)


def parquet_files(path: Path) -> list[Path]:
    """List the parts of a folder that `pyarrow.dataset` finds, but for files of other kinds."""
    import pyarrow as pa
    from pyarrow import dataset

    def is_part(file: Path) -> bool:
        # A part that is damaged must be an error, and not be passed over.
        is_named_so = _SUFFIXES & {*map(str.lower, file.suffixes)}
        return bool(is_named_so) or Source(file).format == "parquet"

    found = dataset.dataset(path, schema=pa.schema([]), format="parquet").files
    files = list(filter(is_part, map(Path, found)))
    if not files:
        raise InputError(
            f"{path} is a folder with no Parquet files. Give a file, or a folder of them."
        )
    # So that part 10 comes after part 9.
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda run: run[0].zfill(20), str(file)))


def conform(table: Any, schema: Any, constants: Mapping[str, Any]) -> Any:
    """Cast a table to a schema. A column that it lacks is one of `constants`, or else null."""
    import pyarrow as pa

    def column(field: Any) -> Any:
        if field.name not in table.column_names:
            return pa.repeat(pa.scalar(constants.get(field.name)), len(table)).cast(field.type)
        return table[field.name].cast(field.type)

    return table if table.schema == schema else pa.table([*map(column, schema)], schema=schema)


def _schema_of(part: Source) -> Any:
    from pyarrow import parquet

    with part.reading("Parquet"), part.open() as stream:
        _register_pandas_types(parquet.read_schema(stream))
        schema = parquet.read_schema(stream)
    check_names(schema.names)
    return schema


def _partition_keys(source: Source, parts: list[Source]) -> tuple[Any, list[dict[str, Any]]]:
    """Return the schema of a folder with its keys, as in region=North, and each part's keys."""
    import pyarrow as pa
    from pyarrow import dataset

    paths = [Path(part.name).as_posix() for part in parts]
    if source.folder and any("=" in path for path in paths):
        # Arrow refuses a key that the parts hold too, as another type. It is then not needed.
        with source.reading("Parquet"), suppress(pa.ArrowTypeError):
            base = source.folder.as_posix()
            found = dataset.dataset(paths, partitioning="hive", partition_base_dir=base)
            expressions = (part.partition_expression for part in found.get_fragments())
            return found.schema, list(map(dataset.get_partition_keys, expressions))
    return pa.schema([]), [{}] * len(parts)


def _lists_options(kind: Any) -> bool:
    import pyarrow as pa

    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return is_list and not (pa.types.is_floating(kind.value_type) or kind.value_type.num_fields)


def _joined(lists: Any) -> Any:
    import pyarrow as pa
    from pyarrow import compute

    return compute.binary_join(lists.cast(pa.list_(pa.string())), ";")


def _register_pandas_types(schema: Any) -> None:
    """Have pandas, if it is there, teach Arrow its periods and intervals, which it does on use."""
    import pyarrow as pa

    kinds = ((field.metadata or {}).get(b"ARROW:extension:name", b"") for field in schema)
    if any(kind.startswith(b"pandas.") for kind in kinds):
        with suppress(ImportError):
            import pandas as pd

            pa.array(pd.array([], "period[D]"))


def _as_pandas_reads(schema: Any) -> tuple[dict[str, Name], set[str]]:
    """Return the name of each field that is no index, and the fields that were categoricals."""
    saved = schema.pandas_metadata or {}
    index = saved.get("index_columns", ())
    fields = [x for x in schema.names if x not in index and not x.startswith("__index_level_")]
    were_numbers = [x["numpy_type"] for x in saved.get("column_indexes", ())] == ["int64"]
    names = {x: int(x) if were_numbers and x.isdecimal() else x for x in fields}
    # Parquet keeps only text as a dictionary, so pandas notes its other categoricals.
    columns = saved.get("columns", ())
    return names, {x.get("field_name") for x in columns if x.get("pandas_type") == "categorical"}
