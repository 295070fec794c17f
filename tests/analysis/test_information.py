"""Standard errors from the information matrix, and survey designs."""

import io
import warnings
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from fastpmf import (
    Design,
    FastPMFError,
    FastPMFWarning,
    JointPMF,
    Observations,
    count_marginals,
    diagnostics,
    fit,
    impute_many,
    load,
    metrics,
    select_rank,
)
from fastpmf._analysis.errors.information import LEAST_INFORMATION, information_of
from tests import naive

pytestmark = pytest.mark.filterwarnings("ignore:Binned")
DESIGN = Design("w", "stratum", "psu")


def test_scores_and_information_are_the_likelihoods_derivatives():
    rng = np.random.default_rng(0)
    model = naive.random_model(rng, [2, 3, 2, 3], 2)
    codes, weights = rng.integers(-1, 2, (300, 4)), rng.integers(1, 4, 300).astype(float)
    terms, coefficients = (
        np.column_stack([np.ones(300), rng.normal(size=300)]),
        np.array([[0, 0.3], [0, -0.7]]),
    )
    block = Observations.from_codes(codes, [2, 3, 2, 3])._encoded.block
    found = information_of(
        model._model, replace(block, weights=weights, covariates=terms), coefficients
    )

    def log_probs(move):
        joint = special.log_softmax(
            terms @ (coefficients + np.outer(move[found.of_logit], [0, 1])), axis=1
        )
        for n, span in enumerate(found.spans):
            logits = np.log(model.factors[n]) + found.derivatives[n].scores @ move[span]
            joint += np.where(
                codes[:, n, None] < 0, 0, special.log_softmax(logits, axis=0)[codes[:, n]]
            )
        return special.logsumexp(joint, axis=1)

    steps = 1e-4 * np.eye(found.size)
    scores = np.array([log_probs(a) - log_probs(-a) for a in steps]).T / 2e-4
    hessian = [
        [
            weights @ (log_probs(a + b) - log_probs(a - b) - log_probs(b - a) + log_probs(-a - b))
            for a in steps
        ]
        for b in steps
    ]
    assert found.size == model.n_parameters + 1
    assert_allclose(found.project(np.eye(found.size)), scores, atol=1e-7)
    assert_allclose(found.matrix("outer"), (weights * scores.T) @ scores, atol=1e-5)
    assert_allclose(found.matrix("observed"), np.array(hessian) / -4e-8, atol=1e-3)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_pair_counts_give_the_covariance_of_the_rows_scores(is_sparse):
    rng, sizes, rank = np.random.default_rng(0), [3, 1, 4, 2, 5], 3
    model = naive.random_model(rng, sizes, rank)
    codes, weights = rng.integers(-1, sizes, (500, 5)), rng.random(500)
    block = replace(Observations.from_codes(codes, sizes)._encoded.block, weights=weights)
    found = information_of(model._model, block.sparse() if is_sparse else block)

    # Rows by classes by parameters.
    by_variable = [
        each.scores[column] * (column >= 0)[:, None, None]
        for each, column in zip(found.derivatives, codes.T, strict=True)
    ]
    scores = np.dstack([*by_variable, np.tile(np.eye(rank)[:, 1:], (500, 1, 1))])
    departures = scores - np.einsum("rf,rfk->rk", found.posterior, scores)[:, None]
    shares, values = weights[:, None] * found.posterior, rng.normal(size=(500, 2))
    hidden = np.einsum("rf,rfj,rfk->jk", shares, departures, departures)
    assert_allclose(found.matrix("observed"), found.complete - hidden, atol=1e-10)
    slopes = np.einsum("rf,rv,rfk->fvk", shares, values, departures)
    assert_allclose(found.posterior_slopes(values), slopes, atol=1e-10)
    for kind in "observed", "outer":
        columns = found.matrix(kind)[:, found.of_logit]
        assert_allclose(found.logit_columns(kind), columns, atol=1e-10)


def test_a_matrix_is_inverted_unless_some_direction_has_too_little_information():
    rng = np.random.default_rng(0)
    model = naive.random_model(rng, [3] * 4, 2)
    found = information_of(model._model, model.sample(200, seed=0)._encoded.block)
    directions = np.linalg.qr(rng.normal(size=(found.size,) * 2))[0]
    directions *= np.sqrt(found.complete.diagonal())[:, None]

    def with_least(share):
        return (directions * np.linspace(share, 1, found.size)) @ directions.T

    matrix = with_least(1.1 * LEAST_INFORMATION)
    assert_allclose(found.inverse(matrix), np.linalg.inv(matrix), rtol=1e-6)
    for share in 0.9 * LEAST_INFORMATION, 0, -0.1:
        with pytest.raises(FastPMFError, match="singular"):
            found.inverse(with_least(share))


