"""Distal outcomes: what follows from the class."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastpmf._analysis.errors.standard_errors import critical_value
from fastpmf._analysis.sample import Sample
from fastpmf._analysis.sampling_units import sum_by
from fastpmf._analysis.structural.assignment import Assignment
from fastpmf._analysis.structural.auxiliary import (
    Auxiliary,
    open_sample,
    read_columns,
    warn_of_other_rows,
)
from fastpmf._analysis.structural.wald import wald_tests
from fastpmf._base.checks import Floats, Ints, check_number
from fastpmf._base.errors import InputError
from fastpmf._model.pmf import JointPMF
from fastpmf._model.text_table import text_table
from fastpmf._schema.design import Design
from fastpmf._schema.labels import Array, Name, object_array

# The misclassification table may magnify an error by at most this.
_MOST_MAGNIFIED = 1e6


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What `outcomes` found. Printing it shows the tables.

    Attributes
    ----------
    table : dict of arrays
        For each `variable`, `level` and `class`: the `estimate`, its `standard_error`, and its
        interval from `low` to `high`. It is a label's share, or where `level` is None, a mean.
    tests : dict of arrays
        For each `variable`, Wald's test that the classes do not differ in it: `statistic`, `df`
        and `p_value`; and the `n_rows` that have it.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpmf
    >>> rng = np.random.default_rng(0)
    >>> is_second = rng.random(2000) < 0.3
    >>> items = {n: rng.random(2000) < 0.1 + 0.8 * is_second for n in range(5)}
    >>> table = {**items, "trust": rng.normal(4 + 2 * is_second)}
    >>> found = fastpmf.structural.outcomes(fastpmf.fit(items, 2), table, ["trust"])
    >>> found.table["class"].tolist(), found.table["estimate"].round()
    ([0, 1], array([4., 6.]))
    >>> bool(found.tests["p_value"][0] < 0.001)  # The classes differ in trust.
    True
    """

    table: dict[str, Array] = field(repr=False)
    tests: dict[str, Array] = field(repr=False)

    def __str__(self) -> str:
        heading = "Each class's mean or shares, corrected for misclassification (BCH)."
        shares = self.table["estimate"][[level is not None for level in self.table["level"]]]
        if ((shares < 0) | (shares > 1)).any():
            heading += "\nThe correction can put a share that is near 0 or 1 a little beyond it."
        tests = f"Whether the classes differ (Wald):\n{text_table(self.tests)}"
        return "\n\n".join([heading, text_table(self.table), tests])


def outcomes(
    model: JointPMF,
    data: Any,
    variables: Sequence[Name],
    *,
    confidence: float = 0.95,
    sample_weight: Any = None,
    design: Design | None = None,
) -> Outcomes:
    """Estimate each class's mean or shares of variables that are not in the model.

    Rows count by their most probable class, weighted by the inverse of the table of
    misclassification, which is the BCH method. The errors are the sandwich, and count the classes'
    own uncertainty.

    Parameters
    ----------
    model : JointPMF
        A fit of a given rank, without these variables.
    data : rows
        The rows that it was fitted on, with their columns. Each uses the rows that have it.
    variables : sequence of names
        Numbers get a mean. Text, booleans and categoricals get the share of each label.
    confidence : float, default 0.95
        The intervals' level.
    sample_weight : array or name, optional
        The rows' frequencies, or the column that holds them. A weight column of the fit applies
        by itself; an array must be given again.
    design : Design, optional
        The survey's sampling weights, strata and clusters; by default those of the fit.

    Returns
    -------
    Outcomes

    Raises
    ------
    ValueError
        If the model is an average of fits, its classes overlap too much to be corrected, or a
        variable is constant or has too few rows in a class.

    See Also
    --------
    regress : Explain the class by covariates.

    References
    ----------
    Bolck, Croon and Hagenaars (2004), "Estimating Latent Structure Models with Categorical
    Variables: One-Step Versus Three-Step Estimators".

    Examples
    --------
    >>> import numpy as np
    >>> import fastpmf
    >>> rng = np.random.default_rng(0)
    >>> is_second = rng.random(2000) < 0.3
    >>> items = {n: rng.random(2000) < 0.1 + 0.8 * is_second for n in range(5)}
    >>> table = {**items, "trust": rng.normal(4 + 2 * is_second)}
    >>> found = fastpmf.structural.outcomes(fastpmf.fit(items, 2), table, ["trust"])
    >>> found.table["estimate"].round()
    array([4., 6.])
    """
    fitted, sample = open_sample(model, data, sample_weight, design)
    sample.check_weights_are_counts()
    columns = read_columns(sample, variables, "variables")
    warn_of_other_rows(fitted, sample)
    return by_class(Assignment(fitted, sample), sample, columns, confidence)


