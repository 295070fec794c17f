"""Turn a request whose choices are made into a plan."""

from functools import partial

from fastpmf._base import policy
from fastpmf._base.errors import InputError
from fastpmf._model.pmf import JointPMF, model_of
from fastpmf._parameters import Parameters
from fastpmf._plans.methods import CNMF_BY_COUNTS, PRIORS, Iteration, Method, method_for
from fastpmf._plans.plan import Plan, Stage, random_stream
from fastpmf._plans.request import Request
from fastpmf._plans.stages import AddPseudoRows, Iterate, KeepBest, SolveBySpa
from fastpmf._plans.starts import BestOnSample, GivenStarts, RandomStarts, SpaStart, match_start
from fastpmf._rows.rows import PassCost
from fastpmf._solvers.iterate import Budget
from fastpmf._solvers.problem import Problem
from fastpmf._solvers.splits import Splits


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
            stages = [GivenStarts(starts)]
        solver = partial(method.iteration.solver, request)
        stages.append(Iterate(method.name, solver, _budget(request, method.iteration.budget)))
    stages.append(KeepBest(choices.n_average))
    if not method.fits_rows and not problem.exact:
        stages.append(AddPseudoRows(choices.smoothing))
    return Plan(tuple(stages), request.seed)


def _budget(request: Request, usual: Budget) -> Budget:
    finalists = max(policy.FINALISTS, request.choices.n_average)
    return Budget(
        usual.max_iter if request.max_iter is None else request.max_iter,
        usual.tol if request.tol is None else request.tol,
        finalists if request.n_init is None else None,
    )


def _starts(
    request: Request, problem: Problem, method: Method, iteration: Iteration
) -> list[Stage]:
    """Plan the starts, which on large data compete on a sample."""
    rank, n_levels = request.choices.rank, len(problem.level_shares)
    cost = problem.rows.pass_cost if method.fits_rows else PassCost(0, n_levels)
    competing = request.init == "auto" and request.n_init is None and request.choices.n_average == 1
    if not competing or rank == 1:
        count = max(request.n_init or 1, request.choices.n_average)
        return _make_starts(request, problem, iteration, cost, count)
    if not method.fits_rows:
        return _make_starts(request, problem, iteration, cost, policy.FEWEST_STARTS)

    n_sampled = max(
        policy.SAMPLE_ROWS,
        policy.SAMPLE_ROWS_PER_CLASS * rank,
        policy.SAMPLE_ROWS_PER_LEVEL * n_levels,
    )
    if problem.rows.n_rows <= 2 * n_sampled:
        return _make_starts(request, problem, iteration, cost, _affordable_starts(cost, rank))
    sample = problem.on(problem.rows.sample(n_sampled, random_stream(request.seed)))
    cost = sample.rows.pass_cost
    stages = _make_starts(request, sample, iteration, cost, _affordable_starts(cost, rank))
    budget = Budget(*policy.SAMPLE_BUDGET, policy.SAMPLE_FINALISTS)
    stages.append(Iterate("starts", partial(iteration.solver, request), budget))
    return [BestOnSample(sample, Plan(tuple(stages), request.seed))]


def _affordable_starts(cost: PassCost, rank: int) -> int:
    affordable = policy.STARTS_WORK // cost.work(rank)
    return min(max(affordable, policy.FEWEST_STARTS), policy.MOST_STARTS)


def _make_starts(
    request: Request, problem: Problem, iteration: Iteration, cost: PassCost, count: int
) -> list[Stage]:
    """Plan `count` random starts, of which the first may give way to a better one."""
    choices = request.choices
    stages: list[Stage] = [RandomStarts(choices.rank, count), *PRIORS[choices.prior].start_stages]
    if isinstance(request.init, JointPMF):
        return [*stages, GivenStarts(match_start(problem, model_of(request.init)).as_starts())]

    # The fits of an average should differ, and one class has but one optimum.
    may_use_spa = request.init == "auto" and choices.rank > 1 and choices.n_average == 1
    if request.init == "spa" or (may_use_spa and iteration.spa_start_pays(cost, count)):
        cnmf = partial(CNMF_BY_COUNTS.solver, request)
        refine = Iterate("starts", cnmf, Budget(*policy.SPA_REFINING_BUDGET))
        stages.append(
            SpaStart(Splits(request.split), refine if iteration.refines_spa_start else None)
        )
    return stages
