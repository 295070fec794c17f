"""CNMF-SPA: successive projection on the pairs across a split (Ibrahim and Fu)."""

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._kernels.anchors import pick_anchors
from fastpmf._kernels.simplex import solve_weights
from fastpmf._marginals.marginal_counts import Pairs
from fastpmf._parameters import Parameters

# Rows. A column of the pairs seen in so many is trusted halfway, so that noise is no anchor.
SPA_HALF_TRUST_ROWS = 10.0


def split_order(pairs: Pairs) -> Ints:
    """Put first the variables with the most pairs, and among those the most levels."""
    return np.lexsort((-pairs.sizes, -pairs.available.sum(axis=1)))


def balanced_split(pairs: Pairs, order: Ints) -> tuple[Ints, Ints]:
    """Grow two sides of like size, trying variables in `order`, with every pair across present."""
    sides: tuple[list[int], list[int]] = [], []
    allowed = np.tile(pairs.available.any(axis=1), (2, 1))
    freedom = [0, 0]
    for n in order.tolist():
        for side in (0, 1) if freedom[0] <= freedom[1] else (1, 0):
            # The first side may grow only while the second can still get a variable.
            if allowed[side, n] and (side or sides[1] or (allowed[1] & pairs.available[n]).any()):
                sides[side].append(n)
                freedom[side] += pairs.sizes[n] - 1
                allowed[1 - side] &= pairs.available[n]
                break
    return np.array(sorted(sides[0]), np.int64), np.array(sorted(sides[1]), np.int64)


def other_side(pairs: Pairs, split: Ints) -> Ints:
    """List the variables that have a pair with every variable of `split`."""
    return np.flatnonzero(pairs.available[split].all(axis=0))


def most_classes(pairs: Pairs, split: Ints) -> int:
    """Bound the rank of the matrix across the split."""
    sides = split, other_side(pairs, split)
    return int(min((pairs.sizes[side] - 1).sum() for side in sides)) + 1


def spa(pairs: Pairs, split: Ints, rank: int) -> Parameters:
    """Factorise `X = W H.T`, with `split` in `W`. It may find fewer classes than `rank`."""
    across = other_side(pairs, split)
    down, columns = pairs.levels_of(split), pairs.levels_of(across)
    matrix = pairs.tables(split, across)
    anchors = _anchors(
        pairs, matrix, pairs.counts[np.ix_(down, columns)].sum(axis=0) / len(split), rank
    )

    found = Parameters.of(np.zeros((len(pairs.counts), len(anchors))), 0.0, pairs.offsets)
    stacked = found.factors
    stacked[down] = matrix[:, anchors]
    found.normalise()
    stacked[columns] = _nonnegative_solve(stacked[down], matrix)
    found.normalise()
    w, h = stacked[down], stacked[columns]
    solve_weights((w.T @ w) * (h.T @ h), (w * (matrix @ h)).sum(axis=0), found.weights)

    # The remaining variables follow from whatever pairs they have with those that are known.
    known = np.isin(np.arange(len(pairs.sizes)), [*split, *across])
    while (reach := np.where(known, 0, pairs.available[:, known] @ pairs.sizes[known])).any():
        n = reach.argmax(axis=0, keepdims=True)
        partners = np.flatnonzero(known & pairs.available[n[0]])
        basis = stacked[pairs.levels_of(partners)]
        stacked[pairs.levels_of(n)] = _nonnegative_solve(basis, pairs.tables(partners, n))
        found.normalise()
        known[n] = True
    isolated = pairs.levels_of(np.flatnonzero(~known))
    stacked[isolated] = pairs.counts.diagonal()[isolated, None]
    found.normalise()
    return found


def _anchors(pairs: Pairs, matrix: Floats, counts: Floats, rank: int) -> Ints:
    sums = matrix.sum(axis=0)
    seen = np.flatnonzero(sums)
    points = np.ascontiguousarray((matrix[:, seen] / sums[seen]).T)
    if not pairs.exact:
        centre = matrix.sum(axis=1) / sums.sum()
        trust = counts[seen] / (counts[seen] + SPA_HALF_TRUST_ROWS)
        points = centre + trust[:, None] * (points - centre)
    picks = np.empty(rank, np.uint32)
    return seen[picks[: pick_anchors(points, picks)]]


def _nonnegative_solve(basis: Floats, targets: Floats) -> Floats:
    """Solve `basis @ x = target` for `x >= 0` by least squares, giving one row per target."""
    from scipy.optimize import nnls

    rotation, triangle = np.linalg.qr(basis)
    steps = 100 * basis.shape[1]
    return np.array([nnls(triangle, target, maxiter=steps)[0] for target in targets.T @ rotation])
