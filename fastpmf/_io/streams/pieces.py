"""Parts that have been parsed, and wait for the schema of the whole."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError, listing
from fastpmf._io.files.reader import naming
from fastpmf._io.streams.recount import Recount
from fastpmf._io.tables.column_options import ColumnOptions
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.domains import check_not_empty, read_weights
from fastpmf._io.tables.encode import as_variables, check_shape, encode
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.observations import as_rows
from fastpmf._io.tables.roles import find_roles
from fastpmf._io.tables.skips import mark_asked, with_asked
from fastpmf._io.tables.tables import Origin, Table, as_table
from fastpmf._io.tables.totals import ends_in_totals
from fastpmf._io.tables.variables import schema_of
from fastpmf._io.tables.weights import all_zero, combined_weights, is_column_name, without_ignored
from fastpmf._rows.blocks import Block, best_layout, reweight
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema, Variable
from fastpmf._schema.tally import Tallies

# Labels a column that holds a file's raw cells.
Reader: TypeAlias = Callable[[Name, Variable, Column], Column]


@dataclass(frozen=True)
class Summary:
    """What some parts hold: tallies of plain columns, and the schema of encoded ones."""

    # The last of the parts, and its last row's weight.
    part: str = ""
    last_weight: float = 1.0
    names: tuple[Name, ...] = ()
    n_rows: int = 0
    weight: float = 0.0
    tallies: Tallies = field(default_factory=Tallies)
    encoded: Schema = field(default_factory=lambda: Schema(()))
    origin: Origin = "frame"

    def __add__(self, later: "Summary") -> "Summary":
        if not (self.n_rows and later.n_rows):
            return self if self.n_rows else later
        # Observations may list only the variables that they observe, as long data does.
        if (self.tallies or later.tallies) and (odd := set(self.names) ^ set(later.names)):
            raise InputError(
                f"{later.part} has other columns than {self.part}: they differ in {listing(odd)}. "
                "Give every part the same columns."
            )
        tallies = Tallies(self.tallies)
        for name, tally in later.tallies.items():
            tallies[name] = tallies[name] + tally if name in tallies else tally
        same = self.encoded.variables == later.encoded.variables
        encoded = self.encoded if same else self.encoded.union(later.encoded)
        names = tuple(dict.fromkeys(self.names + later.names))
        sizes = self.n_rows + later.n_rows, self.weight + later.weight
        return Summary(later.part, later.last_weight, names, *sizes, tallies, encoded, later.origin)


@dataclass(frozen=True)
class Piece:
    """One part's rows: as columns with narrow indices, or already encoded."""

    summary: Summary
    # With the rows of weight zero, which are gone.
    n_given: int
    columns: dict[Name, Column] = field(default_factory=dict)
    block: Block | None = None
    weights: Floats | None = None


@dataclass(frozen=True)
class PieceEncoder:
    """Encodes pieces under the schema of the whole. The part with `totals` loses its last row."""

    schema: Schema
    with_values: list[Name]
    read: Reader | None
    totals: str | None

    def table(self, piece: Piece) -> tuple[Table, Floats | None]:
        """Return a piece's labelled cells, and their weights."""
        n_rows = piece.summary.n_rows - (piece.summary.part == self.totals)

        def column(name: Name) -> Column:
            raw, variable = piece.columns[name].take(slice(n_rows)), self.schema.reader_of(name)
            return self.read(name, variable, raw) if self.read and variable else raw

        table = Table(tuple(piece.columns), n_rows, column, origin=piece.summary.origin)
        return table, None if piece.weights is None else piece.weights[:n_rows]

    def __call__(self, piece: Piece) -> Block:
        schema = self.schema
        if piece.block is not None:
            block = piece.block.recode(schema.locate(piece.summary.encoded), schema.offsets)
            return mark_asked(block, schema)
        table, weights = self.table(piece)
        block = encode(as_variables(table, schema), schema, self.with_values)
        return best_layout(mark_asked(replace(block, weights=weights), schema))


def learn(
    total: Summary,
    on_pieces: Callable[[Callable[[Piece], Any]], Iterable[Any]],
    sample_weight: Any,
    rules: ColumnOptions,
    read: Reader | None = None,
) -> PieceEncoder:
    """Decide every variable, as for a table in memory. Only sampled bins go over the pieces."""
    check_not_empty(rules.domain, total.n_rows)
    if total.names and not total.n_rows and sample_weight is not None:
        raise all_zero(sample_weight)
    check_shape(total.n_rows, len(total.tallies) + len(total.encoded))
    table = Table(total.names, total.n_rows, list, origin=total.origin)
    rules.check(table)
    tallies, last = total.tallies, total.last_weight
    if has_totals := rules.drop_totals and ends_in_totals(tallies, total.weight, last):
        tallies = Tallies({name: tally.without_last_row(last) for name, tally in tallies.items()})
    table = replace(table, roles=find_roles(tallies, rules, table.origin, has_totals))
    plain = schema_of(table, tallies, rules)
    merged = plain.union(total.encoded)
    modelled = [name for name in plain.columns if name in merged and name not in rules.aside]
    schema = with_asked(Schema((merged[name] for name in modelled), plain.columns), rules)
    encoder = PieceEncoder(
        schema, rules.with_values(schema), read, total.part if has_totals else None
    )
    sampled = (n for n in tallies if tallies[n].n_forgotten and n in schema)
    binned = [name for name in sampled if schema[name].edges is not None]
    recounts = {name: Recount(schema[name], tallies[name], rules.binning) for name in binned}
    for found in on_pieces(partial(_measure, encoder, recounts)) if recounts else ():
        for name, recount in recounts.items():
            recount.add(*found[name])
    exact = {name: recount.corrected(tallies[name]) for name, recount in recounts.items()}
    return replace(encoder, schema=Schema((exact.get(v.name, v) for v in schema), schema.columns))


def _measure(encoder: PieceEncoder, recounts: dict[Name, Recount], piece: Piece) -> Any:
    return {name: recount.measure(*encoder.table(piece)) for name, recount in recounts.items()}


def parse(
    part: str, data: Any, sample_weight: Any, domain: Name | None, first_row: int = 0
) -> Piece:
    """Parse one part, without its rows of weight zero."""
    with naming(part):
        data, is_named = as_rows(data), is_column_name(sample_weight)
        n_rows = len(data) if isinstance(data, Encoded) else (data := as_table(data)).n_rows
        carried = data.block.weights if isinstance(data, Encoded) else None
        if not (is_named or sample_weight is None):
            sample_weight = sample_weight[first_row : first_row + n_rows]
        if isinstance(data, Encoded) and not (data.originals or is_named or domain is not None):
            weights = combined_weights(carried, sample_weight, n_rows)
            block = data.block if weights is None else reweight(data.block, weights)
            summary = Summary(part, 1, data.schema.columns, len(block), encoded=data.schema)
            return Piece(summary, n_rows, block=block)
        table = data.table() if isinstance(data, Encoded) else data
        table, weights = without_ignored(table, read_weights(table, sample_weight, domain, carried))
        tallies, columns = Tallies(), {}
        for name in table.without([sample_weight] * is_named).names:
            column = table.column(name)
            tallies[name], narrowest = column.tally(weights), np.min_scalar_type(len(column.labels))
            columns[name] = replace(column, index=column.index.astype(narrowest))
        last, weight = (1, 0) if weights is None else (weights[-1:].sum(), weights.sum())
        summary = Summary(
            part, last, table.names, table.n_rows, weight, tallies, origin=table.origin
        )
        return Piece(summary, n_rows, columns, weights=weights)
