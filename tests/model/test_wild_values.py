"""A few absurd values among a number's many."""

import re

import numpy as np
import pandas as pd
import pytest

from fastpmf import FastPMFWarning, fit, load
from fastpmf._cli.main import main


def salaries(joke):
    rng = np.random.default_rng(0)
    senior = rng.random(400) < 0.5
    salary = rng.integers(200, 500, 400) * 100 + 30_000 * senior
    salary[7] = joke
    answers = {f"q{n}": np.where(senior ^ (rng.random(400) < 0.1), "y", "n") for n in range(4)}
    return pd.DataFrame({"salary": salary, **answers})


@pytest.mark.parametrize("joke", [10**18 - 1, -(10**9)])
@pytest.mark.parametrize("is_stream", [False, True])
def test_the_value_is_named_and_summaries_give_medians(joke, is_stream, tmp_path):
    table = salaries(joke)
    with pytest.warns(FastPMFWarning, match=f"{joke} in 'salary'") as caught:
        fit((lambda: (table[:99], table[99:])) if is_stream else table, 2).save(tmp_path / "m.npz")
    assert len(caught) == 1
    model = load(tmp_path / "m.npz")
    medians = sorted(map(int, re.findall(r"salary: median (\d+),\d+, quartiles", str(model))))
    assert medians == pytest.approx([35, 65], abs=3)
    assert "salary: median (quartiles)" in model._repr_html_()


def test_the_page_gives_medians(tmp_path, capsys):
    salaries(10**18 - 1).to_csv(path := tmp_path / "in.csv", index=False)
    main(["report", str(path), "--ranks", "2", "-o", str(tmp_path / "page.html")])
    page = (tmp_path / "page.html").read_text()
    assert "salary: median (quartiles)" in page
    assert "everyone's median" in page
    assert not re.search(r"\de\+1\d", page)
    assert "--missing" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:Binned")
def test_long_tails_and_heaps_keep_their_means():
    rng = np.random.default_rng(0)
    table = {
        "wealth": rng.lognormal(10, 2.5, 3000),
        "claims": rng.pareto(1.1, 3000) * (rng.random(3000) < 0.1),
        "year": rng.normal(2000, 3, 3000).round(1) * (rng.random(3000) < 0.7),
        "size": np.where(rng.random(3000) < 0.02, 1e6, 1) * rng.normal(10, 1, 3000),
    }
    assert "median" not in str(fit(table, 1))
