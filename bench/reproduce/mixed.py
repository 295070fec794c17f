"""Impute, regress and synthesise six tables with numbers, beside the usual tool for each job."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import accuracy_score, mean_pinball_loss, r2_score, roc_auc_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from bench.reproduce.common import run, table
from bench.suite import public
from bench.suite.workloads import best_times
from fastpmf import fit
from fastpmf.estimators import PMFClassifier

NAMES = "housing", "diamonds", "kin8nm", "cpu", "elevators", "pol"
ENDS = 0.05, 0.95

default_fit = partial(fit, n_threads=1)
booster = partial(HistGradientBoostingRegressor, random_state=0)


def read(name, n_rows):
    """Return shuffled rows, with numbers as floats. The last column is the target."""
    rows = public.read(f"mixed/{name}.csv.gz")
    rows = rows.iloc[np.random.default_rng(0).permutation(len(rows))[:n_rows]]
    floats = dict.fromkeys(rows.select_dtypes("number"), float)
    return rows.astype(floats).reset_index(drop=True)


def split(rows):
    n_train = len(rows) * 3 // 4
    return rows[:n_train], rows[n_train:]


def coded(rows, like):
    """Replace labels by their alphabetical ranks in `like`, as the trees need."""
    rows = rows.copy()
    for name in rows.select_dtypes(exclude="number"):
        rows[name] = pd.Index(sorted(like[name].dropna().unique())).get_indexer(rows[name])
    return rows.astype(float)


def measurements(rows, fewest=33):
    return [name for name in rows.select_dtypes("number") if rows[name].nunique() >= fewest]


def compare(score, ours, theirs, repeats):
    """Return both scores, and our time over theirs."""
    results = {}
    calls = (lambda call=call: results.update({call: call()}) for call in (ours, theirs))
    our_time, their_time = best_times(*calls, repeats=repeats)
    return score(results[ours]), score(results[theirs]), our_time / their_time


def imputation(rows, repeats):
    hidden = np.random.default_rng(1).random(rows.shape) < 0.2
    gappy, names = rows.mask(hidden), measurements(rows)

    def ours():
        return default_fit(gappy).impute(gappy, how="mean", n_threads=1)

    def boosting():
        known, filled = coded(gappy, gappy), gappy.copy()
        for name in measurements(gappy, 25):  # Gaps may hide some of the values.
            features, is_gap = known.drop(columns=name), known[name].isna()
            model = booster().fit(features[~is_gap], known[name][~is_gap])
            filled.loc[is_gap, name] = model.predict(features[is_gap])
        return filled

    def error(filled):
        misses = (filled[names] - rows[names]).where(gappy[names].isna())
        return (np.sqrt((misses**2).mean()) / rows[names].std()).mean()

    return compare(error, ours, boosting, repeats)


def regression(rows, repeats):
    (train, test), target = split(rows), rows.columns[-1]
    known, asked = train.drop(columns=target), test.drop(columns=target)

    def ours():
        return default_fit(train, target=target).expect(asked, target, n_threads=1)

    def boosting():
        return booster().fit(coded(known, known), train[target]).predict(coded(asked, known))

    return compare(partial(r2_score, test[target]), ours, boosting, repeats)


def classification(rows, repeats):
    train, test = split(rows)
    known, asked = train.iloc[:, :-1], test.iloc[:, :-1]

    def predict(model):
        return model.fit(known, train.iloc[:, -1]).predict(asked)

    ours, theirs = PMFClassifier(n_threads=1), HistGradientBoostingClassifier(random_state=0)
    score = partial(accuracy_score, test.iloc[:, -1])
    return compare(score, partial(predict, ours), partial(predict, theirs), repeats)


def intervals(rows):
    """Return the coverage of both tools' intervals, and our pinball loss over boosting's."""
    (train, test), target = split(rows), rows.columns[-1]
    known, asked = train.drop(columns=target), test.drop(columns=target)
    ours = default_fit(train, target=target).quantile(asked, target, ENDS).T
    theirs = [
        booster(loss="quantile", quantile=end)
        .fit(coded(known, known), train[target])
        .predict(coded(asked, known))
        for end in ENDS
    ]

    def loss(ends):
        pairs = zip(ends, ENDS, strict=True)
        return sum(mean_pinball_loss(test[target], each, alpha=end) for each, end in pairs)

    covered = [test[target].between(*ends).mean() for ends in (ours, theirs)]
    return *covered, loss(ours) / loss(theirs)


def draw_from_trees(train, n_rows):
    """Take each column from a training row in the same leaf of a tree on the earlier columns."""
    rng, known = np.random.default_rng(0), coded(train, train).to_numpy()
    donors = rng.integers(len(train), size=(n_rows, train.shape[1]))
    for column, dtype in list(enumerate(train.dtypes))[1:]:
        kind = DecisionTreeRegressor if dtype.kind == "f" else DecisionTreeClassifier
        tree = kind(min_samples_leaf=5, random_state=0).fit(known[:, :column], known[:, column])
        leaves = tree.apply(known[:, :column])
        reached = tree.apply(np.take_along_axis(known[:, :column], donors[:, :column], axis=0))
        by_leaf = np.argsort(leaves)
        bounds = [np.searchsorted(leaves[by_leaf], reached, side) for side in ("left", "right")]
        donors[:, column] = by_leaf[rng.integers(*bounds)]
    return pd.DataFrame(np.take_along_axis(known, donors, axis=0), columns=train.columns)


def telling_apart(real, made):
    """Return the AUC with which boosting tells made rows from real ones."""
    rows, is_made = np.vstack([real, made]), np.repeat([False, True], [len(real), len(made)])
    is_seen = np.random.default_rng(2).random(len(rows)) < 0.6
    judge = HistGradientBoostingClassifier(random_state=0).fit(rows[is_seen], is_made[is_seen])
    return roc_auc_score(is_made[~is_seen], judge.predict_proba(rows[~is_seen])[:, 1])


def synthesis(rows):
    """Return both tools' AUCs, and how near our rows lie to the training rows, beside new ones."""
    train, test = split(rows)
    made = pd.DataFrame(default_fit(train).sample(len(test), seed=0).to_table())[rows.columns]
    trees = draw_from_trees(train, len(test))
    train, test, made = (coded(each, rows) for each in (train, test, made))

    def scaled(each):
        return ((each - train.mean()) / train.std().replace(0, 1)).fillna(0)

    ours, new = (KDTree(scaled(train)).query(scaled(each))[0] for each in (made, test))
    ratios = np.percentile(ours, [50, 5]) / np.percentile(new, [50, 5])
    copies = np.sum(ours == 0), np.sum(new == 0)
    return telling_apart(test, made), telling_apart(test, trees), *ratios, *copies


