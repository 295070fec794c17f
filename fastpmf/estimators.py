"""scikit-learn estimators, which take strings, categoricals and gaps with no encoder."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._base.errors import InputError, import_extra
from fastpmf._fit.api import fit
from fastpmf._fit.update import update
from fastpmf._io.inputs.align import Aligner, align, ready
from fastpmf._io.tables.columns import as_column
from fastpmf._io.tables.encode import check_weights
from fastpmf._io.tables.fill import fill
from fastpmf._io.tables.observations import Observations
from fastpmf._io.tables.tables import Table, as_table
from fastpmf._model import criteria, impute, queries
from fastpmf._model.pmf import JointPMF, model_of
from fastpmf._rows.blocks import is_observed
from fastpmf._schema.labels import Array

import_extra("sklearn", "sklearn")

from sklearn import base  # noqa: E402
from sklearn.utils import check_random_state, multiclass, validation  # noqa: E402

__all__ = ["LatentClassModel", "PMFClassifier", "PMFImputer"]


class _Estimator(base.BaseEstimator):  # type: ignore[misc]
    """What the estimators share. Columns are matched by position, as scikit-learn expects."""

    model_: JointPMF

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        method: str = "auto",
        smoothing: float | str = "auto",
        n_init: int | str = "auto",
        max_iter: int | None = None,
        tol: float | None = None,
        unknown: str = "warn",
        warm_start: bool = False,
        random_state: Any = 0,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.smoothing = smoothing
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.unknown = unknown
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_threads = n_threads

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

    def _fit(self, table: Table, sample_weight: Any, target: Any = None) -> Self:
        warm = self.warm_start and hasattr(self, "model_") and self.method != "spa"
        self.model_ = fit(
            table,
            self.n_components,
            method=self.method,
            init=self.model_
            if warm and self.n_components in ("auto", self.model_.rank)
            else "auto",
            n_init=self.n_init,
            smoothing=self.smoothing,
            max_iter=self.max_iter,
            tol=self.tol,
            sample_weight=self._weights(sample_weight, table.n_rows),
            target=target,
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
    method, smoothing, n_init, max_iter, tol, n_threads
        As in `fastpmf.fit`. Use `smoothing=0` for the usual AIC and BIC.
    unknown : {"warn", "ignore", "error", "rare"}, default "warn"
        What a label unseen in training gets.
    warm_start : bool, default False
        Start from the last fit.
    random_state : int, Generator, RandomState or None, default 0
        The seed.

    Attributes
    ----------
    model_ : JointPMF
        The fitted model.
    n_iter_ : int
        The passes of its last solver.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the rows of `X`. `y` is ignored."""
        self._fit(self._table(self._check(X, reset=True)), sample_weight)
        self._n_features_out = self.model_.rank
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the first rows, and from then on update the model with more. `y` is ignored.

        The first call makes every choice, so give it enough rows to choose on.
        """
        if not hasattr(self, "model_"):
            return self.fit(X, sample_weight=sample_weight)
        table = self._table(self._check(X, reset=False))
        weights = self._weights(sample_weight, table.n_rows)
        self.model_ = update(self.model_, table, sample_weight=weights, n_threads=self.n_threads)
        self.n_iter_ = self.model_.report.n_iter if self.model_.report else 0
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's posterior over the classes."""
        return np.asarray(self._query(X, "posterior"))

    def transform(self, X: Any) -> Floats:
        """Return each row's posterior, as features."""
        return self.predict_proba(X)

    def predict(self, X: Any) -> Ints:
        """Return each row's most probable class."""
        return np.asarray(self.predict_proba(X).argmax(axis=1))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Ints:
        """Fit the rows of `X`, and return their classes."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def score_samples(self, X: Any) -> Floats:
        """Return each row's log-probability."""
        return np.asarray(self._query(X, "log_prob"))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log-probability."""
        total, _, weight = self._total(X, sample_weight)
        return total / weight

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Return Akaike's criterion on `X`; lower is better."""
        return criteria.aic(self._total(X, sample_weight)[0], self.model_.n_parameters)

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Return the Bayesian information criterion on `X`; lower is better."""
        total, size, _ = self._total(X, sample_weight)
        if not size:
            raise InputError("BIC needs a row with an observed cell and a weight. Add one to X.")
        return criteria.bic(total, self.model_.n_parameters, size)

    def sample(self, n_samples: int = 1) -> tuple[Array, Ints]:
        """Draw rows, and return them with their classes. A column left out of the model is None."""
        validation.check_is_fitted(self)
        rows, classes = queries.draw_rows(model_of(self.model_), n_samples, self._seed())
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


class PMFClassifier(base.ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A classifier that models the features and the label jointly.

    Rows whose label is None or NaN are still learnt from. -1 is a label like any other.

    Parameters
    ----------
    n_components, method, smoothing, n_init, max_iter, tol, unknown, warm_start, random_state, \
n_threads
        As in `LatentClassModel`. The automatic choices aim at predicting the label.

    Attributes
    ----------
    model_ : JointPMF
        The fitted model, whose last variable is the label.
    classes_ : ndarray
        The labels, in the order of `predict_proba`.
    n_iter_ : int
        The passes of its last solver.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the rows of `X` and their labels."""
        table, (y, labelled) = self._table(self._check(X, reset=True)), self._labels(y)
        if len(y) != table.n_rows:
            raise InputError(
                f"X has {table.n_rows} rows, but y has {len(y)}. Give one label per row."
            )
        if not labelled.any():
            raise InputError("Input y contains NaN or None in every row. Label at least one.")
        known = np.array(y[labelled].tolist()) if y.dtype.kind == "O" else y[labelled]
        if known.dtype.kind == "f" and np.isinf(known).any():
            raise InputError("Input y contains infinity, which is no class. Use NaN for no label.")
        if multiclass.type_of_target(known, input_name="y") == "continuous":
            raise InputError("Unknown label type: continuous. Bin y, or use JointPMF.expect.")
        target = "target"
        while target in table.names:
            target += "_"
        both = replace(
            table,
            names=(*table.names, target),
            values=lambda n: y if n == target else table.values(n),
        )
        self._fit(both, sample_weight, target)
        labels = model_of(self.model_).schema[target].array
        self.classes_ = labels.astype(known.dtype if y.dtype.kind != "O" else object)
        if y.dtype.kind == "O" and known.dtype.kind in "biuf":
            self.classes_ = self.classes_.astype(known.dtype)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's distribution over `classes_`."""
        validation.check_is_fitted(self)
        return np.asarray(self._query(X, "predict_proba", self.model_.variables[-1]))

    def predict(self, X: Any) -> Array:
        """Return each row's most probable label."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label."""
        y, labelled = self._labels(y)
        weights = None if sample_weight is None else check_weights(sample_weight, len(y))[labelled]
        right = self.predict(X)[labelled] == y[labelled]
        return float(np.average(right, weights=weights))

    @staticmethod
    def _labels(y: Any) -> tuple[Array, Array]:
        """Return the labels as a flat array, and which are present."""
        if y is None:
            raise InputError("PMFClassifier requires y to be passed, but the target y is None.")
        y = np.array(y, object) if isinstance(y, list | tuple) else np.asarray(y)
        y = y if y.ndim == 1 else validation.column_or_1d(y, warn=True)
        return y, as_column(y, "y").index > 0


