"""Marginals: counted from rows, or taken from published tables."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import FastPMFError, Marginals, Observations, count_marginals, fit
from fastpmf._marginals.marginals import counts_of

TABLE = {
    "a": ["x", "y", "x", None],
    "b": [1, 1, 2, 2],
    "c": [None, None, None, 5],
    "d": [0, 1, 0, 0],
}


def test_pairs_count_the_rows_that_observe_both():
    marginals = count_marginals(TABLE, order=3, sample_weight=[1, 2, 3, 4])
    assert_array_equal(marginals.counts("a", "b"), [[1, 3], [2, 0]])
    assert_allclose(marginals["b", "a"], np.array([[1, 2], [3, 0]]) / 6)
    assert_array_equal(marginals.counts("d", "a", "b"), [[[1, 3], [0, 0]], [[0, 0], [2, 0]]])
    assert ("a", "c") not in marginals
    assert ("c", "b") in marginals
    assert len(marginals) == len(list(marginals)) == 5 + 2


def test_merging_goes_by_label():
    first = count_marginals({name: column[:2] for name, column in TABLE.items()}, order=3)
    second = count_marginals({name: TABLE[name][2:] for name in "dcba"}, order=3)
    assert first + second == sum([second, first]) == count_marginals(TABLE, order=3)


def test_from_tables_takes_counts_probabilities_and_cross_tabs():
    counts = np.array([[10, 30], [20, 40]])
    assert Marginals.from_tables({(0, 1): counts / 100}, n_rows=100) == Marginals.from_tables(
        {(1, 0): counts.T}
    )
    crosstab = pd.crosstab(pd.Series(TABLE["a"]), pd.Series(TABLE["b"]))
    assert Marginals.from_tables({("a", "b"): crosstab}) == count_marginals(
        {n: TABLE[n] for n in "ab"}
    )
    exact = Marginals.from_tables({(0, 1): counts / 100})
    with pytest.raises(FastPMFError, match="n_rows"):
        exact + exact


@pytest.mark.parametrize(
    ("tables", "options", "message"),
    [
        ({}, {}, "must map pairs"),
        ({("a", "a"): [[1]]}, {}, "distinct names"),
        ({("a", "b"): [1, 2]}, {}, "one axis per name"),
        ({("a", "b", "c", "d"): [[[[1]]]]}, {}, "one to three"),
        ({("a", "b"): [[-1, 5]]}, {}, r"\('a', 'b'\) has a negative entry, -1.*noise="),
        ({("a", "b"): [[-1, 5]], "a": [4]}, {"noise": {"a": 1}}, "negative"),
        ({("a", "b"): [[np.nan, 5]]}, {"noise": 1}, "missing"),
        ({("a", "b"): [[2, 5]]}, {"noise": -1}, "noise must be"),
        ({("a", "b"): [[2, 5]]}, {"noise": {("a", "c"): 1}}, "no table. Did you mean"),
        ({("a", "b"): [[2, 5]]}, {"noise": {("a", "b"): 1, ("b", "a"): 2}}, "two orders"),
        ({("a", "b"): [[0.4, 0.6]]}, {"noise": 3}, "Give its n_rows"),
        ({("a", "b"): [[-0.1, 0.9]]}, {"noise": 3}, "Give its n_rows"),
        ({("a", "b"): [[0.4, 0.9]]}, {"noise": 3, "n_rows": 1000}, "sums to 1.3"),
        ({"a": [2, 5], ("a",): [2, 5]}, {}, "given twice"),
        ({"a": pd.Series({"x": 5})}, {"noise": 1, "levels": {"a": ["x", "y"]}}, "lacks 'y' of 'a'"),
        ({("a", "b"): [[2, 5]], ("b", "a"): [[2], [5]]}, {}, "two orders"),
        ({("a", "b"): [[2, 5]], ("b", "c"): [[2, 5]]}, {}, "same levels"),
        ({("a", "b"): [[2, 5]], ("a", "c"): [[0.5, 0.5]]}, {}, "Give its n_rows"),
        ({("a", "b"): [[40, 60]]}, {"n_rows": 900}, "percentages"),
        ({("a", "b"): [[2, 5]]}, {"levels": {"a": ["x", "y"]}}, "has shape"),
    ],
)
def test_bad_tables(tables, options, message):
    with pytest.raises(FastPMFError, match=message):
        Marginals.from_tables(tables, **options)


def test_one_way_tables_count_toward_the_levels():
    tables = {"a": pd.Series({"y": 30, "x": 10}), ("c",): [7, 8, 9]}
    tables["a", "b"] = pd.DataFrame([[6, 2], [4, 8]], ["x", "y"], ["u", "v"])
    counts = counts_of(Marginals.from_tables(tables))
    assert counts.schema.levels() == {"a": ("y", "x"), "c": (0, 1, 2), "b": ("u", "v")}
    assert_array_equal(counts.singles[0,], [30, 10])
    assert_allclose(counts.pairs.diagonal(), [21, 9, 7, 8, 9, 10, 10])


def test_an_implied_pair_comes_from_the_most_precise_triple():
    loud, quiet = np.full((2, 2, 2), 101.0), np.full((2, 2, 3), 60.0)
    noise = {("c", "a", "b"): 50, ("a", "b", "d"): 2}
    tables = {("a", "b", "c"): loud, ("a", "b", "d"): quiet, ("a", "c"): loud.sum(axis=1)}
    marginals = Marginals.from_tables(tables, noise=noise)
    assert_array_equal(marginals.counts("a", "b"), quiet.sum(axis=2))
    assert counts_of(marginals).variances == {
        (0, 1, 2): 2500,
        (1, 2): 5000,
        (0, 1, 3): 4,
        (0, 1): 12,
        (0, 3): 8,
        (1, 3): 8,
    }


def test_noisy_probabilities_are_scaled_by_their_rows_and_not_by_their_sum():
    marginals = Marginals.from_tables({("a", "b"): [[-0.1, 1.4]]}, n_rows=100, noise=20)
    assert_allclose(marginals.counts("a", "b"), [[-10, 140]])


def test_noisy_counts_that_sum_to_one_are_still_counts():
    counts = counts_of(Marginals.from_tables({("a", "b"): [[-20.5, 21.5]]}, noise=20))
    assert not counts.exact
    assert (counts.pairs.diagonal() > 0).all()


PUBLISHED = {
    "a": [30, 10],
    ("a", "b"): [[-4, 1], [2, 1]],
    ("a", "c"): [[-1, -2], [-3, 0]],
    ("b", "c", "d"): np.zeros((2, 2, 2)),
    "e": [-3, 9],
}
NOISE = {("a", "b"): 20, ("a", "c"): 20, ("b", "c", "d"): 30, "e": 10}


@pytest.fixture
def noisy():
    return Marginals.from_tables(PUBLISHED, noise=NOISE)


def test_the_mapping_has_one_way_tables_and_noisy_ones_of_any_sum(noisy):
    assert ["".join(key) for key in noisy] == ["a", "e", "ab", "ac", "bc", "bd", "cd", "bcd"]
    assert len(noisy) == 8
    assert "b" not in noisy
    assert ("a", "d") not in noisy
    assert_array_equal(noisy.counts("e"), [-3, 9])
    assert_array_equal(noisy["a"], [0.75, 0.25])
    assert_array_equal(noisy["b", "a"], [[0, 0.5], [0.25, 0.25]])
    assert_array_equal(noisy["a", "c"], np.full((2, 2), 0.25))
    assert all(table.sum() == pytest.approx(1) for table in noisy.values())
    assert "2 one-way tables, 5 pairs, 1 triples, 7 with noise" in repr(noisy)


def test_equal_marginals_have_equal_noise_and_sums_add_its_variance(noisy):
    assert noisy == Marginals.from_tables(dict(reversed(PUBLISHED.items())), noise=NOISE)
    assert noisy != Marginals.from_tables(PUBLISHED, noise=NOISE | {"e": 11})
    first = Marginals.from_tables({"b": [5, 5], ("a", "b"): [[-1, 5], [6, 0]]}, noise=3)
    second = Marginals.from_tables({("b", "a"): [[2, 2], [1, 1]], "b": [4, 2]}, noise=4)
    both = Marginals.from_tables({("a", "b"): [[1, 6], [8, 1]], "b": [9, 7]}, noise=5)
    assert first + second == both


def reloaded(marginals, header=(), **arrays):
    stream, edited = io.BytesIO(), io.BytesIO()
    marginals.save(stream)
    members = dict(np.load(io.BytesIO(stream.getvalue())))
    text = json.dumps(json.loads(members["header"].tobytes()) | dict(header))
    np.savez(edited, **members | arrays | {"header": np.frombuffer(text.encode(), np.uint8)})
    return Marginals.load(io.BytesIO(edited.getvalue()))


def test_one_way_tables_and_noise_are_saved(noisy):
    assert reloaded(noisy) == noisy
    assert_array_equal(counts_of(reloaded(noisy)).pairs, counts_of(noisy).pairs)


@pytest.mark.parametrize(
    ("header", "arrays"),
    [
        ({"singles": [[0], [0]]}, {}),
        ({"singles": [[0], [-1]]}, {}),
        ({"singles": [[0], [9]]}, {}),
        ({"singles": None}, {}),
        ({"triples": [[3, 2, 1]]}, {}),
        ({"exact": True}, {}),
        ({"variances": []}, {"variances": np.empty(0)}),
        ({}, {"variances": np.ones(2)}),
        ({}, {"variances": -np.ones(7)}),
        ({}, {"variances": np.full(7, np.nan)}),
        ({}, {"singles": np.ones(3)}),
        ({}, {"singles": np.array([-1.0, 5, 1, 1])}),
        ({}, {"singles": np.array([1, 5, 1, np.nan])}),
        ({}, {"pairs": -np.eye(10)}),
    ],
)
def test_a_damaged_file_is_refused(noisy, header, arrays):
    with pytest.raises(FastPMFError, match="inconsistent"):
        reloaded(noisy, header, **arrays)


def test_a_model_is_not_loaded_as_marginals(truth, tmp_path):
    truth.save(tmp_path / "model.npz")
    with pytest.raises(FastPMFError, match=r"holds a model, not marginals. Open it with fastpmf\."):
        Marginals.load(tmp_path / "model.npz")


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_sum_pools_what_the_sites_bins_held(weight, tmp_path):
    rng = np.random.default_rng(0)
    pay = rng.lognormal([[10], [11], [11.7]], 0.5, (3, 2000)).round()
    pay[0, :200], pay[1, :100] = 0, np.nan
    sites = [
        pd.DataFrame({"pay": x, "car": rng.random(2000) < 0.5, "w": size * rng.random(2000)})
        for x, size in zip(pay, [1, 2, 3], strict=True)
    ]

    def count(table):
        bins = {"pay": [-0.5, 2e4, 3e4, 5e4, 3e5]}
        rows = Observations.from_table(table[["pay", "car"]], bins=bins)
        return count_marginals(rows, sample_weight=weight and table[weight])

    a, b, c = map(count, sites)
    (a + b + c).save(tmp_path / "sum.npz")
    whole, summed = count(pd.concat(sites)), Marginals.load(tmp_path / "sum.npz")
    expected, found = (counts_of(each).schema["pay"].contents for each in (whole, summed))
    assert_allclose(found.means, expected.means, rtol=1e-4)  # Each site blurs its extremes.
    assert_allclose(found.deviations, expected.deviations, rtol=1e-4)
    assert_allclose(summed.levels["pay"], whole.levels["pay"], rtol=0.05)
    chances = [0.002, 0.25, 0.5, 0.75, 0.95]
    quantiles = (fit(each, 1).quantile({}, "pay", chances) for each in (summed, whole))
    assert_allclose(*quantiles, rtol=0.03)

    one, other, twice, once = (counts_of(x).schema["pay"] for x in (a + c, c + a, c + c, c))
    assert one.labels == other.labels
    assert_array_equal(one.contents.quantiles, other.contents.quantiles)
    assert_allclose(twice.contents.quantiles, once.contents.quantiles)
