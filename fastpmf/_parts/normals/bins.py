"""How the bins of normal numbers move with their scores' moments."""

from collections.abc import Sequence

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._shapes.scales import Scale


def binned_slopes(scale: Scale, means: Floats, variances: Floats) -> Floats:
    """Differentiate the levels' probabilities by the mean and the variance, on a last axis."""
    apart = scale.edges[1:-1, None] - means
    heights = _density(apart, variances)
    # These are the slopes of the share that lies below each inner edge.
    below = -np.stack([heights, heights * apart / variances / 2], axis=-1)
    return np.diff(below, axis=0, prepend=0, append=0)[scale.places]


def binned_covariance_slopes(scales: Sequence[Scale], mean: Floats, covariance: Floats) -> Floats:
    """Differentiate the covariance of two numbers that take their bins' values (Price 1958).

    The order is the first's mean and variance, the second's, and the scores' covariance.
    """
    from scipy.special import ndtr

    steps = [np.diff(scale.variable.numbers()[scale.order]) for scale in scales]
    apart = [scale.edges[1:-1] - centre for scale, centre in zip(scales, mean, strict=True)]
    slopes = []
    for own, other in (0, 1), (1, 0):
        variance, slope = covariance[own, own], covariance[0, 1] / covariance[own, own]
        rest = covariance[other, other] - slope * covariance[0, 1]
        flows = steps[own] * _density(apart[own], variance)
        # The other's edges, from its mean among the rows that lie on each of our edges.
        given = apart[other] - slope * apart[own][:, None]
        usual = ndtr(-apart[other] / np.sqrt(covariance[other, other]))
        surplus = (ndtr(-given / np.sqrt(rest)) - usual) @ steps[other]
        by_covariance = flows @ _density(given, rest) @ steps[other]
        by_variance = ((flows * apart[own] / variance) @ surplus - slope * by_covariance) / 2
        slopes += [flows @ surplus, by_variance]
    return np.array([*slopes, by_covariance])


def _density(apart: Floats, variance: Floats) -> Floats:
    return np.asarray(np.exp(-(apart**2) / variance / 2) / np.sqrt(2 * np.pi * variance))
