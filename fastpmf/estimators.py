"""scikit-learn estimators, which take strings, categoricals and gaps with no encoder."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._base.errors import InputError, import_extra
from fastpmf._fit.api import fit
from fastpmf._fit.plans.methods import PRIORS
from fastpmf._fit.prepare import rules_for
from fastpmf._fit.settings import request_in
from fastpmf._fit.update import update
from fastpmf._io.inputs.align import Aligner, align, ready
from fastpmf._io.inputs.training import encode_weighted
from fastpmf._io.tables.columns import Column, as_column
from fastpmf._io.tables.encode import Rules, check_weights
from fastpmf._io.tables.fill import fill
from fastpmf._io.tables.observations import Observations
from fastpmf._io.tables.tables import Table, as_table
from fastpmf._model import criteria, draws, impute
from fastpmf._model.pmf import JointPMF, model_of
from fastpmf._rows.blocks import is_observed
from fastpmf._schema.guesses import awaits_bins
from fastpmf._schema.labels import Array, Name
from fastpmf._schema.schema import Schema
from fastpmf._shapes.assign import check_shapes
from fastpmf._shapes.shapes import SHAPES

import_extra("sklearn", "sklearn")

from sklearn import base, metrics  # noqa: E402
from sklearn.utils import check_random_state, multiclass, validation  # noqa: E402

__all__ = ["LatentClassModel", "PMFClassifier", "PMFImputer", "PMFRegressor"]

# Options that go to `fit` as they are, with their values in a pickle that is older than them.
_MODEL_OPTIONS = {"shapes": "auto", "bins": "auto", "dependent": None}


class _Estimator(base.BaseEstimator):  # type: ignore[misc]
    """What the estimators share. Columns are matched by position, as scikit-learn expects."""

    model_: JointPMF
    _model_options: ClassVar[dict[str, Any]] = _MODEL_OPTIONS

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments, which scikit-learn needs each class to spell out."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(self._model_options | state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _check(self, X: Any, *, reset: bool) -> Any:
        """Return `X` as a frame or an array."""
        if not reset:
            validation.check_is_fitted(self)
        if isinstance(X, list | tuple):
            # NumPy would turn the numbers and NaNs beside a string into strings.
            array = np.asarray(X)
            X = array if array.dtype.kind in "biufc" else np.array(X, object)
        if isinstance(X, np.ma.MaskedArray):
            X = np.where(np.ma.getmaskarray(X), np.nan, X.data.astype(object))
        if not hasattr(X, "columns"):
            X = validation.check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        validation.validate_data(self, X, reset=reset, skip_check_array=True)
        return X

    def _table(self, checked: Any) -> Table:
        table = as_table(checked)
        names = tuple(getattr(self, "feature_names_in_", range(self.n_features_in_)))
        sources = dict(zip(names, table.names, strict=True))
        return Table(names, table.n_rows, lambda name: table.values(sources[name]))

    def _query(self, X: Any, query: str, *args: Any) -> Any:
        table = self._table(self._check(X, reset=False))
        return getattr(self.model_, query)(
            table, *args, unknown=self.unknown, n_threads=self.n_threads
        )

    def _options(self) -> dict[str, Any]:
        """Return the arguments of `fit` that say what the model is, and how it is found."""
        names = "method", "n_init", "smoothing", "max_iter", "tol", *self._model_options
        options = {name: getattr(self, name) for name in names} | {"rank": self.n_components}
        is_open = self.n_components == self.method == "auto" and self.smoothing != 0
        if isinstance(self.dependent, str) and self.dependent == "auto" and not is_open:
            # Nothing would be grouped, and so the fit is exactly that without the option.
            options["dependent"] = None
        warm = self.warm_start and hasattr(self, "model_") and self.method != "spa"
        if warm and self.n_components in ("auto", self.model_.rank):
            options["init"] = self.model_
            # To `fit`, None would mean the groups of the start.
            if self.dependent is None and self.model_.dependent:
                options["dependent"] = []
        return options

    def _fit(self, table: Table, sample_weight: Any, **changes: Any) -> Self:
        self.model_ = fit(
            table,
            **self._options() | changes,
            sample_weight=self._weights(sample_weight, table.n_rows),
            seed=self._seed(),
            n_threads=self.n_threads,
        )
        self.n_iter_ = self.model_.report.n_iter if self.model_.report else 0
        return self

    @staticmethod
    def _weights(sample_weight: Any, n_rows: int) -> Array | None:
        if sample_weight is None:
            return None
        weights = np.asarray(sample_weight)
        if weights.ndim > 1:
            raise InputError("sample_weight must be one-dimensional: one weight for each row.")
        return weights if weights.ndim else np.full(n_rows, weights)

    def _seed(self) -> Any:
        if isinstance(self.random_state, np.random.RandomState):
            return check_random_state(self.random_state).randint(2**31)
        return self.random_state


class LatentClassModel(
    base.ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    base.TransformerMixin,  # type: ignore[misc]
    base.DensityMixin,  # type: ignore[misc]
    _Estimator,
):
    """Latent class analysis: a mixture of independent categorical variables.

    Parameters
    ----------
    n_components : int or "auto", default "auto"
        The number of classes. "auto" gives the best predictor, which may be an average of
        fits: give an integer for classes to interpret.
    method : {"auto", "spa", "cnmf", "em", "ctd"}, default "auto"
        The solver: successive projection or coupled NMF on the pairs, EM on the rows, or coupled
        tensor decomposition on the triples. "auto" starts from the pairs and finishes with EM.
    smoothing : float or "auto", default "auto"
        The prior's strength in pseudo-rows per class. 0 is maximum likelihood.
    shapes : {"auto", "free", "smooth", "ordinal", "normal"} or mapping, default "auto"
        The form of a variable's table in each class: one for all that can take it, or by name.
        "auto" is smooth for binned numbers and otherwise free. A column's name is its feature
        name, or else its position.
    variances : {"free", "equal"}, default "free"
        With "equal", the classes share each normal variable's variance, and each normal group's
        covariances.
    dependent : list of groups of names, "auto" or None, default None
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
        error. With "rare", it lowers a row's score as half an observed cell would.
    warm_start : bool, default False
        Start from the last fit, unless `n_components` is another number or `method` is "spa".
    random_state : int, Generator, RandomState or None, default 0
        The seed of the fit and of any draws.
    n_threads : int, optional
        The number of threads: by default `NUMBA_NUM_THREADS` if set, or else the usable cores.

    Attributes
    ----------
    model_ : JointPMF
        The fitted model.
    n_iter_ : int
        The passes of its last solver.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame whose names are all strings.

    See Also
    --------
    fastpmf.fit : The same model, with more options and any source of rows.
    fastpmf.select_rank : Compare numbers of classes.

    References
    ----------
    Dempster, Laird and Rubin (1977), "Maximum Likelihood from Incomplete Data via the EM
    Algorithm".

    Ibrahim and Fu, "Recovering Joint Probability of Discrete Random Variables from Pairwise
    Marginals", arXiv 2006.16912.

    Kargas, Sidiropoulos and Fu, "Tensors, Learning, and 'Kolmogorov Extension' for
    Finite-alphabet Random Vectors", arXiv 1712.00205.

    Examples
    --------
    >>> from fastpmf.estimators import LatentClassModel
    >>> X = [["young", "bike", "phone"]] * 60 + [["old", "car", "paper"]] * 40
    >>> classes = LatentClassModel(2).fit(X)
    >>> classes.model_.weights.round(2)
    array([0.6, 0.4])
    >>> classes.predict([["young", None, None], [None, "car", "paper"]]).tolist()
    [0, 1]
    """

    _model_options: ClassVar[dict[str, Any]] = {**_MODEL_OPTIONS, "variances": "free"}

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        method: str = "auto",
        smoothing: float | str = "auto",
        shapes: Any = "auto",
        variances: str = "free",
        dependent: Any = None,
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the rows of `X`.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Labels or numbers, with None or NaN for a gap.
        y : ignored, default None
            Accepted for scikit-learn's pipelines.
        sample_weight : array-like of shape (n_samples,), optional
            The rows' frequencies; 1 each by default.

        Returns
        -------
        LatentClassModel
            Itself, with its classes in order of falling weight.

        Examples
        --------
        >>> from fastpmf.estimators import LatentClassModel
        >>> X = [["young", "bike", "phone"], ["old", "car", "paper"]]
        >>> LatentClassModel(2).fit(X, sample_weight=[75, 25]).model_.weights.round(2)
        array([0.75, 0.25])
        """
        self._fit(self._table(self._check(X, reset=True)), sample_weight)
        self._n_features_out = self.model_.rank
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the first rows, and from then on update the model with more.

        The first call makes every choice, so give it enough rows to choose on. A number is
        binned once it has had over 32 distinct values.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            The next rows, with the same columns in every call. None or NaN is a gap.
        y : ignored, default None
            Accepted for scikit-learn's pipelines.
        sample_weight : array-like of shape (n_samples,), optional
            The rows' frequencies; 1 each by default.

        Returns
        -------
        LatentClassModel
            Itself.

        See Also
        --------
        fastpmf.update : The same update, which can also forget old rows.

        Examples
        --------
        >>> from fastpmf.estimators import LatentClassModel
        >>> X = [["young", "bike", "phone"]] * 60 + [["old", "car", "paper"]] * 40
        >>> classes = LatentClassModel(2).partial_fit(X)
        >>> classes.partial_fit([["old", "car", "paper"]] * 100).model_.weights.round(2)
        array([0.3, 0.7])
        """
        if not hasattr(self, "model_"):
            table = self._table(self._check(X, reset=True))
            # Held out, a measurement's values are all unseen, so a search would choose a prior
            # that erases the classes, and every update would keep it.
            is_open = self.smoothing == "auto" and self.method in ("auto", "em")
            is_early = is_open and any(awaits_bins(table.column(n).census()) for n in table.names)
            usual = PRIORS["marginal"].usual_smoothing
            self._fit(table, sample_weight, smoothing=usual if is_early else self.smoothing)
            self._n_features_out = self.model_.rank
            return self
        table = self._table(self._check(X, reset=False))
        weights = self._weights(sample_weight, table.n_rows)
        self.model_ = update(self.model_, table, sample_weight=weights, n_threads=self.n_threads)
        self.n_iter_ = self.model_.report.n_iter if self.model_.report else 0
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's posterior over the classes.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Rows with the columns of the fit, in the same order. None or NaN is a gap.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)

        Examples
        --------
        >>> from fastpmf.estimators import LatentClassModel
        >>> X = [["young", "bike", "phone"]] * 60 + [["old", "car", "paper"]] * 40
        >>> classes = LatentClassModel(2).fit(X)
        >>> classes.predict_proba([["old", "car", None], [None, None, None]]).round(2)
        array([[0. , 1. ],
               [0.6, 0.4]])
        """
        return np.asarray(self._query(X, "posterior"))

    def transform(self, X: Any) -> Floats:
        """Return each row's posterior, as features.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Rows with the columns of the fit, in the same order. None or NaN is a gap.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            What `predict_proba` returns, or the frame that `set_output` asks for.

        Examples
        --------
        >>> from fastpmf.estimators import LatentClassModel
        >>> X = [["young", "bike", "phone"]] * 60 + [["old", "car", "paper"]] * 40
        >>> LatentClassModel(2).fit(X).transform([["young", "bike", None]]).round(2)
        array([[1., 0.]])
        """
        return self.predict_proba(X)

    def predict(self, X: Any) -> Ints:
        """Return each row's most probable class.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Rows with the columns of the fit, in the same order. None or NaN is a gap.

        Returns
        -------
        ndarray of shape (n_samples,)
            Class numbers, from 0.

        Examples
        --------
        >>> from fastpmf.estimators import LatentClassModel
        >>> X = [["young", "bike", "phone"]] * 60 + [["old", "car", "paper"]] * 40
        >>> classes = LatentClassModel(2).fit(X)
        >>> classes.predict([["old", None, None], [None, "bike", "phone"]]).tolist()
        [1, 0]
        """
        return np.asarray(self.predict_proba(X).argmax(axis=1))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Ints:
        """Fit the rows of `X`, and return their classes.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Labels or numbers, with None or NaN for a gap.
        y : ignored, default None
            Accepted for scikit-learn's pipelines.
        sample_weight : array-like of shape (n_samples,), optional
            The rows' frequencies; 1 each by default.

        Returns
        -------
        ndarray of shape (n_samples,)
            Each row's most probable class.

        Examples
        --------
        >>> from fastpmf.estimators import LatentClassModel
        >>> X = [["young", "bike", "phone"]] * 60 + [["old", "car", "paper"]] * 40
        >>> assigned = LatentClassModel(2).fit_predict(X)
        >>> assigned[[0, 59, 60, 99]].tolist()
        [0, 0, 1, 1]
        """
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def score_samples(self, X: Any) -> Floats:
        """Return each row's log-probability.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Rows with the columns of the fit, in the same order. None or NaN is a gap.

        Returns
        -------
        ndarray of shape (n_samples,)
            The natural logarithm of the probability of each row's observed cells.

        Examples
        --------
        >>> import numpy as np
        >>> from fastpmf.estimators import LatentClassModel
        >>> X = [["young", "bike", "phone"]] * 60 + [["old", "car", "paper"]] * 40
        >>> classes = LatentClassModel(2).fit(X)
        >>> scores = classes.score_samples([["young", "bike", None], ["young", "car", None]])
        >>> np.exp(scores).round(2)
        array([0.6, 0. ])
        """
        return np.asarray(self._query(X, "log_prob"))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log-probability.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Rows with the columns of the fit, in the same order. None or NaN is a gap.
        y : ignored, default None
            Accepted for scikit-learn's pipelines.
        sample_weight : array-like of shape (n_samples,), optional
            The rows' frequencies; 1 each by default.

        Returns
        -------
        float
            The mean of `score_samples`; higher is better.

        Raises
        ------
        ValueError
            If every weight is zero.

        Examples
        --------
        >>> from fastpmf.estimators import LatentClassModel
        >>> X = [["young", "bike", "phone"]] * 60 + [["old", "car", "paper"]] * 40
        >>> [round(LatentClassModel(n).fit(X).score(X), 2) for n in (1, 2)]
        [-2.02, -0.67]
        """
        total, _, weight = self._total(X, sample_weight)
        if not weight:
            raise InputError("sample_weight is zero in every row. Give at least one a weight.")
        return total / weight

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Return Akaike's criterion on `X`; lower is better.

        Fit with `smoothing=0` for the usual value, which is that of maximum likelihood.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Rows with the columns of the fit, in the same order. None or NaN is a gap.
        sample_weight : array-like of shape (n_samples,), optional
            The rows' frequencies; 1 each by default.

        Returns
        -------
        float
            -2 times the log-likelihood, plus 2 for each parameter.

        Examples
        --------
        >>> from fastpmf.estimators import LatentClassModel
        >>> X = [["young", "bike", "phone"]] * 60 + [["old", "car", "paper"]] * 40
        >>> [round(LatentClassModel(n, smoothing=0).fit(X).aic(X)) for n in (1, 2)]
        [410, 149]
        """
        return criteria.aic(self._total(X, sample_weight)[0], self.model_.n_parameters)

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Return the Bayesian information criterion on `X`; lower is better.

        Fit with `smoothing=0` for the usual value, which is that of maximum likelihood.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Rows with the columns of the fit, in the same order. None or NaN is a gap.
        sample_weight : array-like of shape (n_samples,), optional
            The rows' frequencies; 1 each by default.

        Returns
        -------
        float
            -2 times the log-likelihood, plus log(n) for each parameter. n is the total weight of
            the rows that have an observed cell.

        Raises
        ------
        ValueError
            If no row has both an observed cell and a weight.

        Examples
        --------
        >>> from fastpmf.estimators import LatentClassModel
        >>> X = [["young", "bike", "phone"]] * 60 + [["old", "car", "paper"]] * 40
        >>> [round(LatentClassModel(n, smoothing=0).fit(X).bic(X)) for n in (1, 2)]
        [418, 167]
        """
        total, size, _ = self._total(X, sample_weight)
        if not size:
            raise InputError("BIC needs a row with an observed cell and a weight. Add one to X.")
        return criteria.bic(total, self.model_.n_parameters, size)

    def sample(self, n_samples: int = 1) -> tuple[Array, Ints]:
        """Draw rows, and return them with their classes.

        With an integer `random_state`, every call draws the same rows.

        Parameters
        ----------
        n_samples : int, default 1
            How many rows.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The rows' labels. A column left out of the model is None.
        classes : ndarray of shape (n_samples,)
            The class that each row was drawn from.

        Examples
        --------
        >>> from fastpmf.estimators import LatentClassModel
        >>> X = [["young", "bike", "phone"]] * 60 + [["old", "car", "paper"]] * 40
        >>> rows, classes = LatentClassModel(2).fit(X).sample(3)
        >>> rows[:, 1].tolist(), classes.tolist()
        (['car', 'bike', 'bike'], [1, 0, 0])
        """
        validation.check_is_fitted(self)
        rows, classes = draws.draw_rows(model_of(self.model_), n_samples, self._seed())
        drawn = Observations(rows).to_table()
        columns = [drawn.get(name, np.full(n_samples, None)) for name in rows.schema.columns]
        return np.column_stack(columns), classes

    def _total(self, X: Any, sample_weight: Any) -> tuple[float, float, float]:
        """Return the log-likelihood, the weight of the rows that are not empty, and of all."""
        table, schema = self._table(self._check(X, reset=False)), model_of(self.model_).schema
        table = ready(table, schema)
        block = align(table, schema, "ignore")
        scores = self.model_.log_prob(table, unknown=self.unknown, n_threads=self.n_threads)
        weights = np.ones(len(scores))
        if sample_weight is not None:
            weights = check_weights(sample_weight, len(scores))
        total = weights[weights > 0] @ scores[weights > 0]
        return float(total), float(weights[is_observed(block)].sum()), float(weights.sum())


class _Predictor(_Estimator):
    """What the classifier and the regressor share: `y` is the model's last variable."""

    _model_options: ClassVar[dict[str, Any]] = {**_MODEL_OPTIONS, "finish": "auto"}

    def _targets(self, y: Any, n_rows: int) -> tuple[Array, Array]:
        """Return `y` as a flat array, and which of its entries are present."""
        if y is None:
            name = type(self).__name__
            raise InputError(f"{name} requires y to be passed, but the target y is None.")
        if isinstance(y, np.ma.MaskedArray):
            y = np.where(np.ma.getmaskarray(y), np.nan, y.data.astype(object))
        y = np.array(y, object) if isinstance(y, list | tuple) else np.asarray(y)
        y = y if y.ndim == 1 else validation.column_or_1d(y, warn=True)
        is_known = as_column(y, "y").index > 0
        if len(y) != n_rows:
            raise InputError(f"X has {n_rows} rows, but y has {len(y)}. Give one entry per row.")
        if not is_known.any():
            raise InputError("Input y contains NaN or None in every row. Give at least one value.")
        return y, is_known

    @staticmethod
    def _joined(table: Table, y: Column) -> tuple[Table, Name]:
        """Return the table with `y` as its last column, and that column's name."""
        target = "target"
        while target in table.names:
            target += "_"
        names = *table.names, target
        both = replace(table, names=names, values=lambda n: y if n == target else table.values(n))
        return both, target

    def _rules(self) -> Rules:
        """Say how `fit` would encode a table that has no target."""
        return rules_for(request_in(self._options() | {"finish": None}))

    def _schema(self, table: Table, sample_weight: Any) -> Schema:
        """Find the variables as `fit` would, but with `y` as it is, to name them in an option."""
        rules = replace(self._rules(), exact=table.names[-1:], quiet=True)
        return encode_weighted(table, self._weights(sample_weight, table.n_rows), rules).schema

    def _ask(self, X: Any, query: str, *args: Any) -> Floats:
        validation.check_is_fitted(self)
        return np.asarray(self._query(X, query, self.model_.variables[-1], *args))

    @staticmethod
    def _scored_weights(sample_weight: Any, is_known: Array) -> Floats | None:
        if sample_weight is None:
            return None
        weights = check_weights(sample_weight, len(is_known))[is_known]
        if not weights.any():
            raise InputError("sample_weight is zero in every labelled row. Give one a weight.")
        return np.asarray(weights)


