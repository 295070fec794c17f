"""What `impute` fills in by default."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

from fastpmf import fit, load
from fastpmf._cli.main import main
from fastpmf.estimators import PMFImputer

pytestmark = pytest.mark.filterwarnings("ignore:Binned")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    columns = {
        "capped": np.minimum(rng.gamma(2.5, 1.2, 900), 5).round(2),
        "dose": rng.choice([0.5, 1.5, 2.5], 900, p=[0.42, 0.28, 0.3]),
        "code": rng.choice([1, 2, 3], 900, p=[0.42, 0.28, 0.3]),
        "text": rng.choice([*"abc"], 900, p=[0.42, 0.28, 0.3]),
    }
    return pd.DataFrame(columns).mask(rng.random((900, 4)) < 0.1)


def test_measurements_get_their_median_and_codes_their_mode(table):
    model = fit(table, 1)
    filled = model.impute(table)
    for name, how in zip(table, ["median", "median", "mode", "mode"], strict=True):
        assert_series_equal(filled[name], model.impute(table, how=how)[name])
    capped, *others = (filled[name][table[name].isna()].iloc[0] for name in table)
    assert capped == pytest.approx(table["capped"].median(), abs=0.1)
    assert others == [1.5, 1, "a"]


def test_every_way_in_has_that_default(table, tmp_path):
    path, saved, output = (str(tmp_path / name) for name in ("in.csv", "m.npz", "out.csv"))
    table.to_csv(path, index=False)
    fit(table, 1).save(saved)
    main(["impute", saved, path, "-o", output])
    model = load(saved)
    lazy = model.impute(dd.from_pandas(table, 2)).compute()
    for filled in pd.read_csv(output), lazy, PMFImputer(1).fit_transform(table):
        assert_frame_equal(filled, model.impute(table), check_dtype=False)
