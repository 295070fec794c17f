"""Open whatever a user fits on as a source of weighted rows."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.threads import Pool
from fastpmf._io.files.options import FileOptions
from fastpmf._io.files.reader import column_names, open_file
from fastpmf._io.files.source import Source
from fastpmf._io.streams.cluster import dask_rows
from fastpmf._io.streams.disk import stream_rows
from fastpmf._io.streams.parts import StreamedFile, is_dask, is_in_parts, is_large, read_parts
from fastpmf._io.tables.column_options import ColumnOptions
from fastpmf._io.tables.domains import check_not_empty, read_weights
from fastpmf._io.tables.encode import check_shape, encode_table
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.observations import as_rows, unwrap_observations
from fastpmf._io.tables.roles import POOLED, tell
from fastpmf._io.tables.skips import mark_asked, with_asked
from fastpmf._io.tables.tables import Table, as_table, is_path, is_sparse
from fastpmf._io.tables.weights import all_zero, is_column_name, without_ignored
from fastpmf._rows.blocks import occurring, reweight
from fastpmf._rows.rows import Rows
from fastpmf._schema.guesses import may_be_classes
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema


@contextmanager
def open_rows(
    data: Any, sample_weight: Any, rules: ColumnOptions, n_threads: int | None
) -> Iterator[tuple[Rows, Encoded | None]]:
    """Yield the rows, and if they are in memory the table that they encode."""
    with Pool(n_threads) as pool:
        if is_dask(data):
            yield dask_rows(data, sample_weight, rules, pool), None
        elif is_past_memory(data):
            with stream_rows(data, sample_weight, rules, pool) as rows:
                yield rows, None
        else:
            encoded = encode_weighted(data, sample_weight, rules, n_threads)
            yield Rows.in_memory(encoded.schema, encoded.block, pool), encoded


def is_past_memory(data: Any) -> bool:
    """Return whether a fit reads `data` a part at a time."""
    return is_dask(data) or isinstance(data, StreamedFile) or is_in_parts(data) or is_large(data)


def column_names_of(data: Any) -> Collection[Name]:
    """Find the names of the columns, from as little of the data as they take."""
    if isinstance(data, StreamedFile):
        return column_names_of(data.path)
    if is_dask(data):
        return list(getattr(data, "columns", ()))
    if is_in_parts(data):
        return column_names_of(unwrap_observations(next(read_parts(data))[1]))
    if is_path(data):
        return column_names(Source(data), FileOptions())
    if isinstance(data, Encoded):
        return [*data.schema.names, *data.originals]
    return () if is_sparse(data) else as_table(data).names


def encode_weighted(
    data: Any, sample_weight: Any, rules: ColumnOptions, n_threads: int | None = None
) -> Encoded:
    """Encode rows held in memory or in a file, without those of weight zero."""
    if is_path(data):
        with open_file(data, FileOptions(n_threads=n_threads)) as file:
            table = file.table([*rules.aside, *[sample_weight] * is_column_name(sample_weight)])
            return encode_weighted(table, sample_weight, file.with_options(rules))
    data = as_rows(data)
    if isinstance(data, Encoded):
        if data.is_prepared:
            return data
        encoded = _reweighed(data, sample_weight, rules)
    else:
        table = as_table(data)
        encoded = encode_table(*weighted_table(table, sample_weight, rules))
        if is_column_name(sample_weight):
            # Unnamed rows that are queried still hold the weights.
            columns = list(encoded.schema.columns)
            columns.insert(table.names.index(sample_weight), sample_weight)
            encoded = replace(encoded, schema=Schema(encoded.schema, columns))
    check_shape(len(encoded), len(encoded.schema))
    if (schema := with_asked(encoded.schema, rules)) is not encoded.schema:
        encoded = encoded.recode(schema)
        encoded = replace(encoded, block=mark_asked(encoded.block, schema))
    return encoded.with_values(rules.with_values(encoded.schema))


def weighted_table(
    table: Table, sample_weight: Any, rules: ColumnOptions
) -> tuple[Table, ColumnOptions, Floats | None]:
    """Take out a table's column of weights, and its rows of weight zero."""
    table, weights = without_ignored(table, _weights(table, None, sample_weight, rules))
    if is_column_name(sample_weight):
        table = table.without([sample_weight])
        rules = replace(rules, aside={n: rules.aside[n] for n in rules.aside if n != sample_weight})
    return table, rules, weights


def _weights(
    table: Table, encoded: Encoded | None, sample_weight: Any, rules: ColumnOptions
) -> Floats | None:
    """Multiply any weights that the rows carry by those of the fit, of which some must be left."""
    rules.check_aside(table)
    check_shape(table.n_rows, 1)
    carried = encoded.block.weights if encoded else None
    weights = read_weights(table, sample_weight, rules.domain, carried)
    if weights is not None and not weights.any():
        check_not_empty(rules.domain, 0)
        raise all_zero(
            encoded.weight_column if encoded and sample_weight is None else sample_weight
        )
    return weights


