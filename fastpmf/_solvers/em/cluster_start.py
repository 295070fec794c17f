"""A start for wide tables: clusters of the rows along their leading singular vectors.

With hundreds of cells in a row, the first E-step assigns it for good. EM then never parts two
classes that began as one, however many random starts it gets.
"""

from dataclasses import replace

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._parameters import Parameters
from fastpmf._rows import passes
from fastpmf._rows.blocks import Block, Sparse
from fastpmf._solvers.problem import Problem

# Rows that are clustered at a time: for each class, and at least. The cost is their square.
_ROWS_PER_CLASS, _FEWEST_ROWS = 30, 400
# Times as many rows among which those that fit worst are sought.
_POOL = 12
# Spare vectors, and rounds, with which subspace iteration finds the leading ones (Halko,
# Martinsson and Tropp 2011).
_SPARE_VECTORS, _ROUNDS = 8, 2


def cluster_start(problem: Problem, rank: int, rng: np.random.Generator) -> Parameters:
    """Make a class of each cluster of some rows. Then look for the classes that those missed.

    A rare class hardly shows in a sample, but its rows are among those that fit worst. Their
    clusters join the classes, and the most alike are merged until there are `rank` again.
    """
    n_rows = max(_ROWS_PER_CLASS * rank, _FEWEST_ROWS)
    pool = replace(problem.rows.sample(_POOL * n_rows, rng), weights=None)
    first = _clusters(problem, pool.take(np.sort(rng.permutation(len(pool))[:n_rows])), rank, rng)

    fits = Parameters.stack([first, problem.independent(rank)])
    own, alone = passes.log_probs_of(fits, passes.prepare(pool, first))
    worst = np.argsort(-own / np.minimum(alone, -1e-9))[: min(n_rows, len(pool) // 4 + 2)]
    both = Parameters.stack([first, _clusters(problem, pool.take(np.sort(worst)), rank, rng)])
    counts = problem.rows.expected_counts(both.average().as_start(), np.arange(1))[0][0]
    return _smoothed(problem, _merged(counts, rank))


def _clusters(problem: Problem, block: Block, rank: int, rng: np.random.Generator) -> Parameters:
    """Count the answers of each cluster that Ward's method finds."""
    from scipy.cluster.hierarchy import fcluster, ward

    rows = block.sparse()
    classes = fcluster(ward(_leading_scores(problem, rows, rank, rng)), rank, "maxclust") - 1
    places = rows.cells.astype(np.int64) * rank + classes[rows.rows()]
    answers = np.bincount(places, minlength=len(problem.level_shares) * rank).reshape(-1, rank)
    sizes = np.bincount(classes, minlength=rank)
    return _smoothed(problem, Parameters(np.vstack([answers, sizes], dtype=float), rows.offsets))


def _smoothed(problem: Problem, counts: Parameters) -> Parameters:
    """Give each class one more row, which answers as all do, so that nothing is impossible."""
    counts.add(problem.independent(counts.rank))
    counts.normalise()
    return counts


def _merged(counts: Parameters, rank: int) -> Parameters:
    """Merge the two classes whose rows lose the least likelihood by it, until `rank` are left."""
    classes, starts = counts.array.T.copy(), counts.offsets[:-1]

    def log_likelihoods(some: Floats) -> Floats:
        totals = np.add.reduceat(some[:, :-1], starts, axis=1)
        return _sums_of_x_log_x(some) - _sums_of_x_log_x(totals)

    def losses_with(one: int, others: slice) -> Floats:
        return np.asarray(own[one] + own[others] - log_likelihoods(classes[one] + classes[others]))

    own, losses = log_likelihoods(classes), np.full((len(classes), len(classes)), np.inf)
    for one in range(1, len(classes)):
        losses[one, :one] = losses[:one, one] = losses_with(one, slice(one))
    is_kept = np.ones(len(classes), bool)
    for _ in range(len(classes) - rank):
        one, other = divmod(int(losses.argmin()), len(classes))
        classes[one] += classes[other]
        own[one], is_kept[other] = log_likelihoods(classes[[one]])[0], False
        losses[one] = losses[:, one] = np.where(is_kept, losses_with(one, slice(None)), np.inf)
        losses[other] = losses[:, other] = losses[one, one] = np.inf
    return counts.like(classes[is_kept].T.copy())


def _sums_of_x_log_x(counts: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", counts, np.log(np.maximum(counts, 1e-300))))


def _leading_scores(problem: Problem, rows: Sparse, count: int, rng: np.random.Generator) -> Floats:
    """Project the centred one-hot rows, in which a gap is 0, onto their leading vectors."""
    from scipy.sparse import csr_array

    schema, shares, ones = problem.schema, problem.level_shares, np.ones(rows.n_cells)
    answers = csr_array((ones, rows.cells, rows.bounds), (len(rows), len(shares)))

    # The marginals are taken off within each product, so that the matrix stays sparse.
    def centred(by_level: Floats) -> Floats:
        means = np.add.reduceat(shares[:, None] * by_level, schema.offsets[:-1])
        return np.asarray(by_level - means[schema.owners])

    def back(by_row: Floats) -> Floats:
        sums = np.asarray(answers.T @ by_row)
        return np.asarray(sums - shares[:, None] * problem.variable_sums(sums.T).T)

    basis = rng.normal(size=(len(rows), count + _SPARE_VECTORS))
    for _ in range(_ROUNDS):
        basis = np.linalg.qr(np.asarray(answers @ centred(back(basis))))[0]
    vectors = np.linalg.svd(back(basis), full_matrices=False)[0][:, :count]
    # A row with half of the cells lies half as far out.
    return np.asarray(answers @ centred(vectors) / np.diff(rows.bounds)[:, None])
