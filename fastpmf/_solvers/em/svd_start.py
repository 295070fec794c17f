"""Classes from second-order statistics: each is one row, as a low-rank matrix predicts it.

With many ratings per user, EM from random starts finds only who rates high. Singular vectors find
the tastes, and the rows that they describe are a sample of the users that there may be.
"""

from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Sparse
from fastpmf._solvers.em.shared_scale import SharedScale
from fastpmf._solvers.problem import Problem

# The most vectors that are looked for. Only those that stand out from the noise are used.
SVD_VECTORS = 16
# Ratings that pull a user's variance toward the overall one, and the most times that it may differ.
SVD_SPREAD_RATINGS, SVD_MOST_VARIANCE = 10, 4.0
# Share of the marginal in a class of purchases, since the vectors may predict none at all.
SVD_PURCHASE_MIX = 0.1

# Ratings that pull a user's or an item's mean toward the overall one.
_MEAN_RATINGS = 5


class _LowRank(NamedTuple):
    """A matrix as `users @ items.T`, and the scales that its rows and columns were divided by."""

    users: Floats
    items: Floats
    user_scales: Floats
    item_scales: Floats


def svd_starts(problem: Problem, rows: Sparse, chosen: Ints) -> Parameters:
    """Return starts whose classes are some rows: `chosen` has the shape (starts, classes)."""
    independent = problem.independent(chosen.shape[1])
    starts = Parameters.stack([independent] * len(chosen))
    if rows.implied:
        _write_purchases(rows, chosen, starts)
    else:
        _write_ratings(problem, rows, chosen, starts)
    starts.normalise()
    return starts


def _write_purchases(rows: Sparse, chosen: Ints, starts: Parameters) -> None:
    shape = len(rows), len(rows.offsets) - 1
    found = _low_rank(rows.rows(), rows.variables(), np.ones(rows.n_cells), shape)
    users, items = found.users * found.user_scales, found.items * found.item_scales
    no, yes = starts.factors[:, 0::2], starts.factors[:, 1::2]
    yes *= SVD_PURCHASE_MIX
    yes += (1 - SVD_PURCHASE_MIX) * np.clip(items @ users[chosen].mT, 0, 1)
    no[:] = 1 - yes


def _write_ratings(problem: Problem, rows: Sparse, chosen: Ints, starts: Parameters) -> None:
    scale = SharedScale(problem)
    rows = rows.keep(problem.scale_places[rows.cells] >= 0)
    users, items = rows.rows(), scale.items_of(rows.cells)
    shape = len(rows), scale.n_items
    rest = problem.scale_places[rows.cells].astype(np.float64)
    rest -= rest.sum() / max(len(rest), 1)
    user_means = np.zeros(len(rows))
    for _ in range(3):
        item_means = _shrunk_means(items, rest - user_means[users], shape[1])
        user_means = _shrunk_means(users, rest - item_means[items], shape[0])
    rest -= user_means[users] + item_means[items]

    variance = max(float(rest @ rest) / max(len(rest), 1), 0.1)
    excess = _shrunk_means(users, rest**2 / variance - 1, shape[0], SVD_SPREAD_RATINGS)
    spreads = np.sqrt(np.clip(1 + excess, 1 / SVD_MOST_VARIANCE, SVD_MOST_VARIANCE))

    # The noise of users who rate widely would otherwise pass for tastes.
    found = _low_rank(users, items, rest / spreads[users], shape)
    of_users = found.users * spreads[:, None] / found.user_scales
    tastes = (found.items / found.item_scales) @ of_users[chosen].mT
    # A tilt moves a profile's mean by the slope times its variance.
    scale.tilt_items((tastes + user_means[chosen][:, None]) / variance, starts)
    # This gives a class half of its user's spread, in logarithms. With all of it, the posterior
    # would match users by their spread at the cost of their tastes.
    starts.factors[:, problem.scale_places >= 0] **= 1 / spreads[chosen][:, None]


def _shrunk_means(owners: Ints, values: Floats, size: int, pull: int = _MEAN_RATINGS) -> Floats:
    sums, counts = np.bincount(owners, values, size), np.bincount(owners, minlength=size)
    return np.asarray(sums / (counts + pull))


def _low_rank(users: Ints, items: Ints, values: Floats, shape: tuple[int, int]) -> _LowRank:
    """Keep what stands out from the noise of a sparse matrix, once its counts are evened out."""
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import svds

    def scales(owners: Ints, size: int) -> Floats:
        # The product of a row's and a column's is the root of their cell's chance to be there.
        counts = np.bincount(owners, minlength=size) + _MEAN_RATINGS
        return np.asarray(np.sqrt(counts / np.sqrt(max(len(owners), 1))))

    user_scales, item_scales = scales(users, shape[0]), scales(items, shape[1])
    values = values / (user_scales[users] * item_scales[items])
    n_vectors = min(SVD_VECTORS, min(shape) - 1)
    left, right = np.zeros((shape[0], 0)), np.zeros((shape[1], 0))
    if n_vectors > 0 and values.any():
        first = np.random.default_rng(0).normal(size=min(shape))
        matrix = csr_array((values, (users, items)), shape=shape)
        left, strengths, across = svds(matrix, n_vectors, tol=0.1, v0=first)
        # The largest singular value of pure noise (Marchenko and Pastur 1967).
        edge = np.sqrt(values @ values / shape[0] / shape[1]) * np.sqrt(shape).sum()
        right = across.T * np.sqrt(np.maximum(strengths**2 - edge**2, 0))
    return _LowRank(left, right, user_scales[:, None], item_scales[:, None])
