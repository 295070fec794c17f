"""Groups of dependent variables: their fits, and their probabilities against brute force."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastpmf
from fastpmf import FastPMFError, FastPMFWarning, Observations, fit

pytestmark = pytest.mark.filterwarnings("ignore:Binned")
NUMBERS, LABELS = ("y", "x", "z"), ("c", "a", "b")
GROUPED = {"shapes": dict.fromkeys(NUMBERS, "normal"), "dependent": [NUMBERS, LABELS]}


def simulate(n_rows, seed, hidden=0.2):
    """Two classes, with three dependent numbers, three dependent labels and two lone ones."""
    rng = np.random.default_rng(seed)
    is_second, shared = rng.random(n_rows) < 0.4, rng.normal(size=(2, n_rows))
    noise = rng.normal(size=(8, n_rows))
    table = pd.DataFrame(
        {
            "x": 3 * is_second + shared[0] + noise[0] / 2,
            "a": np.digitize(shared[1] + noise[1] + is_second, [0, 1]),
            "y": 100 + 10 * (np.where(is_second, -1, 1) * shared[0] + noise[2]),
            "b": np.where(shared[1] + noise[3] > is_second, "yes", "no"),
            "z": is_second + shared[0] + noise[4],
            "c": np.digitize(shared[1] + noise[5], [-0.5, 0.5]),
            "d": np.digitize(2 * is_second + noise[6], [0, 1.5]),
            "e": np.digitize(2 * is_second + noise[7], [1]),
        }
    )
    return table.mask(rng.random(table.shape) < hidden)


@pytest.fixture(scope="module")
def table():
    return simulate(1200, 0)


@pytest.fixture(scope="module")
def model(table):
    return fit(table, 2, smoothing=0.5, n_init=4, **GROUPED)


def class_tables(model):
    """The labels' joint table in each class, with an axis for each of `LABELS`."""
    return next(b for g, b in model._model.parameters.signed.items() if g.names == LABELS)


def joint(model, row):
    """A row's probability with each class, by plain sums and SciPy's density."""
    seen = {name: value for name, value in row.items() if not pd.isna(value)}
    place = {n: model.levels[n].index(seen[n]) for n in seen if n not in NUMBERS}
    chances = class_tables(model)[tuple(place.get(name, slice(None)) for name in LABELS)]
    result = model.weights * chances.reshape(-1, model.rank).sum(axis=0)
    for name in set(place) - set(LABELS):
        result = result * model.factors[name][place[name]]
    if names := [name for name in NUMBERS if name in seen]:
        normals = map(stats.multivariate_normal, *model.moments(*names))
        result = result * [each.pdf([seen[name] for name in names]) for each in normals]
    return result


@pytest.fixture(scope="module")
def new():
    return simulate(60, 1, hidden=0.4)


def test_log_prob_and_posterior(model, new):
    expected = np.array([joint(model, row) for row in new.to_dict("records")])
    assert_allclose(model.log_prob(new), np.log(expected.sum(axis=1)), atol=1e-10)
    assert_allclose(model.posterior(new), expected / expected.sum(axis=1)[:, None], atol=1e-12)
    assert_allclose(model.log_prob(Observations.from_table(new)), model.log_prob(new))


def test_marginals(model):
    names = "b", "d", "c"
    cells = itertools.product(*(model.levels[name] for name in names))
    expected = [joint(model, dict(zip(names, cell, strict=True))).sum() for cell in cells]
    assert_allclose(model.marginal(*names).ravel(), expected, atol=1e-14)

    found, schema = model.marginal("z", "e", "x").sum(axis=1), model._model.schema
    corner = [schema[n].edges[50] / 2 + schema[n].contents.quantiles[51, 0] / 2 for n in "zx"]
    normals = map(stats.multivariate_normal, *model.moments("z", "x"))
    expected = model.weights @ [each.cdf(corner) for each in normals]
    assert found[:51, :51].sum() == pytest.approx(expected, abs=1e-4)
    assert_allclose(found.sum(axis=1), model.marginal("z"), atol=1e-12)


def reloaded(model):
    stream = io.BytesIO()
    model.save(stream)
    return fastpmf.load(io.BytesIO(stream.getvalue()))


def test_a_warm_start_keeps_the_groups_unless_told(model, table):
    assert fit(table, init=model).dependent == model.dependent == (NUMBERS, LABELS)
    assert fit(table, init=model, dependent=[]).dependent == ()
    assert model.n_parameters == 1 + 2 * ((3 + 6) + 17 + 2 + 1)


def test_a_group_of_labels_without_gaps_is_the_joined_column(public_data):
    table = pd.read_csv(public_data("lca/carcinoma.csv"))
    joined = table.assign(B=10 * table.B + table.E).drop(columns="E")
    grouped, plain = fit(table, 2, smoothing=0, dependent=[("B", "E")]), fit(joined, 2, smoothing=0)
    assert grouped.report.log_likelihood == pytest.approx(-308.15, abs=0.005)
    assert grouped.report.log_likelihood == pytest.approx(plain.report.log_likelihood)
    assert grouped.n_parameters == plain.n_parameters


def same_model(first, second, rows, tolerance=1e-7):
    assert_allclose(first.weights, second.weights, atol=tolerance)
    assert_allclose(first.log_prob(rows), second.log_prob(rows), atol=10 * tolerance)


