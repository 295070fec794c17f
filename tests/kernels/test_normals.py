"""The pass over numbers against plain NumPy and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from fastpmf._fit.plans.plan import Plan, run
from fastpmf._fit.plans.request import Request
from fastpmf._fit.plans.starts import RandomStarts
from fastpmf._fit.prepare import open_problem
from fastpmf._parts.normals.moments import Moments
from fastpmf._rows import layout

pytestmark = pytest.mark.filterwarnings("ignore:Binned")


def plain_pass(scores, labels, weights, factor, class_weights, means, covariances):
    """Return the log-likelihood, and each class's weight, sum and sum of products."""
    rank, k = means.shape
    total, sums = 0.0, np.zeros((rank, k + 1, k + 1))
    for row, label, weight in zip(scores, labels, weights, strict=True):
        seen, logs, squares = ~np.isnan(row), np.log(class_weights * factor[label]), []
        for f in range(rank):
            across = covariances[f][seen]
            slopes = np.linalg.solve(across[:, seen], across)
            filled = np.append(1, means[f] + (row - means[f])[seen] @ slopes)
            squares.append(
                np.outer(filled, filled) + np.pad(covariances[f] - across.T @ slopes, (1, 0))
            )
            if seen.any():
                logs[f] += stats.multivariate_normal.logpdf(
                    row[seen], means[f, seen], across[:, seen]
                )
        total += weight * special.logsumexp(logs)
        sums += seen.any() * weight * special.softmax(logs)[:, None, None] * np.array(squares)
    return total, sums


@pytest.mark.parametrize(("n_starts", "rank"), [(1, 1), (1, 3), (11, 2), (2, 8), (3, 9)])
@pytest.mark.parametrize("k", [1, 4])
def test_the_e_step_with_numbers(n_starts, rank, k, monkeypatch):
    monkeypatch.setattr(layout, "TILE_ROWS", 25)
    rng = np.random.default_rng(0)
    values = np.where(rng.random((60, k)) < 0.3, np.nan, rng.normal(5, 2, (60, k)))
    labels, weights = rng.integers(3, size=60), rng.integers(1, 4, 60)
    table = {**dict(enumerate(values.T)), "label": labels}
    request = Request(
        shapes=dict.fromkeys(range(k), "normal"), dependent=(tuple(range(k)),) * (k > 1)
    )
    with open_problem(table, request, weights) as (problem, _):
        starts = run(Plan((RandomStarts(rank, n_starts),)), problem).parameters
        ((group, block),) = starts.signed.items()
        sizes, means, covariances = Moments.of(block)
        mixing = rng.normal(size=covariances.shape)
        block[:] = Moments(sizes, means, covariances + mixing @ mixing.mT / k).block()
        counts, totals = problem.rows.expected_counts(starts, np.arange(n_starts))

    scores = np.transpose(
        [scale.scores(x) for scale, x in zip(group.scales, values.T, strict=True)]
    )
    units = weights @ ~np.isnan(values) @ np.log([scale.unit for scale in group.scales])
    for s in {0, n_starts - 1}:
        _, (means,), (covariances,) = Moments.of(block[s])
        model = starts[s].factor(k), starts.weights[s], means, covariances
        total, sums = plain_pass(scores, labels, weights, *model)
        assert totals[s] == pytest.approx(total - units, rel=1e-12)
        (sizes,), (means,), (covariances,) = Moments.of(counts.signed[group][s])
        assert_allclose(sizes, sums[:, 0, 0], rtol=1e-10)
        assert_allclose(sizes[:, None] * means, sums[:, 0, 1:], atol=1e-9)
        products = covariances + means[..., None] * means[:, None]
        assert_allclose(sizes[:, None, None] * products, sums[:, 1:, 1:], atol=1e-9)
        assert counts[s].factor(0).sum() == pytest.approx(weights @ ~np.isnan(values[:, 0]))
