"""Write a file again, byte for byte, but for the cells that are filled or added."""

import csv
import io
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from fastpmf._io.files.records import Record, between, split_records
from fastpmf._io.files.sheet import Sheet
from fastpmf._io.files.text import FORMULA_STARTS, is_number_text
from fastpmf._io.tables.columns import as_column
from fastpmf._io.tables.fill import Patch
from fastpmf._schema.labels import Array, Label, Name, is_number
from fastpmf._schema.schema import Schema, Variable


def spell(label: Label, variable: Variable | None = None, decimal: str = ".") -> str:
    """Write a label as its file did, and so that a spreadsheet will not run it."""
    if label is None:
        return ""
    if is_number(label):
        text = str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)
        return text.replace(".", decimal)
    place = -1 if variable is None else variable.position(label)
    text = variable.texts[place] if variable is not None and place >= 0 else str(label)
    return "'" + text if text.startswith(FORMULA_STARTS) and not is_number_text(text) else text


def write_table(
    stream: BinaryIO, columns: Mapping[Name, Any], schema: Schema | None = None
) -> None:
    """Write new columns as comma-separated UTF-8."""
    text = io.StringIO()
    texts = [spell_all(values, _find(schema, name), ".") for name, values in columns.items()]
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([map(spell, columns), *zip(*texts, strict=True)])
    stream.write(text.getvalue().encode(errors="replace"))


class Changes(NamedTuple):
    """What to do to the next `n_rows` of a file: cells to fill, and columns to add at the right."""

    n_rows: int
    patches: Mapping[Name, Patch]
    added: Mapping[str, tuple[Array, Variable | None]]


def rewrite(stream: BinaryIO, sheet: Sheet, schema: Schema, parts: Iterator[Changes]) -> None:
    """Copy a sheet, with the changes for each part of its rows, which are asked for as needed."""
    layout, source, changes = sheet.layout, sheet.source, next(parts)
    padding, width, sep = [b""] * len(changes.added), len(layout.names), between(layout.sep)
    # Added columns come after the whole header, so rows that fall short of it are first filled up.
    n_titles, unreached = width + layout.surplus, [b""] * layout.surplus if padding else []
    fills, extras = _as_cells(sheet, schema, changes)

    top, at = bytearray(), 0
    for number, record in enumerate(layout.header if padding else ()):
        titles = (record.cells + [b""] * width)[:n_titles]
        new = padding if number else _cells(sheet, [spell(name) for name in changes.added])
        top += layout.top[at : record.start] + sep.join(titles + new) + record.ending
        at = record.end
    stream.write(source.encoding.mark + source.restore(bytes(top) + layout.top[at:]))

    row = 0
    for records in _batches(sheet):
        lines = []
        for record in records:
            row_cells, whole = record.cells, len(record.cells) == width and record.cells != [b""]
            if whole and not (sheet.options.skip_empty_rows and record.is_empty()):
                if row == changes.n_rows:
                    changes, row = next(parts), 0
                    fills, extras = _as_cells(sheet, schema, changes)
                for place, texts_by_row in fills:
                    if row in texts_by_row:
                        row_cells[place] = _in_place_of(record, place, texts_by_row[row])
                row_cells += unreached + [column[row] for column in extras]
                row += 1
            elif whole:
                row_cells += unreached + padding
            lines.append(sep.join(row_cells) + record.ending)
        stream.write(source.restore(b"".join(lines)))
    # The reader may still find a fault, or have something to report.
    next(parts, None)


def _in_place_of(record: Record, place: int, new: bytes) -> bytes:
    """Return a filled cell, with the spaces that aligned the old one."""
    if not record.aligned:
        return new
    old = record.cells[place]
    bare = old.strip(b" ")
    return old.replace(bare, new.rjust(len(bare)), 1)


def _as_cells(
    sheet: Sheet, schema: Schema, changes: Changes
) -> tuple[list[tuple[int, dict[int, bytes]]], list[list[bytes]]]:
    """Return each filled column's place and its new cells by row, and the added columns' cells."""
    names = sheet.names if sheet.layout.header else schema.columns
    named, fills = dict(zip(sheet.names, names, strict=False)), []
    for name, patch in changes.patches.items():
        decimal = sheet.labeller.decimal(named[name])
        cells = _cells(sheet, spell_all(patch.labels, _find(schema, named[name]), decimal))
        fills.append((sheet.names.index(name), dict(zip(patch.rows.tolist(), cells, strict=True))))
    decimal = sheet.labeller.decimal(None)
    added = changes.added.values()
    return fills, [
        _cells(sheet, spell_all(values, variable, decimal)) for values, variable in added
    ]


def _cells(sheet: Sheet, texts: list[str]) -> list[bytes]:
    encoded = {
        text: quote(text.encode(errors="replace"), between(sheet.layout.sep)) for text in set(texts)
    }
    return [encoded[text] for text in texts]


def _batches(sheet: Sheet) -> Iterator[list[Record]]:
    pending, sep = b"", sheet.layout.sep
    for block in sheet.source.blocks(len(sheet.layout.top)):
        pending += block
        if records := list(split_records(pending, sep, final=False)):
            pending = pending[records[-1].end :]
            yield records
    yield list(split_records(pending, sep, final=True))


def _find(schema: Schema | None, name: Name) -> Variable | None:
    return schema[name] if schema is not None and name in schema else None


def spell_all(values: Any, variable: Variable | None, decimal: str) -> list[str]:
    """Write a column of labels."""
    column = as_column(values, "output")
    texts = ["", *(spell(label, variable, decimal) for label in column.labels.tolist())]
    return list(np.array(texts, object)[column.index])


def quote(cell: bytes, sep: bytes) -> bytes:
    """Quote a cell if it needs that."""
    if any(special in cell for special in (sep, b'"', b"\r", b"\n")):
        return b'"' + cell.replace(b'"', b'""') + b'"'
    return cell
