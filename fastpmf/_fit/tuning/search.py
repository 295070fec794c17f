"""Climb through ranks, priors and averaging, scoring each candidate on held-out data."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from fastpmf._base import policy
from fastpmf._base.errors import InputError
from fastpmf._fit.plans.inits import init_of
from fastpmf._fit.plans.methods import PRIORS, method_for, pass_work
from fastpmf._fit.plans.monitor import Monitor
from fastpmf._fit.plans.plan import run
from fastpmf._fit.plans.planner import make_trial_plan
from fastpmf._fit.plans.request import Choices, Request
from fastpmf._fit.plans.start_plans import warm_up
from fastpmf._fit.tuning.holdout import Fold
from fastpmf._fit.tuning.rival import Rival
from fastpmf._model.model import as_queried
from fastpmf._parameters import Parameters
from fastpmf._solvers.problem import Problem


@dataclass(frozen=True)
class Trial:
    """A candidate, and the mean held-out log-likelihood of its average and of its fits alone."""

    choices: Choices
    score: float
    score_alone: float


class _StoppedError(Exception):
    """The callback ended the search."""


def useful_tolerance(problem: Problem, rank: int) -> float:
    """Find the tolerance below which a gain is lost in the sampling noise of the parameters."""
    n_parameters = problem.shapes.count_parameters(rank)
    tolerance = policy.SETTLED_NATS * n_parameters / max(problem.entropy, 1e-100)
    # Two digits, since it is shown in the report.
    return float(f"{np.clip(tolerance, policy.EM_BUDGET[1], 1):.1e}")


def affordable_passes(
    problem: Problem, request: Request, work: int, bounds: tuple[int, int]
) -> int:
    """Count the passes of each fit of an average that `work` pays for, within `bounds`."""
    (fewest, most), choices = bounds, request.choices
    if choices.n_average == 1:
        return most
    # The passes that learn a prior move the fits too, as mini-batches do.
    is_warmed_up = init_of(request).is_random and warm_up(request, problem)
    if PRIORS[choices.prior].shares_scale or is_warmed_up:
        fewest = 0
    return min(max(work // pass_work(problem, choices), fewest), most)


class Search:
    """Tries values for whatever `request` leaves open, and remembers every trial.

    `leader` is the trial with the highest score so far, and `fits` are its fits on each fold.
    """

    leader: Trial
    fits: list[Parameters]

    def __init__(
        self, folds: list[Fold], request: Request, priors: list[str], monitor: Monitor
    ) -> None:
        self._folds, self._request, self._priors = folds, request, priors
        self._problem = folds[0].problem
        self._method = method_for(request, self._problem)
        self._watch = monitor.watch("search", self._problem.schema)
        self._held_weight = sum(fold.weight for fold in folds)
        # The score of one class, which gains are measured against where the rank is searched.
        self._baseline = np.inf
        self.trials: dict[Choices, Trial] = {}

    def run(self, rival: Rival | None = None) -> Trial:
        """Return the chosen trial, or the leader if the callback ends the search.

        A costly search also ends early if it cannot catch up with the `rival`.
        """
        with suppress(_StoppedError):
            return self._choose_rank(rival) if self._request.rank is None else self._choose_prior()
        return self.leader

    @property
    def first_fits(self) -> Parameters:
        """The leader's fits on the first fold."""
        return self.fits[0][:: self._problem.n_sets]

    def fits_wanted(self, trial: Trial) -> float:
        """Estimate how many fits to average, from how much a few of them gained over one."""
        gain = trial.score - self._baseline
        if gain <= 0:
            return 0.0
        return (trial.score - trial.score_alone) / (policy.FORGONE_SHARE * gain)

    def _choose_rank(self, rival: Rival | None) -> Trial:
        best = self._try(self._first(self._priors[0])._replace(n_average=1))
        self._baseline, one_class = best.score, self.fits
        n_average = self._request.n_average or self._usual_average()
        firsts = [self._first(prior)._replace(n_average=n_average) for prior in self._priors]
        if len(firsts) > 1:
            lowest = self._method.search_ranks[0]
            firsts.sort(key=lambda first: -self._try(first._replace(rank=lowest)).score)
        if rival and self._cannot_catch_up(rival, firsts[0], one_class):
            return self.leader
        found = {firsts[0].prior: self._climb(self._grow(firsts[0], None))}
        for first in firsts[1:]:
            found[first.prior] = self._other_prior(first, found[firsts[0].prior])
        for prior in self._priors:
            best = self._challenge(best, found[prior] or best)
        best = self._best_smoothing(best)
        if self._request.n_average is None and best.choices.n_average != 1:
            single = Trial(best.choices._replace(n_average=1), best.score_alone, best.score_alone)
            self.trials[single.choices] = single
            # Fits that agree gain nothing from being averaged.
            if best.score - single.score <= policy.SINGLE_FIT_SHARE * (best.score - self._baseline):
                return single
        return best

    def _cannot_catch_up(self, rival: Rival, first: Choices, one_class: list[Parameters]) -> bool:
        """Look ahead to the rank that is always tried, if the climb beyond it would be costly."""
        usual = first._replace(rank=policy.ALWAYS_TRIED_RANK)
        if not self._is_costly(usual) or rival.lead(self.fits, self.leader.score) <= 0:
            return False
        leads = [rival.lead(one_class, self._baseline)]
        for rank in usual.rank // 2, usual.rank:
            self._try(usual._replace(rank=rank))
            leads.append(rival.lead(self.fits, self.leader.score))
        return rival.is_out_of_reach(*leads) and rival.beats(self.fits, self.leader.score)

    def _choose_prior(self) -> Trial:
        """Tune the prior from one fit per fold, so that luck with starts does not blur it."""
        self._try(self._first(self._priors[0]))
        starts = self.fits
        best = self._tune(self._first(self._priors[0]), starts)
        for prior in self._priors[1:]:
            # A prior with a better mean is already ahead at the strength that suits the other.
            other = self._try(best.choices._replace(prior=prior), starts)
            if (other.score - best.score) * self._held_weight > policy.NOISE_NATS:
                best = self._challenge(best, self._tune(other.choices, starts))
        return best

    def _first(self, prior: str) -> Choices:
        smoothing = self._request.smoothing
        if smoothing is None:
            smoothing = PRIORS[prior].usual_smoothing
        return self._request.choices._replace(prior=prior, smoothing=smoothing)

    def _usual_average(self) -> int:
        if not self._method.fits_rows:
            return 1
        work = self._problem.pass_cost.work(policy.ALWAYS_TRIED_RANK)
        return (
            policy.SEARCH_AVERAGE
            if 2 * work <= policy.SEARCH_MOST_WORK
            else policy.LEAST_SEARCH_AVERAGE
        )

    def _climb(self, trial: Trial | None) -> Trial | None:
        """Tune the prior and raise the rank, in turns, until neither pays."""
        while trial and (tuned := self._tune(trial.choices)) is not trial:
            trial = self._grow(tuned.choices, tuned)
        return trial

    def _other_prior(self, first: Choices, leader: Trial | None) -> Trial | None:
        """Try another prior. If that is costly, do so at the leader's rank, and give up early."""
        if leader is None or not self._is_costly(leader.choices):
            return self._climb(self._grow(first, None))
        trial = self._try(first._replace(rank=leader.choices.rank))
        is_close = trial.score - self._baseline > policy.OTHER_PRIOR_SHARE * (
            leader.score - self._baseline
        )
        return self._climb(trial) if is_close else trial

    def _is_costly(self, choices: Choices) -> bool:
        return (
            pass_work(self._problem, choices) * policy.SEARCH_PASSES[0] > policy.SEARCH_TOTAL_WORK
        )

    def _grow(self, choices: Choices, best: Trial | None) -> Trial | None:
        """Raise the rank until it stops paying."""
        n_misses = 0
        for rank in self._method.search_ranks:
            if rank <= choices.rank:
                continue
            if n_misses == policy.PATIENCE or not self._affordable(rank):
                break
            try:
                trial = self._try(choices._replace(rank=rank))
            except InputError:
                break  # The method cannot give this many classes, or they need too much memory.
            best = self._challenge(best or trial, trial)
            n_misses = 0 if best is trial else n_misses + 1
            if n_misses and self._is_costly(trial.choices):
                return self._second_chance(best, trial)
        return best

    def _second_chance(self, best: Trial, missed: Trial) -> Trial:
        """Try a rank that did not pay with a stronger prior, which more classes often need."""
        stronger = [value for value in policy.SMOOTHINGS if value > missed.choices.smoothing]
        if self._request.smoothing is not None or not stronger:
            return best
        if best.choices._replace(smoothing=stronger[0]) in self.trials:
            return best
        return self._challenge(best, self._try(missed.choices._replace(smoothing=stronger[0])))

    def _affordable(self, rank: int) -> bool:
        problem = self._problem
        if problem.has_rows and rank > problem.rows.n_rows:
            return False
        is_cheap = problem.pass_cost.work(rank) <= policy.SEARCH_MOST_WORK
        return is_cheap or rank <= policy.ALWAYS_TRIED_RANK

    def _tune(self, choices: Choices, starts: list[Parameters] | None = None) -> Trial:
        """Walk along the strengths of the prior while that pays."""
        first = best = self._try(choices, starts)
        if self._request.smoothing is not None:
            return best
        stronger = [value for value in policy.SMOOTHINGS if value > choices.smoothing]
        weaker = [value for value in reversed(policy.SMOOTHINGS) if value < choices.smoothing]
        for smoothings in stronger, weaker:
            for smoothing in smoothings:
                trial = self._try(choices._replace(smoothing=smoothing), starts)
                best = self._challenge(best, trial)
                if best is not trial:
                    break
            if best is not first:
                break
        return best

    def _best_smoothing(self, best: Trial) -> Trial:
        """Take any tried smoothing that gains more than noise: unlike a rank, it costs nothing."""
        alike = [
            trial
            for choices, trial in self.trials.items()
            if choices._replace(smoothing=best.choices.smoothing) == best.choices
        ]
        top = max(alike, key=lambda trial: trial.score)
        return top if (top.score - best.score) * self._held_weight > policy.NOISE_NATS else best

    def _challenge(self, best: Trial, trial: Trial) -> Trial:
        """Prefer `trial` only for a gain that is neither a flat stretch nor noise."""
        same_prior = trial.choices.prior == best.choices.prior
        noise = (policy.NOISE_NATS if same_prior else policy.OTHER_PRIOR_NATS) / self._held_weight
        margin = max(policy.WORTHWHILE_SHARE * (best.score - self._baseline), noise)
        if trial.choices.rank > best.choices.rank and self._is_costly(trial.choices):
            margin *= policy.COSTLY_GAIN
        return trial if trial.score - best.score > margin else best

    def _try(self, choices: Choices, starts: list[Parameters] | None = None) -> Trial:
        if choices in self.trials:
            return self.trials[choices]

        def on_fold(number: int) -> tuple[Parameters, float, float]:
            return self._fit_fold(number, choices, starts[number] if starts else None)

        work = self._problem.pass_cost.work(choices.rank) * choices.n_average
        each = self._problem.pool.map if work > policy.FOLD_TASK else map
        fits, together, alone = zip(*each(on_fold, range(len(self._folds))), strict=True)
        trial = Trial(choices, sum(together) / self._held_weight, sum(alone) / self._held_weight)
        if not self.trials or trial.score > self.leader.score:
            self.leader, self.fits = trial, list(fits)
        self.trials[choices] = trial
        if self._watch and self._watch(
            len(self.trials), -self.leader.score, self.first_fits.average()
        ):
            raise _StoppedError
        return trial

    def _fit_fold(
        self, number: int, choices: Choices, starts: Parameters | None
    ) -> tuple[Parameters, float, float]:
        """Return quick fits of one fold, the score of their average, and their mean score."""
        fits = self._quick_fits(number, choices, starts)
        together, alone = self._folds[number].score(fits).tolist()
        return fits, together, alone

    def _quick_fits(self, number: int, choices: Choices, starts: Parameters | None) -> Parameters:
        problem, n_init = self._folds[number].problem, 1 if self._request.rank is None else 2
        return quick_fits(problem, number, self._request.deciding(choices), n_init, starts)


def quick_fits(
    problem: Problem,
    number: int,
    request: Request,
    n_init: int = 1,
    starts: Parameters | None = None,
) -> Parameters:
    """Fit the fold of this `number` just well enough to judge the request's choices."""
    fits_rows = method_for(request, problem).fits_rows
    quick = replace(
        request,
        n_init=n_init,
        max_iter=policy.SEARCH_PASSES[1],
        tol=useful_tolerance(problem, request.choices.rank) if fits_rows else None,
        seed=request.seed + number + 1,
        finish=None,
    )
    if init_of(request).stands_alone and request.max_iter == 0:
        quick = replace(quick, max_iter=0)
    elif fits_rows:
        work, bounds = policy.SEARCH_TOTAL_WORK, policy.SEARCH_PASSES
        quick = replace(quick, max_iter=affordable_passes(problem, quick, work, bounds))
    return as_queried(run(make_trial_plan(quick, problem, starts), problem).parameters)
