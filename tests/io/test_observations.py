"""Tables of every kind, in and out."""

import datetime as dt
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastpmf import FastPMFError, FastPMFWarning, JointPMF, Observations, fit

DAY, NEXT = dt.date(2020, 1, 1), dt.date(2020, 1, 2)
NOON = dt.datetime(2020, 1, 1, 12)


@pytest.mark.parametrize(
    ("column", "labels", "codes"),
    [
        ([10, -1, None, 2], (-1, 2, 10), [2, 0, -1, 1]),
        (np.array([5, 1, 5], np.uint8), (1, 5), [1, 0, 1]),
        (np.array([127, -128], np.int8), (-128, 127), [1, 0]),
        (np.array([2**62, -(2**62)]), (-(2**62), 2**62), [1, 0]),
        (np.array([2**64 - 1, 0], np.uint64), (0, 2**64 - 1), [1, 0]),
        (np.array([1.5, np.nan, np.inf]), (1.5, np.inf), [0, -1, 1]),
        (np.array([2, 1, np.nan]), (1.0, 2.0), [1, 0, -1]),
        (np.array(["b", "a"]), ("a", "b"), [1, 0]),
        (np.array([True, False]), (False, True), [1, 0]),
        (np.ma.array([1, 2, 3], mask=[0, 1, 0]), (1, 3), [0, -1, 1]),
        (np.array([NOON, "NaT"], "M8[ns]"), (NOON,), [0, -1]),
        (["1", 1, True, 1.0, pd.NA, np.nan], (1, True, "1"), [2, 0, 1, 0, -1, -1]),
        ([NEXT, DAY, pd.NaT], (DAY, NEXT), [1, 0, -1]),
        ([(1, 2), (0, 3)], ((0, 3), (1, 2)), [1, 0]),
        (pd.Series([True, 1, None], dtype=object), (1, True), [1, 0, -1]),
        (pd.Series([3, None, 1], dtype="Int64"), (1, 3), [1, -1, 0]),
        (pd.Series([True, None], dtype="boolean"), (True,), [0, -1]),
        (pd.Series(["b", None, "NA"], dtype="string"), ("NA", "b"), [1, -1, 0]),
        (pd.Categorical(["hi", "lo", None], ["lo", "mid", "hi"], True), ("lo", "hi"), [1, 0, -1]),
        (pd.Categorical(["b", "a"], ["b", "z", "a"]), ("a", "b"), [1, 0]),
        (pl.Series([1.0, np.nan, None]), (1.0,), [0, -1, -1]),
        (pl.Series([7, None, 2]), (2, 7), [1, -1, 0]),
        (pl.Series(["b", None, "a"]), ("a", "b"), [1, -1, 0]),
        (pl.Series(["b", None, "a"], dtype=pl.Categorical), ("a", "b"), [1, -1, 0]),
        (pl.Series(["hi", "lo"], dtype=pl.Enum(["lo", "mid", "hi"])), ("lo", "hi"), [1, 0]),
        (pl.Series([None, None]), (), [-1, -1]),
        (pa.chunked_array([[NEXT], [None, DAY]]), (DAY, NEXT), [1, -1, 0]),
    ],
)
def test_labels_keep_their_types(column, labels, codes):
    data = Observations.from_table({"x": column})
    assert data.levels["x"] == labels
    assert [type(label) for label in data.levels["x"]] == [type(label) for label in labels]
    assert data.to_codes()[:, 0].tolist() == codes


TABLE = {"a": ["x", None, "y"], "b": [None, 2, 1]}
FILLED = {"a": ["x", "y", "y"], "b": [1, 2, 1]}


@pytest.fixture
def model():
    factors = {"a": [[0.9, 0.1], [0.1, 0.9]], "b": [[0.9, 0.2], [0.1, 0.8]]}
    return JointPMF([0.5, 0.5], factors, levels={"a": ["x", "y"], "b": [1, 2]})


def records(table):
    return list(zip(*table.values(), strict=True))


@pytest.mark.parametrize(
    "build",
    [
        dict,
        records,
        lambda t: [dict(zip(t, row, strict=True)) for row in records(t)],
        lambda t: np.array(records(t), object),
        lambda t: pd.DataFrame(t, index=[5, 5, 3]).astype({"b": float}),
        lambda t: pd.DataFrame(t).astype({"a": "category", "b": "Int8"}),
        lambda t: pd.DataFrame(t).astype({"a": "string[pyarrow]", "b": "float32"}),
        pl.DataFrame,
        lambda t: pl.DataFrame(t, {"a": pl.Enum(["x", "y"]), "b": pl.Int8}),
        lambda t: pl.DataFrame(t, {"a": pl.Categorical, "b": pl.Float32}).fill_null(np.nan),
        pa.table,
        lambda t: pa.table({"a": pa.array(t["a"]).dictionary_encode(), "b": t["b"]}),
    ],
)
def test_every_table_reads_alike_and_is_filled_in_kind(model, build):
    table, expected = build(TABLE), build(FILLED)
    filled = model.impute(table)
    assert type(filled) is type(table)
    assert filled.equals(expected) if hasattr(filled, "equals") else np.all(filled == expected)
    assert getattr(filled, "schema", None) == getattr(table, "schema", None)
    assert Observations.from_table(table).to_codes().tolist() == [[0, -1], [-1, 1], [1, 0]]


