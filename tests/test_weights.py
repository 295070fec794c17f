"""Rows that count for more or less than one."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastpmf import (
    FastPMFError,
    Marginals,
    Observations,
    datasets,
    diagnostics,
    fit,
    select_rank,
)
from fastpmf.estimators import LatentClassModel
from tests import naive

METHODS = ["auto", "spa", "cnmf", "em", "ctd"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("smoothing", ["auto", 0])
@pytest.mark.filterwarnings("ignore::fastpmf.FastPMFWarning")
def test_weights_near_the_least_float_give_a_model(rows, method, smoothing):
    table = rows[:1000].to_table()
    table[0][:730] = None  # A retired column, seen only in rows that have decayed to 1e-315.
    for weights in 100 * np.exp(-np.arange(1000.0)), np.full(1000, 1e-320), np.full(1000, 5e-324):
        model = fit(table, 2, method=method, smoothing=smoothing, sample_weight=weights)
        assert np.isfinite(naive.stacked(model)).all()
        assert np.isfinite(model.report.log_likelihood)


@pytest.mark.parametrize("method", ["cnmf", "em", "ctd"])
def test_maximum_likelihood_does_not_depend_on_the_scale_of_tiny_weights(truth, rows, method):
    weights, options = np.arange(len(rows)) % 3 + 1, {"init": truth, "max_iter": 2}
    tiny, usual = (
        fit(rows, method=method, smoothing=0, sample_weight=scale * weights, **options)
        for scale in (1e-315, 1)
    )
    assert_allclose(naive.stacked(tiny), naive.stacked(usual), atol=1e-5)


def test_cross_tabs_of_tiny_counts_give_a_model():
    table = np.array([[3, 1], [1, 3]])
    marginals = Marginals.from_tables({("a", "b"): table * 1e-320, ("b", "c"): table})
    assert_allclose(fit(marginals, 2).marginal("b", "c"), table / 8, atol=1e-3)


@pytest.fixture(scope="module")
def padded():
    """A table, and the same with rows in which nothing is observed."""
    frame = datasets.make_model(4, 2, 2, draw="columns").sample(200, seed=0).to_table("pandas")
    frame = frame.add_prefix("q")
    return frame, frame.reindex(range(-50, 250))


@pytest.mark.parametrize("form", ["frame", "file"])
def test_empty_rows_do_not_change_the_criteria(padded, form, tmp_path):
    plain, data = padded
    if form == "file":
        data.to_csv(data := tmp_path / "gaps.csv", index=False, na_rep="NA")
    expected, found = (select_rank(rows, [1, 2], n_folds=3).table for rows in (plain, data))
    assert list(found) == list(expected)
    for column in expected:
        assert_allclose(found[column], expected[column], rtol=1e-9)


@pytest.mark.parametrize("rank", [2, "auto"])
def test_empty_rows_do_not_change_a_fit(padded, rank):
    plain, found = (fit(rows, rank) for rows in padded)
    assert_allclose(naive.stacked(found), naive.stacked(plain), atol=1e-12)
    assert str(found) == str(plain)


def test_empty_rows_do_not_change_a_diagnostic(padded):
    model = fit(padded[0], 2)
    for diagnose in (
        diagnostics.average_posterior,
        lambda *args: diagnostics.bootstrap(*args, n_draws=5).weights.standard_error,
        lambda *args: diagnostics.identifiability(*args).rows_for_pairs,
    ):
        assert_allclose(diagnose(model, padded[1]), diagnose(model, padded[0]))
    with pytest.raises(FastPMFError, match="Nothing is observed"):
        diagnostics.bootstrap(model, padded[1][:50])


def test_empty_rows_do_not_change_an_estimators_bic(padded):
    estimator = LatentClassModel(2).fit(padded[0])
    assert_allclose(estimator.bic(padded[1]), estimator.bic(padded[0]))


def test_a_chunk_of_nothing_but_empty_rows(truth):
    codes = np.full((400_000, 6), -1)
    codes[-3000:] = truth.sample(3000, seed=0).to_codes()
    few, many = (Observations.from_codes(part, 4) for part in (codes[-3000:], codes))
    for data in many, Observations(replace(many._encoded, block=many._encoded.block.dense())):
        assert_allclose(
            naive.stacked(fit(data, init=truth)), naive.stacked(fit(few, init=truth)), atol=1e-9
        )
