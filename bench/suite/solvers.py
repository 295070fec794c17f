"""Counting and fitting. Each solver's time stands beside the error that it reached."""

import warnings

import numpy as np

import fastpmf

from .cases import CASES, Case, Timed, sizes
from .workloads import sparse_codes, timed


class Counting(Case):
    params = sizes(*(case for case in CASES if case != "rank x4"))

    def warm(self, few):
        fastpmf.count_marginals(few)

    def time_pairs(self, case):
        fastpmf.count_marginals(self.data)

    def peakmem_pairs(self, case):
        fastpmf.count_marginals(self.data)


class Triples(Case):
    params = sizes("small", "survey")

    def warm(self, few):
        fastpmf.count_marginals(few, order=3)

    def time_triples(self, case):
        fastpmf.count_marginals(self.data, order=3)

    def peakmem_triples(self, case):
        fastpmf.count_marginals(self.data, order=3)


class _Solver(Case):
    params = sizes("small", "survey")
    options = {}

    def warm(self, few):
        self.fit(few)

    def fit(self, data):
        return fastpmf.fit(data, **{"rank": self.truth.rank, **self.options})

    def time_fit(self, case):
        self.fit(self.data)

    def peakmem_fit(self, case):
        self.fit(self.data)

    def track_divergence(self, case):
        return self.divergence(self.fit(self.data))

    track_divergence.unit = "nats"


class EM(_Solver):
    """A fixed number of passes, so that the time is that of the pass."""

    params = sizes(*CASES)
    options = {"method": "em", "init": "random", "smoothing": 1, "max_iter": 40, "tol": 0}


class RelativeEM(Case):
    """EM's time over that of fixed NumPy look-ups, taken in turns.

    A busy machine slows both alike, so this shows a change that plain times lose in noise.
    """

    params = sizes("small", "survey", "ratings", "complete", "binary")

    def warm(self, few):
        self.fit(few)

    def fit(self, data):
        return fastpmf.fit(data, self.truth.rank, **EM.options)

    def track_time(self, case):
        rng, rows = np.random.default_rng(0), self.data[: len(self.data) // 4]
        table, places = rng.random((2600, 16)), rng.integers(2600, size=2000)
        found = table[places]

        def look_up():
            for _ in range(400):
                np.square(table.take(places, 0, found, "clip"), found)

        turns = [timed(lambda: self.fit(rows))[0] / timed(look_up)[0] for _ in range(40)]
        return float(np.median(turns))

    track_time.unit = "ratio"


class WideEM(Timed):
    """Sparse rows over so many variables that the table outgrows the cache."""

    params, param_names = sizes(2000, 10_000), ["variables"]

    def setup(self, n_variables):
        warnings.simplefilter("ignore", fastpmf.FastPMFWarning)
        self.data = fastpmf.Observations.from_codes(sparse_codes(50_000, n_variables), 5)
        self.fit(max_iter=1)

    def fit(self, max_iter=10):
        return fastpmf.fit(self.data, 16, **{**EM.options, "max_iter": max_iter})

    def time_fit(self, n_variables):
        self.fit()

    def peakmem_fit(self, n_variables):
        self.fit()

    def track_loss(self, n_variables):
        return -self.fit().report.log_likelihood / len(self.data)

    track_loss.unit = "nats"


class SPA(_Solver):
    options = {"method": "spa"}


class CNMF(_Solver):
    options = {"method": "cnmf", "init": "spa", "max_iter": 300}


class CTD(_Solver):
    options = {"method": "ctd", "init": "random", "max_iter": 60}


class GivenRank(_Solver):
    """All defaults but the rank."""


class Default(_Solver):
    params = sizes("small")
    options = {"rank": "auto"}
