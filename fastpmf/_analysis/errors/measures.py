"""The variances and covariances that get errors."""

from collections.abc import Iterator
from itertools import combinations

from fastpmf._base.checks import Floats
from fastpmf._model.model import Model
from fastpmf._model.moments import class_moments, mean_and_deviation
from fastpmf._model.summary import is_measure
from fastpmf._schema.labels import Name


def second_moments(model: Model) -> Iterator[tuple[tuple[Name, Name], Floats]]:
    """Yield each measure's variance, as its pair with itself, and then its groups' covariances."""
    schema = model.schema
    for name in (variable.name for variable in schema if is_measure(variable)):
        yield (name, name), mean_and_deviation(schema, model.parameters, name)[1] ** 2
    for group in schema.dependent:
        names = [name for name in group if is_measure(schema[name])]
        covariances = class_moments(model, names)[1]
        for j, k in combinations(range(len(names)), 2):
            yield (names[j], names[k]), covariances[:, j, k]
