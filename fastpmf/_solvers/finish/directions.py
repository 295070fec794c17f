"""The directions in which a finish may move a variable's log-probabilities."""

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats
from fastpmf._schema.schema import Variable
from fastpmf._shapes.smooth import normal_scores


def directions(variable: Variable, shares: Floats, main: float) -> Floats | None:
    """Return levels by directions, or None if each level moves by itself.

    A longer direction is penalised less, and `main` is the length of the straight line's.
    """
    if len(shares) < 3 or (variable.shape == "free" and not variable.numeric):
        return None
    if variable.shape == "ordinal":
        return main * standardised(np.arange(len(shares), dtype=np.float64), shares)[:, None]
    scores = line = normal_scores(variable, shares)
    if variable.numeric and (np.abs(variable.numbers()) < 1e100).all():
        line = standardised(variable.numbers(), shares)
    if variable.shape == "normal":
        return np.column_stack([main * line, policy.FINISH_CURVE * (line**2 - 1)])

    centres = np.linspace(-policy.OUTER_BUMP, policy.OUTER_BUMP, policy.FINISH_BUMPS)
    bumps = np.exp(-0.5 * ((scores[:, None] - centres) / policy.FINISH_BUMP_WIDTH) ** 2)
    curves = policy.FINISH_CURVE * (scores**2 - 1), policy.FINISH_BUMP * (bumps - shares @ bumps)
    found = np.column_stack([main * line, policy.FINISH_SCORE * scores, *curves])
    if len(shares) >= found.shape[1]:
        return found
    # So few levels need fewer directions for the very same penalty.
    turns, lengths, _ = np.linalg.svd(found, full_matrices=False)
    return np.asarray(turns * lengths)


def standardised(values: Floats, shares: Floats) -> Floats:
    """Give the levels' values a mean of 0 and a deviation of 1."""
    centred = values - shares @ values
    return np.asarray(centred / (np.sqrt(shares @ centred**2) or 1.0))
