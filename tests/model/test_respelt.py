"""Queries that spell a model's names or labels in another case or type."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import FastPMFError, FastPMFWarning, JointPMF, Observations, fit, update
from fastpmf._cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore:.*binned")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    is_high = rng.random(400) < 0.4
    ones = (rng.random((3, 400)) < np.where(is_high, 0.9, 0.1)) * 1
    x = rng.normal(3.0 * is_high).round(2)
    return pd.DataFrame({"q": ones[0], "code": ones[1].astype(str), "flag": ones[2] > 0, "x": x})


@pytest.fixture(scope="module", params=["auto", {"x": "normal"}])
def model(request, table):
    return fit(table, 2, shapes=request.param)


def respelt(table):
    return table.astype(str).astype({"code": int}).rename(columns=lambda name: name.upper() + " ")


def test_every_form_of_rows_is_matched(model, table, tmp_path):
    theirs, expected = respelt(table), model.log_prob(table, density=True)
    theirs.to_csv(path := tmp_path / "rows.csv", index=False)
    few = Observations.from_table(theirs[:9], drop_identifiers=False)
    for rows in theirs, path, lambda: [theirs], few, theirs.to_dict("records")[0]:
        found = model.log_prob(rows, density=True, unknown="error")
        assert_allclose(found, expected[: len(found)])
    labels = [Observations.from_table(each.iloc[:, :3]) for each in (theirs, table)]
    assert_allclose(*map(model.posterior, labels))
    assert_allclose(model.posterior({"q": 1, "CODE": "1"}), model.posterior({"q": 1, "code": "1"}))
    given = model.condition({"Q": "1", "code": 1, "X": "2.5"})
    assert_array_equal(given.weights, model.condition({"q": 1, "code": "1", "x": 2.5}).weights)
    updated = update(model, theirs)
    assert updated.levels == model.levels
    assert_allclose(updated.weights, update(model, table).weights)


def test_impute_keeps_a_columns_name_and_type(model, table, tmp_path):
    gaps = np.eye(40, 4, dtype=bool)
    theirs = respelt(table[:40]).convert_dtypes().mask(gaps)
    filled, expected = model.impute(theirs), model.impute(table[:40].convert_dtypes().mask(gaps))
    assert filled.dtypes.equals(theirs.dtypes)
    assert filled.equals(respelt(expected).convert_dtypes())

    model.save(saved := tmp_path / "m.npz")
    theirs.rename(columns=str.strip).to_csv(path := tmp_path / "rows.csv", index=False)
    assert list(model.impute(path).to_table()) == ["Q", "CODE", "FLAG", "X"]
    for name, read in ("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet):
        assert main(["impute", str(saved), str(path), "-o", str(tmp_path / name)]) == 0
        assert read(tmp_path / name).count().to_dict() == {"Q": 40, "CODE": 40, "FLAG": 40, "X": 40}


def test_a_multiple_choice_is_matched():
    answers = ["bike;bus", "bus", "car;bike", "bus;car", "bike"] * 8
    model = fit(Observations.from_table({"travel": answers}, multi=["travel"]), 1)
    assert_array_equal(model.log_prob({"Travel": answers}), model.log_prob({"travel": answers}))
    assert list(model.impute({"Travel": ["bus", None]})) == ["Travel"]


def test_what_has_two_readings_is_not_guessed():
    factor = [[0.9], [0.1]]
    levels = {"ab": [1, "1"], "AB": ["7", "07"], "c": ["AA", "Aa"]}
    model = JointPMF([1], dict.fromkeys(levels, factor), levels=levels)
    assert_allclose(np.exp(model.log_prob({"ab": [1, "1"]})), [0.9, 0.1])
    assert_allclose(np.exp(model.log_prob({"c": "AA", "C": "Aa"})), 0.9)
    for row in {"AB": 7}, {"c": "aa"}:
        with pytest.warns(FastPMFWarning, match="unseen"):
            model.posterior(row)
    for row in {"Ab": 1}, {"C": "AA", "c ": "AA"}:
        with pytest.raises(FastPMFError, match="more than one way"):
            model.posterior(row)
