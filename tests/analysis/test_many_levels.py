"""A choice of rank that a column of many rare levels decides names that column."""

from html import unescape

import numpy as np
import pandas as pd
import pytest

from fastpmf import Design, FastPMFWarning, select_rank
from fastpmf._analysis.selection import many_levels
from fastpmf._cli.main import main


def survey(n_rows=300, n_towns=300, n_items=6):
    """Two clear classes, beside towns that have nothing to do with them."""
    rng = np.random.default_rng(0)
    chance = np.where(rng.random(n_rows) < 0.4, 0.25, 0.75)
    items = {f"q{i}": np.where(rng.random(n_rows) < chance, "yes", "no") for i in range(n_items)}
    shares = 1 / np.arange(1, n_towns + 1)
    towns = rng.choice(n_towns, n_rows, p=shares / shares.sum())
    return pd.DataFrame(items).assign(town=[f"town {i}" for i in towns])


def said(thing):
    return " ".join(str(thing).split())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"criterion": "caic", "shapes": {"town": "free"}, "dependent": [("q0", "q1")]},
        {"design": Design(weight="w")},
    ],
)
def test_the_column_and_the_rank_without_it_are_named(options):
    table = survey().assign(**{"w": np.arange(300) % 3 + 1.0} if "design" in options else {})
    with pytest.warns(FastPMFWarning, match=r"rests on 'town'.* prefers rank 2\..*Leave") as caught:
        selection = select_rank(table, [1, 2, 3], **options)
    assert selection.best.rank == 1
    (warning,) = caught
    assert str(warning.message) in said(selection)


def test_the_rank_without_it_is_what_leaving_it_out_gives():
    table = survey().assign(job=lambda table: table["town"].to_numpy()[::-1])
    for criterion in "bic", "cv":
        rank = select_rank(table.iloc[:, :6], [1, 2], criterion=criterion).best.rank
        with pytest.warns(FastPMFWarning, match=f"'town', 'job'.*Without them.*rank {rank}"):
            select_rank(table, [1, 2], criterion=criterion)


def test_the_page_says_so(tmp_path, capsys):
    survey().to_csv(tmp_path / "s.csv", index=False)
    assert main(["report", str(tmp_path / "s.csv"), "--ranks", "1-2"]) == 0
    page, warned = map(unescape, capsys.readouterr())
    for part in warned, *page.split("Notes for the analyst"):
        assert part.count("Without it, BIC prefers rank 2.") == 1


def test_a_column_that_decides_nothing_is_not_named():
    selection = select_rank(survey(1000, 30), [1, 2, 3], n_init=5)
    assert selection.best.rank == 2
    assert "town" not in said(selection)


@pytest.mark.parametrize(
    "table",
    [survey(n_towns=10), survey(5000, 20), survey(n_towns=16, n_items=20)],
    ids=["few levels", "common levels", "most parameters elsewhere"],
)
def test_an_ordinary_table_is_not_fitted_again(table, monkeypatch):
    monkeypatch.setattr(many_levels, "run", lambda *_: pytest.fail("It was fitted again."))
    assert select_rank(table, [1, 2], n_init=3).best.rank == 2
