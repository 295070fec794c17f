"""The recommender, on ratings and on purchases."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import FastPMFError, FastPMFWarning, Observations, fit, load
from fastpmf._rows.blocks import Sparse
from fastpmf.recommender import Recommender
from tests import naive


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
    assert "obscure" not in fitted.recommend({}, 3, by=by)


def test_unknown_ids_get_the_marginal(fitted, ratings):
    chances = fitted.predict_proba(["stranger", "u0"], [4, "unheard of"])
    assert_allclose(chances[0], fitted.model.marginal(4))
    assert_allclose(chances[1] @ fitted.scale, np.mean(ratings[2]))


def test_ids_that_are_all_unknown_get_a_warning(fitted):
    with pytest.warns(FastPMFWarning, match=r"None of the items \('x4', 'x5'\).*Known ones"):
        fitted.predict(["u0", "u1"], ["x4", "x5"])
    with pytest.warns(FastPMFWarning, match="None of the users"):
        assert fitted.recommend(0, 3) == fitted.recommend({}, 3)


def test_ids_match_as_text_or_as_numbers(fitted):
    assert_allclose(fitted.predict(["u0", "u1"], ["4", "5"]), fitted.predict(["u0", "u1"], [4, 5]))
    assert fitted.recommend({"0": 5, "1": 2}) == fitted.recommend({0: 5, 1: 2})
    shop = Recommender(rank=1).fit(["1", "01", "2", "2"], ["5", "6", "5", "7"], [1, 2, 3, 4])
    assert shop.recommend(2) == shop.recommend("2") == ["6"]
    with pytest.warns(FastPMFWarning, match="None of the users"):
        shop.recommend(1)  # It could be either of two.


def test_equal_ratings_point_to_purchases():
    with pytest.warns(FastPMFWarning, match=r"Every rating is 1.*fit\(users, items\)"):
        Recommender().fit([0, 0, 1, 2], [0, 1, 1, 2], [1, 1, 1, 1])


def test_singular_vectors_find_tastes_and_are_replayed():
    rng = np.random.default_rng(0)
    liking = 3 + 0.5 * rng.normal(size=(600, 3)) @ rng.normal(size=(3, 150))
    stars = np.clip(np.rint(liking + 0.6 * rng.normal(size=liking.shape)), 1, 5)
    is_rated = rng.random(liking.shape) < 0.3
    training = *np.nonzero(is_rated), stars[is_rated]
    found = Recommender().fit(*training)
    settings = found.model.report.settings
    assert (settings["init"], settings["max_iter"]) == ("svd", 0)
    predicted = found.predict(*np.nonzero(~is_rated))
    # The noise and the rounding alone give 0.65, and the mean gives 1.03.
    assert np.sqrt(np.mean((predicted - stars[~is_rated]) ** 2)) < 0.74
    assert_array_equal(
        Recommender(**settings).fit(*training).predict(*np.nonzero(~is_rated)), predicted
    )


@pytest.fixture(scope="module")
def bought():
    """Users mostly buy the items of their own third."""
    rng = np.random.default_rng(0)
    is_own = np.arange(300)[:, None] % 3 == np.arange(60) % 3
    return rng.random(is_own.shape) < np.where(is_own, 0.5, 0.02)


@pytest.mark.parametrize("options", [{}, {"rank": 6}, {"rank": 6, "init": "random", "n_init": 4}])
def test_purchases_are_ranked_by_their_chance_given_the_whole_row(bought, options):
    found = Recommender(**options).fit(*np.nonzero(bought))
    table = bought.astype(int)
    expected = [found.model.expect(table[:5], item) for item in range(60)]
    users, items = np.indices((5, 60)).reshape(2, -1)
    assert_allclose(found.predict(users, items), np.transpose(expected).ravel())
    for user in range(5):
        best = found.recommend(user, 3)
        assert [item % 3 for item in best] == [user % 3] * 3
        assert not bought[user, best].any()
    assert found.recommend(dict.fromkeys(np.flatnonzero(bought[4]), 1), 3) == found.recommend(4, 3)


def test_em_on_listed_purchases_is_em_on_the_table_of_zeros_and_ones(bought):
    table = Observations.from_codes(bought.astype(int), 2)
    options = {"init": fit(table, 3, max_iter=1), "smoothing": 1, "max_iter": 5, "tol": 0}
    listed, dense = Recommender(**options).fit(*np.nonzero(bought)).model, fit(table, **options)
    assert_allclose(naive.stacked(listed), naive.stacked(dense), rtol=1e-8)
    assert listed.report.log_likelihood == pytest.approx(dense.report.log_likelihood)


def test_purchases_may_repeat_and_are_saved(bought):
    users, items = np.nonzero(bought)
    found = Recommender().fit(np.tile(users, 2), np.tile(items, 2))
    stream = io.BytesIO()
    found.save(stream)
    again = Recommender.load(io.BytesIO(stream.getvalue()))
    assert_array_equal(
        again.predict(users, items), Recommender().fit(users, items).predict(users, items)
    )
    assert_allclose(again.predict({}, [7]), found.model.marginal(7)[1])


def test_purchases_are_never_made_a_full_table(monkeypatch):
    monkeypatch.delattr(Sparse, "dense")
    rng = np.random.default_rng(0)
    users, items = rng.integers(20_000, size=(2, 60_000))
    assert len(Recommender().fit(users, items).recommend(users[0], 4)) == 4


@pytest.mark.parametrize(
    ("users", "items"),
    [([0], [0]), ([0, 1], [0, 0]), ([0, 0, 1, 1], [0, 1, 0, 1]), ([0, 1, 1, 2], [1, 0, 1, 1])],
)
def test_the_smallest_lists_of_purchases_go_by_popularity(users, items):
    found, buyers = Recommender().fit(users, items), np.bincount(items)
    chances = found.predict({}, range(len(buyers)))
    assert ((chances > 0) & (chances < 1)).all()
    assert_allclose(chances / chances.max(), buyers / buyers.max(), atol=0.15)
    # So few purchases show no taste, and a user is like a stranger.
    assert_allclose(found.predict(users, items), chances[items])
    owned = {item for user, item in zip(users, items, strict=True) if user == 0}
    assert set(found.recommend(0)) == set(items) - owned


@pytest.mark.parametrize("options", [{"method": "spa"}, {"init": "spa"}, {"prior": "shared"}])
def test_purchases_refuse_what_would_read_a_zero_as_a_gap(options):
    with pytest.raises(FastPMFError, match="Purchases are fitted by EM"):
        Recommender(rank=2, **options).fit([0, 1], [0, 1])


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
    # Each bin stands for the middle of its ten ratings.
    assert_allclose(model.scale, np.arange(4.5, 100, 10) / 7, atol=0.1)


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
