"""A date that is named in `bins` is a number that comes back as a date."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

import fastpmf
from fastpmf import FastPMFWarning, Observations
from fastpmf._cli.main import main

BINS = {"day": 16}


def members(form=lambda days: days):
    rng = np.random.default_rng(0)
    day = rng.integers(0, 1500, 1000)
    day[:2] = -9, 1509
    return pd.DataFrame(
        {
            "day": form(pd.Timestamp("2019-01-01") + pd.to_timedelta(day, "D")),
            "plan": np.where(day + rng.normal(0, 100, 1000) > 750, "new", "old"),
            "fee": (day / 10 + rng.normal(0, 10, 1000)).round(2),
        }
    )


def link(table):
    return np.corrcoef(pd.to_datetime(table.day).rank(), table.plan == "new")[0, 1]


@pytest.mark.filterwarnings("ignore:Binned by quantiles")
@pytest.mark.parametrize("dependent", [None, [("day", "fee")], "auto"])
@pytest.mark.parametrize(
    "form", [lambda x: x, lambda x: x.date, lambda x: x.tz_localize("Asia/Tokyo")]
)
def test_dates_come_back_as_they_came(form, dependent, tmp_path):
    table, rank = members(form), "auto" if dependent == "auto" else 4
    fastpmf.fit(table, rank, bins=BINS, dependent=dependent, n_init=1).save(tmp_path / "m.npz")
    model = fastpmf.load(tmp_path / "m.npz")
    drawn = model.sample(3000, seed=0).to_table("pandas")
    assert link(drawn) > link(table) - 0.08
    assert (pd.to_datetime(drawn.day).dt.hour == 0).all()
    assert table.day.min() < drawn.day.min() < drawn.day.max() < table.day.max()
    for days in model.levels["day"], model.predict(table, "day"), drawn.day:
        assert all(isinstance(table.day[0], type(day)) for day in days)

    gappy = table.assign(day=table.day.where(table.index % 3 > 0))
    for how in "mode", "median", "mean", "sample":
        filled = model.impute(gappy, how=how)
        assert filled.day.dtype == table.day.dtype
        assert link(filled) > link(table) - 0.08
    assert (model.predict(table[["day"]], "plan") == table.plan).mean() > 0.9
    assert model.log_prob({"day": table.day[5]}) == pytest.approx(model.log_prob(table[["day"]])[5])
    assert model.condition({"day": table.day[5]}).weights == pytest.approx(
        model.posterior({"day": table.day[5]})[0]
    )
    low, high = model.quantile({"plan": "new"}, "day", [0.1, 0.9])[0]
    assert np.datetime64("2020-06-01") < low < model.expect({"plan": "new"}, "day")[0] < high


def test_any_source_and_later_fits_keep_the_bins():
    table = members()[["day", "plan"]]
    model = fastpmf.fit(table, 2, bins=BINS)
    with pytest.warns(FastPMFWarning, match="Left out"):
        rows = Observations.from_table(table)
    later = [fastpmf.fit(data, init=model) for data in (table[:500], rows)]
    later += [fastpmf.fit(x, 2, bins=BINS) for x in (rows, lambda: iter([table[:9], table[9:]]))]
    for each in *later, fastpmf.update(model, table[:500]):
        assert each.log_prob(table).mean() == pytest.approx(model.log_prob(table).mean(), abs=0.1)
        assert isinstance(each.levels["day"][0], dt.datetime)
    assert model.log_prob({"day": "2020-03-01"}) == model.log_prob({"day": dt.date(2020, 3, 1)})
    with pytest.warns(FastPMFWarning, match="unseen"):
        model.log_prob({"day": 20200301})


def test_edges_and_summaries_are_dates():
    model = fastpmf.fit(members()[["day", "plan"]], 2, bins={"day": [dt.date(2021, 1, 20)]})
    assert "up to 2021-01-20" in str(model)
    assert "2021-01-20" in model._repr_html_()


def test_commands_read_and_write_dates(tmp_path):
    table, (data, model, out) = members(), (str(tmp_path / n) for n in ("a.csv", "m.npz", "b.csv"))
    table.assign(day=table.day.where(table.index % 3 > 0)).to_csv(data, index=False)
    assert not main(["fit", data, "--rank", "3", "--bins", "day=16", "-o", model])
    assert not main(["impute", model, data, "--how", "sample", "-o", out])
    assert pd.read_csv(out).day.str.fullmatch(r"20\d\d-\d\d-\d\d").all()
    assert not main(["predict", model, data, "--target", "day", "-o", out + ".csv"])
    assert pd.read_csv(out + ".csv").expected_day.str.match(r"20\d\d-").all()
    assert not main(["score", model, data, "--target", "day"])
    assert not main(["report", data, "--ranks", "2", "--bins", "day=6", "-o", out + ".html"])


def test_a_few_dates_that_are_not_named_stay_labels():
    days = [dt.date(2024, month, 1) for month in (1, 2, 3)]
    model = fastpmf.fit({"wave": days * 20}, 1)
    assert model.levels["wave"] == tuple(days)


def test_an_update_takes_in_later_dates():
    table = members()[["day", "plan"]]
    later = table.assign(day=table.day + pd.Timedelta(days=2000))
    model = fastpmf.update(fastpmf.fit(table, 2, bins=BINS), later)
    drawn = model.sample(1000, seed=0).to_table("pandas").day
    assert drawn.max().year > 2026
    assert (drawn.dt.hour == 0).all()
