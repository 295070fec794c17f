"""The classes' means and covariances, and the classes that have collapsed."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import listing, setting
from fastpmf._model.marginal import asked_members
from fastpmf._model.model import Model
from fastpmf._parameters import Parameters
from fastpmf._parts.part import collapsed_members, part_of, parts_in
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema

AGAINST_COLLAPSE = (
    setting("variances", "equal") + ", or for ratings " + setting("shapes", "ordinal")
)


def class_moments(model: Model, names: Sequence[Name]) -> tuple[Floats, Floats]:
    """Return the means, of shape (classes, names), and the covariances."""
    schema, parameters = model.schema, model.parameters
    means = np.empty((model.rank, len(names)))
    covariances = np.zeros((model.rank, len(names), len(names)))
    for n, name in enumerate(names):
        means[:, n], deviations = mean_and_deviation(schema, parameters, name)
        covariances[:, n, n] = deviations**2
    for each, members in asked_members(model, names):
        for pair in combinations(members, 2):
            j, k = (names.index(each.part.names[member]) for member in pair)
            covariances[:, j, k] = covariances[:, k, j] = each.covariance(*pair)
    return means, covariances


def mean_and_deviation(schema: Schema, parameters: Parameters, name: Name) -> tuple[Floats, Floats]:
    """Return a number's mean and deviation in each class, of one model or of several."""
    place = schema.index(name)
    part = part_of(parameters, place)
    exact = part.moments(parameters.signed[part], part.places.index(place)) if part else None
    return exact or schema[name].moments(parameters.factor(place))


def collapse_note(model: Model) -> str | None:
    """Name the classes that have collapsed, and the remedies, if any have."""
    names, classes = [], set()
    for part in parts_in(model.parameters):
        members, own = np.nonzero(collapsed_members(model.parameters, part))
        names += [part.names[member] for member in np.unique(members)]
        classes.update(own.tolist())
    if not names:
        return None
    which = (
        f"Class {min(classes)} has"
        if len(classes) == 1
        else f"Classes {listing(sorted(classes))} have"
    )
    return (
        f"{which} collapsed in {listing(names)}: onto one value, or one line or plane of a group. "
        "The likelihood then has no maximum, so do not trust it or the criteria. Try fewer "
        "classes, " + AGAINST_COLLAPSE + "; or leave out a copied column."
    )
