"""Each method against a known answer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import Marginals, Observations, count_marginals, datasets, fit, metrics, select_rank
from fastpmf._fit.plans.methods import METHODS
from fastpmf._fit.plans.plan import Plan, run
from fastpmf._fit.plans.request import Request
from fastpmf._fit.plans.starts import RandomStarts
from fastpmf._solvers.iterate import Budget, iterate
from tests import naive

POLCA = {
    "carcinoma": {2: -317.2568, 3: -293.7050, 4: -289.2858},
    "values": {1: -543.6498, 2: -504.4677, 3: -503.3011},
    "gss82": {2: -2783.268, 3: -2754.545, 4: -2746.621},
    "cheating": {2: -440.0271},
    "election": {1: -18647.31, 2: -17344.92, 3: -16714.66},
}


def items_of(public_data, name):
    return pd.read_csv(public_data(f"lca/{name}.csv")).iloc[:, : 4 if name == "cheating" else 12]


@pytest.mark.parametrize(
    ("name", "ranks"),
    [
        ("carcinoma", [2, 3]),
        ("values", [2]),
        ("gss82", [2, 3, 4]),
        ("cheating", [2]),
        ("election", [2, 3]),
    ],
)
def test_a_given_rank_has_the_class_sizes_of_maximum_likelihood(public_data, name, ranks):
    table = items_of(public_data, name)
    for rank, best in select_rank(table, ranks).models.items():
        assert_allclose(fit(table, rank).weights, best.weights, atol=0.01, rtol=0)


@pytest.mark.parametrize("name", POLCA)
def test_maximum_likelihood_matches_polca(public_data, name):
    data = Observations.from_table(items_of(public_data, name).dropna())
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


ITERATIVE = [
    {"method": "em", "smoothing": 0},
    {"method": "em", "smoothing": 5},
    {"method": "em", "smoothing": 20, "prior": "shared"},
    {"method": "cnmf"},
    {"method": "cnmf", "blocks": "cyclic", "pair_weights": "counts"},
    {"method": "ctd"},
]


def solver_and_starts(problem, rank, options):
    request = Request(rank, **options)
    solver = METHODS[request.method].iteration.solver(request, problem)
    return solver, run(Plan((RandomStarts(rank, 3),)), problem).parameters


def worst_rise(solver, starts):
    """Take raw steps, with none of `iterate`'s guards. Return the largest relative rise."""
    points, objectives = solver.begin(starts), []
    for _ in range(solver.n_learning_passes + 100):
        objective, counts = solver.step(points, np.arange(starts.n_starts))
        points = solver.to_parameters(counts)
        objectives.append(objective)
    settled = np.array(objectives[solver.n_learning_passes :])
    return (np.diff(settled, axis=0) / settled[:-1]).max()


def replace_step_by_noise(solver):
    rng, step = np.random.default_rng(0), solver.step
    solver.step = lambda points, numbers: (
        step(points, numbers)[0],
        points.like(rng.random(points.array.shape)),
    )


@pytest.mark.parametrize("options", ITERATIVE)
@pytest.mark.parametrize("rank", [2, 7])
def test_a_raw_step_never_worsens_the_objective(problem, options, rank):
    assert worst_rise(*solver_and_starts(problem, rank, options)) <= 1e-10


@pytest.mark.parametrize("options", ITERATIVE)
def test_a_step_of_noise_fails_that_check_and_does_not_converge(problem, options):
    solver, starts = solver_and_starts(problem, 3, options)
    replace_step_by_noise(solver)
    assert worst_rise(solver, starts) > 1e-3
    assert not iterate(solver, starts, Budget(200, 1e-6)).converged


@pytest.mark.parametrize("options", ITERATIVE)
def test_a_tolerance_of_zero_runs_every_pass(rows, options):
    report = fit(rows, 2, init="random", max_iter=200, tol=0, **options).report
    assert report.n_iter == len(report.objective) == 200
    assert not report.converged


@pytest.mark.parametrize("options", ITERATIVE)
def test_every_solver_converges(rows, options):
    assert fit(rows, 3, **options).report.converged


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
