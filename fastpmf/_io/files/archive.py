"""Our files: an `.npz` of float arrays and a versioned JSON header, with no pickle."""

import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from fastpmf._base.atomic import FilePath, write_atomically
from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError, InputTypeError
from fastpmf._schema.labels import Array

File: TypeAlias = FilePath | BinaryIO

VERSION = 4
MAX_HEADER_BYTES = 2**28
MAX_BYTES = 2**33

_FORMAT = "fastpmf"
# What each kind of file holds, and what opens it.
_KINDS = {
    "model": ("a model", "fastpmf.load"),
    "models": ("many models", "fastpmf.load"),
    "marginals": ("marginals", "Marginals.load"),
    "recommender": ("a recommender", "Recommender.load"),
}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError)
_NONSENSE = (KeyError, IndexError, TypeError, ValueError, AttributeError, ArithmeticError)


def write_archive(
    file: Any, kind: str, header: dict[str, Any], arrays: Mapping[str, Floats]
) -> None:
    """Write a header and arrays; to a path, atomically."""
    text = json.dumps({"format": _FORMAT, "version": VERSION, "kind": kind, **header})
    members: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    size = sum(array.nbytes for array in members.values())
    if len(text) > MAX_HEADER_BYTES - 256 or size > MAX_BYTES - 4096:
        raise InputError(f"The file would take {size:,} bytes, too many to load. Use fewer levels.")
    with ExitStack() as stack:
        stream = stack.enter_context(write_atomically(file)) if _is_path(file, "write") else file
        np.savez(stream, **members)


@contextmanager
def read_archive(file: Any, *wanted: str) -> Iterator[tuple[dict[str, Any], dict[str, Floats]]]:
    """Yield the header and arrays. What fails in the block is reported as inconsistency."""
    is_path = _is_path(file, "read")
    name = os.fspath(file) if is_path else getattr(file, "name", "The file")
    with ExitStack() as stack:
        stream = stack.enter_context(open(file, "rb")) if is_path else file  # noqa: PTH123
        header, arrays = _read_members(
            stream if stream.seekable() else io.BytesIO(stream.read()), name
        )
    if (kind := header.get("kind")) not in wanted:
        held, opener = _KINDS.get(str(kind), (repr(kind), "a newer fastpmf"))
        raise InputError(f"{name} holds {held}, not {_KINDS[wanted[0]][0]}. Open it with {opener}.")
    with consistent(name):
        yield header, arrays


@contextmanager
def consistent(name: str) -> Iterator[None]:
    """Report what fails in the block as an inconsistency of a file."""
    try:
        yield
    except _NONSENSE as error:
        cause = f"it lacks {error}" if type(error) is KeyError else str(error).rstrip(".")
        raise InputError(
            f"{name} is inconsistent: {cause}. Save it again from its source."
        ) from None


def _is_path(file: Any, verb: str) -> bool:
    if isinstance(file, str | os.PathLike):
        return True
    if not hasattr(file, verb) or isinstance(file, io.TextIOBase):
        raise InputTypeError(f"Give a path or a binary file, not a {type(file).__name__}.")
    return False


def _read_members(stream: BinaryIO, name: str) -> tuple[dict[str, Any], dict[str, Floats]]:
    foreign = InputError(f"{name} is not a fastpmf file. Give one that was written by save or fit.")
    start = stream.read(4)
    stream.seek(-len(start), io.SEEK_CUR)
    if not b"PK\x03\x04".startswith(start):
        raise foreign
    try:
        with zipfile.ZipFile(stream) as archive:
            members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
            if "header" not in members:
                raise foreign
            size = sum(info.file_size for info in members.values())
            if size > MAX_BYTES or members["header"].file_size > MAX_HEADER_BYTES:
                raise InputError(
                    f"{name} unpacks to {size:,} bytes, over the limit of {MAX_BYTES:,} in all or "
                    f"{MAX_HEADER_BYTES:,} for the header. fastpmf writes no such file: check it."
                )
            text = _read_array(archive, members.pop("header"), "|u1")
            header = _parse(text)
            if header.get("format") != _FORMAT:
                raise foreign
            _check_version(header.get("version"), name)
            return header, {key: _read_array(archive, info, "<f8") for key, info in members.items()}
    except InputError:
        raise
    except (*_DAMAGE, *_NONSENSE) as error:
        raise InputError(
            f"{name} is cut short or damaged ({error}). Copy or save it again."
        ) from None


def _parse(text: Array) -> dict[str, Any]:
    try:
        header = json.loads(text.tobytes())
    except (ValueError, RecursionError):
        return {}
    return header if isinstance(header, dict) else {}


def _check_version(version: Any, name: str) -> None:
    if type(version) is not int or version < 1:
        raise InputError(f"{name} is inconsistent: it has no format version. Save it again.")
    if version > VERSION:
        raise InputError(
            f"{name} has format version {version}, from a newer fastpmf; this one reads up to "
            f"version {VERSION}. Upgrade fastpmf."
        )


def _read_array(archive: zipfile.ZipFile, info: zipfile.ZipInfo, expected: str) -> Array:
    """Read one member, trusting its declared shape only as far as its bytes bear it out."""
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{info.filename} has an unknown compression")
    stream = io.BytesIO(archive.read(info))
    if np.lib.format.read_magic(stream) != (1, 0):
        raise ValueError(f"{info.filename} has an unknown layout")
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.newbyteorder("<") != np.dtype(expected):
        if expected == "|u1":
            return np.empty(0, np.uint8)
        raise ValueError(f"{info.filename} holds {dtype}")
    values = np.frombuffer(stream.getvalue(), dtype, math.prod(shape), stream.tell())
    return values.reshape(shape, order="F" if fortran else "C").astype(expected, order="C")