def _reweighed(encoded: Encoded, sample_weight: Any, rules: ColumnOptions) -> Encoded:
    """Give rows that are already encoded the weights and the bins of a fit."""
    # A fit makes these again. Counting a model's own rows must keep them.
    if (made := encoded.schema.skipped.values()) and (rules.skipped or rules.binning.earlier):
        encoded = encoded.without(made)
    sample_weight = None if encoded.carries(sample_weight) else sample_weight
    weights = _weights(encoded.table(), encoded, sample_weight, rules)
    if sample_weight is not None or rules.has_design:  # That column alone no longer gives them.
        encoded = replace(encoded, weight_column=None)
    unused = [*rules.aside, *[sample_weight] * is_column_name(sample_weight)]
    if any(name in encoded.schema for name in unused):
        encoded = encoded.without(unused)
    # The bins have seen the weights that the rows carry, but also the rows of weight zero.
    is_reweighed = weights is not None and not (weights is encoded.block.weights and weights.all())
    encoded = encoded if weights is None else _weigh(encoded, weights)
    rules = replace(rules, aside={})
    return _pooled(_updated(encoded, rules, is_reweighed), rules)


def _pooled(encoded: Encoded, rules: ColumnOptions) -> Encoded:
    """Pool the typed answers that `Observations` have kept, unless the fit needs them."""
    schema, meant = encoded.schema, (rules.target, *rules.exact)
    roles = {
        name: role
        for name, role in encoded.roles.items()
        if role.action == POOLED and name in schema and schema[name].pool < 0 and name not in meant
    }
    if not roles:
        return encoded
    tell(roles, rules, had_totals=False)
    return _encode_again(encoded, roles, ColumnOptions(), roles)


def _updated(encoded: Encoded, rules: ColumnOptions, is_reweighed: bool) -> Encoded:
    """Undo the guesses that were made about columns before their part in the fit was known."""
    old, binning = encoded.schema, rules.binning

    def is_outdated(name: Name) -> bool:
        if rules.is_exact(name):
            return True
        if name == rules.target:
            tally = encoded.originals[name].tally(encoded.block.weights)
            is_binned = rules.bin_whole_target or not may_be_classes(
                replace(tally, has_design=rules.has_design)
            )
            if not (is_binned and name in old and old[name].edges is not None):
                return True
        return binning.would_change(old[name]) if name in old else name in binning.shaped

    names = {*filter(is_outdated, encoded.originals), *binning.named}
    names |= binning.required.intersection((*old.names, *encoded.originals))
    if is_reweighed:
        binned = (v for v in old if v.edges is not None and v.name in encoded.originals)
        stale = [variable for variable in binned if variable.name not in names]
        # Edges that the user chose stay, and only what the bins hold is counted again.
        chosen = {v.name: v.edges for v in stale if v.edges is not None and not v.automatic_bins}
        if chosen:
            rules = replace(rules, binning=replace(binning, bins={**binning.named, **chosen}))
        names.update(variable.name for variable in stale)
    if not names:
        return encoded
    rules.check(encoded.table())
    return _encode_again(encoded, names, replace(rules.as_laid_out(), drop_identifiers=False), None)


def _encode_again(
    encoded: Encoded, names: Collection[Name], rules: ColumnOptions, roles: Any
) -> Encoded:
    """Encode some columns anew, under these `roles`, or with None those that the rules give."""
    old, table = encoded.schema, encoded.table()
    table = replace(table, names=tuple(name for name in table.names if name in names), roles=roles)
    fresh = encode_table(table, rules, encoded.block.weights)
    kept = {variable.name: variable for variable in (*old, *fresh.schema)}
    schema = Schema((kept[name] for name in old.columns if name in kept), old.columns)
    block = encoded.recode(schema).block.dense()
    for name, codes in zip(fresh.schema.names, fresh.block.dense().codes, strict=True):
        block.codes[schema.index(name)] = codes
    originals = {**encoded.originals, **fresh.originals}
    return replace(encoded, schema=schema, block=block, originals=originals)


def _weigh(encoded: Encoded, weights: Floats) -> Encoded:
    if weights.all():
        return replace(encoded, block=replace(encoded.block, weights=weights))
    block = reweight(encoded.block, weights)
    # A label seen only in ignored rows is no level, as if those rows had never been given.
    old, lost = encoded.schema, occurring(encoded.block) & ~occurring(block)
    variables = [
        v
        if v.declared or v.edges is not None
        else v.with_labels(v.array[~lost[old.span(v.name)]].tolist())
        for v in old
    ]
    kept = replace(encoded.take(np.flatnonzero(weights)), block=block)
    return kept.recode(Schema(variables, old.columns)) if lost.any() else kept
