"""The laws that every kind of part obeys. A new kind is one more entry of `KINDS`."""

import io
import pickle
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import fastpmf
from fastpmf import diagnostics, fit
from fastpmf._analysis.errors import information
from fastpmf._analysis.errors.uncertainty import (
    class_means,
    covariances_of,
    means_of,
    second_moments,
)
from fastpmf._analysis.matching import match_parameters
from fastpmf._analysis.sample import sample_of
from fastpmf._model.model import Model
from fastpmf._parameters import Parameters
from fastpmf._parts.kinds import SHAPES, shape_of
from fastpmf._parts.labels import JoinedLabels
from fastpmf._parts.normals.moments import Moments
from fastpmf._parts.normals.part import Normals
from fastpmf._parts.poisson import Rates
from fastpmf._rows import passes
from fastpmf._rows.halves import Halves, bayes
from tests.model.test_serving import python

pytestmark = pytest.mark.filterwarnings("ignore:Binned")


class Kind(NamedTuple):
    """The columns of a part, of which the laws ask about the first, and how they are fitted."""

    members: str
    options: dict


NORMAL, COUNTS = dict.fromkeys("xyz", "normal"), dict.fromkeys("mn", "poisson")
KINDS = {
    "labels": Kind("abc", {"dependent": [tuple("cab")]}),
    "lone normals": Kind("xyz", {"shapes": NORMAL}),
    "joint normal": Kind("xyz", {"shapes": NORMAL, "dependent": [tuple("yxz")]}),
    "smooth group": Kind("xyz", {"dependent": [tuple("yxz")]}),
    "linear group": Kind("xzac", {"shapes": {"x": "linear"}, "dependent": [tuple("xzac")]}),
    "counts": Kind("nm", {"shapes": COUNTS}),
    "all at once": Kind(
        "yxzabmn",
        {
            "shapes": {**NORMAL, **COUNTS, "x": "smooth"},
            "dependent": [tuple("yx"), tuple("ba")],
            "variances": "equal",
        },
    ),
}


def simulate(n_rows, seed, hidden=0.15):
    """Two classes, with dependent numbers and labels, counts, and the plain labels d and e."""
    rng = np.random.default_rng(seed)
    is_second, noise = rng.random(n_rows) < 0.35, rng.normal(size=(10, n_rows))
    table = pd.DataFrame(
        {
            "x": 3 * is_second + noise[0] + noise[1] / 2,
            "a": np.digitize(noise[2] + 2 * noise[3] + 2 * is_second, [0, 2]),
            "y": 100 + 10 * (noise[0] + noise[4]),
            "b": np.where(noise[2] + 2 * noise[5] > is_second, "yes", "no"),
            "z": is_second + noise[0] + noise[6],
            "c": np.digitize(noise[2] + 2 * noise[7], [0]),
            "m": rng.poisson(50 + 15 * is_second),
            "n": rng.poisson(1 + 3 * is_second),
            "d": np.digitize(2 * is_second + noise[8], [0.5, 1.5]),
            "e": np.digitize(2.5 * is_second + noise[9], [1.2]),
        }
    )
    return table.mask(rng.random(table.shape) < hidden)


class Case(NamedTuple):
    model: fastpmf.JointPMF
    table: pd.DataFrame
    new: pd.DataFrame
    options: dict

    @property
    def first(self):
        return self.table.columns[0]

    @property
    def has_ranks(self):
        """Whether a scale comes from the rows' ranks, so that other rows give another."""
        return any(variable.shape in ("smooth", "linear") for variable in self.model._model.schema)

    def refit(self, data, **options):
        return fit(data, 2, **{**self.options, **options})


@cache
def case_of(name):
    members, options = KINDS[name]
    table, new = simulate(800, 0)[[*members, "d", "e"]], simulate(30, 1, 0.35)[[*members, "d", "e"]]
    options = {"smoothing": 0.5, "n_init": 2, "tol": 1e-13, "n_threads": 1, **options}
    return Case(fit(table, 2, **options), table, new, options)


@pytest.fixture(params=KINDS)
def case(request):
    return case_of(request.param)


def test_every_exact_shape_is_here():
    shapes = {shape for kind in KINDS.values() for shape in kind.options.get("shapes", {}).values()}
    assert {name for name, shape in SHAPES.items() if shape.is_exact} <= shapes


