"""Encode rows under a schema that takes in their new labels and options."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError, listing, warn
from fastpmf._io.files.reader import naming
from fastpmf._io.inputs.align import Aligner, match_columns, own_column, query_table, ready
from fastpmf._io.inputs.weighting import weighting_of
from fastpmf._io.streams.parts import is_dask, is_streamed, query_parts
from fastpmf._io.tables.choices import rejoined, with_new_options
from fastpmf._io.tables.column_options import ColumnOptions
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.domains import read_weights
from fastpmf._io.tables.encode import check_shape
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.observations import as_rows
from fastpmf._io.tables.roles import tell
from fastpmf._io.tables.totals import has_totals
from fastpmf._io.tables.variables import binned
from fastpmf._io.tables.weights import (
    all_zero,
    check_weights,
    combined_weights,
    is_column_name,
    without_ignored,
)
from fastpmf._parts.kinds import SHAPES
from fastpmf._rows.blocks import Block, Weighting, concatenate, reweight
from fastpmf._schema.binning import Binning
from fastpmf._schema.guesses import MAX_UNBINNED, needs_bins
from fastpmf._schema.labels import Array, Label, Name, key, label_array, merge_order, sort_order
from fastpmf._schema.privacy import newly_typed
from fastpmf._schema.schema import POOL, Schema, Variable
from fastpmf._schema.tally import Case, Tallies, Tally


def read_growing(
    data: Any,
    schema: Schema,
    sample_weight: Any,
    binnable: Mapping[Name, Floats],
    first: Weighting | None,
    target: Name | None,
) -> tuple[Schema, Block, Weighting]:
    """Return `schema` with the new labels of any source's rows, those rows, and their weighting.

    `binnable` has the old levels' counts of the variables that are binned if they gain many.
    The rows keep the values of all binned numbers.
    The weights are scaled as the `first` were, or if there were none, as a fit's are.
    """
    data = data.compute() if is_dask(data) else data
    unit, parts = first.unit if first else 1.0, []
    growth = _Growth(schema, sample_weight, binnable, unit, target)
    for name, part in query_parts(data, schema) if is_streamed(data) else [("", data)]:
        with naming(name):
            block = growth.read(part)
        parts.append((growth.schema, block))
    growth.finish()
    block = concatenate([_moved(each, own, growth.schema) for own, each in parts])
    if block.weights is not None and not block.weights.any():
        raise all_zero(sample_weight)
    weighting = first or weighting_of(block)
    block = weighting.scale(block)
    if block.weights is not None:
        block = reweight(block, check_weights(block.weights, None, sample_weight))
    return growth.schema, block, weighting


class _Growth:
    """Reads parts in turn, and keeps the schema that covers them."""

    def __init__(
        self,
        schema: Schema,
        sample_weight: Any,
        binnable: Mapping[Name, Floats],
        unit: float,
        target: Name | None,
    ) -> None:
        self._target = target
        self.schema, self._weight, self._unit, self._n_rows = schema, sample_weight, unit, 0
        self._given = None
        if sample_weight is not None and not is_column_name(sample_weight):
            self._given = check_weights(sample_weight, None)
        self._masses = {
            name: Counter(dict(zip(schema[name].labels, counts.tolist(), strict=True)))
            for name, counts in binnable.items()
        }
        self._binned: list[Name] = []

    def read(self, data: Any) -> Block:
        """Take in a part's labels, and encode it."""
        schema = self.schema
        data = as_rows(data)
        is_named = is_column_name(self._weight)
        is_named &= not (isinstance(data, Encoded) and data.carries(self._weight))
        if isinstance(data, Encoded) and self._keeps_its_codes(data) and not is_named:
            weights = self._weights(data.block.weights, len(data))
            sources = match_columns(data.schema.columns, data.named, schema)
            labels = {n: data.schema[s].array for n, s in sources.items() if s in data.schema}
            variables = [_grown(v, _new_labels(v, labels.get(v.name))) for v in schema]
        else:
            weights = data.block.weights if isinstance(data, Encoded) else None
            data = rejoined(query_table(data, schema), schema)
            # Observations that have taken in their weights no longer hold the column.
            if is_named and self._weight in data.names:
                weights = read_weights(data, self._weight, None, weights)
            elif is_named and weights is None:
                raise InputError(
                    f"The rows lack the weight column {self._weight!r}. Add it, with 1 for a "
                    "single row, or give other weights as sample_weight."
                )
            data, weights = without_ignored(data, self._weights(weights, data.n_rows))
            schema = with_new_options(schema, data)
            data = ready(data, schema)
            sources = match_columns(data.names, data.named, schema)
            if has_totals(data, sources.values(), weights):
                tell({}, ColumnOptions(), had_totals=True)
                data = data.take(np.arange(data.n_rows - 1))
                weights = None if weights is None else weights[:-1]
            variables = [
                self._take_in(v, data.column(sources[v.name]), weights) if v.name in sources else v
                for v in schema
            ]
        self.schema = Schema(variables, schema.columns)
        aligner = Aligner(self.schema, "warn", all_values=True)
        block = aligner.rows(data)
        aligner.report()
        return replace(block, weights=weights)

    def finish(self) -> None:
        """Check the number of rows, and warn of new bins."""
        check_shape(self._n_rows, 1)
        combined_weights(None, self._given, self._n_rows)
        if self._binned:
            warn(
                f"Binned by quantiles, for now having over {MAX_UNBINNED} distinct numbers: "
                f"{listing(self._binned)}. To keep every value, update with Observations made "
                "with the bin_numbers option off."
            )

    def _keeps_its_codes(self, data: Encoded) -> bool:
        """Return whether encoded rows, which may be sparse, need not become a table."""
        sources = match_columns(data.schema.columns, data.named, self.schema)
        theirs = {name: data.schema[s] for name, s in sources.items() if s in data.schema}
        for name, variable in theirs.items():
            # These were kept from bins on purpose, or by a reader that makes none.
            has_many = variable.edges is None and len(variable.labels) > MAX_UNBINNED
            if data.listed or variable.declared or has_many:
                self._masses.pop(name, None)
        needs_values = any(
            self.schema[name].edges is not None
            or (name in self._masses and _new_labels(self.schema[name], variable.array))
            for name, variable in theirs.items()
        )
        needs_options = self.schema.choices and data.schema.choices != self.schema.choices
        return not (needs_values or needs_options or data.originals)

    def _weights(self, carried: Floats | None, n_rows: int) -> Floats | None:
        first, self._n_rows = self._n_rows, self._n_rows + n_rows
        # Too few weights are refused at the end, when the number of rows is known.
        own = None if self._given is None else np.resize(self._given[first : self._n_rows], n_rows)
        return combined_weights(carried, own, n_rows)

    def _take_in(self, variable: Variable, column: Column, weights: Floats | None) -> Variable:
        name, column = variable.name, own_column(variable, column).without(variable.guessed_gaps)
        tally = column.tally(None if weights is None else weights / self._unit)
        tally = tally.only(tally.counts > 0)
        new = _new_labels(variable, tally.labels)
        if new and not (variable.declared or tally.categorical or name == self._target):
            case = Case(name, tally, Tallies({name: tally}), ())
            typed = set(newly_typed(case, has_pool=variable.pool >= 0)).intersection(new)
            needs_pool = bool(typed) and variable.pool < 0 and not variable.numeric
            new = [x for x in new if x not in typed] + [POOL] * needs_pool
        if name not in self._masses:
            return _grown(variable, new)
        masses = self._masses[name]
        masses.update(dict(zip(tally.labels.tolist(), tally.masses, strict=True)))
        labels = label_array([label for label in (*variable.labels, *new) if masses[label] > 0])
        if not needs_bins(labels):
            return _grown(variable, new)
        sizes = np.array([masses[x] for x in labels.tolist()])
        bins = binned(name, Tally.of_counts(labels, sizes, 0), Binning())
        del self._masses[name]
        self._binned.append(name)
        spelling = variable.spelling and replace(variable.spelling, texts=())
        return replace(
            variable,
            labels=bins.labels,
            edges=bins.edges,
            contents=bins.contents,
            automatic_bins=bins.automatic_bins,
            spelling=spelling,
        )


