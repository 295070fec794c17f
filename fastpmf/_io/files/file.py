"""An open file of any format, as tables of labels."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastpmf._base.errors import hint, listing, see
from fastpmf._io.files.cleaner import Cleaner
from fastpmf._io.files.delimited import Delimited
from fastpmf._io.files.format import Batch, Format
from fastpmf._io.files.notes import Notes
from fastpmf._io.files.options import FileOptions
from fastpmf._io.files.parquet import Parquet
from fastpmf._io.files.source import Source
from fastpmf._io.files.statistics import Statistics
from fastpmf._io.files.text import clean
from fastpmf._io.files.workbook import Workbook
from fastpmf._io.tables.column_options import ColumnOptions, RoleOptions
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
        # The model's names of the columns that this file spells otherwise.
        self.own_names = schema.respelt(self.names) if schema else {}
        self.notes = Notes()
        # A model knows its own tick boxes.
        cleaning = replace(options, tick_boxes=False) if schema else options
        self.cleaner = Cleaner(cleaning, self.format, self.notes)
        self._padding: list[Name] | None = None

    def with_options(self, rules: ColumnOptions) -> ColumnOptions:
        """Add what is known of this file to a fit's rules, whose note then joins the file's."""
        own = {name: getattr(self.options, name) for name in vars(RoleOptions())}
        own["multi"] = self.options.multi is not False and self.cleaner.speller.choices
        return replace(rules, **own, tell=self.notes.decided.append)

    def batches(self, whole: bool = False) -> Iterator[Batch]:
        """Yield the rows as the format decodes them, before any rule."""
        is_empty, has_header = True, self.format.layout is not None
        for batch in self.format.batches(whole):
            if batch.table.n_rows:
                is_empty = False
                yield batch
        if is_empty:
            remedy = " under its header. Add some, or " + see("header")
            raise self.source.error(
                "it has no rows" + (remedy if has_header else ". Add some") + "."
            )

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
            # `take` would first widen all the rows to 64 bits.
            return replace(learnt[name], index=learnt[name].index[column.index])

        return replace(raw.without(padding), values=values, origin="file")

    def _clean(self, name: Name, raw: Column, guess: bool) -> Column:
        if self._schema and (variable := self._schema.reader_of(self.own_names.get(name, name))):
            return self.cleaner.like(name, variable, raw)
        counts = raw.counts()
        return self.cleaner.learn(name, raw, np.append(len(raw) - counts.sum(), counts), guess)

    def report(self) -> None:
        """Say, in one warning, what was changed or left out."""
        format_, notes = self.format, list[str]()
        # A query is laid out like the training file, which has been reported on.
        if format_.layout and not self._schema:
            notes += format_.layout.notes
            if guess := self.source.guessed_encoding:
                notes.append(f"read as {guess}, since it is not UTF-8" + hint("encoding"))
            if self._padding:
                notes.append(f"skipped the empty {listing(self._padding, 3)}")
        if format_.n_skipped:
            notes.append(f"skipped empty rows ({format_.n_skipped:,})")
        # A file that has no layout has one row of names.
        has_no_use = format_.layout is None and self.options.header != 1
        notes += format_.notes
        notes += self.options.unused([*format_.ignores, *["header"] * has_no_use], format_.kind)
        self.notes.report(self.source.name, notes)
