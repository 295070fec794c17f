"""Groups of dependent variables: their fits, and every query against brute force."""

import io
import itertools
import pickle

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


def regression(model, row, target):
    """A number's mean and deviation in each class, given those that the row observes."""
    names = [name for name in NUMBERS if name != target and not pd.isna(row[name])]
    means, covariances = model.moments(target, *names)
    slopes = np.linalg.solve(covariances[:, 1:, 1:], covariances[:, 1:, :1])[..., 0]
    mean = means[:, 0] + (slopes * ([row[name] for name in names] - means[:, 1:])).sum(axis=1)
    return mean, np.sqrt(covariances[:, 0, 0] - (slopes * covariances[:, 0, 1:]).sum(axis=1))


@pytest.fixture(scope="module")
def new():
    return simulate(60, 1, hidden=0.4)


def test_log_prob_and_posterior(model, new):
    expected = np.array([joint(model, row) for row in new.to_dict("records")])
    assert_allclose(model.log_prob(new), np.log(expected.sum(axis=1)), atol=1e-10)
    assert_allclose(model.posterior(new), expected / expected.sum(axis=1)[:, None], atol=1e-12)
    one_by_one = [model.log_prob(row)[0] for row in new[:10].to_dict("records")]
    assert_allclose(one_by_one, model.log_prob(new[:10]), atol=1e-12)
    assert_allclose(model.log_prob(Observations.from_table(new)), model.log_prob(new))


@pytest.mark.parametrize("target", ["a", "b", "d"])
def test_a_labels_distribution(model, new, target):
    expected = np.array(
        [
            [joint(model, {**row, target: label}).sum() for label in model.levels[target]]
            for row in new.to_dict("records")
        ]
    )
    expected /= expected.sum(axis=1, keepdims=True)
    assert_allclose(model.predict_proba(new, target), expected, atol=1e-12)


@pytest.mark.parametrize("target", NUMBERS)
def test_a_numbers_mean_and_distribution(model, new, target):
    means, below = [], []
    variable = model._model.schema[target]
    edge = (variable.edges[60] + variable.contents.quantiles[61, 0]) / 2
    for row in new.to_dict("records"):
        shares = joint(model, {**row, target: None})
        mean, deviation = regression(model, row, target)
        means.append(shares @ mean / shares.sum())
        below.append(shares @ stats.norm.cdf(edge, mean, deviation) / shares.sum())
    assert_allclose(model.expect(new, target), means, rtol=1e-10, atol=1e-10)
    assert_allclose(model.predict_proba(new, target)[:, :61].sum(axis=1), below, atol=1e-10)
    gaps = new[target].isna()
    assert_allclose(model.impute(new, how="mean")[target][gaps], np.array(means)[gaps], atol=1e-9)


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


@pytest.mark.parametrize("names", [("x", "a"), ("x", "y", "a", "c", "d"), (*NUMBERS, *LABELS)])
def test_conditioning_is_division(model, new, names):
    evidence = {"x": 2.5, "y": 97.0, "z": 0.3, "a": 1, "b": "no", "c": 2, "d": 0}
    evidence = {name: evidence[name] for name in names}
    given, rest = model.condition(evidence), new.drop(columns=list(names))
    expected = model.log_prob(rest.assign(**evidence)) - model.log_prob(evidence)
    assert_allclose(given.log_prob(rest), expected, atol=1e-9)
    assert_allclose(reloaded(given).log_prob(rest), expected, atol=1e-9)


def test_samples_follow_the_model(model):
    drawn = pd.DataFrame(model.sample(200_000, seed=0).to_table())
    means, covariances = model.moments(*NUMBERS)
    mean = model.weights @ means
    apart = means - mean
    total = np.tensordot(model.weights, covariances + apart[..., None] * apart[:, None], 1)
    assert_allclose(drawn[list(NUMBERS)].cov(), total, rtol=0.03, atol=0.05)
    assert_allclose(
        pd.crosstab(drawn.a, drawn.c, normalize=True), model.marginal("a", "c"), atol=0.004
    )


def test_imputed_draws_follow_the_conditional(model):
    row = {"x": 1.0, "y": np.nan, "z": np.nan, "a": 2, "b": None, "c": np.nan, "d": 1, "e": 0}
    drawn = model.impute(pd.DataFrame([row] * 100_000), how="sample", seed=0)
    given = model.condition({"x": 1.0, "a": 2, "d": 1, "e": 0})
    assert_allclose(
        pd.crosstab(drawn.b, drawn.c, normalize=True), given.marginal("b", "c"), atol=0.005
    )
    expected = pd.DataFrame(given.sample(100_000, seed=1).to_table())[["y", "z"]]
    assert_allclose(drawn[["y", "z"]].mean(), expected.mean(), rtol=0.002, atol=0.02)
    assert_allclose(drawn[["y", "z"]].cov(), expected.cov(), rtol=0.05, atol=0.1)


