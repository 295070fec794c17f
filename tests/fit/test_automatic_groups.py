"""dependent="auto": what it joins, what it leaves, and what its samples keep."""

import numpy as np
import pandas as pd
import pytest

from fastpmf import fit, load, update

pytestmark = pytest.mark.filterwarnings("ignore:.*binned")


def drawn(model, n_rows=5000):
    return pd.DataFrame(model.sample(n_rows, seed=0).to_table())


@pytest.fixture(scope="module")
def twins():
    """Two skewed numbers that are nearly the same, and a label."""
    rng = np.random.default_rng(0)
    shared = rng.normal(size=3000)
    numbers = np.exp([shared, shared + 0.05 * rng.normal(size=3000)]).round(3)
    table = pd.DataFrame({"a": numbers[0], "b": numbers[1], "c": rng.choice(list("xy"), 3000)})
    return table, fit(table, dependent="auto")


def test_samples_keep_a_strong_correlation_and_each_columns_values(twins):
    table, model = twins
    made = drawn(model)
    assert model.dependent == (("a", "b"),)
    assert made.a.corr(made.b) > 0.99
    assert made.a.between(table.a.min(), table.a.max()).all()
    np.testing.assert_array_equal(made.a, made.a.round(3))
    chances = [0.1, 0.5, 0.9]
    np.testing.assert_allclose(made.a.quantile(chances), table.a.quantile(chances), rtol=0.1)


def test_the_settings_replay_it_and_a_file_keeps_it(twins, tmp_path):
    table, model = twins
    model.save(tmp_path / "model.npz")
    for same in fit(table, **model.report.settings), load(tmp_path / "model.npz"):
        assert same.dependent == model.dependent
        np.testing.assert_allclose(same.log_prob(table), model.log_prob(table), rtol=1e-9)


def test_it_takes_gaps_and_weights_and_then_an_update(twins):
    table, rng = twins[0], np.random.default_rng(1)
    gappy = table.mask(rng.random(table.shape) < 0.2)
    model = fit(gappy[:2000], dependent="auto", sample_weight=rng.integers(1, 3, 2000))
    model = update(model, gappy[2000:])
    assert model.dependent == (("a", "b"),)
    assert np.median(np.abs(np.log(model.expect(table, "b") / table.b))) < 0.04  # Noise: 0.034.


def test_codes_stay_with_their_names():
    rng = np.random.default_rng(0)
    codes = pd.DataFrame(rng.integers(0, 12, (4000, 2)), columns=["k0", "k1"])
    table = codes.join("n" + codes.astype(str).add_prefix("name_"))
    model = fit(table, dependent="auto")
    made = drawn(model)
    assert model.dependent == (("k0", "name_k0"), ("k1", "name_k1"))
    assert ("n" + made[["k0", "k1"]].astype(str).values != made.iloc[:, 2:]).any(
        axis=1
    ).mean() < 0.01


def test_few_samples_break_a_rule_between_two_numbers():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 70, 3000)
    table = pd.DataFrame({"age": age, "worked": (rng.random(3000) * (age - 17)).astype(int)})
    made = drawn(fit(table, dependent="auto"))
    assert (made.worked > made.age - 18).mean() < 0.04


@pytest.mark.parametrize("rank", ["auto", 3])
def test_labels_that_are_only_related_are_left_alone(rank):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((500, 5)) < np.where(rng.random((500, 1)) < 0.5, 0.2, 0.8))
    table[5] = rng.normal(table[0])
    model = fit(table, rank, dependent="auto")
    assert model.dependent == ()
    np.testing.assert_array_equal(model.log_prob(table), fit(table, rank).log_prob(table))


@pytest.mark.parametrize("seed", range(4))
def test_a_weak_correlation_is_found_whichever_rows_are_held_out(seed):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(1500, 8))
    table = noise + 0.2 * np.roll(noise, 1, axis=1)
    assert fit(table, dependent="auto", seed=seed).dependent == (tuple(range(8)),)


def test_many_numbers_go_in_blocks_of_correlated_ones():
    rng = np.random.default_rng(0)
    table = np.tile(rng.normal(size=(400, 2)), 12) + 0.3 * rng.normal(size=(400, 24))
    model = fit(table, dependent="auto")
    assert set(model.dependent) == {tuple(range(0, 24, 2)), tuple(range(1, 24, 2))}


def test_exact_functions_and_a_spike_at_zero_give_a_finite_model():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    rare = np.where(rng.random(2000) < 0.95, 0, rng.lognormal(size=2000))
    table = pd.DataFrame({"x": x, "twice": 2 * x, "cube": x**3, "rare": rare})
    model = fit(table, dependent="auto")
    assert np.isfinite(model.log_prob(table, density=True)).all()
    assert np.median(np.abs(model.expect(table, "twice") - table.twice)) < 0.02
    assert (drawn(model).rare == 0).mean() == pytest.approx(0.95, abs=0.015)
