"""Tables whose counts are sums of weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastpmf import Marginals, count_marginals, diagnostics, fit
from tests import naive


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    chances = np.where(rng.random((1500, 1)) < 0.4, 0.35, 0.65)
    items = pd.DataFrame(rng.binomial(5, chances, (1500, 8)), columns=list("abcdefgh"))
    return items.assign(w=rng.uniform(500, 3000, 1500))


def sizes(marginals):
    return diagnostics.bivariate_residuals(fit(marginals, 1), marginals)["n_rows"]


def test_sums_are_raw_and_a_fit_counts_the_rows(people):
    raw = count_marginals(people, order=3, sample_weight="w")
    assert raw.counts("a", "b").sum() == pytest.approx(people.w.sum())
    assert_allclose(sizes(raw), 1500)
    scaled = count_marginals(
        people.assign(w=people.w / people.w.mean()), order=3, sample_weight="w"
    )
    ours, theirs = (fit(tables, 2, smoothing=30, max_iter=5, n_init=1) for tables in (raw, scaled))
    assert_allclose(naive.stacked(ours), naive.stacked(theirs), atol=1e-6)


def test_a_sum_is_the_count_of_all_rows_though_one_sides_weights_are_whole(people):
    # Quarters add up without rounding.
    table = people.assign(w=np.where(people.index < 500, 2, (people.w * 4).round() / 4))
    north, south, both = (
        count_marginals(rows, sample_weight="w") for rows in (table[:500], table[500:], table)
    )
    assert north + south == south + north == both
    assert_allclose(
        [sizes(north), sizes(south), sizes(north + south)],
        np.outer([1000, 1000, 1500], np.ones(28)),
    )


def test_weights_are_turned_into_rows_beside_published_counts(people):
    published = Marginals.from_tables({("a", "b"): pd.crosstab(people.a, people.b)})
    both = count_marginals(people, sample_weight="w") + published
    assert both.counts("a", "b").sum() == pytest.approx(3000)


def test_fractional_counts_of_patterns_stay_frequencies():
    table = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [30.5, 10.5, 20.5, 38.5]}
    assert_allclose(sizes(count_marginals(table, sample_weight="n")), 100)
