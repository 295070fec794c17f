"""How hard to fit: a candidate just well enough to judge it, and the choice as well as pays."""

from dataclasses import replace

from fastpmf._base import policy
from fastpmf._fit.plans.inits import init_of
from fastpmf._fit.plans.methods import PRIORS, method_for, pass_work
from fastpmf._fit.plans.plan import run
from fastpmf._fit.plans.planner import make_trial_plan
from fastpmf._fit.plans.request import Request
from fastpmf._fit.plans.start_plans import warm_up
from fastpmf._fit.search import smooth
from fastpmf._fit.search.trials import Search, Trial
from fastpmf._parameters import Parameters
from fastpmf._solvers.iterate import Budget
from fastpmf._solvers.problem import Problem

# A fit has settled when three passes gain so many nats per parameter. Less is lost in the
# sampling noise of the parameters.
_SETTLED_NATS = 0.003
# On much data, it has also settled at so many nats per row, which nobody would notice.
_SETTLED_NATS_PER_ROW = 2e-5
# Starts on each of five folds that are sets of weights. They fill two vectors.
_STARTS_ON_SETS = 3
# Passes of a candidate, and of the final average's fits: as many as the work pays for, within the
# bounds. An average gains nothing from convergence.
_TRIAL_PASSES, _FINAL_PASSES = (2**24, 9, 45), (2**27, 24, 150)
# Work per pass of the final average, and its most fits.
_AVERAGE, _FINISHED_AVERAGE = (2**27, 64), (policy.FINISH_WORK, 8)
# Its fewest fits, as the search's disagreement suggests and as work allows, and its most classes.
_FEWEST_WANTED, _FEWEST_FITS, _MOST_CLASSES = 10, 4, 4096
# Share of the gain over one class that an average may forgo, by having too few fits.
_FORGONE_SHARE = 0.004
# Share of that gain which the last rank of groups of numbers must bring, for twice it to be had.
_RISING_SHARE = 0.03
# Those classes must also have so many rows each, or further fits gain more.
_ROWS_PER_GROUPED_CLASS = 256
# The work per pass of an average with groups of numbers, and its fewest and most fits. For a
# target, a finish gains more than further fits do.
_GROUPED_AVERAGE, _EXPERTS_AVERAGE = (2**24, 4, 8), (2**22, 3, 8)


def quick_fits(
    problem: Problem, fold: int, asked: Request, decided: Request, starts: Parameters | None = None
) -> Parameters:
    """Fit a fold just well enough to judge the choices that `decided` has made for `asked`."""
    n_init: int | None = 1
    rank = decided.choices.rank
    by_em = method_for(asked, problem).fits_rows and decided.init == asked.init
    if starts is None and asked.rank is not None:
        # Nothing is averaged, so a bad start would pass for a bad prior.
        n_init = 2 if problem.n_sets == 1 else _STARTS_ON_SETS
    elif by_em and asked.is_open and not asked.n_average and decided.n_average == 1 < rank:
        # One fit that stands in for an average gets the starts that it would have in the end.
        n_init = None if problem.n_sets == 1 else _STARTS_ON_SETS
    quick = replace(decided, n_init=n_init, seed=decided.seed + fold + 1, finish=None)
    if smooth.applies(asked, problem):
        budget = smooth.trial_budget(asked, decided, problem)
    elif not method_for(quick, problem).fits_rows:
        iteration = method_for(quick, problem).iteration
        budget = Budget(_TRIAL_PASSES[-1], iteration.budget.tol if iteration else 0)
    else:
        is_still = init_of(quick).stands_alone and quick.max_iter == 0
        n_passes = 0 if is_still else _affordable_passes(problem, quick, *_TRIAL_PASSES)
        budget = Budget(
            n_passes, 0, None if n_init else policy.FINALISTS, _settled_nats(problem, quick)
        )
        if quick.choices.n_average > 1:  # A loose tolerance lets them have single precision.
            quick = replace(quick, tol=_useful_tolerance(problem, quick))
    plan = make_trial_plan(replace(quick, max_iter=budget.max_iter), problem, budget, starts)
    return run(plan, problem).parameters


