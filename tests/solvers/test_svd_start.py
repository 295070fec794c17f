"""The start from singular vectors, on simulated users whose tastes are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastpmf.recommender import Recommender

N_USERS, N_ITEMS, N_TASTES = 600, 150, 3


def rate(liking, noise, rng):
    """Fit three tenths of everyone's ratings, and return the cells that were not seen."""
    stars = np.clip(np.rint(liking + noise * rng.normal(size=liking.shape)), 1, 5)
    is_rated = rng.random(liking.shape) < 0.3
    return Recommender(init="svd").fit(*np.nonzero(is_rated), stars[is_rated]), stars, ~is_rated


def tastes_of(found):
    """Give each class's mean rating of each item, less the class's and the item's own mean."""
    means = np.array([found.scale @ found.model.factors[item] for item in range(N_ITEMS)])
    return means - means.mean(axis=0) - means.mean(axis=1, keepdims=True) + means.mean()


def rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def means(rng):
    return 3 + 0.4 * rng.normal(size=(N_USERS, 1)) + 0.4 * rng.normal(size=N_ITEMS)


def test_low_rank_tastes_are_recovered_and_beat_the_true_means(rng, means):
    users, items = rng.normal(size=(N_USERS, N_TASTES)), rng.normal(size=(N_ITEMS, N_TASTES))
    found, stars, unseen = rate(means + 0.5 * users @ items.T, 0.6, rng)
    # The noise and the rounding alone give 0.65.
    assert rms(found.predict(*np.nonzero(unseen)) - stars[unseen]) < 0.73
    assert rms((means - stars)[unseen]) > 0.95

    directions, strengths, _ = np.linalg.svd(tastes_of(found), full_matrices=False)
    assert strengths[N_TASTES] < 0.2 * strengths[N_TASTES - 1]
    true_directions = np.linalg.qr(items - items.mean(axis=0)).Q
    cosines = np.linalg.svd(true_directions.T @ directions[:, :N_TASTES]).S
    assert cosines.min() > 0.95


def test_the_means_of_users_and_items_are_kept_and_are_no_taste(rng, means):
    found, _, unseen = rate(means, 0.6, rng)
    # Without the users' means or the items', the error is over 0.4.
    assert rms(found.predict(*np.nonzero(unseen)) - means[unseen]) < 0.15
    assert rms(tastes_of(found)) < 0.08


def test_nothing_is_found_in_noise(rng):
    found, _, _ = rate(np.full((N_USERS, N_ITEMS), 3), 1, rng)
    assert rms(tastes_of(found)) < 0.04


def test_purchases_get_the_chances_of_their_group(rng):
    is_own = np.arange(300)[:, None] % 3 == np.arange(60) % 3
    chances = np.where(is_own, 0.5, 0.02)
    found = Recommender(init="svd").fit(*np.nonzero(rng.random(chances.shape) < chances))
    predicted = found.predict(*np.indices(chances.shape).reshape(2, -1)).reshape(chances.shape)
    # Each item's popularity alone gives 0.23.
    assert rms(predicted - chances) < 0.07
    assert_allclose(predicted.mean(), chances.mean(), rtol=0.1)


def test_users_who_rate_widely_get_wider_predictions_and_no_tastes(rng):
    noise = np.where(np.arange(N_USERS) % 4, 0.5, 1.5)[:, None]
    found, _, unseen = rate(np.full((N_USERS, N_ITEMS), 3), noise, rng)
    users, items = np.nonzero(unseen)
    variances = found.predict_proba(users, items) @ (found.scale - 3) ** 2
    # The true variances are 1.65 and 0.33, and a class takes half of that ratio's logarithm.
    assert 2 < variances[users % 4 == 0].mean() / variances[users % 4 > 0].mean() < 5
    assert rms(found.predict(users, items) - 3) < 0.12
