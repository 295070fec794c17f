"""What the estimators share: reading `X` and `y`, and passing their options to `fit`."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import base
from sklearn.utils import check_random_state, validation

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError
from fastpmf._fit.api import fit
from fastpmf._fit.prepare import rules_for
from fastpmf._fit.settings import request_in
from fastpmf._io.inputs.training import encode_weighted
from fastpmf._io.tables.column_options import ColumnOptions
from fastpmf._io.tables.columns import Column, as_column
from fastpmf._io.tables.tables import Table, as_table
from fastpmf._io.tables.weights import check_weights
from fastpmf._model.pmf import JointPMF, model_of
from fastpmf._schema.labels import Array, Name
from fastpmf._schema.schema import Schema

# Options that go to `fit` as they are.
MODEL_OPTIONS = "shapes", "bins", "dependent"


class Estimator(base.BaseEstimator):  # type: ignore[misc]
    """What the estimators share. Columns are matched by position, as scikit-learn expects."""

    model_: JointPMF
    _model_options: ClassVar[tuple[str, ...]] = MODEL_OPTIONS

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments, which scikit-learn needs each class to spell out."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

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
        if hasattr(X, "to_delayed"):  # Dask
            X = X.compute()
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
        return Table(
            names, table.n_rows, lambda name: table.values(sources[name]), origin="features"
        )

    def _query(self, X: Any, query: str, *args: Any) -> Any:
        table = self._table(self._check(X, reset=False))
        return getattr(self.model_, query)(
            table, *args, unknown=self.unknown, n_threads=self.n_threads
        )

    def _options(self) -> dict[str, Any]:
        """Return the arguments of `fit` that say what the model is, and how it is found."""
        names = "method", "n_init", "smoothing", "max_iter", "tol", *self._model_options
        options = {name: getattr(self, name) for name in names} | {"rank": self.n_components}
        warm = self.warm_start and hasattr(self, "model_") and self.method != "spa"
        if warm and self.n_components in ("auto", self.model_.rank):
            options["init"] = self.model_
            # To `fit`, None would mean the groups of the start, of which only copies are to stay.
            if self.dependent is None and self.model_.dependent:
                options["dependent"] = list(model_of(self.model_).stand_ins)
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


class Predictor(Estimator):
    """What the classifier and the regressor share: `y` is the model's last variable."""

    _model_options = *MODEL_OPTIONS, "finish"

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

    def _rules(self) -> ColumnOptions:
        """Say how `fit` would encode a table that has no target."""
        return rules_for(request_in(self._options() | {"finish": None}))

    def _schema(self, table: Table, sample_weight: Any) -> Schema:
        """Find the variables as `fit` would, but with `y` as it is, to name them in an option."""
        rules = replace(self._rules(), exact=table.names[-1:], tell=None)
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
