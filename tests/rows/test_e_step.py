"""Each form of the E-step against plain NumPy."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import JointPMF, Observations
from fastpmf._kernels import logarithms, tall, vector
from fastpmf._rows import fused, passes
from fastpmf._rows.blocks import reweight
from tests import naive
from tests.kernels.test_kernels import cases


def block_of(codes, sizes):
    return Observations.from_codes(codes, sizes)._encoded.block


def plain_pass(model, codes, weights):
    """Return the expected counts, stacked, and the log-likelihood."""
    sizes = [len(factor) for factor in model.factors.values()]
    log_probs, posterior = naive.e_step(model, codes)
    mass = posterior * (weights * (codes >= 0).any(axis=1))[:, None]  # An empty row adds nothing.
    return np.vstack([naive.one_hot(codes, sizes).T @ mass, mass.sum(axis=0)]), weights @ log_probs


def our_pass(models, block, single=False, sets=None):
    starts = np.array([naive.stacked(model) for model in models])
    sets = np.zeros(len(models), int) if sets is None else sets
    return passes.expected_counts(starts, sets, single, fused.fuse_for_sums(block))


def check_pass(codes, weights, block, *models):
    result = our_pass(models, block)
    for number, model in enumerate(models):
        counts, log_likelihood = plain_pass(model, codes, weights)
        assert_allclose(result.counts[number], counts, rtol=1e-8, atol=1e-10)
        assert_allclose(result.log_likelihoods[number], log_likelihood, rtol=1e-12, atol=1e-10)


def check_single_pass(codes, weights, block, model, error=1e-4):
    """Each level's counts must be right to a share of that level's own total, however small."""
    result, (counts, log_likelihood) = (
        our_pass([model], block, True),
        plain_pass(model, codes, weights),
    )
    totals = counts.sum(axis=1, keepdims=True)
    assert (np.abs(result.counts[0] - counts) <= error * totals).all()
    assert_allclose(result.log_likelihoods, log_likelihood, rtol=1e-5, atol=1e-3)


def mostly_zeros(rng, sizes, n_rows):
    codes = naive.random_codes(rng, sizes, n_rows, 0.7)
    return np.where(rng.random(codes.shape) < 0.95, 0, codes)


@given(cases(), st.sampled_from([1, 2, 11]))
def test_a_pass(case, n_starts):
    sizes, codes, weights, block, model = case
    rng = np.random.default_rng(0)
    others = [naive.random_model(rng, sizes, model.rank) for _ in range(n_starts - 1)]
    check_pass(codes, weights, block, model, *others)


@pytest.mark.parametrize(("n_variables", "n_levels"), [(5000, 3), (200, 60)])
def test_long_rows_do_not_underflow(n_variables, n_levels):
    rng, sizes = np.random.default_rng(0), [n_levels] * n_variables
    codes = naive.random_codes(rng, sizes, 20, 0.95)
    check_pass(codes, np.ones(20), block_of(codes, sizes), naive.random_model(rng, sizes, 11))


@pytest.mark.parametrize(("rank", "weighted"), [(1, False), (11, True), (24, False)])
def test_cells_sorted_by_level(rank, weighted):
    rng, sizes = np.random.default_rng(0), [30] * 300
    # Empty rows, short ones, ones that underflow and long ones, drawn to fill over a block.
    kinds = np.vstack([naive.random_codes(rng, sizes, 5, share) for share in (0, 0.02, 0.7, 1)])
    drawn = rng.choice(20, tall.BLOCK + 11, p=np.repeat([0.01, 0.18, 0.005, 0.005], 5))
    block = block_of(kinds, sizes).sparse().take(drawn)
    weights = rng.random(len(drawn)) + 0.1 if weighted else np.ones(len(drawn))
    block = reweight(block, weights) if weighted else block
    assert fused.fuse_for_sums(block).owners is not None
    model = naive.random_model(rng, sizes, rank)
    check_pass(kinds, np.bincount(drawn, weights), block, model)
    check_single_pass(kinds, np.bincount(drawn, weights), block, model, error=1e-3)


@pytest.mark.parametrize("rank", [2, 3, 4])
def test_starts_side_by_side_each_see_their_own_set_of_weights(rank):
    rng, sizes = np.random.default_rng(rank), [2, 5, 3, 4]
    codes, weights = naive.random_codes(rng, sizes, 700, 0.8), rng.poisson(1.0, (700, 3)) * 1.0
    models = [naive.random_model(rng, sizes, rank) for _ in range(15)]
    assert passes._fit_side_by_side(15, rank, vector.LANES)
    result = our_pass(models, reweight(block_of(codes, sizes), weights), sets=np.arange(15) % 3)
    for number, model in enumerate(models):
        counts, log_likelihood = plain_pass(model, codes, weights[:, number % 3])
        assert_allclose(result.counts[number], counts, rtol=1e-10)
        assert_allclose(result.log_likelihoods[number], log_likelihood, rtol=1e-12)


@pytest.mark.parametrize(("rank", "n_starts"), [(3, 9), (20, 1)])
def test_common_levels_are_folded(rank, n_starts):
    rng, sizes = np.random.default_rng(0), [2, 3] * 100
    codes = mostly_zeros(rng, sizes, 600)
    block = block_of(codes, sizes)
    assert len(fused.fuse_for_sums(block).common) == 200
    models = [naive.random_model(rng, sizes, rank) for _ in range(n_starts)]
    check_pass(codes, np.ones(600), block, *models)
    check_single_pass(codes, np.ones(600), block, models[0], error=1e-3)


def test_a_common_level_may_be_impossible_in_a_class():
    rng, sizes = np.random.default_rng(0), [2] * 200
    codes = mostly_zeros(rng, sizes, 600)
    factors = [np.array([[0.95, 0.9], [0.05, 0.1]])] * 199 + [np.array([[0.0, 0.9], [1.0, 0.1]])]
    with np.errstate(divide="ignore"):
        check_pass(codes, np.ones(600), block_of(codes, sizes), JointPMF([0.5, 0.5], factors))


def test_wide_rows_are_read_in_strips():
    rng, sizes = np.random.default_rng(0), [4] * 1200
    codes = naive.random_codes(rng, sizes, 600, 0.9)
    block = block_of(codes, sizes)
    assert len(fused.fuse_for_sums(block).bounds) > 1
    check_pass(codes, np.ones(600), block, naive.random_model(rng, sizes, 11))


@given(cases())
def test_single_precision(case):
    _, codes, weights, block, model = case
    check_single_pass(codes, weights, block, model)


def test_single_precision_on_5000_variables():
    # Classes so alike that the posteriors stay soft, and so show the rounding of the long sums.
    rng, sizes = np.random.default_rng(0), [4] * 5000
    model = JointPMF(np.full(16, 1 / 16), [rng.dirichlet([2000] * 4, 16).T for _ in sizes])
    codes = naive.random_codes(rng, sizes, 300, 0.95)
    assert naive.e_step(model, codes)[1].max(axis=1).mean() < 0.9
    check_single_pass(codes, np.ones(300), block_of(codes, sizes), model, error=2e-3)


@pytest.mark.parametrize("folded", [False, True])
def test_single_precision_keeps_a_level_seen_once_in_a_million_rows(folded):
    rng, n_rows, sizes = np.random.default_rng(0), 10**6, [3] * (120 if folded else 6)
    kinds = np.minimum(
        mostly_zeros(rng, sizes, 2000) if folded else rng.integers(2, size=(2000, 6)), 1
    )
    kinds[0, 0] = 2
    drawn = np.r_[rng.integers(1, 2000, n_rows - 1), 0]
    factors = [np.vstack([rng.dirichlet([9, 1], 20).T, np.full(20, 1e-6)]) for _ in sizes]
    model = JointPMF(np.full(20, 0.05), [factor / factor.sum(axis=0) for factor in factors])
    block = block_of(kinds, sizes).take(drawn)
    check_single_pass(kinds, np.bincount(drawn) * 1.0, block, model)


@pytest.mark.parametrize("most", [1e5, 1e12, 1e200])
def test_single_precision_with_extreme_weights(most):
    rng, sizes = np.random.default_rng(0), [4] * 10
    codes = naive.random_codes(rng, [3] * 10, 3000, 0.9)
    weights = most ** rng.uniform(-1, 1, 3000)
    codes[weights.argmin(), 0] = 3  # A level that only the lightest row has.
    block = reweight(block_of(codes, sizes), weights)
    check_single_pass(codes, weights, block, naive.random_model(rng, sizes, 20))


def test_a_class_far_behind_can_catch_up():
    early, late = [[0.9, 0.1], [0.1, 0.9]], [[0.1, 0.9], [0.9, 0.1]]
    model = JointPMF([0.5, 0.5], [early] * 1000 + [late] * 1001)
    assert_allclose(model.posterior(np.zeros((1, 2001), int)), [[0.1, 0.9]], rtol=1e-9)


@given(cases())
def test_rows_are_scored(case):
    _, codes, _, block, model = case
    results = passes.score(block, model._model.parameters, with_posterior=True)
    for result, expected in zip(results, naive.e_step(model, codes), strict=True):
        assert_allclose(result, expected, rtol=1e-11, atol=1e-14)


@numba.njit
def logs_and_exponentials(values, logs, exponentials):
    for i in range(len(values) // vector.lanes(values)):
        vector.store(logs, i, logarithms.log(vector.load(values, i)))
        vector.store(exponentials, i, logarithms.exp(vector.load(logs, i)))


@pytest.mark.parametrize(("dtype", "least", "error"), [("f8", 1e-250, 1e-12), ("f4", 1e-6, 2e-5)])
def test_the_logarithm_and_the_exponential(dtype, least, error):
    values = np.r_[0, np.geomspace(least, 1, 1023)].astype(dtype)
    logs, again = np.empty((2, 1024), dtype)
    logs_and_exponentials(values, logs, again)
    assert_array_equal([logs[0], again[0]], [-np.inf, 0])
    assert_allclose(logs[1:], np.log(values[1:]), rtol=10 * np.finfo(dtype).eps)
    assert_allclose(again, values, rtol=error)
