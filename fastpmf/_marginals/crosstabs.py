"""Check published cross-tabs and stack them."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, check_number
from fastpmf._base.errors import InputError, InputTypeError, listing, option, suggestion
from fastpmf._io.tables.column_options import ColumnOptions
from fastpmf._io.tables.encode import undeclared
from fastpmf._io.tables.tables import is_from
from fastpmf._marginals.agreement import check_agreement
from fastpmf._marginals.marginal_counts import MarginalCounts, Places, Tables, empty_pairs
from fastpmf._marginals.noise import effective_sizes, level_counts, sample_sizes
from fastpmf._marginals.published import plain_tables
from fastpmf._marginals.totals import Labelled, Names, in_percent, last_digit
from fastpmf._rows.blocks import are_counts
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema, Variable, declare

# Published shares are rounded, so their sum may miss 1 by this much.
_ROUNDING = 0.05
# Standard errors by which noise may move a sum of shares further.
_NOISE_REACH = 6.0
# The square of a larger deviation would not fit in a saved file.
_MAX_DEVIATION = 1e30


def stack(tables: Any, levels: Any, n_rows: Any, noise: Any) -> MarginalCounts:
    """Do the work of `Marginals.from_tables`."""
    if not isinstance(tables, Mapping) or not tables:
        raise InputError("tables must map pairs of names to tables, as in {('a', 'b'): table}.")
    tables = _by_names(tables, "table")
    rules, deviations = ColumnOptions(levels), noise_by_table(noise, tables)
    frames = {
        n: _labelled(n, t) for n, t in tables.items() if is_from(t, "pandas", "DataFrame", "Series")
    }
    plain = plain_tables(frames, deviations, rules).tables
    tables = {names: plain.get(names, table) for names, table in tables.items()}
    return stack_plain(tables, rules, n_rows, deviations)


def stack_plain(
    tables: Mapping[Names, Any], rules: ColumnOptions, n_rows: Any, deviations: dict[Names, float]
) -> MarginalCounts:
    """Stack arrays and `Labelled` tables that hold no totals."""
    arrays = {names: _checked(names, tables[names], deviations[names]) for names in tables}
    steps = {names: _rounding_step(array) for names, array in arrays.items()}
    percentages = set() if any(deviations.values()) else in_percent(arrays)
    for names in percentages:
        steps[names] = min(last_digit(arrays[names]) / arrays[names].sum(), 0.01)
    arrays, exact = _as_counts(arrays, n_rows, deviations)
    axes = {names: _axes(names, tables[names], arrays[names], rules) for names in arrays}
    schema = _schema(axes, rules)

    placed: Tables = {}
    variances: dict[Places, float] = {}
    roundings: dict[Places, float] = {}
    in_shares: set[Places] = set()
    for names, array in arrays.items():
        places = [schema.index(name) for name in names]
        key = tuple(sorted(places))
        roundings[key] = steps[names]
        if names in percentages:
            in_shares.add(key)
        if deviations[names]:
            _check_whole(names, axes[names], schema)
            variances[key] = deviations[names] ** 2
        table = np.zeros(schema.sizes[places])
        table[np.ix_(*(schema[axis.name].positions(axis.array) for axis in axes[names]))] = array
        if table.any() or deviations[names]:
            placed[key] = table.transpose(np.argsort(places))
    # Without n_rows, shares have no sample whose chance could excuse them.
    unsampled = set(placed) if exact else in_shares if n_rows is None else set()
    check_agreement(schema, placed, variances, roundings, unsampled, in_shares)
    return _stacked(schema, placed, variances, exact)


def noise_by_table(noise: Any, tables: Collection[Names]) -> dict[Names, float]:
    """Return each table's deviation, which is 0 if it has no noise."""
    if not isinstance(noise, Mapping):
        deviation = 0.0 if noise is None else check_number("noise", noise, 0, _MAX_DEVIATION)
        return dict.fromkeys(tables, deviation)
    known, deviations = {frozenset(names): names for names in tables}, dict.fromkeys(tables, 0.0)
    for names, deviation in _by_names(noise, "noise").items():
        if frozenset(names) not in known:
            raise InputError(
                f"noise names {names!r}, which is no table. {suggestion(names, tables)}"
            )
        what = f"The noise of {names!r}"
        deviations[known[frozenset(names)]] = check_number(what, deviation, 0, _MAX_DEVIATION)
    return deviations


