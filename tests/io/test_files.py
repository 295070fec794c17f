"""Files as people have them."""

import csv
import datetime as dt
import gzip
import io
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastpmf import FastPMFError, FastPMFWarning, fit, load, read_csv
from fastpmf._io.files import delimited, layout, source
from tests import fuzz
from tests.conftest import FIXTURES

CLEAN = "café,n\nsí,1\nno,2\nsí,\n"
TABLE = {"café": ["sí", "no", "sí"], "n": [1, 2, None]}


def read(content, **options):
    """Return the table as lists, and what the reader said."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        data = read_csv(
            io.BytesIO(content.encode() if isinstance(content, str) else content), **options
        )
    table = {name: column.tolist() for name, column in data.to_table().items()}
    return table, " ".join(str(warning.message) for warning in caught)


def column(*texts, sep=",", **options):
    table, said = read(f"x{sep}y\n" + "".join(f'"{text}"{sep}k\n' for text in texts), **options)
    return table["x"], said


@pytest.mark.parametrize(
    ("content", "said"),
    [
        *((CLEAN.replace(",", sep), "") for sep in ",;\t|"),
        ("sep=~\n" + CLEAN.replace(",", "~"), ""),
        (CLEAN.replace("\n", "\r\n"), ""),
        (CLEAN.replace("\n", "\r"), ""),
        (CLEAN.rstrip(), ""),
        (gzip.compress(CLEAN.encode(), mtime=0), ""),
        *((CLEAN.encode(name), "") for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")),
        (CLEAN.encode("cp1252"), "Windows-1252"),
        ("My survey\n\n" + CLEAN, "above the header"),
        ("My survey,\n" + CLEAN, "above the header"),
        ("# made on Monday, by hand, twice\n" + CLEAN, "above the header"),
        (CLEAN.replace("1\n", "1\n\n,\n  \n") + "\x1a", "empty rows"),
        (CLEAN.replace("\n", ",,\n"), "skipped the empty 'column 3', 'column 4'"),
        ("café,n\nsí,1,\nno,2,\nsí,,\n", "skipped the empty"),
        ("cafe\u0301 , n\n si\u0301,1\nno\u00a0, 2\nsí, \n", "spellings"),
        ('café, "n"\nsí, "1"\nno, "2"\nsí, ""\n', ""),
    ],
)
def test_forms_of_one_table(content, said):
    table, warning = read(content)
    assert table == TABLE
    assert said in warning if said else not warning


def test_quoted_separators_and_line_breaks():
    table, _ = read('a;b\n"x;1";"two\r\nlines"\n5" disk;"say ""hi"""\n')
    assert table == {"a": ["x;1", '5" disk'], "b": ["two\nlines", 'say "hi"']}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a;b\n1,5;2,5\n3,5;4,5\n", {"a": [1.5, 3.5], "b": [2.5, 4.5]}),
        ("q\nx;y\nx\ny\nx;y\n", {"q": ["x;y", "x", "y", "x;y"]}),
        ("# of kids,b\n1,x\n2,y\n1,x\n", {"# of kids": [1, 2, 1], "b": ["x", "y", "x"]}),
        (",a\n0,x\n1,y\n", {"column 1": [0, 1], "a": ["x", "y"]}),
        ("a,a,\n1,2,3\n4,5,6\n", {"a": [1, 4], "a (2)": [2, 5], "column 3": [3, 6]}),
    ],
)
def test_layouts_that_mislead(content, expected):
    assert read(content)[0] == expected


SURVEY = "id,Pets?,,Age\n,Cat,Dog,Response\n1,Cat,,old\n2,,Dog,young\n3,Cat,Dog,old\n"


def test_two_header_rows_and_tick_boxes():
    table, said = read(SURVEY)
    assert list(table) == ["id", "Pets?: Cat", "Pets?: Dog", "Age"]
    assert table["Pets?: Dog"] == ["", "Dog", "Dog"]
    assert "two header rows" in said
    assert "tick boxes" in said
    assert read(SURVEY, tick_boxes=False)[0]["Pets?: Dog"] == [None, "Dog", "Dog"]
    assert read(SURVEY, header=1)[0]["Age"][0] == "Response"


def test_a_row_of_questions_under_a_row_of_ids():
    top = "Q1,Q2\nHow old are you?,How many pets?\n"
    for content in top, top + '"{""ImportId"":1}","{""ImportId"":2}"\n':
        table, _ = read(content + "1,2\n3,4\n" * 3)
        assert table == {"Q1: How old are you?": [1, 3] * 3, "Q2: How many pets?": [2, 4] * 3}


def test_no_header():
    content = "y,1\nn,2\ny,2\nn,1\n"
    assert "looks like data" in read(content)[1]
    assert read(content, header=False) == ({0: [*"ynyn"], 1: [1, 2, 2, 1]}, "")


