"""Streamed files, whose cells stay raw until all of a column's values are known."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fastpmf._io.files.file import File
from fastpmf._io.streams.pieces import Summary
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.tables import Table
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Variable
from fastpmf._schema.tally import Tallies, Tally


class RawFile:
    """A file of any format. The columns that are `weighing` the rows are labelled at once."""

    def __init__(self, file: File, weighing: list[Name]) -> None:
        self._file, self._weighing = file, weighing

    def parts(self) -> Iterator[tuple[str, Table]]:
        """Yield each part's name, for errors, and its raw columns."""
        n_rows = Counter[str]()
        for name, raw, _ in self._file.batches():
            part = f"{name}, in the rows from {n_rows[name]:,} on" if n_rows[name] else name
            yield part, replace(raw, values=partial(self._column, raw))
            n_rows[name] += raw.n_rows

    def _column(self, raw: Table, name: Name) -> Column:
        column = raw.column(name)
        if name not in self._weighing:
            return column
        counts = np.ones(len(column.labels) + 1, np.int64)
        return self._file.cleaner.learn(name, column, counts, guess=False).take(column.index)

    def labelled(self, summary: Summary) -> Summary:
        """Turn the tallies of raw values into tallies of labels."""
        raw = {n: tally for n, tally in summary.tallies.items() if n not in self._weighing}
        padding = self._file.survey((name, tally.labels) for name, tally in raw.items())
        tallies = {n: self._relabelled(n, tally) for n, tally in raw.items() if n not in padding}
        names = tuple(name for name in summary.names if name not in padding)
        return replace(summary, names=names, tallies=Tallies(tallies), origin="file")

    def _relabelled(self, name: Name, tally: Tally) -> Tally:
        n_nulls = tally.n_rows - tally.n_cells
        # The nulls come first, since they may be a tick box's blanks.
        with_nulls = replace(
            tally,
            counts=np.append(n_nulls, tally.counts),
            masses=np.append(n_nulls, tally.masses),
            last_rows=np.append(0, tally.last_rows),
            n_cells=tally.n_rows,
        )
        raw = Column(tally.labels, np.empty(0, np.uint32), tally.categorical, ranked=tally.ranked)
        return with_nulls.relabel(self._file.cleaner.learn(name, raw, with_nulls.counts))

    def read(self, name: Name, variable: Variable, raw: Column) -> Column:
        """Label a part's raw column."""
        return self._file.cleaner.like(name, variable, raw).take(raw.index)
