"""Parquet files and Excel workbooks."""

import csv
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastpmf._base.checks import check_memory
from fastpmf._base.errors import FastPMFError, import_extra, warn
from fastpmf._files.source import FREE_BYTES, MAX_EXPANSION, Source

_BATCH_CELLS = 2**21


def parquet_batches(source: Source) -> Iterator[Any]:
    """Yield a Parquet file's rows as pyarrow tables, without a saved pandas index."""
    import pyarrow as pa
    from pyarrow import parquet

    with _reading(source, "Parquet"), source.open() as stream:
        file = parquet.ParquetFile(stream)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        size = max(1024, _BATCH_CELLS // max(len(names), 1))
        for batch in file.iter_batches(size, columns=names, use_threads=False):
            yield pa.Table.from_batches([batch])


def read_parquet(source: Source) -> Any:
    """Read a Parquet file whole."""
    import pyarrow as pa

    batches, size = [], 0
    for batch in parquet_batches(source):
        batches.append(batch)
        size += batch.nbytes
        check_memory(2 * size, f"Reading {source.name}", "Put it in a folder, which fit streams.")
    if not batches:
        raise source.error("it has no rows. Give a table with at least one.")
    return pa.concat_tables(batches)


def as_text(source: Source) -> Source:
    """Rewrite a Parquet file or a workbook's first sheet as CSV."""
    if source.format == "text":
        return source
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\r\n")
    for row in _sheet_rows(source) if source.format == "xlsx" else _parquet_rows(source):
        writer.writerow(row)
        check_memory(8 * text.tell(), f"Reading {source.name}", "Save it as CSV.")
    text.seek(0)
    return Source(text, name=source.name)


def _parquet_rows(source: Source) -> Iterator[Any]:
    for number, batch in enumerate(parquet_batches(source)):
        if not number:
            yield batch.column_names
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _sheet_rows(source: Source) -> Iterator[Any]:
    with _reading(source, "an Excel workbook"), source.open() as stream:
        members = zipfile.ZipFile(stream).infolist()
        if not any(member.filename.startswith("xl/") for member in members):
            raise source.error("this is a zip archive, not a table. Unpack it first.")
        packed = sum(member.compress_size for member in members)
        if sum(member.file_size for member in members) > max(FREE_BYTES, MAX_EXPANSION * packed):
            raise source.error(
                f"it unpacks to over {MAX_EXPANSION} times its size. Save it as CSV."
            )
        book = import_extra("openpyxl", "excel").load_workbook(
            stream, read_only=True, data_only=True
        )
        sheet = book.worksheets[0]
        if len(book.worksheets) > 1:
            warn(f"{source.name}: read only the first sheet, {sheet.title!r}.")
        # The size that a sheet declares is often wrong, so measure it.
        sheet.reset_dimensions()
        width = max(map(len, sheet.iter_rows(values_only=True)), default=0)
        for row in sheet.iter_rows(values_only=True):
            yield [*row, *[None] * (width - len(row))]


@contextmanager
def _reading(source: Source, kind: str) -> Iterator[None]:
    try:
        yield
    except (FastPMFError, Warning):
        raise
    except Exception as error:  # Damage surfaces as errors of every type from these parsers.
        cause = " ".join(str(error).split()) or type(error).__name__
        raise source.error(f"it cannot be read as {kind} ({cause}). Save it again.") from None
