"""Make every choice that was left to "auto"."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastpmf._base import policy
from fastpmf._base.errors import InputError, warn
from fastpmf._fit.plans.methods import METHODS, PRIORS, method_for
from fastpmf._fit.plans.monitor import Monitor
from fastpmf._fit.plans.request import Request
from fastpmf._fit.tuning.candidates import (
    Candidate,
    try_finishes,
    try_svd_start,
    with_svd_start,
    with_target_start,
)
from fastpmf._fit.tuning.folds import SearchInputs, make_folds
from fastpmf._fit.tuning.search import Search, Trial, affordable_passes, useful_tolerance
from fastpmf._model.model import Model
from fastpmf._model.pmf import JointPMF, model_of
from fastpmf._parameters import Parameters
from fastpmf._schema.scales import looks_like_ratings, widen_to_scale
from fastpmf._schema.schema import ReadOnly
from fastpmf._solvers.problem import Problem


@dataclass(frozen=True)
class Decision:
    """A request with its choices made, the problem that it is for, and the trials behind it.

    `starts` holds the best fits so far if the callback ended the search.
    """

    problem: Problem
    request: Request
    trials: tuple[Mapping[str, Any], ...] = ()
    starts: Parameters | None = None


def choose(problem: Problem, request: Request, task: SearchInputs, monitor: Monitor) -> Decision:
    """Fill in `request`, searching on held-out data where the answer is not plain."""
    request = _take_from_start(problem, _checked(problem, request, task))
    may_finish = request.finish == "auto" and request.target is not None and _is_open(request)
    if request.finish == "auto":
        request = replace(request, finish=None)
    searching, priors = _needs_search(problem, request, task), [request.choices.prior]
    on_scale = problem
    if task.listed and (_uses_scale(request) or searching):
        on_scale = problem.recode(widen_to_scale(problem.schema))
    prior_is_open = (
        request.prior is None and request.smoothing != 0 and method_for(request, problem).fits_rows
    )
    if searching and prior_is_open and looks_like_ratings(on_scale.schema):
        priors = list(PRIORS)

    def problem_for(decided: Request) -> Problem:
        return on_scale if _uses_scale(decided) else problem

    ratings = any(PRIORS[name].shares_scale for name in priors)
    searched = on_scale if ratings else problem_for(request)
    folds = make_folds(searched, request, task, ratings) if searching else []
    if not folds:
        return Decision(problem_for(request), _without_search(problem, request))

    search = Search(folds, request, priors, monitor)
    rivals: list[Candidate] = []
    if ratings and task.listed and _is_default(request):
        rivals.append(try_svd_start(folds, searched, request))
    best = search.run(max((rival.score for rival in rivals), default=-np.inf))
    if may_finish and not monitor.stopped:
        rivals += try_finishes(folds, request, search.trials.values())
    rivals = [] if monitor.stopped else rivals
    winner = max((r for r in rivals if r.score > best.score), key=lambda r: r.score, default=None)
    trials = (
        *(_describe(trial, trial is best and winner is None) for trial in search.trials.values()),
        *(_describe_rival(rival, rival is winner) for rival in rivals),
    )
    decided = request.deciding(best.choices) if winner is None else winner.request
    if monitor.stopped:
        return Decision(searched, decided, trials, search.first_fits)
    final = problem_for(decided)
    if (
        request.rank is None
        and method_for(request, problem).fits_rows
        and decided.init == request.init
    ):
        if request.n_average is None and decided.choices.n_average > 1:
            decided = replace(decided, n_average=_n_fits(final, decided, search.fits_wanted(best)))
        decided = _stopping_early(final, decided)
    return Decision(final, decided, trials)


def _checked(problem: Problem, request: Request, task: SearchInputs) -> Request:
    """Refuse what this data cannot give."""
    if not problem.has_rows and (request.rank is None or task.validation is not None):
        raise InputError(
            "Marginals leave no rows to hold out, so the rank cannot be chosen or validated. "
            "Give it, as in fit(marginals, 5)."
        )
    if PRIORS[request.choices.prior].shares_scale and not method_for(request, problem).fits_rows:
        raise InputError(
            f"prior={request.prior!r} needs EM, and so rows. Leave prior out, or use "
            "method='em' on the rows."
        )
    if problem.exact and request.smoothing:
        warn(
            "smoothing is not applied, since probabilities alone have no rows to weigh it "
            "against. Give Marginals.from_tables their n_rows, or leave smoothing out."
        )
        request = replace(request, smoothing=0.0)
    needs_rows = isinstance(request.finish, float) or request.init in ("svd", "target")
    if needs_rows and not problem.has_rows:
        raise InputError(
            "finish, init='svd' and init='target' need rows. Pass those, not Marginals."
        )
    return request


def _is_open(request: Request) -> bool:
    """Return whether the user left it to us to find the best predictor."""
    return request.rank is None and request.method == "auto" and request.smoothing != 0


def _is_default(request: Request) -> bool:
    given = request.prior, request.smoothing, request.n_average, request.max_iter
    return _is_open(request) and request.init == "auto" and given == (None,) * len(given)


def _uses_scale(request: Request) -> bool:
    return PRIORS[request.choices.prior].shares_scale or request.init == "svd"


def _take_from_start(problem: Problem, request: Request) -> Request:
    """Make the choices that follow from `init`."""
    if isinstance(request.init, JointPMF) and method_for(request, problem).fits_rows:
        return _as_before(problem, request, model_of(request.init))
    if request.init == "target":
        return with_target_start(problem, request)
    if request.init == "svd" and request.rank is None:
        return with_svd_start(problem, request)
    return request


def _as_before(problem: Problem, request: Request, start: Model) -> Request:
    """Let a warm start keep its prior, and an average stop early, which regularises it."""
    if start.n_members > 1:
        request = _stopping_early(problem, request)
    if request.finish == "auto" and start.report and start.finished_for == request.target:
        request = replace(request, finish=start.report.settings.get("finish"))
    report, is_open = start.report, request.smoothing is None and request.prior is None
    if is_open and report and report.method in METHODS and METHODS[report.method].fits_rows:
        earlier = report.settings
        return replace(request, smoothing=earlier.get("smoothing"), prior=earlier.get("prior"))
    return request


def _needs_search(problem: Problem, request: Request, task: SearchInputs) -> bool:
    if request.rank is None:
        return True
    if request.smoothing is not None or not method_for(request, problem).fits_rows:
        return False
    if isinstance(request.init, JointPMF):
        return False  # It may have been fitted on the very rows that would be held out.
    return task.validation is not None or not _is_ample(problem, request.rank)


def _is_ample(problem: Problem, rank: int) -> bool:
    n_parameters = problem.shapes.count_parameters(rank)
    return bool(problem.level_counts.sum() >= policy.AMPLE_CELLS * n_parameters)


def _without_search(problem: Problem, request: Request) -> Request:
    choices = request.choices
    if request.smoothing is None and method_for(request, problem).fits_rows:
        prior, is_ample = PRIORS[choices.prior], _is_ample(problem, choices.rank)
        smoothing = prior.ample_smoothing if is_ample else prior.usual_smoothing
        choices = choices._replace(smoothing=smoothing)
    return request.deciding(choices)


def _n_fits(problem: Problem, decided: Request, n_wanted: float) -> int:
    """Count the fits of the final average."""
    rank = decided.choices.rank
    work = problem.rows.pass_cost.work(rank)
    if decided.finish is not None:
        return min(max(policy.FINISH_WORK // work, decided.choices.n_average), policy.FINISH_FITS)
    affordable = min(policy.AVERAGE_WORK // work, policy.AVERAGE_MOST_CLASSES // rank)
    return min(int(np.clip(n_wanted, *policy.WANTED_FITS)), max(affordable, policy.FEWEST_FITS))


def _stopping_early(problem: Problem, request: Request) -> Request:
    """Stop each fit once it gains less than sampling noise, unless the user said when."""
    tolerance = useful_tolerance(problem, request.choices.rank)
    work, bounds = policy.AVERAGE_TOTAL_WORK, policy.AVERAGE_PASSES
    n_passes = max(affordable_passes(problem, request, work, bounds), 1)
    return replace(
        request,
        max_iter=n_passes if request.max_iter is None else request.max_iter,
        tol=tolerance if request.tol is None else request.tol,
    )


def _describe(trial: Trial, chosen: bool) -> Mapping[str, Any]:
    return ReadOnly({**trial.choices._asdict(), "score": float(trial.score), "chosen": chosen})


def _describe_rival(rival: Candidate, chosen: bool) -> Mapping[str, Any]:
    request = rival.request
    plain = _describe(Trial(request.choices, rival.score, rival.score), chosen)
    return ReadOnly({**plain, "init": request.init, "finish": request.finish})
