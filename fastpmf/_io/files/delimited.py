"""Delimited text, which pyarrow splits a chunk at a time into distinct cells and indices."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, count, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from fastpmf._base.checks import check_memory
from fastpmf._base.threads import Pool
from fastpmf._io.files.codebook import Codebook
from fastpmf._io.files.format import Batch, Format
from fastpmf._io.files.layout import MAX_RECORD_BYTES, FileLayout, find_layout, open_quote, too_long
from fastpmf._io.files.records import (
    SPACES,
    OpenQuoteError,
    between,
    count_lines,
    is_blank,
    split_records,
)
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.tables import Table
from fastpmf._schema.labels import Array, Name, object_array

_CHUNK_BYTES, _BYTES_PER_COLUMN = 2**20, 2**12
_CHUNKS_AT_ONCE = _CHUNKS_PER_PART = 8
# No text holds this. It is not NUL, at which some versions of pyarrow stop seeing separators.
_END = b"\xf8\x01\xf8"
# pyarrow takes one byte as a separator, so this stands in for the longer ones.
_STAND_IN = b"\x1f"


class RawColumn(NamedTuple):
    """Row `r` of a chunk holds `cells[places[r]]`."""

    cells: list[bytes]
    places: Array


class Delimited(Format):
    """Rows of text under a header."""

    kind, ignores = "a text file", ("sheet",)
    layout: FileLayout

    def _open(self, known: Mapping[str, Name]) -> None:
        self.layout = layout = find_layout(self.source, self.options, known)
        self.names, self._width = layout.names, len(layout.names)
        self.books = defaultdict(partial(Codebook, parsed=("numbers", "dates")))
        # R puts all text in quotes, and so an NA that is an answer too.
        self.writes_na = layout.top[:1] == b'"' and b'"NA"' not in self.source.start
        self._size = min(max(_CHUNK_BYTES, _BYTES_PER_COLUMN * self._width), MAX_RECORD_BYTES)
        self._sep = layout.sep if len(layout.sep) == 1 else _STAND_IN

    def batches(self, whole: bool) -> Iterator[Batch]:
        """Yield the rows, with each cell as it is written."""
        chunks = self._chunks()
        for first in chunks:
            rest = chunks if whole else islice(chunks, _CHUNKS_PER_PART - 1)
            yield Batch(self.source.name, self._joined(chain([first], rest)))

    def _joined(self, chunks: Iterable[list[RawColumn]]) -> Table:
        """Join chunks. Each distinct cell gets a number from 1, which the rows keep narrow."""
        numbers = {name: defaultdict[bytes, int](count(1).__next__) for name in self.names}
        pieces: dict[Name, list[Array]] = {name: [] for name in self.names}
        n_rows = 0
        for chunk in chunks:
            for name, (cells, places) in zip(self.names, chunk, strict=True):
                own = list(map(numbers[name].__getitem__, cells))
                pieces[name].append(
                    np.array(own, np.min_scalar_type(len(numbers[name]))).take(places)
                )
            n_rows += len(chunk[0].places)
            remedy = "Pass the path to fit, which streams it."
            check_memory(4 * n_rows * self._width, f"Reading {self.source.name}", remedy)
        texts = {name: object_array(map(bytes.decode, numbers.pop(name))) for name in self.names}

        def column(name: Name) -> Column:
            # A kept copy would cost memory, since small pieces are not handed back when freed.
            return Column(texts[name], np.concatenate(pieces[name]))

        names = self.names[self.layout.surplus < 0 :]  # R's row names are no column.
        return Table(names, n_rows, column, bool(self.layout.header))

    def _chunks(self) -> Iterator[list[RawColumn]]:
        self._offset = len(self.layout.top)  # Of the first byte that is not yet split.
        waiting: list[bytes] = []
        size, enough = 0, min(self._size * _CHUNKS_AT_ONCE, MAX_RECORD_BYTES)
        with Pool(self.options.n_threads) as pool:
            for block in self.source.blocks(self._offset):
                waiting.append(block)
                size += len(block)
                if size >= enough + len(waiting[0]):
                    rest = yield from self._take(b"".join(waiting), pool, final=False)
                    self._offset += size - len(rest)
                    waiting, size = [rest], len(rest)
                    if size > MAX_RECORD_BYTES:
                        raise too_long(self.source, self._offset)
            yield from self._take(b"".join(waiting), pool, final=True)

    def _take(
        self, data: bytes, pool: Pool, final: bool
    ) -> Generator[list[RawColumn], None, bytes]:
        """Yield the whole records at the front of `data`, and return the rest."""
        # Guess that these line ends are outside quotes; `_split` notices if one is not.
        ends = [_last_line_end(data, end) for end in range(self._size, len(data), self._size)]
        ends = sorted({0, *ends, len(data) if final else _last_line_end(data, len(data))})
        view, at = memoryview(data), 0
        results = pool.map(self._split_lines, [view[begin:end] for begin, end in pairwise(ends)])
        for end, columns in zip(ends[1:], results, strict=True):
            if columns is None or end - at > MAX_RECORD_BYTES + self._size:
                break
            has_quotes = data.find(b'"', at, end) >= 0
            if has_quotes and any(count_lines(b"".join(column.cells)) for column in columns):
                break
            yield self._without_empty_rows(columns)
            at = end
        if at < ends[-1]:
            at, columns = self._split_with_care(data, at, final)
            yield self._without_empty_rows(columns)
        return data[at:]

    def _split_with_care(self, data: bytes, at: int, final: bool) -> tuple[int, list[RawColumn]]:
        """Go record by record, past quoted line breaks and to any fault. Also say how far."""
        source, kept, end = self.source, [], at
        try:
            for record in split_records(data, self.layout.sep, final=final, at=at):
                if record.end - record.start > MAX_RECORD_BYTES:
                    raise too_long(source, self._offset + record.start)
                if len(record.cells) == self._width:
                    kept.append(self._sep.join(record.bare_cells()) + b"\n")
                elif not record.is_empty():
                    raise source.error(
                        f"this row has {len(record.cells):,} cells, but the table has "
                        f"{self._width:,} columns. Add or remove separators "
                        f"({between(self.layout.sep).decode()!r}), or quote a cell that "
                        "holds one.",
                        source.line_at(self._offset + record.start),
                    )
                end = record.end
        except OpenQuoteError as error:
            raise open_quote(source, self._offset + error.offset) from None
        if (columns := self._split(b"".join(kept))) is None:
            line = source.line_at(self._offset + at)
            raise source.error("these rows cannot be split. Check their quotes.", line)
        return end, columns

    def _split_lines(self, data: memoryview) -> list[RawColumn] | None:
        """Do as `_split` does, for any separator."""
        sep = self.layout.sep
        if sep == self._sep:
            return self._split(data)
        if b'"' in (text := bytes(data)):
            return None
        if sep == SPACES:
            lines = (filter(None, line.split(b" ")) for line in text.splitlines())
            return self._split(b"\n".join(map(_STAND_IN.join, lines)))
        return self._split(text.replace(sep, _STAND_IN))

    def _split(self, data: bytes | memoryview) -> list[RawColumn] | None:
        """Split whole records, or return None if they are ragged or end inside quotes."""
        import pyarrow as pa
        from pyarrow import csv

        names = list(map(str, range(self._width)))
        # A row that no text file holds comes out whole only if every quote before it was closed.
        # The first line break keeps pyarrow from taking a cell's first bytes for a byte order mark.
        marked = b"\n".join([b"", data, self._sep.join([_END] * self._width), b""])
        kinds = dict.fromkeys(names, pa.dictionary(pa.int32(), pa.binary()))
        try:
            table = csv.read_csv(
                pa.py_buffer(marked),
                csv.ReadOptions(use_threads=False, block_size=len(marked) + 1, column_names=names),
                csv.ParseOptions(delimiter=self._sep.decode(), newlines_in_values=True),
                csv.ConvertOptions(column_types=kinds),
                pa.system_memory_pool(),
            )
        except pa.ArrowInvalid:
            return None
        columns = [
            _raw(column.combine_chunks() if column.num_chunks > 1 else column.chunk(0))
            for column in table.columns
        ]
        if any(cells[-1:] != [_END] for cells, _ in columns):
            return None
        return [RawColumn(cells[:-1], places[:-1]) for cells, places in columns]

    def _without_empty_rows(self, columns: list[RawColumn]) -> list[RawColumn]:
        empty = np.arange(len(columns[0].places) if self.options.skip_empty_rows else 0)
        for column in sorted(columns, key=lambda column: len(column.cells)):
            empty = empty[np.array([*map(is_blank, column.cells)], bool).take(column.places[empty])]
            if not len(empty):
                return columns
        self.n_skipped += len(empty)
        return [RawColumn(column.cells, np.delete(column.places, empty)) for column in columns]


def _last_line_end(data: bytes, end: int) -> int:
    """Find the last line's end before `end`; a final CR may yet be followed by its LF."""
    newline = data.rfind(b"\n", 0, end)
    return max(newline, data.rfind(b"\r", newline + 1, max(end - 1, 0))) + 1


def _raw(array: Any) -> tuple[list[bytes], Array]:
    # Going through the buffer, since `to_numpy` would import pandas wherever it is installed.
    index = np.frombuffer(array.indices.buffers()[1], np.int32, len(array), 4 * array.offset)
    return array.dictionary.to_pylist(), index
