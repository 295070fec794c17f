"""Tables whose counts are sums of weights."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastpmf import FastPMFError, Marginals, count_marginals, diagnostics, fit, read_marginals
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


def test_population_cross_tabs_need_the_samples_size_and_then_fit_as_its_own_do(people):
    train, test = people[:300], people[300:].drop(columns="w")

    def score(weights, rank="auto", **options):
        tables = {
            (j, k): pd.crosstab(train[j], train[k], np.asarray(weights), aggfunc="sum").fillna(0)
            for j, k in combinations(test, 2)
        }
        return fit(Marginals.from_tables(tables, **options), rank).log_prob(test).mean()

    with pytest.raises(FastPMFError, match=r"fractional counts.*n_rows"):
        score(train.w)
    assert score(train.w, 2, n_rows=300) > score(np.ones(300), 2) - 0.3
    assert score(train.w, n_rows=300) > score(np.ones(300), 1)


def test_a_file_of_fractional_counts_needs_the_samples_size(tmp_path):
    path = tmp_path / "counts.csv"
    path.write_text("a,b,count\nx,u,750.5\ny,v,249.5\n,u,750\n,v,250\n")
    with pytest.raises(FastPMFError, match=r"fractional counts.*n_rows"):
        read_marginals(path)
    tables = read_marginals(path, n_rows=100)
    assert_allclose(tables.counts("a", "b"), [[75.05, 0], [0, 24.95]])
    assert_allclose(tables.counts("b"), [75, 25])


def test_counts_that_are_whole_but_for_rounding_need_no_size():
    tables = Marginals.from_tables({("a", "b"): np.array([[0.07, 0.29], [0.57, 0.07]]) * 100})
    assert tables.counts("a", "b").sum() == pytest.approx(100)
