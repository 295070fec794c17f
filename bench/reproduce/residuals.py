"""How often a number's residual exceeds 4, where it is independent within overlapping classes."""

import numpy as np
from scipy.stats import chi2

from bench.reproduce.common import run, table
from fastpmf import diagnostics, fit

# Each is tested on this many degrees of freedom.
PAIRS = {("a", "b"): 1, ("a", "yes"): 1, ("a", "kind"): 2}


def simulate(seed, variances, gaps=0.0, n_rows=500):
    """Draw three numbers and two labels, from two classes 1.5 deviations apart in each number."""
    rng = np.random.default_rng(seed)
    second = rng.random(n_rows) < 0.4
    deviations = 1 + 0.3 * second * (variances == "free")
    columns = {name: rng.normal(1.5 * second, deviations) for name in "abc"}
    columns["yes"] = rng.random(n_rows) < 0.3 + 0.4 * second
    columns["kind"] = rng.binomial(2, 0.35 + 0.3 * second)
    return {name: np.where(rng.random(n_rows) < gaps, np.nan, x) for name, x in columns.items()}


def trial(seed, variances, gaps):
    """Return the residuals of the `PAIRS`."""
    data, shapes = simulate(seed, variances, gaps), dict.fromkeys("abc", "normal")
    model = fit(data, 2, shapes=shapes, variances=variances, smoothing=0, n_init=2, n_threads=1)
    found = diagnostics.bivariate_residuals(model, data)
    pairs = list(zip(found["first"], found["second"], strict=True))
    return [found["residual"][pairs.index(pair)] for pair in PAIRS]


def main(quick):
    n_trials = 20 if quick else 1000

    def rows():
        yield "by chi-squared", "", *(f"{chi2.sf(4 * df, df):.1%}" for df in PAIRS.values())
        for variances, gaps in ("free", 0), ("equal", 0), ("free", 0.2), ("equal", 0.2):
            residuals = np.array([trial(seed, variances, gaps) for seed in range(n_trials)])
            yield variances, f"{gaps:.0%}", *(f"{x:.1%}" for x in (residuals > 4).mean(axis=0))

    header = "variances", "gaps", "two numbers", "a number and 2 levels", "a number and 3 levels"
    table(f"Residuals over 4, in {n_trials:,} data sets of 500 rows", header, rows())


if __name__ == "__main__":
    run(main)
