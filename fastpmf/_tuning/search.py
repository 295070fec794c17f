"""Climb through ranks, priors and averaging, scoring each candidate on held-out data."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from fastpmf._base import policy
from fastpmf._base.errors import InputError
from fastpmf._parameters import Parameters, count_parameters
from fastpmf._plans.methods import PRIORS, method_for
from fastpmf._plans.monitor import Monitor
from fastpmf._plans.plan import run
from fastpmf._plans.planner import make_plan
from fastpmf._plans.request import Choices, Request
from fastpmf._solvers.problem import Problem
from fastpmf._tuning.holdout import Fold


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
    entropy = max(-(problem.level_counts * np.log(problem.level_shares)).sum(), 1e-100)
    n_parameters = count_parameters(problem.schema.offsets, rank)
    tolerance = policy.SETTLED_NATS * n_parameters / entropy
    # Two digits, since it is shown in the report.
    return float(f"{np.clip(tolerance, policy.EM_BUDGET[1], policy.SETTLED_SHARE):.1e}")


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

    def run(self) -> Trial:
        """Return the chosen trial, or the leader if the callback ends the search."""
        with suppress(_StoppedError):
            return self._choose_rank() if self._request.rank is None else self._choose_prior()
        return self.leader

    def fits_wanted(self, trial: Trial) -> float:
        """Estimate how many fits to average, from how much a few of them gained over one."""
        gain = trial.score - self._baseline
        if gain <= 0:
            return 0.0
        return (trial.score - trial.score_alone) / (policy.FORGONE_SHARE * gain)

    def _choose_rank(self) -> Trial:
        best = self._try(self._first(self._priors[0])._replace(n_average=1))
        self._baseline = best.score
        usual_average = policy.SEARCH_AVERAGE if self._method.fits_rows else 1
        for prior in self._priors:
            first = self._first(prior)._replace(n_average=self._request.n_average or usual_average)
            trial = self._grow(first, None)
            while trial and (tuned := self._tune(trial.choices)) is not trial:
                trial = self._grow(tuned.choices, tuned)
            best = self._challenge(best, trial or best)
        if self._request.n_average is None and best.choices.n_average != 1:
            single = Trial(best.choices._replace(n_average=1), best.score_alone, best.score_alone)
            self.trials[single.choices] = single
            # Fits that agree gain nothing from being averaged.
            if best.score - single.score <= policy.SINGLE_FIT_SHARE * (best.score - self._baseline):
                return single
        return best

    def _choose_prior(self) -> Trial:
        """Tune the prior from one fit per fold, so that luck with starts does not blur it."""
        self._try(self._first(self._priors[0]))
        starts = self.fits
        tuned = [self._tune(self._first(prior), starts) for prior in self._priors]
        return reduce(self._challenge, tuned)

    def _first(self, prior: str) -> Choices:
        smoothing = self._request.smoothing
        if smoothing is None:
            smoothing = PRIORS[prior].usual_smoothing
        return self._request.choices._replace(prior=prior, smoothing=smoothing)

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
        return best

    def _affordable(self, rank: int) -> bool:
        rows = self._problem.rows
        if rank > rows.n_rows:
            return False
        is_cheap = rows.pass_cost.work(rank) <= policy.SEARCH_MOST_WORK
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

    def _challenge(self, best: Trial, trial: Trial) -> Trial:
        """Prefer `trial` only for a gain that is neither a flat stretch nor noise."""
        same_prior = trial.choices.prior == best.choices.prior
        noise = (policy.NOISE_NATS if same_prior else policy.OTHER_PRIOR_NATS) / self._held_weight
        margin = max(policy.WORTHWHILE_SHARE * (best.score - self._baseline), noise)
        return trial if trial.score - best.score > margin else best

    def _try(self, choices: Choices, starts: list[Parameters] | None = None) -> Trial:
        if choices in self.trials:
            return self.trials[choices]

        def on_fold(number: int) -> tuple[Parameters, float, float]:
            return self._fit_fold(number, choices, starts[number] if starts else None)

        work = self._problem.rows.pass_cost.work(choices.rank) * choices.n_average
        each = self._problem.pool.map if work > policy.FOLD_TASK else map
        fits, together, alone = zip(*each(on_fold, range(len(self._folds))), strict=True)
        trial = Trial(choices, sum(together) / self._held_weight, sum(alone) / self._held_weight)
        if not self.trials or trial.score > self.leader.score:
            self.leader, self.fits = trial, list(fits)
        self.trials[choices] = trial
        if self._watch and self._watch(
            len(self.trials), -self.leader.score, self.fits[0].average()
        ):
            raise _StoppedError
        return trial

    def _fit_fold(
        self, number: int, choices: Choices, starts: Parameters | None
    ) -> tuple[Parameters, float, float]:
        """Return quick fits of one fold, the score of their average, and their mean score."""
        fold = self._folds[number]
        quick = replace(
            self._request.deciding(choices),
            n_init=1 if self._request.rank is None else 2,
            max_iter=policy.SEARCH_PASSES,
            tol=useful_tolerance(fold.problem, choices.rank) if self._method.fits_rows else None,
            seed=self._request.seed + number + 1,
        )
        fits = run(make_plan(quick, fold.problem, starts), fold.problem).parameters
        together = fold.score(fits.average())
        if fits.n_starts == 1:
            return fits, together, together
        alone = sum(fold.score(fits[start]) for start in range(fits.n_starts))
        return fits, together, alone / fits.n_starts
