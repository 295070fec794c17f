"""Latent profiles: normal variables, fitted on their values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.mixture import GaussianMixture

from fastpmf import FastPMFWarning, Observations, fit, select_rank

pytestmark = pytest.mark.filterwarnings("ignore:Binned")

# Mplus's log-likelihoods and counts of parameters, as the IMMERSE project published them.
PISA = [
    ("equal", False, 2, -1996.513, 13),
    ("equal", False, 3, -1952.978, 18),
    ("equal", False, 4, -1889.426, 23),
    ("free", False, 2, -1988.990, 17),
    ("free", False, 3, -1877.965, 26),
    ("equal", True, 2, -1950.111, 19),
    ("equal", True, 3, -1930.362, 24),
    ("equal", True, 4, -1840.854, 29),
    ("free", True, 2, -1918.837, 29),
    ("free", True, 3, -1885.730, 44),
]


@pytest.mark.parametrize(("variances", "joint", "rank", "log_likelihood", "count"), PISA)
def test_the_published_profiles(public_data, variances, joint, rank, log_likelihood, count):
    table = pd.read_csv(public_data("survey/pisa.csv"))
    options = {"variances": variances, "dependent": [list(table)] if joint else None}
    for seed in range(3):
        # A class that has collapsed would raise its warning as an error.
        model = fit(table, rank, shapes="normal", smoothing=0, seed=seed, **options)
        assert model.report.log_likelihood > log_likelihood - 0.01
        assert model.n_parameters == count


def clouds(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    classes = rng.integers(3, size=n_rows)
    mixing = rng.normal(size=(3, 4, 4)) / 2 + np.eye(4)
    noise = (mixing[classes] @ rng.normal(size=(n_rows, 4, 1)))[..., 0]
    return (rng.normal(0, 2, (3, 4))[classes] + noise) * [1, 10, 0.1, 1]


@pytest.mark.parametrize("rank", [3, 8])
@pytest.mark.parametrize("form", ["diag", "tied", "full"])
def test_each_pass_is_scikit_learns(form, rank):
    values = clouds(3000)
    options = {"shapes": "normal", "smoothing": 0, "tol": 0}
    options["variances"] = "equal" if form == "tied" else "free"
    options["dependent"] = None if form == "diag" else [range(4)]
    start = fit(values, rank, init="random", max_iter=1, **options)
    ours = fit(values, init=start, max_iter=2, **options)

    means, covariances = start.moments()
    precisions = np.linalg.inv(covariances)
    first = {
        "diag": precisions.diagonal(axis1=1, axis2=2),
        "tied": precisions[0],
        "full": precisions,
    }
    given = {"weights_init": start.weights, "means_init": means, "precisions_init": first[form]}
    theirs = GaussianMixture(rank, covariance_type=form, reg_covar=0, max_iter=2, tol=0, **given)
    with pytest.warns(UserWarning, match="did not converge"):
        theirs.fit(values)
    assert ours.report.log_likelihood / 3000 == pytest.approx(theirs.score(values), abs=1e-9)
    assert_allclose(ours.moments()[0], theirs.means_[np.argsort(-theirs.weights_)], atol=1e-8)
    assert ours.n_parameters == theirs._n_parameters()


@pytest.mark.parametrize("smoothing", [0, "auto"])
def test_classes_that_lie_far_apart_keep_their_own_deviations(smoothing):
    rng = np.random.default_rng(0)
    is_far = rng.random(2000) < 0.4
    draws = np.where(is_far, rng.normal(500, 50, (2, 2000)), rng.normal(20, 2, (2, 2000))).round(1)
    means, covariances = fit(draws.T, 2, shapes="normal", smoothing=smoothing).moments()
    assert_allclose(means, [draws[:, ~is_far].mean(axis=1), draws[:, is_far].mean(axis=1)])
    expected = [draws[:, ~is_far].var(axis=1), draws[:, is_far].var(axis=1)]
    assert_allclose(covariances.diagonal(axis1=1, axis2=2), expected, rtol=1e-3)


@pytest.mark.filterwarnings("ignore:.*starts? of rank")
@pytest.mark.parametrize("gap", [4, 8, 30])
def test_bic_adds_no_class_between_distant_ones(gap):
    rng = np.random.default_rng(0)
    values = rng.normal(rng.integers(0, 3, (1500, 1)) * gap, 1, (1500, 4))
    assert select_rank(values, range(2, 6), shapes="normal", n_init=4).best.rank == 3


@pytest.mark.parametrize("joint", [False, True])
def test_values_near_a_billion_fit_as_those_near_zero(joint):
    values = (clouds(1000) + 1e9) - 1e9
    options = {"shapes": "normal", "smoothing": 0, "dependent": [range(4)] if joint else None}
    near, far = (fit(values + shift, 3, **options) for shift in (0, 1e9))
    assert far.report.log_likelihood == pytest.approx(near.report.log_likelihood, abs=1e-4)
    assert_allclose(far.moments()[1], near.moments()[1], rtol=1e-3, atol=1e-4)


def test_rows_that_come_as_codes_stand_for_their_bins_means():
    values = clouds(1000)[:, :1]
    model = fit(values, 1, shapes="normal", smoothing=0)
    encoded = Observations.from_table(values, bins=5)._encoded
    codes_alone = type(encoded)(encoded.schema, encoded.block, named=False)
    means, covariances = fit(codes_alone, 1, shapes="normal", smoothing=0).moments()
    assert_allclose(means, model.moments()[0])
    expected = encoded.schema[0].numbers()[encoded.block.codes[0] - 1].var()
    assert covariances.item() == pytest.approx(expected)


def heaped():
    rng = np.random.default_rng(0)
    is_high = rng.random((600, 1)) < 0.5
    values = np.clip(np.round(rng.normal(2.3 + is_high, 0.6, (600, 4)) * 5) / 5, 1, 4)
    values[rng.random(600) < 0.2, 0] = 3.0
    return values


def likert():
    rng = np.random.default_rng(0)
    return np.clip(
        rng.normal(2.4 + 1.6 * (rng.random((600, 1)) < 0.4), 0.9, (600, 5)).round(), 1, 5
    )


@pytest.mark.filterwarnings("ignore:.*starts? of rank")
@pytest.mark.parametrize("values", [heaped(), likert()])
def test_a_class_on_one_value_does_not_win(values):
    found = select_rank(values, range(1, 6), shapes="normal", n_init=20)
    deviations = np.sqrt(found.best.moments(*range(4))[1].diagonal(axis1=1, axis2=2))
    assert deviations.min() > 1.01 * np.diff(np.unique(values)).min() / np.sqrt(12)
    if found.table["collapsed"].any():
        assert "shapes='ordinal'" in str(found)


def test_a_class_that_wins_by_a_heap_is_named():
    rng = np.random.default_rng(0)
    is_high = rng.random(600) < 0.5
    # The high class reaches the top of the scale.
    table = {n: (rng.normal(2.3 + is_high, 0.6) * 5).round().clip(5, 20) / 5 for n in "abcd"}
    table["a"][rng.random(600) < 0.2] = 3.0
    options = {"shapes": "normal", "n_init": 40}
    text = " ".join(str(select_rank(table, [2, 3], **options)).split())
    assert "most of class 2 sits on one value in 'b'" in text
    assert "variances='equal'" in text
    assert "one value" not in str(select_rank(table, [2], **options))
    assert "one value" not in str(select_rank(table, [2, 3], variances="equal", **options))


def test_a_collapse_that_no_start_avoids_is_named():
    rng = np.random.default_rng(0)
    table = {"debt": np.where(rng.random(500) < 0.5, 0, rng.normal(50, 5, 500).round())}
    with pytest.warns(FastPMFWarning, match="collapsed in 'debt'.*variances='equal'.*'ordinal'"):
        model = fit(table, 2, shapes="normal", smoothing=0)
    assert "collapsed in 'debt'" in str(model)
    assert "collapsed" not in str(fit(table, 2, shapes="normal", smoothing=0, variances="equal"))


def test_a_warm_start_keeps_equal_variances_unless_told():
    values = clouds(500)
    equal = fit(values, 3, shapes="normal", variances="equal", smoothing=0)
    assert np.ptp(equal.moments()[1], axis=0).max() == 0
    assert fit(values, init=equal).n_parameters == equal.n_parameters == 2 + 12 + 4
    assert fit(values, init=equal, variances="free").n_parameters == 2 + 12 + 12
    with pytest.warns(FastPMFWarning, match="there are none"):
        fit(values, 2, variances="equal")


def test_a_fit_that_only_narrowly_escapes_a_collapse_says_so():
    rng = np.random.default_rng(0)
    table = {
        "x": np.append(np.zeros(100), rng.normal(30, 3, 200).round()),
        "y": rng.normal(size=300),
    }
    options = {"shapes": "normal", "smoothing": 0}
    with pytest.warns(FastPMFWarning, match="collapse.*variances='equal'"):
        fit(table, 2, **options)
    equal = fit(table, 2, variances="equal", **options)
    with pytest.warns(FastPMFWarning, match="collapsed in 'x'"):
        fit(table, init=equal, variances="free")


@pytest.mark.parametrize("density", [False, True])
def test_a_lone_normal_has_its_own_density_however_far_out(density):
    values, far = np.random.default_rng(0).normal(70, 5, 1500), [70.0, 90.0, 120.0, -1e4]
    model = fit({"x": values, "same": [1] * 1500}, 1, shapes="normal", smoothing=0)
    normal = stats.norm(values.mean(), values.std())
    for new in far, far * 5:
        assert_allclose(model.log_prob({"x": new}, density=density), normal.logpdf(new))
    assert model.log_prob({"x": values}).sum() == pytest.approx(model.report.log_likelihood)
    assert_allclose(model.quantile({"same": 1}, "x", [1e-6, 0.5]), [normal.ppf([1e-6, 0.5])])


@pytest.mark.parametrize("n_copies", [1, 5])
@pytest.mark.parametrize("dependent", [None, [(0, 1)]])
def test_infinity_is_least_likely(dependent, n_copies):
    model = fit(clouds(500), 1, shapes="normal", dependent=dependent)
    found = model.log_prob({1: [100, 1e300, np.inf, -np.inf] * n_copies}, density=True)
    assert found[0] > found[1] > found[2] == found[3]


def test_a_finish_for_a_normal_target_is_judged_alike_in_any_unit():
    values, options = clouds(400), {"shapes": "normal", "target": 0, "n_threads": 1}
    searches = (fit(values * [unit, 1, 1, 1], **options).report.search for unit in (1, 1024))
    first, second = (next(trial for trial in search if trial.get("finish")) for search in searches)
    assert first["score"] - second["score"] == pytest.approx(np.log(1024), abs=0.01)
