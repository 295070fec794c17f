"""Recover real tables from their pairs alone: whole, with noise, and with half of them absent."""

import tracemalloc
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from bench.reproduce.common import run, table
from bench.suite import public
from bench.suite.workloads import timed
from fastpmf import Marginals, Observations, count_marginals, datasets, fit, metrics

UCI = "votes", "car", "credit", "soybean", "german", "thyroid", "contraceptive", "mushroom"
PATHS = {name: f"uci/{name}.csv" for name in (*UCI, "segment")} | {
    "election": "lca/election.csv",
    "bfi": "survey/bfi.csv",
    "adult-codes": "mixed/adult-codes.csv.gz",
}
# Deviations that make adult's 91 pairs differentially private at δ = 1e-9 and ε = 10, 1 and 0.1.
NOISES = 0, 6.46, 55.1, 507


def read(name):
    """Cut numbers with over 16 values into eighths, and make a gap a level."""

    def code(column):
        if column.dtype.kind in "fi" and column.nunique() > 16:
            column = pd.qcut(column, 8, duplicates="drop")
        return pd.factorize(column, sort=True, use_na_sentinel=False)[0]

    return pd.read_csv(public.find(PATHS[name])).apply(code).to_numpy()


def cross_tab(codes, columns):
    sizes = codes[:, columns].max(axis=0) + 1
    cells = np.ravel_multi_index(codes[:, columns].T, sizes)
    return np.bincount(cells, minlength=sizes.prod()).reshape(sizes)


def cross_tabs(codes, order):
    return {key: cross_tab(codes, key) for key in combinations(range(codes.shape[1]), order)}


def distance(model, tables):
    return np.mean([np.abs(model.marginal(*key) - t / t.sum()).sum() for key, t in tables.items()])


def independent(codes):
    return fit(Observations.from_codes(codes, list(codes.max(axis=0) + 1)), 1, smoothing=1)


def share_of_gain(codes):
    """Return the share, in %, of what rows gain over independence that their pairs gain."""
    sizes = list(codes.max(axis=0) + 1)
    halves = np.split(codes[np.random.default_rng(0).permutation(len(codes))], [len(codes) // 2])
    train, test = (Observations.from_codes(half, sizes) for half in halves)
    models = fit(train, 1, smoothing=1), fit(train), fit(count_marginals(train))
    alone, rows, pairs = (model.log_prob(test).mean() for model in models)
    return 100 * (pairs - alone) / (rows - alone)


def with_noise(codes):
    pairs, triples = cross_tabs(codes, 2), cross_tabs(codes, 3)
    for noise in NOISES:
        rng = np.random.default_rng(0)
        released = {key: t + rng.normal(0, noise, t.shape) for key, t in pairs.items()}
        marginals = Marginals.from_tables(released, noise=noise or None)
        seconds, model = timed(partial(fit, marginals, n_threads=1))
        yield noise, f"{distance(model, triples):.3f}", f"{seconds:.2f}"
    yield "independence", f"{distance(independent(codes), triples):.3f}", ""


def unpublished(codes, seed):
    """Return the error on the half of the pairs that is absent, over that of independence."""
    pairs = cross_tabs(codes, 2)
    keys = list(pairs)
    absent = {keys[n] for n in np.random.default_rng(seed).permutation(len(keys))[::2]}
    model = fit(Marginals.from_tables({key: pairs[key] for key in keys if key not in absent}))
    asked = {key: pairs[key] for key in absent}
    return distance(model, asked) / distance(independent(codes), asked)


def true_rank(size, n_trials):
    """Return the mean MSE on Table 2's models, with no prior and with the automatic one."""
    errors = []
    for seed in range(n_trials):
        truth = datasets.make_model(15, 10, 10, seed=seed)
        pairs = count_marginals(datasets.make_observations(truth, size, seed=1000 + seed))
        published = fit(pairs, 10, method="cnmf", init="spa", split=[0, 1, 2], seed=seed)
        errors.append([metrics.mse(model, truth) for model in (published, fit(pairs, 10))])
    return np.mean(errors, axis=0)


def copies_of_the_pairs(n_variables):
    """Return the fit's peak memory, in units of the matrix of all pairs, and its seconds."""
    truth = datasets.make_model(n_variables, 5, 8, draw="columns")
    pairs = count_marginals(datasets.make_observations(truth, 20_000, observed=1))
    tracemalloc.start()
    seconds, _ = timed(partial(fit, pairs, n_threads=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / (8 * (5 * n_variables) ** 2), seconds


def main(quick):
    sizes, n_trials = ((10**3,), 1) if quick else ((10**3, 10**4, 10**5, 10**6), 10)
    lines = ([f"{s:,}", *(f"{x:.3g}" for x in true_rank(s, n_trials))] for s in sizes)
    table("Table 2 from pairs alone: MSE", ["rows", "CNMF-OPT", "automatic prior"], lines)
    n_variables = 40 if quick else 400
    figures = [f"{x:.1f}" for x in copies_of_the_pairs(n_variables)]
    table(f"{5 * n_variables:,} levels", ["copies of the pairs", "seconds"], [figures])

    shares = {name: share_of_gain(read(name)) for name in (UCI[:2] if quick else PATHS)}
    shares["mean"] = np.mean(list(shares.values()))
    table("Share of the rows' gain, %", shares, [[f"{x:.1f}" for x in shares.values()]])
    if quick:
        return
    adult = public.read(PATHS["adult-codes"]).to_numpy()
    header = ["noise", "three-way error", "seconds"]
    table("adult-codes from its pairs", header, with_noise(adult))
    tables = {"bfi": read("bfi"), "adult-codes": adult}
    ratios = [np.mean([unpublished(codes, s) for s in range(5)]) for codes in tables.values()]
    table("Error on absent pairs, over independence's", tables, [[f"{x:.0%}" for x in ratios]])


if __name__ == "__main__":
    run(main)
