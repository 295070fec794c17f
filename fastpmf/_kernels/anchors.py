"""The successive projection algorithm."""

import math

from fastpmf._kernels.jit import OutCells1, OutFloats2, kernel


@kernel
def pick_anchors(points: OutFloats2, picks: OutCells1) -> int:
    """Pick the longest row and project it out of the others, in place, once per pick.

    Returns the number picked, which falls short when the rows span too few dimensions.
    """
    n_points, size = points.shape
    first_length = 0.0
    for n_picked in range(len(picks)):
        best, longest = 0, 0.0
        for point in range(n_points):
            length = 0.0
            for i in range(size):
                length += points[point, i] ** 2
            if length > longest:
                best, longest = point, length
        first_length = max(first_length, longest)
        if longest <= 1e-24 * first_length:
            return n_picked
        picks[n_picked] = best
        direction = points[best]
        for i in range(size):
            direction[i] /= math.sqrt(longest)
        for point in range(n_points):
            if point != best:
                along = 0.0
                for i in range(size):
                    along += points[point, i] * direction[i]
                for i in range(size):
                    points[point, i] -= along * direction[i]
        for i in range(size):
            direction[i] = 0.0
    return len(picks)
