"""Make every choice that was left to "auto"."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from fastpmf._base import policy
from fastpmf._base.errors import InputError, warn
from fastpmf._fit.plans.inits import init_of
from fastpmf._fit.plans.methods import PRIORS, method_for
from fastpmf._fit.plans.monitor import Monitor
from fastpmf._fit.plans.request import FINISH_BASE, Request
from fastpmf._fit.search import candidates, smooth
from fastpmf._fit.search.effort import final_request, stopping_early
from fastpmf._fit.search.groups import with_bins_alone
from fastpmf._fit.search.held_out import hold_out
from fastpmf._fit.search.loop import Loop
from fastpmf._fit.search.space import propose
from fastpmf._io.tables.encoded import Encoded
from fastpmf._model.model import Model
from fastpmf._parameters import Parameters
from fastpmf._schema.schema import ReadOnly
from fastpmf._solvers.problem import Problem


class Decision(NamedTuple):
    """A request with its choices made, the problem that it is for, and the trials behind it."""

    problem: Problem
    request: Request
    trials: tuple[Mapping[str, Any], ...] = ()
    # The best fits so far, if the callback ended the search.
    starts: Parameters | None = None


def choose(
    problem: Problem, request: Request, table: Encoded | None, validation: Any, monitor: Monitor
) -> Decision:
    """Fill in `request`, searching on held-out data where the answer is not plain.

    `table` is the training table, if that is in memory.
    """
    request = init_of(request).settle(_checked(problem, request), problem)
    if isinstance(request.init, Model):
        request = _as_before(problem, request, request.init)
    is_listed, space = table is not None and table.listed, None
    if needs_search(problem, request, validation is not None):
        space = propose(problem, request, is_listed, validation is not None)
    if request.finish == "auto":
        request = replace(request, finish=None)
    if request.dependent == "auto":
        problem = problem if space and space.numbers.widest else with_bins_alone(problem)
        request = replace(request, dependent=None)

    def posed(decided: Request) -> Problem:
        """Give listed ratings all the levels of their scale, if the request shares that scale."""
        shares_scale = PRIORS[decided.choices.prior].shares_scale or init_of(decided).shares_scale
        return problem.on_scale if is_listed and shares_scale else problem

    held_out = None
    if space is not None:
        searched = posed(replace(request, prior=space.priors[-1]))
        by_cells = is_listed and PRIORS[space.priors[-1]].shares_scale
        held_out = hold_out(searched, request, table, validation, by_cells)
    if space is None or held_out is None:
        final, decided = posed(request), without_search(problem, request)
        is_average = decided.choices.n_average > 1 and method_for(request, problem).fits_rows
        return Decision(final, stopping_early(final, decided) if is_average else decided)

    loop, is_smooth = Loop(held_out, request, monitor), smooth.applies(request, problem)
    (best,) = loop.run([smooth.models if is_smooth else partial(candidates.models, space)])
    search, decided = loop.searches[0], best.candidate.asked(request)
    # The model is chosen first, so that it is the same with a finish as without.
    leader, finished = search.leader, best
    so_far = loop.first_fits(leader)
    if space.may_finish and not monitor.stopped:
        (finished,) = loop.run([partial(candidates.for_target, space, best)])
    if monitor.stopped:
        final = leader.candidate.posing(searched)
        return Decision(final, leader.candidate.asked(request), search.describe(leader), so_far)

    final = best.candidate.posing(posed(decided))
    decided = final_request(search, best, final)
    if finished is not best:
        base = final_request(search, finished, finished.candidate.posing(problem))
        own = {name: value for name, value in base.as_arguments().items() if name in FINISH_BASE}
        decided = replace(decided, finish=ReadOnly({"penalty": base.finish, **own}))
    return Decision(final, decided, search.describe(best))


def _checked(problem: Problem, request: Request) -> Request:
    """Refuse what this data cannot give."""
    if PRIORS[request.choices.prior].needs_em and not method_for(request, problem).fits_rows:
        raise InputError(
            f"prior={request.prior!r} needs EM, and so rows. Leave prior out, or use "
            "method='em' on the rows."
        )
    if problem.exact and request.smoothing:
        warn(
            "smoothing is not applied, since probabilities alone have no rows to weigh it "
            "against. Give Marginals.from_tables their n_rows, or leave smoothing out."
        )
    if problem.exact:
        request = replace(request, smoothing=0.0)
    needs_rows = request.has_finish or init_of(request).stands_alone
    if needs_rows and not problem.has_rows:
        raise InputError(
            "finish, init='svd' and init='target' need rows. Pass those, not Marginals."
        )
    return request


def _as_before(problem: Problem, request: Request, start: Model) -> Request:
    """Let a warm start keep its prior, and an average stop early, which regularises it."""
    method, earlier = start.report and start.report.method, start.settings
    if not method_for(request, problem).fits_rows:
        kept = (
            ("smoothing", "max_iter", "tol") if (request.method, method) == ("auto", "cnmf") else ()
        )
        return replace(request, **{n: earlier[n] for n in kept if getattr(request, n) is None})
    if start.n_members > 1:
        request = stopping_early(problem, request)
    if request.finish == "auto" and earlier.get("target") == request.target:
        request = replace(request, finish=earlier.get("finish"))
    if request.smoothing is None and request.prior is None and method == "em":
        return replace(request, smoothing=earlier.get("smoothing"), prior=earlier.get("prior"))
    return request


def needs_search(
    problem: Problem, request: Request, has_validation: bool = False, n_cells: float = 0
) -> bool:
    """Return whether the choices need held-out data, for the problem's own cells or so many."""
    if request.rank is None:
        return True
    fits_rows = method_for(request, problem).fits_rows
    if request.smoothing is not None or not (fits_rows or request.method == "auto"):
        return False
    if isinstance(request.init, Model):
        return False  # It may have been fitted on the very rows that would be held out.
    return not fits_rows or has_validation or not _is_ample(problem, request, n_cells)


def without_search(problem: Problem, request: Request, n_cells: float = 0) -> Request:
    """Make the usual choices."""
    choices = request.choices
    if request.smoothing is None and method_for(request, problem).fits_rows:
        prior, is_ample = PRIORS[choices.prior], _is_ample(problem, request, n_cells)
        smoothing = prior.ample_smoothing if is_ample else prior.usual_smoothing
        choices = choices._replace(smoothing=smoothing)
    return request.deciding(choices)


def _is_ample(problem: Problem, request: Request, n_cells: float) -> bool:
    n_parameters = problem.shapes.count_parameters(request.choices.rank)
    return bool((n_cells or problem.level_counts.sum()) >= policy.AMPLE_CELLS * n_parameters)
