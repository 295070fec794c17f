"""Copies stay on one side of a split, and patterns that recur by nature go to both."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import JointPMF, Observations, datasets
from fastpmf._rows import patterns
from fastpmf._rows.patterns import find_patterns, row_keys


def block_of(codes, n_levels, weights=None):
    return replace(Observations.from_codes(codes, n_levels)._encoded.block, weights=weights)


def people(n_rows=500):
    return datasets.make_model(25, 6, 4, draw="columns").sample(n_rows, seed=0).to_codes()


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_keys_and_neighbours_are_numpys(layout):
    codes = np.random.default_rng(0).integers(-1, 3, size=(300, 6))
    codes[:3] = -1
    keys = row_keys(getattr(block_of(codes, 3), layout)())
    assert_array_equal(keys[:, None] == keys, (codes[:, None] == codes).all(axis=2))

    codes = np.unique(np.random.default_rng(0).integers(3, size=(150, 7)), axis=0)
    block = getattr(block_of(codes, 3), layout)()
    expected = ((codes[:, None] != codes).sum(axis=2) == 1).any(axis=1)
    assert 0.2 < expected.mean() < 0.8
    assert_array_equal(patterns._has_neighbour(block, row_keys(block)), expected)


@pytest.mark.parametrize(
    ("times", "copies"),
    [
        (np.full(500, 2), 2),
        (np.repeat([1, 2], [400, 100]), 1),
        (np.random.default_rng(0).poisson(1, 500), 2),
        (np.resize([1000, 3000], 500), 2000),
    ],
)
def test_copies_of_a_person_are_one_draw_as_rows_or_as_weights(times, copies):
    codes, kept = people(), times > 0
    found = find_patterns(block_of(codes[kept], 6, times[kept] * 1.0), is_relative=False)
    assert (found.draws.tolist(), found.copies) == ([1] * kept.sum(), copies)
    if times.max() < 10:
        repeated = find_patterns(block_of(codes.repeat(times, axis=0)[::-1], 6), False)
        assert_array_equal(repeated.block.codes, found.block.codes)
        assert_array_equal(repeated.block.weights, found.block.weights)
    assert set(found.deal(5, np.random.default_rng(0)).ravel()) == {0, 1}


@pytest.mark.parametrize(
    "truth",
    [
        datasets.make_model(4, 2, 2, draw="columns"),
        # Independent columns would call every one of these rows rare.
        JointPMF(
            np.full(30, 1 / 30),
            np.eye(2)[np.random.default_rng(0).integers(2, size=(40, 30))].mT * 0.98 + 0.01,
        ),
        JointPMF([0.5, 0.3, 0.2], [np.eye(3)] * 30),
    ],
)
def test_patterns_that_recur_by_nature_are_as_many_draws_as_rows(truth):
    found = find_patterns(truth.sample(3000, seed=0)._encoded.block, is_relative=False)
    assert (found.draws.sum(), found.copies) == (3000, 1)
    assert found.draws.max() > 50
    shares = found.deal(5, np.random.default_rng(0))
    assert_allclose(shares.sum(axis=1), 1)
    assert (shares[found.draws > 50] > 0).all()


def test_a_full_table_with_every_row_twice_is_copied_too():
    codes = np.indices((3,) * 4).reshape(4, -1).T
    found = find_patterns(block_of(np.vstack([codes, codes]), 3), is_relative=False)
    assert (set(found.draws), found.copies) == ({1}, 2)


def test_a_row_of_relative_weight_is_never_split():
    codes = np.random.default_rng(0).integers(2, size=(40, 3))
    found = find_patterns(block_of(codes, 2, np.resize([0.1, 7.3], 40)), is_relative=True)
    assert_array_equal(found.draws, np.bincount(found.owners))


def test_rows_that_share_their_bins_are_copies_only_if_they_share_their_values():
    values = np.random.default_rng(0).normal(size=(400, 2))[np.arange(540) % 400]
    block = replace(block_of((values > 0).astype(int), 2), numbers=dict(enumerate(values.T)))
    assert find_patterns(block, is_relative=False).draws.tolist() == [1] * 400
