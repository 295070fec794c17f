"""Estimate the share of a table's rows in sets and ranges, and find a planted wrong cell."""

import numpy as np

from bench.reproduce.common import run, table
from bench.suite import public
from fastpmf import Observations, fit

TABLES = {
    "adult": "mixed/adult.csv.gz",
    "housing": "mixed/housing.csv.gz",
    "diamonds": "mixed/diamonds.csv.gz",
}


def events(rows, n_events):
    """Make events of two to six conditions, which are all true of one random row."""
    rng, numbers, made = np.random.default_rng(0), set(rows.select_dtypes("number")), []
    for _ in range(n_events):
        row, event = rows.iloc[rng.integers(len(rows))], {}
        for name in rng.choice(rows.columns, rng.integers(2, 7), replace=False).tolist():
            ends = row[name], rows[name].iloc[rng.integers(len(rows))]
            event[name] = slice(*sorted(ends)) if name in numbers else set(ends)
        made.append(event)
    return made


def meets(column, wanted):
    is_range = isinstance(wanted, slice)
    return column.between(wanted.start, wanted.stop) if is_range else column.isin(wanted)


def counted(rows, asked):
    """Return each event's share of the rows, and the product of its conditions' own shares."""
    marks = ([meets(rows[n], wanted) for n, wanted in event.items()] for event in asked)
    return np.array([(np.all(x, axis=0).mean(), np.mean(x, axis=1).prod()) for x in marks]).T


def q_errors(name, n_rows, n_events):
    """Give the median, 95th and 99th percentile of the factor by which each estimate is off."""
    rows = public.read(TABLES[name]).dropna()[:n_rows]
    asked = events(rows, n_events)
    truth, independent = counted(rows, asked)
    sampled = counted(rows.sample(1000, random_state=0), asked)[0]
    # The events ask of every column, and a fit would leave out adult's sampling weights.
    whole = Observations.from_table(rows, drop_identifiers=False)
    default = fit(whole)
    models = default, fit(whole, 64, dependent=default.dependent)
    for estimates in *(model.probability(asked) for model in models), independent, sampled:
        ratios = np.maximum(estimates, 1 / len(rows)) / truth
        errors = np.quantile(np.maximum(ratios, 1 / ratios), [0.5, 0.95, 0.99])
        yield ", ".join(f"{error:.2f}" for error in errors)


def wrong_cells(n_rows):
    """Give each fresh row another's different label in one column, and look for that cell."""
    rows, rng = public.read(TABLES["adult"]).dropna()[:n_rows], np.random.default_rng(0)
    train = rows.sample(frac=0.75, random_state=0)
    clean, model = rows.drop(train.index), fit(train)
    names = np.array(model.variables)
    planted = rng.choice(rows.select_dtypes(exclude="number").columns, len(clean))
    dirty = clean.copy()
    for name in np.unique(planted):
        while (is_same := (planted == name) & (dirty[name] == clean[name])).any():
            dirty.loc[is_same, name] = rng.choice(train[name], is_same.sum())
    is_label = np.isin(names, planted)
    by_itself = [dirty[n].map(train[n].value_counts()).fillna(0) for n in names[is_label]]
    scores = {
        "cell_log_prob": model.cell_log_prob(dirty, unknown="rare")[:, is_label],
        "each label's own frequency": np.transpose(by_itself),
    }
    for method, found in scores.items():
        is_planted = names[is_label][found.argsort(axis=1)] == planted[:, None]
        yield method, *(f"{is_planted[:, :n].any(axis=1).mean():.1%}" for n in (1, 2))


def main(quick):
    n_rows, n_events = (3000, 100) if quick else (None, 1000)
    header = (
        "",
        "fastpmf",
        "64 classes, with its groups",
        "independent columns",
        "a sample of 1,000 rows",
    )
    rows = ([name, *q_errors(name, n_rows, n_events)] for name in TABLES)
    table(f"q-errors of {n_events:,} events: the median, 95th and 99th percentile", header, rows)
    title = "Rows of adult in which a planted wrong label is the lowest of the labels' cells"
    table(title, ("", "the lowest", "in the lowest two"), wrong_cells(n_rows))


if __name__ == "__main__":
    run(main)
