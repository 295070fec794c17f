"""Make every choice that was left to "auto"."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastpmf._base import policy
from fastpmf._base.errors import InputError, warn
from fastpmf._model.model import Model
from fastpmf._model.pmf import JointPMF, model_of
from fastpmf._parameters import Parameters
from fastpmf._plans.methods import METHODS, PRIORS, method_for
from fastpmf._plans.monitor import Monitor
from fastpmf._plans.request import Choices, Request
from fastpmf._schema.scales import looks_like_ratings, widen_to_scale
from fastpmf._schema.schema import ReadOnly
from fastpmf._solvers.problem import Problem
from fastpmf._tuning.folds import Task, make_folds
from fastpmf._tuning.penalty import Finished, try_finishes
from fastpmf._tuning.search import Search, affordable_passes, useful_tolerance


@dataclass(frozen=True)
class Decision:
    """A request with its choices made, the problem that it is for, and the trials behind it.

    `starts` holds the best fits so far if the callback ended the search.
    """

    problem: Problem
    request: Request
    trials: tuple[Mapping[str, Any], ...] = ()
    starts: Parameters | None = None


def choose(problem: Problem, request: Request, task: Task, monitor: Monitor) -> Decision:
    """Fill in `request`, searching on held-out data where the answer is not plain."""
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
    if isinstance(request.init, JointPMF) and method_for(request, problem).fits_rows:
        request = _as_before(problem, request, model_of(request.init))
    if request.init == "target":
        request = _by_label(problem, request)
    may_finish = (
        request.finish == "auto"
        and request.target is not None
        and (request.rank, request.method) == (None, "auto")
        and request.smoothing != 0
    )
    if request.finish == "auto":
        request = replace(request, finish=None)
    priors = [request.choices.prior]
    searching = _needs_search(problem, request, task)
    on_scale = problem
    if task.listed and (PRIORS[priors[0]].shares_scale or searching):
        on_scale = problem.recode(widen_to_scale(problem.schema))
    prior_is_open = (
        request.prior is None and request.smoothing != 0 and method_for(request, problem).fits_rows
    )
    if searching and prior_is_open and looks_like_ratings(on_scale.schema):
        priors = list(PRIORS)

    def problem_for(*names: str) -> Problem:
        return on_scale if any(PRIORS[name].shares_scale for name in names) else problem

    searched, folds = problem_for(*priors), []
    if searching:
        ratings = any(PRIORS[name].shares_scale for name in priors)
        folds = make_folds(searched, request, task, ratings)
    if not folds:
        return Decision(problem_for(priors[0]), _without_search(problem, request))

    search = Search(folds, request, priors, monitor)
    best = search.run()
    finished = try_finishes(folds, request, search) if may_finish and not monitor.stopped else []
    winner = max(finished, key=lambda each: each.score, default=None)
    if winner is not None and winner.score <= best.score:
        winner = None
    trials = (
        *(
            _describe(trial.choices, trial.score, trial is best and winner is None)
            for trial in search.trials.values()
        ),
        *(_describe_finished(each, each is winner) for each in finished),
    )
    if winner is not None:
        final = problem_for(winner.request.choices.prior)
        return Decision(final, _to_finish(final, request, winner.request), trials)

    decided = request.deciding(best.choices)
    if monitor.stopped:
        return Decision(searched, decided, trials, search.first_fits)
    final = problem_for(best.choices.prior)
    if request.rank is None and method_for(request, problem).fits_rows:
        if request.n_average is None and best.choices.n_average > 1:
            n_fits = _affordable_fits(final, best.choices.rank, search.fits_wanted(best))
            decided = replace(decided, n_average=n_fits)
        decided = _stopping_early(final, decided)
    return Decision(final, decided, trials)


def _by_label(problem: Problem, request: Request) -> Request:
    """Take the rank from the target, whose labels are to be the classes."""
    n_labels = len(problem.schema[request.target].labels)
    if request.rank not in (None, n_labels) or request.choices.n_average > 1:
        raise InputError(
            f"init='target' makes one fit, with a class for each of the {n_labels} labels of "
            f"{request.target!r}. Leave rank and n_average out."
        )
    return replace(request, rank=n_labels)


def _to_finish(problem: Problem, asked: Request, found: Request) -> Request:
    """Size the average that is to be finished."""
    if found.init == "target":
        return found
    if asked.n_average is None:
        by_work = policy.FINISH_WORK // problem.rows.pass_cost.work(found.choices.rank)
        n_fits = min(max(by_work, found.choices.n_average), policy.FINISH_FITS)
        found = replace(found, n_average=n_fits)
    return _stopping_early(problem, found)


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


def _needs_search(problem: Problem, request: Request, task: Task) -> bool:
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


def _affordable_fits(problem: Problem, rank: int, n_wanted: float) -> int:
    by_work = policy.AVERAGE_WORK // problem.rows.pass_cost.work(rank)
    affordable = max(min(by_work, policy.AVERAGE_MOST_CLASSES // rank), policy.FEWEST_FITS)
    return min(int(np.clip(n_wanted, *policy.WANTED_FITS)), affordable)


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


def _describe(choices: Choices, score: float, chosen: bool) -> Mapping[str, Any]:
    return ReadOnly({**choices._asdict(), "score": float(score), "chosen": chosen})


def _describe_finished(finished: Finished, chosen: bool) -> Mapping[str, Any]:
    request = finished.request
    plain = _describe(request.choices, finished.score, chosen)
    return ReadOnly({**plain, "finish": request.finish, "init": request.init})
