"""Predict, score and fill numbers from the command line."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

from fastpmf import load
from fastpmf._cli.main import main
from fastpmf._cli.scoring import SquaredErrors


@pytest.mark.filterwarnings("ignore::fastpmf.FastPMFWarning")
def test_a_number_is_predicted_scored_and_filled(tmp_path, monkeypatch, capsysbinary):
    def run(command):
        assert main([*command.split(), "--threads", "1"]) == 0
        return io.BytesIO(capsysbinary.readouterr().out)

    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    area = rng.normal(90, 20, 400).round(1)
    price = (3 * area + rng.normal(0, 15, 400)).round()
    price[:40] = np.nan
    rows = pd.DataFrame({"area": area, "price": price, "n": rng.integers(3, size=400)})
    rows.to_csv("homes.csv", index=False)
    run("fit homes.csv --target price --dependent auto -o model.npz")
    model = load("model.npz")
    means = model.expect(rows, "price")

    predicted = pd.read_csv(run("predict model.npz homes.csv --target price"))
    assert list(predicted) == [*rows, "predicted_price", "expected_price"]
    assert_allclose(predicted["expected_price"], means)
    assert_allclose(predicted["predicted_price"], model.predict(rows, "price"))
    assert "expected_n" not in pd.read_csv(run("predict model.npz homes.csv --target n"))

    figures = json.load(run("score model.npz homes.csv --target price --weight n --json"))
    weights = rows["n"][40:]
    assert list(figures)[-3:] == ["accuracy", "rmse", "r2"]
    assert_allclose(figures["rmse"] ** 2, np.average((price - means)[40:] ** 2, weights=weights))
    assert_allclose(figures["r2"], r2_score(price[40:], means[40:], sample_weight=weights))
    assert figures["r2"] > 0.9
    assert "r2" not in json.load(run("score model.npz homes.csv --target n --json"))

    filled = pd.read_csv(run("impute model.npz homes.csv --how median"))["price"]
    assert_allclose(filled[:40], model.quantile(rows[:40], "price", 0.5).round())


def test_errors_add_up_over_parts_far_from_zero():
    errors = SquaredErrors()
    for values in [1, np.nan], [np.inf], [3, 5, 7]:
        values = 1e10 + np.array(values)
        errors.add(values, values + 1, np.ones(len(values)))
    assert errors.figures() == pytest.approx({"rmse": 1, "r2": 1 - 4 / 20})
