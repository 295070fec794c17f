"""The rivals of the search's best fit: finishes for a target, and classes from singular vectors."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from fastpmf._base import policy
from fastpmf._base.errors import InputError
from fastpmf._fit.plans.finishing import labelled_rows
from fastpmf._fit.plans.methods import pass_work
from fastpmf._fit.plans.request import Request
from fastpmf._fit.tuning.holdout import Fold
from fastpmf._fit.tuning.search import Trial, quick_fits
from fastpmf._parameters import Parameters
from fastpmf._solvers.finish.finisher import Finisher
from fastpmf._solvers.problem import Problem


class Candidate(NamedTuple):
    """A request with its choices made, and the held-out score of its quick fits."""

    request: Request
    score: float


def with_target_start(problem: Problem, request: Request) -> Request:
    """Ask for one class for each label of the target."""
    n_labels = len(problem.schema[request.target].labels)
    if request.rank not in (None, n_labels) or request.choices.n_average > 1:
        raise InputError(
            f"init='target' makes one fit, with a class for each of the {n_labels} labels of "
            f"{request.target!r}. Leave rank and n_average out."
        )
    return replace(request, init="target", rank=n_labels)


def with_svd_start(problem: Problem, request: Request) -> Request:
    """Ask for many classes from singular vectors, which EM would only overfit."""
    affordable = policy.SVD_ENTRIES // len(problem.level_shares) // request.choices.n_average
    rank = min(max(affordable, policy.ALWAYS_TRIED_RANK), policy.SVD_MOST_CLASSES)
    return _without_passes(replace(request, init="svd", rank=min(rank, problem.rows.n_rows)))


def _without_passes(request: Request) -> Request:
    smoothing = policy.MARGINAL_SMOOTHING if request.smoothing is None else request.smoothing
    decided = request.deciding(request.choices._replace(smoothing=smoothing))
    return replace(decided, max_iter=request.max_iter or 0)


def try_svd_start(folds: list[Fold], problem: Problem, request: Request) -> Candidate:
    """Score classes from singular vectors."""
    request = with_svd_start(problem, request)
    fits = (quick_fits(fold.problem, number, request) for number, fold in enumerate(folds))
    return Candidate(request, _score(folds, fits))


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
        regression = _without_passes(
            with_target_start(problem, replace(request, max_iter=0, prior=None))
        )
        if is_cheap(regression):
            yield from _try_penalties(folds, regression)


def _try_penalties(folds: list[Fold], request: Request) -> Iterator[Candidate]:
    """Lower the penalty until that no longer pays."""
    finishers = []
    for number, fold in enumerate(folds):
        fits = quick_fits(fold.problem, number, request)
        target = fold.problem.schema.index(request.target)
        finisher = Finisher(fold.problem, target, fits, request.init == "target")
        finishers.append(partial(finisher.descend, labelled_rows(fold.problem, request.target)))
    weight, last = sum(fold.weight for fold in folds), -float("inf")
    for penalty in policy.FINISH_PENALTIES:
        score = _score(folds, (descend(penalty, policy.FINISH_STEPS) for descend in finishers))
        yield Candidate(replace(request, finish=penalty), score)
        if (score - last) * weight < policy.FINISH_PATH_NATS:
            return
        last = score


def _score(folds: list[Fold], fits: Iterable[Parameters]) -> float:
    total = sum(fold.score(each)[0] for fold, each in zip(folds, fits, strict=True))
    return float(total / sum(fold.weight for fold in folds))
