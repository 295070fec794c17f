"""A file of counts as a table, in which only an empty cell is a gap."""

from collections.abc import Callable, Iterator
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
    """The table, how to find the line of its first row, and its nameless columns."""

    table: Table
    first_line: Callable[[], int | None]
    unnamed: frozenset[Name]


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
        unnamed = layout.unnamed if layout and table.named else frozenset()
        yield CountFile(table, lambda: _first_line(file, table.n_rows), unnamed)
        file.report()


def _first_line(file: File, n_rows: int) -> int | None:
    """Find the line of the first row, if each of the others is on the next."""
    if (layout := file.format.layout) is None:
        return None
    rows = b"".join(file.format.as_text().blocks(len(layout.top))).rstrip(b" \t\r\n,;|")
    return 1 + count_lines(layout.top) if count_lines(rows) == n_rows - 1 else None
