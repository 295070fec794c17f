"""A table as codes, with what it takes to turn the codes back into that table."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from operator import methodcaller
from typing import Any

import numpy as np

from fastpmf._base.checks import Ints
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.tables import Table
from fastpmf._io.tables.weights import is_column_name
from fastpmf._rows.blocks import Block, Weighting
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema


@dataclass(frozen=True, eq=False)
class Encoded:
    """The value behind `Observations`."""

    schema: Schema
    block: Block
    row_ids: Any = None
    # Identifiers and binned columns, as they came.
    originals: Mapping[Name, Column] = field(default_factory=dict)
    named: bool = True
    # Whether the data listed its cells, whose values are then all of one kind.
    listed: bool = False
    # The column that the rows' weights were read from, which a model of them remembers.
    weight_column: Name | None = None
    # How the weights were scaled, once they have been. No user's `Observations` has one.
    weighting: Weighting | None = None
    # What was decided about the table's columns, for `inspect`.
    roles: Mapping[Name, Any] = field(default_factory=dict)
    # Whether the rules and the weights of the fit that it is given to have been applied already.
    is_prepared: bool = False

    def __len__(self) -> int:
        return len(self.block)

    def carries(self, sample_weight: Any) -> bool:
        """Return whether `sample_weight` names the column whose weights the rows already have."""
        return is_column_name(sample_weight) and bool(sample_weight == self.weight_column)

    def ids(self) -> Any:
        """Return a new array of the rows' ids, which are their positions unless given."""
        return np.arange(len(self)) if self.row_ids is None else np.array(self.row_ids)

    def take(self, rows: Ints) -> "Encoded":
        """Select rows by position, keeping every level."""
        return replace(
            self,
            block=self.block.take(rows),
            row_ids=rows if self.row_ids is None else self.row_ids[rows],
            originals={name: column.take(rows) for name, column in self.originals.items()},
        )

    def recode(self, schema: Schema) -> "Encoded":
        """Move to another schema by name and label; the levels that it lacks become gaps."""
        block = self.block.recode(schema.locate(self.schema), schema.offsets)
        return replace(self, schema=schema, block=block)

    def without(self, names: Collection[Name]) -> "Encoded":
        """Leave some variables out. Unnamed rows that are queried must still hold their columns."""
        kept = (variable for variable in self.schema if variable.name not in names)
        return self.recode(Schema(kept, self.schema.columns))

    def with_values(self, names: Collection[Name]) -> "Encoded":
        """Put some binned variables' values beside their codes, where they are known."""
        found = {
            self.schema.index(n): self.originals[n].floats() for n in names if n in self.originals
        }
        if not found:
            return self
        return replace(self, block=replace(self.block, numbers={**self.block.numbers, **found}))

    def table(self) -> Table:
        """View the rows as the table that they came from."""
        schema, dense = self.schema, cache(partial(methodcaller("dense"), self.block))

        def column(name: Name) -> Column:
            if name in self.originals:
                return self.originals[name]
            variable = schema[name]
            index = dense().codes[schema.index(name)].astype(np.uint32)
            return Column(variable.array, index, True, variable.spelling, variable.ranked)

        kept = tuple(name for name in schema.columns if name in schema or name in self.originals)
        return Table(kept, len(self), column, self.named, self.row_ids, "exact")