def _new_labels(variable: Variable, labels: Array | None) -> list[Label]:
    if labels is None or variable.edges is not None:
        return []
    # What the shape does not admit stays unseen, and so gets the warning that any query would give.
    labels = variable.own_labels(labels)
    unseen = {key(x): x for x in labels[variable.positions(labels) < 0].tolist()}.values()
    # A word among a group's numbers would turn them all into mere places.
    shape = SHAPES["normal" if variable.exact and variable.numeric else variable.shape]
    return list(filter(shape.admits, unseen))


def _grown(variable: Variable, new: list[Label]) -> Variable:
    new = [new[i] for i in sort_order(new)]
    return variable.with_labels(merge_order(variable.labels, new, new)) if new else variable


def _moved(block: Block, own: Schema, schema: Schema) -> Block:
    """Recode a part. Where a later part brought bins, its labels become its values."""
    numbers = {
        own.index(name): np.append(np.nan, own[name].numbers())[block.column(own.index(name))]
        for name in schema.binned
        if own[name].edges is None
    }
    block = replace(block, numbers={**block.numbers, **numbers})
    block = block.recode(schema.locate(own), schema.offsets)
    for name, like in new_options(schema, own).items():
        # Whoever answered did not tick an option that a later part brought. Its "no" is code 1.
        block = block.dense()
        block.codes[schema.index(name)] = block.codes[schema.index(like)] > 0
    return block


def new_options(schema: Schema, earlier: Schema) -> dict[Name, Name]:
    """Map each option that a multiple choice has gained to its first, which says who answered."""
    return {n: schema.options_of(c[0])[0] for n, c in schema.choices.items() if n not in earlier}