def support(variable):
    """Return values, their levels, what turns `log_prob` into their chances, and how exactly."""
    scale = shape_of(variable).scale()
    if scale is None:
        values = np.arange(60.0) if variable.exact else variable.numbers()
        return values, variable.positions(values), 1.0, 1e-9
    if scale.unit:
        scores = np.linspace(-10, 10, 8001)
        return scale.values(scores), scale.levels(scores), scale.unit / 400, 3e-3
    if variable.shape == "linear":  # A linear number has a density times its bin's width.
        values = np.linspace(*scale.values(np.array([-9.0, 9.0])), 8000)
        scores, levels = scale.scores(values), variable.positions(values)
        widths = np.exp(scale.log_slopes(scores**2, levels))
        return values, levels, np.diff(scores).mean() / widths, 0.03
    # A smooth number has a density over its ranks, times its bin's share.
    values = scale.values(special.ndtri((np.arange(8000) + 0.5) / 8000))
    levels = variable.positions(values)
    return values, levels, 1 / 8000 / np.array(variable.constants)[levels], 0.01


def test_probabilities_sum_to_one_and_every_query_follows_from_them(case):
    model, name = case.model, case.first
    variable = model._model.schema[name]
    values, levels, widths, tolerance = support(variable)
    assert_allclose([factor.sum(axis=0) for factor in model.factors.values()], 1)
    rows = case.new.drop(columns=name)[:9]
    chances, means = model.predict_proba(rows, name), model.expect(rows, name)
    quantiles, deviation = model.quantile(rows, name, 0.7), case.table[name].std()
    for n, rest in enumerate(model.log_prob(rows)):
        grid = rows.iloc[[n] * len(values)].assign(**{name: values})
        shares = np.exp(model.log_prob(grid) - rest) * widths
        assert shares.sum() == pytest.approx(1, abs=tolerance)
        by_level = np.bincount(levels, shares, len(variable.labels))
        assert_allclose(chances[n], by_level, atol=tolerance)
        assert means[n] == pytest.approx(shares @ values, abs=3 * tolerance * deviation)
        quantile = values[shares.cumsum().searchsorted(0.7)]
        assert quantiles[n] == pytest.approx(quantile, abs=3 * tolerance * deviation)


def test_a_row_alone_is_the_row_in_a_batch(case):
    check_rows_alone(case)


def test_so_it_is_with_values_that_many_rows_share():
    case = case_of("smooth group")
    table = case.table.assign(y=case.table.y.round(-1), z=case.table.z.clip(-1))
    model = case.refit(table, bins={"y": 8})
    check_rows_alone(case._replace(model=model, table=table, new=table))


def check_rows_alone(case):
    model, name = case.model, case.first
    extremes = case.table.select_dtypes("number").agg(["min", "max"])
    binned = [v.name for v in model._model.schema if v.edges is not None]
    far = extremes.assign(**{name: 40 * extremes[name] for name in binned})
    rows = pd.concat([extremes, far, case.new[:12]])
    for query in (
        model.log_prob,
        lambda data: model.log_prob(data, density=True),
        model.posterior,
        lambda data: model.predict_proba(data, name),
        lambda data: model.expect(data, name),
        lambda data: model.quantile(data, name, [0.1, 0.9]),
    ):
        expected = query(rows)
        alone = np.concatenate([query(row) for row in rows.to_dict("records")])
        assert_allclose(alone, expected, rtol=1e-8, atol=1e-11)
        assert_allclose(query(rows[:8]), expected[:8], rtol=1e-8, atol=1e-11)


def test_one_row_compiles_nothing(tmp_path):
    for name in KINDS:
        case_of(name).model.save(tmp_path / f"{name}.npz")
    code = f"""
import fastpmf, pathlib
for path in pathlib.Path({str(tmp_path)!r}).iterdir():
    model = fastpmf.load(path)
    first, *others = model.variables
    row = {{first: None, **{{name: model.levels[name][1] for name in others}}}}
    model.log_prob(row, density=True), model.predict(row, first), model.quantile(row, first, 0.5)
    model.impute(row, how="mean"), model.impute(row, how="sample")
    model.condition({{others[0]: row[others[0]]}}).sample(10)
"""
    # With this set, any kernel raises an error.
    assert python(code, NUMBA_DISABLE_JIT="1").stderr == ""


@pytest.mark.parametrize("n_given", [1, 2, 3])
def test_conditioning_is_division(case, n_given):
    evidence = case.table.dropna().iloc[0, :n_given].to_dict()
    given, rest = case.model.condition(evidence), case.new.drop(columns=list(evidence))
    expected = case.model.log_prob(rest.assign(**evidence)) - case.model.log_prob(evidence)
    for model in given, reloaded(given):
        assert_allclose(model.log_prob(rest), expected, atol=1e-9)


