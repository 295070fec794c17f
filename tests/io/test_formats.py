"""One table gives one result, whatever its format."""

import datetime as dt
import gzip
import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet

from fastpmf import FastPMFError, FastPMFWarning, fit, load, read_csv, read_marginals
from fastpmf._io.files import delimited, statistics, workbook
from fastpmf._io.streams import parts
from fastpmf._model.pmf import model_of
from tests import naive
from tests.conftest import FIXTURES, ROOT
from tests.io.test_exports import cli  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::fastpmf.FastPMFWarning")

FORMATS = "csv", "xlsx", "xls", "ods", "parquet", "sav", "dta", "xpt"


@pytest.fixture
def no_child(monkeypatch):
    """Spare each read of SPSS, Stata and SAS its own process."""
    monkeypatch.setattr(statistics, "_can_start_python", lambda: False)


def write(frame, path, labels=None):
    """Save a frame of codes. A format with no value labels gets the labels in their place."""
    path, labels = Path(path), labels or {}
    if path.suffix in (".sav", ".dta"):
        getattr(pyreadstat, f"write_{path.suffix[1:]}")(frame, path, variable_value_labels=labels)
        return path
    frame = frame.assign(**{name: frame[name].map(book) for name, book in labels.items()})
    if path.suffix == ".xpt":
        pyreadstat.write_xport(frame, path)
    elif path.suffix == ".xls":
        sheet = (book := xlwt.Workbook()).add_sheet("rows")
        for r, row in enumerate([list(frame), *frame.astype(object).to_numpy().tolist()]):
            for c, cell in enumerate(row):
                sheet.write(r, c, None if pd.isna(cell) else cell)
        book.save(path)
    else:
        method = {".csv": "to_csv", ".parquet": "to_parquet"}.get(path.suffix, "to_excel")
        getattr(frame, method)(path, index=False)
    return path


