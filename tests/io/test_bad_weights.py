"""Weights that cannot be used get an error that says where they are, on every path."""

import numpy as np
import pandas as pd
import pytest

from fastpmf import (
    Design,
    FastPMFError,
    Observations,
    count_marginals,
    diagnostics,
    fit,
    fit_many,
    impute_many,
    read_csv,
    select_rank,
    update,
)
from fastpmf.estimators import LatentClassModel, PMFClassifier, PMFImputer, PMFRegressor

TABLE = pd.DataFrame({"a": [0, 0, 1, 1] * 3, "b": [0, 1, 1] * 4})
BAD = {"is -1": -1.0, "is inf": np.inf, "is nan": np.nan, "is zero": 0.0}


@pytest.fixture(params=BAD)
def bad(request):
    """Weights, and what is wrong with them."""
    weights = np.zeros(len(TABLE))
    weights[7] = BAD[request.param]
    return weights, request.param


def calls():
    model = fit(TABLE, 1)
    yield lambda data, **given: fit(data, 1, **given)
    yield lambda data, **given: fit(Observations.from_table(data), 1, **given)
    yield lambda data, **given: fit(lambda: iter([data[:6], data[6:]]), 1, **given)
    yield lambda data, **given: select_rank(data, [1], **given)
    yield lambda data, **given: impute_many(data, 2, **given)
    yield lambda data, **given: fit_many([data], 1, **given)
    yield count_marginals
    yield lambda data, **given: update(model, data, **given)
    yield lambda data, **given: update(model, lambda: iter([data[:6], data[6:]]), **given)
    yield lambda data, **given: diagnostics.average_posterior(model, data, **given)


def test_an_array_or_a_column_is_named(bad):
    weights, fault = bad
    for call in calls():
        with pytest.raises(FastPMFError, match=f"{fault}.*in sample_weight"):
            call(TABLE, sample_weight=weights)
        with pytest.raises(FastPMFError, match=f"{fault}.*in the column 'mass'"):
            call(TABLE.assign(mass=weights), sample_weight="mass")


def test_a_column_of_a_design_or_a_file_is_named(bad, tmp_path):
    table, design = TABLE.assign(mass=bad[0]), Design(weight="mass")
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    for call in (
        lambda: fit(table, 1, design=design),
        lambda: diagnostics.average_posterior(fit(TABLE, 1), table, design=design),
        lambda: fit(path, 1, sample_weight="mass"),
        lambda: fit(read_csv(path, weight="mass"), 1),
    ):
        with pytest.raises(FastPMFError, match="in the column 'mass'"):
            call()


def test_a_column_of_dask_is_named(bad):
    frame = pytest.importorskip("dask.dataframe").from_pandas(TABLE.assign(mass=bad[0]), 2)
    with pytest.raises(FastPMFError, match="in the column 'mass'"):
        fit(frame, 1, sample_weight="mass")


def test_the_estimators_name_their_argument(bad):
    rows, y = TABLE[["a"]], TABLE["b"]
    for kind in LatentClassModel, PMFClassifier, PMFImputer, PMFRegressor:
        with pytest.raises(FastPMFError, match="sample_weight"):
            kind(1).fit(rows, y, sample_weight=bad[0])
    classes = LatentClassModel(1).fit(rows)
    for call in classes.partial_fit, classes.score, classes.aic, classes.bic:
        with pytest.raises(FastPMFError, match="sample_weight"):
            call(rows, sample_weight=bad[0])
