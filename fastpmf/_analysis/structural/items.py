"""The items that `invariance` frees one at a time: a variable, or a group of dependent ones."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from fastpmf._base.checks import Floats, Ints, Mask
from fastpmf._model.model import Model
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Block
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema
from fastpmf._shapes.groups.group import Group, group_of
from fastpmf._shapes.groups.labels import LabelGroup
from fastpmf._shapes.groups.normals import NormalGroup
from fastpmf._shapes.shapes import shape_of


@dataclass(frozen=True)
class Item:
    """The variable at `place`, or if it is in a group of dependent ones, that whole `group`."""

    schema: Schema
    place: int
    group: Group | None
    # Whether the members are copies, and so have the parameters of one variable.
    is_copied: bool = False

    @property
    def name(self) -> Name:
        """The variable's name, or the members' joined."""
        if self.group is not None and self.group.is_queried:
            return " + ".join(map(str, self.group.names))
        return self.schema.names[self.place]

    def gain(self, counts: Parameters, before: Parameters, after: Parameters) -> float:
        """Return the nats that one start's counts gain from a step."""
        if (group := self.group) is None:
            old, new = (np.log(np.maximum(x.factor(self.place), 1e-300)) for x in (before, after))
            return float((counts.factor(self.place) * (new - old)).sum())
        # Lone normal variables share a block, in which each has its own normal.
        own = slice(None) if group.is_queried else [group.places.index(self.place)]
        seen, *blocks = (each.signed[group][:, own] for each in (counts, before, after))
        old, new = (group.cross_entropy(block, seen) for block in blocks)
        return float((old - new)[0])

    def count_informed(self, rows: Block, is_answered: Mask, rank: int) -> Ints:
        """Count its parameters that some rows bear on, for each set of members that has its own."""
        group = self.group
        if group is not None and group.is_queried:
            is_seen = np.array([rows.column(n) > 0 for n in group.places])
        else:
            is_seen = is_answered[[self.place], None]
        if isinstance(group, NormalGroup):
            together = (is_seen @ is_seen.T)[np.triu_indices(len(is_seen))]
            n_spreads = 1 if group.has_equal_variances else rank
            return np.append(rank * is_seen.any(axis=1), n_spreads * together)
        if isinstance(group, LabelGroup) and self.is_copied:
            return np.array([rank * (max(group.sizes) - 1) * is_seen.any()])
        if isinstance(group, LabelGroup):
            return rank * _interactions(group, is_seen)
        shape = shape_of(self.schema.variables[self.place])
        return np.asarray((shape.count_parameters(rank) - shape.n_preset) * is_seen[0])


def _interactions(group: LabelGroup, is_seen: Mask) -> Ints:
    """Count the terms of each set of members that some row answers together."""
    together: Floats = np.zeros([2] * len(is_seen))
    together[tuple(is_seen.astype(np.int64))] = 1
    for axis in range(together.ndim):
        together = np.flip(np.flip(together, axis).cumsum(axis), axis)
    terms = reduce(np.multiply.outer, [np.array([1, size - 1]) for size in group.sizes])
    return np.asarray((terms * (together > 0)).ravel()[1:])


def items_of(model: Model, parameters: Parameters) -> list[Item]:
    """List a model's items, with the groups of these parameters."""
    schema, copied = model.schema, {name for group in model.stand_ins for name in group}
    items = (
        Item(schema, n, group_of(parameters, n), name in copied)
        for n, name in enumerate(schema.names)
    )
    return [
        item
        for item in items
        if item.group is None or not item.group.is_queried or item.place == item.group.places[0]
    ]
