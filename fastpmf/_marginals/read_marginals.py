"""Read published tables from a file."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastpmf._base.errors import InputError, counted, listing, option, suggestion, warn
from fastpmf._io.files.options import FileOptions
from fastpmf._io.files.reader import CountFile, choose_columns, open_counts
from fastpmf._io.files.source import as_source
from fastpmf._io.tables.column_options import ColumnOptions
from fastpmf._io.tables.columns import as_column
from fastpmf._io.tables.encode import known_positions
from fastpmf._io.tables.roles import Role
from fastpmf._io.tables.tables import Table
from fastpmf._io.tables.variables import variable_of
from fastpmf._marginals import crosstabs
from fastpmf._marginals.count_rows import CountRows, as_number
from fastpmf._marginals.marginals import Marginals
from fastpmf._marginals.published import Plain, plain_tables
from fastpmf._marginals.totals import Labelled, Names
from fastpmf._schema.labels import Label, Name
from fastpmf._schema.schema import Schema, Variable, check_names

# Share of a total that absent cells may hold and still be read as 0, as suppressed small ones do.
_MOST_ABSENT = 0.01


def read_marginals(
    path: Any,
    *,
    count: Name = "count",
    n_rows: Any = None,
    noise: Any = None,
    columns: Sequence[Name] | None = None,
    drop: Sequence[Name] = (),
    levels: Any = None,
    sep: str | None = None,
    encoding: str | None = None,
    header: int = 1,
    skip_rows: int | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    fold_case: bool = True,
    parse_numbers: bool = True,
) -> Marginals:
    r"""Read tables of one, two or three variables from a file that has one count in each row.

    The file has a column for each variable, and one of counts. An empty cell means "summed over",
    as SQL's `GROUPING SETS` writes it, and a row with no variable is the total. Anything else is a
    label, even `NA` or -99, and nothing is binned.

    A label is a total, and no level, if in every cell it is the sum of two or more others, and it
    is either called a total or their shares differ between cells. A cell that has no row is what
    its total leaves for it, and otherwise 0.

    Parameters
    ----------
    path : path or open file
        The file, in any format that `read_csv` takes.
    count : name, default "count"
        The whole name of the column of counts, in upper or lower case.
    n_rows : number or mapping, optional
        The sample size behind shares or fractional counts, which are scaled to it: one for all, or
        one for each table, by its names. Fractional counts need it, unless they have `noise`.
    noise : number or mapping, optional
        The standard deviation of the noise that was added to each count: one for all, or one for
        each table that has any, by its names. Such a table may have negative counts, and must have
        every cell.
    columns : sequence of names, optional
        The columns that are variables; by default, all but `count`.
    drop : sequence of names, default ()
        Columns that are no variables, such as notes or a table's title. Their rows stay.
    levels : mapping or sequence, optional
        The labels of some variables by name, or one list for all. It fixes their order and adds
        those that the file lacks. A label that it lists is never a total.
    sep : str, optional
        What lies between cells. This and the other options that default to None are detected.
    encoding : str, optional
        The file's encoding.
    header : {0, 1, 2}, default 1
        The number of header rows. With 0, the columns are called 0, 1, ...
    skip_rows : int, optional
        The number of lines above the header.
    decimal : {".", ","}, optional
        The decimal mark, for numbers such as 1,234 that could be read either way.
    day_first : bool, optional
        Whether 01/02/2024 is in February.
    fold_case : bool, default True
        Merge labels that differ only in case.
    parse_numbers : bool, default True
        Turn labels that are all numbers, or true and false, into values.

    Returns
    -------
    Marginals
        The tables, which `fit` takes in place of rows.

    Raises
    ------
    ValueError
        If a count is blank or no number, such as "<5", or is negative with no `noise`; if a cell
        is given twice, or is absent from a table with noise; if several absent cells hold over 1%
        of a total; if percentages disagree; or if a row has over three variables.
    OSError
        If the file cannot be opened.

    See Also
    --------
    Marginals.from_tables : Take tables that are in memory.

    Examples
    --------
    >>> import fastpmf
    >>> lines = ["age,travel,count", "young,bike,30", "young,car,10", "old,car,60"]
    >>> lines += ["young,,40", "old,,60", ",,100"]
    >>> with open("tables.csv", "w") as file:
    ...     print(*lines, sep="\n", file=file)
    >>> marginals = fastpmf.read_marginals("tables.csv")
    >>> list(marginals), marginals.levels["age"]
    ([('age',), ('age', 'travel')], ('old', 'young'))
    >>> marginals.counts("age", "travel")
    array([[ 0., 60.],
           [30., 10.]])
    """
    options = FileOptions(
        sep,
        encoding,
        header,
        skip_rows,
        decimal=decimal,
        day_first=day_first,
        fold_case=fold_case,
        parse_numbers=parse_numbers,
    )
    return read_counts(path, options, count, noise, columns, drop, levels, n_rows)


def read_counts(
    file: Any,
    options: FileOptions,
    count: Name,
    noise: Any,
    columns: Sequence[Name] | None,
    drop: Sequence[Name],
    levels: Any,
    n_rows: Any = None,
) -> Marginals:
    """Do the work of `read_marginals`."""
    source = as_source(file, options.encoding)
    with open_counts(source, options) as opened:
        count = _count_column(count, opened.table.names)
        table = choose_columns(opened.table, columns, [*check_names(drop), count], ())
        _refuse_row_numbers(opened, table)
        rules = ColumnOptions(levels)
        rules.check(table)
        rows = CountRows(table, table.column(count), opened.first_line, options.decimal)
        published, deviations = rows.tables(noise)
        plain = plain_tables(published, deviations, rules)
        learnt = {
            name: _learn(name, table, plain.totals.get(name, ()), rules, options)
            for name in rows.schema.names
        }
        schema = Schema(variable for variable, _ in learnt.values())
        # A table that only totals marked off has the noise of the rows that held it.
        deviations = {names: deviations.get(names, deviations[()]) for names in plain.tables}
        notes, tables = _check_absent(plain, published.get(()), deviations), {}
        for names, (counts, axes) in plain.tables.items():
            levels_of = (map(learnt[n][1].get, axis) for n, axis in zip(names, axes, strict=True))
            tables[names] = Labelled(np.nan_to_num(counts), tuple(map(tuple, levels_of)))
        stacked = crosstabs.stack_plain(tables, ColumnOptions(schema.levels()), n_rows, deviations)
    if empty := [name for name in table.names if name not in schema]:
        notes.append(f"No row has a label for {listing(empty)}, so it is no variable.")
    for note in notes:
        warn(f"{source.name}: {note}")
    # The file's own schema also knows how the labels are spelt, which queries need.
    return Marginals(replace(stacked, schema=schema))


def _count_column(count: Name, names: Sequence[Name]) -> Name:
    """Find the counts in any case, but not by a name's beginning, or "count" would be "county"."""
    alike = [name for name in names if str(name).casefold() == str(count).casefold()]
    if count not in names and len(alike) != 1:
        raise InputError(
            f"There is no column {count!r}. Name the column of counts with "
            + option("counts", "count=")
            + ". "
            f"{suggestion(count, names)}"
        )
    return count if count in names else alike[0]


