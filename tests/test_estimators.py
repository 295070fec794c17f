"""The scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastpmf
from fastpmf import FastPMFError
from fastpmf._model.pmf import model_of
from fastpmf.estimators import LatentClassModel, PMFClassifier, PMFImputer, PMFRegressor

bins_quietly = pytest.mark.filterwarnings("ignore:Binned by quantiles")


@parametrize_with_checks(
    [LatentClassModel(), LatentClassModel(2), PMFClassifier(), PMFImputer(), PMFRegressor()]
)
@pytest.mark.filterwarnings("ignore::fastpmf.FastPMFWarning")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    answers = np.where(rng.random((400, 5)) < 0.85, y[:, None], 1 - y[:, None])
    frame = pd.DataFrame(np.array(["no", "yes"])[answers], columns=[*"abcd", "target"])
    return frame.mask(rng.random(frame.shape) < 0.15).astype({"a": "category"}), np.array(
        ["n", "p"]
    )[y]


def test_pipeline_grid_search_clone_and_pickle(survey):
    steps = PMFImputer(2), LatentClassModel(2), LogisticRegression()
    pipeline = make_pipeline(*steps).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"latentclassmodel__n_components": [1, 2]}, cv=2, n_jobs=2)
    assert search.fit(*survey).best_params_ == {"latentclassmodel__n_components": 2}
    assert search.best_estimator_[-1].feature_names_in_.tolist() == [
        "latentclassmodel0",
        "latentclassmodel1",
    ]
    search = GridSearchCV(PMFClassifier(), {"n_components": [1, 2]}, cv=2, n_jobs=2).fit(*survey)
    for copy in (
        pickle.loads(pickle.dumps(search.best_estimator_)),
        clone(search.best_estimator_).fit(*survey),
    ):
        assert_array_equal(copy.predict_proba(survey[0]), search.predict_proba(survey[0]))


def test_the_classifier_learns_from_unlabelled_rows(survey):
    frame, y = survey
    few = np.where(np.arange(len(y)) < 8, y, None)
    model = PMFClassifier(2, smoothing=1).fit(frame, few)
    assert model.classes_.tolist() == ["n", "p"]
    assert (
        model.score(frame, y)
        > 0.93
        > PMFClassifier(2, smoothing=1).fit(frame[:8], y[:8]).score(frame, y)
    )


def test_a_single_class_and_unequal_lengths(survey):
    assert set(PMFClassifier().fit(survey[0], [-1] * 400).predict(survey[0])) == {-1}
    with pytest.raises(FastPMFError, match="400 rows, but y has 2"):
        PMFClassifier().fit(survey[0], [0, 1])


def test_the_imputer_keeps_dtypes_and_lists_keep_their_gaps(survey):
    filled = PMFImputer().fit_transform(survey[0])
    assert filled.dtypes.equals(survey[0].dtypes)
    assert filled.notna().all(axis=None)
    assert (
        PMFImputer(1).fit_transform([["a", 1], [np.nan, 1], ["a", None]]).tolist() == [["a", 1]] * 3
    )


def test_criteria_match_polca(public_data):
    table = pd.read_csv(public_data("lca/carcinoma.csv"))
    model = LatentClassModel(2, smoothing=0).fit(table)
    assert_allclose([model.aic(table), model.bic(table)], [664.5137, 706.0739], atol=0.01)


def test_a_warm_start_continues_and_samples_have_their_classes(survey):
    model = LatentClassModel(2, smoothing=1, max_iter=1, n_init=1, warm_start=True)
    scores = [model.fit(survey[0]).score(survey[0]) for _ in range(3)]
    assert scores[0] < scores[1] < scores[2]
    rows, classes = model.sample(300)
    assert np.mean(model.predict(pd.DataFrame(rows, columns=survey[0].columns)) == classes) > 0.9


@pytest.mark.parametrize(
    ("y", "sample_weight", "message"),
    [
        (["young"], None, "X has 2 rows, but y has 1"),
        (["young", "old", "old"], None, "X has 2 rows, but y has 3"),
        ([None, np.nan], None, "NaN or None in every row"),
        (["young", None], [0, 1], "zero in every labelled row"),
    ],
)
def test_accuracy_needs_labels_that_count(y, sample_weight, message):
    rows = [["bike", "phone"], ["car", "paper"]]
    classifier = PMFClassifier(2).fit(rows * 50, ["young", "old"] * 50)
    with pytest.raises(FastPMFError, match=message):
        classifier.score(rows, y, sample_weight)


def test_the_mean_score_needs_a_weight():
    rows = [["young", "bike", "phone"], ["old", "car", "paper"]]
    classes = LatentClassModel(2).fit(rows * 50)
    with pytest.raises(FastPMFError, match="sample_weight is zero in every row"):
        classes.score(rows, sample_weight=[0, 0])


@pytest.fixture(scope="module")
def homes():
    """Prices whose noise has a deviation of 15, beside one of 80 in all."""
    rng = np.random.default_rng(0)
    area, is_city = rng.normal(90, 20, 1000), rng.random(1000) < 0.5
    frame = pd.DataFrame({"area": area, "place": np.where(is_city, "city", "town")})
    return frame, 3 * area + 100 * is_city + rng.normal(0, 15, 1000)


@bins_quietly
def test_the_regressor_finds_the_mean_and_the_quantiles(homes):
    rows, y = homes
    assert PMFRegressor().fit(rows[:500], y[:500]).score(rows[500:], y[500:]) > 0.93
    model = PMFRegressor(2, shapes="normal", dependent=[("area", "target")])
    model.fit(rows[:500], y[:500])
    assert model.score(rows[500:], y[500:]) > 0.94
    low, high = model.predict_quantiles(rows[500:], [0.05, 0.95]).T
    assert 0.86 < np.mean((low <= y[500:]) & (y[500:] <= high)) < 0.96
    assert_allclose(np.median(high - low), 2 * 1.645 * 15, rtol=0.2)
    gaps = pd.DataFrame({"area": [np.nan, np.nan, 90], "place": ["town", "city", None]})
    assert_allclose(model.predict(gaps), [270, 370, 320], atol=15)
    assert model.predict_quantiles(gaps, 0.5).shape == (3,)
    with pytest.raises(FastPMFError, match="q must"):
        model.predict_quantiles(gaps, 95)


@pytest.mark.filterwarnings("ignore::fastpmf.FastPMFWarning")
@pytest.mark.parametrize(
    "options",
    [{}, {"dependent": None}, {"bins": 12}, {"bins": {"area": 12}}, {"smoothing": 0}],
    ids=str,
)
def test_a_whole_target_is_a_number_even_if_it_counts_like_an_id(options):
    y = np.arange(300)
    rows = pd.DataFrame({"area": y + np.random.default_rng(0).normal(0, 5, 300)})
    model = PMFRegressor(8, n_init=2, **options).fit(rows, y)
    assert len(model.model_.levels["target"]) <= 32
    assert model.score(rows, y) > 0.9
    if options.get("bins") == 12:
        assert [len(levels) for levels in model.model_.levels.values()] == [12, 12]


@bins_quietly
def test_a_target_of_few_values_is_binned_too(homes):
    rows, y = homes
    model = PMFRegressor().fit(rows[:300], (y[:300] / 50).round())
    assert model_of(model.model_).schema["target"].edges is not None
    assert model.score(rows[300:], (y[300:] / 50).round()) > 0.88


def test_the_regressor_learns_from_rows_with_no_target(survey):
    frame, y = survey[0], 10.0 * (survey[1] == "p")
    few = np.where(np.arange(len(y)) < 8, y, np.nan)
    model = PMFRegressor(2, smoothing=1).fit(frame, few)
    alone = PMFRegressor(2, smoothing=1).fit(frame[:8], y[:8])
    assert model.score(frame, y) > alone.score(frame, y) + 0.03
    errors = model.predict(frame[:8]) - y[:8]
    assert_allclose(model.score(frame, few), 1 - np.mean(errors**2) / y[:8].var())


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1.5, "many"], "must be numbers, but one is 'many'"),
        ([1.5, np.inf], "contains infinity"),
        ([None, np.nan], "NaN or None in every row"),
        ([1.5], "X has 2 rows, but y has 1"),
    ],
)
def test_the_regressor_refuses_what_is_no_target(y, message):
    with pytest.raises(FastPMFError, match=message):
        PMFRegressor().fit([["a"], ["b"]], y)


@pytest.mark.parametrize(("y", "mean"), [([4, 4, 4, None], 4), ([True, False, False, False], 0.25)])
def test_constant_and_boolean_targets(y, mean):
    assert_allclose(PMFRegressor(1, smoothing=0).fit([["a"]] * 4, y).predict([["a"]]), mean)


@bins_quietly
@pytest.mark.parametrize("options", [{"dependent": "auto"}, {"shapes": "normal"}], ids=str)
def test_many_whole_classes_stay_labels(options):
    y = np.arange(400) % 40
    rows = (y + np.random.default_rng(0).normal(0, 0.1, 400))[:, None]
    model = PMFClassifier(2, smoothing=1, n_init=1, **options).fit(rows, y)
    assert model.classes_.tolist() == list(range(40))
    shapes = [variable.shape for variable in model_of(model.model_).schema]
    assert shapes == [options.get("shapes", "smooth"), "free"]
    with pytest.raises(FastPMFError, match="classes have no bins"):
        PMFClassifier(bins={"target": 4}).fit(rows, y)


@bins_quietly
def test_options_reach_the_fit(homes, survey):
    table = homes[0].assign(price=homes[1])
    options = {"shapes": "normal", "variances": "equal", "bins": 20, "n_init": 2}
    options["dependent"] = [("area", "price")]
    classes = LatentClassModel(2, warm_start=True, **options).fit(table)
    assert_allclose(classes.score_samples(table), fastpmf.fit(table, 2, **options).log_prob(table))
    assert classes.set_params(dependent=None).fit(table).model_.dependent == ()
    for kind, y in (PMFClassifier, survey[1]), (PMFRegressor, survey[1] == "p"):
        assert kind(2, finish=3.0).fit(survey[0], y).model_.report.settings["finish"] == 3


@bins_quietly
def test_the_imputer_groups_numbers_and_fills_medians(homes):
    table = homes[0].assign(price=homes[1].round())[:500]
    gaps = table.assign(price=table["price"].mask(np.arange(500) < 100))
    imputer = PMFImputer(how="median")
    filled = imputer.fit_transform(gaps)["price"][:100]
    assert imputer.model_.dependent == (("area", "price"),)
    assert filled.equals(filled.round())
    assert np.std(filled - table["price"][:100]) < 20


@bins_quietly
@pytest.mark.parametrize(
    "options",
    [{"n_components": 2}, {"method": "cnmf"}, {"method": "spa"}, {"smoothing": 0}],
    ids=str,
)
def test_an_imputer_with_a_choice_made_groups_nothing(homes, options):
    table = homes[0].assign(price=homes[1])[:200].mask(np.eye(200, 3, dtype=bool))
    before = PMFImputer(dependent=None, **options).fit_transform(table)
    assert PMFImputer(**options).fit_transform(table).equals(before)


def test_automatic_variances_are_free_or_those_of_a_warm_start():
    rows = np.random.default_rng(0).normal(np.arange(200)[:, None] % 2 * 5, size=(200, 2))
    classes = LatentClassModel(2, shapes="normal", smoothing=0, n_init=2, warm_start=True)
    found = [
        classes.set_params(variances=asked).fit(rows).model_.report.settings["variances"]
        for asked in ("auto", "equal", "auto", "free")
    ]
    assert found == ["free", "equal", "equal", "free"]
