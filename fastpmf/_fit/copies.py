"""Join each copy of a variable to its original, so that the two count as one answer."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fastpmf._base import policy
from fastpmf._base.errors import listing, option, setting, warn
from fastpmf._fit.plans.methods import method_for
from fastpmf._fit.plans.request import Request
from fastpmf._io.tables.encoded import Encoded
from fastpmf._model.model import Model
from fastpmf._parts.assign_groups import Groups, regrouped
from fastpmf._rows.blocks import Dense
from fastpmf._rows.copies import find_copies
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import MAX_LEVELS, ReadOnly, Schema, Variable
from fastpmf._solvers.problem import Problem

_MOST_NAMED = 5


def copies_in(table: Encoded, target: Name | None) -> Groups:
    """List the sets of variables that match one to one, each with its original first."""
    # Listed cells, and columns of nearly all gaps, are ratings, purchases or a crowd's labels.
    if table.listed or not isinstance(table.block, Dense):
        return ()
    schema, codes = table.schema, table.block.codes
    # Neither who was asked nor one option of a multiple choice is a column of its own.
    places = [
        n
        for n, v in enumerate(schema)
        if v.name != target and v.asked_of is None and v.name not in schema.choices
    ]
    if len(places) < 2:
        return ()
    if len(places) < len(schema):
        codes = codes[places]
    if unbinned := _codes_before_binning(table, places):
        codes = np.vstack([codes, *unbinned.values()])
    owners, sets, taken = [*places, *unbinned], [], set[int]()
    for found in find_copies(codes, table.block.weights):
        if len(members := {owners[n] for n in found} - taken) > 1:
            sets.append(sorted(members))
            taken |= members
    # Classes take three answers to tell. With fewer, the copies are the classes, and outweigh none.
    if len(schema) - len(taken) + len(sets) < 3:
        return ()
    return tuple(tuple(schema.names[n] for n in members) for members in sets)


def _codes_before_binning(table: Encoded, places: list[int]) -> dict[int, np.ndarray]:
    """Recover whole numbers, since a code with many values is binned, and its name is not."""
    found = {}
    for n in places if table.originals else ():
        variable = table.schema.variables[n]
        is_whole = variable.contents is not None and variable.contents.decimals == 0
        cells = table.originals.get(variable.name)
        if is_whole and cells is not None and len(cells.labels) <= MAX_LEVELS:
            found[n] = cells.index.astype(np.uint16)
    return found


def join_copies(
    problem: Problem, request: Request, table: Encoded | None
) -> tuple[Problem, Request, Groups]:
    """Make each set of copies a group of labels, if the request allows. Also return all the sets.

    Without a `table` in memory, some rows stand for all: what agrees in those does a copy's harm.
    """
    # A predictor's classes are not read, and absorb a copy sooner than a group would.
    if not problem.has_rows or request.rank is None:
        return problem, request, ()
    schema = problem.schema
    table = Encoded(schema, problem.some_rows) if table is None else table
    copies = copies_in(table, request.target)
    if not (copies and _may_join(request) and method_for(request, problem).fits_rows):
        return problem, request, copies
    joinable = (_joinable([schema[name] for name in names], request) for names in copies)
    groups = tuple(names for names in joinable if len(names) > 1)
    if binned := [name for names in groups for name in names if schema[name].edges is not None]:
        schema, request = _with_free_bins(schema, request, binned)
    return problem.shaped(regrouped(schema, groups)), request, copies


def _may_join(request: Request) -> bool:
    """Leave alone the groups of the user or of a warm start, and plain maximum likelihood."""
    has_groups = isinstance(request.dependent, tuple) or isinstance(request.init, Model)
    return not has_groups and request.smoothing != 0


def _joinable(members: Sequence[Variable], request: Request) -> tuple[Name, ...]:
    """Name as many as fit in one table of their combinations, without those given a shape."""
    joined: list[Variable] = []
    for variable in members:
        is_asked = isinstance(request.shapes, str) or variable.name in (request.shapes or ())
        if (variable.is_free or not is_asked) and _are_few([*joined, variable]):
            joined.append(variable)
    return tuple(variable.name for variable in joined)


def _are_few(members: Iterable[Variable]) -> bool:
    return math.prod(len(v.labels) + 1 for v in members) <= policy.MOST_JOINED_STATES


def _with_free_bins(schema: Schema, request: Request, names: list[Name]) -> tuple[Schema, Request]:
    """Take some variables' bins as labels, and ask for that too, so that the settings refit it."""
    variables = (replace(v, shape="free", constants=()) if v.name in names else v for v in schema)
    if not isinstance(request.shapes, str):
        shapes = request.shapes if isinstance(request.shapes, Mapping) else {}
        request = replace(request, shapes=ReadOnly({**shapes, **dict.fromkeys(names, "free")}))
    if any(not schema[name].is_free for name in names):
        # Left to itself, a free table would get coarser bins than these.
        edges = {v.name: v.edges for v in schema if v.edges is not None}
        request = replace(request, bins=ReadOnly(edges))
    return Schema(variables, schema.columns), request


def note_copies(models: Iterable[Model], dependent: object) -> None:
    """Say once which copies were joined unasked, and once which are still counted twice."""
    joined: dict[str, None] = {}
    apart: dict[str, None] = {}
    for model in models:
        for first, *others in model.copies:
            together = next((g for g in model.schema.dependent if first in g), ())
            for other in others:
                pair = f"{listing([other])} is a copy of {listing([first])}"
                (joined if other in together else apart)[pair] = None
    if joined and dependent is None:
        warn(
            f"Joined, since the values match one to one: {_some_of(list(joined))}. A copy and its "
            "original count as one answer. To keep them apart, pass "
            + setting("dependent", [])
            + "."
        )
    if apart and dependent != ():
        warn(
            f"Modelled twice, though the values match one to one: {_some_of(list(apart))}. That "
            "can add false classes, so keep one of each. Or, with EM and few levels, join them in "
            + option("dependent")
            + "."
        )


def _some_of(pairs: list[str]) -> str:
    named, n_more = ", ".join(pairs[:_MOST_NAMED]), len(pairs) - _MOST_NAMED
    return f"{named} and {n_more:,} more" if n_more > 0 else named
