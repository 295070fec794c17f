"""The BCH weights themselves, for other tools."""

from typing import Any

import numpy as np

from fastpmf._analysis.structural.assignment import Assignment
from fastpmf._analysis.structural.auxiliary import open_sample, warn_of_other_rows
from fastpmf._base.checks import Floats
from fastpmf._model.pmf import JointPMF
from fastpmf._schema.design import Design


def bch_weights(
    model: JointPMF, data: Any, *, sample_weight: Any = None, design: Design | None = None
) -> Floats:
    """Compute each row's BCH weight in each class, for a regression in another tool.

    Copy each row once for each class, weigh the copies by these, and cluster the errors by row, or
    by the design's clusters. Some weights are negative, which the tool must allow. Its errors will
    take the weights as known, where those of `outcomes` count the classes' own uncertainty.

    Parameters
    ----------
    model : JointPMF
        A fit of a given rank.
    data : rows
        The rows that it was fitted on.
    sample_weight : array or name, optional
        The rows' weights, or the column that holds them. A weight column of the fit applies
        by itself; an array must be given again.
    design : Design, optional
        The survey's sampling weights, strata, clusters and domain; by default those of the fit.

    Returns
    -------
    ndarray of shape (rows, rank)
        One row for each row of `data`, which sums to 1. A row that does not count is all zeros:
        one that answers nothing, has no weight, or lies outside the domain. Frequencies and
        sampling weights are not in it, so multiply by them.

    Raises
    ------
    ValueError
        If the model is an average of fits, or its classes overlap too much to be corrected.

    See Also
    --------
    outcomes : The classes' means and shares by these weights, with their errors.

    References
    ----------
    Bakk and Vermunt (2016), "Robustness of Stepwise Latent Class Modeling with Continuous Distal
    Outcomes".

    Examples
    --------
    >>> import numpy as np
    >>> import fastpmf
    >>> rng = np.random.default_rng(0)
    >>> is_second = rng.random(2000) < 0.3
    >>> items = {n: rng.random(2000) < 0.1 + 0.8 * is_second for n in range(5)}
    >>> trust = rng.normal(4 + 2 * is_second)
    >>> weights = fastpmf.structural.bch_weights(fastpmf.fit(items, 2), items)
    >>> weights.shape, (trust @ weights / weights.sum(axis=0)).round()
    ((2000, 2), array([4., 6.]))
    """
    fitted, sample = open_sample(model, data, sample_weight, design)
    warn_of_other_rows(fitted, sample)
    assignment = Assignment(fitted, sample)
    weights = np.zeros((sample.table.n_rows, fitted.rank))
    weights[sample.places] = assignment.inverse[assignment.classes]
    return weights
