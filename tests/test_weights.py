"""Rows that count for more or less than one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastpmf import (
    Marginals,
    fit,
)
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
