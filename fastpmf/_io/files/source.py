"""A file's bytes: as they are stored, or unpacked and turned from its encoding into UTF-8."""

import codecs
import io
import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, repeat, takewhile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar, cast

from fastpmf._base.checks import check_memory
from fastpmf._base.errors import FastPMFError, InputError, InputTypeError, see
from fastpmf._io.files.records import count_lines

# Past this size, a file may unpack to no more than this many times what was read.
FREE_BYTES, MAX_EXPANSION = 2**28, 300

_READ = 2**18
# How files of each kind begin. Parquet's own four letters may also begin a header.
_FORMATS = {
    "parquet": rb"PAR1[\0-\x08\x10-\x1f]",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "spss": rb"\$FL[23]@",
    "portable": rb"(?s).{456,480}SPSSPORT",
    "stata": rb"<stata_dta>|[h-s][\x01\x02]\x01",
    "sas": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
}

Result = TypeVar("Result")
# Output is written in pieces, so it needs a codec that writes no mark and has a fixed byte order.
_UNMARKED = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
_MARKED = "utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"
_ASCII = bytes(range(128))
# A few accents fit several code pages about equally, and most such files are Western.
_HEAD_START = {"Windows-1252": 0.04}


class Encoding(NamedTuple):
    """A codec's name, and the byte order mark that the file starts with, if any."""

    name: str
    mark: bytes = b""


def find_encoding(sample: bytes, is_all: bool, given: str | None) -> Encoding | None:
    """Return the encoding of these bytes, or None if they are not text. A mark outranks `given`."""
    for name in _MARKED:
        if sample.startswith(mark := "\ufeff".encode(name)):
            return Encoding(name, mark)
    if given is not None:
        name = codecs.lookup(given).name
        return Encoding(_UNMARKED.get(name, name))
    if b"\0" not in sample:
        # A few stray bytes in UTF-8 are a fault to point out, and no sign of another encoding.
        text, size = codecs.utf_8_decode(sample, "ignore", is_all)
        if 10 * (size - len(text.encode())) <= len(sample.translate(None, _ASCII)):
            return Encoding("utf-8")
        # A table repeats a few words among many digits, whereas chardet expects prose.
        cells = dict.fromkeys(re.split(rb'[\r\n\t,;"]', sample))
        sample = b" ".join(cell for cell in cells if not cell.isascii())
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect_all(
        sample, ignore_threshold=True, encoding_era=era, prefer_superset=True
    )
    best = max(found, key=lambda x: x["confidence"] + _HEAD_START.get(x["encoding"] or "", 0))
    return Encoding(best["encoding"]) if best["encoding"] else None


