"""Check weights and factors that were made by hand or read from a file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError, InputTypeError, listing
from fastpmf._model.model import Model
from fastpmf._parameters import Parameters
from fastpmf._schema.schema import Schema, check_names, declare_all

_TOLERANCE = 1e-6


def build(weights: Any, factors: Any, variables: Any, levels: Any) -> Model:
    """Build a model from the arguments of `JointPMF`."""
    if isinstance(factors, Mapping):
        names = check_names(factors if variables is None else variables, len(factors))
        if absent := [name for name in names if name not in factors]:
            raise InputError(f"factors has no entry for {listing(absent)}. Give one per variable.")
        factors = [factors[name] for name in names]
    else:
        if not hasattr(factors, "__len__"):
            raise InputTypeError("factors must be a sequence or a mapping of arrays.")
        default = levels if isinstance(levels, Mapping) else range(len(factors))
        names = check_names(default if variables is None else variables, len(factors))
    if not names:
        raise InputError("factors is empty. Give at least one variable.")
    weights = _array(weights, "weights", 1)
    arrays = [
        _array(f, f"The factor of {name!r}", 2) for name, f in zip(names, factors, strict=True)
    ]
    sizes = {name: len(array) for name, array in zip(names, arrays, strict=True)}
    if levels is None or isinstance(levels, Mapping):
        levels = {**sizes, **(levels or {})}
    schema = Schema(declare_all(names, levels))
    for variable, array in zip(schema, arrays, strict=True):
        if array.shape != (len(variable.labels), len(weights)):
            raise InputError(
                f"The factor of {variable.name!r} has shape {array.shape}. It needs one row per "
                f"level and one column per weight: {(len(variable.labels), len(weights))}."
            )
    parameters = Parameters.of(np.vstack(arrays), weights, schema.offsets)
    sums = check_sums(schema, parameters).array
    # Sums that are right to rounding are left alone, so that a model's own arrays keep their bits.
    parameters.array[:] /= np.where(np.abs(sums - 1) < 1e-12, 1, sums)
    return Model(schema, parameters)


def check_sums(schema: Schema, parameters: Parameters) -> Parameters:
    """Refuse parameters that are not distributions. Return the sum that each is part of."""
    if not (np.isfinite(parameters.array) & (parameters.array >= 0)).all():
        raise InputError("Weights and factors must be finite and not negative.")
    total_weight = parameters.weights.sum()
    if abs(total_weight - 1) > _TOLERANCE:
        raise InputError(f"The weights sum to {total_weight:.7g}. Divide them by their sum.")
    sums = np.add.reduceat(parameters.factors, schema.offsets[:-1])
    for n, f in np.argwhere(np.abs(sums - 1) > _TOLERANCE):
        raise InputError(
            f"Column {f} of the factor of {schema.names[n]!r} sums to {sums[n, f]:.7g}, not 1. "
            "A factor has shape (levels, rank): normalise its columns, or transpose it."
        )
    return Parameters.of(np.repeat(sums, schema.sizes, axis=0), total_weight, schema.offsets)


def _array(values: Any, what: str, ndim: int) -> Floats:
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError):
        raise InputTypeError(f"{what} must be an array of numbers.") from None
    if array.ndim != ndim or not array.size:
        raise InputError(f"{what} must be {ndim}-D and not empty, but has shape {array.shape}.")
    return array
