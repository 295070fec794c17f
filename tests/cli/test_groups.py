"""Groups and normal variables through the commands, the page and the plot."""

import io
import json
import re
import shlex
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastpmf import diagnostics, fit, load, plot, update
from fastpmf._cli import names
from fastpmf._cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::fastpmf.FastPMFWarning")
NUMBERS, GROUPS = ["maths, mental", "reading", "art"], [("maths, mental", "reading"), ("x", "y")]
FLAGS = "--shapes normal --dependent 'maths, mental,read' x,y --n-init 2"


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """Write scores.csv, and the same rows as a folder of Parquet."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    second, noise = rng.random(600) < 0.35, rng.normal(size=(600, 3))
    noise[:, 1] = 0.8 * noise[:, 0] + 0.6 * noise[:, 1]
    rows = pd.DataFrame((50 + 10 * noise + 35 * second[:, None]).round(3), columns=NUMBERS)
    for name in "xy":
        rows[name] = np.where(rng.random(600) < 0.3 + 0.4 * second, "yes", "no")
    rows = rows.mask(rng.random(rows.shape) < 0.05)
    rows.to_csv("scores.csv", index=False)
    Path("parts").mkdir()
    rows[:300].to_parquet("parts/0.parquet", index=False)
    rows[300:].to_parquet("parts/1.parquet", index=False)
    return rows


@pytest.fixture
def run(capsysbinary):
    def run(command, status=0):
        code = main([*shlex.split(command), "--threads", "1"])
        out, err = capsysbinary.readouterr()
        assert code == status, err
        return (err if status else out).decode()

    return run


def test_a_whole_name_wins_over_a_comma():
    known = ["a", "b", "a,b", "c, d", "e1", "e2", "e3"]
    assert names.groups(["a,b,c, d", "b, a", "e1..e3"], known) == [
        ["a,b", "c, d"],
        ["b", "a"],
        ["e1", "e2", "e3"],
    ]
    assert names.groups(["auto"], known) == "auto"
    assert names.groups(["auto"], ["auto"]) == [["auto"]]


@pytest.mark.parametrize("file", ["scores.csv", "parts"])
@pytest.mark.parametrize("shapes", ["normal", "auto"])
def test_fit_gives_the_model_of_python(rows, run, file, shapes):
    flags = FLAGS.replace("normal", shapes) + " --variances equal" * (shapes == "normal")
    shown = json.loads(run(f"fit {file} --rank 2 --smoothing 0 {flags} --json -o m.npz"))
    options = {"variances": "equal"} if shapes == "normal" else {}
    model = fit(rows, 2, shapes=shapes, dependent=GROUPS, smoothing=0, n_init=2, **options)
    assert load("m.npz").levels == model.levels
    assert_allclose(shown["report"]["log_likelihood"], model.report.log_likelihood, rtol=1e-6)
    numbers, labels = json.loads(run("show m.npz --json"))["groups"]
    assert [tuple(numbers["variables"]), tuple(labels["variables"])] == GROUPS
    assert_allclose(numbers["covariances"], model.moments(*GROUPS[0])[1], rtol=1e-3)
    assert_allclose(np.sum(labels["table"], axis=1), model.factors["x"], rtol=1e-3)


def test_long_data_has_groups_of_its_variables(rows, run):
    rows[["x", "y"]].reset_index().melt("index").dropna().to_csv("long.csv", index=False)
    run("select long.csv --long index variable value --ranks 1 --dependent x,y -o m.npz")
    assert load("m.npz").dependent == (("x", "y"),)


@pytest.mark.parametrize("file", ["scores.csv", "parts"])
def test_queries_use_the_exact_values(rows, run, file):
    def read(command):
        return pd.read_csv(io.StringIO(run(command)))

    run(f"select scores.csv --ranks 2 {FLAGS} -o m.npz")
    model = load("m.npz")
    total = json.loads(run(f"score m.npz {file} --json"))["log_likelihood"]
    assert_allclose(total, model.log_prob(rows).sum(), rtol=1e-12)
    posterior = read(f"predict m.npz {file}")["posterior"]
    assert_allclose(posterior, model.posterior(rows).max(axis=1), atol=1e-6)
    chances = read(f"predict m.npz {file} --target reading --proba").filter(regex="^p_")
    assert_allclose(chances, model.predict_proba(rows, "reading"), atol=1e-6)
    filled = read(f"impute m.npz {file} --how mean --columns reading")["reading"]
    assert_allclose(filled, rows["reading"].fillna(pd.Series(model.expect(rows, "reading"))), 1e-4)
    drawn = read("sample m.npz -n 3000")
    assert_allclose(drawn[NUMBERS].corr(), rows[NUMBERS].corr(), atol=0.03)
    run(f"update m.npz {file} -o new.npz")
    assert_allclose(load("new.npz").moments(*NUMBERS)[1], update(model, rows).moments(*NUMBERS)[1])


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--dependent x,nobody", "--dependent names 'nobody', which is not a column"),
        ("--dependent 'maths, mental'", "A group in --dependent needs two"),
        ("--dependent x,y --method spa", "fit --dependent: .* as independent, .* --dependent out"),
        ("--variances equal --method spa", "Leave --variances equal out"),
    ],
)
def test_errors_name_the_flags(rows, run, flags, said):
    assert re.search(said, run(f"fit scores.csv --rank 2 {flags}", status=1))


def test_the_page_has_means_correlations_and_a_cure(rows, run):
    page = unescape(run("report scores.csv --ranks 2 --shapes normal --n-init 2 --save m.npz"))
    means, covariances = load("m.npz").moments("art")
    cell = (
        rf"<th>art</th><td>{means[0, 0]:.2f} \({covariances[0, 0, 0] ** 0.5:.2f}\) <small>(\S+) to"
    )
    assert 0.3 < means[0, 0] - float(re.search(cell, page)[1]) < 2
    assert "fit with --dependent 'maths, mental,reading" in page
    assert "Correlation within" not in page
    assert "held fixed" not in page
    assert all(f'id="{anchor}"' in page for anchor in re.findall('href="#(.*?)"', page))

    page = unescape(run(f"report scores.csv --ranks 2 {FLAGS}"))
    assert re.search(r"<th>maths, mental and reading</th><td>0\.[78]\d</td>", page)
    assert "takes answers to be independent" not in page
    assert "Of 8 such pairs" in page


def test_a_collapse_is_marked_and_its_remedy_is_a_flag(rows, run):
    rows["art"] = rows["art"].mask(rows.index % 2 == 0, 0)
    rows[["art"]].to_csv("heaped.csv", index=False)
    common = "heaped.csv --shapes normal --n-init 20"
    page = run(f"report {common} --ranks 1 --rank 2 --save m.npz")
    assert "2 (collapsed)" in page
    assert "locally identified" not in page
    for text in page, run(f"select {common} --ranks 1-2"), run("show m.npz"):
        assert re.search(r"--variances equal,\sor\sfor\sratings\s--shapes ordinal", text)
        assert "variances=" not in text


@pytest.mark.parametrize("unit", [1, 1000])
def test_profile_lines_draw_exact_means(rows, unit):
    rows = rows[NUMBERS].assign(art=rows["art"] * unit)
    model = fit(rows, 2, shapes="normal", smoothing=0, n_init=2)
    ax = plot.profile_lines(model, uncertainty=diagnostics.standard_errors(model, rows))
    means = model.moments(*NUMBERS)[0]
    if unit > 1:
        means = (means - rows.mean().to_numpy()) / rows.std().to_numpy()
    assert_allclose([line.get_ydata() for line in ax.lines], means, atol=0.02 * (unit > 1))
    low, high = np.array(ax.collections[0].get_segments())[..., 1].T
    assert ((low < ax.lines[0].get_ydata()) & (ax.lines[0].get_ydata() < high)).all()
