"""A model that sees more rows."""

import io
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import Design, FastPMFError, JointPMF, Observations, datasets, fit, load, update
from fastpmf._model import summary
from fastpmf._model.pmf import wrap
from fastpmf.estimators import LatentClassModel
from tests import naive
from tests.conftest import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore:Binned")


@pytest.fixture(scope="module")
def more(truth):
    return datasets.make_observations(truth, 3000, observed=0.8, seed=2)


@pytest.mark.parametrize("decay", [1, 0.25])
def test_one_class_adds_the_counts(decay):
    old = fit({"a": ["x", "z", "z", None], "b": [1, 1, 2, 2]}, 1, smoothing=0)
    new = update(old, {"a": ["y", "z"], "b": [None, 2], "other": [1, 2]}, decay=decay)
    assert new.levels == {"a": ("x", "y", "z"), "b": (1, 2)}
    assert_allclose(new.marginal("a"), np.array([decay, 1, 2 * decay + 1]) / (3 * decay + 2))
    assert_allclose(new.marginal("b"), np.array([2 * decay, 2 * decay + 1]) / (4 * decay + 1))
    assert f"to {4 * decay + 2:g} rows" in str(new)


def test_a_model_that_has_outgrown_its_start_is_saved():
    old, file = {"a": ["x", "z"]}, io.BytesIO()
    update(fit(old, init=fit(old, 1), smoothing=0), {"a": ["y", "y"]}).save(file)
    assert_allclose(load(io.BytesIO(file.getvalue())).marginal("a"), [0.25, 0.5, 0.25])


def test_updates_come_near_one_fit_of_all_the_rows(truth, rows, more):
    model = fit(rows, 3)
    for first in range(0, 3000, 500):
        model = update(model, more[first : first + 500])
    whole, test = fit(lambda: [rows, more], 3), truth.sample(20_000, seed=9)
    assert model.log_prob(test).mean() == pytest.approx(whole.log_prob(test).mean(), abs=0.002)
    assert model.log_prob(test).mean() > fit(rows, 3).log_prob(test).mean()


@pytest.mark.parametrize(
    "options",
    [{}, {"rank": 3, "smoothing": 30}, {"rank": 4, "n_average": 3}, {"rank": 3, "method": "cnmf"}],
)
def test_a_row_of_no_weight_changes_nothing(rows, more, options):
    model = fit(rows, **options)
    assert_allclose(
        naive.stacked(update(model, more[:1], sample_weight=[1e-9])),
        naive.stacked(model),
        atol=1e-7,
    )


def test_each_member_of_an_average_is_updated_by_itself(rows, more):
    model = fit(rows, 3, n_average=2, max_iter=3)
    inner, updated = model._model, update(model, more)._model
    assert_array_equal(updated.members, inner.members)
    for number in range(2):
        alone = replace(inner, parameters=inner.as_starts()[number], n_members=1, members=None)
        assert_allclose(
            updated.as_starts()[number].array,
            update(wrap(alone), more)._model.parameters.array,
            atol=1e-9,
        )


def test_counts_survive_saving_and_every_source_gives_the_same(rows, more, tmp_path):
    model, stream = (
        update(fit(rows.to_table("pandas").add_prefix("q"), 3), {"q0": [0]}),
        io.BytesIO(),
    )
    model.save(stream)
    frame = (
        more.to_table("pandas")
        .add_prefix("q")
        .assign(q1=lambda each: each["q1"].mask(each.index > 2990, 7))
    )
    frame.to_csv(tmp_path / "more.csv", index=False)
    frame.to_parquet(tmp_path / "more.parquet")
    expected, again = update(model, frame), load(io.BytesIO(stream.getvalue()))
    assert expected.levels["q1"] == (0, 1, 2, 3, 7)
    sources = (
        tmp_path / "more.csv",
        tmp_path / "more.parquet",
        lambda: [frame[:9], frame[9:]],
        dd.from_pandas(frame, 2),
        Observations.from_table(frame),
    )
    for source in sources:
        assert_allclose(naive.stacked(update(again, source)), naive.stacked(expected), atol=1e-9)


def test_a_weight_column_applies_again():
    model = fit({"a": ["x", "y"], "n": [3, 1]}, 1, smoothing=0, sample_weight="n")
    assert_allclose(update(model, {"a": ["y", "y"], "n": [4, 0]}).marginal("a"), [3 / 8, 5 / 8])


@pytest.mark.parametrize("shape", ["smooth", "ordinal", "normal"])
def test_shapes_are_kept_and_do_not_drift(shape):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        rng.normal(3.0 * (rng.random((2000, 1)) < 0.4), size=(2000, 3)).clip(-1), columns=[*"xyz"]
    )
    model = updated = fit(table.assign(z=table["z"].round()), 2, shapes=shape)
    for _ in range(5):
        updated = update(updated, table[:1].round(), sample_weight=[1e-9])
    assert updated.n_parameters == model.n_parameters
    moments = [summary.moments(each._model, each._model.schema["x"]) for each in (model, updated)]
    assert_allclose(*moments, atol=1e-4)
    grown = update(model, {"x": [1e6], "z": [11.0]})
    assert grown.levels["z"] == (*model.levels["z"], 11)
    assert np.isfinite(grown.log_prob({"x": [1e6], "z": [11.0]}))


