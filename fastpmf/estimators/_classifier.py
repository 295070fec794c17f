"""A scikit-learn classifier, whose label is one variable of a joint model."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import base
from sklearn.utils import multiclass

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError
from fastpmf._io.tables.columns import as_column
from fastpmf._io.tables.tables import Table
from fastpmf._model.pmf import model_of
from fastpmf._parts.assign_shapes import check_shapes, suits
from fastpmf._schema.labels import Array
from fastpmf.estimators._shared import Predictor


class PMFClassifier(base.ClassifierMixin, Predictor):  # type: ignore[misc]
    """A classifier that models the features and the label jointly.

    Rows whose label is None or NaN are still learnt from. -1 is a label like any other. The
    automatic choices aim at predicting the label.

    Parameters
    ----------
    n_components : int or "auto", default "auto"
        The number of hidden classes, which need not be that of the labels. "auto" gives the best
        predictor of the label on held-out rows, which may be an average of fits.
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
        The fitted model, whose last variable is the label.
    classes_ : ndarray
        The labels, in the order of `predict_proba`.
    n_iter_ : int
        The passes of its last solver.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame whose names are all strings.

    See Also
    --------
    fastpmf.JointPMF.predict : Predict any variable of one model.

    References
    ----------
    Kargas, Sidiropoulos and Fu, "Tensors, Learning, and 'Kolmogorov Extension' for
    Finite-alphabet Random Vectors", arXiv 1712.00205.

    Examples
    --------
    >>> from fastpmf.estimators import PMFClassifier
    >>> X = [["bike", "phone"]] * 60 + [["car", "paper"]] * 40
    >>> y = ["young"] * 60 + ["old"] * 40
    >>> classifier = PMFClassifier(2).fit(X, y)
    >>> classifier.predict([["car", None], [None, "phone"]]).tolist()
    ['old', 'young']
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
        """Fit the rows of `X` and their labels.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Labels or numbers, with None or NaN for a gap.
        y : array-like of shape (n_samples,)
            Each row's label, or None or NaN where it has none.
        sample_weight : array-like of shape (n_samples,), optional
            Whole numbers are frequencies. Others are relative, and scaled to a mean of 1.

        Returns
        -------
        PMFClassifier
            Itself.

        Raises
        ------
        ValueError
            If `y` is continuous, holds no label, or differs from `X` in length.

        Examples
        --------
        >>> from fastpmf.estimators import PMFClassifier
        >>> X = [["bike", "phone"], ["bike", None], ["car", "paper"], ["car", "paper"]] * 25
        >>> y = ["young", "young", "old", None] * 25
        >>> PMFClassifier(2).fit(X, y).classes_.tolist()
        ['old', 'young']
        """
        table = self._table(self._check(X, reset=True))
        y, labelled = self._targets(y, table.n_rows)
        known = np.array(y[labelled].tolist()) if y.dtype.kind == "O" else y[labelled]
        if known.dtype.kind == "f" and np.isinf(known).any():
            raise InputError("Input y contains infinity, which is no class. Use NaN for no label.")
        if multiclass.type_of_target(known, input_name="y") == "continuous":
            raise InputError("Unknown label type: continuous. Bin y, or use JointPMF.expect.")
        # Many whole numbers would be binned, or get a warning, unless marked as categories.
        column = replace(as_column(y, "y"), categorical=known.dtype.kind in "iuf")
        both, target = self._joined(table, column)
        if target in self._rules().binning.named:
            raise InputError(f"bins names {target!r}, but classes have no bins. Use PMFRegressor.")
        self._fit(both, sample_weight, target=target, shapes=self._shapes(both, sample_weight))
        labels = model_of(self.model_).schema[target].array
        self.classes_ = labels.astype(known.dtype if y.dtype.kind != "O" else object)
        if y.dtype.kind == "O" and known.dtype.kind in "biuf":
            self.classes_ = self.classes_.astype(known.dtype)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's distribution over `classes_`.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Rows with the columns of the fit, in the same order. None or NaN is a gap.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)

        Examples
        --------
        >>> from fastpmf.estimators import PMFClassifier
        >>> X = [["bike", "phone"]] * 60 + [["car", "paper"]] * 40
        >>> y = ["young"] * 60 + ["old"] * 40
        >>> classifier = PMFClassifier(2).fit(X, y)
        >>> classifier.classes_.tolist()
        ['old', 'young']
        >>> classifier.predict_proba([["car", "paper"], [None, None]]).round(1)
        array([[1. , 0. ],
               [0.4, 0.6]])
        """
        return self._ask(X, "predict_proba")

    def predict(self, X: Any) -> Array:
        """Return each row's most probable label.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Rows with the columns of the fit, in the same order. None or NaN is a gap.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.

        Examples
        --------
        >>> from fastpmf.estimators import PMFClassifier
        >>> X = [["bike", "phone"]] * 60 + [["car", "paper"]] * 40
        >>> y = ["young"] * 60 + ["old"] * 40
        >>> PMFClassifier(2).fit(X, y).predict([["bike", None], ["car", "paper"]]).tolist()
        ['young', 'old']
        """
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Rows with the columns of the fit, in the same order. None or NaN is a gap.
        y : array-like of shape (n_samples,)
            The true labels. A row with None or NaN is not counted.
        sample_weight : array-like of shape (n_samples,), optional
            The rows' weights; 1 each by default.

        Returns
        -------
        float
            The share of those rows that is predicted rightly.

        Raises
        ------
        ValueError
            If `y` differs from `X` in length, or no row has both a label and a weight.

        Examples
        --------
        >>> from fastpmf.estimators import PMFClassifier
        >>> X = [["bike", "phone"]] * 60 + [["car", "paper"]] * 40
        >>> y = ["young"] * 60 + ["old"] * 40
        >>> classifier = PMFClassifier(2).fit(X, y)
        >>> classifier.score([["bike", "phone"]] * 3, ["young", "old", None])
        0.5
        """
        predicted = self.predict(X)
        y, labelled = self._targets(y, len(predicted))
        weights = self._scored_weights(sample_weight, labelled)
        return float(np.average(predicted[labelled] == y[labelled], weights=weights))

    def _shapes(self, table: Table, sample_weight: Any) -> Any:
        """Keep one shape for all from the label, whose numbers may be mere codes."""
        shape = check_shapes(self.shapes)
        if not isinstance(shape, str) or shape == "free":
            return self.shapes
        *features, _ = self._schema(table, sample_weight)
        return {variable.name: shape for variable in features if suits(variable, shape)}
