"""Choose whether to finish for a target, from which start, and with what penalty."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from fastpmf._base import policy
from fastpmf._plans.finishing import finishes
from fastpmf._plans.methods import pass_work
from fastpmf._plans.request import Choices, Request
from fastpmf._tuning.holdout import Fold
from fastpmf._tuning.search import Search, quick_fits


class Finished(NamedTuple):
    """A request that ends in a finish, and the held-out score of its quick fits."""

    request: Request
    score: float


def try_finishes(folds: list[Fold], request: Request, search: Search) -> list[Finished]:
    """Finish the best fits that are cheap enough, and one class per label."""
    return [
        finished
        for start in _starts(folds, request, search)
        for finished in try_penalties(folds, start)
    ]


def _starts(folds: list[Fold], request: Request, search: Search) -> Iterator[Request]:
    problem = folds[0].problem
    cheap = [
        trial
        for trial in search.trials.values()
        if trial.choices.rank > 1 and pass_work(problem, trial.choices) <= policy.FINISH_WORK
    ]
    if cheap:
        yield request.deciding(max(cheap, key=lambda trial: trial.score).choices)

    n_labels = len(problem.schema[request.target].labels)
    is_open = request.init == "auto" and request.n_average in (None, 1)
    by_label = Choices(n_labels, request.smoothing or policy.MARGINAL_SMOOTHING, "marginal", 1)
    if is_open and n_labels > 1 and pass_work(problem, by_label) <= policy.FINISH_WORK:
        yield replace(request.deciding(by_label), init="target", max_iter=0)


def try_penalties(folds: list[Fold], request: Request) -> Iterator[Finished]:
    """Lower the penalty until that no longer pays."""
    penalties, by_label = list(policy.FINISH_PENALTIES), request.init == "target"
    paths = [
        finishes(fold.problem, request.target, quick_fits(fold, n, request), by_label, penalties)
        for n, fold in enumerate(folds)
    ]
    weight, last = sum(fold.weight for fold in folds), -float("inf")
    for penalty in penalties:
        totals = (fold.score(next(path))[0] for fold, path in zip(folds, paths, strict=True))
        score = float(sum(totals) / weight)
        yield Finished(replace(request, finish=penalty), score)
        if (score - last) * weight < policy.FINISH_PATH_NATS:
            return
        last = score
