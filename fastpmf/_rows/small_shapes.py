"""The shapes of small tables' variables, as `_kernels.small_shapes` reads them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints
from fastpmf._parameters import Parameters
from fastpmf._parts.kinds import shape_of
from fastpmf._schema.schema import Schema

# Any other shape needs the general loop.
_KNOWN = "free", "ordinal", "smooth", "linear"


class Shaping(NamedTuple):
    """The tables have the same shapes, but each has mixtures of its own."""

    # Where the stacked levels of each ordinal variable begin and end, and the levels in order.
    ordinal: Ints
    order: Ints
    mixed: Ints
    # By table and stacked level: its chance under each component, the component whose run it is in,
    # and its share of that run.
    components: Floats
    runs: Ints
    spread: Floats

    @staticmethod
    def takes(schema: Schema) -> bool:
        """Return whether the kernel knows all the variables' shapes, and none is in a part."""
        return all(v.shape in _KNOWN and not (v.exact or v.group) for v in schema)

    @classmethod
    def of(cls, schemas: Sequence[Schema]) -> "Shaping | None":
        """Take schemas that it `takes`. Return None if all their tables are free."""
        first = schemas[0]
        if not (shaped := [n for n, variable in enumerate(first) if not variable.is_free]):
            return None
        ordinal = [n for n in shaped if first.variables[n].shape == "ordinal"]
        mixed = [n for n in shaped if n not in ordinal]
        spans = np.column_stack([first.offsets[:-1], first.offsets[1:]])
        order = np.arange(first.offsets[-1])
        for n in ordinal:
            order[slice(*spans[n])] = first.offsets[n] + first.variables[n].order
        shape = len(schemas), len(order)
        components, spread = np.zeros((*shape, policy.BUMPS)), np.zeros(shape)
        runs = np.zeros(shape, np.int64)
        for table, schema in enumerate(schemas):
            for n in mixed:
                mixture, at = shape_of(schema.variables[n]).mixture, (table, slice(*spans[n]))
                assert mixture is not None
                components[at][:, : mixture.runs.shape[1]] = mixture.components
                runs[at], spread[at] = mixture.runs.argmax(axis=1), mixture.spread.sum(axis=1)
        return cls(spans[ordinal], order, spans[mixed], components, runs, spread)

    def take(self, tables: list[int]) -> "Shaping":
        """Select tables."""
        return Shaping(*self[:3], self.components[tables], self.runs[tables], self.spread[tables])

    def probabilities(self, points: Parameters) -> Parameters:
        """Return the parameters that points stand for, of which each table has equally many."""
        found = points.array.reshape(len(self.runs), -1, *points.array.shape[1:]).copy()
        for begin, end in self.mixed:
            is_in_run = self.runs[:, None, None, begin:end] == np.arange(policy.BUMPS)[:, None]
            weights = is_in_run @ found[:, :, begin:end]
            found[:, :, begin:end] = self.components[:, None, begin:end] @ weights
        return points.like(found.reshape(points.array.shape))
