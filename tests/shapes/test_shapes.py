"""Smooth, normal and ordinal tables."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn.mixture import GaussianMixture

from fastpmf import (
    FastPMFError,
    FastPMFWarning,
    JointPMF,
    Observations,
    count_marginals,
    diagnostics,
    fit,
    load,
    metrics,
    select_rank,
)
from fastpmf._fit.plans.request import Request
from fastpmf._fit.prepare import open_problem
from fastpmf._model import summary
from fastpmf._shapes.ordinal import fit_ordinal
from fastpmf._solvers.em.m_step import MarginalPrior, MStep
from fastpmf._solvers.em.solver import EM
from tests import naive

pytestmark = pytest.mark.filterwarnings("ignore:Binned")
SHAPED = "smooth", "ordinal", "normal"


@pytest.fixture(scope="module")
def profiles():
    rng = np.random.default_rng(0)
    classes = (rng.random(3000) < 0.3).astype(int)
    means, deviations = np.array([[0, 10, -5], [2, 14, -4]]), np.array([[1, 2, 0.5], [0.5, 3, 1]])
    return pd.DataFrame(rng.normal(means[classes], deviations[classes]), columns=[*"xyz"])


@pytest.mark.parametrize("smoothing", [0, 2])
@pytest.mark.parametrize("shape", SHAPED)
def test_a_plain_step_never_worsens_the_objective(profiles, shape, smoothing):
    with open_problem(profiles[:500], Request(shapes=shape)) as (problem, _):
        solver = EM(problem, MStep(MarginalPrior(smoothing) if smoothing else None))
        counts = problem.independent(3).as_start()
        counts.array[:] *= np.random.default_rng(0).exponential(size=counts.array.shape)
        counts, objectives = solver.begin(counts), []
        for _ in range(25):
            objective, counts = solver.step(solver.to_parameters(counts), np.arange(1))
            objectives.append(objective[0])
    assert (np.diff(objectives) < 1e-7).all()
    assert objectives[-1] < objectives[0] - 10


def test_latent_profiles_are_a_gaussian_mixture(profiles):
    model = fit(profiles, 2, shapes="normal", smoothing=0)
    theirs = GaussianMixture(2, covariance_type="diag", tol=1e-9, random_state=0).fit(profiles)
    order = np.argsort(-theirs.weights_)
    means, deviations = np.transpose(
        [summary.moments(model._model, v) for v in model._model.schema], (1, 2, 0)
    )[:, :2]
    assert_allclose(model.weights, theirs.weights_[order], atol=0.002)
    assert_allclose(means, theirs.means_[order], atol=0.01)
    assert_allclose(deviations, theirs.covariances_[order] ** 0.5, rtol=0.01)
    assert model.report.log_likelihood == pytest.approx(theirs.score(profiles) * 3000, abs=2)
    assert model.n_parameters == theirs._n_parameters()


def test_a_normal_factor_is_its_bins_probabilities():
    values = np.random.default_rng(0).normal(5, 2, 2000).round()
    model = fit({"x": values}, 1, shapes="normal", smoothing=0)
    normal, levels = stats.norm(values.mean(), values.std()), np.array(model.levels["x"])
    edges = [-np.inf, *(levels[1:] + levels[:-1]) / 2, np.inf]
    assert_allclose(model.marginal("x"), np.diff(normal.cdf(edges)), rtol=1e-6)
    assert model.report.log_likelihood == pytest.approx(normal.logpdf(values).sum())
    assert f"x: mean {values.mean():.3f}, deviation {values.std():.3f}" in str(model)


def test_select_rank_finds_the_profiles_and_says_what_it_compares(profiles):
    found = select_rank(profiles, range(1, 4), shapes="normal", n_init=4, n_folds=2, n_bootstrap=9)
    assert found.best.rank == 2
    assert found.table["n_parameters"].tolist() == [6, 13, 20]
    assert found.table["log_likelihood"][1] == pytest.approx(found.best.report.log_likelihood)
    assert found.table["p_value"][1] == 0.1
    assert "g2" not in found.table
    assert "do not compare" in str(found)
    assert "do not compare" in str(found.best)


def test_the_ordinal_m_step_is_the_maximum_that_scipy_finds():
    counts = np.random.default_rng(0).exponential(10, (3, 5, 4)) ** 2

    def log_table(x):
        return special.log_softmax(x[:5, None] + x[5:] * np.arange(5)[:, None], axis=0)

    def loss(x, seen):
        return -(seen * log_table(x)).sum() / seen.sum()

    for seen, table in zip(counts, fit_ordinal(counts), strict=True):
        best = optimize.minimize(loss, np.zeros(9), (seen,), tol=1e-9)
        assert_allclose(table, np.exp(log_table(best.x)), atol=1e-5)


def test_the_ordinal_m_step_copes_with_empty_levels_and_extreme_classes():
    counts = np.array([[[9, 0, 0], [0, 0, 0], [0, 0, 0], [0, 4, 0.0]], np.zeros((4, 3))])
    tables = fit_ordinal(counts)
    assert_allclose(tables.sum(axis=1), 1)
    assert_allclose(tables[0, :, :2], counts[0, :, :2] / [9, 4], atol=1e-6)


def test_ordinal_slopes_are_recovered_and_bic_prefers_them():
    rng = np.random.default_rng(0)
    slopes = rng.normal(0, 0.8, (6, 1, 2))
    logits = rng.normal(0, 0.5, (6, 5, 1)) + slopes * np.arange(-2, 3)[:, None]
    truth = JointPMF([0.6, 0.4], special.softmax(logits, axis=1))
    data = truth.sample(5000, seed=0)
    ordinal, free = (select_rank(data, [2], shapes=s, n_init=3) for s in ("ordinal", "free"))
    tables = np.array(list(ordinal.best.factors.values()))[
        ..., metrics.match_classes(ordinal.best, truth)
    ]
    steps = np.diff(np.diff(np.log(tables), axis=2), axis=1)
    assert_allclose(steps, steps[:, :1].repeat(4, axis=1), atol=1e-8)
    assert_allclose(steps[:, 0], np.diff(slopes)[:, 0], atol=0.12)
    assert ordinal.best.n_parameters == 6 * (4 + 1) + 1
    assert ordinal.table["bic"] < free.table["bic"]


def test_smooth_tables_span_a_few_bumps_and_predict_better(profiles):
    train, test = profiles[:400], profiles[400:]
    smooth, free = (fit(train, 12, shapes=s, bins=32, smoothing=1) for s in ("auto", "free"))
    assert np.linalg.matrix_rank(smooth.factors["x"], 1e-10) <= 8
    assert smooth.n_parameters == 3 * (12 * 7 + 24) + 11
    assert smooth.log_prob(test).mean() > free.log_prob(test).mean() + 0.2


def test_one_smooth_class_is_the_marginal(profiles):
    smooth, free = (fit(profiles, 1, shapes=s, bins=32) for s in ("smooth", "free"))
    assert smooth.n_parameters == free.n_parameters
    assert_allclose(smooth.marginal("x"), free.marginal("x"), rtol=0.02)


@pytest.mark.parametrize("options", [{"smoothing": 0}, {"method": "cnmf"}, {"method": "ctd"}])
def test_auto_is_free_with_ten_bins_without_a_prior_or_em(profiles, options):
    for data in profiles, Observations.from_table(profiles):
        model = fit(data, 2, **options)
        assert len(model.levels["x"]) == 10
        assert model.n_parameters == 2 * 27 + 1


@pytest.mark.parametrize("shape", SHAPED)
def test_a_shaped_model_is_saved_replayed_continued_and_resampled(profiles, shape):
    model = fit(profiles, 2, shapes={"x": shape, "y": "free"}, bins={"y": [8, 12]}, n_init=2)
    stream = io.BytesIO()
    model.save(stream)
    again = load(io.BytesIO(stream.getvalue()))
    assert str(again) == str(model)
    assert_array_equal(naive.stacked(fit(profiles, **again.report.settings)), naive.stacked(model))
    continued = fit(profiles, init=again)
    assert continued.n_parameters == model.n_parameters
    assert continued.report.log_likelihood == pytest.approx(model.report.log_likelihood, abs=0.05)
    errors = diagnostics.bootstrap(again, profiles, n_draws=20).weights.standard_error
    assert_allclose(errors, 0.011, atol=0.005)
    assert "judged here with free tables" in " ".join(
        str(diagnostics.identifiability(model)).split()
    )


def test_one_shape_goes_to_the_variables_that_can_take_it():
    rng = np.random.default_rng(0)
    grades = pd.Categorical(rng.choice(["low", "mid", "high"], 300), ["low", "mid", "high"])
    table = {"town": rng.choice([*"abc"], 300), "grade": grades, "n": rng.integers(4, size=300)}
    for shape, expected in (
        ("ordinal", ["free", "ordinal", "ordinal"]),
        ("normal", ["free", "free", "normal"]),
    ):
        assert [v.shape for v in fit(table, 2, shapes=shape)._model.schema] == expected
    with pytest.warns(FastPMFWarning, match="'town' is ordinal in the order.*alphabetical"):
        fit(table, 2, shapes={"town": "ordinal"})
    with pytest.warns(FastPMFWarning, match="No variable is given the shape 'normal'"):
        fit({"town": table["town"]}, 1, shapes="normal")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": {"nope": "normal"}}, "shapes names 'nope'"),
        ({"shapes": "gaussian"}, "shapes cannot be 'gaussian'"),
        ({"shapes": {"x": 3}}, "The shape of 'x' cannot be 3"),
        ({"shapes": {"text": "normal"}}, "'text' cannot be normal.*not numbers"),
        ({"shapes": {"same": "normal"}}, "'same' cannot be normal.*only one value"),
        ({"shapes": {"wild": "normal"}}, "'wild' cannot be normal.*infinite"),
        ({"shapes": {"x": "normal"}, "method": "cnmf"}, "Only EM can keep 'x' normal"),
        ({"shapes": "smooth", "method": "spa"}, "Only EM can keep 'x' smooth"),
    ],
)
def test_a_shape_that_cannot_be_had_is_refused(options, message):
    table = {
        "x": [1, 2, 3, 4] * 9,
        "text": [*"abca"] * 9,
        "same": [7] * 36,
        "wild": [0, 1, 2, np.inf] * 9,
    }
    with pytest.raises(FastPMFError, match=message):
        fit(table, 2, **options)


def test_marginals_refuse_a_shape(profiles):
    with pytest.raises(FastPMFError, match="Only EM can keep"):
        fit(count_marginals(profiles), 2, shapes={"x": "ordinal"})


@pytest.mark.filterwarnings("ignore:The data does not support", "ignore:.*starts? of rank")
@pytest.mark.filterwarnings("ignore:Kept, though so far out")
@pytest.mark.parametrize("shape", SHAPED)
@pytest.mark.parametrize("odd", [0.0, 1e9, np.inf, -1e90])
@pytest.mark.parametrize("n_odd", [1, 250])
def test_spikes_outliers_and_infinities_leave_a_finite_model(profiles, shape, odd, n_odd):
    table = profiles[:500].copy()
    table.loc[: n_odd - 1, "x"] = odd
    model = fit(table.assign(same=1), 3, shapes=shape, smoothing=0, n_init=2, max_iter=60)
    assert np.isfinite(model.report.log_likelihood)
    assert np.isfinite(model.log_prob(table)).all()
    assert np.isfinite(model.expect(table, "x")).all()
    assert "nan" not in str(model)
    assert_allclose(model.factors["x"].sum(axis=0), 1)
