"""A file's bytes, unpacked and in an encoding that keeps ASCII as it is."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from fastpmf._base.checks import check_memory
from fastpmf._base.errors import FastPMFError, InputError, InputTypeError

# Past this size, a file may unpack to no more than this many times what was read.
FREE_BYTES, MAX_EXPANSION = 2**28, 300

_READ = 2**18
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_FORMATS = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx"}
# Windows reads the five bytes that cp1252 leaves undefined as themselves.
_WINDOWS = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))


class Source:
    """A path or an open file that can be read again and again.

    Cells stay bytes until they are needed as text. Then each is UTF-8 if it can be, and
    otherwise Windows-1252, so one odd byte far down a file needs no second pass.
    """

    def __init__(self, file: Any, encoding: str | None = None, name: str | None = None) -> None:
        self._path: Path | None = None
        self._data = b""
        if isinstance(file, str | os.PathLike):
            self.name = name or os.fspath(file)
            if Path(file).is_file():
                self._path = Path(file)
            else:  # A pipe can be read only once, and anything else raises here.
                with Path(file).open("rb") as stream:
                    self._data = _read_all(stream, self.name)
        elif hasattr(file, "read"):
            self.name = name or str(getattr(file, "name", "the file"))
            encoding = "utf-8" if isinstance(file, io.TextIOBase) else encoding
            self._data = _read_all(file, self.name)
        else:
            raise InputTypeError(f"Give a path or an open file, not a {type(file).__name__}.")
        with self.open() as stream:
            magic = stream.read(4)
        self.format = _FORMATS.get(magic, "text")
        self.compressed = magic[:2] == b"\x1f\x8b"
        head = next(self._unpacked(), b"")
        self.bom = next((bom for bom in _BOMS if head.startswith(bom)), b"")
        self.encoding = _encoding(head, self.bom, encoding)
        self.saw_windows = False

    def open(self) -> BinaryIO:
        """Open the file as it is stored."""
        return self._path.open("rb") if self._path else io.BytesIO(self._data)

    def blocks(self, skip: int = 0) -> Iterator[bytes]:
        """Yield the text in pieces, without a byte order mark or the first `skip` bytes."""
        for block in self._text():
            yield block[skip:]
            skip = max(0, skip - len(block))

    def _text(self) -> Iterator[bytes]:
        decoder = codecs.getincrementaldecoder(self.encoding)() if self.encoding else None
        skip, line = len(self.bom), 1
        try:
            for block in self._unpacked():
                block, skip = block[skip:], 0
                if decoder:
                    block = decoder.decode(block).encode()
                    line += block.count(b"\n")
                yield block
            if decoder:
                yield decoder.decode(b"", final=True).encode()
        except UnicodeError as error:
            before = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            line += before.count(b"\n") if isinstance(before, bytes) else 0
            raise self.error(
                f"this is not {self.encoding} text. Give the right encoding.", line
            ) from None

    def decode(self, cell: bytes) -> str:
        """Turn a cell into text."""
        try:
            return cell.decode()
        except UnicodeDecodeError:
            self.saw_windows = True
            return codecs.charmap_decode(cell, "strict", _WINDOWS)[0]

    def encode(self, text: str) -> bytes:
        """Turn new text into a cell like the others."""
        try:
            if self.saw_windows:
                return bytes(map(_WINDOWS.index, text))
            text.encode(self.encoding or "utf-8")
        except ValueError:
            raise self.error(f"its encoding cannot hold {text!r}. Save it as UTF-8.") from None
        return text.encode()

    def restore(self, data: bytes) -> bytes:
        """Put whole records back into the file's own encoding."""
        return data.decode().encode(self.encoding) if self.encoding else data

    def error(self, message: str, line: int | None = None) -> InputError:
        """Make an error that names the file, and perhaps the line."""
        return InputError(f"{self.name}{f', line {line}' if line else ''}: {message}")

    @contextmanager
    def reading(self, kind: str) -> Iterator[None]:
        """Turn a library's failure to parse this file into our error."""
        try:
            yield
        except (FastPMFError, Warning):
            raise
        except Exception as error:  # Damage surfaces as errors of every type from these parsers.
            cause = " ".join(str(error).split()) or type(error).__name__
            raise self.error(f"it cannot be read as {kind} ({cause}). Save it again.") from None

    def _unpacked(self) -> Iterator[bytes]:
        with ExitStack() as stack:
            stored = stack.enter_context(self.open())
            stream = stack.enter_context(gzip.open(stored)) if self.compressed else stored
            size = 0
            try:
                while block := stream.read(_READ):
                    size += len(block)
                    if size > max(FREE_BYTES, MAX_EXPANSION * stored.tell()):
                        raise self.error(
                            f"it unpacks to over {MAX_EXPANSION} times its size, the limit. "
                            "If it is really a table, unpack it first."
                        )
                    yield block
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise self.error(
                    f"the gzip data is cut short or damaged ({error}). Copy it again."
                ) from None


def as_source(file: Any, encoding: str | None = None) -> Source:
    """Open a file, unless it is open already."""
    return file if isinstance(file, Source) else Source(file, encoding)


def _read_all(stream: Any, name: str) -> bytes:
    data = io.BytesIO()
    while block := stream.read(_READ):
        data.write(block.encode(errors="replace") if isinstance(block, str) else block)
        check_memory(4 * data.tell(), f"Holding {name}", "Save it to a file, and give the path.")
    return data.getvalue()


def _encoding(head: bytes, bom: bytes, given: str | None) -> str | None:
    """Name the encoding to convert from, or None where the bytes can stay."""
    if bom:
        return None if _BOMS[bom] == "utf-8" else _BOMS[bom]
    if given:
        # These names would write a byte order mark before every piece of output.
        plain = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
        return plain.get(codecs.lookup(given).name, given)
    even, odd = head[0:2000:2].count(0), head[1:2000:2].count(0)
    if max(even, odd) > len(head[:2000]) / 8 and min(even, odd) < max(even, odd) / 8:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None
