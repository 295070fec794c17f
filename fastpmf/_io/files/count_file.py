"""A file of counts as a table, in which only an empty cell is a gap."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from fastpmf._io.files.file import File
from fastpmf._io.files.format import with_whole_numbers
from fastpmf._io.files.options import FileOptions
from fastpmf._io.files.reader import naming
from fastpmf._io.files.records import count_lines
from fastpmf._io.files.source import Source
from fastpmf._io.files.text import MARKERS
from fastpmf._io.tables.tables import Table
from fastpmf._schema.labels import Name


class CountFile(NamedTuple):
    """The table, the line of its first row if the rest follow on, and its nameless columns."""

    table: Table
    first_line: int | None = None
    unnamed: frozenset[Name] = frozenset()


@contextmanager
def open_counts(source: Source, options: FileOptions) -> Iterator[CountFile]:
    """Do as `open_table` does, but keep as labels all that a file of rows would take for gaps."""
    with naming(source.name):
        file = File(source, replace(options, not_missing=MARKERS - {""}, tick_boxes=False))
        books, layout = file.format.books, file.format.layout
        books |= {name: replace(book, missing=()) for name, book in books.items()}
        read = file.table(plain=file.names)
        # Gaps force floats on whole numbers.
        table = replace(read, values=lambda name: with_whole_numbers(read.column(name)))
        first = 1 + count_lines(layout.top) if layout else 0
        follow_on = first and file.format.last_line == first + table.n_rows - 1
        unnamed = layout.unnamed if layout and table.named else frozenset()
        yield CountFile(table, first if follow_on else None, unnamed)
        file.report()
