"""Choosing a rank, and trusting the result."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2_contingency

from fastpmf import (
    FastPMFError,
    JointPMF,
    Marginals,
    Observations,
    count_marginals,
    datasets,
    diagnostics,
    fit,
    plot,
    select_rank,
)
from tests import naive


@pytest.fixture(scope="module")
def clear():
    """Two classes that six binary items tell apart."""
    return JointPMF([0.6, 0.4], [[[0.85, 0.2], [0.15, 0.8]]] * 6)


def test_indices_match_polca(public_data):
    found = select_rank(public_data("lca/carcinoma.csv"), range(1, 5))
    columns = np.array([found.table[name][1:3] for name in ("n_parameters", "aic", "bic", "g2")])
    assert_allclose(
        columns.T,
        [[15, 664.5137, 706.0739, 62.3654], [23, 633.41, 697.1357, 15.2617]],
        atol=0.01,
        rtol=0,
    )
    assert found.best is found.models[3]
    assert "BIC prefers rank 3" in str(found)
    assert_allclose(
        select_rank(public_data("lca/gss82.csv"), [1]).table["sabic"], 5767.951, atol=0.01, rtol=0
    )


def test_indices_match_their_definitions(clear):
    data = clear.sample(500, seed=0)
    found = select_rank(data, [2], n_init=7)
    row, model = {name: own[0] for name, own in found.table.items()}, found.best
    expected, posterior = 500 * naive.joint_table(model).ravel(), model.posterior(data)
    seen = np.bincount(np.ravel_multi_index(data.to_codes().T, (2,) * 6), minlength=64)
    assert_allclose(row["chi2"], ((seen - expected) ** 2 / expected).sum())
    assert_allclose(row["entropy"], 1 + (posterior * np.log(posterior)).sum() / (500 * np.log(2)))
    assert_allclose(row["caic"], row["bic"] + 13)
    assert (row["df"], row["n_starts"], row["n_best"]) == (63 - 13, 7, 7)


@pytest.mark.filterwarnings("ignore:The data does not support")
def test_cross_validation_and_the_bootstrap_test_find_the_rank_despite_gaps(clear):
    data = datasets.make_observations(clear, 600, observed=0.8)
    found = select_rank(data, [1, 2, 3], criterion="cv", n_bootstrap=19)
    assert found.best.rank == 2
    assert found.table["p_value"][1] == 0.05 < found.table["p_value"][2]
    assert "g2" not in found.table


def test_bootstrap_errors_of_one_class_are_binomial():
    table = {"a": ["x", "y"], "n": [300, 700]}
    found = diagnostics.bootstrap(
        fit(table, 1, smoothing=0, sample_weight="n"), table, n_draws=800
    ).factors["a"]
    error = np.sqrt(0.3 * 0.7 / 1000)
    assert_allclose(found.standard_error, error, rtol=0.1)
    assert_allclose(
        [found.low[0, 0], found.high[0, 0]], 0.3 + np.array([-1.96, 1.96]) * error, atol=0.005
    )


@pytest.mark.parametrize("method", ["em", "spa"])
def test_bootstrap_matches_classes_at_any_thread_count(method):
    truth = datasets.make_model(5, 4, 2, off_diagonal=0)  # Equal weights invite label switching.
    data = truth.sample(3000, seed=0)
    model = fit(data, 2, method=method)
    one, two = (diagnostics.bootstrap(model, data, n_draws=30, n_threads=n) for n in (1, 2))
    table = pd.DataFrame(diagnostics.profile_table(model, uncertainty=one))
    assert 0 < table.standard_error.max() < 0.06
    assert (
        table.set_index(["variable", "level", "class"]).probability[3, 2, 1]
        == model.factors[3][2, 1]
    )
    assert (
        diagnostics.weight_table(model, uncertainty=two)["low"].tolist() == one.weights.low.tolist()
    )


def test_a_planted_dependence_tops_the_residuals(clear):
    codes = clear.sample(2000, seed=0).to_codes()
    codes[::2, 4] = codes[::2, 1]
    model = fit(codes, 2)
    for data in codes, count_marginals(codes):
        table = diagnostics.bivariate_residuals(model, data)
        assert (table["first"][0], table["second"][0]) == (1, 4)
    independent = diagnostics.bivariate_residuals(fit(codes, 1, smoothing=0), codes)
    assert_allclose(
        independent["chi2"][0], chi2_contingency(pd.crosstab(codes[:, 1], codes[:, 4]), False)[0]
    )


def test_average_posterior():
    model = JointPMF([0.5, 0.5, 0], [[[0.9, 0.3, 1], [0.1, 0.7, 0]]])
    expected = [[0.75, 0.25, 0], [0.125, 0.875, 0], [0, 0, 0]]
    assert_allclose(diagnostics.average_posterior(model, [[0], [1], [1]]), expected)


@pytest.mark.parametrize(
    ("sizes", "rank", "freedom", "jacobian"),
    [
        ([2] * 4, 3, 1, 13),
        ([2] * 4, 2, 6, 9),
        ([2] * 3, 2, 0, 7),
        ([4, 4], 2, 2, 11),
        ([2] * 3, 3, -4, 7),
        ([3] * 30, 4, 3**30 - 244, 243),
    ],
)
def test_known_identifiability(sizes, rank, freedom, jacobian):
    model = naive.random_model(np.random.default_rng(0), sizes, rank)
    found = diagnostics.identifiability(model)
    assert (found.degrees_of_freedom, found.jacobian_rank) == (freedom, jacobian)
    assert (
        found.identified == (jacobian == model.n_parameters) == ("not identified" not in str(found))
    )


def test_a_fit_of_four_binary_items_with_three_classes_is_not_identified(public_data):
    path = public_data("lca/values.csv")
    assert diagnostics.identifiability(fit(path, 3, smoothing=0), path).identified is False


def test_what_is_observed_together_matters(clear):
    codes = clear.sample(900, seed=0).to_codes()
    codes[np.arange(6) // 2 != np.arange(900)[:, None] % 3] = -1
    found = diagnostics.identifiability(clear, Observations.from_codes(codes, 2))
    assert (found.identified, found.jacobian_rank) == (False, 9)
    assert ("Theorem 2", "All pairs are available", "fails", "12 are absent") in found.checks


def test_theorems_on_a_separable_model():
    truth = datasets.make_model(5, 10, 5, off_diagonal=0)
    found = diagnostics.identifiability(truth, error=0.1, delta=2 / np.e**4)
    statuses = {
        name: [c.status for c in found.checks if c.theorem == name]
        for name in ("Theorem 1", "Theorem 2")
    }
    assert statuses == {
        "Theorem 1": ["holds", "holds", "not checked", "holds", "holds"],
        "Theorem 2": ["holds"] * 4,
    }
    assert (found.separability, found.rows_for_pairs) == (
        0,
        pytest.approx(2 * 3**2 / 0.1**2, abs=1),
    )
    assert "Theorem 2 guarantees recovery" in found.theorems
    assert len(str(found).splitlines()) <= 4
    pairs = Marginals.from_tables({(0, 1): truth.marginal(0, 1)})
    assert diagnostics.identifiability(truth, pairs).identified is None


def test_averaged_models_are_not_interpreted(rows):
    with pytest.raises(FastPMFError, match="integer rank"):
        diagnostics.bootstrap(fit(rows, 2, n_average=2), rows)


def test_labels_stay_text_in_figures_and_html(clear):
    odd = "<b>&$x$ \\frac{$"
    model = JointPMF(
        clear.weights,
        {f"{odd}{n}": a for n, a in clear.factors.items()},
        levels=[[odd, "$\\bad$"]] * 6,
    )
    data = model.sample(300, seed=0)
    selection = select_rank(data, [1, 2])
    drawn = [plot.profiles(model), plot.residuals(diagnostics.bivariate_residuals(model, data))]
    assert all(odd in axes.get_yticklabels()[0].get_text() for axes in drawn)
    for axes in *drawn, plot.criteria(selection), plot.convergence(selection.best):
        axes.figure.savefig(io.BytesIO())
    assert "<b>&$" not in model._repr_html_()
    assert "&lt;b&gt;&amp;" in model._repr_html_()


def test_classes_with_many_zeros_are_identified():
    rng = np.random.default_rng(0)
    factors = [np.eye(6)[:, rng.permutation(6)[:4]] for _ in range(32)]
    for factor in factors:
        factor[:, :2] = rng.dirichlet(np.ones(6), 2).T
    assert diagnostics.identifiability(JointPMF(np.full(4, 0.25), factors)).identified


@pytest.mark.parametrize("groups", [[("a", "b")], [("a", "b"), ("c", "d")]])
def test_a_group_of_labels_is_identified_as_one_variable(groups):
    truth = JointPMF([0.6, 0.4], dict.fromkeys("abcd", ((0.9, 0.2), (0.1, 0.8))))
    rows = truth.sample(1000, seed=0).to_table("pandas")
    rows["b"] = rows["b"].mask(rows.index % 7 == 0)
    selection = select_rank(rows, [2], dependent=groups, n_init=3)
    # Two classes need three variables.
    is_enough = len(groups) == 1
    for data in None, rows:
        found = diagnostics.identifiability(selection.best, data)
        assert (found.identified, found.n_parameters) == (is_enough, selection.best.n_parameters)
    assert ("not identified" not in " ".join(str(selection).split())) == is_enough
    with pytest.raises(FastPMFError, match="Pass the rows"):
        diagnostics.identifiability(selection.best, count_marginals(rows))


def test_identifiability_takes_lone_numbers_and_refuses_a_group_of_them():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.binomial(6, rng.choice([0.2, 0.7], (500, 1)), (500, 3)), None, [*"abc"])
    options = {"shapes": "normal", "variances": "equal", "n_init": 2}
    assert diagnostics.identifiability(fit(rows, 2, **options), rows).identified
    with pytest.raises(FastPMFError, match="group of numbers 'a', 'c'"):
        diagnostics.identifiability(fit(rows, 2, dependent=[("a", "c")], **options))
