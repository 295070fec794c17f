"""Turn a request whose choices are made into a plan."""

from fastpmf._base import policy
from fastpmf._base.errors import InputError
from fastpmf._fit.plans.inits import init_of
from fastpmf._fit.plans.methods import (
    is_large_average,
    iterate_stage,
    iteration_for,
    method_for,
)
from fastpmf._fit.plans.plan import Plan, Stage
from fastpmf._fit.plans.request import Request
from fastpmf._fit.plans.stages import AddPseudoRows, Iterate, KeepBest, SolveBySpa, ToProbabilities
from fastpmf._fit.plans.start_plans import random_starts, warm_up, warmed_starts
from fastpmf._fit.plans.starts import (
    GivenStarts,
    InParallel,
)
from fastpmf._parameters import Parameters
from fastpmf._solvers.iterate import Budget
from fastpmf._solvers.moments.splits import Splits
from fastpmf._solvers.problem import Problem

# The fewest steps of a candidate's warm-up, which need only rank it.
SEARCH_WARM_UP_STEPS = 16


def make_plan(
    request: Request,
    problem: Problem,
    starts: Parameters | None = None,
    budget: Budget | None = None,
) -> Plan:
    """Plan the fit of `problem`. With `starts`, an iterative method begins from just those.

    A `budget` takes the place of the request's.
    """
    method, choices = method_for(request, problem), request.choices
    # One class needs only one-way tables.
    has_enough = request.method == "auto" and choices.rank == 1
    if method.needs_pairs and not has_enough and not problem.pairs.available.any():
        raise InputError("No two variables are observed together, so there are no pairs. Use EM.")

    stages: list[Stage]
    if method.iteration is None:
        stages = [SolveBySpa(choices.rank, Splits(request.split, (request.n_init or 1) - 1))]
    elif starts is None:
        stages = [*init_of(request).stages(request, problem), _solve(request, problem, budget)]
    else:
        stages = [GivenStarts(problem.shapes.points(starts)), _solve(request, problem, budget)]
    stages += [KeepBest(choices.n_average), ToProbabilities()]
    if not method.fits_rows and not problem.exact:
        stages.append(AddPseudoRows(choices.smoothing if method.leaves_zeros else 0))
    return Plan(tuple(stages), request.seed)


def make_trial_plan(
    request: Request, problem: Problem, budget: Budget, starts: Parameters | None = None
) -> Plan:
    """Plan a candidate of the search. Nobody watches its passes, or reads its objective."""
    if starts is not None or not (
        init_of(request).is_random and is_large_average(request, problem)
    ):
        return make_plan(request, problem, starts, budget)
    count = request.choices.n_average
    if batches := warm_up(request, problem, SEARCH_WARM_UP_STEPS):
        fits = warmed_starts(request, problem, batches, count)
    else:
        stages = random_starts(request, problem, 1)
        stages += [_solve(request, problem, budget), KeepBest(1)]
        fits = InParallel((tuple(stages),) * count)
    return Plan((fits, ToProbabilities()), request.seed)


def _solve(request: Request, problem: Problem, budget: Budget | None) -> Iterate:
    """Plan the passes of an iterative method."""
    usual = iteration_for(request, problem).budget
    # Starts under different sets of weights do not compete.
    competing = request.n_init is None and problem.n_sets == 1
    budget = budget or Budget(
        usual.max_iter if request.max_iter is None else request.max_iter,
        usual.tol if request.tol is None else request.tol,
        max(policy.FINALISTS, request.choices.n_average) if competing else None,
    )
    return iterate_stage(method_for(request, problem).name, request, problem, budget)
