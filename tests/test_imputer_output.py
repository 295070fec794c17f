"""The imputer keeps observed cells and their types, whatever goes in and whatever is asked for."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.utils import estimator_checks

from fastpmf.estimators import PMFImputer

FRAME = pd.DataFrame({"a": [*"xxy"] * 4, "n": [1.5, np.nan, 1.5] * 4, "k": [1, 2, 3] * 4})
FILLED = FRAME.fillna(1.5)


def on_dask(frame):
    return pytest.importorskip("dask.dataframe").from_pandas(frame, 2)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "check",
    [
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
def test_scikit_learn_checks_of_set_output(check):
    getattr(estimator_checks, check)("PMFImputer", PMFImputer(1, smoothing=1))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table, on_dask])
@pytest.mark.parametrize(("output", "library"), [("pandas", pd), ("polars", pl)])
def test_numbers_stay_numbers(kind, output, library):
    filled = PMFImputer(1).set_output(transform=output).fit_transform(kind(FRAME))
    assert isinstance(filled, library.DataFrame)
    assert [filled[name].to_numpy().dtype.kind for name in "nk"] == ["f", "i"]
    assert all(filled[name].to_list() == FILLED[name].to_list() for name in FRAME)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
def test_by_default_a_frame_comes_back_as_it_came(kind):
    assert PMFImputer(1).fit_transform(kind(FRAME)).equals(kind(FILLED))


def test_numbered_columns_keep_their_numbers():
    frame = FRAME.set_axis([7, 8, 9], axis=1)
    assert PMFImputer(1).fit_transform(frame).columns.tolist() == [7, 8, 9]
