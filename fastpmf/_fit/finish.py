"""Fit the finish that is kept beside a model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fastpmf._base import policy
from fastpmf._fit.plans.finishing import Finish, labelled_rows, without_grouped_numbers
from fastpmf._fit.plans.inits import init_of
from fastpmf._fit.plans.monitor import Monitor
from fastpmf._fit.plans.plan import Plan, run
from fastpmf._fit.plans.planner import make_plan
from fastpmf._fit.plans.request import FINISH_BASE, Request
from fastpmf._fit.settings import request_in
from fastpmf._model.finished import Finished
from fastpmf._parts.part import parts_in
from fastpmf._solvers.iterate import Run
from fastpmf._solvers.problem import Problem


def fit_finish(request: Request, problem: Problem, fits: Run, monitor: Monitor) -> Finished | None:
    """Finish the model's `fits`, or the base that the request's finish names. None if stopped."""
    posed, base, penalty = problem, request, request.finish
    if isinstance(penalty, Mapping):
        posed, base = without_grouped_numbers(problem), _base_of(request, penalty, problem)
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
    # The model's own parts, which may be numbered otherwise, are those that its file knows.
    own = {part.names: part for part in problem.shapes.parts}
    moved = moved.with_signed({own[part.names]: moved.signed[part] for part in parts_in(moved)})
    n_observed = np.add.reduceat(problem.level_counts, problem.schema.offsets[:-1])
    return Finished.of(problem.schema.index(request.target), moved, n_observed)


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
