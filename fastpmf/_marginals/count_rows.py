"""Gather rows that each hold one count into their tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, Ints, check_memory
from fastpmf._base.errors import InputError, counted, listing
from fastpmf._io.files.text import read_number
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.encode import Rules, known_positions, learn_variable
from fastpmf._io.tables.tables import Table
from fastpmf._marginals.crosstabs import Names, noise_by_table
from fastpmf._schema.labels import Label, is_number
from fastpmf._schema.schema import Schema, Variable

# A sum of weights may miss its total by this share through rounding alone.
_ROUNDING = 1e-6


class CountRows:
    """Each row's variables, their levels and its count. A row with no variable is the total."""

    def __init__(
        self, table: Table, counts: Column, levels: Any, first_line: int | None, decimal: str | None
    ) -> None:
        self._first_line, self._written = first_line, counts
        self._counts = np.array([np.nan, *(_count(x, decimal) for x in counts.labels.tolist())])[
            counts.index
        ]
        # The variables of each row and their levels, filled up with -1.
        self._places, self._codes = np.full((2, table.n_rows, 3), -1)
        self.schema = Schema(self._read_variables(table, levels))

    def _read_variables(self, table: Table, levels: Any) -> Iterator[Variable]:
        rules = Rules(levels, bin_numbers=False, drop_identifiers=False)
        rules.check(table)
        n_filled, place = np.zeros(table.n_rows, np.int64), 0
        for name in table.names:
            column = table.column(name)
            rows = np.flatnonzero(column.index)
            if (crowded := rows[n_filled[rows] == 3]).size:
                names = tuple(n for n in table.names if table.column(n).index[crowded[0]])
                raise InputError(
                    f"The table of {names!r}{self._lines(crowded[0])} has {len(names)} variables, "
                    "and three is the most. Sum it over the others, or leave out a column that is "
                    "no variable with drop=. Only an empty cell means summed over: NA is a label."
                )
            if rows.size and (variable := learn_variable(name, column, rules, None)):
                codes = known_positions(variable, column)[column.index[rows] - 1]
                self._places[rows, n_filled[rows]], self._codes[rows, n_filled[rows]] = place, codes
                n_filled[rows] += 1
                place += 1
                yield variable

    def tables(self, noise: Any) -> tuple[dict[Names, Floats], list[str]]:
        """Return the tables, and what to warn of."""
        groups = dict(self._groups())
        totals = groups.pop((), None)
        if not groups:
            raise InputError("No row has a variable. Give each count the labels of its cell.")
        deviations = noise_by_table(noise, groups)
        tables, gapped = {}, {}
        for names, rows in groups.items():
            tables[names], absent = self._table(names, rows, deviations[names] > 0)
            if absent:
                gapped[names] = absent
        if totals is not None:
            total = self._table((), totals, any(deviations.values()))[0].sum()
            what = f"the total of {total:,.12g}"
        else:
            sums = {names: tables[names].sum() for names in tables if not deviations[names]}
            total = max(sums.values(), default=0)
            what = f"the {total:,.12g} of the largest table"
        short = [names for names in gapped if tables[names].sum() < total * (1 - _ROUNDING)]
        if not short:
            return tables, []
        first, *others = short
        also = f" The same goes for {listing(others)}." if others else ""
        return tables, [
            f"The table of {first!r} {gapped[first]}, and sums to {tables[first].sum():,.12g}, "
            f"short of {what}.{also} An absent cell is read as 0. If it was suppressed, give an "
            "estimate, or leave out the whole table."
        ]

    def _groups(self) -> Iterator[tuple[Names, Ints]]:
        """Yield each table's names and rows."""
        # Files with types keep the rows that are empty throughout.
        rows = np.flatnonzero((self._places[:, 0] >= 0) | (self._written.index > 0))
        rows = rows[np.lexsort(self._places[rows].T[::-1])]
        starts = np.flatnonzero(np.diff(self._places[rows], axis=0, prepend=-2).any(axis=1))
        for group in np.split(rows, starts)[1:]:
            yield tuple(self.schema.names[n] for n in self._places[group[0]] if n >= 0), group

    def _table(self, names: Names, rows: Ints, is_noisy: bool) -> tuple[Floats, str]:
        """Fill one table, and say which cells it lacks."""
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
        table = np.zeros(shape)
        table.put(cells, self._counts[rows])
        if n_given.all():
            return table, ""
        example = self._labels(names, np.unravel_index(n_given.argmin(), shape))
        n_absent = len(n_given) - len(rows)
        absent = f"lacks the cell {example}"
        absent += f" and {counted(n_absent - 1, 'other')}" * (n_absent > 1)
        if is_noisy:
            raise InputError(
                f"The table of {names!r} {absent}. With noise, an absent cell is not known to be "
                "zero: give every cell, or leave out the whole table."
            )
        return table, absent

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
                "standard deviation as noise=."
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
        if self._first_line is None:
            return ""
        lines = " and ".join(str(self._first_line + row) for row in rows)
        return f" on line{'s' * (len(rows) > 1)} {lines}"


def _count(label: Label, decimal: str | None) -> float:
    """Read a count, or give NaN. One word makes a whole column text, so numbers may be text too."""
    if isinstance(label, str):
        readings = read_number(label.strip())[:: -1 if decimal == "," else 1]
        label = next((number for number in readings if number is not None), None)
    return float(label) if is_number(label) else np.nan
