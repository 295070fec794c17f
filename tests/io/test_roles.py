"""Each rule for a column: what it catches, what it leaves alone, and that every door agrees."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import (
    Design,
    FastPMFWarning,
    Observations,
    diagnostics,
    fit,
    fit_many,
    impute_many,
    load,
    read_csv,
    structural,
    update,
)
from fastpmf._cli.main import main
from fastpmf.estimators import PMFImputer
from tests import naive
from tests.io.doors import DOORS, FILES, FRAMES, QUICK, N, answers, through, written
from tests.io.test_formats import write

pytestmark = pytest.mark.filterwarnings("ignore::fastpmf.FastPMFWarning")

PLAIN = tuple(answers().columns)


def clock(minutes):
    return pd.Timestamp("2025-05-06") + pd.to_timedelta(minutes, "min")


def scaled(values):
    return (values / values.mean()).round(4)


def some(values):
    return pd.Series(values).reindex(range(N))


def mistyped(numbers):
    return np.append(numbers[0] // 10, numbers[1:])


NO_ANSWERS = {
    "row number": lambda rng: np.arange(1, N + 1),
    "counts down": lambda rng: np.cumsum(rng.integers(1, 900, N))[::-1],
    "shuffled": lambda rng: rng.permutation(N),
    "two rows each": lambda rng: np.arange(N) // 2,
    "ten digits": lambda rng: 10**9 + rng.choice(10**9, N, replace=False),
    "one is short": lambda rng: mistyped(204 * 10**10 + rng.choice(10**7, N, replace=False)),
    "six even digits": lambda rng: 10**5 + rng.choice(9 * 10**5, N, replace=False),
    "order no": lambda rng: rng.choice(10**5, N, replace=False),
    "a few phones": lambda rng: some(4 * 10**10 + rng.choice(10**9, 9)),
    "a few addresses": lambda rng: some([f"person{n}@example.org" for n in range(15)]),
    "one remark": lambda rng: some(["I was off sick in May"]),
    "token": lambda rng: [f"R_{x:x}" for x in rng.integers(2**40, size=N)],
    "remark": lambda rng: [f"I said {n}" if n % 4 else "nothing" for n in range(N)],
    "started": lambda rng: clock(np.cumsum(rng.random(N) < 0.9)),
    "day": lambda rng: pd.date_range("1990-01-13", periods=N).date,
    "at": lambda rng: clock(rng.integers(660, 840, N)).strftime("%I:%M %p").str.lstrip("0"),
    "weight": lambda rng: rng.lognormal(0, 0.5, N),
    "Gewicht": lambda rng: rng.choice([0.6, 1.1, 1.9], N),
    "WTMEC2YR": lambda rng: rng.lognormal(10, 0.8, N),
    "finalWeight": lambda rng: rng.lognormal(7, 0.8, N).round(),
    "mean of 1": lambda rng: scaled(rng.lognormal(0, 0.5, N)),
    "by wave": lambda rng: np.tile(rng.choice(10**7, N // 4, replace=False), 4),
    "visits": lambda rng: [f"R{n:x}" for n in np.arange(N).repeat(rng.geometric(0.25, N))[:N]],
    "participant": lambda rng: rng.integers(25, size=N),
    "firm_id": lambda rng: rng.integers(100, size=N),
    "TIME001": lambda rng: rng.lognormal(3, 1, N).round(),
    "Q7_Page Submit": lambda rng: rng.lognormal(3, 1, N).round(3),
    "Q7_Click Count": lambda rng: rng.poisson(4, N),
    "groupTime12": lambda rng: rng.lognormal(3, 1, N).round(2),
    "Duration (in seconds)": lambda rng: rng.lognormal(6, 1, N).round(),
}
NUMBERS = {
    "income": lambda rng: rng.permutation(np.unique(rng.lognormal(11, 1, 700).astype(int)))[:N],
    "sorted income": lambda rng: np.sort(rng.lognormal(10, 0.3, N).astype(int)),
    "five digits": lambda rng: some(np.unique(rng.normal(50_000, 9000, 150).astype(int))),
    "round millions": lambda rng: rng.integers(2 * 10**5, 9 * 10**5, N) * 1000,
    "sorted age": lambda rng: np.sort(rng.integers(18, 90, N)),
    "ratio": lambda rng: rng.exponential(1, N),
    "weight": lambda rng: rng.normal(75, 12, N).round(1),
    "birth weight": lambda rng: rng.normal(3400, 550, N).round(),
    "wt (kg)": lambda rng: rng.lognormal(0, 0.5, N),
    "time1": lambda rng: rng.lognormal(3, 1, N).round(),
    "duration": lambda rng: rng.integers(4, 72, N),
    "screen_time": lambda rng: rng.lognormal(1, 0.5, N).round(1),
    "time on page": lambda rng: rng.lognormal(3, 1, N).round(),
    "click_count": lambda rng: rng.lognormal(3, 1, N).round(),
    "call duration in seconds": lambda rng: rng.lognormal(4, 1, N).round(),
    "task_completion_time": lambda rng: rng.lognormal(4, 1, N).round(),
    "resp": lambda rng: rng.integers(8, 45, N),
    "percent": lambda rng: rng.integers(0, 100, N),
}
LABELS = {
    "product": lambda rng: [f"p{n}" for n in rng.integers(150, size=N)],
    "subject": lambda rng: rng.choice([a + b for a in "abcde" for b in "vwxyz"], N),
    "region_id": lambda rng: rng.integers(25, size=N),
    "shift": lambda rng: clock(rng.choice([540, 725, 1080], N)).strftime("%H:%M"),
    "bedtime": lambda rng: clock(15 * rng.integers(48, 96, N)).strftime("%H:%M"),
    "place": lambda rng: rng.choice(["Paris, France", "Lyon, France", "Oslo"], N),
    "pair": lambda rng: rng.choice(["A|G", "G|A", "A|A", "G|G"], N),
    "price": lambda rng: rng.choice([9, 49, 999], N),
    "scale": lambda rng: rng.integers(0, 11, N),
    "importance": lambda rng: rng.choice([0, 1, 3, 9], N),
    "children": lambda rng: np.append(9, rng.integers(0, 5, N - 1)),
    "country": lambda rng: np.append("ZWE", rng.choice(["ZAF", "BWA"], N - 1)),
    "diagnosis": lambda rng: np.append("bells_palsy", rng.choice(["normal_ear", "mixed"], N - 1)),
    "view": lambda rng: np.append("Strongly disagree", rng.choice(["Agree", "Disagree"], N - 1)),
    "rarely asked": lambda rng: some(["yes", "no"]),
}


def table_of(kinds):
    return answers(**{name: draw(np.random.default_rng(1)) for name, draw in kinds.items()})


@pytest.mark.parametrize("door", DOORS)
def test_what_holds_no_answers_does_not_change_the_model(door, tmp_path):
    with pytest.warns(FastPMFWarning, match="Left out as identifiers") as caught:
        found = through(door, table_of(NO_ANSWERS), tmp_path, 2)
    assert len(caught) == 1
    assert found.variables == PLAIN
    assert_array_equal(naive.stacked(found), naive.stacked(through(door, answers(), tmp_path, 2)))


@pytest.mark.parametrize("door", DOORS)
def test_measurements_are_binned(door, tmp_path):
    schema = through(door, table_of(NUMBERS), tmp_path)._model.schema
    assert [variable.name for variable in schema if variable.edges] == list(NUMBERS)


@pytest.mark.parametrize("door", DOORS)
def test_ordinary_labels_are_left_alone(door, tmp_path):
    table = table_of(LABELS)
    with warnings.catch_warnings(action="error", category=FastPMFWarning):
        levels = through(door, table, tmp_path, dependent=[]).levels
    assert {name: set(own) for name, own in levels.items()} == {
        name: set(table[name].dropna()) for name in table
    }


@pytest.mark.parametrize(
    ("column", "options", "stays"),
    [
        ("weight", {"sample_weight": "weight"}, False),
        ("weight", {"design": Design(weight="weight")}, False),
        ("participant", {"design": Design(cluster="participant")}, False),
        ("weight", {"target": "weight", "finish": None}, True),
        ("TIME001", {"bins": {"TIME001": 5}}, True),
    ],
)
@pytest.mark.parametrize("door", ["frame", "file", "group"])
def test_a_column_that_is_named_is_meant(column, options, stays, door, tmp_path):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = through(door, table_of({column: NO_ANSWERS[column]}), tmp_path, **options)
    assert not any("Left out" in str(each.message) for each in caught)
    assert (column in model.variables) == stays


@pytest.mark.parametrize("usual", [0.9, 300])
def test_a_thing_that_has_a_length_has_a_weight(usual):
    rng = np.random.default_rng(1)
    fish = answers(Weight=usual * rng.lognormal(0, 0.7, N), Length1=rng.normal(30, 5, N))
    assert "Weight" in Observations.from_table(fish).variables


def test_the_way_back_works(tmp_path):
    table = table_of({name: NO_ANSWERS[name] for name in ("weight", "row number", "at")})
    with pytest.warns(FastPMFWarning, match="drop_identifiers option of read_csv or Observ"):
        fit(table, 1)
    for read in (
        lambda **options: Observations.from_table(table, **options),
        lambda **options: read_csv(written(table, tmp_path), **options),
    ):
        assert read(drop_identifiers=False).variables == tuple(table)


def test_inspect_prints_the_decision(tmp_path, capsys):
    table = coded().join(table_of({"weight": NO_ANSWERS["weight"]})["weight"])
    main(["inspect", str(written(table.assign(travel=travel()), tmp_path)), "--json"])
    printed = capsys.readouterr()
    uses = {column["name"]: column["use"] for column in json.loads(printed.out)["columns"]}
    assert uses["weight"].startswith("left out: sampling weights")
    assert uses["mood"] == "5 levels, with -99 as a gap"
    assert uses["travel: bus"] == "an option of 'travel'"
    assert len(printed.err.splitlines()) == 1
    for flag in "--design-weight", "--not-missing", "--no-multi", "--no-drop-identifiers":
        assert flag in printed.err


def test_groups_share_the_whole_tables_roles():
    rng = np.random.default_rng(0)
    table = answers(price=rng.normal(20, 3, N).round(2), store=np.arange(N) // 25)
    table["product"] = [f"p{n}" for n in rng.integers(30, size=N)]
    for model in fit_many(table[:100], 1, by="store", **QUICK).values():
        assert "product" in model.variables
        assert model._model.schema["price"].edges


def coded():
    rng = np.random.default_rng(1)
    refused = rng.random(N) < 0.08
    age, mood = rng.normal(45, 10, N).round().clip(18), rng.integers(1, 6, N)
    return answers(age=np.where(refused, 999, age), mood=np.where(refused[::-1], -99, mood))


@pytest.mark.parametrize("door", FILES)
def test_a_files_codes_are_gaps(door, tmp_path):
    table = coded()
    model = through(door, table, tmp_path, smoothing=0)
    for name, code in ("age", 999), ("mood", -99):
        mean = table[name][table[name] != code].mean()
        assert model.expect({"q0": "yes"}, name)[0] == pytest.approx(mean)


def test_codes_are_no_evidence_and_are_overwritten_only_if_named(tmp_path, capsys):
    table, saved = coded(), str(tmp_path / "m.npz")
    path = written(table, tmp_path)
    fit(path, 2, **QUICK).save(saved)
    model, gaps = load(saved), table.replace([999, -99], np.nan)
    for rows in path, table, read_csv(path):
        assert_allclose(model.log_prob(rows, unknown="error"), model.log_prob(gaps))
    assert model.log_prob({"q0": "no", "age": 999}) == model.log_prob({"q0": "no"})
    assert update(model, path).levels == model.levels
    main(["impute", saved, str(path)])
    assert capsys.readouterr().out == path.read_text()
    main(["impute", saved, str(path), "--missing", "999"])
    assert "999" not in capsys.readouterr().out


def test_codes_stay_in_a_frame_and_where_they_are_answers(tmp_path):
    assert -99 in fit(coded(), 1).levels["mood"]
    assert -99 in read_csv(written(coded(), tmp_path), not_missing=[-99]).levels["mood"]


def test_a_covariates_codes_are_gaps_too(tmp_path):
    path, model = written(coded(), tmp_path), fit(answers(), 2)
    means = structural.outcomes(model, path, "age").table["estimate"]
    assert_allclose(means, 45, atol=2)


def with_totals(word, **columns):
    rng = np.random.default_rng(1)
    table = answers(**(columns or {"sales": rng.normal(100, 20, N).round(1)}))
    totals = table.select_dtypes("number").sum().round(1).to_dict() | {"q0": word}
    return table, pd.concat([table, pd.DataFrame([totals])], ignore_index=True)


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("word", ["Total", "Jumlah", None])
def test_a_row_of_totals_is_nobody(door, word, tmp_path):
    expected, found = (through(door, table, tmp_path) for table in with_totals(word))
    assert found.levels == expected.levels
    assert_allclose(naive.stacked(found), naive.stacked(expected))


@pytest.mark.parametrize("door", ["frame", "file", "large file", "dask"])
def test_a_total_of_weights_is_nobody(door, tmp_path):
    table, totalled = with_totals("Total", n=1 + np.arange(N) % 3)
    assert through(door, totalled, tmp_path, sample_weight="n")._model.training.n_rows == 1200
    assert "Total" not in through(door, totalled, tmp_path, sample_weight="n").levels["q0"]
    assert len(Observations.from_table(table)) == N


def test_a_row_of_totals_is_nobody_after_the_fit(tmp_path):
    table = with_totals("Total")[1]
    model = fit(table, 1, smoothing=0)
    for rows in table, written(table, tmp_path):
        diagnostics.standard_errors(model, rows)
        assert update(model, rows)._model.training.n_rows == 2 * N


def test_a_row_of_means_is_nobody():
    table = with_totals("Average")[1]
    table.loc[N, "sales"] = table["sales"][:N].mean().round(2)
    assert len(Observations.from_table(table)) == N


def test_a_name_alone_is_no_total_nor_are_a_few_numbers_that_add_up():
    table = with_totals("Total")[1]
    assert len(Observations.from_table(table, drop_totals=False)) == N + 1
    table.loc[N, "sales"] = 400
    assert len(Observations.from_table(table)) == N + 1
    assert len(Observations.from_table({"a": [1, 2, 3], "b": ["x", "y", "z"]})) == 3


@pytest.mark.parametrize("remark", ["not at all", "Average"])
def test_a_last_person_may_be_near_the_mean(remark):
    heights = np.append(np.random.default_rng(1).normal(170, 7, N - 1).round(1), 170.5)
    table = answers(height=heights, remark=[*["fine"] * (N - 1), remark])
    assert len(Observations.from_table(table)) == N


def test_a_last_pattern_of_zeros_may_weigh_half():
    patterns = pd.DataFrame(np.indices([2] * 4).reshape(4, -1).T[::-1], columns=[*"abcd"])
    assert fit(patterns, 1, sample_weight=[*[2] * 15, 30])._model.training.n_rows == 60


def travel():
    options = np.array(["bike", "bus", "car", "tram", "walk"])
    ticks = np.random.default_rng(1).random((N, 5)) < 0.4
    return [";".join(options[row]) or None for row in ticks]


@pytest.mark.parametrize("door", DOORS)
def test_options_that_recur_are_split(door, tmp_path):
    table = answers(travel=travel())
    table.loc[0, "travel"] = "bus;my uncle's van"
    model = through(door, table, tmp_path, smoothing=0)
    assert model.variables[4:] == tuple(
        f"travel: {x}" for x in ["bike", "bus", "car", "tram", "walk"]
    )
    share = table["travel"].dropna().str.contains("bus").mean()
    assert model.marginal("travel: bus")[1] == pytest.approx(share)


def test_a_multiple_choice_is_filled_whole_and_can_stay_whole():
    table = answers(travel=travel())
    for filled in fit(table, 2).impute(table, how="sample"), *impute_many(table, 1, rank=2):
        assert list(filled) == list(table)
        assert filled["travel"].notna().sum() > table["travel"].notna().sum()
    assert Observations.from_table(table, multi=False).variables == tuple(table)
    assert "travel" in fit(table, 1, target="travel").variables


def test_one_row_may_be_given_no_option():
    table = answers(travel=travel())
    row = {"q0": "yes", "travel": None}
    assert fit(table, 1).impute(row) == row


def test_an_estimator_keeps_its_features():
    table = table_of({name: NO_ANSWERS[name] for name in ("weight", "TIME001", "participant")})
    table = table.assign(travel=travel()).mask(np.eye(N, 8, dtype=bool))
    imputer = PMFImputer(1, **QUICK).fit(table)
    assert imputer.model_.variables == tuple(table)
    assert imputer.transform(table).notna().all(axis=None)


def test_a_warm_start_reads_as_its_model_did(tmp_path):
    table = coded().assign(travel=travel())
    first = fit(written(table, tmp_path), 2, **QUICK)
    assert fit(table[:15], init=first, max_iter=1).variables == first.variables
    assert -99 not in fit(table, init=first, max_iter=1).levels["mood"]


def survey(n_later=5, share_left=0.3):
    """Return boxes that 80% tick, between questions, and who left before the boxes."""
    rng = np.random.default_rng(1)
    has_left = rng.random(N) < share_left
    table = answers()[["q0"]]
    for n in range(4):
        table[f"box{n}"] = np.where((rng.random(N) < 0.8) & ~has_left, "x", None)
    for n in range(n_later):
        is_gap = has_left | (rng.random(N) < 0.05)
        table[f"later{n}"] = np.where(is_gap, None, rng.choice([*"ab"], N))
    return table.assign(mode=rng.choice(["web", "phone"], N)), has_left


@pytest.mark.parametrize("door", DOORS)
def test_people_who_left_have_gaps_in_their_boxes(door, tmp_path):
    table, has_left = survey()
    model = through(door, table, tmp_path, smoothing=0)
    assert model.levels["box0"] == ("", "x")
    assert model.marginal("box0")[1] == pytest.approx(table["box0"][~has_left].notna().mean())


def test_a_saved_model_tells_who_left_in_any_rows(tmp_path):
    table, has_left = survey()
    fit(written(table, tmp_path), 2, **QUICK).save(tmp_path / "m.npz")
    model, first = load(tmp_path / "m.npz"), int(has_left.argmax())
    scores = model.log_prob(read_csv(tmp_path / "t.csv"))
    assert_allclose(model.log_prob(tmp_path / "t.csv"), scores)
    assert_allclose(model.log_prob(table), scores)
    assert model.log_prob(written(table[first : first + 1], tmp_path)) == scores[first]
    # Without the later questions, nothing shows that anybody left.
    boxes = table.filter(like="box")
    assert_allclose(model.log_prob(boxes), model.log_prob(boxes.fillna("")))
    filled = model.impute(table)
    assert filled["box0"][has_left].eq("x").all()
    assert filled["box0"][~has_left].equals(table["box0"][~has_left])


@pytest.mark.parametrize(
    ("arguments", "options"), [((4,), {}), ((5, 0), {}), ((), {"dropout_gaps": False})]
)
def test_blanks_are_answers_without_a_sign_of_leaving(arguments, options, tmp_path):
    rows = read_csv(written(survey(*arguments)[0], tmp_path), **options)
    assert (rows.to_codes()[:, 1:5] >= 0).all()


@pytest.mark.parametrize("door", DOORS)
def test_a_blank_form_is_no_answer(door, tmp_path):
    rng, is_filled = np.random.default_rng(1), np.arange(N) % 4 == 0
    form = {"joined": pd.Timestamp("2021-03-04"), "a": rng.choice([*"yn"], N)}
    form |= {"b": rng.choice([*"yn"], N), "always": "x", "half": rng.choice(["x", None], N)}
    form = pd.DataFrame(form).where(pd.Series(is_filled), axis=0)
    model = through(door, answers().join(form), tmp_path, smoothing=0)
    assert [len(model.levels[name]) for name in ("joined", "always")] == [1, 1]
    assert model.marginal("half")[1] == pytest.approx(form["half"][is_filled].notna().mean())


def test_ticks_that_are_numbers():
    ticks = np.where(np.random.default_rng(1).random((N, 3)) < 0.5, 1, np.nan)
    assert not np.isnan(fit(ticks, 1).impute(ticks)).any()
    rows = Observations.from_table(pd.DataFrame(ticks, columns=[*"abc"]))
    assert rows.levels["a"] == (1, "")
    assert rows.to_table("polars")["a"].null_count() == np.isnan(ticks[:, 0]).sum()


def test_a_box_that_opens_further_questions_stays_one(tmp_path):
    rng, has_car = np.random.default_rng(1), np.arange(N) % 4 == 0
    own = {"car": "x", "fuel": rng.choice([*"pd"], N), "is_new": rng.choice([*"yn"], N)}
    table = answers().join(pd.DataFrame(own).where(pd.Series(has_car), axis=0))
    assert through("file", table, tmp_path, smoothing=0).marginal("car")[1] == pytest.approx(0.25)


@pytest.mark.parametrize("door", FRAMES)
def test_a_frames_lone_column_of_one_label_keeps_its_gaps(door, tmp_path):
    table = answers(country=some(["Wales"] * 500))
    assert through(door, table, tmp_path).levels["country"] == ("Wales",)


@pytest.mark.parametrize(
    ("header", "first", "label", "is_box"),
    [
        ("town,Pets: None", "north", "None", True),
        ("town,Agreed [No]", "north", "No", True),
        ("Q1_1,Q1_2", "", "None", True),
        ("town,complications", "north", "None", False),
        ("town,casino", "north", "No", False),
        ("Q1_1,Q1_2", "", "No", False),
    ],
)
def test_a_box_may_be_named_none(header, first, label, is_box, tmp_path):
    (tmp_path / "t.csv").write_text(f"{header}\n{first},{label}\n{first or 'Cat'},\n")
    cells = read_csv(tmp_path / "t.csv", header=1).to_table()[header.split(",")[1]]
    assert cells.tolist() == [label, "" if is_box else None]


def test_one_table_gives_one_model_however_it_comes(tmp_path):
    table = survey()[0].assign(
        id=np.arange(N), travel=travel(), pay=np.random.default_rng(2).lognormal(9, 1, N).round(2)
    )
    table.loc[3, "mode"] = "I rang from work"
    models = [through(door, table, tmp_path, 2) for door in DOORS]
    models += [fit(write(table, tmp_path / f"t.{x}"), 2, **QUICK) for x in ("xlsx", "sav", "dta")]
    for model in models[1:]:
        assert model.levels == models[0].levels
        assert_allclose(naive.stacked(model), naive.stacked(models[0]), atol=1e-9)


def test_a_sheets_measurements_may_be_padded_text(tmp_path):
    pay = [f"{x:.2f}" for x in np.random.default_rng(0).normal(20, 5, N)]
    answers(pay=pay).to_excel(tmp_path / "t.xlsx", index=False)
    assert read_csv(tmp_path / "t.xlsx").to_table()["pay"].tolist() == list(map(float, pay))


def test_a_full_stop_makes_no_other_label(tmp_path):
    table = answers(grade=["Good.", "Good", "Good", "1.", "1st", "Bad"] * 100)
    assert read_csv(written(table, tmp_path)).levels["grade"] == ("1.", "1st", "Bad", "Good")


def test_public_tables_keep_their_columns(public_data):
    for file in *public_data("uci").glob("*.csv"), *public_data("lca").glob("*.csv"):
        assert read_csv(file).variables == tuple(pd.read_csv(file).columns), file.name
