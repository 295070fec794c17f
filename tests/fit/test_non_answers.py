"""Sampling weights and repeated ids stay in a model, and get one warning."""

import json
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest

from fastpmf import Design, Observations, fit, fit_many, read_csv, select_rank
from fastpmf._cli.main import main
from fastpmf._fit.non_answers import in_table
from fastpmf._fit.settings import request_in
from fastpmf._io.streams import parts
from fastpmf._io.tables.observations import unwrap_observations

pytestmark = pytest.mark.filterwarnings("ignore::fastpmf.FastPMFWarning")

N = 600
QUICK = {"n_init": 1, "max_iter": 2}


def answers(n_rows=N, **columns):
    rng = np.random.default_rng(0)
    chances = np.where(rng.random(n_rows) < 0.6, 0.15, 0.85)
    return pd.DataFrame({f"q{n}": rng.random(n_rows) < chances for n in range(4)} | columns)


def found(data, **options):
    rows = data if isinstance(data, Observations) else Observations.from_table(data)
    return {e.name: str(e) for e in in_table(unwrap_observations(rows), request_in(options))}


def said(call, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*arguments, **options)
    return [str(each.message) for each in caught if str(each.message).startswith("Modelled")]


def scaled(values):
    return (values / values.mean()).round(4)


@pytest.mark.parametrize(
    ("name", "draw", "is_weight"),
    [
        ("weight", lambda rng: rng.lognormal(0, 0.5, N), True),
        ("Gewicht", lambda rng: rng.choice([0.6, 1.1, 1.9], N), True),
        ("WTMEC2YR", lambda rng: rng.lognormal(10, 0.8, N), True),
        ("finalWeight", lambda rng: rng.lognormal(7, 0.8, N).round(), True),
        ("Sampling weight", lambda rng: rng.normal(75, 12, N), True),
        (7, lambda rng: scaled(rng.lognormal(0, 0.5, N)), True),
        ("ratio", lambda rng: rng.exponential(1, N), False),
        ("weight", lambda rng: rng.normal(75, 12, N).round(1), False),
        ("weight", lambda rng: rng.normal(3400, 550, N).round(), False),
        ("weight", lambda rng: rng.normal(3.4, 0.5, N), False),
        ("weight", lambda rng: rng.integers(0, 3, N), False),
        ("weight", lambda rng: rng.normal(1, 2, N), False),
        ("weight", lambda rng: rng.choice(["under", "over"], N), False),
        ("wt (kg)", lambda rng: rng.lognormal(0, 0.5, N), False),
        ("parcel weight", lambda rng: rng.lognormal(0, 0.5, N), False),
        ("growth", lambda rng: rng.lognormal(0, 0.5, N), False),
    ],
)
def test_a_sampling_weight_is_told_from_a_measurement(name, draw, is_weight):
    table = answers()
    table[name] = draw(np.random.default_rng(1))
    assert found(table) == ({name: "a sampling weight"} if is_weight else {})


PANELS = {
    "by person": lambda rng: np.arange(300).repeat(4),
    "by wave": lambda rng: np.tile(rng.choice(10**7, 300, replace=False), 4),
    "shuffled": lambda rng: rng.permutation(np.arange(300).repeat(4)),
    "drop-outs": lambda rng: np.concatenate([rng.permutation(n) for n in (300, 240, 190, 150)]),
    "visits": lambda rng: np.arange(300).repeat(rng.geometric(0.25, 300)),
}


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("order", PANELS)
def test_repeated_ids_need_no_name(order, as_text):
    ids = PANELS[order](np.random.default_rng(1))
    table = answers(len(ids), x=[f"R{n:x}" for n in ids] if as_text else ids)
    assert found(table) == {"x": "an id that repeats"}


def test_a_name_tells_ids_from_other_values_in_any_order():
    rng = np.random.default_rng(1)
    draw = partial(rng.integers, size=2000)
    table = answers(
        2000,
        personID=draw(400),
        participant=draw(25),
        firm_id=draw(300),
        region_id=draw(25),
        paid=draw(400),
        product=[f"p{n}" for n in draw(500)],
        age=np.sort(draw(0, 105)),
        price=np.sort(draw(900)),
        year=1900 + np.arange(2000) % 100,
    )
    assert list(found(table)) == ["personID", "participant", "firm_id"]


