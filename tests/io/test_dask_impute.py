"""Filled partitions have the types that their collection declares."""

import numpy as np
import pandas as pd
import pytest

from fastpmf import fit

dd = pytest.importorskip("dask.dataframe")


@pytest.mark.parametrize("bins", ["auto", {"half": 2, "whole": 2}], ids=["levels", "bins"])
def test_medians_keep_whole_numbers_whole(bins):
    table = {"half": [1, 1.5, 1.5, 1.5, 4], "whole": [1, 2, 2, 2, 9]}
    model = fit(table, 1, smoothing=0, bins=bins)
    frame = pd.DataFrame(dict.fromkeys(table, (1, 1, None, 1)), dtype="Int64")
    filled = model.impute(dd.from_pandas(frame, 2), how="median")
    for part in filled, *(each.compute(scheduler="sync") for each in filled.partitions):
        assert list(map(str, part.dtypes)) == ["Float64", "Int64"]
    expected = [[1, 1], [1, 1], [1.5, 2], [1, 1]]
    np.testing.assert_array_equal(filled.compute(scheduler="sync").to_numpy(float), expected)


def test_observed_objects_are_not_turned_into_text():
    frame = dd.from_pandas(pd.DataFrame({"n": [1, 0, np.nan, 1]}), 2)
    frame["x"] = frame["n"].map({1: True, 0: False}, meta=("x", object))
    filled = fit(frame, 1).impute(frame)
    assert filled.dtypes.equals(frame.dtypes)
    assert filled.compute(scheduler="sync")["x"].tolist() == [True, False, True, True]
