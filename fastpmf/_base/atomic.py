"""Write a file whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from fastpmf._base.errors import InputError

FilePath: TypeAlias = str | os.PathLike[str]


def check_writable(path: FilePath) -> None:
    """Raise the error that writing to `path` would, before any work is spent on it."""
    if not os.fspath(path):
        raise InputError("The output's path is empty. Name a file.")
    folder, code = Path(path).resolve().parent, None
    if Path(path).is_dir() or os.fspath(path).endswith(os.sep):
        code = errno.EISDIR
    elif not is_stream(path) and not os.access(folder, os.W_OK | os.X_OK):
        code = errno.EACCES if folder.is_dir() else errno.ENOENT
    elif not is_stream(path) and not folder.is_dir():
        code = errno.ENOTDIR
    if code:
        raise OSError(code, os.strerror(code), os.fspath(path))


def is_stream(path: FilePath) -> bool:
    """Return whether `path` is a device, a pipe or an open file, which must not be replaced."""
    is_descriptor = Path(path).absolute().as_posix().startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return is_descriptor or (Path(path).exists() and not Path(path).is_file())


@contextmanager
def write_atomically(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` once the block has ended without an error."""
    check_writable(path)
    if is_stream(path):
        with Path(path).open("ab") as stream:
            yield stream
        return
    target = Path(path).resolve()
    temporary = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.tmp")
    try:
        with temporary.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename = os.fspath(path)
        raise
    finally:
        if temporary.exists():
            temporary.unlink()