class PMFImputer(
    base.OneToOneFeatureMixin,  # type: ignore[misc]
    base.TransformerMixin,  # type: ignore[misc]
    _Estimator,
):
    """Fills each gap with its most probable label, given the rest of its row.

    A frame comes back as a frame, with its dtypes.

    Parameters
    ----------
    n_components, method, smoothing, n_init, max_iter, tol, unknown, warm_start, random_state, \
n_threads
        As in `LatentClassModel`.
    how : {"mode", "mean", "sample"}, default "mode"
        As in `JointPMF.impute`.

    Attributes
    ----------
    model_ : JointPMF
        The fitted model.
    n_iter_ : int
        The passes of its last solver.
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        how: str = "mode",
        method: str = "auto",
        smoothing: float | str = "auto",
        n_init: int | str = "auto",
        max_iter: int | None = None,
        tol: float | None = None,
        unknown: str = "warn",
        warm_start: bool = False,
        random_state: Any = 0,
        n_threads: int | None = None,
    ) -> None:
        super().__init__(
            n_components,
            method=method,
            smoothing=smoothing,
            n_init=n_init,
            max_iter=max_iter,
            tol=tol,
            unknown=unknown,
            warm_start=warm_start,
            random_state=random_state,
            n_threads=n_threads,
        )
        self.how = how

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the rows of `X`. `y` is ignored."""
        return self._fit(self._table(self._check(X, reset=True)), sample_weight)

    def transform(self, X: Any) -> Any:
        """Return a copy of `X` with its gaps filled."""
        checked = self._check(X, reset=False)
        by_position = replace(as_table(checked), named=False)
        model = model_of(self.model_)
        aligner = Aligner(model.schema, self.unknown)
        options = {"how": self.how, "seed": self._seed(), "aligner": aligner}
        patches = impute.patches(by_position, model, **options, n_threads=self.n_threads)
        aligner.report()
        return fill(checked, patches)
