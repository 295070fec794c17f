"""--skipped, through the commands."""

import numpy as np
import pandas as pd
import pytest

from fastpmf import load
from fastpmf._cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::fastpmf.FastPMFWarning")


@pytest.fixture
def loans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    has = np.arange(200) % 4 == 0
    sizes = np.where(np.arange(200) % 3 == 0, "large", "small")
    table = pd.DataFrame(
        {"loan": np.where(has, "some", "zero"), "size": np.where(has, sizes, None)}
    )
    table.to_csv("loans.csv", index=False)
    return table


@pytest.fixture
def run():
    def run(command):
        assert main(command.split()) == 0

    return run


def test_gaps_are_left_and_drawn(loans, run):
    run("fit loans.csv --rank 2 --skipped size -o m.npz")
    run("impute m.npz loans.csv -o filled.csv")
    assert pd.read_csv("filled.csv").equals(pd.read_csv("loans.csv"))
    run("sample m.npz --rows 1000 --seed 0 -o new.csv")
    new = pd.read_csv("new.csv")
    assert list(new) == list(loans)
    assert (new["size"].isna() == (new.loan == "zero")).mean() > 0.99


def test_long_data_select_and_report(loans, run):
    loans.reset_index().melt("index").dropna().to_csv("long.csv", index=False)
    run("select long.csv --long index variable value --ranks 1-2 --skipped size -o m.npz")
    assert load("m.npz").marginal("size: asked") == pytest.approx([0.75, 0.25])
    run("report loans.csv --ranks 1-2 --skipped size -o page.html")
