"""A model's parameters as labelled tables."""

import numpy as np

from fastpmf._analysis.errors.uncertainty import Estimate, Uncertainty
from fastpmf._model.pmf import JointPMF, check_model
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

    See Also
    --------
    profile_table : The answers within each class.

    Examples
    --------
    >>> import fastpmf
    >>> from fastpmf import diagnostics
    >>> truth = fastpmf.JointPMF([0.7, 0.3], dict.fromkeys("abcd", [[0.9, 0.2], [0.1, 0.8]]))
    >>> rows = truth.sample(2000, seed=0)
    >>> model = fastpmf.fit(rows, 2)
    >>> uncertainty = diagnostics.standard_errors(model, rows)
    >>> table = diagnostics.weight_table(model, uncertainty=uncertainty)
    >>> list(table)
    ['class', 'weight', 'standard_error', 'low', 'high']
    >>> table["weight"].round(2), table["standard_error"].round(2)
    (array([0.69, 0.31]), array([0.01, 0.01]))
    """
    table = {"class": np.arange(check_model(model).rank), "weight": model.weights.copy()}
    return table | _error_columns([uncertainty.weights] if uncertainty else [])


def profile_table(model: JointPMF, *, uncertainty: Uncertainty | None = None) -> dict[str, Array]:
    """List each level's probability in each class, ready for a data frame.

    Parameters
    ----------
    model : JointPMF
        The model.
    uncertainty : Uncertainty, optional
        Its `bootstrap` or `standard_errors`, which adds `standard_error`, `low` and `high`.

    Returns
    -------
    dict of arrays
        `variable`, `level`, `class` and `probability`, with one entry per level and class.

    See Also
    --------
    weight_table : The classes' sizes.
    fastpmf.plot.profiles : The same numbers as a figure.

    Examples
    --------
    >>> from fastpmf import JointPMF, diagnostics
    >>> factors = {"travel": [[0.7, 0.1], [0.3, 0.9]]}
    >>> model = JointPMF([0.6, 0.4], factors, levels={"travel": ["bike", "car"]})
    >>> for row in zip(*diagnostics.profile_table(model).values()):
    ...     print(*row[:3], row[3].round(2))
    travel bike 0 0.7
    travel bike 1 0.1
    travel car 0 0.3
    travel car 1 0.9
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
