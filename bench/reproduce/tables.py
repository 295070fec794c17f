"""Predict the class of fourteen UCI tables, numbers included, beside the usual tools."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from bench.reproduce.common import run, table
from bench.suite import public
from bench.suite.workloads import timed
from fastpmf import fit
from fastpmf.estimators import PMFClassifier

NAMES = (
    *("votes", "car", "soybean", "credit", "audiology", "balance", "contraceptive"),
    *("german", "diabetes", "thyroid", "segment", "tictactoe", "vehicle", "vowel"),
)
# A label that training lacks has no probability, so the log-loss counts at least this.
LEAST_CHANCE = 1e-4


def ours(train, validation, test):
    model = fit(train, validation=validation, target="class", n_threads=1)
    chances = model.predict_proba(test, "class", unknown="ignore", n_threads=1)
    return model.levels["class"], chances


def classifier(train, validation, test):
    rows, model = pd.concat([train, validation]), PMFClassifier(unknown="ignore", n_threads=1)
    model.fit(rows.drop(columns="class"), rows["class"])
    return model.classes_, model.predict_proba(test.drop(columns="class"))


def encode(train, *others):
    """Give labels one column each, with zeros for a gap, and numbers their standard scores."""
    features = train.drop(columns="class").dropna(axis=1, how="all")
    numbers = features.select_dtypes("number")
    labels = {name: features[name].dropna().unique() for name in features if name not in numbers}

    def matrix(rows):
        filled = rows[numbers.columns].fillna(numbers.median())
        scores = (filled - numbers.mean()) / numbers.std().replace(0, 1).fillna(1)
        ones = [rows[name] == label for name in labels for label in labels[name]]
        return np.column_stack([scores, *ones]).astype(float)

    return [(matrix(rows), rows["class"].to_numpy()) for rows in (train, *others)]


def baseline(candidates, *parts):
    train, validation, test = encode(*parts)
    fitted = [candidate().fit(*train) for candidate in candidates]
    best = max(fitted, key=lambda model: model.score(*validation)) if fitted[1:] else fitted[0]
    return best.classes_, best.predict_proba(test[0])


LEARNERS = {
    "fastpmf": ours,
    "PMFClassifier": classifier,
    "logistic": partial(
        baseline, [partial(LogisticRegression, C=c, max_iter=1000) for c in (0.1, 1, 10, 100)]
    ),
    "boosting": partial(baseline, [partial(HistGradientBoostingClassifier, early_stopping=False)]),
    "forest": partial(baseline, [partial(RandomForestClassifier, random_state=0)]),
}


def measure(learner, name, trial, hidden):
    """Return the accuracy, the log-loss and the seconds on one split."""
    data = public.read(f"uci/{name}.csv")
    gaps = np.random.default_rng([trial, 1]).random(data.shape) < hidden
    parts = public.split(data.mask(gaps & (data.columns != "class")), trial)
    time, (labels, chances) = timed(partial(LEARNERS[learner], *parts))
    is_true = parts[2]["class"].to_numpy()[:, None] == np.array(labels, object)
    right = is_true[np.arange(len(chances)), chances.argmax(axis=1)]
    losses = -np.log(np.maximum((chances * is_true).sum(axis=1), LEAST_CHANCE))
    return 100 * right.mean(), losses.mean(), time


def rows(names, n_trials, hidden):
    figures = []
    for name in names:
        trials = [[measure(each, name, t, hidden) for each in LEARNERS] for t in range(n_trials)]
        figures.append(np.mean(trials, axis=0))
        if not hidden:
            yield name, *(f"{accuracy:.1f}" for accuracy in figures[-1][:, 0])
    accuracies, losses, times = np.mean(figures, axis=0).T
    yield "mean", *(f"{accuracy:.2f}" for accuracy in accuracies)
    yield "log-loss", *(f"{loss:.3f}" for loss in losses)
    yield "seconds", *(f"{time:.2f}" for time in times)


def main(quick):
    names, n_trials = (NAMES[3:6], 1) if quick else (NAMES, 5)
    measure("fastpmf", "credit", 0, 0)  # This compiles the kernels.
    with threadpool_limits(1):
        for hidden in 0, 0.3:
            title = f"Accuracy, %, over {n_trials} splits, with {hidden:.0%} of the features hidden"
            table(title, ["", *LEARNERS], rows(names, n_trials, hidden))


if __name__ == "__main__":
    run(main)
