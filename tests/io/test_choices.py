"""Options of a multiple choice that a model has not seen."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastpmf import FastPMFError, FastPMFWarning, Observations, fit, load, read_csv, update
from fastpmf._cli.main import main

OLD = pd.DataFrame(
    {"m": ["bike,bus", "bike", "car", "car,bus", None] * 8, "home": [*"ttfft"] * 7 + [*"fftft"]}
)
NEW = pd.DataFrame({"m": ["car", None, "tram", "Tram, bike", "boat"], "home": [*"ffttt"]})
OPTIONS = "m: bike", "m: bus", "m: car"


def split(frame):
    return read_csv(io.BytesIO(frame.to_csv(index=False).encode()), multi=["m"])


@pytest.fixture(scope="module")
def model():
    return fit(split(OLD), 2, smoothing=1)


@pytest.fixture(params=["frame", "rows", "observations", "split", "file", "stream"])
def new(request, tmp_path):
    NEW.to_csv(tmp_path / "new.csv", index=False)
    return {
        "frame": NEW,
        "rows": NEW.to_dict("records"),
        "observations": Observations.from_table(NEW),
        "split": split(NEW),
        "file": tmp_path / "new.csv",
        "stream": lambda: [NEW[:2], NEW[2:4], NEW[4:]],
    }[request.param]


def test_an_unseen_option_is_treated_as_unknown_says(model, new):
    expected = model.log_prob(NEW.assign(m=["car", None, None, "bike", None]))
    assert_allclose(model.log_prob(new, unknown="ignore"), expected)
    rare = np.log(0.5 / 33) * np.array([0, 0, 1, 1, 1])
    with pytest.warns(FastPMFWarning, match="(?i)'tram'.* in 'm'") as said:
        assert_allclose(model.log_prob(new), expected + rare)
    assert len(said) == 1
    with pytest.raises(FastPMFError, match=r"(?i)'tram'.* in 'm'"):
        model.posterior(new, unknown="error")
    assert_allclose(model.log_prob(new, unknown="rare"), expected + rare)


def test_another_separator_is_unseen(model):
    with pytest.raises(FastPMFError, match=r"'bike;bus' in 'm' \(options are parted by ','\)"):
        model.predict({"m": "bike;bus"}, "home", unknown="error")
    assert_allclose(model.posterior({"m": "bike;bus"}, unknown="ignore")[0], model.weights)
    with pytest.warns(FastPMFWarning, match="'bike;bus', 'boat;tram' in 'm'"):
        updated = update(model, {"m": ["bike;bus", "boat;tram"], "home": ["t", "t"]})
    assert updated.variables == model.variables


def test_impute_keeps_a_cell_of_unseen_options(model):
    filled = model.impute(NEW, unknown="ignore")["m"]
    assert filled.drop(1).equals(NEW["m"].drop(1))
    assert "car" in filled[1].split(",")


def test_the_commands_name_an_unseen_option_and_add_it(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("m.npz")
    NEW.to_csv("new.csv", index=False)
    for command in "predict", "impute", "score":
        assert main([command, "m.npz", "new.csv", "--unknown", "error"]) == 1
        assert "'Tram', 'boat' in 'm'" in capsys.readouterr().err
    assert main(["update", "m.npz", "new.csv", "-o", "m.npz"]) == 0
    assert main(["score", "m.npz", "new.csv", "--unknown", "error"]) == 0


def test_an_update_adds_options_that_the_earlier_rows_did_not_tick(new):
    updated = update(fit(split(OLD), 1, smoothing=0), new, decay=0.5)
    shares = {name.lower(): updated.marginal(name)[1] for name in updated.variables}
    # The 32 old answers count for 16, and there are 4 new ones.
    ticks = {"m: bike": 9, "m: bus": 8, "m: car": 9, "m: tram": 2, "m: boat": 1}
    assert shares == pytest.approx({name: n / 20 for name, n in ticks.items()} | {"home": 0.58})
    assert updated.variables[:3] == OPTIONS


def test_weights_count_in_new_options():
    updated = update(fit(split(OLD), 1, smoothing=0), NEW, sample_weight=[1, 1, 7, 0, 0])
    assert updated.variables == (*OPTIONS, "m: tram", "home")
    assert_allclose(updated.marginal("m: tram"), [33 / 40, 7 / 40])


@pytest.mark.parametrize(
    "options", [{"dependent": [["m: bus", "home"]]}, {"n_average": 2}, {"skipped": ["home"]}]
)
def test_new_options_leave_the_rest_of_a_model_as_it_was_and_are_saved(options):
    old, file = fit(split(OLD), 2, smoothing=1, **options), io.BytesIO()
    update(old, NEW, sample_weight=[1e-9] * 5).save(file)
    updated = load(io.BytesIO(file.getvalue()))
    assert_allclose(updated.log_prob(OLD), old.log_prob(OLD), atol=1e-6)
    assert_allclose(updated.log_prob(split(OLD)), updated.log_prob(OLD))
    assert np.isfinite(updated.log_prob(NEW, unknown="error")).all()


def test_new_options_come_before_a_group_of_numbers_and_leave_it_as_it_was():
    x, noise = np.random.default_rng(0).normal(size=(2, len(OLD)))
    rows = OLD.assign(x=x, y=x + noise)
    with pytest.warns(FastPMFWarning, match="Binned"):
        old = fit(split(rows), 1, dependent=[["x", "y"]])
    updated = update(old, NEW.assign(x=0.5, y=0.1), sample_weight=[1e-9] * 5)
    assert_allclose(updated.log_prob(rows), old.log_prob(rows), atol=1e-6)
