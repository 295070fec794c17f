"""Workbooks: .xlsx, .xls and .ods."""

import csv
import datetime as dt
import io
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from fastpmf._base.checks import check_memory
from fastpmf._base.errors import hint, import_extra, listing, see, suggestion
from fastpmf._io.files.codebook import Codebook
from fastpmf._io.files.format import Batch, Format, with_whole_numbers
from fastpmf._io.files.layout import find_layout
from fastpmf._io.files.records import split_records
from fastpmf._io.files.source import FREE_BYTES, MAX_EXPANSION, Source
from fastpmf._io.files.text import as_text, clean, read_number
from fastpmf._io.tables.columns import Column, from_objects
from fastpmf._io.tables.tables import Table
from fastpmf._schema.guesses import MAX_UNBINNED
from fastpmf._schema.labels import Name

Rows: TypeAlias = list[list[Any]]

# So many rows show where the header lies.
_HEAD_ROWS = 400
_YEAR = re.compile("[0-9]{4}")
# A formula that gives text may give an empty one.
_UNCOMPUTED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


class Workbook(Format):
    """One sheet, whose header is found as that of a text file is."""

    kind, ignores, decimal = "a workbook", ("sep", "encoding", "decimal"), "."

    def _open(self, known: Mapping[str, Name]) -> None:
        options, source = self.options, self.source
        self._rows, others, notes = source.converted(_read, options.sheet)
        head = self._as_text(self._rows[: (options.skip_rows or 0) + _HEAD_ROWS])
        self.layout = layout = find_layout(head, replace(options, sep=","), known)
        self._first = len(list(split_records(layout.top, b",", final=True)))
        self.names, self.notes = layout.names, list(notes)
        header = [_filled(record.texts()) for record in layout.header[:1]]
        if twins := [name for name, rows in others.items() if header and header[0] in rows]:
            raise source.error(
                f"the first sheet has the same header as {listing(twins)}. Join their rows in one "
                f"sheet, or to choose one, " + see("sheet") + "."
            )

    def batches(self, whole: bool) -> Iterator[Batch]:
        """Yield all the rows at once."""
        rows = body = self._rows[self._first :]
        if self.options.skip_empty_rows:
            rows = [row for row in body if any(type(x) is not str or clean(x) for x in row)]
        self.n_skipped = len(body) - len(rows)
        columns = dict(zip(self.names, map(_column, zip(*rows, strict=True)), strict=False))
        for name, column in columns.items():
            self.books[name] = Codebook(parsed=_may_hold(column.labels.tolist()))
        named = bool(self.layout and self.layout.header)
        yield Batch(self.source.name, Table(self.names, len(rows), columns.__getitem__, named))

    def as_text(self) -> Source:
        """Write the sheet as CSV, for output."""
        return self._as_text(self._rows)

    def _as_text(self, rows: Rows) -> Source:
        text = io.StringIO()
        csv.writer(text).writerows(map(as_text, row) for row in rows)
        return Source(io.StringIO(text.getvalue()), name=self.source.name)


def _read(source: Source, wanted: str | None) -> tuple[Rows, dict[str, Rows], list[str]]:
    """Return a sheet's rows, the first rows of those that were passed over, and some notes."""
    with source.reading("a workbook"), source.open() as stream:
        archive = _checked_archive(source, stream) if stream.read(2) == b"PK" else None
        calamine = import_extra("python_calamine", "excel")
        stream.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(stream)
        if wanted is not None and wanted not in book.sheet_names:
            raise source.error(
                f"it has no sheet {wanted!r}. {suggestion(wanted, book.sheet_names)}"
            )
        visible = calamine.SheetVisibleEnum.Visible
        names = (
            [wanted] if wanted else [s.name for s in book.sheets_metadata if s.visible == visible]
        )
        merges = archive is None or "content.xml" not in archive.namelist()  # Not those of .ods.
        sheets = (book.get_sheet_by_name(name, load_merged_cells=merges) for name in names)
        # A few lines in one column are a cover, if there is anything else.
        filled = sorted((x for x in sheets if x.end), key=lambda x: x.width == 1 and x.height < 10)
        if not filled:
            return [], {}, []
        sheet = filled.pop(0)
        n_cells = (sheet.end[0] + 1) * (sheet.end[1] + 1)
        check_memory(64 * n_cells, f"Reading {source.name}", "Save it as CSV.")
        rows = _rows_of(sheet)
        for span in sheet.merged_cell_ranges if merges else ():
            _fill_merged(rows, *span[0], *span[1])
        others = {other.name: [*map(_filled, other.to_python(nrows=30))] for other in filled}
        notes = [f"read only the sheet {sheet.name!r}" + hint("sheet")] * bool(others)
        if archive and (cells := _uncomputed(archive, book.sheet_names.index(sheet.name))):
            notes.append(
                f"the formulas in {listing(cells)} have no saved value, so they are gaps (open "
                "the workbook in a spreadsheet program, and save it)"
            )
    return rows, others, notes