def main(quick):
    tables = {name: read(name, 1000 if quick else 10_000) for name in NAMES[: 1 if quick else None]}
    repeats, peers = 1 if quick else 2, ["fastpmf", "boosting"]
    distances = ["distance: median", "5th percentile", "copies", "test rows' copies"]
    jobs = {
        "Imputation error": (partial(imputation, repeats=repeats), [*peers, "time ratio"]),
        "Regression R²": (partial(regression, repeats=repeats), [*peers, "time ratio"]),
        "Coverage of 90% intervals": (intervals, [*peers, "pinball loss ratio"]),
        "Synthesis AUC": (synthesis, ["fastpmf", "trees", *distances]),
    }
    for title, (job, header) in jobs.items():
        with threadpool_limits(1):
            figures = {name: job(rows) for name, rows in tables.items()}
        figures["mean"] = np.mean(list(figures.values()), axis=0)
        lines = ([name, *(f"{x:.3f}" for x in each)] for name, each in figures.items())
        table(title, ["", *header], lines)
    with threadpool_limits(1):
        figures = classification(read("letter", 1000 if quick else 10_000), repeats)
    table("Accuracy", ["", *peers, "time ratio"], [["letter", *(f"{x:.3f}" for x in figures)]])


if __name__ == "__main__":
    run(main)
