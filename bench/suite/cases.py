"""The shapes of data that benchmarks run on."""

import os
import warnings

import fastpmf

from .workloads import WORKLOADS, Workload

ROWS = 100_000
SMALL = bool(os.environ.get("FASTPMF_BENCH_SMALL"))
_SURVEY = WORKLOADS["survey"]

# The survey workload with one dimension changed at a time, then the other workloads.
CASES = {
    "small": (_SURVEY, 1000),
    "survey": (_SURVEY, ROWS),
    "rows x10": (_SURVEY, 10 * ROWS),
    "variables x4": (_SURVEY._replace(n_variables=60), ROWS),
    "levels x4": (_SURVEY._replace(n_levels=40), ROWS),
    "rank x4": (_SURVEY._replace(rank=40), ROWS),
    "all observed": (_SURVEY._replace(observed=1), ROWS),
    "sparse": (Workload(200, 5, 16, 0.04), ROWS),
    "ratings": (WORKLOADS["ratings"], ROWS),
    "complete": (WORKLOADS["complete"], ROWS),
    "binary": (WORKLOADS["binary"], ROWS // 10),
}
# A fixed number of passes, so that the time is that of the pass.
PLAIN_EM = {"method": "em", "init": "random", "smoothing": 1, "max_iter": 40, "tol": 0}


def sizes(*values):
    """Return a benchmark's parameters, or with FASTPMF_BENCH_SMALL only the first."""
    return list(values[:1] if SMALL else values)


class Timed:
    """Short samples in several rounds, so that a busy spell cannot cover them all."""

    rounds, repeat, warmup_time, sample_time, timeout = 2, (3, 10, 0.5), 0, 0.02, 300


class Case(Timed):
    """Rows of one shape, and the model that they came from."""

    param_names = ["case"]
    _built = {}

    def setup(self, case, *_):
        warnings.simplefilter("ignore", fastpmf.FastPMFWarning)
        workload, n_rows = CASES[case]
        # asv calls setup before every sample.
        first = case not in self._built
        if first:
            codes = workload.codes(n_rows)
            self._built[case] = fastpmf.Observations.from_codes(codes, workload.n_levels)
        self.data, self.truth = self._built[case], fastpmf.JointPMF(*workload.model())
        if first:
            self.warm(self.data[:500], *_)

    def warm(self, few, *parameters):
        """Load the kernels that the benchmark will use."""

    def divergence(self, model):
        """Estimate the KL divergence of `model` from the truth, in nats per complete row."""
        rows = self.truth.sample(20_000, seed=0)
        return float((self.truth.log_prob(rows) - model.log_prob(rows)).mean())
