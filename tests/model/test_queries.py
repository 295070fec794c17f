"""Queries against brute force on the full joint table."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import FastPMFError, FastPMFWarning, JointPMF, Observations
from tests import naive


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    sizes = draw(st.lists(st.integers(1, 4), min_size=2, max_size=5))
    model = naive.random_model(rng, sizes, draw(st.integers(1, 10)))
    codes = naive.random_codes(rng, sizes, draw(st.sampled_from([1, 9, 150])), 0.6)
    return model, codes, np.where(codes < 0, np.nan, codes), draw(st.integers(0, len(sizes) - 1))


def given_row(table, row):
    return table[tuple(slice(None) if code < 0 else slice(code, code + 1) for code in row)]


def conditionals(model, codes, target):
    hidden, table = codes.copy(), naive.joint_table(model)
    hidden[:, target] = -1
    parts = [np.moveaxis(given_row(table, row), target, 0) for row in hidden]
    return np.array([part.reshape(len(part), -1).sum(axis=1) / part.sum() for part in parts])


@given(cases())
def test_log_prob_and_posterior(case):
    model, codes, table, _ = case
    factors = list(model.factors.values())
    alone = [JointPMF([1], [a[:, [f]] for a in factors]) for f in range(model.rank)]
    tables = [w * naive.joint_table(own) for w, own in zip(model.weights, alone, strict=True)]
    joint = np.array([[given_row(own, row).sum() for own in tables] for row in codes])
    assert_allclose(model.log_prob(table), np.log(joint.sum(axis=1)), atol=1e-12)
    assert_allclose(model.posterior(table), joint / joint.sum(axis=1, keepdims=True))


@given(cases())
def test_predictions(case):
    model, codes, table, target = case
    expected = conditionals(model, codes, target)
    assert_allclose(model.predict_proba(table, target), expected)
    assert_array_equal(model.predict(table, target), expected.argmax(axis=1))
    assert_allclose(model.expect(table, target), expected @ model.levels[target])


@given(cases())
def test_impute(case):
    model, codes, table, target = case
    expected, gaps = conditionals(model, codes, target), codes[:, target] < 0
    for how, filled in ("mode", expected.argmax(axis=1)), ("mean", expected @ model.levels[target]):
        column = model.impute(table, how=how)[:, target]
        assert_allclose(column, np.where(gaps, filled, codes[:, target]))


@given(cases(), st.data())
def test_marginal(case, data):
    model = case[0]
    names = data.draw(st.lists(st.sampled_from(model.variables), min_size=1, unique=True))
    expected = np.einsum(naive.joint_table(model), list(model.variables), names)
    assert_allclose(model.marginal(*names), expected)


@given(cases())
def test_condition(case):
    model, codes, _, _ = case
    evidence = {n: code for n, code in enumerate(codes[0]) if code >= 0}
    rest, expected = model.condition(evidence), given_row(naive.joint_table(model), codes[0])
    assert rest.variables == tuple(n for n in model.variables if n not in evidence)
    assert_allclose(np.ravel(naive.joint_table(rest)), expected.ravel() / expected.sum())


def test_samples_and_sampled_gaps_follow_the_joint_table():
    model = naive.random_model(np.random.default_rng(0), [2, 3, 2], 2)
    table = naive.joint_table(model)
    drawn = np.ravel_multi_index(model.sample(100_000, seed=0).to_codes().T, table.shape)
    assert_allclose(np.bincount(drawn) / 1e5, table.ravel(), atol=0.005)
    filled = model.impute(np.tile([1, np.nan, np.nan], (100_000, 1)), how="sample", seed=0)
    drawn = np.ravel_multi_index(filled[:, 1:].astype(int).T, (3, 2))
    assert_allclose(np.bincount(drawn) / 1e5, table[1].ravel() / table[1].sum(), atol=0.005)


@pytest.fixture
def certain():
    factors = {"a": [[1, 0], [0, 1]], "b": [[1, 0], [0, 1]], "c": [[0.9, 0.2], [0.1, 0.8]]}
    return JointPMF([0.7, 0.3], factors, levels={"a": ["x", "y"], "b": ["x", "y"]})


def test_impossible_evidence(certain):
    row = {"a": "x", "b": "y", "c": None}
    assert certain.log_prob(row) == -np.inf
    with pytest.warns(FastPMFWarning, match="probability zero"):
        assert_allclose(certain.predict_proba(row, "c"), [[0.69, 0.31]])
    with pytest.warns(FastPMFWarning, match="probability zero"):
        assert_allclose(certain.condition({"a": "x", "b": "y"}).weights, [0.7, 0.3])


def test_an_empty_row_has_the_class_weights_and_log_prob_zero():
    model = naive.random_model(np.random.default_rng(1), [2, 3], 13)
    assert model.log_prob([[None, None]])[0] == 0
    assert_allclose(model.posterior([[None, None]])[0], model.weights)


@pytest.mark.parametrize(("empty", "n"), [({}, 1), ([{}, {}], 2), (pd.DataFrame(index=[4, 5]), 2)])
def test_no_evidence_gives_the_class_weights_answer(certain, empty, n):
    assert_allclose(certain.posterior(empty), [certain.weights] * n)
    assert_allclose(certain.predict_proba(empty, "c"), [certain.marginal("c")] * n)
    assert_allclose(certain.predict_proba({"c": [0] * n}, "c"), [certain.marginal("c")] * n)
    assert_allclose(certain.expect(empty, "c"), [0.31] * n)
    assert certain.log_prob(empty, density=True).tolist() == [0] * n
    assert certain.quantile(empty, "c", 0.9).tolist() == [1] * n
    assert len(certain.impute(empty)) == len(empty)
    assert_allclose(certain.condition({}).weights, certain.weights)


def test_columns_match_by_name_and_values_by_label(certain):
    expected = certain.posterior([["y", None, 1]])
    assert_array_equal(certain.posterior({"c": [1.0], "extra": [[1]], "a": ["y"]}), expected)
    assert_array_equal(certain.posterior(Observations.from_table({"c": [1], "a": ["y"]})), expected)
    assert_array_equal(certain.posterior([{"a": "y", "c": True}]), expected)


@pytest.mark.parametrize("wrap", [dict, Observations.from_table])
def test_unseen_labels(certain, wrap):
    data = wrap({"a": ["z", "z"], "c": [0, None]})
    with pytest.warns(FastPMFWarning, match="'z' in 'a'") as caught:
        assert_allclose(certain.log_prob(data), np.log([0.69 * 0.15, 0.15]))
    assert len(caught) == 1
    assert caught[0].filename == __file__
    with pytest.raises(FastPMFError, match="'z' in 'a'"):
        certain.log_prob(data, unknown="error")
    assert certain.predict(data, "a").tolist() == ["x", "x"]
    filled = certain.impute(data, unknown="ignore")
    assert list((filled if wrap is dict else filled.to_table())["a"]) == ["z", "z"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda m: m.posterior({"other": 1}), "none of the model's variables"),
        (lambda m: m.posterior([["x", "x"]]), "2 unnamed columns"),
        (lambda m: m.predict({"a": "x"}, 0), "no variable 0"),
        (lambda m: m.expect({"c": 0}, "a"), "not numbers"),
        (lambda m: m.condition({"a": "xx"}), "Did you mean 'x'"),
        (lambda m: m.condition({"d": 1}), "no variable 'd'"),
        (lambda m: m.marginal("a", "a"), "duplicates"),
        (lambda m: m.impute({"a": None}, how="middle"), "how cannot be"),
        (lambda m: m.log_prob({"a": "x"}, unknown="skip"), "unknown cannot be"),
        (lambda m: m.sample(-1), "at least 0"),
        (lambda m: JointPMF([0.5, 0.6], m.factors), "sum to 1.1"),
        (lambda m: JointPMF([1], m.factors), "one column per weight"),
        (lambda m: JointPMF([1], [[[0.5], [0.6]]]), "sums to 1.1"),
        (lambda m: JointPMF([1], [[[np.nan], [1]]]), "finite"),
        (lambda m: JointPMF([1], [np.full((50, 1), 0.02)] * 9).marginal(*range(9)), "GB"),
    ],
)
def test_bad_queries(certain, query, message):
    with pytest.raises(FastPMFError, match=message):
        query(certain)


def test_a_model_is_immutable_even_after_pickling(certain):
    assert certain.factors["a"].shape == (2, 2)
    for model in certain, pickle.loads(pickle.dumps(certain)):
        with pytest.raises(ValueError, match="read-only"):
            model.factors["a"][0, 0] = 0.5
        with pytest.raises(TypeError):
            model.levels["a"] = ()
        with pytest.raises(AttributeError):
            model.weights = [1]


def test_the_summary_says_what_sets_a_class_apart(certain):
    assert "Class 1: 30.0%\n  100% (30% overall)  a = y" in str(certain)