def test_n_rows_stands_in_for_the_counts_that_a_model_lacks():
    by_hand = JointPMF([1], {"a": [[0.5], [0.5]]})
    assert_allclose(update(by_hand, {"a": [1, 1]}, n_rows=6).marginal("a"), [3 / 8, 5 / 8])
    for name in "model-v1.npz", "average-v1.npz":
        old = load(FIXTURES / name)
        with pytest.raises(FastPMFError, match="Give their number as n_rows"):
            update(old, old.sample(5, seed=0))
        assert_allclose(
            naive.stacked(update(old, old.sample(5, seed=0), n_rows=1e7)),
            naive.stacked(old),
            atol=1e-4,
        )


def test_an_update_that_cannot_work_is_refused(rows, more):
    model = fit(rows, 3)
    surveyed = fit({"a": [0, 1], "w": [1, 2]}, 1, design=Design("w"))
    cases = {
        "none of the model's variables": lambda: update(model, {"x": [1]}),
        "Nothing is observed": lambda: update(model, {0: [None]}),
        "over 0 and at most 1, not 0": lambda: update(model, more, decay=0),
        "over 0 and at most 1, not 1.5": lambda: update(model, more, decay=1.5),
        "finished to predict 0": lambda: update(fit(rows, 2, target=0, finish=1), more),
        "survey design": lambda: update(surveyed, {"a": [0], "w": [1]}),
        "Chunk 1 could not be read": lambda: update(
            model, lambda: (more[: 1 // n] for n in (1, 0))
        ),
        "must be a JointPMF": lambda: update(more, model),
    }
    for message, call in cases.items():
        with pytest.raises(FastPMFError, match=message):
            call()


def test_partial_fit_is_a_fit_and_then_updates(rows, more):
    first, second = rows.to_table("pandas"), more.to_table("pandas")
    found = LatentClassModel(3).partial_fit(first).partial_fit(second)
    assert_array_equal(naive.stacked(found.model_), naive.stacked(update(fit(first, 3), second)))


def measured(n_rows):
    rng = np.random.default_rng(0)
    ill = rng.random(n_rows) < 0.4
    table = {f"q{n}": rng.random(n_rows) < np.where(ill, 0.8, 0.2) for n in range(6)}
    return pd.DataFrame({**table, "x": rng.normal(3 * ill)})


def test_partial_fit_bins_a_measurement_that_its_first_batch_did_not():
    table, classes = measured(1600), LatentClassModel(2)
    for first in range(0, len(table), 32):
        classes.partial_fit(table[first : first + 32])
    assert 28 <= len(classes.model_.levels["x"]) <= 34
    assert_allclose(classes.model_.weights, [0.6, 0.4], atol=0.04)


@pytest.mark.parametrize("shape", ["free", "smooth", "ordinal", "normal"])
@pytest.mark.parametrize("source", ["table", "stream", "observations"])
def test_new_bins_carry_the_old_counts(shape, source, tmp_path):
    table = measured(45)
    model, new = fit(table[:20], 1, shapes={"x": shape}, smoothing=0), table[20:]
    data = {
        "table": new,
        "stream": lambda: (new[:5], new[5:]),
        "observations": Observations.from_table(new),
    }
    with pytest.warns(UserWarning, match="Binned.*'x'"):
        update(model, data[source]).save(tmp_path / "model.npz")
    updated = load(tmp_path / "model.npz")._model
    variable = updated.schema["x"]
    assert variable.shape == shape
    counts = np.bincount(np.searchsorted(variable.edges, table["x"]))
    assert_allclose(updated.counts.levels[updated.schema.span("x")], counts)
    if shape in ("free", "normal"):  # The two extremes are blurred.
        moments = np.array(summary.moments(updated, variable))[:, 0]
        assert_allclose(moments, [table["x"].mean(), table["x"].std(ddof=0)], rtol=2e-3)


def test_a_batch_of_more_values_than_a_variable_can_have_is_binned():
    table = measured(70_000)
    assert len(update(fit(table[:20], 1, smoothing=1), table[20:]).levels["x"]) == 32


def test_what_is_unbinned_on_purpose_stays_so():
    table = measured(60)
    first, rest = table[:20], table[20:]
    declared = Observations.from_table(first, levels={"x": sorted(first["x"])})
    for model, new in (
        (fit(declared, 1, smoothing=1), rest),
        (fit(first, 1, smoothing=1, target="x", finish=None), rest),
        (fit(first, 1, smoothing=1), Observations.from_table(rest, bin_numbers=False)),
    ):
        assert len(update(model, new).levels["x"]) == 60
    ignored = update(fit(first, 1, smoothing=1), rest, sample_weight=[1] + 39 * [0])
    assert len(ignored.levels["x"]) == 21
