"""Whole numbers that are codes stay labels, and measurements stay binned."""

import numpy as np
import pandas as pd
import pytest

import fastpmf
from fastpmf import FastPMFWarning
from fastpmf._fit.codes import keep_codes
from fastpmf._fit.prepare import open_problem
from fastpmf._fit.settings import request_in

pytestmark = pytest.mark.filterwarnings("ignore:Binned by quantiles")


def jobs(seed=0):
    rng = np.random.default_rng(seed)
    codes, high = rng.choice(np.arange(1110, 9630), 60, replace=False), rng.random(60) < 0.5
    which, age = rng.integers(0, 60, 3000), rng.integers(18, 80, 3000)
    return pd.DataFrame(
        {
            "job": codes[which],
            "y": rng.random(3000) < np.where(high[which], 0.9, 0.1),
            "age": age,
            "born": 2020 - age,
            "decade": age // 10,
            "retired": age >= 65,
            "noise": rng.integers(0, 50, 3000),
            "rare": rng.random(3000) < 0.001,
        }
    )


def binned_in(data, sample_weight=None, **options):
    request = request_in({"dependent": "auto", **options})
    with open_problem(data, request, sample_weight) as (problem, table):
        return set(keep_codes(problem, request, table)[0].schema.binned)


@pytest.mark.parametrize("seed", range(5))
def test_only_codes_leave_their_bins(seed):
    table, weights = jobs(seed), np.random.default_rng(seed).uniform(0.5, 2, 3000)
    for given in (table,), (table, weights), (lambda: iter([table[:900], table[900:]]),):
        with pytest.warns(FastPMFWarning, match="Kept as labels.*: 'job'. "):
            assert binned_in(*given) == {"age", "born", "noise"}


def test_measurements_stay_binned():
    assert binned_in(jobs().drop(columns="y")) == {"job", "age", "born", "noise"}
    # Repeated rows make each value tell of the rest, but not of new rows.
    twice = pd.concat([jobs()[["job", "age", "noise"]]] * 2)
    assert binned_in(twice) == {"job", "age", "noise"}


@pytest.mark.parametrize(
    "options", [{"bins": {"job": 8}}, {"bins": 8}, {"shapes": {"job": "smooth"}}, {"rank": 2}]
)
def test_options_overrule_it(options):
    assert "job" in binned_in(jobs(), **options)


def test_codes_predict_and_their_settings_refit_them(tmp_path):
    table = jobs()[["job", "y", "age"]]
    table.loc[::50, "job"] = np.nan
    train, test = table[:2000], table[2000:]
    with pytest.warns(FastPMFWarning, match="Kept as labels"):
        fastpmf.fit(train, target="y", finish=None).save(tmp_path / "m.npz")
    model = fastpmf.load(tmp_path / "m.npz")
    assert (model.predict(test, "y") == test.y).mean() > 0.85
    assert model.report.settings["bins"] == {"job": None}
    again = fastpmf.fit(train, **model.report.settings)
    assert again.levels == model.levels
    assert np.allclose(again.log_prob(test), model.log_prob(test), rtol=1e-12)
    for later in fastpmf.fit(test, init=model), fastpmf.update(model, test):
        assert later.levels["job"] == model.levels["job"]
    with pytest.warns(FastPMFWarning, match="unseen"):
        model.log_prob({"job": model.levels["job"][0] + 1})


def test_bins_of_none_keep_every_value():
    table = jobs()[["job", "y"]]
    rows = fastpmf.Observations.from_table(table)
    assert len(fastpmf.fit(rows, 1, bins={"job": None}).levels["job"]) == 60
    assert len(fastpmf.Observations.from_table(table, bins={"job": None}).levels["job"]) == 60
