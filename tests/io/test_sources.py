"""What only one format has: sheets, partitions and lists, and display formats."""

import datetime as dt
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import parquet

from fastpmf import FastPMFError, fit, read_csv
from tests.io.test_exports import cli  # noqa: F401
from tests.io.test_formats import cells, no_child, read, write  # noqa: F401

pytestmark = [
    pytest.mark.filterwarnings("ignore::fastpmf.FastPMFWarning"),
    pytest.mark.usefixtures("no_child", "cli"),
]

BASE = pd.DataFrame({"a": [*"xyxy"], "b": [*"ppqq"]})


def workbook(change=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if change:
        change(book)
    book.save("t.xlsx")
    return "t.xlsx"


def test_the_first_visible_sheet_is_read_unless_another_has_its_header(cli):  # noqa: F811
    north, south = [[*"ab"], [1, 2]], [["Title"], [*"ab"], [3, 4]]
    rows, said = read(workbook(Empty=[], Cover=[["Our survey"]], North=north, Notes=[["by", "me"]]))
    assert (cells(rows), "read only the sheet 'North'" in said) == ({"a": [1], "b": [2]}, True)
    with pytest.raises(FastPMFError, match=r"same header as 'South'.* the sheet option"):
        read_csv(workbook(North=north, South=south))
    assert b"\n  3\n" in cli("inspect t.xlsx --sheet South")[0]
    assert "Did you mean 'South'" in cli("inspect t.xlsx --sheet south", status=1)[1]

    def hide(book):
        book["North"].sheet_state, book.active = "hidden", 1

    assert cells(read_csv(workbook(hide, North=north, South=south))) == {"a": [3], "b": [4]}


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (["10.11.12", "10.11.13"], None),
        (["13.02.2024", "2024-02-14"], [dt.date(2024, 2, n) for n in (13, 14)]),
        ([dt.time(9), dt.time(10)], None),
        ([dt.timedelta(hours=2), dt.timedelta(hours=30)], None),
        ([dt.date(2024, 1, 2), "NA", dt.date(2024, 1, 3)], [dt.date(2024, 1, n) for n in (2, 3)]),
        ([1.0, 2.0, "3 or more"], ["1", "2", "3 or more"]),
    ],
)
def test_a_sheet_keeps_its_types_whatever_is_formatted(values, levels):
    def format_far_cell(book):
        book["S"]["XFD1"].number_format = "0"

    path = workbook(format_far_cell, S=[["a"], *([value] for value in values * 3)])
    assert dict(read_csv(path).levels) == {"a": tuple(levels or values)}
    assert np.isfinite(fit(path, 1).log_prob(path, unknown="error")).all()


def test_a_sheet_is_written_again_with_every_cell(cli):  # noqa: F811
    rows = [["Title"], [*"abc"], [1, "x", 0.5], [], [1, "x", "note"], [None, "y", None]]
    cli(f"fit {workbook(S=rows)} --drop c --rank 1 --no-tick-boxes -o m.npz")
    lines = cli("impute m.npz t.xlsx")[0].decode().splitlines()
    assert lines == ["Title,,", "a,b,c", "1,x,0.5", ",,", "1,x,note", "1,y,"]
    cli("impute m.npz t.xlsx -o out.parquet")
    expected = {"a": [1, 1, 1], "b": [*"xxy"], "c": ["0.5", "note", None]}
    assert parquet.read_table("out.parquet").to_pydict() == expected


@pytest.mark.parametrize("parts_hold_it", [False, True])
def test_a_partitions_key_is_a_column(cli, parts_hold_it):  # noqa: F811
    for n in 1, 2:
        Path(f"parts/n={n}").mkdir(parents=True)
        write(BASE.assign(n=n) if parts_hold_it else BASE, f"parts/n={n}/0.parquet")
    assert cells(read_csv("parts"))["n"] == [1] * 4 + [2] * 4
    cli("fit parts --rank 1 -o m.npz")
    assert cli("impute m.npz parts")[0].endswith(b"y,q,2\r\n")


def test_a_list_is_a_multiple_choice_and_other_nested_cells_are_left_out(cli):  # noqa: F811
    lists = [["bus", "car"], ["bus"], ["bus"], None]
    path = write(BASE.assign(m=lists, vector=[[0.5]] * 4, s=[{"k": 1}] * 4), "t.parquet")
    rows, said = read(path)
    assert rows.variables == fit(path, 1).variables == ("a", "b", "m: bus", "m: car")
    assert "left out 'vector', 's'" in said
    assert read_csv(path, drop=["m"]).variables == ("a", "b")
    cli("fit t.parquet --rank 1 -o m.npz")
    cli("impute m.npz t.parquet -o out.parquet")
    found = parquet.read_table("out.parquet")
    assert (found["m"].to_pylist(), found.num_columns) == ([*lists[:3], ["bus"]], 5)


