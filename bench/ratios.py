"""The speed ratios of docs/performance.md: `python -m bench.ratios [NAME ...]`.

Each ratio comes from one run, through the public API, with compilation excluded.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl

import fastpmf
from bench import baselines
from bench.measures import main
from bench.suite import numbers, public
from bench.suite.workloads import (
    WORKLOADS,
    best_times,
    peak_resident,
    sparse_codes,
    timed,
)

ROWS = 200_000


def observe(workload, n_rows=ROWS):
    return fastpmf.Observations.from_codes(workload.codes(n_rows), workload.n_levels)


def passes(data, rank, method="em", n_threads=1, lengths=(120, 20)):
    """Return a long and a short fit, whose difference in time is that of their passes alone."""
    options = {"method": method, "init": "random", "tol": 0, "n_threads": n_threads}
    return [partial(fastpmf.fit, data, rank, smoothing=0, max_iter=n, **options) for n in lengths]


def per_pass(long, short):
    return (long - short) / 100


def spawned(n_workers=1, **options):
    return ProcessPoolExecutor(n_workers, multiprocessing.get_context("spawn"), **options)


def em():
    """EM pass against the plain Numba loop."""
    for name, workload in WORKLOADS.items():
        weights, factors = workload.model()
        logs, first_rows = np.log(np.vstack(factors)), np.arange(len(factors)) * workload.n_levels
        arrays = workload.codes(ROWS), first_rows, np.log(weights), logs, np.zeros_like(logs)
        plain = partial(baselines.plain_em_pass, *arrays)
        fits = passes(observe(workload), workload.rank)
        slow, *fast = best_times(plain, *fits, repeats=1 if name == "binary" else 5)
        yield name, f"{slow / per_pass(*fast):.1f}x ({per_pass(*fast) / ROWS * 1e9:.1f} ns per row)"


def pairs():
    """Pair counts against the one-hot matrix product."""
    for name, workload in WORKLOADS.items():
        slow, fast = best_times(
            partial(baselines.one_hot_pairs, workload.codes(ROWS), workload.n_levels),
            partial(fastpmf.count_marginals, observe(workload), n_threads=1),
        )
        yield name, f"{slow / fast:.1f}x ({fast * 1e3:.1f} ms)"


def cnmf():
    """CNMF-OPT against 1,000 NumPy multiplicative updates, to the divergence that they reach."""
    for name, workload in WORKLOADS.items():
        counts = baselines.one_hot_pairs(workload.codes(ROWS), workload.n_levels)
        tables, start = baselines.pair_tables(counts, workload.n_levels), workload.model(seed=1)
        plain = partial(baselines.multiplicative_updates, tables, *start, 1000)
        options = {"method": "cnmf", "init": fastpmf.JointPMF(*start), "tol": 0, "n_threads": 1}
        fit = partial(fastpmf.fit, fastpmf.count_marginals(observe(workload)), **options)
        reached = np.flatnonzero(fit(max_iter=3000).report.objective <= plain() * (1 + 1e-12))
        if not len(reached):
            yield name, "ends in a worse local minimum"
            continue
        slow, fast = best_times(plain, partial(fit, max_iter=reached[0] + 1))
        yield name, f"{slow / fast:.1f}x ({reached[0] + 1} passes, {fast * 1e3:.1f} ms)"


def ctd():
    """A whole CTD sweep against one einsum per triple and mode."""
    for name, workload in list(WORKLOADS.items())[:3]:
        marginals = fastpmf.count_marginals(observe(workload), order=3)
        triples = {key: marginals[key] for key in marginals if len(key) == 3}
        plain = partial(baselines.einsum_sides, triples, workload.model()[1])
        slow, *fast = best_times(plain, *passes(marginals, workload.rank, "ctd"), repeats=3)
        yield name, f"{slow / per_pass(*fast):.1f}x ({per_pass(*fast) * 1e3:.2f} ms)"


def queries():
    """log_prob, posterior and predict_proba, in EM passes."""
    for name, workload in WORKLOADS.items():
        data, model = observe(workload), fastpmf.JointPMF(*workload.model())
        calls = model.log_prob, model.posterior, partial(model.predict_proba, target=0)
        calls = [partial(call, data, n_threads=1) for call in calls]
        # Each is repeated at once, or a virtual machine's first touch of the result's pages is
        # what gets timed.
        times = [best_times(call, repeats=3)[0] for call in calls]
        long, short = best_times(*passes(data, workload.rank), repeats=1)
        yield name, ", ".join(f"{time / per_pass(long, short):.1f}" for time in times)


def ingest():
    """A frame of 10^6 x 20 to Observations, against pandas.factorize on each column."""
    codes = WORKLOADS["complete"].codes(10**6).astype(np.int64)
    integers = pd.DataFrame({f"q{n}": column.copy() for n, column in enumerate(codes.T)})
    names = ["never", "rarely", "often", "always"]
    categoricals = integers.apply(lambda column: pd.Categorical.from_codes(column, names))
    for kind, frame in ("integers", integers), ("categoricals", categoricals):
        theirs, *ours = best_times(
            lambda frame=frame: [pd.factorize(frame[name]) for name in frame],
            partial(fastpmf.Observations.from_table, frame),
            partial(fastpmf.Observations.from_table, pl.from_pandas(frame)),
        )
        yield kind, f"pandas {theirs / ours[0]:.1f}x, polars {theirs / ours[1]:.1f}x as fast"


@cache
def _large_survey():
    return observe(WORKLOADS["survey"], 10**6)


def _throughput(n_threads, barrier=None):
    fits = passes(_large_survey(), 10, n_threads=n_threads)
    if barrier:
        barrier.wait()
    return 1 / per_pass(*(timed(fit)[0] for fit in fits))


def threads():
    """Two threads on 10^6 survey rows, against two separate processes."""
    with multiprocessing.Manager() as manager, spawned(2) as pool:
        separate = partial(pool.map, _throughput, [1, 1], [manager.Barrier(2)] * 2)
        # Both cores are rarely at their best together, so take turns and report the median.
        shares = [_throughput(2) / sum(separate()) for _ in range(22)][1:]
    yield "throughput", f"{np.median(shares):.0%} (from {min(shares):.0%} to {max(shares):.0%})"


def _repeat(function, n_times):
    return [function() for _ in range(n_times)]


def growth():
    """From 10^5 to 10^6 rows: time per pass, and the memory that a fit adds."""
    for name, workload in list(WORKLOADS.items())[:3]:
        small, large = observe(workload, 10**5), observe(workload, 10**6)
        # Ten small fits last as long as a large one, so a quiet spell favours neither.
        tenfold = [partial(_repeat, fit, 10) for fit in passes(small, workload.rank)]
        fits = *tenfold, *passes(large, workload.rank)
        turns = np.diff([[timed(fit)[0] for fit in fits] for _ in range(7)])
        ratio = 10 * np.median(turns[:, 2] / turns[:, 0])
        tracemalloc.start()
        fastpmf.fit(large, workload.rank, n_threads=1)
        added = tracemalloc.get_traced_memory()[1] / len(large) / workload.n_variables
        tracemalloc.stop()
        yield name, f"{ratio:.1f}x, {added:.1f} bytes per cell"


def _sparse_rows(n_variables):
    return fastpmf.Observations.from_codes(sparse_codes(10**6, n_variables), 5)


def _sparse_peak():
    fastpmf.fit(_sparse_rows(10_000), 16, method="em", max_iter=20, n_threads=1)
    return peak_resident()


def sparse():
    """EM on 10^6 rows that each observe 20 of 10^4 variables, and of twice as many."""
    with spawned() as pool:
        peak = pool.submit(_sparse_peak).result()
    fits = [fit for n in (10_000, 20_000) for fit in passes(_sparse_rows(n), 16, lengths=(12, 3))]
    narrow, wide = -np.diff(best_times(*fits, repeats=3))[::2] / 9
    yield "10^4 variables", f"{narrow * 1e3:.0f} ms per pass, peak {peak / 1e9:.2f} GB"
    yield "twice as many", f"{wide / narrow:.2f}x"


def startup():
    """Import, and the first fit of votes in a new process."""
    fit = f"import fastpmf; fastpmf.fit({str(public.find('uci/votes.csv'))!r})"
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}

        def python(code):
            return partial(
                subprocess.run, [sys.executable, "-c", code], env=environment, check=True
            )

        ours, numba = best_times(python("from fastpmf import fit"), python("import numba"))
        yield "import", f"{ours / numba:.2f}x import numba"
        yield "empty cache", f"{timed(python(fit))[0]:.1f} s"
        yield "later process", f"{best_times(python(fit), repeats=2)[0]:.1f} s"


def _normal_pass(values, form, n_threads=1):
    """Time the passes themselves, by the clock of a callback: encoding takes as long as fifty."""
    ticks = []
    options = {"init": "random", "smoothing": 0, "tol": 0, "max_iter": 30, **numbers.FORMS[form]}

    def tick(_):
        ticks.append(time.perf_counter())

    fastpmf.fit(
        values, numbers.RANK, shapes="normal", n_threads=n_threads, callback=tick, **options
    )
    return (ticks[-1] - ticks[2]) / (len(ticks) - 3)


def normal():
    """A pass on 100,000 rows of 8 numbers at rank 16, against scikit-learn's GaussianMixture."""
    from sklearn.mixture import GaussianMixture

    warnings.simplefilter("ignore")
    values = numbers.clouds(100_000)
    cases = values, numbers.clouds(100_000, hidden=0.2), numbers.clouds(10**6)
    for form in numbers.FORMS:
        options = {"covariance_type": form, "tol": 0, "init_params": "random_from_data"}
        fits = [GaussianMixture(numbers.RANK, max_iter=n, **options).fit for n in (8, 2)]
        long, short = best_times(*(partial(fit, values) for fit in fits), repeats=2)
        turns = [[_normal_pass(case, form) for case in cases] for _ in range(3)]
        ours, with_gaps, large = np.min(turns, axis=0)
        two = min(_normal_pass(values, form, n_threads=2) for _ in range(3))
        yield form, f"{(long - short) / 6 / ours:.1f}x ({ours * 1e3:.1f} ms)"
        yield "  with 20% gaps", f"{with_gaps / ours:.1f}x as long"
        yield "  ten times the rows", f"{large / ours:.1f}x as long"
        yield "  two threads", f"{ours / two:.1f}x as fast"


MEASURES = em, normal, pairs, cnmf, ctd, queries, ingest, threads, growth, sparse, startup


if __name__ == "__main__":
    main(MEASURES, sys.argv[1:])