def reloaded(model):
    stream = io.BytesIO()
    model.save(stream)
    return fastpmf.load(io.BytesIO(stream.getvalue()))


def test_it_is_saved_pickled_replayed_and_continued(model, table):
    again = reloaded(model)
    assert again.dependent == model.dependent == (NUMBERS, LABELS)
    assert str(again) == str(model)
    for other in again, pickle.loads(pickle.dumps(model)), fit(table, **again.report.settings):
        assert_array_equal(other.log_prob(table), model.log_prob(table))
    continued = reloaded(fit(table, init=again))
    assert continued.dependent == model.dependent
    assert continued.report.n_iter <= 6
    assert continued.report.log_likelihood == pytest.approx(model.report.log_likelihood, abs=0.01)
    assert fit(table, init=again, dependent=[]).dependent == ()


def test_the_likelihood_and_the_count_of_parameters(model, table):
    assert model.report.log_likelihood == pytest.approx(model.log_prob(table).sum(), rel=1e-12)
    assert model.n_parameters == 1 + 2 * ((3 + 6) + 17 + 2 + 1)


@pytest.mark.parametrize("smoothing", [0, 2])
@pytest.mark.parametrize("variances", ["free", "equal"])
def test_em_climbs_to_a_maximum(table, smoothing, variances):
    options = {"smoothing": smoothing, "variances": variances, "n_init": 2, "tol": 1e-13}
    model = fit(table, 2, **options, **GROUPED)
    assert model.report.converged
    if smoothing:
        return
    # No small move of any one mean or covariance may gain.
    group, block = next(iter(model._model.parameters.signed.items()))
    rows = fastpmf._io.inputs.align.align(table, model._model.schema, "warn")
    for i, j, step in itertools.product(range(4), range(1, 4), (-1e-3, 1e-3)):
        moved = model._model.parameters.copy()
        moved.signed[group][0, i, j] = moved.signed[group][0, j, i] = block[0, i, j] + step
        assert fastpmf._model.queries.log_prob(rows, moved, 1).sum() < model.report.log_likelihood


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


def test_weights_are_repeated_rows(model, table):
    counts = np.random.default_rng(0).integers(0, 4, len(table))
    options = {"init": model, "smoothing": 0, "tol": 1e-14}
    repeated = fit(table.loc[table.index.repeat(counts)], **options)
    same_model(fit(table, sample_weight=counts, **options), repeated, table, 1e-5)
    design = fastpmf.Design(weight="w")
    same_model(fit(table.assign(w=counts * 7.5), design=design, **options), repeated, table, 1e-5)


def test_streams_and_dask_give_the_model_in_memory(model, table, tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    options = {"smoothing": 0.5, "n_init": 4, **GROUPED}
    table.to_csv(tmp_path / "rows.csv", index=False)
    streamed = lambda: (table[first : first + 100] for first in range(0, len(table), 100))  # noqa: E731
    for source in streamed, dd.from_pandas(table, npartitions=3), tmp_path / "rows.csv":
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


@pytest.mark.parametrize("variances", ["free", "equal"])
def test_an_update_comes_near_the_fit_of_all_the_rows(table, variances):
    options = {"smoothing": 0.5, "n_init": 4, "variances": variances, **GROUPED}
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
    labels = table[["a", "b", "c", "d", "e"]].dropna(subset=target)
    options = {"dependent": [LABELS], "smoothing": 1, "target": target, "n_init": 2}
    plain, finished = (fit(labels, 2, finish=finish, **options) for finish in (None, 0.1))

    def score(model):
        return (model.log_prob(labels) - model.log_prob(labels.drop(columns=target))).sum()

    assert score(reloaded(finished)) > score(plain) + 0.1
    assert_allclose(finished.marginal("a", "c").sum(axis=1), finished.marginal("a"))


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
        ({"dependent": [("a", "x")]}, r"mixes labels \('a'\) with numbers \('x'\)"),
        ({"dependent": [("a", "c")], "shapes": "ordinal"}, "'a' is ordinal"),
        ({"dependent": [("x", "y", "z")], "shapes": "free", "bins": 50}, "too many combinations"),
        ({"dependent": [("a", "b")], "method": "cnmf"}, "Only EM on rows can fit dependent"),
        ({"variances": "equal", "method": "ctd"}, "Only EM on rows can fit variances='equal'"),
        ({"variances": "same"}, "variances cannot be 'same'"),
        ({**GROUPED, "target": "d", "finish": 1.0}, "a group of numbers has none"),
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
