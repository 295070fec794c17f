"""Bins, and the numbers that come back from them."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import FastPMFError, Observations, datasets, fit, load, read_csv
from tests import naive
from tests.conftest import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore:Binned")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "group": rng.integers(2, size=10_000),
            "income": rng.lognormal(size=10_000),
            "age": rng.integers(18, 90, 10_000),
            "height": rng.normal(170, 9, 10_000).round(1),
        }
    )


@pytest.mark.parametrize("options", [{}, {"smoothing": 0}])
def test_a_skewed_number_keeps_its_mean_and_spread(table, options):
    model = fit(table, 1, **options)
    assert model.expect(table, "income").mean() == pytest.approx(table["income"].mean(), rel=0.01)
    filled = model.impute({"group": 0, "income": None}, how="mean")
    assert filled["income"] == pytest.approx(table["income"].mean(), rel=0.01)
    drawn = model.sample(200_000, seed=0).to_table()["income"]
    assert drawn.std() == pytest.approx(table["income"].std(), rel=0.05)


def test_draws_lie_in_their_bins_and_keep_their_decimals(table):
    model = fit(table, 1)
    sample = model.sample(3000, seed=0)
    drawn = sample.to_table("pandas")
    assert drawn["age"].dtype == np.int64
    assert drawn["age"].nunique() == 72
    assert_array_equal(drawn["height"], drawn["height"].round(1))
    assert_array_equal(model.log_prob(drawn), model.log_prob(sample))
    filled = model.impute(
        table.assign(age=np.nan, income=np.nan), how="sample", columns=["age"], seed=0
    )
    assert set(filled["age"]) == set(table["age"])
    assert filled["income"].isna().all()


def test_hidden_cells_of_a_simulation_hide_their_numbers(table):
    rows = datasets.make_observations(fit(table, 1), 200)
    assert_array_equal(np.isnan(rows.to_table()["income"]), rows.to_codes()[:, 1] < 0)


def test_a_saved_model_draws_the_same_numbers(table):
    model, stream = fit(table, 1), io.BytesIO()
    model.save(stream)
    again = load(io.BytesIO(stream.getvalue()))
    assert (
        again.sample(50, seed=1)
        .to_table("pandas")
        .equals(model.sample(50, seed=1).to_table("pandas"))
    )


def test_a_first_format_model_answers_with_medians_and_replays_ten_free_bins():
    model = load(FIXTURES / "model-v1.npz")
    (name,) = (v.name for v in model._model.schema if v.edges is not None)
    settings = model.report.settings
    assert (settings["bins"], settings["shapes"], settings["finish"]) == (10, "free", None)
    assert set(model.sample(500, seed=0).to_table()[name]) <= set(model.levels[name])
    assert model.expect({name: None}, name) == pytest.approx(
        model.marginal(name) @ model.levels[name]
    )


def test_bins_are_a_count_for_all_or_by_name_a_count_or_edges(table):
    sizes = [len(levels) for levels in fit(table, 1, bins=5).levels.values()]
    assert sizes == [2, 5, 5, 5]
    model = fit(table, 1, bins={"age": [-np.inf, 10, 40, 65, 99], "group": 1}, smoothing=0)
    expected = np.histogram(table["age"], [0, 10.5, 40.5, 65.5, 99.5, 200])[0] / len(table)
    assert_allclose(model.marginal("age"), expected, atol=1e-12)
    assert [len(levels) for levels in model.levels.values()] == [1, 10, 5, 10]


@pytest.mark.parametrize("options", [{}, {"bins": 7}, {"bins": {"group": 1}}, {"shapes": "normal"}])
def test_a_frame_its_file_and_their_observations_give_one_model(table, tmp_path, options):
    table = table[:500].round(3)
    table.to_csv(tmp_path / "t.csv", index=False)
    expected = fit(table, 1, **options)
    for data in tmp_path / "t.csv", read_csv(tmp_path / "t.csv"), Observations.from_table(table):
        model = fit(data, 1, **options)
        assert model.levels == expected.levels
        assert_array_equal(naive.stacked(model), naive.stacked(expected))


def test_bins_that_were_asked_for_are_kept(table, tmp_path):
    table.to_csv(tmp_path / "t.csv", index=False)
    for data in Observations.from_table(table, bins=4), read_csv(tmp_path / "t.csv", bins=4):
        assert len(data.levels["age"]) == 4
        assert fit(data, 1, shapes="normal").levels == data.levels


def test_a_column_that_is_named_is_no_identifier():
    table = {"pay": np.arange(200) * 7, "a": [0, 1] * 100}
    assert "pay" in fit(table, 1, shapes={"pay": "normal"}).variables
    assert "pay" in fit(table, 1, bins={"pay": 4}).variables


@pytest.mark.parametrize(
    ("bins", "message"),
    [
        (0, "at least 1"),
        ("many", "bins must be an integer"),
        ([1, 2], "by name"),
        ({"nope": 3}, "bins names 'nope'"),
        ({"x": [2, 1]}, "rising order"),
        ({"x": [1, np.nan]}, "rising order"),
        ({"x": ["a"]}, "must be numbers"),
        ({"text": 2}, "'text' cannot be binned"),
    ],
)
def test_bad_bins_are_refused(bins, message):
    with pytest.raises(FastPMFError, match=message):
        fit({"x": [1, 2, 3], "text": [*"abc"]}, 1, bins=bins)


@given(
    st.lists(st.floats(allow_nan=False) | st.integers(-(2**70), 2**70), min_size=1, max_size=60),
    st.integers(1, 12) | st.sets(st.floats(-9, 9), max_size=4).map(sorted),
)
def test_any_numbers_give_bins_that_hold_their_labels_and_are_saved(values, bins):
    model, stream = fit({"x": values}, 1, bins={"x": bins}), io.BytesIO()
    model.save(stream)
    again = load(io.BytesIO(stream.getvalue()))
    assert np.isfinite(again.log_prob({"x": values})).all()
    assert np.isfinite(again.sample(20, seed=0).to_table()["x"].astype(float)).all()
    assert "nan" not in str(again)
