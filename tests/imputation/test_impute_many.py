"""Multiple imputation keeps associations, and Rubin's rules pool it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LogisticRegression

from fastpmf import FastPMFError, FastPMFWarning, diagnostics, impute_many
from fastpmf._base import policy
from fastpmf._fit.plans.request import Request
from fastpmf._fit.prepare import open_problem
from fastpmf._imputation.column_models import OrdinalRegression, predictors

pytestmark = pytest.mark.filterwarnings("ignore:Binned")


def linear_rows(seed, n_rows=1000, noise=1.0):
    x, z, error = np.random.default_rng(seed).normal(size=(3, n_rows))
    return pd.DataFrame({"x": x, "y": x + z + noise * error, "z": z})


def hide(rows, names, chance, seed=0):
    rng = np.random.default_rng([seed, 1])
    return rows.assign(**{n: rows[n].mask(rng.random(len(rows)) < chance) for n in names})


def slope(rows):
    design = np.column_stack([rows["x"], rows["z"], np.ones(len(rows))])
    slopes, squares, *_ = np.linalg.lstsq(design, rows["y"])
    return slopes[0], squares[0] / (len(rows) - 3) * np.linalg.inv(design.T @ design)[0, 0]


def test_a_tilted_variable_of_two_levels_is_a_logistic_regression():
    rng = np.random.default_rng(0)
    codes = rng.integers(2, size=(500, 3))
    table = np.column_stack([rng.random(500) < (1 + codes @ [3, 0, 1]) / 6, codes])
    with open_problem(table, Request()) as (problem, encoded):
        rows = encoded.block.dense()
        found = (
            OrdinalRegression.independent(problem, 0, predictors(problem))
            .refit(rows, 1e-6)
            .refit(rows, 1e-6)
        )
    theirs = LogisticRegression(C=1e9, tol=1e-9).fit(codes, table[:, 0])
    assert_allclose(found.chances(rows), theirs.predict_proba(codes), atol=1e-4)


@pytest.mark.parametrize("noise", [0.2, 1.0])
@pytest.mark.parametrize("names", ["y", "xy"])
def test_a_slope_is_kept(names, noise):
    full = linear_rows(0, 4000, noise)
    rows = hide(full, names, 0.4 / (1 + np.exp(-2 * full["z"])))
    slopes = [slope(table)[0] for table in impute_many(rows, 5)]
    assert np.mean(slopes) == pytest.approx(slope(full)[0], abs=0.025)


def test_intervals_for_a_slope_cover():
    covered = []
    for seed in range(30):
        tables = impute_many(
            hide(linear_rows(seed, 300), "y", 0.5, seed), 8, rank=3, smoothing=1, n_init=1
        )
        pooled = diagnostics.pool(*zip(*map(slope, tables), strict=True))
        covered.append(pooled["low"][0] < 1 < pooled["high"][0])
    assert sum(covered) >= 25


def test_an_association_of_labels_is_kept():
    rng = np.random.default_rng(0)
    first = rng.integers(4, size=3000)
    second = np.where(rng.random(3000) < 0.4, first, rng.integers(4, size=3000))
    noise = {f"n{n}": rng.choice([*"pqr"], 3000) for n in range(6)}
    full = pd.DataFrame(
        {"a": np.array([*"wxyz"])[first], "b": np.array([*"wxyz"])[second], **noise}
    )
    rows = hide(full, "b", 0.5)
    shares = [(table["a"] == table["b"]).mean() for table in impute_many(rows, 8)]
    seen = rows.dropna()
    assert np.mean(shares) == pytest.approx((seen["a"] == seen["b"]).mean(), abs=0.015)


def test_an_interaction_is_kept_by_the_joint_model():
    a, b, flip = np.random.default_rng(0).random((3, 1500)) < [[0.5], [0.5], [0.05]]
    rows = hide(pd.DataFrame({"a": a, "b": b, "c": 1.0 * (a ^ b ^ flip)}), "c", 0.4)
    shares = [(table["c"] == (a ^ b)).mean() for table in impute_many(rows, 5)]
    assert np.mean(shares) == pytest.approx(0.95, abs=0.02)


def test_only_the_named_columns_are_filled_and_threads_change_nothing():
    rows = hide(linear_rows(0, 300), "xyz", 0.2)
    one, two = (impute_many(rows, 3, columns=["x", "y"], n_threads=n) for n in (1, 2))
    assert one[2].equals(two[2])
    assert one[2].isna().sum().tolist() == [0, 0, rows["z"].isna().sum()]
    assert one[2].mask(rows.isna()).equals(rows)
    with pytest.raises(FastPMFError, match="no variable 'w'"):
        impute_many(rows, 2, columns=["w"])


def test_weights_are_frequencies_and_rows_of_weight_zero_are_filled():
    rows = pd.DataFrame(
        {"a": [0, 1, 1, 0, 1], "b": [0, 1, 0, None, None], "w": [900, 900, 0, 1, 0]}
    )
    for table in impute_many(rows, 3, sample_weight="w"):
        assert table["b"].tolist() == [0, 1, 0, 0, 1]


@pytest.mark.parametrize("n_rows", [2, 3, 12])
def test_tiny_tables_are_filled(n_rows):
    rows = linear_rows(0, n_rows).assign(text=["p", *[None] * (n_rows - 1)])
    rows.loc[0, "y"] = np.nan
    assert not any(table.isna().any(axis=None) for table in impute_many(rows, 4))


def test_a_table_that_is_too_large_is_drawn_jointly_with_a_warning(monkeypatch):
    monkeypatch.setattr(policy, "IMPUTATION_WORK", 10)
    rows = hide(linear_rows(0, 200), "y", 0.3)
    with pytest.warns(FastPMFWarning, match="too large.*columns"):
        tables = impute_many(rows, 2)
    assert tables[1].equals(impute_many(rows, 2, finish=None)[1])


def test_pooling_follows_rubins_formulas():
    estimates, variances = np.array([[1.0, 5], [1.4, 5], [0.9, 5], [1.3, 5]]), np.full((4, 2), 0.09)
    pooled, between = diagnostics.pool(estimates, variances), 1.25 * estimates[:, 0].var(ddof=1)
    ratio, error = between / 0.09, (0.09 + between) ** 0.5
    freedom = 3 * (1 + 1 / ratio) ** 2
    width = stats.t.ppf(0.975, freedom) * error
    expected = {
        "estimate": [1.15, 5],
        "standard_error": [error, 0.3],
        "df": [freedom, np.inf],
        "low": [1.15 - width, 5 - 0.3 * stats.norm.ppf(0.975)],
        "high": [1.15 + width, 5 + 0.3 * stats.norm.ppf(0.975)],
        "missing_information": [(ratio + 2 / (freedom + 3)) / (ratio + 1), 0],
    }
    assert list(pooled) == list(expected)
    assert_allclose(list(pooled.values()), list(expected.values()))


@pytest.mark.parametrize(
    ("estimates", "variances", "message"),
    [
        ([1], [1], "two or more tables"),
        ([1, 2], [1, 2, 3], "one variance for each"),
        ([1, 2], [1, -1], "negative"),
        ([1, np.nan], [1, 1], "finite"),
        (["a", "b"], [1, 1], "must be numbers"),
    ],
)
def test_bad_analyses_are_not_pooled(estimates, variances, message):
    with pytest.raises(FastPMFError, match=message):
        diagnostics.pool(estimates, variances)
