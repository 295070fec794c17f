"""Marginal counts as a saved file."""

import math
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, check_integer, check_number
from fastpmf._io.files.archive import File, read_archive, write_archive
from fastpmf._marginals.marginal_counts import CountedRows, MarginalCounts, Places, Tables
from fastpmf._schema.schema import Schema
from fastpmf._schema.schema_json import read_schema, write_schema

_LARGEST = 1e100


def save_counts(counts: MarginalCounts, file: File) -> None:
    """Write the counts. The header lists the tables that lie one after the other in each array."""
    header = {
        **write_schema(counts.schema),
        "exact": counts.exact,
        "triples": list(counts.triples),
        "singles": list(counts.singles),
        "variances": list(counts.variances),
        "counted": counts.counted and counts.counted._asdict(),
    }
    arrays = {
        "pairs": counts.pairs,
        "triples": _joined(counts.triples),
        "singles": _joined(counts.singles),
        "variances": np.array(list(counts.variances.values()), np.float64),
    }
    write_archive(file, "marginals", header, arrays)


def load_counts(file: File) -> MarginalCounts:
    """Read counts, and refuse any that `save_counts` cannot have written."""
    with read_archive(file, "marginals") as (header, arrays):
        if "singles" not in {*header, *arrays}:  # Older files hold neither these nor noise.
            header |= {"singles": [], "variances": []}
            arrays |= {"singles": np.empty(0), "variances": np.empty(0)}
        schema = read_schema(header)
        triples = _cut(arrays["triples"], _keys(header["triples"], schema, 3), schema)
        singles = _cut(arrays["singles"], _keys(header["singles"], schema, 1), schema)
        noisy = _keys(header["variances"], schema, 1, 2, 3)
        if arrays["variances"].shape != (len(noisy),):
            raise ValueError("its noise does not match its tables")
        variances = dict(zip(noisy, arrays["variances"].tolist(), strict=True))
        exact = bool(header["exact"])
        # Earlier formats kept no count of rows, and took all sums for rows.
        counted = _read_counted(header["counted"]) if header["version"] >= 4 else None
        pairs = arrays["pairs"]
        counts = MarginalCounts(schema, pairs, triples, exact, singles, variances, counted)
        _check(counts)
        return counts


def _read_counted(saved: dict[str, Any] | None) -> CountedRows | None:
    if saved is None:
        return None
    relative = bool(saved["relative"])
    n_rows = check_integer("n_rows", saved["n_rows"], int(relative))
    total = check_number("total_weight", saved["total_weight"], n_rows * math.ulp(0), _LARGEST)
    return CountedRows(n_rows, total, relative)


def _joined(tables: Tables) -> Floats:
    return np.concatenate([np.empty(0), *(table.ravel() for table in tables.values())])


def _keys(listed: Any, schema: Schema, *orders: int) -> list[Places]:
    keys = [tuple(places) for places in listed]
    known = set(range(len(schema)))
    if len(set(keys)) < len(keys) or not all(
        len(key) in orders
        and all(type(place) is int for place in key)
        and list(key) == sorted(known.intersection(key))
        for key in keys
    ):
        raise ValueError("its tables do not match its variables")
    return keys


def _cut(flat: Floats, keys: list[Places], schema: Schema) -> Tables:
    shapes = [schema.sizes[list(key)] for key in keys]
    sizes = [int(shape.prod()) for shape in shapes]
    if flat.shape != (sum(sizes),):
        raise ValueError("its counts do not match its levels")
    parts = np.split(flat, np.cumsum(sizes, dtype=np.int64))[:-1]
    return {key: part.reshape(shape) for key, part, shape in zip(keys, parts, shapes, strict=True)}


def _check(counts: MarginalCounts) -> None:
    schema, pairs, others = counts.schema, counts.pairs, counts.singles | counts.triples
    if pairs.shape != (schema.offsets[-1],) * 2 or not np.array_equal(pairs, pairs.T):
        raise ValueError("its counts do not match its levels")
    is_noisy = np.zeros((len(schema),) * 2, bool)
    for key, variance in counts.variances.items():
        if counts.exact or not 0 < variance < _LARGEST or not (len(key) == 2 or key in others):
            raise ValueError("its noise does not match its tables")
        if len(key) == 2:
            is_noisy[key] = is_noisy[key[::-1]] = True
    may_be_negative = is_noisy.repeat(schema.sizes, axis=0).repeat(schema.sizes, axis=1)
    if (
        not all((np.abs(table) < _LARGEST).all() for table in (pairs, *others.values()))
        or ((pairs < 0) & ~may_be_negative).any()
        or any(t.min() < 0 or not t.any() for k, t in others.items() if k not in counts.variances)
    ):
        raise ValueError("it holds counts that no table can have")
