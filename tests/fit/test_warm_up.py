"""Large averages, which begin with mini-batches and run in single precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import Observations, datasets, fit
from fastpmf._fit.plans.planner import make_plan
from fastpmf._fit.plans.request import Request
from fastpmf._fit.plans.starts import InParallel
from fastpmf._rows import passes
from tests import naive
from tests.conftest import problem_of

LARGE = {"rank": 16, "n_average": 4, "smoothing": 1.0}


@pytest.fixture(scope="module")
def truth():
    return datasets.make_model(24, 4, 12, draw="columns", seed=0)


@pytest.fixture(scope="module")
def rows(truth):
    return truth.sample(20_000, seed=1)


@pytest.fixture(scope="module")
def model(rows):
    return fit(rows, n_threads=1)


@pytest.fixture
def precisions(monkeypatch):
    """Whether each E-step was asked for in single precision, and its number of rows."""
    seen, plain = [], passes.expected_counts

    def spy(params, sets, single, rows):
        seen.append((single, rows.n_rows))
        return plain(params, sets, single, rows)

    monkeypatch.setattr(passes, "expected_counts", spy)
    return seen


def divergence(truth, model):
    test = truth.sample(20_000, seed=2)
    return (truth.log_prob(test) - model.log_prob(test)).mean()


def warms_up(rows, **request):
    return isinstance(make_plan(Request(**request), problem_of(rows)).stages[0], InParallel)


def test_only_a_large_average_from_random_starts_warms_up(rows, truth):
    assert warms_up(rows, **LARGE)
    assert not warms_up(rows[:300], **LARGE)
    assert not warms_up(rows, **{**LARGE, "n_average": 1})
    assert not warms_up(rows, **{**LARGE, "smoothing": 0})
    assert not warms_up(rows, **{**LARGE, "rank": 12}, init=truth._model)


def test_mini_batches_do_as_well_on_sorted_rows(rows, truth):
    codes = rows.to_codes()[np.argsort(truth.posterior(rows).argmax(axis=1))]
    in_order = fit(Observations.from_codes(codes, 4), **LARGE, max_iter=1)
    shuffled = fit(rows, **LARGE, max_iter=1)
    assert divergence(truth, in_order) < 1.2 * divergence(truth, shuffled)
    assert divergence(truth, shuffled) < 0.05


def test_no_tolerance_still_means_so_many_full_passes_in_doubles(rows, precisions):
    report = fit(rows, **LARGE, max_iter=7, tol=0).report
    assert report.n_iter == 7
    assert (np.diff(report.objective) < 0).all()
    assert not any(single for single, _ in precisions)


def test_an_integer_rank_ends_in_doubles_on_all_rows(rows, precisions):
    fit(rows, 12)
    assert precisions[-1] == (False, len(rows))


def test_the_default_fit_is_rough_and_still_near_the_truth(rows, truth, model, precisions):
    again = fit(rows, n_threads=2)
    assert any(single for single, _ in precisions)
    assert_array_equal(naive.stacked(again), naive.stacked(model))
    assert divergence(truth, model) < 0.04


def test_its_settings_replay_it(rows, model):
    assert_array_equal(naive.stacked(fit(rows, **model.report.settings)), naive.stacked(model))


def test_its_log_likelihood_is_exact(rows, model):
    assert_allclose(model.report.log_likelihood, model.log_prob(rows).sum(), rtol=1e-12)


def test_a_sorted_stream_is_fitted_as_well_as_memory(rows, truth):
    codes = rows.to_codes()[np.argsort(truth.posterior(rows).argmax(axis=1))]
    streamed = fit(lambda: iter(np.split(codes, 10)), **LARGE, max_iter=1)
    assert divergence(truth, streamed) < 1.2 * divergence(truth, fit(rows, **LARGE, max_iter=1))