def _rows_of(sheet: Any) -> Rows:
    """List the rows from A1 on. Equal texts share one string, since most cells repeat."""
    margin, shared = [""] * sheet.start[1], dict[str, str]().setdefault
    rows = sheet.iter_rows(preserve_errors=True)
    return [margin + [shared(x, x) if type(x) is str else x for x in row] for row in rows]


def _checked_archive(source: Source, stream: Any) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(stream)
    members = archive.infolist()
    if not any(member.filename.startswith(("xl/", "content.xml")) for member in members):
        raise source.error("this is a zip archive, not a table. Unpack it first.")
    packed = sum(member.compress_size for member in members)
    if sum(member.file_size for member in members) > max(FREE_BYTES, MAX_EXPANSION * packed):
        raise source.error(f"it unpacks to over {MAX_EXPANSION} times its size. Save it as CSV.")
    return archive


def _uncomputed(archive: zipfile.ZipFile, place: int) -> list[str]:
    """List the cells whose formulas have no value, which calamine takes for empty ones."""
    # Only scripts leave formulas so, and they number the sheets in order.
    member = f"xl/worksheets/sheet{place + 1}.xml"
    if member not in archive.namelist():
        return []
    cells, rest = [], b""
    with archive.open(member) as stream:
        while block := stream.read(2**20):
            xml, _, rest = (rest + block).rpartition(b"row>")
            cells += _UNCOMPUTED.findall(xml) if b"<f" in xml else []
    return [cell.decode() for cell in cells]


def _filled(row: Any) -> list[str]:
    return [text for cell in row if (text := clean(as_text(cell)))]


def _fill_merged(rows: Rows, top: int, left: int, bottom: int, right: int) -> None:
    """Give every cell of a merged range its value."""
    if top >= len(rows) or left >= len(rows[0]):
        return
    # A title or a question that spans columns is written once, as the header's rules expect.
    is_data = any("" not in row for row in rows[: min(top, 30)])
    end = min(right + 1, len(rows[0])) if is_data else left + 1
    for row in rows[top : bottom + 1]:
        row[left:end] = [rows[top][left]] * (end - left)


def _column(cells: Sequence[Any]) -> Column:
    kinds = set(map(type, cells))
    if {dt.date, dt.datetime} <= kinds:  # Midnight comes as a bare date.
        cells = [dt.datetime.combine(x, dt.time()) if type(x) is dt.date else x for x in cells]
    if any(kind.__name__ == "CellError" for kind in kinds):
        cells = [getattr(cell, "value", cell) for cell in cells]
    return with_whole_numbers(from_objects(cells, "a sheet's column"))


def _may_hold(values: list[Any]) -> tuple[str, ...]:
    """Say what a column's text may stand for. Text cells alone are text, unless they are plain."""
    if not all(isinstance(value, str) for value in values):
        return "numbers", "dates"
    # Survey tools store numbers and dates as text too, but 1.10 and 10.11.12 may be codes.
    numbers = {text: number for text in values if (number := read_number(text)[0]) is not None}
    # Many numbers that all differ are a measurement, however they are padded.
    is_measured = len(set(numbers.values())) == len(numbers) > MAX_UNBINNED
    if not is_measured and any(str(number) != text for text, number in numbers.items()):
        return ()
    return ("numbers", "dates") if any(map(_YEAR.search, values)) else ("numbers",)