def _as_names(key: Any) -> Names:
    return key if isinstance(key, tuple) else (key,)


def _by_names(mapping: Mapping[Any, Any], what: str) -> dict[Names, Any]:
    """Check a mapping's keys, and make a tuple of any that is a bare name."""
    seen: dict[frozenset[Name], Names] = {}
    for key in mapping:
        names = _as_names(key)
        if len(set(names)) != len(names) or len(names) not in (1, 2, 3):
            raise InputError(f"The key {key!r} must be a tuple of one to three distinct names.")
        if first := seen.get(frozenset(names)):
            how = "twice" if first == names else "in two orders"
            raise InputError(f"The {what} of {first!r} is given {how}. Keep one, or add them.")
        seen[frozenset(names)] = names
    return dict(zip(seen.values(), mapping.values(), strict=True))


def _labelled(names: Names, frame: Any) -> Labelled:
    counts = _as_array(names, frame)
    axes = (declare(name, labels) for name, labels in zip(names, frame.axes, strict=True))
    return Labelled(counts, tuple(axis.labels for axis in axes))


def _as_array(names: Names, table: Any) -> Floats:
    try:
        array = np.array(table, np.float64)
    except (TypeError, ValueError):
        raise InputTypeError(f"The table of {names!r} must be an array of numbers.") from None
    if array.ndim != len(names) or not array.size:
        raise InputError(f"The table of {names!r} has shape {array.shape}. Give one axis per name.")
    return array


def _checked(names: Names, table: Any, deviation: float) -> Floats:
    array = _as_array(names, table.counts if isinstance(table, Labelled) else table)
    if not np.isfinite(array).all():
        remedy = "Give every count as it was released." if deviation else "Use 0 for none."
        raise InputError(f"The table of {names!r} has a missing or infinite entry. {remedy}")
    if not deviation and array.min() < 0:
        raise InputError(
            f"The table of {names!r} has a negative entry, {array.min():g}. If noise was added "
            "to its counts, give its standard deviation as " + option("noise", "noise=") + "."
        )
    return array


def _rounding_step(array: Floats) -> float:
    """Find the last decimal place of published probabilities, or else give 0."""
    if abs(array.sum() - 1) > _ROUNDING:
        return 0.0
    return next((10.0**-n for n in (2, 3, 4) if np.abs(array.round(n) - array).max() < 1e-7), 0.0)


