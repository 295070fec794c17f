"""Multiple imputation of a panel."""

import numpy as np
import pandas as pd
import pytest

from fastpmf import Design, impute_many

pytestmark = pytest.mark.filterwarnings("ignore:Binned")
DESIGN = Design(cluster="patient")


def panel(n_visits):
    rng, who = np.random.default_rng(0), np.arange(900 // n_visits).repeat(n_visits)

    def lasting():
        return rng.normal(size=900)[who]

    treated = rng.random(900) < 0.5
    whole = pd.DataFrame(
        {
            "smokes": np.where(lasting() > 0, "yes", "no"),
            "height": (170 + 9 * lasting()).round(1),
            "pressure": (120 + 10 * lasting() - 8 * treated + rng.normal(0, 4, 900)).round(),
            "pain": 1.0 * (2 * lasting() + rng.normal(size=900) > 0),
            "noise": rng.normal(size=900),
            "coin": 1.0 * (rng.random(900) < 0.5),
        }
    )
    table = whole.mask(rng.random(whole.shape) < 0.3)
    return [each.assign(patient=who, treated=treated) for each in (whole, table)]


def likeness(table, name):
    return 1 - table.groupby("patient")[name].var().mean() / table[name].var()


def effect(table):
    return table.groupby("treated")["pressure"].mean().diff().iloc[-1]


@pytest.mark.parametrize(("n_visits", "finish"), [(9, "auto"), (2, "auto"), (9, None)])
def test_a_patients_rows_stay_as_alike_as_they_were(n_visits, finish):
    whole, table = panel(n_visits)
    tables = impute_many(table, 4, design=DESIGN, finish=finish)
    for filled in tables:
        assert filled.where(table.notna()).equals(table)
        assert (filled.groupby("patient")[["smokes", "height"]].nunique() == 1).all(axis=None)
    # The last two columns have no likeness, and must gain none.
    for name in "pressure", "pain", "noise", "coin":
        kept = np.mean([likeness(filled, name) for filled in tables])
        assert kept == pytest.approx(likeness(whole, name), abs=0.12 if n_visits == 2 else 0.08), (
            name
        )
    if finish:
        assert np.mean(list(map(effect, tables))) == pytest.approx(effect(whole), abs=1)


def test_clusters_of_one_row_copy_nothing():
    _, table = panel(1)
    (filled,) = impute_many(table, 1, rank=1, design=DESIGN)
    assert filled["height"][table["height"].isna()].std() == pytest.approx(9, abs=2)
