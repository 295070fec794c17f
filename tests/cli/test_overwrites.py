"""No command destroys its own input."""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fastpmf import JointPMF, fit, load
from fastpmf._cli import overwrites
from fastpmf._cli.arguments import build_parser
from fastpmf._cli.main import main
from fastpmf.recommender import Recommender

LONG = "--long index variable value"


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """Work in a folder that holds one table in several forms, and its model."""
    monkeypatch.chdir(tmp_path)
    truth = JointPMF([0.6, 0.4], dict.fromkeys("abcd", ((0.9, 0.2), (0.1, 0.8))))
    table = truth.sample(200, seed=0).to_table("pandas").map(["no", "yes"].__getitem__)
    table = table.astype(object).mask(np.eye(200, 4, dtype=bool))
    fit(table, 2, smoothing=1).save("m.npz")
    for name in "data.csv", "data.csv.gz", "other.csv", "text.parquet":
        table.to_csv(name, index=False)
    Path("parts/deep").mkdir(parents=True)
    for name in "data.parquet", "data.pq", "parts/0.parquet", "parts/deep/1.parquet":
        table.to_parquet(name)
    table.to_stata("data.dta", write_index=False)
    table.reset_index().melt("index").dropna().to_csv("long.csv", index=False)
    Path("gold.csv").write_text("task,label\n0,yes\n")
    Path("soft.csv").symlink_to("data.csv")
    Path("here").symlink_to(".")
    os.link("other.csv", "hard.csv")
    return table


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def refusal(capsys):
    def refusal(command):
        before = contents()
        assert main(command.split()) == 1
        assert contents() == before
        return capsys.readouterr().err

    return refusal


@pytest.mark.parametrize(
    ("command", "victim"),
    [
        ("fit data.csv -o data.csv", "the input, data.csv"),
        ("fit data.csv --validation other.csv -o other.csv", "the --validation file"),
        ("select data.csv -o data.csv", "the input"),
        ("report data.csv -o data.csv", "the input"),
        ("report data.csv --save data.csv", "the input"),
        ("show m.npz --html m.npz", "the model, m.npz"),
        ("sample m.npz -o m.npz", "the model"),
        ("predict m.npz data.csv -o m.npz", "the model"),
        ("predict m.npz data.csv -o data.csv", "the input"),
        ("update m.npz data.csv -o data.csv", "the input"),
        ("impute m.npz data.csv -o m.npz", "the model"),
        (f"impute m.npz long.csv {LONG} -o long.csv", "the input"),
        ("impute m.npz data.dta -o data.dta", "the input"),
        ("impute m.npz data.pq -o data.pq", "the input"),
        ("impute m.npz text.parquet -o text.parquet", "the input"),
        ("impute m.npz parts -o parts/0.parquet", "a part of the input, parts"),
        ("fit parts -o parts/deep/1.parquet", "a part of the input"),
        ("aggregate long.csv -o long.csv", "the input"),
        ("aggregate long.csv --gold gold.csv -o gold.csv", "the --gold file"),
        ("recommend long.csv -o long.csv", "the input"),
        ("recommend long.csv --save long.csv", "the input"),
        ("fit data.csv -o ./parts/../data.csv", "the input"),
        ("fit data.csv -o absent/../data.csv", "the input"),
        ("fit data.csv -o here/data.csv", "the input"),
        ("fit data.csv -o soft.csv", "the input"),
        ("fit soft.csv -o data.csv", "the input"),
        ("fit other.csv -o hard.csv", "the input"),
    ],
)
def test_an_output_of_another_kind_is_refused(refusal, command, victim):
    *_, flag, path = command.split()
    said = refusal(command)
    assert f"{flag} {path} would destroy {victim}" in said
    assert f"Give {flag} another path." in said


def test_redirected_streams_are_files_too(refusal, monkeypatch):
    with Path("data.csv").open() as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", stream)
        assert "the input, which stdin reads" in refusal("fit - -o data.csv")
    with Path("data.csv").open("a") as stream, monkeypatch.context() as patch:
        assert "would destroy" in refusal(f"impute m.npz data.csv -o /dev/fd/{stream.fileno()}")
        patch.setattr(sys, "stdout", stream)
        assert "redirected into the input" in refusal("impute m.npz data.csv")


def test_two_outputs_need_two_paths(refusal):
    assert "-o and --save both name" in refusal("report data.csv -o new --save ./new")


@pytest.mark.parametrize("name", ["data.csv", "data.csv.gz", "soft.csv", "data.parquet"])
def test_a_table_is_filled_in_place(table, name):
    assert main(["impute", "m.npz", name, "-o", name]) == 0
    filled = pd.read_parquet(name) if name.endswith(".parquet") else pd.read_csv(name)
    assert filled.notna().all(axis=None)
    assert ((filled == table) | table.isna()).all(axis=None)


def test_a_model_and_a_recommender_replace_themselves():
    assert main(["update", "m.npz", "data.csv", "-o", "m.npz"]) == 0
    assert "400 rows" in str(load("m.npz"))
    Recommender(rank=1).fit([1, 1, 2], ["a", "b", "a"], [5, 3, 4]).save("r.npz")
    assert main(["recommend", "r.npz", "--save", "r.npz"]) == 0
    assert list(Recommender.load("r.npz").recommend(2)) == ["b"]


@pytest.mark.parametrize("output", ["other.csv", "m.npz", "parts/m.npz"])
def test_a_file_that_is_no_input_is_replaced(output):
    for rank in "12":
        assert main(["fit", "parts", "--rank", rank, "--smoothing", "1", "-o", output]) == 0
    assert load(output).rank == 2


def test_every_argument_that_names_a_file_is_checked():
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    actions = [action for parser in commands.choices.values() for action in parser._actions]
    paths = {action.dest for action in actions if action.metavar in ("FILE", "MODEL")}
    assert paths == {*overwrites.INPUTS, *overwrites.OUTPUTS}