def test_missing_markers():
    markers = "", "?", "NA", "n/a", "NaN", "NULL", "#n/a"
    assert column(*markers, "None", "x")[0] == [None] * 7 + ["None", "x"]
    assert column("1", "99", "99.0", "2", missing=[99])[0] == [1, None, None, 2]
    assert "not_missing" in column("NA", "ZA", "BW")[1]
    assert column("NA", "ZA", not_missing={"x": ["NA"]})[0] == ["NA", "ZA"]


DAY = dt.date(2024, 2, 13)


@pytest.mark.parametrize(
    ("texts", "options", "expected", "said"),
    [
        (["yes", "Yes", "YES", "Yes", "no"], {}, ["Yes"] * 4 + ["no"], "spellings"),
        (["don't", "don\u2019t", "don't", "x"], {}, ["don't"] * 3 + ["x"], "spellings"),
        (["\uff12", "#DIV/0!", "3"], {}, [2, None, 3], "'#DIV/0!' as gaps"),
        (["A", "a"], {}, ["A", "a"], ""),
        (["yes", "Yes", "no"], {"fold_case": False}, ["yes", "Yes", "no"], ""),
        ([" a", "a"], {"trim": False}, [" a", "a"], ""),
        (["1", "1.0", "1,0", "1 000", "\u22122"], {}, [1, 1, 1, 1000, -2], "spellings"),
        (["1,000", "2.5"], {}, [1000.0, 2.5], ""),
        (["1,000", "2,5", "1.000,5"], {}, [1.0, 2.5, 1000.5], ""),
        (["1,234", "5"], {}, [1234, 5], "decimal option"),
        (["1.234", "5"], {"sep": ";"}, [1234, 5], "decimal option"),
        (["1,234", "5"], {"decimal": ","}, [1.234, 5.0], ""),
        (["1.234", "5"], {}, [1.234, 5.0], ""),
        (["007", "7"], {}, ["007", "7"], ""),
        (["2", "2.0", "2", "more"], {}, ["2", "2", "2", "more"], "spellings"),
        (["1", "1.0"], {"parse_numbers": False}, ["1", "1.0"], ""),
        (["TRUE", "FALSE"], {}, [True, False], ""),
        (
            ["2024-02-13", "13/02/2024", "13.2.2024", "Feb 13, 2024", "13-Feb-24"],
            {},
            [DAY] * 5,
            "spellings",
        ),
        (["2/13/2024", "2/1/2024"], {}, [DAY, dt.date(2024, 2, 1)], ""),
        (["01/02/2024", "2024-02-01"], {}, ["01/02/2024", "2024-02-01"], "ambiguous"),
        (["01/02/2024"], {"day_first": True}, [dt.date(2024, 2, 1)], ""),
        (["2024-02-13"], {"parse_dates": False}, ["2024-02-13"], ""),
    ],
)
def test_spellings(texts, options, expected, said):
    values, warning = column(*texts, **options)
    assert [(value, type(value)) for value in values] == [
        (value, type(value)) for value in expected
    ]
    assert said in warning if said else not warning


def test_choosing_columns_weights_and_long_format():
    content = "u,i,r\na,x,1\nb,x,2\na,y,3\n"
    assert list(read(content, columns=["r", "u"])[0]) == ["r", "u"]
    assert list(read(content, drop=["u"], weight="r")[0]) == ["i"]
    assert read_csv(io.StringIO(content), weight="r").weights.tolist() == [1, 2, 3]
    assert read(content, long=("u", "i", "r"))[0] == {"x": [1, 2], "y": [3, None]}
    assert read("junk,x\n" + content, skip_rows=1, sep=",", encoding="ascii")[0]["r"] == [1, 2, 3]
    assert read("a,b\n1,x\n,\n2,y\n", skip_empty_rows=False)[0]["a"] == [1, None, 2]


