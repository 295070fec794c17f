"""What a fit did."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fastpmf._base.checks import Floats


@dataclass(frozen=True, eq=False)
class Report:
    """What a fit did, as `JointPMF.report`.

    Attributes
    ----------
    method : str
        The last solver: "spa", "cnmf", "em" or "ctd".
    converged : bool
        Whether it met `tol` before `max_iter` or a callback stopped it.
    n_iter : int
        The winning start's passes in the last solver, and in any finish.
    n_best : int
        The starts that ended within a millionth of the best objective.
    seconds : float
        The whole fit's wall time.
    objective : ndarray
        The winning start's objective after each pass, prior included. It is minimised.
    log_likelihood : float or None
        The total over the training rows, without the prior. None without rows. It uses a
        normal variable's density, so it does not compare with that under other shapes.
    settings : mapping
        `fit(data, **settings)` refits with no search.
    search : tuple of mappings
        Each candidate that was tried: its `rank`, `smoothing`, `prior` and `n_average`, its
        held-out `score` (mean log-likelihood; higher is better), and whether it was `chosen`.
        On held-out counts, the score is minus their divergence from the model, summed over tables.
        The best score wins only if it is worth its cost, and ratings are judged by their squared
        error too. One that is finished, or has a start of its own, also has `init` and `finish`.
        Where groups were tried, each has its `dependent`.

    Examples
    --------
    >>> import fastpmf
    >>> truth = fastpmf.JointPMF([0.7, 0.3], dict.fromkeys("abcd", [[0.9, 0.2], [0.1, 0.8]]))
    >>> report = fastpmf.fit(truth.sample(2000, seed=0), 2).report
    >>> report.method, report.converged, round(report.log_likelihood)
    ('em', True, -3996)
    >>> report.settings["rank"], report.settings["smoothing"]
    (2, 0.01)
    """

    method: str
    converged: bool
    n_iter: int
    n_best: int
    seconds: float
    objective: Floats = field(repr=False)
    log_likelihood: float | None
    settings: Mapping[str, Any]
    search: tuple[Mapping[str, Any], ...] = field(default=(), repr=False)
