"""Find a file's one encoding."""

import codecs
import re
from typing import NamedTuple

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
