"""The diagnostics that take marginals, under noise and with one-way tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastpmf import FastPMFError, JointPMF, Marginals, diagnostics

MODEL = JointPMF([0.6, 0.4], {name: [[0.9, 0.2], [0.1, 0.8]] for name in "abcd"})
PAIRS = {(j, k): 1e4 * MODEL.marginal(j, k) for j in "abcd" for k in "abcd" if j < k}


def test_residuals_pass_over_one_way_tables_and_refuse_noisy_pairs():
    singles = {"a": 1e4 * MODEL.marginal("a"), "other": [-1, 5, 5]}
    marginals = Marginals.from_tables(PAIRS | singles, noise={"other": 2})
    assert_allclose(diagnostics.bivariate_residuals(MODEL, marginals)["chi2"], [0] * 6, atol=1e-9)
    alone = diagnostics.bivariate_residuals(MODEL, Marginals.from_tables({"a": [3, 4]}))
    assert len(alone["chi2"]) == 0
    with pytest.raises(FastPMFError, match="without noise"):
        diagnostics.bivariate_residuals(MODEL, Marginals.from_tables(PAIRS, noise=1))


def test_identifiability_counts_a_noisy_pair_as_fewer_rows():
    def theorems(tables, noise=None, n_rows=None):
        marginals = Marginals.from_tables(tables, noise=noise, n_rows=n_rows)
        return diagnostics.identifiability(MODEL, marginals).theorems

    drowned = PAIRS | {("a", "b"): -np.ones((2, 2)), "other": [1, 2]}
    # With this noise, 10,000 rows give the error of two.
    as_two_rows = theorems({key: table / 1e4 for key, table in PAIRS.items()}, n_rows=2)
    assert theorems(drowned, {("a", "b"): 3535}) == as_two_rows != theorems(PAIRS)
