"""Multiple imputation keeps associations, and Rubin's rules pool it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LogisticRegression

from fastpmf import FastPMFError, FastPMFWarning, diagnostics, impute_many
from fastpmf._fit.plans.request import Request
from fastpmf._fit.prepare import open_problem
from fastpmf._fit.search import space
from fastpmf._imputation import chained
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


def test_an_ordinal_regression_of_two_levels_is_a_logistic_regression():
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


def test_intervals_cover_the_slope_of_a_skewed_predictor():
    covered = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x = np.exp(1.3 * rng.normal(size=400))
        y = x + rng.normal(size=400)
        y[rng.random(400) < np.where(x > 1, 0.6, 0.1)] = np.nan
        tables = impute_many({"x": x, "y": y}, 8, rank=3, smoothing=1, n_init=1, n_threads=1)
        lines = (np.polyfit(x, table["y"], 1, cov=True) for table in tables)
        pooled = diagnostics.pool(*zip(*((b[0], c[0, 0]) for b, c in lines), strict=True))
        assert pooled["estimate"][0] == pytest.approx(1, abs=0.1)
        covered.append(pooled["low"][0] < 1 < pooled["high"][0])
    assert np.mean(covered) > 0.9


@pytest.mark.parametrize("options", [{}, {"dependent": None}, {"rank": 3, "shapes": "normal"}])
def test_a_line_is_followed_beyond_the_observed_values(options):
    rng = np.random.default_rng(0)
    x = np.append(np.exp(1.3 * rng.normal(size=599)), 200)
    y = np.where(rng.random(600) < np.where(x > 1, 0.6, 0.1), np.nan, x + rng.normal(size=600))
    y[-1] = np.nan
    assert np.nanmax(y) < 60
    tables = impute_many({"x": x, "y": y.round(1)}, 5, **options)
    filled = np.array([table["y"] for table in tables])
    assert filled[:, -1].mean() == pytest.approx(200, rel=0.05)
    assert (filled - x)[:, np.isnan(y) & (x < 10)].std() == pytest.approx(1, abs=0.1)
    assert (filled == filled.round(1)).all()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "options", [{}, {"shapes": "normal", "dependent": [("x", "y")], "finish": None}]
)
def test_draws_pass_neither_zero_nor_an_end_that_rows_share(sign, options):
    rng = np.random.default_rng(0)
    x = rng.uniform(10, 100, 300)
    y = sign * np.minimum(x + rng.normal(size=300), 99).round(2)
    rows = {"x": np.append(x, [-50, 150]), "y": np.append(y, [np.nan, np.nan])}
    for table in impute_many(rows, 3, rank=1, **options):
        assert table["y"][-2:].tolist() == [sign * np.abs(y).min(), sign * 99]


def test_a_heap_of_zeros_is_kept():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 1000))
    rows = hide(pd.DataFrame({"x": x, "y": np.where(z > 0.8, 0, x + noise)}), "y", 0.5)
    shares = [(table["y"] == 0).mean() for table in impute_many(rows, 4)]
    assert np.mean(shares) == pytest.approx((rows["y"].dropna() == 0).mean(), abs=0.02)


def test_groups_are_chosen_once_and_by_default(monkeypatch):
    proposals, propose = [], space.groups_of_numbers
    monkeypatch.setattr(
        space, "groups_of_numbers", lambda *given: proposals.append(1) or propose(*given)
    )
    full = linear_rows(0, 500, noise=0.05)
    rows = hide(full, "y", 0.4)
    grouped = impute_many(rows, 3, finish=None)
    plain = impute_many(rows, 3, finish=None, dependent=None)
    assert len(proposals) == 1
    errors = [(tables[2]["y"] - full["y"]).abs().mean() for tables in (grouped, plain)]
    assert errors[0] < errors[1] / 2


def test_labels_and_grouped_numbers_keep_their_associations():
    full = linear_rows(0, 1500, noise=0.3)
    full["kind"] = np.random.default_rng(1).integers(3, size=1500)
    full["y"] += 0.5 * (full["kind"] == 1)
    rows = hide(full, ["y", "kind"], 0.3)

    def effect(table):
        return (table["y"] - table["x"] - table["z"]).groupby(table["kind"]).mean().diff()[1]

    found = [effect(table) for table in impute_many(rows, 4, dependent=[("x", "y", "z")])]
    assert np.mean(found) == pytest.approx(effect(full), abs=0.04)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "cnmf", "rank": 2},
        {"method": "em"},
        {"smoothing": 0},
        {"target": "y"},
        {"finish": 1.0},
        {"bins": 5},
        {"shapes": "free"},
        {"shapes": "ordinal"},
        {"shapes": "normal", "variances": "equal"},
        {"init": "target", "target": "high"},
    ],
    ids=str,
)
def test_the_default_groups_suit_the_other_options(options):
    full = linear_rows(0, 120)
    rows = hide(full.assign(high=np.where(full["z"] > 0, "yes", "no")), ["y", "high"], 0.2)
    (table,) = impute_many(rows, 1, **options)
    assert not table.isna().any(axis=None)
    assert table.mask(rows.isna()).equals(rows)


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
    monkeypatch.setattr(chained, "IMPUTATION_WORK", 10)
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
