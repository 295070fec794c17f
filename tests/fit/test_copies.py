"""A copy is joined to its original, and the two count as one answer."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastpmf
from fastpmf import Observations, diagnostics, fit, fit_many, read_csv, select_rank, structural
from fastpmf._cli.main import main
from fastpmf._fit.copies import copies_in
from fastpmf._io.tables.observations import unwrap_observations
from fastpmf._rows.copies import find_copies
from fastpmf.estimators import LatentClassModel, PMFClassifier

pytestmark = pytest.mark.filterwarnings("ignore::fastpmf.FastPMFWarning")

N = 600
QUICK = {"n_init": 1, "max_iter": 2}
PAIR = (("q0", "twin"),)


def answers(n_rows=N, **columns):
    rng = np.random.default_rng(0)
    chances = np.where(rng.random(n_rows) < 0.6, 0.15, 0.85)
    return pd.DataFrame({f"q{n}": rng.random(n_rows) < chances for n in range(5)} | columns)


PLAIN = answers()
TABLE = PLAIN.assign(twin=PLAIN["q0"].map({True: "yes", False: "no"}))


def found(data):
    rows = data if isinstance(data, Observations) else Observations.from_table(data)
    return copies_in(unwrap_observations(rows), None)


def said(call, *arguments, **options):
    """Return the result, and what was said of copies."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call(*arguments, **options)
    return result, [str(each.message) for each in caught if "is a copy of" in str(each.message)]


def test_a_copy_may_have_other_labels_and_other_gaps():
    rng = np.random.default_rng(1)
    code, income = rng.integers(50, size=N), rng.lognormal(9, 1, N)
    table = answers(code=code, state=[f"s{7 * n % 50}" for n in code], pay=income, log=income**0.5)
    table = table.assign(
        same=table["q0"],
        opposite=~table["q0"],
        q2=table["q2"].where(rng.random(N) < 0.8),
        q5=table["q2"].map(["n", "y"].__getitem__).where(rng.random(N) < 0.8),
    )
    sets = {("q0", "same", "opposite"), ("q2", "q5"), ("code", "state"), ("pay", "log")}
    assert set(found(table)) == sets


@pytest.mark.parametrize("row", [0, 63, 64, 4097, 4999])
def test_one_row_that_differs_is_no_copy(row):
    codes = np.random.default_rng(1).integers(1, 4, 5000)
    other = codes.copy()
    other[row] = codes[row] % 3 + 1
    assert find_copies(np.array([codes, other, 4 - codes])) == [[0, 2]]


def test_ordinary_columns_are_no_copies():
    rare = np.arange(N) % 50 == 0
    assert not found(answers(a=rare, b=rare, c=1, d=2))
    assert not found(TABLE[:40])
    assert not found(answers(a=["x", None, "z", "w"] * 150, b=[None, "y", "z", "w"] * 150))
    assert not found(answers(a=["x", "y", None, None] * 150, b=[None, None, "z", "w"] * 150))
    assert not found(TABLE[["q0", "q1", "twin"]])
    assert not found({name: [0, 1] * 100 for name in "abc"})
    cells = TABLE.reset_index().melt("index")
    assert not found(Observations.from_long(cells["index"], cells["variable"], cells["value"]))
    loans = PLAIN.assign(kind=PLAIN["q1"].where(PLAIN["q0"]).mask(np.arange(N) % 9 == 0, False))
    assert not fit(loans, 2, skipped=["kind"], **QUICK).dependent


def test_frequencies_count_as_their_rows():
    assert fit(TABLE.value_counts().reset_index(), 2, sample_weight="count").dependent == PAIR


def test_the_classes_are_those_without_the_copy_and_both_can_be_asked(tmp_path):
    model, (note,) = said(fit, TABLE, 2)
    assert "'twin' is a copy of 'q0'" in note
    assert "dependent=[]" in note
    alone = fit(PLAIN, 2)
    model.save(tmp_path / "m.npz")
    again = fit(TABLE, **model.report.settings), fit(TABLE, init=model)
    for each in model, fastpmf.load(tmp_path / "m.npz"), fastpmf.update(model, TABLE), *again:
        assert (each.dependent, each.n_parameters) == (PAIR, alone.n_parameters)
        assert_allclose(each.factors["q0"], alone.factors["q0"], atol=0.005)
        assert each.impute({"q0": True, "q1": False, "twin": None})["twin"] == "yes"
        assert each.predict_proba({"twin": "no"}, "q0")[0, 0] > 0.999


def on_dask():
    return fit(pytest.importorskip("dask.dataframe").from_pandas(TABLE, npartitions=2), 2, **QUICK)


def warm_estimator():
    estimator = LatentClassModel(2, warm_start=True, **QUICK)
    return estimator.fit(TABLE).fit(TABLE).model_


DOORS = {
    "stream": lambda: fit(lambda: iter([TABLE[:250], TABLE[250:]]), 2, **QUICK),
    "dask": on_dask,
    "groups": lambda: fit_many(TABLE, 2, by="q4", **QUICK)[True],
    "tables": lambda: fit_many([PLAIN, TABLE, TABLE], 2, **QUICK)[1],
    "classifier": lambda: PMFClassifier(2, **QUICK).fit(TABLE.iloc[:, [0, 1, 5]], TABLE.q3).model_,
    "warm estimator": warm_estimator,
}


