"""How well a model explains its data."""

from typing import Any

import numpy as np

from fastpmf._analysis.sample import marginals_of, pairs_of, sample_of
from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError
from fastpmf._marginals.marginal_counts import pair_totals
from fastpmf._marginals.marginals import Marginals
from fastpmf._marginals.pairs import Pairs
from fastpmf._model import queries
from fastpmf._model.model import Model
from fastpmf._model.pmf import JointPMF, check_model
from fastpmf._rows.blocks import Block, Dense, weights_of
from fastpmf._schema.design import Design
from fastpmf._schema.labels import Array, label_array


def bivariate_residuals(
    model: JointPMF, data: Any, *, sample_weight: Any = None, design: Design | None = None
) -> dict[str, Array]:
    """List the pairs of variables, from the worst explained to the best.

    A residual is Pearson's chi-squared between a pair's observed and expected table, per degree
    of freedom. Above about 4, the two depend on each other within classes. It is a guide, not
    a test, and it runs high under a design. Where rows have gaps, a pair's expected table comes
    from the posteriors of the rows that observe it, so the gaps may depend on other answers.

    Parameters
    ----------
    model : JointPMF
        The fit.
    data : rows or Marginals
        What it was fitted on.
    sample_weight : array or name, optional
        The rows' frequencies, or the column that holds them. A weight column of the fit applies
        by itself; an array must be given again.
    design : Design, optional
        The survey's sampling weights, strata and clusters; by default those of the fit.

    Returns
    -------
    dict of arrays
        `first` and `second`, the names; `residual`; `chi2`; `df`; and `n_rows`.

    Raises
    ------
    ValueError
        If `data` is `Marginals` with no sample sizes.

    See Also
    --------
    fastpmf.plot.residuals : Draw the worst pairs.

    Examples
    --------
    One class cannot explain why tea and milk go together:

    >>> from fastpmf import diagnostics, fit
    >>> table = {"tea": [0, 0, 1, 1] * 25, "milk": [0, 0, 1, 1] * 25, "cat": [0, 1] * 50}
    >>> found = diagnostics.bivariate_residuals(fit(table, 1), table)
    >>> print(found["first"][0], found["second"][0], found["residual"].round())
    tea milk [100.   0.   0.]
    """
    fitted = check_model(model)
    schema, block = fitted.schema, None
    if isinstance(data, Marginals):
        marginals = marginals_of(fitted, data)
    else:
        block = sample_of(fitted, data, sample_weight, design).block
        marginals = pairs_of(fitted, block)
    if marginals.exact:
        raise InputError("Residuals need sample sizes. Give Marginals.from_tables their n_rows.")
    pairs, stacked = Pairs(marginals.pairs, schema.offsets), fitted.parameters.factors
    if block is None or block.sparse().n_cells == len(block) * len(schema):
        expected = pairs.spread(pairs.totals) * (stacked * model.weights @ stacked.T)
    else:
        expected = _expected_with_gaps(fitted, block)
    chi2 = pair_totals((pairs.counts - expected) ** 2 / np.maximum(expected, 1e-9), schema.offsets)
    freedom = np.outer(schema.sizes - 1, schema.sizes - 1)
    j, k = np.nonzero(np.triu(pairs.available & (freedom > 0)))
    order = np.argsort(-chi2[j, k] / freedom[j, k], kind="stable")
    j, k, names = j[order], k[order], label_array(schema.names)
    return {
        "first": names[j],
        "second": names[k],
        "residual": chi2[j, k] / freedom[j, k],
        "chi2": chi2[j, k],
        "df": freedom[j, k],
        "n_rows": pairs.totals[j, k],
    }


def _expected_with_gaps(model: Model, block: Block) -> Floats:
    """Expect each pair to be independent within each class of the rows that observe it."""
    from scipy.sparse import csr_array

    cells, schema = block.sparse(), model.schema
    ones, owners = np.ones(cells.n_cells), np.arange(len(schema)).repeat(schema.sizes)
    levels = csr_array((ones, cells.cells, cells.bounds), shape=(len(cells), len(owners))).T.tocsr()
    answered = csr_array((ones, cells.variables(), cells.bounds), shape=(len(cells), len(schema)))
    seen = answered.toarray() if isinstance(block, Dense) else answered
    posterior = queries.posterior(block, model.parameters, None)
    expected = np.zeros((len(owners), len(owners)))
    for shares in (weights_of(block)[:, None] * posterior).T:
        # The class's count of each level, among the rows that observe each other variable.
        counts = levels @ (seen * shares[:, None])
        counts = counts if isinstance(counts, np.ndarray) else counts.toarray()
        sizes = np.add.reduceat(counts, schema.offsets[:-1])
        expected += (counts / np.maximum(sizes[owners], 1e-300))[:, owners] * counts.T[owners]
    return expected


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
        The rows' frequencies, or the column that holds them. A weight column of the fit applies
        by itself; an array must be given again.
    design : Design, optional
        The survey's sampling weights, strata and clusters; by default those of the fit.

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
