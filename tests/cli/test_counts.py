"""fit --counts."""

from pathlib import Path

import pandas as pd
import pytest

from fastpmf import JointPMF, load
from fastpmf._cli.main import main

TRUTH = JointPMF(
    [0.6, 0.4],
    {name: [[0.9, 0.2], [0.1, 0.8]] for name in ("age", "region", "travel")},
    levels=[[20, 70], ["NA", "EU"], ["bike", "car"]],
)


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = pd.DataFrame(TRUTH.sample(5000, seed=0).to_table())
    pairs = ["age", "region"], ["age", "travel"], ["region", "travel"]
    tables = [rows.groupby(pair).size().reset_index(name="people") for pair in pairs]
    pd.concat(tables).to_csv("tables.csv", index=False)
    rows.to_csv("rows.csv", index=False)


@pytest.mark.parametrize("noise", ["", "--noise 3"])
def test_from_tables_to_a_population_and_to_queries(noise):
    assert main(f"fit tables.csv --counts peo --rank 2 {noise} -o m.npz".split()) == 0
    assert load("m.npz").levels["age"] == (20, 70)
    assert main(["sample", "m.npz", "-n", "5000", "-o", "new.csv"]) == 0
    new = pd.read_csv("new.csv", keep_default_na=False)
    share = ((new.age == 20) & (new.region == "NA")).mean()
    assert share == pytest.approx(TRUTH.marginal("age", "region")[0, 0], abs=0.03)
    model, rows = load("m.npz"), TRUTH.sample(5000, seed=0).to_table()
    assert model.log_prob("rows.csv", unknown="error") == pytest.approx(model.log_prob(rows))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--noise 3", "Name their column with --counts"),
        ("--counts people --weight age", "--weight needs a file of rows"),
        ("--counts people --strata age --bins 4", "Leave out --strata, --bins."),
        ("--counts people --missing 99", "--missing needs"),
        ("--counts people --method em", "--method em needs"),
        ("--counts people --noise -1", "noise must be"),
        ("--counts total", "Name the column of counts with --counts."),
    ],
)
def test_flags_that_cannot_apply(flags, message, capsys):
    assert main(f"fit tables.csv --rank 2 {flags}".split()) == 1
    assert message in capsys.readouterr().err


def test_advice_names_the_flag(capsys):
    Path("noisy.csv").write_text("a,n\nx,5\ny,-2\n")
    assert main(["fit", "noisy.csv", "--counts", "n"]) == 1
    assert capsys.readouterr().err.endswith("standard deviation as --noise.\n")


def test_weighted_counts_get_their_sample_size(capsys):
    tables = pd.read_csv("tables.csv", keep_default_na=False)
    tables.assign(people=tables.people * 1000.37).to_csv("weighted.csv", index=False)
    command = ["fit", "weighted.csv", "--counts", "people", "--rank", "2", "-o", "m.npz"]
    assert main(command) == 1
    assert "--n-rows" in capsys.readouterr().err
    assert main([*command, "--n-rows", "5000"]) == 0
    assert load("m.npz").marginal("age") == pytest.approx(TRUTH.marginal("age"), abs=0.03)