def final_request(search: Search, best: Trial, problem: Problem) -> Request:
    """Ask for the chosen fit of all the data: say how many are averaged, and when they stop."""
    asked, decided = search.request, best.candidate.asked(search.request)
    if smooth.applies(asked, problem):
        return smooth.final_request(asked, decided, search.problem)
    # A single fit of a given rank is run to the end, since its classes are meant to be read.
    is_read = asked.rank is not None and decided.choices.n_average == 1
    if is_read or best.candidate.init or not method_for(asked, problem).fits_rows:
        return decided
    if asked.rank is None and problem.schema.has_grouped_numbers:
        return _grouped_request(search, best, problem, decided)
    if asked.n_average is None and decided.choices.n_average > 1:
        kind = _FINISHED_AVERAGE if decided.finish else _AVERAGE
        decided = replace(decided, n_average=_n_fits(search, best, problem, decided, *kind))
    return stopping_early(problem, decided)


def _grouped_request(search: Search, best: Trial, problem: Problem, decided: Request) -> Request:
    """Do the same for groups of numbers."""
    asked, rank = search.request, best.candidate.rank
    has_rows = problem.rows.n_rows >= _ROWS_PER_GROUPED_CLASS * 2 * rank
    rank *= 2 if has_rows and _is_still_rising(search, best) else 1
    work, fewest, most = _GROUPED_AVERAGE if asked.target is None else _EXPERTS_AVERAGE
    n_fits = min(max(work // problem.rows.pass_cost.work(rank), fewest), most)
    decided = replace(decided, rank=rank, n_average=asked.n_average or n_fits)
    return stopping_early(problem, decided, (2 * work, 1, _TRIAL_PASSES[-1]))


def stopping_early(
    problem: Problem, request: Request, passes: tuple[int, int, int] = _FINAL_PASSES
) -> Request:
    """Stop each fit once it gains less than sampling noise, unless the user said when."""
    n_passes = max(_affordable_passes(problem, request, *passes), 1)
    return replace(
        request,
        max_iter=n_passes if request.max_iter is None else request.max_iter,
        tol=_useful_tolerance(problem, request) if request.tol is None else request.tol,
    )


def _is_still_rising(search: Search, best: Trial) -> bool:
    """Return whether the highest rank that is tried with groups of numbers gained much."""
    *_, before, last = policy.GROUPED_RANKS
    unfinished = best.candidate._replace(finish=None)
    lower, own = (search.trials.get(unfinished._replace(rank=rank)) for rank in (before, last))
    if lower is None or own is None or unfinished.rank != last:
        return False
    return own.score - lower.score > _RISING_SHARE * search.gain(own)


def _n_fits(
    search: Search, best: Trial, problem: Problem, decided: Request, work: int, most: int
) -> int:
    """Count the fits of the final average: more where a few gained more over one."""
    rank, by_averaging = decided.choices.rank, best.score - search.units.mean(best.scores[1, 0])
    wanted = by_averaging / (_FORGONE_SHARE * max(search.gain(best), 1e-300))
    affordable = min(work // problem.rows.pass_cost.work(rank), _MOST_CLASSES // rank)
    return int(min(max(wanted, _FEWEST_WANTED), most, max(affordable, _FEWEST_FITS)))


def _settled_nats(problem: Problem, request: Request) -> float:
    return _SETTLED_NATS * problem.shapes.count_parameters(request.choices.rank)


def _useful_tolerance(problem: Problem, request: Request) -> float:
    nats = max(_settled_nats(problem, request), _SETTLED_NATS_PER_ROW * problem.rows.total_weight)
    tolerance = nats / max(problem.entropy, 1e-100)
    # Two digits, since it is shown in the report.
    return float(f"{min(max(tolerance, policy.EM_BUDGET[1]), 1):.1e}")


def _affordable_passes(
    problem: Problem, request: Request, work: int, fewest: int, most: int
) -> int:
    """Count the passes of each fit of an average that `work` pays for."""
    choices = request.choices
    if choices.n_average == 1:
        return most
    # The passes that learn a prior move the fits too, as mini-batches do.
    is_warmed_up = init_of(request).is_random and warm_up(request, problem)
    if PRIORS[choices.prior].shares_scale or is_warmed_up:
        fewest = 0
    return min(max(work // pass_work(problem, choices), fewest), most)
