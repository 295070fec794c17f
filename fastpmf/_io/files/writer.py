"""Write a file again, byte for byte, but for the cells that are filled or added."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from fastpmf._io.files.file import File
from fastpmf._io.files.layout import FileLayout
from fastpmf._io.files.records import Record, between, split_records
from fastpmf._io.files.source import Source
from fastpmf._io.files.text import FORMULA_STARTS, as_text, is_number_text
from fastpmf._io.tables.columns import as_column
from fastpmf._io.tables.fill import Patch
from fastpmf._schema.labels import Array, Label, Name, is_number
from fastpmf._schema.schema import Schema, Variable


def spell(
    label: Label, variable: Variable | None = None, number: Callable[[Any], str] = as_text
) -> str:
    """Write a label as its file did, and so that a spreadsheet will not run it."""
    if is_number(label):
        return number(label)
    place = -1 if variable is None else variable.position(label)
    text = variable.texts[place] if variable is not None and place >= 0 else str(label)
    return "'" + text if text.startswith(FORMULA_STARTS) and not is_number_text(text) else text


def write_tables(
    stream: BinaryIO, tables: Iterable[Mapping[Name, Any]], schema: Schema | None, ending: str
) -> None:
    """Write tables of labels as comma-separated UTF-8, under the first one's header."""
    names: list[Name] = []
    for columns in tables:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator=ending)
        if not names:
            writer.writerow(map(spell, names := list(columns)))
        texts = [_spell_all(columns[name], _find(schema, name), as_text) for name in names]
        writer.writerows(zip(*texts, strict=True))
        stream.write(text.getvalue().encode(errors="replace"))


class Changes(NamedTuple):
    """What to do to the next `n_rows` of a file: cells to fill, and columns to add at the right."""

    n_rows: int
    patches: Mapping[Name, Patch]
    added: Mapping[str, tuple[Array, Variable | None]]


def rewrite(stream: BinaryIO, file: File, schema: Schema, parts: Iterator[Changes]) -> None:
    """Copy a file that has a layout, with the changes for each part, asked for as needed."""
    layout, source, changes = file.format.layout, file.format.as_text(), next(parts)
    assert layout is not None
    padding, width, sep = [b""] * len(changes.added), len(layout.names), between(layout.sep)
    # Added columns come after the whole header, so rows that fall short of it are first filled up.
    n_titles, unreached = width + layout.surplus, [b""] * layout.surplus if padding else []
    fills, extras = _as_cells(file, schema, changes, layout)

    top, at = bytearray(), 0
    for number, record in enumerate(layout.header if padding else ()):
        titles = (record.cells + [b""] * width)[:n_titles]
        new = padding if number else _cells([*map(spell, changes.added)], sep)
        top += layout.top[at : record.start] + sep.join(titles + new) + record.ending
        at = record.end
    stream.write(source.encoding.mark + source.restore(bytes(top) + layout.top[at:]))

    row = 0
    for records in _batches(source, layout):
        lines = []
        for record in records:
            row_cells, whole = record.cells, len(record.cells) == width and record.cells != [b""]
            if whole and not (file.options.skip_empty_rows and record.is_empty()):
                if row == changes.n_rows:
                    changes, row = next(parts), 0
                    fills, extras = _as_cells(file, schema, changes, layout)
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
    file: File, schema: Schema, changes: Changes, layout: FileLayout
) -> tuple[list[tuple[int, dict[int, bytes]]], list[list[bytes]]]:
    """Return each filled column's place and its new cells by row, and the added columns' cells."""
    fills, write, sep = [], file.cleaner.speller.numbers.write, between(layout.sep)
    for name, (rows, labels) in changes.patches.items():
        place = file.names.index(name)
        variable = _find(
            schema, file.own_names.get(name, name) if layout.header else schema.columns[place]
        )
        if codes := file.cleaner.speller.codes.get(name):
            labels = np.array([codes.get(label, label) for label in labels], object)
        cells = _cells(_spell_all(labels, variable, partial(write, name)), sep)
        fills.append((place, dict(zip(rows.tolist(), cells, strict=True))))
    added = (_spell_all(*each, partial(write, None)) for each in changes.added.values())
    return fills, [_cells(texts, sep) for texts in added]


def _cells(texts: list[str], sep: bytes) -> list[bytes]:
    encoded = {text: text.encode(errors="replace") for text in set(texts)}
    for text, cell in encoded.items():
        if any(special in cell for special in (sep, b'"', b"\r", b"\n")):
            encoded[text] = b'"' + cell.replace(b'"', b'""') + b'"'
    return [encoded[text] for text in texts]


def _batches(source: Source, layout: FileLayout) -> Iterator[list[Record]]:
    pending, sep = b"", layout.sep
    for block in source.blocks(len(layout.top)):
        pending += block
        if records := list(split_records(pending, sep, final=False)):
            pending = pending[records[-1].end :]
            yield records
    yield list(split_records(pending, sep, final=True))


def _find(schema: Schema | None, name: Name) -> Variable | None:
    return schema[name] if schema is not None and name in schema else None


def _spell_all(values: Any, variable: Variable | None, number: Callable[[Any], str]) -> list[str]:
    column = as_column(values, "output")
    texts = ["", *(spell(label, variable, number) for label in column.labels.tolist())]
    return list(np.array(texts, object)[column.index])
