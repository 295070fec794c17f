"""The files of SPSS, Stata and SAS, as codes and their codebooks."""

import codecs
import datetime as dt
import io
import math
import pickle
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fastpmf._base.errors import import_extra, see
from fastpmf._io.files.codebook import Codebook
from fastpmf._io.files.format import Batch, Format, with_whole_numbers
from fastpmf._io.files.source import Source
from fastpmf._io.files.text import clean
from fastpmf._io.tables.columns import Column, from_distinct, from_objects
from fastpmf._io.tables.tables import Table
from fastpmf._schema.labels import Label, Name, is_number

# Each format's function in pyreadstat, the extra that installs it, and its name in a message.
_READERS = {
    "spss": ("read_sav", "spss", "an SPSS file"),
    "portable": ("read_por", "spss", "an SPSS portable file"),
    "stata": ("read_dta", "stata", "a Stata file"),
    "sas": ("read_sas7bdat", "sas", "a SAS file"),
    "xport": ("read_xport", "sas", "a SAS transport file"),
}
_CHILD = """
import io, pickle, sys
sys.path[:], function, data, options = pickle.load(sys.stdin.buffer)
import pyreadstat
pickle.dump(getattr(pyreadstat, function)(io.BytesIO(data), **options), sys.stdout.buffer)
"""
_DAY = 86_400
# The display formats that make a number a time. pyreadstat would convert these itself, but it
# refuses the file for one date that cannot be, and makes 16:00 of 40 hours.
_TIMES = re.compile(
    r"(?P<date>[AEJS]?DATE|WEEKDAT[EX]|(?:MMDDYY|DDMMYY|YYMMDD)[A-Z]?|\w+8601DA|%t?d.*)[\d.]*|"
    r"(?P<time>D?TIME|HHMM|TOD|TIMEAMPM|\w+8601TM|%tcHH:MM(?::SS)?)[\d.]*|"
    r"(?P<moment>DATETIME|YMDHMS|DTDATE|(?:DATE|MDY)AMPM|\w+8601D[TN]|%t[cC].*)[\d.]*"
)


class Statistics(Format):
    """A file that pyreadstat reads whole."""

    def _open(self, known: Mapping[str, Name]) -> None:
        self._columns, books = self.source.converted(_read)
        self.names = tuple(self._columns)
        self.books |= books
        if _takes_an_encoding(self.source):
            self.ignores = tuple(name for name in self.ignores if name != "encoding")

    def batches(self, whole: bool) -> Iterator[Batch]:
        """Yield all the rows at once. Declared missing codes are still in them."""
        n_rows = max(map(len, self._columns.values()), default=0)
        yield Batch(self.source.name, Table(self.names, n_rows, self._columns.__getitem__))


def _read(source: Source) -> tuple[dict[Name, Column], dict[Name, Codebook]]:
    function, extra, kind = _READERS[source.format]
    pyreadstat = import_extra("pyreadstat", extra)
    options: dict[str, Any] = {"output_format": "dict", "disable_datetime_conversion": True}
    if source.format not in ("xport", "portable"):
        options["user_missing"] = True
    if (given := source.given_encoding) and _takes_an_encoding(source):
        # iconv knows Python's own name of a codec, but for those of the Mac.
        name = codecs.lookup(given).name.replace("_", "-")
        options["encoding"] = given if name.startswith("mac") else name
    remedy = "Save it again, or if its text is at fault, " + see("encoding") + "."
    with source.reading(kind, remedy), source.open() as stream:
        if _can_start_python():
            cells, about = _in_a_child(function, stream.read(), options)
        else:
            cells, about = getattr(pyreadstat, function)(io.BytesIO(stream.read()), **options)
    found = {name: _column(name, cells[name], about, extra) for name in cells}
    return {n: column for n, (column, _) in found.items()}, {n: b for n, (_, b) in found.items()}


def _takes_an_encoding(source: Source) -> bool:
    """Return whether a file's text can be in any encoding. Stata's is UTF-8 from format 118 on."""
    is_utf8 = source.start[:31].endswith((b">118", b">119", b">120", b">121"))
    return not is_utf8 and source.format != "portable"


def _can_start_python() -> bool:
    """Return whether `sys.executable` is Python, and not a frozen app or the host of a plug-in."""
    is_python = Path(sys.executable or "").name.lower().startswith(("python", "pypy"))
    return is_python and not getattr(sys, "frozen", False)


def _in_a_child(function: str, data: bytes, options: Mapping[str, Any]) -> Any:
    """Call pyreadstat in a process of its own, since some damaged files crash it."""
    request = pickle.dumps(([*map(str, sys.path)], function, data, options))
    command = [sys.executable, "-P", "-c", _CHILD]
    done = subprocess.run(command, input=request, capture_output=True, check=False)
    if done.returncode:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ValueError(last_line.partition(": ")[2] or "it is damaged")
    return pickle.loads(done.stdout)


def _column(name: Name, cells: list[Any], about: Any, program: str) -> tuple[Column, Codebook]:
    # Missing codes that come as letters among numbers are written as Stata and SAS do: .a to .z.
    letters = {letter: f".{letter}" for letter in about.missing_user_values.get(name, ())}
    column = with_whole_numbers(from_objects(cells, name))
    # These programs have no gap for text, other than an empty one.
    codes = [None if code == "" else letters.get(code, code) for code in column.labels.tolist()]
    labels = {
        letters.get(code) or _as_found(code): label
        for code, label in about.variable_value_labels.get(name, {}).items()
        if label and (isinstance(code, str) or math.isfinite(code))
    }
    ranges = about.missing_ranges.get(name, ())
    every = dict.fromkeys([*codes, *labels] if ranges else ())
    missing = (*(x for x in every if any(_is_within(x, **r) for r in ranges)), *letters.values())
    if form := _TIMES.fullmatch(about.original_variable_types.get(name) or ""):
        times = _as_times([x for x in codes if is_number(x) and x not in missing], form, program)
        codes, labels = [times.get(code, code) for code in codes], {}
    is_nominal = about.variable_measure.get(name) == "nominal" and column.labels.dtype.kind == "i"
    is_single = about.readstat_variable_types[name] == "float"
    book = Codebook(labels, missing, is_nominal, is_single)
    return from_distinct(codes, column.index - np.int64(1)), book


def _as_found(code: Label) -> Label:
    """Write a code as the cleaner meets it in the column."""
    return clean(code) if isinstance(code, str) else int(code) if code == int(code) else code


def _is_within(code: Label, lo: Label, hi: Label) -> bool:
    is_alike = type(code) is type(lo) or (is_number(code) and is_number(lo))
    return is_alike and bool(lo <= code <= hi)


def _as_times(numbers: list[Label], form: re.Match[str], program: str) -> dict[Label, Label]:
    """Give each number its date or time, or None if it cannot be one."""
    kind = form.lastgroup
    origin = dt.datetime(1582, 10, 14) if program == "spss" else dt.datetime(1960, 1, 1)
    unit = _DAY if kind == "date" and program != "spss" else 0.001 if program == "stata" else 1
    are_durations = form["time"] == "DTIME" or not all(0 <= x * unit < _DAY for x in numbers)

    def time(number: Label) -> Label:
        try:
            duration = dt.timedelta(seconds=number * unit)
            moment = origin + duration
        except OverflowError:
            return None
        if kind == "time":
            return duration if are_durations else moment.time()
        return moment.date() if kind == "date" else moment

    return {number: time(number) for number in numbers}
