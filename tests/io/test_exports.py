"""What survey tools, statistics programs and spreadsheets export."""

import datetime as dt
import json
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

from fastpmf import FastPMFError, FastPMFWarning, fit, load, read_csv
from fastpmf._cli.main import main
from fastpmf._io.files import source
from fastpmf._io.streams import parts
from tests.io.test_files import column, read

pytestmark = pytest.mark.filterwarnings("ignore::fastpmf.FastPMFWarning")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsysbinary):
    """Run a command, with `content` in the file t.csv. Return what it printed and said."""
    monkeypatch.chdir(tmp_path)

    def run(command, *words, content=None, status=0):
        if content is not None:
            Path("t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        code = main([*command.split(), *words])
        out, err = capsysbinary.readouterr()
        assert code == status, err
        return out, err.decode()

    return run


def inspected(cli, content, *words):
    found = json.loads(cli("inspect t.csv --json", *words, content=content)[0])
    return found["rows"], {each["name"]: each for each in found["columns"]}


def test_free_text_is_never_filled_and_columns_chooses(cli):
    rows = [f"{'ab'[n % 2]},{'xy'[n % 2]},{f'p{n}@mail.invalid' * (n < 25)}" for n in range(60)]
    content = "\n".join(["q1,q2,email", *rows, "a,,", ",y,"]) + "\n"
    _, said = cli("fit t.csv --rank 2 -o m.npz", content=content)
    assert "'email'. To keep them, add --no-drop-identifiers." in said
    assert cli("impute m.npz t.csv")[0].decode() == content[:-8] + "a,x,\nb,y,\n"
    assert cli("impute m.npz t.csv --columns q2")[0].decode() == content[:-8] + "a,x,\n,y,\n"


@pytest.mark.parametrize(
    "texts", [["1", "1,2", "1,10", "2,3"], ["2,30", "2,3", "1,2", "1,20"], ["1", "2", "1,2"]]
)
def test_lists_of_codes_are_kept_as_written(texts):
    values, said = column(*texts)
    assert values == texts
    assert "multi option" in said
    assert column(*texts, decimal=",")[0] == [float(text.replace(",", ".")) for text in texts]


@pytest.mark.parametrize(
    "texts", [["1,5", "2,5", "5"], ["1,72", "1,6", "2"], ["1,50", "2,25"], ["4,1", "1,4", "4"]]
)
def test_decimal_commas_are_not_lists(texts):
    assert column(*texts) == ([float(text.replace(",", ".")) for text in texts], "")


TRAVEL = (
    "travel,home\n"
    + "Bike;Walk,town\nWalk,town\nCar,farm\nBus;Car,farm\nBike,town\nWalk;Bus,town\n" * 9
)


def test_several_answers_to_a_cell(cli):
    assert (
        "'travel'. To keep them whole, add --no-multi"
        in cli("fit t.csv --rank 2", content=TRAVEL)[1]
    )
    assert column("Paris, France", "Lyon, France", "Oslo")[1] == ""
    table, said = read(TRAVEL + ",farm\n", multi=["travel"])
    assert list(table) == [*(f"travel: {x}" for x in ("Bike", "Bus", "Car", "Walk")), "home"]
    assert table["travel: Bus"][-7:] == ["no", "no", "no", "yes", "no", "yes", None]
    assert not said
    codes = read('x,y\n"1,10",a\n2,b\n"1,2",a\n', multi=["x"])[0]
    assert list(codes.items())[2] == ("x: 10", ["yes", "no", "no"])


def test_a_model_of_options_reads_and_fills_the_column_that_they_came_from(cli):
    cli("fit t.csv --rank 2 --multi travel -o m.npz", content=TRAVEL)
    content = "home,travel\n,car; Bus\ntown,\n"
    filled = cli("impute m.npz t.csv", content=content)[0]
    assert filled.startswith(b"home,travel\nfarm,car; Bus\ntown,")
    assert filled.endswith(b"Walk\n")
    model, frame = load("m.npz"), pd.read_csv("t.csv")
    split = {"travel: Bike": "no", "travel: Bus": "yes", "travel: Car": "yes", "travel: Walk": "no"}
    for rows in "t.csv", frame, {"travel": "Bus;Car"}:
        assert_allclose(np.ravel(model.log_prob(rows, unknown="error"))[0], model.log_prob(split))
    assert model.impute(frame).to_csv(index=False, lineterminator="\n").encode() == filled
    assert list(model.impute("t.csv").to_table()) == ["home", "travel"]
    assert cli("impute m.npz t.csv --columns travel")[0].count(b"\n,car") == 1


def test_missing_codes_and_markers_are_named():
    assert column("1", ".", "0")[0] == [1, None, 0]
    assert "'.', 'NA' as gaps in 'x'" in column("EU", ".", "NA", "APAC")[1]
    assert "gaps, since -99 lies far out: 'x'" in column(1, 2, -99)[1]
    assert column(1, 2, 5, 98, 99)[0] == [1, 2, 5, None, None]
    assert column(*range(20, 50, 3), 999)[0][-1] is None
    assert column(1, 2, -99, missing=[-99]) == ([1, 2, None], "")
    for values in range(11), [*range(9, 100, 10), 999], [18, 60, 99], [-200, -99, 40]:
        assert column(*values)[1] == ""


def test_a_model_that_knows_a_dot_as_a_level_keeps_it(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n.,x\n1,y\n")
    model = fit({"a": [".", "1"], "b": ["x", "y"]}, 1)
    assert model.impute(tmp_path / "t.csv").to_table()["a"].tolist() == [".", "1"]


def test_inspect_and_levels(cli):
    rows = [
        f"{n},{['Agree', 'Neutral', 'Disagree', ''][n % 4]},{'SML'[n % 3]},1" for n in range(40)
    ]
    content = "\n".join(["id,q,size,w", *rows])
    n_rows, found = inspected(cli, content, "--levels", "size=S,M,L", "--weight", "w")
    assert n_rows == 40
    assert found["id"]["use"] == "left out: identifiers, timestamps or free text"
    assert (found["q"]["levels"], found["q"]["gaps"]) == (["Disagree", "Neutral", "Agree"], 10)
    assert (found["size"]["levels"], found["w"]["use"]) == ([*"SML"], "the rows' weights")
    assert b"3 levels; 10 gaps (25%)\n  Disagree | Neutral | Agree" in cli("inspect t.csv")[0]
    assert "outside its declared" in cli("fit t.csv --levels size=S,M", status=1)[1]


def qualtrics(quote):
    ids = ["Q1", "Q2", "Q3", "Q10"]
    marks = [f"{{'ImportId': '{name}'}}" for name in ids]
    marks = marks if quote == "'" else ['"' + mark.replace("'", '""') + '"' for mark in marks]
    rows = [ids, [f"What of {name}?" for name in ids], marks, *[[*"1212"], [*"2121"]] * 6]
    return "\n".join(map(",".join, rows))


@pytest.mark.parametrize("quote", "'\"")
def test_qualtrics_and_short_names(cli, quote):
    def used(*words):
        n_rows, found = inspected(cli, qualtrics(quote), *words)
        assert n_rows == 12
        return [name.split(":")[0] for name in found if found[name]["levels"]]

    assert used("--columns", "Q1", "Q10") == ["Q1", "Q10"]
    assert used("--columns", "Q1..Q3", "--drop", "Q2") == ["Q1", "Q3"]
    assert "begins several columns" in cli("fit t.csv --drop Q", status=1)[1]
    assert "'Q7', which is not" in cli("fit t.csv --columns Q1..Q7", status=1)[1]
    cli("fit t.csv --rank 2 --target Q2 --levels Q1..Q3=2,1 -o m.npz")
    assert load("m.npz").levels["Q3: What of Q3?"] == (2, 1)
    assert b"accuracy: 1" in cli("score m.npz t.csv --target Q2")[0]


LAYOUTS = {
    "aligned": ("   1.000   0.000 \n   0.000   1.000 \n", "   1.000 -99.000 \n", ""),
    "R": ('"1" "No way" "x"\n"2" "Yes" "y"\n', '"3" "No way" NA\n', '"a" "b"\n'),
    "R, tabs": ('"1"\t"No"\t"x"\n"2"\t"Yes"\t"y"\n', '"3"\t"No"\tNA\n', '"a"\t"b"\n'),
    "short rows": ('"No","x"\n"Yes","y"\n"No","x"\n', '"No",\n', '"a","b","Approve","Reject"\n'),
    "colons": ("1::7\n2::8\n", "1::\n", ""),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_are_read_and_written_again(cli, layout):
    rows, gapped, header = LAYOUTS[layout]
    content = header + rows * (1 if layout.startswith("R") else 3) + gapped
    cli("fit t.csv --rank 2 --smoothing 0 --missing -99 -o m.npz", content=content)
    assert load("m.npz").variables == (("a", "b") if header else (0, 1))
    filled = {"aligned": "   1.000       0 \n", "colons": "1::7\n", "short rows": '"No",x\n'}
    filled["R"] = gapped.replace("NA", " x")
    expected = content.removesuffix(gapped) + filled.get(layout, gapped.replace("NA", "x"))
    assert cli("impute m.npz t.csv")[0].decode() == expected
    table = read(cli("predict m.npz t.csv")[0], header=int(bool(header)))[0]
    assert min(table["posterior" if header else 3]) > 0.9


def test_one_column_of_phrases_is_not_split_at_its_spaces():
    assert read("full name\nAnn Lee\nBo Chan\n")[0] == {"full name": ["Ann Lee", "Bo Chan"]}
    assert "only one column" in read("a b c\nx y z\nx y\nx z z\n")[1]


def test_rows_that_disagree_on_their_width_are_refused():
    with pytest.raises(FastPMFError, match="this row has"):
        read("a,b,c\nx,y\nx,z\nw,y,1\nx,y\n")


def test_a_crowd_file_with_other_columns_first(cli):
    rows = [f"H{n // 3},T1,Name it,W{n % 3},{'ab'[n // 3 % 2]}" for n in range(18)]
    content = "\n".join(["HITId,HITTypeId,Title,WorkerId,Answer.label", *rows])
    said = cli("aggregate t.csv", content=content)[1]
    assert "'HITId' as the task, 'WorkerId' as the worker, 'Answer.label' as the label" in said
    assert b"\nH0,a," in cli("aggregate t.csv --long HITId WorkerId Answer")[0]


@pytest.mark.parametrize("sep", ["\t", "::"])
@pytest.mark.parametrize("first", [(1, 2, 3), (1, 2, 5), ("u", "i", 4)])
def test_ratings_with_no_header_are_all_read(cli, sep, first):
    user, item, _ = first
    others = [(user * u, item * i, 1 + u * i % 5) for u in range(1, 6) for i in range(1, 5)]
    content = "\n".join(sep.join(map(str, row)) for row in [first, *others[1:]])
    # The first user has rated every item, if the first line is read.
    assert cli(f"recommend t.csv --rank 1 --user {user}", content=content)[0].count(b"\n") == 1


@pytest.mark.parametrize("label", ["0", "No", "FALSE"])
def test_zero_or_no_is_never_a_tick(label):
    assert column(label, "", label)[0][1] is None


def test_rows_of_totals_and_units_are_named():
    header, rows = "town,price\n", "Oslo,1\nLyon,2\n" * 4
    assert "Left out the last row, as totals" in read(f"{header}{rows}Total,12\n\n")[1]
    assert "skipped the units in line 2" in read(f"{header},$\n{rows}")[1]
    assert read(header + rows)[1] == ""


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_spss_and_stata(cli, kind, monkeypatch):
    codes = {
        "size": [3, 1, 2, 9 if kind == "sav" else "a"],
        "ends": [1, 2, 3, 1],
        "t": [*"xyx", ""],
    }
    labels = {"size": {1: "tiny", 2: "big", 3: "huge"}, "ends": {1: "no", 3: "yes"}}
    declared = {"missing_ranges": {"size": [9]}}
    declared = declared if kind == "sav" else {"missing_user_values": {"size": ["a"]}}
    write = getattr(pyreadstat, f"write_{kind}")
    write(pd.DataFrame(codes), f"t.{kind}", variable_value_labels=labels, **declared)
    data = read_csv(f"t.{kind}")
    assert dict(data.levels) == {"size": ("tiny", "big", "huge"), "ends": (1, 2, 3), "t": (*"xy",)}
    assert data.to_table()["size"].tolist() == ["huge", "tiny", "big", None]
    cli(f"fit t.{kind} --rank 1 -o m.npz")
    assert cli(f"impute m.npz t.{kind}")[0].replace(b'"', b"").endswith(b"tiny,1,x\r\n")
    with pytest.raises(FastPMFError, match="cannot be read as"):
        read(Path(f"t.{kind}").read_bytes()[:150])
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(FastPMFError, match=r"fastpmf\[(spss|stata)\]"):
        read_csv(f"t.{kind}")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16", "utf-16-be", "utf-32"])
def test_a_late_accent_gives_one_encoding(cli, encoding, monkeypatch):
    monkeypatch.setattr(source, "_READ", 256)
    fit({"drink": ["café", "thé"] * 9, "sweet": ["no", "yes"] * 9}, 2).save("m.npz")
    content = "name,drink,sweet\n" + "Al,,no\n" * 400 + "Zoë,,yes\n" * 2
    filled = content.replace(",,no", ",café,no").replace(",,yes", ",thé,yes")
    assert cli("impute m.npz t.csv", content=content.encode(encoding))[0] == filled.encode(encoding)
    monkeypatch.setattr(parts, "LARGE_BYTES", 0)
    assert fit("t.csv", 1).levels["name"] == ("Al", "Zoë")


@pytest.mark.parametrize("shift", range(4))
def test_a_character_across_two_blocks_is_still_utf8(shift, monkeypatch):
    monkeypatch.setattr(source, "_READ", 16)
    assert column("x" * shift, *"✓✓✓😀" * 9, tick_boxes=False)[0][1:] == [*"✓✓✓😀" * 9]


def test_two_encodings_in_one_file_are_refused(monkeypatch):
    monkeypatch.setattr(source, "_READ", 64)
    with pytest.raises(FastPMFError, match="line 103: this is not utf-8"):
        read("a,b\né,1\n".encode() + b"e,2\n" * 100 + b"\xe9,1\n")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.10", "1.1"], None),
        (["1", "2"], [1, 2]),
        ([dt.datetime(2020, 1, 1, 9), dt.datetime(2020, 1, 2)], None),
        ([1, "#SPILL!", 2, "#CALC!"], [1, None, 2, None]),
        (["yes_x000D_\n", "yes", "no"], ["yes", "yes", "no"]),
    ],
)
def test_a_workbooks_cells_keep_their_types(cells, expected, tmp_path):
    book = openpyxl.Workbook()
    for cell in "a", *cells:
        book.active.append([cell, "b" if cell == "a" else 1])
    book.save(path := tmp_path / "t.xlsx")
    assert read_csv(path).to_table()["a"].tolist() == (expected or cells)
    assert np.isfinite(fit(path, 1).log_prob(path, unknown="error")).all()


def test_merged_cells_and_formulas(tmp_path):
    book = openpyxl.Workbook()
    for row in ["Title"], [*"abc"], ["N", 1, 2], [None, 3], ["S", 2, "=B5"]:
        book.active.append(row)
    for span in "A1:C1", "A3:A4", "B4:C4":
        book.active.merge_cells(span)
    book.save(tmp_path / "t.xlsx")
    with pytest.warns(FastPMFWarning, match="formulas in 'C5' have no saved value"):
        table = read_csv(tmp_path / "t.xlsx").to_table()
    assert [each.tolist() for each in table.values()] == [[*"NNS"], [1, 3, 2], [2, 3, None]]


def test_conventions_of_other_programs():
    assert column("1/15/55", "1/15/1955", "1/15/29")[0] == [
        *[dt.date(1955, 1, 15)] * 2,
        dt.date(2029, 1, 15),
    ]
    assert read("PAR1,PAR2\n1,1\n2,2\n")[0] == {"PAR1": [1, 2], "PAR2": [1, 2]}


def test_messages_name_flags_on_the_command_line(cli):
    cli("fit t.csv --rank 1 -o m.npz", content="a,b\nx,1\ny,2\n")
    said = cli("score m.npz t.csv --unknown error", content="a,b\nz,1\n", status=1)[1]
    assert "pass --unknown ignore." in said
    said = cli("fit t.csv --long r v x", content="r,v,x\n1,a,p\n1,a,q\n", status=1)[1]
    assert "or pass --duplicates last." in said


@pytest.mark.parametrize(
    "content",
    [
        'id,travel,happy;;\n"0,bus";car;foot,yes\n"1,bike,no";;\n"2,bus";foot,yes;\n',
        'id,travel,happy\n"0,bus,yes"\n"1,bike,no"\n"2,bus,yes"\n',
        "id;height;happy,\n0;1,5;yes\n1;2;no,\n2;1,7;no\n",
    ],
)
def test_a_file_that_mixes_two_separators_is_refused(content):
    with pytest.raises(FastPMFError, match=r"mixes two separators.* the sep option"):
        read(content)


def test_a_title_with_a_comma_is_no_second_separator():
    table, _ = read("Prices, 2024;\nname, in full;price\nLee, A;1\nChan, B;2\n")
    assert table == {"name, in full": ["Lee, A", "Chan, B"], "price": [1, 2]}


@pytest.mark.parametrize("sep", ["::", " "])
def test_a_first_row_with_leading_zeros_is_no_header(sep):
    table, _ = read("\n".join(f"{n // 2}{sep}{416 + n:07}{sep}{n % 3}" for n in range(6)))
    assert table[1] == [f"{416 + n:07}" for n in range(6)]


@pytest.mark.parametrize("header", ["ab,c\n", "a,b\n"])
@pytest.mark.parametrize(
    ("encoding", "words"),
    [("cp1250", "Plzeň,šťastný"), ("euc_kr", "예,아니오"), ("utf-16-le", "はい,いいえ")],
)
def test_other_encodings_are_read_or_the_option_is_named(header, encoding, words):
    content = (header + f"{words}\n" * 30).encode(encoding)
    expected = read(content, encoding=encoding)[0]
    assert [column[0] for column in expected.values()] == words.split(",")
    try:
        table, said = read(content)
    except FastPMFError as error:
        table, said = None, str(error)
    assert table == expected or "the encoding option" in said


@pytest.mark.parametrize("tail", [b"\n", b" \n"])
def test_one_stray_byte_in_utf8_names_the_option(tail):
    with pytest.raises(FastPMFError, match="the encoding option"):
        read(("a,b\n" + "“yes”,Ángel\nno,José\n" * 50).encode() + b"caf\xe9,x" + tail)
