"""Saved files: what they keep, those of every format, and damaged ones."""

import datetime as dt
import io
import json
import uuid
from dataclasses import asdict, replace
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastpmf import FastPMFError, JointPMF, Marginals, fit, load, update
from fastpmf._io.files.archive import VERSION
from fastpmf._model.pmf import wrap
from fastpmf.recommender import Recommender
from tests import naive
from tests.conftest import FIXTURES


def saved(model):
    stream = io.BytesIO()
    model.save(stream)
    return stream.getvalue()


def test_a_reloaded_model_gives_the_same_bits(truth, rows, tmp_path):
    model = fit(rows, init=truth, split=[0, 1], target=2)
    model.save(tmp_path / "model")
    again = load(tmp_path / "model")
    assert_array_equal(again.posterior(rows), model.posterior(rows))
    assert_array_equal(again.report.objective, model.report.objective)
    assert_array_equal(naive.stacked(fit(rows, **again.report.settings)), naive.stacked(model))
    assert str(again) == str(model)


def test_labels_keep_their_types():
    labels = (
        *(1, 2.0, True, "1", b"1", np.inf, 2**80, "\ud800", (1, ("a", None))),
        *(Decimal("1.10"), Fraction(1, 3), uuid.UUID(int=7)),
        *(
            dt.date(2020, 1, 2),
            dt.datetime(2020, 1, 2, 3, tzinfo=dt.UTC),
            dt.time(4),
            dt.timedelta(1),
        ),
        *(
            pd.Timestamp(5, tz="Europe/Oslo"),
            pd.Timedelta(5),
            pd.Interval(0, 1),
            pd.Period("2020Q1"),
        ),
    )
    model = JointPMF([1], {("q", 1): np.full((20, 1), 0.05)}, levels=[labels])
    again = load(io.BytesIO(saved(model))).levels["q", 1]
    assert [(label, type(label)) for label in again] == [(label, type(label)) for label in labels]


def test_a_failed_save_leaves_the_old_file(tmp_path, truth, monkeypatch):
    path = tmp_path / "model.npz"
    path.write_bytes(b"old")
    with pytest.raises(FastPMFError, match="cannot be saved"):
        JointPMF([1], [[[1]]], levels=[[object()]]).save(path)

    def fail(stream, **_):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match=r"model\.npz"):
        truth.save(path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [
        ("model.npz", b"old")
    ]


def archive(**members):
    stream = io.BytesIO()
    np.savez(stream, **members)
    return stream.getvalue()


def edited(model, header=(), **arrays):
    members = dict(np.load(io.BytesIO(saved(model))))
    text = json.dumps({**json.loads(members["header"].tobytes()), **dict(header)})
    return archive(**{**members, "header": np.frombuffer(text.encode(), np.uint8), **arrays})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: saved(m)[:-30], "cut short"),
        (lambda m: b"", "cut short"),
        (lambda m: b"a,b\n1,2\n", "not a fastpmf file"),
        (lambda m: archive(x=[1]), "not a fastpmf file"),
        (lambda m: archive(header=np.array([object()])), "not a fastpmf file"),
        (lambda m: edited(m, {"version": 99}), "newer fastpmf"),
        (lambda m: edited(m, {"variables": []}), "inconsistent"),
        (lambda m: edited(m, {"report": {}}), "inconsistent"),
        (lambda m: edited(m, {"average": {"n_members": 2, "members": None}}), "inconsistent"),
        (lambda m: edited(m, {"average": {"n_members": 3, "members": [0, 1, 1]}}), "inconsistent"),
        (lambda m: edited(m, weights=np.ones(3)), "inconsistent"),
        (lambda m: edited(m, weights=np.full(3, np.nan)), "inconsistent"),
        (lambda m: edited(m, factors=np.ones((2, 3))), "inconsistent"),
    ],
)
def test_a_bad_file_is_told_apart(truth, damage, message):
    with pytest.raises(FastPMFError, match=message):
        load(io.BytesIO(damage(truth)))


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_files_of_every_format_still_open(version):
    model = load(FIXTURES / f"model-v{version}.npz")
    expected = json.loads((FIXTURES / f"expected-v{version}.json").read_text())
    assert model.log_prob(FIXTURES / "survey.csv").sum() == pytest.approx(
        expected["log_likelihood"]
    )
    assert model.levels["Joined"] == (dt.date(2024, 2, 13), dt.date(2024, 3, 1))
    assert model.report.search[0]["rank"] == 2
    marginals = Marginals.load(FIXTURES / f"marginals-v{version}.npz")
    assert marginals.counts("Age", "Happy", "Pets?: Cat").tolist() == expected["counts"]
    recommender = Recommender.load(FIXTURES / f"recommender-v{version}.npz")
    assert recommender.predict(["u1"], [30])[0] == pytest.approx(expected["rating"])


def test_the_fourth_format_keeps_the_scale_of_relative_weights():
    model, unit = load(FIXTURES / "model-v4.npz"), 22009.5 / 110
    assert model._model.weighting.relative
    more = update(model, {"Happy": model.levels["Happy"][:1]}, sample_weight=[2000])
    assert more._model.training.n_rows == pytest.approx(110 + 2000 / unit)
    assert Marginals.load(FIXTURES / "marginals-v4.npz")._counts.unit == pytest.approx(unit)
    assert load(FIXTURES / "model-v3.npz")._model.weighting.unit == 1


