"""A scikit-learn transformer that fills gaps."""

from dataclasses import replace
from typing import Any, Self

from sklearn import base, get_config

from fastpmf._io.inputs.align import Aligner
from fastpmf._io.tables.fill import fill
from fastpmf._io.tables.tables import as_table
from fastpmf._model import impute
from fastpmf._model.pmf import model_of
from fastpmf.estimators._shared import Estimator


class PMFImputer(
    base.OneToOneFeatureMixin,  # type: ignore[misc]
    base.TransformerMixin,  # type: ignore[misc]
    Estimator,
):
    """Fills each gap, given the rest of its row: by default, with its median or its mode.

    A frame comes back as a frame, with its dtypes. One of Dask's is computed first.

    Parameters
    ----------
    n_components : int or "auto", default "auto"
        The number of classes. "auto" gives the best predictor on held-out data, which may be an
        average of fits.
    how : {"auto", "mode", "mean", "median", "sample"}, default "auto"
        The most probable label; the mean, or the median, for numbers and the mode for others; or
        one joint draw for each row's gaps. "auto" is the median of a measurement, and the mode of
        all else, such as codes.
    method : {"auto", "spa", "cnmf", "em", "ctd"}, default "auto"
        The solver: successive projection or coupled NMF on the pairs, EM on the rows, or coupled
        tensor decomposition on the triples. "auto" is EM, with a start from the pairs if that pays.
    smoothing : float or "auto", default "auto"
        The prior's strength in pseudo-rows per class. 0 is maximum likelihood.
    shapes : {"auto", "free", "smooth", "ordinal", "normal", "poisson"} or mapping, default "auto"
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
    >>> X = [["young", "bike", "phone"]] * 30 + [["old", "car", "paper"]] * 20
    >>> PMFImputer(2).fit_transform([*X, ["old", None, None]])[-1].tolist()
    ['old', 'car', 'paper']
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        how: str = "auto",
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
            Whole numbers are frequencies. Others are relative, and scaled to a mean of 1.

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
        return self._as_output(fill(checked, patches))

    def _as_output(self, filled: Any) -> Any:
        """Hand a frame over in the form that `set_output` can wrap without losing its types."""
        asked = getattr(self, "_sklearn_output_config", {})
        library = asked.get("transform", get_config()["transform_output"])
        if library == "pandas" and hasattr(filled, "to_pandas"):
            filled = filled.to_pandas()
        # Names that the fit never saw give way to those of `get_feature_names_out`.
        has_names = hasattr(filled, "columns") and all(isinstance(n, str) for n in filled.columns)
        if has_names and not hasattr(self, "feature_names_in_"):
            filled.columns = self.get_feature_names_out().tolist()
        return filled
