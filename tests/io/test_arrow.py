"""Every door gives the same model, and Arrow and Parquet keep their types, in the commands too."""

import datetime as dt
import json
import subprocess
import sys
from decimal import Decimal
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet
from scipy import sparse

from fastpmf import FastPMFError, JointPMF, Observations, fit, load
from fastpmf._cli.main import main
from fastpmf._io.files import delimited, file
from fastpmf._io.files import parquet as reading
from fastpmf._io.streams import parts
from tests import naive
from tests.conftest import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:Binned", "ignore:The data does not support")

KINDS = {
    "text": (pa.string(), ["no", "yes", "1", "=1+1"]),
    "integer": (pa.int16(), [-1, 0, 7, 300]),
    "float": (pa.float64(), [n / 7 for n in range(50)]),
    "boolean": (pa.bool_(), [False, True]),
    "date": (pa.date32(), [dt.date(2020, 1, n) for n in (1, 2, 3)]),
    "time stamp": (pa.timestamp("us"), [dt.datetime(2020, 1, 1, n) for n in (1, 2)]),
    "decimal": (pa.decimal128(4, 2), [Decimal("1.10"), Decimal("2.30")]),
    "category": (pa.dictionary(pa.int8(), pa.string()), ["lo", "mid", "hi"]),
}


def random_table(kinds, n_rows, seed):
    rng, columns = np.random.default_rng(seed), {}
    for name in kinds:
        kind, labels = KINDS[name]
        places = rng.integers(len(labels) + 1, size=n_rows)
        places[0] = 0
        columns[name] = pa.array([[*labels, None][place] for place in places], kind)
    return pa.table(columns)


@settings(max_examples=12)
@given(
    st.lists(st.sampled_from(list(KINDS)), min_size=2, max_size=5, unique=True),
    st.integers(4, 150),
    st.integers(0, 99),
)
def test_every_door_gives_the_same_model_and_answers(tmp_path_factory, kinds, n_rows, seed):
    table, folder = random_table(kinds, n_rows, seed), tmp_path_factory.mktemp("doors")
    (folder / "parts").mkdir()
    parquet.write_table(table, folder / "whole.parquet", row_group_size=40)
    for number, part in enumerate((table[:3], table[3:])):
        parquet.write_table(part, folder / "parts" / f"{number}.parquet")
    frame = table.to_pandas(types_mapper=pd.ArrowDtype)
    doors = (
        *(frame, pl.from_arrow(table), table.to_batches()[0], table.to_pydict()),
        *(folder / "whole.parquet", folder / "parts", dd.from_pandas(frame, 2)),
    )
    options = {"rank": 2, "smoothing": 1, "init": "random", "max_iter": 5, "tol": 0}
    expected = fit(table, **options)
    for data in doors:
        model = fit(data, **options)
        assert model.levels == expected.levels
        assert_allclose(naive.stacked(model), naive.stacked(expected), atol=1e-9)
        assert_allclose(np.asarray(expected.log_prob(data)), expected.log_prob(table), atol=1e-12)
        assert (
            np.asarray(expected.predict(data, kinds[0])).tolist()
            == expected.predict(table, kinds[0]).tolist()
        )


def test_a_batch_is_matched_by_name_and_filled_as_a_batch():
    table = random_table(KINDS, 100, 0)
    model, batch = fit(table, 2), table.select(list(KINDS)[::-1]).to_batches()[0]
    assert_array_equal(model.log_prob(batch), model.log_prob(table))
    filled = model.impute(batch)
    assert (type(filled), filled.schema) == (pa.RecordBatch, batch.schema)
    assert filled.to_pydict() == model.impute(table.to_pydict())
    assert Observations.from_table(dd.from_pandas(table.to_pandas(), 2)).variables == tuple(KINDS)


@pytest.mark.parametrize(
    "table",
    [
        pa.table({"a": pa.array(["b", "a", None, "b"], pa.string_view())}),
        pa.table({"a": pa.array(["b", "a", None, "b"]).dictionary_encode(null_encoding="encode")}),
        pl.DataFrame({"a": pl.Series([2, 1, None, 2], dtype=pl.Int128)}),
        pd.DataFrame({"a": pd.Series(["b", "a", None, "b"], dtype=object)}).set_axis([0, 0, 1, 1]),
        pa.table(
            pd.DataFrame({"a": pd.PeriodIndex(["2020-02", "2020-01", None, "2020-02"], freq="M")})
        ),
    ],
    ids=["string view", "null in a dictionary", "Int128", "object", "period"],
)
def test_unusual_types_are_filled_and_kept(table):
    filled = fit(table, 1).impute(table)
    before, after = (
        getattr(each["a"], "type", None) or each["a"].dtype for each in (table, filled)
    )
    assert before == after
    assert Observations.from_table(filled).to_codes()[:, 0].tolist() == [1, 0, 1, 1]


