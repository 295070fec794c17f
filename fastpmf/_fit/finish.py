"""Fit the finish that is kept beside a model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fastpmf._base import policy
from fastpmf._fit.plans.finishing import Finish, labelled_rows
from fastpmf._fit.plans.inits import init_of
from fastpmf._fit.plans.monitor import Monitor
from fastpmf._fit.plans.plan import Plan, run
from fastpmf._fit.plans.planner import make_plan
from fastpmf._fit.plans.request import FINISH_BASE, Request
from fastpmf._fit.prepare import with_shapes
from fastpmf._fit.settings import request_in
from fastpmf._model.finished import Experts, Finished, MovedTables
from fastpmf._solvers.iterate import Run
from fastpmf._solvers.problem import Problem


def fit_finish(request: Request, problem: Problem, fits: Run, monitor: Monitor) -> Finished | None:
    """Finish the model's `fits`, or the base that the request's finish names. None if stopped."""
    posed, base, penalty = problem, request, request.finish
    if isinstance(penalty, Mapping):
        base = _base_of(request, penalty, problem)
        is_alike = (base.groups, base.shapes) == (request.groups, request.shapes)
        posed = problem if is_alike else with_shapes(problem, base)
        if posed is problem and _is_among(base, request):
            fits = replace(fits, parameters=fits.parameters[: base.choices.n_average])
        else:
            fits = run(make_plan(base, posed), posed, monitor)
        penalty = penalty["penalty"]
    if not isinstance(penalty, float):
        return None

    penalties = *(x for x in policy.FINISH_PENALTIES if x > penalty), penalty
    labelled = labelled_rows(posed, request.target)
    stage = Finish(request.target, labelled, penalties, init_of(base).by_label)
    moved = run(Plan((stage,)), posed, monitor, after=fits).parameters.average()
    if monitor.stopped:
        return None
    schema, target = posed.schema, posed.schema.index(request.target)
    if schema.has_grouped_numbers:
        return Experts(schema, target, moved, fits.parameters.n_starts)
    n_observed = np.add.reduceat(problem.level_counts, schema.offsets[:-1])
    return MovedTables.of(schema, target, moved, n_observed)


def _base_of(request: Request, finish: Mapping[str, object], problem: Problem) -> Request:
    own = request_in({name: finish[name] for name in FINISH_BASE} | {"target": request.target})
    base = replace(request, **{name: getattr(own, name) for name in FINISH_BASE})
    # A warm start may have brought new labels, which each need a class.
    base = replace(base, rank=None) if init_of(base).by_label else base
    return init_of(base).settle(base, problem)


def _is_among(base: Request, request: Request) -> bool:
    """Return whether some of the model's own fits will do as the base."""
    ours, theirs = base.choices, request.choices
    is_alike = ours._replace(n_average=theirs.n_average) == theirs
    return is_alike and ours.n_average <= theirs.n_average and not init_of(base).stands_alone
