"""Turn a column's distinct raw values into labels, by the same rules in every format."""

import datetime as dt
from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import replace
from itertools import islice

import numpy as np

from fastpmf._base.checks import Ints, Mask
from fastpmf._base.errors import InputError, listing, option, see
from fastpmf._io.files import suspects
from fastpmf._io.files.codebook import Codebook
from fastpmf._io.files.format import Format
from fastpmf._io.files.missing import Codes
from fastpmf._io.files.notes import Notes
from fastpmf._io.files.numbers import Numbers, is_amount
from fastpmf._io.files.options import FileOptions
from fastpmf._io.files.text import (
    MARKERS,
    as_text,
    caseless,
    clean,
    read_date,
    read_dates,
    whole_or_point,
)
from fastpmf._io.tables.boxes import with_blanks
from fastpmf._io.tables.columns import Column, from_distinct
from fastpmf._io.tables.lookup import find_names
from fastpmf._schema.identifiers import LEAST_CELLS
from fastpmf._schema.labels import Array, Label, Name, is_number, key, label_array, sort_order
from fastpmf._schema.schema import BLANK, Spelling, Variable

# So many of a column's values show its decimal mark, and whether it has any numbers.
_SAMPLE = 200
_TRUTHS = {"true": True, "false": False}


class Cleaner:
    """Labels one file's columns.

    A result has a row for a null, and then one for each raw value, so `take(raw.index)` gives it
    the raw column's rows.
    """

    def __init__(self, options: FileOptions, format_: Format, notes: Notes) -> None:
        self._options, self._books, self._notes = options, format_.books, notes
        # The columns that are known to be multiple choices.
        self.choices = {*find_names(options.multi or (), format_.names), *format_.lists}
        self._na_is_a_gap = format_.writes_na
        usual = "," if format_.layout and format_.layout.sep == b";" else "."
        self.numbers = Numbers(format_.decimal or options.decimal, usual, notes)
        # For each column that holds codes where its model has labels, the code of each label.
        self.codes: dict[Name, dict[Label, Label]] = {}

    def survey(self, values: Array) -> None:
        """Note what one column shows of the whole file's habits. Call this before the others."""
        texts = [clean(value) for value in values[:_SAMPLE].tolist() if isinstance(value, str)]
        self.numbers.survey(texts)
        if values.dtype == object and "NA" in values:
            self._na_is_a_gap |= not suspects.is_na_a_code(texts)

    def learn(self, name: Name, raw: Column, counts: Ints, guess: bool = True) -> Column:
        """Find a column's labels and their spelling, given the counts of nulls and of each value.

        Unless it may `guess`, the column loses no word among its numbers. Beside a lone label, an
        empty cell is kept as "", since the column may be a tick box.
        """
        book, given = self._books[name], Codes.given(self._options.missing, name)
        values, sizes = self._trimmed(book.as_typed(raw.labels)), counts[1:]
        gone = [*self._declared(name), *_labelled_as(given, book)]
        kept = (sizes > 0) & ~Codes([*given.texts, *gone]).among(values)
        # A value label such as "NA" is a gap, as it would be in the same table as text.
        shown = values[kept].tolist() if book.labels or values.dtype == object else []
        texts = [text for x in shown if isinstance(text := book.labels.get(x, x), str)]
        usual = self._markers(name)
        markers = [text for text in texts if text.casefold() in usual]
        if "NA" in markers and not self._na_is_a_gap and suspects.is_na_a_code(texts):
            self._notes.note("kept 'NA' as one of the codes of", name, f" ({see('missing')})")
            markers = [text for text in markers if text != "NA"]
        self._notes.note_markers(name, markers)
        gone += [code for code, label in book.labels.items() if label in markers]
        kept &= ~_are_among(values, [*markers, *gone])
        blanks = np.append(True, _are_among(values, [""])) & (counts > 0)

        values, sizes = _narrowed(values[kept]), sizes[kept]
        if book.names_the_levels(values, sizes):
            column, book = book.labelled(values, {}), replace(book, labels=book.texts(values, {}))
        elif self._is_text(values, book):
            column = self._learn_text(name, values, sizes, raw, guess)
        else:
            # SPSS calls an id nominal too.
            are_names = book.nominal and not LEAST_CELLS <= sizes.sum() <= 2 * len(values)
            column = _as_they_are(values, raw)
            column = replace(column, categorical=raw.categorical or are_names)
        column, may_be_a_box = (
            _spread(column, kept),
            self._options.tick_boxes and BLANK not in given,
        )
        if may_be_a_box and len(column.labels) == 1 and blanks.any():
            column = with_blanks(column, blanks)
        return _remembering(column, book, given, gone)

    def like(self, name: Name, variable: Variable, raw: Column) -> Column:
        """Read a column as `variable` was read. What matches no level stays as it is."""
        book, spelling = self._books[name], variable.spelling or Spelling("text")
        given, earlier = Codes.given(self._options.missing, name), Codes(spelling.missing)
        values = self._trimmed(book.as_typed(raw.labels, variable), set(variable.labels))
        gaps = Codes([*earlier.texts, *_labelled_as(earlier, book)]).among(values)
        if values.dtype == object:
            markers = self._markers(name)
            gaps |= np.array([isinstance(x, str) and x.casefold() in markers for x in values], bool)
        if variable.edges is None:  # The model may have met one as an answer.
            gaps[gaps] = variable.positions(values[gaps]) < 0
        gone = [*given.texts, *self._declared(name), *_labelled_as(given, book)]
        kept = ~(gaps | Codes(gone).among(values))

        values = _narrowed(values[kept])
        if book.labels and book.is_known_by_label(variable, values, raw.counts()[kept]):
            values = book.labelled(values, variable.synonyms).values()
        if self._is_text(values, book) or (book.parsed and str in map(type, variable.labels)):
            labels = self._match(name, variable, values)
            column = _spread(from_distinct(labels, np.arange(len(labels))), kept)
        else:
            column = _spread(_as_they_are(values, raw), kept)
        return (
            with_blanks(column, np.arange(len(column)) == 0) if spelling.kind == "tick" else column
        )

    def for_output(self, name: Name, variable: Variable | None, raw: Column) -> Column:
        """Spell a column as its model does, or as a fit would. Only declared codes are gaps."""
        book = self._books[name]
        values = book.as_typed(raw.labels, variable)
        kept = ~_are_among(values, self._declared(name))
        values, sizes = _narrowed(values[kept]), raw.counts()[kept]
        if variable is None:
            by_label, known = book.names_the_levels(values, sizes), {}
        else:
            by_label, known = book.is_known_by_label(variable, values, sizes), variable.synonyms
        column = book.labelled(values, known) if by_label else _as_they_are(values, raw)
        return _spread(column, kept)

    def _markers(self, name: Name) -> Collection[str]:
        """Return the usual markers of a gap, in lower case, but for those that are answers here."""
        kept = Codes.given(self._options.not_missing, name)
        return {marker for marker in MARKERS if marker not in kept} if kept.texts else MARKERS

    def _declared(self, name: Name) -> list[Label]:
        """List the codes that the file declares missing, unless `not_missing` overrules it."""
        book, kept = self._books[name], Codes.given(self._options.not_missing, name)
        return [c for c in book.missing if c not in kept and book.labels.get(c, c) not in kept]

    def _trimmed(self, values: Array, levels: Collection[Label] = ()) -> Array:
        if values.dtype != object or not self._options.trim:
            return values
        trimmed = (clean(x) if type(x) is str and x not in levels else x for x in values)
        return np.fromiter(trimmed, object)

    def _is_text(self, values: Array, book: Codebook) -> bool:
        """Return whether to read values as text. One cell of it makes a sheet's column so."""
        kinds = set(map(type, values)) if values.dtype == object else {values.dtype.type}
        may_parse = self._options.parse_numbers and self._options.parse_dates
        return kinds == {str} or (bool(book.parsed) and (str in kinds or not may_parse))

    def _learn_text(
        self, name: Name, values: Array, sizes: Ints, raw: Column, guess: bool
    ) -> Column:
        texts, tally = list(map(as_text, values.tolist())), Counter[str]()
        for text, size in zip(texts, sizes.tolist(), strict=True):
            tally[text] += size
        labels, spelling = self._interpret(name, tally, guess)
        spelt = {key(labels[x]): x for x, _ in reversed(tally.most_common()) if x in labels}
        if len(spelt) < sum(text in labels for text in texts):
            self._notes.note("merged different spellings of a value in", name)
        # Categories keep their order.
        rows, keeps = np.arange(len(texts)), raw.categorical
        column = from_distinct([*map(labels.get, texts)], rows, categorical=keeps, ordered=keeps)
        written = tuple(spelt[key(label)] for label in column.labels.tolist())
        return replace(column, spelling=replace(spelling, texts=written), ranked=raw.ranked)

    def _interpret(
        self, name: Name, tally: Counter[str], guess: bool
    ) -> tuple[dict[str, Label], Spelling]:
        """Give each text its label. One that gets none is a gap."""
        options, texts, parsed = self._options, list(tally), self._books[name].parsed
        as_written = dict(zip(texts, texts, strict=True)), Spelling("text")
        if name in self.choices:
            return as_written
        if parsed and options.decimal != "," and suspects.are_code_lists(texts):
            rest = f" as written, since 1,2 may list two codes ({see('multi')})"
            self._notes.note("kept", name, rest)
            return as_written
        may_parse = options.parse_numbers and "numbers" in parsed
        if may_parse and (numbers := self._as_numbers(name, tally, guess)):
            return numbers, Spelling("number", decimal=self.numbers.own_decimal(name))
        if may_parse and len(texts) < _SAMPLE and {x.casefold() for x in texts} == set(_TRUTHS):
            return {text: _TRUTHS[text.casefold()] for text in texts}, Spelling("text")
        if options.parse_dates and "dates" in parsed and all(map(any, map(read_date, texts))):
            dates, day_first = read_dates(texts, options.day_first)
            if len(dates) == len(texts):
                return dates, Spelling("date", day_first=day_first)
            rest = f" as text, since day and month are ambiguous ({see('day_first')})"
            self._notes.note("kept", name, rest)
        commonest: dict[Hashable, str] = {}
        labels = {
            text: commonest.setdefault(_fold(text, may_parse, options.fold_case), text)
            for text, _ in tally.most_common()
        }
        return as_written if suspects.needs_its_case(labels, tally) else (labels, Spelling("text"))

    def _as_numbers(self, name: Name, tally: Counter[str], guess: bool) -> dict[str, Label]:
        """Read a column of numbers, without its few words. Any other column gives nothing."""
        if not any(map(is_amount, islice(tally, _SAMPLE))):
            return {}
        if suspects.are_versions(tally) and not self._options.decimal:
            self._notes.note(
                "kept", name, f" as text, since .10 is not .1 there ({see('decimal')})"
            )
            return {}
        numbers = self.numbers.read(name, tally, None)
        if words := {text: size for text, size in tally.items() if text not in numbers}:
            answers = Codes.given(self._options.not_missing, name)
            if not (guess and suspects.are_slips(words, tally)) or any(x in answers for x in words):
                return {}
            what = f"read {listing(words)} as gaps among the numbers of"
            self._notes.note(what, name, f" ({see('not_missing')})")
        return numbers

    def _match(self, name: Name, variable: Variable, values: Array) -> list[Label]:
        """Find the level, the number or the date that each value stands for."""
        texts, spelling = list(map(as_text, values.tolist())), variable.spelling or Spelling("text")
        # A level's other spelling stays, so that the column is filled in that one.
        known = {str(synonym): synonym for synonym in variable.synonyms}
        if variable.edges is None:
            known |= dict(zip(map(clean, variable.texts), variable.labels, strict=True))
            known |= dict(zip(variable.texts, variable.labels, strict=True))
        known |= self._by_code(name, variable, texts)
        options = self._options.parse_numbers, self._options.fold_case
        folded = {_fold(text, *options): label for text, label in known.items()}
        parsed: dict[str, Label] = {}
        if any(map(is_number, variable.labels)):
            parsed = self.numbers.read(name, texts, spelling.decimal)
        elif any(isinstance(label, dt.date) for label in variable.labels):
            parsed = read_dates(texts, self._options.day_first, spelling.day_first)[0]

        def label(text: str, value: Label) -> Label:
            if text in known and not (text in parsed and is_number(known[text])):
                return known[text]
            return parsed[text] if text in parsed else folded.get(_fold(text, *options), value)

        return list(map(label, texts, values.tolist()))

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


