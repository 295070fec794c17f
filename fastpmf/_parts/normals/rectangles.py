"""The probabilities that a joint normal gives to the cells of a table of bins."""

import math
from collections.abc import Sequence

import numpy as np

from fastpmf._base.checks import Floats, check_memory
from fastpmf._shapes.scales import Scale

# The most points in one bin, and about the most numbers that one class's table is summed from.
_MOST_POINTS, _MOST_NUMBERS = 32, 2**21


def rectangle_probabilities(
    mean: Floats, covariance: Floats, scales: Sequence[Scale], edges: Sequence[Floats]
) -> Floats:
    """Return a table with an axis for each scale. Its first margin is exact.

    Each number is conditioned on those before it, at equally likely points in each of their bins.
    """
    from scipy.special import ndtr, ndtri

    sizes, root = [len(scale.order) for scale in scales], np.linalg.cholesky(covariance)
    check_memory(40 * math.prod(sizes), "This marginal", "Ask for fewer variables.")
    affordable = (_MOST_NUMBERS / math.prod(sizes)) ** (1 / max(len(sizes) - 1, 1))
    n_points = int(np.clip(affordable, 1, _MOST_POINTS))
    noise, mass = np.zeros((1, 0)), np.ones(1)
    for j, scale in enumerate(scales[:-1]):
        below = ndtr((edges[j] - mean[j] - (noise @ root[j, :j])[:, None]) / root[j, j])
        chances = np.diff(below)[..., None]
        points = below[:, :-1, None] + chances * (np.arange(n_points) + 0.5) / n_points
        drawn = ndtri(np.clip(points, 1e-300, 1 - 1e-16))[:, scale.places]
        noise = np.column_stack([noise.repeat(drawn[0].size, axis=0), drawn.ravel()])
        mass = (mass[:, None] * chances[:, scale.places, 0] / n_points).repeat(n_points)
    centres = mean[-1] + noise @ root[-1, :-1]
    table = mass[:, None] * scales[-1].probabilities(
        centres, np.full(len(centres), root[-1, -1]), edges[-1]
    )
    shape = [length for size in sizes[:-1] for length in (size, n_points)]
    return np.asarray(table.reshape(*shape, -1).sum(axis=tuple(range(1, len(shape), 2))))
