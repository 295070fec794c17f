"""Rows on disk and on Dask workers give what rows in memory give."""

import io
import pickle
import tempfile

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import (
    FastPMFError,
    FastPMFWarning,
    Marginals,
    Observations,
    count_marginals,
    datasets,
    fit,
)
from fastpmf._io.files import delimited
from fastpmf._io.streams import parts
from fastpmf._rows import blocks
from fastpmf._schema import tally
from tests import naive


@pytest.fixture(scope="module")
def frame(truth):
    table = (
        datasets.make_observations(truth, 6000, observed=0.8)
        .to_table("pandas")
        .astype(float)
        .add_prefix("q")
    )
    table["q1"] = table["q1"].map({0: "d", 1: "c", 2: "b", 3: "e"})
    table.loc[5990:, "q1"] = "a"  # A label that first appears late, and sorts first.
    return table.assign(w=1 + np.arange(6000) % 3)


@pytest.fixture(scope="module")
def start(frame):
    return fit(frame, 3, sample_weight="w", smoothing=1, max_iter=2, init="random")


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch, tmp_path):
    """Stream everything in many chunks, and check that no temporary file is left."""
    for module, name in (parts, "LARGE_BYTES"), (parts, "LARGE_CELLS"), (delimited, "_CHUNK_BYTES"):
        monkeypatch.setattr(module, name, 0)
    for module, name in (parts, "_PART_CELLS"), (blocks, "CHUNK_CELLS"):
        monkeypatch.setattr(module, name, 9000)
    monkeypatch.setattr("fastpmf._io.files.source._READ", 2**14)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    yield
    assert not list((tmp_path / "tmp").glob("fastpmf*"))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "local_directory": str(tmp_path_factory.mktemp("dask")),
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def slices(frame):
    return (frame[first : first + 1000] for first in range(0, len(frame), 1000))


def check_agreement(source, frame, start, **options):
    ours, theirs = (
        fit(own, init=start, sample_weight="w", **more)
        for own, more in ((source, options), (frame, {}))
    )
    assert ours.levels == theirs.levels
    assert_allclose(naive.stacked(ours), naive.stacked(theirs), atol=1e-9, rtol=0)
    counts = [count_marginals(own, order=3, sample_weight="w") for own in (source, frame)]
    assert counts[0] == counts[1]


@pytest.mark.parametrize("kind", ["function", "observations", "csv", "parquet", "dask"])
def test_every_source_agrees_with_memory(frame, start, tmp_path, kind):
    frame.to_csv(tmp_path / "t.csv", index=False)
    for number, part in enumerate(slices(frame)):
        part.to_parquet(tmp_path / f"{number}.parquet")
    sources = {
        "function": lambda: slices(frame),
        "observations": lambda: map(Observations.from_table, slices(frame)),
        "csv": tmp_path / "t.csv",
        "parquet": tmp_path,
        "dask": dd.from_pandas(frame, npartitions=5),
    }
    check_agreement(sources[kind], frame, start)
    assert_allclose(start.log_prob(sources[kind]), start.log_prob(frame))


def test_dask_may_have_empty_partitions(frame):
    lazy = dd.from_pandas(frame, npartitions=3)
    assert count_marginals(lazy.loc[lazy.index < 1000]) == count_marginals(frame[:1000])


def test_a_memory_mapped_array_with_weights(rows, tmp_path):
    np.save(tmp_path / "a.npy", rows.to_codes())
    mapped, weights = np.load(tmp_path / "a.npy", mmap_mode="r"), np.arange(len(rows)) % 3
    expected = count_marginals(rows.to_codes(), sample_weight=weights)
    assert count_marginals(mapped, sample_weight=weights) == expected
    with pytest.raises(FastPMFError, match="3001 weights for 3000 rows"):
        fit(mapped, 2, sample_weight=np.ones(3001))


def test_sparse_chunks_and_the_default_fit():
    data = datasets.make_observations(
        datasets.make_model(40, 3, 2, draw="columns"), 4000, observed=0.1
    )
    assert count_marginals(lambda: slices(data)) == count_marginals(data)
    assert_array_equal(
        naive.stacked(fit(lambda: slices(data), n_threads=1)),
        naive.stacked(fit(lambda: slices(data), n_threads=2)),
    )


