"""Read a list of ratings, purchases or crowd labels."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

from fastpmf._base.errors import InputError, listing, warn
from fastpmf._cli import list_columns
from fastpmf._cli.input_output import file_options
from fastpmf._io.files.layout import find_layout
from fastpmf._io.files.reader import open_file
from fastpmf._io.files.source import Source
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.lookup import find_name
from fastpmf._io.tables.tables import Table


def read_list(
    args: Namespace, source: Source, roles: Sequence[str], given: Sequence[str] | None = None
) -> list[Column]:
    """Read a column for each role: the `given` ones, or else those that the file points to.

    A file of two columns has no ratings.
    """
    options = file_options(args)
    if source.format == "text" and _starts_with_data(source, args, given):
        options = replace(options, header=0)
    with open_file(source, replace(options, tick_boxes=False)) as file:
        table = file.table(plain=file.names)
        if given is not None:
            names = [find_name(text, table.names) for text in given]
            table.require(names, "--long")
            return [table.column(name) for name in names[: len(roles)]]
        if len(table.names) <= 2:
            roles = [role for role in roles if role != "rating"]
        if len(table.names) < len(roles):
            raise InputError(
                f"it needs {len(roles)} columns: {', '.join(roles)}. Add those that it lacks."
            )
        return _find_columns(table, roles, source.name)


def _find_columns(table: Table, roles: Sequence[str], file: str) -> list[Column]:
    if names := list_columns.of_list(table, roles):
        is_plain = names == list(table.names[: len(roles)]) or names == list(roles)
        if not is_plain and "truth" not in roles:
            taken = ", ".join(f"{n!r} as the {role}" for n, role in zip(names, roles, strict=True))
            warn(f"{file}: Read {taken}. To name other columns, use --long.")
        return [table.column(name) for name in names]
    if len(roles) == 3 and (grid := list_columns.of_grid(table, roles)):
        rows = "counted from 1" if grid.ids is None else f"named by {grid.ids!r}"
        warn(
            f"{file}: Read as a row for each {roles[0]}, {rows}, and a column for each {roles[1]}: "
            f"{listing(grid.columns, 10)}. If it has one {roles[2]} in each row, use --long."
        )
        return list_columns.cells_of(table, grid)
    remedy = "Call them so, in place of" if "truth" in roles else "Name those with --long, from"
    raise InputError(
        f"it is not clear which columns are the {', the '.join(roles[:-1])} and the {roles[-1]}. "
        f"{remedy} {listing(table.names, 40)}."
    )


def _starts_with_data(source: Source, args: Namespace, given: Sequence[str] | None) -> bool:
    """Return whether there is no header. A list needs none, so the doubt goes that way."""
    layout = find_layout(source, file_options(args))
    is_numbers = all(isinstance(name, str) and name.isdecimal() for name in layout.names)
    is_named = given is not None and set(given) <= set(layout.names)
    return args.header is None and not is_named and (layout.header_in_doubt or is_numbers)
