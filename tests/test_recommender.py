import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import FastPMFError, FastPMFWarning, load
from fastpmf.recommender import Recommender


@pytest.fixture(scope="module")
def ratings():
    """Even users like even items, and odd users odd ones. One user loves an obscure item."""
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((200, 20)) < 0.5)
    stars = np.where((users + items) % 2, 2, 4.5) + rng.choice([-0.5, 0, 0.5], len(users))
    return [*(f"u{user}" for user in users), "u0"], [*items.tolist(), "obscure"], [*stars, 5]


@pytest.fixture(scope="module")
def fitted(ratings):
    return Recommender().fit(*ratings)


def test_predictions_follow_taste(fitted):
    assert_allclose(fitted.predict(["u0", "u0", "u1"], [2, 3, 3]), [4.5, 2, 4.5], atol=0.3)
    assert_allclose(fitted.predict({1: 4.4, 2: 1.5, "unheard of": 3}, [5, 6]), [4.5, 2], atol=0.3)
    assert fitted.scale.tolist() == [1.5, 2, 2.5, 4, 4.5, 5]


def test_a_prediction_is_the_models_own_given_the_other_ratings(fitted, ratings):
    row = {item: stars for user, item, stars in zip(*ratings, strict=True) if user == "u3"}
    expected = [fitted.model.predict_proba(row, item)[0] for item in range(20)]
    assert_allclose(fitted.predict_proba(["u3"] * 20, range(20)), expected)


@pytest.mark.parametrize("by", ["rating", "likes"])
def test_recommendations_are_new_liked_and_not_obscure(fitted, ratings, by):
    rated = {item for user, item, _ in zip(*ratings, strict=True) if user == "u2"}
    everything = fitted.recommend("u2", 100, by=by)
    assert set(everything) == {*range(20), "obscure"} - rated
    assert everything[0] in range(0, 20, 2)
    assert fitted.recommend({0: 5, 1: 2}, 1, by=by)[0] in range(2, 20, 2)
    assert "obscure" not in fitted.recommend("stranger", 3, by=by)


def test_unknown_ids_get_the_marginal(fitted, ratings):
    assert_allclose(fitted.predict_proba(["stranger"], [4])[0], fitted.model.marginal(4))
    assert_allclose(fitted.predict(["u0"], ["unheard of"]), np.mean(ratings[2]))


def test_validation_is_cells_of_the_same_users(ratings):
    train, held = ([part[start::step] for part in ratings] for start, step in ((0, 2), (1, 2)))
    model = Recommender(rank=2, validation=held).fit(*train)
    (chosen,) = (trial for trial in model.model.report.search if trial["chosen"])
    assert -1.3 < chosen["score"] < np.log(1 / 3)


def test_save_and_load(fitted):
    stream = io.BytesIO()
    fitted.save(stream)
    again = Recommender.load(io.BytesIO(stream.getvalue()))
    assert_array_equal(again.predict(["u7", "x"], [1, 2]), fitted.predict(["u7", "x"], [1, 2]))
    assert again.recommend("u7") == fitted.recommend("u7")
    with pytest.raises(FastPMFError, match=r"Recommender\.load"):
        load(io.BytesIO(stream.getvalue()))


def test_a_continuous_scale_is_binned():
    with pytest.warns(FastPMFWarning, match="binned"):
        model = Recommender(rank=1).fit(np.arange(100) // 2, np.arange(100) % 2, np.arange(100) / 7)
    assert len(model.scale) == 10


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Recommender().fit([1, 2], [1], [3, 4]), "differ in length"),
        (lambda: Recommender().fit([1, 2], [1, 1], [3, "good"]), "one is 'good'"),
        (lambda: Recommender().fit([1, 1], [1, 1], [3, 4]), "more than once"),
        (lambda: Recommender().fit([], [], []), "at least one"),
        (lambda: Recommender().recommend(1), "not fitted"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(FastPMFError, match=message):
        call()
