"""The one rule for ids, timestamps and free text, in frames, files and streams."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import FastPMFWarning, Observations, fit, read_csv
from fastpmf._cli.main import main
from fastpmf._io.files import delimited
from fastpmf._io.streams import parts

pytestmark = pytest.mark.filterwarnings("ignore::fastpmf.FastPMFWarning")


def answers(n_rows, rng, sizes=(0.6, 0.3, 0.1)):
    chances = np.array([[0.05] * 8, [0.95] * 4 + [0.05] * 4, [0.95] * 8])
    classes = rng.choice(3, n_rows, p=sizes)
    cells = np.where(rng.random((n_rows, 8)) < chances[classes], "Yes", "No")
    return pd.DataFrame(cells, columns=[f"q{n}" for n in range(8)])


def minutes(n, rng):
    """Times in order, of which about a tenth tie."""
    return pd.Timestamp("2025-05-06") + pd.to_timedelta(np.cumsum(rng.random(n) < 0.9), "min")


USELESS = {
    "row number": lambda n, rng: np.arange(1, n + 1),
    "counts down": lambda n, rng: np.cumsum(rng.integers(1, 900, n))[::-1],
    "shuffled number": lambda n, rng: rng.permutation(n),
    "two rows each": lambda n, rng: np.arange(n) // 2,
    "account": lambda n, rng: 10**9 + rng.choice(10**9, n, replace=False),
    "key": lambda n, rng: [f"R_{x:x}" for x in rng.integers(2**40, size=n)],
    "time": minutes,
    "time as text": lambda n, rng: minutes(n, rng).strftime("%d/%m/%Y %H:%M"),
    "day": lambda n, rng: pd.date_range("1990-01-13", periods=n).date,
    "remark": lambda n, rng: [f"I said {i}" if i % 4 else "nothing" for i in range(n)],
}


def through(door, frame, folder):
    if door == "frame":
        return fit(frame, 2, n_init=2)
    if door == "parts":
        return fit(lambda: (frame[n : n + 37] for n in range(0, len(frame), 37)), 2, n_init=2)
    frame.to_csv(folder / "t.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        if door == "large file":
            patch.setattr(parts, "LARGE_BYTES", 0)
            patch.setattr(delimited, "_CHUNK_BYTES", 4000)
            patch.setattr(delimited, "_BYTES_PER_COLUMN", 1)
        return fit(folder / "t.csv", 2, n_init=2)


DOORS = "frame", "parts", "file", "large file"


@given(
    n_rows=st.integers(40, 5000),
    kinds=st.sets(st.sampled_from(list(USELESS)), min_size=1),
    door=st.sampled_from(DOORS),
    seed=st.integers(0, 999),
)
def test_they_do_not_change_the_model(tmp_path_factory, n_rows, kinds, door, seed):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("t")
    plain = answers(n_rows, rng)
    padded = plain.copy()
    for kind in sorted(kinds):
        n_cells = rng.choice([20, n_rows, rng.integers(20, n_rows)])
        rows = np.sort(rng.choice(n_rows, n_cells, replace=False))
        column = pd.Series(USELESS[kind](n_cells, rng), rows)
        padded.insert(int(rng.integers(8)), kind, column)
    expected, found = (through(door, frame, folder) for frame in (plain, padded))
    assert found.variables == expected.variables
    assert_array_equal(found.weights, expected.weights)
    for name in plain:
        assert_array_equal(found.factors[name], expected.factors[name])


@pytest.mark.parametrize("n_rows", [90, 600])
def test_timestamps_leave_the_class_sizes_alone(n_rows):
    rng = np.random.default_rng(0)
    frame = answers(n_rows, rng).assign(started=minutes(n_rows, rng), ended=minutes(n_rows, rng))
    with pytest.warns(FastPMFWarning, match="timestamps or free text: 'started', 'ended'"):
        model = fit(frame, 3)
    assert_allclose(model.weights, [0.6, 0.3, 0.1], atol=1 / np.sqrt(n_rows))


@pytest.mark.parametrize("door", DOORS)
def test_real_categories_stay_and_other_numbers_are_binned(door, tmp_path):
    rng = np.random.default_rng(0)
    frame = answers(2000, rng).assign(
        product=[f"p{n}" for n in rng.integers(500, size=2000)],
        income=rng.permutation(np.unique(rng.lognormal(11, 1, 2500).astype(int)))[:2000],
        sorted_age=np.sort(rng.integers(18, 90, 2000)),
        few=pd.Series([f"note {n}" for n in range(19)]),
    )
    levels = through(door, frame, tmp_path).levels
    assert len(levels["product"]) == frame["product"].nunique()
    assert len(levels["few"]) == 19
    assert 10 < len(levels["income"]) <= 32
    assert 10 < len(levels["sorted_age"]) <= 32


def test_the_advice_works(tmp_path):
    frame = answers(50, np.random.default_rng(0)).assign(id=range(50))
    frame.to_csv(tmp_path / "t.csv", index=False)
    with pytest.warns(FastPMFWarning, match="drop_identifiers option of read_csv or Observ"):
        fit(frame, 1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        options = {"drop_identifiers": False, "bin_numbers": False}
        for data in (
            Observations.from_table(frame, **options),
            read_csv(tmp_path / "t.csv", **options),
        ):
            assert len(fit(data, 1).levels["id"]) == 50


CLOCKS = {
    "minutes": lambda times: times.strftime("%H:%M"),
    "seconds": lambda times: times.strftime("%H:%M:%S"),
    "twelve hours": lambda times: times.strftime("%I:%M %p").str.lstrip("0"),
    "values": lambda times: times.time,
}


def clock(minutes):
    return pd.Timestamp("2025-05-06") + pd.to_timedelta(minutes, "min")


@pytest.mark.parametrize("door", DOORS)
def test_times_of_day_are_left_out_but_slots_stay(door, tmp_path):
    rng = np.random.default_rng(0)
    times = clock(rng.integers(660, 840, 600))
    slots = {
        "shift": CLOCKS["minutes"](clock(rng.choice([540, 725, 1080], 600))),
        "bedtime": CLOCKS["values"](clock(15 * rng.integers(48, 96, 600))),
    }
    frame = answers(600, rng).assign(**slots, **{k: write(times) for k, write in CLOCKS.items()})
    frame.loc[0, "minutes"] = "unknown"
    with pytest.warns(FastPMFWarning, match="'minutes', 'seconds', 'twelve hours', 'values'"):
        assert through(door, frame, tmp_path).variables[8:] == tuple(slots)


def test_times_of_day_are_explained_and_can_be_kept(tmp_path, capsys):
    frame = pd.DataFrame({"q": [0, 1] * 100, "at": clock(np.arange(200) // 4).time})
    frame.to_csv(tmp_path / "t.csv", index=False)
    main(["inspect", str(tmp_path / "t.csv")])
    assert "at\n  left out: times of day" in capsys.readouterr().out
    assert len(read_csv(tmp_path / "t.csv", drop_identifiers=False).levels["at"]) == 50
