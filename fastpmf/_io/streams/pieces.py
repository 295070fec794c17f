"""Parts that have been parsed, and wait for the schema of the whole."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError, listing
from fastpmf._io.files.reader import naming
from fastpmf._io.streams.tally import Tally
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.domains import check_not_empty, weights_in
from fastpmf._io.tables.encode import (
    Rules,
    check_shape,
    column_weights,
    combined_weights,
    is_column_name,
    report_guesses,
)
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.observations import observe, unwrap_observations
from fastpmf._io.tables.skips import mark_asked
from fastpmf._io.tables.tables import Table, as_table, is_sparse
from fastpmf._rows.blocks import Block, Dense, best_layout, reweight
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema, Variable

# Labels a column that holds a file's raw cells.
Reader: TypeAlias = Callable[[Variable, Column], Column]


@dataclass
class Summary:
    """What some parts hold: tallies of plain columns, and the schema of encoded ones."""

    part: str
    names: tuple[Name, ...]
    tallies: dict[Name, Tally]
    encoded: Schema
    n_rows: int

    def __add__(self, other: "Summary") -> "Summary":
        # Observations may list only the variables that they observe, as long data does.
        plain = self.tallies or other.tallies
        if plain and (odd := set(self.names) ^ set(other.names)):
            raise InputError(
                f"{other.part} has other columns than {self.part}: they differ in {listing(odd)}. "
                "Give every part the same columns."
            )
        tallies = dict(self.tallies)
        for name, tally in other.tallies.items():
            tallies[name] = tallies[name] + tally if name in tallies else tally
        same = self.encoded.variables == other.encoded.variables
        encoded = self.encoded if same else self.encoded.union(other.encoded)
        names = tuple(dict.fromkeys(self.names + other.names))
        return Summary(self.part, names, tallies, encoded, self.n_rows + other.n_rows)

    def schema(self, rules: Rules) -> Schema:
        """Decide every variable, with the guesses that a table in memory gets."""
        if rules.domain is not None:
            check_not_empty(rules.domain, self.n_rows)
        check_shape(self.n_rows, len(self.tallies) + len(self.encoded))
        rules.check(Table(self.names, self.n_rows, list))
        found = {
            name: tally.variable(name, rules)
            for name, tally in self.tallies.items()
            if name not in rules.aside
        }
        plain = Schema(variable for variable in found.values() if variable is not None)
        merged = plain.union(self.encoded)
        modelled = [name for name in self.names if name in merged and name not in rules.aside]
        schema = Schema((merged[name] for name in modelled), self.names)
        if found:
            left_out = [name for name, variable in found.items() if variable is None]
            report_guesses(schema, left_out, rules)
        return rules.with_asked(schema)


@dataclass
class Piece:
    """One part's rows: as columns with narrow indices, or already encoded."""

    summary: Summary
    columns: dict[Name, Column] = field(default_factory=dict)
    block: Block | None = None
    weights: Floats | None = None

    def column(self, variable: Variable, read: Reader | None) -> Column:
        """Return a variable's labelled cells."""
        column = self.columns[variable.name]
        column = replace(column, index=column.index.astype(np.uint32))
        return read(variable, column) if read else column

    def encode(self, schema: Schema, rules: Rules, read: Reader | None = None) -> Block:
        """Turn the rows into codes."""
        if self.block is not None:
            block = self.block.recode(schema.locate(self.summary.encoded), schema.offsets)
            return mark_asked(block, schema)
        codes = np.zeros((len(schema), self.summary.n_rows), np.uint16)
        numbers, with_values = {}, rules.with_values(schema)
        for variable, column_codes in zip(schema, codes, strict=True):
            if variable.asked_of is not None:
                continue
            column = self.column(variable, read)
            column.write_codes(variable.positions(column.labels), column_codes)
            if variable.name in with_values:
                numbers[schema.index(variable.name)] = column.floats()
        return best_layout(mark_asked(Dense(schema.offsets, codes, self.weights, numbers), schema))


def parse(
    part: str, data: Any, sample_weight: Any, domain: Name | None, first_row: int = 0
) -> tuple[Piece, int]:
    """Parse one part, without its rows of weight zero. Also return how many rows it had."""
    with naming(part):
        data = observe(data, Rules()) if is_sparse(data) else unwrap_observations(data)
        encoded = isinstance(data, Encoded) and not data.originals
        if encoded and not is_column_name(sample_weight) and domain is None:
            block = data.block
            weights = _weights(block.weights, sample_weight, first_row, len(block))
            block = block if weights is None else reweight(block, weights)
            summary = Summary(part, data.schema.columns, {}, data.schema, len(block))
            return Piece(summary, block=block), len(data)
        carried = data.block.weights if isinstance(data, Encoded) else None
        table = data.table() if isinstance(data, Encoded) else as_table(data)
        return _parse_table(part, table, carried, sample_weight, domain, first_row), table.n_rows


def _parse_table(
    part: str,
    table: Table,
    carried: Floats | None,
    sample_weight: Any,
    domain: Name | None,
    first_row: int,
) -> Piece:
    names = list(table.names)
    if is_column_name(sample_weight):
        names = [name for name in names if name != sample_weight]
    if domain is not None:
        sample_weight, first_row = weights_in(domain, table, sample_weight), 0
    elif is_column_name(sample_weight):
        sample_weight, first_row = column_weights(table, sample_weight), 0
    weights = _weights(carried, sample_weight, first_row, table.n_rows)
    kept = slice(None) if weights is None else np.flatnonzero(weights)
    tallies, columns = {}, {}
    for name in names:
        column = table.column(name).take(kept)
        tallies[name] = Tally.of(column, None if weights is None else weights[kept])
        narrowest = np.min_scalar_type(len(column.labels))
        columns[name] = replace(column, index=column.index.astype(narrowest))
    n_rows = table.n_rows if weights is None else np.count_nonzero(weights)
    summary = Summary(part, table.names, tallies, Schema(()), int(n_rows))
    return Piece(summary, columns, weights=None if weights is None else weights[kept])


def _weights(carried: Floats | None, given: Any, first_row: int, n_rows: int) -> Floats | None:
    own = None if given is None else given[first_row : first_row + n_rows]
    return combined_weights(carried, own, n_rows)
