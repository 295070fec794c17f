"""Excel workbooks."""

import csv
import io
import zipfile
from collections.abc import Iterator
from typing import Any

from fastpmf._base.checks import check_memory
from fastpmf._base.errors import import_extra, warn
from fastpmf._files.source import FREE_BYTES, MAX_EXPANSION, Source


def as_text(source: Source) -> Source:
    """Rewrite a workbook's first sheet as CSV."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\r\n")
    for row in _sheet_rows(source):
        writer.writerow(row)
        check_memory(8 * text.tell(), f"Reading {source.name}", "Save it as CSV.")
    text.seek(0)
    return Source(text, name=source.name)


def _sheet_rows(source: Source) -> Iterator[Any]:
    with source.reading("an Excel workbook"), source.open() as stream:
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