@pytest.mark.parametrize("door", DOORS)
def test_every_way_in_joins_it_with_one_note(door):
    model, (note,) = said(DOORS[door])
    assert model.dependent == model.report.settings["dependent"] == PAIR
    assert note.startswith("Joined")


@pytest.mark.parametrize(
    ("options", "groups", "n_notes"),
    [
        ({"smoothing": 0}, (), 1),
        ({"method": "cnmf"}, (), 1),
        ({"dependent": [("q1", "q2")]}, (("q1", "q2"),), 1),
        ({"dependent": []}, (), 0),
        ({"dependent": PAIR}, PAIR, 0),
        ({"target": "q0"}, (), 0),
    ],
)
def test_options_overrule(options, groups, n_notes):
    model, notes = said(fit, TABLE, 2, **options, **QUICK)
    assert model.dependent == groups
    assert [note[:14] for note in notes] == ["Modelled twice"] * n_notes


def test_with_no_rank_the_classes_learn_the_copy():
    model, notes = said(fit, TABLE)
    assert (model.dependent, notes) == ((), [])
    assert model.predict_proba({"twin": "no"}, "q0")[0, 0] > 0.95


def test_with_no_rank_held_out_rows_decide_on_copies_too():
    x = np.random.default_rng(1).normal(size=(2, N))
    model = fit(TABLE.assign(x=x[0], y=x[0] + x[1] / 5), dependent="auto")
    assert model.dependent == model.report.settings["dependent"]
    assert model.dependent[0] == ("x", "y")
    assert model.predict_proba({"twin": "no"}, "q0")[0, 0] > 0.95


def test_select_rank_and_the_analyses_count_it_once():
    selection, (note,) = said(select_rank, TABLE, [1, 2, 3], n_folds=2)
    alone = select_rank(PLAIN, [1, 2, 3])
    assert (selection.best.rank, note[:6]) == (2, "Joined")
    for column in "n_parameters", "df", "bic":
        assert_allclose(selection.table[column][:2], alone.table[column][:2], rtol=1e-6)
    assert diagnostics.identifiability(selection.best, TABLE).identified
    errors = (
        diagnostics.standard_errors(each.best, TABLE).factors["q0"].standard_error
        for each in (selection, alone)
    )
    assert_allclose(*errors, rtol=1e-3)
    sites = TABLE.assign(site=np.arange(N) % 2)
    assert structural.invariance(selection.best, sites, "site").df == 10


@pytest.mark.parametrize("kind", ["levels", "gaps", "bins"])
def test_other_copies_leave_the_true_rank(kind):
    rng = np.random.default_rng(1)
    values = rng.lognormal(9, 1, N) if kind == "bins" else rng.integers(12, size=N)
    table = PLAIN.assign(x=values, y=2 * values)
    if kind == "gaps":
        table[["x", "y"]] = table[["x", "y"]].mask(rng.random((N, 2)) < 0.1)
    best = select_rank(table, [1, 2, 3], n_init=3).best
    assert (best.rank, best.dependent) == (2, (("x", "y"),))
    assert best.n_parameters == 11 + 2 * (len(best.levels["x"]) - 1)


def test_binned_copies_are_joined_by_their_bins_unless_given_a_shape():
    pay = np.random.default_rng(1).lognormal(9, 1, N)
    table = PLAIN.assign(pay=pay, cents=100 * pay)
    model = fit(table, 2, smoothing=0.1, **QUICK)
    assert model.dependent == (("pay", "cents"),)
    assert model.expect({"pay": 8000}, "cents")[0] == pytest.approx(800_000, rel=0.1)
    assert_allclose(fit(table, **model.report.settings).log_prob(table), model.log_prob(table))
    assert not fit(table, 2, shapes={"pay": "normal"}, **QUICK).dependent


def test_too_many_levels_for_one_table_are_named():
    towns = np.random.default_rng(0).integers(150, size=N)
    table = PLAIN.assign(town=[f"t{n}" for n in towns], code=[f"c{n}" for n in towns])
    model, (note,) = said(fit, table, 2, **QUICK)
    assert (model.dependent, note[:14]) == ((), "Modelled twice")


@pytest.mark.parametrize("command", ["fit --rank 2", "select --ranks 1-2", "report --ranks 1-2"])
def test_commands(command, tmp_path, capsys):
    TABLE.to_csv(path := tmp_path / "t.csv", index=False)
    name, *flags = command.split()
    flags += ["-o", str(tmp_path / "out")]
    assert main([name, str(path), *flags]) == 0
    assert "To keep them apart, pass --dependent none." in capsys.readouterr().err
    assert main([name, str(path), *flags, "--dependent", "none"]) == 0
    assert "is a copy of" not in capsys.readouterr().err
    main(["inspect", str(path)])
    assert "twin\n  2 levels, a copy of 'q0'; no gaps\n" in capsys.readouterr().out


def test_the_tables_of_latent_class_textbooks_have_none(public_data):
    assert not any(found(read_csv(file)) for file in public_data("lca").glob("*.csv"))
