"""Split a file's rows with pyarrow, a chunk at a time, into distinct cells and indices."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastpmf._data.files.layout import MAX_RECORD_BYTES, Layout, check_text, open_quote, too_long
from fastpmf._data.files.records import OpenQuoteError, count_lines, is_blank, split_records
from fastpmf._data.files.source import Source
from fastpmf._data.labels import Array

_CHUNK_BYTES, _BYTES_PER_COLUMN = 2**19, 2**12


class RawColumn(NamedTuple):
    """Row `r` holds `cells[places[r]]`."""

    cells: list[bytes]
    places: Array


class Splitter:
    """Reads the rows under a file's header, and counts the empty ones that it skips."""

    def __init__(self, source: Source, layout: Layout, skip_empty_rows: bool) -> None:
        self._source, self._layout, self._skip_empty = source, layout, skip_empty_rows
        self._width = len(layout.names)
        self.n_skipped = 0

    def chunks(self) -> Iterator[list[RawColumn]]:
        """Yield each chunk's columns."""
        size = min(max(_CHUNK_BYTES, _BYTES_PER_COLUMN * self._width), MAX_RECORD_BYTES)
        pending, skip, wanted = bytearray(), len(self._layout.top), size
        line = 1 + count_lines(self._layout.top)
        blocks = self._source.blocks()
        while True:
            block = next(blocks, None)
            if block is not None:
                pending += block[skip:]
                skip = max(0, skip - len(block))
                if len(pending) < wanted:
                    continue
            check_text(self._source, bytes(pending), line)
            data, columns = self._next_chunk(bytes(pending), line, final=block is None)
            if columns is not None:
                yield self._without_empty_rows(columns)
            if block is None:
                return
            del pending[: len(data)]
            line, wanted = line + count_lines(data), max(size, len(pending) * 3 // 2)
            if len(pending) > MAX_RECORD_BYTES:
                raise too_long(self._source, line)

    def _next_chunk(
        self, pending: bytes, line: int, final: bool
    ) -> tuple[bytes, list[RawColumn] | None]:
        """Take whole records from the front of `pending`, and split them."""
        cut = len(pending) if final else max(pending.rfind(b"\n"), pending.rfind(b"\r", 0, -1)) + 1
        data = pending[:cut]
        columns = self._split(data)
        quoted = columns and b'"' in data
        if columns and not (quoted and any(count_lines(b"".join(c.cells)) for c in columns)):
            return data, columns
        # The cut may be inside a quoted cell, or there is a fault to find. Go record by record.
        kept, end = [], 0
        try:
            for record in split_records(pending, self._layout.sep, final=final):
                if len(record.cells) == self._width:
                    kept.append(pending[record.start : record.end])
                elif not record.is_empty():
                    raise self._source.error(
                        f"this row has {len(record.cells):,} cells, but the table has "
                        f"{self._width:,} columns. Add or remove separators "
                        f"({self._layout.sep.decode()!r}), or quote a cell that holds one.",
                        line + count_lines(pending[: record.start]),
                    )
                end = record.end
        except OpenQuoteError as error:
            raise open_quote(self._source, line + count_lines(pending[: error.offset])) from None
        columns = self._split(b"".join(kept))
        if columns is None:
            raise self._source.error("these rows cannot be split. Check their quotes.", line)
        return pending[:end], columns

    def _split(self, data: bytes) -> list[RawColumn] | None:
        """Split whole records, or return None if they are ragged or end inside quotes."""
        import pyarrow as pa
        from pyarrow import csv

        names = list(map(str, range(self._width)))
        # A row that no text file holds comes out whole only if every quote before it was closed.
        # The first line break keeps pyarrow from taking a cell's first bytes for a byte order mark.
        marked = b"\n".join([b"", data, self._layout.sep.join([b"\0"] * self._width), b""])
        kinds = dict.fromkeys(names, pa.dictionary(pa.int32(), pa.binary()))
        try:
            table = csv.read_csv(
                pa.py_buffer(marked),
                csv.ReadOptions(use_threads=False, block_size=len(marked) + 1, column_names=names),
                csv.ParseOptions(delimiter=self._layout.sep.decode(), newlines_in_values=True),
                csv.ConvertOptions(column_types=kinds),
                pa.system_memory_pool(),
            )
        except pa.ArrowInvalid:
            return None
        columns = [
            _raw(column.combine_chunks() if column.num_chunks > 1 else column.chunk(0))
            for column in table.columns
        ]
        if any(column.cells[-1:] != [b"\0"] for column in columns):
            return None
        return [RawColumn(column.cells[:-1], column.places[:-1]) for column in columns]

    def _without_empty_rows(self, columns: list[RawColumn]) -> list[RawColumn]:
        empty = np.full(len(columns[0].places), self._skip_empty)
        for column in sorted(columns, key=lambda column: len(column.cells)):
            if not empty.any():
                return columns
            empty &= np.array([*map(is_blank, column.cells)])[column.places]
        self.n_skipped += int(empty.sum())
        return [RawColumn(column.cells, column.places[~empty]) for column in columns]


def _raw(array: Any) -> RawColumn:
    # Going through the buffer, since `to_numpy` would import pandas wherever it is installed.
    index = np.frombuffer(array.indices.buffers()[1], np.int32, len(array), 4 * array.offset)
    return RawColumn(array.dictionary.to_pylist(), index)
