"""The items that `invariance` frees one at a time: a variable, or a group of dependent ones."""

from dataclasses import dataclass

import numpy as np

from fastpmf._base.checks import Ints, Mask
from fastpmf._model.model import Model
from fastpmf._parameters import Parameters
from fastpmf._parts.kinds import shape_of
from fastpmf._parts.part import Part, parts_in
from fastpmf._rows.blocks import Block
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema


@dataclass(frozen=True)
class Item:
    """The variables at some `places`: one plain table, or the item of this `number` in a `part`."""

    schema: Schema
    places: list[int]
    part: Part | None = None
    number: int = 0
    # Whether they are copies, and so have the parameters of one variable.
    is_copied: bool = False

    @property
    def name(self) -> Name:
        """The variable's name, or the members' joined."""
        names = [self.schema.names[n] for n in self.places]
        return " + ".join(map(str, names)) if names[1:] else names[0]

    def gain(self, counts: Parameters, before: Parameters, after: Parameters) -> float:
        """Return the nats that one start's counts gain from a step."""
        if (part := self.part) is None:
            (place,) = self.places
            old, new = (np.log(np.maximum(x.factor(place), 1e-300)) for x in (before, after))
            return float((counts.factor(place) * (new - old)).sum())
        old, new = (
            part.cross_entropy(x.signed[part], counts.signed[part]) for x in (before, after)
        )
        return float((old - new)[0, self.number])

    def count_informed(self, rows: Block, is_answered: Mask, rank: int) -> Ints:
        """Count its parameters that some rows bear on, for each set of members that has its own."""
        if self.is_copied:
            n_levels = self.schema.sizes[self.places].max()
            return np.array([rank * (n_levels - 1) * is_answered[self.places].any()])
        if self.part is not None:
            is_seen = np.array([rows.column(n) > 0 for n in self.places])
            return self.part.count_informed(is_seen, rank)
        shape = shape_of(self.schema.variables[self.places[0]])
        return np.asarray(
            (shape.count_parameters(rank) - shape.n_preset) * is_answered[self.places]
        )


def items_of(model: Model, parameters: Parameters) -> list[Item]:
    """List a model's items, with the parts of these parameters."""
    schema, items = model.schema, []
    for part in parts_in(parameters):
        for number, members in enumerate(part.items):
            places = [part.places[member] for member in members]
            items.append(Item(schema, places, part, number, part.names in model.stand_ins))
    in_parts = {n for item in items for n in item.places}
    items += [Item(schema, [n]) for n in range(len(schema)) if n not in in_parts]
    return sorted(items, key=lambda item: item.places[0])
