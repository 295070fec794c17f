"""Counting and fitting. Each solver's time stands beside the error that it reached."""

import warnings

import fastpmf

from .cases import CASES, PLAIN_EM, Case, Timed, sizes
from .workloads import sparse_codes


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
    params = sizes(*CASES)
    options = PLAIN_EM


class WideEM(Timed):
    """Sparse rows over so many variables that the table outgrows the cache."""

    params, param_names = sizes(2000, 10_000), ["variables"]

    def setup(self, n_variables):
        warnings.simplefilter("ignore", fastpmf.FastPMFWarning)
        self.data = fastpmf.Observations.from_codes(sparse_codes(50_000, n_variables), 5)
        self.fit(max_iter=1)

    def fit(self, max_iter=10):
        return fastpmf.fit(self.data, 16, **{**PLAIN_EM, "max_iter": max_iter})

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


class FromPairs(_Solver):
    """The rank and the prior are chosen from the counts alone."""

    def fit(self, data):
        return fastpmf.fit(fastpmf.count_marginals(data))