def _as_counts(
    arrays: dict[Names, Floats], n_rows: Any, deviations: dict[Names, float]
) -> tuple[dict[Names, Floats], bool]:
    """Scale probabilities and sums of weights to their sample sizes, or say that they are exact."""
    filled = {names for names, array in arrays.items() if array.any()}
    if not filled:
        raise InputError("Every table is all zeros. Give at least one with counts.")
    shares = {names for names, array in arrays.items() if abs(array.sum() - 1) <= _ROUNDING}
    if n_rows is None and shares == filled and not any(deviations.values()):
        return {names: array / (array.sum() or 1) for names, array in arrays.items()}, True
    sizes = dict.fromkeys(arrays, n_rows)
    if isinstance(n_rows, Mapping):
        given = {frozenset(_as_names(key)): size for key, size in n_rows.items()}
        sizes = {names: n_rows.get(names, given.get(frozenset(names))) for names in arrays}
    # With no noise, fractions come from weights, which may still leave some other table whole.
    weighted = [n for n in arrays if not (deviations[n] or n in shares or are_counts(arrays[n]))]
    counts = {}
    for names, array in arrays.items():
        size, deviation = sizes[names], deviations[names]
        if size is None:
            # Noise can bring counts to any sum, so there it is the small entries that tell.
            are_small = np.abs(array).max() <= 1 and array.sum() > 0.5
            if (are_small if deviation else names in shares) and (array != np.round(array)).any():
                raise InputError(f"The table of {names!r} holds probabilities. Give its n_rows.")
            if names in weighted:
                raise InputError(
                    f"The table of {names!r} has fractional counts, so its sum does not say how "
                    "many were asked. Give the sample's size as "
                    + option("n_rows", "n_rows=")
                    + ". If noise was added to the "
                    "counts, give its standard deviation as " + option("noise", "noise=") + "."
                )
            counts[names] = array
            continue
        size = check_number("n_rows", size, 1)
        slack = _ROUNDING + _NOISE_REACH * deviation * array.size**0.5 / size
        is_scalable = not deviation and (array.sum() == size or (weighted and array.any()))
        if abs(array.sum() - 1) > slack and not is_scalable:
            raise InputError(
                f"The table of {names!r} sums to {array.sum():g}, not 1. With n_rows, give "
                "probabilities (divide percentages by 100); with whole counts, leave n_rows out."
            )
        # To divide by a noisy sum would add its noise to every cell.
        counts[names] = size * (array if deviation else array / array.sum())
    return counts, False


def _axes(names: Names, table: Any, array: Floats, rules: ColumnOptions) -> list[Variable]:
    if isinstance(table, Labelled):
        return [declare(name, labels) for name, labels in zip(names, table.axes, strict=True)]
    axes = [
        rules.declared(name) or declare(name, n) for name, n in zip(names, array.shape, strict=True)
    ]
    if tuple(len(axis.labels) for axis in axes) != array.shape:
        raise InputError(
            f"The table of {names!r} has shape {array.shape}, but its variables have "
            f"{listing(len(axis.labels) for axis in axes)} levels. Correct the table or levels."
        )
    return [Variable(axis.name, axis.labels) for axis in axes]


def _schema(axes: dict[Any, list[Variable]], rules: ColumnOptions) -> Schema:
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


def _check_whole(names: Names, axes: list[Variable], schema: Schema) -> None:
    """Refuse a noisy table that lacks a level, since a zero there would be no released count."""
    for axis in axes:
        variable = schema[axis.name]
        if absent := np.delete(variable.array, variable.positions(axis.array)).tolist():
            raise InputError(
                f"The table of {names!r} lacks {listing(absent)} of {axis.name!r}. With noise, an "
                "absent cell is not known to be zero: give every cell, or leave out the table."
            )


def _stacked(
    schema: Schema, tables: Tables, variances: dict[Places, float], exact: bool
) -> MarginalCounts:
    """Stack the pairs, taking any that only triples give from the most precise such triple."""
    singles, given, triples = ({k: t for k, t in tables.items() if len(k) == n} for n in (1, 2, 3))
    of_sums = np.array([variances.get(places, 0.0) * t.size for places, t in tables.items()])
    sizes = sample_sizes(np.array([table.sum() for table in tables.values()]), of_sums)
    trusts = dict(zip(tables, effective_sizes(sizes, of_sums).tolist(), strict=True))
    implied = {}
    for places in sorted(triples, key=lambda places: -trusts[places]):
        for axis, length in enumerate(triples[places].shape):
            if (pair := places[:axis] + places[axis + 1 :]) not in given:
                given[pair] = triples[places].sum(axis=axis)
                if places in variances:
                    implied[pair] = variances[places] * length
    pairs = empty_pairs(schema)
    for (j, k), table in given.items():
        down, across = schema.span(schema.names[j]), schema.span(schema.names[k])
        pairs[down, across], pairs[across, down] = table, table.T
    np.fill_diagonal(pairs, level_counts(schema, tables, variances))
    return MarginalCounts(schema, pairs, triples, exact, singles, variances | implied)
