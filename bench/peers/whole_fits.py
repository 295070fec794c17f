"""Whole fits against StepMix's: `python -m bench.peers.whole_fits [NAME ...]`."""

import sys
import warnings
from functools import partial

from stepmix import StepMix

import fastpmf
from bench.peers.adapters import with_nan
from bench.ratios import main
from bench.reproduce import public
from bench.workloads import WORKLOADS, best_times, timed


def large():
    """fit(data, 10, smoothing=0) on 10^5 survey rows."""
    codes = WORKLOADS["survey"].codes(10**5)
    data, table = fastpmf.Observations.from_codes(codes, 10), with_nan(codes)
    ours = partial(fastpmf.fit, data, 10, smoothing=0, n_threads=1)
    theirs = StepMix(10, measurement="categorical_nan", random_state=0, progress_bar=0)
    slow, (fast,) = timed(partial(theirs.fit, table))[0], best_times(ours)
    yield "time", f"{slow / fast:.0f}x ({fast:.2f} s against {slow:.0f} s)"
    yield (
        "log-likelihood",
        f"{ours().report.log_likelihood:.3f} against {theirs.score(table) * 1e5:.3f}",
    )


def small():
    """Carcinoma, 3 classes, 20 starts."""
    table = public.read("lca/carcinoma.csv") - 1
    ours = partial(fastpmf.fit, table, 3, n_init=20, smoothing=0, n_threads=1)
    theirs = StepMix(3, measurement="binary", n_init=20, random_state=0, progress_bar=0)
    slow, fast = best_times(partial(theirs.fit, table), ours)
    reached = theirs.score(table) * len(table)
    yield "time", f"{slow / fast:.0f}x ({fast * 1e3:.1f} ms against {slow * 1e3:.0f} ms)"
    yield "log-likelihood", f"{ours().report.log_likelihood:.4f} against {reached:.4f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main((large, small), sys.argv[1:])
