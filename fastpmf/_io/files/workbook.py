"""Excel workbooks."""

import csv
import datetime as dt
import io
import zipfile
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from fastpmf._base.checks import check_memory
from fastpmf._base.errors import import_extra, listing, warn
from fastpmf._io.files.source import FREE_BYTES, MAX_EXPANSION, Source
from fastpmf._io.files.text import read_number


def as_text(source: Source) -> tuple[Source, dict[int, str]]:
    """Rewrite a workbook's first sheet as CSV, and place its "text" and "datetime" columns."""
    with source.reading("an Excel workbook"), source.open() as stream:
        _check_archive(source, zipfile.ZipFile(stream))
        openpyxl = import_extra("openpyxl", "excel")
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        sheet = book.worksheets[0]
        if len(book.worksheets) > 1:
            warn(f"{source.name}: read only the first sheet, {sheet.title!r}.")
        rows, (merged, uncomputed) = _read_rows(source, sheet), _read_marks(sheet)
        for span in merged:
            _fill_merged(rows, *openpyxl.utils.range_boundaries(span))
    if uncomputed:
        warn(
            f"{source.name}: the formulas in {listing(uncomputed)} have no saved value, so they "
            "are gaps. Open the workbook in a spreadsheet program, and save it."
        )
    text = io.StringIO()
    csv.writer(text, lineterminator="\r\n").writerows(rows)
    text.seek(0)
    kinds = enumerate(map(_kind_of, zip(*rows, strict=True)))
    return Source(text, name=source.name), {n: kind for n, kind in kinds if kind}


def _check_archive(source: Source, archive: zipfile.ZipFile) -> None:
    members = archive.infolist()
    if not any(member.filename.startswith("xl/") for member in members):
        raise source.error("this is a zip archive, not a table. Unpack it first.")
    packed = sum(member.compress_size for member in members)
    if sum(member.file_size for member in members) > max(FREE_BYTES, MAX_EXPANSION * packed):
        raise source.error(f"it unpacks to over {MAX_EXPANSION} times its size. Save it as CSV.")


def _read_rows(source: Source, sheet: Any) -> list[list[Any]]:
    from openpyxl.utils.escape import unescape

    # The size that a sheet declares is often wrong, so measure it.
    sheet.reset_dimensions()
    rows, width, n_characters = [], 0, 0
    for row in sheet.iter_rows(values_only=True):
        rows.append([unescape(cell) if isinstance(cell, str) else cell for cell in row])
        width = max(width, len(row))
        n_characters += sum(len(cell) for cell in row if isinstance(cell, str))
        size = 64 * width * len(rows) + 8 * n_characters
        check_memory(size, f"Reading {source.name}", "Save it as CSV.")
    return [row + [None] * (width - len(row)) for row in rows]


def _read_marks(sheet: Any) -> tuple[list[str], list[str]]:
    """List the merged ranges, and the cells whose formulas have no value."""
    merged, uncomputed = [], []
    # openpyxl gives these only for a sheet that it holds whole, at many times the memory.
    with sheet._get_source() as xml:  # noqa: SLF001
        for _, element in ElementTree.iterparse(xml):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                merged.append(element.attrib["ref"])
            elif tag == "row":
                uncomputed += [cell.get("r", "?") for cell in element if _is_uncomputed(cell)]
                element.clear()
    return merged, uncomputed


def _is_uncomputed(cell: ElementTree.Element) -> bool:
    # A formula that gives text may give an empty one.
    return cell.find("{*}f") is not None and cell.get("t") != "str" and not cell.findtext("{*}v")


def _fill_merged(rows: list[list[Any]], left: int, top: int, right: int, bottom: int) -> None:
    """Give every cell of a merged range its value. Places count from 1."""
    if top > len(rows) or left > len(rows[0]):
        return
    # A title or a question that spans columns is written once, as the header's rules expect.
    is_data = any(None not in row for row in rows[: min(top - 1, 30)])
    right = min(right, len(rows[0])) if is_data else left
    for row in rows[top - 1 : bottom]:
        row[left - 1 : right] = [rows[top - 1][left - 1]] * (right - left + 1)


def _kind_of(cells: Sequence[Any]) -> str | None:
    """Name a column's type, if writing it as text and reading that would lose it."""
    if any(isinstance(cell, dt.datetime) and cell.time() != dt.time() for cell in cells):
        return "datetime"
    if not all(isinstance(cell, str | None) for cell in cells):
        return None
    # Survey tools store plain numbers as text too, and those are still numbers.
    readings = ((text, read_number(text)[0]) for text in set(cells) if text)
    return "text" if any(n is not None and str(n) != text for text, n in readings) else None
