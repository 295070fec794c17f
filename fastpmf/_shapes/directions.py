"""The directions in which a finish may move a variable's log-probabilities."""

from statistics import NormalDist

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats
from fastpmf._schema.schema import Variable

# A number's bumps, and their width in normal scores.
FINISH_BUMPS, FINISH_BUMP_WIDTH = 9, 0.4


def curves(variable: Variable, shares: Floats, main: float) -> Floats:
    """Return a straight line of the length `main`, and a few smooth curves, as columns."""
    scores = line = normal_scores(variable, shares)
    if variable.numeric and (np.abs(variable.numbers()) < 1e100).all():
        line = standardised(variable.numbers(), shares)
    centres = np.linspace(-policy.OUTER_BUMP, policy.OUTER_BUMP, FINISH_BUMPS)
    bumps = np.exp(-0.5 * ((scores[:, None] - centres) / FINISH_BUMP_WIDTH) ** 2)
    bends = policy.FINISH_CURVE * (scores**2 - 1), policy.FINISH_BUMP * (bumps - shares @ bumps)
    found = np.column_stack([main * line, policy.FINISH_SCORE * scores, *bends])
    if len(shares) >= found.shape[1]:
        return found
    # So few levels need fewer directions for the very same penalty.
    turns, lengths, _ = np.linalg.svd(found, full_matrices=False)
    return np.asarray(turns * lengths)


def standardised(values: Floats, shares: Floats) -> Floats:
    """Give the levels' values a mean of 0 and a deviation of 1."""
    centred = values - shares @ values
    return np.asarray(centred / (np.sqrt(shares @ centred**2) or 1.0))


def normal_scores(variable: Variable, shares: Floats) -> Floats:
    """Place a variable's levels where their middle rows would lie in a standard normal."""
    order = np.argsort(variable.quantities, kind="stable")
    middles, scores = np.cumsum(shares[order]) - shares[order] / 2, np.empty(len(shares))
    scores[order] = [NormalDist().inv_cdf(x) for x in np.clip(middles, 1e-12, 1 - 1e-12).tolist()]
    return scores