def read(path, **options):
    """Return the rows, and what the reader said of them."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rows = read_csv(path, **options)
    return rows, " ".join(str(each.message).replace(str(path), "") for each in caught)


def cells(rows):
    """Return each column as a list, with None for every gap."""
    columns = rows.to_table().items()
    return {name: [None if pd.isna(x) else x for x in each.tolist()] for name, each in columns}


BOOK = {1: "Poor", 2: "Fair", 3: "Good", 4: "Très bien", 98: "Refused"}
COLUMNS = {
    "health": [*BOOK, None],
    "scale": [1, 2, 3, 4, 5, -99, None],
    "age": [*range(18, 80), 999, None],
    "score": [*np.arange(-20, 20) / 4, -99, None],
    "town": ["Oslo", "Oslo", "Oslo", "oslo", " Lyon", "Lyon", "NA", "unknown", None],
    "box": [1, None, None, -99],
    "word": ["x", None],
}


@settings(max_examples=10)
@given(
    st.lists(st.sampled_from(list(COLUMNS)), min_size=2, unique=True),
    st.integers(60, 200),
    st.integers(0, 999),
    st.fixed_dictionaries(
        {},
        optional={
            "missing": st.sampled_from([[-99, 999, "Refused"], ["-99", "999.0", "UNKNOWN"]]),
            "not_missing": st.just(["NA"]),
            **dict.fromkeys(["tick_boxes", "fold_case", "bin_numbers"], st.just(False)),
        },
    ),
)
def test_one_survey_gives_the_same_rows_and_model_in_every_format(
    tmp_path_factory, names, n_rows, seed, options
):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("formats")
    drawn = {name: rng.choice(np.array(COLUMNS[name], object), n_rows).tolist() for name in names}
    frame = pd.DataFrame(drawn).assign(w=rng.integers(0, 9, n_rows) / 4 + (np.arange(n_rows) < 9))
    labels = {"health": BOOK} if "health" in names else {}
    # Value labels come in the order of their codes, which text does not know.
    order = [label for label in BOOK.values() if label not in options.get("missing", ())]
    options = {**options, "weight": "w", "levels": dict.fromkeys(labels, order)}
    found = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(statistics, "_can_start_python", lambda: False)
        paths = [write(frame, folder / f"t.{kind}", labels) for kind in FORMATS]
        for path in paths:
            rows, said = read(path, **options)
            found[path] = rows, said, fit(rows, 2, smoothing=1, n_init=1, max_iter=5, tol=0)
        expected, _, first = found[paths[0]]
        for path, (rows, said, model) in found.items():
            assert (rows.levels, cells(rows)) == (expected.levels, cells(expected))
            assert_array_equal(rows.weights, frame["w"])
            assert_array_equal(naive.stacked(model), naive.stacked(first))
            # A label hides its code from text, which cannot warn of it.
            assert labels or said == found[paths[0]][1]
            if set(options) <= {"weight", "levels", "missing"}:
                assert_array_equal(first.log_prob(path), first.log_prob(expected))
                assert_array_equal(model.log_prob(paths[0]), first.log_prob(expected))


CODES = pd.DataFrame({"age": [20, 31, 45, 999] * 5, "mood": [1, 2, 9, 1] * 5})


@pytest.mark.usefixtures("no_child")
@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("packed", [False, True])
def test_missing_codes_on_the_command_line(cli, kind, packed):  # noqa: F811
    path = write(CODES, f"t.{kind}")
    if kind in ("sav", "dta"):
        write(CODES, path, {"age": {999: "Do not know"}, "mood": {1: "Low", 2: "Up", 9: "Refused"}})
    if packed:
        path.write_bytes(gzip.compress(path.read_bytes()))
    assert cli(f"fit {path} --missing 999 9 --rank 1 -o m.npz")[1] == ""
    assert [*map(len, load("m.npz").levels.values())] == [3, 2]
    # The model remembers them.
    filled = cli(f"impute m.npz {path}")[0]
    assert filled.count(b"\n") == 21
    assert b"9" not in filled
    assert b"Refused" not in filled
    assert b"999" in cli(f"predict m.npz {path}")[0]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_query_takes_a_missing_code_that_the_model_has_as_a_level(cli, kind):  # noqa: F811
    cli(f"fit {write(CODES, f't.{kind}')} --rank 1 -o m.npz")
    assert b"999" in cli(f"impute m.npz t.{kind}")[0]
    assert b"999" not in cli(f"impute m.npz t.{kind} --missing 999")[0]


@pytest.mark.usefixtures("no_child")
@pytest.mark.parametrize(
    ("kind", "option", "value"),
    [
        *(("xlsx", *each) for each in {"sep": ";", "encoding": "cp1251", "decimal": ","}.items()),
        *(("parquet", *each) for each in {"encoding": "cp1251", "sheet": "a"}.items()),
        *(("sav", *each) for each in {"header": 0, "day_first": True, "sep": ";"}.items()),
        *(("dta", *each) for each in {"parse_numbers": False, "encoding": "cp1251"}.items()),
    ],
)
def test_an_option_that_cannot_apply_is_named(tmp_path, kind, option, value):
    path = write(CODES[:2], tmp_path / f"t.{kind}")
    rows, said = read(path, **{option: value})
    assert cells(rows) == {"age": [20, 31], "mood": [1, 2]}
    assert said.startswith(f": ignored the {option} option of read_csv, which does not apply to")


@pytest.mark.parametrize("kind", ["parquet", "sav"])
def test_an_option_for_a_column_that_is_not_there_is_refused(tmp_path, kind):
    with pytest.raises(FastPMFError, match="missing names 'mod'"):
        read_csv(write(CODES, tmp_path / f"t.{kind}"), missing={"mod": [9]})


def test_a_code_is_found_in_single_precision_and_infinity_is_one(tmp_path):
    table = pa.table({"x": np.float32([-9.9, 1, 2]), "y": [np.inf, 1, 2]})
    parquet.write_table(table, tmp_path / "t.parquet")
    rows = read_csv(tmp_path / "t.parquet", missing=[-9.9, np.inf])
    assert cells(rows) == {"x": [None, 1, 2], "y": [None, 1, 2]}


def test_a_model_of_a_frame_finds_its_own_text_in_parquet(tmp_path):
    table = pa.table({"a": ["", "NA", "yes", "Yes", " yes", None, "yes"], "b": [1, None] * 3 + [1]})
    parquet.write_table(table, tmp_path / "t.parquet")
    model = fit(table, 1)
    assert_array_equal(model.log_prob(tmp_path / "t.parquet"), model.log_prob(table))
    off = dict.fromkeys(["trim", "fold_case", "tick_boxes"], False)
    rows = read_csv(tmp_path / "t.parquet", not_missing=["", "NA"], **off)
    assert rows.levels == model.levels


def test_categories_keep_their_order_through_the_rules(tmp_path):
    order = ["lo", "NA", "mid ", "hi", "HI"]
    column = pd.Categorical([*order, "hi", None], order, ordered=True)
    pd.DataFrame({"a": column}).to_parquet(tmp_path / "t.parquet")
    rows = read_csv(tmp_path / "t.parquet")
    assert rows.levels["a"] == ("lo", "mid", "hi")
    assert cells(rows)["a"] == ["lo", None, "mid", "hi", "hi", "hi", None]


def test_a_stream_of_parquet_meets_the_same_rules(cli, monkeypatch):  # noqa: F811
    rng = np.random.default_rng(0)
    names = "scale", "age", "town", "box", "word"
    frame = pd.DataFrame({n: rng.choice(np.array(COLUMNS[n], object), 300).tolist() for n in names})
    frame = frame.assign(w=rng.integers(1, 4, 300))
    Path("parts").mkdir()
    for number in range(3):
        write(frame[100 * number : 100 * number + 100], f"parts/{number}.parquet")
    flags = "--rank 1 --json --missing -99 999 --weight w -o m.npz"
    out, said = cli(f"fit {write(frame, 't.csv')} {flags}")
    expected = json.loads(out)["variables"]
    monkeypatch.setattr(parts, "LARGE_BYTES", 0)
    for path in "parts", write(frame, "t.parquet"):
        out, own = cli(f"fit {path} {flags}")
        for variable, other in zip(json.loads(out)["variables"], expected, strict=True):
            assert (variable["levels"], variable["edges"]) == (other["levels"], other["edges"])
            assert_allclose(variable["factor"], other["factor"])
        assert sorted(own.replace(str(path), "t.csv").split("\n")) == sorted(said.split("\n"))
        assert_allclose(load("m.npz").log_prob("parts"), load("m.npz").log_prob("t.csv"))
    cli("impute m.npz parts -o filled.parquet")
    assert set(parquet.read_table("filled.parquet")["box"].to_pylist()) == {1, None}


def test_the_parts_of_a_folder_take_the_first_ones_types(tmp_path):
    first = {"a": [1, 2], "b": [True, False], "c": np.float32([0.1, 0.2]), "d": [1, 2]}
    second = {"a": ["1", "2"], "b": [1, 0], "c": [0.1, 0.2], "d": [1.5, 2.0], "e": [*"xy"]}
    for number, part in enumerate((first | {"e": [None, None]}, second)):
        parquet.write_table(pa.table(part), tmp_path / f"{number}.parquet")
    with pytest.warns(FastPMFWarning, match="read 'b' as true and false"):
        model = fit(tmp_path, 1)
    expected = (1, 2), (False, True), (0.1, 0.2), (1, 1.5, 2), ("x", "y")
    assert tuple(model.levels.values()) == expected == tuple(read_csv(tmp_path).levels.values())
    assert np.isfinite(model.log_prob(tmp_path, unknown="error")).all()
    parquet.write_table(pa.table(second | {"a": [*"xy"]}), tmp_path / "2.parquet")
    with pytest.raises(FastPMFError, match=r"2\.parquet: it cannot be read"):
        fit(tmp_path, 1)


def test_sas(tmp_path, monkeypatch):
    rows = read_csv(FIXTURES / "made-up.sas7bdat.gz", not_missing={"town": ["NA"]})
    assert cells(rows) == {
        "age": [31, 999, None, None, 45],
        "town": ["Orléans", "Oslo", None, "Oslo", "NA"],
        "worked": [hours and dt.timedelta(hours=hours) for hours in (16, 40, None, 16, 64)],
    }
    pyreadstat.write_xport(CODES, tmp_path / "t.xpt", file_format_version=5)
    assert cells(read_csv(tmp_path / "t.xpt")) == CODES.to_dict("list")
    counts = write(CODES[:2].assign(count=[5, 7]), tmp_path / "counts.xpt")
    assert read_marginals(counts).counts("age", "mood").tolist() == [[5, 0], [0, 7]]
    (tmp_path / "cut.xpt").write_bytes((tmp_path / "t.xpt").read_bytes()[:300])
    with pytest.raises(FastPMFError, match="cannot be read as a SAS transport file"):
        read_csv(tmp_path / "cut.xpt")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(FastPMFError, match=r"fastpmf\[sas\]"):
        read_csv(tmp_path / "t.xpt")


@pytest.mark.usefixtures("no_child")
def test_durations_are_not_times_of_day(tmp_path):
    def levels(form, *hours):
        frame, path = pd.DataFrame({"t": [3600.0 * n for n in hours] + [-9]}), tmp_path / "t.sav"
        pyreadstat.write_sav(frame, path, variable_format={"t": form}, missing_ranges={"t": [-9]})
        return read_csv(path).levels["t"]

    durations = tuple(dt.timedelta(hours=n) for n in (16, 40, 64))
    assert levels("TIME8", 16, 40, 64) == levels("DTIME11", 16, 40, 64) == durations
    model = fit(tmp_path / "t.sav", 1)
    assert levels("DTIME11", 16) == durations[:1]
    assert levels("TIME8", 16) == (dt.time(16),)
    assert_allclose(np.exp(model.log_prob(tmp_path / "t.sav", unknown="error")), [1 / 3, 1])


@pytest.mark.parametrize("encoding", ["cp1251", "koi8_r"])
def test_old_stata_files_take_an_encoding(tmp_path, encoding):
    raw = [word.encode(encoding).decode("latin-1") for word in ("Да", "Нет")]
    pd.DataFrame({"c": raw}).to_stata(tmp_path / "t.dta", version=117, write_index=False)
    rows, said = read(tmp_path / "t.dta", encoding=encoding)
    assert (cells(rows), said) == ({"c": ["Да", "Нет"]}, "")


def test_the_readers_child_has_the_parents_path(tmp_path, monkeypatch):
    path = write(CODES, tmp_path / "t.sav")
    # This Python finds no installed package by itself, as in a plug-in.
    (python := tmp_path / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    assert cells(read_csv(path)) == CODES.to_dict("list")


@pytest.mark.parametrize(("program", "frozen"), [("python", True), ("qgis", False), ("", False)])
def test_an_app_is_not_started_again(tmp_path, monkeypatch, program, frozen):
    monkeypatch.setattr(sys, "executable", program)
    monkeypatch.setattr(sys, "frozen", frozen, raising=False)
    monkeypatch.delattr(subprocess, "run")
    assert cells(read_csv(write(CODES, tmp_path / "t.sav"))) == CODES.to_dict("list")


@pytest.mark.usefixtures("no_child")
@pytest.mark.parametrize(
    ("kind", "owner", "decoder"),
    [
        ("csv", delimited.Delimited, "_chunks"),
        ("xlsx", workbook, "_read"),
        ("parquet", parquet.ParquetFile, "iter_batches"),
        ("sav", statistics, "_read"),
    ],
)
def test_a_command_decodes_its_file_once(cli, monkeypatch, kind, owner, decoder):  # noqa: F811
    calls, decode, path = [], getattr(owner, decoder), write(CODES, f"t.{kind}")
    monkeypatch.setattr(owner, decoder, lambda *a, **k: calls.append(a) or decode(*a, **k))
    commands = (
        "inspect {} --where mood=1",
        "fit {} --rank 1 --target age -o m.npz",
        "score m.npz {}",
    )
    for count, command in enumerate(commands, 1):
        cli(command.format(path))
        assert len(calls) == count


@pytest.mark.parametrize(("blocked", "month"), [("pandas", "648"), ("nothing", "2024-01")])
def test_periods_and_nanoseconds_in_a_new_process(tmp_path, blocked, month):
    stamps = pd.to_datetime([1_700_000_000_123_456_789, 1_800_000_000_123_456_789] * 2)
    months = pd.PeriodIndex(["2024-01", "2024-02", "2024-01", None], freq="M")
    pd.DataFrame({"when": stamps, "month": months}).to_parquet(tmp_path / "t.parquet")
    code = f"""import sys
