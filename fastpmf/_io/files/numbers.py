"""Read columns of text as numbers, and write numbers as those columns do."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from fastpmf._base.errors import hint
from fastpmf._io.files import suspects
from fastpmf._io.files.notes import Notes
from fastpmf._io.files.text import MARKERS, Number, as_text, is_number_text, read_number
from fastpmf._schema.labels import Array, Name, object_array

# For each decimal mark, numbers as programs write them. A float holds any whole one exactly.
_PLAIN = {
    mark: re.compile(rf"-?(?:0|[1-9][0-9]{{0,13}})(?:[{mark}][0-9]{{1,20}})?(?:[eE]-[0-9][0-9]?)?")
    for mark in ".,"
}
_CURRENCY = "(?:[A-Z]{0,2}[$\xa2-\xa5\u0e3f\u20a0-\u20bf])"
_AMOUNT = re.compile(rf"([-\u2212]?)({_CURRENCY} ?)?(.*[0-9])( ?%| ?{_CURRENCY})?")


class Numbers:
    """One file's numbers. Its decimal mark is `given`, or else found, or else the `usual` one."""

    def __init__(self, given: str | None, usual: str, notes: Notes) -> None:
        self._given, self._usual, self._notes = given, usual, notes
        self._comma_votes = 0
        self._decimals: dict[Name, str] = {}
        # For a column with a currency or percent sign: one cell's prefix, digits and suffix.
        self._examples: dict[Name, tuple[str, ...]] = {}

    def survey(self, texts: list[str]) -> None:
        """Note the decimal mark of a column that shows it, for those that do not."""
        texts = [text for text in texts if text.casefold() not in MARKERS]
        readings = list(map(read_number, texts))
        if (None, None) not in readings and not suspects.are_code_lists(texts):
            self._comma_votes += max(-1, min(_net_commas(readings), 1))

    def read(self, name: Name, texts: list[str], earlier: str | None) -> Array:
        """Give each text its number or None, under the decimal mark that the evidence favours."""
        expected = self._given or earlier or _mark(self._comma_votes)
        mark = expected or "."
        has_mark = any(mark in text for text in texts)
        # Plain numbers that bear out the expected mark need no second reading, and no note.
        is_settled = expected or self._usual == mark or not has_mark
        if is_settled and all(map(_PLAIN[mark].fullmatch, texts)):
            if has_mark:
                self._decimals[name] = mark
            # Adding zero makes 0 of -0.
            plain: Array = np.array([float(text.replace(",", ".")) for text in texts]) + 0.0
            return plain if (plain % 1).any() else plain.astype(np.int64)
        return self._read_both_ways(name, texts, earlier)

    def _read_both_ways(self, name: Name, texts: list[str], earlier: str | None) -> Array:
        readings = {text: read_number(text) for text in texts}
        others = [text for text, both in readings.items() if both == (None, None)]
        readings |= self._amounts(name, others)
        own = _mark(_net_commas(readings.values()))
        decimal = self._given or own or earlier or _mark(self._comma_votes)
        if decimal is None:
            decimal = self._usual
            torn = next((t for t, (a, b) in readings.items() if a != b and None not in (a, b)), "")
            if torn and (decimal == "," or "," in torn):
                value = readings[torn][decimal == ","]
                self._notes.note(f"read {torn!r} as {value} in", name, hint("decimal"))
        if any(point != comma for point, comma in readings.values()):
            self._decimals[name] = decimal
        numbers = {}
        for text, (point, comma) in readings.items():
            first, second = (comma, point) if decimal == "," else (point, comma)
            if (value := second if first is None else first) is not None:
                numbers[text] = value
        kind = int if all(value == int(value) for value in numbers.values()) else float
        return object_array(kind(numbers[text]) if text in numbers else None for text in texts)

    def _amounts(
        self, name: Name, texts: list[str]
    ) -> dict[str, tuple[Number | None, Number | None]]:
        """Read the numbers that bear the column's commonest currency or percent sign."""
        matches = [m for m in map(_AMOUNT.fullmatch, texts) if m and (m[2] or m[4])]
        signs = [(match[2] or match[4]).strip() for match in matches]
        if not signs:
            return {}
        usual = Counter(signs).most_common(1)[0][0]
        matches = [match for match, sign in zip(matches, signs, strict=True) if sign == usual]
        self._examples[name] = max(matches, key=lambda match: len(match[3])).groups("")[1:]
        return {match[0]: read_number(match[1] + match[3]) for match in matches}

    def own_decimal(self, name: Name) -> str | None:
        """Return the decimal mark that a column was read with, if that mattered."""
        return self._decimals.get(name)

    def write(self, name: Name, number: Number) -> str:
        """Write a number like the others of its column, or else with the file's decimal mark."""
        decimal = self._decimals.get(name) or self._given or _mark(self._comma_votes) or "."
        if name not in self._examples:
            return as_text(number).replace(".", decimal)
        prefix, digits, suffix = self._examples[name]
        whole, _, fraction = digits.partition(decimal)
        places = max(len(fraction), len(as_text(number).partition(".")[2]))
        marks = {ord(","): whole.strip("+-0123456789")[:1], ord("."): decimal}
        return "-" * (number < 0) + prefix + f"{abs(number):,.{places}f}".translate(marks) + suffix


def is_amount(text: str) -> bool:
    """Return whether a text is a number, with or without a currency or percent sign."""
    return (match := _AMOUNT.fullmatch(text)) is not None and is_number_text(match[3])


def _net_commas(readings: Iterable[tuple[Number | None, Number | None]]) -> int:
    """Count the texts that need a decimal comma, less those that need a point."""
    return sum((point is None) - (comma is None) for point, comma in readings)


def _mark(comma_votes: int) -> str | None:
    return None if comma_votes == 0 else "," if comma_votes > 0 else "."
