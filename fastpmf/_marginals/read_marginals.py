"""Read published tables from a file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fastpmf._base.errors import InputError, listing, suggestion, warn
from fastpmf._io.files.count_file import CountFile, open_counts
from fastpmf._io.files.options import FileOptions
from fastpmf._io.files.reader import choose_columns
from fastpmf._io.files.source import as_source
from fastpmf._io.tables.tables import Table
from fastpmf._marginals import crosstabs
from fastpmf._marginals.count_rows import CountRows
from fastpmf._marginals.marginals import Marginals
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema, check_names

_TOTALS = frozenset({"total", "totals", "subtotal", "grand total", "(all)"})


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

    A cell that has no row is 0. There is a warning if its table then falls short of the total, or
    without one, of the largest table.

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
        those that the file lacks.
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
        is given twice, or is absent from a table with noise; or if a row has over three variables.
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
        rows = CountRows(table, table.column(count), levels, opened.first_line, options.decimal)
        tables, notes = rows.tables(noise)
        counts = crosstabs.stack(tables, rows.schema.levels(), n_rows, noise)
    for note in *notes, *_doubts(table, rows.schema):
        warn(f"{source.name}: {note}")
    # The file's own schema also knows how the labels are spelt, which queries need.
    return Marginals(replace(counts, schema=rows.schema))


def _count_column(count: Name, names: Sequence[Name]) -> Name:
    """Find the counts in any case, but not by a name's beginning, or "count" would be "county"."""
    alike = [name for name in names if str(name).casefold() == str(count).casefold()]
    if count not in names and len(alike) != 1:
        raise InputError(
            f"There is no column {count!r}. Name the column of counts with count=. "
            f"{suggestion(count, names)}"
        )
    return count if count in names else alike[0]


def _refuse_row_numbers(opened: CountFile, table: Table) -> None:
    """Refuse the index that pandas and R write, which would be a variable of every table."""
    for name in opened.unnamed.intersection(table.names):
        if len(table.column(name).labels) == table.n_rows:
            raise InputError(
                f"{name!r} has no heading, and seems to number the rows. Leave it out with drop=."
            )


def _doubts(table: Table, schema: Schema) -> list[str]:
    notes = []
    if empty := [name for name in table.names if name not in schema]:
        notes.append(f"No row has a label for {listing(empty)}, so it is no variable.")
    totals = [(x, v.name) for v in schema for x in v.labels if str(x).casefold() in _TOTALS]
    if totals:
        notes.append(
            f"{totals[0][0]!r} is read as a level of {totals[0][1]!r}. If it means summed over, "
            "empty those cells, or their rows count twice."
        )
    return notes
