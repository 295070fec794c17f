"""Each query, on rows that are already encoded."""

import numpy as np

import fastpmf

from .cases import SMALL, Case, Timed, sizes
from .numbers import N_NUMBERS, clouds

QUERIES = {
    "log_prob": lambda model, rows: model.log_prob(rows),
    "posterior": lambda model, rows: model.posterior(rows),
    "predict_proba": lambda model, rows: model.predict_proba(rows, 0),
    "predict": lambda model, rows: model.predict(rows, 0),
    "expect": lambda model, rows: model.expect(rows, 0),
    "impute": lambda model, rows: model.impute(rows),
    "sample": lambda model, rows: model.sample(len(rows), seed=0),
    "cell_log_prob": lambda model, rows: model.cell_log_prob(rows),
    "marginal": lambda model, rows: model.marginal(0, 1, 2, 3),
    "condition": lambda model, rows: model.condition({0: 1, 1: 0}),
}


class Queries(Case):
    params, param_names = [["survey"], list(QUERIES)], ["case", "query"]

    def warm(self, few, query):
        QUERIES[query](self.truth, few)

    def time_query(self, case, query):
        QUERIES[query](self.truth, self.data)

    def peakmem_query(self, case, query):
        QUERIES[query](self.truth, self.data)


class Posteriors(Queries):
    """The kernel that all row queries share, on other shapes."""

    params = [sizes("small", "sparse", "binary"), ["posterior"]]


EVENTS = {
    "list": lambda model, events: model.probability(events),
    "one by one": lambda model, events: list(map(model.probability, events[:100])),
    "marginal": lambda model, events: model.marginal(0, 1, given=events[0]),
    "sample": lambda model, events: model.sample(10 * len(events), given=events[0], seed=0),
}


class Events(Timed):
    """Ranges of three numbers at 64 classes, as tables and as one group."""

    params, param_names = [sizes("tables", "group"), list(EVENTS)], ["form", "query"]

    def setup(self, form, query):
        rng, values = np.random.default_rng(0), clouds(1000 if SMALL else 10_000, 0.0)
        options = {"init": "random", "n_init": 1, "max_iter": 10, "smoothing": 1, "n_threads": 1}
        groups = [tuple(range(N_NUMBERS))] if form == "group" else None
        self.model = fastpmf.fit(values, 64, dependent=groups, **options)
        self.events = [
            {
                n: slice(*sorted(rng.choice(values[:, n], 2)))
                for n in rng.choice(N_NUMBERS, 3, replace=False).tolist()
            }
            for _ in range(len(values) // 10)
        ]
        EVENTS[query](self.model, self.events[:1])

    def time_query(self, form, query):
        EVENTS[query](self.model, self.events)
