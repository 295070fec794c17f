"""Candidates for a model that CNMF fits to tables.

Many models have the same pairs. Unless a few classes predict the held-out data better, the one to
want is the smoothest: an average of fits with many classes, each held near the marginals.
"""

from dataclasses import replace

import numpy as np

from fastpmf._base import policy
from fastpmf._fit.plans.inits import init_of
from fastpmf._fit.plans.methods import METHODS, divergence_for, method_for
from fastpmf._fit.plans.request import Request
from fastpmf._fit.search.candidates import smoothings
from fastpmf._fit.search.trials import Candidate, Search, Steps
from fastpmf._solvers.iterate import Budget
from fastpmf._solvers.problem import Problem

# Classes of each fit of the smooth average. So many match any pairs, and stay near the marginals.
_RANK = 64
# Its fits: as many as these cells times classes pay for in a step, within the bounds.
_WORK, _FITS = 2**26, (4, 8)
# Its passes, over the cube root of the prior's pull, and their bounds. Run on, its classes would
# gather into a few sharp kinds that no table calls for.
_PASSES_AT_FULL_PULL, _PASSES = 20, (39, 150)
# The most classes of a single fit that challenges it, and the budget of such a candidate.
_MOST_FEW_CLASSES, _FEW_CLASSES_BUDGET = 16, Budget(300, 1e-4)
# Their price: they are a bolder claim about all that the tables do not show.
_FEW_CLASSES_PRICE = 5


def applies(request: Request, problem: Problem) -> bool:
    """Return whether these are the candidates of a request."""
    # With no prior, rows choose the rank of a single fit, which is the method as published.
    is_published = request.smoothing == 0 and not problem.exact
    may_average = request.n_average != 1 and init_of(request).is_random and not is_published
    by_cnmf = method_for(request, problem) is METHODS["cnmf"]
    is_wanted = by_cnmf and (may_average or request.rank is not None)
    return is_wanted and len(problem.schema) > 1


def models(search: Search) -> Steps:
    """Tune the prior of a smooth average, and then let single fits challenge it."""
    if search.request.rank is not None:
        return (yield from _strongest_prior(search, _first_guess(search, search.request.rank)))
    few = alone = yield from search.test(_first_guess(search, 1))
    first = _first_guess(search, _RANK)._replace(n_average=policy.LEAST_SEARCH_AVERAGE)
    smooth, leader = (yield from _strongest_prior(search, first)), search.leader
    if search.better(alone, leader, 1) is alone:
        return alone
    # Add classes until that stops paying. If it goes on, the data has no few classes.
    for rank in (rank for rank in policy.MARGINAL_RANKS if rank <= _MOST_FEW_CLASSES):
        trial = yield from search.test(_first_guess(search, rank))
        if search.better(few, trial, 1) is few:
            break
        to_come, few = (trial.score - few.score) * _MOST_FEW_CLASSES / rank, trial
        if rank == _MOST_FEW_CLASSES or not search.is_in_reach(trial, to_come, hope=0):
            return smooth
    if few is alone:
        return smooth
    few = yield from _strongest_prior(search, few.candidate)
    if search.problem.exact:  # Few classes that match exact tables as well are no accident.
        return few if search.better(few, leader, 1) is few else smooth
    return few if search.better(leader, few, _FEW_CLASSES_PRICE) is few else smooth


def _strongest_prior(search: Search, first: Candidate) -> Steps:
    """Walk to the best prior by doubling or halving. Take the strongest that it cannot beat."""
    ladder = [first.smoothing * 2.0**power for power in range(-10, 11)]
    yield from smoothings(search, (yield from search.test(first)), ladder)
    tried = [
        search.trials[each]
        for s in ladder
        if (each := first._replace(smoothing=s)) in search.trials
    ]
    best = max(tried, key=lambda trial: trial.score)
    return next(trial for trial in reversed(tried) if search.better(trial, best, 1) is trial)


def _first_guess(search: Search, rank: int) -> Candidate:
    """Take the power of two whose pull is half the strongest dependence that chance shows."""
    request, problem = search.request, search.problem
    candidate = Candidate(*request.choices._replace(rank=rank))
    if request.smoothing is not None:
        return candidate
    pull, n_rows = _pull(replace(request, rank=rank, smoothing=1.0), problem)
    chance = np.sqrt(len(problem.level_shares) / n_rows)
    return candidate._replace(
        smoothing=0.5 ** int(np.clip(round(np.log2(2 * pull / chance)), 0, 30))
    )


def _pull(request: Request, problem: Problem) -> tuple[float, float]:
    """Estimate the correlation that a prior takes away, and the rows that a table is worth."""
    samples, choices = divergence_for(request, problem).samples, request.choices
    n_rows = max(float(np.median(samples.effective_rows)), 1)
    tables_per_variable = float(samples.orders.sum()) / len(problem.schema)
    return choices.smoothing * choices.rank * tables_per_variable / n_rows, n_rows


def trial_budget(asked: Request, decided: Request, fold: Problem) -> Budget:
    """Give a weaker prior more passes, since it leaves more of the tables to be matched."""
    if asked.rank is not None or decided.rank != _RANK:
        return _FEW_CLASSES_BUDGET
    n_passes = _PASSES_AT_FULL_PULL / np.cbrt(max(_pull(decided, fold)[0], 1e-9))
    return Budget(int(np.clip(n_passes, *_PASSES)), 0)


def final_request(asked: Request, decided: Request, fold: Problem) -> Request:
    """Ask for the chosen fit, or for an average of as many smooth ones as are cheap."""
    if (budget := trial_budget(asked, decided, fold)) is _FEW_CLASSES_BUDGET:
        return decided
    return replace(
        decided,
        n_average=asked.n_average or int(np.clip(_WORK // (fold.n_cells * _RANK), *_FITS)),
        max_iter=budget.max_iter if asked.max_iter is None else asked.max_iter,
        tol=asked.tol or 0.0,
    )
