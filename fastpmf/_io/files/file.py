"""An open file of any format, as tables of labels."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastpmf._base.errors import listing, see
from fastpmf._io.files.cleaner import Cleaner
from fastpmf._io.files.delimited import Delimited
from fastpmf._io.files.format import Batch, Format
from fastpmf._io.files.headers import looks_like_totals
from fastpmf._io.files.levels import LevelRules
from fastpmf._io.files.options import FileOptions
from fastpmf._io.files.parquet import Parquet
from fastpmf._io.files.source import Source
from fastpmf._io.files.statistics import Statistics
from fastpmf._io.files.text import clean
from fastpmf._io.files.ticks import with_known_dropouts
from fastpmf._io.files.workbook import Workbook
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.tables import Table
from fastpmf._schema.labels import Array, Name
from fastpmf._schema.schema import Schema

_FORMATS: dict[str, type[Format]] = {"text": Delimited, "workbook": Workbook, "parquet": Parquet}


class File:
    """A file, or a folder of Parquet. With a `schema`, it is read as that model's file was."""

    def __init__(self, source: Source, options: FileOptions, schema: Schema | None = None) -> None:
        self.source, self.options, self._schema = source, options, schema
        known = {clean(str(name)): name for name in schema.columns} if schema else {}
        self.format = _FORMATS.get(source.format, Statistics)(source, options, known)
        self.names = self.format.names
        self.rules = LevelRules(options, self.names)
        self.rules.choices.update(self.format.lists)
        self.cleaner = Cleaner(options, self.format, self.rules)
        self._padding: list[Name] | None = None
        self._last_row = Table((), 0, list)

    def batches(self, whole: bool = False) -> Iterator[Batch]:
        """Yield the rows as the format decodes them, before any rule."""
        is_empty, has_header = True, self.format.layout is not None
        for batch in self.format.batches(whole):
            if batch.table.n_rows:
                is_empty, self._last_row = False, batch.table.take(np.array([-1]))
                yield batch
        if is_empty:
            remedy = f" under its header. Add some, or {see('header')}"
            raise self.source.error(f"it has no rows{remedy if has_header else '. Add some'}.")

    def table(self, plain: Collection[Name] = ()) -> Table:
        """Read every row, and guess nothing about the `plain` columns. Call `report` after use."""
        return self._labelled(self._whole, plain)

    @cached_property
    def _whole(self) -> Table:
        (batch,) = self.batches(whole=True)
        return batch.table

    def parts(self) -> Iterator[tuple[Batch, Table]]:
        """Yield each batch, and its rows as the model reads them. Call `report` after use."""
        return ((batch, self._labelled(batch.table, ())) for batch in self.batches())

    def survey(self, columns: Iterator[tuple[Name, Array]]) -> list[Name]:
        """Look over all columns' raw values, once. Name those that are empty and have no name."""
        if self._padding is None:
            self._padding, layout = [], self.format.layout
            for name, values in columns if layout else ():
                self.cleaner.survey(values)
                has_no_name = layout and layout.header and name in layout.unnamed
                if has_no_name and not any(clean(str(value)) for value in values):
                    self._padding.append(name)
        return self._padding

    def _labelled(self, raw: Table, plain: Collection[Name]) -> Table:
        padding = self.survey((name, raw.column(name).labels) for name in raw.names)

        learnt: dict[Name, Column] = {}

        def values(name: Name) -> Column:
            column = raw.column(name)
            if name not in learnt:
                learnt[name] = self._clean(name, column, not self._schema and name not in plain)
            return learnt[name].take(column.index)

        table = replace(raw, names=tuple(n for n in raw.names if n not in padding), values=values)
        return with_known_dropouts(table, self._schema) if self._schema else table

    def _clean(self, name: Name, raw: Column, guess: bool) -> Column:
        if self._schema and (variable := self._schema.reader_of(name)):
            return self.cleaner.like(name, variable, raw)
        counts = np.bincount(raw.index, minlength=len(raw.labels) + 1)
        return self.cleaner.learn(name, raw, counts, guess)

    def report(self, without: Collection[str] = ()) -> None:
        """Say, in one warning, what was changed or left out, `without` advice on some options."""
        format_, notes = self.format, list[str]()
        # A query is laid out like the training file, which has been reported on.
        if format_.layout and not self._schema:
            notes += format_.layout.notes
            if guess := self.source.guessed_encoding:
                notes.append(f"read as {guess}, since it is not UTF-8 ({see('encoding')})")
            if self._padding:
                notes.append(f"skipped the empty {listing(self._padding, 3)}")
        if format_.n_skipped:
            notes.append(f"skipped empty rows ({format_.n_skipped:,})")
        # A file that has no layout has one row of names.
        has_no_use = format_.layout is None and self.options.header != 1
        notes += [*self._totals(), *format_.notes]
        notes += self.options.unused([*format_.ignores, *["header"] * has_no_use], format_.kind)
        self.rules.report(self.source.name, notes, without)

    def _totals(self) -> Iterator[str]:
        row, line = self._last_row, self.format.last_line
        cells = (clean(str(row.column(name).values()[0])) for name in row.names)
        if line and looks_like_totals(cells):
            yield f"line {line} looks like totals, but is read as a row (if so, delete it)"
