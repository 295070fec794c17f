"""Standard errors, the bootstrap and structural models, with normal variables and groups."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bench.reproduce import profiles
from fastpmf import Design, FastPMFError, FastPMFWarning, diagnostics, fit, load, structural
from fastpmf._analysis.errors import information
from fastpmf._analysis.errors.measures import second_moments
from fastpmf._analysis.errors.uncertainty import class_means, covariances_of, means_of
from fastpmf._analysis.matching import match_parameters
from fastpmf._analysis.sample import sample_of
from fastpmf._model.model import Model
from fastpmf._parts.normals.derivatives import NormalDerivatives
from fastpmf._parts.normals.moments import Moments
from fastpmf._rows import passes

pytestmark = pytest.mark.filterwarnings("ignore:Binned")
FIXTURES = Path(__file__).parent.parent / "fixtures"
NORMAL = dict.fromkeys("xyzuv", "normal")
FORMS = {
    "free": {"shapes": NORMAL},
    "equal": {"shapes": NORMAL, "variances": "equal"},
    "smooth": {"shapes": {**NORMAL, "x": "smooth", "z": "smooth"}},
}
ITEMS = list("xayzbuvd")


def simulate(n_rows, seed):
    """Dependent numbers x, y, z and labels a, b; lone u, v and d; and columns for no model."""
    rng = np.random.default_rng(seed)
    age, noise = rng.normal(size=n_rows), rng.normal(size=(11, n_rows))
    is_second = rng.random(n_rows) < 1 / (1 + np.exp(0.7 - age))
    items = pd.DataFrame(
        {
            "x": 3 * is_second + noise[0] + noise[1] / 2,
            "a": np.digitize(noise[2] + noise[3] + is_second, [0, 1]),
            "y": 100 + 10 * (noise[0] + noise[4]),
            "z": is_second + noise[0] + noise[5],
            "b": np.where(noise[2] + 2 * noise[6] > is_second, "yes", "no"),
            "u": 5 * (2 * is_second + noise[7]),
            "v": noise[8] - is_second,
            "d": np.digitize(is_second + noise[9], [0.5]),
        }
    )
    others = {"age": age, "trust": 2 * is_second + noise[10], "w": rng.integers(1, 4, n_rows)}
    return items.mask(rng.random(items.shape) < 0.15).assign(
        region=rng.integers(2, size=n_rows), **others
    )


@pytest.fixture(scope="module")
def table():
    return simulate(1000, 0)


def fitted(rows, form, **options):
    options = {"smoothing": 0, "dependent": [tuple("yxz"), tuple("ba")], **options}
    return fit(rows, 2, n_init=2, n_threads=1, tol=1e-12, **FORMS[form], **options)


@pytest.fixture(scope="module", params=FORMS)
def model(request, table):
    return fitted(table[ITEMS], request.param)


def moved(model, found, move):
    """The parameters after a move of the information's own."""
    new, move = model.parameters.copy(), np.append(move, 0)
    for n, span in enumerate(found.spans):
        new.factor(n)[:] *= np.exp(found.derivatives[n].scores @ move[span])
    new.weights[1:] *= np.exp(move[found.of_logit])
    new.normalise()
    for each, span in zip(found.parts, found.part_spans, strict=True):
        block, steps = new.signed[each.part], np.append(move[span], 0)[each._numbers]
        if isinstance(each, NormalDerivatives):
            (sizes, means, covariances), k = Moments.of(block), each.part.size
            steps = steps.reshape(model.rank, len(block), -1).swapaxes(0, 1)
            shift, change = steps[..., :k], steps[..., k:][..., each._pairs]
            if k == 1:  # A straight line in the natural parameters.
                growth = 1 / (1 - change / covariances)
                shift, change = shift * growth[..., 0], change * growth
            block[:] = Moments(sizes, means + shift, covariances + change).block()
        else:
            block[:] = each.part.maximise(block * np.exp(steps.T.reshape(block.shape)))
        each.part.write_factors(new)
    return new


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("smoothing", [0, 3])
def test_the_information_is_the_numerical_hessian(table, form, smoothing, monkeypatch):
    monkeypatch.setattr(information, "_NUMBERS", 2**13)
    model = fitted(table[ITEMS], form)._model
    # Other rows and weights than those of the fit, so that no term vanishes as at a maximum.
    block = sample_of(model, table[:400], "w").block
    found = information.information_of(model, block, smoothing=smoothing)
    assert found.size == model.n_parameters

    def log_probs(move):
        return passes.score(block, moved(model, found, move), False)[0]

    def objective(move):
        new, total = moved(model, found, move), block.weights @ log_probs(move)
        total += smoothing * (model.factor("d") * np.log(new.factor(model.schema.index("d")))).sum()
        for group, own in new.as_start().signed.items():
            overall = model.parameters.signed[group].copy
            total -= group.add_prior(own, own.copy(), smoothing, overall)[0]
        return total

    scores = np.array([log_probs(a) - log_probs(-a) for a in 1e-6 * np.eye(found.size)]).T / 2e-6
    assert_allclose(found.project(np.eye(found.size)), scores, atol=1e-5, rtol=1e-6)
    observed = found.matrix("observed")
    steps = np.random.default_rng(0).normal(size=(12, 2, found.size))
    for a, b in 1e-3 * steps / np.sqrt(np.abs(found.complete.diagonal())):
        bend = objective(a + b) - objective(a - b) - objective(b - a) + objective(-a - b)
        assert_allclose(1e6 * a @ observed @ b, -1e6 * bend / 4, atol=1e-4)


