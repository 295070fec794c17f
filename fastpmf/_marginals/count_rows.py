"""Gather rows that each hold one count into their tables."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastpmf._base.checks import Ints, check_memory
from fastpmf._base.errors import InputError, listing, option
from fastpmf._io.files.text import read_number
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.tables import Table
from fastpmf._marginals.crosstabs import noise_by_table
from fastpmf._marginals.totals import Labelled, Names
from fastpmf._schema.labels import Label, is_number
from fastpmf._schema.schema import Schema, Variable


class CountRows:
    """Each row's variables, their labels and its count. A row with no variable is the total."""

    def __init__(
        self,
        table: Table,
        counts: Column,
        first_line: Callable[[], int | None],
        decimal: str | None,
    ) -> None:
        self._first_line, self._written = first_line, counts
        numbers = (as_number(label, decimal) for label in counts.labels.tolist())
        self._counts = np.array([np.nan, *numbers])[counts.index]
        # The variables of each row and their levels, filled up with -1.
        self._places, self._codes = np.full((2, table.n_rows, 3), -1)
        self.schema = Schema(self._read_variables(table))

    def _read_variables(self, table: Table) -> Iterator[Variable]:
        """Yield each with its labels in the file's order: subtotals lie beside their parts."""
        n_filled, place = np.zeros(table.n_rows, np.int64), 0
        for name in table.names:
            column = table.column(name)
            rows = np.flatnonzero(column.index)
            if (crowded := rows[n_filled[rows] == 3]).size:
                names = tuple(n for n in table.names if table.column(n).index[crowded[0]])
                raise InputError(
                    f"The table of {names!r}{self._lines(crowded[0])} has {len(names)} variables, "
                    "and three is the most. Sum it over the others, or leave out a column that is "
                    "no variable with "
                    + option("drop", "drop=")
                    + ". Only an empty cell means summed over: NA is a label."
                )
            if rows.size:
                used, firsts, codes = np.unique(
                    column.index[rows], return_index=True, return_inverse=True
                )
                order = np.argsort(firsts)
                self._places[rows, n_filled[rows]] = place
                self._codes[rows, n_filled[rows]] = np.argsort(order)[codes]
                n_filled[rows] += 1
                place += 1
                yield Variable(name, tuple(column.labels[used[order] - 1].tolist()))

    def tables(self, noise: Any) -> tuple[dict[Names, Labelled], dict[Names, float]]:
        """Return the tables and their noise. That of no names is the total."""
        groups = dict(self._groups())
        if not any(groups):
            raise InputError("No row has a variable. Give each count the labels of its cell.")
        deviations = noise_by_table(noise, [names for names in groups if names])
        deviations[()] = max(deviations.values())
        tables = {n: self._table(n, rows, deviations[n] > 0) for n, rows in groups.items()}
        return tables, deviations

    def _groups(self) -> Iterator[tuple[Names, Ints]]:
        """Yield each table's names and rows."""
        # Files with types keep the rows that are empty throughout.
        rows = np.flatnonzero((self._places[:, 0] >= 0) | (self._written.index > 0))
        rows = rows[np.lexsort(self._places[rows].T[::-1])]
        starts = np.flatnonzero(np.diff(self._places[rows], axis=0, prepend=-2).any(axis=1))
        for group in np.split(rows, starts)[1:]:
            yield tuple(self.schema.names[n] for n in self._places[group[0]] if n >= 0), group

    def _table(self, names: Names, rows: Ints, is_noisy: bool) -> Labelled:
        """Fill one table, with NaN in the cells that it lacks."""
        shape = tuple(len(self.schema[name].labels) for name in names)
        check_memory(32 * np.prod(shape, dtype=float), f"The table of {names!r}", "Group levels.")
        self._check_counts(names, rows, is_noisy)
        codes = tuple(self._codes[rows, : len(names)].T)
        cells = np.ravel_multi_index(codes, shape) if names else np.zeros(len(rows), np.int64)
        n_given = np.bincount(cells, minlength=int(np.prod(shape)))
        if n_given.max() > 1:
            first, second = rows[cells == cells[(n_given[cells] > 1).argmax()]][:2]
            raise InputError(
                f"{self._cell(names, first, second)} is given twice. Keep one, or add them up. An "
                "empty cell means summed over, so give a missing answer a label such as NA, and "
                "leave out no column that is a variable."
            )
        table = np.full(shape, np.nan)
        table.put(cells, self._counts[rows])
        return Labelled(table, tuple(self.schema[name].labels for name in names))

    def _check_counts(self, names: Names, rows: Ints, is_noisy: bool) -> None:
        counts = self._counts[rows]
        if (unread := rows[~np.isfinite(counts)]).size:
            code = self._written.index[unread[0]]
            count = repr(self._written.labels.tolist()[code - 1]) if code else "blank"
            raise InputError(
                f"{self._cell(names, unread[0])} has a count that is {count}, and no number. Write "
                "0 for none. If it was suppressed, give an estimate, or leave out the whole table."
            )
        if not is_noisy and (negative := rows[counts < 0]).size:
            raise InputError(
                f"{self._cell(names, negative[0])} has a negative count, "
                f"{self._counts[negative[0]]:g}. If noise was added to the counts, give its "
                "standard deviation as " + option("noise", "noise=") + "."
            )

    def _cell(self, names: Names, *rows: int) -> str:
        """Begin a sentence about the cell that these rows hold."""
        if not names:
            return f"The total{self._lines(*rows)}"
        labels = self._labels(names, self._codes[rows[0]])
        return f"In the table of {names!r}, the cell {labels}{self._lines(*rows)}"

    def _labels(self, names: Names, codes: Any) -> str:
        labels = [self.schema[name].labels[code] for name, code in zip(names, codes, strict=False)]
        return f"({listing(labels)})"

    def _lines(self, *rows: int) -> str:
        if (first := self._first_line()) is None:
            return ""
        lines = " and ".join(str(first + row) for row in rows)
        return f" on line{'s' * (len(rows) > 1)} {lines}"


def as_number(label: Label, decimal: str | None) -> float:
    """Read a count, or give NaN. One word makes a whole column text, so numbers may be text too."""
    if isinstance(label, str):
        readings = read_number(label.strip())[:: -1 if decimal == "," else 1]
        label = next((number for number in readings if number is not None), None)
    return float(label) if is_number(label) else np.nan
