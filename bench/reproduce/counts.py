"""Classes of counts: flexmix's fits of dmft, and whether the rates' intervals cover."""

import numpy as np

from bench.reproduce.common import run, table
from bench.suite import public
from fastpmf import Design, diagnostics, fit

# flexmix's log-likelihoods by rank, and with two classes its shares and rates.
LOG_LIKELIHOODS = {2: -3034.4190, 3: -3005.7374}
SHARES, DMFT_RATES = [0.68969, 0.31031], [[4.6077, 2.5077], [0.4700, 0.4026]]

RATES = np.array([[0.3, 1, 4, 40], [2, 3, 1, 32]])


def dmft(rank):
    rows = public.read("survey/dmft.csv")[["Begin", "End"]]
    return fit(rows, rank, shapes="poisson", smoothing=0, n_threads=1)


def trial(seed, is_weighted, n_rows=1000):
    """Draw classes of 65% and 35%, hide a tenth of the cells, and mark the intervals that cover."""
    rng = np.random.default_rng(seed)
    counts = rng.poisson(RATES[(rng.random(n_rows) < 0.35).astype(int)])
    rows = dict(
        zip("abcd", np.where(rng.random(counts.shape) < 0.1, np.nan, counts).T, strict=True)
    )
    options = {"shapes": "poisson", "smoothing": 0, "n_init": 2, "seed": seed, "n_threads": 1}
    if is_weighted:
        rows["w"], options["design"] = rng.lognormal(0, 0.5, n_rows), Design(weight="w")
    model = fit(rows, 2, **options)
    found = diagnostics.moment_table(model, uncertainty=diagnostics.standard_errors(model, rows))
    low, high = (found[end][found["statistic"] == "mean"] for end in ("low", "high"))
    # The classes are in order of size, and the true ones are too far apart in size to swap.
    return (low <= RATES.T.ravel()) & (RATES.T.ravel() <= high)


def coverage(n_trials, is_weighted=False):
    """Return the share of each rate's intervals that hold the truth."""
    return np.mean([trial(seed, is_weighted) for seed in range(n_trials)], axis=0)


def main(quick):
    n_trials = 10 if quick else 1000
    found = {"none": coverage(n_trials), "lognormal": coverage(n_trials, is_weighted=True)}
    rows = [
        [name, *(f"{x:.1%}" for x in (c.mean(), c.min(), c.max()))] for name, c in found.items()
    ]
    title = f"95% intervals of 8 rates that cover, in {n_trials:,} data sets with 10% gaps"
    table(title, ("weights", "all rates", "the least", "the most"), rows)

    models = {rank: dmft(rank) for rank in LOG_LIKELIHOODS}
    rows = [
        [
            f"log-likelihood, {rank} classes",
            f"{model.report.log_likelihood:.4f}",
            LOG_LIKELIHOODS[rank],
        ]
        for rank, model in models.items()
    ]
    rows.append(["shares", models[2].weights.round(5).tolist(), SHARES])
    rows.append(["rates", models[2].moments()[0].round(4).tolist(), DMFT_RATES])
    table("dmft, with Begin and End as counts", ("", "fastpmf", "flexmix"), rows)


if __name__ == "__main__":
    run(main)
