"""What is particular to counts. `test_laws` has what they share with every part."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import fastpmf
from bench.reproduce import counts
from fastpmf import FastPMFError, FastPMFWarning, Observations, diagnostics, fit
from fastpmf._cli.main import main

OPTIONS = {"shapes": "poisson", "smoothing": 0, "n_init": 4, "n_threads": 1}
RATES = np.array([[0.5, 6, 60], [3, 2, 90]])


def simulate(n_rows, seed):
    """Two counts of few values, and one of so many that reading bins it."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.poisson(RATES[(rng.random(n_rows) < 0.3) * 1]), columns=[*"abc"])
    return table.mask(rng.random(table.shape) < 0.15)


@pytest.fixture(scope="module")
def table():
    return simulate(800, 0)


@pytest.fixture(scope="module")
def model(table):
    return fit(table, 2, **OPTIONS)


def log_joint(model, rows):
    logs = stats.poisson.logpmf(rows.to_numpy(float)[:, None], model.moments(*rows)[0])
    return np.nansum(logs, axis=2) + np.log(model.weights)


@pytest.mark.parametrize("rank", [2, 3])
def test_dmft_has_flexmixs_fits(public_data, rank):
    public_data("survey/dmft.csv")
    model = counts.dmft(rank)
    assert model.report.log_likelihood == pytest.approx(counts.LOG_LIKELIHOODS[rank], abs=1e-3)
    assert model.n_parameters == 3 * rank - 1
    if rank == 2:
        assert_allclose(model.weights, counts.SHARES, atol=2e-4)
        assert_allclose(model.moments()[0], counts.DMFT_RATES, atol=1e-3)


@pytest.mark.parametrize("rank", [2, 9])
def test_a_pass_is_that_of_plain_numpy(table, rank):
    start = fit(table, rank, **{**OPTIONS, "init": "random", "max_iter": 1})
    shares = special.softmax(log_joint(start, table), axis=1)
    rates = shares.T @ table.fillna(0).to_numpy() / (shares.T @ table.notna().to_numpy())
    after = fit(table, init=start, smoothing=0, max_iter=1)
    assert_allclose(np.sort(after.moments()[0], axis=0), np.sort(rates, axis=0))


def test_any_count_is_scored_exactly_through_every_door(model, tmp_path):
    rows = pd.DataFrame({"a": [0, 19, 500, None], "b": [40, 1, None, 3], "c": [0, 75, 10**6, 300]})
    expected = special.logsumexp(log_joint(model, rows), axis=1)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for data in rows, Observations.from_table(rows), tmp_path / "rows.csv":
        assert_allclose(model.log_prob(data, unknown="error"), expected)
    assert_allclose(model.log_prob(pd.concat([rows] * 5), density=True), np.tile(expected, 5))
    assert_allclose([model.log_prob(row)[0] for row in rows.to_dict("records")], expected)


def test_bins_and_quantiles_are_those_of_the_distribution():
    model = fit({"n": [0, 1, 1, 2, 10, 4], "same": ["x"] * 6}, 1, **OPTIONS)
    below = stats.poisson.cdf([-1, 0, 1, 3, 7, np.inf], 3)
    assert model.levels["n"] == (0, 1, 2, 4, 10)
    assert_allclose(model.marginal("n"), np.diff(below))
    chances = [0.001, 0.3, 0.5, 0.9, 1 - 1e-9]
    assert_allclose(model.quantile({"same": "x"}, "n", chances), [stats.poisson.ppf(chances, 3)])
    assert model.sample(5, seed=0).to_table()["n"].dtype == np.int64


@pytest.mark.parametrize("value", [-1, 2.5, np.inf])
@pytest.mark.parametrize("name", ["a", "c"])
def test_what_is_no_count_is_named(model, table, name, value):
    rows = table.copy()
    rows.loc[7, name] = value
    for call in (
        lambda: fit(rows, 2, shapes="poisson"),
        lambda: fit(lambda: [rows[:400], rows[400:]], 2, shapes="poisson"),
        lambda: model.log_prob(rows),
        lambda: model.posterior({name: value}),
        lambda: fastpmf.update(model, rows),
    ):
        with pytest.raises(FastPMFError, match=f"'{name}' is a count, but holds {value}\\. "):
            call()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": {"text": "poisson"}}, "'text' cannot be poisson.*not numbers"),
        ({"shapes": {"back": "poisson"}}, "'back' cannot be poisson.*rising order"),
        ({"shapes": "poisson", "dependent": [("a", "b")]}, "'a' is poisson"),
        ({"shapes": "poisson", "method": "cnmf"}, "Only EM can keep 'a' poisson"),
    ],
)
def test_what_cannot_be_a_count_is_refused(table, options, message):
    rows = table[["a", "b"]].assign(text="x", back=pd.Categorical([0, 1] * 400, [1, 0], True))
    with pytest.raises(FastPMFError, match=message):
        fit(rows, 2, **options)


