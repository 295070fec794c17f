"""Recognise a source of chunks, and read it part by part."""

import itertools
import mmap
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fastpmf._base.errors import FastPMFError, InputError, InputTypeError
from fastpmf._files.formats import parquet_batches
from fastpmf._files.source import Source
from fastpmf._tables.tables import is_path, is_sparse

# Larger files and memory-mapped arrays are streamed, and smaller ones read whole.
LARGE_BYTES, LARGE_CELLS = 2**28, 2**25

# With the rows themselves, a part then just fills two chunks.
_PART_CELLS = 1_800_000
_GZIP_RATIO = 8


def is_dask(data: Any) -> bool:
    """Return whether `data` is a Dask collection, without importing Dask."""
    return "dask" in sys.modules and not isinstance(data, type) and hasattr(data, "to_delayed")


def is_in_parts(data: Any) -> bool:
    """Return whether `data` is a function that gives tables, or a folder. Refuse an iterator."""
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
    return source.format != "xlsx" and size > LARGE_BYTES


def read_parts(data: Any) -> Iterator[tuple[str, Any]]:
    """Yield each part's name, for errors, and its table."""
    if isinstance(data, np.memmap):
        yield from _mapped_parts(data)
    elif callable(data):
        yield from _made_parts(data)
    else:
        for path in _parquet_files(Path(data)):
            yield from ((str(path), batch) for batch in parquet_batches(Source(path)))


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
    tables = iter(tables)
    for number in itertools.count():
        try:
            table = next(tables)
        except StopIteration:
            break
        except FastPMFError:
            raise
        except Exception as error:
            raise InputError(f"Chunk {number} could not be read ({error!r}). Repair it.") from error
        yield f"chunk {number}", table
    if not number:
        raise InputError("The function gave no tables. It must return a new iterator on each call.")


def _parquet_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    files = [file for file in path.rglob("*") if file.suffix in (".parquet", ".parq", ".pq")]
    files = [file for file in files if file.is_file() and not file.name.startswith((".", "_"))]
    if not files:
        raise InputError(
            f"{path} is a folder with no Parquet files. Give a file, or a folder of them."
        )
    # So that part 10 comes after part 9.
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda run: run[0].zfill(20), str(file)))
