"""The generators of candidates: groups, starts, priors, ranks, smoothings and finishes.

Each yields the candidates that it wants tried, and returns the best of them by `Search.better`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from fastpmf._base import policy
from fastpmf._fit.plans.inits import init_of, without_passes
from fastpmf._fit.plans.methods import PRIORS, method_for
from fastpmf._fit.search.fills import Fills
from fastpmf._fit.search.numbers import Numbers
from fastpmf._fit.search.space import Space
from fastpmf._fit.search.trials import FREE, Candidate, Search, Step, Steps, Trial
from fastpmf._parts.assign_groups import Groups
from fastpmf._schema.labels import Name
from fastpmf._solvers.problem import Problem

# Pseudo-rows per class. The score is flat enough for steps of about three.
_SMOOTHINGS = 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0
# Groups of numbers have slow passes, and get by with two.
_GROUPED_SMOOTHINGS = 0.5, 5.0
# Classes that each label of a target needs of a group of numbers, and the most for all labels.
_CLASSES_PER_LABEL, _MOST_FOR_LABELS = 6, 256
# The price of a lower penalty on the experts of a number, whose passes are much of their fit.
_EXPERTS_PRICE = 10
# Ranks in a row that do not pay before their walk ends, since one may fail by chance.
_PATIENCE = 2
# Work per pass of one fit, which bounds the rank on large data.
_MOST_WORK = 2**24
# Fits that a candidate averages where that is cheap: enough to show what averaging gains.
_USUAL_AVERAGE = 4
# The price of groups: a tenth of the gain. A model without them is quicker, and averages more fits.
# Groups of numbers pay less, since they improve means by more than the likelihood of bins shows.
_GROUPS_PRICE, _NUMBERS_PRICE = 50, 10
# Share of their gain that a model without them may hope to make up from its first try, and the rows
# from which that try is a fair test. Fewer depend too much on their prior, and are cheap.
_HOPE_APART, _FAIR_ROWS = 0.25, 1600


def models(space: Space, search: Search) -> Steps:
    """Make all the choices."""
    request = search.request
    first = _under(search, Candidate(*request.choices), space.priors[0])
    if request.rank is not None:
        return (yield from priors(search, first, space.priors))
    one_class = yield from search.test(first._replace(n_average=1))
    fills = Fills(search, space.numbers.measured)
    best = yield from groups(search, first, space, fills)
    best = (fills if best.candidate.dependent else search).better(one_class, best)
    # Only an average has its classes' own tables of grouped numbers.
    if request.n_average or best.candidate.n_average == 1 or best.candidate.shapes:
        return best
    return (yield from single_fits(search, best))


def single_fits(search: Search, average: Trial) -> Steps:
    """Take one fit if the average's fits agree, with half of the classes while those will do.

    Such data has clear classes, and spare ones only made up for the trials' lack of starts.
    """
    one = average.candidate._replace(n_average=1)
    best = search.record(one, average.scores[[1, 1]], list(average.runs))
    if search.better(best, average, FREE) is average:
        return average
    while (half := best.candidate.rank // 2) > 1:
        trial = yield from search.test(one._replace(rank=half))
        if search.better(trial, best) is best:
            break
        best = trial
    return best


def groups(search: Search, first: Candidate, space: Space, fills: Fills) -> Steps:
    """Judge the proposed groups of labels at one rank, and those of numbers at their best."""
    probe = first._replace(rank=policy.ALWAYS_TRIED_RANK, n_average=policy.LEAST_SEARCH_AVERAGE)
    if space.labels:
        apart = yield from search.test(probe)
        joined = yield from search.test(probe._replace(dependent=space.labels))
        probe = search.better(apart, joined, _GROUPS_PRICE).candidate
        first = first._replace(dependent=probe.dependent)
    if not space.numbers.widest:
        return (yield from starts(search, first, space))
    grouped = yield from numbers(search, first, space.numbers, fills)
    if search.problem.rows.n_rows >= _FAIR_ROWS:
        apart, ahead = fills.counted((yield from search.test(probe))), fills.counted(grouped)
        if search.gain(apart) < (1 - _HOPE_APART) * search.gain(ahead):
            return grouped
    return fills.better((yield from starts(search, first, space)), grouped, _NUMBERS_PRICE)


def numbers(search: Search, first: Candidate, proposed: Numbers, fills: Fills) -> Steps:
    """Choose the numbers' scale, and then which of them are grouped, at one rank. Then climb."""

    def grouping(groups: Groups, on_values: bool) -> Candidate:
        members = [name for group in groups for name in group]
        labels = (group for group in first.dependent if set(group).isdisjoint(members))
        own = first._replace(
            dependent=(*groups, *labels), shapes=proposed.shapes(groups, on_values)
        )
        own = own._replace(rank=policy.GROUPED_RANKS[1], n_average=_n_averaged(search, own))
        return _under(search, own, first.prior)

    values = yield from search.test(grouping(proposed.widest, on_values=True))
    scores = yield from search.test(grouping(proposed.widest, on_values=False))
    # Values suit the lines of a finish. For all else, scores follow each number's own shape.
    if search.request.target is None:
        best = fills.better(scores, values, _NUMBERS_PRICE)
    else:
        best = fills.better(values, scores, _GROUPS_PRICE)
    if proposed.binned:
        fewer = yield from search.test(grouping(proposed.binned, on_values=best is values))
        best = fills.better(fewer, best)
    return (yield from climb(search, best))


