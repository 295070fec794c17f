"""Each method against a known answer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import Marginals, Observations, count_marginals, datasets, fit, metrics
from tests import naive

POLCA = {
    "carcinoma": {2: -317.2568, 3: -293.7050, 4: -289.2858},
    "values": {1: -543.6498, 2: -504.4677, 3: -503.3011},
    "gss82": {2: -2783.268, 3: -2754.545, 4: -2746.621},
    "cheating": {2: -440.0271},
    "election": {1: -18647.31, 2: -17344.92, 3: -16714.66},
}


@pytest.mark.parametrize("name", POLCA)
def test_maximum_likelihood_matches_polca(public_data, name):
    table = pd.read_csv(public_data(f"lca/{name}.csv")).iloc[:, : 4 if name == "cheating" else 12]
    data = Observations.from_table(table.dropna())
    for rank, expected in POLCA[name].items():
        found = [
            fit(data, rank, smoothing=0, seed=seed).report.log_likelihood for seed in range(10)
        ]
        assert_allclose(found, expected, atol=0.01, rtol=0)


@pytest.mark.parametrize("split", [None, [0, 1, 2]])
@pytest.mark.parametrize("seed", range(5))
def test_spa_recovers_a_separable_model(split, seed):
    truth = datasets.make_model(5, 10, 5, off_diagonal=0, seed=seed)
    model = fit(datasets.exact_marginals(truth), 5, method="spa", split=split)
    assert metrics.mse(model, truth) < 1e-20


def test_spa_works_around_absent_pairs():
    truth = datasets.make_model(6, 10, 4, off_diagonal=0)
    pairs = [(0, 5), (1, 5), (0, 4), (1, 4), (2, 4), (2, 3)]
    marginals = Marginals.from_tables({pair: truth.marginal(*pair) for pair in pairs})
    assert metrics.mse(fit(marginals, 4, method="spa", split=[0, 1]), truth) < 1e-16
    assert metrics.mse(fit(marginals, 4, method="spa", n_init=10), truth) < 1e-16


@pytest.mark.parametrize(
    ("options", "slides"),
    [
        ({"method": "spa"}, 0.110),
        ({"method": "cnmf", "init": "spa"}, 0.077),
        ({"method": "em", "init": "spa", "smoothing": 0}, 0.071),
        ({"method": "em", "init": "random", "smoothing": 0}, 0.293),
        ({"method": "ctd", "init": "random"}, 0.096),
    ],
)
def test_recovery_is_as_published(options, slides):
    errors = []
    for seed in range(10):
        truth = datasets.make_model(5, 10, 5, off_diagonal=0.0005, seed=seed)
        data = datasets.make_observations(truth, 100_000, seed=seed)
        errors.append(metrics.mre(fit(data, 5, split=[0, 1, 2], seed=seed, **options), truth))
    assert np.mean(errors) <= 1.1 * slides


@pytest.mark.parametrize("options", [{"method": "ctd"}, {"method": "cnmf"}, {"blocks": "cyclic"}])
def test_exact_marginals_are_fitted_exactly(options):
    truth = datasets.make_model(5, 6, 3, off_diagonal=0)
    marginals = datasets.exact_marginals(truth, order=3)
    model = fit(marginals, 3, init="random", tol=1e-12, **options)
    assert naive.pair_divergence(model, marginals) < 1e-8
    assert model.report.log_likelihood is None


@pytest.mark.parametrize(
    "options",
    [
        {"method": "em", "smoothing": 0},
        {"method": "em", "smoothing": 5},
        {"method": "em", "smoothing": 20, "prior": "shared"},
        {"method": "cnmf"},
        {"method": "cnmf", "blocks": "cyclic", "pair_weights": "counts"},
        {"method": "ctd"},
    ],
)
@pytest.mark.filterwarnings("ignore:The data does not support")
def test_the_objective_never_worsens(rows, options):
    for rank in 2, 7:
        report = fit(rows, rank, init="random", max_iter=200, tol=0, **options).report
        assert report.n_iter == len(report.objective) == 200
        assert not report.converged
        assert (np.diff(report.objective) <= 1e-10 * report.objective[:-1]).all()


def test_the_objective_is_that_of_the_model(rows):
    marginals = count_marginals(rows, order=3)
    model = fit(rows, 3, smoothing=0)
    assert_allclose(model.report.objective[-1], -model.log_prob(rows).sum(), rtol=1e-12)
    assert_allclose(model.report.log_likelihood, model.log_prob(rows).sum(), rtol=1e-12)
    model = fit(rows, 3, method="cnmf")
    assert_allclose(model.report.objective[-1], naive.pair_divergence(model, marginals))
    model = fit(rows, 3, method="ctd")
    assert_allclose(model.report.objective[-1], naive.triple_error(model, marginals))


@pytest.mark.parametrize("smoothing", [0, 7])
def test_one_pass_is_one_em_step(truth, rows, smoothing):
    posterior = naive.e_step(truth, rows.to_codes())[1]
    model = fit(rows, init=truth, max_iter=1, smoothing=smoothing)
    sizes = posterior.sum(axis=0) + smoothing
    order = np.argsort(-sizes)
    assert_allclose(model.weights, sizes[order] / sizes.sum())
    hot = naive.one_hot(rows.to_codes()[:, :1], [4])
    marginal = (hot.sum(axis=0) + 0.5) / (hot.sum() + 2)
    counts = hot.T @ posterior + smoothing * marginal[:, None]
    assert_allclose(model.factors[0], (counts / counts.sum(axis=0))[:, order])


@pytest.mark.parametrize("method", ["auto", "spa", "cnmf", "em", "ctd"])
def test_threads_do_not_change_a_bit(method):
    data = datasets.make_observations(datasets.make_model(12, 5, 4), 250_000)
    weights = np.random.default_rng(0).random(len(data))
    one, two = (fit(data, 4, method=method, sample_weight=weights, n_threads=n) for n in (1, 2))
    assert_array_equal(naive.stacked(one), naive.stacked(two))
    assert_array_equal(one.posterior(data, n_threads=1), one.posterior(data, n_threads=3))


def test_max_triples_caps_ctd(truth):
    data = datasets.make_observations(truth, 50_000, observed=1)
    capped, full = fit(data, 3, method="ctd", max_triples=8), fit(data, 3, method="ctd")
    assert capped.report.objective[-1] < 0.7 * full.report.objective[-1]
    assert metrics.mre(capped, truth) < 0.1