class PMFClassifier(base.ClassifierMixin, _Predictor):  # type: ignore[misc]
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
        tensor decomposition on the triples. "auto" starts from the pairs and finishes with EM.
    smoothing : float or "auto", default "auto"
        The prior's strength in pseudo-rows per class. 0 is maximum likelihood.
    finish : float, None or "auto", default "auto"
        The penalty of a last stage, which moves the tables to predict `y` better. "auto" tries it
        if `n_components` and `method` are "auto" too. It rules out groups of numbers if given.
    shapes : {"auto", "free", "smooth", "ordinal", "normal"} or mapping, default "auto"
        The form of a variable's table in each class: one for all that can take it, or by name.
        "auto" is smooth for binned numbers and otherwise free. A column's name is its feature
        name, or else its position; `y` is "target".
    dependent : list of groups of names, "auto" or None, default None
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
        dependent: Any = None,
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
            The rows' frequencies; 1 each by default.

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
            The rows' frequencies; 1 each by default.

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
        return {
            v.name: shape
            for v in features
            if len(v.labels) > 2 and v.has_order and not SHAPES[shape].obstacle(v)
        }


class PMFRegressor(base.RegressorMixin, _Predictor):  # type: ignore[misc]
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
        tensor decomposition on the triples. "auto" starts from the pairs and finishes with EM.
    smoothing : float or "auto", default "auto"
        The prior's strength in pseudo-rows per class. 0 is maximum likelihood.
    finish : float, None or "auto", default "auto"
        The penalty of a last stage, which moves the tables to predict `y` better. "auto" tries it
        if `n_components` and `method` are "auto" too. It rules out groups of numbers if given.
    shapes : {"auto", "free", "smooth", "ordinal", "normal"} or mapping, default "auto"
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
            The rows' frequencies; 1 each by default.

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
            The rows' frequencies; 1 each by default.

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
        census = table.column(target).census(weights)
        labels, counts = census.labels[census.counts > 0], census.counts[census.counts > 0]
        binning = self._rules().binning
        # Even a few values predict better as bins, which can join a group. Two are just labels.
        if target in binning.named or len(labels) <= 2:
            return self.bins
        named = dict(binning.named)
        if isinstance(binning.bins, int):
            binned = (v.name for v in self._schema(table, weights) if v.edges is not None)
            named = dict.fromkeys(binned, binning.bins)
        return named | {target: binning.cut(target, labels, counts).edges}


