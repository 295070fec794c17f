"""One column of many rare levels does not choose the prior of the others."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import (
    FastPMFError,
    FastPMFWarning,
    count_marginals,
    diagnostics,
    fit,
    fit_many,
    load,
    select_rank,
    update,
)
from tests import naive

ITEMS = [f"q{n}" for n in range(6)]


def survey(n_rows=300, n_towns=300, seed=0):
    """Six items that differ by 0.5 between two classes, and a town that says nothing."""
    rng = np.random.default_rng(seed)
    kind, shares = rng.random(n_rows) < 0.4, 1 / np.arange(1, n_towns + 1)
    table = pd.DataFrame({q: rng.random(n_rows) < np.where(kind, 0.25, 0.75) for q in ITEMS})
    towns = rng.choice(n_towns, n_rows, p=shares / shares.sum())
    return table.assign(town=pd.Categorical([f"town {n}" for n in towns])), kind


def gap(model):
    return np.mean([np.ptp(model.factors[q][0]) for q in ITEMS])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("n_rows", "n_towns"), [(300, 300), (150, 40), (1500, 2000)])
def test_the_classes_stay(n_rows, n_towns, seed):
    table = survey(n_rows, n_towns, seed)[0]
    assert gap(fit(table, 2)) > gap(fit(table[ITEMS], 2)) - 0.1


def test_they_stay_with_gaps_weights_and_more_such_columns():
    table, kind = survey(400)
    rng = np.random.default_rng(1)
    table["street"] = survey(400, seed=1)[0].town
    table["club"] = pd.Categorical(rng.integers(30, size=400) + 30 * kind)
    table = table.mask(rng.random(table.shape) < 0.1)
    assert gap(fit(table, 2, sample_weight=rng.uniform(1, 2, 400))) > 0.4


def test_the_default_fit_predicts_the_items_as_it_does_without_the_town():
    table, fresh = survey()[0], survey(3000, seed=1)[0][ITEMS]
    assert fit(table).log_prob(fresh).mean() > fit(table[ITEMS]).log_prob(fresh).mean() - 0.05


def test_sparse_columns_that_hold_the_classes_keep_them():
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=600)
    table = pd.DataFrame({n: pd.Categorical(rng.integers(25, size=600) + 25 * kind) for n in "abc"})
    model = fit(table.assign(coin=rng.integers(2, size=600)), 2)
    assert abs(np.corrcoef(model.posterior(table)[:, 0], kind)[0, 1]) > 0.98


def test_ordinary_tables_and_given_smoothings_keep_the_marginal_prior(rows):
    few_towns, many_towns = survey(300, 8)[0], survey()[0]
    for model in fit(rows[:200], 3), fit(few_towns), fit(many_towns, smoothing=1):
        assert "levels" not in {trial["prior"] for trial in model.report.search}


@pytest.mark.parametrize("callback", [None, lambda _: None])
def test_its_m_step_is_numpys(callback):
    table = survey(200, 20)[0]
    model = fit(table, 2, prior="levels", smoothing=2, tol=1e-14, callback=callback)
    posterior = model.posterior(table)
    for name, strength in ("q0", 2), ("town", 2 * (table.town.nunique() / 2 - 2) ** 2):
        is_at = table[name].to_numpy(object)[:, None] == np.array(model.levels[name], object)
        shares = (is_at.sum(axis=0) + 0.5) / (is_at.sum() + is_at.shape[1] / 2)
        counts = is_at.T @ posterior + strength * shares[:, None]
        assert_allclose(model.factors[name], counts / counts.sum(axis=0), atol=1e-5)


def test_it_is_replayed_batched_saved_updated_and_differentiated(tmp_path):
    table, more = survey()[0], survey(seed=1)[0]
    model = fit(table, 2)
    assert model.report.settings["prior"] == "levels"
    model.save(tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    for same in fit(table, **loaded.report.settings), fit_many([table, table], 2)[1]:
        assert_array_equal(naive.stacked(same), naive.stacked(model))

    updated, both = update(loaded, more), pd.concat([table, more]).astype({"town": "category"})
    refitted = fit(both, **model.report.settings)
    assert_allclose(
        updated.factors["town"].max(axis=0), refitted.factors["town"].max(axis=0), atol=0.005
    )
    errors = [
        diagnostics.standard_errors(m, t).factors["q0"].standard_error
        for m, t in ((model, table), (fit(table[ITEMS], 2), table[ITEMS]))
    ]
    assert_allclose(*errors, rtol=0.25)


def test_select_rank_names_the_town_under_it_too():
    with pytest.warns(FastPMFWarning, match="rests on 'town'"):
        select_rank(survey()[0], [1, 2], smoothing="auto")


def test_it_needs_rows():
    with pytest.raises(FastPMFError, match="prior='levels' needs EM"):
        fit(count_marginals(survey()[0]), 2, prior="levels")
