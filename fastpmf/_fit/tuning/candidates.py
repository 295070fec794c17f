"""Candidates beside the search's own: finishes for a target, and classes from singular vectors."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from fastpmf._base import policy
from fastpmf._fit.plans.finishing import Finish, labelled_rows
from fastpmf._fit.plans.inits import init_of, without_passes
from fastpmf._fit.plans.methods import pass_work
from fastpmf._fit.plans.plan import Plan, run
from fastpmf._fit.plans.request import Request
from fastpmf._fit.tuning.holdout import Fold
from fastpmf._fit.tuning.rival import Rival
from fastpmf._fit.tuning.search import Trial, quick_fits
from fastpmf._parameters import Parameters
from fastpmf._solvers.iterate import Run
from fastpmf._solvers.problem import Problem


class Candidate(NamedTuple):
    """A request with its choices made, and the held-out score of its quick fits."""

    request: Request
    score: float


def _starting_from(init: str, request: Request, problem: Problem) -> Request:
    asked = replace(request, init=init)
    return without_passes(init_of(asked).settle(asked, problem))


def try_svd_start(folds: list[Fold], problem: Problem, request: Request) -> tuple[Candidate, Rival]:
    """Score classes from singular vectors, and make them the search's rival."""
    request = _starting_from("svd", request, problem)
    fits = [quick_fits(fold.problem, number, request) for number, fold in enumerate(folds)]
    score = _score(folds, fits)
    return Candidate(request, score), Rival(folds, fits, score)


def try_finishes(
    folds: list[Fold], request: Request, trials: Iterable[Trial]
) -> Iterator[Candidate]:
    """Finish the best fits that are cheap enough, and one class per label."""
    problem = folds[0].problem

    def is_cheap(candidate: Request) -> bool:
        choices = candidate.choices
        return choices.rank > 1 and pass_work(problem, choices) <= policy.FINISH_WORK

    ranked = (request.deciding(t.choices) for t in sorted(trials, key=lambda t: -t.score))
    if best := next(filter(is_cheap, ranked), None):
        yield from _try_penalties(folds, best)
    if request.init == "auto" and request.choices.n_average == 1:
        regression = _starting_from("target", replace(request, max_iter=0, prior=None), problem)
        if is_cheap(regression):
            yield from _try_penalties(folds, regression)


def _try_penalties(folds: list[Fold], request: Request) -> Iterator[Candidate]:
    """Lower the penalty until that no longer pays."""
    problems, by_label = [fold.problem for fold in folds], init_of(request).by_label
    labelled = [labelled_rows(problem, request.target) for problem in problems]
    runs = [Run(quick_fits(problem, number, request)) for number, problem in enumerate(problems)]
    weight, last = sum(fold.weight for fold in folds), -float("inf")
    for penalty in policy.FINISH_PENALTIES:
        for number, problem in enumerate(problems):
            finish = Finish(request.target, labelled[number], (penalty,), by_label)
            runs[number] = run(Plan((finish,)), problem, after=runs[number])
        score = _score(folds, (each.parameters for each in runs))
        yield Candidate(replace(request, finish=penalty), score)
        if (score - last) * weight < policy.FINISH_PATH_NATS:
            return
        last = score


def _score(folds: list[Fold], fits: Iterable[Parameters]) -> float:
    total = sum(fold.score(each)[0] for fold, each in zip(folds, fits, strict=True))
    return float(total / sum(fold.weight for fold in folds))
