"""Clear classes of wide tables are all found."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist

from fastpmf import JointPMF, Observations, datasets, fit, select_rank
from fastpmf._fit.plans.planner import make_plan
from fastpmf._fit.plans.request import Request
from fastpmf._fit.plans.starts import with_cluster_start
from fastpmf._parameters import Parameters
from fastpmf._solvers.em import cluster_start
from tests import naive
from tests.conftest import problem_of


def wide(n_rows, n_columns, rank, skew=0.0, observed=1.0):
    """Return rows that leave no doubt about their classes, and those."""
    shares = 1 / np.arange(1, rank + 1) ** skew
    truth = JointPMF(
        shares / shares.sum(), datasets.make_model(n_columns, 5, rank, draw="columns").factors
    )
    rows = datasets.make_observations(truth, n_rows, observed=observed)
    return rows, truth.posterior(rows).argmax(axis=1)


def share_placed(model, rows, classes):
    """Match each true class to one fitted class, and return the worst one's share in its own."""
    table = np.zeros((model.rank, model.rank))
    np.add.at(table, (classes, model.posterior(rows).argmax(axis=1)), 1)
    assert len(set(table.argmax(axis=1))) == model.rank
    return (table.max(axis=1) / table.sum(axis=1)).min()


@pytest.mark.parametrize(("n_columns", "rank"), [(100, 24), (300, 16), (1000, 24)])
def test_fit_finds_every_class(n_columns, rank):
    rows, classes = wide(3000, n_columns, rank)
    assert share_placed(fit(rows, rank), rows, classes) == 1


def test_rare_classes_are_found_with_gaps_and_weights_and_in_a_stream():
    rows, classes = wide(5000, 200, 16, skew=1.3, observed=0.7)
    weights = np.random.default_rng(0).uniform(1, 3, 5000)
    assert share_placed(fit(rows, 16, sample_weight=weights), rows, classes) > 0.95
    in_parts = fit(lambda: iter([rows[:2500], rows[2500:]]), 16, smoothing=1)
    assert share_placed(in_parts, rows, classes) > 0.95


def test_sparse_rows_and_ordinal_items_get_it_too():
    rows, classes = wide(3000, 600, 12, observed=0.1)
    matrix = sparse.csr_array(rows.to_codes() + 1)
    assert share_placed(fit(matrix, 12, smoothing=1), matrix, classes) > 0.95
    rows, classes = wide(2000, 200, 8)
    assert (
        share_placed(fit(rows, 8, shapes="ordinal", smoothing=1, max_iter=6), rows, classes) > 0.95
    )


def test_select_rank_chooses_the_true_rank_on_any_threads():
    rows, classes = wide(3000, 200, 16)
    one, two = (select_rank(rows, [15, 16, 17], n_threads=n).best for n in (1, 2))
    assert (one.rank, share_placed(one, rows, classes)) == (16, 1)
    assert_array_equal(naive.stacked(one), naive.stacked(two))


@pytest.mark.filterwarnings("ignore:The data does not support")
@pytest.mark.parametrize("n_distinct", [1, 3, 8])
def test_too_few_distinct_rows_give_a_valid_model(n_distinct):
    codes = np.random.default_rng(0).integers(2, size=(n_distinct, 300))[np.arange(9) % n_distinct]
    model = fit(Observations.from_codes(codes, 2), 8, smoothing=0)
    assert model.report.log_likelihood >= -9 * np.log(9) - 2


def test_narrow_tables_and_other_methods_keep_their_starts(problem):
    broad = problem_of(wide(500, 100, 8)[0])
    assert with_cluster_start in make_plan(Request(8), broad).stages
    assert with_cluster_start not in make_plan(Request(8, method="cnmf"), broad).stages
    assert with_cluster_start not in make_plan(Request(8), problem).stages


def test_the_halves_of_a_class_are_merged_before_a_small_class_is_lost():
    answers = np.array([[90, 10, 20, 80], [88, 12, 22, 78], [1, 9, 9, 1], [50, 50, 50, 50.0]]).T
    counts = Parameters.of(answers, answers[:2].sum(axis=0), np.array([0, 2, 4]))
    merged = cluster_start._merged(counts, 3).array
    expected = counts.array @ np.array([[1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]).T
    assert_allclose(merged, expected)


def test_the_scores_are_those_of_numpys_svd():
    rows = wide(300, 100, 4, observed=0.8)[0]
    problem, codes = problem_of(rows), rows.to_codes()
    centred = (
        naive.one_hot(codes, [5] * 100) - (codes >= 0).repeat(5, axis=1) * problem.level_shares
    )
    left, strengths, _ = np.linalg.svd(centred, full_matrices=False)
    expected = left[:, :3] * strengths[:3] / (codes >= 0).sum(axis=1, keepdims=True)
    found = cluster_start._leading_scores(
        problem, rows._encoded.block.sparse(), 3, np.random.default_rng(0)
    )
    # Vectors of like strength are found only up to a rotation, which keeps the distances.
    assert_allclose(pdist(found), pdist(expected), atol=0.1 * pdist(expected).mean())
