"""Totals, absent cells and percentages in published tables."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import FastPMFError, FastPMFWarning, Marginals, read_marginals

pytestmark = pytest.mark.filterwarnings(
    "error::fastpmf.FastPMFWarning", "ignore:.*looks like totals, but is read as a row"
)

KEY = "a", "b"
PLAIN = pd.DataFrame([[150, 330], [100, 420]], ["m", "w"], ["north", "south"])


def read(text, **options):
    return read_marginals(io.StringIO(text), **options)


def as_file(frame, **options):
    return read(
        frame.rename_axis(index="a", columns="b").stack().dropna().rename("count").to_csv(),
        **options,
    )


def as_frame(frame, **options):
    return Marginals.from_tables({KEY: frame}, **options)


def with_totals(frame, row="Total", column="Total"):
    frame = pd.concat([frame, frame.sum().to_frame(row).T])
    return frame.assign(**{column: frame.sum(axis=1)})


both = pytest.mark.parametrize("take", [as_file, as_frame])


@both
@pytest.mark.parametrize("words", [("Total", "Total"), ("All", "All"), ("Wote", "Nchi nzima")])
def test_totals_are_no_levels_in_any_language(take, words):
    with pytest.warns(FastPMFWarning, match=f"totals.*'{words[0]}' of 'a'.*levels=") as caught:
        assert take(with_totals(PLAIN, *words)) == as_frame(PLAIN)
    assert sum("Read as totals" in str(each.message) for each in caught) == 1


@both
def test_declared_levels_overrule(take):
    frame = with_totals(PLAIN)
    assert_array_equal(
        take(frame, levels={"a": frame.index, "b": frame.columns}).counts(*KEY), frame
    )
    with pytest.warns(FastPMFWarning, match="Read as totals"):
        assert take(frame, levels={"a": ["w", "m"]}).levels["a"] == ("w", "m")


@both
@pytest.mark.parametrize(
    "rows",
    [
        {"None": [50, 60], "Partial": [30, 20], "Total": [5, 9]},
        {"x": [10, 20], "y": [20, 40], "z": [30, 60]},
        {"x": [10], "y": [20], "z": [30]},
        {"x": [10, 20], "y": [20, 10], "z": [30, 31]},
        {"x": [10, 20], "y": [10, 20]},
        {"v": [9, 4], "w": [1, 2], "x": [2, 1], "y": [3, 3], "z": [7, 8]},
    ],
    ids=["a name", "equal shares", "one cell", "nearly", "one other", "luck in small counts"],
)
def test_ordinary_levels_stay(take, rows):
    assert take(pd.DataFrame(rows).T).levels["a"] == tuple(rows)


def test_random_sparse_tables_have_no_totals():
    rng = np.random.default_rng(0)
    for _ in range(30):
        a, b = rng.zipf(1.6, (2, 300)) % rng.integers(3, 40, (2, 1))
        as_file(pd.crosstab(a, b).replace(0, np.nan))


@both
def test_subtotals_go_too(take):
    towns = pd.DataFrame(np.random.default_rng(0).integers(1000, 9000, (5, 3)), [*"pqrst"])
    parts = towns[:2].sum().to_frame("Kaskazini").T, towns[:2], towns[2:]
    parts += towns[2:].sum().to_frame("Subtotal").T, towns.sum().to_frame("Jumla").T
    with pytest.warns(FastPMFWarning, match="Read as totals"):
        assert take(pd.concat(parts)) == as_frame(towns)


@both
def test_a_named_total_may_be_rounded_or_noisy(take):
    frame = with_totals(PLAIN)
    with pytest.warns(FastPMFWarning, match="Read as totals"):
        assert take(frame + np.eye(3)[::-1] * [1, 0, -1]) == as_frame(PLAIN)
    with pytest.warns(FastPMFWarning, match="Read as totals"):
        assert take(frame + np.eye(3) * 25, noise=10).levels == as_frame(PLAIN).levels


def test_ages_beside_a_total_are_numbers():
    with pytest.warns(FastPMFWarning, match="Read as totals"):
        assert read("age,count\nTotal,9\n10,5\n9,4").levels["age"] == (9, 10)


def test_only_one_of_two_tables_has_totals():
    with pytest.warns(FastPMFWarning, match="Read as totals"):
        found = Marginals.from_tables({KEY: with_totals(PLAIN, "x", "y"), ("a", "c"): PLAIN})
    assert found == Marginals.from_tables({KEY: PLAIN, ("a", "c"): PLAIN})


@pytest.mark.parametrize("totals", [",,8000", "old,,4000\nyoung,,4000", ",left,4300\n,right,3700"])
def test_a_lone_absent_cell_follows_from_its_total(totals):
    text = f"age,vote,count\nyoung,left,3100\nyoung,right,900\nold,left,1200\n{totals}"
    with pytest.warns(FastPMFWarning, match=r"\('old', 'right'\) is 2,800"):
        assert_array_equal(read(text).counts("age", "vote"), [[1200, 2800], [3100, 900]])


@both
def test_it_follows_from_labelled_totals_too(take):
    with pytest.warns(FastPMFWarning) as caught:
        assert take(with_totals(PLAIN).replace(420, np.nan)) == as_frame(PLAIN)
    assert any("('w', 'south') is 420" in str(each.message) for each in caught)


def test_absent_cells_that_the_total_leaves_nothing_for_are_zero():
    assert_array_equal(read("a,b,count\nx,u,5\ny,v,4\n,,9").counts(*KEY), [[5, 0], [0, 4]])


def test_a_total_of_other_people_fills_nothing():
    with pytest.warns(FastPMFWarning, match="An absent cell is read as 0"):
        found = read("a,b,c,count\nx,u,,5\ny,v,,4\nx,v,,1\n,,p,6\n,,q,5\n,,,12")
    assert found.counts(*KEY)[1, 0] == 0


def test_several_absent_cells_that_hold_many_are_refused():
    with pytest.raises(FastPMFError, match=r"and 1 other, and its totals leave 3 for them"):
        read("a,b,count\nx,u,5\ny,v,4\n,,12")


@pytest.mark.parametrize(
    "tables",
    [
        {"a": [60, 40], KEY: [[78, 22], [30, 70]]},
        {"a": [6000, 4000], KEY: [[78, 22], [30, 70]]},
        {"a": [60, 40], KEY: [[25, 25], [20, 30]]},
    ],
)
def test_percentages_that_disagree_are_refused(tables):
    with pytest.raises(FastPMFError, match=r"disagree about 'a'.*percentages"):
        Marginals.from_tables(tables)


def test_percentages_that_agree_and_samples_of_100_are_taken():
    Marginals.from_tables({"a": [51, 49], KEY: [[25, 25], [20, 30]]})
    Marginals.from_tables({"a": [60, 40], KEY: [[25, 25], [20, 30]]}, n_rows=100)
    Marginals.from_tables({"a": [100, 100], KEY: [[78, 22], [30, 70]]})


def test_shares_within_rows_with_their_total_are_refused():
    rng = np.random.default_rng(0)
    a, b = rng.choice([*"xyz"], (2, 500))
    with pytest.raises(FastPMFError, match="shares within each level of 'a'"):
        as_frame(pd.crosstab(a, b, margins=True, normalize="index"), n_rows=500)
    with pytest.warns(FastPMFWarning, match="Read as totals"):
        found = as_frame(pd.crosstab(a, b, margins=True, normalize="all"), n_rows=500)
    assert_allclose(found.counts(*KEY), pd.crosstab(a, b))
