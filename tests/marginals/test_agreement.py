"""The warning on tables that disagree."""

import warnings
from itertools import combinations

import numpy as np
import pytest

from fastpmf import FastPMFWarning, Marginals

pytestmark = pytest.mark.filterwarnings("error")


def shares_of(rng, n_variables):
    """Give every pair's probabilities under one mixture, which has some rare levels."""
    factors = [rng.dirichlet(np.full(k, 0.4), 3) for k in rng.integers(2, 17, n_variables)]
    tables = {(j,): factor.mean(axis=0) for j, factor in enumerate(factors)}
    return tables | {
        (j, k): factors[j].T @ factors[k] / 3 for j, k in combinations(range(n_variables), 2)
    }


def drawn(rng, shares, n_rows):
    return rng.multinomial(n_rows, shares.ravel()).reshape(shares.shape)


@pytest.mark.parametrize("noise", [0, 1, 55, 5000])
@pytest.mark.parametrize("law", ["normal", "laplace"])
def test_chance_gives_no_warning(noise, law):
    rng = np.random.default_rng(0)
    scale = noise if law == "normal" else noise / 2**0.5
    for _ in range(10):
        tables = {
            key: drawn(rng, shares, int(10 ** rng.uniform(1, 6)))
            + getattr(rng, law)(0, scale, shares.shape)
            for key, shares in shares_of(rng, 14).items()
        }
        Marginals.from_tables(tables, noise=noise)


@pytest.mark.parametrize("n_rows", [None, 1e6])
@pytest.mark.parametrize("decimals", [2, 3, 16])
def test_rounded_probabilities_give_no_warning(decimals, n_rows):
    rng = np.random.default_rng(0)
    for _ in range(10):
        rounded = {key: shares.round(decimals) for key, shares in shares_of(rng, 14).items()}
        tables = {key: table for key, table in rounded.items() if abs(table.sum() - 1) < 0.05}
        Marginals.from_tables(tables, n_rows=n_rows)


@pytest.mark.parametrize("noise", [0, 55])
def test_one_table_with_its_labels_reversed_is_found_among_many(noise):
    rng = np.random.default_rng(1)
    tables = {
        key: drawn(rng, shares, 30_000) + rng.normal(0, noise, shares.shape)
        for key, shares in shares_of(rng, 14).items()
    }
    tables[3, 7] = tables[3, 7][:, ::-1]
    with pytest.warns(FastPMFWarning, match=r"tables of \(3, 7\) and .* about 7,") as caught:
        Marginals.from_tables(tables, noise=noise)
    assert len(caught) == 1
    assert "also" not in str(caught[0].message)


@pytest.mark.parametrize(
    ("scale", "noise", "warns"), [(1, 0, True), (120, 0, False), (1e4, 0, True), (1e4, 900, False)]
)
def test_the_same_gap_is_weighed_by_rows_and_noise(scale, noise, warns):
    tables = {"a": np.array([0.5, 0.5]), ("a", "b"): np.array([[0.35, 0.35], [0.15, 0.15]])}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        Marginals.from_tables({key: scale * table for key, table in tables.items()}, noise=noise)
    assert ["50.0%" in str(warning.message) for warning in caught] == [True] * warns
