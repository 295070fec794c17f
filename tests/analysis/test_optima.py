"""A choice of rank that does not depend on the seed."""

import numpy as np
import pytest

from fastpmf import Design, Observations, datasets, fit, load, read_csv, select_rank
from fastpmf._analysis.selection.optima import ENOUGH_BEST_STARTS


@pytest.mark.filterwarnings("ignore::fastpmf.FastPMFWarning")
def test_every_seed_comes_near_the_best_fit_of_a_rugged_survey(public_data):
    data = read_csv(public_data("exports/star-wars.csv"))
    for seed in range(5):
        found = select_rank(data, range(1, 9), seed=seed)
        assert found.best.rank == 5
        # The best known is 69,356.3, and 27 random starts end as high as 69,394.
        assert found.table["bic"][4] < 69_363
        # One class needs no more starts, and eight are too far behind to deserve them.
        assert found.table["n_starts"][[0, 7]].tolist() == [27, 27]
        assert 27 < found.table["n_starts"][4] <= 27 + 384


@pytest.mark.filterwarnings("ignore::fastpmf.FastPMFWarning")
def test_seeds_agree_on_a_near_tie_between_two_ranks(public_data):
    people = "Gender", "Age", "Household", "Education", "Location"
    data = read_csv(public_data("exports/star-wars.csv"), drop=people)
    found = [select_rank(data, range(1, 9), seed=seed) for seed in range(5)]
    assert max(each.table["bic"].min() for each in found) < 54_781.6
    # Five classes are only 6 behind the best six, so another CPU's rounding may turn one seed.
    assert [each.best.rank for each in found].count(6) >= 4


@pytest.fixture
def rugged(monkeypatch):
    monkeypatch.setattr("fastpmf._analysis.selection.select_rank.SELECTION_STARTS", (4, 4))
    return datasets.make_observations(datasets.make_model(20, 4, 8, draw="columns"), 200)


def test_a_better_fit_is_a_model_like_any_other(rugged, tmp_path):
    table = {**rugged.to_table(), "w": np.arange(200) % 3 + 1.0}
    options = {"design": Design("w"), "n_folds": 3}
    more, given = (select_rank(table, [6], **options, **n) for n in ({}, {"n_init": 4}))
    assert given.table["n_starts"] == 4 < more.table["n_starts"]
    assert more.table["log_likelihood"] > given.table["log_likelihood"] + 1
    # The folds do not begin at the fit of all the rows.
    assert more.table["cv"] == given.table["cv"]
    more.best.save(tmp_path / "m.npz")
    report = load(tmp_path / "m.npz").report
    assert report.n_best == more.table["n_best"]
    again = fit(table, **report.settings).report
    assert again.log_likelihood == pytest.approx(more.table["log_likelihood"][0])


@pytest.mark.parametrize("options", [{"shapes": "ordinal"}, {"dependent": [(0, 1)]}])
def test_shapes_and_groups_get_more_starts_too(rugged, options):
    data = Observations.from_codes(rugged.to_codes(), 4)
    more, given = (select_rank(data, [6], **options, **n) for n in ({}, {"n_init": 4}))
    assert more.table["n_starts"] > 4
    assert more.table["log_likelihood"] >= given.table["log_likelihood"]
    assert more.table["n_parameters"] == given.table["n_parameters"]


def test_on_large_data_only_the_best_start_runs_to_the_end(rows, monkeypatch):
    monkeypatch.setattr("fastpmf._analysis.selection.select_rank.SELECTION_CELLS", 1000)
    screened, whole = (select_rank(rows, [1, 3], **n) for n in ({}, {"n_init": 10}))
    assert screened.table["log_likelihood"] == pytest.approx(whole.table["log_likelihood"])
    report = screened.models[3].report
    assert report.converged
    assert report.settings["n_init"] == 1
    assert len(report.objective) == report.n_iter
    assert screened.table["n_starts"][0] == 10


@pytest.mark.filterwarnings("ignore:In .* of the starts")
def test_free_variances_are_not_searched_for_spikes(public_data):
    table = select_rank(public_data("survey/pisa.csv"), [3, 5], shapes="normal").table
    assert table["n_best"][1] < ENOUGH_BEST_STARTS
    assert table["n_starts"].tolist() == [100, 100]