class Source:
    """A path or an open file that can be read again and again, or a `folder` of Parquet."""

    def __init__(self, file: Any, encoding: str | None = None, name: str | None = None) -> None:
        self._path: Path | None = None
        self.folder: Path | None = None
        self._data = b""
        if isinstance(file, str | os.PathLike):
            self.name = name or os.fspath(file)
            if Path(file).is_file():
                self._path = Path(file)
            elif os.fspath(file) and Path(file).is_dir():
                self.folder = Path(file)
            else:  # A pipe can be read only once, and anything else raises here.
                with Path(file).open("rb") as stream:
                    self._data = _read_all(stream, self.name)
        elif hasattr(file, "read"):
            self.name = name or str(getattr(file, "name", "the file"))
            encoding = "utf-8" if isinstance(file, io.TextIOBase) else encoding
            self._data = _read_all(file, self.name)
        else:
            raise InputTypeError(f"Give a path or an open file, not a {type(file).__name__}.")
        self.given_encoding = encoding
        self._encoding: Encoding | None = None
        self._converted: dict[tuple[Any, ...], Any] = {}
        with self._stored() as stream:
            self.compressed = stream.read(2) == b"\x1f\x8b"
        with closing(self._unpacked()) as blocks:
            self.start = next(blocks, b"")
        found = (kind for kind, how in _FORMATS.items() if re.match(how, self.start))
        self.format = "parquet" if self.folder else next(found, "text")

    @property
    def encoding(self) -> Encoding:
        """The encoding of a file of text, which is read as far as it takes to tell."""
        if self._encoding is None:
            any(self._encoding for _ in self._text())
        self._encoding = self._encoding or Encoding("utf-8")
        return self._encoding

    @property
    def guessed_encoding(self) -> str | None:
        """The encoding of what has been read, if it was not given and is no UTF."""
        name = self._encoding.name if self._encoding and not self.given_encoding else "utf"
        return None if name.lower().startswith("utf") else name

    def open(self) -> BinaryIO:
        """Open the file's bytes. A gzipped one is unpacked into memory, so that it can seek."""
        return io.BytesIO(self.converted(Source._whole)) if self.compressed else self._stored()

    def converted(self, convert: Callable[..., Result], *arguments: Any) -> Result:
        """Convert the whole file, once for all that read it."""
        if (call := (convert, *arguments)) not in self._converted:
            self._converted[call] = convert(self, *arguments)
        return cast(Result, self._converted[call])

    def _whole(self) -> bytes:
        return _joined(self._unpacked(), self.name, "Unpack it first.")

    def _stored(self) -> BinaryIO:
        return self._path.open("rb") if self._path else io.BytesIO(self._data)

    def blocks(self, skip: int = 0) -> Iterator[bytes]:
        """Yield the text as UTF-8, without a byte order mark or the first `skip` bytes."""
        at = 0
        for block in self._text():
            if b"\0" in block:
                raise self._binary(self.line_at(at + block.index(b"\0")))
            yield block[max(skip - at, 0) :]
            at += len(block)

    def _text(self) -> Iterator[bytes]:
        blocks, n_bytes = self._unpacked(), 0
        for first in blocks:
            # Plain ASCII says nothing of the encoding, and is UTF-8 already.
            if self.given_encoding or not first.isascii() or b"\0" in first:
                break
            n_bytes += len(first)
            yield first
        else:
            return
        second = next(blocks, b"")
        found = self._encoding or find_encoding(first + second, not second, self.given_encoding)
        if found is None:
            raise self._binary()
        self._encoding = name, mark = found
        decoder = codecs.getincrementaldecoder(name)()
        try:
            for block in chain([first[len(mark) :], second], blocks):
                yield (text := decoder.decode(block).encode())
                n_bytes += len(text)
            yield decoder.decode(b"", final=True).encode()
        except UnicodeError as error:
            raise self.error(
                f"this is not {name} text. Save all of the file as UTF-8, or "
                + see("encoding")
                + ".",
                self.line_at(n_bytes) + block.count(b"\n", 0, getattr(error, "start", 0)),
            ) from None

    def _binary(self, line: int | None = None) -> InputError:
        remedy = "Save it as CSV, Parquet or .xlsx, or if it is UTF-16, " + see("encoding") + "."
        return self.error("this is binary data, not text. " + remedy, line)

    def line_at(self, offset: int) -> int:
        """Find the line of a byte of the text. Only errors need that, so it is read again."""
        line, block, blocks = 1, b"", self._text()
        while offset > 0:
            last, block = block[-1:], next(blocks)  # A CR's LF may be in the next block.
            line += count_lines(last + block[:offset]) - count_lines(last)
            offset -= len(block)
        return line

    def restore(self, data: bytes) -> bytes:
        """Put whole records back into the file's own encoding."""
        try:
            return data.decode().encode(self.encoding.name)
        except UnicodeEncodeError as error:
            text = error.object[error.start : error.end]
            raise self.error(f"its encoding cannot hold {text!r}. Save it as UTF-8.") from None

    def error(self, message: str, line: int | None = None) -> InputError:
        """Make an error that names the file, and perhaps the line."""
        return InputError(f"{self.name}{f', line {line}' if line else ''}: " + message)

    @contextmanager
    def reading(self, kind: str, remedy: str = "Save it again.") -> Iterator[None]:
        """Turn a library's failure to parse this file into our error."""
        try:
            yield
        except (FastPMFError, Warning, KeyboardInterrupt, SystemExit, GeneratorExit):
            raise
        except BaseException as error:  # Damage surfaces as errors of every type, Rust's panic too.
            cause = " ".join(str(error).split()) or type(error).__name__
            raise self.error(f"it cannot be read as {kind} ({cause}). " + remedy) from None

    def _unpacked(self) -> Generator[bytes]:
        with self._stored() as stored:
            if not self.compressed:
                yield from iter(lambda: stored.read(_READ), b"")
                return
            import pyarrow as pa

            stream, size = pa.input_stream(pa.PythonFile(stored, "r"), compression="gzip"), 0
            with self.reading("gzip, and may be cut short", "Copy it again."):
                while block := stream.read(_READ):
                    if (size := size + len(block)) > max(FREE_BYTES, MAX_EXPANSION * stored.tell()):
                        raise self.error(
                            f"it unpacks to over {MAX_EXPANSION} times its size, the limit. "
                            "If it is really a table, unpack it first."
                        )
                    yield block


def as_source(file: Any, encoding: str | None = None) -> Source:
    """Open a file, unless it is open already."""
    return file if isinstance(file, Source) else Source(file, encoding)


def _read_all(stream: Any, name: str) -> bytes:
    blocks = takewhile(len, map(stream.read, repeat(_READ)))
    as_bytes = (x.encode(errors="replace") if isinstance(x, str) else x for x in blocks)
    return _joined(as_bytes, name, "Save it to a file, and give the path.")


def _joined(blocks: Iterable[bytes], name: str, remedy: str) -> bytes:
    data = io.BytesIO()
    for block in blocks:
        data.write(block)
        check_memory(4 * data.tell(), f"Holding {name}", remedy)
    return data.getvalue()
