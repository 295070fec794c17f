"""Refuse an output that would destroy one of the command's inputs, or its other output."""

import os
import stat
import sys
from argparse import Namespace
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import TextIO

from fastpmf._base.atomic import is_stream
from fastpmf._base.errors import InputError
from fastpmf._cli import input_output
from fastpmf._io.files.parquet import parquet_files
from fastpmf._io.files.source import Source

# Every argument that names a file, and how a message calls it.
INPUTS = {
    "model": "the model",
    "file": "the input",
    "validation": "the --validation file",
    "gold": "the --gold file",
}
OUTPUTS = {"output": "-o", "save": "--save", "html": "--html"}


def check(args: Namespace) -> None:
    """Let an output replace an input only with the same kind of thing, whole."""
    files = {name: path for name, path in _given(args, OUTPUTS).items() if path != "-"}
    for name, path in files.items():
        for read, what in _inputs_at(_identity(path), args):
            if _is_renewed(read, name, args):
                continue
            loss = ""
            if (args.command, read) == ("impute", "file"):
                loss = ", and the filled table would not keep all of it in the same format"
            raise InputError(
                f"{OUTPUTS[name]} {path} would destroy {what}{loss}. "
                f"Give {OUTPUTS[name]} another path."
            )
    for _, what in _inputs_at(_identity(sys.stdout), args):
        raise InputError(f"The output is redirected into {what}. Redirect it to another file.")
    for (first, path), (second, other) in combinations(files.items(), 2):
        if os.path.realpath(path) == os.path.realpath(other) and not is_stream(path):
            raise InputError(
                f"{OUTPUTS[first]} and {OUTPUTS[second]} both name {path}, so one would replace "
                "the other. Give each its own path."
            )


def _given(args: Namespace, names: dict[str, str]) -> dict[str, str]:
    return {name: getattr(args, name) for name in names if getattr(args, name, None)}


def _identity(file: str | Path | TextIO) -> tuple[int, int] | None:
    """Identify a regular file, by its path or its stream, whatever links lead to it."""
    try:
        if isinstance(file, str | Path):
            # As the writer does, which takes absent/../data.csv for data.csv.
            found = Path(file).resolve().stat()
        else:
            found = os.fstat(file.fileno())
    except (OSError, ValueError, RuntimeError, AttributeError):  # No such file: none to lose.
        return None
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None


def _inputs_at(identity: tuple[int, int] | None, args: Namespace) -> Iterator[tuple[str, str]]:
    """Yield each argument that reads this file, and words for it."""
    if identity is None:
        return
    for name, path in _given(args, INPUTS).items():
        if path == "-":
            if _identity(sys.stdin) == identity:
                yield name, f"{INPUTS[name]}, which stdin reads"
        elif not input_output.is_folder(path):
            if _identity(path) == identity:
                yield name, f"{INPUTS[name]}, {path}"
        elif name != "model" and identity in map(_identity, parquet_files(Path(path))):
            yield name, f"a part of {INPUTS[name]}, {path}"


def _is_renewed(read: str, written: str, args: Namespace) -> bool:
    """Return whether an output is a newer version of the input that it replaces."""
    path = getattr(args, written)
    if is_stream(path):  # It would be appended to.
        return False
    match args.command, read, written:
        case "update", "model", "output":
            return True
        case "recommend", "file", "save":
            return input_output.is_archive(Source(path))
        # Long data comes out wide, and a folder as one file.
        case "impute", "file", "output" if not (args.long or input_output.is_folder(args.file)):
            return Source(path).format == ("parquet" if input_output.is_parquet(path) else "text")
    return False
