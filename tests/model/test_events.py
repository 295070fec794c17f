"""Sets and ranges as users write them, on each sort of model, and the scores of cells."""

import datetime as dt
import io
import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastpmf
from fastpmf import FastPMFError, FastPMFWarning, JointPMF, Observations, fit
from fastpmf._cli.main import main
from tests import naive
from tests.model.test_serving import python
from tests.parts.test_event_laws import assert_shares, drawn, events, holds
from tests.parts.test_laws import case_of, simulate

pytestmark = pytest.mark.filterwarnings("ignore:Binned")

SIZES = ["S", "M", "L"]


@cache
def people(n_rows=3000):
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, n_rows)
    return pd.DataFrame(
        {
            "age": age,
            "job": np.where(age > 65, "retired", rng.choice(["nurse", "cook, head"], n_rows)),
            "pay": np.where(age > 65, 0, (age * 50 * rng.lognormal(0, 0.3, n_rows)).round(2)),
            "size": pd.Categorical(rng.choice(SIZES, n_rows), SIZES, ordered=True),
            "cars": rng.integers(0, 3, n_rows) * (age > 25),
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(0, 999, n_rows), "D"),
        }
    )


@cache
def fitted():
    return fit(Observations.from_table(people(), bins={"joined": 16}), n_threads=1)


@pytest.mark.parametrize(
    "event",
    [
        {"age": slice(30, 45)},
        {"age": 40},
        {"age": slice(29.5, 45.2), "job": {"nurse", "retired"}},
        {"pay": 0},
        {"pay": slice(0.01, 2000), "cars": slice(1, None)},
        {"size": slice("M", None), "cars": [0, 2, 7]},
        {"joined": slice(dt.datetime(2021, 1, 1), dt.datetime(2021, 6, 30))},
    ],
)
def test_the_default_fit_gives_the_share_of_its_rows(event):
    assert_shares(holds(people(), event).mean(), np.array(fitted().probability(event)), 3000)
    rows = drawn(fitted(), 300, given=event).astype({"size": people()["size"].dtype})
    assert holds(rows, event).all()


@pytest.mark.parametrize(
    ("event", "words"),
    [
        ({"agee": 3}, "'agee'"),
        ({"job": slice("cook, head", "nurse")}, "'job' have no order"),
        ({"age": slice(45, 30)}, "'age' runs from 45 down to 30"),
        ({"size": slice("L", "S")}, "'size' runs from 'L' down to 'S'"),
        ({"age": slice(30, 45, 5)}, "'age' has a step"),
        ({"age": slice("old", None)}, "'age' ends at 'old'"),
        ({"age": slice(np.nan, 3)}, "'age' ends at nan"),
        ({"age": (30, 45)}, r"write slice\(30, 45\)"),
        ({"job": None}, "'job' the value None"),
        ("age", "An event is a dict"),
    ],
)
def test_a_bad_event_is_named(event, words):
    model = fitted()
    for call in model.probability, lambda given: model.sample(1, given=given):
        with pytest.raises(FastPMFError, match=words):
            call(event)


@pytest.mark.parametrize(
    "event", [{"job": set()}, {"age": slice(200, None)}, {"age": 40.5}, {"cars": slice(-5, -1)}]
)
def test_an_empty_event_has_no_chance_and_cannot_be_given(event):
    model = fitted()
    assert model.probability(event) == 0
    for call in (
        lambda: model.probability({}, given=event),
        lambda: model.marginal("job", given=event),
        lambda: model.sample(1, given=event),
    ):
        with pytest.raises(FastPMFError, match="given has probability 0"):
            call()


def test_a_mistyped_label_is_not_silently_impossible():
    with pytest.warns(FastPMFWarning, match="'job' never was 'nurce'.*'nurse'"):
        assert fitted().probability({"job": "nurce"}) == 0


def test_condition_points_to_given():
    with pytest.raises(FastPMFError, match="as given to probability"):
        fitted().condition({"age": slice(30, 45)})


