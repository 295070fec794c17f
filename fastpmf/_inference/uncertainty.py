"""Standard errors and intervals, by bootstrap."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, Seed, check_integer, check_memory, check_number, check_seed
from fastpmf._base.progress import track
from fastpmf._base.threads import Pool
from fastpmf._inference.matching import match_parameters
from fastpmf._inference.model_rows import check_model, distinct_rows, resample, rows_of
from fastpmf._model.pmf import JointPMF
from fastpmf._plans.chain import Chain
from fastpmf._plans.settings import settings_of
from fastpmf._plans.starts import lift
from fastpmf._rows.rows import Rows
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import ReadOnly
from fastpmf._solvers.problem import Problem

# A refit starts this far from the estimate, so that a zero in it can move.
_LIFT = 1e-3
_TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Estimate:
    """Parameters and their uncertainty, as four arrays of one shape.

    Attributes
    ----------
    value, standard_error, low, high : ndarray
        The model's own values, the deviation of the refits, and their percentile interval.
    """

    value: Floats
    standard_error: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """What `bootstrap` found.

    Attributes
    ----------
    weights : Estimate
        Of shape (rank,).
    factors : mapping
        From name to an `Estimate` of shape (levels, rank).
    confidence : float
        The intervals' level.
    """

    weights: Estimate
    factors: Mapping[Name, Estimate] = field(repr=False)
    confidence: float


def bootstrap(
    model: JointPMF,
    data: Any,
    *,
    n_draws: int = 500,
    confidence: float = 0.95,
    sample_weight: Any = None,
    seed: Seed = 0,
    n_threads: int | None = None,
    progress: bool = False,
) -> Uncertainty:
    """Refit a model on resampled rows, to see how far its parameters would move.

    Each refit starts from the model, keeps its method and prior, and has its classes matched
    to the model's. An interval for a probability at 0 or 1 can be too narrow.

    Parameters
    ----------
    model : JointPMF
        A fit of a given rank.
    data : rows
        The rows that it was fitted on.
    n_draws : int, default 500
        The number of refits.
    confidence : float, default 0.95
        The intervals' level.
    sample_weight, seed, n_threads, progress
        As in `fit`.

    Returns
    -------
    Uncertainty
    """
    fitted = check_model(model, interpretable=True)
    schema, params = fitted.schema, fitted.parameters.array
    n_draws, seed = check_integer("n_draws", n_draws, 2), check_seed(seed)
    tail = (1 - check_number("confidence", confidence, 0, 1)) / 2
    check_memory(3 * n_draws * params.nbytes, f"{n_draws:,} refits", "Lower n_draws.")
    block, settings = distinct_rows(rows_of(fitted, data, sample_weight)), settings_of(model)
    settings = replace(settings, tol=_TOLERANCE if settings.tol is None else settings.tol)

    def refit(number: int) -> Floats:
        rows = Rows.in_memory(schema, resample(block, np.random.default_rng([seed, number])), pool)
        problem = Problem(rows, pool)
        found: Floats = Chain(problem, settings).run(lift(problem, params[None], _LIFT)).params[0]
        return found[:, match_parameters(fitted.parameters.like(found), fitted.parameters)[0]]

    with Pool(n_threads) as pool:
        draws = np.array(
            list(track(pool.map(refit, range(n_draws)), n_draws, "bootstrap", progress))
        )
    parts = params, draws.std(axis=0, ddof=1), *np.quantile(draws, [tail, 1 - tail], axis=0)
    factors = {
        name: Estimate(*(part[schema.span(name)] for part in parts)) for name in schema.names
    }
    return Uncertainty(Estimate(*(part[-1] for part in parts)), ReadOnly(factors), confidence)
