"""Check published cross-tabs and stack them."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, check_number
from fastpmf._base.errors import InputError, InputTypeError, listing
from fastpmf._io.tables.encode import Rules, undeclared
from fastpmf._io.tables.tables import is_pandas
from fastpmf._marginals.marginal_counts import empty_pairs
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema, Variable, declare

# Published shares are rounded, so their sum may miss 1 by this much.
_ROUNDING = 0.05


def stack(
    tables: Any, levels: Any, n_rows: Any
) -> tuple[Schema, Floats, dict[tuple[int, ...], Floats], bool]:
    """Return the schema, the stacked pairs, the triples, and whether they are exact."""
    if not isinstance(tables, Mapping) or not tables:
        raise InputError("tables must map pairs of names to tables, as in {('a', 'b'): table}.")
    arrays = {names: _checked(names, table) for names, table in tables.items()}
    if len(set(map(frozenset, arrays))) < len(arrays):
        twice = next(a for a, b in combinations(arrays, 2) if set(a) == set(b))
        raise InputError(f"The table of {twice!r} is given in two orders. Keep one, or add them.")
    arrays, exact = _as_counts(arrays, n_rows)
    rules = Rules(levels)
    axes = {names: _axes(names, tables[names], arrays[names], rules) for names in arrays}
    schema = _schema(axes, rules)

    placed: dict[tuple[int, ...], Floats] = {}
    for names, array in arrays.items():
        places = [schema.index(name) for name in names]
        table = np.zeros(schema.sizes[places])
        table[np.ix_(*(schema[axis.name].positions(axis.array) for axis in axes[names]))] = array
        if table.any():
            placed[tuple(sorted(places))] = table.transpose(np.argsort(places))
    triples: dict[Any, Floats] = {key: table for key, table in placed.items() if len(key) == 3}
    return schema, _stack_pairs(schema, placed), triples, exact


def _checked(names: Any, table: Any) -> Floats:
    if not isinstance(names, tuple) or len(set(names)) != len(names) or len(names) not in (2, 3):
        raise InputError(f"The key {names!r} must be a tuple of two or three distinct names.")
    try:
        array = np.array(table, np.float64)
    except (TypeError, ValueError):
        raise InputTypeError(f"The table of {names!r} must be an array of numbers.") from None
    if array.ndim != len(names) or not array.size:
        raise InputError(f"The table of {names!r} has shape {array.shape}. Give one axis per name.")
    if not (np.isfinite(array) & (array >= 0)).all():
        raise InputError(f"The table of {names!r} has a negative or missing entry. Use 0 for none.")
    return array


def _as_counts(arrays: dict[Any, Floats], n_rows: Any) -> tuple[dict[Any, Floats], bool]:
    if not any(array.any() for array in arrays.values()):
        raise InputError("Every table is all zeros. Give at least one with counts.")
    shares = [names for names, array in arrays.items() if abs(array.sum() - 1) <= _ROUNDING]
    if n_rows is None and len(shares) == sum(bool(array.any()) for array in arrays.values()):
        return {names: array / (array.sum() or 1) for names, array in arrays.items()}, True
    counts = {}
    for names, array in arrays.items():
        size = n_rows.get(names, n_rows.get(names[::-1])) if isinstance(n_rows, Mapping) else n_rows
        if size is None:
            if names in shares and (array != np.round(array)).any():
                raise InputError(f"The table of {names!r} holds probabilities. Give its n_rows.")
            counts[names] = array
        elif names in shares or array.sum() == size:
            counts[names] = array * (check_number("n_rows", size, 1) / array.sum())
        else:
            raise InputError(
                f"The table of {names!r} sums to {array.sum():g}, not 1. With n_rows, give "
                "probabilities (divide percentages by 100); with counts, leave n_rows out."
            )
    return counts, False


def _axes(names: tuple[Name, ...], table: Any, array: Floats, rules: Rules) -> list[Variable]:
    if is_pandas(table):
        return [declare(names[0], table.index), declare(names[1], table.columns)]
    axes = [
        rules.declared(name) or declare(name, n) for name, n in zip(names, array.shape, strict=True)
    ]
    if tuple(len(axis.labels) for axis in axes) != array.shape:
        raise InputError(
            f"The table of {names!r} has shape {array.shape}, but its variables have "
            f"{listing(len(axis.labels) for axis in axes)} levels. Correct the table or levels."
        )
    return [Variable(axis.name, axis.labels) for axis in axes]


def _schema(axes: dict[Any, list[Variable]], rules: Rules) -> Schema:
    """Merge the tables' axes. Only labelled ones, which are `declared`, may differ."""
    merged: dict[Name, Variable] = {}
    for names, table_axes in axes.items():
        for axis in table_axes:
            declared = rules.declared(axis.name)
            known = merged.setdefault(axis.name, declared or axis)
            if known.labels == axis.labels:
                continue
            if not (axis.declared and known.declared):
                raise InputError(
                    f"{axis.name!r} has {len(axis.labels)} levels in the table of {names!r}, but "
                    f"({listing(known.labels)}) elsewhere. Give every table the same levels."
                )
            strays = axis.array[known.positions(axis.array) < 0].tolist()
            if strays and declared:
                raise undeclared(declared, strays)
            if strays:
                merged[axis.name] = Schema([known]).union(Schema([axis])).variables[0]
    if isinstance(rules.levels, Mapping):
        if unused := [name for name in rules.levels if name not in merged]:
            raise InputError(f"levels names {listing(unused)}, which no table has. Remove it.")
        return Schema(merged[name] for name in dict.fromkeys([*rules.levels, *merged]))
    integers = all(isinstance(name, int) for name in merged)
    return Schema(merged[name] for name in (sorted(merged, key=hash) if integers else merged))


def _stack_pairs(schema: Schema, tables: dict[tuple[int, ...], Floats]) -> Floats:
    """Stack the pairs, taking any that only triples give from the largest such triple."""
    given: dict[Any, Floats] = {key: table for key, table in tables.items() if len(key) == 2}
    for places, table in sorted(tables.items(), key=lambda item: -item[1].sum()):
        for axis in range(3 if len(places) == 3 else 0):
            given.setdefault(places[:axis] + places[axis + 1 :], table.sum(axis=axis))
    pairs, partners = empty_pairs(schema), np.zeros(len(schema))
    for (j, k), table in given.items():
        down, across = schema.span(schema.names[j]), schema.span(schema.names[k])
        pairs[down, across], pairs[across, down] = table, table.T
        partners[[j, k]] += 1
    # Tables may disagree about a variable's own counts, so take their mean.
    np.fill_diagonal(pairs, pairs.sum(axis=1) / np.repeat(np.maximum(partners, 1), schema.sizes))
    return pairs