def test_parquet_gives_the_names_and_the_decimals_that_were_saved(cli):  # noqa: F811
    frame = pd.DataFrame({0: [*"xy"], 1: np.float32([0.1, 0.2])})
    frame.to_parquet("t.parquet")
    assert cells(read_csv("t.parquet")) == {0: [*"xy"], 1: [0.1, 0.2]}
    for rows in frame, frame.rename(columns=str):
        assert fit(rows, 1).log_prob("t.parquet", unknown="error").max() < -1
    cli("fit t.parquet --rank 1 -o m.npz")
    assert cli("impute m.npz t.parquet")[0].endswith(b"y,0.2\r\n")


@pytest.mark.parametrize(
    "array",
    [
        pa.array([1, 2, None, 1], pa.timestamp("ns")),
        pa.array([1, 2, None, 1], pa.duration("ns")),
        pa.chunked_array(
            pa.array(part).dictionary_encode(null_encoding="encode")
            for part in (["a", "b"], [None, "a"])
        ),
        pa.array(np.float16([1.5, 2.5, 0, 1.5]), mask=np.array([0, 0, 1, 0], bool)),
    ],
    ids=lambda array: str(array.type),
)
def test_rare_arrow_types_are_filled_with_a_level(array):
    table = pa.table({"x": array})
    filled = fit(table, 1).impute(table)["x"].to_pylist()
    assert filled[2] == filled[0]


@pytest.mark.parametrize(
    ("kind", "form", "number", "expected"),
    [
        ("sav", "DATE11", 86_400, dt.date(1582, 10, 15)),
        ("sav", "DATETIME20", 60, dt.datetime(1582, 10, 14, 0, 1)),
        ("dta", "%td", 1, dt.date(1960, 1, 2)),
        ("dta", "%tc", 1000, dt.datetime(1960, 1, 1, 0, 0, 1)),
        ("xport", "DATE9", 1, dt.date(1960, 1, 2)),
    ],
)
def test_a_date_that_cannot_be_is_a_gap(kind, form, number, expected):
    frame = pd.DataFrame({"t": [number, 1e18, -9]})
    declared = {"missing_ranges": {"t": [{"lo": -np.inf, "hi": -1}]}} if kind == "sav" else {}
    getattr(pyreadstat, f"write_{kind}")(frame, "t", variable_format={"t": form}, **declared)
    found = cells(read_csv("t", tick_boxes=False))["t"]
    assert (found[:2], found[2] is None) == ([expected, None], kind == "sav")


@pytest.mark.parametrize("encoding", ["macintosh", "latin-1"])
def test_stata_takes_pythons_names_of_encodings(encoding):
    raw = "é".encode(encoding).decode("latin-1")
    pd.DataFrame({"c": [raw]}).to_stata("t.dta", version=114, write_index=False)
    assert cells(read_csv("t.dta", encoding=encoding)) == {"c": ["é"]}


def test_spss_portable():
    pyreadstat.write_por(pd.DataFrame({"A": [1.0, 2.0], "B": [*"xy"]}), "t.por")
    assert cells(read_csv("t.por")) == {"A": [1, 2], "B": [*"xy"]}


def test_nominal_codes_are_labels_but_a_nominal_id_is_an_id():
    codes = np.arange(200) * 7 % 50
    frame = pd.DataFrame({"id": range(200), "town": codes, "named": codes, "age": codes})
    labels = {"named": {n: f"town {n}" if n < 48 else "Other" for n in range(50)}}
    measures = dict.fromkeys(frame, "nominal") | {"age": "scale"}
    pyreadstat.write_sav(frame, "t.sav", variable_measure=measures, variable_value_labels=labels)
    levels = (model := fit(read_csv("t.sav"), 1)).levels
    assert (list(levels), levels["town"]) == (["town", "named", "age"], tuple(range(50)))
    assert (levels["named"][-1], len(levels["age"]) <= 32) == ("Other (49)", True)
    assert np.isfinite(model.log_prob("t.sav", unknown="error")).all()


def test_codes_and_labels_that_are_digits_are_told_apart_by_the_column(cli):  # noqa: F811
    frame = pd.DataFrame({"kids": [1, 2, 3] * 20, "k": [*"abc"] * 20})
    write(frame, "t.sav", {"kids": {1: "0", 2: "1", 3: "2 or more"}})
    cli("fit t.sav --rank 3 -o m.npz")
    for rows, filled in ("3,\n2,\n,a\n", b"3,c\n2,b\n1,a\n"), ("0,\n1,\n", b"0,a\n1,b\n"):
        assert cli("impute m.npz t.csv", content="kids,k\n" + rows)[0] == b"kids,k\n" + filled
    said = cli("impute m.npz t.csv", content="kids,k\n1,\n", status=1)[1]
    assert "'kids' holds '1', which could be its codes or its labels" in said
    assert cli("impute m.npz t.csv --no-parse-numbers")[0].endswith(b"1,b\n")
