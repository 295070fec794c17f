"""Updates of numbers that drift, and of the members of a group of numbers."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastpmf import FastPMFWarning, fit, load, update

pytestmark = pytest.mark.filterwarnings("ignore:Binned")


def prices(centre, n_rows=1000, seed=0):
    rng = np.random.default_rng(seed)
    price = rng.normal(centre, 10, n_rows)
    return pd.DataFrame({"price": price, "tax": price / 5 + rng.normal(0, 1, n_rows)})


def saved(model):
    model.save(file := io.BytesIO())
    return load(io.BytesIO(file.getvalue()))


def mean(model, name):
    return model.weights @ model.moments(name)[0][:, 0]


@pytest.mark.parametrize("centre", [300, -100])
@pytest.mark.parametrize(
    "options",
    [
        *({"shapes": shape} for shape in ("free", "smooth", "ordinal", "normal")),
        *({"shapes": s, "dependent": [("price", "tax")]} for s in ("smooth", "linear", "normal")),
        {"rank": "auto"},
    ],
    ids=str,
)
def test_the_range_grows(options, centre):
    model = saved(update(saved(fit(prices(100), **{"rank": 1, **options})), prices(centre)))
    drawn = model.sample(20_000, seed=0).to_table()["price"]
    assert drawn.mean() == pytest.approx(50 + centre / 2, abs=6)
    if model.dependent:
        for price in 100, centre:
            assert model.expect({"tax": price / 5}, "price")[0] == pytest.approx(price, abs=20)
    else:
        assert mean(model, "price") == pytest.approx(50 + centre / 2, abs=3)


@pytest.mark.parametrize("bins", [4, {"price": [90, 110]}])
def test_chosen_bins_stay_and_hold_the_new_values(bins):
    model = fit(prices(100), 1, bins=bins, shapes="free")
    updated = update(model, prices(300))
    assert updated._model.schema["price"].edges == model._model.schema["price"].edges
    assert mean(updated, "price") == pytest.approx(200, abs=1)


def test_a_gap_is_filled_and_weights_count():
    model = update(fit(prices(100), 1), lambda: (prices(300, 500), prices(300, 500, 1)))
    model = update(model, prices(180), sample_weight=np.full(1000, 2))
    assert mean(model, "price") == pytest.approx(190, abs=2)


def test_a_long_drift_adds_few_bins():
    model = fit(prices(100, 200)[["price"]], 1)
    for step in range(1, 16):
        model = update(model, prices(100 + 20 * step, 200, step), decay=0.5)
    assert len(saved(model).levels["price"]) <= 64
    assert mean(model, "price") == pytest.approx(380, abs=5)


def test_ordinary_rows_leave_the_bins_alone_and_no_lone_extreme_is_kept():
    model = fit(prices(100), 1)
    updated = update(model, prices(100, 200, 1))
    assert updated._model.schema["price"].edges == model._model.schema["price"].edges
    assert updated.levels["price"][3:-3] == model.levels["price"][3:-3]
    variable = update(model, {"price": [1234.5678]})._model.schema["price"]
    assert 1100 < variable.contents.quantiles.max() < 1234


def patients(n_rows=1500, seed=0, step=5):
    rng = np.random.default_rng(seed)
    size = rng.normal(size=n_rows)
    return pd.DataFrame(
        {
            "weight": 70 + 10 * size + rng.normal(0, 2, n_rows),
            "dose": ((50 + 10 * size + rng.normal(0, 2, n_rows)) / step).round() * step,
            "build": np.where(size + rng.normal(0, 0.3, n_rows) > 0, "stout", "slim"),
            "spent": rng.lognormal(size / 2) * (rng.random(n_rows) < 0.6),
        }
    )


@pytest.fixture(scope="module", params=["smooth", "linear"])
def grouped(request):
    table = patients()
    shapes = dict.fromkeys(table, request.param)
    return fit(table, 2, n_average=2, smoothing=1, shapes=shapes, dependent=[tuple(table)])


def weights_by(model, name, values):
    return model.expect({name: values}, "weight")


@pytest.mark.parametrize(
    "new", [patients(3).assign(dose=[-50, 52, 200]), patients(300, 1, 0.1)], ids=["few", "many"]
)
def test_a_member_gains_values(grouped, new):
    updated = saved(update(grouped, new, sample_weight=np.full(len(new), 0.01 + len(new) // 300)))
    assert updated.dependent == grouped.dependent
    assert_allclose(weights_by(updated, "dose", [40, 50, 60]), [60.5, 70, 79.5], atol=1.5)


def test_a_word_among_a_members_numbers_is_unseen(grouped):
    with pytest.warns(FastPMFWarning, match="unseen.*'lots'"):
        updated = update(grouped, {"dose": ["lots"], "weight": [70.0]})
    assert updated.levels["dose"] == grouped.levels["dose"]


def test_a_label_that_loses_its_order_leaves_the_group(grouped):
    new = patients(100, 1).assign(build="sporty")
    updated = saved(update(grouped, new))
    assert updated.dependent == (("weight", "dose", "spent"),)
    assert_allclose(updated.marginal("build"), np.array([750, 100, 750]) / 1600, atol=0.03)
    assert_allclose(weights_by(updated, "dose", [40, 60]), [60.5, 79.5], atol=1.5)
    settings = {**updated.report.settings, "n_average": 1}
    assert fit(pd.concat([patients(), new]), **settings).dependent == updated.dependent


def test_a_new_step_of_a_scale_takes_its_place():
    table = patients()
    table["build"] = np.where(table["build"] == "slim", "Never", "Often")
    model = fit(table, 1, dependent=[("weight", "build")])
    updated = update(model, {"build": ["Rarely"] * 9 + ["Always"] * 9, "weight": [70, 90] * 9})
    assert updated.dependent == model.dependent
    before, after = (weights_by(each, "build", ["Never", "Often"]) for each in (model, updated))
    assert_allclose(after, before, atol=1)


def test_the_classes_own_tables_are_carried_on(grouped):
    updated = update(grouped, patients()[:5])
    assert_allclose(updated.factors["spent"], grouped.factors["spent"], atol=0.01)