def by_class(
    assignment: Assignment, sample: Sample, columns: list[Auxiliary], confidence: float
) -> Outcomes:
    """Do the work of `outcomes`."""
    reach = critical_value(check_number("confidence", confidence, 0, 1), sample)
    if np.linalg.cond(assignment.table) > _MOST_MAGNIFIED:
        raise InputError(
            "The classes overlap too much for assignments to be corrected. Use fewer classes."
        )
    rank, parts, contrasts, sizes = len(assignment.table), [], [], []
    for column in columns:
        rows = np.flatnonzero(column.is_observed)
        seen = column.take(rows)
        values, covariance = _estimate(assignment, sample, rows, seen)
        levels, errors = seen.labels or (None,), np.sqrt(np.maximum(covariance.diagonal(), 0))
        parts.append(
            {
                "variable": object_array([column.name] * len(values)),
                "level": object_array(list(levels)).repeat(rank),
                "class": np.tile(np.arange(rank), len(levels)),
                "estimate": values,
                "standard_error": errors,
                "low": values - reach * errors,
                "high": values + reach * errors,
            }
        )
        # The shares sum to 1, so the first label's add nothing to the test.
        tested = np.eye(len(levels))[1 if levels[1:] else 0 :]
        change = np.kron(tested, np.diff(np.eye(rank), axis=0))
        contrasts.append((change @ values, change @ covariance @ change.T))
        sizes.append(sample.count(rows)[0])
    table = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    names = [column.name for column in columns]
    tests = wald_tests("variable", names, contrasts, sample.degrees_of_freedom)
    return Outcomes(table, {**tests, "n_rows": np.array(sizes)})


def _estimate(
    assignment: Assignment, sample: Sample, rows: Ints, column: Auxiliary
) -> tuple[Floats, Floats]:
    """Return a column's means or shares, by label and then by class, and their covariance."""
    if column.values.min() == column.values.max():
        raise InputError(
            f"{column.name!r} is constant, so the classes cannot differ in it. Leave it out."
        )
    inverse, assigned = np.linalg.inv(assignment.table), assignment.classes[rows]
    values, weights, rank = column.as_columns(), sample.weights[rows], len(inverse)
    sizes = np.bincount(assigned, weights, rank) @ inverse
    if (sizes <= 0).any():
        raise InputError(
            f"Too few rows of class {sizes.argmin()} have {column.name!r} to estimate it there. "
            "Leave it out."
        )
    means = sum_by(assigned, weights[:, None] * values, rank).T @ inverse / sizes
    gaps = (values[:, :, None] - means) / sizes
    influence = np.zeros((len(sample.block), means.size))
    influence[rows] = (inverse[assigned][:, None] * gaps).reshape(len(rows), -1)

    # An error in the table moves its inverse by `-inverse @ error @ inverse`.
    by_assigned = sum_by(assigned, weights[:, None] * gaps.reshape(len(rows), -1), rank)
    slopes = -(inverse.T @ by_assigned)[:, None] * np.tile(inverse, len(means))
    influence += assignment.influence(slopes)
    return means.ravel(), sample.variance([(slice(None), influence)])
