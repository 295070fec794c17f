"""Warn about variables that seem to be no answers: sampling weights, repeated ids and copies."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from fastpmf._base.errors import listing, warn
from fastpmf._fit.plans.request import Request
from fastpmf._fit.search.groups import is_small_group
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.encoded import Encoded
from fastpmf._rows.blocks import Dense
from fastpmf._rows.copies import find_copies
from fastpmf._rows.rows import Rows
from fastpmf._schema.guesses import Census
from fastpmf._schema.labels import Name
from fastpmf._schema.roles import Role, role_of
from fastpmf._schema.schema import MAX_LEVELS, Variable

# A stream's copies are sought in so many of its rows. What agrees in all those does a copy's harm.
_STREAMED_ROWS = 4096
_MOST_NAMED = 5

# The command line rewrites the options in these as its flags.
_DROP = "To leave a column out, drop it from the table, or name it in drop= of read_csv."
_WARNINGS = {
    "weight": "Modelled as an answer, but looks like a sampling weight: {}. That can add false "
    "classes. Name the weight in Design(weight=...), or in sample_weight= if it counts rows. ",
    "id": "Modelled as an answer, but looks like an id that repeats: {}. That distorts the "
    "classes. If rows that share it belong together, name it in Design(cluster=...). ",
    "copy": "Modelled twice, since the values match one to one: {}. That can add false classes, so "
    "keep one of each. ",
}


class NonAnswer(NamedTuple):
    """A variable, what it seems to be, and for a copy the earlier variable that it matches."""

    name: Name
    kind: Role | Literal["copy"]
    original: Name = None

    def __str__(self) -> str:
        if self.kind == "copy":
            return f"a copy of {listing([self.original])}"
        return "a sampling weight" if self.kind == "weight" else "an id that repeats"


Listener: TypeAlias = Callable[[list[NonAnswer]], None]


def in_table(table: Encoded, request: Request) -> list[NonAnswer]:
    """List those of rows in memory. The variables of long data are items or workers."""
    if table.listed:
        return []
    roles = {v.name: role_of(v, partial(_census, table, v)) for v in table.schema}
    return [*_with_roles(roles, request), *_copies(table, request)]


def in_stream(rows: Rows, roles: Mapping[Name, Role | None], request: Request) -> list[NonAnswer]:
    """List those of rows past memory, whose tallies showed these `roles`."""
    some = Encoded(rows.schema, rows.sample(_STREAMED_ROWS, np.random.default_rng(0)))
    return [*_with_roles(roles, request), *_copies(some, request)]


def warn_of(found: Iterable[NonAnswer]) -> None:
    """Warn once about each kind."""
    distinct = dict.fromkeys(found)
    for kind, message in _WARNINGS.items():
        if own := [each for each in distinct if each.kind == kind]:
            names = _pairs(own) if kind == "copy" else listing(each.name for each in own)
            warn(message.format(names) + _DROP)


def _pairs(copies: list[NonAnswer]) -> str:
    named = ", ".join(f"{listing([each.name])} is {each}" for each in copies[:_MOST_NAMED])
    n_more = len(copies) - _MOST_NAMED
    return f"{named} and {n_more:,} more" if n_more > 0 else named


def _census(table: Encoded, variable: Variable) -> Census:
    if variable.name in table.originals:
        return table.originals[variable.name].census()
    codes = table.block.column(table.schema.index(variable.name))
    return Column(variable.array, codes.astype(np.uint32)).census()


def _with_roles(roles: Mapping[Name, Role | None], request: Request) -> Iterator[NonAnswer]:
    for name, role in roles.items():
        if role is not None and not _is_meant(name, request):
            yield NonAnswer(name, role)


def _is_meant(name: Name, request: Request) -> bool:
    """Return whether an option names this variable, and so shows that it is meant to be one."""
    by_name = (option for option in (request.bins, request.shapes) if isinstance(option, Mapping))
    return any(name in names for names in ([request.target], *request.groups, *by_name))


def _copies(table: Encoded, request: Request) -> list[NonAnswer]:
    # Columns that are nearly all gaps are ratings, purchases or a crowd's labels.
    if not isinstance(table.block, Dense):
        return []
    schema, variables, columns = table.schema, [], []
    for variable, codes in zip(schema, table.block.codes, strict=True):
        name = variable.name
        # Neither who was asked nor one option of a multiple choice is a column to leave out.
        if name == request.target or variable.asked_of is not None or name in schema.choices:
            continue
        variables.append(variable)
        columns.append(codes)
        # A code with many values has been binned, and its name has not.
        is_whole = variable.contents is not None and variable.contents.decimals == 0
        if is_whole and (cells := table.originals.get(name)) and len(cells.labels) <= MAX_LEVELS:
            variables.append(variable)
            columns.append(cells.index)
    found: dict[Name, NonAnswer] = {}
    for places in find_copies(columns):
        first, *others = (variables[n] for n in places)
        for other in others:
            if other is not first and not _are_joined(first, other, request):
                found.setdefault(other.name, NonAnswer(other.name, "copy", first.name))
    # Variables that all agree are the classes, with no other answer for them to outweigh.
    is_all = len(found) + 1 == len({variable.name for variable in variables})
    return [] if is_all else list(found.values())


def _are_joined(first: Variable, other: Variable, request: Request) -> bool:
    """Return whether two variables are in one group, or the search can put them in one."""
    if request.dependent != "auto" or not request.is_open:
        return any(first.name in group and other.name in group for group in request.groups)
    if first.edges is not None or other.edges is not None:
        return first.edges is not None and other.edges is not None
    return is_small_group([first, other])
