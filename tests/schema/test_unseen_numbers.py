"""Numbers that training never had, and targets of whole numbers."""

import numpy as np
import pandas as pd
import pytest

import fastpmf
from fastpmf import FastPMFWarning, Observations

pytestmark = pytest.mark.filterwarnings("ignore:Binned by quantiles")


def doses(values=range(0, 105, 5)):
    rng = np.random.default_rng(0)
    dose = rng.choice(list(values), 600)
    return pd.DataFrame({"dose": dose, "effect": 2 * dose + rng.normal(0, 5, 600)})


@pytest.mark.parametrize("shape", ["free", "ordinal", "smooth"])
def test_a_table_takes_the_nearest_level(shape):
    model = fastpmf.fit(doses(), 3, shapes={"dose": shape}, smoothing=1, n_init=1)
    asked, nearest = {"dose": [2, 52.0, 98, 120]}, {"dose": [0, 50, 100, 100]}
    assert np.array_equal(model.log_prob(asked, unknown="error"), model.log_prob(nearest))
    assert model.log_prob({"dose": 52}) == model.log_prob({"dose": 50})
    for stray in -9, 999:
        with pytest.warns(FastPMFWarning, match="unseen"):
            model.log_prob({"dose": stray})


@pytest.mark.parametrize("shape", ["normal", "linear"])
def test_a_group_reads_the_value_however_it_comes(shape, tmp_path):
    fastpmf.fit(doses(), 1, shapes=shape, dependent=[("dose", "effect")]).save(tmp_path / "m.npz")
    model, asked = fastpmf.load(tmp_path / "m.npz"), pd.DataFrame({"dose": [47, 50, 52] * 5})
    asked.to_csv(tmp_path / "asked.csv", index=False)
    means = model.expect(asked, "effect")
    assert np.allclose(means, 2 * asked.dose, atol=1)
    parts = (lambda: iter([asked[:4], asked[4:]]), tmp_path / "asked.csv")
    for rows in Observations.from_table(asked), asked.astype(str), *parts:
        assert np.allclose(model.expect(rows, "effect"), means)
    assert np.allclose(model.expect({"dose": 52}, "effect"), means[2])
    if shape == "normal":
        assert np.allclose(model.condition({"dose": 52}).moments("effect")[0], means[2])


def test_a_small_table_has_measurements():
    table = {"age": [23, 31, 48, 49, 77, 90], "ill": [0, 0, 0, 1, 1, 1]}
    model = fastpmf.fit(table, 2, smoothing=1)
    assert model.log_prob({"age": 75}) == model.log_prob({"age": 77})


@pytest.mark.parametrize(
    ("table", "stray"),
    [
        (doses(range(1, 6)), 9),
        (doses([11, 12, 13, 21, 22, 23, 31]), 14),
        (doses([1110, 2341, 2342, 5120, 9629]), 2343),
        (doses().astype({"dose": "category"}), 52),
        (Observations.from_table(doses()[["dose"]], levels={"dose": range(0, 105, 5)}), 52),
    ],
)
def test_codes_stay_unseen_labels(table, stray):
    model = fastpmf.fit(table, 1)
    for rows in {"dose": stray}, {"dose": [stray] * 2}:
        with pytest.warns(FastPMFWarning, match="unseen"):
            model.log_prob(rows)


def test_a_target_of_rare_whole_numbers_is_a_number():
    rng = np.random.default_rng(0)
    area = rng.normal(90, 20, 900)
    price = (3000 * area + rng.normal(0, 12000, 900)).astype(int)
    table = pd.DataFrame({"area": area, "price": price})
    train, test = table[:400], table[400:]
    model = fastpmf.fit(train, target="price")
    assert ((model.expect(test, "price") - test.price) ** 2).mean() < 0.2 * test.price.var()
    for rows in Observations.from_table(train), lambda: iter([train[:200], train[200:]]):
        assert len(fastpmf.fit(rows, 1, target="price").levels["price"]) < 40


def test_a_target_of_codes_that_recur_stays_labels():
    table = doses(range(40))
    counted = table.assign(n=10).drop_duplicates("dose")
    assert len(fastpmf.fit(table, target="dose", finish=None).levels["dose"]) == 40
    assert len(fastpmf.fit(counted, 1, target="dose", sample_weight="n").levels["dose"]) == 40
