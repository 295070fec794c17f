"""Whether multiple imputation keeps a regression's slope, and covers it."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from warnings import simplefilter

import numpy as np
import pandas as pd

from bench.reproduce.common import run, table
from bench.suite import public
from fastpmf import diagnostics, impute_many


def slope(rows, outcome, predictors):
    """Return the least-squares slope of the first predictor, and its variance."""
    design = np.column_stack([rows[predictors], np.ones(len(rows))]).astype(float)
    slopes, squares, *_ = np.linalg.lstsq(design, rows[outcome].to_numpy(float))
    noise = squares[0] / (len(rows) - design.shape[1])
    return slopes[0], noise * np.linalg.inv(design.T @ design)[0, 0]


def pooled(rows, seed, *regression):
    tables = impute_many(rows, 20, seed=seed, n_threads=1)
    found = diagnostics.pool(*zip(*(slope(each, *regression) for each in tables), strict=True))
    return {name: values[0] for name, values in found.items()}


def questionnaire(n_masks):
    full = public.read("survey/bfi.csv").iloc[:, :25].dropna()
    slopes = []
    for seed in range(n_masks):
        hidden = full["N1"].mask(np.random.default_rng(seed).random(len(full)) < 0.3)
        slopes.append(pooled(full.assign(N1=hidden), seed, "N1", ["N2"])["estimate"])
    return (
        "bfi, 30% of N1 hidden",
        f"{slope(full, 'N1', ['N2'])[0]:.3f}",
        f"{np.mean(slopes):.3f}",
        "",
    )


def trial(both, seed, n_rows=1000):
    """Hide 30% of y, or 20% of each of x and y, more often where z is high."""
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, n_rows))
    rows = pd.DataFrame({"x": x, "y": x + z + noise, "z": z})
    chance = 0.4 / (1 + np.exp(-2 * z)) if both else 0.3
    for name in "xy" if both else "y":
        rows[name] = rows[name].mask(rng.random(n_rows) < chance)
    found = pooled(rows, seed, "y", ["x", "z"])
    return found["estimate"], found["low"] <= 1 <= found["high"]


def rows(quick):
    titles = "y = x + z + noise, 30% of y hidden", "20% of x and of y, more where z is high"
    with ProcessPoolExecutor(initializer=simplefilter, initargs=("ignore",)) as processes:
        for both, title in enumerate(titles):
            trials = processes.map(partial(trial, both), range(4 if quick else 400))
            estimate, coverage = np.mean(list(trials), axis=0)
            yield title, 1, f"{estimate:.3f}", f"{coverage:.1%}"
    yield questionnaire(1 if quick else 5)


def main(quick):
    header = "", "full data", "20 imputations", "95% intervals cover"
    table("The slope after multiple imputation", header, rows(quick))


if __name__ == "__main__":
    run(main)
