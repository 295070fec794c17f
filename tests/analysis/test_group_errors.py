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
from fastpmf._analysis.errors.uncertainty import means_of
from fastpmf._analysis.sample import sample_of
from fastpmf._model.model import Model
from fastpmf._parts.normals.moments import Moments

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