def starts(search: Search, first: Candidate, space: Space) -> Steps:
    """Try the start that needs no EM, which a costly walk must then catch up with, and then EM."""
    if not space.tries_svd:
        return (yield from priors(search, first, space.priors))
    other = yield from search.test(_start(search, "svd", first.dependent))
    return _better_by_size(search, (yield from priors(search, first, space.priors)), other)


def for_target(space: Space, model: Trial, search: Search) -> Steps:
    """Finish the best fits with groups of numbers, and then tables. If none pays, give `model`."""
    request, best = search.request, model
    # One fit that stands in for an average has no fits of its own to go on from.
    bases = [
        trial
        for each, trial in search.trials.items()
        if not each.init and (each.n_average > 1 or request.n_average)
    ]
    grouped = [each for each in bases if search.posed(each.candidate).schema.has_grouped_numbers]
    tables = [trial for trial in bases if trial not in grouped]
    if grouped:
        base = (model if model in grouped else _highest(grouped)).candidate
        best = yield from experts(search, model, base, space.numbers)
        # Tables that were far behind may still catch up on a label, but not on a number.
        is_number = search.posed(base).schema[request.target].exact
        if not tables or (is_number and model in grouped):
            return best

    by_label = None
    if request.init == "auto" and request.choices.n_average == 1:
        start = _start(search, "target", _highest(tables).candidate.dependent if tables else ())
        if _is_cheap_to_finish(search, start):
            by_label = yield from finishes(search, start)
    if cheap := [trial for trial in tables if _is_cheap_to_finish(search, trial.candidate)]:
        best = search.better(best, (yield from finishes(search, _highest(cheap).candidate)))
    return _better_by_size(search, best, by_label) if by_label else best


def experts(search: Search, model: Trial, base: Candidate, proposed: Numbers) -> Steps:
    """Finish fits with groups of numbers. For a number, try the values first.

    Unfinished, those may lose to normal scores. Finished, they seldom do.
    """
    on_values = base._replace(shapes=proposed.shapes((tuple(dict(base.shapes)),), on_values=True))
    is_number = search.posed(base).schema[search.request.target].exact
    for each in dict.fromkeys([on_values, base] if is_number else [base]):
        yield from finishes(search, each, _EXPERTS_PRICE if is_number else FREE)
        # The price only ends the walk. Its last step has been paid for, and so is free.
        finished = _highest(
            [
                t
                for own, t in search.trials.items()
                if own.finish and own._replace(finish=None) == each
            ]
        )
        if search.better(model, finished) is finished:
            return finished
    return model


def _highest(trials: Sequence[Trial]) -> Trial:
    return max(trials, key=lambda trial: trial.score)


def _start(search: Search, init: str, groups: Groups) -> Candidate:
    """Return the candidate that is a start as it stands."""
    asked = replace(search.request, init=init, max_iter=0, prior=None)
    settled = without_passes(init_of(asked).settle(asked, search.problem))
    return Candidate(*settled.choices, init=init, dependent=groups)


def _better_by_size(search: Search, fitted: Trial, start: Trial) -> Trial:
    """Compare a start with fits by EM, of which the one with more classes must lead."""
    is_smaller = start.candidate.rank <= fitted.candidate.rank * fitted.candidate.n_average
    return search.better(start, fitted) if is_smaller else search.better(fitted, start)


def priors(search: Search, first: Candidate, names: Sequence[str]) -> Steps:
    """Find the best candidate under each prior, beginning with the one that looks best."""
    if search.request.rank is None:
        rank, n_average = _ranks(search, first)[0], _n_averaged(search, first)
        first = first._replace(rank=rank, n_average=n_average)
    plain, *others = (_under(search, first, name) for name in names)
    best = yield from search.test(plain)
    for other in others:
        # At a given rank, a prior of another mean shows its worth at any strength, further on.
        if search.request.rank is None or not PRIORS[other.prior].shares_scale:
            trial = yield from search.test(other, _same_fits(search, plain))
            best = max(best, trial, key=lambda each: each.score)
    others = [each for each in (plain, *others) if each != best.candidate]
    best = yield from climb(search, best)
    for other in others:
        found = best.candidate
        # A prior of another mean may need more classes to show its worth.
        differs = PRIORS[other.prior].shares_scale != PRIORS[found.prior].shares_scale
        if differs and search.request.rank is None and not search.is_costly(found):
            trial = yield from climb(search, search.trials[other])
        elif search.is_in_reach(best):
            alike = other._replace(rank=found.rank, smoothing=min(found.smoothing, other.smoothing))
            trial = yield from search.test(alike, _same_fits(search, found))
            if search.better(best, trial) is trial:
                trial = yield from climb(search, trial)
        else:
            continue
        is_plainer = names.index(other.prior) < names.index(found.prior)
        best = search.better(trial, best) if is_plainer else search.better(best, trial)
    return best


