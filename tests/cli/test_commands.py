"""Each command, from its arguments to its output."""

import csv
import gzip
import io
import json
import shutil
import signal
import subprocess
import sys

import pytest

from fastpmf import JointPMF, load
from fastpmf._cli.main import main
from tests.conftest import FIXTURES, ROOT

COMMANDS = (
    "inspect",
    "fit",
    "select",
    "show",
    "predict",
    "impute",
    "score",
    "sample",
    "aggregate",
    "recommend",
    "report",
    "update",
)


@pytest.fixture
def run(tmp_path, monkeypatch, capsysbinary):
    """Run a command in a folder with survey.csv and its model, m.npz."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(FIXTURES / "survey.csv", tmp_path)
    shutil.copy(FIXTURES / "model-v1.npz", tmp_path / "m.npz")

    def run(*words, stdin=b"", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        try:
            code = main(list(map(str, words)))
        except SystemExit as stop:
            code = stop.code
        out, err = capsysbinary.readouterr()
        assert code == status, err
        return err.decode() if status else out

    return run


def records(data):
    return list(csv.reader(io.StringIO(data.decode("cp1252"), newline="")))


@pytest.mark.parametrize("method", ["auto", "spa", "cnmf", "em", "ctd"])
def test_every_method_on_votes(public_data, run, method):
    votes = public_data("uci/votes.csv")
    run("fit", votes, "--rank", 4, "--method", method, "-o", "m.npz")
    assert b"17 variables with 4 classes" in run("show", "m.npz")
    predicted = records(run("predict", "m.npz", votes, "--target", "class"))
    accuracy = sum(row[-2] == row[-1] for row in predicted) / 435
    assert (
        json.loads(run("score", "m.npz", votes, "--target", "class", "--json"))["accuracy"]
        == accuracy
        > 0.8
    )
    assert all(map(all, records(run("impute", "m.npz", votes))))


def test_a_survey_export_comes_back_with_boxes_ticked_only_for_those_who_left(public_data, run):
    path = public_data("exports/star-wars.csv")
    run("fit", path, "-o", "m.npz")
    before, after = records(path.read_bytes()), records(run("impute", "m.npz", path))
    assert after[:2] == before[:2]
    for old, new in zip(before[2:], after[2:], strict=True):
        assert [b for a, b in zip(old, new, strict=True) if a] == [a for a in old if a]
        assert new[3:9] == old[3:9] or not any(old[3:])
        # Only a "No" to having seen the films, or to knowing the books, skips questions.
        assert all(new[-5:] if "No" in (new[1], new[-8]) else new[9:])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_output_changes_only_the_gaps(run, encoding):
    text = 'Title é\r\nname;n;note\r\n"é;x";1,5; a \r\n;;\r\n\r\n{};{};"b"\r\né;1,5;c\r\n'.replace(
        "é;1", '"é;x";1'
    )
    given = text.format("?", "").encode(encoding)
    run("fit", "-", "--rank", 1, "-o", "m.npz", "--no-tick-boxes", stdin=given)
    assert run("impute", "m.npz", "-", stdin=given) == text.format('"é;x"', "1,5").encode(encoding)


def test_formulas_stay_text_in_cells_that_we_write(run):
    JointPMF([1], {"=a": [[1]], "b": [[1]], "c": [[1]]}, levels=[["=1+1"], [-1], ["@x"]]).save(
        "m.npz"
    )
    assert run("sample", "m.npz", "-n", 1) == b"'=a,b,c\n'=1+1,-1,'@x\n"
    assert run("impute", "m.npz", "-", stdin=b"=a,b,c\n?,?,@x\n") == b"=a,b,c\n'=1+1,-1,@x\n"
    assert (
        run("predict", "m.npz", "-", "--target", "c", stdin=b"b\n-1\n")
        == b"b,predicted_c\n-1,'@x\n"
    )


def test_predict_adds_columns_under_both_header_rows(run):
    run("predict", "m.npz", "survey.csv", "--proba", "-o", "out.csv.gz")
    with gzip.open("out.csv.gz") as stream:
        top, sub, first, *_ = records(stream.read())
    assert top[-4:] == ["latent_class", "posterior", "p_class_0", "p_class_1"]
    assert sub[-5:] == ["Response", "", "", "", ""]
    assert first[-3] == first[-2 + int(first[-4])]


def test_models_and_samples_go_through_pipes(run):
    model = run(
        "fit",
        "-",
        "--rank",
        2,
        "--seed",
        3,
        "--threads",
        1,
        "-o",
        "-",
        stdin=run("sample", "m.npz", "-n", 99),
    )
    shown = json.loads(run("show", "-", "--json", stdin=model))
    assert (shown["rank"], shown["report"]["settings"]["seed"]) == (2, 3)
    assert shown["weights"] == load(io.BytesIO(model)).weights.tolist()


def test_reading_options(run):
    content = b"x,1,9,2\ny,2,1,3\nx,9,1,1\n"
    options = "--no-header", "--drop", 2, "--weight", 3, "--missing", 9, "--smoothing", 0
    run("fit", "-", "--rank", 1, *options, "-o", "m.npz", stdin=content)
    assert load("m.npz").marginal(1) == pytest.approx([0.4, 0.6], abs=1e-14)
    assert run("impute", "m.npz", "-", stdin=content) == content.replace(b"x,9", b"x,2")


def test_long_format(run):
    content, long = b"u,q,v\na,x,1\nb,x,1\nb,y,2\n", ("--long", "u", "q", "v")
    run("fit", "-", "--rank", 1, *long, "-o", "m.npz", stdin=content)
    assert run("impute", "m.npz", "-", *long, stdin=content) == b"u,x,y\na,1,2\nb,1,2\n"
    assert (
        run("predict", "m.npz", "-", "--target", "y", *long, stdin=content)
        == b"u,predicted_y\na,2\nb,2\n"
    )


def test_select_and_html(run):
    found = json.loads(run("select", "survey.csv", "--ranks", "1-2", "--json", "-o", "best.npz"))
    assert (found["best"], found["table"]["rank"], load("best.npz").rank) == (2, [1, 2], 2)
    assert b"Pets?: Cat" in run("show", "best.npz", "--html", "-")


def test_aggregate(run, tmp_path):
    answers = b"worker,label,task\n" + b"".join(
        b"%d,%s,t%d\n" % (w, b"xy"[t : t + 1], t) for w in range(3) for t in range(2)
    )
    assert [row[:2] for row in records(run("aggregate", "-", stdin=answers))] == [
        ["task", "label"],
        ["t0", "x"],
        ["t1", "y"],
    ]
    (tmp_path / "gold.csv").write_text("task,label\nt0,y\n")
    assert (
        json.loads(run("aggregate", "-", "--gold", "gold.csv", "--json", stdin=answers))["label"][0]
        == "y"
    )


def test_recommend(run):
    ratings = b"userId,movieId,rating\n1,10,5\n2,10,4.5\n2,20,4.5\n2,30,1\n"
    listed = run("recommend", "-", "--user", 1, "--save", "r.npz", stdin=ratings)
    assert [row[:2] for row in records(listed)[1:]] == [["1", "20"], ["1", "30"]]
    assert run("recommend", "r.npz") == listed


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fit", "absent.csv"], "absent.csv: No such file"),
        (["fit", "ragged.csv"], "ragged.csv, line 4: this row has 1 cells"),
        (["fit", "m.npz"], "m.npz: this is a zip archive"),
        (
            ["fit", "survey.csv", "--target", "Hapy"],
            "survey.csv: There is no variable 'Hapy'. Did you mean 'Happy'?",
        ),
        (["fit", "survey.csv", "--rank", 0], "rank must be at least 1"),
        (["impute", "survey.csv", "survey.csv"], "survey.csv is not a fastpmf file"),
        (["impute", "m.npz", "other.csv"], "other.csv: The data has none of the model's variables"),
        (["aggregate", "other.csv"], "other.csv: it needs 3 columns"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_the_output_whole(run, tmp_path, words, message):
    (tmp_path / "ragged.csv").write_text("a,b\n1,2\n1,2\n3\n")
    (tmp_path / "other.csv").write_text("a,b\n1,2\n")
    (tmp_path / "out").write_text("old")
    (line,) = run(*words, "-o", "out", status=1).splitlines()
    assert message in line
    assert (tmp_path / "out").read_text() == "old"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(run, command):
    assert f"example:\n  fastpmf {command} ".encode() in run(command, "--help")
    assert len(run(command, status=2).splitlines()) == 1


def test_help_does_not_import_numba():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fastpmf", "--help"],
        capture_output=True,
        cwd=ROOT,
        check=True,
    )
    assert b"COMMAND" in result.stdout
    assert b"numba" not in result.stderr


@pytest.mark.parametrize("status", [130, 141])
def test_ctrl_c_and_a_closed_pipe_end_quietly(status):
    command = [sys.executable, "-m", "fastpmf", "sample", FIXTURES / "model-v1.npz", "-n", "50000"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=ROOT, preexec_fn=default_sigint
    ) as process:
        process.stdout.read(10)
        if status == 130:
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", status)


def default_sigint():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_shapes_bins_and_the_finish_are_flags(run, tmp_path):
    rows = "".join(f"{n % 2},{n % 2 * 9 + n / 97:.2f},{n % 50}\n" for n in range(200))
    (tmp_path / "t.csv").write_text(f"kind,size,age\n{rows}0,,\n")
    flags = "--shapes", "size=normal", "--bins", "age=18,40"
    found = json.loads(run("fit", "t.csv", "--rank", 2, *flags, "-o", "m.npz", "--json"))
    _, size, age = found["variables"]
    assert (size["shape"], age["edges"]) == ("normal", [18, 40])
    assert sorted(size["means"]) == pytest.approx([1.02, 10.03], abs=0.01)
    assert b"do not compare" in run("select", "t.csv", "--ranks", "1-2", *flags)
    filled = records(run("impute", "m.npz", "t.csv", "--columns", "size", "--how", "mean"))[-1]
    assert (float(filled[1]), filled[2]) == (pytest.approx(1.02, abs=0.05), "")
    assert b"finished to predict" in run("fit", "t.csv", "--target", "kind", "--finish", 1)
    assert b"finished" not in run("fit", "t.csv", "--target", "kind", "--finish", "none")
    assert "--bins cannot be 'x'" in run("fit", "t.csv", "--bins", "age=x", status=1)
    assert "COLUMN=VALUE" in run("fit", "t.csv", "--shapes", "normal", "age=free", status=1)


def test_a_file_of_two_columns_is_purchases(run, tmp_path):
    pairs = [(u, i) for u in range(40) for i in range(u % 2, 12, 2) if (u + i) % 5]
    (tmp_path / "two.csv").write_text("user,item\n" + "".join(f"{u},{i}\n" for u, i in pairs))
    (tmp_path / "three.csv").write_text(
        "user,item,day\n" + "".join(f"{u},{i},x\n" for u, i in pairs)
    )
    listed = run("recommend", "two.csv", "--user", 2, "-n", 1, "--save", "r.npz")
    assert [row[:2] for row in records(listed)] == [["user", "item"], ["2", "8"]]
    assert records(listed)[0][2] == "probability"
    assert run("recommend", "r.npz", "--user", 2, "-n", 1) == listed
    assert run("recommend", "three.csv", "--purchases", "--user", 2, "-n", 1) == listed
