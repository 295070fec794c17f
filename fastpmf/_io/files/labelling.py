"""Turn a column's distinct cells into labels."""

import datetime as dt
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse, islice
from typing import Any

import numpy as np

from fastpmf._base.errors import listing, see
from fastpmf._io.files import suspects
from fastpmf._io.files.options import FileOptions
from fastpmf._io.files.text import (
    MARKERS,
    Number,
    caseless,
    clean,
    is_number_text,
    read_date,
    read_number,
)
from fastpmf._io.tables.choices import looks_like_choices
from fastpmf._io.tables.columns import Column, from_distinct
from fastpmf._io.tables.encode import Rules
from fastpmf._schema.guesses import MAX_UNBINNED
from fastpmf._schema.labels import Label, Name, is_number, key
from fastpmf._schema.schema import Spelling, Variable

# So few words, or so rare, among numbers are more likely faults than answers.
_STRAY_WORDS, _STRAY_SHARE = 3, 0.01
_SAMPLE_TEXTS = 500
_TRUTHS = {"true": True, "false": False}


class Labeller:
    """Labels the columns of one file. Each result has one row for each distinct cell.

    `kinds` holds the columns that are known to be "text", "datetime" or "choices".
    """

    def __init__(self, options: FileOptions, sep: bytes, kinds: Mapping[Name, str]) -> None:
        self._options, self._sep, self._kinds = options, sep, kinds
        self._decimal_votes = 0
        self._decimals: dict[Name, str] = {}
        self._notes: defaultdict[tuple[str, str], dict[Name, None]] = defaultdict(dict)
        # The usual markers that were taken as gaps, and the columns that held them.
        self._markers: dict[str, None] = {}
        self._marked: dict[Name, None] = {}

    def survey(self, columns: Iterable[Sequence[bytes]]) -> None:
        """Note the decimal mark of columns that show it, for those that do not."""
        for cells in columns:
            texts = [text for text in self._texts(cells[:200]) if text.casefold() not in MARKERS]
            readings = list(map(read_number, texts))
            if (None, None) not in readings and not suspects.are_code_lists(texts):
                self._decimal_votes += int(np.sign(_net_commas(readings)))

    def decimal(self, name: Name) -> str:
        """Return the decimal mark to write a column with: its own, or else the file's."""
        return (
            self._decimals.get(name) or self._options.decimal or _mark(self._decimal_votes) or "."
        )

    def notes(self) -> list[str]:
        """Say what was changed, once for each kind of change."""
        notes = [f"{what} {listing(names, 3)}{rest}" for (what, rest), names in self._notes.items()]
        if self._markers:
            names = listing(self._marked, 3)
            notes.append(f"read {listing(self._markers)} as gaps in {names} ({see('not_missing')})")
        return notes

    def _note(self, what: str, name: Name, rest: str = "") -> None:
        self._notes[what, rest][name] = None

    def learn(
        self, name: Name, cells: Sequence[bytes], counts: Sequence[int], ticks: bool = True
    ) -> Column:
        """Find a column's labels and how they are spelt."""
        options, texts = self._options, self._texts(cells)
        extra = tuple(clean(str(code)) for code in Rules(missing=options.missing).gaps(name))
        gaps = self._gaps(name, texts, extra)
        tally: Counter[str] = Counter()
        for text, count in zip(texts, counts, strict=True):
            if count and text not in gaps:
                tally[text] += count
            elif count and text.casefold() in MARKERS and text not in ("", *extra):
                self._markers[text] = self._marked[name] = None
        labels, spelling = self._interpret(name, tally)
        spelt = {key(labels[text]): text for text, _ in reversed(tally.most_common())}
        if len(spelt) < sum(
            1 for text, count in zip(texts, counts, strict=True) if count and text in tally
        ):
            self._note("merged different spellings of a value in", name)
        self._note_suspects(name, labels, spelling)
        blanks = any(count and not text for text, count in zip(texts, counts, strict=True))
        is_tick = len(spelt) == 1 and blanks and not any(map(suspects.is_denial, labels.values()))
        if is_tick and ticks and options.tick_boxes and "" not in extra:
            self._note("read", name, " as tick boxes, where blank is an answer")
            labels[""], spelt[""], spelling = "", "", replace(spelling, kind="tick")
        column = from_distinct([labels.get(text) for text in texts], np.arange(len(texts)))
        written = tuple(spelt[key(label)] for label in column.labels.tolist())
        return replace(column, spelling=replace(spelling, texts=written, missing=extra))

    def _note_suspects(self, name: Name, labels: dict[str, Label], spelling: Spelling) -> None:
        if spelling.kind == "number" and (codes := suspects.likely_missing_codes(labels.values())):
            what = f"kept {listing(codes)}, which may mean a gap, in"
            self._note(what, name, f" ({see('missing')})")
        is_free = spelling.kind == "text" and self._kinds.get(name) != "choices"
        if (
            is_free
            and not suspects.are_code_lists(labels)
            and looks_like_choices(list(islice(labels, _SAMPLE_TEXTS)))
        ):
            self._note("kept several answers to a cell as one in", name, f" ({see('multi')})")

    def like(self, variable: Variable, cells: Sequence[bytes]) -> Column:
        """Read a column as `variable` was read. What matches no level stays as it is."""
        spelling, texts = variable.spelling or Spelling("text"), self._texts(cells)
        given = Rules(missing=self._options.missing).gaps(variable.name)
        gaps = self._gaps(variable.name, texts, (*spelling.missing, *map(str, given)))
        known = {}
        if variable.edges is None:
            known = dict(zip(map(clean, variable.texts), variable.labels, strict=True))
            known |= dict(zip(variable.texts, variable.labels, strict=True))
        folded = (
            {_fold(text): label for text, label in known.items()} if self._options.fold_case else {}
        )
        parsed: dict[str, Any] = {}
        others = [text for text in texts if text not in gaps]
        if any(map(is_number, variable.labels)):
            parsed = self._numbers(variable.name, others, spelling.decimal)
        elif any(isinstance(label, dt.date) for label in variable.labels):
            parsed = self._dates(others, spelling.day_first)[0]

        def label(text: str) -> Label:
            if text in known and not (text in parsed and is_number(known[text])):
                return known[text]
            if text in gaps:
                return None
            return parsed[text] if text in parsed else folded.get(_fold(text), text)

        return from_distinct(list(map(label, texts)), np.arange(len(texts)))

    def _texts(self, cells: Sequence[bytes]) -> list[str]:
        texts = map(bytes.decode, cells)
        return list(map(clean, texts) if self._options.trim else texts)

    def _gaps(self, name: Name, texts: list[str], extra: Sequence[str]) -> set[str]:
        kept = {
            str(text).casefold() for text in Rules(missing=self._options.not_missing).gaps(name)
        }
        markers = (MARKERS - kept) | {text.casefold() for text in extra}
        gaps = {text for text in texts if text.casefold() in markers}
        if codes := {read_number(text)[0] for text in extra} - {None}:
            gaps.update(text for text in texts if _whole_or_point(text) in codes)
        return gaps

    def _interpret(self, name: Name, tally: Counter[str]) -> tuple[dict[str, Label], Spelling]:
        options, texts = self._options, list(tally)
        kind = self._kinds.get(name)
        if kind == "datetime" and options.parse_dates:
            with suppress(ValueError):  # Any other cell makes the column text.
                return {text: dt.datetime.fromisoformat(text) for text in texts}, Spelling("date")
        if kind is None and options.decimal != "," and suspects.are_code_lists(texts):
            kind = "text"
            rest = f" as written, since 1,2 may list two codes ({see('multi')})"
            self._note("kept", name, rest)
        if kind in ("text", "choices"):
            return {text: text for text in texts}, Spelling("text")
        if options.parse_numbers:
            words = list(islice(filterfalse(is_number_text, texts), _STRAY_WORDS + 1))
            if not words:
                numbers = self._numbers(name, texts, None)
                return numbers, Spelling("number", decimal=self._decimals.get(name))
            rare = sum(tally[word] for word in words) <= _STRAY_SHARE * tally.total()
            if len(words) <= _STRAY_WORDS and (rare or len(texts) - len(words) > MAX_UNBINNED):
                self._note("read", name, f" as text because of {listing(words)} ({see('missing')})")
            if {text.casefold() for text in texts} == set(_TRUTHS):
                return {text: _TRUTHS[text.casefold()] for text in texts}, Spelling("text")
        if options.parse_dates and texts and all(read_date(text) != (None, None) for text in texts):
            dates, day_first = self._dates(texts, None)
            if len(dates) == len(texts):
                return dates, Spelling("date", day_first=day_first)
            rest = f" as text, since day and month are ambiguous ({see('day_first')})"
            self._note("kept", name, rest)
        commonest: dict[Hashable, str] = {}
        labels = {
            text: commonest.setdefault(self._fold(text), text) for text, _ in tally.most_common()
        }
        return labels if len(commonest) > 1 else {text: text for text in texts}, Spelling("text")

    def _fold(self, text: str) -> Hashable:
        folded = _fold(text) if self._options.parse_numbers else caseless(text)
        return folded if self._options.fold_case or not isinstance(folded, str) else text

    def _numbers(self, name: Name, texts: list[str], earlier: str | None) -> dict[str, Number]:
        """Read the texts that are numbers, under the decimal mark that the evidence favours."""
        readings = list(map(read_number, texts))
        decimal = (
            self._options.decimal
            or _mark(_net_commas(readings))
            or earlier
            or _mark(self._decimal_votes)
        )
        if decimal is None:
            decimal = "," if self._sep == b";" else "."
            torn = [
                t
                for t, (a, b) in zip(texts, readings, strict=True)
                if None not in (a, b) and a != b
            ]
            if torn and (self._sep == b";" or "," in torn[0]):
                value = read_number(torn[0])[decimal == ","]
                self._note(f"read {torn[0]!r} as {value} in", name, f" ({see('decimal')})")
        if any(point != comma for point, comma in readings):
            self._decimals[name] = decimal
        numbers = {}
        for text, (point, comma) in zip(texts, readings, strict=True):
            first, second = (comma, point) if decimal == "," else (point, comma)
            if (value := second if first is None else first) is not None:
                numbers[text] = value
        whole = all(value == int(value) for value in numbers.values())
        return {text: int(v) if whole else float(v) for text, v in numbers.items()}

    def _dates(
        self, texts: list[str], earlier: bool | None
    ) -> tuple[dict[str, dt.date], bool | None]:
        """Read the texts that are dates, but for those whose day and month stay ambiguous."""
        readings = list(map(read_date, texts))
        orders = {month is None for day, month in readings if (day is None) != (month is None)}
        day_first = self._options.day_first
        if day_first is None and len(orders) < 2:
            day_first = orders.pop() if orders else earlier
        dates = {}
        for text, (day, month) in zip(texts, readings, strict=True):
            settled = day_first is not None or day == month or None in (day, month)
            if settled and (date := (day or month) if day_first else (month or day)):
                dates[text] = date
        return dates, day_first


def _net_commas(readings: Iterable[tuple[Number | None, Number | None]]) -> int:
    """Count the texts that need a decimal comma, less those that need a point."""
    return sum((point is None) - (comma is None) for point, comma in readings)


def _mark(comma_votes: int) -> str | None:
    return None if comma_votes == 0 else "," if comma_votes > 0 else "."


def _whole_or_point(text: str) -> Number | None:
    point, comma = read_number(text)
    return comma if point is None else point


def _fold(text: str) -> Hashable:
    """Return what the spellings of one label in a text column have in common."""
    if (
        text[:1].isdigit()
        and isinstance(value := _whole_or_point(text), int | float)
        and value == int(value)
    ):
        return int(value)
    return caseless(text)