def test_edges_give_the_same_bins_again():
    edges = fitted().edges
    again = fit(Observations.from_table(people(), bins=dict(edges)), 1)
    assert set(edges) == {"age", "pay", "joined"}
    assert again.edges == edges


def test_a_rectangle_of_normals_is_scipy_s():
    model = case_of("joint normal").model
    lows, highs = np.array([-1, 95, 0.5]), np.array([2, 130, 3])
    means, covariances = model.moments(*"xyz")
    inside = [
        stats.multivariate_normal(*each, seed=0).cdf(highs, lower_limit=lows)
        for each in zip(means, covariances, strict=True)
    ]
    found = model.probability(dict(zip("xyz", map(slice, lows, highs), strict=True)))
    assert_allclose(found, model.weights @ inside, rtol=0.005)


def test_draws_from_a_far_corner_of_a_normal_follow_it():
    model, given = case_of("joint normal").model, {"x": slice(None, -2), "z": slice(2.5, None)}
    assert model.probability(given) < 1e-4
    rows = drawn(model, 5000, given=given)
    asked = [{"x": slice(None, -2.2)}, {"z": slice(2.8, None)}, {"y": slice(None, 100)}]
    counted = np.array([holds(rows, event).mean() for event in asked])
    assert_shares(counted, model.probability(asked, given=given), len(rows))


def test_counts_are_summed_beyond_those_of_training():
    model = case_of("counts").model
    expected = model.weights @ stats.poisson.sf(14, model.moments("n")[0][:, 0])
    assert_allclose(model.probability({"n": slice(15, None)}), expected, rtol=1e-6)
    assert drawn(model, 50, given={"n": slice(15, None)})["n"].min() == 15


def other_model(sort):
    table = simulate(1500, 0)
    if sort == "from cross-tabs":
        return fit(fastpmf.count_marginals(table[list("abcde")]), 2)
    options = {
        "averaged": {"rank": 3, "n_average": 3, "dependent": [tuple("xyz")]},
        "finished": {"rank": 3, "target": "d", "finish": 1.0},
        "default": {},
    }
    return fit(table, n_threads=1, **options[sort])


@pytest.mark.parametrize("sort", ["averaged", "finished", "from cross-tabs", "default"])
def test_each_sort_of_model_agrees_with_its_samples_and_its_predictions(sort):
    model = other_model(sort)
    table = simulate(1500, 0)[list(model.variables)]
    given, *asked = events(table, 30, 0)
    for known in None, given:
        rows = drawn(model, 20_000, given=known)
        counted = np.array([holds(rows, event).mean() for event in asked])
        assert_shares(counted, model.probability(asked, given=known), len(rows))
    rows = table.dropna(subset="d")
    chances = model.predict_proba(rows, "d")[np.arange(len(rows)), rows["d"].astype(int)]
    assert_allclose(np.exp(model.cell_log_prob(rows)[:, model.variables.index("d")]), chances, 1e-5)


def test_a_range_of_a_skipped_question_holds_only_those_who_were_asked():
    table = people().assign(pay=people()["pay"].where(people()["age"] <= 65))[["job", "pay"]]
    model = fit(table, 2, skipped=["pay"])
    assert_allclose(model.probability({"pay": slice(None)}), table["pay"].notna().mean(), 0.01)
    assert drawn(model, 200, given={"pay": slice(0, 2000)})["pay"].between(0, 2000).all()


@pytest.mark.parametrize(("rank", "n_rows"), [(3, 5), (3, 30_000), (21, 30_000)])
def test_cells_are_plain_numpy_s(rank, n_rows):
    rng = np.random.default_rng(0)
    model, codes = naive.random_model(rng, [3] * 5, rank), rng.integers(-1, 3, (n_rows, 5))
    factors = np.array(
        [np.vstack([model.factors[n], np.ones(rank)])[codes[:, n]] for n in range(5)]
    )
    rest = np.array([np.delete(factors, n, 0).prod(axis=0) @ model.weights for n in range(5)])
    expected = np.where(codes < 0, np.nan, np.log(factors.prod(axis=0) @ model.weights / rest).T)
    assert_allclose(model.cell_log_prob(Observations.from_codes(codes, 3)), expected, atol=1e-9)


