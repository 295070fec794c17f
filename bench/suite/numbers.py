"""The pass over numbers in each form of covariance, and their default fits."""

import warnings

import numpy as np

import fastpmf

from .cases import SMALL, Timed, sizes

N_NUMBERS, RANK = 8, 16
FORMS = {
    "diag": {},
    "tied": {"variances": "equal", "dependent": [range(N_NUMBERS)]},
    "full": {"dependent": [range(N_NUMBERS)]},
}


def clouds(n_rows, hidden=0.0):
    """Overlapping normal classes, with a share of the cells hidden."""
    rng = np.random.default_rng(0)
    means = rng.normal(0, 1.5, (RANK, N_NUMBERS))
    values = means[rng.integers(RANK, size=n_rows)] + rng.normal(size=(n_rows, N_NUMBERS))
    return np.where(rng.random(values.shape) < hidden, np.nan, values)


def observe(values):
    warnings.simplefilter("ignore", fastpmf.FastPMFWarning)
    return fastpmf.Observations.from_table(values)


def fit_passes(data, form, n_passes, n_threads=1):
    options = {"init": "random", "smoothing": 0, "tol": 0, "n_threads": n_threads, **FORMS[form]}
    return fastpmf.fit(data, RANK, shapes="normal", max_iter=n_passes, **options)


class NormalEM(Timed):
    params, param_names = [sizes(*reversed(FORMS)), sizes(0.2, 0.0)], ["form", "hidden"]

    def setup(self, form, hidden):
        self.data = observe(clouds(1000 if SMALL else 100_000, hidden))
        fit_passes(self.data[:500], form, 3)

    def time_fit(self, form, hidden):
        fit_passes(self.data, form, 40)

    def peakmem_fit(self, form, hidden):
        fit_passes(self.data, form, 3)

    def track_loss(self, form, hidden):
        return -fit_passes(self.data, form, 40).report.log_likelihood / len(self.data)

    track_loss.unit = "nats"


class DefaultFit(Timed):
    """The search with groups of numbers: alone, with gaps, and with experts for each target."""

    params, param_names = [sizes("number", "label", "gaps", "joint")], ["job"]

    def setup(self, job):
        n_rows, self.target = 600 if SMALL else 10_000, {"number": 0, "label": N_NUMBERS}.get(job)
        values = clouds(n_rows, 0.2 * (job == "gaps"))
        values[:, 0] += np.abs(values[:, 1] - values[:, 2])
        if job == "label":
            values = np.column_stack([values, np.hypot(values[:, 3], values[:, 4]) > 2])
        self.train, self.test = np.split(values, [n_rows * 3 // 4])
        self.fit()

    def fit(self):
        return fastpmf.fit(self.train, target=self.target, n_threads=1)

    def time_fit(self, job):
        self.fit()

    def track_squared_error(self, job):
        column = self.target or 0
        return float(np.nanmean((self.fit().expect(self.test, column) - self.test[:, column]) ** 2))

    track_squared_error.unit = "squared units"
