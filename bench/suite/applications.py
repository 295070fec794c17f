"""Reading files, and the applications, on synthetic data so that they run anywhere."""

import io
import warnings

import numpy as np
import pandas as pd

import fastpmf
from fastpmf import crowd, diagnostics
from fastpmf.recommender import Recommender

from .cases import SMALL, Timed
from .workloads import WORKLOADS, Workload


def cells(workload, n_rows):
    codes = workload.codes(n_rows)
    rows, variables = np.nonzero(codes >= 0)
    return rows, variables, codes[rows, variables]


def with_covariates(n_rows):
    """Return a table whose classes depend on the numbers `a` to `e`, and a fit of its items."""
    rng, truth = np.random.default_rng(0), fastpmf.datasets.make_model(12, 4, 3, draw="columns")
    numbers = rng.normal(size=(n_rows, 5))
    classes = (numbers @ rng.normal(0, 0.5, (5, 3)) + rng.gumbel(size=(n_rows, 3))).argmax(axis=1)
    items = {
        name: (factor.cumsum(axis=0)[:-1, classes] < rng.random(n_rows)).sum(axis=0, dtype=np.int8)
        for name, factor in truth.factors.items()
    }
    return {**items, **dict(zip("abcde", numbers.T, strict=True))}, fastpmf.fit(
        items, 3, n_threads=1
    )


class Covariates(Timed):
    params, param_names = ["one-step", "two-step", "three-step"], ["method"]

    def setup(self, method):
        self.table, self.model = with_covariates(2000 if SMALL else 100_000)

    def time_regress(self, method):
        fastpmf.structural.regress(self.model, self.table, [*"abcde"], method=method)

    def peakmem_regress(self, method):
        self.time_regress(method)


class Applications(Timed):
    _warm = False

    def setup(self):
        warnings.simplefilter("ignore", fastpmf.FastPMFWarning)
        self.survey = fastpmf.Observations.from_codes(Workload(12, 4, 3, 0.8).codes(1000), 4)
        self.ratings = cells(WORKLOADS["ratings"], 400)
        self.answers = cells(Workload(100, 3, 3, 0.1), 2000)
        self.text = (
            pd.DataFrame(WORKLOADS["complete"].codes(20_000))
            .add_prefix("q")
            .to_csv(index=False)
            .encode()
        )
        if not Applications._warm:
            Applications._warm = True
            fastpmf.compile_kernels()
            fastpmf.read_csv(io.BytesIO(self.text))
        self.model = fastpmf.fit(self.survey, 3, smoothing=0, n_init=2)

    def time_read_csv(self):
        fastpmf.read_csv(io.BytesIO(self.text))

    def time_recommender(self):
        Recommender().fit(*self.ratings)

    def time_crowd(self):
        crowd.aggregate(*self.answers)

    def time_fit_and_impute(self):
        fastpmf.fit(self.survey).impute(self.survey)

    def time_impute_many(self):
        fastpmf.impute_many(self.survey, 20)

    def time_bootstrap(self):
        diagnostics.bootstrap(self.model, self.survey, n_draws=50)
