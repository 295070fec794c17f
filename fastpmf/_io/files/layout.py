"""Find a file's separator, and where its header lies."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, permutations

from fastpmf._base.errors import counted, hint, listing, see
from fastpmf._io.files import headers
from fastpmf._io.files.options import FileOptions
from fastpmf._io.files.records import SPACES, OpenQuoteError, Record, count_lines, split_records
from fastpmf._io.files.source import Source
from fastpmf._io.files.text import MARKERS, is_numeral
from fastpmf._schema.labels import Name

MAX_COLUMNS = 100_000
MAX_RECORD_BYTES = 2**24

# A tie goes to the first, as the one least likely to occur inside a cell.
_SEPARATORS = b"::", b"\t", b";", b"|", b","
_QUOTED = re.compile(rb'"(?:[^"]++|"")*+"')
_HEAD_BYTES, _HEAD_LINES, _HEAD_RECORDS, _HEAD_CELLS = 2**18, 30, 300, 100_000


@dataclass(frozen=True)
class FileLayout:
    """How a file is laid out. `top` is every byte before the first row of data.

    The header has `surplus` more cells than the rows: -1 where these begin with their own names.
    """

    sep: bytes
    names: tuple[Name, ...]
    unnamed: frozenset[Name]
    header: tuple[Record, ...]
    top: bytes
    notes: tuple[str, ...]
    surplus: int = 0
    header_in_doubt: bool = False


def find_layout(
    source: Source, options: FileOptions, known: Mapping[str, Name] | None = None
) -> FileLayout:
    """Read a file's head. A model's `known` names, by their text, settle what a few rows cannot."""
    known = known or {}
    head, final = _read_head(source)
    stated = re.match(rb'"?sep=([^\r\n"\x80-\xff])"?[,;\t]*(?:\r\n|\n|\r)', head, re.IGNORECASE)
    at = stated.end() if stated else 0
    line_ends = re.finditer(rb"\r\n|\n|\r|\Z", head)
    for skipped in islice(line_ends, min(options.skip_rows or 0, len(head) + 1)):
        at = max(at, skipped.end())

    given = options.sep.encode() if options.sep else stated[1] if stated else None
    samples = {sep: _sample(head, sep, final, at) for sep in ([given] if given else _SEPARATORS)}
    if not given:
        _check_one_separator(source, samples)
    sep = given or _choose_separator(samples)
    records = samples[sep]
    if records and not given and len(records[0].cells) == _usual_width(records) == 1:
        spaced = _sample(head, SPACES, final, at)
        if records[0].texts()[0] not in known and _is_spaced_table(spaced):
            sep, records = SPACES, spaced
    if not records:
        raise _nothing_found(source, head, sep, final, at)
    width = _usual_width(records)
    if max(width, len(records[0].cells)) > MAX_COLUMNS:
        raise source.error(f"it has over {MAX_COLUMNS:,} columns, the limit. Use long format.")
    rows = [record.texts() for record in records]
    first = _count_titles(records, rows, width, options, known) if options.skip_rows is None else 0
    notes = [f"skipped {counted(first, 'line')} above the header"] if first else []

    top, body = rows[first], [row for row in rows[first + 1 :] if len(row) == width]
    if options.header is None and [*known.values()] == [*range(width)] and top != [*known]:
        return find_layout(source, replace(options, header=0))  # As the model's file had none.
    is_new = not any(cell in known for cell in top)
    in_doubt = options.header is None and is_new and headers.looks_like_data(top, body)
    is_data = in_doubt and len(top) == width and headers.is_surely_data(top, len(sep) > 1)
    if options.header == 0 or is_data:
        notes += ["found no header, so the columns are 0, 1, ..." + hint("header")] * is_data
        numbers = tuple(range(len(top)))
        everything_above = head[: records[first].start]
        return FileLayout(sep, numbers, frozenset(numbers), (), everything_above, tuple(notes))

    if not given and len(top) == 1 and top[0].count(" ") > 1:
        notes.append("found only one column" + hint("sep"))
    top, surplus = headers.fit_to_rows(top, rows[first + 1 :], width)
    if surplus > 0:
        notes.append(f"left out {listing(rows[first][width:], 3)}, which no row reaches")
    elif surplus < 0:
        notes.append("left out the rows' names, which have no heading")
    below = [row for row in rows[first + 1 : first + 3] if len(row) == len(top)]
    depth = headers.count_rows(top, below, body, options.header, known)
    names, unnamed, said = headers.name_columns(top, below[0] if depth > 1 else None)
    if in_doubt := in_doubt and depth == 1:
        said.append("the first row looks like data, but is read as the header" + hint("header"))
    elif options.header is None and depth == 1 and headers.looks_like_units(body):
        line = 1 + count_lines(head[: records[first + 1].start])
        said.append(f"skipped the units in line {line}" + hint("header"))
        depth = 2
    names = tuple(known.get(name, name) for name in names)
    header = tuple(records[first : first + depth])
    everything_above = head[: header[-1].end]
    return FileLayout(
        sep, names, unnamed, header, everything_above, (*notes, *said), surplus, in_doubt
    )


def open_quote(source: Source, offset: int) -> Exception:
    """Make the error for a quote that is never closed."""
    message = 'a quote opens here and is never closed. Close it, or write it as "".'
    return source.error(message, source.line_at(offset))


def too_long(source: Source, offset: int) -> Exception:
    """Make the error for a record over the limit."""
    return source.error(
        f"a row runs past {MAX_RECORD_BYTES >> 20} MiB, the limit. "
        "Check its line endings, and look for an unclosed quote.",
        source.line_at(offset),
    )


def _read_head(source: Source) -> tuple[bytes, bool]:
    head, n_lines = bytearray(), 0
    for block in source.blocks():
        head += block
        n_lines += count_lines(block)
        if len(head) > MAX_RECORD_BYTES or (len(head) >= _HEAD_BYTES and n_lines >= _HEAD_LINES):
            return bytes(head), False
    return bytes(head), True


def _sample(head: bytes, sep: bytes, final: bool, at: int) -> list[Record]:
    """Split the first records that are not empty."""
    records: list[Record] = []
    n_cells = 0
    with suppress(OpenQuoteError):
        for record in split_records(head, sep, final=final, at=at):
            if len(record.cells) > MAX_COLUMNS:
                return [record]
            if not record.is_empty():
                records.append(record)
                n_cells += len(record.cells)
            if len(records) >= (_HEAD_LINES if n_cells > _HEAD_CELLS else _HEAD_RECORDS):
                break
    return records


def _nothing_found(source: Source, head: bytes, sep: bytes, final: bool, at: int) -> Exception:
    try:
        for _ in split_records(head, sep, final=True, at=at):
            pass
    except OpenQuoteError as error:
        return open_quote(source, error.offset)
    if not final and not count_lines(head):
        return too_long(source, 0)
    return source.error("it has no header and no rows. Give a table.")


def _usual_width(records: list[Record]) -> int:
    """Find the commonest number of cells, leaving out any one-cell titles."""
    widths = [len(record.cells) for record in records]
    first = next((i for i, width in enumerate(widths) if width > 1), 0)
    table = widths[first:]
    usual, count = Counter(table).most_common(1)[0]
    # One column with a few separators in its cells is not a table under many titles.
    return usual if not first or (count >= max(2, 0.6 * len(table)) and first <= _HEAD_LINES) else 1


def _check_one_separator(source: Source, samples: dict[bytes, list[Record]]) -> None:
    """Refuse a file that a spreadsheet split at the wrong separator, and then saved.

    The whole header is then in its first cell, and every row has as many of the true separator.
    """
    for outer, inner in permutations((b"\t", b";", b","), 2):
        if len(records := samples[outer]) < 3:
            continue
        top, *rows = map(Record.texts, records)
        n_marks = top[0].count(inner.decode())
        if not n_marks or any(top[1:]) or any(len(row) != len(top) for row in rows):
            continue
        counts = [_QUOTED.sub(b"", "".join(row).encode()).count(inner) for row in rows]
        if min(counts) < n_marks or counts.count(n_marks) < len(rows) / 2:
            continue
        # A row that held none of the wrong separator is whole in its first cell.
        if len(top) > 1:
            is_mixed = n_marks > 1 or any(not any(row[1:]) for row in rows)
        else:
            is_mixed = n_marks > 1 and all(_QUOTED.fullmatch(r.cells[0]) for r in records[1:])
        if is_mixed:
            raise source.error(
                f"it mixes two separators. Its columns are parted by {inner.decode()!r}, but a "
                "spreadsheet seems to have opened it with another, and saved it so. Use the "
                f"original file, or if this one is right, " + see("sep") + "."
            )


def _choose_separator(samples: dict[bytes, list[Record]]) -> bytes:
    def merit(sep: bytes) -> tuple[float, int]:
        records = samples[sep]
        width = _usual_width(records) if records else 1
        if width == 1:
            return (0.5, 1) if records and len(records[0].cells) > 1 else (0, 0)
        table = [record for record in records if len(record.cells) == width]
        rows = map(Record.texts, table)
        if len(records[0].cells) == 1 and headers.looks_like_data(next(rows), list(rows)):
            return 0, 0  # It splits the data but not the header, as a decimal comma does.
        whole = [all(c.strip()[-1:] == b'"' for c in r.cells if c[:1] == b'"') for r in table]
        return (sum(whole) + 1) / (len(records) + 1) + 1, width

    best = max(samples, key=merit)
    if merit(best) > (0, 0):
        return best
    # One column: take a separator that splits nothing, if there is one.
    return min(reversed(samples), key=lambda sep: sum(len(r.cells) > 1 for r in samples[sep]) > 1)


def _is_spaced_table(records: list[Record]) -> bool:
    """Return whether spaces part these lines into columns, and not only into words."""
    if len(records) < 2 or (width := _usual_width(records[1:])) == 1:
        return False
    rows = [record.bare_cells() for record in records[1:] if len(record.cells) == width]
    are_values = all(
        cell[:1] == b'"' or is_numeral(cell.decode()) or cell.decode().casefold() in MARKERS
        for row in rows
        for cell in row
    )
    n_titles = len(records[0].cells)
    if are_values:
        return n_titles > 1 and n_titles in (width, width - 1)
    return len(rows) == len(records) - 1 and width > 2 and n_titles in (width, width - 1)


def _count_titles(
    records: list[Record],
    rows: list[list[str]],
    width: int,
    options: FileOptions,
    known: Collection[str],
) -> int:
    """Count the records above the header."""

    def is_title(i: int) -> bool:
        row = rows[i]
        filled = sum(map(bool, row))
        if any(cell in known for cell in row):
            return False
        if row[0].startswith("#") and (len(row) != width or row[0][1:2] in " #"):
            return True
        if len(row) < width or any(row[width:]):
            return True
        set_apart = records[i].end < records[i + 1].start and filled <= width / 2
        return options.header != 0 and width > 1 and (set_apart or (filled == 1 and bool(row[0])))

    first = 0
    while first < min(len(rows) - 1, _HEAD_LINES) and is_title(first):
        first += 1
    if first and options.header != 0:
        above, body = rows[first - 1], [row for row in rows[first + 1 :] if len(row) == width]
        # If the data starts here, the row above was the header after all, however odd.
        numeric = sum(map(bool, above)) > 1 and all(map(is_numeral, rows[first]))
        if len(above) > 1 and (not body or numeric or headers.looks_like_data(rows[first], body)):
            return first - 1
    return first
