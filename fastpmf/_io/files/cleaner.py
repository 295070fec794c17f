"""Turn a column's distinct raw values into gaps and labels, by the same rules in every format."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from fastpmf._base.checks import Ints, Mask
from fastpmf._base.errors import hint
from fastpmf._io.files import suspects
from fastpmf._io.files.codebook import Codebook, Codes
from fastpmf._io.files.format import Format
from fastpmf._io.files.notes import Notes
from fastpmf._io.files.options import FileOptions
from fastpmf._io.files.speller import SAMPLE, Speller
from fastpmf._io.files.text import MARKERS, clean
from fastpmf._io.tables.boxes import with_blanks
from fastpmf._io.tables.columns import Column
from fastpmf._schema.identifiers import LEAST_CELLS
from fastpmf._schema.labels import Array, Label, Name, is_number, label_array, sort_order
from fastpmf._schema.schema import BLANK, Spelling, Variable


class Cleaner:
    """Finds the gaps in one file's columns, and has a codebook or the `speller` label the rest.

    A result has a row for a null, and then one for each raw value, so `take(raw.index)` gives it
    the raw column's rows.
    """

    def __init__(self, options: FileOptions, format_: Format, notes: Notes) -> None:
        self._options, self._books, self._notes = options, format_.books, notes
        self._na_is_a_gap = format_.writes_na
        self.speller = Speller(options, format_, notes)

    def survey(self, values: Array) -> None:
        """Note what one column shows of the whole file's habits. Call this before the others."""
        texts = [clean(value) for value in values[:SAMPLE].tolist() if isinstance(value, str)]
        self.speller.numbers.survey(texts)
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
            self._notes.note("kept 'NA' as one of the codes of", name, hint("missing"))
            markers = [text for text in markers if text != "NA"]
        self._notes.note_markers(name, markers)
        gone += [code for code, label in book.labels.items() if label in markers]
        kept &= ~_are_among(values, [*markers, *gone])
        blanks = np.append(True, _are_among(values, [""])) & (counts > 0)

        values, sizes = _narrowed(values[kept]), sizes[kept]
        if book.names_the_levels(values, sizes):
            column, book = book.labelled(values, {}), replace(book, labels=book.texts(values, {}))
        elif self._is_text(values, book):
            column = self.speller.learn(name, values, sizes, raw, guess)
        else:
            # SPSS calls an id nominal too.
            are_names = book.nominal and not LEAST_CELLS <= sizes.sum() <= 2 * len(values)
            column = _as_they_are(values, raw)
            column = replace(column, categorical=raw.categorical or are_names)
        column = _spread(column, kept)
        may_be_a_box = self._options.tick_boxes and BLANK not in given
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
            column = _spread(self.speller.like(name, variable, values), kept)
        else:
            column = _spread(_as_they_are(values, raw), kept)
        is_a_box = spelling.kind == "tick"
        return with_blanks(column, np.arange(len(column)) == 0) if is_a_box else column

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
