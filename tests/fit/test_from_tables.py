"""Fits to tables of counts, with no rank given."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastpmf
from fastpmf import FastPMFWarning, Marginals, count_marginals, datasets, fit, metrics


def pairs_of(model, n_rows, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    counted = count_marginals(model.sample(n_rows, seed=seed))
    tables = {key: counted.counts(*key) for key in combinations(model.variables, 2)}
    return {key: table + rng.normal(0, noise, table.shape) for key, table in tables.items()}


def error(model, truth, order):
    keys = combinations(truth.variables, order)
    return np.mean([np.abs(model.marginal(*key) - truth.marginal(*key)).sum() for key in keys])


@pytest.fixture(scope="module")
def many_classes():
    return datasets.make_model(8, 4, 30, draw="columns", seed=1)


@pytest.fixture(scope="module")
def tables(many_classes):
    return Marginals.from_tables(pairs_of(many_classes, 5000))


@pytest.fixture(scope="module")
def model(tables):
    return fit(tables, n_threads=1)


@pytest.mark.parametrize("order", [2, 3])
def test_the_tables_of_votes_gain_nearly_as_much_as_its_rows(public_data, order):
    votes = fastpmf.read_csv(public_data("uci/votes.csv"))
    train, test = votes[::2], votes[1::2]
    models = fit(train, 1, smoothing=1), fit(train), fit(count_marginals(train, order=order))
    alone, rows, counts = (each.log_prob(test).mean() for each in models)
    assert (counts - alone) / (rows - alone) > 0.85


def test_the_settings_replay_the_fit_on_any_threads(tables, model):
    assert model.report.settings["n_average"] > 1
    for again in fit(tables, n_threads=2), fit(tables, **model.report.settings):
        assert_array_equal(again.weights, model.weights)


def test_a_warm_start_stays_as_smooth(tables, model, many_classes):
    again = fit(tables, init=model)
    assert again.report.settings["smoothing"] == model.report.settings["smoothing"]
    assert error(again, many_classes, 3) < 1.1 * error(model, many_classes, 3)


def test_cnmf_on_rows_chooses_a_prior(many_classes):
    found = fit(many_classes.sample(1000, seed=0), method="cnmf")
    assert found.report.settings["smoothing"] > 0
    assert error(found, many_classes, 3) < error(
        fit(found.sample(10**4, seed=0), 1), many_classes, 3
    )


def test_a_few_true_classes_are_recovered(truth):
    found = fit(Marginals.from_tables(pairs_of(truth, 100_000)))
    assert found.rank == 3
    assert error(found, truth, 2) < 0.02


def test_independent_variables_stay_independent():
    truth = datasets.make_model(8, 3, 1, draw="columns")
    assert error(fit(Marginals.from_tables(pairs_of(truth, 2000))), truth, 3) < 0.06


def test_the_prior_helps_at_the_true_rank():
    truth = datasets.make_model(15, 10, 10)
    pairs = count_marginals(datasets.make_observations(truth, 1000))
    chosen, none = (metrics.mse(fit(pairs, 10, smoothing=s), truth) for s in ("auto", 0))
    assert chosen < 0.75 * none


def test_known_noise_beats_clipping(many_classes):
    released = pairs_of(many_classes, 2000, noise=60)
    clipped = {key: np.maximum(table, 0).round() for key, table in released.items()}
    with pytest.warns(FastPMFWarning):
        unaware = fit(Marginals.from_tables(clipped))
    aware = fit(Marginals.from_tables(released, noise=60))
    assert error(aware, many_classes, 3) < 0.6 * error(unaware, many_classes, 3)


@pytest.mark.parametrize("method", ["spa", "cnmf", "ctd"])
def test_every_method_takes_negative_counts(truth, method):
    rng, keys = np.random.default_rng(0), combinations(truth.variables, 3)
    released = {key: 20_000 * truth.marginal(*key) + rng.normal(0, 30, (4,) * 3) for key in keys}
    assert min(table.min() for table in released.values()) < 0
    assert error(fit(Marginals.from_tables(released, noise=30), 3, method=method), truth, 2) < (
        0.15 if method == "spa" else 0.03
    )


def test_a_census_sets_the_shares_and_a_survey_the_dependence():
    survey = {("age", "vote"): [[180, 60], [40, 120]], ("age",): [55_000, 45_000]}
    table = fit(Marginals.from_tables(survey)).marginal("age", "vote")
    assert_allclose(table.sum(axis=1), [0.55, 0.45], atol=0.005)
    assert_allclose(table[:, 0] / table.sum(axis=1), [0.75, 0.25], atol=0.07)


def test_a_triple_tells_what_its_pairs_cannot():
    parity = np.where(np.indices((2, 2, 2)).sum(axis=0) % 2, 2250, 250)
    found = fit(Marginals.from_tables({("a", "b", "c"): parity}))
    assert_allclose(found.marginal("a", "b", "c"), parity / parity.sum(), atol=0.015)


def test_variables_that_no_table_links_are_named():
    table = [[30, 10], [10, 30]]
    tables = Marginals.from_tables({("a", "b"): table, ("b", "c"): table, ("d",): [60, 20]})
    with pytest.warns(FastPMFWarning, match="No table links 'd' with"):
        found = fit(tables)
    assert_allclose(found.marginal("d"), [0.75, 0.25], atol=0.01)


def test_the_summary_names_the_worst_table_and_the_file_keeps_it(tmp_path):
    # No three variables can have these pairs, and the smallest sample gives way.
    agree, differ = np.array([[450, 50], [50, 450]]), np.array([[5, 45], [45, 5]])
    found = fit(Marginals.from_tables({("a", "b"): agree, ("b", "c"): agree, ("a", "c"): differ}))
    found.save(tmp_path / "model.npz")
    for each in found, fastpmf.load(tmp_path / "model.npz"):
        assert "over 3 tables" in str(each)
        assert "The worst table is that of 'a', 'c'" in str(each)


@pytest.mark.parametrize("noise", [0, 15])
def test_the_truth_misses_the_tables_by_what_chance_is_said_to(truth, noise):
    tables = Marginals.from_tables(pairs_of(truth, 5000, noise), noise=noise or None)
    match = fit(tables, init=truth, max_iter=0, smoothing=0)._model.match
    assert_allclose(match.mean, match.mean_by_chance, rtol=0.2)


@pytest.mark.parametrize(
    "small",
    [
        {("a",): np.array([1, 0])},
        {("a", "c"): np.eye(2)},
        {("a", "b", "c"): np.eye(2)[:, :, None] * np.eye(2)},
    ],
)
def test_a_table_too_small_to_split_leaves_the_others_their_say(small):
    table = np.array([[300, 100], [100, 300]])
    model = fit(Marginals.from_tables({("a", "b"): table, ("b", "c"): table} | small))
    assert_allclose(model.marginal("a", "b"), table / 800, atol=0.02)