def test_outer_errors_are_polcas(public_data):
    rows = pd.read_csv(public_data("lca/cheating.csv")).iloc[:, :4]
    found = diagnostics.standard_errors(
        fit(rows, 2, smoothing=0, tol=1e-13), rows, information="outer"
    )
    errors = [found.factors[name].standard_error[1, 1] for name in ("LIEEXAM", "FRAUD")]
    assert_allclose([found.weights.standard_error[1], *errors], [0.0792, 0.1873, 0.0880], rtol=0.01)


@pytest.mark.parametrize("information", ["observed", "outer", "sandwich"])
@pytest.mark.parametrize("shape", ["free", "smooth", "ordinal", "normal"])
def test_errors_agree_with_the_bootstrap_for_every_shape(shape, information):
    rng = np.random.default_rng(0)
    centres = 1.5 * (rng.random((2000, 1)) < 0.35)
    rows = rng.normal(centres, size=(2000, 4))
    rows = rows if shape == "normal" else np.clip(np.rint(rows), -1, 3)
    model = fit(rows, 2, shapes=shape, smoothing=0, n_init=2)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some probabilities are at 0 or 1")
        found = diagnostics.standard_errors(model, rows, information=information)
    drawn = diagnostics.bootstrap(model, rows, n_draws=100)
    assert_allclose(found.weights.standard_error, drawn.weights.standard_error, rtol=0.25)
    assert_allclose(found._means[0].standard_error, drawn._means[0].standard_error, rtol=0.3)
    ratios = found.factors[1].standard_error / drawn.factors[1].standard_error
    assert np.median(ratios) == pytest.approx(1, abs=0.2)


def test_intervals_cover():
    truth, inside = JointPMF([0.6, 0.4], [[[0.2, 0.8], [0.8, 0.2]]] * 6), []
    for seed in range(60):
        rows = truth.sample(500, seed=seed)
        model = fit(rows, 2, n_init=2)
        found, order = diagnostics.standard_errors(model, rows), metrics.match_classes(model, truth)
        for name, each in found.factors.items():
            inside.append(
                (each.low[:, order] < truth.factors[name])
                & (truth.factors[name] < each.high[:, order])
            )
    assert 0.93 < np.mean(inside) < 0.97


def test_a_probability_at_the_boundary_is_held_and_still_gets_an_interval():
    rows = Observations.from_table({"a": ["x"] * 100, "b": [0, 1] * 50}, levels={"a": ["x", "y"]})
    model = fit(rows, 1)
    with pytest.warns(FastPMFWarning, match="at 0 or 1, in 'a'.*held fixed"):
        found = diagnostics.standard_errors(model, rows)
    assert_array_equal(found.factors["a"].standard_error, 0)
    limits = [found.factors["a"].high[1], 1 - found.factors["a"].low[0]]
    assert_allclose(limits, 1.96**2 / (100 + 1.96**2), rtol=0.01)
    assert_allclose(found.factors["b"].standard_error, 0.05, rtol=1e-3)
    assert "low" in diagnostics.profile_table(model, uncertainty=found)


def test_models_and_rows_without_standard_errors_are_refused(rows):
    model, few = (
        fit(rows, 3),
        JointPMF([0.5, 0.3, 0.2], [[[0.9, 0.2, 0.5], [0.1, 0.8, 0.5]]] * 4).sample(500, seed=0),
    )
    cases = {
        "not the rows that the model was fitted on: it had 3,000 rows": (model, rows[:2000]),
        "their likelihood differs": (model, model.sample(3000, seed=0)),
        "an average of fits": (fit(rows, 2, n_average=2), rows),
        "from CNMF": (fit(rows, 2, method="cnmf"), rows),
        "not identified": (fit(few, 3), few),
        "needs rows": (model, count_marginals(rows)),
    }
    for message, arguments in cases.items():
        with pytest.raises(FastPMFError, match=message):
            diagnostics.standard_errors(*arguments)


