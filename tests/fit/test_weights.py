"""Rows that count for more or less than one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastpmf import (
    FastPMFError,
    FastPMFWarning,
    Marginals,
    Observations,
    datasets,
    diagnostics,
    fit,
    load,
    read_csv,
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


def test_cross_tabs_of_tiny_counts_are_scaled_to_their_rows():
    table = np.array([[3, 1], [1, 3]])
    marginals = Marginals.from_tables({("a", "b"): table * 1e-320}, n_rows=8)
    assert_allclose(marginals.counts("a", "b"), table)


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
        with pytest.warns(FastPMFWarning, match="as gaps"):
            data = read_csv(data)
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


COUNTED = {"a": ["x", "y"], "b": ["u", "v"], "n": [300, 700]}
DIAGNOSTICS = [
    lambda *args, **kw: diagnostics.bootstrap(*args, n_draws=20, **kw).factors["a"].standard_error,
    lambda *args, **kw: diagnostics.bivariate_residuals(*args, **kw)["chi2"],
    diagnostics.average_posterior,
    lambda *args, **kw: str(diagnostics.identifiability(*args, **kw)),
]


def test_a_weight_column_of_observations_sets_the_bootstraps_error():
    data = Observations.from_table(COUNTED)
    found = diagnostics.bootstrap(fit(data, 1, sample_weight="n"), data, n_draws=800)
    assert_allclose(found.factors["a"].standard_error, np.sqrt(0.3 * 0.7 / 1000), rtol=0.1)


@pytest.mark.parametrize("diagnose", DIAGNOSTICS)
def test_a_weight_column_applies_again_in_every_form_of_the_data(diagnose, tmp_path):
    pd.DataFrame(COUNTED).to_csv(path := tmp_path / "counted.csv", index=False)
    options = {"sample_weight": "n", "smoothing": 0}
    expected = diagnose(fit(COUNTED, 1, **options), COUNTED, sample_weight=COUNTED["n"])
    carrying = read_csv(path, weight="n")
    for model in (
        fit(COUNTED, 1, **options),
        select_rank(COUNTED, [1], **options).best,
        fit(carrying, 1, smoothing=0),
        select_rank(carrying, [1]).best,
    ):
        for data in COUNTED, path, Observations.from_table(COUNTED), carrying:
            np.testing.assert_equal(diagnose(model, data), expected)


@pytest.mark.parametrize("diagnose", DIAGNOSTICS)
def test_a_diagnostic_asks_for_weights_that_it_cannot_find(diagnose, tmp_path):
    table, weights = {name: COUNTED[name] for name in "ab"}, COUNTED["n"]
    pd.DataFrame(COUNTED).to_csv(path := tmp_path / "counted.csv", index=False)
    carrying = read_csv(path, weight="n")
    fit(table, 1, sample_weight=weights).save(tmp_path / "model.npz")
    for model, data in (
        (load(tmp_path / "model.npz"), table),
        (select_rank(table, [1], sample_weight=weights).best, table),
        (fit(COUNTED, 1, sample_weight="n"), Observations.from_table(table)),
        (fit(carrying, 1, sample_weight=[5, 1]), carrying),
    ):
        with pytest.raises(FastPMFError, match="Pass them as sample_weight"):
            diagnose(model, data)


def test_weights_of_one_and_repeated_rows_need_no_weights():
    table = {"a": ["x", "y"], "b": ["u", "v"]}
    repeated = {name: np.repeat(labels, [3, 1]) for name, labels in table.items()}
    for weights, data in ([1, 1], table), ([3, 1], repeated):
        model = fit(table, 1, sample_weight=weights)
        assert diagnostics.bivariate_residuals(model, data)["n_rows"] == [sum(weights)]
