"""Stream a source into chunks in a temporary folder."""

import copy
import mmap
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from fastpmf._base.errors import InputError
from fastpmf._base.threads import Pool
from fastpmf._io.files.options import FileOptions
from fastpmf._io.files.reader import choose_columns, open_file
from fastpmf._io.streams.parts import StreamedFile, read_parts
from fastpmf._io.streams.pieces import Piece, PieceEncoder, Summary, learn, parse
from fastpmf._io.streams.raw_files import RawFile
from fastpmf._io.tables.column_options import ColumnOptions
from fastpmf._io.tables.tables import is_path
from fastpmf._io.tables.weights import is_column_name
from fastpmf._rows.blocks import Block, chunk_cells, chunk_slices, concatenate
from fastpmf._rows.chunks import Chunk, Chunks, Result
from fastpmf._rows.rows import Rows
from fastpmf._schema.design import domain_columns
from fastpmf._schema.labels import Name
from fastpmf._schema.tally import Tallies

_ALIGNMENT = 64


class DiskChunks(Chunks[Chunk]):
    """Chunks in files of a private folder, each read when it is needed."""

    def __init__(self, files: list[Path], pool: Pool) -> None:
        self._files, self._pool = files, pool

    def __len__(self) -> int:
        return len(self._files)

    def map(self, function: Callable[[Chunk], Result]) -> "DiskChunks[Result]":
        def transform(number: int) -> Path:
            file = self._files[number]
            return _save(function(_load(file)), file.parent, f"chunk {number}")

        return DiskChunks(list(self._pool.map(transform, range(len(self)))), self._pool)

    def apply(self, *functions: Callable[[Chunk], Result]) -> Iterator[Result]:
        tasks = list(product(self._files, functions))
        return self._pool.map(lambda task: task[1](_load(task[0])), tasks)


@contextmanager
def stream_rows(data: Any, sample_weight: Any, rules: ColumnOptions, pool: Pool) -> Iterator[Rows]:
    """Parse `data` once, and yield its rows, which last as long as the block."""
    if is_path(data):
        data = StreamedFile(data, FileOptions(n_threads=pool.n_threads), None, (), rules.levels)
    with _disk("The first chunk"):
        temporary = tempfile.TemporaryDirectory(prefix="fastpmf-")
    # The pool ends first, so that no task writes to the folder while it is removed.
    with temporary as name, pool:
        folder = Path(name)
        if isinstance(data, StreamedFile):
            encoder, files = _spool_file(data, sample_weight, rules, folder, pool)
        else:
            summary, files = _spool(read_parts(data), sample_weight, rules.domain, folder)
            encoder = learn(summary, DiskChunks(files, pool).apply, sample_weight, rules)

        def encode(file: Path) -> Block:
            piece: Piece = _load(file)
            with suppress(PermissionError):  # Windows keeps a mapped file until the end.
                file.unlink()
            # A copy, since whatever still points into the file keeps it open.
            return copy.deepcopy(encoder(piece))

        chunks = _even_chunks(pool.map(encode, files))
        saved = [_save(chunk, folder, f"chunk {number}") for number, chunk in enumerate(chunks)]
        yield Rows(encoder.schema, DiskChunks(saved, pool), pool)


def _spool_file(
    data: StreamedFile, sample_weight: Any, rules: ColumnOptions, folder: Path, pool: Pool
) -> tuple[PieceEncoder, list[Path]]:
    weights = [sample_weight] * is_column_name(sample_weight)
    with open_file(data.path, data.options) as file:
        raw = RawFile(file, [*weights, *domain_columns(rules.domain)])
        chosen = data.columns, data.drop, [*rules.aside, *weights]
        parts = ((part, choose_columns(table, *chosen)) for part, table in raw.parts())
        summary, files = _spool(parts, sample_weight, rules.domain, folder)
        rules = replace(file.with_options(rules), levels=data.levels)
        on_pieces = DiskChunks[Piece](files, pool).apply
        return learn(raw.labelled(summary), on_pieces, sample_weight, rules, raw.read), files


def _spool(
    parts: Iterable[tuple[str, Any]], sample_weight: Any, domain: Name | None, folder: Path
) -> tuple[Summary, list[Path]]:
    total, files, n_rows = Summary(), [], 0
    for part, table in parts:
        piece = parse(part, table, sample_weight, domain, n_rows)
        total, n_rows = total + piece.summary, n_rows + piece.n_given
        if piece.summary.n_rows:
            brief = replace(piece.summary, tallies=Tallies())
            files.append(_save(replace(piece, summary=brief), folder, part))
    if not (sample_weight is None or is_column_name(sample_weight) or len(sample_weight) == n_rows):
        raise InputError(
            f"There are {len(sample_weight)} weights for {n_rows} rows. Give one per row."
        )
    return total, files


def _even_chunks(blocks: Iterable[Block]) -> Iterator[Block]:
    """Join small blocks and cut large ones, to the size that the kernels like."""
    waiting: list[Block] = []
    size = 0
    for block in blocks:
        waiting.append(block)
        size += block.n_cells + len(block)
        if size >= chunk_cells(block) * 0.8:
            joined, waiting, size = concatenate(waiting), [], 0
            yield from (joined.take(rows) for rows in chunk_slices(joined))
    if size:
        yield concatenate(waiting)


def _save(value: object, folder: Path, part: str) -> Path:
    """Write a pickle whose arrays follow it as they lie in memory, each aligned."""
    buffers: list[pickle.PickleBuffer] = []
    payload = pickle.dumps(value, 5, buffer_callback=buffers.append)
    with _disk(part), tempfile.NamedTemporaryFile(dir=folder, delete=False) as stream:
        pickle.dump((payload, [buffer.raw().nbytes for buffer in buffers]), stream)
        for buffer in buffers:
            stream.write(bytes(-stream.tell() % _ALIGNMENT))
            stream.write(buffer.raw())
    return Path(stream.name)


def _load(file: Path) -> Any:
    """Map a file, so that its arrays are read in place and let go of when they are dropped."""
    # Only this process wrote these files, in a folder that no other user can enter.
    with file.open("rb") as stream:
        (payload, sizes), at = pickle.load(stream), stream.tell()
        view = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    buffers = []
    for size in sizes:
        at += -at % _ALIGNMENT
        buffers.append(view[at : at + size])
        at += size
    return pickle.loads(payload, buffers=buffers)


@contextmanager
def _disk(part: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{part} could not be kept in the temporary folder ({error.strerror or error}). "
            "Free some disk space, or point TMPDIR at a larger disk."
        ) from error