def test_an_update_takes_in_far_counts_without_a_word():
    model = fit({"n": [0, 1, 2, 5]}, 1, **OPTIONS)
    assert fastpmf.update(model, {"n": [100] * 6}).moments()[0] == pytest.approx(60.8)


def test_one_rate_has_the_score_interval():
    rows = {"n": [0, 1, 2, 5] * 5, "none": [0] * 20}
    model = fit(rows, 1, shapes=dict.fromkeys(rows, "poisson"), smoothing=0)
    with pytest.warns(FastPMFWarning, match="at 0 or 1, in 'none'"):
        errors = diagnostics.standard_errors(model, rows)
    found, reach = diagnostics.moment_table(model, uncertainty=errors), stats.norm.ppf(0.975)
    assert_allclose(found["estimate"], [2, 2, 0, 0], atol=1e-9)
    assert_allclose(found["standard_error"], np.sqrt([0.1, 0.1, 0, 0]))
    for end in found["low"], found["high"]:
        assert_allclose((end - found["estimate"]) ** 2, reach**2 * end / 20, atol=1e-9)
    assert_allclose(found["high"][2:], reach**2 / 20)


def test_intervals_cover():
    assert counts.coverage(25).mean() == pytest.approx(0.95, abs=0.04)


def test_residuals_find_counts_that_depend_on_each_other(model, table):
    assert diagnostics.bivariate_residuals(model, table)["residual"].max() < 6
    shared = np.random.default_rng(1).poisson(1, len(table))
    rows = table.assign(a=table.a + shared, b=table.b + shared)
    found = diagnostics.bivariate_residuals(fit(rows, 2, **OPTIONS), rows)
    assert (found["first"][0], found["second"][0]) == ("a", "b")
    assert found["residual"][0] > 20


def test_counts_mix_with_other_parts_in_every_kind_of_fit(table):
    rng = np.random.default_rng(0)
    rows = table.assign(x=rng.normal(size=800).round(1), y=np.where(table.a > 1, "yes", "no"))
    shapes = {**dict.fromkeys("abc", "poisson"), "x": "normal"}
    options = {"shapes": shapes, "n_threads": 1}
    found = fastpmf.select_rank(rows.drop(columns="y"), [1, 2, 3], n_init=4, n_folds=2, **options)
    assert found.best.rank == 2
    assert found.best.n_parameters == 1 + 2 * (3 + 2)
    for target in None, "c", "y":
        model = fit(rows, target=target, **options)
        assert np.corrcoef(model.expect(rows, "c"), rows.c.fillna(69))[0, 1] > 0.5
    many = fastpmf.fit_many(rows.assign(site=rows.index % 2), 2, by="site", **options)
    assert_allclose(many[1].moments("c")[0], RATES[:, 2:], rtol=0.05)
    (filled,) = fastpmf.impute_many(rows, 1, rank=2, **options)
    assert ((filled[[*"abc"]] >= 0) & (filled[[*"abc"]] % 1 == 0)).all(axis=None)


def test_the_summary_and_the_page_give_the_rates(model, table, tmp_path, monkeypatch, capsys):
    rate = model.moments("b")[0][0, 0]
    assert f"b: mean {rate:.3f}, deviation {rate**0.5:.3f}" in str(model)
    assert "do not compare" not in str(model)
    monkeypatch.chdir(tmp_path)
    table.dropna(how="all").astype("Int64").to_csv("rows.csv", index=False)
    for command in (
        "report rows.csv --ranks 1-2 --shapes poisson -o page.html",
        "fit rows.csv --rank 2 --shapes poisson --smoothing 0 -o model.npz",
        "impute model.npz rows.csv -o filled.csv",
    ):
        assert main(command.split()) == 0, capsys.readouterr().err
    assert f"{rate:.2f}"[:3] in (tmp_path / "page.html").read_text()
    assert (pd.read_csv("filled.csv").dtypes == np.int64).all()
