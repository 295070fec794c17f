"""Latent class regression and outcomes beside poLCA and StepMix, and their tests by simulation."""

from concurrent.futures import ProcessPoolExecutor
from warnings import simplefilter

import numpy as np
import pandas as pd
from scipy.special import softmax
from stepmix import StepMix

from bench.reproduce.common import run, table
from bench.suite import public
from fastpmf import JointPMF, Observations, fit, metrics, structural

# From poLCA 1.6: the log-likelihood, and each class's intercept and slope, with their errors.
POLCA = {
    "cheating": (-429.6384, [0.1134, -0.8425], [0.5099, 0.2813]),
    "election": (-16_222.323, [-3.8181, 0.7933, 1.1615, -0.5744], [0.3111, 0.0623, 0.1799, 0.0640]),
    "election, with gaps": (
        -20_609.273,
        [-3.7709, 0.7796, 1.2377, -0.6018],
        [0.2756, 0.0556, 0.1555, 0.0557],
    ),
}
METHODS = "one-step", "two-step", "three-step"
# Three classes, which six items tell apart with an entropy near 0.7.
YES = np.array([[0.83, 0.83, 0.17]] * 3 + [[0.83, 0.17, 0.17]] * 3)
SLOPES, MEANS = np.array([0, 0.5, -0.5]), np.array([0, 0.5, 1.0])
TRUTH = JointPMF(np.full(3, 1 / 3), np.stack([1 - YES, YES], axis=1))


def election(complete=True):
    rows = public.read("lca/election.csv")
    items = list(rows.columns[:12])
    return rows.dropna(subset=items) if complete else rows, items


def against_polca():
    cheating = public.read("lca/cheating.csv")
    cases = (
        (cheating, list(cheating.columns[:4]), 2, "GPA"),
        (*election(), 3, "PARTY"),
        (*election(False), 3, "PARTY"),
    )
    for (name, theirs), (rows, items, rank, covariate) in zip(POLCA.items(), cases, strict=True):
        model = fit(rows[items], rank)
        found = structural.regress(model, rows, [covariate], method="one-step", information="outer")
        yield (
            name,
            f"{found.n_rows:,}",
            f"{abs(found.log_likelihood - theirs[0]):.4f}",
            f"{np.abs(found.table['coefficient'] - theirs[1]).max():.4f}",
            f"{np.abs(found.table['standard_error'] / theirs[2] - 1).max():.1%}",
        )


def against_stepmix():
    rows, items = election()
    rows = rows.dropna(subset=["PARTY", "AGE"])
    model, codes = fit(rows[items], 3, smoothing=0), Observations.from_table(rows[items]).to_codes()

    def theirs(column, **options):
        settings = {"abs_tol": 1e-11, "n_init": 5, "random_state": 0, "progress_bar": 0}
        found = StepMix(3, measurement="categorical", **settings, **options).fit(
            codes, rows[[column]]
        )
        order = (model.posterior(rows).T @ found.predict_proba_class(codes)).argmax(axis=1)
        return found.get_parameters()["structural"], order

    newton = {"method": "newton-raphson", "max_iter": 50, "lr": 1}
    logit = {"structural": "covariate", "structural_params": newton}
    steps = {"two-step": {"n_steps": 2}, "three-step": {"n_steps": 3, "correction": "ML"}}
    for method, options in steps.items():
        parameters, order = theirs("PARTY", **logit, **options)
        slopes = parameters["beta"][order]
        ours = structural.regress(model, rows, ["PARTY"], method=method).table["coefficient"]
        yield f"{method}, on PARTY", *_beside(ours, (slopes[1:] - slopes[0]).ravel())
    parameters, order = theirs("AGE", structural="gaussian_diag", n_steps=3, correction="BCH")
    ours = structural.outcomes(model, rows, ["AGE"]).table["estimate"]
    yield "BCH, mean AGE", *_beside(ours, parameters["means"][order, 0])


def _beside(ours, theirs):
    return *(
        ", ".join(f"{x:.3f}" for x in each) for each in (ours, theirs)
    ), f"{np.abs(ours - theirs).max():.4f}"


def simulate(seed, n_rows=1000, planted=False):
    """Draw items, a covariate `x`, an outcome `y`, and a `group` in which item 2 may differ."""
    rng = np.random.default_rng(seed)
    x, group = rng.normal(size=n_rows), rng.integers(2, size=n_rows)
    classes = (softmax(np.outer(x, SLOPES), axis=1).cumsum(axis=1) < rng.random((n_rows, 1))).sum(
        axis=1
    )
    yes = YES.T[classes]
    yes[:, 2] = np.where(planted & (group == 1), 0.25 + yes[:, 2] / 4, yes[:, 2])
    items = pd.DataFrame((rng.random(yes.shape) < yes).astype(int))
    return items, items.assign(x=x, y=MEANS[classes] + rng.normal(size=n_rows), group=group)


def trial(seed):
    """Return the entropy, whether each interval covers, and what the invariance test says."""
    items, rows = simulate(seed)
    model = fit(items, 3, n_threads=1)
    posterior = np.maximum(model.posterior(items), 1e-300)
    results = [1 + (posterior * np.log(posterior)).sum(axis=1).mean() / np.log(3)]
    for method in METHODS:
        found = structural.regress(model, rows, ["x"], method=method)
        first, second, _ = metrics.match_classes(found.model, TRUTH)
        if first:
            found = structural.regress(model, rows, ["x"], method=method, reference=first)
        slope = pd.DataFrame(found.table).set_index(["class", "term"]).loc[second, "x"]
        results.append(slope["low"] <= np.exp(SLOPES[1]) <= slope["high"])
    mean = pd.DataFrame(structural.outcomes(model, rows, ["y"]).table).iloc[
        metrics.match_classes(model, TRUTH)[1]
    ]
    results.append(mean["low"] <= MEANS[1] <= mean["high"])
    results.append(structural.invariance(model, rows, "group").p_value < 0.05)
    items, rows = simulate(seed, planted=True)
    results.append(
        structural.invariance(fit(items, 3, n_threads=1), rows, "group").items["variable"][0] == 2
    )
    return results


def simulations(n_trials):
    with ProcessPoolExecutor(initializer=simplefilter, initargs=("ignore",)) as processes:
        entropy, *shares = np.mean(
            list(processes.map(trial, range(n_trials), chunksize=10)), axis=0
        )
    titles = [f"The 95% interval of a slope covers: {method}" for method in METHODS]
    titles += (
        "That of a class's mean covers: BCH",
        "Invariance: equal groups are rejected at 5%",
        "A planted item is named first",
    )
    yield "Mean entropy", f"{entropy:.2f}"
    yield from zip(titles, (f"{share:.1%}" for share in shares), strict=True)


def main(quick):
    n_trials = 10 if quick else 1000
    table(
        f"{n_trials:,} data sets of 1,000 rows, 6 binary items and 3 classes",
        ["", ""],
        simulations(n_trials),
    )
    header = ["", "rows", "log-likelihood", "coefficients", "errors"]
    table("One-step: the largest gaps from poLCA", header, against_polca())
    table("election beside StepMix", ["", "fastpmf", "StepMix", "largest gap"], against_stepmix())


if __name__ == "__main__":
    run(main)
