"""The command that shows how a file will be read."""

import textwrap
from argparse import Namespace
from typing import Any

import numpy as np

from fastpmf._base.errors import counted, listing
from fastpmf._cli import fitting, input_output
from fastpmf._fit.copies import copies_in
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.observations import unwrap_observations
from fastpmf._io.tables.roles import BOX, POOLED, Role
from fastpmf._model.summary import level_text, shorten
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Variable

_MOST_LEVELS, _WIDTH = 20, 100


def inspect(args: Namespace) -> None:
    """List each column's use, its levels and its gaps."""
    source = input_output.open_input(args)
    options = fitting.model_options(args)
    aside = fitting.set_aside(args, options)
    data = unwrap_observations(fitting.read(args, source, options))
    table, split = data.table(), {choice[0] for choice in data.schema.choices.values()}
    variables, columns = {variable.name: variable for variable in data.schema}, []
    originals = {name: first for first, *others in copies_in(data, None) for name in others}
    for name in table.names:
        column = table.column(name)
        variable = variables.get(name)
        role = data.roles.get(name, Role())
        use = f"part of the {aside[name]}" if name in aside else _use(column, variable, role)
        use += f", with {listing(role.codes)} as a gap" if role.codes else ""
        use += f", a copy of {listing([originals[name]])}" if name in originals else ""
        gaps = len(column) - int(np.count_nonzero(column.index))
        columns.append({"name": name, "use": use, "levels": _levels(variable), "gaps": gaps})
    for name in args.column_names():
        if name not in table.names and str(name) not in split and not args.long:
            columns.append({"name": name, "use": _absence(name, args), "levels": [], "gaps": None})
    found = {"rows": len(data), "columns": columns}
    if args.json:
        input_output.write_json(found)
    else:
        input_output.write_text(_as_text(source.name, len(data), columns))


def _use(column: Column, variable: Variable | None, role: Role) -> str:
    if variable is None:
        return f"left out: {role.rule.reason if role.rule else 'empty'}"
    if not column.index.any():
        return "left out: empty"
    if variable.edges is not None:
        return f"numbers, in {counted(len(variable.labels), 'bin')}"
    if variable.spelling is not None and variable.spelling.choice:
        return f"an option of {variable.spelling.choice[0]!r}"
    levels = counted(len(variable.labels), "level")
    if role.action == POOLED:
        return f"{levels}, with {counted(len(role.found), 'typed answer')} pooled"
    return "a tick box" if role.action == BOX else levels


def _absence(name: Name, args: Namespace) -> str:
    if name == fitting.frequencies(args):
        return "the rows' weights"
    return "left out: not chosen" if args.columns or args.drop else "left out: holds no answers"


def _levels(variable: Variable | None) -> list[str]:
    return [] if variable is None else [level_text(variable, level) for level in variable.order]


def _as_text(file: str, n_rows: int, columns: list[dict[str, Any]]) -> str:
    n_used = sum(bool(column["levels"]) for column in columns)
    lines = [f"{file}: {counted(n_rows, 'row')}, {counted(n_used, 'variable')}"]
    for column in columns:
        gaps, levels = column["gaps"], column["levels"]
        share = f"; {counted(gaps, 'gap')} ({gaps / n_rows:.0%})" if gaps else "; no gaps"
        use = column["use"] if gaps is None else column["use"] + share
        lines += ["", shorten(column["name"], _WIDTH), f"  {use}"]
        texts = [shorten(level, 48) for level in levels[:_MOST_LEVELS]]
        texts += [f"and {len(levels) - _MOST_LEVELS:,} more"] * (len(levels) > _MOST_LEVELS)
        listed = " | ".join(texts)
        lines += textwrap.wrap(listed, _WIDTH, initial_indent="  ", subsequent_indent="  ")
    return "\n".join(lines)