@pytest.mark.parametrize("form", ["equal", "smooth", "bins"])
def test_every_error_is_the_delta_methods(table, form):
    if form == "bins":
        rows = table[["x", "z", "u", "v"]]
        model = fit(rows, 1, shapes="free", bins=3, dependent=[("z", "x")], smoothing=0)
    else:
        model = fitted(rows := table[ITEMS], form)
    inner, errors = model._model, diagnostics.standard_errors(model, rows)
    found, schema = information.information_of(inner, sample_of(inner, rows).block), inner.schema

    def quantities(move):
        new = moved(inner, found, move)
        means = [class_means(schema, new, name) for name in schema.names]
        return np.vstack([new.factors, *means, *dict(second_moments(Model(schema, new))).values()])

    slopes = np.array([quantities(a) - quantities(-a) for a in 1e-5 * np.eye(found.size)]) / 2e-5
    covariance = np.linalg.inv(found.matrix("observed"))
    expected = np.sqrt(np.einsum("jlf,jk,klf->lf", slopes, covariance, slopes))
    parts = *errors.factors.values(), *means_of(errors).values(), *covariances_of(errors).values()
    assert_allclose(np.vstack([x.standard_error for x in parts]), expected, rtol=0.01, atol=1e-9)


def test_pisa_has_mpluss_means_and_sandwich_errors(public_data):
    rows = pd.read_csv(public_data("survey/pisa.csv"))
    model = fit(rows, 2, shapes="normal", variances="equal", smoothing=0, n_threads=1)
    errors = diagnostics.standard_errors(model, rows, information="sandwich")
    found = pd.DataFrame(diagnostics.moment_table(model, uncertainty=errors))
    found = found[found["variable"] == "broad_interest"]
    assert_allclose(model.weights, [0.75, 0.25], atol=0.005)
    assert_allclose(found["estimate"], [2.911, 1.930, 0.415, 0.415], atol=0.002)
    assert_allclose(found["standard_error"][:2], [0.052, 0.127], atol=0.002)


@pytest.mark.parametrize("variances", ["free", "equal"])
def test_intervals_cover(variances):
    assert_allclose(profiles.coverage(50, variances), 0.95, atol=0.04)


def test_the_moment_table(model, table):
    errors = pickle.loads(pickle.dumps(diagnostics.standard_errors(model, table)))
    found = pd.DataFrame(diagnostics.moment_table(model, uncertainty=errors))
    names = ["variable", "other", "class", "statistic", "estimate"]
    assert list(diagnostics.moment_table(model)) == [*names, "asked"]
    assert list(found) == [*names, "standard_error", "low", "high", "asked"]
    assert found["statistic"].value_counts().to_dict() == {
        "mean": 10,
        "variance": 10,
        "covariance": 6,
    }
    for name, other, f, statistic, estimate in found[names].to_numpy():
        means, covariances = model.moments(*([name] if pd.isna(other) else [name, other]))
        assert_allclose(estimate, means[f, 0] if statistic == "mean" else covariances[f, 0, -1])
    variances = found[found["statistic"] == "variance"]
    assert_allclose(variances["low"] * variances["high"], variances["estimate"] ** 2)
    assert_allclose(means_of(errors)["u"].value, model.moments("u")[0][:, 0])

    labels = fit(table[["a", "b"]], 1)
    own = diagnostics.standard_errors(labels, table)
    assert pd.DataFrame(diagnostics.moment_table(labels, uncertainty=own)).shape == (0, 9)
    with pytest.raises(FastPMFError, match="another model"):
        diagnostics.moment_table(model, uncertainty=own)


def test_all_kinds_of_error_agree(model, table):
    def errors(found):
        return diagnostics.moment_table(model, uncertainty=found)["standard_error"]

    observed = errors(diagnostics.standard_errors(model, table))
    for kind in "outer", "sandwich":
        found = diagnostics.standard_errors(model, table, information=kind)
        assert_allclose(errors(found), observed, rtol=0.35)
    drawn = diagnostics.bootstrap(model, table, n_draws=100, n_threads=1)
    # Like the sandwich, the last of those, the bootstrap does not trust the model's form.
    assert_allclose(errors(drawn), errors(found), rtol=0.35)