def test_impute_widens_a_column_only_where_it_must(model):
    frame = pd.DataFrame({"a": [np.nan] * 2, "b": pd.array([None, 2], "Int64"), "id": [7, 8]})
    filled = model.impute(frame, how="mean")
    assert filled.to_dict("list") == {"a": ["x", "y"], "b": [pytest.approx(1.45), 2], "id": [7, 8]}
    assert model.impute(pl.DataFrame(TABLE), how="mean")["b"].to_list() == [
        pytest.approx(1.17),
        2,
        1,
    ]
    lacking = pd.DataFrame({"a": pd.Categorical(["x", None]), "b": [1, 2]})
    assert model.impute(lacking)["a"].tolist() == ["x", "y"]
    assert model.impute({"a": None, "b": 2}) == {"a": "y", "b": 2}
    filled = model.impute(Observations.from_table(lacking))
    assert filled.to_table()["a"].tolist() == ["x", "y"]


def test_masked_and_sparse_tables_are_filled():
    model = JointPMF([1], [[[0.9], [0.1]], [[0.2], [0.8]]])
    filled = model.impute(np.ma.array([[1, 5], [5, 0]], mask=[[0, 1], [1, 0]]))
    assert filled.tolist() == [[1, 1], [0, 0]]
    filled = model.impute(sparse.csc_array(([1, 0], ([0, 1], [0, 1]))))
    assert (filled.format, filled.nnz, filled.toarray().tolist()) == ("csc", 4, [[1, 1], [0, 0]])


@pytest.mark.parametrize("backend", [None, "pandas", "polars", "pyarrow"])
def test_to_table_round_trips(backend):
    data = Observations.from_table({**TABLE, "c": [0.5, None, 1.5]})
    again = Observations.from_table(data.to_table(backend))
    assert again.levels == data.levels
    assert_array_equal(again.to_codes(), data.to_codes())


def test_a_stored_zero_is_a_label_and_absent_is_missing():
    matrix = sparse.coo_array(([0, 5, 1], ([0, 1, 1], [0, 0, 1])), shape=(3, 2))
    assert Observations.from_table(matrix).levels == {0: (0, 5), 1: (1,)}
    assert Observations.from_codes(matrix, 6).to_codes().tolist() == [[0, -1], [5, 1], [-1, -1]]


def test_from_long():
    cells = ["v", "u", "v", "v"], ["q", "p", "p", "q"], [1, 4.5, None, 2]
    with pytest.raises(FastPMFError, match=r"row 'v' and variable 'q'.*duplicates='last'"):
        Observations.from_long(*cells)
    data = Observations.from_long(*cells, duplicates="last")
    assert (data.row_ids.tolist(), dict(data.levels)) == (["u", "v"], {"p": (4.5,), "q": (2,)})
    assert data.to_codes().tolist() == [[0, -1], [-1, 0]]


def test_declared_levels_and_extra_missing_codes():
    data = Observations.from_table({"a": [2, 99]}, levels={"a": [3, 2]}, missing=[99])
    assert (data.levels["a"], data.to_codes().tolist()) == ((3, 2), [[1], [-1]])


@pytest.mark.parametrize("rows", [slice(None, None, -2), [2, 0], np.array([2, 0])])
@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_selecting_rows_keeps_levels_and_ids(rows, layout):
    data = Observations.from_table(pd.DataFrame(TABLE, index=list("pqr")))
    block = getattr(data._encoded.block, layout)()
    part = Observations(replace(data._encoded, block=block))[rows]
    assert (part.levels, part.row_ids.tolist()) == (data.levels, ["r", "p"])
    assert part.to_codes().tolist() == [[1, 0], [0, -1]]


def test_awkward_arrays_work_and_are_never_changed(tmp_path):
    codes = np.random.default_rng(0).integers(3, size=(50, 4))
    np.save(tmp_path / "codes.npy", codes)
    mapped = np.load(tmp_path / "codes.npy", mmap_mode="r")
    strided = np.repeat(codes, 2, axis=1)[:, ::2]
    for array in mapped, strided, np.asfortranarray(codes, np.int32), codes.astype(">i2"):
        assert_array_equal(Observations.from_codes(array, 3).to_codes(), codes)
        assert_array_equal(Observations.from_table(array).to_codes(), codes)
        assert_array_equal(array, codes)


