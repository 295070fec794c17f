"""A scikit-learn regressor, whose target is one variable of a joint model."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import base, metrics

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError
from fastpmf._io.tables.columns import as_column
from fastpmf._io.tables.tables import Table
from fastpmf._io.tables.weights import check_weights
from fastpmf.estimators._shared import Predictor


class PMFRegressor(base.RegressorMixin, Predictor):  # type: ignore[misc]
    """A regressor that models the features and the target jointly, and so has its quantiles too.

    Rows whose target is None or NaN are still learnt from. The target is always a number, never a
    code. Predictions stay within its range in training, unless it is normal and in a group.

    Parameters
    ----------
    n_components : int or "auto", default "auto"
        The number of hidden classes. "auto" gives the best predictor of the target on held-out
        rows, which may be an average of fits.
    method : {"auto", "spa", "cnmf", "em", "ctd"}, default "auto"
        The solver: successive projection or coupled NMF on the pairs, EM on the rows, or coupled
        tensor decomposition on the triples. "auto" is EM, with a start from the pairs if that pays.
    smoothing : float or "auto", default "auto"
        The prior's strength in pseudo-rows per class. 0 is maximum likelihood.
    finish : float, None or "auto", default "auto"
        The penalty of a last stage, which moves the tables to predict `y` better. "auto" tries it
        if `n_components` and `method` are "auto" too. It rules out groups of numbers if given.
    shapes : {"auto", "free", "smooth", "ordinal", "normal", "poisson"} or mapping, default "auto"
        The form of a variable's table in each class: one for all that can take it, or by name.
        "auto" is smooth for binned numbers and otherwise free. A column's name is its feature
        name, or else its position; `y` is "target".
    dependent : list of groups of names, "auto" or None, default "auto"
        Variables that depend on each other within a class. "auto" lets held-out rows decide, if
        `n_components` and `method` are "auto" too and `smoothing` is not 0.
    bins : "auto", int or mapping, default "auto"
        The number of bins of each numeric column with over 32 distinct values. A mapping bins the
        columns that it names, into so many or at the given edges.
    n_init : int or "auto", default "auto"
        The number of starts, each run to the end. "auto" tries many and continues the promising.
    max_iter : int, optional
        The last solver's budget in passes: by default 5,000 for EM, 2,000 for CNMF, 500 for CTD.
    tol : float, optional
        Stop when three passes gain less than this share of the objective: by default 1e-9 for
        EM, 1e-7 for CNMF and 1e-6 for CTD. The fits of an average stop sooner.
    unknown : {"warn", "ignore", "error", "rare"}, default "warn"
        A label unseen in training is ignored as evidence, with a warning or without, or is an
        error. "rare" is "ignore" here.
    warm_start : bool, default False
        Start from the last fit, unless `n_components` is another number or `method` is "spa".
    random_state : int, Generator, RandomState or None, default 0
        The seed of the fit and of any draws.
    n_threads : int, optional
        The number of threads: by default `NUMBA_NUM_THREADS` if set, or else the usable cores.

    Attributes
    ----------
    model_ : JointPMF
        The fitted model, whose last variable is the target.
    n_iter_ : int
        The passes of its last solver.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame whose names are all strings.

    See Also
    --------
    fastpmf.JointPMF.expect : The mean of any number of one model.
    fastpmf.JointPMF.quantile : Its quantiles.

    Examples
    --------
    >>> from fastpmf.estimators import PMFRegressor
    >>> X, y = [["flat", "city"]] * 60 + [["house", "village"]] * 60, [1, 3] * 30 + [6, 8] * 30
    >>> regressor = PMFRegressor(2).fit(X, y)
    >>> regressor.predict([["flat", None], [None, "village"]]).round()
    array([2., 7.])
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        method: str = "auto",
        smoothing: float | str = "auto",
        finish: float | str | None = "auto",
        shapes: Any = "auto",
        dependent: Any = "auto",
        bins: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int | None = None,
        tol: float | None = None,
        unknown: str = "warn",
        warm_start: bool = False,
        random_state: Any = 0,
        n_threads: int | None = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the rows of `X` and their targets.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Labels or numbers, with None or NaN for a gap.
        y : array-like of shape (n_samples,)
            Each row's target, or None or NaN where it has none.
        sample_weight : array-like of shape (n_samples,), optional
            Whole numbers are frequencies. Others are relative, and scaled to a mean of 1.

        Returns
        -------
        PMFRegressor
            Itself.

        Raises
        ------
        ValueError
            If `y` holds text, infinity or no number at all, or differs from `X` in length.

        Examples
        --------
        >>> from fastpmf.estimators import PMFRegressor
        >>> X, y = [["flat", "city"]] * 60 + [["house", "village"]] * 60, [1, 3] * 30 + [6, 8] * 30
        >>> regressor = PMFRegressor(2).fit(X, y)
        >>> regressor.model_.variables
        (0, 1, 'target')
        """
        table = self._table(self._check(X, reset=True))
        # As categories, whole numbers are not taken for ids. `bins` cuts them all the same.
        column = replace(as_column(self._numbers(y, table.n_rows), "y"), categorical=True)
        both, target = self._joined(table, column)
        return self._fit(both, sample_weight, target=target, bins=self._bins(both, sample_weight))

    def predict(self, X: Any) -> Floats:
        """Return the target's mean, given each row.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Rows with the columns of the fit, in the same order. None or NaN is a gap.

        Returns
        -------
        ndarray of shape (n_samples,)

        Examples
        --------
        >>> from fastpmf.estimators import PMFRegressor
        >>> X, y = [["flat", "city"]] * 60 + [["house", "village"]] * 60, [1, 3] * 30 + [6, 8] * 30
        >>> regressor = PMFRegressor(2).fit(X, y)
        >>> regressor.predict([["house", "village"], ["flat", None]]).round()
        array([7., 2.])
        """
        return self._ask(X, "expect")

    def predict_quantiles(self, X: Any, q: Any) -> Floats:
        """Return the target's quantiles, given each row.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Rows with the columns of the fit, in the same order. None or NaN is a gap.
        q : float or sequence of floats
            The chances, from 0 to 1. [0.05, 0.95] gives a 90% prediction interval.

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, len(q)) if `q` is a sequence

        Raises
        ------
        ValueError
            If a chance is outside 0 to 1.

        Examples
        --------
        >>> from fastpmf.estimators import PMFRegressor
        >>> X, y = [["flat", "city"]] * 60 + [["house", "village"]] * 60, [1, 3] * 30 + [6, 8] * 30
        >>> regressor = PMFRegressor(2).fit(X, y)
        >>> regressor.predict_quantiles([["flat", "city"], ["house", None]], [0.25, 0.75])
        array([[1., 3.],
               [6., 8.]])
        """
        return self._ask(X, "quantile", q)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² on the rows that have a target.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Rows with the columns of the fit, in the same order. None or NaN is a gap.
        y : array-like of shape (n_samples,)
            The true targets. A row with None or NaN is not counted.
        sample_weight : array-like of shape (n_samples,), optional
            The rows' weights; 1 each by default.

        Returns
        -------
        float
            1 for exact predictions, and 0 for ones as good as the mean of `y`.

        Raises
        ------
        ValueError
            If `y` differs from `X` in length, or no row has both a target and a weight.

        Examples
        --------
        >>> from fastpmf.estimators import PMFRegressor
        >>> X, y = [["flat", "city"]] * 60 + [["house", "village"]] * 60, [1, 3] * 30 + [6, 8] * 30
        >>> regressor = PMFRegressor(2).fit(X, y)
        >>> round(regressor.score(X, y), 2)
        0.86
        """
        predicted = self.predict(X)
        y = self._numbers(y, len(predicted))
        is_known = ~np.isnan(y)
        weights = self._scored_weights(sample_weight, is_known)
        return float(metrics.r2_score(y[is_known], predicted[is_known], sample_weight=weights))

    def _numbers(self, y: Any, n_rows: int) -> Floats:
        """Return `y` as floats, with NaN for a gap."""
        column = as_column(self._targets(y, n_rows)[0], "y")
        is_boolean = column.labels.dtype == bool
        column = replace(column, labels=column.labels.astype(int)) if is_boolean else column
        numbers = column.numbers("The values of y")
        if np.isinf(numbers).any():
            raise InputError("Input y contains infinity, which has no mean. Use NaN for no target.")
        return numbers

    def _bins(self, table: Table, sample_weight: Any) -> Any:
        """Name the target in `bins`, so that it is cut as a feature is, whatever `dependent` is."""
        target, weights = table.names[-1], self._weights(sample_weight, table.n_rows)
        weights = None if weights is None else check_weights(weights, table.n_rows)
        tally = table.column(target).tally(weights)
        labels, counts = tally.labels[tally.masses > 0], tally.masses[tally.masses > 0]
        binning = self._rules().binning
        # Even a few values predict better as bins, which can join a group. Two are just labels.
        if target in (*binning.named, *binning.refused) or len(labels) <= 2:
            return self.bins
        named = dict.fromkeys(binning.refused) | dict(binning.named)
        if isinstance(binning.bins, int):
            binned = (v.name for v in self._schema(table, weights) if v.edges is not None)
            named = dict.fromkeys(binned, binning.bins)
        return named | {target: binning.cut(target, labels, counts).edges}
