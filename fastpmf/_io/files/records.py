"""Split records in Python, keeping every byte: for a file's head, its faults and its output."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from fastpmf._io.files.text import clean

# The separator that stands for any run of spaces. A cell keeps the spaces that align it.
SPACES = b"spaces"

_QUOTED = re.compile(rb'"((?:[^"]++|"")*+)"')
_SPACED_CELL = re.compile(rb"(?:^|(?<=[^ ]) )( *+[^ ]++(?: ++$)?)")
_PLAIN_LINE = re.compile(rb'([^"\r\n]*+)(\r\n|\n|\r|\Z)')
_LINE_END = re.compile(rb"\r\n|\n|\r|\Z")
_BLANK = re.compile(rb"(?:[\s\x1a]|\xc2\xa0)*+")


class Record(NamedTuple):
    """Cells as written, quotes included; the line ending; and where the record lies."""

    cells: list[bytes]
    ending: bytes
    start: int
    end: int
    aligned: bool = False

    def texts(self) -> list[str]:
        """Return the cells without their quoting, and trimmed."""
        return [clean(_unquote(cell).decode()) for cell in self.bare_cells()]

    def bare_cells(self) -> list[bytes]:
        """Return the cells without the spaces that align them."""
        return [cell.strip(b" ") for cell in self.cells] if self.aligned else self.cells

    def is_empty(self) -> bool:
        """Return whether every cell is blank."""
        return all(map(is_blank, map(_unquote, self.cells)))


class OpenQuoteError(Exception):
    """A quote at `offset` that is not closed. If it `runs_out`, more data might close it."""

    def __init__(self, offset: int, runs_out: bool) -> None:
        self.offset, self.runs_out = offset, runs_out


def between(sep: bytes) -> bytes:
    """Return what joins a record's cells again."""
    return b" " if sep == SPACES else sep


def is_blank(cell: bytes) -> bool:
    """Return whether a cell is only spaces, or the end-of-file mark of old Windows programs."""
    return _BLANK.fullmatch(cell) is not None


def count_lines(data: bytes) -> int:
    """Count line endings of any kind."""
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


def split_records(data: bytes, sep: bytes, *, final: bool, at: int = 0) -> Iterator[Record]:
    """Yield records. Unless the data is `final`, stop before one that may be incomplete."""
    while at < len(data):
        if plain := _PLAIN_LINE.match(data, at):
            line, aligned = plain[1], sep == SPACES
            cells = (_SPACED_CELL.findall(line) or [line]) if aligned else line.split(sep)
            record = Record(cells, plain[2], at, plain.end(), aligned)
        else:
            try:
                record = _quoted_record(data, sep, at)
            except OpenQuoteError as error:
                if final or not error.runs_out:
                    raise
                return
        if record.end == len(data) and not final:
            return
        yield record
        at = record.end


def _quoted_record(data: bytes, sep: bytes, start: int) -> Record:
    cells, at, pattern = [], start, _cell_pattern(sep)
    while True:
        cell = pattern.match(data, at)
        if cell is None:
            raise OpenQuoteError(at, runs_out=True)
        # A quote that closes lines later, in mid-cell, was really another cell's opening one.
        if cell[1] and cell[2].strip() and count_lines(cell[1]):
            raise OpenQuoteError(at, runs_out=False)
        cells.append(cell[0])
        if ending := _LINE_END.match(data, cell.end()):
            return Record(cells, ending[0], start, ending.end(), sep == SPACES)
        at = cell.end() + len(between(sep))


@functools.cache
def _cell_pattern(sep: bytes) -> re.Pattern[bytes]:
    quoted = rb'(?:("(?:[^"]++|"")*+")|(?!"))'
    if sep == SPACES:
        return re.compile(rb" *+" + quoted + rb"([^ \r\n]*+(?: ++(?![^\r\n]))?)")
    if len(sep) > 1:
        return re.compile(quoted + rb"((?:(?!" + re.escape(sep) + rb")[^\r\n])*+)")
    return re.compile(quoted + rb"([^" + re.escape(sep) + rb"\r\n]*+)")


def _unquote(cell: bytes) -> bytes:
    inside = _QUOTED.match(cell)
    return inside[1].replace(b'""', b'"') + cell[inside.end() :] if inside else cell
