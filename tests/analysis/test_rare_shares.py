"""The intervals of shares at or near 0 and 1."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binom, binomtest

from fastpmf import Design, diagnostics, fit
from fastpmf._analysis.errors.inference import share_limits
from fastpmf._analysis.errors.uncertainty import means_of
from fastpmf.structural import outcomes

pytestmark = pytest.mark.filterwarnings("ignore:Some probabilities are at 0 or 1")
ITEMS = list("abcde")
WAYS = [diagnostics.standard_errors, partial(diagnostics.bootstrap, n_draws=50)]


@pytest.fixture
def rows():
    """Classes of 70 and 50 rows. Nobody in the first has `f` or an `event`."""
    rng, is_second = np.random.default_rng(0), np.arange(120) < 50
    table = {name: rng.random(120) < np.where(is_second, 0.97, 0.03) for name in ITEMS}
    table |= {"f": is_second & (rng.random(120) < 0.5), "event": np.arange(120) < 6}
    return pd.DataFrame(table)


def limit_of_none(n_rows, reach=1.96):
    return reach**2 / (n_rows + reach**2)


@pytest.mark.parametrize("count", [0, 1, 4, 38, 40])
def test_a_rare_share_gets_wilsons_interval(count):
    share = np.array(count / 40)
    found = share_limits(share, share, share, np.array(40.0), 1.959964)
    assert_allclose(found, binomtest(count, 40).proportion_ci(method="wilson"), atol=1e-6)


def test_a_common_share_keeps_its_own_interval():
    assert share_limits(*np.array([0.5, 0.49, 0.51, 40]), 1.96) == (0.49, 0.51)


@pytest.mark.parametrize("options", [{"smoothing": 0}, {}, {"dependent": [("e", "f")]}])
@pytest.mark.parametrize("way", WAYS)
def test_an_answer_that_nobody_in_a_class_gave(rows, way, options):
    found = way(fit(rows[[*ITEMS, "f"]], 2, **options), rows)
    shares, mean = found.factors["f"], means_of(found)["f"]
    assert_allclose([shares.low[1, 0], 1 - shares.high[0, 0]], 0, atol=1e-3)
    assert_allclose([shares.high[1, 0], 1 - shares.low[0, 0]], limit_of_none(70), rtol=0.05)
    assert_allclose(mean.high - mean.low, shares.high[1] - shares.low[1])


@pytest.mark.parametrize("way", WAYS)
def test_the_size_is_that_of_the_rows_that_answered(rows, way):
    rows["f"] = rows["f"].astype(float).mask(rows.index >= 70)
    found = way(fit(rows[[*ITEMS, "f"]], 2, smoothing=0), rows)
    assert found.factors["f"].high[1, 0] == pytest.approx(limit_of_none(20), rel=0.02)


@pytest.mark.parametrize("is_design", [False, True])
def test_frequencies_add_to_the_size_and_unequal_weights_take_from_it(rows, is_design):
    rows["w"] = np.where(rows.index % 10, 1, 11)
    options = {"design": Design("w")} if is_design else {"sample_weight": "w"}
    model = fit(rows[[*ITEMS, "f", "w"]], 2, smoothing=0, **options)
    expected = limit_of_none(140**2 / (63 + 7 * 11**2), 1.98) if is_design else limit_of_none(140)
    found = [way(model, rows).factors["f"].high[1, 0] for way in WAYS]
    found.append(outcomes(model, rows, "event").table["high"][2])
    assert_allclose(found, expected, rtol=0.03)


def test_an_outcome_that_nobody_in_a_class_has(rows):
    found = outcomes(fit(rows[ITEMS], 2), rows, "event")
    low, high = found.table["low"], found.table["high"]
    assert_allclose([low[2], 1 - high[0]], 0, atol=1e-12)
    assert_allclose([high[2], 1 - low[0]], limit_of_none(70), rtol=0.02)
    assert ((low >= 0) & (high <= 1)).all()


def test_two_classes_without_an_outcome_do_not_differ_in_it():
    rng, kind = np.random.default_rng(0), np.repeat([0, 1, 2], [300, 200, 100])
    is_likely = np.array([[1] * 8, [1] * 4 + [0] * 4, [0] * 8], bool)[kind]
    rows = pd.DataFrame(rng.random((600, 8)) < np.where(is_likely, 0.99, 0.01))
    found = outcomes(fit(rows, 3), rows.assign(event=rows.index >= 550), "event").contrasts
    assert found["p_value"][3] > 0.5
    assert_allclose([-found["low"][3], found["high"][3]], 0.012, atol=0.002)


@pytest.mark.parametrize("share", [0.005, 0.02, 0.05, 0.1, 0.15])
def test_stretched_normal_intervals_cover_a_small_share(share):
    counts = np.arange(101)
    seen = counts / 100
    halves = 1.96 * np.sqrt(seen * (1 - seen) / 100)
    low, high = share_limits(seen, seen - halves, seen + halves, np.array(100.0), 1.96)
    assert binom.pmf(counts, 100, share) @ ((low <= share) & (share <= high)) > 0.95
