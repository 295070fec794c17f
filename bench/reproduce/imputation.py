"""Fill 20% of a survey's cells, beside iterated random forests; cover a share and a slope."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.ensemble import RandomForestClassifier

from bench.reproduce.common import run, seconds, spread, table
from bench.suite import public
from bench.suite.workloads import timed
from fastpmf import Observations, diagnostics, fit, impute_many

TABLES = {"bfi": ("survey", 25), "election": ("lca", 12), "soybean": ("uci", 35)}


def ours(codes):
    data = Observations.from_codes(codes, codes.max(axis=0) + 1)
    return fit(data, n_threads=1).impute(data, n_threads=1).to_codes()


def modes(codes):
    return np.where(codes < 0, [np.bincount(own[own >= 0]).argmax() for own in codes.T], codes)


def forests(codes, n_trees=100):
    """Refill each column from the others three times, as missForest does."""
    filled = modes(codes)
    for n in list(range(codes.shape[1])) * 3:
        gaps, others = codes[:, n] < 0, np.delete(filled, n, axis=1)
        forest = RandomForestClassifier(n_trees, random_state=0).fit(others[~gaps], codes[~gaps, n])
        filled[gaps, n] = forest.predict(others[gaps])
    return filled


def accuracy(name, n_masks):
    folder, n_columns = TABLES[name]
    frame = public.read(f"{folder}/{name}.csv").iloc[:, :n_columns]
    codes = np.transpose([pd.factorize(frame[column], sort=True)[0] for column in frame])
    ours(codes[:50])
    results = []
    for trial in range(n_masks):
        hidden = (np.random.default_rng(trial).random(codes.shape) < 0.2) & (codes >= 0)
        runs = [
            timed(partial(fill, np.where(hidden, -1, codes))) for fill in (ours, forests, modes)
        ]
        results.append([(time, 100 * np.mean(own[hidden] == codes[hidden])) for time, own in runs])
    times, shares = np.transpose(results, (2, 1, 0))
    ratio = f"{times[1].sum() / times[0].sum():.0f}x"
    return name, *(spread(own, ".1f") for own in shares), f"{seconds(times[0])} s", ratio


def covered(trial, n_rows=500, n_imputations=20):
    """Tell whether complete cases, and Rubin's rules, cover a share of one half."""
    rng = np.random.default_rng(trial)
    group = rng.random(n_rows) < 0.5
    answer = rng.random(n_rows) < np.where(group, 0.75, 0.25)
    other = rng.random(n_rows) < np.where(answer, 0.6, 0.4)
    gaps = rng.random(n_rows) < np.where(group, 0.65, 0.15)
    seen = answer[~gaps]
    complete_cases = abs(seen.mean() - 0.5) <= 1.96 * seen.std() / len(seen) ** 0.5

    data = {"group": group, "other": other, "answer": np.where(gaps, np.nan, answer)}
    shares = np.array(
        [own["answer"].mean() for own in impute_many(data, n_imputations, seed=trial)]
    )
    within, between = (
        np.mean(shares * (1 - shares)) / n_rows,
        (1 + 1 / n_imputations) * shares.var(ddof=1),
    )
    freedom = (n_imputations - 1) * (1 + within / between) ** 2
    width = stats.t.ppf(0.975, freedom) * (within + between) ** 0.5
    return complete_cases, abs(shares.mean() - 0.5) <= width


def skewed_trial(trial, n_rows=2000, n_imputations=10):
    """Return the pooled slope on a lognormal x, and whether its interval covers the true 1."""
    rng = np.random.default_rng(trial)
    x = np.exp(1.3 * rng.normal(size=n_rows))
    y = x + rng.normal(size=n_rows)
    gaps = rng.random(n_rows) < np.where(x > 1, 0.6, 0.1)
    tables = impute_many({"x": x, "y": np.where(gaps, np.nan, y)}, n_imputations, n_threads=1)
    fits = [np.polyfit(own["x"], own["y"], 1, cov=True) for own in tables]
    pooled = diagnostics.pool([b[0] for b, _ in fits], [c[0, 0] for _, c in fits])
    return pooled["estimate"][0], pooled["low"][0] <= 1 <= pooled["high"][0]


def skewed(n_trials):
    slopes, covers = np.transpose([*map(skewed_trial, range(n_trials))])
    title = f"A slope of 1 on a skewed x over {n_trials} trials, with y hidden more where x is high"
    row = spread(slopes, ".3f"), f"{slopes.min():.3f}", f"{covers.mean():.1%}"
    table(title, ["10 imputations", "lowest", "95% intervals cover"], [row])


def main(quick):
    n_trials = 20 if quick else 500
    coverage = [f"{share:.1%}" for share in np.mean([*map(covered, range(n_trials))], axis=0)]
    title = f"Coverage of 95% intervals over {n_trials} trials, with 40% of one column missing"
    table(title, ["complete cases", "20 imputations"], [coverage])
    skewed(3 if quick else 400)
    header = "", "fastpmf", "forests", "modes", "time", "speed-up"
    rows = (accuracy(name, 1 if quick else 3) for name in (["election"] if quick else TABLES))
    table("Accuracy on hidden cells, %, on one thread", header, rows)


if __name__ == "__main__":
    run(main)