def _refuse_row_numbers(opened: CountFile, table: Table) -> None:
    """Refuse the index that pandas and R write, which would be a variable of every table."""
    for name in opened.unnamed.intersection(table.names):
        if len(table.column(name).labels) == table.n_rows:
            raise InputError(
                f"{name!r} has no heading, and seems to number the rows. Leave it out with "
                + option("drop", "drop=")
                + "."
            )


def _learn(
    name: Name, table: Table, totals: Collection[Label], rules: ColumnOptions, options: FileOptions
) -> tuple[Variable, dict[Label, Label]]:
    """Make a column's variable without its totals, and map the file's labels to its levels."""
    column = table.column(name).without(totals)
    written = column.labels[column.used()].tolist()
    if totals and options.parse_numbers and rules.declared(name) is None:
        # The word "Total" alone may have made text of a column of ages.
        numbers = [as_number(label, options.decimal) for label in written]
        if all(x.is_integer() and str(int(x)) == y for x, y in zip(numbers, written, strict=True)):
            whole = [int(number) for number in numbers]
            ages = Variable(name, tuple(as_column(whole, name).labels.tolist()))
            return ages, dict(zip(written, whole, strict=True))
    variable = variable_of(name, column.tally(), Role(), rules, "exact")
    levels = variable.array[known_positions(variable, column)[column.used()]]
    return variable, dict(zip(written, levels.tolist(), strict=True))


def _check_absent(
    plain: Plain, total: Labelled | None, deviations: dict[Names, float]
) -> list[str]:
    """Refuse absent cells that cannot be read as 0, and return a note on any that are in doubt."""
    sums = {names: np.nansum(table.counts) for names, table in plain.tables.items()}
    most = max((sums[names] for names in sums if not deviations[names]), default=0)
    doubts = {}
    for names, table in plain.tables.items():
        if not np.isnan(table.counts).any():
            continue
        lacks = f"The table of {names!r} lacks {_absent_cells(table)}"
        if deviations[names]:
            raise InputError(
                f"{lacks}. With noise, an absent cell is not known to be zero: give every cell, "
                "or leave out the whole table."
            )
        shortfall = plain.shortfalls.get(names, 0.0)
        if shortfall > _MOST_ABSENT * (sums[names] + shortfall):
            raise InputError(
                f"{lacks}, and its totals leave {shortfall:,.12g} for them without saying which. "
                "Give each a count, or 0, or leave out the whole table."
            )
        whole = sums[names] + shortfall if shortfall else most if total is None else total.counts
        if sums[names] < whole * (1 - 1e-6):
            what = "the total" if shortfall or total is not None else "the largest table"
            doubts[names] = (
                f"{lacks}, and sums to {sums[names]:,.12g}, short of {what}, {whole:,.12g}."
            )
    if not doubts:
        return []
    first, *others = doubts
    also = f" The same goes for {listing(others)}." if others else ""
    return [
        f"{doubts[first]}{also} An absent cell is read as 0. If it was suppressed, give an "
        "estimate, or leave out the whole table."
    ]


def _absent_cells(table: Labelled) -> str:
    first, *others = np.argwhere(np.isnan(table.counts)).tolist()
    cell = listing(labels[n] for labels, n in zip(table.axes, first, strict=True))
    return f"the cell ({cell})" + f" and {counted(len(others), 'other')}" * bool(others)
