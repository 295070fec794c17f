"""Newton's method and the log-softmax, for the logits that have no closed form."""

from collections.abc import Callable

import numpy as np

from fastpmf._base.checks import Floats, Ints

_MOST_HALVINGS = 30
# The share of a loss that rounding may add to it.
_ROUNDING = 1e-14


def log_softmax(logits: Floats, axis: int) -> Floats:
    """Turn logits into log-probabilities. SciPy's takes several times as long on small arrays."""
    logs = logits - logits.max(axis=axis, keepdims=True)
    logs -= np.log(np.exp(logs).sum(axis=axis, keepdims=True))
    return np.asarray(logs)


def newton(
    evaluate: Callable[[Floats, Ints], tuple[Floats, Floats]],
    propose: Callable[[Floats, Floats, Ints], tuple[Floats, Floats]],
    starts: Floats,
    n_steps: int,
    enough: float,
) -> Floats:
    """Minimise the losses of many problems at once, halving any step that overshoots.

    `evaluate(points, problems)` returns those problems' losses and log-probabilities, and
    `propose(points, logs, problems)` their steps and the gains that these promise. A problem ends
    after a step that promised less than `enough`.
    """
    ends, points, moving = starts.copy(), starts, np.arange(len(starts))
    losses, logs = evaluate(points, moving)
    for _ in range(n_steps):
        steps, promised = propose(points, logs, moving)
        allowed = losses + _ROUNDING * (1 + np.abs(losses))
        for _ in range(_MOST_HALVINGS):
            losses, logs = evaluate(points + steps, moving)
            gains = losses <= allowed
            if gains.all():
                break
            steps[~gains] /= 2
        points = points + steps
        ends[moving[gains]] = points[gains]
        goes_on = gains & (promised >= enough)
        if not goes_on.any():
            break
        points, losses, logs, moving = (each[goes_on] for each in (points, losses, logs, moving))
    return ends
