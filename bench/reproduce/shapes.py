"""Latent profiles beside scikit-learn, ordinal slopes, and a skewed number's mean and spread."""

from functools import partial

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from bench.reproduce.common import run, table
from bench.suite import public
from bench.suite.workloads import best_times
from fastpmf import JointPMF, fit, metrics, select_rank


def profiles(quick):
    data = public.read("survey/nhanes.csv")[["BMI", "BPSysAve", "TotChol", "Age"]].dropna()
    ours = partial(fit, data, 3, shapes="normal", smoothing=0, n_init=5, n_threads=1)
    mixture = GaussianMixture(
        3, covariance_type="diag", tol=1e-8, max_iter=10_000, n_init=5, random_state=0
    )
    with threadpool_limits(1):
        model = ours()
        fast, slow = best_times(ours, partial(mixture.fit, data), repeats=1 if quick else 3)
    order = np.argsort(-mixture.weights_)
    posterior = model.posterior(data)
    means = posterior.T @ data.to_numpy() / posterior.sum(axis=0)[:, None]
    yield (
        "log-likelihood",
        f"{model.report.log_likelihood:,.2f}",
        f"{mixture.score(data) * len(data):,.2f}",
    )
    yield (
        "class sizes",
        *(", ".join(f"{w:.4f}" for w in each) for each in (model.weights, mixture.weights_[order])),
    )
    gaps = np.abs(means - mixture.means_[order]) / data.std().to_numpy()
    yield "largest gap of a mean", f"{gaps.max():.4f} deviations", ""
    yield "seconds", f"{fast:.2g} ({slow / fast:.0f}x)", f"{slow:.2g}"


def ordinal(n_rows=5000, n_items=8, n_levels=5):
    rng = np.random.default_rng(0)
    slopes = rng.normal(0, 0.8, (n_items, 1, 3))
    factors = np.exp(
        rng.normal(0, 0.5, (n_items, n_levels, 1)) + slopes * np.arange(-2, 3)[:, None]
    )
    truth = JointPMF([0.5, 0.3, 0.2], factors / factors.sum(axis=1, keepdims=True))
    data = truth.sample(n_rows, seed=0)
    for shape in "ordinal", "free":
        found = select_rank(data, [3], shapes=shape)
        tables = np.array(list(found.best.factors.values()))[
            ..., metrics.match_classes(found.best, truth)
        ]
        errors = np.diff(np.log(tables), axis=1).mean(axis=1, keepdims=True) - slopes
        errors -= errors.mean(axis=2, keepdims=True)
        yield (
            shape,
            found.best.n_parameters,
            f"{found.table['bic'][0]:,.0f}",
            f"{np.sqrt(np.mean(errors**2)):.3f}",
        )


def lognormal(n_rows=10_000):
    rng = np.random.default_rng(0)
    data = {"group": rng.integers(2, size=n_rows), "income": rng.lognormal(size=n_rows)}
    model = fit(data)
    drawn = model.sample(10 * n_rows, seed=0).to_table()["income"]
    yield (
        "mean, by expect",
        f"{model.expect(data, 'income').mean():.3f}",
        f"{data['income'].mean():.3f}",
    )
    yield "deviation, by sample", f"{drawn.std():.3f}", f"{data['income'].std():.3f}"


def main(quick):
    table("Simulated ordinal items", ["", "parameters", "BIC", "RMSE of the slopes"], ordinal())
    table("A lognormal column", ["", "model", "data"], lognormal())
    table("Latent profiles of nhanes", ["", "fastpmf", "scikit-learn"], profiles(quick))


if __name__ == "__main__":
    run(main)