def climb(search: Search, best: Trial) -> Steps:
    """Raise the rank and tune the smoothing, in turns, until neither pays."""
    is_coarse = _is_coarse(search, best.candidate)
    ladder = _GROUPED_SMOOTHINGS if is_coarse else _SMOOTHINGS
    while True:
        own = best.candidate
        higher = [Step(own._replace(rank=rank)) for rank in _ranks(search, own) if rank > own.rank]
        grown = yield from search.walk(best, higher, patience=1 if is_coarse else _PATIENCE)
        if is_coarse and grown is best and own.rank > (fewest := policy.GROUPED_RANKS[0]):
            grown = search.better((yield from search.test(own._replace(rank=fewest))), best)
        if is_coarse and search.is_costly(grown.candidate):
            return grown
        best = yield from smoothings(search, grown, [x * search.units.copies for x in ladder])
        if is_coarse or not higher or search.better(grown, best, 1) is grown:
            return best


def smoothings(search: Search, first: Trial, ladder: Sequence[float]) -> Steps:
    """Walk up the prior's strengths, or if the first step up does harm, down."""
    own, after = first.candidate, _same_fits(search, first.candidate)
    if search.request.smoothing is not None:
        return first
    steps = [Step(own._replace(smoothing=value), after) for value in ladder]
    stronger = [step for step in steps if step.candidate.smoothing > own.smoothing]
    weaker = [step for step in reversed(steps) if step.candidate.smoothing < own.smoothing]
    best = yield from search.walk(first, stronger, FREE)
    above = search.trials.get(stronger[0].candidate) if stronger else None
    if above and search.better(above, first, FREE) is above:
        return best
    return (yield from search.walk(first, weaker, FREE))


def finishes(search: Search, unfinished: Candidate, price: float = FREE) -> Steps:
    """Finish a candidate's fits, and lower the penalty while that pays."""
    yield from search.test(unfinished)
    path = [unfinished, *(unfinished._replace(finish=x) for x in policy.FINISH_PENALTIES)]
    first, *others = (Step(candidate, after) for after, candidate in pairwise(path))
    return (yield from search.walk((yield from search.test(*first)), others, price))


def _same_fits(search: Search, earlier: Candidate) -> Candidate | None:
    """At a given rank, go on from earlier fits, so that luck with starts does not blur a prior."""
    return None if search.request.rank is None else earlier


def _under(search: Search, candidate: Candidate, prior: str) -> Candidate:
    """Give a candidate a prior, at the strength that its search begins with."""
    smoothing = search.request.smoothing
    if smoothing is None:
        is_coarse = _is_coarse(search, candidate)
        usual = _GROUPED_SMOOTHINGS[0] if is_coarse else PRIORS[prior].usual_smoothing
        smoothing = usual * search.units.copies
    return candidate._replace(prior=prior, smoothing=smoothing)


def _is_coarse(search: Search, candidate: Candidate) -> bool:
    """Return whether a candidate is too slow for any but long steps, as groups of numbers are."""
    is_open = search.request.rank is None
    return is_open and search.posed(candidate).schema.has_grouped_numbers


def _ranks(search: Search, candidate: Candidate) -> Sequence[int]:
    """List the ranks that the data has the rows for, and that are not too slow."""
    problem = search.posed(candidate)
    if search.request.rank is not None:
        return ()
    if _is_coarse(search, candidate):
        return _grouped_ranks(problem, search.request.target)
    first, *others = method_for(search.request, problem).search_ranks
    return [first] + [
        rank
        for rank in others
        if rank <= policy.ALWAYS_TRIED_RANK or problem.pass_cost.work(rank) <= _MOST_WORK
        if not problem.has_rows or rank <= problem.rows.n_rows
    ]


def _grouped_ranks(problem: Problem, target: Name | None) -> Sequence[int]:
    """List the few ranks of groups of numbers, which mini-batches keep affordable on any data."""
    first, *others = policy.GROUPED_RANKS
    if target is not None and not problem.schema[target].exact:
        wanted = 16 * math.ceil(_CLASSES_PER_LABEL * len(problem.schema[target].labels) / 16)
        others += [min(wanted, _MOST_FOR_LABELS)] * (wanted > others[-1])
    return [first, *(rank for rank in others if rank <= problem.rows.n_rows)]


def _n_averaged(search: Search, candidate: Candidate) -> int:
    problem, request = search.posed(candidate), search.request
    if request.n_average or not method_for(request, problem).fits_rows:
        return request.choices.n_average
    is_cheap = 2 * problem.pass_cost.work(policy.ALWAYS_TRIED_RANK) <= _MOST_WORK
    is_usual = is_cheap and not _is_coarse(search, candidate)
    return _USUAL_AVERAGE if is_usual else policy.LEAST_SEARCH_AVERAGE


def _is_cheap_to_finish(search: Search, candidate: Candidate) -> bool:
    """Return whether its fits have classes to move, and can afford a finish's many passes."""
    return candidate.rank > 1 and search.work(candidate) <= policy.FINISH_WORK
