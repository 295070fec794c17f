"""The one encoder, which turns cells into a schema's codes, and its use on a table in memory."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastpmf._base.checks import Floats, Ints
from fastpmf._base.errors import InputError, listing
from fastpmf._io.tables.boxes import with_boxes
from fastpmf._io.tables.choices import with_choices
from fastpmf._io.tables.column_options import ColumnOptions
from fastpmf._io.tables.columns import Column, from_distinct
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.roles import POOLED, SPLIT, Role, find_roles
from fastpmf._io.tables.tables import Table
from fastpmf._io.tables.totals import ends_in_totals
from fastpmf._io.tables.variables import schema_of
from fastpmf._rows.blocks import Dense, best_layout
from fastpmf._schema.labels import Label, Name
from fastpmf._schema.schema import BLANK, MAX_LEVELS, POOL, Schema, Variable
from fastpmf._schema.tally import Tallies


def known_positions(variable: Variable, column: Column) -> Ints:
    """Find the level of each label of a training column. Declared levels must hold them all."""
    if not variable.declared:
        return variable.read(column.labels)[0]
    positions = variable.positions(column.labels)
    strays = column.labels[column.used() & (positions < 0)].tolist()
    if strays := [label for label in strays if label != BLANK or column.spelling is None]:
        raise undeclared(variable, strays)
    return positions


def encode(
    table: Table,
    schema: Schema,
    with_values: Collection[Name],
    sources: Mapping[Name, Name] | None = None,
    locate: Callable[[Variable, Column], Ints] = known_positions,
    room: NDArray[np.uint16] | None = None,
) -> Dense:
    """Encode each variable from the column of its name, or only those that have `sources`.

    The codes may take the `room` of the columns, if none of those lies before its variable.
    """
    if sources is None:
        sources = {v.name: v.name for v in schema if v.asked_of is None}
    codes = np.zeros((len(schema), table.n_rows), np.uint16) if room is None else room
    numbers = {}
    for name, source in sources.items():
        place, column = schema.index(name), table.column(source)
        variable = schema.variables[place]
        if name in with_values:
            numbers[place] = column.without(variable.guessed_gaps).floats()
        column.write_codes(locate(variable, column), codes[place])
    return Dense(schema.offsets, codes[: len(schema)], numbers=numbers)


def as_variables(table: Table, schema: Schema) -> Table:
    """Read a model's tick boxes, and add the options of its multiple choices."""
    return with_choices(with_boxes(table, schema), schema)


def decide(
    table: Table, rules: ColumnOptions, weights: Floats | None, had_totals: bool = False
) -> tuple[Table, Tallies, NDArray[np.uint16]]:
    """Tally a table in memory, and give it roles, unless it has those of a greater whole.

    It comes back without any totals, and factorised into a room that its codes can take over.
    """
    check_shape(table.n_rows, len(table.names))
    rules.check(table)
    room = np.empty((len(table.names), table.n_rows), np.uint16)
    columns, tallies = {}, Tallies()
    for name, row in zip(table.names, room, strict=True):
        columns[name] = column = table.column(name).without(rules.gaps(name))
        tallies[name] = column.tally(weights).in_brief()
        if len(column.labels) <= MAX_LEVELS:
            row[:] = column.index
            columns[name] = replace(column, index=np.asarray(row))
    table = replace(table, values=columns.__getitem__)
    # Very many labels are counted again, since all columns' counts would outweigh the rows.
    tallies.count = lambda name: columns[name].tally(weights)
    if table.roles is not None:
        return table, tallies, room
    masses = (0, 1) if weights is None else (weights.sum(), weights[-1])
    if rules.drop_totals and not had_totals and ends_in_totals(tallies, *masses):
        rest = table.take(np.arange(table.n_rows - 1))
        return decide(rest, rules, None if weights is None else weights[:-1], had_totals=True)
    return replace(table, roles=find_roles(tallies, rules, table.origin, had_totals)), tallies, room


def encode_table(given: Table, rules: ColumnOptions, weights: Floats | None) -> Encoded:
    """Learn a table's schema, and encode it. Columns that the codes lose are kept as they came."""
    table, tallies, room = decide(given, rules, weights)
    schema, roles = schema_of(table, tallies, rules), table.roles
    originals, variables = {}, dict(zip(schema.names, schema, strict=True))
    for name in table.names:
        role, variable = roles.get(name, Role()), variables.get(name)
        is_lost = variable is None or variable.edges is not None or role.action == POOLED
        if is_lost and role.action != SPLIT:
            originals[name] = _original(table, name, role, variable, name in rules.aside)
    if all(_is_its_codes(table.column(n), roles.get(n), variables.get(n)) for n in table.names):
        block = Dense(schema.offsets, room)
    else:
        own_room = None if schema.choices else room
        block = encode(as_variables(table, schema), schema, (), room=own_room)
    rows = best_layout(replace(block, weights=None if weights is None else weights[: table.n_rows]))
    return Encoded(schema, rows, table.row_ids, originals, table.named, roles=roles)


def _is_its_codes(column: Column, role: Role | None, variable: Variable | None) -> bool:
    """Return whether a column's labels are its variable's levels, as they usually all are."""
    if variable is None or variable.declared or variable.edges is not None:
        return False
    return role == Role() and len(variable.labels) == len(column.labels)


def _original(
    table: Table, name: Name, role: Role, variable: Variable | None, is_aside: bool
) -> Column:
    """Copy a column out of its room, with its gaps. One that is set aside is pooled here."""
    column = table.column(name)
    column = replace(column, index=column.index.astype(np.uint32, copy=False))
    has_blanks = table.origin == "file" and len(column.labels) == 2 and not is_aside
    column = column.without([*role.codes, *[BLANK] * has_blanks])
    if is_aside and role.action == POOLED:
        typed = set(role.found)
        labels = [POOL if label in typed else label for label in column.labels.tolist()]
        return from_distinct(labels, column.index - np.int64(1))
    # Should the column be cut again, its codes are still known.
    return replace(column, spelling=variable.spelling) if variable and role.codes else column


def check_shape(n_rows: int, n_columns: int) -> None:
    """Refuse a table with nothing in it."""
    if not n_rows:
        raise InputError("The table has no rows. Give it at least one.")
    if not n_columns:
        raise InputError("The table has no columns. Give it at least one.")


def undeclared(variable: Variable, strays: list[Label]) -> InputError:
    """Make the error for values outside the declared levels."""
    return InputError(
        f"{variable.name!r} holds {listing(strays)}, outside its declared levels "
        f"({listing(variable.labels)}). Add to levels, or declare the value missing."
    )
