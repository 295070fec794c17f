"""Turn a request whose choices are made into a plan."""

import math
from dataclasses import replace
from functools import partial

from fastpmf._base import policy
from fastpmf._base.errors import InputError
from fastpmf._fit.plans.finishing import Finish, TargetStart
from fastpmf._fit.plans.methods import (
    CNMF_BY_COUNTS,
    PRIORS,
    IterativeMethod,
    Method,
    is_large_average,
    method_for,
)
from fastpmf._fit.plans.plan import Plan, Stage, random_stream
from fastpmf._fit.plans.request import Choices, Request
from fastpmf._fit.plans.stages import AddPseudoRows, Iterate, KeepBest, SolveBySpa, to_probabilities
from fastpmf._fit.plans.starts import (
    BestOnSample,
    GivenStarts,
    InParallel,
    OnSomeVariables,
    RandomStarts,
    SpaStart,
    SvdStarts,
    match_start,
)
from fastpmf._fit.plans.warm_up import WarmUp, plan_batches
from fastpmf._model.pmf import JointPMF, model_of
from fastpmf._parameters import Parameters
from fastpmf._rows.rows import PassCost
from fastpmf._schema.schema import Schema
from fastpmf._solvers.iterate import Budget
from fastpmf._solvers.moments.splits import Splits
from fastpmf._solvers.problem import Problem


def make_plan(request: Request, problem: Problem, starts: Parameters | None = None) -> Plan:
    """Plan the fit of `problem`. With `starts`, an iterative method begins from just those."""
    method, choices = method_for(request, problem), request.choices
    if method.needs_pairs and not problem.pairs.available.any():
        raise InputError("No two variables are observed together, so there are no pairs. Use EM.")

    stages: list[Stage]
    if method.iteration is None:
        stages = [SolveBySpa(choices.rank, Splits(request.split, (request.n_init or 1) - 1))]
    else:
        if starts is None:
            stages = _starts(request, problem, method, method.iteration)
        else:
            stages = [GivenStarts(problem.shapes.points(starts))]
        solver = partial(method.iteration.solver, request)
        stages.append(
            Iterate(method.name, solver, _budget(request, problem, method.iteration.budget))
        )
    stages += [KeepBest(choices.n_average), to_probabilities]
    if not method.fits_rows and not problem.exact:
        stages.append(AddPseudoRows(choices.smoothing))
    if isinstance(request.finish, float):
        stages.append(Finish(request.target, request.finish, request.init == "target"))
    return Plan(tuple(stages), request.seed)


def make_trial_plan(request: Request, problem: Problem, starts: Parameters | None = None) -> Plan:
    """Plan a candidate of the search. Nobody watches its passes, or reads its objective."""
    iteration = method_for(request, problem).iteration
    if starts is not None or iteration is None or not _is_rough(request, problem):
        return make_plan(request, problem, starts)
    count = request.choices.n_average
    if batches := warm_up(request, problem, policy.SEARCH_WARM_UP_STEPS):
        apart = _warmed_starts(request, problem, batches, count)
    else:
        budget = _budget(request, problem, iteration.budget)
        passes = Iterate("trial", partial(iteration.solver, request), budget)
        stages: list[Stage] = [*_random_starts(request, problem, 1), passes, KeepBest(1)]
        apart = InParallel((tuple(stages),) * count)
    return Plan((apart, to_probabilities), request.seed)


def _warmed_starts(request: Request, problem: Problem, batches: WarmUp, count: int) -> InParallel:
    """Warm up `count` starts, in groups whose steps are long enough to share among threads."""
    share = batches.n_rows / problem.rows.n_rows / batches.n_batches
    work = count * problem.rows.pass_cost.work(request.choices.rank, share)
    n_groups = min(2 * math.ceil(work / policy.E_STEP_TASK / 2), count)
    sizes = (len(range(first, count, n_groups)) for first in range(n_groups))
    return InParallel(tuple((*_random_starts(request, problem, size), batches) for size in sizes))


def warm_up(
    request: Request, problem: Problem, n_steps: int = policy.WARM_UP_STEPS
) -> WarmUp | None:
    """Plan mini-batches, if they pay for these fits."""
    iteration = method_for(request, problem).iteration
    # Without a prior, a level that one batch lacks would be lost for good.
    if iteration is None or not _is_rough(request, problem) or not request.smoothing:
        return None
    rows, rank = problem.rows, request.choices.rank
    if (batches := plan_batches(rows, rank)) is None:
        return None
    n_rows, n_batches = batches
    affordable = policy.WARM_UP_WORK // rows.pass_cost.work(rank, n_rows / rows.n_rows / n_batches)
    n_steps = min(max(affordable, n_steps), policy.MOST_WARM_UP_STEPS)
    return WarmUp(partial(iteration.solver, request), n_rows, n_batches, n_steps)


