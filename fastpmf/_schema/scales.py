"""The scale that a table's ratings or Likert items have in common."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np

from fastpmf._base.checks import Ints
from fastpmf._schema.labels import key
from fastpmf._schema.schema import Schema

# Levels. A longer list of labels is no rating scale.
SCALE_MOST_LEVELS = 32


def scale_places(schema: Schema) -> Ints:
    """Find each stacked level's place on the scale that most variables lie on, or -1."""
    # Thousands of items have the same labels, whose keys are found once.
    keys = cache(lambda labels, _types: tuple(map(key, labels)))
    orders = [
        () if v.edges is not None else keys(v.labels, tuple(map(type, v.labels))) for v in schema
    ]
    counts = Counter(order for order in orders if 0 < len(order) <= SCALE_MOST_LEVELS)

    def n_members(scale: tuple[object, ...]) -> int:
        return sum(count for order, count in counts.items() if set(order) <= set(scale))

    scale = max((order for order, _ in counts.most_common(64)), key=n_members, default=())
    ranks = schema.variables[orders.index(scale)].places.tolist() if scale else []
    places = dict(zip(scale, ranks, strict=True))
    on_scale = {order: [places[x] for x in order] for order in counts if set(order) <= set(scale)}
    found: list[int] = []
    for order, size in zip(orders, schema.sizes.tolist(), strict=True):
        found += on_scale.get(order) or [-1] * size
    return np.array(found)


def looks_like_ratings(schema: Schema, places: Ints) -> bool:
    """Return whether by `scale_places`, half of the variables share three or more levels."""
    members = np.count_nonzero(places[schema.offsets[:-1]] >= 0)
    return bool(places.max() >= 2 and members >= max(3, len(schema) / 2))


def widen_to_scale(schema: Schema) -> Schema:
    """Give every variable all the numbers that any has, if they are few enough to be a scale."""
    scale = {label for variable in schema for label in variable.labels}
    if len(scale) > SCALE_MOST_LEVELS or not all(variable.numeric for variable in schema):
        return schema
    labels = tuple(sorted(scale))
    widened = (v if v.declared else replace(v, labels=labels, spelling=None) for v in schema)
    return Schema(widened, schema.columns)
