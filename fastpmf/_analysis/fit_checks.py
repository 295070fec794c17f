"""Two checks of a fit: the bivariate residuals, and the average posterior."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastpmf._analysis.residuals.advice import Residuals
from fastpmf._analysis.residuals.scores import is_number, number_tests
from fastpmf._analysis.residuals.tables import Tests, label_tests, table_tests
from fastpmf._analysis.sample import marginals_of, sample_of
from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError
from fastpmf._marginals.marginals import Marginals
from fastpmf._model import queries
from fastpmf._model.model import Model
from fastpmf._model.pmf import JointPMF, check_model
from fastpmf._rows.blocks import Block, weights_of
from fastpmf._schema.design import Design
from fastpmf._schema.labels import Array, label_array

_NO_TESTS = [np.empty(0, np.int64)] * len(Tests._fields)


def bivariate_residuals(
    model: JointPMF, data: Any, *, sample_weight: Any = None, design: Design | None = None
) -> dict[str, Array]:
    """List the pairs of variables, from the worst explained to the best.

    A residual is a chi-squared per degree of freedom. Above about 4, the two depend on each other
    within classes. It runs high under a design. Pairs that `dependent` joined are left out.

    For two labels it is Pearson's, between the observed and the expected table: a guide, not a
    test. Where rows have gaps, the expected table comes from the posteriors of the rows that
    observe the pair, so the gaps may depend on other answers.

    For two normal or smooth numbers it is a score test of their correlation, on one degree of
    freedom. For such a number and a label, it tests the number's mean across the levels, of which
    all but the 9 commonest count as one. These tests allow for the fitted parameters, unless there
    are over 400 or fewer than 5 rows for each: then they run low where classes overlap.

    Parameters
    ----------
    model : JointPMF
        The fit.
    data : rows or Marginals
        What it was fitted on. `Marginals` give Pearson's chi-squared for numbers too.
    sample_weight : array or name, optional
        The rows' weights, or the column that holds them. A weight column of the fit applies
        by itself; an array must be given again.
    design : Design, optional
        The survey's sampling weights, strata, clusters and domain; by default those of the fit.

    Returns
    -------
    dict of arrays
        `first` and `second`, the names; `residual`; `chi2`; `df`; and `n_rows`. Printing it shows
        the worst pairs, and the `dependent` that would join them.

    Raises
    ------
    ValueError
        If `data` is `Marginals` with no sample sizes, or with noise in its pairs.

    See Also
    --------
    fastpmf.plot.residuals : Draw the worst pairs.

    Examples
    --------
    One class cannot explain why tea and milk go together:

    >>> from fastpmf import diagnostics, fit
    >>> milk = [0, 0, 1, 1] * 24 + [0, 1, 0, 1]
    >>> table = {"tea": [0, 0, 1, 1] * 25, "milk": milk, "cat": [0, 1] * 50}
    >>> found = diagnostics.bivariate_residuals(fit(table, 1), table)
    >>> print(found["first"][0], found["second"][0], found["residual"].round())
    tea milk [92.  0.  0.]
    >>> print(str(found).splitlines()[-1])
    To join the worst pairs, fit with dependent=[('tea', 'milk')]
    """
    fitted = check_model(model)
    if isinstance(data, Marginals):
        marginals = marginals_of(fitted, data)
        if marginals.exact:
            raise InputError(
                "Residuals need sample sizes. Give Marginals.from_tables their n_rows."
            )
        if marginals.variances:
            raise InputError(
                "Residuals need pairs without noise, which would be taken for dependence. Compare "
                "marginals[j, k] with model.marginal(j, k) instead."
            )
        parts = [table_tests(fitted, marginals.pairs)]
    else:
        parts = list(_tests_on_rows(fitted, sample_of(fitted, data, sample_weight, design).block))
    j, k, chi2, freedom, n_rows = map(np.concatenate, zip(_NO_TESTS, *parts, strict=True))
    owners = np.array(
        [-1 - n if v.group is None else v.group[0] for n, v in enumerate(fitted.schema)]
    )
    kept = np.flatnonzero((owners[j] != owners[k]) & (freedom > 0) & (n_rows > 0))
    order = kept[np.argsort(-chi2[kept] / freedom[kept], kind="stable")]
    names = label_array(fitted.schema.names)
    table = {
        "first": names[j[order]],
        "second": names[k[order]],
        "residual": chi2[order] / freedom[order],
        "chi2": chi2[order],
        "df": freedom[order],
        "n_rows": n_rows[order],
    }
    return Residuals(table, fitted)


def _tests_on_rows(model: Model, block: Block) -> Iterator[Tests]:
    posterior = queries.posterior(block, model.parameters, None)
    are_numbers = np.array([is_number(variable) for variable in model.schema])
    if not are_numbers.all():
        yield label_tests(model, block, posterior, np.flatnonzero(~are_numbers))
    if are_numbers.any():
        yield from number_tests(model, block, posterior, np.flatnonzero(are_numbers))


def average_posterior(
    model: JointPMF, data: Any, *, sample_weight: Any = None, design: Design | None = None
) -> Floats:
    """Average the posterior over the rows assigned to each class.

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
    ndarray of shape (rank, rank)
        Row `f` is the mean posterior of the rows whose most probable class is `f`, or zeros
        if there are none. A diagonal near 1 means that assignments can be trusted.

    Raises
    ------
    ValueError
        If the model is an average of fits, whose classes are not for interpreting.

    Examples
    --------
    >>> import fastpmf
    >>> from fastpmf import diagnostics
    >>> truth = fastpmf.JointPMF([0.7, 0.3], dict.fromkeys("abcd", [[0.9, 0.2], [0.1, 0.8]]))
    >>> rows = truth.sample(2000, seed=0)
    >>> model = fastpmf.fit(rows, 2)
    >>> diagnostics.average_posterior(model, rows).round(2)
    array([[0.99, 0.01],
           [0.09, 0.91]])
    """
    fitted = check_model(model, interpretable=True)
    block = sample_of(fitted, data, sample_weight, design).block
    posterior = queries.posterior(block, fitted.parameters, None)
    assigned, weights = posterior.argmax(axis=1), weights_of(block)
    sums = np.stack(
        [np.bincount(assigned, weights * chances, model.rank) for chances in posterior.T], axis=1
    )
    return np.asarray(sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-300))