def _remembering(column: Column, book: Codebook, given: Codes, gone: list[Label]) -> Column:
    """Keep the codebook, and both spellings of what is missing, since a query may hold either."""
    missing = Codes([*given.texts, *gone, *filter(None, map(book.labels.get, gone))]).texts
    if not (book.labels or missing):
        return column
    codes = [code for code in book.labels if code not in gone]
    pairs = tuple((codes[n], book.labels[codes[n]]) for n in sort_order(codes))
    spelling = column.spelling or Spelling(
        "number" if column.labels.dtype.kind in "iuf" else "text"
    )
    return replace(column, spelling=replace(spelling, missing=missing, codebook=pairs))


def _labelled_as(codes: Codes, book: Codebook) -> list[Label]:
    """List a codebook's codes that are among `codes`, themselves or by their labels."""
    labels = book.labels.items() if codes.texts else ()
    return [code for code, label in labels if code in codes or label in codes]


def _are_among(values: Array, codes: list[Label]) -> Mask:
    if values.dtype != object:
        return np.isin(values, list(filter(is_number, codes)))
    return np.fromiter(map(set(codes).__contains__, values), bool, len(values))


def _narrowed(values: Array) -> Array:
    """Give their own type to numbers that lay among text."""
    return label_array(values.tolist()) if values.dtype == object else values


def _as_they_are(values: Array, raw: Column) -> Column:
    return replace(raw, labels=values, index=np.arange(1, len(values) + 1, dtype=np.uint32))


def _spread(column: Column, kept: Mask) -> Column:
    """Move from a row for each value that was kept, to one for a null and for every value."""
    index = np.zeros(len(kept) + 1, np.uint32)
    index[1:][kept] = column.index
    return replace(column, index=index)
