"""Match the classes of two models."""

import numpy as np

from fastpmf._base.checks import Ints
from fastpmf._parameters import Parameters
from fastpmf._parts.part import parts_in


def match_parameters(ours: Parameters, theirs: Parameters) -> tuple[Ints, float]:
    """Order our classes so that the parameters' squared error is least, and return that error.

    A part that both have adds its squared Hellinger distance for each member. Factors cannot see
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
    for part in (part for part in parts_in(ours) if part in theirs.signed):
        overlap = part.overlap(theirs.signed[part], ours.signed[part])
        apart += 2 * (1 - overlap) * len(part.names) * scale**2
    order = linear_sum_assignment(second.T @ first - apart / 2, maximize=True)[1].astype(np.int64)
    return order, float(np.square(first[:, order] - second).sum() + apart[:, order].trace())
