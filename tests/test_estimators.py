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

from fastpmf import FastPMFError
from fastpmf.estimators import LatentClassModel, PMFClassifier, PMFImputer


@parametrize_with_checks([LatentClassModel(), LatentClassModel(2), PMFClassifier(), PMFImputer()])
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