def test_parquet_is_read_as_pandas_reads_it(tmp_path):
    frame = pd.DataFrame(
        {
            "grade": pd.Categorical(
                ["lo", "mid", "hi", "lo"] * 25, ["lo", "mid", "hi"], ordered=True
            ),
            "code": pd.Categorical(np.arange(100) % 50),
            "month": pd.period_range("2020-01", periods=4, freq="M").repeat(25),
        },
        pd.Index(np.arange(100) // 10, name="household"),
    )
    frame.to_parquet(path := tmp_path / "rows.parquet")
    assert fit(path, 1).levels == fit(frame, 1).levels
    assert fit(pd.read_parquet(path, dtype_backend="pyarrow")[["grade"]], 1).levels["grade"] == (
        "lo",
        "mid",
        "hi",
    )
    # A process that has not imported pandas does not yet know its types.
    code = f"import fastpmf; print(fastpmf.fit({str(path)!r}, 1).levels['month'][0])"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "2020-01\n"


@pytest.mark.filterwarnings("ignore:.*an id that repeats")
def test_row_groups_may_have_their_own_narrow_dictionaries(tmp_path):
    groups = [
        pa.table(pd.DataFrame({"a": pd.Categorical([f"{k}{n}" for n in range(100)] * 3)}))
        for k in "ab"
    ]
    with parquet.ParquetWriter(tmp_path / "rows.parquet", groups[0].schema) as writer:
        for group in groups:
            writer.write_table(group)
    assert len(fit(tmp_path / "rows.parquet", 1).levels["a"]) == 200


def test_a_folders_parts_are_those_that_pyarrow_finds(tmp_path):
    (tmp_path / "_temporary").mkdir()
    for name in "a.parquet", "b.parquet.gzip", "000000_0", "_temporary/c.parquet", ".d.parquet":
        pd.DataFrame({"a": [0, 1]}).to_parquet(tmp_path / name)
    (tmp_path / "README.md").write_text("Three parts.")
    assert len(fit(tmp_path, 1).log_prob(tmp_path)) == 6


def test_dask_fills_the_same_rows_however_they_are_computed():
    model = fit({"a": [0, 1, 1, 2] * 5, "b": [0, 1] * 10}, 1)
    lazy = dd.from_pandas(pd.DataFrame({"a": pd.array([None] * 89 + [1], "Int64"), "b": 0}), 3)
    drawn = model.impute(lazy, how="sample", seed=0)
    assert pd.concat([part.compute() for part in drawn.partitions]).equals(drawn.compute())
    assert len({tuple(part.compute()["a"][:29]) for part in drawn.partitions}) == 3
    means = model.impute(lazy, how="mean")
    assert means.dtypes["a"] == means.compute()["a"].dtype == "Float64"


def test_sparse_formats_are_right_or_refused_by_name():
    matrix = sparse.csr_array([[1, 2, 3, 1], [2, 0, 1, 1], [1, 1, 2, 3], [2, 2, 2, 0]])
    model = JointPMF([1.0], [[[0.7], [0.1], [0.1], [0.1]]] * 4)
    assert model.impute(matrix.todok()).nnz == 16
    for name, padded in ("BSR", matrix.tobsr((2, 2))), ("DIA", matrix.todia()):
        with pytest.raises(FastPMFError, match=f"A {name} matrix"):
            model.impute(padded)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command, in small parts, in a folder with rows.parquet and its model, m.npz."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(reading, "_BATCH_CELLS", 1)
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", 1)
    monkeypatch.setattr(delimited, "_BYTES_PER_COLUMN", 500)
    monkeypatch.setattr(delimited, "_CHUNKS_PER_PART", 1)
    table = random_table(KINDS, 3000, 0)
    fit(table, 3, max_iter=10).save("m.npz")
    parquet.write_table(table.append_column("tags", pa.array([[1, 2]] * 3000)), "rows.parquet")

    def run(*words, status=0):
        code = main(list(words))
        out, err = capsys.readouterr()
        assert code == status, err
        return err if status else out

    return run


@pytest.mark.parametrize("target", KINDS)
def test_the_commands_give_pythons_results_for_every_type(run, target):
    run("predict", "m.npz", "rows.parquet", "--target", target, "-o", "out.parquet")
    model, table, found = (
        load("m.npz"),
        parquet.read_table("rows.parquet"),
        parquet.read_table("out.parquet"),
    )
    assert found.select(table.column_names).to_pydict() == table.to_pydict()
    assert found[f"predicted_{target}"].to_pylist() == model.predict(table, target).tolist()
    scores = json.loads(run("score", "m.npz", "rows.parquet", "--json"))
    assert scores["log_likelihood"] == pytest.approx(model.log_prob(table).sum(), rel=1e-12)


def test_impute_keeps_parquets_types_and_writes_safe_csv(run):
    run("impute", "m.npz", "rows.parquet", "-o", "out.parquet")
    model, table, found = (
        load("m.npz"),
        parquet.read_table("rows.parquet"),
        parquet.read_table("out.parquet"),
    )
    assert found.schema == table.schema
    expected = model.impute(table).to_pydict()
    # A median's last bit depends on how many rows are answered together.
    assert found.to_pydict() == expected | {"float": pytest.approx(expected["float"], rel=1e-9)}
    run("impute", "m.npz", "rows.parquet", "-o", "out.csv")
    written = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert written["integer"].tolist() == list(map(str, found["integer"].to_pylist()))
    assert "'=1+1" in set(written["text"])
    assert set(written["tags"]) == {"[1, 2]"}


def test_a_csv_file_streams_to_csv_and_to_parquet(run):
    frame = pd.DataFrame({"integer": [7] * 2999 + [None], "boolean": ["True", None] * 1500})
    frame = frame.astype({"integer": "Int64"}).assign(
        id=[*map(str, range(2999)), "007"], n=range(3000)
    )
    frame.to_csv("rows.csv", index=False)
    expected = load("m.npz").impute(frame.assign(boolean=[True, None] * 1500), how="mean")
    for output, read in (
        ("out.parquet", pd.read_parquet),
        ("out.csv", partial(pd.read_csv, dtype={"id": str})),
    ):
        run("impute", "m.npz", "rows.csv", "--how", "mean", "-o", output)
        found = read(output)
        assert_allclose(found["integer"], expected["integer"].astype(float))
        assert found[["boolean", "id", "n"]].to_dict("list") == expected[
            ["boolean", "id", "n"]
        ].to_dict("list")


def test_a_damaged_part_leaves_the_output_as_it_was(run, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/1.parquet").write_bytes((tmp_path / "rows.parquet").read_bytes())
    assert "rows: 3000" in run("score", "m.npz", "parts")
    (tmp_path / "parts/2.parquet").write_bytes(b"half")
    for command, output in ("predict", "out.parquet"), ("impute", "out.csv"), ("update", "new.npz"):
        (tmp_path / output).write_text("old")
        assert "2.parquet: it cannot be read as Parquet" in run(
            command, "m.npz", "parts", "-o", output, status=1
        )
        assert (tmp_path / output).read_text() == "old"
    assert not list(tmp_path.glob(".*"))


def test_the_command_updates_a_model(run):
    assert "to 4,500 rows" in run(
        "update", "m.npz", "rows.parquet", "--decay", "0.5", "-o", "m.npz"
    )
    assert "to 4,500 rows" in str(load("m.npz"))


def test_a_streamed_csv_takes_the_reading_options(run, tmp_path, monkeypatch):
    lines = [f"{n % 2};{n % 3 or 99};{n % 50},5;{n % 4 + 1};x{n}" for n in range(2000)]
    (tmp_path / "big.csv").write_text("A title\na;b;c;w;id\n" + "\n".join(lines))
    flags = "--rank 1 --json --skip-rows 1 --missing 99 --drop id --weight w --no-bin-numbers"
    expected = json.loads(run("fit", "big.csv", *flags.split()))["variables"]
    monkeypatch.setattr(parts, "LARGE_BYTES", 1)
    monkeypatch.delattr(file.File, "table")
    assert json.loads(run("fit", "big.csv", *flags.split()))["variables"] == expected
    assert [len(each["levels"]) for each in expected] == [2, 2, 50]


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("", "path is empty"),
        (".", "Is a directory"),
        ("no/m.npz", "No such file"),
        ("m.npz/x", "m.npz/x"),
    ],
)
def test_an_output_that_cannot_work_is_refused_first(run, output, message):
    assert message in run("fit", "absent.csv", "-o", output, status=1)


def test_an_open_file_as_output_is_appended_to(run, tmp_path):
    with (tmp_path / "log").open("a+") as log:
        print("earlier", file=log, flush=True)
        run("sample", "m.npz", "-n", "1", "-o", f"/dev/fd/{log.fileno()}")
    assert (tmp_path / "log").read_text().startswith("earlier\ntext,integer")


def test_vast_numbers_and_infinite_ratings_get_one_true_line(run, tmp_path):
    (tmp_path / "r.csv").write_text("user,item,rating\na,x,1\nb,y,inf\nb,x,2\n")
    assert "one is 'inf'" in run("recommend", "r.csv", status=1)
    for command, flag in ("fit", "--rank"), ("fit", "--skip-rows"), ("report", "--rank"):
        assert run(command, "r.csv", flag, "9" * 23, status=1).count("\n") == 1
