"""A model remembers the column that its rows' weights were read from."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from fastpmf import Design, FastPMFError, fit, load, read_csv, select_rank, update
from fastpmf._cli.main import main


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old.csv").write_text("a,b,n\nx,u,3\ny,v,1\n")
    Path("new.csv").write_text("a,b,n\ny,v,4\n")
    Path("plain.csv").write_text("a,b\nx,u\ny,v\n")
    Path("shares.csv").write_text("a,b,n\nx,u,0.3\ny,v,0.1\nx,v,0.2\n")


def test_an_update_and_a_refit_use_the_column_once():
    rows = read_csv("old.csv", weight="n")
    fit(rows, 1, smoothing=0).save("m.npz")
    model, carrying = load("m.npz"), read_csv("new.csv", weight="n")
    for new in "new.csv", carrying, lambda: [carrying], {"a": ["y"], "n": [4]}:
        assert_allclose(update(model, new).marginal("a"), [3 / 8, 5 / 8])
    for old in rows, "old.csv":
        assert_allclose(fit(old, **model.report.settings).marginal("a"), [3 / 4, 1 / 4])
    assert_allclose(fit("old.csv", init=model, smoothing=0).marginal("a"), [3 / 4, 1 / 4])
    with pytest.raises(FastPMFError, match="lack the weight column 'n'"):
        update(model, "plain.csv")
    assert_allclose(update(model, "plain.csv", sample_weight=[1, 1]).marginal("a"), [2 / 3, 1 / 3])


def test_no_column_is_kept_where_it_does_not_give_the_weights():
    rows = read_csv("old.csv", weight="n")
    for model in (
        fit(read_csv("plain.csv"), 1),
        fit(rows, 1, sample_weight=[1, 2]),
        select_rank(rows, [1], sample_weight=[1, 2]).best,
        select_rank(rows, [1], design=Design(cluster="b")).best,
    ):
        assert "sample_weight" not in model.report.settings


@pytest.mark.parametrize(
    "given", ["old.csv --weight", "shares.csv --weight", "shares.csv --design-weight"]
)
def test_score_gives_the_fits_own_likelihood(given, capsys):
    def score(file):
        capsys.readouterr()
        assert main(["score", "m.npz", file, "--json"]) == 0
        return json.loads(capsys.readouterr().out)["log_likelihood"]

    assert main(f"fit {given} n --rank 1 -o m.npz".split()) == 0
    model = load("m.npz")
    assert_allclose(score(given.split()[0]), model.report.log_likelihood)
    assert_allclose(score("plain.csv"), model.log_prob("plain.csv").sum())
