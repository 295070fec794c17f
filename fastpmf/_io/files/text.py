"""A cell's text as a missing marker, a number or a date."""

import datetime as dt
import math
import re
import unicodedata
from collections.abc import Collection
from typing import TypeAlias

Number: TypeAlias = int | float

_SPREADSHEET_ERRORS = (
    *("#n/a", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!", "#spill!", "#calc!"),
    *("#blocked!", "#busy!", "#connect!", "#field!", "#getting_data", "#python!", "#unknown!"),
)
MARKERS = frozenset({"", "?", ".", "na", "n/a", "nan", "null", *_SPREADSHEET_ERRORS})
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

_ODD_SPACES = {0xA0: " ", 0x2007: " ", 0x2009: " ", 0x202F: " ", 0x200B: None, 0xFEFF: None}
_TYPOGRAPHY = {
    **str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--"),
    **{wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)},
}
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]{1,2}|\.[0-9]{4,})?")
_NUMBERS = {
    decimal: re.compile(
        rf"([+-]?)(0|[1-9][0-9]*|[1-9][0-9]{{0,2}}([{group} '])(?:[0-9]{{2,3}}\3)*[0-9]{{3}}|"
        rf"(?=[{decimal}][0-9]))(?:[{decimal}]([0-9]+))?([eE][+-]?[0-9]{{1,3}})?"
    )
    for decimal, group in (".,", ",.")
}
_MIDNIGHT = r"(?:[ T](?:0?0:00(?::00(?:\.0+)?)?Z?|12:00(?::00)? AM))?"
_YEAR_FIRST = re.compile(r"([0-9]{4})([-/.])([0-9]{1,2})\2([0-9]{1,2})" + _MIDNIGHT)
_YEAR_LAST = re.compile(r"([0-9]{1,2})([-/.])([0-9]{1,2})\2([0-9]{4}|[0-9]{2})" + _MIDNIGHT)
_DAY, _MONTH = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th|\.)?", r"(?P<month>[A-Za-z]{3,9})\.?"
_NAMED = [
    re.compile(rf"{first}[ -]{second},?[ -](?P<year>[0-9]{{4}}|[0-9]{{2}}){_MIDNIGHT}")
    for first, second in ((_DAY, _MONTH), (_MONTH, _DAY))
]
_MONTHS = "january february march april may june july august september october november december"


def as_text(value: object) -> str:
    """Write a value as a sheet shows it: 3.0 is 3."""
    is_whole = isinstance(value, float) and value.is_integer()
    return f"{value:.0f}" if is_whole else str(value)


def clean(text: str) -> str:
    """Trim a cell, and normalise its spaces, line breaks and accents."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_ODD_SPACES))
    trimmed = text.strip().strip("\x1a")
    if "\r" in trimmed:
        trimmed = trimmed.replace("\r\n", "\n").replace("\r", "\n")
    if text[:1] == " " and len(trimmed) > 1 and trimmed[0] == trimmed[-1] == '"':
        return trimmed[1:-1].replace('""', '"').strip()  # Quoted, after a space.
    # This is how spreadsheets, and our own output, keep a formula as text.
    return trimmed[1:] if trimmed[:1] == "'" and trimmed[1:].startswith(FORMULA_STARTS) else trimmed


def caseless(text: str) -> str:
    """Drop a label's case and full stop, and what word processors and wide keyboards do to it."""
    folded = (text if text.isascii() else text.translate(_TYPOGRAPHY)).casefold()
    return folded.removesuffix(".") if folded[-2:-1].isalpha() else folded


def read_number(text: str) -> tuple[Number | None, Number | None]:
    """Read a text with a decimal point, and with a decimal comma. Leading zeros mean a code."""
    if len(text) > 40:
        return None, None
    if plain := _PLAIN_NUMBER.fullmatch(text):
        return (float(text), None) if plain[1] else (int(text),) * 2
    text = text.translate(_TYPOGRAPHY).replace("\u2212", "-")
    return _number(_NUMBERS["."].fullmatch(text)), _number(_NUMBERS[","].fullmatch(text))


def _number(match: re.Match[str] | None) -> Number | None:
    if match is None:
        return None
    sign, whole, group, fraction, exponent = match.groups("")
    digits = sign + (whole.replace(group, "") if group else whole or "0")
    if not exponent and not fraction.strip("0"):
        return int(digits)
    value = float(f"{digits}.{fraction or 0}{exponent}")
    return value if math.isfinite(value) else None


def whole_or_point(text: str) -> Number | None:
    """Read a number whose decimal mark is unknown, with a point if that is possible."""
    point, comma = read_number(text)
    return comma if point is None else point


def is_numeral(text: str) -> bool:
    """Return whether a text is a number, or a code of digits with leading zeros."""
    return text.isdecimal() or is_number_text(text)


def is_number_text(text: str) -> bool:
    """Return whether a text is a number under either convention."""
    return read_number(text) != (None, None)


def read_date(text: str) -> tuple[dt.date | None, dt.date | None]:
    """Read a text as a date with the day first, and with the month first."""
    if match := _YEAR_FIRST.fullmatch(text):
        return (_date(match[1], int(match[3]), int(match[4])),) * 2
    if match := _YEAR_LAST.fullmatch(text):
        first, mark, second, year = match.groups()
        if len(year) == 2 and mark != "/" and len(first + second) < 4:
            return None, None  # More likely a version or a code.
        day_first = _date(year, int(second), int(first))
        return day_first, day_first if mark == "." else _date(year, int(first), int(second))
    for pattern in _NAMED:
        if match := pattern.fullmatch(text):
            for month, name in enumerate(_MONTHS.split(), 1):
                if name.startswith(match["month"].lower()):
                    return (_date(match["year"], month, int(match["day"])),) * 2
    return None, None


def read_dates(
    texts: Collection[str], day_first: bool | None, earlier: bool | None = None
) -> tuple[dict[str, dt.date], bool | None]:
    """Read the texts that are dates, but for those whose day and month stay ambiguous."""
    readings = list(map(read_date, texts))
    orders = {month is None for day, month in readings if (day is None) != (month is None)}
    if day_first is None and len(orders) < 2:
        day_first = orders.pop() if orders else earlier
    dates = {}
    for text, (day, month) in zip(texts, readings, strict=True):
        settled = day_first is not None or day == month or None in (day, month)
        if settled and (date := (day or month) if day_first else (month or day)):
            dates[text] = date
    return dates, day_first


def _date(year: str, month: int, day: int) -> dt.date | None:
    # Excel, which writes most years of two digits, takes 30 to 99 for the 1900s.
    century = 0 if len(year) == 4 else 2000 if int(year) < 30 else 1900
    try:
        return dt.date(century + int(year), month, day)
    except ValueError:
        return None
