"""Whether the intervals of a latent profile model's moments keep their promised rate."""

import numpy as np

from bench.reproduce.common import run, table
from fastpmf import diagnostics, fit

NAMES, STATISTICS = "abcd", ("mean", "variance", "covariance")
MEANS = np.array([[0, 0, 0, 0], [2.5, 2, -1.5, 2]])
# The first three numbers are a group, and the last is alone.
FIRST = [[1, 0.5, 0.3, 0], [0.5, 1, -0.2, 0], [0.3, -0.2, 1.5, 0], [0, 0, 0, 1]]
SECOND = [[0.6, -0.2, 0, 0], [-0.2, 1.4, 0.5, 0], [0, 0.5, 0.8, 0], [0, 0, 0, 0.5]]
COVARIANCES = {"free": np.array([FIRST, SECOND]), "equal": np.array([FIRST, FIRST])}


def simulate(seed, variances, n_rows=1000):
    """Draw classes of 65% and 35%, and hide a tenth of the cells."""
    rng = np.random.default_rng(seed)
    classes = (rng.random(n_rows) < 0.35).astype(int)
    roots = np.linalg.cholesky(COVARIANCES[variances])[classes]
    values = MEANS[classes] + (roots @ rng.normal(size=(n_rows, 4, 1)))[..., 0]
    values[rng.random(values.shape) < 0.1] = np.nan
    return dict(zip(NAMES, values.T, strict=True))


def trial(seed, variances):
    """Return the share of each statistic's intervals that hold the truth."""
    data = simulate(seed, variances)
    options = {"shapes": "normal", "variances": variances, "dependent": [tuple("abc")]}
    model = fit(data, 2, smoothing=0, n_init=2, seed=seed, n_threads=1, **options)
    found = diagnostics.moment_table(model, uncertainty=diagnostics.standard_errors(model, data))
    first = np.array([NAMES.index(name) for name in found["variable"]])
    second = [
        NAMES.index(other or name)
        for name, other in zip(found["variable"], found["other"], strict=True)
    ]
    # The classes are in order of size, and the true ones are too far apart in size to swap.
    classes, statistics = found["class"], found["statistic"]
    spreads = COVARIANCES[variances][classes, first, second]
    truth = np.where(statistics == "mean", MEANS[classes, first], spreads)
    inside = (found["low"] <= truth) & (truth <= found["high"])
    return [inside[statistics == statistic].mean() for statistic in STATISTICS]


def coverage(n_trials, variances):
    """Pool the trials."""
    return np.mean([trial(seed, variances) for seed in range(n_trials)], axis=0)


def main(quick):
    n_trials = 10 if quick else 1000
    rows = [[form, *(f"{x:.1%}" for x in coverage(n_trials, form))] for form in COVARIANCES]
    title = f"95% intervals that cover, in {n_trials:,} data sets of 1,000 rows with 10% gaps"
    table(title, ("variances", "of means", "of variances", "of covariances"), rows)


if __name__ == "__main__":
    run(main)
