"""How well a model explains its data."""

from typing import Any

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError
from fastpmf._inference.model_rows import check_model, marginals_of, rows_of
from fastpmf._marginals.marginal_counts import pair_totals
from fastpmf._model import queries
from fastpmf._model.pmf import JointPMF
from fastpmf._rows.blocks import weights_of
from fastpmf._schema.labels import Array, label_array
from fastpmf._solvers.pairs import Pairs


def bivariate_residuals(
    model: JointPMF, data: Any, *, sample_weight: Any = None
) -> dict[str, Array]:
    """List the pairs of variables, from the worst explained to the best.

    A residual is Pearson's chi-squared between a pair's observed and expected table, per degree
    of freedom. Above about 4, the two depend on each other within classes. It is a guide, not
    a test, and it assumes that gaps fall completely at random.

    Parameters
    ----------
    model : JointPMF
        The fit.
    data : rows or Marginals
        What it was fitted on.
    sample_weight : array or name, optional
        As in `fit`.

    Returns
    -------
    dict of arrays
        `first` and `second`, the names; `residual`; `chi2`; `df`; and `n_rows`.
    """
    fitted = check_model(model)
    marginals, schema = marginals_of(fitted, data, sample_weight), fitted.schema
    if marginals.exact:
        raise InputError("Residuals need sample sizes. Give Marginals.from_tables their n_rows.")
    pairs, stacked = Pairs(marginals.pairs, schema.offsets), fitted.parameters.factors
    expected = pairs.spread(pairs.totals) * (stacked * model.weights @ stacked.T)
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


def average_posterior(model: JointPMF, data: Any, *, sample_weight: Any = None) -> Floats:
    """Average the posterior over the rows assigned to each class.

    Parameters
    ----------
    model, data, sample_weight
        As in `bootstrap`.

    Returns
    -------
    ndarray of shape (rank, rank)
        Row `f` is the mean posterior of the rows whose most probable class is `f`, or zeros
        if there are none. A diagonal near 1 means that assignments can be trusted.
    """
    fitted = check_model(model, interpretable=True)
    block = rows_of(fitted, data, sample_weight)
    posterior = queries.read_out(block, fitted.parameters, None, np.asarray)
    assigned, weights = posterior.argmax(axis=1), weights_of(block)
    sums = np.stack(
        [np.bincount(assigned, weights * chances, model.rank) for chances in posterior.T], axis=1
    )
    return np.asarray(sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-300))
