"""Gaps that a skip pattern explains."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from fastpmf import FastPMFWarning, fit, fit_many, impute_many, load, update
from fastpmf._cli.main import main
from fastpmf.estimators import PMFImputer

pytestmark = pytest.mark.filterwarnings("ignore:Binned")
SKIP = (("amount", "loan", "no"),)


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    has_loan = rng.random(600) < 0.3
    amount = np.where(has_loan & (rng.random(600) < 0.9), rng.lognormal(9, 0.5, 600), np.nan)
    town = rng.choice([*"abc"], 600)
    return pd.DataFrame({"loan": np.where(has_loan, "yes", "no"), "amount": amount, "town": town})


@pytest.mark.parametrize("how", ["auto", "mean", "sample"])
def test_only_the_skipped_gaps_stay(loans, how):
    model, asked = fit(loans), loans.assign(loan=loans["loan"].mask(loans.index < 50))
    assert model.variables == tuple(loans)
    with pytest.warns(FastPMFWarning, match="'amount' where 'loan' is 'no'.*columns"):
        filled = model.impute(asked, how=how, seed=0)
    assert filled["amount"].isna().equals((filled["loan"] == "no") & loans["amount"].isna())
    assert model.impute(loans, how=how, columns=["amount"])["amount"].notna().all()


def test_one_row_and_the_command_follow_a_saved_model(loans, tmp_path, capsys):
    path, saved, output = (str(tmp_path / name) for name in ("in.csv", "m.npz", "out.csv"))
    loans.to_csv(path, index=False)
    fit(path, 1).save(saved)
    with pytest.warns(FastPMFWarning, match="Left as gaps"):
        assert load(saved).impute({"loan": "no", "amount": None})["amount"] is None
    assert load(saved).impute({"loan": "yes", "amount": None})["amount"] > 0
    main(["impute", saved, path, "-o", output])
    assert "--columns" in capsys.readouterr().err
    assert pd.read_csv(output)["amount"].isna().equals(loans["loan"] == "no")


def test_every_source_shows_the_pattern(loans):
    few = loans.assign(amount=loans["amount"] // 10_000)
    counted = few.value_counts(dropna=False).reset_index()
    models = [
        fit(dd.from_pandas(loans, 3), 1),
        fit(lambda: (loans[:100], loans[100:]), 1),
        fit(loans, 1, sample_weight=np.linspace(0.5, 2, 600)),
        fit(counted, 1, sample_weight="count"),
        *fit_many({"a": few, "b": few[::-1]}, 1).values(),
    ]
    assert [model._model.skips for model in models] == [SKIP] * 6


def test_an_update_keeps_it_until_someone_answers(loans):
    model = update(fit(loans, 1), loans.assign(loan=loans["loan"].replace("yes", "maybe")))
    assert model._model.skips == SKIP
    assert not update(model, {"loan": ["no"], "amount": [9000.0]})._model.skips


def test_who_is_exempt(loans):
    assert not fit(loans, 1, target="amount")._model.skips
    for filled in PMFImputer(1).fit_transform(loans), *impute_many(loans, 1, rank=1):
        assert filled.notna().all(axis=None)


@pytest.mark.parametrize("share", [0.2, 0.6, 0.97])
def test_chance_and_split_forms_make_no_pattern(share):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(8, size=(300, 40)), dtype=float)
    table.iloc[:, 20:] = table.iloc[:, 20:].mask(rng.random((300, 20)) < share)
    table[0], table[1] = table[0].mask(table.index < 150), table[1].mask(table.index >= 150)
    assert fit(table, 1).impute(table).notna().all(axis=None)