@pytest.fixture(scope="module")
def table():
    weights = np.random.default_rng(1).lognormal(0, 0.5, N)
    return answers(weight=weights, person=np.arange(N) // 4)


@pytest.fixture(scope="module")
def path(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("non_answers") / "t.csv"
    table.to_csv(path, index=False)
    return path


def streamed(table, path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "LARGE_BYTES", 0)
        fit(path, 2, **QUICK)


def on_dask(table, path):
    frame = pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=2)
    fit(frame, 1, **QUICK)


def estimator(table, path):
    from fastpmf.estimators import PMFClassifier

    PMFClassifier(2, **QUICK).fit(table.drop(columns="q3"), table["q3"])


DOORS = {
    "frame": lambda table, path: fit(table, 2, **QUICK),
    "path": lambda table, path: fit(path, 2, **QUICK),
    "read first": lambda table, path: fit(read_csv(path), 2, **QUICK),
    "parts": lambda table, path: fit(lambda: iter([table[:250], table[250:]]), 2, **QUICK),
    "large file": streamed,
    "dask": on_dask,
    "ranks": lambda table, path: select_rank(table, [1, 2], n_folds=2, **QUICK),
    "groups": lambda table, path: fit_many(table, 2, by="q3", **QUICK),
    "tables": lambda table, path: fit_many([table, path], 2, **QUICK),
    "estimator": estimator,
}


@pytest.mark.parametrize("door", DOORS)
def test_each_kind_gets_one_warning(door, table, path):
    weight, person = said(DOORS[door], table, path)
    assert "sampling weight: 'weight'. " in weight
    assert "Design(weight=...)" in weight
    assert "id that repeats: 'person'. " in person
    assert "Design(cluster=...)" in person
    assert "drop= of read_csv" in person


def test_an_id_that_every_group_leaves_out_gets_none():
    panel = answers(person=np.arange(N) // 4, wave=np.arange(N) % 4)
    assert not said(fit_many, panel, 2, by="wave", **QUICK)


@pytest.mark.parametrize(
    ("column", "options"),
    [
        ("weight", {"sample_weight": "weight"}),
        ("weight", {"design": Design(weight="weight")}),
        ("weight", {"target": "weight"}),
        ("weight", {"bins": {"weight": 5}}),
        ("person", {"design": Design(cluster="person")}),
    ],
)
def test_what_was_dealt_with_gets_none(column, options, table):
    some = table[["q0", "q1", "q2", "q3", column]]
    assert not said(fit, some, 2, **options, **QUICK)
    assert not said(fit_many, some, 2, by="q3", **options, **QUICK)


@pytest.mark.parametrize(
    "command", ["inspect", "fit --rank 1", "select --ranks 1", "report --ranks 1"]
)
def test_commands_name_their_flags(command, path, capsys):
    name, *flags = command.split()
    flags += ["-o", str(path.with_suffix(".html"))] * (name == "report")
    assert main([name, str(path), *flags]) == 0
    weight, person = (x for x in capsys.readouterr().err.splitlines() if "Modelled" in x)
    assert "in --design-weight, or in --weight if" in weight
    assert "name it in --cluster." in person
    assert person.endswith("To leave a column out, name it in --drop.")
    flags += ["--design-weight", "weight", "--cluster", "person"]
    assert main([name, str(path), *flags]) == 0
    assert "Modelled" not in capsys.readouterr().err


def test_inspect_says_so_beside_the_column(path, capsys):
    main(["inspect", str(path)])
    assert "  warning: looks like a sampling weight\n" in capsys.readouterr().out
    main(["inspect", str(path), "--json"])
    notes = [column["warning"] for column in json.loads(capsys.readouterr().out)["columns"]]
    kinds = "a sampling weight", "an id that repeats"
    assert notes == [None] * 4 + [f"looks like {kind}" for kind in kinds]


def test_public_tables_get_no_warnings(public_data):
    files = [*public_data("uci").glob("*.csv"), *public_data("lca").glob("*.csv")]
    files += [public_data(f"density/{x}.valid.data.gz") for x in ("mushrooms", "plants", "tmovie")]
    warned = {file.name: each for file in files if (each := found(read_csv(file)))}
    assert not warned
