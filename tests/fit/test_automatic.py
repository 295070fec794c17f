"""What `fit` chooses by itself, and the functions that fit many times."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import (
    FastPMFError,
    Marginals,
    Observations,
    datasets,
    fit,
    fit_many,
    impute_many,
    metrics,
)
from tests import naive


def chosen(model):
    (trial,) = (trial for trial in model.report.search if trial["chosen"])
    return trial


def test_the_default_comes_near_the_truth_and_says_what_it_tried(truth, rows):
    model, test = fit(rows), truth.sample(20_000, seed=9)
    assert truth.log_prob(test).mean() - model.log_prob(test).mean() < 0.03
    assert chosen(model)["rank"] == model.report.settings["rank"] >= 3
    assert chosen(model)["score"] > model.report.search[0]["score"]


def test_validation_rows_are_scored_and_never_trained_on(rows):
    train, held = rows[:2000], rows[2000:]
    model = fit(train, validation=held, target=0)
    assert_array_equal(naive.stacked(fit(train, **model.report.settings)), naive.stacked(model))
    seen = held.to_codes()[:, 0]
    plain = np.log(fit(train, 1, smoothing=1).marginal(0))[seen[seen >= 0]].mean()
    assert_allclose(model.report.search[0]["score"], plain, rtol=1e-5)
    with pytest.raises(FastPMFError, match="target is observed"):
        fit(train, validation={0: [None], 1: [1]}, target=0)


@pytest.mark.parametrize(("n_rows", "n_variables", "rank"), [(1000, 20, 1), (30, 50, 3)])
def test_it_does_not_overfit(n_rows, n_variables, rank):
    for seed in range(3):
        truth = datasets.make_model(n_variables, 4, rank, draw="columns", seed=seed)
        train, test = truth.sample(n_rows, seed=1), truth.sample(3000, seed=2)
        marginals = fit(train, 1, smoothing=1e12)
        assert fit(train).log_prob(test).mean() >= 1.01 * marginals.log_prob(test).mean()


def test_an_integer_rank_is_kept_and_well_smoothed():
    truth = datasets.make_model(15, 10, 10)
    model = fit(datasets.make_observations(truth, 1000), 10)
    assert model.rank == 10
    assert metrics.mse(model, truth) < 0.05


def test_the_shared_scale_is_used_only_where_it_helps(rows):
    rng = np.random.default_rng(0)
    stars = rng.normal(size=(300, 1)) + rng.normal(size=60) / 2 + rng.normal(size=(300, 60)) / 2
    stars = np.where(rng.random(stars.shape) < 0.2, np.round(stars + 3).clip(1, 5), np.nan)
    assert fit(stars).report.settings["prior"] == "shared"
    assert fit(rows).report.settings["prior"] == "marginal"
    with pytest.raises(FastPMFError, match="same levels"):
        fit([["a", 1], ["b", 2]], 1, prior="shared")


def test_cross_tabs_of_unequal_samples_with_absent_pairs():
    truth, rng = datasets.make_model(6, 5, 2, draw="columns"), np.random.default_rng(0)
    sizes = {
        (j, k): 30 if k == j + 1 else 10**5 for j in range(6) for k in range(j + 1, min(j + 5, 6))
    }
    tables = {
        p: rng.multinomial(n, truth.marginal(*p).ravel()).reshape(5, 5) for p, n in sizes.items()
    }
    marginals = Marginals.from_tables(tables)
    errors = [
        np.abs(fit(marginals, 2, pair_weights=own).marginal(0, 5) - truth.marginal(0, 5)).max()
        for own in ("auto", "equal")
    ]
    assert errors[0] < 0.003 < errors[1]


def test_fit_many_equals_separate_fits(rows):
    frame = rows.to_table("pandas").assign(group=np.arange(len(rows)) % 3, w=1.5)
    models = fit_many(frame, 2, by="group", sample_weight="w", n_threads=2)
    for group, part in frame.groupby("group"):
        alone = fit(part.drop(columns="group"), 2, sample_weight="w")
        assert_array_equal(naive.stacked(models[group]), naive.stacked(alone))
    assert list(fit_many(frame, 1, by=["group", "w"])) == [(0, 1.5), (1, 1.5), (2, 1.5)]


@pytest.mark.filterwarnings("ignore:Binned")
def test_fit_many_keeps_the_levels_and_bins_of_observations():
    rng, group = np.random.default_rng(0), np.arange(400) // 200
    table = {"a": rng.integers(2, size=400), "x": rng.integers(50, size=400)}
    table["y"] = rng.normal(size=400) + 5 * group
    levels, weights = {"a": [0, 1, 2], "x": range(50)}, rng.integers(1, 4, 400)
    grouped = Observations.from_table({"g": group, **table}, levels=levels)
    model = fit_many(grouped, 2, by="g", sample_weight=weights)[0]
    alone = fit(Observations.from_table(table, levels=levels)[:200], 2, sample_weight=weights[:200])
    assert dict(model.levels) == dict(alone.levels)
    assert_array_equal(naive.stacked(model), naive.stacked(alone))


def test_fit_many_raises_or_returns_failures(rows):
    with pytest.raises(FastPMFError, match=r"In 'bad'.*no rows"):
        fit_many({"good": rows, "bad": []}, 2)
    results = fit_many([rows, []], 2, errors="return")
    assert (results[0].rank, isinstance(results[1], FastPMFError)) == (2, True)


def test_multiple_imputation_removes_the_bias_and_varies():
    rng = np.random.default_rng(0)
    group = rng.random(2000) < 0.5
    answer = rng.random(2000) < np.where(group, 0.9, 0.1)
    frame = pd.DataFrame(
        {"group": group, "answer": np.where(group & (rng.random(2000) < 0.8), np.nan, answer)}
    )
    tables = impute_many(frame, 10, n_threads=2)
    shares = [table.answer.mean() for table in tables]
    assert abs(np.mean(shares) - answer.mean()) < 0.03 < abs(frame.answer.mean() - answer.mean())
    assert len(set(shares)) > 5
    assert all(table.where(frame.notna()).equals(frame) for table in tables)
    assert impute_many(frame, 10, n_threads=1)[9].equals(tables[9])


@pytest.mark.parametrize("rank", [3, "auto"])
def test_settings_replay_a_shared_prior_on_listed_ratings(rank):
    rng = np.random.default_rng(0)
    stars = rng.normal(size=(200, 1)) + rng.normal(size=40) / 2 + rng.normal(size=(200, 40)) / 2
    users, items = np.nonzero(rng.random(stars.shape) < 0.12)
    data = Observations.from_long(users, items, np.round(stars + 3).clip(1, 5)[users, items])
    assert len(set(data.levels.values())) > 1  # Some items lack a level of the scale.
    model = fit(data, rank)
    again = fit(data, **model.report.settings)
    assert model.report.settings["prior"] == "shared"
    assert dict(again.levels) == dict(model.levels)
    assert_array_equal(naive.stacked(again), naive.stacked(model))


def test_from_thirty_cells_per_parameter_a_given_rank_is_not_searched(truth):
    rows = truth.sample(30 * truth.n_parameters // 6, seed=0)
    ample, scarce = fit(rows, 3).report, fit(rows[1:], 3).report
    assert (ample.search, ample.settings["smoothing"]) == ((), 0.01)
    assert len(scarce.search) > 1
    assert len(fit(rows, 3, validation=rows).report.search) > 1
