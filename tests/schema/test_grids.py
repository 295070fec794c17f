"""Draws take only the values that their column can have."""

import numpy as np
import pandas as pd
import pytest

import fastpmf

pytestmark = pytest.mark.filterwarnings("ignore:Binned by quantiles")


def staff(n_rows=2000):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(0, 1500, n_rows), "D")
    size = rng.normal(size=n_rows)
    weight = rng.normal(70 + 8 * size, 9).round(2)
    return pd.DataFrame(
        {
            "pay": (rng.lognormal(10.5 + size / 3, 0.4) / 1000).round().astype(int) * 1000,
            "hours": (rng.normal(40 + 9 * size, 12) * 2).round() / 2,
            "day": days.strftime("%Y%m%d").astype(int),
            "price": rng.choice(rng.lognormal(3, 1, 50).round(2), n_rows),
            "weight": np.where(rng.random(n_rows) < 0.2, (weight / 10).round() * 10, weight),
        }
    )


def assert_on_grids(drawn, table):
    assert (drawn.pay % 1000 == 0).all()
    assert (drawn.hours * 2 % 1 == 0).all()
    pd.to_datetime(drawn.day.astype(int).astype(str), format="%Y%m%d")
    assert (
        drawn.price[drawn.price.between(*table.price.agg(["min", "max"]))].isin(table.price).all()
    )


GROUP = {"dependent": [("pay", "hours", "day", "price", "weight")]}


@pytest.mark.parametrize(
    "options", [{}, GROUP, {"shapes": "linear", **GROUP}, {"shapes": "normal"}]
)
def test_draws_and_medians_stay_on_the_grid(options, tmp_path):
    table = staff()
    fastpmf.fit(table, 2, smoothing=1, n_init=1, **options).save(tmp_path / "m.npz")
    model = fastpmf.load(tmp_path / "m.npz")
    assert_on_grids(model.sample(3000, seed=0).to_table("pandas"), table)
    gappy = table[:300].mask(np.random.default_rng(0).random((300, 5)) < 0.5)
    for how in "sample", "median":
        assert_on_grids(model.impute(gappy, how=how), table)


@pytest.mark.parametrize("options", [{}, GROUP])
def test_samples_keep_heaps_and_hide_extremes(options):
    table = staff()
    table.loc[0, "pay"] = table.pay.max() + 1000
    parts = lambda: iter([table[:900], table[900:]])  # noqa: E731
    drawn = fastpmf.fit(parts, 1, **options).sample(50_000, seed=0).to_table("pandas")
    assert (drawn.weight == 70).mean() == pytest.approx((table.weight == 70).mean(), rel=0.15)
    assert drawn.pay.max() < table.pay.max()
    # The turn of a year is no likelier than any other day.
    assert drawn.day.value_counts().max() < 8 * 50_000 / 1500


def test_other_numbers_are_drawn_freely():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=500), "n": rng.integers(19e6, 21e6, 500)})
    model = fastpmf.fit(table, 1, sample_weight=np.full(500, 2), bins={"n": 8})
    drawn = model.sample(2000, seed=0).to_table("pandas")
    assert drawn.x.isin(table.x).mean() < 0.15
    assert (drawn.n % 100 > 31).mean() > 0.5


def test_added_marginals_keep_the_grid_and_the_heaps():
    table = staff()[["pay", "weight"]]
    edges = {"pay": [2e4, 4e4, 6e4], "weight": [55, 65, 75, 85]}
    one, other = (
        fastpmf.count_marginals(fastpmf.Observations.from_table(part, bins=edges))
        for part in (table[:1200], table[1200:])
    )
    drawn = fastpmf.fit(one + other, 1).sample(20_000, seed=0).to_table("pandas")
    assert (drawn.pay % 1000 == 0).all()
    assert (drawn.weight == 70).mean() == pytest.approx((table.weight == 70).mean(), rel=0.15)


def test_an_update_that_widens_the_bins_keeps_the_grid_and_the_heaps():
    table = staff()[["pay", "hours", "day", "weight"]]
    later = pd.DataFrame({"pay": [9e5], "hours": [-200], "day": [20300101], "weight": [-400.0]})
    model = fastpmf.update(fastpmf.fit(table, 1), later)
    drawn = model.sample(50_000, seed=0).to_table("pandas")
    assert drawn.weight.min() < 0
    assert_on_grids(drawn.assign(price=1), table.assign(price=1))
    assert (drawn.weight == 70).mean() == pytest.approx((table.weight == 70).mean(), rel=0.15)
