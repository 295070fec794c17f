"""Match the classes of two models."""

import numpy as np

from fastpmf._base.checks import Ints
from fastpmf._parameters import Parameters


def match_parameters(ours: Parameters, theirs: Parameters) -> tuple[Ints, float]:
    """Order our classes so that the parameters' squared error is least, and return that error."""
    from scipy.optimize import linear_sum_assignment

    # The factors' error is a mean over variables and classes, and the weights' a sum.
    scale = ((len(ours.offsets) - 1) * ours.rank) ** -0.5
    first, second = (
        Parameters.of(side.factors * scale, side.weights, side.offsets).array
        for side in (ours, theirs)
    )
    order = linear_sum_assignment(second.T @ first, maximize=True)[1].astype(np.int64)
    return order, float(np.square(first[:, order] - second).sum())