def shares_below(model, rows, names):
    """Return the joint distribution function of some rows, over the levels of two variables."""
    variables = [model._model.schema[name] for name in names]
    counts = np.zeros([len(variable.labels) for variable in variables])
    np.add.at(counts, tuple(v.positions(np.asarray(rows[v.name])) for v in variables), 1)
    return counts.cumsum(axis=0).cumsum(axis=1) / counts.sum()


def test_samples_and_imputed_draws_follow_the_queries(case):
    model, (*pair, third) = case.model, case.table.columns[:3]
    evidence = case.table.dropna().iloc[0][[third, "e"]].to_dict()
    gaps = pd.DataFrame({**evidence, **dict.fromkeys(pair, np.nan)}, range(30_000), dtype=object)
    for source, drawn in (
        (model, model.sample(30_000, seed=0).to_table()),
        (model.condition(evidence), model.impute(gaps, how="sample", seed=0)),
    ):
        expected = source.marginal(*pair).cumsum(axis=0).cumsum(axis=1)
        assert_allclose(shares_below(model, drawn, pair), expected, atol=0.012)


def reloaded(model):
    stream = io.BytesIO()
    model.save(stream)
    return fastpmf.load(io.BytesIO(stream.getvalue()))


def test_it_is_saved_pickled_replayed_and_continued(case):
    model, table, again = case.model, case.table, reloaded(case.model)
    expected = model.log_prob(table)
    assert model.report.log_likelihood == pytest.approx(expected.sum(), rel=1e-12)
    assert (again.dependent, str(again)) == (model.dependent, str(model))
    for other in again, pickle.loads(pickle.dumps(model)), fit(table, **again.report.settings):
        assert_array_equal(other.log_prob(table), expected)
    continued = reloaded(fit(table, init=again))
    assert (continued.n_parameters, continued.dependent) == (model.n_parameters, model.dependent)
    assert continued.report.n_iter <= 6
    assert continued.report.log_likelihood == pytest.approx(expected.sum(), abs=0.01)


@pytest.mark.parametrize("damage", [np.negative, lambda x: x[..., :1], lambda x: x * np.nan])
def test_a_damaged_block_is_refused(case, damage):
    case.model.save(stream := io.BytesIO())
    members = dict(np.load(io.BytesIO(stream.getvalue())))
    np.savez(stream := io.BytesIO(), **{**members, "group_0": damage(members["group_0"])})
    with pytest.raises(fastpmf.FastPMFError, match="inconsistent"):
        fastpmf.load(io.BytesIO(stream.getvalue()))


def same_model(first, second, rows):
    assert_allclose(first.weights, second.weights, atol=1e-5)
    assert_allclose(first.log_prob(rows), second.log_prob(rows), atol=1e-3)


def test_weights_are_repeated_rows(case):
    table, counts = case.table, np.random.default_rng(0).integers(1, 4, len(case.table))
    options = {"init": case.model, "smoothing": 0, "n_init": 1}
    repeated = case.refit(table.loc[table.index.repeat(counts)], **options)
    same_model(case.refit(table, sample_weight=counts, **options), repeated, table)
    if not case.has_ranks:
        design = fastpmf.Design(weight="w")
        same_model(
            case.refit(table.assign(w=counts * 7.5), design=design, **options), repeated, table
        )


def test_a_stream_gives_the_model_in_memory(case):
    streamed = case.refit(lambda: (case.table[first : first + 400] for first in (0, 400)))
    same_model(streamed, case.model, case.table)


def test_an_update_comes_near_the_fit_of_all_the_rows(case):
    more = simulate(1500, 3)[case.table.columns]
    updated = reloaded(fastpmf.update(case.model, more))
    both = case.refit(pd.concat([case.table, more]), init=case.model, n_init=1)
    assert updated.n_parameters == both.n_parameters
    gain = updated.log_prob(more) - both.log_prob(more)
    assert abs(gain.mean()) < (0.1 if case.has_ranks else 0.01)
    assert updated.log_prob(more).sum() > case.model.log_prob(more).sum()


def test_classes_that_differ_only_in_a_part_are_matched(case):
    own = case.model._model.parameters
    for part, block in own.signed.items():
        ours = own.take_classes(np.array([0, 0]))
        ours.signed[part][:] = block
        theirs = ours.take_classes(np.array([1, 0]))
        # The sizes alone would leave them as they are.
        ours.weights[:] = theirs.weights[:] = 0.501, 0.499
        assert match_parameters(ours, theirs)[0].tolist() == [1, 0]


def move_labels(derivatives, block, steps):
    return derivatives.part.maximise(block * np.exp(steps.T.reshape(block.shape)))


