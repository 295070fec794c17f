"""When a target of numbers is binned."""

import numpy as np
import pandas as pd
import pytest

from fastpmf import FastPMFError, Observations, fit

pytestmark = pytest.mark.filterwarnings("ignore:Binned")

SOURCES = {
    "table": lambda table: table,
    "observations": Observations.from_table,
    "stream": lambda table: lambda: iter([table[:100], table[100:]]),
}


@pytest.fixture(params=SOURCES)
def source(request):
    return SOURCES[request.param]


def with_target(values):
    return pd.DataFrame({"x": np.arange(len(values)) % 3, "y": values})


def test_a_fractional_target_is_predicted():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(4000, 2)), columns=["a", "b"])
    table["y"] = table.a + table.b + 0.3 * rng.normal(size=4000)
    model, test = fit(table[:3000], target="y"), table[3000:]
    assert 1 - np.mean((model.expect(test, "y") - test.y) ** 2) / test.y.var() > 0.9


def test_fractions_are_binned(source):
    model = fit(source(with_target(np.arange(320) / 2)), 1, target="y")
    assert len(model.levels["y"]) == 32
    assert model.expect({"x": 0}, "y") == pytest.approx(79.75, abs=0.5)


@pytest.mark.filterwarnings("ignore:Left out as identifiers")
@pytest.mark.parametrize("kind", [int, float])
def test_rare_whole_numbers_are_binned(source, kind):
    # These count up, as an id does.
    data = source(with_target(np.arange(320).astype(kind)))
    assert len(fit(data, 1, target="y", bins={"y": None}).levels["y"]) == 320
    assert len(fit(data, 1, target="y", bins={"y": 8}).levels["y"]) == 8
    model = fit(data, 1, target="y")
    assert len(model.levels["y"]) == 32
    assert fit(data, **model.report.settings).levels == model.levels
    assert fit(data, init=model, target="y").levels == model.levels


def test_common_codes_stay_labels():
    assert len(fit(with_target(np.arange(400) % 40), 1, target="y").levels["y"]) == 40
    weighted = fit(with_target(np.arange(40)), 1, target="y", sample_weight=[10] * 40)
    assert len(weighted.levels["y"]) == 40


def test_fractions_that_were_kept_stay():
    table = with_target(np.arange(100) / 2)
    model = fit(Observations.from_table(table, bin_numbers=False), 1, target="y")
    assert len(model.levels["y"]) == len(fit(table, init=model, target="y").levels["y"]) == 100


@pytest.mark.parametrize("options", [{}, {"dependent": "auto"}, {"bins": {"y": 4}}])
def test_a_target_with_no_values(source, options):
    with pytest.raises(FastPMFError, match="The target 'y' is never observed"):
        fit(source(with_target(np.full(200, np.nan))), target="y", **options)
