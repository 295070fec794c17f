"""Match the classes of two models."""

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._parameters import Parameters
from fastpmf._shapes.groups.group import Group, groups_in
from fastpmf._shapes.groups.normals import Moments, NormalGroup


def match_parameters(ours: Parameters, theirs: Parameters) -> tuple[Ints, float]:
    """Order our classes so that the parameters' squared error is least, and return that error.

    A group that both have adds its squared Hellinger distance for each member. Factors cannot see
    dependence, and those of narrow bins differ so little that the weights would decide.
    """
    from scipy.optimize import linear_sum_assignment

    # The factors' error is a mean over variables and classes, and the weights' a sum.
    scale = ((len(ours.offsets) - 1) * ours.rank) ** -0.5
    first, second = (
        Parameters.of(side.factors * scale, side.weights, side.offsets).array
        for side in (ours, theirs)
    )
    apart = np.zeros((theirs.rank, ours.rank))
    for group in (group for group in groups_in(ours) if group in theirs.signed):
        overlap = _overlap(group, theirs.signed[group], ours.signed[group])
        apart += 2 * (1 - overlap) * len(group.names) * scale**2
    order = linear_sum_assignment(second.T @ first - apart / 2, maximize=True)[1].astype(np.int64)
    return order, float(np.square(first[:, order] - second).sum() + apart[:, order].trace())


def _overlap(group: Group, first: Floats, second: Floats) -> Floats:
    """Return Bhattacharyya's coefficient of each pair of classes; for lone normals, its mean."""
    if not isinstance(group, NormalGroup):
        roots = [np.sqrt(each).reshape(-1, each.shape[-1]) for each in (first, second)]
        return np.asarray(roots[0].T @ roots[1])
    one, other = Moments.of(first), Moments.of(second)
    apart = (one.means[:, :, None] - other.means[:, None])[..., None]
    middle = (one.covariances[:, :, None] + other.covariances[:, None]) / 2
    own, theirs, both = (
        np.linalg.slogdet(each)[1] for each in (one.covariances, other.covariances, middle)
    )
    squares = (apart * np.linalg.solve(middle, apart)).sum(axis=(-2, -1))
    logs = (own[:, :, None] + theirs[:, None]) / 4 - both / 2 - squares / 8
    return np.asarray(np.exp(logs).mean(axis=0))
