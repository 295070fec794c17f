"""Match rows to a model's schema: columns by name, and values by label."""

import sys
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from fastpmf._base.checks import check_choice
from fastpmf._base.errors import InputError, InputTypeError, listing, warn
from fastpmf._files.reader import naming, open_table
from fastpmf._rows.blocks import SPARSE_SHARE, Block, Dense, concatenate, occurring
from fastpmf._schema.labels import Label, Name, object_array
from fastpmf._schema.schema import Schema
from fastpmf._streams.parts import is_dask, is_in_parts, read_parts
from fastpmf._tables.encode import Rules
from fastpmf._tables.encoded import Encoded
from fastpmf._tables.observations import observe, unwrap_observations
from fastpmf._tables.tables import Table, as_table, from_columns, is_one_row, is_path, is_sparse


def align(data: Any, schema: Schema, unknown: str, skip: Collection[Name] = ()) -> Block:
    """Encode any rows under `schema`. The cells of `skip` may hold anything afterwards."""
    check_choice("unknown", unknown, ("warn", "ignore", "error"))
    if is_dask(data):
        data = data.compute()
    elif is_in_parts(data):
        blocks = []
        for part, table in read_parts(data):
            with naming(part):
                blocks.append(align(table, schema, unknown, skip))
        return concatenate(blocks)
    data = observe(data, Rules()) if is_sparse(data) else unwrap_observations(data)
    if isinstance(data, Encoded):
        theirs = data.schema
        if theirs.variables == schema.variables and (
            data.named or theirs.columns == schema.columns
        ):
            return data.block
        sources = match_columns(theirs.columns, data.named, schema)
        if not any(source in data.originals for source in sources.values()):
            return _align_codes(data, sources, schema, unknown, skip)
    block = align_table(query_table(data, schema), schema, unknown, skip)
    return replace(block, weights=data.block.weights) if isinstance(data, Encoded) else block


def query_table(data: Any, schema: Schema) -> Table:
    """View any rows, or one row, as a table."""
    if not is_dask(data) and is_in_parts(data):
        raise InputTypeError("This takes one table at a time. Call it on each part, or use Dask.")
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(data, pandas.Series):
        data = data.to_dict()
    if is_one_row(data):
        return from_columns({name: object_array([label]) for name, label in data.items()})
    if is_path(data):
        with open_table(data, schema=schema) as table:
            return ready(table, schema)
    data = observe(data, Rules()) if is_sparse(data) else unwrap_observations(data)
    return data.table() if isinstance(data, Encoded) else as_table(data)


def ready(table: Table, schema: Schema) -> Table:
    """Factorise now, and once, the columns that a model reads."""
    sources = match_columns(table.names, table.named, schema).values()
    columns = {source: table.column(source) for source in sources}
    return replace(
        table, values=lambda name: columns[name] if name in columns else table.values(name)
    )


def match_columns(names: tuple[Name, ...], named: bool, schema: Schema) -> dict[Name, Name]:
    """Map each of the model's variables that the data has to its column there."""
    if not named:
        if len(names) != len(schema.columns):
            raise InputError(
                f"The data has {len(names)} unnamed columns, but the model was fitted on "
                f"{len(schema.columns)} ({listing(schema.columns)}). Give exactly those, in "
                "order, or name the columns."
            )
        pairs = zip(schema.columns, names, strict=True)
        return {name: source for name, source in pairs if name in schema}
    found = {name: name for name in names if name in schema}
    if not found:
        raise InputError(
            f"The data has none of the model's variables ({listing(schema.names)}). "
            f"Its columns are {listing(names) or 'absent'}: name them as in training."
        )
    return found


def align_table(table: Table, schema: Schema, unknown: str, skip: Collection[Name] = ()) -> Block:
    """Encode a table under `schema`."""
    sources = match_columns(table.names, table.named, schema)
    present = [name for name in schema.names if name in sources and name not in skip]
    # A few columns of a wide model are encoded by themselves, and so stay sparse.
    narrow = len(present) < SPARSE_SHARE * len(schema)
    encoded = Schema(schema[name] for name in present) if narrow else schema
    codes, strays = np.zeros((len(encoded), table.n_rows), np.uint16), {}
    for name in present:
        column = table.column(sources[name])
        positions = schema[name].positions(column.labels)
        column.write_codes(positions, codes[encoded.index(name)])
        if (positions < 0).any():
            strays[name] = column.labels[column.used() & (positions < 0)].tolist()
    _report_strays(strays, unknown)
    block = Dense(encoded.offsets, codes)
    return block.recode(schema.locate(encoded), schema.offsets) if narrow else block


def _align_codes(
    data: Encoded,
    sources: dict[Name, Name],
    schema: Schema,
    unknown: str,
    skip: Collection[Name],
) -> Block:
    theirs, block = data.schema, data.block
    found, unseen = np.full(theirs.offsets[-1], -1), {}
    for name, source in sources.items():
        if source in theirs and name not in skip:
            positions = schema[name].positions(theirs[source].array)
            found[theirs.span(source)] = np.where(
                positions < 0, -1, schema.span(name).start + positions
            )
            if (positions < 0).any():
                unseen[source] = positions < 0
    if unseen and unknown != "ignore":
        held = occurring(block)
        strays = {
            n: theirs[n].array[held[theirs.span(n)] & lost].tolist() for n, lost in unseen.items()
        }
        _report_strays(strays, unknown)
    return block.recode(found, schema.offsets)


def _report_strays(strays: dict[Name, list[Label]], unknown: str) -> None:
    found = [f"{listing(labels)} in {name!r}" for name, labels in strays.items() if labels]
    if not found or unknown == "ignore":
        return
    where = "; ".join(found[:5]) + (f"; and {len(found) - 5} more columns" if found[5:] else "")
    if unknown == "error":
        raise InputError(
            f"Labels unseen in training: {where}. Correct them, or pass unknown='ignore'."
        )
    warn(f"Labels unseen in training are ignored as evidence: {where}.")
