import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import FastPMFError, Marginals, count_marginals

TABLE = {
    "a": ["x", "y", "x", None],
    "b": [1, 1, 2, 2],
    "c": [None, None, None, 5],
    "d": [0, 1, 0, 0],
}


def test_pairs_count_the_rows_that_observe_both():
    marginals = count_marginals(TABLE, order=3, sample_weight=[1, 2, 3, 4])
    assert_array_equal(marginals.counts("a", "b"), [[1, 3], [2, 0]])
    assert_allclose(marginals["b", "a"], np.array([[1, 2], [3, 0]]) / 6)
    assert_array_equal(marginals.counts("d", "a", "b"), [[[1, 3], [0, 0]], [[0, 0], [2, 0]]])
    assert ("a", "c") not in marginals
    assert ("c", "b") in marginals
    assert len(marginals) == len(list(marginals)) == 5 + 2


def test_merging_goes_by_label():
    first = count_marginals({name: column[:2] for name, column in TABLE.items()}, order=3)
    second = count_marginals({name: TABLE[name][2:] for name in "dcba"}, order=3)
    assert first + second == sum([second, first]) == count_marginals(TABLE, order=3)


def test_from_tables_takes_counts_probabilities_and_cross_tabs():
    counts = np.array([[10, 30], [20, 40]])
    assert Marginals.from_tables({(0, 1): counts / 100}, n_rows=100) == Marginals.from_tables(
        {(1, 0): counts.T}
    )
    crosstab = pd.crosstab(pd.Series(TABLE["a"]), pd.Series(TABLE["b"]))
    assert Marginals.from_tables({("a", "b"): crosstab}) == count_marginals(
        {n: TABLE[n] for n in "ab"}
    )
    exact = Marginals.from_tables({(0, 1): counts / 100})
    with pytest.raises(FastPMFError, match="n_rows"):
        exact + exact


@pytest.mark.parametrize(
    ("tables", "options", "message"),
    [
        ({}, {}, "must map pairs"),
        ({("a", "a"): [[1]]}, {}, "distinct names"),
        ({("a", "b"): [1, 2]}, {}, "one axis per name"),
        ({("a", "b"): [[-1, 5]]}, {}, "negative"),
        ({("a", "b"): [[2, 5]], ("b", "a"): [[2], [5]]}, {}, "two orders"),
        ({("a", "b"): [[2, 5]], ("b", "c"): [[2, 5]]}, {}, "same levels"),
        ({("a", "b"): [[2, 5]], ("a", "c"): [[0.5, 0.5]]}, {}, "Give its n_rows"),
        ({("a", "b"): [[40, 60]]}, {"n_rows": 900}, "percentages"),
        ({("a", "b"): [[2, 5]]}, {"levels": {"a": ["x", "y"]}}, "has shape"),
    ],
)
def test_bad_tables(tables, options, message):
    with pytest.raises(FastPMFError, match=message):
        Marginals.from_tables(tables, **options)
