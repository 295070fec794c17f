"""Open whatever a user fits on as a source of weighted rows."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from fastpmf._base.errors import InputError
from fastpmf._base.threads import Pool
from fastpmf._files.options import FileOptions
from fastpmf._files.reader import open_table
from fastpmf._rows.blocks import occurring, reweight
from fastpmf._rows.rows import Rows
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema
from fastpmf._streams.cluster import dask_rows
from fastpmf._streams.disk import stream_rows
from fastpmf._streams.parts import is_dask, is_in_parts, is_large
from fastpmf._tables.encode import Rules, check_shape, check_weights, is_column_name
from fastpmf._tables.observations import Observations, observe
from fastpmf._tables.tables import as_table, is_path, is_sparse


@contextmanager
def open_rows(
    data: Any, sample_weight: Any, exact: Collection[Name], n_threads: int | None
) -> Iterator[tuple[Rows, Observations | None]]:
    """Yield the rows, and if they are in memory the observations that they stand for."""
    with Pool(n_threads) as pool:
        if is_dask(data):
            yield dask_rows(data, sample_weight, exact, pool), None
        elif is_in_parts(data) or is_large(data):
            with stream_rows(data, sample_weight, exact, pool) as rows:
                yield rows, None
        else:
            observations = weighted_observations(data, sample_weight, exact, n_threads)
            yield Rows.in_memory(observations._schema, observations._block, pool), observations


def weighted_observations(
    data: Any, sample_weight: Any = None, exact: Collection[Name] = (), n_threads: int | None = None
) -> Observations:
    """Encode rows held in memory or in a file, without those of weight zero."""
    if is_path(data):
        with open_table(
            data,
            FileOptions(n_threads=n_threads),
            plain=[sample_weight] if is_column_name(sample_weight) else (),
        ) as file:
            return weighted_observations(file, sample_weight, exact)
    if isinstance(data, Observations) or is_sparse(data):
        observations = data if isinstance(data, Observations) else observe(data, Rules())
        if is_column_name(sample_weight):
            table = observations._table()
            table.require([sample_weight], "sample_weight")
            observations = _without(observations, sample_weight)
            sample_weight = table.column(sample_weight)
        observations = _unguess(observations, exact)
    else:
        table = as_table(data)
        columns = table.names
        if is_column_name(sample_weight):
            table.require([sample_weight], "sample_weight")
            table = replace(table, names=tuple(name for name in columns if name != sample_weight))
            sample_weight = table.column(sample_weight)
        observations = observe(table, Rules(exact=exact))
        observations = replace(observations, _schema=Schema(observations._schema, columns))
    check_shape(len(observations), len(observations._schema))
    weights = observations._block.weights
    if sample_weight is not None:
        given = check_weights(sample_weight, len(observations))
        weights = given if weights is None else given * weights
    return observations if weights is None else _weigh(observations, weights)


def _without(observations: Observations, name: Name) -> Observations:
    old = observations._schema
    return _recoded(observations, Schema((v for v in old if v.name != name), old.columns))


def _unguess(observations: Observations, exact: Collection[Name]) -> Observations:
    """Undo a guess that was made about a column before it was known to be the target."""
    if not any(name in observations._originals for name in exact):
        return observations
    table = observations._table()
    fresh = observe(replace(table, names=tuple(exact)), Rules(exact=exact))
    old = observations._schema
    kept = {variable.name: variable for variable in (*old, *fresh._schema)}
    schema = Schema((kept[name] for name in old.columns if name in kept), old.columns)
    block = observations._block.recode(schema.locate(old), schema.offsets).dense()
    for name, codes in zip(fresh.variables, fresh._block.dense().codes, strict=True):
        block.codes[schema.index(name)] = codes
    return replace(observations, _schema=schema, _block=block)


def _weigh(observations: Observations, weights: Any) -> Observations:
    if not weights.any():
        raise InputError("Every row's weight is zero. Give at least one row a positive weight.")
    if weights.all():
        return replace(observations, _block=replace(observations._block, weights=weights))
    block = reweight(observations._block, weights)
    # A label seen only in ignored rows is no level, as if those rows had never been given.
    old, lost = observations._schema, occurring(observations._block) & ~occurring(block)
    variables = [
        v
        if v.declared or v.edges is not None
        else v.with_labels(v.array[~lost[old.span(v.name)]].tolist())
        for v in old
    ]
    kept = replace(observations[weights > 0], _block=block)
    return _recoded(kept, Schema(variables, old.columns)) if lost.any() else kept


def _recoded(observations: Observations, schema: Schema) -> Observations:
    block = observations._block.recode(schema.locate(observations._schema), schema.offsets)
    return replace(observations, _schema=schema, _block=block)
