"""Warn about variables that seem to be no answers: sampling weights and repeated ids."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from fastpmf._base.errors import listing, warn
from fastpmf._fit.plans.request import Request
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.encoded import Encoded
from fastpmf._schema.guesses import Census
from fastpmf._schema.labels import Name
from fastpmf._schema.roles import Role, role_of
from fastpmf._schema.schema import Variable

# The command line rewrites the options in these as its flags.
_DROP = "To leave a column out, drop it from the table, or name it in drop= of read_csv."
_WARNINGS = {
    "weight": "Modelled as an answer, but looks like a sampling weight: {}. That can add false "
    "classes. Name the weight in Design(weight=...), or in sample_weight= if it counts rows. ",
    "id": "Modelled as an answer, but looks like an id that repeats: {}. That distorts the "
    "classes. If rows that share it belong together, name it in Design(cluster=...). ",
}


class NonAnswer(NamedTuple):
    """A variable, and what it seems to be."""

    name: Name
    kind: Role

    def __str__(self) -> str:
        return "a sampling weight" if self.kind == "weight" else "an id that repeats"


Listener: TypeAlias = Callable[[list[NonAnswer]], None]


def in_table(table: Encoded, request: Request) -> list[NonAnswer]:
    """List those of rows in memory. The variables of long data are items or workers."""
    if table.listed:
        return []
    roles = {v.name: role_of(v, partial(_census, table, v)) for v in table.schema}
    return list(_with_roles(roles, request))


def in_stream(roles: Mapping[Name, Role | None], request: Request) -> list[NonAnswer]:
    """List those of rows past memory, whose tallies showed these `roles`."""
    return list(_with_roles(roles, request))


def warn_of(found: Iterable[NonAnswer]) -> None:
    """Warn once about each kind."""
    distinct = dict.fromkeys(found)
    for kind, message in _WARNINGS.items():
        if own := [each for each in distinct if each.kind == kind]:
            warn(message.format(listing(each.name for each in own)) + _DROP)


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
