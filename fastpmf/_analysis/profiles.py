"""A model's parameters as labelled tables."""

import numpy as np

from fastpmf._analysis.errors.uncertainty import (
    Estimate,
    Uncertainty,
    class_means,
    covariances_of,
    means_of,
    second_moments,
)
from fastpmf._base.checks import Floats, Mask
from fastpmf._base.errors import InputError
from fastpmf._model.pmf import JointPMF, check_model
from fastpmf._model.response_counts import never_asked
from fastpmf._schema.labels import Array, Name, label_array, object_array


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
        `variable`, `level`, `class` and `probability`, with one entry per level and class; and
        `asked`, which is false where next to none of the class answered. The figures are then NaN.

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
    table |= _error_columns([uncertainty.factors[n] for n in schema.names] if uncertainty else [])
    return _with_asked(table, never_asked(fitted)[schema.owners].ravel())


def moment_table(model: JointPMF, *, uncertainty: Uncertainty | None = None) -> dict[str, Array]:
    """List the numbers' means, variances and covariances in each class, ready for a data frame.

    It has the normal variables and the counts, whose moments are exact, and the binned ones, whose
    moments are those of their bins. All are in the data's units. A count's mean and variance are
    both its rate. Only the members of a group have covariances.

    Parameters
    ----------
    model : JointPMF
        The model.
    uncertainty : Uncertainty, optional
        Its `bootstrap` or `standard_errors`, which adds `standard_error`, `low` and `high`. With
        `standard_errors`, a variance's interval is symmetric on the log scale, and a rate has a
        score interval.

    Returns
    -------
    dict of arrays
        `variable`; `other`, which is None but for a covariance; `class`; `statistic`, which is
        "mean", "variance" or "covariance"; `estimate`; and `asked`, which is false where next to
        none of the class answered. The figures are then NaN.

    Raises
    ------
    FastPMFError
        If `uncertainty` is that of a model with other numbers, groups or classes.

    See Also
    --------
    fastpmf.JointPMF.moments : The same estimates as arrays.
    profile_table : The probabilities of labels.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpmf
    >>> from fastpmf import diagnostics
    >>> rng = np.random.default_rng(0)
    >>> scores = {"maths": rng.normal(10 + 10 * (rng.random(2000) < 0.3), 2).round()}
    >>> model = fastpmf.fit(scores, 2, shapes="normal")
    >>> errors = diagnostics.standard_errors(model, scores)
    >>> table = diagnostics.moment_table(model, uncertainty=errors)
    >>> table["statistic"].tolist(), table["class"].tolist()
    (['mean', 'mean', 'variance', 'variance'], [0, 1, 0, 1])
    >>> table["estimate"][:2].round(), table["standard_error"][:2].round(2)
    (array([10., 20.]), array([0.06, 0.09]))
    """
    fitted = check_model(model)
    moments, rank = dict(second_moments(fitted)), fitted.rank
    if uncertainty and (
        list(covariances_of(uncertainty)) != list(moments) or len(uncertainty.weights.value) != rank
    ):
        raise InputError("uncertainty is that of another model. Compute it for this one.")
    lines: list[tuple[Name, Name | None, str, Floats]] = []
    for (name, other), value in moments.items():
        if name == other:
            mean = class_means(fitted.schema, fitted.parameters, name)
            lines += [(name, None, "mean", mean), (name, None, "variance", value)]
        else:
            lines.append((name, other, "covariance", value))
    table = {
        "variable": object_array([line[0] for line in lines]).repeat(rank),
        "other": object_array([line[1] for line in lines]).repeat(rank),
        "class": np.tile(np.arange(rank), len(lines)),
        "statistic": object_array([line[2] for line in lines]).repeat(rank),
        "estimate": np.ravel([line[3] for line in lines]),
    }
    if uncertainty is not None:
        estimates = []
        for (name, other), estimate in covariances_of(uncertainty).items():
            estimates += [means_of(uncertainty)[name], estimate] if name == other else [estimate]
        # A model with no numbers has the same columns, empty.
        table |= _error_columns(estimates or [Estimate(*np.empty((4, 0)))])
    places = ([fitted.schema.index(n) for n in line[:2] if n is not None] for line in lines)
    is_unasked = [never_asked(fitted, each).any(axis=0) for each in places]
    return _with_asked(table, np.array(is_unasked, bool).ravel())


def _with_asked(table: dict[str, Array], is_unasked: Mask) -> dict[str, Array]:
    """Add the column `asked`, and blank the figures where it is false."""
    figures = {"probability", "estimate", "standard_error", "low", "high"} & set(table)
    blanked = {name: np.where(is_unasked, np.nan, table[name]) for name in figures}
    return {**table, **blanked, "asked": ~is_unasked}


def _error_columns(estimates: list[Estimate]) -> dict[str, Array]:
    names = ("standard_error", "low", "high") if estimates else ()
    return {
        name: np.concatenate([getattr(part, name).ravel() for part in estimates]) for name in names
    }
