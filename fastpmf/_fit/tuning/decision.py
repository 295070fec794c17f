"""What the automatic choices came to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpmf._fit.plans.request import Request
from fastpmf._parameters import Parameters
from fastpmf._solvers.problem import Problem


@dataclass(frozen=True)
class Decision:
    """A request with its choices made, the problem that it is for, and the trials behind it.

    `starts` holds the best fits so far if the callback ended the search, and `score` is the
    choice's mean held-out log-likelihood.
    """

    problem: Problem
    request: Request
    trials: tuple[Mapping[str, Any], ...] = ()
    starts: Parameters | None = None
    score: float = -np.inf
