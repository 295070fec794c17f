"""Split records in Python, keeping every byte: for a file's head, its faults and its output."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_PLAIN_LINE = re.compile(rb'([^"\r\n]*+)(\r\n|\n|\r|\Z)')
_LINE_END = re.compile(rb"\r\n|\n|\r|\Z")
_BLANK = re.compile(rb"(?:[\s\x1a]|\xc2\xa0)*+")


class Record(NamedTuple):
    """Cells as written, quotes included; the line ending; and where the record lies."""

    cells: list[bytes]
    ending: bytes
    start: int
    end: int

    def values(self) -> list[bytes]:
        """Return the cells without their quoting."""
        return [_unquote(cell) if cell[:1] == b'"' else cell for cell in self.cells]

    def is_empty(self) -> bool:
        """Return whether every cell is blank."""
        return all(is_blank(_unquote(cell) if cell[:1] == b'"' else cell) for cell in self.cells)


class OpenQuoteError(Exception):
    """A quote at `offset` that is not closed. If it `runs_out`, more data might close it."""

    def __init__(self, offset: int, runs_out: bool) -> None:
        self.offset, self.runs_out = offset, runs_out


def is_blank(cell: bytes) -> bool:
    """Return whether a cell is only spaces, or the end-of-file mark of old Windows programs."""
    return _BLANK.fullmatch(cell) is not None


def count_lines(data: bytes | memoryview) -> int:
    """Count line endings of any kind."""
    codes = np.frombuffer(data, np.uint8)
    feeds, returns = codes == ord("\n"), codes == ord("\r")
    n_pairs = np.count_nonzero(returns[:-1] & feeds[1:])
    return int(np.count_nonzero(feeds) + np.count_nonzero(returns) - n_pairs)


def split_records(data: bytes, sep: bytes, *, final: bool, at: int = 0) -> Iterator[Record]:
    """Yield records. Unless the data is `final`, stop before one that may be incomplete."""
    while at < len(data):
        if plain := _PLAIN_LINE.match(data, at):
            record = Record(plain[1].split(sep), plain[2], at, plain.end())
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
            return Record(cells, ending[0], start, ending.end())
        at = cell.end() + 1


@functools.cache
def _cell_pattern(sep: bytes) -> re.Pattern[bytes]:
    return re.compile(rb'(?:("(?:[^"]++|"")*+")|(?!"))([^' + re.escape(sep) + rb"\r\n]*+)")


def _unquote(cell: bytes) -> bytes:
    inside = re.match(rb'"((?:[^"]++|"")*+)"', cell)
    return inside[1].replace(b'""', b'"') + cell[inside.end() :] if inside else cell
