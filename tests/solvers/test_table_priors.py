"""The divergence from tables, the priors inside CNMF and CTD, and counts that are held out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastpmf import Marginals, count_marginals, datasets, fit
from fastpmf._base.threads import Pool
from fastpmf._marginals.noise import sample_sizes
from fastpmf._marginals.thinning import thin
from fastpmf._parameters import Parameters
from fastpmf._solvers.moments.divergence import Divergence
from tests import naive

SIZES = 2, 3, 9, 4


def table_of(point, key):
    letters = "abc"[: len(key)]
    subscripts = ",".join(f"{letter}f" for letter in letters) + f",f->{letters}"
    return np.einsum(subscripts, *(point.factor(n) for n in key), point.weights)


def plain_divergence(point, counts, samples):
    tables, total = Marginals(counts), 0.0
    for t, n_rows in enumerate(samples.n_rows):
        key, noise = samples.key(t), samples.variances[t] / n_rows
        own = (counts.singles | counts.triples).get(key)
        seen = np.maximum((tables.counts(*key) if own is None else own) / n_rows + noise, 0)
        model = table_of(point, key) + noise
        logs = np.log(np.where(seen > 0, seen, 1) / model)
        total += n_rows / samples.n_rows.mean() * (seen * logs - seen + model).sum()
    return total


def published(noise):
    rng = np.random.default_rng(0)
    keys = (0, 1), (0, 2), (2, 3), (1,), (0, 1, 3), (1, 2, 3)
    shapes = {key: [SIZES[n] for n in key] for key in keys}
    means = {key: 300 * (1 + sum(key)) / np.prod(shape) for key, shape in shapes.items()}
    tables = {
        key: rng.poisson(means[key], shape) + rng.normal(0, noise, shape)
        for key, shape in shapes.items()
    }
    return Marginals.from_tables(tables, noise=noise or None)._counts


@pytest.mark.parametrize("rank", [3, 11])
@pytest.mark.parametrize("noise", [0, 30])
def test_the_divergence_and_its_gradient_are_numpys(noise, rank):
    counts, rng = published(noise), np.random.default_rng(1)
    array = naive.stacked(naive.random_model(rng, SIZES, rank))
    point = Parameters(array, counts.schema.offsets)
    divergence = Divergence(counts, True, Pool(1))
    plain = plain_divergence(point, counts, divergence.samples)
    assert_allclose(divergence.of(point), plain)

    # Along a move that keeps every sum, the constant in the gradient drops out.
    other = naive.stacked(naive.random_model(rng, SIZES, rank))
    moved = point.like(array + 1e-7 * (other - array))
    ratios = divergence(point.as_start(), 0, len(SIZES))[1][0]
    ratios.factors[:] *= point.weights
    slope = (plain_divergence(moved, counts, divergence.samples) - plain) / 1e-7
    assert_allclose(-(ratios.array * (other - array)).sum(), slope, rtol=1e-3)


@pytest.mark.parametrize(("method", "order"), [("cnmf", 2), ("ctd", 3)])
@pytest.mark.filterwarnings("ignore:The data does not support")
def test_a_stronger_prior_draws_the_classes_together(truth, method, order):
    tables = count_marginals(datasets.make_observations(truth, 2000, observed=1), order=order)
    models = [fit(tables, 3, method=method, smoothing=s) for s in (0, 30, 300, 10**5)]
    spreads = [np.mean([np.ptp(f, axis=1) for f in model.factors.values()]) for model in models]
    assert spreads == sorted(spreads, reverse=True)
    assert spreads[-1] < 0.02 < 0.2 < spreads[0]
    as_published = fit(tables, 3, method=method)
    assert as_published.report.settings["smoothing"] == 0
    assert_allclose(as_published.weights, models[0].weights)


def test_tables_of_the_same_rows_pool_their_noisy_totals():
    totals, variances = np.array([1010.0, 700, 990, 5000]), np.array([100, 200**2, 100, 100])
    assert_allclose(sample_sizes(totals, variances), [1000, 1000, 1000, 5000], atol=1)


@pytest.mark.parametrize("noise", [0, 20])
def test_thinned_counts_add_up_and_are_uncorrelated(noise):
    rng = np.random.default_rng(0)
    table = rng.poisson(200, (80, 80)) + rng.normal(0, noise, (80, 80))
    counts = Marginals.from_tables({(0, 1): table}, noise=noise or None)._counts
    left, held = (Marginals(part).counts(0, 1) for part in thin(counts, 0.2, rng))
    assert_allclose(left + held, table)
    assert_allclose(held.mean(), 40, rtol=0.02)
    assert abs(np.corrcoef(left.ravel(), held.ravel())[0, 1]) < 0.04
