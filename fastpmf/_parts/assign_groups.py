"""Decide which variables depend on each other, and which share their variances."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias

from fastpmf._base.errors import (
    InputError,
    InputTypeError,
    listing,
    option,
    setting,
    suggestion,
    warn,
)
from fastpmf._parts.kinds import shape_of
from fastpmf._schema.labels import Name, plain
from fastpmf._schema.schema import MAX_LEVELS, Schema, Variable

Groups: TypeAlias = tuple[tuple[Name, ...], ...]

# Numbers in one group. A pass costs their square, and each class's parameters their cube.
MOST_NUMBERS = 500

_DEPENDENT = option("dependent")


def check_dependent(dependent: Any) -> Groups | Literal["auto"] | None:
    """Check the argument `dependent`."""
    if dependent is None:
        return None
    if isinstance(dependent, str) and dependent == "auto":
        return "auto"
    groups = list(dependent) if _is_list(dependent) else [dependent]
    if not all(map(_is_list, groups)):
        raise InputTypeError(
            "dependent must list groups of names, as in [('a', 'b')], or be 'auto', "
            f"not {dependent!r}."
        )
    checked = tuple(tuple(map(plain, group)) for group in groups)
    names = [name for group in checked for name in group]
    if repeated := [name for n, name in enumerate(names) if name in names[:n]]:
        raise InputError(
            _DEPENDENT
            + f" names {listing(repeated)} more than once. A variable can be in only one group, "
            "so merge the groups that share it."
        )
    if short := [group for group in checked if len(group) < 2]:
        raise InputError(
            "A group in " + _DEPENDENT + f" needs two or more names, but one is {short[0]!r}."
        )
    return checked


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def assign_groups(schema: Schema, groups: Groups, equal_variances: bool) -> Schema:
    """Put variables that have their shapes into `groups`."""
    for group in groups:
        _check_names(schema, group)
        if reason := obstacle([schema[name] for name in group]):
            raise InputError(f"{listing(group)} cannot be a group, since {reason}")
    places = {name: (g, n) for g, group in enumerate(groups) for n, name in enumerate(group)}

    def grouped(variable: Variable) -> Variable:
        equal = equal_variances and shape_of(variable).is_density
        variable = replace(variable, group=places.get(variable.name), equal_variance=equal)
        return replace(variable, exact=reads_values(variable))

    if not (groups or equal_variances or any(v.group or v.equal_variance for v in schema)):
        return schema
    variables = list(map(grouped, schema))
    if equal_variances and not any(variable.equal_variance for variable in variables):
        warn(
            setting("variances", "equal")
            + " applies to normal variables, and there are none. See shapes."
        )
    return Schema(variables, schema.columns)


def regrouped(schema: Schema, groups: Groups) -> Schema:
    """Give a schema other groups, and keep its choice of variances."""
    return assign_groups(schema, groups, any(variable.equal_variance for variable in schema))


def label_groups(schema: Schema, groups: Groups) -> Groups:
    """Keep those of a schema's `groups` that are of labels, and not of numbers."""
    return tuple(group for group in groups if not schema[group[0]].exact)


def reads_values(variable: Variable) -> bool:
    """Return whether a model reads a variable's values, and not only its levels."""
    shape = shape_of(variable)
    return shape.is_exact or (variable.group is not None and shape.scale() is not None)


def _check_names(schema: Schema, group: Sequence[Name]) -> None:
    for name in group:
        if name not in schema and name not in schema.columns:
            raise InputError(
                _DEPENDENT
                + f" names {name!r}, which is not a column. "
                + suggestion(name, schema.names)
            )
        if name not in schema:
            raise InputError(
                _DEPENDENT + f" names {name!r}, which is not modelled. Take it out of its group."
            )


def obstacle(members: Sequence[Variable]) -> str | None:
    """Say why some variables cannot be one group and what to do, if they cannot."""
    labels = [v.name for v in members if v.is_free]
    numbers = [v.name for v in members if not v.is_free and shape_of(v).scale()]
    if other := [v for v in members if v.name not in (*labels, *numbers)]:
        return (
            f"{other[0].name!r} is {other[0].shape}. A group holds free variables, or numbers that "
            "are normal or smooth. Give it one of those shapes."
        )
    if constant := [v.name for v in members if len(v.labels) < 2 and numbers]:
        return f"{constant[0]!r} has only one value or bin. Take it out of the group."
    if labels and numbers:
        return (
            f"it mixes labels ({listing(labels)}) with numbers ({listing(numbers)}). Group each "
            "kind by itself, or give them all the shape 'normal' or 'free'."
        )
    if len(numbers) > MOST_NUMBERS:
        return f"it has over {MOST_NUMBERS} numbers. Split it."
    if labels and (count := math.prod(len(v.labels) + 1 for v in members)) > MAX_LEVELS:
        size = f"{count:,}" if count < 10**12 else f"about 10^{round(math.log10(count))}"
        return (
            f"it has too many combinations: {size} with gaps, where {MAX_LEVELS:,} is the most. "
            "Split it, or if they are numbers, give them the shape 'normal'."
        )
    return None