@pytest.mark.parametrize("unit", [0, -1, None])
def test_a_file_with_an_impossible_scale_is_refused(unit):
    model, marginals = (
        load(FIXTURES / "model-v4.npz"),
        Marginals.load(FIXTURES / "marginals-v4.npz"),
    )
    training = asdict(model._model.training) | {"weighting": {"relative": True, "unit": unit}}
    with pytest.raises(FastPMFError, match="inconsistent"):
        load(io.BytesIO(edited(model, {"training": training})))
    counted = {"n_rows": 110, "total_weight": unit, "relative": True}
    with pytest.raises(FastPMFError, match="inconsistent"):
        Marginals.load(io.BytesIO(edited(marginals, {"counted": counted})))


def test_the_third_format_keeps_one_way_tables_and_noise():
    marginals = Marginals.load(FIXTURES / "marginals-v3.npz")
    assert marginals.counts("Town").tolist() == [50.5, -1.5, 30]
    assert marginals.counts("Town", "Car").tolist() == [[20, 31], [-2, 1], [12, 17]]
    assert sorted(marginals._counts.variances.values()) == [4, 9]


def test_the_second_format_keeps_members_rows_and_weights():
    model = load(FIXTURES / "model-v2.npz")
    assert "220 weighted rows" in str(model)
    assert sorted(model._model.members) == [0, 0, 1, 1]
    assert model._model.training.weights_apart


def by_bins(model):
    """Score lone normal variables by their bins, as the releases that wrote the figures did."""
    own = model._model.parameters
    groups = {part: block for part, block in own.signed.items() if part.names in model.dependent}
    return wrap(replace(model._model, parameters=own.with_signed(groups)))


def test_the_second_format_keeps_shapes_designs_options_finishes_and_purchases():
    expected = json.loads((FIXTURES / "expected-v2.json").read_text())
    model = load(FIXTURES / "shapes-v2.npz")
    assert expected["shapes"] == pytest.approx(
        {
            "log_likelihood": by_bins(model)
            .log_prob(FIXTURES / "study.csv", unknown="error")
            .sum(),
            "income": model.expect({"mood": "Agree"}, "income")[0],
            "n_parameters": model.n_parameters,
        }
    )
    assert "Design: weight 'weight', cluster 'town'" in str(model)
    assert model._model.schema["size"].declared

    finished = load(FIXTURES / "finished-v2.npz")
    chances = finished.predict_proba(FIXTURES / "survey.csv", "Happy")
    assert chances[:, 0].sum() == pytest.approx(expected["finished"])
    assert "finished to predict 'Happy'" in str(finished)
    purchases = Recommender.load(FIXTURES / "purchases-v2.npz")
    assert purchases.predict(["u1"], [30])[0] == pytest.approx(expected["purchase"])


def test_a_file_with_impossible_decimals_is_refused():
    members, stream = dict(np.load(FIXTURES / "shapes-v2.npz")), io.BytesIO()
    header = members.pop("header").tobytes().replace(b'"decimals": 1', b'"decimals": 10000000000')
    np.savez(stream, header=np.frombuffer(header, np.uint8), **members)
    with pytest.raises(FastPMFError, match="too many decimals"):
        load(io.BytesIO(stream.getvalue()))


def test_the_third_format_keeps_groups_and_equal_variances():
    model = load(FIXTURES / "groups-v3.npz")
    assert json.loads((FIXTURES / "expected-v3.json").read_text())["groups"] == pytest.approx(
        {
            "log_likelihood": by_bins(model).log_prob(FIXTURES / "study.csv").sum(),
            "income": model.expect({"height": 170.0, "mood": "Agree"}, "income")[0],
            "variance": model.moments("weight")[1][0, 0, 0],
            "n_parameters": model.n_parameters,
        }
    )
    assert model.dependent == (("income", "height"), ("mood", "size"))
    assert model.report.settings["init"].dependent == model.dependent


def test_the_third_format_keeps_codebooks_dropouts_skips_domains_and_fits_to_tables(tmp_path):
    expected = json.loads((FIXTURES / "expected-v3.json").read_text())
    model = load(FIXTURES / "survey-v3.npz")
    # Codes, labels, and someone who refused and then left.
    rows = "health,bus,bike,tram,happy,loan\n1,1,,1,2,2500\nPoor,,,,No,\n9,,,,,\n"
    (tmp_path / "t.csv").write_text(rows)
    assert model.log_prob(tmp_path / "t.csv", unknown="error") == pytest.approx(expected["survey"])
    assert "domain where age is 30 or more" in str(model)
    assert "of the 338 who answered" in str(model)
    assert model._model.schema["health"].ranked

    model = load(FIXTURES / "tables-v3.npz")
    assert model.marginal("Town", "Car").ravel() == pytest.approx(expected["tables"])
    assert "over 6 tables: 8.3%" in str(model)
