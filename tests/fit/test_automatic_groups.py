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
    return table, fit(table)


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
    model = fit(gappy[:2000], sample_weight=rng.integers(1, 3, 2000))
    model = update(model, gappy[2000:])
    assert model.dependent == (("a", "b"),)
    assert np.median(np.abs(np.log(model.expect(table, "b") / table.b))) < 0.04  # Noise: 0.034.


def test_codes_stay_with_their_names():
    rng = np.random.default_rng(0)
    codes = pd.DataFrame(rng.integers(0, 12, (4000, 2)), columns=["k0", "k1"])
    table = codes.join("n" + codes.astype(str).add_prefix("name_"))
    model = fit(table)
    made = drawn(model)
    assert model.dependent == (("k0", "name_k0"), ("k1", "name_k1"))
    assert ("n" + made[["k0", "k1"]].astype(str).values != made.iloc[:, 2:]).any(
        axis=1
    ).mean() < 0.01


def test_few_samples_break_a_rule_between_two_numbers():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 70, 3000)
    table = pd.DataFrame({"age": age, "worked": (rng.random(3000) * (age - 17)).astype(int)})
    made = drawn(fit(table))
    assert (made.worked > made.age - 18).mean() < 0.04


@pytest.mark.parametrize("rank", ["auto", 3])
def test_labels_that_are_only_related_are_left_alone(rank):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((500, 5)) < np.where(rng.random((500, 1)) < 0.5, 0.2, 0.8))
    table[5] = rng.normal(table[0])
    model = fit(table, rank)
    assert model.dependent == ()
    np.testing.assert_array_equal(
        model.log_prob(table), fit(table, rank, dependent=None).log_prob(table)
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_weak_correlation_is_found_whichever_rows_are_held_out(seed):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(1500, 8))
    table = noise + 0.2 * np.roll(noise, 1, axis=1)
    assert fit(table, seed=seed).dependent == (tuple(range(8)),)


def test_many_numbers_go_in_blocks_of_correlated_ones():
    rng = np.random.default_rng(0)
    table = np.tile(rng.normal(size=(400, 2)), 17) + 0.3 * rng.normal(size=(400, 34))
    model = fit(table)
    assert set(model.dependent) == {tuple(range(0, 34, 2)), tuple(range(1, 34, 2))}


def test_exact_functions_and_a_spike_at_zero_give_a_finite_model():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    rare = np.where(rng.random(2000) < 0.95, 0, rng.lognormal(size=2000))
    table = pd.DataFrame({"x": x, "twice": 2 * x, "cube": x**3, "rare": rare})
    model = fit(table)
    assert np.isfinite(model.log_prob(table, density=True)).all()
    assert np.median(np.abs(model.expect(table, "twice") - table.twice)) < 0.02
    assert (drawn(model).rare == 0).mean() == pytest.approx(0.95, abs=0.015)


def test_few_valued_numbers_and_a_yes_or_no_join_and_come_back_as_they_were():
    rng = np.random.default_rng(0)
    size = rng.normal(size=3000)
    table = pd.DataFrame(
        {
            "weight": 70 + 10 * size + rng.normal(size=3000),
            "shoe": (40 + 2 * size + rng.normal(0, 0.3, 3000)).round().astype(int),
            "belt": (30 + 3 * size + rng.normal(0, 0.5, 3000)).round() / 2,
            "tall": np.where(size + rng.normal(0, 0.3, 3000) > 0, "yes", "no"),
        }
    )
    model = fit(table)
    made, filled = drawn(model), model.impute(table.assign(shoe=np.nan, tall=None))
    assert {"weight", "shoe", "belt"} <= set(model.dependent[0])
    for name in "shoe", "belt", "tall":
        shares = table[name].value_counts(normalize=True).sort_index()
        assert set(made[name]) <= set(shares.index)
        np.testing.assert_allclose(model.marginal(name), shares, atol=0.005)
    assert made.shoe.dtype == np.int64
    assert (filled.shoe == table.shoe).mean() > 0.65
    assert (filled.tall == table.tall).mean() > 0.88


def test_codes_and_answers_on_a_scale_stay_tables():
    rng = np.random.default_rng(0)
    town, is_keen = rng.integers(20, size=3000), rng.random(3000) < 0.5
    price = rng.normal(size=20)[town] + rng.normal(0, 0.5, 3000)
    table = pd.DataFrame({"town": town, "price": price, "rent": price + rng.normal(0, 0.1, 3000)})
    for item in "abc":
        table[item] = 1 + rng.binomial(4, np.where(is_keen, 0.8, 0.3))
    assert fit(table).dependent == (("price", "rent"),)


def test_straight_relations_between_skewed_numbers_are_fitted_on_the_values():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.lognormal(0, 0.7, (3000, 5)), columns=[*"abcde"])
    table["total"] = table.sum(axis=1) + rng.normal(0, 0.05, 3000)
    model = fit(table[:2000])
    assert set(model.report.settings["shapes"].values()) == {"linear"}
    assert np.median(np.abs(model.expect(table[2000:], "a") - table.a[2000:])) < 0.06
    assert drawn(model).a.median() == pytest.approx(1, abs=0.06)


def test_small_firms_are_filled_with_their_own_mean():
    rng = np.random.default_rng(0)
    kind = rng.choice(3, 5000, p=[0.6, 0.3, 0.1])
    logs = np.array([3, 6, 11])[kind]
    table = pd.DataFrame(
        {
            "kind": np.array(["small", "mid", "large"])[kind],
            "sales": np.exp(rng.normal(logs, 0.5)).round(2),
            "staff": np.exp(rng.normal(logs / 2, 0.3)).round(1),
        }
    )
    small = table[kind == 0]
    filled = fit(table).impute(small.assign(sales=np.nan), how="mean")
    assert filled.sales.mean() == pytest.approx(small.sales.mean(), rel=0.1)


@pytest.mark.parametrize("target", [None, "x", "label"])
def test_constant_infinite_and_collinear_columns_break_no_fit(target):
    rng = np.random.default_rng(0)
    x, other = rng.normal(size=(2, 600))
    table = pd.DataFrame({"x": x, "other": other, "sum": x + other, "same": x, "one": 1.5})
    table["far"] = np.where(np.abs(other) > 2, np.sign(other) * np.inf, other + x / 2)
    table["few"] = np.where(x > 2, np.inf, (3 * x).round())
    table["label"] = np.where(x > 0, "up", "down")
    model = fit(table, target=target)
    assert np.isfinite(model.log_prob(table)).all()
    assert np.abs(model.expect(table, "x") - x).mean() < 0.1
    assert (model.predict(table, "label") == table.label).mean() > 0.9
    assert drawn(model).notna().all(axis=None)


def test_samples_repeat_training_rows_no_more_often_than_fresh_rows_do():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame((5 * (rng.normal(size=(6000, 4)) + rng.normal(size=(6000, 1)))).round())
    train, fresh = set(map(tuple, rows[:3000].values)), rows[3000:]
    ours, theirs = (
        sum(tuple(row) in train for row in each.values)
        for each in (drawn(fit(rows[:3000]), 3000), fresh)
    )
    assert theirs > 10
    assert ours < theirs + 3 * np.sqrt(2 * theirs)


def test_the_classes_own_tables_hold_where_gaps_are_not_at_random():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    y = x + rng.normal(0, 0.5, 4000)
    model = fit(pd.DataFrame({"x": x, "y": np.where(rng.random(4000) < 0.8 * (x > 0), np.nan, y)}))
    assert drawn(model, 20_000).y.mean() == pytest.approx(y.mean(), abs=0.06)
