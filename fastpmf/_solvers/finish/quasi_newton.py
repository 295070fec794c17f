"""L-BFGS (Liu and Nocedal 1989) on many problems at once.

SciPy's takes one problem at a time, and here one pass over the rows serves all of them.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from fastpmf._base.checks import Floats

# Steps that are remembered.
_MEMORY = 5


def minimise(
    evaluate: Callable[[Floats], tuple[Floats, Floats]],
    points: Floats,
    curvatures: Floats,
    n_steps: int,
    enough: float,
) -> Floats:
    """Move each row of `points` downhill, with one evaluation per step.

    `evaluate` gives each row's objective and gradient, and `curvatures` guesses the Hessians'
    diagonals. It ends early once no step promises a gain of `enough`.
    """
    objectives, gradients = evaluate(points)
    history: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=_MEMORY)
    lengths, scales, inverse = np.ones((len(points), 1)), np.ones((len(points), 1)), 1 / curvatures
    for number in range(n_steps):
        steps = _directions(gradients, scales * inverse, history)
        if number > 1 and (-_dot(steps, gradients) < 2 * enough).all():
            break
        steps *= lengths
        moved = points + steps
        tried, slopes = evaluate(moved)
        # A step that fails still tells the curvature.
        changes = slopes - gradients
        bends = _dot(steps, changes)
        is_convex = bends > 1e-100
        history.append((steps, changes, is_convex / np.maximum(bends, 1e-100)))
        np.divide(bends, _dot(changes, inverse * changes), out=scales, where=is_convex)

        failed = ~(tried <= objectives)
        tried[failed], moved[failed] = objectives[failed], points[failed]
        slopes[failed] = gradients[failed]
        objectives, points, gradients = tried, moved, slopes
        lengths = np.where(failed[:, None], lengths / 2, np.minimum(2 * lengths, 1))
    return points


def _directions(
    gradients: Floats, inverse: Floats, history: deque[tuple[Floats, Floats, Floats]]
) -> Floats:
    directions, shares = -gradients, []
    for steps, changes, weights in reversed(history):
        shares.append(weights * _dot(steps, directions))
        directions -= shares[-1] * changes
    directions *= inverse
    for steps, changes, weights in history:
        directions += (shares.pop() - weights * _dot(changes, directions)) * steps
    return directions


def _dot(first: Floats, second: Floats) -> Floats:
    # Unlike BLAS, this gives the same bits on any number of threads.
    return np.asarray(np.einsum("si,si->s", first, second)[:, None])
