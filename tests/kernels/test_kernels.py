"""Each kernel against plain NumPy."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import xlogy

from fastpmf import JointPMF, Observations, datasets
from fastpmf._base.threads import Pool
from fastpmf._kernels import prior, simplex
from fastpmf._kernels.anchors import pick_anchors
from fastpmf._rows import cooccurrence
from fastpmf._rows.blocks import Dense, reweight
from fastpmf._solvers.moments.cnmf import CoupledNMF
from fastpmf._solvers.moments.ctd import CoupledTensors
from fastpmf._solvers.problem import Problem
from tests import naive


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    sizes = draw(st.lists(st.integers(1, 9), min_size=1, max_size=12))
    n_rows = draw(st.sampled_from([1, 7, 256, 257, 5000]))
    codes = naive.random_codes(rng, sizes, n_rows, draw(st.sampled_from([0.1, 0.6, 1])))
    block = Observations.from_codes(codes, sizes)._encoded.block
    block = block.sparse() if draw(st.booleans()) else block.dense()
    weights = np.ones(n_rows)
    if draw(st.booleans()):
        weights = rng.random(n_rows) + 0.1
        block = reweight(block, weights)
    model = naive.random_model(rng, sizes, draw(st.sampled_from([1, 3, 8, 9, 16, 21, 40])))
    return sizes, codes, weights, block, model


@given(cases())
def test_pair_counts(case):
    sizes, codes, weights, block, _ = case
    hot, half = naive.one_hot(codes, sizes), cooccurrence.pair_counts(block)
    assert_allclose(half + half.T - np.diag(half.diagonal()), hot.T * weights @ hot)


@given(cases())
def test_triple_counts(case):
    sizes, codes, weights, block, _ = case
    for triple in list(combinations(range(len(sizes)), 3))[:5]:
        hots = [naive.one_hot(codes[:, [n]], [sizes[n]]) for n in triple]
        expected = np.einsum("s,sa,sb,sc->abc", weights, *hots).ravel()
        starts = np.array([0, len(expected)])
        assert_allclose(cooccurrence.triple_counts(block, np.array([triple]), starts), expected)


def normalised(params, offsets):
    blocks = np.split(params[:-1], offsets[1:-1])
    return np.vstack([*(b / b.sum(axis=0) for b in blocks), params[-1] / params[-1].sum()])


def test_normalise_and_mirror_step():
    offsets = np.array([0, 2, 5])
    params, gradient = np.random.default_rng(0).random((2, 1, 6, 3))
    expected = normalised(params[0] * gradient[0], offsets)
    simplex.normalise(params, offsets)
    before = params.copy()
    simplex.mirror_step(params, gradient, offsets, 1, 2, False)
    assert_allclose(params[0], np.vstack([before[0, :2], expected[2:5], before[0, 5]]))
    simplex.mirror_step(before, gradient, offsets, 0, 2, True)
    assert_allclose(before[0], expected)


def test_an_empty_column_becomes_uniform():
    mass = np.array([[[0.0, 3], [0, 0], [0, 2]]])
    simplex.normalise(mass, np.array([0, 2]))
    assert_array_equal(mass[0], [[0.5, 1], [0.5, 0], [0, 1]])


def test_extrapolation_finds_the_limit_of_a_geometric_sequence():
    limit, error = np.array([[[0.3], [0.7], [1]]]), np.array([[[0.1], [-0.1], [0]]])
    iterates = [limit + error * (1 - 1 / 4.1) ** k for k in range(3)]
    out = np.empty_like(limit)
    simplex.extrapolate(*iterates, np.array([100.0]), out[0].size, out)
    assert_allclose(out, limit + error * (1 - 4 / 4.1) ** 2)


def simplex_least_squares(loss, shape):
    sums = {"type": "eq", "fun": lambda x: x.reshape(shape).sum(axis=0) - 1}
    start = np.full(shape, 1 / shape[0]).ravel()
    bounds = [(0, 1)] * len(start)
    found = minimize(
        lambda x: loss(x.reshape(shape)), start, bounds=bounds, constraints=sums, tol=1e-14
    )
    return found.x.reshape(shape)


@pytest.mark.parametrize("seed", range(3))
def test_simplex_solvers(seed):
    rng = np.random.default_rng(seed)
    basis, targets = rng.random((12, 4)), rng.normal(size=(12, 3))
    weights, factor = np.full(4, 0.25), np.full((3, 4), 1 / 3)
    simplex.solve_weights(basis.T @ basis, basis.T @ targets[:, 0], weights)
    simplex.solve_factor(basis.T @ basis, targets.T @ basis, factor, 500)
    expected = simplex_least_squares(lambda w: np.square(basis @ w - targets[:, 0]).sum(), (4,))
    assert_allclose(weights, expected, atol=1e-5)
    expected = simplex_least_squares(lambda a: np.square(basis @ a.T - targets).sum(), (3, 4))
    assert_allclose(factor, expected, atol=1e-5)


def test_pick_anchors():
    points = np.random.default_rng(0).random((30, 6))
    residual, expected = points.copy(), []
    for _ in range(6):
        expected.append(np.square(residual).sum(axis=1).argmax())
        pick = residual[expected[-1]]
        residual = residual - np.outer(residual @ pick, pick) / (pick @ pick)
    picks = np.zeros(8, np.uint32)
    assert pick_anchors(points, picks) == 6
    assert_array_equal(picks[:6], expected)


@pytest.fixture(params=[1, 3, 11])
def marginal_case(request):
    rng, sizes = np.random.default_rng(request.param), [2, 5, 3, 7, 4]
    marginals = datasets.exact_marginals(naive.random_model(rng, sizes, 4), order=3)
    return marginals, naive.random_model(rng, sizes, request.param)


def one_step(solver, model):
    objectives, moved = solver.step(model._model.parameters.as_start(), np.zeros(1, int))
    return objectives, JointPMF(moved.weights[0], np.split(moved.factors[0], moved.offsets[1:-1]))


def test_cnmf_step_is_the_multiplicative_update(marginal_case):
    marginals, model = marginal_case
    problem = Problem(marginals._counts, Pool(1))
    divergence, moved = one_step(CoupledNMF(problem, problem.divergence(by_counts=False)), model)
    pairs = problem.pairs
    stacked = naive.stacked(model)[:-1]
    scaled = stacked * model.weights
    mass = scaled * (
        pairs.tables(*[np.arange(len(pairs.sizes))] * 2) / (scaled @ stacked.T) @ stacked
    )
    assert_allclose(
        naive.stacked(moved), normalised(np.vstack([mass, mass.sum(axis=0)]), pairs.offsets)
    )
    assert_allclose(divergence, naive.pair_divergence(model, marginals), rtol=1e-12)


def test_ctd_sweep_reports_its_error_and_lowers_it(marginal_case):
    marginals, model = marginal_case
    solver = CoupledTensors(Problem(marginals._counts, Pool(1)), marginals._counts.triples)
    error, moved = one_step(solver, model)
    assert_allclose(error, naive.triple_error(model, marginals), rtol=1e-10)
    assert naive.triple_error(moved, marginals) < error


@pytest.mark.parametrize("every", [1, 3, 10])
def test_ctd_sweep_solves_each_factor_in_turn(marginal_case, every):
    marginals, model = marginal_case
    triples = dict(list(marginals._counts.triples.items())[::-every])
    factors, weights = [factor.copy() for factor in model.factors.values()], model.weights
    for n in sorted(set().union(*triples)):
        basis, targets = [], []
        for key, table in triples.items():
            if n in key:
                k, m = (factors[other] for other in key if other != n)
                basis.append((k[:, None] * m).reshape(-1, model.rank) * weights)
                targets.append(np.moveaxis(table, key.index(n), 0).reshape(len(factors[n]), -1))
        basis, targets = np.vstack(basis), np.hstack(targets) / table.sum()
        simplex.solve_factor(basis.T @ basis, targets @ basis, factors[n], 3)
    moved = one_step(CoupledTensors(Problem(marginals._counts, Pool(1)), triples), model)[1]
    assert_allclose(naive.stacked(moved)[:-1], np.vstack(factors), atol=1e-10)


def test_add_prior():
    priors, params, counts = np.random.default_rng(0).random((3, 2, 7, 3))
    priors[:, 0] = params[:, 0] = 0
    added, objectives = counts.copy(), np.ones(2)
    prior.add_prior(priors, np.array([3, 0]), params, added, objectives)
    assert_allclose(added, counts + priors[::-1])
    assert_allclose(objectives, 1 - xlogy(priors[::-1], params).sum(axis=(1, 2)))


def test_write_tilted():
    rng, rows = np.random.default_rng(0), np.array([[0, 1, 2], [4, -1, 5]])
    profiles, tilts, totals = rng.random((2, 2, 3)), rng.random((2, 3, 4)), rng.random((2, 2, 4))
    params, expected = np.zeros((2, 2, 7, 4))
    prior.write_tilted(profiles, tilts, totals, rows, params)
    expected[:, rows[rows >= 0]] = np.einsum("sip,spf,sif->sipf", profiles, tilts, totals)[
        :, rows >= 0
    ]
    assert_allclose(params, expected)


def test_pair_counts_of_many_constant_variables():
    block = Dense(np.arange(301), np.ones((300, 4), np.uint16))
    assert (cooccurrence.symmetric(cooccurrence.pair_counts(block)) == 4).all()
