"""A model's parameters as labelled tables."""

import numpy as np

from fastpmf._analysis.errors.uncertainty import Estimate, Uncertainty
from fastpmf._analysis.sample import check_model
from fastpmf._model.pmf import JointPMF
from fastpmf._schema.labels import Array, label_array


def weight_table(model: JointPMF, *, uncertainty: Uncertainty | None = None) -> dict[str, Array]:
    """List the classes' sizes, ready for a data frame.

    Parameters
    ----------
    model : JointPMF
        The model.
    uncertainty : Uncertainty, optional
        Its `bootstrap` or `standard_errors`, which adds `standard_error`, `low` and `high`.

    Returns
    -------
    dict of arrays
        `class` and `weight`.
    """
    table = {"class": np.arange(check_model(model).rank), "weight": model.weights.copy()}
    return table | _error_columns([uncertainty.weights] if uncertainty else [])


def profile_table(model: JointPMF, *, uncertainty: Uncertainty | None = None) -> dict[str, Array]:
    """List each level's probability in each class, ready for a data frame.

    Parameters
    ----------
    model, uncertainty
        As in `weight_table`.

    Returns
    -------
    dict of arrays
        `variable`, `level`, `class` and `probability`, with one entry per level and class.
    """
    fitted = check_model(model)
    schema, rank = fitted.schema, fitted.rank
    labels = [label for variable in schema for label in variable.labels]
    table = {
        "variable": label_array(schema.names).repeat(schema.sizes * rank),
        "level": label_array(labels).repeat(rank),
        "class": np.tile(np.arange(rank), schema.offsets[-1]),
        "probability": fitted.parameters.factors.flatten(),
    }
    return table | _error_columns(
        [uncertainty.factors[n] for n in schema.names] if uncertainty else []
    )


def _error_columns(estimates: list[Estimate]) -> dict[str, Array]:
    names = ("standard_error", "low", "high") if estimates else ()
    return {
        name: np.concatenate([getattr(part, name).ravel() for part in estimates]) for name in names
    }
