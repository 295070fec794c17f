"""Files of counts."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastpmf import FastPMFError, FastPMFWarning, Marginals, count_marginals, read_marginals

pytestmark = pytest.mark.filterwarnings("error::fastpmf.FastPMFWarning")

TEXT = """age,region,count
20,NA,3
20,null,1
-99,NA,2
35,null,4
20,,4
35,,4
-99,,2
,,10
"""
EXPECTED = Marginals.from_tables(
    {("age", "region"): [[2, 0], [3, 1], [0, 4]], "age": [2, 4, 4]},
    levels={"age": [-99, 20, 35], "region": ["NA", "null"]},
)


def read(text, **options):
    return read_marginals(io.StringIO(text), **options)


def write(kind, path):
    frame = pd.read_csv(io.StringIO(TEXT), keep_default_na=False, na_values=[""])
    if kind == "gzip":
        path.write_bytes(gzip.compress(TEXT.replace(",", ";").encode()))
    elif kind == "floats":
        frame.to_csv(path, index=False)
    elif kind == "xlsx":
        pytest.importorskip("openpyxl")
        with path.open("wb") as stream:
            frame.to_excel(stream, index=False, engine="openpyxl")
    elif kind == "parquet":
        frame.reindex(range(9)).to_parquet(path)
    elif kind == "parquet with empty text":
        frame.fillna({"region": ""}).astype({"count": str}).to_parquet(path)
    elif kind == "spss":
        writer = pytest.importorskip("pyreadstat").write_sav
        writer(frame.fillna({"region": ""}), path, missing_ranges={"age": [-99]})
    else:
        pytest.importorskip("pyreadstat").write_dta(frame.fillna({"region": ""}), path)


@pytest.mark.parametrize(
    "kind", ["gzip", "floats", "xlsx", "parquet", "parquet with empty text", "spss", "stata"]
)
def test_in_every_format_only_an_empty_cell_is_summed_over(kind, tmp_path):
    write(kind, tmp_path / "tables")
    marginals = read_marginals(tmp_path / "tables")
    assert marginals == EXPECTED
    assert set(map(type, marginals.levels["age"])) == {int}


def test_the_missing_codes_of_stata_are_labels(tmp_path):
    frame = pd.DataFrame({"size": [1, 2, "a", np.nan], "count": [3, 4, 5, 12]})
    writer = pytest.importorskip("pyreadstat").write_dta
    writer(frame, tmp_path / "t.dta", missing_user_values={"size": ["a"]})
    marginals = read_marginals(tmp_path / "t.dta")
    assert dict(zip(marginals.levels["size"], marginals.counts("size"), strict=True)) == {
        1: 3,
        2: 4,
        ".a": 5,
    }


def test_grouping_sets_in_any_order_give_the_counts_of_their_rows():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(0, [2, 3, 4], (30, 3)), columns=list("abc"))
    tables = [rows.groupby(list(names)).size().reset_index(name="n") for names in ("cab", "ca")]
    text = pd.concat(tables).sample(frac=1, random_state=0).to_csv(index=False)
    assert read(text, count="n") == count_marginals(rows, order=3)


def test_nothing_is_binned_left_out_or_taken_for_a_tick_box():
    lines = [f"{18 + n},,,1" for n in range(60)] + [f",id-{n:04},,0.2" for n in range(300)]
    levels = read("\n".join(["age,code,member,count", *lines, ",,x,60"]), n_rows=60).levels
    assert levels["age"] == tuple(range(18, 78))
    assert (len(levels["code"]), levels["member"]) == (300, ("x",))


def test_options():
    assert read(TEXT.replace("count", "COUNT")) == EXPECTED
    text = "Census\n\nnote;size;n\nx;L;-1,5\ny;S;1.200\n"
    options = {"count": "n", "noise": {"size": 2}, "levels": {"size": ["S", "L"]}, "decimal": ","}
    expected = Marginals.from_tables({"size": [1200, -1.5]}, levels=options["levels"], noise=2)
    assert read(text, drop=["note"], skip_rows=2, **options) == expected
    assert read(text, columns=["size"], skip_rows=2, **options) == expected
    assert_array_equal(read("x,4\ny,5\n", header=0, count=1).counts(0), [4, 5])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b,count\nx,u,5\ny,u,-2", {}, r"\('a', 'b'\), the cell \('y', 'u'\) on line 3 .*noise="),
        ("a,b,count\nx,u,5\n\ny,u,-2", {}, r"\('y', 'u'\) has a negative"),
        ("a,count\nx,5\ny,4\nx,5", {}, r"\('x'\) on lines 2 and 4 is given twice"),
        ("a,count\nx,5\n,5\n,5", {}, "The total on lines 3 and 4 is given twice"),
        ("a,b,c,d,count\nx,,,,5\nx,u,NA,1,5", {}, r"\('a', 'b', 'c', 'd'\) on line 3 has 4"),
        *(
            (
                f"a,count\nx,5\ny,{count}\nz,7",
                {},
                r"\('a',\), the cell \('y'\) on line 3.*no number",
            )
            for count in ("<5", "*", "x", "", "NA", ".", "-", "inf", "1-4")
        ),
        ("county,n\n1,5\n2,4", {}, "no column 'count'.*count="),
        (
            "a,b,count\nx,u,5\ny,v,4\nx,v,1",
            {"noise": 1},
            r"lacks the cell \('y', 'u'\). With noise",
        ),
        ("a,count\nx,5\ny,4", {"noise": {"b": 1}}, "no table"),
        ("a,count\nx,5\ny,4", {"levels": {"a": ["x"]}}, "outside its declared levels"),
        ("a,count\nx,5\ny,4", {"levels": {"b": ["x"]}}, "not a column"),
        ("a,count\n,5", {}, "No row has a variable"),
        (",a,count\n0,x,5\n1,y,4", {}, "number the rows"),
    ],
)
def test_bad_files(text, options, message):
    with pytest.raises(FastPMFError, match=f"^the file: .*{message}"):
        read(text, **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,count\nx,u,500\ny,v,497\n,,1000", r"\('a', 'b'\) lacks .* 997, short of the total"),
        ("a,b,count\nx,u,5\ny,v,4\nx,,7\ny,,6", "short of the largest table, 13"),
        ("a,count\nTotal,12\nx,5\ny,4", "'Total' is read as a level of 'a'"),
        ("a,b,count\nx,,5\ny,,4", "No row has a label for 'b'"),
        ("a,b,count\nx,,900\ny,,100\nx,u,100\ny,u,900", "disagree about 'a'"),
    ],
)
def test_doubtful_files(text, message):
    with pytest.warns(FastPMFWarning, match=message):
        read(text)


def test_whole_tables_may_count_different_samples():
    assert len(read("a,b,count\nx,,50\ny,,50\nx,u,5\ny,u,5\n,,100")) == 2
