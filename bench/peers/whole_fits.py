"""Whole fits against StepMix's: `python -m bench.peers.whole_fits [NAME ...]`."""

import sys
import warnings
from functools import partial

from stepmix import StepMix

import fastpmf
from bench.measures import main
from bench.peers.adapters import with_nan
from bench.suite import public
from bench.suite.workloads import WORKLOADS, best_times, timed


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


def bootstrap():
    """500 bootstrap refits of election with 3 classes, per refit, against 20 of StepMix's."""
    table = public.read("lca/election.csv").iloc[:, :12].dropna()
    codes = fastpmf.Observations.from_table(table).to_codes()
    theirs = StepMix(3, measurement="categorical", random_state=0, progress_bar=0).fit(codes)
    model = fastpmf.fit(table, 3, smoothing=0)
    slow, fast = best_times(
        partial(theirs.bootstrap, codes, n_repetitions=20, progress_bar=False),
        partial(fastpmf.diagnostics.bootstrap, model, table, n_draws=500, n_threads=1),
        repeats=1,
    ) / (20, 500)
    yield "time", f"{slow / fast:.0f}x ({fast * 1e3:.2f} ms against {slow * 1e3:.0f} ms)"


def one_step():
    """The regression of election on PARTY in one step, with 3 classes and 20 starts."""
    table = public.read("lca/election.csv")
    items = list(table.columns[:12])
    table = table.dropna(subset=[*items, "PARTY"])
    codes = fastpmf.Observations.from_table(table[items]).to_codes()

    def ours():
        model = fastpmf.fit(table[items], 3, n_threads=1)
        return fastpmf.structural.regress(model, table, ["PARTY"], method="one-step", n_init=20)

    # Newton's method is StepMix's faster way to this optimum.
    logit = {"structural": "covariate", "structural_params": {"method": "newton-raphson", "lr": 1}}
    theirs = StepMix(
        3, measurement="categorical", n_init=20, random_state=0, progress_bar=0, **logit
    )
    slow, fast = best_times(partial(theirs.fit, codes, table[["PARTY"]]), ours, repeats=2)
    reached = theirs.score(codes, table[["PARTY"]]) * len(table)
    yield "time", f"{slow / fast:.0f}x ({fast:.2f} s against {slow:.1f} s)"
    yield "log-likelihood", f"{ours().log_likelihood:.3f} against {reached:.3f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main((large, small, bootstrap, one_step), sys.argv[1:])
