"""What each value of the argument `init` needs and does, so that no other code tests its name."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from fastpmf._base import policy
from fastpmf._base.errors import InputError
from fastpmf._fit.plans import start_plans
from fastpmf._fit.plans.finishing import TargetStart
from fastpmf._fit.plans.plan import Stage
from fastpmf._fit.plans.request import Request
from fastpmf._solvers.problem import Problem

# Classes, and entries of all their tables. Each class is one row, so more are better.
SVD_MOST_CLASSES, SVD_ENTRIES = 1024, 2**21


@dataclass(frozen=True)
class Init:
    """One kind of start."""

    stages: Callable[[Request, Problem], list[Stage]]
    # Makes the choices that follow from it, such as the rank.
    settle: Callable[[Request, Problem], Request] = lambda request, _: request
    # Whether the fits of an average begin at random, so that mini-batches can warm them up.
    is_random: bool = False
    # Whether `method="spa"`, which has no other start, accepts it.
    suits_spa: bool = False
    needs_pairs: bool = False
    # Whether it is made from the rows, and is a model even with no pass of EM.
    stands_alone: bool = False
    shares_scale: bool = False
    # Whether its classes are the target's labels.
    by_label: bool = False


def _one_class_per_label(request: Request, problem: Problem) -> Request:
    n_labels = len(problem.schema[request.target].labels)
    if request.rank not in (None, n_labels) or request.choices.n_average > 1:
        raise InputError(
            f"init='target' makes one fit, with a class for each of the {n_labels} labels of "
            f"{request.target!r}. Leave rank and n_average out."
        )
    return replace(request, rank=n_labels)


def _many_classes(request: Request, problem: Problem) -> Request:
    """Unless the rank is given, ask for many classes, which EM would only overfit."""
    if request.rank is not None:
        return request
    affordable = SVD_ENTRIES // len(problem.level_shares) // request.choices.n_average
    rank = min(max(affordable, policy.ALWAYS_TRIED_RANK), SVD_MOST_CLASSES)
    return without_passes(replace(request, rank=min(rank, problem.rows.n_rows)))


def without_passes(request: Request) -> Request:
    """Make a request's choices for a start that EM does not move, unless the user asks."""
    smoothing = policy.MARGINAL_SMOOTHING if request.smoothing is None else request.smoothing
    decided = request.deciding(request.choices._replace(smoothing=smoothing))
    return replace(decided, max_iter=request.max_iter or 0)


INITS = {
    "auto": Init(start_plans.automatic, is_random=True, suits_spa=True),
    "spa": Init(start_plans.from_spa, suits_spa=True, needs_pairs=True),
    "random": Init(start_plans.at_random, is_random=True),
    "svd": Init(start_plans.from_svd, _many_classes, stands_alone=True, shares_scale=True),
    "target": Init(
        lambda request, _: [TargetStart(request.target)],
        _one_class_per_label,
        stands_alone=True,
        by_label=True,
    ),
}
_WARM_START = Init(start_plans.from_model)


def init_of(request: Request) -> Init:
    """Find the kind of start that a request asks for."""
    return INITS[request.init] if isinstance(request.init, str) else _WARM_START