def move_normals(derivatives, block, steps):
    (sizes, means, covariances), k = Moments.of(block), derivatives.part.size
    steps = steps.reshape(len(steps), len(block), -1).swapaxes(0, 1)
    shift, change = steps[..., :k], steps[..., k:][..., derivatives._pairs]
    if k == 1:  # A straight line in the natural parameters.
        growth = 1 / (1 - change / covariances)
        shift, change = shift * growth[..., 0], change * growth
    return Moments(sizes, means + shift, covariances + change).block()


def move_rates(derivatives, block, steps):
    return block * np.exp(np.stack([0 * steps.T, steps.T], axis=1))


# What each part's derivatives take its parameters to be. `steps` is classes by entries.
MOVES = {JoinedLabels: move_labels, Normals: move_normals, Rates: move_rates}


def moved(model, found, move):
    """The parameters after a move of the information's own."""
    new = model.parameters.copy()
    for n, span in enumerate(found.spans):
        new.factor(n)[:] *= np.exp(found.derivatives[n].scores @ move[span])
    new.weights[1:] *= np.exp(move[found.of_logit])
    new.normalise()
    for each, span in zip(found.parts, found.part_spans, strict=True):
        block, steps = new.signed[each.part], np.append(move[span], 0)[each._numbers]
        block[:] = MOVES[type(each.part)](each, block, steps)
        each.part.write_factors(new)
    return new


@pytest.mark.parametrize("smoothing", [0, 3])
def test_the_information_is_the_numerical_hessian(case, smoothing, monkeypatch):
    monkeypatch.setattr(information, "_NUMBERS", 2**13)
    model = case.model._model
    # Other rows and weights than those of the fit, so that no term vanishes as at a maximum.
    block = sample_of(model, case.table[:400], np.arange(400) % 3 + 1).block
    found = information.information_of(model, block, smoothing=smoothing)
    assert found.size == model.n_parameters

    def log_probs(move):
        return passes.score(block, moved(model, found, move), False)[0]

    def objective(move):
        new = moved(model, found, move)
        total = block.weights @ passes.score(block, new, False)[0]
        for name in "de":
            logs = np.log(new.factor(model.schema.index(name)))
            total += smoothing * (model.factor(name) * logs).sum()
        for part, own in new.as_start().signed.items():
            overall = model.parameters.as_start().signed[part].copy
            total -= part.add_prior(own, own.copy(), smoothing, overall)[0]
        return total

    rng = np.random.default_rng(0)
    directions = rng.normal(size=(found.size, 4))
    scores = np.array([log_probs(a) - log_probs(-a) for a in 1e-6 * directions.T]).T / 2e-6
    assert_allclose(found.project(directions), scores, atol=1e-5, rtol=1e-6)
    observed, steps = found.matrix("observed"), rng.normal(size=(4, 2, found.size))
    for a, b in 1e-3 * steps / np.sqrt(np.abs(found.complete.diagonal())):
        bend = objective(a + b) - objective(a - b) - objective(b - a) + objective(-a - b)
        assert_allclose(1e6 * a @ observed @ b, -1e6 * bend / 4, atol=1e-4)


def test_em_ends_where_no_parameter_has_a_slope(case):
    model = case.refit(case.table, init=case.model, smoothing=0, n_init=1)._model
    found = information.information_of(model, sample_of(model, case.table).block)
    slopes = found.project(np.eye(found.size)).sum(axis=0)
    assert_allclose(slopes / np.sqrt(found.complete.diagonal()), 0, atol=1e-3)


def check_delta_method(model, rows):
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


def test_every_error_is_the_delta_methods(case):
    check_delta_method(case.model, case.table)


def test_joined_bins_have_errors_for_their_covariances_too():
    rows = simulate(800, 0)[[*"xzy"]]
    model = fit(rows, 1, shapes="free", bins=3, dependent=[("z", "x")], smoothing=0)
    check_delta_method(model, rows)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_two_halves_make_up_the_e_step(case, is_sparse):
    model = case.model._model
    block = sample_of(model, simulate(9000, 2)[case.table.columns]).block
    block = block.sparse() if is_sparse else block
    starts = Parameters.stack([model.parameters, model.parameters.take_classes([1, 0])] * 3)
    rows = Halves(block, starts)
    posteriors, log_probs = bayes(rows.log_likelihoods(starts) + np.log(starts.weights[:, None]))
    counts = rows.counts(starts, posteriors)

    sets, prepared = np.zeros(6, np.int64), passes.prepare(block, starts)
    whole = passes.expected_counts(passes.stack(starts), sets, False, prepared)
    expected = passes.unstack(starts, whole.counts)
    assert_allclose(log_probs, passes.log_probs_of(starts, prepared))
    assert_allclose(counts.array, expected.array)
    for part, own in expected.signed.items():
        assert_allclose(counts.signed[part], own, atol=1e-9)
