"""`aggregate` and `recommend` find their columns, or ask for them."""

import io

import numpy as np
import pandas as pd
import pytest

from fastpmf._cli.main import main

RNG = np.random.default_rng(0)
TRUTH = RNG.choice(["cat", "dog"], 100)
OTHER = np.where(TRUTH == "cat", "dog", "cat")
GRID = pd.DataFrame(
    {"item": 900 + np.arange(100)}
    | {f"rater{n}": np.where(RNG.random(100) < 0.85, TRUTH, OTHER) for n in range(1, 6)}
)
LIST = GRID.melt("item").set_axis(["task", "worker", "label"], axis=1)
STUDIO = pd.DataFrame(
    {
        "annotation_id": np.arange(500),
        "annotator": LIST["worker"],
        "choice": LIST["label"],
        "id": LIST["task"],
        "image": [f"/p/{task}.png" for task in LIST["task"]],
        "lead_time": RNG.random(500).round(3),
    }
)


@pytest.fixture
def run(tmp_path, capsys):
    def run(command, frame, *flags, header=True, status=0):
        frame.to_csv(tmp_path / "t.csv", index=False, header=header)
        assert main([command, str(tmp_path / "t.csv"), *flags]) == status
        out, err = capsys.readouterr()
        return None if status else pd.read_csv(io.StringIO(out)), err

    return run


@pytest.mark.parametrize(
    ("frame", "note"),
    [
        (STUDIO, "'id' as the task, 'annotator' as the worker, 'choice' as the label"),
        (STUDIO.drop(columns="id"), "'image' as the task"),
        (STUDIO.assign(id=np.arange(500)), "'image' as the task"),
        (LIST.set_axis(["tweet", "coder", "tag"], axis=1).iloc[:, ::-1], "'tweet' as the task"),
        (GRID, "named by 'item', and a column for each worker: 'rater1', "),
        (GRID.drop(columns="item"), "counted from 1"),
        (GRID.assign(text=[f"Look at {n}" for n in range(100)], batch=1), "'rater5'. If"),
        (GRID.assign(rater2=GRID["rater2"].str.upper()), "a column for each worker"),
    ],
)
def test_other_layouts_give_the_labels_of_the_plain_list(run, frame, note):
    expected, found = run("aggregate", LIST)[0], run("aggregate", frame)
    assert np.mean(expected["label"] == TRUTH) > 0.95
    pd.testing.assert_frame_equal(found[0].iloc[:, 1:], expected.iloc[:, 1:])
    assert note in found[1]
    assert "--long" in found[1]


def test_a_grid_of_numbers_may_have_gaps_and_only_two_raters(run):
    grid = GRID.iloc[:, :3].replace({"cat": 1, "dog": 2})
    grid.loc[::3, "rater2"] = None
    found = run("aggregate", grid)[0]
    assert (found["task"].tolist(), set(found["label"])) == (GRID["item"].tolist(), {1, 2})


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("more", [{}, {"seconds": np.arange(500) % 7}])
def test_a_plain_list_is_its_first_three_columns(run, header, more):
    numbers = LIST.apply(lambda column: column.factorize()[0]).set_axis([*"abc"], axis=1)
    found, said = run("aggregate", numbers.assign(**more), header=header)
    assert len(found) == 100
    assert "--long" not in said


@pytest.mark.parametrize(
    "frame",
    [
        STUDIO.rename(columns={"choice": "animal"}),
        STUDIO.set_axis([*"abcdef"], axis=1),
        GRID.assign(site=["north", "south"] * 50),
    ],
)
def test_what_is_unclear_is_refused(run, frame):
    (line,) = run("aggregate", frame, status=1)[1].splitlines()
    assert "--long" in line


def test_long_overrules(run):
    flags = "--long", "image", "annotator", "choice"
    found, said = run("aggregate", STUDIO, *flags)
    assert (found["task"][0], said) == ("/p/900.png", "")


def test_ratings_are_found_in_the_same_ways(run):
    rng = np.random.default_rng(0)
    stars = pd.DataFrame(rng.integers(1, 6, (30, 6)), columns=[*"abcdef"])
    grid = stars.mask(rng.random((30, 6)) < 0.3).reset_index(names="user")
    plain = grid.melt("user", var_name="item", value_name="rating").dropna()
    export = plain.set_axis(["customer_id", "productId", "stars"], axis=1).iloc[:, ::-1]
    expected, said = run("recommend", plain, "--rank", "1")
    assert not said
    for frame in grid, export.reset_index(names="review"):
        pd.testing.assert_frame_equal(run("recommend", frame, "--rank", "1")[0], expected)
    assert "--long" in run("recommend", grid, "--purchases", status=1)[1]
