"""Encode rows under a schema that takes in their new labels."""

from dataclasses import replace
from typing import Any

from fastpmf._io.files.reader import naming
from fastpmf._io.inputs.align import Aligner, match_columns, query_table, ready
from fastpmf._io.streams.parts import is_dask, is_streamed, query_parts
from fastpmf._io.tables.encode import Rules, check_shape, check_weights, is_column_name
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.observations import observe, unwrap_observations
from fastpmf._io.tables.tables import Table, is_sparse
from fastpmf._rows.blocks import Block, concatenate, reweight, weights_of
from fastpmf._schema.labels import Array, merge_order, sort_order
from fastpmf._schema.schema import Schema, Variable
from fastpmf._shapes.shapes import SHAPES


def read_growing(data: Any, schema: Schema, sample_weight: Any) -> tuple[Schema, Block]:
    """Return `schema` with the new labels of any source's rows, and those rows, weighted."""
    data = data.compute() if is_dask(data) else data
    parts = []
    for name, part in query_parts(data, schema) if is_streamed(data) else [("", data)]:
        with naming(name):
            schema, block = _read_part(part, schema, sample_weight)
        parts.append((schema, block))
    block = concatenate([each.recode(schema.locate(own), schema.offsets) for own, each in parts])
    check_shape(len(block), 1)
    if sample_weight is not None and not is_column_name(sample_weight):
        block = replace(block, weights=weights_of(block) * check_weights(sample_weight, len(block)))
    return schema, block if block.weights is None else reweight(block, block.weights)


def _read_part(data: Any, schema: Schema, sample_weight: Any) -> tuple[Schema, Block]:
    data = observe(data, Rules()) if is_sparse(data) else unwrap_observations(data)
    if isinstance(data, Encoded) and not data.originals and not is_column_name(sample_weight):
        # The rows stay as they are encoded, which may be sparse.
        sources = match_columns(data.schema.columns, data.named, schema)
        labels = {name: data.schema[s].array for name, s in sources.items() if s in data.schema}
    else:
        weights = data.block.weights if isinstance(data, Encoded) else None
        data = table = ready(query_table(data, schema), schema)
        columns = {
            n: table.column(s) for n, s in match_columns(table.names, table.named, schema).items()
        }
        labels = {name: column.labels[column.used()] for name, column in columns.items()}
    grown = Schema((_with_new_labels(v, labels.get(v.name)) for v in schema), schema.columns)
    aligner = Aligner(grown, "warn")
    block = aligner.rows(data)
    aligner.report()
    if isinstance(data, Table):
        # Observations that have taken in their weights no longer hold the column.
        if is_column_name(sample_weight) and (weights is None or sample_weight in data.names):
            data.require([sample_weight], "sample_weight")
            weights = check_weights(data.column(sample_weight), data.n_rows) * (
                1 if weights is None else weights
            )
        block = replace(block, weights=weights)
    return grown, block


def _with_new_labels(variable: Variable, labels: Array | None) -> Variable:
    if labels is None or variable.edges is not None:
        return variable
    # What the shape does not admit stays unseen, and so gets the warning that any query would give.
    unseen = labels[variable.positions(labels) < 0].tolist()
    new = list(filter(SHAPES[variable.shape].admits, unseen))
    new = [new[i] for i in sort_order(new)]
    return variable.with_labels(merge_order(variable.labels, new, new)) if new else variable
