"""Held-out data stays unseen under weights and copies, as fresh rows show."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from sklearn.utils.class_weight import compute_sample_weight

from fastpmf import Design, Observations, datasets, fit, impute_many, select_rank
from fastpmf._fit.search import held_out
from fastpmf._imputation import chained
from fastpmf._model.pmf import model_of
from fastpmf.estimators import PMFClassifier, PMFRegressor
from fastpmf.recommender import Recommender

pytestmark = pytest.mark.filterwarnings("ignore:Binned")


def lognormal(n_rows):
    return np.random.default_rng(0).lognormal(0, 0.7, n_rows)


# Each gives the arguments of a fit to the same people as a table has.
DISGUISES = {
    "relative weights": lambda t: (t, {"sample_weight": lognormal(len(t))}),
    "a design": lambda t: (t.assign(w=lognormal(len(t))), {"design": Design(weight="w")}),
    "weight 2": lambda t: (t, {"sample_weight": np.full(len(t), 2)}),
    "a population": lambda t: (t, {"sample_weight": np.round(1000 * lognormal(len(t)))}),
    "half twice": lambda t: (pd.concat([t, t[::2]]), {}),
    "a stream, twice": lambda t: (lambda: iter([t, t]), {}),
    "a bootstrap": lambda t: (t.sample(frac=2, replace=True, random_state=0), {}),
}


@pytest.fixture(scope="module")
def answers():
    truth = datasets.make_model(25, 6, 4, draw="columns")
    rows = datasets.make_observations(truth, 4000, observed=0.9).to_table("pandas")
    return rows[:1000], rows[1000:], fit(rows[:1000]).log_prob(rows[1000:]).mean()


@pytest.mark.parametrize("disguise", DISGUISES)
def test_the_default_fit_is_about_as_good_as_on_the_plain_table(answers, disguise):
    train, fresh, plain = answers
    data, options = DISGUISES[disguise](train)
    model = fit(data, **options)
    assert model.log_prob(fresh).mean() > plain - 0.4
    assert max(trial["score"] for trial in model.report.search) < plain + 1


@pytest.mark.parametrize("disguise", ["relative weights", "weight 2", "half twice"])
def test_bfi_loses_little(public_data, disguise):
    rows = pd.read_csv(public_data("survey/bfi.csv")).iloc[:, :25].sample(frac=1, random_state=0)
    data, options = DISGUISES[disguise](rows[:1000])
    plain, found = (
        m.log_prob(rows[1000:]).mean() for m in (fit(rows[:1000]), fit(data, **options))
    )
    assert found > plain - 0.4


def test_rare_rows_that_recur_by_nature_are_still_learnt():
    rng = np.random.default_rng(0)
    kinds = rng.integers(2, size=(60, 40))
    codes = kinds[rng.integers(60, size=4000)] ^ (rng.random((4000, 40)) < 0.01)
    train, fresh = (Observations.from_codes(half, 2) for half in np.split(codes, 2))
    assert fit(train).log_prob(fresh).mean() > -7.3  # The truth has -6.3, and independence -27.


@pytest.mark.filterwarnings("ignore:The data does not support")
@pytest.mark.parametrize("disguise", ["weight 2", "half twice", "relative weights"])
def test_cross_validation_does_not_reward_spare_classes(disguise):
    table = datasets.make_model(25, 4, 2, draw="columns").sample(100, seed=0).to_table("pandas")
    data, options = DISGUISES[disguise](table)
    found = select_rank(data, [2, 40], criterion="cv", smoothing=1, n_init=2, **options)
    assert found.best.rank == 2


def regression(n_rows, seed):
    rng = np.random.default_rng(seed)
    features = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    return features, (features.a + features.b + rng.normal(size=n_rows)).to_numpy()


@pytest.mark.parametrize(("rows", "weight"), [(np.arange(600) % 400, 1), (np.arange(400), 3)])
def test_a_regressor_keeps_its_fit_and_its_coverage(rows, weight):
    (x, y), (fresh, truth) = regression(400, 0), regression(3000, 1)
    model = PMFRegressor().fit(x.iloc[rows], y[rows], weight)
    low, high = model.predict_quantiles(fresh, [0.05, 0.95]).T
    assert model.score(fresh, truth) > 0.63  # The truth has 0.67.
    assert 0.86 < np.mean((low <= truth) & (truth <= high)) < 0.94


def test_balanced_class_weights_only_move_the_threshold():
    (x, y), (fresh, truth) = regression(1000, 0), regression(3000, 1)
    fits = (
        PMFClassifier().fit(x, y > 2.3, w)
        for w in (None, compute_sample_weight("balanced", y > 2.3))
    )
    plain, balanced = (roc_auc_score(truth > 2.3, m.predict_proba(fresh)[:, 1]) for m in fits)
    assert balanced > plain - 0.02


def test_an_imputation_holds_out_no_row_whose_copy_it_trains_on(monkeypatch):
    shares, find = [], chained._held_shares
    monkeypatch.setattr(chained, "_held_shares", lambda *a: shares.append(find(*a)) or shares[0])
    x, y = regression(200, 0)
    table = x.assign(y=np.where(np.arange(200) % 3, y, np.nan))
    filled = impute_many(pd.concat([table, table], ignore_index=True), 2)[0]
    assert_allclose(shares[0][:200], shares[0][200:])
    assert set(shares[0]) == {0, 1}
    assert filled.y[:200:3].std() == pytest.approx(y.std(), rel=0.25)


@pytest.fixture
def folds(monkeypatch):
    """Collect the folds of cells that the next search makes."""
    made, make = [], held_out._cell_fold
    monkeypatch.setattr(held_out, "_cell_fold", lambda *a: made.append(make(*a)) or made[-1])
    return made


def test_a_rating_scores_by_its_chance_and_by_the_error_of_predict(folds):
    rng = np.random.default_rng(0)
    stars, draws = rng.choice([0.5, 1, 4, 10], (60, 8)), rng.random((60, 8))
    training, held = ((*np.nonzero(part), stars[part]) for part in (draws < 0.8, draws >= 0.8))
    found = Recommender(rank=3, validation=held).fit(*training)
    scores, logs = folds[0][0].score(model_of(found.model).parameters.as_start())
    chances = found.predict_proba(*held[:2])[np.array(found.scale) == held[2][:, None]]
    assert_allclose(np.sort(logs), np.sort(np.log(chances)))
    errors = 2 * (found.predict(*held[:2]) - held[2]) ** 2 / training[2].var()
    assert_allclose(np.sort(logs - scores), np.sort(errors), rtol=0.02)


@pytest.mark.parametrize("scale", [["bad", "fair", "good"], [1, 2, np.inf], [0, 1e200, 2e200]])
def test_labels_and_vast_numbers_have_no_squared_error(folds, scale):
    answers = np.random.default_rng(0).choice(scale, 240)
    model = fit(Observations.from_long(*np.indices((40, 6)).reshape(2, -1), answers), 2)
    assert_allclose(*folds[0][0].score(model_of(model).parameters.as_start()))


def test_users_who_are_listed_twice_do_not_reveal_their_own_ratings():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((100, 40)) < 0.5)
    stars = rng.integers(1, 6, len(users))
    twice = np.append(users, users + 100), np.tile(items, 2), np.tile(stars, 2)
    trials = Recommender().fit(*twice).model.report.search
    assert max(trial["score"] for trial in trials) < np.log(1 / 5) + 0.03


def test_singular_vectors_that_predict_better_win_despite_their_likelihood():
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
    (chosen,) = (trial for trial in found.model.report.search if trial["chosen"])
    assert chosen.get("init") == "svd"
    assert chosen["score"] < max(trial["score"] for trial in found.model.report.search)
    ours, theirs = (np.mean((m.predict(*unseen) - stars[unseen]) ** 2) for m in (found, by_em))
    assert ours < theirs - 0.005