sys.path.insert(0, {str(ROOT)!r})
class Blocker:
    def find_spec(self, name, *_):
        if name == {blocked!r}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Blocker())
from fastpmf._cli.main import main
assert not main("fit t.parquet --rank 1 -o m.npz".split())
assert not main("impute m.npz t.parquet".split())"""
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed.endswith(f",{month}\n")


@pytest.mark.usefixtures("no_child")
def test_statas_single_precision_gives_the_decimals_that_were_typed(tmp_path):
    frame = pd.DataFrame({"few": [2.2, 0.1] * 50, "many": np.arange(100) % 40 / 10})
    frame.astype(np.float32).to_stata(path := tmp_path / "t.dta", write_index=False)
    assert cells(read_csv(path)) == frame.to_dict("list")
    # A model may have the stored numbers, as those of version 0.2 do.
    for rows in frame, frame.astype(np.float32):
        model = fit(rows, 1)
        assert_array_equal(model.log_prob(path, unknown="error"), model.log_prob(rows))


@pytest.mark.parametrize("is_ordered", [True, False])
def test_ordered_categories_keep_an_order_that_is_also_the_alphabets(tmp_path, is_ordered):
    labels = ["Excellent", "Good", "Poor"]
    frame = pd.DataFrame({"a": pd.Categorical(labels * 2, labels, ordered=is_ordered)})
    (tmp_path / "parts").mkdir()
    for data in frame, write(frame, tmp_path / "parts" / "t.parquet"), tmp_path / "parts":
        fit(data, 1).save(tmp_path / "m.npz")
        variable = model_of(load(tmp_path / "m.npz")).schema["a"]
        assert variable.array[variable.order].tolist() == labels[:: 1 if is_ordered else -1]
