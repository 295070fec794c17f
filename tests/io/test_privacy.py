"""What is made to be shared holds nothing that only one person gave."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastpmf import Design, Observations, count_marginals, fit, impute_many, update
from fastpmf._cli.main import main
from fastpmf._schema import tally
from tests.io.doors import DOORS, QUICK, N, answers, through, written

pytestmark = pytest.mark.filterwarnings("ignore::fastpmf.FastPMFWarning")

POOL = "(other text)"
SECRETS = re.compile(r"off sick|1,?234,?567\.?|777\.77")


def staff():
    rng = np.random.default_rng(1)
    salary, comment = rng.lognormal(10.5, 0.4, N).round(2), rng.choice(["none", "fine"], N)
    table = answers(salary=salary, comment=comment.astype(object))
    table.loc[7, ["salary", "comment"]] = 1234567.89, "I was off sick in May"
    table.loc[8, "salary"] = 777.77
    return table


def header(saved):
    stream = io.BytesIO()
    saved.save(stream)
    return np.load(io.BytesIO(stream.getvalue()))["header"].tobytes().decode()


@pytest.mark.parametrize("door", DOORS)
def test_a_models_file_and_samples(door, tmp_path):
    model = through(door, staff(), tmp_path, 2)
    assert model.levels["comment"] == (POOL, "fine", "none")
    assert not SECRETS.search(header(model))
    drawn = model.sample(20_000, seed=0).to_table()["salary"]
    assert 777.77 < drawn.min() < 5000 < 10**6 < drawn.max() < 1234567


@pytest.mark.parametrize("door", ["large file", "parts"])
def test_a_stream_of_more_values_than_are_kept(door, tmp_path, monkeypatch):
    for name, size in ("_MOST_LABELS", 200), ("_SAMPLE", 100), ("_ENDS", 10):
        monkeypatch.setattr(tally, name, size)
    assert not SECRETS.search(header(through(door, staff(), tmp_path)))


@pytest.mark.parametrize("door", ["frame", "observations"])
def test_a_column_that_is_named_is_still_pooled(door, tmp_path):
    for options in {"shapes": {"comment": "free"}}, {"dependent": [["comment", "q0"]]}:
        assert not SECRETS.search(header(through(door, staff(), tmp_path, 2, **options)))


def test_an_extreme_just_past_a_given_edge():
    assert not SECRETS.search(header(fit(staff(), 1, bins={"salary": [780, 50_000, 1_230_000]})))


def test_a_stream_of_observations_that_were_read_apart():
    parts = [Observations.from_table(part) for part in (staff()[:300], staff()[300:])]
    assert not SECRETS.search(header(fit(lambda: parts, 1, **QUICK)))


def test_counts_updates_and_designs():
    table = staff()
    assert not SECRETS.search(header(count_marginals(table)))
    assert not SECRETS.search(header(update(fit(table[10:], 2, **QUICK), table)))
    assert not SECRETS.search(repr(update(fit(table[10:], 2, **QUICK), table[7:8]).levels))
    # A design's weight may be whole, and still stands for one person.
    assert not SECRETS.search(header(fit(table.assign(n=250), 1, design=Design(weight="n"))))


@pytest.mark.parametrize(
    "flags", ["", "--by comment salary --shapes hours=normal", "--covariates comment"]
)
def test_the_page(flags, tmp_path):
    table = staff().assign(hours=(np.arange(N) % 50).astype(object))
    table.loc[9, "hours"] = "off sick all year"
    flags = flags.split()
    page = tmp_path / "page.html"
    command = ["report", str(written(table, tmp_path)), "--ranks", "2", "-o", str(page), *flags]
    assert main(command) == 0
    assert not SECRETS.search(page.read_text())


def test_unseen_text_counts_as_the_pool_which_is_never_written():
    typed = [f"{word} {other}" for word in "abcdefghijklmn" for other in "abcdefghijklmnop"]
    comment = [*typed, *["fine"] * 200, *["none"] * 100, *[None] * (N - 300 - len(typed))]
    table = answers(comment=np.random.default_rng(0).permutation(np.array(comment, object)))
    model = fit(table, 1, **QUICK)
    assert model.marginal("comment").argmax() == model.levels["comment"].index(POOL)
    assert model.log_prob({"comment": "new"}, unknown="error") == model.log_prob({"comment": POOL})
    assert set(model.predict(table, "comment")) == {"fine"}
    filled = [
        model.impute(table),
        model.impute(table, how="sample"),
        *impute_many(table, 1, rank=2),
    ]
    gaps = table["comment"].isna()
    for each in filled:
        assert each["comment"][~gaps].equals(table["comment"][~gaps])
        assert set(each["comment"][gaps]) <= {"fine", "none"}


def test_what_is_never_pooled():
    table, secret = staff(), "I was off sick in May"
    cells = table[["q0", "comment"]].reset_index().melt("index")
    for data, options in (
        (table, {"target": "comment"}),
        (Observations.from_table(table), {"target": "comment"}),
        (table.astype({"comment": "category"}), {}),
        (table.assign(n=2), {"sample_weight": "n"}),
        (Observations.from_table(table, levels={"comment": ["fine", "none", secret]}), {}),
        (Observations.from_table(table, drop_identifiers=False), {}),
        (Observations.from_long(cells["index"], cells["variable"], cells["value"]), {}),
        (table[:9], {}),
    ):
        assert secret in fit(data, 1, **options).levels["comment"]
    assert Observations.from_table(table).to_table()["comment"][7] == secret


@given(
    seed=st.integers(0, 999),
    n_rows=st.sampled_from([40, 600]),
    scale=st.sampled_from([1e-6, 1, 1e4, 1e12]),
    decimals=st.sampled_from([0, 2, 12]),
)
def test_blurred_bins_still_hold_their_rows(seed, n_rows, scale, decimals):
    values = (np.random.default_rng(seed).standard_t(2, n_rows) * scale * 1000).round(decimals)
    variable = Observations.from_table({"x": values}, bins={"x": 16})._encoded.schema["x"]
    quantiles, distinct = variable.contents.quantiles, np.unique(values)
    assert (variable.positions(variable.array) == np.arange(len(variable.labels))).all()
    assert len(set(variable.positions(values))) == len(variable.labels)
    assert (np.diff(quantiles.ravel()) >= 0).all()
    assert values.min() <= quantiles.min() <= distinct[:2].max()
    assert values.max() >= quantiles.max() >= distinct[-2:].min()
    if decimals == 12:
        assert not {values.min(), values.max()} & {*quantiles.ravel(), *variable.edges}


def test_an_extreme_that_several_share_stays():
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(size=N).clip(-2, 2)})
    quantiles = fit(table, 1)._model.schema["x"].contents.quantiles
    assert (quantiles.min(), quantiles.max()) == (-2, 2)
