"""The finish for a target."""

import io
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.linear_model import LogisticRegression

from fastpmf import FastPMFError, count_marginals, diagnostics, fit, load
from fastpmf._base import policy
from fastpmf._fit.plans.finishing import one_class_per_label
from fastpmf._fit.plans.request import Request
from fastpmf._fit.prepare import open_problem
from fastpmf._model.pmf import model_of, wrap
from fastpmf._solvers.finish.finisher import Finisher
from fastpmf._solvers.finish.quasi_newton import Position, minimise
from fastpmf.estimators import PMFClassifier
from tests import naive

pytestmark = pytest.mark.filterwarnings("ignore:Binned")


def logistic_rows(n_rows, seed):
    """The label follows the difference of two numbers that move together, which classes miss."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(n_rows, 1)) + 0.4 * rng.normal(size=(n_rows, 5))
    chances = special.expit(4 * (numbers[:, 0] - numbers[:, 1]))
    labels = np.where(rng.random(n_rows) < chances, "yes", "no")
    return pd.DataFrame(numbers, columns=[*"abcde"]).assign(y=labels)


def log_loss(model, rows):
    chances = model.predict_proba(rows, "y")
    return -np.log(np.where(rows["y"] == "yes", chances[:, 1], chances[:, 0])).mean()


def quadratics(penalty=0.0):
    """Return the objectives and gradients of three problems as a function, and their minima."""
    rng = np.random.default_rng(0)
    roots, sides = rng.normal(size=(3, 20, 6)), rng.normal(size=(3, 6, 1))
    hessians = roots.mT @ roots + penalty * np.eye(6)

    def evaluate(points):
        slopes = (hessians @ points[..., None] - sides)[..., 0]
        return (points * (slopes - sides[..., 0])).sum(axis=1) / 2, slopes

    return evaluate, np.linalg.solve(hessians, sides)[..., 0]


def descend_from_zero(evaluate, curvature, n_steps):
    start = Position(np.zeros((3, 6)), *evaluate(np.zeros((3, 6))))
    return minimise(evaluate, start, np.full((3, 6), curvature), n_steps, 1e-14)


def test_many_problems_are_minimised_at_once():
    evaluate, minima = quadratics()
    # The curvatures are guessed far too low, so the first steps fail.
    assert_allclose(descend_from_zero(evaluate, 0.01, 60).points, minima, atol=1e-6)


def test_a_descent_carries_over_to_another_penalty():
    found = descend_from_zero(quadratics(30)[0], 50.0, 3).penalised(10 - 30)
    evaluate = quadratics(10)[0]
    objectives, gradients = evaluate(found.points)
    assert_allclose(found.objectives, objectives)
    assert_allclose(found.gradients, gradients, atol=1e-12)
    assert len(found.history) == 3
    for steps, changes, _ in found.history:
        assert_allclose(changes, evaluate(steps)[1] - evaluate(0 * steps)[1], atol=1e-12)


@pytest.mark.parametrize(("target", "by_label"), [("y", False), ("y", True), ("n", True)])
def test_the_gradient_is_that_of_the_conditional_likelihood(target, by_label):
    rng = np.random.default_rng(0)
    rows = logistic_rows(200, 0).assign(n=rng.integers(4, size=200), t=rng.choice([*"pqr"], 200))
    rows = rows.mask(rng.random(rows.shape) < 0.2)
    with open_problem(rows, Request(shapes={"a": "normal", "b": "ordinal"})) as (problem, _):
        start = one_class_per_label(problem, target).as_start()
        if not by_label:
            start.array[:] = rng.random(start.array.shape)
            start.normalise()
        finisher = Finisher(problem, problem.schema.index(target), start, by_label, main=2.0)
        move, way = 0.1 * rng.normal(size=(2, *finisher.moves.shape))
        (low, _), (_, gradient), (high, _) = (
            finisher._evaluate(problem, move + step * way) for step in (-1e-5, 0, 1e-5)
        )
    assert (high - low) / 2e-5 == pytest.approx((gradient * way).sum(), rel=1e-6)


@pytest.mark.parametrize("validated", [False, True])
def test_the_default_matches_logistic_regression_where_that_is_the_truth(validated):
    train, test = logistic_rows(800, 0), logistic_rows(4000, 1)
    validation = logistic_rows(300, 2) if validated else None
    options = {"target": "y", "validation": validation, "dependent": None}
    finished, plain = fit(train, **options), fit(train, finish=None, **options)
    theirs = LogisticRegression(C=100).fit(train[[*"abcde"]], train["y"])
    best = -theirs.predict_log_proba(test[[*"abcde"]])[np.arange(4000), 1 * (test["y"] == "yes")]
    assert log_loss(finished, test) < best.mean() + 0.03
    assert log_loss(finished, test) < log_loss(plain, test) - 0.02
    assert "finished to predict 'y'" in str(finished)
    assert "finished" not in str(plain)
    tried = [trial.get("finish") for trial in finished.report.search]
    assert finished.report.settings["finish"]["penalty"] in tried


@pytest.mark.parametrize("options", [{}, {"rank": 4, "n_average": 2, "finish": 2}])
def test_saved_settings_replay_a_finish_on_any_number_of_threads(options):
    rows, stream = logistic_rows(400, 0), io.BytesIO()
    model = fit(rows, target="y", n_threads=1, **options)
    model.save(stream)
    settings = load(io.BytesIO(stream.getvalue())).report.settings
    again = fit(rows, **settings, n_threads=2)
    assert settings["finish"] is not None
    assert not again.report.search
    assert_array_equal(naive.stacked(again), naive.stacked(model))
    assert_array_equal(again.predict_proba(rows, "y"), model.predict_proba(rows, "y"))


@pytest.mark.parametrize("options", [{"rank": 3}, {"method": "em"}, {"smoothing": 0}])
def test_auto_finishes_only_where_the_choices_are_ours(options):
    assert fit(logistic_rows(300, 0), target="y", **options).report.settings["finish"] is None


def test_a_large_average_is_finished_as_well_in_single_precision(monkeypatch):
    rows = logistic_rows(2000, 0)
    start = fit(rows, 16, n_average=2, smoothing=1)
    options = {"init": start, "max_iter": 0, "target": "y", "finish": 3}
    exact = log_loss(fit(rows, **options), rows)
    monkeypatch.setattr(policy, "ROUGH_WORK", 0)
    rough = log_loss(fit(rows, **options), rows)
    assert rough != exact
    assert rough == pytest.approx(exact, abs=0.003)
    assert rough < log_loss(start, rows) - 0.01


def test_a_finish_keeps_an_ordinal_table_ordinal():
    model = fit(logistic_rows(400, 0), 3, shapes={"a": "ordinal"}, target="y", finish=1)
    table = model_of(model).finish.parameters.factor(0)
    slopes = np.diff(np.diff(np.log(table), axis=1), axis=0)
    assert_allclose(slopes, slopes[:1].repeat(len(slopes), axis=0), atol=1e-6)


def test_a_finished_classifier_takes_gaps_and_unlabelled_rows():
    rng, train, test = np.random.default_rng(0), logistic_rows(1500, 0), logistic_rows(2000, 1)
    features = train[[*"abcde"]].mask(rng.random((1500, 5)) < 0.1)
    found = PMFClassifier(dependent=None).fit(features, train["y"].mask(rng.random(1500) < 0.5))
    assert found.model_.report.settings["finish"] is not None
    assert found.score(test[[*"abcde"]], test["y"]) > 0.74
    assert_allclose(found.predict_proba(test[[*"abcde"]][:1] * np.nan), 0.5, atol=0.1)


def party_rows(n_rows, rng):
    """One answer all but tells the party, so a finish learns little of the others."""
    party = rng.random(n_rows) < 0.4
    lean = 2.0 * party - 1 + rng.normal(0, 0.8, n_rows)
    votes = {f"v{n}": lean * (-1) ** n + rng.normal(0, 0.7, n_rows) > 0 for n in range(15)}
    key = party ^ (rng.random(n_rows) < 0.04)
    return pd.DataFrame(votes).assign(key=key, party=party).astype(str)


def test_rows_with_many_gaps_are_predicted_as_well_as_with_no_finish():
    rng = np.random.default_rng(6)
    train, test = party_rows(300, rng), party_rows(3000, rng)
    finished, plain = (fit(train, target="party", finish=finish) for finish in ("auto", None))
    assert finished.report.settings["finish"] is not None
    few = test.drop(columns="party").where(rng.random((3000, 16)).argsort(axis=1) < 4)
    ours, theirs = ((m.predict(few, "party") == test["party"]).mean() for m in (finished, plain))
    assert ours > theirs - 0.01
    one_by_one = [finished.predict_proba(dict(few.iloc[n].dropna()), "party") for n in range(9)]
    assert_allclose(np.vstack(one_by_one), finished.predict_proba(few, "party")[:9])
    assert_allclose(finished.predict_proba({}, "party"), plain.predict_proba({}, "party"))


@pytest.mark.parametrize(
    "options",
    [{}, {"dependent": "auto"}, {"rank": 3, "finish": 1, "shapes": "normal"}],
    ids=["plain", "groups", "normal"],
)
def test_a_finish_changes_no_other_answer(options):
    rows, stream = logistic_rows(400, 0), io.BytesIO()
    fit(rows, target="y", **options).save(stream)
    finished = load(io.BytesIO(stream.getvalue()))
    plain = fit(rows, target="y", **{**options, "finish": None})
    assert_array_equal(naive.stacked(finished), naive.stacked(plain))
    assert_array_equal(finished.log_prob(rows), plain.log_prob(rows))
    assert_array_equal(finished.expect(rows, "a"), plain.expect(rows, "a"))
    assert log_loss(finished, rows) != log_loss(plain, rows)


def test_a_finish_stands_beside_a_group_of_numbers():
    rows, stream = logistic_rows(400, 0), io.BytesIO()
    rows["twin"] = rows["other"] = np.where(rows["c"] > 0, "high", "low")
    finish = fit(rows, target="y").report.settings["finish"]
    base = {**finish, "rank": 3, "init": "auto", "max_iter": 20}
    groups = [("a", "b"), ("twin", "other")]
    model = fit(rows, 2, target="y", dependent=groups, finish=base)
    model.save(stream)
    for each in load(io.BytesIO(stream.getvalue())), pickle.loads(pickle.dumps(model)):
        assert_array_equal(each.predict_proba(rows, "y"), model.predict_proba(rows, "y"))
    assert log_loss(model, rows) < log_loss(fit(rows, 2, dependent=groups), rows)


def test_every_query_of_the_target_uses_the_finish():
    rows = logistic_rows(400, 0).drop(columns="y")
    options = {"init": "target", "max_iter": 0, "smoothing": 1, "target": "a"}
    model, plain = (fit(rows, finish=finish, **options) for finish in (1, None))
    asked = rows.assign(a=np.nan, b=rows["b"].where(rows["c"] > -1))
    means, medians = model.expect(asked, "a"), model.quantile(asked, "a", 0.5)
    assert np.std(means - rows["a"]) < np.std(plain.expect(asked, "a") - rows["a"]) - 0.2
    assert np.std(medians - rows["a"]) < np.std(plain.quantile(asked, "a", 0.5) - rows["a"]) - 0.2
    assert_allclose(model.impute(asked, how="mean")["a"], means)
    assert_allclose(model.impute(asked, how="median")["a"], medians)
    assert_allclose(model.impute(asked, how="mode")["a"], model.predict(asked, "a"))


def test_tables_that_an_older_file_moved_in_place_are_not_analysed():
    rows, stream = logistic_rows(400, 0), io.BytesIO()
    model = model_of(fit(rows, 2, target="y", finish=3))
    wrap(replace(model, parameters=model.finish.parameters, finish=None)).save(stream)
    old = load(io.BytesIO(stream.getvalue()))
    assert_allclose(old.predict_proba(rows, "y"), wrap(model).predict_proba(rows, "y"))
    assert "makes its other answers worse" in " ".join(str(old).split())
    for analyse in diagnostics.standard_errors, diagnostics.bootstrap:
        with pytest.raises(FastPMFError, match="older file, and finished to predict 'y'"):
            analyse(old, rows)


def test_the_classes_beside_a_finish_have_their_errors():
    rows = logistic_rows(400, 0)
    errors = [
        diagnostics.bootstrap(fit(rows, 2, target="y", finish=finish), rows, n_draws=5).weights
        for finish in (3, None)
    ]
    assert_array_equal(errors[0].standard_error, errors[1].standard_error)


def test_a_callback_can_end_the_finish():
    stages = []

    def callback(state):
        stages.append(state.stage)
        return state.stage == "finish"

    fit(logistic_rows(200, 0), 2, target="y", finish=0.1, callback=callback)
    assert stages.count("finish") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"finish": 1}, "finish needs the variable to predict"),
        ({"init": "target"}, "needs the variable to predict"),
        ({"finish": {"penalty": 1}, "target": "y"}, "finish has the keys 'penalty'"),
        ({"finish": -1, "target": "y"}, "finish must be a finite number"),
        ({"finish": True, "target": "y"}, "finish must be a number"),
        ({"init": "target", "target": "y", "rank": 5}, "each of the 2 labels"),
    ],
)
def test_a_finish_that_cannot_be_had_is_refused(options, message):
    with pytest.raises(FastPMFError, match=message):
        fit(logistic_rows(50, 0), **options)


def test_marginals_cannot_be_finished():
    with pytest.raises(FastPMFError, match="need rows"):
        fit(count_marginals(logistic_rows(50, 0)), 2, target="y", finish=1)
