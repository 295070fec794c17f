"""The contest between EM and classes from singular vectors, on held-out ratings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastpmf
from fastpmf._base import policy
from fastpmf._fit.tuning import choose
from fastpmf._fit.tuning.holdout import Fold
from fastpmf._fit.tuning.rival import Rival
from fastpmf._model.pmf import model_of
from fastpmf.recommender import Recommender


def rival_of(errors, score=-1.0):
    """Make a rival on a fold whose fits are their own squared errors."""
    if errors is None:
        return Rival([Fold(None, None, 100.0)], [None], score)
    return Rival([Fold(None, None, 100.0, lambda fits: fits)], [errors], score)


@pytest.mark.parametrize(
    ("lead", "score", "wins"),
    [(0.5, -0.9, True), (-0.5, -1.1, False), (0.1, -0.9, False), (-0.1, -1.1, True)],
)
def test_a_clear_lead_in_squared_error_overrules_the_likelihood(lead, score, wins):
    # The mean lead has a standard error of 0.1.
    others = 2 + lead + np.tile([1.0, -1.0], 50)
    assert rival_of(np.full(100, 2.0)).beats([others], score) is wins


def test_without_numbers_the_likelihood_decides():
    rival = rival_of(None)
    assert rival.lead([None], -1.5) == 0.5
    assert rival.beats([None], -1.1)
    assert not rival.beats([None], -0.9)
    assert rival.is_out_of_reach(1.0, 0.3, 0.3)
    assert not rival.is_out_of_reach(1.0, 0.2, 0.2)


@pytest.mark.parametrize(
    ("before", "now", "gives_up"), [(0.12, 0.1, True), (0.04, 0.04, False), (0.7, 0.4, False)]
)
def test_a_search_goes_on_if_it_is_close_or_gaining_fast(before, now, gives_up):
    assert rival_of(np.ones(100)).is_out_of_reach(1.0, before, now) is gives_up


@pytest.fixture
def folds(monkeypatch):
    """Collect the folds of the next search."""
    made, make_folds = [], choose.make_folds
    monkeypatch.setattr(choose, "make_folds", lambda *args: made.extend(make_folds(*args)) or made)
    return made


def test_the_held_out_errors_are_those_of_predict(folds):
    rng = np.random.default_rng(0)
    stars, draws = rng.choice([0.5, 1, 4, 10], (60, 8)), rng.random((60, 8))
    training, held = ((*np.nonzero(part), stars[part]) for part in (draws < 0.8, draws >= 0.8))
    found = Recommender(rank=3, validation=held).fit(*training)
    errors = folds[0].errors(model_of(found.model).parameters.as_start())
    assert_allclose(np.sort(errors), np.sort((found.predict(*held[:2]) - held[2]) ** 2), atol=1e-3)


@pytest.mark.parametrize("scale", [["bad", "fair", "good"], [1, 2, np.inf], [0, 1e200, 2e200]])
def test_labels_and_vast_numbers_have_no_squared_error(folds, scale):
    answers = np.random.default_rng(0).choice(scale, 240)
    users, items = np.indices((40, 6)).reshape(2, -1)
    fastpmf.fit(fastpmf.Observations.from_long(users, items, answers))
    assert folds
    assert all(fold.errors is None for fold in folds)


def test_singular_vectors_that_predict_better_win_early_despite_their_likelihood(monkeypatch):
    monkeypatch.setattr(policy, "SEARCH_TOTAL_WORK", 2**22)  # So little data is then costly.
    rng = np.random.default_rng(0)
    tastes = 0.18 * rng.normal(size=(800, 4)) @ rng.normal(size=(4, 300))
    rest = 0.4 * rng.normal(size=300) + tastes + 0.75 * rng.normal(size=tastes.shape)
    bias, spread = rng.normal(size=(2, 800, 1))
    stars = np.clip(np.rint(3.5 + 0.4 * bias + np.exp(0.5 * spread) * rest), 1, 5)
    is_rated = rng.random(stars.shape) < 0.3
    training, unseen = (*np.nonzero(is_rated), stars[is_rated]), np.nonzero(~is_rated)

    found = Recommender().fit(*training)
    by_em = Recommender(rank=16, prior="shared", smoothing=30, n_average=4, max_iter=10)
    by_em.fit(*training)
    *own, svd = found.model.report.search
    assert (svd["init"], svd["chosen"]) == ("svd", True)
    assert svd["score"] < max(trial["score"] for trial in own)
    assert [trial["rank"] for trial in own] == [1, 2, 2, 8, 16]
    ours, theirs = (np.mean((fit.predict(*unseen) - stars[unseen]) ** 2) for fit in (found, by_em))
    assert ours < theirs - 0.005
