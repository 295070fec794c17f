"""Match the classes of two models."""

import numpy as np

from fastpmf._base.checks import Floats, Ints


def match_params(ours: Floats, theirs: Floats, n_variables: int) -> tuple[Ints, float]:
    """Order our classes so that the parameters' squared error is least, and return that error."""
    from scipy.optimize import linear_sum_assignment

    scales = np.append(np.full(len(ours) - 1, (n_variables * ours.shape[1]) ** -0.5), 1)[:, None]
    ours, theirs = ours * scales, theirs * scales
    order = linear_sum_assignment(theirs.T @ ours, maximize=True)[1].astype(np.int64)
    return order, float(np.square(ours[:, order] - theirs).sum())