@pytest.fixture(scope="module")
def survey():
    """Classes that go by cluster, with weights that stand for a population."""
    rng = np.random.default_rng(0)
    cluster = np.arange(1200) // 20
    is_second = rng.random(1200) < rng.beta(1, 2, 60)[cluster]
    items = (rng.random((1200, 5)) < 0.15 + 0.7 * is_second[:, None]).astype(int)
    design = {"w": 900 * rng.lognormal(0, 0.5, 1200), "stratum": cluster // 4, "psu": cluster % 4}
    return pd.DataFrame(items).add_prefix("q").assign(**design)


def test_one_class_gives_the_survey_packages_shares_and_errors(public_data):
    rows = pd.read_csv(public_data("survey/nhanes.csv"))
    names, design = ["Diabetes", "Smoke100"], Design("WTMEC2YR", "SDMVSTRA", "SDMVPSU")
    model = fit(rows[[*names, design.weight, design.strata, design.cluster]], 1, design=design)
    found = [diagnostics.standard_errors(model, rows).factors[name] for name in names]
    assert_allclose([each.value[1, 0] for each in found], [0.107959, 0.442952], atol=1e-6)
    assert_allclose([each.standard_error[1, 0] for each in found], [0.004178, 0.010579], atol=1e-6)


def test_a_design_scales_its_weights_in_every_function(survey, tmp_path):
    survey.to_csv(tmp_path / "s.csv", index=False)
    weights = survey["w"] / survey["w"].mean()
    expected = fit(survey.iloc[:, :5], 2, sample_weight=weights, init="spa")
    sources = (
        survey,
        tmp_path / "s.csv",
        Observations.from_table(survey, drop_identifiers=False),
        lambda: [survey[:500], survey[500:]],
        dd.from_pandas(survey, 2),
    )
    for data in sources:
        model = fit(data, 2, design=DESIGN, init="spa")
        assert model.variables == expected.variables
        assert_allclose(naive.stacked(model), naive.stacked(expected), atol=1e-7)
        assert "to 1,200 rows" in str(model)


def test_a_model_remembers_its_design(survey):
    stream = io.BytesIO()
    select_rank(survey, [2], design=DESIGN).best.save(stream)
    model = load(io.BytesIO(stream.getvalue()))
    assert model.report.settings["design"] == DESIGN
    assert "Design: weight 'w', strata 'stratum', cluster 'psu'." in str(model)
    assert_allclose(
        naive.stacked(fit(survey, **model.report.settings)), naive.stacked(model), atol=1e-7
    )
    for diagnose in diagnostics.average_posterior, diagnostics.bivariate_residuals:
        np.testing.assert_equal(diagnose(model, survey), diagnose(model, survey, design=DESIGN))
    assert diagnostics.identifiability(model, survey).identified
    with pytest.raises(FastPMFError, match="design names 'psu', which is not a column"):
        diagnostics.bootstrap(model, survey.drop(columns="psu"))


def test_the_sandwich_and_the_bootstrap_both_see_the_clusters(survey):
    model = fit(survey, 2, design=DESIGN)
    sandwich, drawn = (
        diagnostics.standard_errors(model, survey),
        diagnostics.bootstrap(model, survey),
    )
    with pytest.warns(FastPMFWarning, match="ignores the design"):
        naive_errors = diagnostics.standard_errors(model, survey, information="observed")
    assert_allclose(sandwich.weights.standard_error, drawn.weights.standard_error, rtol=0.1)
    assert (sandwich.weights.standard_error > 2 * naive_errors.weights.standard_error).all()


def test_without_clusters_each_row_is_a_unit():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"a": rng.integers(2, size=90), "w": rng.lognormal(size=90), "s": np.arange(90) % 3}
    )
    model = fit(rows, 1, smoothing=0, design=Design("w", "s"))
    parts = rows["w"] * (rows["a"] - model.marginal("a")[1]) / rows["w"].sum()
    expected = np.sqrt(30 * parts.groupby(rows["s"]).var().sum())
    assert_allclose(diagnostics.standard_errors(model, rows).factors["a"].standard_error, expected)


def test_population_weights_of_a_design_choose_the_samples_rank(survey):
    rows = survey.drop(columns=["stratum", "psu"])
    found = select_rank(rows, range(1, 5), design=Design("w"), n_folds=3)
    assert found.best.rank == 2
    assert "g2" not in found.table
    assert "none is valid" in " ".join(str(found).split())


def test_imputation_follows_a_design(survey):
    rows = survey.assign(q0=survey["q0"].mask(survey.index % 5 == 0))
    first, second = impute_many(rows, 2, design=DESIGN)
    assert not first["q0"].isna().any()
    assert not first.equals(second)
    assert first["w"].equals(rows["w"])


def test_a_design_that_cannot_be_used_is_refused(survey):
    lonely = survey[(survey["stratum"] != 3) | (survey["psu"] == 0)]
    gappy = survey.assign(psu=survey["psu"].mask(survey.index == 7))
    cases = {
        "only one cluster.*: 3. Merge": lambda: diagnostics.bootstrap(
            fit(lonely, 2, design=DESIGN), lonely
        ),
        "Entry 7 has no cluster in 'psu'": lambda: diagnostics.standard_errors(
            fit(gappy, 2, design=DESIGN), gappy
        ),
        "design names 'wt'": lambda: fit(survey, 2, design=Design("wt")),
        "takes no others": lambda: fit(survey, 2, design=DESIGN, sample_weight="w"),
        "must be a fastpmf.Design": lambda: fit(survey, 2, design="w"),
        "a column's name": lambda: Design(survey["w"]),
        "not valid under a design": lambda: select_rank(survey, [2], design=DESIGN, n_bootstrap=99),
        "Marginals have no rows": lambda: fit(
            count_marginals(survey.iloc[:, :5]), 2, design=DESIGN
        ),
    }
    for message, call in cases.items():
        with pytest.raises(FastPMFError, match=message):
            call()