def test_files_and_dask_give_the_model_in_memory(model, table, tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    options = {"smoothing": 0.5, "n_init": 4, **GROUPED}
    table.to_csv(tmp_path / "rows.csv", index=False)
    for source in dd.from_pandas(table, npartitions=3), tmp_path / "rows.csv":
        same_model(fit(source, 2, **options), model, table)


def test_threads_change_no_bit():
    table = simulate(30_000, 2)
    one, two = (fit(table, 9, n_init=1, max_iter=6, n_threads=n, **GROUPED) for n in (1, 2))
    assert_array_equal(one.log_prob(table, n_threads=1), two.log_prob(table, n_threads=2))


def test_sparse_rows_give_what_dense_ones_do(model, table):
    wide = table.assign(**{f"rare{n}": np.where(table.index == n, 1, np.nan) for n in range(60)})
    assert isinstance(Observations.from_table(wide)._encoded.block, fastpmf._rows.blocks.Sparse)
    sparse, dense = (fit(rows, init=model, smoothing=0) for rows in (wide, table))
    same_model(sparse, dense, table, 1e-4)


def test_an_update_adds_a_label_to_a_group(table):
    options = {"smoothing": 0.5, "n_init": 4, **GROUPED}
    more = simulate(3000, 3)
    more.loc[:200, "b"] = "maybe"
    first, both = fit(table, 2, **options), fit(pd.concat([table, more]), 2, **options)
    updated = reloaded(fastpmf.update(first, more))
    assert updated.n_parameters == both.n_parameters
    assert updated.log_prob(more).mean() == pytest.approx(both.log_prob(more).mean(), abs=0.01)
    for ours, theirs in zip(updated.moments(*NUMBERS), both.moments(*NUMBERS), strict=True):
        assert_allclose(ours, theirs, rtol=0.04, atol=0.1)


def test_an_average_keeps_the_groups(table, new, model):
    average = reloaded(fit(table, **GROUPED))
    test = simulate(2000, 5)
    assert average.dependent == model.dependent
    assert average.log_prob(test).mean() > model.log_prob(test).mean() - 0.05
    assert fastpmf.update(average, new).rank == average.rank


@pytest.mark.parametrize("target", ["a", "d"])
def test_a_finish_moves_a_group_of_labels(table, target):
    labels = table[["a", "b", "c", "d", "e"]].dropna()
    options = {"dependent": [LABELS], "smoothing": 1, "target": target, "n_init": 2}
    plain, finished = (fit(labels, 2, finish=finish, **options) for finish in (None, 0.1))

    def score(model):
        is_true = labels[target].to_numpy()[:, None] == np.array(model.levels[target])
        return np.log(model.predict_proba(labels, target)[is_true]).sum()

    assert score(reloaded(finished)) > score(plain) + 0.1
    assert_allclose(finished.marginal("a", "c"), plain.marginal("a", "c"))


def test_select_rank_and_fit_many_take_groups(table):
    found = fastpmf.select_rank(table, [1, 2, 3], n_init=4, n_folds=2, n_bootstrap=4, **GROUPED)
    assert found.best.rank == 2
    assert found.table["p_value"][1] == 0.2
    assert found.table["cv"].argmax() == 1
    many = fastpmf.fit_many([table], 2, smoothing=0, n_init=4, **GROUPED)
    same_model(many[0], found.best, table, 1e-5)


def test_multiple_imputation_keeps_the_dependence(table):
    (filled,) = fastpmf.impute_many(table, 1, rank=2, **GROUPED)
    complete = simulate(1200, 0, hidden=0)
    assert filled.x.corr(filled.z) == pytest.approx(complete.x.corr(complete.z), abs=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dependent": [("a", "nope")]}, "dependent names 'nope', which is not a column"),
        ({"dependent": [("a", "b"), ("b", "c")]}, "'b' more than once"),
        ({"dependent": ["a", "b"]}, "must list groups of names"),
        ({"dependent": [("a",)]}, "two or more names"),
        (
            {"dependent": [("a", "x")], "shapes": {"a": "free"}},
            r"mixes labels \('a'\) with numbers \('x'\)",
        ),
        ({"dependent": [("a", "c")], "shapes": "ordinal"}, "'a' is ordinal"),
        ({"dependent": [("x", "y", "z")], "shapes": "free", "bins": 50}, "too many combinations"),
        ({"dependent": [("a", "b")], "method": "cnmf"}, "Only EM on rows can fit dependent"),
        ({"variances": "equal", "method": "ctd"}, "Only EM on rows can fit variances='equal'"),
        ({"variances": "same"}, "variances cannot be 'same'"),
    ],
)
def test_what_cannot_be_grouped_is_refused(table, options, message):
    with pytest.raises(FastPMFError, match=message):
        fit(table, 2, **options)


def test_a_constant_column_is_refused_among_numbers(table):
    with pytest.raises(FastPMFError, match=r"'same' cannot be normal.*only one value"):
        fit(table.assign(same=1.5), 2, shapes={"x": "normal", "same": "normal"})
    with pytest.raises(FastPMFError, match="'same' has only one value"):
        fit(table.assign(same=1.5), 2, shapes="normal", dependent=[("x", "same")])


@pytest.mark.parametrize("smoothing", [0, 1])
def test_copies_and_more_numbers_than_rows_give_a_finite_model_and_a_warning(table, smoothing):
    copies = table[["x", "y"]].assign(copy=2 * table.x)
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 12)))
    for rows in copies, wide:
        with pytest.warns(FastPMFWarning, match="collapsed"):
            model = fit(
                rows, 2, shapes="normal", dependent=[list(rows)], smoothing=smoothing, n_init=2
            )
        assert np.isfinite(reloaded(model).log_prob(rows)).all()
        assert np.isfinite(model.impute(rows, how="sample", seed=0)).all(axis=None)
