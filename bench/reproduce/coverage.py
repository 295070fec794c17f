"""Whether the bootstrap's intervals and its test keep their promised rates."""

import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from bench.reproduce.common import run, table
from fastpmf import JointPMF, diagnostics, fit, metrics, select_rank

_YES = np.array([[0.85, 0.85, 0.15]] * 4 + [[0.85, 0.15, 0.15]] * 4)
TRUTH = JointPMF([0.45, 0.3, 0.25], [[1 - yes, yes] for yes in _YES])


def trial(seed):
    """Return the share of parameters covered, and whether the true rank is rejected."""
    warnings.simplefilter("ignore")
    data, options = TRUTH.sample(1000, seed=seed), {"seed": seed, "n_threads": 1}
    model = fit(data, 3, smoothing=0, **options)
    found, order = (
        diagnostics.bootstrap(model, data, **options),
        metrics.match_classes(model, TRUTH),
    )
    pairs = [
        (found.weights, TRUTH.weights),
        *((found.factors[n], TRUTH.factors[n]) for n in range(8)),
    ]
    # A binary item has one free parameter per class, so one row of its factor is counted.
    inside = [
        np.atleast_2d((own.low[..., order] <= true) & (true <= own.high[..., order]))[0]
        for own, true in pairs
    ]
    test = select_rank(data, [4], n_bootstrap=99, n_init=10, **options)
    return np.mean(inside), test.table["p_value"][0] <= 0.05


def main(quick):
    n_trials = 4 if quick else 200
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        rates = np.mean(list(pool.map(trial, range(n_trials))), axis=0)
    title = f"{n_trials} data sets of 1,000 rows, 8 binary items and 3 classes"
    header = "95% intervals cover", "the test, with 99 draws, rejects 3 classes at 5%"
    table(title, header, [[f"{rate:.1%}" for rate in rates]])


if __name__ == "__main__":
    run(main)
