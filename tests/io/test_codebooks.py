"""Value labels: the codebook decides, and a model knows both spellings."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet

from fastpmf import FastPMFError, diagnostics, fit, load, read_csv, update
from fastpmf._model.pmf import model_of
from tests.io.test_exports import cli  # noqa: F401
from tests.io.test_formats import cells, no_child, read, write  # noqa: F401

pytestmark = [
    pytest.mark.filterwarnings("ignore::fastpmf.FastPMFWarning"),
    pytest.mark.usefixtures("no_child", "cli"),
]

GRADES, ENDS = {1: "Low", 2: "Mid", 3: "High"}, {1: "low", 5: "high"}


def wave(name, codes, book):
    """Save the codes as q, beside a column that follows them."""
    frame = pd.DataFrame({"q": codes, "y": ["yes" if code == 1 else "no" for code in codes]})
    return write(frame, name, {"q": book})


@pytest.mark.parametrize("kind", ["sav", "dta"])
@pytest.mark.parametrize(
    ("book", "codes", "levels"),
    [
        (GRADES, [3, 1], ("Low", "High")),
        (GRADES, [3, 7, 1, 0], ("0", "Low", "High", "7")),
        ({1: "Yes", 5: "No"}, [5, 1, 7], ("Yes", "No", "7")),
        ({10: "North", 20: "South"}, [10, 20] * 10 + [15], ("North", "15", "South")),
        ({**GRADES, 9: "NA"}, [1, 2, 9], ("Low", "Mid")),
        (GRADES, [0, 7], (0, 7)),
        (ENDS, [1, 3, 5], (1, 3, 5)),
        ({0: "none", 1: "one"}, [0, 1, 2, 3, 4], (0, 1, 2, 3, 4)),
        ({98: "Don't know", 99: "Refused"}, [1, 2, 98], (1, 2)),
        ({-9: "Refused", 89: "89 or older"}, [-9, 90, 89], (-9, 89, 90)),
        ({1: "low", 2: "-", 3: "-"}, [1, 2, 3], (1, 2, 3)),
    ],
)
def test_labels_or_numbers(kind, book, codes, levels):
    assert read_csv(wave(f"t.{kind}", codes, book)).levels["q"] == levels


@pytest.mark.parametrize("code", [99, "99", "Refused"])
@pytest.mark.parametrize(
    ("book", "expected"), [({1: "Yes", 2: "No"}, ["Yes", "No", None]), ({}, [1, 2, None])]
)
def test_a_missing_code_goes_by_either_spelling(code, book, expected):
    rows, said = read(wave("t.dta", [1, 2, 99], {**book, 99: "Refused"}), missing=[code])
    assert (cells(rows)["q"], said) == (expected, "")
    Path("t.csv").write_text("q,y\n99,\nRefused,\n")
    assert_allclose(fit(rows, 1).log_prob("t.csv", unknown="error"), 0, atol=1e-12)


def test_a_declared_missing_code_can_be_an_answer():
    frame, book = pd.DataFrame({"q": [1, 2, 8, 9, -3]}), {"q": {1: "Yes", 2: "No", 8: "Unsure"}}
    declared = {"q": [{"lo": 8, "hi": 9}, -3]}
    pyreadstat.write_sav(frame, "t.sav", variable_value_labels=book, missing_ranges=declared)
    assert read_csv("t.sav").levels["q"] == ("Yes", "No")
    for code in 8, "unsure":
        assert read_csv("t.sav", not_missing=[code]).levels["q"] == ("Yes", "No", "Unsure")


def test_two_waves_match_though_one_has_a_stray_code():
    fit(wave("1.sav", [1, 2, 3] * 30, GRADES), 2).save("m.npz")
    model, second = load("m.npz"), wave("2.sav", [7, *[1, 2, 3] * 30], GRADES)
    assert model.predict(second, "y")[1:4].tolist() == ["yes", "no", "no"]
    model = update(model, second)
    assert model.levels["q"] == ("Low", "Mid", "High", "7")
    assert_allclose(model.log_prob({"q": 7}, unknown="error"), model.log_prob({"q": "7"}))


def test_a_scale_with_labels_at_its_ends_matches_a_file_of_its_ends():
    whole, ends = wave("all.sav", [1, 3, 5] * 20, ENDS), wave("ends.sav", [1, 5], ENDS)
    model = fit(whole, 2)
    assert_array_equal(model.log_prob(ends, unknown="error"), model.log_prob(whole)[[0, 2]])
    assert_array_equal(model.log_prob({"q": "low"}), model.log_prob({"q": 1}))
    model = fit(ends, 1)
    assert_array_equal(model.log_prob(whole)[[0, 2]], model.log_prob(ends))


def test_a_model_reads_codes_and_labels_wherever_they_come_from():
    model = fit(wave("t.sav", [1, 2, 3] * 20, GRADES), 2)
    expected = model.log_prob({"q": ["High", "Low"]})
    codes = pd.DataFrame({"q": [3.0, 1]})
    for rows in codes, *(write(codes, f"codes.{kind}") for kind in ("csv", "parquet", "dta")):
        assert_array_equal(model.log_prob(rows, unknown="error"), expected)
    # A file's own labels outrank its codes.
    recoded = write(pd.DataFrame({"q": [1, 3]}), "recoded.sav", {"q": {1: "High", 3: "Low"}})
    assert_array_equal(model.log_prob(recoded), expected)


def test_codes_that_are_also_labels_are_not_guessed_at():
    model = fit(wave("t.sav", [1, 2, 3], {1: "0", 2: "1", 3: "2 or more"}), 1)
    with pytest.raises(FastPMFError, match="unseen"):
        model.log_prob({"q": 1}, unknown="error")


def test_a_column_is_filled_in_its_own_spelling(cli):  # noqa: F811
    cli(f"fit {wave('t.sav', [1, 2, 2] * 20, GRADES)} --rank 2 -o m.npz")
    assert cli("impute m.npz t.csv", content="q,y\n2,no\n,yes\n")[0] == b"q,y\n2,no\n1,yes\n"
    assert cli("impute m.npz t.csv", content="q,y\nMid,no\n,yes\n")[0].endswith(b"Low,yes\n")
    frame = pd.DataFrame({"q": [2, None], "y": ["no", "yes"]})
    assert load("m.npz").impute(frame)["q"].tolist() == [2, 1]
    cli(f"impute m.npz {write(frame, 'gaps.sav', {'q': GRADES})} -o out.parquet")
    column = parquet.read_table("out.parquet")["q"]
    assert (column.to_pylist(), column.type.ordered) == (["Mid", "Low"], True)


def test_labels_keep_the_order_of_their_codes():
    book = {1: "Excellent", 2: "Good", 3: "Poor", 4: "Awful"}
    fit(wave("t.sav", [1] * 70 + [2] * 20 + [3] * 10, book), 1, smoothing=0).save("m.npz")
    model = load("m.npz")
    assert_allclose(diagnostics.standard_errors(model, "t.sav")._means["q"].value, 1.4)
    variable = model_of(update(model, wave("more.sav", [4], book))).schema["q"]
    assert variable.array[variable.order].tolist() == list(book.values())


def test_where_takes_a_code_or_its_label(cli):  # noqa: F811
    wave("t.sav", [1, 2, 2, 3], GRADES)
    for value in "2", "Mid":
        assert json.loads(cli(f"inspect t.sav --json --where q={value}")[0])["rows"] == 2
    assert np.sum(read_csv("t.sav", levels={"q": [3, 2, 1]}).to_codes()[:, 0] == 1) == 2
