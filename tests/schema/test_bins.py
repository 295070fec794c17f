"""Bins follow the rows' weights and the values' gaps, from any source."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastpmf import Design, Observations, count_marginals, fit, read_csv
from fastpmf._io.streams import parts
from fastpmf._schema import tally
from fastpmf._schema.binning import Binning, bin_by_quantiles

pytestmark = pytest.mark.filterwarnings("ignore:Binned")


def binned(data, **options):
    return fit(data, 1, smoothing=1, **options)._model.schema["x"]


def weighted():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.lognormal(size=400).round(4), "w": rng.integers(0, 4, 400)})
    table.loc[table["w"] == 0, "x"] += 1e4
    return table, table.loc[table.index.repeat(table["w"]), ["x"]]


def sources(table, path):
    table.to_csv(path, index=False)
    return {
        "column": (table, {"sample_weight": "w"}),
        "array": (table[["x"]], {"sample_weight": table["w"].to_numpy()}),
        "design": (table.assign(w=table["w"] / 7), {"design": Design(weight="w")}),
        "vast design": (table.assign(w=table["w"] * 1e9 / 3), {"design": Design(weight="w")}),
        "observations": (Observations.from_table(table), {"sample_weight": "w"}),
        "read_csv": (read_csv(path, weight="w"), {}),
        "stream": (lambda: (table[:150], table[150:]), {"sample_weight": "w"}),
        "dask": (dd.from_pandas(table, npartitions=3), {"sample_weight": "w"}),
    }


@pytest.mark.parametrize("bins", ["auto", 7, {"x": [1, 2]}])
def test_weights_act_as_repeated_rows(bins, tmp_path):
    table, repeated = weighted()
    expected = binned(repeated, bins=bins)
    for name, (data, options) in sources(table, tmp_path / "x.csv").items():
        found = binned(data, bins=bins, **options)
        # Under a design, each row is one person, whose extreme is blurred.
        inner = slice(1, -1) if "design" in name else slice(None)
        assert found.edges[inner] == expected.edges[inner], name
        assert found.labels[inner] == expected.labels[inner], name
        for part in "means", "deviations", "quantiles":
            ours, theirs = (getattr(each.contents, part)[inner] for each in (found, expected))
            assert_allclose(ours, theirs, atol=1e-12)


def test_readers_and_marginals_weigh_their_bins(tmp_path):
    table, repeated = weighted()
    table.to_csv(tmp_path / "x.csv", index=False)
    rows = read_csv(tmp_path / "x.csv", weight="w", bins=5)
    assert rows.levels == Observations.from_table(repeated, bins=5).levels
    assert len(rows) == len(table)
    counted = count_marginals(table.assign(y=1), sample_weight="w")
    assert counted.levels == count_marginals(repeated.assign(y=1)).levels


def test_observations_keep_their_own_edges_under_weights():
    table, repeated = weighted()
    found = binned(Observations.from_table(table, bins={"x": [1, 2]}), sample_weight="w")
    assert found.edges == (1, 2)
    assert_allclose(found.contents.means, binned(repeated, bins={"x": [1, 2]}).contents.means)


def test_ignored_rows_do_not_call_for_bins(tmp_path):
    table, _ = weighted()
    table.loc[table["w"] > 0, "x"] = table["w"] / 2
    for name, (data, options) in sources(table, tmp_path / "x.csv").items():
        found = binned(data, **options)
        assert (found.edges, found.labels) == (None, (0.5, 1, 1.5)), name


@pytest.mark.filterwarnings("ignore:Kept, though")
@pytest.mark.parametrize("source", ["stream", "dask", "file"])
@pytest.mark.parametrize("bins", ["auto", {"x": [0, 1, 1e4, 1e9]}])
def test_sampled_streams_have_exact_bins(source, bins, monkeypatch, tmp_path):
    for name, size in ("_MOST_LABELS", 2000), ("_SAMPLE", 500), ("_ENDS", 20):
        monkeypatch.setattr(tally, name, size)
    monkeypatch.setattr(parts, "LARGE_BYTES", 0)
    rng = np.random.default_rng(0)
    x = np.r_[1e7 + np.arange(5), np.inf, np.nan, rng.lognormal(0, 2.5, 9993)]
    table = pd.DataFrame({"x": x, "w": rng.random(len(x))})
    if source == "file":
        table = table.replace(np.inf, np.nan)
    table.to_csv(tmp_path / "x.csv", index=False)
    data = {
        "stream": lambda: (table[n : n + 1500] for n in range(0, len(x), 1500)),
        "dask": dd.from_pandas(table, npartitions=5),
        "file": tmp_path / "x.csv",
    }
    found = binned(data[source], sample_weight="w", bins=bins)
    expected = binned(table, sample_weight="w", bins={"x": found.edges}).contents
    assert_allclose(found.contents.means, expected.means)
    assert_allclose(found.contents.deviations, expected.deviations, atol=1e-6)
    assert_allclose(found.contents.quantiles[:, [0, -1]], expected.quantiles[:, [0, -1]])
    if bins == "auto" and source != "file":
        assert found.contents.quantiles[-1, 0] == 1e7


def cut(values, usual=(32, 1.4)):
    labels, counts = np.unique(values, return_counts=True)
    return Binning(usual=usual).cut("x", labels, counts), bin_by_quantiles(
        "x", labels, counts, *usual
    )


@pytest.mark.parametrize("usual", [(10, 1.0), (32, 1.4), (128, 1.4)])
@pytest.mark.parametrize("sizes", [(500, 430, 570), (15, 15, 15), (2000, 3, 1)])
def test_no_automatic_bin_spans_a_wide_gap(usual, sizes):
    rng = np.random.default_rng(0)
    values = rng.normal(np.repeat([0, 100, 10_000], sizes))
    found, plain = cut(values, usual)
    assert np.ptp(found.contents.quantiles, axis=1).max() < 10
    assert len(found.labels) <= len(plain.labels) + 2
    assert found.position(10) == found.position(values[values < 10].max())
    assert binned({"x": values}, bins=4).edges == cut(values, (4, 1.0))[1].edges


@pytest.mark.parametrize("n_rows", [40, 500, 20_000])
def test_tables_without_gaps_keep_their_quantiles(n_rows):
    rng = np.random.default_rng(0)
    for _ in range(10):
        normal = rng.normal(size=n_rows)
        for values in normal, rng.random(n_rows), (20 * normal).round():
            found, plain = cut(values)
            assert found.edges == plain.edges
        for values in rng.standard_cauchy(n_rows), np.exp(3 * normal):
            found, plain = cut(values)
            assert len(found.edges) <= len(plain.edges) + 3
