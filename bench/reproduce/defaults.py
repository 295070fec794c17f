"""The default fit: its time, and that it does not overfit where there is little to learn."""

import numpy as np

from bench.reproduce.common import run, seconds, table
from bench.suite import public
from bench.suite.workloads import WORKLOADS
from fastpmf import JointPMF, Observations, datasets, fit


def against_marginals(n_rows, n_variables, rank, seed):
    """Return by what share the test log-loss is above that of the add-half marginals."""
    truth = datasets.make_model(n_variables, 4, rank, draw="columns", seed=seed)
    train, test = truth.sample(n_rows, seed=100 + seed), truth.sample(5000, seed=200 + seed)
    counts = [np.bincount(column, minlength=4)[:, None] + 0.5 for column in train.to_codes().T]
    marginals = JointPMF([1], [own / own.sum() for own in counts])
    return fit(train).log_prob(test).mean() / marginals.log_prob(test).mean() - 1


def overfitting(n_seeds):
    for name, shape in (
        ("1,000 by 20, independent", (1000, 20, 1)),
        ("30 by 50, rank 3", (30, 50, 3)),
    ):
        excess = [against_marginals(*shape, seed) for seed in range(n_seeds)]
        yield name, f"{np.mean(excess):+.2%}", f"{max(excess):+.2%}"


def times(n_rows):
    survey = Observations.from_codes(WORKLOADS["survey"].codes(n_rows), 10)
    yield f"{n_rows:,} survey rows", seconds([fit(survey).report.seconds])
    for name in "votes", "car":
        for target in None, "class":
            time = fit(public.uci(name), target=target).report.seconds
            yield f"{name}, with a target" if target else name, seconds([time])


def main(quick):
    header = "", "mean", "worst seed"
    table("Test log-loss against the add-half marginals", header, overfitting(2 if quick else 10))
    table("Time of the default fit", ["", "seconds"], times(10**4 if quick else 10**6))


if __name__ == "__main__":
    run(main)
