"""Quantiles, medians and densities of numbers."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from fastpmf import FastPMFError, fit, load

pytestmark = pytest.mark.filterwarnings("ignore:.*binned")


@pytest.fixture(scope="module")
def line():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    return pd.DataFrame(
        {"x": x, "y": 2 * x + rng.normal(size=4000), "sign": np.where(x > 0, *"+-")}
    )


def test_a_joint_normal_gives_least_squares_quantiles(line):
    model = fit(line[["x", "y"]], 1, shapes="normal", dependent=[("x", "y")], smoothing=0)
    fitted = np.polyval(np.polyfit(line.x, line.y, 1), line.x)
    right = fitted[:, None] + norm.ppf([0.05, 0.5, 0.9]) * np.std(line.y - fitted)
    np.testing.assert_allclose(model.quantile(line[["x"]], "y", [0.05, 0.5, 0.9]), right, atol=1e-5)


@pytest.mark.parametrize("dependent", [None, "auto"])
def test_intervals_cover_new_rows(line, dependent):
    model, new = fit(line[:2000], dependent=dependent), line[2000:]
    low, high = model.quantile(new, "y", [0.05, 0.95]).T
    assert 0.87 < new.y.between(low, high).mean() < 0.94
    assert np.mean(high - low) < 4


def test_a_quantile_of_a_label_or_beyond_one_is_refused(line):
    model = fit(line, 1)
    with pytest.raises(FastPMFError, match="not numbers"):
        model.quantile(line, "sign", 0.5)
    with pytest.raises(FastPMFError, match="q"):
        model.quantile(line, "y", 95)


def test_the_median_ignores_a_heap_that_is_the_mode():
    rng = np.random.default_rng(0)
    age = rng.normal(35, 12, 5000).round().clip(1, 52)
    model = fit({"age": age, "pet": rng.choice(["cat", "dog"], 5000, p=[0.3, 0.7])}, 1)
    row = {"age": None, "pet": None}
    assert model.impute(row) == {"age": 35, "pet": "dog"}
    assert model.impute(row, how="mode")["age"] > 50


def test_a_value_in_an_empty_range_has_less_density_than_any_row():
    rng = np.random.default_rng(0)
    a = rng.normal(size=5000) + 100 * (rng.random(5000) < 0.5)
    table = pd.DataFrame({"a": a, "b": rng.normal(size=5000)})
    model = fit(table, 2)
    odd = model.log_prob({"a": [50.0, 0.0], "b": [0.0, 10.0]}, unknown="rare", density=True)
    assert (odd < model.log_prob(table, density=True).min()).all()


@pytest.mark.parametrize("dependent", [None, [("x", "y")]])
def test_a_density_sums_to_one(line, dependent):
    model = fit(line, 2, dependent=dependent)
    grid, step = np.linspace(-12, 12, 20_001, retstep=True)
    densities = np.exp(model.log_prob({"y": grid}, unknown="ignore", density=True))
    assert densities.sum() * step == pytest.approx(1, abs=0.01)


def test_a_densitys_tails_are_on_the_scale_of_the_data(tmp_path):
    rng = np.random.default_rng(0)
    model, new = fit({"x": rng.normal(size=200)}), rng.normal(size=5000)
    assert model.log_prob({"x": new}, density=True).mean() > norm.logpdf(new).mean() - 0.25
    values = [3.0, 10, 1e6, 1e308, np.inf]
    for sign in 1, -1:
        scores = model.log_prob({"x": sign * np.array(values)}, density=True)
        assert scores[0] == pytest.approx(norm.logpdf(3), abs=4)
        assert (np.diff(scores) < 0).all()
        alone = [model.log_prob({"x": sign * value}, density=True)[0] for value in values]
        np.testing.assert_allclose(alone, scores)
    model.save(tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").log_prob({"x": -3}, density=True) == alone[0]


@pytest.mark.parametrize("bins", ["auto", 3])
def test_the_tails_of_a_density_leave_a_heap_its_share(bins):
    rng = np.random.default_rng(0)
    spent = (50 + rng.gamma(4, 50, 300)).round() * (rng.random(300) < 0.5)
    model = fit({"spent": spent}, 1, bins=bins, smoothing=0)
    chances = np.exp(model.log_prob({"spent": np.arange(-20_000, 20_000)}, density=True))
    assert chances.sum() == pytest.approx(1, abs=0.002)
    assert chances[20_000] > 0.9 * np.mean(spent == 0)
