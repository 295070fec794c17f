"""Build a fit's `Report`, with the settings that refit it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fastpmf._fit.plans.request import Request
from fastpmf._model.model import Model
from fastpmf._model.report import Report
from fastpmf._schema.schema import ReadOnly
from fastpmf._solvers.iterate import Run


def settings_of(request: Request, model: Model) -> Mapping[str, Any]:
    """Return the arguments that refit a model, from a request whose choices are made."""
    # SPA gives one fit, however many were asked for.
    done = replace(request, n_average=model.n_members, skipped=tuple(model.schema.skipped))
    # The groups include any copies that were joined unasked.
    done = replace(done, dependent=model.schema.dependent or request.dependent)
    return ReadOnly(done.as_arguments())


def report_of(
    method: str,
    result: Run,
    seconds: float,
    log_likelihood: float | None,
    settings: Mapping[str, Any],
    trials: tuple[Mapping[str, Any], ...] = (),
) -> Report:
    """Describe the run that made a model."""
    return Report(
        method=method,
        converged=result.converged,
        n_iter=result.n_iter,
        n_best=result.n_best,
        seconds=seconds,
        objective=result.trace,
        log_likelihood=log_likelihood,
        settings=settings,
        search=trials,
    )
