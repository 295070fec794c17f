"""Tell what a column's texts stand for: numbers, dates, or the spellings of a few answers."""

import datetime as dt
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from itertools import islice

import numpy as np

from fastpmf._base.checks import Ints
from fastpmf._base.errors import InputError, hint, listing, option
from fastpmf._io.files import suspects
from fastpmf._io.files.codebook import Codes
from fastpmf._io.files.format import Format
from fastpmf._io.files.notes import Notes
from fastpmf._io.files.numbers import Numbers, is_amount
from fastpmf._io.files.options import FileOptions
from fastpmf._io.files.text import as_text, caseless, clean, read_date, read_dates, whole_or_point
from fastpmf._io.tables.columns import Column, from_distinct
from fastpmf._io.tables.lookup import find_names
from fastpmf._schema.labels import Array, Label, Name, is_number, object_array
from fastpmf._schema.schema import Spelling, Variable

# So many of a column's values show its decimal mark, and whether it has any numbers.
SAMPLE = 200
_TRUTHS = {"true": True, "false": False}


class Speller:
    """Labels the text of one file. A result has a row for each of the values, which are no gaps."""

    def __init__(self, options: FileOptions, format_: Format, notes: Notes) -> None:
        self._options, self._books, self._notes = options, format_.books, notes
        # The columns that are known to be multiple choices.
        self.choices = {*find_names(options.multi or (), format_.names), *format_.lists}
        usual = "," if format_.layout and format_.layout.sep == b";" else "."
        self.numbers = Numbers(format_.decimal or options.decimal, usual, notes)
        # For each column that holds codes where its model has labels, the code of each label.
        self.codes: dict[Name, dict[Label, Label]] = {}

    def learn(self, name: Name, values: Array, sizes: Ints, raw: Column, guess: bool) -> Column:
        """Find the labels of some of a raw column's values, and the commonest spelling of each."""
        texts = list(map(as_text, values.tolist()))
        totals = dict.fromkeys(texts, 0)
        for text, size in zip(texts, sizes.tolist(), strict=True):
            totals[text] += size
        labels, spelling = self._interpret(name, texts, Counter(totals), guess)
        column = _as_column(labels, raw.categorical)
        commonest = np.argsort([-totals[text] for text in texts], kind="stable")
        places, firsts = np.unique(column.index[commonest], return_index=True)
        written = tuple(object_array(texts)[commonest[firsts[places > 0]]])
        if len(written) < np.count_nonzero(column.index):
            self._notes.note("merged different spellings of a value in", name)
        return replace(column, spelling=replace(spelling, texts=written), ranked=raw.ranked)

    def _interpret(
        self, name: Name, texts: list[str], tally: Counter[str], guess: bool
    ) -> tuple[Array, Spelling]:
        """Give each text its label, or None if it is a gap."""
        options, parsed = self._options, self._books[name].parsed
        as_written = object_array(texts), Spelling("text")
        if name in self.choices:
            return as_written
        if parsed and options.decimal != "," and suspects.are_code_lists(texts):
            rest = " as written, since 1,2 may list two codes" + hint("multi")
            self._notes.note("kept", name, rest)
            return as_written
        may_parse = options.parse_numbers and "numbers" in parsed
        if may_parse and (numbers := self._as_numbers(name, texts, tally, guess)) is not None:
            return numbers, Spelling("number", decimal=self.numbers.own_decimal(name))
        if may_parse and len(tally) < SAMPLE and {x.casefold() for x in tally} == set(_TRUTHS):
            return object_array(_TRUTHS[text.casefold()] for text in texts), Spelling("text")
        if options.parse_dates and "dates" in parsed and all(map(any, map(read_date, tally))):
            dates, day_first = read_dates(tally, options.day_first)
            if len(dates) == len(tally):
                return object_array(map(dates.get, texts)), Spelling("date", day_first=day_first)
            rest = " as text, since day and month are ambiguous" + hint("day_first")
            self._notes.note("kept", name, rest)
        commonest: dict[Hashable, str] = {}
        labels = {
            text: commonest.setdefault(_fold(text, may_parse, options.fold_case), text)
            for text, _ in tally.most_common()
        }
        if suspects.needs_its_case(labels, tally):
            return as_written
        return object_array(map(labels.get, texts)), Spelling("text")

    def _as_numbers(
        self, name: Name, texts: list[str], tally: Counter[str], guess: bool
    ) -> Array | None:
        """Read a column of numbers, without its few words. Any other column gives None."""
        if not any(map(is_amount, islice(tally, SAMPLE))):
            return None
        if suspects.are_versions(tally) and not self._options.decimal:
            rest = " as text, since .10 is not .1 there" + hint("decimal")
            self._notes.note("kept", name, rest)
            return None
        numbers = self.numbers.read(name, texts, None)
        if words := {texts[n]: tally[texts[n]] for n, x in enumerate(numbers) if x is None}:
            answers = Codes.given(self._options.not_missing, name)
            if not (guess and suspects.are_slips(words, tally)) or any(x in answers for x in words):
                return None
            what = f"read {listing(words)} as gaps among the numbers of"
            self._notes.note(what, name, hint("not_missing"))
        return numbers

    def like(self, name: Name, variable: Variable, values: Array) -> Column:
        """Find the level, the number or the date that each value stands for."""
        texts, spelling = list(map(as_text, values.tolist())), variable.spelling or Spelling("text")
        # A level's other spelling stays, so that the column is filled in that one.
        known = {str(synonym): synonym for synonym in variable.synonyms}
        if variable.edges is None:
            known |= dict(zip(map(clean, variable.texts), variable.labels, strict=True))
            known |= dict(zip(variable.texts, variable.labels, strict=True))
        known |= self._by_code(name, variable, texts)
        parsed = np.full(len(texts), None)
        if any(map(is_number, variable.labels)):
            parsed = self.numbers.read(name, texts, spelling.decimal)
        elif any(isinstance(label, dt.date) for label in variable.labels):
            dates = read_dates(texts, self._options.day_first, spelling.day_first)[0]
            parsed = object_array(map(dates.get, texts))
        if parsed.dtype != object and all(map(is_number, known.values())):
            return _as_column(parsed)
        options = self._options.parse_numbers, self._options.fold_case
        folded = {_fold(text, *options): label for text, label in known.items()}

        def label(text: str, value: Label, read: Label) -> Label:
            if text in known and (read is None or not is_number(known[text])):
                return known[text]
            return folded.get(_fold(text, *options), value) if read is None else read

        return _as_column(object_array(map(label, texts, values.tolist(), parsed.tolist())))

    def _by_code(self, name: Name, variable: Variable, texts: list[str]) -> dict[str, Label]:
        """Where the code 1 has the label "2", tell from the whole column which of them it holds."""
        book = variable.spelling.codebook if variable.spelling and not variable.numeric else ()
        if variable.synonyms or not (self._books[name].parsed and self._options.parse_numbers):
            return {}
        by_code, labels = {str(code): label for code, label in book}, {label for _, label in book}
        if name not in self.codes and any(by_code.get(text, text) != text for text in texts):
            as_codes, as_labels = (sum(map(x.__contains__, texts)) for x in (by_code, labels))
            if as_codes == as_labels:
                raise InputError(
                    f"{name!r} holds {listing(texts, 3)}, which could be its codes or its labels. "
                    f"If they are labels, turn off {option('parse_numbers')}. If they are codes, "
                    "give a file with value labels, or replace them by theirs."
                )
            self.codes[name] = {label: code for code, label in book if as_codes > as_labels}
        return by_code if self.codes.get(name) else {}


def _fold(text: str, numbers: bool, case: bool) -> Hashable:
    """Return what the spellings of one label in a column of text have in common."""
    value = whole_or_point(text) if numbers and text[:1].isdigit() else None
    if value is not None and value == int(value):
        return int(value)
    return caseless(text) if case else text


def _as_column(labels: Array, categorical: bool = False) -> Column:
    """Give a row to each label. Categories keep their order."""
    if labels.dtype == object:
        rows = np.arange(len(labels))
        return from_distinct(labels.tolist(), rows, categorical=categorical, ordered=categorical)
    distinct, places = np.unique(labels, return_inverse=True)
    return Column(distinct, places.astype(np.uint32) + 1)