@pytest.mark.parametrize("far", [0, 200_000])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,2,3,4", "this row has 4 cells"),
        ("1,2", "this row has 2 cells"),
        ('1,"2,3', "never closed"),
        ('1,"2,3\n1,"2",3', "never closed"),
        ("1,\0,3", "binary"),
    ],
)
def test_faults_name_their_line(row, message, far):
    content = 'a,b,c\n"two\nlines",2,3\n\n' + "1,2,3\n" * (far + 3) + f"{row}\n" + "1,2,3\n" * 3
    with pytest.raises(FastPMFError, match=f"line {far + 8}: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "no header and no rows"),
        ("a,b\n", {}, "no rows"),
        ("a,b\n1,2,3\n2,3,4\n1,2,3\n", {}, "line 2: this row has 3 cells"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], {}, "cut short"),
        (b"PAR1\x15 not really", {}, "as Parquet"),
        (b"PK\x03\x04 not really", {}, "as a workbook"),
        (CLEAN, {"encoding": "ascii"}, "line 1: this is not ascii"),
        (CLEAN, {"encoding": "klingon"}, "no encoding"),
        (CLEAN, {"sep": ";;"}, "one ASCII character"),
        (CLEAN, {"drop": ["cafe"]}, "Did you mean 'café'"),
        (CLEAN, {"weight": "n"}, "weight of row 2"),
        ("," * 100_001 + "a\n", {}, "100,000 columns"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_files(content, options, message):
    with pytest.raises(FastPMFError, match=message):
        read(content, **options)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_line_is_counted_once_wherever_a_block_ends(monkeypatch, ending):
    monkeypatch.setattr(source, "_READ", 7)
    with pytest.raises(FastPMFError, match="line 22: this row has 3 cells"):
        read(ending.join(["a,b", *["1,2"] * 20, "1,2,3", "1,2"]))


@pytest.mark.parametrize("top", [b"", b"a,b\n" + b"1,2\n" * 99])
def test_an_endless_line_is_refused(top):
    with pytest.raises(FastPMFError, match="16 MiB"):
        read(top + b"x" * (layout.MAX_RECORD_BYTES * 2))


def test_a_gzip_bomb_is_refused(monkeypatch):
    monkeypatch.setattr(source, "FREE_BYTES", 2**20)
    with pytest.raises(FastPMFError, match="300 times its size"):
        read(gzip.compress(b"a,b\n" + b"1,2\n" * 2**22))


def test_parquet_and_excel(tmp_path):
    frame = pd.DataFrame(TABLE, index=[7, 3, 5]).astype({"n": "Int64"})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    for name in "t.parquet", "t.xlsx":
        assert read((tmp_path / name).read_bytes()) == (TABLE, "")


def test_a_query_file_is_read_as_the_training_file_was(tmp_path):
    rows = [
        f"{'Yes' if n < 25 else 'No'};{n},5;{'x' * (n % 2)};{n % 3 or 99};13/02/2024"
        for n in range(50)
    ]
    (tmp_path / "train.csv").write_text("\n".join(["a;b;tick;c;d", *rows, "No;1;;1;01/02/2024"]))
    with pytest.warns(FastPMFWarning):
        fit(read_csv(tmp_path / "train.csv", missing=[99]), 2, smoothing=1).save(tmp_path / "m")
    model = load(tmp_path / "m")
    (tmp_path / "new.csv").write_text("d;c;tick;b;a\n01/02/2024;99;;7,250;YES\n")
    row = {"a": "Yes", "b": 7.25, "tick": "", "d": dt.date(2024, 2, 1)}
    assert model.log_prob(tmp_path / "new.csv", unknown="error") == model.log_prob(row)


def test_imputing_a_path_keeps_identifiers_and_unbinned_values():
    filled = load(FIXTURES / "model-v1.npz").impute(FIXTURES / "survey.csv").to_table("pandas")
    given = pd.read_csv(FIXTURES / "survey.csv", skiprows=[1])
    assert filled.notna().all(axis=None)
    assert filled[["id", "Height"]].where(given.notna()).equals(given[["id", "Height"]])


def test_a_survey_export(public_data):
    with pytest.warns(FastPMFWarning) as caught:
        data = read_csv(public_data("exports/star-wars.csv"))
    assert (len(data), len(data.variables), len(caught)) == (1186, 37, 1)
    assert "RespondentID" not in data.variables
    assert data.variables[15].endswith("are unfamiliar with him/her.: Luke Skywalker")


WORDS = st.text('abé€ ,;|\t"\n', min_size=1, max_size=5).map(lambda text: f"w{text}w")
COLUMNS = st.lists(WORDS, min_size=2, max_size=3, unique=True) | st.lists(
    st.integers(-999, 999), min_size=2, max_size=3, unique=True
)


@settings(max_examples=300)
@given(
    levels=st.lists(COLUMNS, min_size=2, max_size=5),
    sep=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    packed=st.booleans(),
    seed=st.integers(0, 999),
)
def test_random_tables_in_random_dialects(levels, sep, ending, encoding, quoting, packed, seed):
    rng = np.random.default_rng(seed)
    table = {}
    for n, own in enumerate(levels):
        drawn = [[*own, None][code] for code in rng.integers(len(own) + (n > 0), size=20)]
        table[f"q {n}"] = own + drawn[len(own) :]
    lines = []
    for row in table, *zip(*table.values(), strict=True):
        text = io.StringIO()
        csv.writer(text, delimiter=sep, quoting=quoting).writerow(row)
        lines.append(text.getvalue()[:-2] + ending)
    content = "".join(lines).encode(encoding)
    with pytest.MonkeyPatch.context() as patch:
        # Tiny chunks put a border inside every kind of cell.
        patch.setattr(source, "_READ", int(rng.choice([64, 2**18])))
        patch.setattr(delimited, "_CHUNK_BYTES", int(rng.choice([1, 40])))
        patch.setattr(delimited, "_BYTES_PER_COLUMN", 1)
        assert read(gzip.compress(content) if packed else content)[0] == table


def test_fuzzing_gives_only_results_and_our_errors():
    outcomes = fuzz.run(range(1500))
    assert outcomes["result"] > 100
    assert outcomes["error"] > 100