class PMFImputer(
    base.OneToOneFeatureMixin,  # type: ignore[misc]
    base.TransformerMixin,  # type: ignore[misc]
    _Estimator,
):
    """Fills each gap with its most probable label, given the rest of its row.

    A frame comes back as a frame, with its dtypes.

    Parameters
    ----------
    n_components : int or "auto", default "auto"
        The number of classes. "auto" gives the best predictor on held-out data, which may be an
        average of fits.
    how : {"mode", "mean", "median", "sample"}, default "mode"
        The most probable label; the mean, or the median, for numbers and the mode for others; or
        one joint draw for each row's gaps. For measurements prefer "mean" or "median".
    method : {"auto", "spa", "cnmf", "em", "ctd"}, default "auto"
        The solver: successive projection or coupled NMF on the pairs, EM on the rows, or coupled
        tensor decomposition on the triples. "auto" starts from the pairs and finishes with EM.
    smoothing : float or "auto", default "auto"
        The prior's strength in pseudo-rows per class. 0 is maximum likelihood.
    shapes : {"auto", "free", "smooth", "ordinal", "normal"} or mapping, default "auto"
        The form of a variable's table in each class: one for all that can take it, or by name.
        "auto" is smooth for binned numbers and otherwise free. A column's name is its feature
        name, or else its position.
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
        The fitted model.
    n_iter_ : int
        The passes of its last solver.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame whose names are all strings.

    See Also
    --------
    fastpmf.impute_many : Several completed tables, for analyses that need standard errors.

    Examples
    --------
    >>> from fastpmf.estimators import PMFImputer
    >>> X = [["young", "bike", "phone"]] * 60 + [["old", "car", "paper"]] * 40
    >>> PMFImputer(2).fit_transform([*X, ["old", None, None]])[-1].tolist()
    ['old', 'car', 'paper']
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        how: str = "mode",
        method: str = "auto",
        smoothing: float | str = "auto",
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the rows of `X`.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Labels or numbers, with None or NaN for a gap.
        y : ignored, default None
            Accepted for scikit-learn's pipelines.
        sample_weight : array-like of shape (n_samples,), optional
            The rows' frequencies; 1 each by default.

        Returns
        -------
        PMFImputer
            Itself.

        Examples
        --------
        >>> from fastpmf.estimators import PMFImputer
        >>> X = [["young", "bike", None], [None, "bike", "phone"], ["old", "car", "paper"]] * 30
        >>> PMFImputer(2).fit(X).model_.levels[1]
        ('bike', 'car')
        """
        return self._fit(self._table(self._check(X, reset=True)), sample_weight)

    def transform(self, X: Any) -> Any:
        """Return a copy of `X` with its gaps filled.

        Parameters
        ----------
        X : array-like or frame of shape (n_samples, n_features)
            Rows with the columns of the fit, in the same order. None or NaN is a gap.

        Returns
        -------
        ndarray or frame of shape (n_samples, n_features)
            Observed cells are untouched, and so is a column that the model left out.

        Examples
        --------
        >>> from fastpmf.estimators import PMFImputer
        >>> X = [["young", "bike", "phone"]] * 60 + [["old", "car", "paper"]] * 40
        >>> PMFImputer(2).fit(X).transform([["young", None, None], [None, "car", None]]).tolist()
        [['young', 'bike', 'phone'], ['old', 'car', 'paper']]
        """
        checked = self._check(X, reset=False)
        by_position = replace(as_table(checked), named=False)
        model = model_of(self.model_)
        aligner = Aligner(model.schema, self.unknown)
        options = {"how": self.how, "seed": self._seed(), "aligner": aligner}
        patches = impute.patches(by_position, model, **options, n_threads=self.n_threads)
        aligner.report()
        return fill(checked, patches)