def test_a_cell_of_an_impossible_row_is_still_scored():
    model = JointPMF([0.5, 0.5], {"a": np.eye(2), "b": np.eye(2)})
    assert_array_equal(model.cell_log_prob({"a": [0, 0], "b": [0, 1]}), [[0, 0], [-np.inf] * 2])


def test_an_unseen_label_and_a_wild_number_are_their_rows_oddest_cells():
    rows = people()[:2].assign(job=["nurce", people()["job"][1]], age=[people()["age"][0], 4000])
    found = fitted().cell_log_prob(rows, unknown="rare")
    assert [fitted().variables[n] for n in found.argmin(axis=1)] == ["job", "age"]


def test_a_new_process_answers_events_without_compiling(tmp_path):
    case_of("all at once").model.save(tmp_path / "model.npz")
    code = f"""
import fastpmf
model = fastpmf.load({str(tmp_path / "model.npz")!r})
event = dict(x=slice(0, 2), y=slice(100, None), a=[0, 1], n=slice(2, 4), d=1)
model.sample(3, given=event), model.marginal("e", given=event), model.cell_log_prob(dict(d=1, x=2))
print(model.probability([event] * 1000)[0] > 0)
"""
    result = python(code, NUMBA_DISABLE_JIT="1")
    assert result.stdout == "True\n", result.stderr


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fitted().save("model.npz")

    def run(command, *words):
        status, said = main([command, "model.npz", *words]), capsys.readouterr()
        return said.err if status else said.out

    return run


def test_the_commands_read_where_as_an_event(run):
    where = "age=..25,30..45", 'job="cook, head",Nurse', "size=M..", "joined=2021-01-01.."
    event = {
        "age": [slice(None, 25), slice(30, 45)],
        "job": {"cook, head", "nurse"},
        "size": {"M", "L"},
        "joined": slice(dt.datetime(2021, 1, 1), None),
    }
    found = json.loads(run("probability", "--where", *where, "--given", "cars=1..", "--json"))
    assert found == {"probability": fitted().probability(event, given={"cars": {1, 2}})}
    rows = pd.read_csv(io.StringIO(run("sample", "-n", "50", "--where", *where)), parse_dates=[5])
    assert len(rows) == 50
    assert holds(rows, event).all()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--where", "job=nurce"], "'nurce', which is no value of 'job'"),
        (["--where", "age=old"], "'old', which is no value of 'age'"),
        (["--where", "age=45..30"], "'age' runs from 45 down to 30"),
        (["--where", "town=Ely"], "'town'"),
        (["--where", "age=1..", "age=..9"], "names 'age' twice"),
        (["--where", "cars=1", "--given", "age"], "--given takes COLUMN=VALUE"),
        (["--where", "cars=1", "--given", "age=200.."], "given has probability 0"),
        ([], "Say which rows to count"),
    ],
)
def test_the_command_names_what_is_wrong(run, words, message):
    assert message in run("probability", *words)


def test_score_cells_copies_the_file(run):
    rows = pd.DataFrame(
        {"note": ["a", "b", "c"], "age": [75, 30, None], "job": ["nurse", None, None]}
    )
    rows.to_csv("rows.csv", index=False)
    found = pd.read_csv(io.StringIO(run("score", "rows.csv", "--cells")))
    pd.testing.assert_frame_equal(found[list(rows)], rows)
    assert found["oddest_cell"].fillna("").tolist()[1:] == ["age", ""]
    scores = found[[f"log_prob_{name}" for name in fitted().variables]]
    assert_allclose(scores, fitted().cell_log_prob(rows), atol=1e-3)
    assert "would destroy the input" in run("score", "rows.csv", "--cells", "-o", "rows.csv")
    assert "Leave out --json" in run("score", "rows.csv", "--cells", "--json")
