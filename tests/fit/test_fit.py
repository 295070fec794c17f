"""The options of `fit`, and what odd data gets."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastpmf import (
    FastPMFError,
    FastPMFWarning,
    JointPMF,
    Observations,
    count_marginals,
    datasets,
    fit,
    metrics,
    select_rank,
)
from tests import naive

METHODS = ["auto", "spa", "cnmf", "em", "ctd"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rank", [3, "auto"])
def test_settings_replay_the_fit(rows, method, rank):
    model = fit(rows, rank, method=method, seed=None)
    again = fit(rows, **model.report.settings)
    assert_array_equal(naive.stacked(again), naive.stacked(model))
    assert again.report.search == ()
    assert (np.diff(model.weights) <= 0).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_weight_of_three_is_three_copies(rows, method):
    weights = np.random.default_rng(0).integers(4, size=len(rows))
    copies = fit(rows[np.repeat(np.arange(len(rows)), weights)], 3, method=method, n_init=2)
    weighted = fit(rows, 3, method=method, n_init=2, sample_weight=weights)
    assert_allclose(weighted.report.log_likelihood, copies.report.log_likelihood, rtol=1e-6)


@pytest.mark.parametrize("wrap", [dict, Observations.from_table])
def test_a_weight_column_is_not_modelled_and_zero_weights_add_no_level(wrap):
    table = {"a": ["x", "y", "z"], "b": [1, 2, 2], "w": [3, 1, 0]}
    model = fit(wrap(table), 1, sample_weight="w", smoothing=0)
    assert dict(model.levels) == {"a": ("x", "y"), "b": (1, 2)}
    assert_allclose(model.marginal("a"), [0.75, 0.25])
    assert model.report.settings["sample_weight"] == "w"


def test_a_random_start_is_unrelated_to_a_truth_drawn_from_the_same_seed():
    truth = datasets.make_model(15, 10, 10, seed=0)
    start = fit(truth.sample(500), 10, init="random", smoothing=0, max_iter=0, seed=0)
    assert metrics.mse(start, truth) > 0.1


def test_a_given_start_is_matched_by_label(truth, rows):
    flipped = JointPMF(
        truth.weights,
        {name: truth.factors[name][::-1] for name in truth.variables[::-1]},
        levels=dict.fromkeys(truth.variables, (3, 2, 1, 0)),
    )
    assert_allclose(
        naive.stacked(fit(rows, init=flipped)), naive.stacked(fit(rows, init=truth)), atol=1e-9
    )


def test_a_start_with_zeros_and_a_missing_level_still_moves(rows):
    start = JointPMF([0.5, 0.5], {0: [[1, 0], [0, 1]]})
    moved, best = fit(rows, init=start, smoothing=0), fit(rows, 2, smoothing=0)
    assert_allclose(naive.stacked(moved), naive.stacked(best), atol=1e-3)


def test_the_callback_sees_each_pass_and_can_stop(rows):
    seen = []

    def callback(state):
        seen.append((state.stage, state.iteration, threading.current_thread()))
        assert_allclose(state.objective, -state.model.log_prob(rows).sum())
        return state.iteration == 4

    report = fit(rows, 3, method="em", smoothing=0, callback=callback).report
    assert seen == [("em", i, threading.current_thread()) for i in (1, 2, 3, 4)]
    assert (report.n_iter, report.converged) == (4, False)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rank", [3, "auto"])
def test_the_first_callback_can_end_any_fit(truth, rows, method, rank):
    calls = []
    model = fit(rows, rank, method=method, callback=lambda state: not calls.append(state))
    assert len(calls) == 1
    assert np.isfinite(model.log_prob(rows)).all()
    # SPA has one step, and so nothing to cut short.
    if method != "spa":
        assert not model.report.converged
        assert_allclose(model.marginal(0), truth.marginal(0), atol=0.05)


def test_a_printed_model_gives_its_rows_its_prior_and_its_bic(rows):
    selection = select_rank(rows, [3])
    assert "Fitted by EM to 3,000 rows" in str(selection.best)
    assert "No prior" in str(selection.best)
    assert f"BIC {selection.table['bic'][0]:,.2f}, with 56 parameters" in str(selection.best)
    average = str(fit(rows, 3, n_average=2, smoothing=2, sample_weight=np.full(3000, 2)))
    assert "6,000 weighted rows" in average
    assert "Prior: marginal, 2 pseudo-rows per class" in average
    assert "BIC" not in average


def test_only_progress_prints(rows, capsys):
    fit(rows, 3)
    assert capsys.readouterr() == ("", "")
    fit(rows, 3, progress=True)
    assert "step" in capsys.readouterr().err


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.filterwarnings("ignore:The data does not support")
def test_no_complete_row_an_empty_row_and_odd_columns(rows, method):
    table = {**rows.to_table(), "constant": ["c"] * len(rows), "empty": [None] * len(rows)}
    with pytest.warns(FastPMFWarning, match="nothing is observed in them: 'empty'"):
        model = fit({name: [*column, None] for name, column in table.items()}, 2, method=method)
    assert model.n_parameters == 2 * 6 * 3 + 1
    assert model.impute(table)["empty"] == table["empty"]
    # The odd columns add nothing.
    plain = fit(rows, 2, method=method)
    assert_allclose(model.log_prob(table).sum(), plain.log_prob(rows).sum(), rtol=1e-3)


@pytest.mark.parametrize(
    ("table", "chances"),
    [
        ([[1]], [1]),
        ([[1], [2]], [0.5, 0.5]),
        ([[1], [1], [1], [2]], [0.75, 0.75, 0.75, 0.25]),
        ([[1, None], [None, 2]], [1, 1]),
        ([["a", "b"]] * 3, [1, 1, 1]),
    ],
)
def test_tiny_tables_give_their_own_shares(table, chances):
    assert_allclose(np.exp(fit(table).log_prob(table)), chances, atol=0.03)


def test_levels_too_rare_for_the_sample_of_starts_stay_possible(truth):
    codes = truth.sample(200_000, seed=0).to_codes()
    codes[:20, 0] = np.arange(4, 24)
    model = fit(Observations.from_codes(codes, [24, *[4] * 5]), 3, smoothing=0)
    assert_allclose(model.marginal(0)[4:], 1 / 200_000, rtol=1e-3)


def test_five_thousand_variables():
    truth = datasets.make_model(5000, 2, 2)
    data = datasets.make_observations(truth, 60, observed=0.9)
    found = fit(data, 2, smoothing=1).posterior(data).argmax(axis=1)
    assert np.mean(found == truth.posterior(data).argmax(axis=1)) in (0, 1)


def test_sparse_and_dense_layouts_agree():
    truth = datasets.make_model(40, 3, 2)
    data = datasets.make_observations(truth, 2000, observed=0.1)
    dense = Observations(replace(data._encoded, block=data._encoded.block.dense()))
    assert type(data._encoded.block) is not type(dense._encoded.block)
    fits = [fit(own, init=truth, max_iter=10) for own in (data, dense)]
    assert_allclose(naive.stacked(fits[0]), naive.stacked(fits[1]), atol=1e-10)
    assert count_marginals(data, order=3) == count_marginals(dense, order=3)


@pytest.mark.parametrize("smoothing", [0, 1])
def test_too_many_classes_give_a_valid_model_and_a_warning(smoothing):
    with pytest.warns(FastPMFWarning, match="does not support 9 classes"):
        model = fit([[0, 0, 0], [1, 1, 1]] * 20, 9, smoothing=smoothing)
    assert JointPMF(model.weights, model.factors).rank == 9
    # Nine pseudo-rows beside the 40 real ones take a fifth of the chance.
    chances = np.exp(model.log_prob([[0, 0, 0], [1, 1, 1]]))
    assert_allclose(chances, 0.4 if smoothing else 0.5, atol=0.02)


def test_spa_refuses_a_rank_that_it_only_starts(rows):
    with pytest.raises(FastPMFError, match="at most 10 classes"):
        fit(rows, 11, method="spa")
    assert fit(rows, 11, method="em", init="spa", smoothing=0).rank == 11


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 0}, "rank must be at least 1"),
        ({"rank": 2.5}, "rank must be an integer"),
        ({"rank": True}, "rank must be an integer"),
        ({"rank": 10**10}, "GB"),
        ({"method": "emm"}, "Did you mean 'em'"),
        ({"init": "kmeans"}, "init cannot be"),
        ({"init": datasets.make_model(6, 4, 3)}, "init has 3 classes"),
        ({"init": JointPMF([0.5, 0.5], {"q": [[1, 1]]})}, "shares no variable"),
        ({"smoothing": -1}, "smoothing must be"),
        ({"tol": np.nan}, "tol must be"),
        ({"n_threads": 0}, "n_threads must be"),
        ({"seed": -1}, "seed must be"),
        ({"target": "nope"}, "no variable 'nope'"),
        ({"split": [9]}, "no variable 9"),
        ({"split": range(6), "method": "spa"}, "some but not all"),
        ({"callback": 3}, "callback must be"),
        ({"sample_weight": [1]}, "1 weights for 3000 rows"),
        ({"sample_weight": np.r_[-1, np.ones(2999)]}, "weight of row 0 is -1"),
        ({"sample_weight": [1] * 2999 + [None]}, "weight of row 2999 is nan"),
        ({"sample_weight": np.zeros(3000)}, "weight is zero"),
        ({"sample_weight": "w"}, "not a column"),
    ],
)
def test_bad_options(rows, options, message):
    with pytest.raises(FastPMFError, match=message) as caught:
        fit(rows, **{"rank": 2, **options})
    assert isinstance(caught.value, ValueError | TypeError)


def test_marginals_have_limits(rows):
    marginals = count_marginals(rows)
    with pytest.raises(FastPMFError, match="EM needs rows"):
        fit(marginals, 2, method="em")
    with pytest.raises(FastPMFError, match="order=3"):
        fit(marginals, 2, method="ctd")


def test_the_shared_prior_is_refused_where_it_cannot_be_applied(rows):
    marginals = count_marginals(rows)
    for data, method in (marginals, "auto"), (rows, "cnmf"):
        with pytest.raises(FastPMFError, match="prior='shared' needs EM"):
            fit(data, 2, method=method, prior="shared", smoothing=5)
    continued = fit(marginals, init=fit(rows, 2, prior="shared", smoothing=5))
    assert continued.report.settings["prior"] == "marginal"


def test_a_prior_on_exact_tables_is_not_reported(truth):
    with pytest.warns(FastPMFWarning, match="smoothing is not applied"):
        model = fit(datasets.exact_marginals(truth), 3, smoothing=5)
    assert model.report.settings["smoothing"] == 0


def test_what_cannot_fit_in_memory_is_refused_quickly():
    wide = Observations.from_codes(sparse.eye_array(3000, format="csr", dtype=int), 200)
    with pytest.raises(FastPMFError, match=r"pairs of 600,000 levels would take about .* GB"):
        count_marginals(wide)
    with pytest.raises(FastPMFError, match="max_triples"):
        fit(wide, 2, method="ctd", init="random")


@pytest.mark.parametrize("seed", range(6))
def test_variables_of_many_levels_do_not_hold_the_fit_at_a_poor_optimum(seed):
    rng, n_rows = np.random.default_rng(0), 40_000
    classes = rng.integers(10, size=n_rows)
    few = [(classes + rng.integers(3, size=n_rows)) % 10 for _ in range(8)]
    many = [classes + 10 * rng.integers(200, size=n_rows) for _ in range(2)]
    data = Observations.from_codes(np.column_stack(few + many), [10] * 8 + [2000] * 2)
    posterior = fit(data, 10, smoothing=1, seed=seed).posterior(data)
    assert len(set(zip(classes, posterior.argmax(axis=1), strict=True))) == 10
    assert len(set(posterior.argmax(axis=1))) == 10
