"""Decide each variable's shape."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from fastpmf._base.checks import Floats, check_choice
from fastpmf._base.errors import InputError, listing, option, suggestion, warn
from fastpmf._parts.kinds import SHAPES
from fastpmf._schema.labels import Name, plain
from fastpmf._schema.schema import ReadOnly, Schema, Variable

# The argument `shapes`: None for "auto", one shape for all that can take it, or shapes by name.
ShapesArgument: TypeAlias = str | Mapping[Name, str] | None
NamedShapes: TypeAlias = tuple[tuple[Name, str], ...]


def check_shapes(shapes: Any) -> ShapesArgument:
    """Check the argument `shapes`."""
    if isinstance(shapes, Mapping):
        checked = {
            plain(name): check_choice(f"The shape of {name!r}", shape, ("auto", *SHAPES))
            for name, shape in shapes.items()
        }
        return ReadOnly({name: shape for name, shape in checked.items() if shape != "auto"})
    return None if check_choice("shapes", shapes, ("auto", *SHAPES)) == "auto" else str(shapes)


def assign_shapes(
    schema: Schema,
    level_shares: Floats,
    asked: ShapesArgument,
    for_bins: str,
    earlier: Schema | None,
    groups: Sequence[Sequence[Name]] = (),
) -> Schema:
    """Give variables the shapes that were `asked`, or had `earlier`. Other bins get `for_bins`."""
    named = asked if isinstance(asked, Mapping) else {}
    for name in named:
        if name not in schema and name not in schema.columns:
            raise InputError(
                f"shapes names {name!r}, which is not a column. {suggestion(name, schema.names)}"
            )

    grouped = {name for group in groups for name in group}

    def shape_for(variable: Variable) -> str:
        name = variable.name
        if name in named:
            shape = _insist(variable, named[name])
        elif isinstance(asked, str):
            shape = asked if suits(variable, asked) else "free"
        elif earlier is not None and name in earlier:
            shape = earlier[name].shape
            shape = "free" if SHAPES[shape].obstacle(variable) else shape
        else:
            shape = "free" if variable.edges is None else "smooth" if name in grouped else for_bins
        fewest = min(SHAPES[shape].fewest_levels, 2 if name in grouped else math.inf)
        return shape if len(variable.labels) >= fewest else "free"

    shapes = {variable.name: shape_for(variable) for variable in schema}
    for group in groups:
        # Beside a number, whatever has an order is one too, unless the user said otherwise.
        if own := [shapes[name] for name in group if shapes.get(name, "free") != "free"]:
            for name in group:
                if (
                    shapes.get(name) == "free"
                    and name not in named
                    and can_join_numbers(schema[name])
                ):
                    shapes[name] = "smooth" if own[0] == "smooth" else "linear"
    variables = [with_shape(v, shapes[v.name], level_shares[schema.span(v.name)]) for v in schema]
    if isinstance(asked, str) and asked != "free" and all(v.is_free for v in variables):
        warn(
            f"No variable is given the shape {asked!r}, which needs three or more levels that "
            "are numbers or, for a shape of a table, have a known order."
        )
    is_same = all(new is old for new, old in zip(variables, schema, strict=True))
    return schema if is_same else Schema(variables, schema.columns)


def with_shape(variable: Variable, shape: str, shares: Floats) -> Variable:
    """Give a variable a shape, and the constants that this takes from the levels' `shares`."""
    if shape == "free" and variable.is_free:
        return variable
    variable = SHAPES[shape].adapt(variable)
    constants = SHAPES[shape].constants(variable, shares)
    return replace(variable, shape=shape, constants=constants, exact=SHAPES[shape].is_exact)


def can_join_numbers(variable: Variable) -> bool:
    """Return whether a variable's levels can be points on a line."""
    return len(variable.labels) == 2 or (len(variable.labels) > 2 and variable.has_order)


def suits(variable: Variable, shape: str) -> bool:
    """Return whether a variable gets a shape that was asked for all."""
    return len(variable.labels) > 2 and variable.has_order and not SHAPES[shape].obstacle(variable)


def _insist(variable: Variable, shape: str) -> str:
    if reason := SHAPES[shape].obstacle(variable):
        raise InputError(
            f"{variable.name!r} cannot be {shape}, since {reason}. Give it another shape, or "
            "leave it out."
        )
    is_text = all(isinstance(label, str) for label in variable.labels)
    if shape != "free" and is_text and len(variable.labels) > 2 and not variable.has_order:
        warn(
            f"{variable.name!r} is {shape} in the order {listing(variable.array[variable.order])}, "
            "which may be only alphabetical. If it is wrong, see "
            + option("levels", "the levels option of read_csv or Observations.from_table")
            + "."
        )
    return shape


def suits_its_shape(variable: Variable) -> bool:
    """Return whether a saved variable can have its shape, and has that shape's constants."""
    shape = SHAPES.get(variable.shape)
    return (
        shape is not None and not shape.obstacle(variable) and shape.has_valid_constants(variable)
    )