@pytest.mark.parametrize("most", [10**6, 300])
def test_guesses_hold_in_streams_even_from_a_sample_of_the_labels(monkeypatch, most):
    monkeypatch.setattr(tally, "_MOST_LABELS", most)
    monkeypatch.setattr(tally, "_SAMPLE", 200)
    table = pd.DataFrame(
        {"id": np.arange(6000), "x": np.arange(6000) / 2, "a": np.arange(6000) % 2}
    )
    with pytest.warns(FastPMFWarning) as caught:
        model = fit(lambda: slices(table), 1, bins=10)
    assert (model.variables, len(caught)) == (("x", "a"), 1)
    assert_allclose(model.marginal("x"), 0.1, atol=0.02)


def test_a_cluster_agrees_even_if_a_worker_is_killed(frame, start, client):
    killed = []

    def kill(state):
        if state.iteration == 3:
            worker = next(iter(client.cluster.workers.values()))
            killed.append(worker.pid)
            worker.process.process._process.kill()

    with client.as_current():
        check_agreement(dd.from_pandas(frame, npartitions=4), frame, start, callback=kill)
    assert killed
    assert killed[0] not in {worker.pid for worker in client.cluster.workers.values()}


def test_queries_on_dask_are_lazy_and_agree(frame, start, client, truth, rows):
    lazy = dd.from_pandas(frame, npartitions=3)
    array = np.where(rows.to_codes() < 0, np.nan, rows.to_codes())
    chunked = da.from_array(array, (1000, 2))
    with client.as_current():
        assert_allclose(start.posterior(lazy).compute(), start.posterior(frame))
        assert_array_equal(start.predict(lazy, "q1").compute(), start.predict(frame, "q1"))
        assert start.impute(lazy).compute()["q1"].tolist() == start.impute(frame)["q1"].tolist()
        assert_allclose(truth.expect(chunked, 0).compute(), truth.expect(array, 0))
        assert_array_equal(truth.impute(chunked).compute(), truth.impute(array))
        assert_allclose(
            naive.stacked(fit(chunked, init=truth)),
            naive.stacked(fit(array, init=truth)),
            atol=1e-9,
        )


def test_bad_sources_name_the_part(frame, tmp_path, monkeypatch):
    def unreadable():
        yield frame
        raise OSError("gone")

    frame.to_parquet(tmp_path / "1.parquet")
    (tmp_path / "2.parquet").write_bytes(b"PAR1 cut short")
    for source, message in (
        (lambda: [frame, frame.drop(columns="q2")], "chunk 1 has other columns than chunk 0.*'q2'"),
        (unreadable, "Chunk 1 could not be read"),
        (tmp_path, r"2\.parquet: it cannot be read"),
        (slices(frame), "one-shot iterator"),
        (lambda: iter(()), "gave no tables"),
        (lambda: frame, "iterator of tables"),
    ):
        with pytest.raises(FastPMFError, match=message):
            fit(source, 2)

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pickle, "dump", full)
    with pytest.raises(FastPMFError, match=r"chunk 0 could not be kept.*No space left.*TMPDIR"):
        fit(lambda: slices(frame), 2)


def test_sites_can_share_counts(frame):
    stream = io.BytesIO()
    count_marginals(frame[:3000], order=3).save(stream)
    theirs = Marginals.load(io.BytesIO(stream.getvalue()))
    assert theirs + count_marginals(frame[3000:], order=3) == count_marginals(frame, order=3)


@pytest.mark.filterwarnings("ignore:Binned")
@pytest.mark.parametrize("shape", ["smooth", "ordinal", "normal"])
def test_shapes_agree_in_memory_in_streams_and_on_dask(client, shape):
    rng = np.random.default_rng(0)
    centres = 3.0 * rng.integers(2, size=(3000, 1))
    table = pd.DataFrame(rng.normal(centres, size=(3000, 3)).round(2), columns=[*"xyz"])
    options = {"shapes": {"x": shape, "y": shape}, "bins": {"z": [0, 1, 2]}, "init": "spa"}
    expected = fit(table, 2, **options)
    for source in lambda: slices(table), dd.from_pandas(table, 3):
        model = fit(source, 2, **options)
        assert model.levels == expected.levels
        assert model.n_parameters == expected.n_parameters
        assert_allclose(naive.stacked(model), naive.stacked(expected), atol=1e-6)
        assert model.report.log_likelihood == pytest.approx(expected.report.log_likelihood)


def test_the_finish_agrees_in_memory_in_streams_and_on_dask(frame, start, client):
    options = {"init": start, "target": "q1", "finish": 10, "sample_weight": "w", "max_iter": 6}
    expected = fit(frame, **options)
    for source in lambda: slices(frame), dd.from_pandas(frame, 3):
        assert_allclose(naive.stacked(fit(source, **options)), naive.stacked(expected), atol=1e-6)
