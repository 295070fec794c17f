"""The default fit of rows that are weighted or copied, scored on fresh ones."""

import numpy as np
import pandas as pd

from bench.reproduce.common import run, table
from bench.suite import public
from fastpmf import fit


def scores(train, test):
    weights = np.random.default_rng(0).lognormal(0, 0.7, len(train))
    models = (
        fit(train),
        fit(train, sample_weight=weights / weights.mean()),
        fit(train, sample_weight=np.full(len(train), 2)),
        fit(pd.concat([train, train[: len(train) // 2]])),
        fit(train, 1, smoothing=1),
    )
    return [f"{model.log_prob(test).mean():.2f}" for model in models]


def rows(quick):
    bfi = public.read("survey/bfi.csv").iloc[:, :25].sample(frac=1, random_state=0)
    yield "bfi", *scores(bfi[:1000], bfi[1000:])
    if not quick:  # Here rare rows recur by nature.
        train, _, test = map(pd.DataFrame, public.density("plants"))
        yield "plants", *scores(train, test)


def main(quick):
    header = "", "as they are", "lognormal weights", "weight 2", "half twice", "independent"
    table("Log-likelihood per test row", header, rows(quick))


if __name__ == "__main__":
    run(main)