def _is_rough(request: Request, problem: Problem) -> bool:
    """Return whether the fits are those of a large average, from random starts."""
    from_random = request.init in ("auto", "random")
    fits_rows = method_for(request, problem).fits_rows
    return from_random and fits_rows and is_large_average(request, problem)


def _budget(request: Request, problem: Problem, usual: Budget) -> Budget:
    # Starts under different sets of weights do not compete.
    competing = request.n_init is None and problem.n_sets == 1
    finalists = max(policy.FINALISTS, request.choices.n_average)
    return Budget(
        usual.max_iter if request.max_iter is None else request.max_iter,
        usual.tol if request.tol is None else request.tol,
        finalists if competing else None,
    )


def _starts(
    request: Request, problem: Problem, method: Method, iteration: IterativeMethod
) -> list[Stage]:
    """Plan the starts, which on large data compete on a sample."""
    rank, n_levels = request.choices.rank, len(problem.level_shares)
    if request.init == "target":
        return [TargetStart(request.target)]
    if request.init == "svd":
        count = max(request.n_init or 1, request.choices.n_average)
        return [SvdStarts(rank, count * problem.n_sets)]
    cost = problem.rows.pass_cost if method.fits_rows else PassCost(0, n_levels)
    competing = request.init == "auto" and request.n_init is None and request.choices.n_average == 1
    if not competing or rank == 1:
        count = max(request.n_init or 1, request.choices.n_average)
        if request.max_iter != 0 and (batches := warm_up(request, problem)):
            return [_warmed_starts(request, problem, batches, count)]
        return _make_starts(request, problem, iteration, cost, count)
    if not method.fits_rows:
        return _make_starts(request, problem, iteration, cost, policy.FEWEST_STARTS)

    n_sampled = max(
        policy.SAMPLE_ROWS,
        policy.SAMPLE_ROWS_PER_CLASS * rank,
        policy.SAMPLE_ROWS_PER_LEVEL * n_levels,
    )
    if problem.rows.n_rows <= 2 * n_sampled:
        return _make_starts(
            request, problem, iteration, cost, _affordable_starts(cost, request.choices)
        )
    sample = problem.on(problem.rows.sample(n_sampled, random_stream(request.seed)))
    cost = sample.rows.pass_cost
    stages = _make_starts(
        request, sample, iteration, cost, _affordable_starts(cost, request.choices)
    )
    budget = Budget(*policy.SAMPLE_BUDGET, policy.SAMPLE_FINALISTS)
    stages.append(Iterate("starts", partial(iteration.solver, request), budget))
    return [BestOnSample(sample, Plan(tuple(stages), request.seed))]


def _affordable_starts(cost: PassCost, choices: Choices) -> int:
    affordable = policy.STARTS_WORK // cost.work(choices.rank)
    is_smooth = choices.smoothing >= policy.SMOOTHING_FOR_FEW_STARTS
    most = policy.MOST_SMOOTH_STARTS if is_smooth else policy.MOST_STARTS
    return min(max(affordable, policy.FEWEST_STARTS), most)


def _random_starts(request: Request, problem: Problem, count: int) -> list[Stage]:
    choices = request.choices
    return [RandomStarts(choices.rank, count * problem.n_sets), *PRIORS[choices.prior].start_stages]


def _make_starts(
    request: Request, problem: Problem, iteration: IterativeMethod, cost: PassCost, count: int
) -> list[Stage]:
    """Plan `count` random starts, of which the first may give way to a better one."""
    choices = request.choices
    stages = _random_starts(request, problem, count)
    if isinstance(request.init, JointPMF):
        given = match_start(problem, model_of(request.init)).as_starts()
        return [*stages, GivenStarts(problem.shapes.points(given))]

    cnmf = partial(CNMF_BY_COUNTS.solver, request)
    refine = Iterate("starts", cnmf, Budget(*policy.SPA_REFINING_BUDGET))
    spa = SpaStart(Splits(request.split), refine if iteration.refines_spa_start else None)
    if request.init == "spa":
        return [*stages, spa]
    # The fits of an average should differ, and one class has but one optimum.
    if request.init != "auto" or choices.rank == 1 or choices.n_average > 1 or problem.n_sets > 1:
        return stages
    if iteration.spa_start_pays(cost, count):
        return [*stages, spa]

    # Variables of many levels make the pairs dear, and hold EM wherever it first settles.
    small = [v for v in problem.schema if len(v.labels) <= policy.SPA_START_VARIABLE_LEVELS]
    fewer_levels = replace(cost, n_levels=sum(len(variable.labels) for variable in small))
    if len(small) > 2 and request.split is None and iteration.spa_start_pays(fewer_levels, count):
        return [*stages, OnSomeVariables(Schema(small), spa)]
    return stages
