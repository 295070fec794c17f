"""The figures of docs/scaling.md and of reading files: `python -m bench.scaling [NAME ...]`."""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import fastpmf
from bench.measures import main
from bench.ratios import spawned
from bench.suite.applications import with_covariates
from bench.suite.serving import in_new_process, parquet_case, survey_rows
from bench.suite.workloads import WORKLOADS, best_times, peak_resident, timed

SURVEY = WORKLOADS["survey"]
_PART_ROWS = 250_000


def _fit_passes(data, n_passes=6, **options):
    """Return the median seconds of a pass, and the seconds before the first."""
    stamps = [time.perf_counter()]
    fixed = {"method": "em", "init": "random", "smoothing": 0, "tol": 0, "max_iter": n_passes}
    fastpmf.fit(data, 10, **fixed, callback=lambda _: stamps.append(time.perf_counter()), **options)
    return np.median(np.diff(stamps[1:])), stamps[1] - stamps[0]


def _survey_file(path, n_rows):
    """Write codes, a million rows at a time."""
    with path.open("wb") as stream:
        for seed in range(n_rows // 10**6):
            SURVEY.codes(10**6, seed).tofile(stream)


def _from_disk(path, n_rows):
    def chunks():
        for first in range(0, n_rows, _PART_ROWS):
            codes = np.fromfile(path, np.int8, 15 * _PART_ROWS, offset=15 * first)
            yield fastpmf.Observations.from_codes(codes.reshape(-1, 15), 10)

    return *_fit_passes(chunks), peak_resident()


def disk(n_rows=10**8):
    """10^8 survey rows from a file, against 10^7 in memory."""
    with tempfile.TemporaryDirectory() as folder, spawned() as pool:
        _survey_file(Path(folder, "rows"), n_rows)
        streamed, setup, peak = pool.submit(_from_disk, Path(folder, "rows"), n_rows).result()
    held = _fit_passes(fastpmf.Observations.from_codes(SURVEY.codes(n_rows // 10), 10), 30)[0]
    yield "pass", f"{streamed:.2f} s, {streamed / 10 / held:.2f}x the cost per row in memory"
    yield "set-up", f"{setup:.0f} s"
    yield "peak resident", f"{peak / 1e6:.0f} MB"


def _partition(seed, n_rows):
    codes = SURVEY.codes(n_rows, seed)
    return pd.DataFrame(np.where(codes < 0, np.float32("nan"), codes)).add_prefix("q")


def dask(n_rows=2 * 10**7, n_parts=4):
    """2 * 10^7 survey rows on two Dask workers, against two threads."""
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    part = partial(_partition, n_rows=n_rows // n_parts)
    codes = np.vstack([SURVEY.codes(n_rows // n_parts, seed) for seed in range(n_parts)])
    threads = _fit_passes(fastpmf.Observations.from_codes(codes, 10), 30, n_threads=2)[0]
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        workers = _fit_passes(dd.from_map(part, range(n_parts), meta=_partition(0, 1)[:0]), 30)[0]
    yield (
        "throughput",
        f"{threads / workers:.0%} ({workers:.2f} s per pass against {threads:.2f} s)",
    )


READERS = {"fastpmf": fastpmf.read_csv, "pandas": partial(pd.read_csv, dtype="category")}


def _added_bytes(library, small, large):
    READERS[library](small)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = peak_resident()
    READERS[library](large)
    return peak_resident() - before


def csv():
    """A CSV of 10^6 x 20 against pandas.read_csv(dtype="category")."""
    codes = WORKLOADS["complete"]._replace(observed=0.9).codes(10**6)
    for kind, labels in (
        ("digits", [*"1234", ""]),
        ("words", ["never", "rarely", "often", "always", ""]),
    ):
        with tempfile.TemporaryDirectory() as folder:
            tiny, small, large = (Path(folder, name) for name in "abc")
            lines = [
                ",".join(f"q{n}" for n in range(20)),
                *map(",".join, np.array(labels, object)[codes]),
            ]
            for path, n_rows in (tiny, 100), (small, 10**5), (large, 10**6):
                path.write_text("\n".join(lines[: n_rows + 1]))
            calls = [partial(reader, large) for reader in READERS.values()]
            ours, theirs, tenth = best_times(*calls, partial(fastpmf.read_csv, small), repeats=3)
            with spawned(max_tasks_per_child=1) as pool:
                added = [
                    pool.submit(_added_bytes, own, tiny, large).result() / 1e6 for own in READERS
                ]
        yield (
            kind,
            (
                f"{ours / theirs:.2f}x the time ({ours:.2f} s), {added[0]:.0f} MB against "
                f"{added[1]:.0f} MB, {ours / tenth:.1f}x the time of a tenth"
            ),
        )


def _two_step(n_rows):
    """Return the best seconds of a regression, and the process's peak memory."""
    table, model = with_covariates(n_rows)
    seconds = best_times(partial(fastpmf.structural.regress, model, table, [*"abcde"]), repeats=2)
    return seconds[0], peak_resident()


def covariates():
    """A two-step regression on five numeric covariates, with 12 items of 4 levels and 3 classes."""
    with spawned(max_tasks_per_child=1) as pool:
        (small, _), (large, peak) = (pool.submit(_two_step, n).result() for n in (10**5, 10**6))
    yield "10^6 rows", f"{large:.1f} s, {large / small:.1f}x that of 10^5, peak {peak / 1e9:.2f} GB"


def updates():
    """Updates of the default model of survey rows, by their score on 10^5 more."""
    test = survey_rows(10**5, 1)
    parts = [survey_rows(10**4, 10 + n) for n in range(10)]
    whole = fastpmf.fit(lambda: iter(parts))
    before, more = whole.log_prob(test).mean(), survey_rows(200, 2)
    yield (
        "10^5 rows and 200 more",
        f"{fastpmf.update(whole, more).log_prob(test).mean() - before:+.5f} nats",
    )
    model = first = fastpmf.fit(parts[0])
    for part in parts[1:]:
        model = fastpmf.update(model, part)
    yield (
        "nine updates of 10^4",
        f"{model.log_prob(test).mean() / before - 1:.3%} worse than one fit",
    )
    early, late = best_times(*(partial(fastpmf.update, each, more) for each in (first, model)))
    yield "200 rows", f"{early * 1e3:.0f} ms after 10^4 rows, and {late * 1e3:.0f} ms after 10^5"


def parquet():
    """The command predict on a Parquet file of 20 columns, against the call in Python."""
    peaks = []
    for n_rows in 500_000, 5_000_000:
        with tempfile.TemporaryDirectory() as folder:
            both = parquet_case(folder, n_rows)
            turns = [[in_new_process(words) for words in both] for _ in range(3)]
        (ours, peak), (call, _) = np.min(turns, axis=0)
        peaks.append(peak)
    yield (
        "5 x 10^6 rows",
        (
            f"{ours / call:.2f}x the time ({ours:.1f} s), {peak / 1e6:.0f} MB, "
            f"{peak / peaks[0]:.2f}x that of a tenth"
        ),
    )


def interrupt():
    """From Ctrl-C to the end of a fit of 10^6 survey rows at rank 256."""
    import signal
    import threading

    data = fastpmf.Observations.from_codes(SURVEY.codes(10**6), 10)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    fastpmf.compile_kernels()

    def interrupted(n_threads):
        threading.Timer(2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
        try:
            fastpmf.fit(data, 256, n_init=8, smoothing=0, tol=0, n_threads=n_threads)
        except KeyboardInterrupt:
            return

    for n_threads in 1, 2:
        yield f"{n_threads} threads", f"{timed(partial(interrupted, n_threads))[0] - 2:.3f} s"


if __name__ == "__main__":
    main((csv, covariates, updates, parquet, interrupt, dask, disk), sys.argv[1:])