def test_numbers_are_binned_and_predicted_as_medians():
    table = {"x": np.arange(110) / 2, "half": np.arange(110) >= 55}
    with pytest.warns(FastPMFWarning, match="Binned by quantiles.*'x'"):
        model = fit(table, 2, bins=10)
    assert model.levels["x"] == tuple(np.median(table["x"].reshape(10, 11), axis=1))
    queries = {"x": [-1e9, 27.0, 27.01, 1e9]}
    for rows in queries, Observations.from_table(queries):
        assert model.predict(rows, "half").tolist() == [False, False, True, True]
    assert model.impute({"x": [3.21, None], "half": [False, True]})["x"][0] == 3.21


@pytest.mark.parametrize("common", [-1.0, 1e6])
def test_a_common_value_does_not_swallow_the_bins(common):
    with pytest.warns(FastPMFWarning, match="Binned"):
        labels = Observations.from_table({"x": np.r_[np.arange(50), [common] * 950]}).levels["x"]
    assert common in labels
    assert len(labels) > 1


@pytest.mark.parametrize("ids", [np.arange(100), [f"r{i}" for i in range(100)]])
def test_identifiers_are_left_out_and_passed_through(ids):
    table = {"id": ids, "a": [0, 1, 1, None] * 25}
    with pytest.warns(FastPMFWarning, match="identifiers.*'id'"):
        data = Observations.from_table(table)
    filled = fit(data, 1).impute(data).to_table()
    assert (data.variables, list(filled["id"])) == (("a",), list(ids))


def test_guesses_spare_targets_categoricals_and_declared_levels():
    x = np.arange(120)
    with pytest.warns(FastPMFWarning, match="Binned"):
        binned = Observations.from_table({"x": np.tile(x, 5), "y": np.tile(x % 2, 5)})
    assert len(fit(binned, 1, target="x").levels["x"]) == 120
    for data in (
        Observations.from_table({"x": pd.Categorical(x)}),
        Observations.from_table({"x": x}, levels={"x": x}),
        Observations.from_table({"x": x}, bin_numbers=False, drop_identifiers=False),
        Observations.from_long(x, ["x"] * 120, x),
    ):
        assert len(data.levels["x"]) == 120


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Observations.from_table([]), "no rows"),
        (lambda: Observations.from_table(np.empty((3, 0))), "no columns"),
        (lambda: Observations.from_table(np.ones(3)), "must be 2-D"),
        (lambda: Observations.from_table([[1, 2], [1]]), "Row 1 has 1 cells"),
        (lambda: Observations.from_table({"a": [1], "b": [1, 2]}), "differ in length"),
        (lambda: Observations.from_table(pd.DataFrame([[1, 2]], columns=["a", "a"])), "duplicates"),
        (lambda: Observations.from_table(pa.table([[1], [2]], names=["a", "a"])), "duplicates"),
        (lambda: Observations.from_table({"a": [[1], [2]]}), "cannot be a label"),
        (lambda: Observations.from_table(pl.LazyFrame(TABLE)), "collect"),
        (lambda: Observations.from_table(TABLE, levels={"a": ["x"]}), "'y', outside"),
        (lambda: Observations.from_table(TABLE, levels={"c": 2}), "not a column"),
        (lambda: Observations.from_table({"a": pd.Categorical(range(70_000))}), "65,535"),
        (
            lambda: Observations.from_table(sparse.coo_array(([1, 1], ([0, 0], [1, 1])))),
            "more than once",
        ),
        (lambda: Observations.from_codes([[0, 2]], 2), "Code 2 in row 0 of variable 1"),
        (lambda: Observations.from_codes([[-2]], 2), "Code -2"),
        (lambda: Observations.from_codes([[65_536]], 2), "Code 65536"),
        (lambda: Observations.from_codes(sparse.csr_array([[0, 3]]), 2), "Code 3 in row 0"),
        (lambda: Observations.from_codes([[0.5]], 2), "must be integers"),
        (lambda: Observations.from_codes([[0, 0]], [2]), "1 entries for 2 variables"),
        (lambda: Observations.from_long([1], [1, 2], [1]), "differ in length"),
        (lambda: Observations.from_long([None], [1], [1]), "no row id"),
        (lambda: Observations.from_table(TABLE)[7], "Select rows"),
        (lambda: fit([[None]]), "Nothing is observed"),
    ],
)
def test_bad_tables(build, message):
    with pytest.raises(FastPMFError, match=message):
        build()
