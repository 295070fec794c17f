"""The finish for groups of numbers."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.metrics import r2_score

from fastpmf import Design, fit, load
from fastpmf._kernels.experts import experts_pass
from fastpmf._model.finished import Experts
from fastpmf._model.pmf import model_of
from fastpmf.estimators import PMFClassifier

FEATURES = [*"abcd", "shop"]


def sales(n_rows, seed):
    """A number that bends, and that a label with no order shifts; and rings that no line parts."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, 4)) + rng.normal(size=(n_rows, 1))
    shop = rng.integers(6, size=n_rows)
    mean = np.abs(x[:, 0]) + x[:, 1] - x[:, 2] + np.array([0, 2, -1, 1, -2, 0])[shop]
    table = pd.DataFrame(x, columns=[*"abcd"]).assign(shop=np.array([*"uvwxyz"])[shop])
    ring = np.digitize(np.hypot(x[:, 0] - x[:, 1], x[:, 2] - x[:, 3]), [1.2, 2.2])
    return table.assign(y=mean + rng.normal(0, 0.2, n_rows)), np.array([*"pqr"])[ring]


@pytest.fixture(scope="module")
def model():
    return fit(sales(2500, 0)[0], target="y", n_threads=1)


@pytest.mark.parametrize("has_lines", [True, False])
def test_the_kernel_agrees_with_numpy_and_its_slopes_with_differences(has_lines):
    rng, n_rows, rank, n_entries = np.random.default_rng(0), 50, 32, 7
    numbers, cells = rng.normal(size=(n_rows, 3)), rng.integers(3, n_entries, (n_rows, 2))
    odds, heights, errors = rng.normal(size=(3, n_rows, rank))
    sharpness, weights = rng.uniform(0.5, 2, (n_rows, rank)), rng.integers(3, size=n_rows)
    rounding = rng.random(n_rows) / 10
    move, way = 0.3 * rng.normal(size=(2, 2 * n_entries + 2, rank))

    def loss(move):
        tilts, shifts, (widths, heats) = np.split(move, [n_entries, -2])
        tilt, shift = (numbers @ line[:3] + line[cells].sum(axis=1) for line in (tilts, shifts))
        squares = ((errors - shift) ** 2 + rounding[:, None]) * (sharpness / np.exp(widths)) ** 2
        logs = special.log_softmax(heats * odds + tilt, axis=1) + heights
        return -weights @ special.logsumexp(logs - has_lines * (widths + squares / 2), axis=1)

    given = rounding, odds, heights, errors[: n_rows * has_lines], sharpness, weights, move
    slopes = np.zeros(move.shape, np.float32)
    singles = [np.float32(each) for each in (*given, np.exp(-move[-2]))]
    found = experts_pass(np.float32(numbers), np.uint32(cells), *singles, slopes)
    assert found == pytest.approx(loss(move), rel=1e-5)
    slope = (loss(move + 1e-6 * way) - loss(move - 1e-6 * way)) / 2e-6
    assert (slopes * way).sum() == pytest.approx(slope, rel=1e-3)


def test_it_nears_the_noise_and_its_intervals_cover(model):
    test = sales(2000, 1)[0]
    plain = fit(sales(2500, 0)[0], target="y", finish=None, n_threads=1)
    assert isinstance(model_of(model).finish, Experts)
    ours, theirs = ((each.expect(test, "y") - test.y).std() for each in (model, plain))
    assert ours < min(theirs, 0.22)
    low, high = model.quantile(test, "y", [0.05, 0.95]).T
    assert 0.87 < test.y.between(low, high).mean() < 0.95
    assert_array_equal(model.log_prob(test), plain.log_prob(test))


def test_its_answers_agree_with_each_other_and_for_one_row(model):
    test = sales(40, 1)[0].mask(np.random.default_rng(0).random((40, 6)) < 0.2)
    means, chances = model.expect(test, "y"), model.predict_proba(test, "y")
    assert_allclose(chances.sum(axis=1), 1)
    assert_allclose(chances @ model_of(model).schema["y"].numbers(), means, atol=0.25)
    assert_allclose(model.impute(test.assign(y=np.nan), how="mean").y, means)
    for n in range(5):
        assert model.expect(test.iloc[n].to_dict(), "y") == pytest.approx(means[n], abs=1e-3)
    assert model.expect({"a": None}, "y") == pytest.approx(stats.halfnorm.mean() * 2**0.5, abs=0.4)


@pytest.mark.parametrize("hidden", [0.1, 0.3, 0.6])
def test_rows_with_gaps_are_predicted_as_well_as_with_no_finish(model, hidden):
    test = sales(3000, 1)[0]
    gappy = test[FEATURES].mask(np.random.default_rng(2).random((3000, 5)) < hidden)
    plain = fit(sales(2500, 0)[0], target="y", finish=None, n_threads=1)
    ours, theirs = (r2_score(test.y, each.expect(gappy, "y")) for each in (model, plain))
    assert ours > theirs - 0.02
    low, high = model.quantile(gappy, "y", [0.05, 0.95]).T
    assert test.y.between(low, high).mean() > 0.85


def test_a_file_keeps_it_and_its_settings_replay_it_on_two_threads(model):
    test, stream = sales(100, 1)[0], io.BytesIO()
    model.save(stream)
    loaded = load(io.BytesIO(stream.getvalue()))
    again = fit(sales(2500, 0)[0], **loaded.report.settings, n_threads=2)
    assert_array_equal(loaded.expect(test, "y"), model.expect(test, "y"))
    assert_array_equal(again.expect(test, "y"), model.expect(test, "y"))


@pytest.mark.parametrize("door", ["gaps", "weights", "design", "stream", "given rank"])
def test_it_is_fitted_through_every_door(door):
    rng, (train, _), test = np.random.default_rng(0), sales(1500, 0), sales(500, 1)[0]
    weights = rng.lognormal(0, 0.5, 1500)
    data, options = {
        "gaps": (train.mask(rng.random(train.shape) < 0.1), {}),
        "weights": (train, {"sample_weight": weights}),
        "design": (train.assign(w=weights), {"design": Design(weight="w")}),
        "stream": (lambda: iter([train[:700], train[700:]]), {}),
        "given rank": (train, {"rank": 8, "dependent": [(*"abcd", "y")], "finish": 3}),
    }[door]
    model = fit(data, target="y", **options)
    assert isinstance(model_of(model).finish, Experts)
    assert r2_score(test.y, model.expect(test, "y")) > 0.93


def test_the_classifier_parts_what_only_pairs_of_numbers_tell():
    (train, labels), (test, truth) = sales(2000, 0), sales(1000, 1)
    found = PMFClassifier().fit(train[FEATURES], labels)
    assert isinstance(model_of(found.model_).finish, Experts)
    assert found.score(test[FEATURES], truth) > 0.92