def test_weights_are_copies_and_copies_in_a_cluster_add_nothing(table):
    def errors(rows, information="auto", **options):
        model = fitted(rows, "free", **options)
        found = diagnostics.standard_errors(model, rows, information=information)
        return diagnostics.moment_table(model, uncertainty=found)["standard_error"]

    copies = table.loc[table.index.repeat(table["w"]), ITEMS]
    assert_allclose(errors(table[[*ITEMS, "w"]], sample_weight="w"), errors(copies), rtol=1e-3)
    twice = pd.concat([table[ITEMS].assign(psu=table.index)] * 2)
    clustered = errors(twice, design=Design(cluster="psu"))
    assert_allclose(clustered, errors(table[ITEMS], "sandwich"), rtol=0.01)


@pytest.mark.filterwarnings("ignore:No start")
def test_a_collapsed_class_is_held():
    rng = np.random.default_rng(0)
    rows = {
        "x": np.append(np.zeros(100), rng.normal(30, 3, 200).round()),
        "y": rng.normal(size=300),
    }
    options = {"shapes": "normal", "smoothing": 0, "n_threads": 1}
    start = fit(rows, 2, variances="equal", **options)
    model = fit(rows, init=start, variances="free", **options)
    with pytest.warns(FastPMFWarning, match="held fixed.*collapsed in 'x'"):
        errors = diagnostics.standard_errors(model, rows)
    found = diagnostics.moment_table(model, uncertainty=errors)["standard_error"]
    assert (found > 0).tolist() == [True] * 3 + [False] + [True] * 4
    with pytest.warns(FastPMFWarning, match="refits a class collapsed"):
        diagnostics.bootstrap(model, rows, n_draws=5, n_threads=1)


def test_a_second_format_file_gets_errors():
    model, rows = load(FIXTURES / "shapes-v2.npz"), FIXTURES / "study.csv"
    found = diagnostics.moment_table(model, uncertainty=diagnostics.standard_errors(model, rows))
    assert len(found["estimate"])
    assert (found["standard_error"] > 0).all()


def test_moments_that_bins_distorted_still_get_errors():
    """The second format gave a class far from the rest a shifted mean and a swollen variance."""
    rng = np.random.default_rng(0)
    rows = {"x": rng.normal(5000 * (rng.random(1000) < 0.37), 50)}
    model = fit(rows, 2, shapes="normal", n_threads=1)._model
    new = model.parameters.copy()
    ((group, block),) = new.signed.items()
    sizes, means, covariances = Moments.of(block)
    block[:] = Moments(sizes, means - 2 * covariances[..., 0] ** 0.5, 200 * covariances).block()
    group.write_factors(new)
    found = information.information_of(Model(model.schema, new), sample_of(model, rows).block)
    assert (found.inverse(found.matrix("observed")).diagonal() > 0).all()


@pytest.mark.parametrize("names", [tuple("yxz"), tuple("ba"), tuple("uv")])
def test_classes_that_differ_only_in_a_group_are_matched(table, names):
    own = fitted(table[ITEMS], "free")._model.parameters
    ours = own.take_classes(np.array([0, 0]))
    group = next(group for group in own.signed if group.names == names)
    ours.signed[group][:] = own.signed[group]
    theirs = ours.take_classes(np.array([1, 0]))
    # The sizes alone would leave them as they are.
    ours.weights[:] = theirs.weights[:] = 0.51, 0.49
    assert match_parameters(ours, theirs)[0].tolist() == [1, 0]


@pytest.mark.parametrize("method", ["one-step", "two-step", "three-step"])
def test_regress(model, table, method):
    found = structural.regress(model, table, ["age"], method=method, n_init=2).table
    assert_allclose(found["coefficient"], [-0.7, 1], atol=0.2)
    assert_allclose(found["standard_error"], 0.1, atol=0.025)


def test_outcomes(model, table):
    found = structural.outcomes(model, table, ["trust"]).table
    assert_allclose(found["estimate"], [0, 2], atol=0.15)
    assert_allclose(found["standard_error"], 0.055, atol=0.02)


def test_invariance_counts_what_is_free(model, table):
    found = structural.invariance(model, table, "region")
    assert found.df == found.items["df"].sum() == model.n_parameters - 1
    assert set(found.items["variable"]) == {"y + x + z", "b + a", "u", "v", "d"}
    assert found.p_value > 0.01
    assert 0.5 < found.items["statistic"].sum() / found.likelihood_ratio <= 1


@pytest.mark.parametrize(("name", "item"), [("y", "y + x + z"), ("v", "v")])
def test_invariance_finds_the_number_that_differs(table, name, item):
    rows = table.assign(**{name: table[name] + table[name].std() * table["region"] / 2})
    found = structural.invariance(fitted(rows[ITEMS], "free"), rows, "region")
    assert found.p_value < 0.001
    assert found.items["variable"][0] == item


def test_invariance_frees_nothing_that_a_region_was_not_asked(table):
    rows = table.copy()
    rows.loc[rows["region"] == 1, ["z", "a", "v"]] = np.nan
    items = structural.invariance(fitted(rows[ITEMS], "free"), rows, "region").items
    counts = dict(zip(items["variable"], items["df"], strict=True))
    assert counts == {"y + x + z": 10, "b + a": 2, "u": 4, "v": 0, "d": 2}
