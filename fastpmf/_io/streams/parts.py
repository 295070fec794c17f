"""Recognise a source of chunks, and read it part by part."""

import mmap
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fastpmf._base.errors import FastPMFError, InputError, InputTypeError
from fastpmf._io.files.file import File
from fastpmf._io.files.options import FileOptions
from fastpmf._io.files.reader import open_file
from fastpmf._io.files.source import Source
from fastpmf._io.tables.tables import is_path, is_sparse
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema

# Larger files and memory-mapped arrays are streamed, and smaller ones read whole.
LARGE_BYTES, LARGE_CELLS = 2**28, 2**25

# With the rows themselves, a part then just fills two chunks.
_PART_CELLS = 1_800_000
_GZIP_RATIO = 8


@dataclass(frozen=True)
class StreamedFile:
    """A large file or a folder, with how to read it: its options, its columns and their levels."""

    path: str
    options: FileOptions
    columns: Sequence[Name] | None
    drop: Sequence[Name]
    levels: Any


def is_dask(data: Any) -> bool:
    """Return whether `data` is a Dask collection, without importing Dask."""
    return "dask" in sys.modules and not isinstance(data, type) and hasattr(data, "to_delayed")


def is_in_parts(data: Any) -> bool:
    """Return whether `data` is a function that gives tables, or a folder. Refuse an iterator."""
    if is_dask(data):
        return False
    if isinstance(data, Iterator) and not hasattr(data, "read"):
        raise InputTypeError(
            f"A {type(data).__name__} is a one-shot iterator, which cannot be read again. Pass a "
            "function that returns a new iterator of tables, such as lambda: read_chunks(path)."
        )
    return callable(data) or (is_path(data) and Path(data).is_dir())


def is_large(data: Any) -> bool:
    """Return whether `data` is a file or a memory-mapped array that is better streamed."""
    if isinstance(data, np.memmap):
        return data.ndim == 2 and data.size > LARGE_CELLS
    if not is_path(data) or not Path(data).is_file():
        return False
    source = Source(data)
    packed = source.compressed or source.format == "parquet"
    size = Path(data).stat().st_size * (_GZIP_RATIO if packed else 1)
    return source.format in ("text", "parquet") and size > LARGE_BYTES


def read_parts(data: Any) -> Iterator[tuple[str, Any]]:
    """Yield each part's name, for errors, and its table. A folder's have met no rule yet."""
    if isinstance(data, np.memmap):
        return _mapped_parts(data)
    if callable(data):
        return _made_parts(data)
    return (batch[:2] for batch in File(Source(data), FileOptions()).batches())


def is_streamed(data: Any) -> bool:
    """Return whether a query reads `data` a part at a time."""
    return type(data) is not dict and (is_in_parts(data) or is_path(data) or is_large(data))


def query_parts(data: Any, schema: Schema) -> Iterator[tuple[str, Any]]:
    """Do as `read_parts` does, for any file too, which is read as the model's was."""
    if not is_path(data):
        yield from read_parts(data)
        return
    with open_file(data, FileOptions(), schema) as file:
        yield from ((batch.name, table) for batch, table in file.parts())


def _mapped_parts(array: Any) -> Iterator[tuple[str, Any]]:
    size, mapping = max(1, _PART_CELLS // array.shape[1]), _mapping_of(array)
    for first in range(0, len(array), size):
        yield f"rows {first:,} and on", np.array(array[first : first + size], order="F")
        # Pages that were read count as this process's memory until they are handed back.
        if mapping is not None and array.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
            mapping.madvise(mmap.MADV_DONTNEED)


def _mapping_of(array: Any) -> mmap.mmap | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, mmap.mmap) else None


def _made_parts(function: Callable[[], Any]) -> Iterator[tuple[str, Any]]:
    tables = function()
    whole = hasattr(tables, "columns") or hasattr(tables, "keys") or is_sparse(tables)
    if whole or not hasattr(tables, "__iter__"):
        raise InputTypeError(
            f"The function returned a {type(tables).__name__}. Return an iterator of tables."
        )
    number = 0
    try:
        for table in tables:
            yield f"chunk {number}", table
            number += 1
    except FastPMFError:
        raise
    except Exception as error:
        raise InputError(f"Chunk {number} could not be read ({error!r}). Repair it.") from error
    if not number:
        raise InputError("The function gave no tables. It must return a new iterator on each call.")
